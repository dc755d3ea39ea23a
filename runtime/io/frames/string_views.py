"""Reads a Polars string column in place, as Arrow's 16-byte string views.

Polars exposes the views only through the Arrow C stream interface, which this module
alone reads with ctypes. With Polars 2.2, applying a table of one short string input and
one int takes 17 ns of CPU a row this way, and 63 ns by casting to an Enum.

The structures are Arrow's stable ABI, but exporting strings as views is Polars' choice.
So the format is checked, and pyproject.toml bounds Polars' major version.
"""

import ctypes
from collections.abc import Iterator
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_int64, c_void_p

import numpy as np
import polars as pl
from numpy.typing import NDArray

MAX_INLINE_BYTES = 12  # a view stores a string of up to this length inline

_Release = CFUNCTYPE(None, c_void_p)
_Get = CFUNCTYPE(c_int, c_void_p, c_void_p)
_get_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Schema(ctypes.Structure):
    _fields_ = (
        *[(name, c_char_p) for name in ("format", "name", "metadata")],
        *[(name, c_int64) for name in ("flags", "n_children")],
        *[(name, c_void_p) for name in ("children", "dictionary")],
        ("release", _Release),
        ("private_data", c_void_p),
    )


class _Array(ctypes.Structure):
    _fields_ = (
        *[(name, c_int64) for name in ("length", "null_count", "offset")],
        *[(name, c_int64) for name in ("n_buffers", "n_children")],
        ("buffers", POINTER(POINTER(ctypes.c_uint64))),
        *[(name, c_void_p) for name in ("children", "dictionary")],
        ("release", _Release),
        ("private_data", c_void_p),
    )


class _Stream(ctypes.Structure):
    _fields_ = (("get_schema", _Get), ("get_next", _Get))


def encode_string_view(text: str) -> tuple[int, int]:
    """Return the two 64-bit words of the view of `text`, which must fit inline."""
    data = text.encode()
    view = np.frombuffer(
        np.int32(len(data)).tobytes() + data.ljust(MAX_INLINE_BYTES, b"\0"), np.uint64
    )
    return int(view[0]), int(view[1])


def iter_string_views(strings: pl.Series) -> Iterator[NDArray[np.uint64]]:
    """Yield two 64-bit words for each string, chunk by chunk.

    Each array is valid only until the iterator advances.
    """
    capsule = strings.__arrow_c_stream__()
    stream = _Stream.from_address(_get_capsule_pointer(capsule, b"arrow_array_stream"))
    schema, array = _Schema(), _Array()
    error_code = stream.get_schema(byref(stream), byref(schema))
    if error_code or schema.format != b"vu":
        raise RuntimeError(f"Polars {pl.__version__} does not export string views")
    schema.release(byref(schema))
    while not (error_code := stream.get_next(byref(stream), byref(array))):
        if not array.release:
            return
        try:
            if array.length:
                end = 2 * (array.offset + array.length)
                words = np.ctypeslib.as_array(array.buffers[1], (end,))
                yield words[2 * array.offset :]
        finally:
            array.release(byref(array))
    raise OSError(error_code, "Polars could not export a column")
