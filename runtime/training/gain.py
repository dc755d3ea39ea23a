"""Scoring an attribute from its histogram, and choosing among attributes, as C4.5 does.

Everything is built from f(n) = n * log2(n). The information in class counts `c` is
f(sum(c)) - sum(f(c)), and a gain is a drop in information over the node's weight.
"""

import math

import numpy as np

from treewright.runtime.jit.decorators import fragment, inline, separate
from treewright.runtime.jit.instructions import count_ones, count_trailing_zeros
from treewright.runtime.model.memory import Array, Record, to_int64
from treewright.runtime.training.records import (
    EPSILON,
    LABEL_BITS,
    LEAF,
    NO_GAIN,
    TIE_TOLERANCE,
    WEIGHT_TOLERANCE,
    GrowthOptions,
    NodeSummary,
    Scratch,
)
from treewright.runtime.training.vectors import find_changes

_LABEL_MASK = (1 << LABEL_BITS) - 1
_ALL_BUT_TOP = (1 << 63) - 1


@inline
def _compute_nlogn(count: float, is_integer: bool, nlogn_table: Array) -> float:
    if is_integer:
        nlogn: float = nlogn_table[to_int64(count)]
        return nlogn
    return count * math.log2(count) if count > 0 else 0.0


@inline
def _get_weight_before(
    entry: int, is_unweighted: bool, cumulative_weights: Array
) -> float:
    weight: float = np.float64(entry) if is_unweighted else cumulative_weights[entry]
    return weight


@inline
def _is_cut(entry: int, entries: Array) -> bool:
    """Return whether the entry after `entry` has another attribute value."""
    differs: bool = (entries[entry] ^ entries[entry + 1]) > _LABEL_MASK
    return differs


@separate
def score_histogram(
    size: int,
    is_unweighted: bool,
    discrete: bool,
    summary: NodeSummary,
    options: GrowthOptions,
    scratch: Scratch,
    score: Record,
) -> None:
    """Score the histogram in `scratch`, whose `totals` are the node's class weights."""
    entries, cumulative_weights = scratch.entries, scratch.cumulative_weights
    nlogn_table, has_unit_weights = scratch.nlogn_table, summary.has_unit_weights
    for label in range(summary.class_count):
        scratch.present_totals[label] = scratch.totals[label]
        scratch.left_totals[label] = 0.0
    start, missing_weight = 0, 0.0
    while start < size and entries[start] <= _LABEL_MASK:
        cumulative = _get_weight_before(start + 1, is_unweighted, cumulative_weights)
        scratch.present_totals[entries[start]] -= cumulative - missing_weight
        start, missing_weight = start + 1, cumulative
    present_weight = (
        _get_weight_before(size, is_unweighted, cumulative_weights) - missing_weight
    )
    info = _compute_nlogn(present_weight, has_unit_weights, nlogn_table)
    for label in range(summary.class_count):
        info -= _compute_nlogn(
            scratch.present_totals[label], has_unit_weights, nlogn_table
        )
    if discrete:
        gain, branch_nlogn = _score_multiway_test(
            start, size, is_unweighted, info, summary, options, scratch
        )
    else:
        gain, branch_nlogn = _score_threshold_test(
            start, size, is_unweighted, info, summary, options, scratch, score
        )
    split_info = (
        _compute_nlogn(summary.weight, has_unit_weights, nlogn_table)
        - _compute_nlogn(missing_weight, has_unit_weights, nlogn_table)
        - branch_nlogn
    )
    score.gain = gain / summary.weight if gain >= 0 else NO_GAIN
    score.split_info = split_info / summary.weight


