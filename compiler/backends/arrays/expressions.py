"""Evaluates the IR's expressions for a batch of rows. NaN marks an unresolved row."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from treewright.compiler.backends.arrays.decimals import round_quotient
from treewright.compiler.backends.arrays.exponents import (
    compute_exponents,
    get_constant_exponent,
)
from treewright.compiler.backends.arrays.functions import evaluate_operation
from treewright.compiler.backends.arrays.interval_index import (
    FLOAT_ENCODED_TYPES,
    MICROSECOND_TYPES,
    find_invalid_rows,
    label_rows,
)
from treewright.compiler.backends.arrays.merging import (
    PartialColumn,
    aggregate_columns,
    merge_columns,
)
from treewright.compiler.backends.arrays.reductions import (
    explode_lists,
    reduce_elements,
)
from treewright.compiler.backends.arrays.table_kernel import TableKernel
from treewright.compiler.ir.expressions import resolve_let
from treewright.compiler.ir.floats import MAX_EXACT_INTEGER, is_float_representable
from treewright.compiler.ir.nodes import (
    Aggregate,
    Call,
    Condition,
    Constant,
    Expression,
    FieldAccess,
    Operation,
    Table,
    Variable,
    VariableRef,
    get_root_variable,
)
from treewright.compiler.ir.operators import REDUCTION_OPERATORS, ROUNDINGS, Operator
from treewright.compiler.ir.policies import AGGREGATE_OPERATORS, LISTING_POLICIES
from treewright.compiler.ir.types import (
    Scalar,
    Type,
    TypeKind,
    to_microseconds,
)
from treewright.compiler.lower.outcomes import Outcome
from treewright.runtime.io.frames.columns import (
    Column,
    ListItems,
    Rows,
    compute_offsets,
    make_unresolved_column,
)
from treewright.runtime.io.frames.kernels import Codes, Floats
from treewright.runtime.io.frames.scaling import try_scale

_MAX_CALLS = 200  # for one batch: the number of paths through tables can be exponential
_LIST_REDUCTIONS = {operator: key for key, operator in REDUCTION_OPERATORS.items()}


class BatchContext(NamedTuple):
    """What a batch shares with the batches of the tables that it calls."""

    get_kernel: Callable[[Table], TableKernel]
    call_counter: Iterator[int]
    tracks_exponents: bool


class Batch:
    """The input columns of a table for some rows. A `let` is evaluated on first use."""

    def __init__(
        self,
        inputs: Mapping[Variable, Column],
        row_count: int,
        context: BatchContext,
    ) -> None:
        self.input_columns = inputs
        self.row_count = row_count
        self.context = context
        self._column_cache: dict[Variable, Column] = {}

    def get_column(self, variable: Variable) -> Column:
        """Return the column unvalidated, for an `IntervalIndex`, which validates it."""
        return self.input_columns.get(variable) or self.get_validated_column(variable)

    def get_validated_column(self, variable: Variable) -> Column:
        if variable not in self._column_cache:
            if variable.definition:
                column = self.evaluate(variable.definition)
            else:
                column = self._validate_input(variable)
            if variable.type.kind == TypeKind.DECIMAL:
                column = try_scale(column)
            self._column_cache[variable] = column
        return self._column_cache[variable]

    def _validate_input(self, variable: Variable) -> Column:
        """Return an input's column, with its invalid rows unresolved if it is lazy."""
        column = self.input_columns[variable].widen()
        if not variable.lazy:  # `TableKernel` validates it
            return column
        return column.mask_rows(
            find_invalid_rows(column, variable.type, self.row_count)
        )

    def evaluate(self, expression: Expression) -> Column:
        match expression:
            case Constant():
                column = _encode_constant(expression, self.context.tracks_exponents)
                return column.take(np.zeros(self.row_count, np.intp))
            case VariableRef(variable):
                return self.get_validated_column(variable)
            case Condition(subject, values):
                column, sets = self.evaluate(subject), [~values, values]
                labels = label_rows(column, subject.type, sets, self.row_count)
                return Column(np.where(labels < 0, np.nan, labels))
            case Call():
                return self._evaluate_call(expression, 0, expression.type)
            case FieldAccess(index):
                (record,) = expression.operands
                if isinstance(call := resolve_let(record), Call):
                    return self._evaluate_call(call, index, expression.type)
                return _get_field(self.evaluate(record), index)
            case Aggregate():
                return self._evaluate_aggregate(expression)
            case Operation(Operator.CONDITIONAL):
                return self._evaluate_conditional(*expression.operands)
            case Operation(operator, (source,)) if (
                source.type.item and operator in _LIST_REDUCTIONS
            ):
                return self._reduce_list(expression)
        return self._evaluate_operation(expression)

    def _evaluate_aggregate(self, aggregate: Aggregate) -> Column:
        source, condition, element = aggregate.operands
        if not (lists := explode_lists(self.evaluate(source))):
            return make_unresolved_column(self.row_count)
        rows = lists.items.rows
        batch = _ItemBatch(self, aggregate.item, lists.items)
        truth = batch.evaluate(condition).get_values()
        lists.unresolved_mask[rows[np.isnan(truth)]] = True
        indices = np.flatnonzero(truth == 1)
        column = batch._select_rows(indices).evaluate(element)
        return reduce_elements(
            aggregate.reduction,
            aggregate.type.kind,
            PartialColumn(rows.take(indices), column),
            lists.unresolved_mask,
        )

    def _reduce_list(self, operation: Operation) -> Column:
        (column,) = operands = self._evaluate_operands(operation)
        if not column.items or not (lists := explode_lists(column)):
            return evaluate_operation(operation, operands, self.row_count)
        reduction = _LIST_REDUCTIONS[operation.operator]
        return reduce_elements(reduction, operation.type.kind, *lists)

    def _evaluate_operands(self, operation: Operation) -> list[Column]:
        return list(map(self._evaluate_operand, operation.operands))

    def _evaluate_operand(self, operand: Expression) -> Column:
        """Evaluate `operand`, without storing a constant number for every row."""
        if isinstance(operand, Constant) and operand.type.numeric:
            column = _encode_constant(operand, self.context.tracks_exponents)
            if column.null_mask is None:
                return column._replace(
                    values=_repeat_first(column.values, self.row_count),
                    exponents=_repeat_first(column.exponents, self.row_count),
                )
        return self.evaluate(operand)

    def _evaluate_operation(self, operation: Operation) -> Column:
        division = resolve_let(operation.operands[0])
        if (
            operation.operator in ROUNDINGS
            and isinstance(division, Operation)
            and division.operator == Operator.DIVIDE
            and division.type.kind == TypeKind.DECIMAL
        ):
            terms = self._evaluate_operands(division)
            if result := round_quotient(operation, division, terms):
                return self._attach_exponents(result, operation, ())
            operands = [
                evaluate_operation(division, terms, self.row_count),
                *map(self._evaluate_operand, operation.operands[1:]),
            ]
        else:
            operands = self._evaluate_operands(operation)
        result = evaluate_operation(operation, operands, self.row_count)
        return self._attach_exponents(result, operation, operands)

    def _attach_exponents(
        self, result: Column, operation: Operation, operands: Sequence[Column]
    ) -> Column:
        if not self.context.tracks_exponents or result.scale is None:
            return result
        exponents = compute_exponents(operation, operands)
        if exponents is not None:
            exponents = np.broadcast_to(exponents, self.row_count)
        return result._replace(exponents=exponents)

    def _evaluate_conditional(
        self, if_true: Expression, condition: Expression, if_false: Expression
    ) -> Column:
        truth = self.evaluate(condition).get_values()
        parts = [
            PartialColumn(rows, self._select_rows(rows).evaluate(branch))
            for value, branch in enumerate([if_false, if_true])
            if len(rows := np.flatnonzero(truth == value))
        ]
        return merge_columns(parts, self.row_count)

    def _select_rows(self, rows: Rows) -> Batch:
        return self if len(rows) == self.row_count else _SubBatch(self, rows)

    def _evaluate_call(self, call: Call, index: int, value_type: Type) -> Column:
        table = call.table
        if (
            table.policy in LISTING_POLICIES
            or value_type.fields
            or table.is_model
            or any(node.type.item for node, _ in call.list_unproved_arguments())
            or next(self.context.call_counter) > _MAX_CALLS
        ):
            return make_unresolved_column(self.row_count)
        arguments = map(self.evaluate, call.operands)
        inputs = dict(zip(table.parameters, arguments, strict=True))
        callee = Batch(inputs, self.row_count, self.context)
        codes, outcomes = self.context.get_kernel(table).find_outcomes(
            callee.get_column, self.row_count
        )
        output = OutputEvaluator(callee, table, codes, outcomes)
        return output.evaluate_column(index, value_type)

    def evaluate_rows(self, variable: Variable, rows: Rows) -> PartialColumn:
        """Return `variable` for `rows`. A computed cell is evaluated only for those."""
        batch = self._select_rows(rows)
        if variable.inline and variable.definition:
            return PartialColumn(rows, batch.evaluate(variable.definition))
        return PartialColumn(rows, batch.get_validated_column(variable))


