"""Applies a table to a data frame: as arrays, and then row by row where unresolved."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from treewright.compiler.backends.arrays.driver import (
    BatchDriver,
    mark_computed_rows_unresolved,
)
from treewright.compiler.backends.arrays.exponents import (
    depends_on_input_exponents,
    find_computed_decimals,
)
from treewright.compiler.backends.arrays.expressions import OutputEvaluator
from treewright.compiler.backends.arrays.input_columns import InputConverter
from treewright.compiler.backends.arrays.input_series import (
    InputSeries,
    list_arguments,
    read_input,
)
from treewright.compiler.backends.arrays.output_dtypes import infer_output_dtypes
from treewright.compiler.backends.arrays.output_series import (
    ComputedRows,
    convert_output,
)
from treewright.compiler.evaluate.loaded_table import LoadedTable
from treewright.compiler.evaluate.module_runner import describe_exception, iter_calls
from treewright.compiler.ir.nodes import Variable
from treewright.compiler.ir.policies import LISTING_POLICIES
from treewright.compiler.ir.types import TEXT_KINDS
from treewright.compiler.lower.outcomes import Outcome
from treewright.runtime.errors import DataError
from treewright.runtime.io.frames.columns import Rows
from treewright.runtime.io.frames.errors import RowArithmeticError, RowTypeError
from treewright.runtime.io.frames.kernels import Codes
from treewright.runtime.io.frames.libraries import (
    OutputColumn,
    build_result_frame,
    format_row_label,
    get_supported_dtype,
)
from treewright.runtime.io.frames.overflow import find_overflow
from treewright.runtime.io.tabular.names import make_unique_name
from treewright.runtime.io.tabular.table import DictionaryColumn
from treewright.runtime.jit.threads import map_threaded, split_range

_BATCH_ROWS = 1 << 17  # small enough for a batch's arrays to stay in the cache
_FILL_VALUES = {pl.Boolean(): False, pl.Int64(): 0}


class _BatchResult(NamedTuple):
    outcomes: DictionaryColumn  # of `Outcome`; an unresolved row is missing
    computed: dict[int, list[ComputedRows]]  # by the index of the output


class _OutputBuilder:
    """Accumulates the codes and values of one output column."""

    def __init__(self, dtype: pl.DataType, is_optional: bool, row_count: int) -> None:
        self.dtype = dtype
        self._is_optional = is_optional
        self._codes = np.empty(row_count, np.int32)
        self._chunks: list[list[Any] | pl.Series] = []
        self._value_count = 0

    def add_batch(self, start: int, codes: Codes, values: Sequence[Any]) -> None:
        """Set the rows from `start`. `values` has a constant or variable per outcome."""
        np.add(codes, self._value_count, out=self._codes[start : start + len(codes)])
        # Even an unused entry of the dictionary must fit the dtype.
        fill_value = None if self._is_optional else _FILL_VALUES.get(self.dtype)
        self._add_chunk(
            [
                fill_value if value is None or isinstance(value, Variable) else value
                for value in values
            ]
        )

    def set_rows(self, rows: Rows, values: list[Any] | pl.Series) -> None:
        stop = self._value_count + len(rows)
        self._codes[rows] = np.arange(self._value_count, stop, dtype=np.int32)
        self._add_chunk(values)

    def _add_chunk(self, values: list[Any] | pl.Series) -> None:
        self._value_count += len(values)
        last_chunk = self._chunks[-1] if self._chunks else None
        if isinstance(last_chunk, list) and isinstance(values, list):
            last_chunk.extend(values)
        else:
            self._chunks.append(values)

    def build_column(self) -> OutputColumn:
        return OutputColumn(self.dtype, self._is_optional, self._codes, self._chunks)


class FrameEvaluator:
    def __init__(self, loaded: LoadedTable) -> None:
        self._loaded = loaded
        self._table = loaded.plan.table
        self._returns_list = self._table.policy in LISTING_POLICIES
        self._dtypes = infer_output_dtypes(self._table)
        self._computed_decimals = find_computed_decimals(self._table)
        self._needs_input_exponents = depends_on_input_exponents(self._table)
        self._has_calls = any(iter_calls(self._table))
        self._driver = BatchDriver(loaded.plans)
        # Build the kernel here, or every thread would build its own.
        self._driver.get_kernel(self._table, loaded.with_rule)

    def apply_lazily(self, frame: pl.LazyFrame, workers: int) -> pl.LazyFrame:
        """Return a query that applies the table to each chunk of `frame`."""
        # The empty frame gives the dtypes, and reports a missing column now.
        input_schema = frame.collect_schema()
        schema = self.apply(pl.DataFrame(schema=input_schema), 1).schema
        paths = {
            variable.name
            for parameter in self._table.parameters
            for variable in parameter.walk_all_fields()
        }
        names = [name for name in input_schema if name in paths]
        index_name = make_unique_name("index", names)

        def apply_to_chunk(chunk: pl.DataFrame) -> Any:
            return self.apply(chunk, workers, next(iter(chunk[index_name]), 0))

        row_index = pl.int_range(pl.len()).alias(index_name)
        return frame.select(row_index, pl.selectors.by_name(names)).map_batches(
            apply_to_chunk, schema=schema, streamable=True
        )

    def apply(self, frame: Any, workers: int, row_offset: int = 0) -> Any:
        """Return the outputs for `frame`. Errors count its rows from `row_offset`."""
        inputs = [
            read_input(frame, parameter.name, parameter.type, parameter.lazy)
            for parameter in self._table.parameters
        ]
        batch_count = max(1, -(-len(frame) // _BATCH_ROWS))
        row_ranges = split_range(0, len(frame), batch_count)
        builders = self._make_builders(frame)
        dtypes = [builder.dtype for builder in builders]
        evaluate = functools.partial(self._evaluate_batch, inputs, dtypes)
        batches = map_threaded(evaluate, row_ranges, workers)

        unresolved_parts = []
        for (start, _), batch in zip(row_ranges, batches, strict=True):
            for index, builder in enumerate(builders):
                values = [self._get_output(o, index) for o in batch.outcomes.values]
                builder.add_batch(start, batch.outcomes.codes, values)
                for rows, computed_values in batch.computed.get(index, ()):
                    builder.set_rows(start + rows, computed_values)
            is_unresolved = batch.outcomes.get_missing_mask()
            unresolved_parts.append(start + np.flatnonzero(is_unresolved))
        unresolved_rows = np.concatenate(unresolved_parts)
        format_row = functools.partial(format_row_label, frame, row_offset=row_offset)
        for start in range(0, len(unresolved_rows), _BATCH_ROWS):
            rows = unresolved_rows[start : start + _BATCH_ROWS]
            self._evaluate_rows(format_row, inputs, builders, rows)

        outputs = {
            name: builder.build_column()
            for name, builder in zip(self._loaded.column_names, builders, strict=True)
        }
        return build_result_frame(frame, outputs, min(workers, len(row_ranges)))

    def _make_builders(self, frame: Any) -> list[_OutputBuilder]:
        dtypes = list(self._dtypes)
        has_null_default = self._table.default == ()
        optional_flags = [
            value_type.optional or has_null_default
            for value_type in self._loaded.output_types
        ]
        if self._loaded.with_rule:
            dtypes.append(pl.List(pl.Int64) if self._table.collects else pl.Int64())
            optional_flags.append(True)
        return [
            _OutputBuilder(get_supported_dtype(frame, dtype), is_optional, len(frame))
            for dtype, is_optional in zip(dtypes, optional_flags, strict=True)
        ]

    @np.errstate(all="ignore")
    def _evaluate_batch(
        self,
        inputs: Sequence[InputSeries],
        dtypes: Sequence[pl.DataType],
        row_range: tuple[int, int],
    ) -> _BatchResult:
        start, stop = row_range
        needs_exponents = any(
            dtypes[index] == pl.Object for index in self._computed_decimals
        )
        converter = InputConverter(
            self._has_calls, needs_exponents and self._needs_input_exponents
        )
        columns = {
            parameter: converter.convert_rows(
                series, parameter.type, slice(start, stop)
            )
            for parameter, series in zip(self._table.parameters, inputs, strict=True)
        }
        batch = self._driver.make_batch(columns, stop - start, needs_exponents)
        outcomes = self._driver.find_outcomes(
            self._table, batch, self._loaded.with_rule
        )
        computed: dict[int, list[ComputedRows]] = {}
        if not any(outcome.is_computed for outcome in outcomes.values):
            return _BatchResult(outcomes, computed)
        if self._returns_list:
            mark_computed_rows_unresolved(outcomes)
            return _BatchResult(outcomes, computed)
        evaluator = OutputEvaluator(batch, self._table, *outcomes)
        for index, value_type in enumerate(self._loaded.output_types):
            computed[index] = []
            for part in evaluator.evaluate_computed_parts(index, value_type):
                resolved, unresolved_rows = convert_output(
                    part, value_type, dtypes[index]
                )
                outcomes.codes[unresolved_rows] = -1
                if resolved:
                    computed[index].append(resolved)
        return _BatchResult(outcomes, computed)

    def _get_output(self, outcome: Outcome, index: int) -> Any:
        """Return output `index` of `outcome`. The deciding rule follows the outputs."""
        if index == len(self._loaded.output_types):
            if self._table.collects:
                return outcome.rules
            return next(iter(outcome.rules), None)
        if outcome.results == ((),):
            return None
        if self._table.collects and outcome.is_computed:
            return None  # such rows are computed or unresolved
        values = tuple(result[index] for result in outcome.results)
        return values if self._returns_list else next(iter(values), None)

    def _evaluate_rows(
        self,
        format_row: Callable[[int], str],
        inputs: Sequence[InputSeries],
        builders: Sequence[_OutputBuilder],
        rows: Rows,
    ) -> None:
        """Set `rows` of each output by calling the generated functions."""
        columns = self._call_functions(format_row, inputs, rows)
        if (output_count := len(self._loaded.output_types)) > 1:
            results = columns[0]
            columns[:1] = [
                [self._get_field(result, index) for result in results]
                for index in range(output_count)
            ]
        for name, builder, values in zip(
            self._loaded.column_names, builders, columns, strict=True
        ):
            if overflow := find_overflow(values, builder.dtype):
                index, reason = overflow
                row_label = format_row(int(rows[index]))
                raise RowArithmeticError(f"{row_label}: {name} {reason}")
            builder.set_rows(rows, values)

    def _call_functions(
        self,
        format_row: Callable[[int], str],
        inputs: Sequence[InputSeries],
        rows: Rows,
    ) -> list[list[Any]]:
        """Return the result of each of the loaded functions for each of `rows`."""
        columns = [
            list_arguments(series, parameter.type, rows)
            for parameter, series in zip(self._table.parameters, inputs, strict=True)
        ]
        for index, parameter in enumerate(self._table.parameters):
            if parameter.lazy:
                columns[index] = [(lambda v=value: v) for value in columns[index]]
        cases = list(zip(*columns, strict=True)) if columns else [()] * len(rows)
        results: list[list[Any]] = [[] for _ in self._loaded.functions]
        calls = list(zip(self._loaded.functions, results, strict=True))
        try:
            for arguments in cases:
                for function, function_results in calls:
                    function_results.append(function(*arguments))
        except (ArithmeticError, TypeError, ValueError) as error:
            row = int(rows[len(results[-1])])
            raise self._make_row_error(error, format_row(row), inputs, row) from None
        return results

    def _make_row_error(
        self, error: Exception, row_label: str, inputs: Sequence[InputSeries], row: int
    ) -> DataError:
        message = f"{row_label}: {describe_exception(error)}"
        if isinstance(error, ArithmeticError):
            return RowArithmeticError(message)
        if not isinstance(error, TypeError):
            return DataError(message)
        has_unexpected_text = any(
            isinstance(series, pl.Series)
            and isinstance(series[row], str)
            and parameter.type.kind not in TEXT_KINDS
            for parameter, series in zip(self._table.parameters, inputs, strict=True)
        )
        return RowTypeError(message, has_unexpected_text)

    def _get_field(self, result: Any, index: int) -> Any:
        if result is None:
            return None
        if self._returns_list:
            return tuple(record[index] for record in result)
        return result[index]
