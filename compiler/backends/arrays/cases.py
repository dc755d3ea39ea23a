"""Evaluates cases that were read from a file. An unresolved row has the code -1."""

from collections.abc import Mapping

import numpy as np

from treewright.compiler.analysis.column_partition import ColumnPartition
from treewright.compiler.backends.arrays.driver import (
    BatchDriver,
    mark_computed_rows_unresolved,
)
from treewright.compiler.backends.arrays.expressions import encode_constants
from treewright.compiler.backends.arrays.table_kernel import build_interval_index
from treewright.compiler.evaluate.case_columns import CaseBatch
from treewright.compiler.evaluate.module_runner import UNFETCHED
from treewright.compiler.ir.nodes import Table
from treewright.compiler.ir.types import Type
from treewright.compiler.lower.tables import TablePlan
from treewright.runtime.io.frames.columns import Column
from treewright.runtime.io.tabular.table import DictionaryColumn


class CaseArrays:
    def __init__(self, cases: CaseBatch, plans: Mapping[str, TablePlan]) -> None:
        inputs = {
            variable: _convert_column(column, variable.type)
            for variable, column in cases.columns.items()
        }
        self._driver = BatchDriver(plans)
        self._batch = self._driver.make_batch(inputs, cases.size)

    def evaluate_table(self, table: Table) -> DictionaryColumn:
        """Return each case's `Outcome.results`, if they are constants."""
        outcomes = self._driver.find_outcomes(table, self._batch)
        mark_computed_rows_unresolved(outcomes)
        return outcomes.map(lambda outcome: outcome.results)

    @np.errstate(all="ignore")
    def classify_rows(self, partition: ColumnPartition) -> DictionaryColumn:
        """Return the index of each case's class in `partition`."""
        codes = np.zeros(self._batch.row_count, np.int32)
        column = self._batch.get_column(partition.variable)
        build_interval_index(partition, 1).add_labels(column, codes)
        codes[codes == len(partition.rules)] = -1
        return DictionaryColumn(codes, range(len(partition.rules)))


def _convert_column(column: DictionaryColumn, value_type: Type) -> Column:
    is_unfetched = column.compute_mask(lambda value: value is UNFETCHED)
    codes = np.where(is_unfetched, -1, column.codes)
    values = [None if value is UNFETCHED else value for value in column.values]
    return encode_constants(values, value_type).take(codes)
