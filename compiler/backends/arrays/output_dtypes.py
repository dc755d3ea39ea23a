"""The dtype of each output column, inferred from the table and never from its rows.

A dtype is `pl.Object` where no fixed-width type can hold the table's results.
"""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cache
from typing import NamedTuple

import polars as pl

from treewright.compiler.backends.arrays.decimals import compute_reciprocal
from treewright.compiler.evaluate.module_runner import get_result_types
from treewright.compiler.ir.expressions import resolve_let
from treewright.compiler.ir.nodes import (
    Aggregate,
    Call,
    Constant,
    Expression,
    FieldAccess,
    Operation,
    Table,
    Variable,
    VariableRef,
)
from treewright.compiler.ir.operators import ROUNDINGS, Operator, Reduction
from treewright.compiler.ir.policies import LISTING_POLICIES, HitPolicy
from treewright.compiler.ir.types import Type, TypeKind

_MAX_PRECISION = 38
_INPUT_SCALE = 20  # of a decimal that has as many places as its inputs
_DTYPES: dict[TypeKind, pl.DataType] = {
    TypeKind.BOOL: pl.Boolean(),
    TypeKind.FLOAT: pl.Float64(),
    TypeKind.STRING: pl.String(),
    TypeKind.DATE: pl.Date(),
    TypeKind.TIME: pl.Time(),
    TypeKind.INSTANT: pl.Datetime("us", "UTC"),
    TypeKind.DATETIME: pl.Datetime("us"),
    TypeKind.DURATION: pl.Duration("us"),
}


class _Digits(NamedTuple):
    """What the table determines about the digits of an int or decimal expression."""

    magnitude: int = 0  # the maximum over its constants and declared bounds
    scale: int = 0  # the decimal places that its constants and roundings contribute
    has_input_scale: bool = False  # a decimal input adds an unknown number of places
    is_nonterminating: bool = False  # as 1 / 3 is


def infer_output_dtypes(table: Table) -> list[pl.DataType]:
    """Return one dtype for each value in a result of `table`."""
    arguments = tuple(_measure_input(parameter.type) for parameter in table.parameters)
    outputs = _DigitAnalysis().measure_outputs(table, arguments)
    is_list = table.policy in LISTING_POLICIES
    return [
        _choose_dtype(value_type, digits, is_list, is_computed=bool(table.computed))
        for value_type, digits in zip(get_result_types(table), outputs, strict=True)
    ]


def infer_constant_dtype(value_type: Type, values: Sequence[object]) -> pl.DataType:
    """Return a dtype that holds each of `values` exactly."""
    digits = _measure_constant(tuple(values))
    return _choose_dtype(value_type, digits, is_list=False, is_computed=False)


def _choose_dtype(
    value_type: Type, digits: _Digits, is_list: bool, is_computed: bool
) -> pl.DataType:
    if item_type := value_type if is_list else value_type.item:
        item_dtype = _choose_dtype(item_type, digits, False, is_computed)
        return item_dtype if item_dtype == pl.Object else pl.List(item_dtype)
    if value_type.choices:
        return pl.Enum(value_type.choices)
    if value_type.kind == TypeKind.INT:
        return pl.Int64() if digits.magnitude < 2**63 else pl.Object()
    if value_type.kind != TypeKind.DECIMAL:
        return _DTYPES[value_type.kind]
    scale = max(digits.scale, _INPUT_SCALE if digits.has_input_scale else 0)
    is_inferred = is_computed and value_type.scale is None
    max_scale = _INPUT_SCALE if is_inferred else _MAX_PRECISION
    if (
        digits.is_nonterminating
        or scale > max_scale
        or digits.magnitude >= 10 ** (_MAX_PRECISION - scale)
    ):
        return pl.Object()
    return pl.Decimal(_MAX_PRECISION, scale)


def _merge_digits(alternatives: Iterable[_Digits]) -> _Digits:
    return _Digits._make(map(max, zip(_Digits(), *alternatives, strict=True)))


def _measure_constant(value: object) -> _Digits:
    if isinstance(value, tuple):
        return _merge_digits(map(_measure_constant, value))
    if isinstance(value, Decimal):
        return _Digits(abs(int(value)), max(0, -int(value.as_tuple().exponent)))
    if isinstance(value, int):
        return _Digits(max(value, -1 - value))  # -2**63 fits wherever 2**63 - 1 does
    return _Digits()


