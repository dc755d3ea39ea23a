"""The compiled loops that send rows down a trained tree.

Rows go down together, a block at a time: each test divides a list of rows in one tight
loop over one column, read where it lies. No row waits for the one before it, and no
branch depends on a value.
"""

from typing import NamedTuple

import numpy as np

from treewright.runtime.jit.decorators import inline, kernel
from treewright.runtime.jit.instructions import get_unchecked_view
from treewright.runtime.model.counting_sort import convert_ranks_to_indices
from treewright.runtime.model.memory import Array, Record, as_pointers, load, to_int64

BLOCK_SIZE = 1 << 14

TEST_DTYPE = np.dtype(
    [
        ("column_index", np.int32),
        ("first_child", np.int32),
        ("branch_count", np.int32),  # 0 for a leaf
        ("discrete", np.bool_),
        ("missing_branch", np.int8),  # a threshold's branch for missing values, or -1
        ("lookup", np.int64),  # where a set test's part of `lookups` starts, or -1
        ("float_limit", np.float64),  # the threshold, for a column of floats
        ("float32_limit", np.float64),  # the largest float32 that prints as at most it
        ("integer_limit", np.int64),  # the greatest integer not above it
        ("rank", np.int64),  # how many of its attribute's thresholds are lower
    ],
    align=True,
)


class ColumnDescriptor(NamedTuple):
    """A column's address and memory layout."""

    address: int
    stride: int
    size: int  # bytes in a value; negative for floats
    missing_mask_address: int  # the address of a byte for each row, or 0
    is_ranked: int  # it holds codes, or the number of thresholds below each value


class RoutingBuffers(NamedTuple):
    rows: Array  # two blocks, used in turn from one level to the next
    sort_indices: Array  # by row of a block
    cursors: Array  # by branch
    pending: Array  # node, start and stop, for each node at most


@inline
def _get_column(sources: Array, test: Record) -> ColumnDescriptor:
    index = test["column_index"]
    return ColumnDescriptor(
        sources[index, 0],
        sources[index, 1],
        sources[index, 2],
        sources[index, 3],
        sources[index, 4],
    )


@inline
def _load_integer(source: ColumnDescriptor, row: int) -> int:
    address = source.address + row * source.stride
    if source.size == 8:
        return to_int64(load(np.int64, address))
    if source.size == 4:
        return to_int64(load(np.int32, address))
    if source.size == 2:
        return to_int64(load(np.int16, address))
    return to_int64(load(np.int8, address))


@inline
def _compare_value(
    source: ColumnDescriptor, row: int, float_limit: float, integer_limit: int
) -> tuple[bool, bool]:
    """Return whether `row`'s value is present, and whether it exceeds the threshold."""
    if source.size < 0:
        address = source.address + row * source.stride
        value = (
            load(np.float64, address)
            if source.size == -8
            else load(np.float32, address)
        )
        return value == value, value > float_limit
    is_present = (
        source.missing_mask_address == 0
        or load(np.uint8, source.missing_mask_address + row) == 0
    )
    return is_present, _load_integer(source, row) > integer_limit


@inline
def _get_limits(source: ColumnDescriptor, test: Record) -> tuple[float, int]:
    float_limit = test["float32_limit"] if source.size == -4 else test["float_limit"]
    integer_limit = test["rank"] if source.is_ranked else test["integer_limit"]
    return float_limit, integer_limit


