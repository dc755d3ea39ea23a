"""Stores cases by column, so that Python processes each distinct value only once."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.compiler.evaluate.module_runner import UNFETCHED
from treewright.compiler.ir.nodes import Variable
from treewright.runtime.io.tabular.table import DictionaryColumn


class CaseBatch(NamedTuple):
    columns: Mapping[Variable, DictionaryColumn]
    size: int

    @staticmethod
    def from_rows(
        inputs: Sequence[Variable], cases: Sequence[Sequence[object]]
    ) -> CaseBatch:
        codes = np.arange(len(cases))
        columns = (
            DictionaryColumn(codes, [case[index] for case in cases])
            for index in range(len(inputs))
        )
        return CaseBatch(dict(zip(inputs, columns, strict=True)), len(cases))

    def take(self, rows: NDArray[Any]) -> CaseBatch:
        return CaseBatch(
            {variable: column.take(rows) for variable, column in self.columns.items()},
            len(rows),
        )

    def map_inputs(
        self, function: Callable[..., Any], inputs: Iterable[Variable]
    ) -> DictionaryColumn:
        """Call `function` with each row's values of `inputs`."""
        if columns := [self.columns[variable] for variable in inputs]:
            return map_distinct_rows(function, *columns)
        return DictionaryColumn(np.zeros(self.size, np.intp), [function()])

    def map_dependencies(
        self, function: Callable[[dict[Variable, Any]], Any], variable: Variable
    ) -> DictionaryColumn:
        """Call `function` with each row's fetched inputs that `variable` depends on."""
        inputs = [source for source in self.columns if source in variable.dependencies]

        def call(*values: object) -> Any:
            pairs = zip(inputs, values, strict=True)
            return function(
                {key: value for key, value in pairs if value is not UNFETCHED}
            )

        return self.map_inputs(call, inputs)


def map_distinct_rows(
    function: Callable[..., Any], *columns: DictionaryColumn
) -> DictionaryColumn:
    """Call `function` with each row's values, once for each combination of codes."""
    keys, size = np.zeros(len(columns[0].codes), np.int64), 1
    for codes, values in columns:
        if size * len(values) >= 2**62:
            keys, size = _compact_keys(keys, size)
        keys, size = keys * len(values) + codes, size * len(values)
    keys, size = _compact_keys(keys, size)
    sample_rows = np.empty(size, np.intp)
    sample_rows[keys] = np.arange(len(keys))
    return DictionaryColumn(
        keys,
        list(
            map(
                function,
                *(column.take(sample_rows).to_list() for column in columns),
                strict=False,
            )
        ),
    )


def _compact_keys(keys: NDArray[Any], size: int) -> tuple[NDArray[Any], int]:
    """Renumber `keys`, which are below `size`, without gaps; return their count too."""
    if size > 4 * len(keys):
        distinct, codes = np.unique(keys, return_inverse=True)
        return codes, len(distinct)
    is_used = np.zeros(size, bool)
    is_used[keys] = True
    return (np.cumsum(is_used) - 1)[keys], int(np.count_nonzero(is_used))


def intersect_bitsets(
    columns: Iterable[DictionaryColumn], initial_bits: int, rows: int
) -> DictionaryColumn:
    """Return the intersection of each row's bitsets and `initial_bits`."""
    result = DictionaryColumn(np.zeros(rows, np.intp), [initial_bits])
    # Columns with few distinct bitsets go first, to minimize the distinct pairs.
    for column in sorted(
        map(DictionaryColumn.deduplicate_values, columns),
        key=lambda column: len(column.values),
    ):
        result = map_distinct_rows(operator.and_, result, column).deduplicate_values()
    return result
