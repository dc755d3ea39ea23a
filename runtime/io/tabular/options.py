"""Read options: properties of a source that its content does not determine."""

import os
from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from treewright.runtime.errors import DataError

# A path or database URL, a pandas or Polars frame, an array, a mapping from names to
# columns, or a list of rows. Naming those types here would import their libraries.
type Data = Any
type Location = str | os.PathLike[str]


class ReadOptions(TypedDict, total=False):
    """Options for reading rows. An omitted option is detected from the source."""

    encoding: str | None
    separator: str | None
    quote: Literal['"', "'"] | None
    decimal: Literal[".", ","] | None
    dates: Literal["day-first", "month-first"] | None
    first_year: int | None  # the start of the 100-year window for two-digit years
    header: bool | None
    unknown: str | Sequence[str] | None  # more missing-value markers, such as "NA"
    sheet: str | None
    table: str | None
    query: str | None
    skip_unlabelled: bool | None  # skip rows with no class instead of raising
    strict: bool | None  # raise at a category that was not in the training data


_OPTION_CHOICES = {
    "quote": ('"', "'"),
    "decimal": (".", ","),
    "dates": ("day-first", "month-first"),
} | dict.fromkeys(("header", "skip_unlabelled", "strict"), (True, False))


def get_unknown_texts(read_options: ReadOptions) -> Sequence[str]:
    """Return the missing-value markers that the `unknown` option names."""
    unknown = read_options.get("unknown") or ()
    return (unknown,) if isinstance(unknown, str) else unknown


def validate_read_options(read_options: ReadOptions) -> None:
    """Raise TypeError for an unknown option, and DataError for an invalid value."""
    for option, value in read_options.items():
        if option not in ReadOptions.__annotations__:
            raise TypeError(f"unexpected keyword argument {option!r}")
        if option in _OPTION_CHOICES:
            is_valid = value in _OPTION_CHOICES[option]
            expected = " or ".join(map(repr, _OPTION_CHOICES[option]))
        elif option == "first_year":
            is_valid = value in range(1000, 9901)
            expected = "a year, such as 1930"
        elif option == "unknown":
            texts = value if isinstance(value, list | tuple | set) else [value]
            is_valid = all(isinstance(text, str) for text in texts)
            expected = "a string or a list of strings"
        else:
            is_valid = isinstance(value, str)
            expected = "a string"
        if value is not None and not is_valid:
            raise DataError(f"{option} must be {expected}, not {value!r}")