def _measure_input(value_type: Type) -> _Digits:
    value_type = value_type.element_type
    if value_type.fields:
        return _merge_digits(_measure_input(field) for _, field in value_type.fields)
    bounds = tuple(ordinal for ordinal, _ in value_type.get_closed_domain().bounds)
    magnitude = _measure_constant(bounds).magnitude
    if value_type.scale is not None:
        return _Digits(magnitude, value_type.scale)
    return _Digits(magnitude, has_input_scale=value_type.kind == TypeKind.DECIMAL)


class _DigitAnalysis:
    def __init__(self) -> None:
        self.measure_outputs = cache(self._measure_outputs)

    def _measure_outputs(
        self, table: Table, arguments: tuple[_Digits, ...]
    ) -> list[_Digits]:
        if table.is_model:
            return [_measure_input(output.type) for output in table.outputs]
        variables = dict(zip(table.parameters, arguments, strict=True))
        for variable in table.derived:
            assert variable.definition
            variables[variable] = self._measure(variable.definition, variables)
        results = table.results
        if table.policy == HitPolicy.COLLECT_COUNT:  # it evaluates no rule's result
            results = (table.default or (),)
        outputs = []
        for index in range(len(get_result_types(table))):
            values = [result[index] for result in results if result]
            terms = [
                (
                    variables[value]
                    if isinstance(value, Variable)
                    else _measure_constant(value)
                )
                for value in values
            ]
            if table.policy == HitPolicy.COLLECT_SUM:
                terms.append(_Digits(sum(term.magnitude for term in terms)))
            digits = _merge_digits(terms)
            if (scale := table.outputs[index].type.element_type.scale) is not None:
                digits = _Digits(digits.magnitude, scale)
            outputs.append(digits)
        return outputs

    def _measure(
        self, expression: Expression, variables: Mapping[Variable, _Digits]
    ) -> _Digits:
        value_type = expression.type.element_type
        if value_type.kind not in (TypeKind.INT, TypeKind.DECIMAL, TypeKind.RECORD):
            return _Digits()
        if isinstance(expression, Aggregate):
            return self._measure_aggregate(expression, variables)
        operands = [self._measure(node, variables) for node in expression.operands]
        match expression:
            case Constant(value):
                return _measure_constant(value)
            case VariableRef(variable):
                if variable.is_bound and variable.definition:
                    return self._measure(variable.definition, variables)
                return variables[variable]
            case Call(table):
                return _merge_digits(self.measure_outputs(table, tuple(operands)))
            case FieldAccess(index, (record,)) if isinstance(
                call := resolve_let(record), Call
            ):
                arguments = (self._measure(node, variables) for node in call.operands)
                return self.measure_outputs(call.table, tuple(arguments))[index]
            case FieldAccess(_, (record,)) if record.type.type_name:
                return _measure_input(value_type)
            case Operation() if value_type.kind == TypeKind.INT:
                return _Digits(_merge_digits(operands).magnitude)
            case Operation():
                return _measure_decimal_operation(expression, operands)
        return _merge_digits(operands)

    def _measure_aggregate(
        self, aggregate: Aggregate, variables: Mapping[Variable, _Digits]
    ) -> _Digits:
        if aggregate.reduction == Reduction.COUNT:
            return _Digits()
        source, _, element = aggregate.operands
        item_digits = self._measure(source, variables)
        return self._measure(element, {**variables, aggregate.item: item_digits})


def _measure_decimal_operation(
    operation: Operation, operands: Sequence[_Digits]
) -> _Digits:
    merged, last_operand = _merge_digits(operands), operation.operands[-1]
    constant = last_operand.value if isinstance(last_operand, Constant) else None
    match operation.operator:
        case operator if operator in ROUNDINGS:
            if isinstance(constant, int):
                return _Digits(merged.magnitude, max(constant, 0))
            return _Digits(merged.magnitude, has_input_scale=True)
        case Operator.MULTIPLY:
            return merged._replace(scale=sum(digits.scale for digits in operands))
        case Operator.DIVIDE if reciprocal := compute_reciprocal(last_operand):
            return operands[0]._replace(scale=operands[0].scale + reciprocal[1])
        case Operator.POWER if isinstance(constant, int | Decimal) and constant == abs(
            int(constant)
        ):
            return operands[0]._replace(scale=operands[0].scale * int(constant))
        case Operator.DIVIDE | Operator.POWER | Operator.DURATION_RATIO:
            return merged._replace(is_nonterminating=True)
        case Operator.CONVERT if last_operand.type.kind == TypeKind.FLOAT:
            return merged._replace(is_nonterminating=True)
    return merged
