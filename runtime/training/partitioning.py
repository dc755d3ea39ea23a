"""Sending weighted cases down a tree, for growing it and for grafting."""

import numpy as np

from treewright.runtime.jit.decorators import fragment, inline, routine, separate
from treewright.runtime.model.counting_sort import convert_ranks_to_indices
from treewright.runtime.model.memory import Array, Record, load, to_int64
from treewright.runtime.training.records import LANES, MAX_CACHED_CELLS, Cases, Scratch


@inline
def load_id(address: int, width: int, row: int) -> int:
    """Read four bytes and drop the neighbours', so that every width takes one path."""
    word: int = load(np.uint32, address + row * width)
    return word & ((1 << 8 * width) - 1)


@routine
def count_cells(
    address: int,
    width: int,
    lowest: int,
    value_count: int,
    class_count: int,
    labels: Array,
    first_label: int,
    node: Record,
    cases: Cases,
    cells: Array,
) -> None:
    """Add the weight of each case to `cells[(id - lowest) * classes + label]`."""
    rows, weights = cases.rows, cases.weights
    start = node.start
    size = node.stop - node.start
    has_unit_weights = node.has_unit_weights
    cell_count = value_count * class_count
    lane_count = (
        LANES
        if (cell_count * LANES <= MAX_CACHED_CELLS) & (2 * cell_count * LANES <= size)
        else 1
    )
    for i in range(size):
        value = load_id(address, width, rows[start + i]) - lowest
        cell = (value * class_count + labels[first_label + i]) * lane_count + (
            i & (lane_count - 1)
        )
        cells[cell] += 1.0 if has_unit_weights else weights[start + i]
    if lane_count > 1:
        for cell in range(cell_count):
            total = 0.0
            for lane in range(LANES):
                total += cells[cell * LANES + lane]
                cells[cell * LANES + lane] = 0.0
            cells[cell] = total


@fragment
def count_classes(
    node: Record, cases: Cases, class_count: int, cells: Array, readable_address: int
) -> None:
    """Add the weight of each case to `cells[label]`.

    This counts a column of width 0, all of whose ids are 0, at any readable address.
    """
    labels, start, zero = cases.labels, node.start, to_int64(0)
    count_cells(
        readable_address,
        zero,
        zero,
        to_int64(1),
        class_count,
        labels,
        start,
        node,
        cases,
        cells,
    )


@fragment
def store_counts(
    node: Record, class_count: int, cells: Array, counts: Array, offset: int
) -> int:
    """Move the class weights from `cells` to `counts[offset:]`, and return where they end.

    The node gets their total, its error and, unless it is empty, its heaviest class.
    """
    weight, max_weight, end = 0.0, 0.0, offset
    for label in range(class_count):
        count = cells[label]
        cells[label] = 0.0
        counts[end].weight, counts[end].label = count, label
        end += count > 0
        weight += count
        max_weight = count if count > max_weight else max_weight
    node.count_start, node.class_count = offset, end - offset
    node.weight, node.error = weight, weight - max_weight
    for entry in range(offset, end):
        # Dividing can make a tie of two close counts, and the probabilities decide.
        if counts[entry].weight / weight == max_weight / weight:
            node.label = counts[entry].label
            break
    return end


@separate
def distribute_missing_cases(
    node: Record, parent: Record, cases: Cases, target: int
) -> None:
    """Give a child its fraction of the cases that lack its parent's tested value.

    Its siblings need those cases too, so they are copied, after its own, to `target`.
    That is free capacity, or the child's own start if all beyond its cases is free.
    """
    start, stop, node.free_index = node.start, node.stop, target
    if start == stop or not parent.missing_count:
        return
    end = copy_cases(cases, start, stop, parent.has_unit_weights, 1.0, target)
    missing_start = parent.start
    end = copy_cases(
        cases,
        missing_start,
        missing_start + parent.missing_count,
        parent.has_unit_weights,
        node.weight_fraction,
        end,
    )
    node.start, node.stop, node.free_index, node.has_unit_weights = (
        target,
        end,
        end,
        False,
    )


