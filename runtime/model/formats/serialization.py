"""Saved models: the `.twm` files that docs/formats.md describes.

Kernels trust a tree's arrays, so nothing is built from a file until all is checked.
"""

import json
import math
import zlib
from collections.abc import Iterator
from dataclasses import asdict, fields, replace
from datetime import date, datetime
from numbers import Integral, Real
from typing import Any

import numpy as np

from treewright.runtime.errors import DataError, ModelError
from treewright.runtime.io.tabular.floats import to_printed_float64
from treewright.runtime.io.tabular.metadata import Attribute, Metadata, parse_attribute
from treewright.runtime.io.tabular.options import Location
from treewright.runtime.io.tabular.value_types import (
    Value,
    get_value_type,
    is_known_type,
)
from treewright.runtime.model.options import Options
from treewright.runtime.model.roles import get_target
from treewright.runtime.model.sparse import SparseRows
from treewright.runtime.model.tree import LEAF, TreeModel

FORMAT = "treewright-model"
VERSION = 3
MAX_FILE_SIZE = 1 << 30

_VERSION_3_OPTIONS = ("objective", "positive", "monotone")
_MAX_DENSE_COUNTS = 1 << 22  # counts; past this, those of 0 are left out
_JSON_TYPES = {
    "integer": (int,),
    "float": (float, int),
    "double": (float, int),
    "string": (str,),
    "boolean": (bool,),
}


class _DamagedModelError(Exception):
    pass


def dumps(tree: TreeModel) -> str:
    """Return the file's text: the same ASCII for the same tree, on every machine."""
    options = json.loads(json.dumps(asdict(tree.options), default=_to_builtin_number))
    if tree.options.max_leaves is None:
        del options["max_leaves"], options["costs"]
    for name in _VERSION_3_OPTIONS:
        if options[name] in (None, []):
            del options[name]
    has_empty_test = not tree.weights[~tree.is_leaf].all()
    is_version_3 = has_empty_test or options.keys() & _VERSION_3_OPTIONS
    members = {
        "format": FORMAT,
        # The lowest version that holds the model, so that earlier releases read it.
        "version": VERSION if is_version_3 else 2,
        "options": options,
        "attributes": list(map(_encode_attribute, tree.metadata)),
        "nodes": list(_encode_nodes(tree)),
    }
    lines = []
    for key, value in (members | {"crc32": _compute_checksum(members)}).items():
        text = (
            _format_json(value, ",\n", "\n")
            if isinstance(value, list)
            else _format_json(value)
        )
        lines.append(f'"{key}": {text}')
    return "{" + ",\n".join(lines) + "}\n"


def _to_builtin_number(number: Real) -> int | float:
    return int(number) if isinstance(number, Integral) else float(number)


def load(path: Location) -> TreeModel:
    try:
        with open(path, "rb") as file:
            start = file.read(4096)
            if FORMAT.encode() not in start:
                raise ModelError(
                    f"{path}: this is not a saved model, or its start is damaged; "
                    "`treewright train -o FILE.twm` writes one"
                )
            blocks = [start]
            while block := file.read(1 << 24):
                blocks.append(block)
                if sum(map(len, blocks)) > MAX_FILE_SIZE:
                    raise ModelError(f"{path}: a saved model is at most 1 GiB")
    except OSError as error:
        raise ModelError(f"{path}: cannot read: {error.strerror}") from None
    return loads(b"".join(blocks), str(path))


def loads(text: str | bytes, name: str) -> TreeModel:
    try:
        try:
            model = json.loads(text)
        except ValueError, RecursionError:
            raise _DamagedModelError("it is cut short or is not JSON") from None
        _require(
            isinstance(model, dict) and model.get("format") == FORMAT, "its format"
        )
        version = model.get("version")
        _require(type(version) is int and version >= 1, "its version")
        if version > VERSION:
            raise ModelError(
                f"{name}: this model is from a newer release (format version {version}, "
                f"and this one reads up to {VERSION}); upgrade Treewright"
            )
        _require(model.pop("crc32", None) == _compute_checksum(model), "its checksum")
        tree = _decode_tree(model, name)
        return _migrate_float32_values(tree) if version == 1 else tree
    except (_DamagedModelError, DataError, OverflowError, RecursionError) as error:
        raise ModelError(f"{name}: the saved model is damaged: {error}") from None


def _format_json(value: object, separator: str = ",", padding: str = "") -> str:
    if isinstance(value, list):
        return f"[{padding}{separator.join(map(_format_json, value))}{padding}]"
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f'"{k}": {_format_json(v)}' for k, v in value.items()) + "}"
        )
    if isinstance(value, float) and math.isinf(value):
        return "1e999" if value > 0 else "-1e999"  # JSON has no literal for infinity
    return repr(value) if type(value) is int else json.dumps(value)


