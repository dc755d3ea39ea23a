"""Detection of inferred columns that are identifiers or noise.

A test with a branch for each of many values has a high information gain by chance, so
C4.5 prefers it to informative tests. A test on an identifier also copies private values
into the model.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.errors import DataError
from treewright.runtime.io.progress import log
from treewright.runtime.io.tabular.cell_parsing import is_number
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.names import normalize_name
from treewright.runtime.io.tabular.table import DictionaryColumn, Numbers, Table
from treewright.runtime.io.tabular.value_types import Value

_MIN_IDENTIFIER_VALUES = 11
_HIGH_CARDINALITY_THRESHOLD = 21
_MIN_ASSOCIATION_SCORE = 3.7  # standard deviations; a one-sided p-value of 0.0001
_IDENTIFIER_NAME_PATTERN = re.compile(
    r"(.* )?(id|uuid|guid)|id .*|client|customer|employee|member|patient|user"
    r"|(account|case|client|cust|customer|employee|invoice|member|order|patient|phone"
    r"|policy|record|row|serial|ticket|user) ?(id|key|no\.?|nr|num|number|#)"
)


def drop_uninformative_columns(
    table: Table, declared_indices: Collection[int]
) -> Table:
    """Give identifiers and noise the role `ignore`, except at `declared_indices`."""
    metadata, columns = list(table.metadata), list(table.columns)
    roles = [attribute.role for attribute in metadata]
    target_index = roles.index("class")
    target = columns[target_index]
    assert isinstance(target, DictionaryColumn)
    if target_index not in declared_indices:
        check_target(metadata[target_index], target.values, table.row_count)
    weights = columns[roles.index("weights")] if "weights" in roles else None
    for index, (attribute, column) in enumerate(zip(metadata, columns, strict=True)):
        if (
            column
            and index not in declared_indices
            and needs_screening(attribute, column.values)
        ):
            is_present = ~column.get_missing_mask()
            if isinstance(column, Numbers):
                codes = np.unique(column.values, return_inverse=True)[1]
            else:
                codes = column.codes
            if isinstance(weights, Numbers):
                is_present &= weights.values > 0
            counts = _build_contingency_table(codes, target, is_present)
            metadata[index] = screen_attribute(attribute, *counts, weights is not None)
            columns[index] = None if metadata[index].role == "ignore" else column
    return table._replace(metadata=tuple(metadata), columns=columns)


def needs_screening(
    attribute: Attribute, values: Sequence[Value] | NDArray[Any]
) -> bool:
    """Return whether a column with `values` must be passed to `screen_attribute`."""
    if attribute.role != "continuous":
        return attribute.role == "discrete" and len(values) >= _MIN_IDENTIFIER_VALUES
    # One missing value turns a pandas integer column into floats.
    return (
        attribute.type in ("integer", "double")
        and _is_named_as_identifier(attribute)
        and not np.any(np.floor(np.asarray(values)) < values)
    )


def screen_attribute(
    attribute: Attribute,
    values: NDArray[Any],
    classes: NDArray[Any],
    counts: NDArray[Any],
    weighted: bool,
) -> Attribute:
    """Return `attribute`, ignored with a warning if it is an identifier or noise.

    `counts[i]` rows have value code `values[i]` and class code `classes[i]`. The counts
    are unweighted, since a weight adds no statistical evidence.
    """
    totals = np.bincount(values, counts)
    distinct_count = np.count_nonzero(totals)
    row_count = int(counts.sum())
    if distinct_count < _MIN_IDENTIFIER_VALUES:
        return attribute
    # The commonest value may be a placeholder, such as "guest".
    mean_frequency = (row_count - totals.max()) / (distinct_count - 1)
    if mean_frequency <= (5 if _is_named_as_identifier(attribute) else 1.1):
        reason = (
            f"it looks like an identifier, with {distinct_count:,} values in "
            f"{row_count:,} rows"
        )
    elif distinct_count < _HIGH_CARDINALITY_THRESHOLD or attribute.role != "discrete":
        return attribute
    else:
        score = _compute_association_score(values, classes, counts)
        # A very negative score indicates a table of counts, whose weights hold the signal.
        if (abs(score) if weighted else score) > _MIN_ASSOCIATION_SCORE:
            return attribute
        reason = (
            f"its {distinct_count:,} values say no more about the class than chance "
            "would"
        )
    log.warning(
        f"column {attribute.name!r} is left out: {reason}. "
        f"To keep it, declare it {attribute.role}"
    )
    return replace(attribute, role="ignore")


def check_target(attribute: Attribute, values: Sequence[Value], row_count: int) -> None:
    """Raise DataError if the class column holds a continuous measurement."""
    if len(values) < _HIGH_CARDINALITY_THRESHOLD or attribute.type not in (
        "double",
        "string",
    ):
        return
    # Integer-valued floats may be class codes, unless few of them repeat.
    fraction_pattern = re.compile(
        "[.,]" if 4 * len(values) > row_count else "[.,]0*[1-9]"
    )
    texts = list(map(str, values))
    if all(map(is_number, texts)) and any(map(fraction_pattern.search, texts)):
        raise DataError(
            f"the class column {attribute.name!r} holds {len(values):,} different "
            "numbers, so it is a measurement and not a class. Name another column with "
            "--target, or group the numbers into ranges. If each really is a class, "
            "name the column with both --target and --discrete"
        )


def _is_named_as_identifier(attribute: Attribute) -> bool:
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", attribute.name)
    return _IDENTIFIER_NAME_PATTERN.fullmatch(normalize_name(spaced_name)) is not None


def _build_contingency_table(
    codes: NDArray[Any], target: DictionaryColumn, is_present: NDArray[np.bool_]
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return the value codes, class codes and counts of the table's nonzero cells."""
    class_count = len(target.values)
    cells = codes.astype(np.intp) * class_count + target.codes
    cells = cells if is_present.all() else cells[is_present]
    if cells.max(initial=0) > 4 * len(cells):
        cells, counts = np.unique(cells, return_counts=True)
    else:
        counts = np.bincount(cells)
        cells, counts = np.flatnonzero(counts), counts[counts > 0]
    return cells // class_count, cells % class_count, counts


def _compute_association_score(
    values: NDArray[Any], classes: NDArray[Any], counts: NDArray[Any]
) -> float:
    """Return Pearson's chi-squared as a z-score over all permutations of the classes.

    The mean and variance are exact (Haldane's), so they hold for sparse tables too.
    """
    value_totals = np.bincount(values, counts)
    class_totals = np.bincount(classes, counts)
    n = value_totals.sum()
    chi2 = n * (
        (counts / value_totals[values] * counts / class_totals[classes]).sum() - 1
    )
    mean = n / (n - 1)
    base_variance = 2 * n / (n - 3)
    imbalance_variance = n * n / (n - 1)
    for totals in value_totals[value_totals > 0], class_totals[class_totals > 0]:
        k = len(totals)
        imbalance = (n * (1 / totals).sum() - k * k) / (n - 2)
        mean *= k - 1
        base_variance *= (k - 1) * (n - k) / (n - 1) - imbalance
        imbalance_variance *= imbalance
    if mean == 0 or base_variance + imbalance_variance <= 0:
        return 0.0
    # A cube root makes a chi-squared nearly normal (Wilson and Hilferty).
    variance = (base_variance + imbalance_variance) / (9 * mean * mean)
    return float((np.cbrt(chi2 / mean) - 1 + variance) / np.sqrt(variance))