class _SubBatch(Batch):
    """Some rows of a batch, which evaluates each `let` once for all its sub-batches."""

    def __init__(self, parent: Batch, rows: Rows) -> None:
        super().__init__({}, len(rows), parent.context)
        self._parent = parent
        self._rows = rows

    def get_validated_column(self, variable: Variable) -> Column:
        if variable not in self._column_cache:
            column = self._parent.get_validated_column(variable)
            self._column_cache[variable] = column.take(self._rows)
        return self._column_cache[variable]


class _ItemBatch(_SubBatch):
    """A row for each of `items`, which are the values of an aggregate's variable `item`."""

    def __init__(self, parent: Batch, item: Variable, items: PartialColumn) -> None:
        super().__init__(parent, items.rows)
        self._item = item
        self.input_columns = {item: items.column}

    def get_validated_column(self, variable: Variable) -> Column:
        if get_root_variable(variable) is self._item:
            return Batch.get_validated_column(self, variable)
        return super().get_validated_column(variable)


def _get_field(record: Column, index: int) -> Column:
    """Return field `index`, which is null or unresolved wherever `record` is."""
    is_missing = np.isnan(record.get_values())
    if not record.fields:
        return make_unresolved_column(len(is_missing))._replace(
            null_mask=record.null_mask
        )
    return record.fields[index].mask_rows(is_missing, record.null_mask)