def _compute_checksum(model: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(model, sort_keys=True, separators=(",", ":")).encode())


def _encode_attribute(attribute: Attribute) -> dict[str, Any]:
    entry = {"name": attribute.name, "type": attribute.type, "role": attribute.role}
    values = [_encode_value(attribute.type, value) for value in attribute.values]
    return {**entry, "values": values} if values else entry


def _encode_nodes(tree: TreeModel) -> Iterator[list[Any]]:
    is_sparse = tree.node_count * len(tree.classes) > _MAX_DENSE_COUNTS
    for node, column in enumerate(tree.split_columns.tolist()):
        counts = tree.counts[node]
        class_indices = np.flatnonzero(counts).tolist() if is_sparse else None
        stored_counts = (counts[class_indices] if is_sparse else counts).tolist()
        stored_counts = [
            int(c) if c.is_integer() and c < 2**53 else c for c in stored_counts
        ]
        entry = [int(tree.labels[node]), stored_counts]
        if column != LEAF:
            attribute = tree.metadata[column]
            entry.append(column)
            if tree.thresholds[node] is not None:
                entry.append(_encode_value(attribute.type, tree.thresholds[node]))
        extras: dict[str, object] = {
            "sets": tree.sets.get(node),
            "classes": class_indices,
        }
        extras["unknown"] = tree.missing_branch.get(node)
        if tree.probabilities is not None:
            extras["probabilities"] = tree.probabilities[node].tolist()
        extras = {key: value for key, value in extras.items() if value is not None}
        yield [*entry, extras] if extras else entry


def _encode_value(type_name: str, value: Value) -> object:
    return (
        value if type_name in _JSON_TYPES else get_value_type(type_name).format(value)
    )


def _require(condition: object, subject: str) -> None:
    if not condition:
        raise _DamagedModelError(f"{subject} is wrong")


def _decode_value(type_name: str, stored: Any) -> Value:
    subject = f"a value of type {type_name}"
    _require(
        type(stored) in _JSON_TYPES.get(type_name, (str,)) and stored == stored, subject
    )
    if type_name in _JSON_TYPES:
        _require(not isinstance(stored, int) or abs(stored) < 2**1023, subject)
        value: Value = stored
        return value
    try:
        value = get_value_type(type_name).parse(stored)
    except ValueError, LookupError, TypeError:
        raise _DamagedModelError(f"{subject} is wrong") from None
    if isinstance(value, date) and type_name == "datetime":
        _require(isinstance(value, datetime) and value.tzinfo is None, subject)
    return value


def _decode_metadata(entries: Any, name: str) -> Metadata:
    _require(isinstance(entries, list), "the list of attributes")
    metadata = []
    for number, entry in enumerate(entries, 1):
        subject = f"attribute {number}"
        _require(isinstance(entry, dict), subject)
        parts = [entry.get(key) for key in ("name", "type", "role")]
        stored = entry.get("values", [])
        _require(
            all(isinstance(w, str) for w in parts) and isinstance(stored, list), subject
        )
        if not is_known_type(entry["type"]):
            raise ModelError(
                f"{name}: the model needs the type {entry['type']!r}; "
                "add it with treewright.register_type before loading"
            )
        attribute = parse_attribute(*parts)
        values = tuple(_decode_value(attribute.type, value) for value in stored)
        _require(len(set(values)) == len(values), subject)
        metadata.append(replace(attribute, values=values))
    _require(len({a.name for a in metadata}) == len(metadata), "an attribute's name")
    targets = [attribute for attribute in metadata if attribute.role == "class"]
    _require(len(targets) == 1 and targets[0].values, "the class attribute")
    return tuple(metadata)