@fragment
def copy_cases(
    cases: Cases,
    start: int,
    stop: int,
    has_unit_weights: bool,
    weight_fraction: float,
    target: int,
) -> int:
    """Copy cases to `target` with a share of their weights, and return where they end."""
    for i in range(stop - start):
        cases.rows[target + i] = cases.rows[start + i]
        cases.labels[target + i] = cases.labels[start + i]
        cases.weights[target + i] = (
            weight_fraction
            if has_unit_weights
            else cases.weights[start + i] * weight_fraction
        )
    return target + stop - start


@separate
def partition_by_branch(
    index: int, nodes: Array, columns: Array, cases: Cases, scratch: Scratch
) -> None:
    """Order a node's cases by branch, unknown first, and give each child its range."""
    node = nodes[index]
    column, ends = columns[node.attribute], scratch.cursors
    if column.discrete:
        _order_by_id(column, node, cases, scratch)
    else:
        ends[1], missing_count = partition_by_threshold(
            column, node, node.stop, to_int64(node.low), cases, scratch
        )
        ends[0], ends[2] = missing_count, node.stop - node.start
        if missing_count:
            partition_by_threshold(
                column, node, node.start + ends[1], to_int64(0), cases, scratch
            )
    node.missing_count = ends[0]
    present_weight = 0.0
    for branch in range(node.child_count):
        child = nodes[node.first_child + branch]
        child.parent, child.depth = index, node.depth + 1
        child.start = node.start + ends[branch]
        child.stop = node.start + ends[branch + 1]
        child.has_unit_weights = node.has_unit_weights
        weight = 0.0
        if node.has_unit_weights:
            weight += child.stop - child.start
        else:
            for i in range(child.start, child.stop):
                weight += cases.weights[i]
        child.present_weight = weight
        present_weight += weight
    for branch in range(node.child_count):
        child = nodes[node.first_child + branch]
        child.weight_fraction = child.present_weight / present_weight


@fragment
def partition_by_threshold(
    column: Record, node: Record, stop: int, limit: int, cases: Cases, scratch: Scratch
) -> tuple[int, int]:
    """Stably move ids up to `limit` to the front. Count those, and the unknown ones."""
    address, width = column.address, column.width
    rows, labels, weights = cases.rows, cases.labels, cases.weights
    start, has_unit_weights = node.start, node.has_unit_weights
    front, back, missing_count = start, to_int64(0), 0
    for i in range(start, stop):
        # Writing to both sides costs less than a branch that cannot be predicted.
        row, label = rows[i], labels[i]
        rows[front] = scratch.ids[back] = row
        labels[front] = scratch.labels[back] = label
        if not has_unit_weights:
            weights[front] = scratch.cumulative_weights[back] = weights[i]
        value = load_id(address, width, row)
        front += value <= limit
        back += value > limit
        missing_count += value == 0
    _copy_back(front, back, has_unit_weights, cases, scratch)
    return front - start, missing_count


@fragment
def _order_by_id(column: Record, node: Record, cases: Cases, scratch: Scratch) -> None:
    """A counting sort, which leaves the end of each id's cases in `cursors`."""
    address, width = column.address, column.width
    start = node.start
    size = node.stop - node.start
    has_unit_weights = node.has_unit_weights
    for i in range(size):
        scratch.ranks[i] = load_id(address, width, cases.rows[start + i])
    convert_ranks_to_indices(
        scratch.ranks, size, column.value_count + 1, scratch.cursors
    )
    for i in range(size):
        target = scratch.ranks[i]
        scratch.ids[target] = cases.rows[start + i]
        scratch.labels[target] = cases.labels[start + i]
        if not has_unit_weights:
            scratch.cumulative_weights[target] = cases.weights[start + i]
    _copy_back(start, size, has_unit_weights, cases, scratch)


@fragment
def _copy_back(
    start: int, size: int, has_unit_weights: bool, cases: Cases, scratch: Scratch
) -> None:
    for i in range(size):
        cases.rows[start + i] = scratch.ids[i]
        cases.labels[start + i] = scratch.labels[i]
    for i in range(0 if has_unit_weights else size):
        cases.weights[start + i] = scratch.cumulative_weights[i]
