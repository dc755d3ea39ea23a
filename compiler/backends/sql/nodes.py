"""Constructors of SQLGlot nodes. They add the parentheses that its printer omits."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlglot import exp

from treewright.compiler.ir.operators import OPPOSITES
from treewright.runtime.errors import DataError

type Sql = Any  # a node; SQLGlot's own base class differs by version

_OPERATORS: dict[str, tuple[Any, int]] = {  # node class and precedence
    "or": (exp.Or, 1),
    "and": (exp.And, 2),
    "==": (exp.EQ, 3),
    "!=": (exp.NEQ, 3),
    "<": (exp.LT, 3),
    "<=": (exp.LTE, 3),
    ">": (exp.GT, 3),
    ">=": (exp.GTE, 3),
    "is not distinct from": (exp.NullSafeEQ, 3),
    "||": (exp.DPipe, 4),
    "+": (exp.Add, 4),
    "-": (exp.Sub, 4),
    "*": (exp.Mul, 5),
    "/": (exp.Div, 5),
    "//": (exp.IntDiv, 5),
    "%": (exp.Mod, 5),
}
_PRECEDENCE = dict(_OPERATORS.values()) | {
    exp.Not: 2,
    exp.Is: 3,
    exp.In: 3,
    exp.Between: 3,
    exp.Neg: 5,
}
_OPPOSITES: dict[type, Any] = {
    _OPERATORS[operator][0]: _OPERATORS[opposite][0]
    for operator, opposite in OPPOSITES.items()
}
SOURCE_ALIAS = "given"
_COMPARISON_PRECEDENCE = 3
_ATOM_PRECEDENCE = 6
MAX_CHAIN_LENGTH = 50  # engines limit the depth of an expression
_MAX_NODE_COUNT = 1_000_000
_INFALLIBLE_FUNCTIONS = ("COALESCE", "LEAST", "GREATEST", "MIN", "MAX")


class UnsupportedSqlError(DataError):
    """The dialect has no exact translation of a construct."""


def validate_node_count(node_count: int) -> None:
    if node_count > _MAX_NODE_COUNT:
        raise UnsupportedSqlError(
            f"the query would be too long: over {_MAX_NODE_COUNT:,} syntax nodes"
        )


def parenthesize(node: Sql, precedence: int = _ATOM_PRECEDENCE) -> Sql:
    return (
        exp.Paren(this=node)
        if _PRECEDENCE.get(type(node), _ATOM_PRECEDENCE) < precedence
        else node
    )


def make_binary_op(left: Sql, operator: str, right: Sql) -> Sql:
    node_class, precedence = _OPERATORS[operator]
    # Comparisons do not associate, arithmetic associates to the left, and `and` and
    # `or` associate both ways.
    is_comparison = precedence == _COMPARISON_PRECEDENCE
    is_associative = precedence < _COMPARISON_PRECEDENCE
    left = parenthesize(left, precedence + 1 if is_comparison else precedence)
    right = parenthesize(right, precedence if is_associative else precedence + 1)
    node = node_class(this=left, expression=right)
    if operator == "/":
        node.set("typed", True)  # otherwise the printer adds casts
    return node


def make_operator_chain(operator: str, parts: Sequence[Sql]) -> Sql:
    """Join `parts` with an associative `operator`, at a logarithmic depth."""
    if len(parts) > MAX_CHAIN_LENGTH:
        halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        parts = [exp.Paren(this=make_operator_chain(operator, half)) for half in halves]
    node, *others = parts
    for other in others:
        node = make_binary_op(node, operator, other)
    return node


def make_bool_op(operator: str, parts: Sequence[Sql]) -> Sql:
    if parts:
        return make_operator_chain(operator, parts)
    return make_binary_op(make_number(1), "==", make_number(int(operator == "and")))


def make_not(node: Sql) -> Sql:
    if isinstance(node, exp.Not):
        return node.this.unnest()
    if opposite := _OPPOSITES.get(type(node)):
        return opposite(this=node.this, expression=node.expression)
    return exp.Not(
        this=node if isinstance(node, exp.In | exp.Is) else parenthesize(node)
    )


def make_unary_minus(node: Sql) -> Sql:
    return exp.Neg(this=exp.Paren(this=node))


def make_null_test(node: Sql) -> Sql:
    return exp.Is(this=parenthesize(node), expression=exp.Null())


def make_not_null_test(node: Sql) -> Sql:
    return make_not(make_null_test(node))


def make_null_guarded_test(node: Sql, test: Sql) -> Sql:
    """Return `node IS NOT NULL AND test`."""
    return make_binary_op(make_not_null_test(node), "and", test)


def make_presence_marker(is_null: Sql) -> Sql:
    """Return the value that represents a record: true, or null if `is_null`."""
    return make_case([(is_null, exp.Null())], exp.true())


def make_membership_test(node: Sql, values: Sequence[Sql]) -> Sql:
    if len(values) == 1:
        return make_binary_op(node, "==", values[0])
    return exp.In(this=parenthesize(node), expressions=list(values))


def make_string_membership_test(node: Sql, strings: Iterable[str]) -> Sql:
    return make_membership_test(node, list(map(make_string, strings)))


def make_range_test(node: Sql, low: Sql, high: Sql) -> Sql:
    return exp.Between(this=parenthesize(node), low=low, high=high)


def make_case(branches: Iterable[tuple[Sql, Sql]], otherwise: Sql) -> Sql:
    """Return a CASE, which unlike AND and OR evaluates lazily and in order."""
    ifs = [exp.If(this=condition, true=value) for condition, value in branches]
    if ifs and isinstance(otherwise, exp.Case):
        ifs, otherwise = ifs + otherwise.args["ifs"], otherwise.args["default"]
    return exp.Case(ifs=ifs, default=otherwise) if ifs else otherwise


def make_short_circuit(operands: Sequence[Sql], is_or: bool, early_result: Sql) -> Sql:
    """Return OR or AND, as a CASE if an operand after the first can raise an error."""
    if not any(map(can_fail, operands[1:])):
        return make_bool_op("or" if is_or else "and", operands)
    *leading, last = operands
    tests = leading if is_or else map(make_not, leading)
    return make_case([(test, early_result) for test in tests], last)


def mark_as_switch(node: Sql) -> Sql:
    """Record that no two conditions of the CASE `node` are true together."""
    node.meta["is_switch"] = True
    return node


def is_switch(node: Sql) -> bool:
    return bool(node.meta.get("is_switch"))


def mark_as_operator_error(node: Sql) -> Sql:
    node.meta["is_operator_error"] = True
    return node


def is_operator_error(node: Sql) -> bool:
    return bool(node.meta.get("is_operator_error"))


def add_guard(is_invalid: Sql, error: Sql, value: Sql, guard_name: str) -> Sql:
    """Return `value`, or `error` if `is_invalid`, in a form that `remove_guard` undoes."""
    node = make_case([(is_invalid, error)], value)
    node.meta["guard"] = guard_name
    return node


def remove_guard(node: Sql, guard_name: str) -> Sql:
    return node.args["default"] if node.meta.get("guard") == guard_name else node


def is_constant(node: Sql) -> bool:
    return isinstance(node, exp.Literal | exp.Boolean | exp.Null)


def is_infallible(node: Sql) -> bool:
    """Return whether `node` cannot raise an error, ignoring its children."""
    if isinstance(node, exp.Anonymous):
        return node.this in _INFALLIBLE_FUNCTIONS
    if isinstance(node, exp.Cast):
        return is_constant(node.this) or bool(node.meta.get("is_widening"))
    return _PRECEDENCE.get(type(node), 0) <= _COMPARISON_PRECEDENCE


def can_fail(node: Sql) -> bool:
    """Return whether `node` does more than compare and select columns and constants."""
    return not all(map(is_infallible, node.walk()))


def make_call(name: str, *arguments: Sql) -> Sql:
    """Call the engine's function `name`, which SQLGlot does not translate."""
    return exp.Anonymous(this=name, expressions=list(arguments))


