"""The classes that options name: the positive class, and those of the costs."""

from contextlib import suppress
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular import cell_parsing
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.names import format_value_list
from treewright.runtime.io.tabular.value_types import get_value_type
from treewright.runtime.model.options import Options


def find_positive_class(options: Options, target: Attribute) -> int | None:
    """Return the index of the class `options.positive`, or None if it is not set."""
    if options.positive is None:
        return None
    return find_class(options.positive, target, "positive")


def find_risk_class(options: Options, target: Attribute) -> int | None:
    """Like `find_positive_class`, but by default 1 of 0 and 1, or True of two bools."""
    if options.positive is None and {*target.values} == {0, 1}:
        return target.values.index(1)
    return find_positive_class(options, target)


def build_cost_matrix(
    options: Options, target: Attribute
) -> NDArray[np.float64] | None:
    """Return the costs, by actual and predicted class, or None if none is set."""
    if not options.costs:
        return None
    costs = 1 - np.eye(len(target.values))
    assigned: dict[tuple[int, int], float] = {}
    for actual, predicted, cost in options.costs:
        cell = find_class(actual, target, "costs"), find_class(
            predicted, target, "costs"
        )
        if assigned.setdefault(cell, cost) != cost:
            raise DataError(
                f"costs: the pair ({actual!r}, {predicted!r}) has two costs, "
                f"{assigned[cell]:g} and {cost:g}"
            )
        costs[cell] = cost
    return costs


def find_class(name: str, target: Attribute, option_name: str) -> int:
    """Return the index of the class spelled `name`, or of the only one equal to it."""
    class_type = get_value_type(target.type)
    names = list(map(class_type.format, target.values))
    if name in names:
        return names.index(name)
    keys = {_normalize_class_name(name)}
    with suppress(ValueError, LookupError, TypeError):
        keys.add(_normalize_class_name(class_type.format(class_type.parse(name))))
    matches = [i for i, text in enumerate(names) if _normalize_class_name(text) in keys]
    if len(matches) != 1:
        raise DataError(
            f"{option_name}: {name!r} is not a class; the classes are {format_value_list(names, 20)}"
        )
    return matches[0]


def _normalize_class_name(name: str) -> str | Decimal | bool:
    """Return a key under which 1, 1.0 and True are equal, as they are in a dict."""
    text = cell_parsing.clean_cell(name)
    if cell_parsing.is_boolean(text):
        return text.lower() == "true"
    number = cell_parsing.normalize_number(text, ".")
    return text if number is None else Decimal(number)


def select_min_cost_classes(
    probabilities: NDArray[np.float64], costs: NDArray[np.float64] | None
) -> NDArray[np.int32]:
    """Return each node's class of least expected cost."""
    if costs is None:
        return np.asarray(probabilities.argmax(axis=1), np.int32)
    # Not `@`, whose rounding depends on the machine's linear algebra library.
    return np.asarray(
        np.einsum("na,ap->np", probabilities, costs).argmin(axis=1), np.int32
    )
