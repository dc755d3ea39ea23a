"""Reading of rows for a trained model, whose attributes are known."""

import os
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Unpack

from treewright.runtime.errors import DataError
from treewright.runtime.io.progress import log
from treewright.runtime.io.tabular import cell_parsing
from treewright.runtime.io.tabular.convert import (
    find_first_row,
    is_stored_as_numbers,
    parse_typed_values,
    to_categories,
    to_numbers,
)
from treewright.runtime.io.tabular.folding import fold_spelling
from treewright.runtime.io.tabular.labelled_rows import load_labelled
from treewright.runtime.io.tabular.matching import find_columns
from treewright.runtime.io.tabular.metadata import Attribute, Metadata
from treewright.runtime.io.tabular.names import format_value_list, match_names
from treewright.runtime.io.tabular.options import Data, ReadOptions
from treewright.runtime.io.tabular.source import (
    RawColumn,
    ReadContext,
    Source,
    remap_codes,
)
from treewright.runtime.io.tabular.source_dispatch import open_source
from treewright.runtime.io.tabular.table import Column, DictionaryColumn, Table
from treewright.runtime.io.tabular.value_types import Value

_MAX_REPORTED_VALUES = 20


class RowReader:
    """Reads the attributes at `attribute_indices`. Reuse it, since it caches lookups.

    Only those attributes must be present. Discrete columns are coded by their
    attribute's `values`. An unseen category is missing, and an unseen class gets a new
    code after those; either is logged. A misspelling of a known value is an error.
    """

    def __init__(self, metadata: Metadata, attribute_indices: Sequence[int]) -> None:
        self._metadata = metadata
        self._names = [attribute.name for attribute in metadata]
        self._attribute_indices = list(attribute_indices)
        self._feature_indices = [
            index
            for index, attribute in enumerate(metadata)
            if attribute.role in ("discrete", "continuous")
        ]
        self._is_scoring = all(
            metadata[index].role != "class" for index in attribute_indices
        )
        self._readers = {
            index: _make_column_reader(metadata[index]) for index in attribute_indices
        }
        self._cached_columns: tuple[Hashable, dict[int, int], dict[int, Attribute]] = (
            None,
            {},
            {},
        )

    def read(self, data: Data, **read_options: Unpack[ReadOptions]) -> Table:
        return self.read_with_kept_columns(data, (), read_options)[0]

    def read_with_kept_columns(
        self, data: Data, keep: Sequence[str], read_options: ReadOptions
    ) -> tuple[Table, list[DictionaryColumn]]:
        """Read the rows and the text of the columns named in `keep`, in one pass."""
        with ExitStack() as exit_stack:
            source = open_source(
                data, self._names, read_options, exit_stack, self._is_scoring
            )
            if not self._attribute_indices and isinstance(data, str | os.PathLike):
                self._validate_header(source, read_options)
            positions, attributes = self._find_columns(source)
            kept_columns = _find_kept_columns(source, keep) if keep else []
            raw_columns, row_count, context = load_labelled(
                source, attributes | dict(kept_columns)
            )
        columns: list[Column | None] = [None] * len(self._metadata)
        for index, read_column in self._readers.items():
            columns[index] = read_column(
                raw_columns[positions[index]], self._metadata[index], context
            )
        texts = [
            to_categories(raw_columns[position], attribute, context)
            for position, attribute in kept_columns
        ]
        return Table(self._metadata, columns, row_count, context.format_location), texts

    def _validate_header(self, source: Source, read_options: ReadOptions) -> None:
        """Reject a guessed header that names no attribute: it may be the first row."""
        matches = match_names(self._names, source.names or [])
        if not read_options.get("header") and all(index is None for index in matches):
            find_columns(source, self._metadata, self._feature_indices)

    def _find_columns(
        self, source: Source
    ) -> tuple[dict[int, int], dict[int, Attribute]]:
        header = source.width if source.names is None else tuple(source.names)
        cached_header, positions, attributes = self._cached_columns
        if header != cached_header:
            positions = find_columns(
                source, self._metadata, sorted(self._attribute_indices)
            )
            attributes = {
                positions[index]: self._metadata[index]
                for index in self._attribute_indices
            }
            self._cached_columns = header, positions, attributes
        return positions, attributes


def _make_column_reader(
    attribute: Attribute,
) -> Callable[[RawColumn, Attribute, ReadContext], Column]:
    if attribute.role in ("discrete", "class"):
        return _CategoryEncoder(attribute).encode_column
    return to_numbers if is_stored_as_numbers(attribute) else to_categories


def _find_kept_columns(
    source: Source, names: Sequence[str]
) -> list[tuple[int, Attribute]]:
    if source.names is None:
        raise DataError(f"{source.name}: a column is kept by its name in the header")
    attributes = tuple(Attribute(name, "string", "discrete") for name in names)
    positions = find_columns(source, attributes, range(len(names)))
    return [(position, attributes[index]) for index, position in positions.items()]