def make_list_call(name: str, items: Sql, parameters: Sequence[Sql], body: Sql) -> Sql:
    """Call DuckDB's function `name` with `items` and a lambda of the `parameters`."""
    function = exp.Lambda(this=body, expressions=list(parameters), colon=True)
    return make_call(name, items, function)


def make_field_access(struct: Sql, name: str) -> Sql:
    return make_call("STRUCT_EXTRACT", struct, make_string(name))


def make_cast(node: Sql, sql_type: str) -> Sql:
    return exp.Cast(this=node, to=exp.DataType.build(sql_type))


def make_widening_cast(node: Sql, sql_type: str) -> Sql:
    """Return a cast that cannot fail."""
    cast = make_cast(node, sql_type)
    cast.meta["is_widening"] = True
    return cast


def make_number(value: object) -> Sql:
    return exp.Literal(this=str(value), is_string=False)


def make_string(value: str) -> Sql:
    return exp.Literal(this=value, is_string=True)


def make_column_reference(column_name: str) -> Sql:
    """Return a qualified name: SQLite reads an unknown unqualified one as a string."""
    return exp.Column(
        this=make_identifier(column_name), table=make_identifier(SOURCE_ALIAS)
    )


def make_step_reference(step_name: str) -> Sql:
    reference = exp.Column(this=make_identifier(step_name))
    reference.meta["is_step"] = True
    return reference


def is_step_reference(node: Sql) -> bool:
    return isinstance(node, exp.Column) and bool(node.meta.get("is_step"))


def list_step_references(node: Sql) -> list[str]:
    """Return the step's name for each reference in `node`."""
    return [part.name for part in node.walk() if is_step_reference(part)]


def make_identifier(value: str) -> Sql:
    return exp.Identifier(this=value, quoted=True)
