"""What scoring and training ask of a Dask frame."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import dask.dataframe as dd
import pandas as pd
from dask.dataframe.utils import pyarrow_strings_enabled
from dask.delayed import delayed
from pandas.api.types import infer_dtype

from treewright.runtime.errors import DataError

# These steps choose rows or columns, and leave every cell as it is.
_SELECTIONS = {"Projection", "Filter", "DropnaFrame", "Partitions", "Repartition"}


def restore_object_columns(frame: Any) -> Any:
    """The frame, with the Python objects that `from_pandas` made strings put back."""
    if not isinstance(frame, dd.DataFrame):
        raise DataError(
            f"expected a Dask data frame, not a Dask {type(frame).__name__};"
            " dask.dataframe.from_dask_array makes one from an array"
        )
    for name, dtype in frame.dtypes.items():
        original = (
            find_original_column(frame, name)
            if is_converted_string_dtype(dtype)
            else None
        )
        if original is not None and infer_dtype(original) not in ("string", "empty"):
            objects = original.dropna()
            by_text = dict(zip(objects.astype(dtype), objects, strict=True))
            frame = map_column_values(frame, name, by_text)
    return frame


def map_column_values(frame: Any, name: Any, objects: Mapping[Any, Any]) -> Any:
    """The frame, with each cell of one column replaced by its object, or by None."""
    frame, shared = frame.copy(), delayed(objects, traverse=False)
    empty = frame[name]._meta.astype(object)
    frame[name] = frame[name].map_partitions(_look_up_objects, shared, meta=empty)
    return frame


def is_converted_string_dtype(dtype: Any) -> bool:
    """Whether this is the type that Dask gives to any column of Python objects."""
    return pyarrow_strings_enabled() and bool(dtype == pd.StringDtype("pyarrow"))


def find_original_column(frame: Any, name: Any) -> Any:
    """The pandas column that the frame's cells come from, or None if that is not known."""
    step = frame[name].expr.simplify()
    while type(step).__name__ in _SELECTIONS:
        step = step.frame
    return step.frame._data[name] if type(step).__name__ == "FromPandas" else None


def _look_up_objects(cells: Any, objects: Mapping[Any, Any]) -> Any:
    return pd.Series(list(map(objects.get, cells.tolist())), cells.index, dtype=object)


@contextmanager
def annotate_partition_errors(partition_index: int) -> Iterator[None]:
    """Add the partition to a DataError, whose row number counts within it."""
    try:
        yield
    except DataError as error:
        raise DataError(f"partition {partition_index} of {error}") from error
