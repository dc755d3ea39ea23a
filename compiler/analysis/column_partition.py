"""Partitions a column's values into classes that no rule distinguishes.

    cells  < 18   [18..70)   -      classes  < 18 | [18..70) | >= 70

A cell then becomes a bitset of classes, so the cost of a check does not depend on how
many values a range contains.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, lru_cache
from itertools import pairwise

from treewright.compiler.ir.intervals import Bound, Interval, IntervalSet, Ordinal
from treewright.compiler.ir.nodes import Condition, Variable
from treewright.compiler.ir.types import Scalar, TypeKind, make_unlisted_string
from treewright.compiler.optimise.bits import (
    find_lowest_bit,
    iter_bit_runs,
    iter_set_bits,
)


class ColumnPartition:
    """Class 0 is null, if the type allows it. Ordered classes follow in their order."""

    def __init__(self, variable: Variable, cells: Sequence[IntervalSet]) -> None:
        self.variable = variable
        self.type = value_type = variable.type
        canonical = {
            cell: value_type.canonicalize(cell) for cell in dict.fromkeys(cells)
        }
        # The integers that cells write as `<= n` or `> n`. Conditions keep that form.
        self._upper_bound_ordinals = {
            ordinal
            for cell in canonical
            for ordinal, above in set(cell.bounds)
            - {(other, True) for other, is_above in cell.bounds if not is_above}
            if above
        }
        cells = [canonical[cell] for cell in cells]
        rules_by_cell: dict[IntervalSet, int] = {}
        for rule, cell in enumerate(cells):
            rules_by_cell[cell] = rules_by_cell.get(cell, 0) | 1 << rule
        # If the cells only enumerate values, one membership test covers any subset.
        self.ordered = value_type.ordered and not all(
            map(self._is_enumeration, rules_by_cell)
        )
        self.intervals: list[list[Interval]] = []
        self.rules: list[int] = []  # for each class, the rules whose cell matches it
        if value_type.optional:
            self.intervals.append([])
            self.rules.append(
                sum(rules for cell, rules in rules_by_cell.items() if cell.has_null)
            )
        self._piece_bounds: list[Bound] = []  # of every piece but the first
        self._piece_classes: list[int] = []  # of each piece between adjacent bounds
        self._domain = self._restrict_domain(rules_by_cell)
        self._partition(rules_by_cell)
        self.all_classes = (1 << len(self.rules)) - 1
        classes_by_cell = {
            cell: self._find_matching_classes(cell) for cell in rules_by_cell
        }
        self.cells = [classes_by_cell[cell] for cell in cells]
        # Given a bitset of classes, these return the rules whose cell matches at least
        # one of them, and the rules whose cell fails at least one.
        all_rules_mask = (1 << len(cells)) - 1
        self.find_intersecting_rules = _make_union_lookup(self.rules)
        self.find_failing_rules = _make_union_lookup(
            [all_rules_mask ^ rules for rules in self.rules]
        )
        self.get_condition = cache(self._make_condition)

    def _is_enumeration(self, cell: IntervalSet) -> bool:
        ends = zip(cell.bounds[::2], cell.bounds[1::2], strict=False)
        return len(cell.bounds) % 2 == 0 and all(map(self.type.is_singleton, ends))

    def _restrict_domain(self, cells: Iterable[IntervalSet]) -> IntervalSet:
        """Return the domain without the pieces that have no value at the type's scale."""
        domain = self.type.domain
        if self.type.scale is None:
            return domain
        bounds = sorted({bound for cell in (domain, *cells) for bound in cell.bounds})
        empty_pieces = [
            IntervalSet(piece)
            for piece in pairwise(bounds)
            if not self.type.quantize_interval(piece)
        ]
        return domain & ~IntervalSet.union(empty_pieces)

    def _partition(self, rules_by_cell: dict[IntervalSet, int]) -> None:
        domain = self._domain
        toggled_rules = dict.fromkeys(domain.bounds, 0)
        for cell, rules in rules_by_cell.items():
            for bound in cell.bounds:
                toggled_rules[bound] = toggled_rules.get(bound, 0) ^ rules
        ends: list[Bound | None] = [None, *sorted(toggled_rules), None]
        rules = sum(
            rule_mask
            for cell, rule_mask in rules_by_cell.items()
            if cell.unbounded_below
        )
        in_domain, domain_bounds = domain.unbounded_below, set(domain.bounds)
        class_by_rules: dict[int, int] = {}
        for low, high in pairwise(ends):
            if low is not None:
                rules ^= toggled_rules[low]
                in_domain ^= low in domain_bounds
            if not in_domain:
                continue
            if rules not in class_by_rules:
                if self.ordered:
                    class_by_rules.clear()  # only neighbours can share a class
                class_by_rules[rules] = len(self.rules)
                self.rules.append(rules)
                self.intervals.append([])
            self.intervals[class_by_rules[rules]].append((low, high))
            if low is not None and self._piece_classes:
                self._piece_bounds.append(low)
            self._piece_classes.append(class_by_rules[rules])

    def _find_matching_classes(self, cell: IntervalSet) -> int:
        if cell.unbounded_below:  # its complement has fewer pieces
            return self.all_classes & ~self._find_matching_classes(~cell)
        classes = int(cell.has_null and self.type.optional)
        for low, high in (
            cell._replace(has_null=False) & self._domain
        ).iter_intervals():
            first = bisect_right(self._piece_bounds, low) if low else 0
            last = (
                bisect_left(self._piece_bounds, high)
                if high
                else len(self._piece_bounds)
            )
            if self.ordered:
                classes |= (2 << self._piece_classes[last]) - (
                    1 << self._piece_classes[first]
                )
            else:
                classes |= sum(
                    1 << class_index
                    for class_index in set(self._piece_classes[first : last + 1])
                )
        return classes

    def find_class(self, ordinal: Ordinal) -> int:
        """Return the index of the class of `ordinal`, which must be in the domain."""
        if ordinal is None:
            return 0
        return self._piece_classes[bisect_right(self._piece_bounds, (ordinal, False))]

    @cached_property
    def unlisted_class(self) -> int:
        """The bitset of the unordered class that is too large to enumerate, or 0."""
        if self.ordered or not (
            self.type.ordered
            or self.type.kind in (TypeKind.STRING, TypeKind.LIST, TypeKind.RECORD)
        ):
            return 0
        return sum(
            1 << class_index
            for class_index, intervals in enumerate(self.intervals)
            if not all(map(self.type.is_singleton, intervals))
        )

    def list_ordinals(self, classes: int) -> list[Ordinal]:
        """Return the ordinals of unordered `classes`, with null last.

        `classes` must not include `unlisted_class`.
        """
        ordinals = sorted(
            ordinal
            for class_index in iter_set_bits(classes)
            for low, high in self.intervals[class_index]
            if low and high
            for ordinal in (range(low[0], high[0]) if self.type.discrete else [low[0]])
        )
        return [*ordinals, None] if self.type.optional and classes & 1 else ordinals

    def _make_condition(self, yes: int, no: int) -> Condition:
        """Return a test that separates the `yes` classes from the `no` classes.

        It may have either outcome for any other class.
        """
        make_set = self._make_range_set if self.ordered else self._make_enumerated_set
        return Condition(self.variable.reference, make_set(yes, no), make_set(no, yes))

    def _make_enumerated_set(self, included: int, excluded: int) -> IntervalSet:
        """Enumerate whichever of `included` and `excluded` has fewer values."""
        if (included | excluded) & self.unlisted_class:
            negated = bool(included & self.unlisted_class)
        else:
            negated = len(self.list_ordinals(excluded)) < len(
                self.list_ordinals(included)
            )
        values = IntervalSet.from_ordinals(
            self.list_ordinals(excluded if negated else included)
        )
        return ~values if negated else values

    def _make_range_set(self, included: int, excluded: int) -> IntervalSet:
        """Cover `included` with ranges, left open where no `excluded` class follows."""
        has_null = self.type.optional and bool(included & 1)
        included, excluded = (
            classes & ~int(self.type.optional) for classes in (included, excluded)
        )
        ranges = []
        for start, stop in iter_bit_runs(self.all_classes & ~excluded):
            if inside := included & ((1 << stop) - (1 << start)):
                below = excluded & ((1 << start) - 1)
                low = self._get_lower_bound(find_lowest_bit(inside)) if below else None
                high = self._get_lower_bound(stop) if excluded >> stop else None
                ranges.append(IntervalSet.from_bounds(low, high))
        return IntervalSet.union(ranges)._replace(has_null=has_null)

    def _get_lower_bound(self, class_index: int) -> Bound | None:
        """Return the lower bound of a class, with the number that the spec uses."""
        bound = self.intervals[class_index][0][0]
        if bound and self.type.discrete and bound[0] - 1 in self._upper_bound_ordinals:
            return bound[0] - 1, True
        return bound

    def sample(self, classes: int) -> Scalar:
        """Return a value from `classes`. It is null only if they have no other."""
        classes &= ~int(self.type.optional)
        if not classes:
            return None
        intervals = self.intervals[find_lowest_bit(classes)]
        if self.type.kind == TypeKind.STRING:
            singletons = filter(self.type.is_singleton, intervals)
            low, _ = next(singletons, (None, None))
            return (
                low[0]
                if low
                else make_unlisted_string(bound[0] for bound in self._piece_bounds)
            )
        return self.type.from_ordinal(self.type.sample(intervals[0]))


def _make_union_lookup(sets: list[int]) -> Callable[[int], int]:
    """Return a function from a bitset of indices to the union of those `sets`.

    It queries a segment tree once for each run of set bits.
    """
    tree = [0] * len(sets) + sets  # node n is the union of nodes 2n and 2n + 1
    for node in reversed(range(1, len(sets))):
        tree[node] = tree[2 * node] | tree[2 * node + 1]

    @lru_cache(maxsize=4096)
    def compute_union(classes: int) -> int:
        result = 0
        for start, stop in iter_bit_runs(classes):
            start, stop = start + len(sets), stop + len(sets)
            while start < stop:
                if start & 1:
                    result |= tree[start]
                if stop & 1:
                    result |= tree[stop - 1]
                start, stop = (start + 1) // 2, stop // 2
        return result

    return compute_union
