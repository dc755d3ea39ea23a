"""The learner's steps for a node whose cases are held in *shards*, on many workers.

Each step poses a small problem to the in-memory kernels. To score an attribute, every
shard's cases are added up by value and class (the RainForest strategy), and those sums
are themselves weighted cases with that one attribute.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from treewright.runtime.jit.decorators import kernel
from treewright.runtime.model.memory import Array, as_pointers
from treewright.runtime.training import grafting, growth, partitioning
from treewright.runtime.training.jobs import Grower
from treewright.runtime.training.numbering import allocate_ids
from treewright.runtime.training.problem import Problem, build_nlogn_table
from treewright.runtime.training.pruning import (
    Confidence,
    estimate_errors_as_leaves,
    sum_child_errors,
)
from treewright.runtime.training.records import (
    LEAF,
    NODE_DTYPE,
    SCORE_DTYPE,
    Cases,
    GrowthOptions,
    Scratch,
)
from treewright.runtime.training.subtrees import GrownTree

_TEST_FIELDS = ["attribute", "low", "child_count"]
_EMPTY_NLOGN_TABLE = np.empty(0)  # only scoring reads them


class Shard(NamedTuple):
    """Some cases. An id means the same in every shard."""

    ids: Sequence[Array]  # by attribute
    labels: Array
    weights: Array | None

    def select_attributes(self, attributes: Sequence[int]) -> Shard:
        return self._replace(ids=[self.ids[attribute] for attribute in attributes])

    def get_weights(self) -> Array:
        return np.ones(len(self.labels)) if self.weights is None else self.weights


def concatenate_shards(shards: Sequence[Shard]) -> Shard:
    labels = np.concatenate([shard.labels for shard in shards])
    ids = [
        np.concatenate(
            parts, out=allocate_ids(len(labels), np.iinfo(parts[0].dtype).max)
        )
        for parts in zip(*(shard.ids for shard in shards), strict=True)
    ]
    if all(shard.weights is None for shard in shards):
        return Shard(ids, labels, None)
    return Shard(ids, labels, np.concatenate([shard.get_weights() for shard in shards]))


def aggregate_shard(shard: Shard, class_count: int) -> Shard:
    """One case for each value and class in a shard of one attribute, or of none."""
    cells = sum(ids.astype(np.intp) * class_count for ids in shard.ids) + shard.labels
    if cells.max(initial=0) < 4 * len(cells):
        totals = np.bincount(cells, shard.weights).astype(np.float64)
        cells, totals = np.flatnonzero(totals), totals[totals > 0]
    else:
        cells, indices = np.unique(cells, return_inverse=True)
        totals = np.bincount(indices, shard.weights).astype(np.float64)
    values, labels = np.divmod(cells.astype(np.intp), class_count)
    ids = [values.astype(part.dtype) for part in shard.ids]
    return Shard(ids, labels.astype(shard.labels.dtype), totals)


def measure_shards(shards: Sequence[Shard]) -> Array:
    """The number of cases in each shard, and their weight."""
    sizes = [len(part.labels) for part in shards]
    weights = [len(s.labels) if s.weights is None else s.weights.sum() for s in shards]
    return np.column_stack([sizes, weights])


def build_child_shard(
    child: int, weight_fraction: float, divided: Sequence[Shard]
) -> Shard:
    """The cases of a child: its own, and its share of the unknown ones."""
    missing = divided[0]
    if not len(missing.labels):
        return divided[child]
    return concatenate_shards(
        [
            divided[child],
            missing._replace(weights=weight_fraction * missing.get_weights()),
        ]
    )


class ShardLearner(NamedTuple):
    """All that a worker needs to know about a node, besides its cases."""

    columns: Array
    growth_options: GrowthOptions

    def descend(self) -> ShardLearner:
        return self._replace(growth_options=self.growth_options.descend(1))

    def build_problem(
        self,
        shards: Sequence[Shard],
        attributes: list[int] | None = None,
        nlogn_table: Array | None = None,
    ) -> Problem:
        """`attributes` lists the attributes that the shards hold, if they lack others."""
        ids, labels, weights = concatenate_shards(shards)
        columns = self.columns if attributes is None else self.columns[attributes]
        return Problem.from_arrays(
            ids, columns, labels, weights, self.growth_options, nlogn_table
        )

    def compute_histograms(self, group: list[int], shard: Shard) -> list[Shard]:
        """A shard for each attribute of the group or, if it has none, for the classes."""
        return self.merge_histograms(
            group, [list(map(shard.select_attributes, _split_group(group)))]
        )

    def merge_histograms(
        self, group: list[int], histograms: list[list[Shard]]
    ) -> list[Shard]:
        """Concatenate histograms, and aggregate them where that must shrink them."""
        merged, class_count = [], self.growth_options.class_count
        for attributes, *same_attribute in zip(
            _split_group(group), *histograms, strict=True
        ):
            shard = (
                concatenate_shards(same_attribute)
                if len(same_attribute) > 1
                else same_attribute[0]
            )
            cells = (self.columns["value_count"][attributes].sum() + 1) * class_count
            has_repeats = len(shard.labels) > 2 * cells
            merged.append(aggregate_shard(shard, class_count) if has_repeats else shard)
        return merged

    def score_group(
        self, group: list[int], parts: list[list[Shard]]
    ) -> tuple[GrownTree, Array]:
        """The node as a leaf, and the scores of the group's attributes."""
        scores, histograms = [], self.merge_histograms(group, parts)
        nlogn_table = build_nlogn_table(
            max(len(t.labels) * (t.weights is None) for t in histograms)
        )
        for attributes, shard in zip(_split_group(group), histograms, strict=True):
            problem = self.build_problem([shard], attributes, nlogn_table)
            grower = Grower(problem, parallel_size=0)
            scratch = problem.allocate_scratch()
            # It stays at the root, because the stage SCORING never ends.
            while grower.run_kernel(scratch):
                pass
            scores.append(grower.scores)
        return grower.tree, np.concatenate(scores, dtype=SCORE_DTYPE)

    def build_stump(
        self, test: Array | None, scored: Sequence[tuple[GrownTree, Array]]
    ) -> GrownTree:
        """The node with `test[0]` or else its best test, if any, above empty leaves."""
        leaves, scores = zip(*scored, strict=True)
        root = leaves[0].nodes.copy()
        if test is None:
            _apply_best_test(
                root,
                self.columns,
                np.concatenate(scores, dtype=SCORE_DTYPE),
                self.growth_options,
            )
        elif test["attribute"][0] != LEAF:
            root[_TEST_FIELDS] = test[_TEST_FIELDS]
        children = np.zeros(root["child_count"][0], NODE_DTYPE)
        children["attribute"] = LEAF
        children["label"] = root["label"]
        root["first_child"] = 1
        return GrownTree(
            np.concatenate([root, children], dtype=NODE_DTYPE), leaves[0].counts
        )

    def partition_shard(self, test: Array, shard: Shard) -> list[Shard]:
        """The cases that lack the value which `test[0]` tests, then those of each branch."""
        tested = test["attribute"].tolist()
        problem = self.build_problem(
            [shard.select_attributes(tested)], tested, _EMPTY_NLOGN_TABLE
        )
        nodes = test.repeat(1 + test["child_count"])
        nodes["attribute"], nodes["first_child"] = 0, 1
        routed = problem.allocate_cases(nodes, capacity=1)
        _partition_root(nodes, problem.columns, routed, problem.allocate_scratch())
        rows, starts = routed.rows.astype(np.intp), nodes["start"][1:]
        *ids, labels = (
            np.split(a.take(rows), starts) for a in (*shard.ids, shard.labels)
        )
        weights = np.split(routed.weights, starts)
        return [
            Shard(own, labels[index], None if shard.weights is None else weights[index])
            for index, own in enumerate(zip(*ids, strict=True))
        ]

    def run_graft_trials(
        self, tree: GrownTree, best_children: Mapping[int, int], shard: Shard
    ) -> list[Shard | None]:
        """Send the other cases of each node, parents first, down its largest branch.

        Each gives the counts of that branch's leaves, or None if a case lacks a value.
        """
        node_shards, counts = {0: shard}, []
        for node, branch in best_children.items():
            _, *branch_shards = self.partition_shard(
                tree.nodes[node : node + 1], node_shards.pop(node)
            )
            others = dict(zip(tree.get_children(node), branch_shards, strict=True))
            node_shards |= {
                child: own for child, own in others.items() if child in best_children
            }
            del others[branch]
            problem = self.build_problem(
                list(others.values()), nlogn_table=_EMPTY_NLOGN_TABLE
            )
            routed = grafting.prune_with_grafts(
                tree.extract_subtree(branch), problem, 1, False
            )
            counts.append(
                None if routed.has_missing_values else _get_leaf_counts(routed)
            )
        return counts

    def merge_trials(self, parts: Sequence[list[Any]]) -> list[Shard | None]:
        return [
            (
                aggregate_shard(
                    concatenate_shards(same_attribute), self.growth_options.class_count
                )
                if all(same_attribute)
                else None
            )
            for same_attribute in zip(*parts, strict=True)
        ]

    def estimate_errors(
        self, tree: GrownTree, extra: Shard, confidence: float
    ) -> float:
        """The estimated errors of the tree, with `extra` added to its leaves' counts."""
        both = concatenate_shards([_get_leaf_counts(tree), extra])
        (nodes,), _, weights = aggregate_shard(both, self.growth_options.class_count)
        starts = np.unique(nodes, return_index=True)[1]
        leaves, counts = np.zeros(len(starts), NODE_DTYPE), np.asarray(weights)
        leaves["weight"] = np.add.reduceat(counts, starts)
        leaves["error"] = leaves["weight"] - np.maximum.reduceat(counts, starts)
        return float(estimate_errors_as_leaves(leaves, confidence).sum())


