"""Demand analysis: finds the rows for which each step's value is needed.

An engine evaluates a column for every row, but the generated function evaluates a `let`
or a call only if control reaches it. So a step that can raise an error needs a guard:
a condition that is true if one of the step's uses is evaluated.

A set of steps is a bit mask.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlglot import exp

from treewright.compiler.backends.sql import nodes as sql
from treewright.compiler.backends.sql.dialects import Dialect
from treewright.compiler.backends.sql.nodes import Sql
from treewright.compiler.backends.sql.steps import Step
from treewright.compiler.ir.types import BOOL

type Predicate = Sql | bool  # a condition that is never null, or its constant value
type Branches = list[tuple[Predicate, Predicate]]

ROOT = ""  # the name of the step that selects the query's outputs
# The `must_read` of an operator's error: its row fails whichever steps are evaluated.
_ALL_STEPS = -1


class _Summary(NamedTuple):
    node: Predicate  # held so that its id is not reused
    referenced: int = 0  # the steps that the node refers to directly
    must_read: int = 0  # the steps that every evaluation reads, transitively
    can_fail: bool = False  # not counting the steps that it refers to


class DemandAnalysis:
    """Analyzes `steps`, which are in topological order and end with `ROOT`."""

    def __init__(self, steps: dict[str, Step], dialect: Dialect) -> None:
        self._dialect = dialect
        self._bits = {name: 1 << index for index, name in enumerate(steps)}
        self._bodies = {
            name: exp.Tuple(expressions=[*step.arguments, step.value])
            for name, step in steps.items()
        }
        self._summaries: dict[int, _Summary] = {}
        for body in self._bodies.values():  # in order, which bounds the recursion
            self._summarize(body)
        self._always_read = self._summarize(self._bodies[ROOT]).must_read
        # For each reachable step, the steps that may be the first to read it,
        self._readers: dict[str, dict[str, None]] = {ROOT: {}}
        # the steps that have always been read by then,
        self._available = {ROOT: 0}
        # and the most conditions that a reader tests before it.
        self.path_lengths: dict[str, int] = {}
        for name, body in reversed(self._bodies.items()):
            if name in self._readers:
                self._record_reads(body, name, self._available[name], 0)

    def list_reachable_steps(self) -> list[str]:
        """Return the names of the steps that can be read, each before those it reads."""
        return [name for name in reversed(self._bodies) if name in self._readers]

    def list_readers(self, name: str) -> list[str]:
        """Return the steps that may be the first to read step `name`, last step first."""
        return list(self._readers[name])

    def can_fail(self, node: Predicate) -> bool:
        return self._summarize(node).can_fail

    def reads_conditional_steps(self, name: str) -> bool:
        """Return whether the guards of other steps depend on that of step `name`."""
        return bool(self._summarize(self._bodies[name]).referenced & ~self._always_read)

    def build_guard(self, name: str, guards: dict[str, Predicate]) -> Predicate:
        """Return when step `name` is needed, given the `guards` of its readers."""
        bit = self._bits[name]
        if name == ROOT or bit & self._always_read:
            return True
        return self._make_disjunction(
            self._make_conditional(
                [(guards[reader], self._build_read_test(self._bodies[reader], bit))],
                False,
            )
            for reader in self._readers[name]
        )

    def _summarize(self, node: Predicate) -> _Summary:
        if id(node) not in self._summaries:
            self._summaries[id(node)] = self._compute_summary(node)
        return self._summaries[id(node)]

    def _compute_summary(self, node: Predicate) -> _Summary:
        if isinstance(node, bool):
            return _Summary(node)
        if sql.is_operator_error(node):
            return _Summary(node, 0, _ALL_STEPS, True)
        if sql.is_step_reference(node) and node.name in self._bits:
            bit, body = self._bits[node.name], self._bodies[node.name]
            return _Summary(node, bit, bit | self._summarize(body).must_read)
        referenced, must_read, can_fail = 0, 0, not sql.is_infallible(node)
        for child in map(self._summarize, _list_operands(node)):
            referenced |= child.referenced
            must_read |= child.must_read
            can_fail |= child.can_fail
        if conditional := self._split_conditional(node):
            branches, default = conditional
            must_read = self._summarize(default).must_read
            for test, value in reversed(branches):
                must_read &= self._summarize(value).must_read
                must_read |= self._summarize(test).must_read
        return _Summary(node, referenced, must_read, can_fail)

    def _split_conditional(self, node: Sql) -> tuple[Branches, Predicate] | None:
        """Return the branches and the default of `node`, if it short-circuits.

        AND and OR count if their right operand cannot fail, since it is then harmless
        for the engine to evaluate that operand on the null of a skipped step.
        """
        if isinstance(node, exp.Case):
            branches = [(arm.this, arm.args["true"]) for arm in node.args["ifs"]]
            return branches, node.args["default"]
        if isinstance(node, exp.And) and not self.can_fail(node.right):
            return [(node.left, node.right)], False
        if isinstance(node, exp.Or) and not self.can_fail(node.right):
            return [(node.left, True)], node.right
        return None

    def _record_reads(
        self, node: Sql, reader: str, available: int, path_length: int
    ) -> None:
        """Record the references in `node` to the steps that are not yet `available`."""
        if not self._summarize(node).referenced & ~available:
            return
        if sql.is_step_reference(node):
            name = node.name
            self._readers.setdefault(name, {})[reader] = None
            self._available[name] = self._available.get(name, available) & available
            self.path_lengths[name] = max(self.path_lengths.get(name, 0), path_length)
        elif conditional := self._split_conditional(node):
            branches, default = conditional
            for test, value in branches:
                self._record_reads(test, reader, available, path_length)
                available |= self._summarize(test).must_read
                path_length += 1
                self._record_reads(value, reader, available, path_length)
            self._record_reads(default, reader, available, path_length)
        else:
            for child in _list_operands(node):
                self._record_reads(child, reader, available, path_length)
                available |= self._summarize(child).must_read

    def _build_read_test(self, node: Sql, bit: int) -> Predicate:
        """Return a test of whether evaluating `node` reads the step `bit`."""
        summary = self._summarize(node)
        if summary.must_read & bit or not summary.referenced & bit:
            return bool(summary.must_read & bit)
        conditional = self._split_conditional(node)
        if conditional is None:
            return self._make_disjunction(
                self._build_read_test(child, bit) for child in _list_operands(node)
            )
        branches: Branches = []
        for test, value in conditional[0]:
            is_read = self._build_read_test(test, bit)
            if is_read is True:
                return self._make_conditional(branches, True)
            branches.append((is_read, True))
            if self._summarize(value).must_read != _ALL_STEPS:
                is_read = self._build_read_test(value, bit)
                branches.append((self._assume_unread(test, bit), is_read))
        default = self._build_read_test(conditional[1], bit)
        if sql.is_switch(node):
            branches = [branch for branch in branches if branch[1] is not default]
        return self._make_conditional(branches, default)

    def _assume_unread(self, test: Sql, bit: int) -> Predicate:
        """Simplify `test` for the rows on which it does not read the step `bit`.

        This removes the reference that would make the step's guard depend on the step.
        """
        if not self._summarize(test).referenced & bit:
            return test
        if isinstance(test, exp.Paren):
            return self._assume_unread(test.this, bit)
        if isinstance(test, exp.Not):
            operand = self._assume_unread(test.this, bit)
            return self._make_conditional([(operand, False)], True)
        conditional = self._split_conditional(test)
        if conditional is None:
            return test
        branches: Branches = []
        for condition, value in [*conditional[0], (True, conditional[1])]:
            if self._summarize(condition).must_read & bit:
                break
            if not self._summarize(value).must_read & bit:
                branches.append(
                    (
                        self._assume_unread(condition, bit),
                        self._assume_unread(value, bit),
                    )
                )
        return self._make_conditional(branches[:-1], branches[-1][1])

    def _make_disjunction(self, terms: Iterable[Predicate]) -> Predicate:
        """Return the OR of `terms`, which can be evaluated in any order."""
        distinct = [*{id(term): term for term in terms if term is not False}.values()]
        if not distinct or any(term is True for term in distinct):
            return bool(distinct)
        return sql.make_bool_op("or", distinct)

    def _make_conditional(self, branches: Branches, default: Predicate) -> Predicate:
        """Return the simplest form of a CASE with boolean values."""
        reachable: Branches = []
        for test, value in branches:
            if test is True:
                default = value
                break
            if test is not False:
                reachable.append((test, value))
        while reachable and reachable[-1][1] is default:
            reachable.pop()
        if not reachable:
            return default
        tests, values = zip(*reachable, strict=True)
        if not any(map(self.can_fail, [*tests[1:], *values, default])):
            if all(value is True for value in values):
                return self._make_disjunction([*tests, default])
            if all(value is False for value in values):
                return _make_conjunction([*map(sql.make_not, tests), default])
        if len(tests) == 1 and default is False and not self.can_fail(values[0]):
            return _make_conjunction([tests[0], values[0]])
        return sql.make_case(
            [(test, self.convert_to_node(value)) for test, value in reachable],
            self.convert_to_node(default),
        )

    def convert_to_node(self, predicate: Predicate) -> Sql:
        if isinstance(predicate, bool):
            return self._dialect.make_literal(predicate, BOOL)
        return predicate


def _list_operands(node: Sql) -> list[Sql]:
    """A lambda counts as reading all its steps: no guard can test its parameter."""
    if isinstance(node, exp.Lambda):
        return list(filter(sql.is_step_reference, node.walk()))
    return list(node.iter_expressions())


def _make_conjunction(terms: Sequence[Predicate]) -> Predicate:
    return sql.make_bool_op("and", [term for term in terms if term is not True])
