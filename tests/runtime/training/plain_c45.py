"""C4.5 written as plainly as possible, to check the engine against.

Rows are tuples with None for unknown and the class last; a case is (row, weight).
"""

import itertools
import math
from dataclasses import dataclass, field


@dataclass
class Node:
    label: object
    counts: dict
    attribute: int | None = None
    threshold: object = None
    children: list = field(default_factory=list)

    @property
    def weight(self):
        return sum(self.counts.values())

    @property
    def error(self):
        return self.weight - max(self.counts.values())

    def count_leaf_errors(self):
        return (
            sum(c.count_leaf_errors() for c in self.children)
            if self.children
            else self.error
        )


def compute_information(counts):
    counts = [count for count in counts if count > 0]
    return sum(count * math.log2(sum(counts) / count) for count in counts)


def sum_weights(cases):
    return sum(item for _, item in cases)


def estimate_errors(total, errors, z=0.6925):
    def compute_added_errors(e):
        if e < 1e-6:
            return total * (1 - 0.25 ** (1 / total))
        if e < 0.9999:
            return compute_added_errors(0) + e * (
                compute_added_errors(1) - compute_added_errors(0)
            )
        h = e + 0.5
        if h >= total:
            return 0.67 * (total - e)
        root = math.sqrt(h * (1 - h / total) + z * z / 4)
        return total * (h + z * z / 2 + z * root) / (total + z * z) - e

    return errors + compute_added_errors(errors) if total else 0


class Learner:
    def __init__(self, cases, discrete, min_cases=2, criterion="gain_ratio"):
        self.cases, self.discrete, self.min_weight = cases, discrete, min_cases - 1e-9
        self.min_cases, self.by_ratio = min_cases, criterion == "gain_ratio"
        columns = zip(*(row for row, _ in cases), strict=True)
        *self.values, self.classes = (sorted(set(c) - {None}) for c in columns)
        many = [
            kind and len(values) >= 0.3 * sum_weights(cases)
            for kind, values in zip(discrete, self.values, strict=True)
        ]
        self.averaged = [all(many) or not item for item in many]

    def train(self, prune):
        root = self.grow(self.cases, None)
        if prune != "none":
            self.prune(root, self.cases, prune == "graft")
        return root

    def count(self, cases):
        counts = dict.fromkeys(self.classes, 0)
        for row, item in cases:
            counts[row[-1]] += item
        return counts

    def split_known_cases(self, cases, attribute, threshold):
        known = [case for case in cases if case[0][attribute] is not None]
        if self.discrete[attribute]:
            return [
                [c for c in known if c[0][attribute] == v]
                for v in self.values[attribute]
            ]
        return [
            [c for c in known if (c[0][attribute] > threshold) == side]
            for side in (False, True)
        ]

    def distribute_cases(self, cases, node):
        parts = self.split_known_cases(cases, node.attribute, node.threshold)
        known = sum(map(sum_weights, parts))
        unknown = [case for case in cases if case[0][node.attribute] is None]
        return [
            part and part + [(row, w * sum_weights(part) / known) for row, w in unknown]
            for part in parts
        ]

    def score_parts(self, cases, parts):
        known, total = list(itertools.chain(*parts)), sum_weights(cases)
        gained = compute_information(self.count(known).values()) - sum(
            compute_information(self.count(p).values()) for p in parts
        )
        missing_weight = total - sum_weights(known) if len(known) < len(cases) else 0
        return (
            gained / total,
            compute_information([*map(sum_weights, parts), missing_weight]) / total,
        )

    def score(self, cases, attribute):
        if self.discrete[attribute]:
            parts = self.split_known_cases(cases, attribute, None)
            if sum(sum_weights(part) >= self.min_weight for part in parts) < 2:
                return None
            return *self.score_parts(cases, parts), None
        known = [case for case in cases if case[0][attribute] is not None]
        side = 0.1 * sum_weights(known) / len(self.classes)
        side = self.min_cases if side <= self.min_cases else min(side, 25)
        best, cuts = None, 0
        for low, high in itertools.pairwise(
            sorted({row[attribute] for row, _ in known})
        ):
            parts = self.split_known_cases(cases, attribute, low)
            lighter = min(map(sum_weights, parts))
            if lighter >= side - 1e-9:
                cuts += 1
                gain, split = self.score_parts(cases, parts)
                if lighter >= self.min_weight and (not best or gain > best[0] + 1e-12):
                    best = gain, split, (low + high) / 2
        if (
            not best
            or (gain := best[0] - math.log2(cuts) / sum_weights(cases)) <= 1e-12
        ):
            return None
        return gain, best[1], max(v for v in self.values[attribute] if v <= best[2])

    def grow(self, cases, inherited):
        counts = self.count(cases)
        node = Node(max(counts, key=counts.get) if cases else inherited, counts)
        if node.error == 0 or node.weight < 2 * self.min_cases - 1e-9:
            return node
        scores = {
            a: s for a in range(len(self.discrete)) if (s := self.score(cases, a))
        }
        gains = [score[0] for a, score in scores.items() if self.averaged[a]]
        best = -1
        for attribute, (gain, split, threshold) in scores.items():
            if self.by_ratio:
                if not gains or gain < sum(gains) / len(gains) - 1e-3 or split <= 1e-3:
                    continue
                gain /= split
            if gain > best + 1e-12:
                best, node.attribute, node.threshold = gain, attribute, threshold
        if node.attribute is not None:
            node.children = [
                self.grow(part, node.label)
                for part in self.distribute_cases(cases, node)
            ]
            if node.count_leaf_errors() >= node.error - 1e-3:
                node.children = []
        return node

    def estimate_graft_errors(self, node, cases):
        if node.children and cases:
            return sum(
                map(
                    self.estimate_graft_errors,
                    node.children,
                    self.distribute_cases(cases, node),
                    strict=False,
                )
            )
        return estimate_errors(
            sum_weights(cases), sum_weights(cases) - max(self.count(cases).values())
        )

    def prune(self, node, cases, graft):
        node.counts = self.count(cases)
        leaf = estimate_errors(node.weight, node.error)
        if not node.children:
            return leaf
        parts = self.distribute_cases(cases, node)
        tree = sum(
            self.prune(c, p, graft) for c, p in zip(node.children, parts, strict=True)
        )
        heaviest = max(map(sum_weights, parts)) - 1e-9
        best_child = [c for c in node.children if c.weight >= heaviest][-1]
        branch = self.estimate_graft_errors(best_child, cases) if graft else math.inf
        if leaf <= min(tree, branch) + 0.1:
            node.children = []
            return leaf
        if branch <= tree + 0.1:
            node.attribute, node.threshold = best_child.attribute, best_child.threshold
            node.children = best_child.children
            return self.prune(node, cases, graft)
        return tree
