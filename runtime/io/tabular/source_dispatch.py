"""Selection of the `Source` for a `data` argument."""

import os
from collections.abc import Mapping, Sequence, Set, Sized
from contextlib import ExitStack
from typing import Any

import numpy as np

from treewright.runtime.errors import DataError
from treewright.runtime.io.dask_collections import is_lazy
from treewright.runtime.io.optional_libraries import is_instance_of
from treewright.runtime.io.tabular import arrays
from treewright.runtime.io.tabular.databases import is_url
from treewright.runtime.io.tabular.options import (
    Data,
    Location,
    ReadOptions,
    validate_read_options,
)
from treewright.runtime.io.tabular.source import RawColumn, Source


def open_source(
    data: Data,
    expected_names: Sequence[str],
    read_options: ReadOptions,
    exit_stack: ExitStack,
    is_scoring: bool = False,
) -> Source:
    """Open `data`. `exit_stack` closes any file or connection.

    `expected_names` help to detect a header. With `is_scoring`, rows of empty cells are
    kept.
    """
    if read_options:
        validate_read_options(read_options)
    if isinstance(data, np.ndarray):
        return arrays.open_numpy_array(data, read_options)
    if isinstance(data, str | os.PathLike):
        return _open_location(
            data, expected_names, read_options, exit_stack, is_scoring
        )
    if is_instance_of(data, "pandas", "DataFrame"):
        from treewright.runtime.io.tabular.pandas_frames import open_pandas_frame

        return open_pandas_frame(data, read_options)
    if is_instance_of(data, "pandas", "Series"):  # a row, as `frame.iloc[i]` gives it
        return _open_mapping(
            dict(zip(data.index, data.array, strict=True)), read_options
        )
    if isinstance(data, Mapping):
        return _open_mapping(data, read_options)
    if isinstance(data, list | tuple):
        return arrays.open_row_list(data, read_options)
    if is_lazy(data):
        raise DataError("this is a Dask collection: call .compute() on it first")
    if is_instance_of(data, "pyarrow", "Table", "RecordBatch", "RecordBatchReader"):
        from treewright.runtime.io.tabular.arrow_tables import open_arrow_table

        return open_arrow_table(data, read_options)
    if is_instance_of(data, "polars", "LazyFrame") or hasattr(
        data, "__arrow_c_stream__"
    ):
        from treewright.runtime.io.tabular.polars_frames import open_polars_frame

        return open_polars_frame(data, read_options)
    raise DataError(
        f"cannot read rows from a {type(data).__name__}: give a path, a database URL, "
        "a data frame, an array, a dict of columns or a list of rows"
    )


def read_column(values: Any) -> RawColumn:
    """Convert a series, a one-dimensional array or a list to a `RawColumn`."""
    if is_instance_of(values, "pandas", "Series"):
        values = values.array
    if type(values).__module__.startswith("pandas"):
        from treewright.runtime.io.tabular.pandas_frames import read_pandas_array

        return read_pandas_array(values)
    if is_instance_of(values, "pyarrow", "Array", "ChunkedArray"):
        from treewright.runtime.io.tabular.arrow_tables import read_arrow_array

        return read_arrow_array(values)
    if hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        from treewright.runtime.io.tabular.polars_frames import read_series

        return read_series(values)
    if isinstance(values, np.ndarray):
        if values.ndim != 1:
            raise TypeError(f"found an array of {values.ndim} dimensions")
        return arrays.read_array(values)
    if isinstance(values, Mapping | Set):
        raise TypeError(f"found a {type(values).__name__} in place of a list")
    return arrays.read_objects(list(values))


def _open_mapping(data: Mapping[Any, Any], read_options: ReadOptions) -> Source:
    """Open a mapping from names to columns, or to the values of one row."""
    columns = list(data.values())
    if not all(map(_is_column, columns)):
        columns = [[value] for value in columns]
    lengths = sorted({len(column) for column in columns}) or [1]
    if len(lengths) > 1:
        raise DataError(f"the columns differ in length: {lengths[0]} to {lengths[-1]}")
    return arrays.MemorySource(
        "the dict",
        list(map(str, data)),
        (lengths[0], len(columns)),
        lambda index: read_column(columns[index]),
        read_options,
    )


def _is_column(values: object) -> bool:
    if isinstance(values, str) or getattr(values, "ndim", 1) == 0:
        return False
    return isinstance(values, Sized)


def _open_location(
    location: Location,
    expected_names: Sequence[str],
    read_options: ReadOptions,
    exit_stack: ExitStack,
    is_scoring: bool,
) -> Source:
    magic_bytes = _read_magic_bytes(location)
    if is_url(location) or magic_bytes.startswith(b"SQLite format 3"):
        from treewright.runtime.io.tabular.database_rows import DatabaseSource

        return DatabaseSource(location, read_options, exit_stack)
    if read_options.get("table") or read_options.get("query"):
        raise DataError(f"{location}: a table or a query needs a database, not a file")
    if magic_bytes.startswith(b"PAR1"):
        from treewright.runtime.io.tabular.parquet import open_parquet

        return open_parquet(location, read_options)
    from treewright.runtime.io.tabular import streams

    if streams.is_workbook(location):
        from treewright.runtime.io.tabular.workbook_source import WorkbookSource

        return WorkbookSource(location, expected_names, read_options, is_scoring)
    from treewright.runtime.io.tabular.arff import ArffSource
    from treewright.runtime.io.tabular.text import TextSource

    stream = exit_stack.enter_context(
        streams.open_text(location, read_options.get("encoding"))
    )
    is_arff = streams.strip_compression_suffix(location).suffix.lower() == ".arff"
    source_class = (
        ArffSource
        if is_arff or magic_bytes.lower().startswith(b"@relation")
        else TextSource
    )
    return source_class(stream, location, expected_names, read_options, is_scoring)


def _read_magic_bytes(path: Location) -> bytes:
    """Return a regular file's first bytes, or none for a pipe, which cannot be reread."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return b""
    with open(path, "rb") as file:
        return file.read(16)
