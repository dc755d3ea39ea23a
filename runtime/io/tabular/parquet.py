"""Reads Parquet files: with Polars, or with PyArrow if Polars would misread a column."""

import os
from collections.abc import Mapping
from importlib.util import find_spec

import polars as pl

from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.options import Location, ReadOptions
from treewright.runtime.io.tabular.ordering import needs_order
from treewright.runtime.io.tabular.polars_frames import (
    PolarsScan,
    Scan,
    ScanSource,
)
from treewright.runtime.io.tabular.source import LoadedColumns, Source


def open_parquet(path: Location, read_options: ReadOptions) -> Source:
    return _ParquetSource(_scan_parquet(path), read_options)


def read_parquet_frame(path: Location) -> pl.DataFrame:
    """Read every column. One that no Polars dtype can hold has the dtype `Object`."""
    scan = _scan_parquet(path)
    columns, _ = scan.read_columns(range(len(scan.column_names)))
    series = map(scan.convert_to_series, columns)
    return pl.DataFrame(dict(zip(scan.column_names, series, strict=True)))


def _scan_parquet(path: Location) -> Scan:
    if find_spec("pyarrow"):
        from treewright.runtime.io.tabular.arrow_tables import scan_parquet_if_needed

        if scan := scan_parquet_if_needed(path):
            return scan
    return PolarsScan(pl.scan_parquet(os.path.abspath(path), glob=False), str(path))


class _ParquetSource(ScanSource):
    def load(self, attributes: Mapping[int, Attribute | None], /) -> LoadedColumns:
        """Reject a category whose order matters, if Polars may have dropped it."""
        loaded = super().load(attributes)
        for index, attribute in attributes.items():
            is_categorical = loaded.columns[index].kind == "category"
            if attribute and is_categorical and needs_order(attribute):
                if not find_spec("pyarrow"):
                    raise DataError(
                        f"{self.name}, column {attribute.name!r}: reading the order of "
                        "its categories needs PyArrow: pip install pyarrow"
                    )
        return loaded
