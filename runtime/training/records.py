"""The records and arrays that the learner's kernels work on.

A column is stored as *ids*: 0 is unknown, and 1, 2, ... are its distinct values in
order. A *case* is a row with a class label and a weight. Each node owns a range of the
case arrays, and its children own parts of that range.
"""

from typing import NamedTuple, Self

import numpy as np

from treewright.runtime.model.memory import Array

LEAF = -1
DEFERRED = -2  # in place of an attribute: the subtree is left for a job of its own
UNGROWN = -3  # in place of an attribute: growth has not come to the node yet
PENDING = -1  # in place of a size: grafting has yet to prune the node
NONE, ANY = -1, -2  # which of the counted cases may come again with another weight
NO_GAIN = -1.0  # in place of a gain: the attribute is not a candidate

EPSILON = 1e-3  # C4.5's slack in comparing gains and errors
# A later gain must be better by this much, or rounding would settle ties.
TIE_TOLERANCE = 1e-12
# Absorbs the rounding error of fractional weights that should sum to a minimum weight.
WEIGHT_TOLERANCE = 1e-9

LABEL_BITS = 16
# The cells of a value-by-class table that stays in the cache.
MAX_CACHED_CELLS = 1 << 17
LANES = 8  # copies of a small table, to avoid store-to-load stalls on equal ids
VECTOR_PADDING = 64  # the most items that a vector instruction reads past the last one

# A kernel returns to Python for more capacity, and after visiting WORK_BUDGET cells of the training
# set, so that Ctrl-C is handled. It is then called again, and goes on where it stopped.
FINISHED, PAUSED, NEEDS_NODES, NEEDS_COUNTS, NEEDS_CASES, NEEDS_SCORES = range(6)
WORK_BUDGET = 1 << 22

COLUMN_DTYPE = np.dtype(
    [
        ("address", np.int64),
        ("width", np.int64),  # bytes in an id
        ("value_count", np.int64),
        ("discrete", np.bool_),
        ("is_averaged", np.bool_),  # its gain counts in the average
    ],
    align=True,
)

NODE_DTYPE = np.dtype(
    [
        ("attribute", np.int32),  # or LEAF, or DEFERRED
        ("low", np.int32),  # a continuous test cuts between the ids low and high
        ("high", np.int32),
        # Children are neighbours, and come after their parent:
        ("first_child", np.int32),
        ("child_count", np.int32),
        ("parent", np.int32),
        ("depth", np.int32),
        ("label", np.int32),
        ("class_count", np.int32),  # how many are present, each with a count
        # Grafting: NONE, ANY, or those lacking this attribute:
        ("reweighted_attribute", np.int32),
        ("count_start", np.int64),  # the index of its first count
        ("size", np.int64),  # how many cases were counted
        ("start", np.int64),  # the node's cases
        ("stop", np.int64),
        # How many of them, at the start, lack the tested value:
        ("missing_count", np.int64),
        ("free_index", np.int64),  # where the case arrays are free for its descendants
        # The weight that came with the parent's value known:
        ("present_weight", np.float64),
        ("weight_fraction", np.float64),  # its part of the parent's other cases
        ("weight", np.float64),
        ("error", np.float64),  # the weight outside its class
        # The errors of its leaves, counted or estimated:
        ("subtree_errors", np.float64),
        # Each case weighs 1, and the weights array is not used:
        ("has_unit_weights", np.bool_),
        ("has_missing", np.bool_),  # grafting: some counted case lacks the tested value
        ("is_in_place", np.bool_),  # grafting: its range covers cases of its parent's
    ],
    align=True,
)

COUNT_DTYPE = np.dtype([("weight", np.float64), ("label", np.uint16)])

SCORE_DTYPE = np.dtype(
    [
        ("gain", np.float64),
        ("split_info", np.float64),
        ("low", np.int32),
        ("high", np.int32),
    ],
    align=True,
)


def double_capacity(array: Array) -> Array:
    """Return a copy of `array` with twice its length; the rest is uninitialised."""
    longer = np.empty((2 * len(array), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


class GrowthOptions(NamedTuple):
    """The options, as compiled code needs them."""

    class_count: int
    min_cases: float
    max_depth: int
    by_ratio: bool
    depth_first: bool

    def descend(self, depth: int) -> Self:
        """Return the options for a subtree whose root is at `depth`."""
        return self._replace(max_depth=self.max_depth - depth)


class NodeSummary(NamedTuple):
    """What scoring an attribute needs to know about the node."""

    class_count: int  # those present, which are numbered afresh from 0
    weight: float
    has_unit_weights: bool


class Cases(NamedTuple):
    rows: Array
    labels: Array
    weights: Array

    @classmethod
    def allocate(cls, size: int) -> Self:
        return cls(np.empty(size, np.uint32), np.empty(size, np.uint16), np.empty(size))


class Scratch(NamedTuple):
    """One thread's working memory. Pages that are never touched cost nothing."""

    nlogn_table: Array  # n -> n * log2(n); shared, and only read
    ids: Array  # by case
    ranks: Array  # by case
    labels: Array  # by case, among the classes present
    cursors: Array  # by value
    entries: Array  # the histogram: id << LABEL_BITS | label, in the order of the ids
    cumulative_weights: Array  # the weight of the entries before each
    cells: Array  # by value and class; all zero between uses
    bitmap: Array  # by word of 64 ids
    bits_before: Array
    new_labels: Array  # by class
    totals: Array  # this and the rest: by class present
    present_totals: Array
    left_totals: Array
    terms: Array

    @classmethod
    def allocate(
        cls, case_count: int, value_count: int, class_count: int, nlogn_table: Array
    ) -> Self:
        """Allocate for a node of `case_count`, and attributes of up to `value_count` values."""
        capacity = case_count + VECTOR_PADDING + 1
        word_count = value_count // 64 + 2
        return cls(
            nlogn_table=nlogn_table,
            ids=np.empty(capacity, np.uint32),
            ranks=np.empty(capacity, np.uint32),
            labels=np.empty(capacity, np.uint16),
            cursors=np.empty(value_count + 2, np.uint32),
            entries=np.empty(capacity, np.int64),
            cumulative_weights=np.empty(capacity),
            cells=np.zeros(
                min(4 * capacity + class_count, LANES * (value_count + 1) * class_count)
            ),
            bitmap=np.empty(word_count, np.int64),
            bits_before=np.empty(word_count, np.uint32),
            new_labels=np.empty(class_count, np.uint16),
            totals=np.empty(class_count),
            present_totals=np.empty(class_count),
            left_totals=np.empty(class_count),
            terms=np.empty(class_count),
        )
