"""Tracks the exponent that the generated function's `Decimal` has in each row.

A column of objects shows it: 2.50 has the exponent -2, and 2.5 has -1. It is NaN where
it is not known, and for a negative zero, so the generated function computes such rows.
"""

import itertools
import math
import operator as builtin_operator
from collections.abc import Sequence
from decimal import Decimal, localcontext

import numpy as np
import polars as pl

from treewright.compiler.backends.arrays.decimals import get_rounding_scale
from treewright.compiler.ir.nodes import (
    Call,
    Operation,
    Table,
    Variable,
    VariableRef,
)
from treewright.compiler.ir.operators import ROUNDINGS, Operator
from treewright.compiler.ir.tree import sort_topologically
from treewright.compiler.ir.types import TypeKind
from treewright.runtime.io.frames.columns import Column
from treewright.runtime.io.frames.kernels import Floats
from treewright.runtime.io.frames.scaling import (
    MAX_UNIT_DIGITS,
    UNIT_LIMIT,
    unscale,
)
from treewright.runtime.io.tabular.cell_parsing import EXACT_DECIMAL_CONTEXT

_REPLACES_EXTREME = {Operator.MIN: np.less, Operator.MAX: np.greater}
_KINDS_WITH_DECIMALS = (TypeKind.DECIMAL, TypeKind.RECORD)
_QUANTA = np.array([Decimal(f"1e-{scale}") for scale in range(MAX_UNIT_DIGITS + 1)])


def depends_on_input_exponents(table: Table) -> bool:
    """Return whether a decimal input can reach an output of `table` without a rounding."""
    variables = sort_topologically(
        _list_decimal_outputs(table), _list_unrounded_sources
    )
    return any(variable.definition is None for variable in variables)


def find_computed_decimals(table: Table) -> dict[int, list[Variable]]:
    """Return the variables among the values of each decimal output, by its index."""
    variables: dict[int, list[Variable]] = {}
    for result in table.results:
        for index, value in enumerate(result):
            is_decimal = table.outputs[index].type.kind == TypeKind.DECIMAL
            if is_decimal and isinstance(value, Variable):
                variables.setdefault(index, []).append(value)
    return variables


def _list_decimal_outputs(table: Table) -> list[Variable]:
    return list(itertools.chain(*find_computed_decimals(table).values()))


def _list_unrounded_sources(variable: Variable) -> list[Variable]:
    """Return the variables, of any table, whose exponents determine that of `variable`."""
    sources: list[Variable] = []
    pending = [variable.definition] if variable.definition else []
    while pending:
        node = pending.pop()
        is_rounding = isinstance(node, Operation) and node.operator in ROUNDINGS
        if is_rounding or node.type.element_type.kind not in _KINDS_WITH_DECIMALS:
            continue
        if isinstance(node, VariableRef):
            sources.append(node.variable)
        elif isinstance(node, Call):
            sources += _list_decimal_outputs(node.table)
        else:
            pending += node.operands
    return sources


def read_exponents(series: pl.Series) -> Floats | None:
    """Return the exponent of the decimal that each value of `series` prints as."""
    if series.dtype == pl.Object:
        series = pl.Series(list(map(str, series.to_list())), dtype=pl.String)
    elif not series.dtype.is_numeric():
        return None
    text = pl.lit(series.cast(pl.String))
    is_plain = text.str.contains(r"^-?[.0-9]+$") & ~text.str.contains(r"^-[.0]+$")
    point_index = text.str.find(".", literal=True).cast(pl.Float64)
    exponent = (point_index + 1 - text.str.len_bytes()).fill_null(0)
    return pl.select(pl.when(is_plain).then(exponent)).to_series().to_numpy()


def get_constant_exponent(value: object) -> float:
    if not isinstance(value, Decimal) or (value.is_signed() and not value):
        return math.nan
    exponent = int(value.as_tuple().exponent)
    return exponent if exponent <= 0 else math.nan


def compute_exponents(
    operation: Operation, operands: Sequence[Column]
) -> Floats | None:
    """Return the exponents of `operation`'s exact result, to be broadcast, if known."""
    operator = operation.operator
    if operator in ROUNDINGS:
        return np.array(-max(get_rounding_scale(operation) or 0, 0), float)
    exponents = []
    for node, operand in zip(operation.operands, operands, strict=True):
        if node.type.kind != TypeKind.DECIMAL:
            exponents.append(np.zeros(1))
        elif operand.exponents is None:
            return None
        else:
            exponents.append(operand.exponents)
    match operator:
        case Operator.ADD | Operator.SUBTRACT:
            return np.minimum(exponents[0], exponents[1])
        case Operator.MULTIPLY:
            values = [operand.get_values() for operand in operands]  # for their signs
            is_negative_zero = (np.minimum(*values) < 0) & (np.maximum(*values) == 0)
            return np.where(is_negative_zero, np.nan, exponents[0] + exponents[1])
        case Operator.NEGATE | Operator.ABS | Operator.CONVERT:
            return exponents[0]
        case Operator.MIN | Operator.MAX:  # the first of equal operands is the result
            values = [unscale(operand).get_values() for operand in operands]
            extreme, extreme_exponent = values[0], exponents[0]
            for value, exponent in zip(values[1:], exponents[1:], strict=True):
                is_replaced = _REPLACES_EXTREME[operator](value, extreme)
                extreme = np.where(is_replaced, value, extreme)
                extreme_exponent = np.where(is_replaced, exponent, extreme_exponent)
            return extreme_exponent
    return None


def compute_coefficients(column: Column) -> Column | None:
    """Return a scaled `column` as the coefficients of its exponents, if it has any."""
    if column.scale is None or column.exponents is None:
        return None
    # Within these limits, no operation has dropped a trailing zero to keep 34 digits.
    is_known = column.exponents >= -MAX_UNIT_DIGITS
    shifts = -column.exponents - column.scale
    coefficients = np.rint(column.get_values() * 10.0**shifts)
    is_known &= np.abs(coefficients) < UNIT_LIMIT
    return Column(
        np.where(is_known, coefficients, np.nan),
        column.null_mask,
        exponents=column.exponents,
    )


def make_decimal_objects(coefficients: Column) -> list[Decimal | None]:
    """Return the decimals of a result of `compute_coefficients`, with None for NaN."""
    assert coefficients.exponents is not None
    integers, scales = (
        np.nan_to_num(floats).astype(np.int64)
        for floats in (coefficients.get_values(), -coefficients.exponents)
    )
    quanta = _QUANTA.take(scales, mode="clip").tolist()
    with localcontext(
        EXACT_DECIMAL_CONTEXT
    ):  # the operator is faster than a context's method
        objects: list[Decimal | None] = list(
            map(builtin_operator.mul, quanta, integers.tolist(), strict=True)
        )
    for row in np.flatnonzero(np.isnan(coefficients.get_values())):
        objects[row] = None
    return objects