@fragment
def _score_multiway_test(
    start: int,
    stop: int,
    is_unweighted: bool,
    info: float,
    summary: NodeSummary,
    options: GrowthOptions,
    scratch: Scratch,
) -> tuple[float, float]:
    """Return the gain of a branch for each value, and the sum of f over their weights."""
    entries, left, nlogn_table = (
        scratch.entries,
        scratch.left_totals,
        scratch.nlogn_table,
    )
    before = previous = _get_weight_before(
        start, is_unweighted, scratch.cumulative_weights
    )
    branch_nlogn, large_branch_count = 0.0, 0
    for last in range(start, stop):
        cumulative = _get_weight_before(
            last + 1, is_unweighted, scratch.cumulative_weights
        )
        left[entries[last] & _LABEL_MASK] += cumulative - previous
        previous = cumulative
        if last + 1 == stop or _is_cut(last, entries):
            for entry in range(start, last + 1):
                label = entries[entry] & _LABEL_MASK
                info += _compute_nlogn(
                    left[label], summary.has_unit_weights, nlogn_table
                )
                left[label] = 0.0
            branch_nlogn += _compute_nlogn(
                cumulative - before, summary.has_unit_weights, nlogn_table
            )
            large_branch_count += (
                cumulative - before >= options.min_cases - WEIGHT_TOLERANCE
            )
            start, before = last + 1, cumulative
    gain = info - branch_nlogn if info > branch_nlogn else 0.0
    return (gain if large_branch_count >= 2 else NO_GAIN), branch_nlogn


@fragment
def _find_admissible_cuts(
    start: int,
    stop: int,
    is_unweighted: bool,
    min_weight: float,
    entries: Array,
    cumulative_weights: Array,
) -> tuple[int, int]:
    """Return the first and last entry after which a cut leaves `min_weight` each side."""
    floor = (
        _get_weight_before(start, is_unweighted, cumulative_weights)
        + min_weight
        - WEIGHT_TOLERANCE
    )
    ceiling = (
        _get_weight_before(stop, is_unweighted, cumulative_weights)
        - min_weight
        + WEIGHT_TOLERANCE
    )
    first, last = start, stop - 2
    while first <= last and not (
        _is_cut(first, entries)
        & (_get_weight_before(first + 1, is_unweighted, cumulative_weights) >= floor)
    ):
        first += 1
    while first <= last and not (
        _is_cut(last, entries)
        & (_get_weight_before(last + 1, is_unweighted, cumulative_weights) <= ceiling)
    ):
        last -= 1
    return first, last


@fragment
def _score_threshold_test(
    start: int,
    stop: int,
    is_unweighted: bool,
    info: float,
    summary: NodeSummary,
    options: GrowthOptions,
    scratch: Scratch,
    score: Record,
) -> tuple[float, float]:
    """Return the best cut's gain after the threshold penalty, and f of its two sides."""
    entries, cumulative_weights = scratch.entries, scratch.cumulative_weights
    nlogn_table, has_unit_weights = scratch.nlogn_table, summary.has_unit_weights
    missing_weight = _get_weight_before(start, is_unweighted, cumulative_weights)
    present_weight = (
        _get_weight_before(stop, is_unweighted, cumulative_weights) - missing_weight
    )
    min_weight = 0.1 * present_weight / options.class_count
    min_weight = (
        options.min_cases
        if min_weight <= options.min_cases
        else 25.0 if min_weight > 25 else min_weight
    )
    min_winning_weight = (
        min_weight if min_weight > options.min_cases else options.min_cases
    )
    first, last = _find_admissible_cuts(
        start, stop, is_unweighted, min_winning_weight, entries, cumulative_weights
    )
    if first > last:
        return NO_GAIN, 0.0
    best, remaining, cut_count = _find_best_cut(
        start, first, last, is_unweighted, present_weight, info, summary, scratch
    )
    if (
        min_weight < options.min_cases
    ):  # cuts that cannot win still count in the penalty
        first, last = _find_admissible_cuts(
            start, stop, is_unweighted, min_weight, entries, cumulative_weights
        )
        cut_count = 0
        for entry in range(first, last + 1):
            cut_count += _is_cut(entry, entries)
    gain = info - remaining
    if gain > 0:
        gain -= math.log2(cut_count)
    if gain <= TIE_TOLERANCE * summary.weight:
        return NO_GAIN, 0.0
    score.low = entries[best] >> LABEL_BITS
    score.high = entries[best + 1] >> LABEL_BITS
    left = (
        _get_weight_before(best + 1, is_unweighted, cumulative_weights) - missing_weight
    )
    return gain, _compute_nlogn(left, has_unit_weights, nlogn_table) + _compute_nlogn(
        present_weight - left, has_unit_weights, nlogn_table
    )