class _CategoryEncoder:
    """Encodes a column with the codes that a discrete attribute had in training."""

    def __init__(self, attribute: Attribute) -> None:
        self._attribute = attribute
        self._codes = {value: code for code, value in enumerate(attribute.values)}

    def encode_column(
        self, raw: RawColumn, attribute: Attribute, context: ReadContext
    ) -> DictionaryColumn:
        column = raw.column
        if isinstance(column, DictionaryColumn) and attribute.type == "string":
            codes = [self._codes.get(value, -1) for value in column.values]
            if -1 not in codes:
                return DictionaryColumn(
                    remap_codes(column.codes, codes), attribute.values
                )
        typed_column = parse_typed_values(raw, attribute, context)
        unseen_classes: dict[Value, int] = {}
        codes, unseen_codes = [], []
        for position, value in enumerate(typed_column.values):
            is_text = isinstance(column, DictionaryColumn) and isinstance(
                column.values[position], str
            )
            code = -1 if value is None else self._find_code(value, not is_text)
            if code is None:
                unseen_codes.append(position)
                if attribute.role == "class":
                    code = unseen_classes.setdefault(
                        value, len(self._codes) + len(unseen_classes)
                    )
            codes.append(-1 if code is None else code)
        if (
            unseen_codes
            and (row := find_first_row(typed_column.codes, unseen_codes)) is not None
        ):
            self._reject_misspellings(typed_column, unseen_codes, context)
            self._report_unseen(typed_column, unseen_codes, row, context)
        return DictionaryColumn(
            remap_codes(typed_column.codes, codes), (*attribute.values, *unseen_classes)
        )

    def _find_code(self, value: Value, was_number: bool) -> int | None:
        """Return the code of `value`. With `was_number`, 1 also matches the text 1.0."""
        code = self._codes.get(value)
        if code is None and isinstance(value, str):
            code = self._codes_by_canonical_form.get(
                _canonicalize_text(value, as_number=was_number)
            )
        return code

    @cached_property
    def _codes_by_canonical_form(self) -> dict[Hashable, int]:
        return {
            _canonicalize_text(value, as_number): code
            for value, code in reversed(self._codes.items())
            for as_number in (False, True)
            if isinstance(value, str)
        }

    @cached_property
    def _values_by_folded_text(self) -> dict[str, Value]:
        return {fold_spelling(str(value)): value for value in self._codes}

    def _reject_misspellings(
        self,
        typed_column: DictionaryColumn,
        unseen_codes: list[int],
        context: ReadContext,
    ) -> None:
        """Raise at the first row whose value is a misspelling of a known value."""
        known_values = self._values_by_folded_text
        codes = [
            code
            for code in unseen_codes
            if fold_spelling(str(typed_column.values[code])) in known_values
        ]
        if codes and (row := find_first_row(typed_column.codes, codes)) is not None:
            value = typed_column.values[typed_column.codes[row]]
            message = (
                f"training never saw {value!r}; "
                f"did you mean {known_values[fold_spelling(str(value))]!r}?"
            )
            if self._attribute.role == "class":
                classes = format_value_list(self._attribute.values)
                message += f" The model's classes are {classes}"
            raise context.make_error(row, self._attribute.name, message)

    def _report_unseen(
        self,
        typed_column: DictionaryColumn,
        unseen_codes: list[int],
        row: int,
        context: ReadContext,
    ) -> None:
        row_counts = typed_column.count_values()
        counts: Counter[Value] = Counter()
        for code in filter(row_counts.__getitem__, unseen_codes):
            counts[typed_column.values[code]] += int(row_counts[code])
        descriptions = [
            f"{value!r} ({count} {'rows' if count > 1 else 'row'})"
            for value, count in counts.most_common(_MAX_REPORTED_VALUES)
        ]
        message = f"training never saw {', '.join(descriptions)}"
        if omitted_count := len(counts) - len(descriptions):
            message += f" and {omitted_count} more"
        should_raise = context.read_options.get("strict")
        hint = ""
        if self._attribute.role == "class":
            message += (
                f"; the model's classes are {format_value_list(self._attribute.values)}"
            )
            should_raise = should_raise or counts.total() == len(typed_column.codes)
        elif not should_raise:
            message += ". Such values count as unknown"
            hint = "; the option `strict` makes them an error"
        error = context.make_error(row, self._attribute.name, message)
        if should_raise:
            raise error
        log.warning(f"{error}{hint}", extra={"option_hint": hint})


def _canonicalize_text(text: str, as_number: bool) -> Hashable:
    text = cell_parsing.clean_cell(text)
    if as_number and (number := cell_parsing.normalize_number(text, ".")):
        return cell_parsing.parse_normalized_number(number)
    if len(text) > 2 and text[0] == text[-1] == "'":  # a model may have Weka's quotes
        return text[1:-1]
    return text.lower() if cell_parsing.is_boolean(text) else text