class OutputEvaluator:
    """Evaluates the outputs of a table, given the code of each row's outcome."""

    def __init__(
        self, batch: Batch, table: Table, codes: Codes, outcomes: Sequence[Outcome]
    ) -> None:
        self._batch = batch
        self._aggregate = AGGREGATE_OPERATORS.get(table.policy)
        self._codes = codes.astype(np.intp)
        self._outcomes = outcomes

    def evaluate_column(self, index: int, value_type: Type) -> Column:
        """Return output `index` for every row."""
        values = [
            next((result[index] for result in outcome.results if result), None)
            for outcome in self._outcomes
        ]
        if self._aggregate:
            is_constant = [not outcome.is_computed for outcome in self._outcomes]
        else:
            is_constant = [not isinstance(value, Variable) for value in values]
        constants = [
            value if flag else None
            for value, flag in zip(values, is_constant, strict=True)
        ]
        dictionary = self._encode_values(constants, value_type)
        if all(is_constant):
            return dictionary.take(self._codes)
        parts = self.evaluate_computed_parts(index, value_type)
        if len(rows := self._find_rows(np.flatnonzero(is_constant))):
            parts.append(PartialColumn(rows, dictionary.take(self._codes.take(rows))))
        return merge_columns(parts, self._batch.row_count)

    def evaluate_computed_parts(
        self, index: int, value_type: Type
    ) -> list[PartialColumn]:
        """Return output `index`, in disjoint parts, for the rows where it is computed."""
        if self._aggregate:
            return self._aggregate_terms(self._aggregate, value_type)
        codes_by_variable = defaultdict(list)
        for code, outcome in enumerate(self._outcomes):
            for result in filter(None, outcome.results):
                if isinstance(variable := result[index], Variable):
                    codes_by_variable[variable].append(code)
        return [
            self._batch.evaluate_rows(variable, rows)
            for variable, codes in codes_by_variable.items()
            if len(rows := self._find_rows(codes))
        ]

    def _encode_values(self, values: Sequence[Any], value_type: Type) -> Column:
        tracks_exponents = self._batch.context.tracks_exponents
        return _encode_scaled_constants(values, value_type, tracks_exponents)

    def _find_rows(self, codes: Sequence[int] | Rows) -> Rows:
        """Return the rows whose outcome is one of `codes`."""
        if len(codes) == 1:
            return np.flatnonzero(self._codes == codes[0])
        outcome_mask = np.zeros(len(self._outcomes) + 1, bool)  # the last is code -1
        outcome_mask[codes] = True
        return np.flatnonzero(outcome_mask.take(self._codes))

    def _aggregate_terms(
        self, operator: Operator, value_type: Type
    ) -> list[PartialColumn]:
        """Aggregate the matching rules' outputs, where at least one is a variable."""
        computed_codes = []
        codes_by_term = defaultdict(list)
        for code, outcome in enumerate(self._outcomes):
            if outcome.is_computed:
                computed_codes.append(code)
                # Two rules may have the same output. The default has no rule number.
                pairs = itertools.zip_longest(outcome.rules, outcome.results)
                for rule_number, (term,) in pairs:
                    codes_by_term[rule_number, term].append(code)
        if not len(computed_rows := self._find_rows(computed_codes)):
            return []
        if value_type.kind not in (TypeKind.INT, TypeKind.DECIMAL):
            column = make_unresolved_column(len(computed_rows))
            return [PartialColumn(computed_rows, column)]
        terms = [
            self._evaluate_term(term, value_type, rows)
            for (_, term), codes in codes_by_term.items()
            if len(rows := self._find_rows(codes))
        ]
        is_int = value_type.kind == TypeKind.INT
        row_count = self._batch.row_count
        column = aggregate_columns(operator, terms, row_count, is_int, len(terms))
        return [PartialColumn(computed_rows, column.take(computed_rows))]

    def _evaluate_term(
        self, term: Scalar | Variable, value_type: Type, rows: Rows
    ) -> PartialColumn:
        if isinstance(term, Variable):
            return self._batch.evaluate_rows(term, rows)
        dictionary = self._encode_values([term], value_type)
        return PartialColumn(rows, dictionary.take(np.zeros_like(rows)))


