"""The schema of a Parquet file of a table's cases and results."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from treewright.compiler.backends.arrays.output_dtypes import (
    infer_constant_dtype,
    infer_output_dtypes,
)
from treewright.compiler.evaluate.module_runner import get_result_columns
from treewright.compiler.ir.nodes import Table
from treewright.runtime.errors import DataError
from treewright.runtime.io.frames.overflow import find_overflow
from treewright.runtime.io.tabular.table import DictionaryColumn


def assign_parquet_dtypes(
    table: Table, columns: Mapping[str, DictionaryColumn], path: Path
) -> tuple[dict[str, DictionaryColumn], dict[str, pl.DataType]]:
    """Return `columns` and their dtypes. Numbers that no dtype holds become text."""
    dtypes = {}
    for parameter in table.parameters:
        # Cases read from a file stay text. Generated cases hold numbers.
        if parameter.type.numeric and parameter.name in columns:
            values = columns[parameter.name].values
            if values and not isinstance(values[0], str):
                dtypes[parameter.name] = infer_constant_dtype(parameter.type, values)
    output_names = dict(get_result_columns(table))
    dtypes.update(zip(output_names, infer_output_dtypes(table), strict=True))
    converted = dict(columns)
    for name, dtype in dtypes.items():
        codes, values = columns[name]
        if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Date)):
            converted[name] = DictionaryColumn(codes, list(map(str, values)))
            dtypes[name] = pl.String()
        elif np.all(codes < 0):
            converted[name] = DictionaryColumn(codes, [])
        elif overflow := find_overflow(values, dtype):
            raise DataError(f"{path}: {name} {overflow[1]}; a CSV file has no limit")
    return converted, dtypes