def _get_leaf_counts(subtree: GrownTree) -> Shard:
    """A case for each leaf and class, whose one attribute is the leaf's number."""
    nodes, counts = subtree
    owners = np.arange(len(nodes), dtype=np.uint32).repeat(nodes["class_count"])
    kept = nodes["attribute"][owners] == LEAF
    return Shard([owners[kept]], counts["label"][kept], counts["weight"][kept])


def _split_group(group: list[int]) -> list[list[int]]:
    return [[attribute] for attribute in group] or [[]]


@kernel
def _apply_best_test(
    nodes: Array, columns: Array, scores: Array, options: GrowthOptions
) -> None:
    growth.apply_best_test(nodes[0], columns, scores, options)


@kernel
def _partition_root(
    nodes: Array, columns: Array, routed: Cases, scratch: Scratch
) -> None:
    partitioning.partition_by_branch(
        0, nodes, columns, as_pointers(routed), as_pointers(scratch)
    )


@kernel
def find_heaviest_branch(nodes: Array, index: int) -> int:
    return grafting.find_heaviest_child(nodes[index], nodes)


@kernel
def decide_pruning(
    nodes: Array, index: int, graft_errors: float, confidence: Confidence
) -> int:
    """Return KEEP, CUT or RAISE for a node whose children are already pruned."""
    node = nodes[index]
    node.subtree_errors = sum_child_errors(node, nodes)
    branch = nodes[grafting.find_heaviest_child(node, nodes)]
    return grafting.apply_pruning_decision(node, branch, graft_errors, confidence)
