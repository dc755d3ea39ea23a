"""Reduces the elements of an aggregate with DuckDB's list functions."""

from sqlglot import exp

from treewright.compiler.backends.sql import nodes as sql
from treewright.compiler.backends.sql.dialects import Dialect, set_scale
from treewright.compiler.backends.sql.functions import OperandTranslator
from treewright.compiler.backends.sql.nodes import (
    Sql,
    make_call,
    make_cast,
    make_number,
)
from treewright.compiler.ir.operators import Reduction
from treewright.compiler.ir.types import Type, TypeKind


def reduce_elements(
    translator: OperandTranslator,
    reduction: Reduction,
    elements: Sql,
    value_type: Type,
    scale: int,
) -> Sql:
    """Apply `reduction` to the list `elements`, whose decimals have `scale` places."""
    match reduction:
        case Reduction.COUNT:
            return make_call("LEN", elements)
        case Reduction.ANY:
            return make_call("LIST_CONTAINS", elements, exp.true())
        case Reduction.ALL:
            return sql.make_not(make_call("LIST_CONTAINS", elements, exp.false()))
        case Reduction.SUM if value_type.kind == TypeKind.FLOAT:
            return _sum_floats(translator, elements, value_type)
        case Reduction.SUM:
            return _sum_exactly(translator.dialect, elements, value_type, scale)
        case Reduction.FIRST:
            return set_scale(make_call("LIST_EXTRACT", elements, make_number(1)), scale)
    return set_scale(make_call(f"LIST_{reduction.name}", elements), scale)


def _sum_floats(translator: OperandTranslator, elements: Sql, value_type: Type) -> Sql:
    """Add from left to right, which LIST_SUM does not guarantee."""
    total, term = parameters = list(map(sql.make_identifier, ("(total)", "(term)")))
    addition = translator.make_checked_op(total, "+", term, value_type)
    node = sql.make_list_call("LIST_REDUCE", elements, parameters, addition)
    node.append("expressions", translator.dialect.make_literal(0.0, value_type))
    return node


def _sum_exactly(dialect: Dialect, elements: Sql, value_type: Type, scale: int) -> Sql:
    total = make_call("COALESCE", make_call("LIST_SUM", elements), make_number(0))
    if value_type.kind == TypeKind.INT:
        return make_cast(total, "BIGINT")
    return dialect.check_decimal_precision(total, scale)
