"""Finds the outcome of each row of a batch, for data frames and for files of cases.

A row that arrays cannot evaluate exactly is unresolved. The caller passes it to the
generated function, which therefore raises every error.
"""

import functools
import itertools
from collections.abc import Mapping

import numpy as np

from treewright.compiler.backends.arrays.expressions import Batch, BatchContext
from treewright.compiler.backends.arrays.table_kernel import TableKernel
from treewright.compiler.ir.nodes import Table, Variable
from treewright.compiler.lower.tables import TablePlan
from treewright.runtime.io.frames.columns import Column
from treewright.runtime.io.frames.scaling import enforce_scale
from treewright.runtime.io.tabular.table import DictionaryColumn


class BatchDriver:
    def __init__(self, plans: Mapping[str, TablePlan]) -> None:
        self._plans = plans
        self.get_kernel = functools.cache(self._build_kernel)

    def _build_kernel(self, table: Table, with_rule: bool, /) -> TableKernel:
        return TableKernel(self._plans[table.name], with_rule)

    def make_batch(
        self,
        inputs: Mapping[Variable, Column],
        row_count: int,
        tracks_exponents: bool = False,
    ) -> Batch:
        """Return a batch of `inputs`. A value that exceeds its scale is unresolved.

        The checker proves the scale of a call's arguments, so only inputs need this.
        """
        columns = dict(inputs)
        for variable, column in inputs.items():
            if variable.type.scale is not None:
                columns[variable] = enforce_scale(column, variable.type.scale)
        context = BatchContext(
            lambda table: self.get_kernel(table, False),
            itertools.count(),
            tracks_exponents,
        )
        return Batch(columns, row_count, context)

    @np.errstate(all="ignore")
    def find_outcomes(
        self, table: Table, batch: Batch, with_rule: bool = False
    ) -> DictionaryColumn:
        """Return each row's `Outcome`. An unresolved row is missing."""
        kernel = self.get_kernel(table, with_rule)
        return DictionaryColumn(
            *kernel.find_outcomes(batch.get_column, batch.row_count)
        )


def mark_computed_rows_unresolved(outcomes: DictionaryColumn) -> None:
    """Set the code -1 for each row whose `Outcome` is not a constant."""
    outcomes.codes[outcomes.compute_mask(lambda outcome: outcome.is_computed)] = -1
