"""The protocol of all data sources, and their columns before type conversion."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.cell_format import PointEvidence
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.options import ReadOptions
from treewright.runtime.io.tabular.table import Column

CATEGORY_KINDS = ("category", "ordered")


class RawColumn(NamedTuple):
    """A column in its source's representation.

    For `Numbers`, `kind` is the type's name. For a `DictionaryColumn` it is "text" if
    the type must be inferred from strings, "objects" for Python objects, "category" if
    the source declares the column discrete, and "ordered" for a categorical whose
    `values` are in ascending order.
    """

    kind: str
    column: Column


class ReadContext(NamedTuple):
    """The options for parsing a source's cells, and formatters of their locations."""

    format_location: Callable[[int], str]
    read_options: ReadOptions
    point_evidence: PointEvidence = "usual"
    # Takes a row index and a column name. Only a workbook has cell references.
    format_cell_location: Callable[[int, str], str] | None = None

    def make_error(self, row: int, name: str, message: str) -> DataError:
        location = (
            self.format_cell_location(row, name)
            if self.format_cell_location
            else self.format_location(row)
        )
        return DataError(f"{location}, column {name!r}: {message}")


class LoadedColumns(NamedTuple):
    columns: dict[int, RawColumn]
    row_count: int
    context: ReadContext


class Source(Protocol):
    name: str  # for messages; never holds credentials
    names: Sequence[str] | None  # None if columns go by position
    width: int

    def load(self, selected_columns: Mapping[int, Attribute | None]) -> LoadedColumns:
        """Read `selected_columns`, which maps a column index to its attribute or None."""


def remap_codes(codes: NDArray[Any], new_codes: Iterable[int]) -> NDArray[Any]:
    """Replace code i with `new_codes[i]`, in the narrowest dtype. -1 is preserved."""
    lookup = [*new_codes, -1]
    dtype = np.min_scalar_type(-max(lookup) - 2)
    return np.array(lookup, dtype).take(codes)
