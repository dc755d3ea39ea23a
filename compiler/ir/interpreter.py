"""The reference interpreter: evaluates an expression or a table on one input."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from decimal import localcontext
from typing import Any

from treewright.compiler.ir.nodes import (
    Aggregate,
    Call,
    Condition,
    Constant,
    Expression,
    FieldAccess,
    Operation,
    Result,
    Rule,
    Table,
    Variable,
    VariableRef,
    get_output_variables,
)
from treewright.compiler.ir.operators import (
    NUMBER_CONSTRUCTORS,
    OPERATORS,
    REDUCTION_OPERATORS,
    Operator,
    Reduction,
)
from treewright.compiler.ir.policies import (
    AGGREGATE_OPERATORS,
    LISTING_POLICIES,
    HitPolicy,
)
from treewright.compiler.ir.types import DECIMAL_CONTEXT, Scalar
from treewright.runtime.errors import TreewrightError

MAX_CALLS = 100_000  # of tables, for one case
MAX_INT_BITS = 14_000  # about as many as Python will print
MAX_TEXT_LENGTH = 1_000_000


class CallLimitError(TreewrightError):
    def __str__(self) -> str:
        return f"one case calls tables more than {MAX_CALLS:,} times"


def count_call(counter: Iterator[int]) -> None:
    """Advance the `counter` of one case's calls, and raise past `MAX_CALLS`."""
    if next(counter) > MAX_CALLS:
        raise CallLimitError


def _check_size(value: Any) -> Any:
    """Return `value` if it is within the limits. Each `let` can double a size."""
    if isinstance(value, int) and value.bit_length() > MAX_INT_BITS:
        raise OverflowError(f"an int is too large: over {MAX_INT_BITS:,} bits")
    if isinstance(value, str | tuple) and len(value) > MAX_TEXT_LENGTH:
        raise OverflowError(
            f"a string or list is too large: over {MAX_TEXT_LENGTH:,} long"
        )
    return value


def get_zero(table: Table) -> Scalar:
    """Return the initial value of `table`'s sum or count."""
    return NUMBER_CONSTRUCTORS[table.result_type.kind](0)


def aggregate_results(table: Table, rules: Sequence[Rule]) -> tuple[Result, ...]:
    """Return the results of the matching `rules`, aggregated if all are constants."""
    results = tuple(rule.results[0] for rule in rules)
    if not results and table.default is not None:
        return (table.default,)
    if table.policy == HitPolicy.COLLECT_COUNT:
        return ((len(results),),)
    if table.policy not in AGGREGATE_OPERATORS or get_output_variables(results):
        return results
    values = [value for (value,) in results]
    if table.policy == HitPolicy.COLLECT_SUM:
        values.insert(0, get_zero(table))
    if not values:
        return ()
    definition = OPERATORS[AGGREGATE_OPERATORS[table.policy]]
    combine = definition.get_evaluator(table.outputs[0].type.kind)
    with localcontext(DECIMAL_CONTEXT):
        return ((functools.reduce(combine, values),),)


class Environment:
    """The values of a table's inputs. A `let` is evaluated on first use."""

    def __init__(
        self, values: Mapping[Variable, Any], call_counter: Iterator[int] | None = None
    ) -> None:
        self.values = dict(values)
        self._call_counter = call_counter or itertools.count()

    def __getitem__(self, variable: Variable) -> Any:
        if variable.definition and (variable.is_bound or variable not in self.values):
            self.values[variable] = self.evaluate(variable.definition)
        return self.values[variable]

    def evaluate(self, expression: Expression) -> Any:
        with localcontext(DECIMAL_CONTEXT):
            return self.evaluate_node(expression)

    def evaluate_node(self, expression: Expression) -> Any:
        """Evaluate `expression` in the current decimal context."""
        operands = map(self.evaluate_node, expression.operands)
        match expression:
            case Constant(value):
                return value
            case VariableRef(variable):
                return self[variable]
            case Condition(subject, values):
                return subject.type.to_ordinal(next(operands)) in values
            case FieldAccess(index):
                record = next(operands)
                return None if record is None else record[index]
            case Call(table):
                count_call(self._call_counter)
                arguments = dict(zip(table.parameters, operands, strict=True))
                return Environment(arguments, self._call_counter).evaluate_table(table)
            case Aggregate():
                return self._evaluate_aggregate(expression)
            case Operation(Operator.AND):
                return all(operands)
            case Operation(Operator.OR):
                return any(operands)
            case Operation(Operator.CONDITIONAL, (if_true, condition, if_false)):
                is_true = self.evaluate_node(condition)
                return self.evaluate_node(if_true if is_true else if_false)
        evaluate = OPERATORS[expression.operator].get_evaluator(expression.type.kind)
        return _check_size(evaluate(*operands))

    def _evaluate_aggregate(self, aggregate: Aggregate) -> Any:
        source, condition, element = aggregate.operands

        def iter_elements() -> Iterator[Any]:
            for item in self.evaluate_node(source):
                self.values[aggregate.item] = item
                if self.evaluate_node(condition):
                    yield self.evaluate_node(element)

        match aggregate.reduction:
            case Reduction.ALL:
                return all(iter_elements())
            case Reduction.ANY:
                return any(iter_elements())
            case Reduction.FIRST:
                return next(iter_elements(), None)
        definition = OPERATORS[REDUCTION_OPERATORS[aggregate.reduction]]
        combine = definition.get_evaluator(aggregate.type.kind)
        return _check_size(combine(tuple(iter_elements())))

    def iter_matching_rules(self, table: Table) -> Iterator[Rule]:
        for rule in table.rules:
            if self.evaluate_node(table.get_rule_condition(rule)):
                yield rule

    def evaluate_table(self, table: Table) -> Any:
        """Return `table`'s result. If it returns a list, it must have one output."""

        def evaluate_result(result: Result) -> tuple[Scalar, ...]:
            return tuple(
                self[value] if isinstance(value, Variable) else value
                for value in result
            )

        rules = self.iter_matching_rules(table)
        if table.collects:
            evaluated_rules = [
                rule._replace(results=(evaluate_result(rule.results[0]),))
                for rule in rules
            ]
            results = aggregate_results(table, evaluated_rules)
            if table.policy in LISTING_POLICIES and results != ((),):
                return tuple(value for (value,) in map(evaluate_result, results))
            result = results[0]
        else:
            result = next((rule.results[0] for rule in rules), table.default or ())
        values = evaluate_result(result)
        return values if len(values) > 1 else next(iter(values), None)