@kernel
def route_rows(
    sources: Array,
    tests: Array,
    lookups: Array,
    buffers: RoutingBuffers,
    begin: int,
    end: int,
    reached: Array,
) -> None:
    """Store in `reached` the leaf of each row, or the test that distributes it.

    `lookups[test["lookup"] + code + 1]` is a category's branch + 1, or 0 to distribute it.
    """
    pointers, stopped = as_pointers(buffers), get_unchecked_view(reached)
    rows, stack, block_size = pointers.rows, pointers.pending, len(buffers.sort_indices)
    for base in range(begin, end, block_size):
        size = min(block_size, end - base)
        for i in range(size):
            rows[i] = base + i
        stack[0], stack[1], stack[2], top = 0, 0, size, 3
        while top:
            top -= 3
            node, start, stop = stack[top], stack[top + 1], stack[top + 2]
            test = tests[node]
            if test["branch_count"] == 0:
                for i in range(start, stop):
                    stopped[rows[i]] = node
                continue
            source, child = _get_column(sources, test), to_int64(test["first_child"])
            destination = (
                start + block_size if start < block_size else start - block_size
            )
            if test["discrete"]:
                for i in range(stop - start):
                    pointers.sort_indices[i] = (
                        _load_integer(source, rows[start + i]) + 1
                    )
                lookup = test["lookup"]
                if lookup >= 0:
                    for i in range(stop - start):
                        pointers.sort_indices[i] = lookups[
                            lookup + pointers.sort_indices[i]
                        ]
                convert_ranks_to_indices(
                    pointers.sort_indices,
                    stop - start,
                    test["branch_count"] + 1,
                    pointers.cursors,
                )
                for i in range(stop - start):
                    rows[destination + pointers.sort_indices[i]] = rows[start + i]
                for i in range(pointers.cursors[0]):
                    stopped[rows[destination + i]] = node
                for branch in range(test["branch_count"]):
                    low, high = pointers.cursors[branch], pointers.cursors[branch + 1]
                    top = _push_range(
                        stack,
                        top,
                        child + branch,
                        destination + low,
                        destination + high,
                    )
                continue
            float_limit, integer_limit = _get_limits(source, test)
            front = destination
            back = destination + stop - start - 1
            missing_branch = test["missing_branch"]
            for i in range(start, stop):
                row = rows[i]
                is_present, is_above = _compare_value(
                    source, row, float_limit, integer_limit
                )
                if not is_present:
                    if missing_branch < 0:
                        stopped[row] = node
                        continue
                    is_above = missing_branch == 1
                # Branch-free: write at both ends, and advance only the right one.
                rows[front] = rows[back] = row
                front += 1 - is_above
                back -= is_above
            top = _push_range(
                stack, top, child + 1, back + 1, destination + stop - start
            )
            top = _push_range(stack, top, child, destination, front)


@inline
def _push_range(stack: Array, top: int, node: int, start: int, stop: int) -> int:
    stack[top], stack[top + 1], stack[top + 2] = node, start, stop
    return top + 3 * (stop > start)  # branch-free: an empty range is not kept


@kernel
def accumulate_scores(
    sources: Array,
    tests: Array,
    lookups: Array,
    weight_fractions: Array,
    distributions: tuple[Array, Array, Array],
    rows: Array,
    starts: Array,
    pending: Array,
    weights: Array,
    scores: Array,
) -> None:
    """Add to `scores` those of `rows`, from the nodes `starts`, as `tree.py` specifies."""
    entries, labels, probabilities = distributions  # the arrays of a SparseRows
    for i in range(len(rows)):
        row, top = rows[i], 1
        pending[0], weights[0] = starts[i], 1.0
        while top:
            top -= 1
            node, weight = pending[top], weights[top]
            test = tests[node]
            if test["branch_count"] == 0:
                for entry in range(entries[node], entries[node + 1]):
                    scores[i, labels[entry]] += weight * probabilities[entry]
                continue
            source = _get_column(sources, test)
            if test["discrete"]:
                branch = _load_integer(source, row)
                if test["lookup"] >= 0:
                    branch = lookups[test["lookup"] + branch + 1] - 1
            else:
                is_present, is_above = _compare_value(
                    source, row, *_get_limits(source, test)
                )
                branch = (
                    to_int64(is_above)
                    if is_present
                    else to_int64(test["missing_branch"])
                )
            if branch >= 0:
                pending[top] = test["first_child"] + branch
                top += 1
                continue
            first_child = test["first_child"]
            for child in range(
                first_child + test["branch_count"] - 1, first_child - 1, -1
            ):
                pending[top], weights[top] = child, weight * weight_fractions[child]
                top += weight_fractions[child] > 0  # drops an empty child, branch-free
