"""Steps: named values that a query computes once for each row, as columns."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlglot import exp

from treewright.compiler.backends.sql import nodes as sql
from treewright.compiler.backends.sql.dialects import Dialect, get_scale, set_scale
from treewright.compiler.backends.sql.nodes import Sql
from treewright.compiler.ir.types import Type

_MAX_NAME_BYTES = 56  # PostgreSQL keeps 63, and a duplicate name gets a suffix
_MAX_UNNAMED_NODE_COUNT = 200


class Step(NamedTuple):
    value: Sql
    # References to the steps that a call evaluates first.
    arguments: tuple[Sql, ...] = ()


class StepRegistry:
    """The steps of one query by name, each after the steps that it refers to."""

    def __init__(self, dialect: Dialect, column_names: Iterable[str]) -> None:
        self.dialect = dialect
        self.steps: dict[str, Step] = {}
        self.lambda_depth = 0
        self._fallible_steps: set[str] = set()
        self._used_names = {name.lower() for name in column_names}
        self._references: dict[tuple[str, ...], Sql] = {}  # by a step's SQL text
        # Each entry holds its node, so that the id is not reused.
        self._node_counts: dict[int, tuple[Sql, int]] = {}

    def add(
        self, name: str, value: Sql, value_type: Type, arguments: Sequence[Sql] = ()
    ) -> Sql:
        """Return a reference to the step for `value`; a column or constant needs none."""
        operand = value.this if isinstance(value, exp.Cast) else value
        if isinstance(value, exp.Column) or sql.is_constant(operand):
            return value
        sql.validate_node_count(self.count_nodes(value))
        step = Step(
            self.dialect.convert_step_value(value, value_type),
            tuple(filter(sql.is_step_reference, arguments)),
        )
        key = tuple(
            node.sql(self.dialect.name) for node in (step.value, *step.arguments)
        )
        if key not in self._references:
            name = self.allocate_name(name)
            self.steps[name] = step
            if any(map(self.can_fail, (step.value, *step.arguments))):
                self._fallible_steps.add(name)
            reference = sql.make_step_reference(name)
            self._references[key] = set_scale(reference, get_scale(value))
        return self._references[key]

    def can_fail(self, value: Sql) -> bool:
        """Return whether `value`, or a step that it depends on, can raise an error."""
        return sql.can_fail(value) or not self._fallible_steps.isdisjoint(
            sql.list_step_references(value)
        )

    def expand_references(self, value: Sql) -> Sql:
        """Return a copy of `value` with each step's value in place of its references."""

        def expand_node(node: Sql) -> Sql:
            if not sql.is_step_reference(node):
                return node
            return sql.parenthesize(self.expand_references(self.steps[node.name].value))

        expanded = value.transform(expand_node)
        sql.validate_node_count(self.count_nodes(expanded))
        return set_scale(expanded, get_scale(value))

    def is_large(self, value: Sql) -> bool:
        """Return whether `value` is too large to repeat, or to nest any deeper."""
        return self.count_nodes(value) > _MAX_UNNAMED_NODE_COUNT

    def allocate_name(self, name: str) -> str:
        """Return `name`, truncated and numbered as needed for a unique column name."""
        stem = name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
        numbered = (f"{stem} #{number}" for number in itertools.count(2))
        name = next(
            candidate
            for candidate in itertools.chain([stem], numbered)
            if candidate.lower() not in self._used_names
        )
        self._used_names.add(name.lower())
        return name

    def count_nodes(self, node: Sql) -> int:
        """Return the size of `node` as printed, where a shared subtree is repeated."""
        if id(node) not in self._node_counts:
            count = 1 + sum(map(self.count_nodes, node.iter_expressions()))
            self._node_counts[id(node)] = node, count
        return self._node_counts[id(node)][1]


class InlineSteps(StepRegistry):
    """Adds no steps, for the body of a lambda: a column has no value for each item."""

    def __init__(self, outer: StepRegistry) -> None:
        super().__init__(outer.dialect, ())
        self.steps = outer.steps
        self.lambda_depth = outer.lambda_depth + 1

    def add(
        self, name: str, value: Sql, value_type: Type, arguments: Sequence[Sql] = ()
    ) -> Sql:
        sql.validate_node_count(self.count_nodes(value))
        return value