def _decode_tree(model: dict[str, Any], name: str) -> TreeModel:
    metadata = _decode_metadata(model.get("attributes"), name)
    options, nodes = model.get("options"), model.get("nodes")
    option_names = {field.name for field in fields(Options)}
    _require(
        isinstance(options, dict) and option_names.issuperset(options), "an option"
    )
    _require(isinstance(nodes, list) and nodes, "the list of nodes")
    assert isinstance(options, dict) and isinstance(nodes, list)
    class_count = len(get_target(metadata).values)
    split_columns, thresholds, sets, missing_branch, probabilities = [], [], {}, {}, []
    starts, entries = [0], []
    referenced_count = 1  # the nodes that are the root, or a child of one seen so far
    for number, node in enumerate(nodes):
        subject = f"node {number}"
        _require(
            number < referenced_count and isinstance(node, list) and len(node) >= 2,
            subject,
        )
        label, counts, *test = node
        extras = test.pop() if test and isinstance(test[-1], dict) else {}
        class_indices = extras.pop("classes", None)
        if class_indices is None:
            class_indices = range(class_count)
        else:
            _require(isinstance(class_indices, list), subject)
            _require(
                all(_is_index(item, class_count) for item in class_indices), subject
            )
            _require(class_indices == sorted(set(class_indices)), subject)
        _require(
            _is_index(label, class_count) and _are_weights(counts, len(class_indices)),
            subject,
        )
        entries += [
            (index, c) for index, c in zip(class_indices, counts, strict=True) if c
        ]
        starts.append(len(entries))
        # A test that distributes missing values needs weights to divide them by.
        _require(any(counts) or (number and (not test or "unknown" in extras)), subject)
        if "probabilities" in extras:
            probabilities.append(extras.pop("probabilities"))
            _require(_are_weights(probabilities[-1], class_count), subject)
            _require(math.isclose(sum(probabilities[-1]), 1), subject)
        column, threshold = LEAF, None
        if test:
            _require(_is_index(column := test.pop(0), len(metadata)), subject)
            attribute, width = metadata[column], 2
            if attribute.role != "continuous":
                width = len(attribute.values)
                _require(attribute.role == "discrete" and width, subject)
                if "sets" in extras:
                    sets[number] = _validate_partition(
                        extras.pop("sets"), width, subject
                    )
                    width = len(sets[number])
                    separates_missing = width == 2 and extras.get("unknown") == 1
                    _require(sets[number][-1] or separates_missing, subject)
            elif test:
                threshold = _decode_value(attribute.type, test.pop())
            else:
                _require(extras.get("unknown") == 1, subject)
            if "unknown" in extras:
                missing_branch[number] = extras.pop("unknown")
                _require(_is_index(missing_branch[number], width), subject)
            referenced_count += width
        _require(not test and not extras, subject)
        split_columns.append(column)
        thresholds.append(threshold)
    _require(referenced_count == len(nodes), "the number of nodes")
    _require(len(probabilities) in (0, referenced_count), "the list of probabilities")
    columns, values = np.array(entries, np.float64).T.copy()
    sparse = SparseRows(np.array(starts), columns.astype(np.int32), values, class_count)
    tree = TreeModel(
        metadata=metadata,
        options=Options(**options),
        split_columns=np.array(split_columns, np.int32),
        thresholds=thresholds,
        counts=sparse,
        labels=np.array([node[0] for node in nodes], np.int32),
        sets=sets,
        missing_branch=missing_branch,
        probabilities=np.array(probabilities, np.float64) if probabilities else None,
    )
    has_consistent_weights = np.allclose(
        sparse.sum_rows(values), tree.weights, rtol=1e-4, atol=0
    )
    _require(has_consistent_weights, "a node's weight")
    distributions = tree.sparse_distributions
    order = np.lexsort((-distributions.values, distributions.row_indices))
    is_most_probable = (
        distributions.columns[order[distributions.starts[:-1]]] == tree.labels
    )
    _require(probabilities or is_most_probable.all(), "a node's class")
    return tree


def _migrate_float32_values(tree: TreeModel) -> TreeModel:
    """Move version 1's float32 values from their binary to their printed value.

    Its files do not name such columns, but every value of one is exactly a float32.
    """
    metadata, thresholds = list(tree.metadata), list(tree.thresholds)
    for column in tree.used_columns:
        attribute = metadata[column]
        nodes = np.flatnonzero(tree.split_columns == column)
        is_discrete = attribute.role == "discrete"
        values = np.array(
            attribute.values if is_discrete else [thresholds[n] for n in nodes]
        )
        if values.dtype != np.float64 or attribute.type not in ("float", "double"):
            continue
        with np.errstate(over="ignore"):
            narrow = values.astype(np.float32)
        if (narrow != values).any():
            continue
        if is_discrete:
            metadata[column] = replace(
                attribute, values=(*to_printed_float64(narrow).tolist(),)
            )
        else:
            for node, threshold in zip(
                nodes, np.maximum(values, to_printed_float64(narrow)), strict=True
            ):
                thresholds[node] = float(threshold)
    return replace(tree, metadata=tuple(metadata), thresholds=thresholds)


def _is_index(value: object, size: int) -> bool:
    return type(value) is int and 0 <= value < size


def _are_weights(values: object, size: int) -> bool:
    return (
        isinstance(values, list)
        and len(values) == size
        and all(type(item) in (int, float) and 0 <= item < 1e300 for item in values)
    )


def _validate_partition(sets: Any, size: int, subject: str) -> list[list[int]]:
    """Return `sets` if they hold each code below `size` once, with none empty but the last."""
    _require(isinstance(sets, list) and all(isinstance(s, list) for s in sets), subject)
    codes = [code for item in sets for code in item]
    _require(all(_is_index(code, size) for code in codes) and all(sets[:-1]), subject)
    _require(len(set(codes)) == len(codes) == size, subject)
    return list(sets)
