"""Finds each row's outcome from the columns of many rows.

Each column is classified once. If the classes have few combinations, their strided sum
indexes a dense lookup table; otherwise each row walks the plan's tree.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from treewright.compiler.analysis.column_partition import ColumnPartition
from treewright.compiler.backends.arrays.interval_index import IntervalIndex
from treewright.compiler.ir.interpreter import aggregate_results
from treewright.compiler.ir.nodes import Variable
from treewright.compiler.ir.tree import Leaf, list_post_order
from treewright.compiler.lower.outcomes import Outcome, OutcomeTree, build_outcome_tree
from treewright.compiler.lower.tables import TablePlan
from treewright.compiler.optimise.bits import iter_set_bits
from treewright.runtime.io.frames.columns import Column
from treewright.runtime.io.frames.kernels import Codes, apply_lookup, walk_tree

_MAX_LOOKUP_SIZE = 1 << 18
_MAX_COLLECTING_LOOKUP_SIZE = 1 << 13  # its outcomes are computed in Python
_MAX_MATCH_WORDS = 1 << 22  # of 64 bits, in memory at once


class TableKernel:
    def __init__(self, plan: TablePlan, with_rule: bool) -> None:
        self.table = table = plan.table
        # An input that no rule tests is still checked, as a column of one class.
        untested_inputs = (
            parameter
            for parameter in table.parameters
            if not parameter.lazy and parameter not in table.columns
        )
        self.partitions = [
            *plan.space.columns,
            *(ColumnPartition(parameter, []) for parameter in untested_inputs),
        ]
        self.unresolved_classes = np.array(
            [len(partition.rules) for partition in self.partitions], np.int32
        )
        self.outcomes: list[Outcome] = []
        if not table.collects:
            self._flatten_tree(build_outcome_tree(plan, with_rule))
        shape = (self.unresolved_classes + 1).tolist()
        max_size = _MAX_COLLECTING_LOOKUP_SIZE if table.collects else _MAX_LOOKUP_SIZE
        self.lookup = None
        strides = [1] * len(shape)
        if (size := math.prod(shape)) <= max_size:
            strides = [math.prod(shape[index + 1 :]) for index in range(len(shape))]
            combinations = np.indices(shape, np.int32).reshape(len(shape), size)
            self.lookup, self.outcomes = self._resolve_classes(combinations)
        self.interval_indexes = list(
            map(build_interval_index, self.partitions, strides, strict=False)
        )

    def find_outcomes(
        self, get_column: Callable[[Variable], Column], row_count: int
    ) -> tuple[Codes, Sequence[Outcome]]:
        """Return each row's code, and the outcomes that the codes index.

        A code is -1 if the row's outcome depends on an unresolved or invalid value.
        """
        is_dense = self.lookup is not None
        shape = 1 if is_dense else len(self.partitions), row_count
        classes = np.zeros(shape, np.int32)
        for index, interval_index in enumerate(self.interval_indexes):
            interval_index.add_labels(
                get_column(self.partitions[index].variable),
                classes[0 if is_dense else index],
            )
        if self.lookup is not None:
            apply_lookup(self.lookup, classes[0])
            return classes[0], self.outcomes
        return self._resolve_classes(classes)

    def _resolve_classes(self, classes: Codes) -> tuple[Codes, list[Outcome]]:
        if self.table.collects:
            codes, outcomes = self._collect_outcomes(classes)
        else:
            codes = walk_tree(
                classes, self.unresolved_classes, self.tests, self.sets, self.root
            )
            outcomes = self.outcomes
        for index, partition in enumerate(self.partitions):
            variable = partition.variable
            if self.table.collects or not (variable.lazy or variable.definition):
                codes[classes[index] == self.unresolved_classes[index]] = -1
        return codes, outcomes

    def _flatten_tree(self, root: OutcomeTree) -> None:
        """Encode the tree at `root` as the arrays that `walk_tree` takes."""
        tests: list[tuple[int, int, int, int]] = []
        sets = bytearray()
        starts: dict[tuple[int, int], int] = {}
        branch_by_outcome: dict[str, int] = {}
        branch_by_node: dict[OutcomeTree, int] = {}
        for node in list_post_order(root):
            if isinstance(node, Leaf):
                key = repr(node.value)  # 5 and 5.00 are equal, but not the same
                if key not in branch_by_outcome:
                    branch_by_outcome[key] = ~len(self.outcomes)
                    self.outcomes.append(node.value)
                branch_by_node[node] = branch_by_outcome[key]
                continue
            if_false, if_true = (branch_by_node[branch] for branch in node.children)
            for column, classes, _ in reversed(node.test):
                if (column, classes) not in starts:
                    starts[column, classes] = len(sets)
                    sets += classes.to_bytes(
                        self.unresolved_classes[column] // 8 + 1, "little"
                    )
                tests.append((column, starts[column, classes], if_false, if_true))
                if_true = len(tests) - 1
            branch_by_node[node] = if_true
        self.tests = np.array(tests, np.int32).reshape(-1, 4)
        self.sets = np.frombuffer(sets, np.uint8)
        self.root = branch_by_node[root]

    def _collect_outcomes(self, classes: Codes) -> tuple[Codes, list[Outcome]]:
        """Intersect the columns' matching rules, and aggregate each distinct set once."""
        table, row_count = self.table, classes.shape[1]
        word_count = len(table.rules) // 64 + 1
        all_rules_mask = (1 << len(table.rules)) - 1

        def pack_bitsets(sets: Sequence[int]) -> np.typing.NDArray[np.uint64]:
            packed = b"".join(
                bitset.to_bytes(8 * word_count, "little") for bitset in sets
            )
            return np.frombuffer(packed, np.uint64).reshape(-1, word_count)

        rule_bitsets = [
            pack_bitsets([*partition.rules, 0])
            for partition in self.partitions[: len(table.columns)]
        ]
        codes = np.empty(row_count, np.int32)
        code_by_bitset: dict[bytes, int] = {}
        for start in range(0, row_count, step := _MAX_MATCH_WORDS // word_count):
            part = slice(start, start + step)
            matches = np.repeat(
                pack_bitsets([all_rules_mask]), len(codes[part]), axis=0
            )
            for rules, column in zip(rule_bitsets, classes, strict=False):
                matches &= rules[column[part]]
            sets = pl.Series(matches.view(f"S{8 * word_count}").ravel())
            distinct_bitsets = sets.unique()
            distinct_codes = [
                code_by_bitset.setdefault(bitset, len(code_by_bitset))
                for bitset in distinct_bitsets
            ]
            row_codes = sets.replace_strict(distinct_bitsets, distinct_codes)
            codes[part] = row_codes.to_numpy()
        outcomes = []
        for packed in code_by_bitset:
            matched_rules = [
                table.rules[index]
                for index in iter_set_bits(int.from_bytes(packed, "little"))
            ]
            results = aggregate_results(table, matched_rules)
            rule_numbers = tuple(rule.number for rule in matched_rules)
            outcomes.append(Outcome(results, rule_numbers))
        return codes, outcomes


def build_interval_index(partition: ColumnPartition, stride: int) -> IntervalIndex:
    """Index each value as its class times `stride`. The unresolved class is the last."""
    labelled_intervals = [
        (interval, number * stride)
        for number, intervals in enumerate(partition.intervals)
        for interval in intervals
    ]
    unresolved_label = len(partition.rules) * stride
    null_label = 0 if partition.type.optional else unresolved_label
    return IntervalIndex(
        partition.type, labelled_intervals, null_label, unresolved_label
    )