def encode_constants(values: Sequence[Any], value_type: Type) -> Column:
    """Return a column of `values`, and then one unresolved row, which code -1 takes."""
    null_mask = np.array([*(value is None for value in values), False])
    dictionary = None
    numbers = [math.nan] * len(values)
    if value_type.kind in FLOAT_ENCODED_TYPES:
        encode: Any = (
            to_microseconds
            if value_type.kind in MICROSECOND_TYPES
            else value_type.to_ordinal
        )
        ordinals = (math.nan if value is None else encode(value) for value in values)
        numbers = [_convert_to_exact_float(ordinal) for ordinal in ordinals]
    elif value_type.choices or value_type.kind == TypeKind.STRING:
        dictionary = pl.Series([value or "" for value in values], dtype=pl.String)
        numbers = list(range(len(values)))
    elif value_type.fields or value_type.item:
        numbers = [math.nan if v is None else index for index, v in enumerate(values)]
    column = Column(
        np.array([*numbers, math.nan]),
        null_mask if null_mask.any() else None,
        dictionary,
    )
    if value_type.fields:
        fields = tuple(
            encode_constants([value and value[index] for value in values], field_type)
            for index, (_, field_type) in enumerate(value_type.fields)
        )
        return column._replace(fields=fields)
    if value_type.item:
        lists = [value or () for value in values]
        offsets = compute_offsets(np.array(list(map(len, lists)), np.intp))
        items = encode_constants([*itertools.chain(*lists)], value_type.item)
        return column._replace(items=ListItems(offsets, items))
    return column


def _encode_scaled_constants(
    values: Sequence[Any], value_type: Type, tracks_exponents: bool
) -> Column:
    column = encode_constants(values, value_type)
    if value_type.kind != TypeKind.DECIMAL:
        return column
    if tracks_exponents:
        exponents = np.array([*map(get_constant_exponent, values), math.nan])
        column = column._replace(exponents=exponents)
    return try_scale(column)


@functools.lru_cache(maxsize=4096)
def _encode_constant(constant: Constant, tracks_exponents: bool) -> Column:
    return _encode_scaled_constants([constant.value], constant.type, tracks_exponents)


def _repeat_first(array: Floats | None, count: int) -> Floats | None:
    """Return a view that repeats the first element of `array`."""
    return None if array is None else np.ndarray(count, float, array, strides=0)


def _convert_to_exact_float(ordinal: Decimal | float) -> float:
    """Return the float that prints as `ordinal`, or NaN if there is none."""
    if isinstance(ordinal, float):
        return ordinal
    return (
        float(ordinal)
        if -MAX_EXACT_INTEGER < ordinal < MAX_EXACT_INTEGER
        and is_float_representable(ordinal)
        else math.nan
    )
