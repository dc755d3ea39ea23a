"""Detects empty cells of a CSV file that may have been merged with the cell above.

An empty condition matches anything, but CSV also saves a merged cell as its value
followed by empty cells.
"""

from collections.abc import Sequence
from typing import NamedTuple

from treewright.compiler.importers.drafts.cells import (
    Cell,
    UnsupportedError,
    Value,
    partition_values,
    quote_text,
)
from treewright.compiler.importers.spreadsheet.columns import ErrorLocator
from treewright.compiler.importers.spreadsheet.header import SheetColumn
from treewright.compiler.ir.policies import SINGLE_POLICIES, HitPolicy
from treewright.compiler.optimise.bits import find_lowest_bit
from treewright.runtime.io.progress import log
from treewright.runtime.io.tabular.grid import Grid

MAX_MATCH_COUNT = 200_000  # beyond this, the two readings are assumed to differ

# For each empty cell, as (row index, column index), the row whose cell it would repeat.
type _Merges = dict[tuple[int, int], int]


class _Match(NamedTuple):
    """The rules that match some input, as bit masks of row indices, in each reading."""

    as_wildcards: int
    as_merged: int


def warn_if_merged(inputs: Sequence[SheetColumn], grid: Grid) -> None:
    """Warn if the first of several input columns has a value below an empty cell."""
    if grid.sheet is not None or len(inputs) < 2:
        return
    texts = inputs[0].texts
    if texts[0] and "" in texts and any(texts[texts.index("") :]):
        log.warning(
            "%s: an empty cell under %r matches anything; if it was merged with the "
            "one above, use the workbook itself",
            grid.name,
            inputs[0].label,
        )


def reject_ambiguous_blanks(
    inputs: Sequence[SheetColumn],
    conditions: Sequence[Sequence[Cell]],
    results: Sequence[Sequence[Value]],
    policy: HitPolicy,
    default_row: int | None,
    locate_errors: ErrorLocator,
) -> None:
    """Report an empty cell if reading it as merged is plausible and changes a result.

    `conditions` and `results` hold the cells of each input and output column.
    """
    row_results = list(zip(*results, strict=True))
    for groups_only in True, False:
        merges = _find_merges(inputs, conditions, groups_only)
        if not merges:
            continue
        matches = _enumerate_matches(conditions, merges)
        if matches is None:
            is_ambiguous = groups_only
        else:
            is_ambiguous = _is_plausible(
                matches, merges, policy, default_row, groups_only
            ) and _has_different_results(matches, row_results, policy, default_row)
        if is_ambiguous:
            (row, index), source_row = next(iter(merges.items()))
            text = quote_text(inputs[index].texts[source_row])
            with locate_errors(inputs[index], row):
                raise UnsupportedError(
                    f"this empty cell may match anything, or be merged with {text} "
                    "above, and the results differ; in each empty cell under a value, "
                    "write `-` for anything or repeat the value, or import the "
                    "workbook itself"
                )
            return


def _find_merges(
    inputs: Sequence[SheetColumn],
    conditions: Sequence[Sequence[Cell]],
    groups_only: bool,
) -> _Merges:
    """Return the empty cells under a value, outside of rows that have no condition.

    With `groups_only`, return only those laid out as the heading of a group of rows: the
    cells to the left continue the row above, and a cell to the right is not empty.
    """
    merges: _Merges = {}
    for row in range(1, len(inputs[0].texts)):
        texts = [column.texts[row] for column in inputs]
        if not any(texts):
            continue
        for index, text in enumerate(texts):
            source_row = merges.get((row - 1, index), row - 1)
            if groups_only and not any(texts[index + 1 :]):
                break
            if not text and conditions[index][source_row].tests:
                merges[row, index] = source_row
            elif groups_only and text != inputs[index].texts[source_row]:
                break
    return merges


def _enumerate_matches(
    conditions: Sequence[Sequence[Cell]], merges: _Merges
) -> set[_Match] | None:
    """Return each distinct `_Match` over all inputs, or None if there are too many."""
    matches = {_Match(-1, -1)}
    for index, cells in enumerate(conditions):
        merged = [cells[merges.get((row, index), row)] for row in range(len(cells))]
        column_matches = _enumerate_column_matches(cells, merged)
        combined: set[_Match] = set()
        for wildcard_rows, merged_rows in column_matches:
            combined.update(
                _Match(
                    match.as_wildcards & wildcard_rows, match.as_merged & merged_rows
                )
                for match in matches
                if match.as_wildcards & wildcard_rows
            )
            if len(combined) > MAX_MATCH_COUNT:
                return None
        matches = combined
    return matches


def _enumerate_column_matches(
    cells: Sequence[Cell], merged_cells: Sequence[Cell]
) -> set[_Match]:
    wildcard_masks = dict.fromkeys(cells, 0)
    merged_masks = dict.fromkeys(cells, 0)
    for row, (cell, merged_cell) in enumerate(zip(cells, merged_cells, strict=True)):
        wildcard_masks[cell] |= 1 << row
        merged_masks[merged_cell] |= 1 << row
    matchers = {cell: cell.make_matcher() for cell in wildcard_masks}
    matches = set()
    for region in (*partition_values([*matchers]), None):
        matching = [cell for cell, is_match in matchers.items() if is_match(region)]
        matches.add(
            _Match(
                sum(wildcard_masks[cell] for cell in matching),
                sum(merged_masks[cell] for cell in matching),
            )
        )
    return matches


def _is_plausible(
    matches: set[_Match],
    merges: _Merges,
    policy: HitPolicy,
    default_row: int | None,
    groups_only: bool,
) -> bool:
    """Return whether the merged reading makes sense, judging by unreachable rules.

    It must leave a rule that it changes reachable. If the empty cells are not laid out
    as groups, it must also revive a rule that is otherwise unreachable.
    """
    if policy not in (HitPolicy.FIRST, HitPolicy.UNIQUE):
        return groups_only
    wildcard_rows = {
        _get_first_row(match.as_wildcards, default_row) for match in matches
    }
    merged_rows = {
        _get_first_row(match.as_merged, default_row) for match in matches
    } - {-1}
    if not any(row in merged_rows for row, _ in merges):
        return False
    return groups_only or not merged_rows <= wildcard_rows


def _has_different_results(
    matches: set[_Match],
    row_results: Sequence[tuple[Value, ...]],
    policy: HitPolicy,
    default_row: int | None,
) -> bool:
    """Return whether the readings differ on an input that both give a result for."""
    for match in matches:
        if not match.as_merged and policy in SINGLE_POLICIES:
            continue
        if policy == HitPolicy.FIRST:
            wildcard_row = _get_first_row(match.as_wildcards, default_row)
            merged_row = _get_first_row(match.as_merged, default_row)
            if row_results[wildcard_row] != row_results[merged_row]:
                return True
        elif match.as_wildcards != match.as_merged:
            return True
    return False


def _get_first_row(mask: int, default_row: int | None) -> int:
    """Return the lowest row index in `mask`, or -1. `default_row` counts as the last."""
    if default_row is not None and mask != 1 << default_row:
        mask &= ~(1 << default_row)
    return find_lowest_bit(mask)