@fragment
def _find_best_cut(
    start: int,
    first: int,
    last: int,
    is_unweighted: bool,
    present_weight: float,
    info: float,
    summary: NodeSummary,
    scratch: Scratch,
) -> tuple[int, float, int]:
    """Return the best cut, the information that it leaves, and the number of cuts.

    A cut between two values that hold one and the same class cannot be the best
    (Fayyad and Irani), unless it is the first or the last that is admissible. Those
    cuts are passed over, 64 entries at a time.
    """
    entries, cumulative_weights = scratch.entries, scratch.cumulative_weights
    nlogn_table, has_unit_weights = scratch.nlogn_table, summary.has_unit_weights
    left, totals, terms = scratch.left_totals, scratch.present_totals, scratch.terms
    missing_weight = previous = _get_weight_before(
        start, is_unweighted, cumulative_weights
    )
    for entry in range(start, first):
        cumulative = _get_weight_before(entry + 1, is_unweighted, cumulative_weights)
        left[entries[entry] & _LABEL_MASK] += cumulative - previous
        previous = cumulative
    # Adding and subtracting `grid` rounds a term so that sums of terms are exact. Then
    # a cut's score does not depend on the steps that led to it.
    grid = 4 * (
        abs(_compute_nlogn(present_weight, has_unit_weights, nlogn_table))
        + 2 * summary.class_count
    )
    all_terms = 0.0
    for label in range(summary.class_count):
        term = _compute_nlogn(
            left[label], has_unit_weights, nlogn_table
        ) + _compute_nlogn(totals[label] - left[label], has_unit_weights, nlogn_table)
        terms[label] = term = term + grid - grid
        all_terms += term
    tolerance = TIE_TOLERANCE * summary.weight
    best, best_remaining, cut_count = first, info - tolerance, 0
    for block in range(first, last + 1, 64):
        block_mask = -1 if last - block >= 63 else (2 << (last - block)) - 1
        is_cut = find_changes(entries, block, ~_LABEL_MASK) & block_mask
        cut_count += count_ones(is_cut)
        # A value with several entries may hold several classes. The ends of a block
        # count as such values too, which takes care of the first and the last cut.
        between_single = is_cut << 1 & is_cut >> 1 & _ALL_BUT_TOP
        stops = (
            find_changes(entries, block, _LABEL_MASK) & block_mask
            | is_cut & ~between_single
        )
        while stops:
            bit = count_trailing_zeros(stops)
            stops &= stops - 1
            label = entries[block + bit] & _LABEL_MASK
            cumulative = _get_weight_before(
                block + bit + 1, is_unweighted, cumulative_weights
            )
            left[label] = count = left[label] + (cumulative - previous)
            previous = cumulative
            term = _compute_nlogn(
                count, has_unit_weights, nlogn_table
            ) + _compute_nlogn(totals[label] - count, has_unit_weights, nlogn_table)
            term = term + grid - grid
            all_terms += term - terms[label]
            terms[label] = term
            side = cumulative - missing_weight
            remaining = (
                _compute_nlogn(side, has_unit_weights, nlogn_table)
                + _compute_nlogn(present_weight - side, has_unit_weights, nlogn_table)
                - all_terms
            )
            if (remaining < best_remaining) & (is_cut >> bit & 1):
                best, best_remaining = block + bit, remaining - tolerance
    return best, best_remaining + tolerance, cut_count


@fragment
def choose_attribute(scores: Array, columns: Array, by_ratio: bool) -> int:
    """Return the attribute to test, or LEAF. A ratio needs at least the average gain."""
    total, averaged_count = 0.0, 0
    for attribute in range(len(scores)):
        if scores[attribute].gain >= 0 and columns[attribute].is_averaged:
            total += scores[attribute].gain
            averaged_count += 1
    chosen, best = LEAF, NO_GAIN
    if by_ratio and averaged_count == 0:
        return chosen
    for attribute in range(len(scores)):
        criterion, split_info = scores[attribute].gain, scores[attribute].split_info
        if criterion < 0:
            continue
        if by_ratio:
            if criterion < total / averaged_count - EPSILON or split_info <= EPSILON:
                continue
            criterion /= split_info
        if criterion > best + TIE_TOLERANCE:
            chosen, best = attribute, criterion
    return chosen
