"""Accumulation of a text file's columns, block by block.

A column's meaning is defined by its text. Storing it as numbers is a fast path, used
only while every cell is a plain, unambiguous number.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from treewright.runtime.io.tabular import cell_parsing
from treewright.runtime.io.tabular.arrays import mask_rows
from treewright.runtime.io.tabular.blocks import Block
from treewright.runtime.io.tabular.cell_format import is_amount, parse_unknown_numbers
from treewright.runtime.io.tabular.convert import is_stored_as_numbers, to_numbers
from treewright.runtime.io.tabular.inference import infer_attribute
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.polars_frames import read_series
from treewright.runtime.io.tabular.source import RawColumn, ReadContext, remap_codes
from treewright.runtime.io.tabular.table import DictionaryColumn, Numbers
from treewright.runtime.io.tabular.value_types import NUMBER_TYPES

_EARLY_CHECK_THRESHOLD = 10_000


class TextColumn:
    """The chunks of one column, and the Polars dtype with which to parse the next."""

    def __init__(
        self, name: str, attribute: Attribute | None, context: ReadContext
    ) -> None:
        self.attribute = attribute
        self.decimal_separator = context.read_options.get("decimal")
        may_be_numeric = attribute is None or _is_numeric_attribute(attribute)
        self.type: type[pl.DataType] = pl.Int64 if may_be_numeric else pl.String
        self.chunks: list[Any] = []
        # Set if the column turns out to be text after numeric chunks were stored.
        self.needs_reread = False
        self._name = name
        self._needs_early_check = may_be_numeric

    def add_chunk(self, cells: pl.Series, separator: str, context: ReadContext) -> None:
        if self.type != pl.String and cells.dtype == pl.String:
            cells = self._try_cast_to_numbers(cells, separator)
        chunk = read_series(cells).column
        if isinstance(chunk, Numbers):
            self.chunks.append(_downcast_integers(chunk))
            return
        self.type = pl.String
        self.needs_reread = bool(self.chunks) and isinstance(self.chunks[0], Numbers)
        self.chunks.append(chunk)
        if self._needs_early_check and len(chunk.values) > _EARLY_CHECK_THRESHOLD:
            self._reject_non_numeric_cells(chunk, context)

    def _try_cast_to_numbers(self, cells: pl.Series, separator: str) -> pl.Series:
        texts = cells.str.strip_chars(" \t")
        texts = texts.set(
            texts.is_in(cell_parsing.MISSING_MARKERS).fill_null(False), None
        )
        with suppress(pl.exceptions.PolarsError):
            return texts.cast(pl.Int64)
        fractional_texts = texts.filter(texts.str.contains("[.,]"))
        if self.type == pl.Int64 and fractional_texts.is_empty():
            return cells  # text, or integers that a float would round
        self.decimal_separator = (
            self.decimal_separator
            or cell_parsing.detect_decimal_separator(fractional_texts.head(1000))
        )
        other_separator = "." if self.decimal_separator == "," else ","
        if (
            self.decimal_separator or separator == ","
        ) and not fractional_texts.str.contains(f"[{other_separator}]").any():
            with suppress(pl.exceptions.PolarsError):
                cells = texts.str.replace(",", ".", literal=True).cast(pl.Float64)
                self.type = pl.Float64
        return cells

    def _reject_non_numeric_cells(
        self, chunk: DictionaryColumn, context: ReadContext
    ) -> None:
        """Report text in a numeric column before millions of strings are stored."""
        self._needs_early_check = False
        attribute = self.attribute or infer_attribute(
            self._name, RawColumn("text", chunk), None, context
        )
        if _is_numeric_attribute(attribute):
            non_numeric_values = [
                None if is_amount(str(value).strip()) else value
                for value in chunk.values
            ]
            to_numbers(
                RawColumn("text", chunk._replace(values=non_numeric_values)),
                attribute,
                context,
            )

    def concatenate_chunks(self, context: ReadContext) -> RawColumn:
        chunks, self.chunks = self.chunks, []
        if self.type == pl.String:
            code_by_value: dict[Any, int] = {}
            codes = [
                remap_codes(
                    codes,
                    [
                        code_by_value.setdefault(value, len(code_by_value))
                        for value in values
                    ],
                )
                for codes, values in chunks
            ]
            return RawColumn(
                "text", DictionaryColumn(np.concatenate(codes), list(code_by_value))
            )
        values = np.concatenate([chunk.values for chunk in chunks])
        missing_mask = np.concatenate([chunk.get_missing_mask() for chunk in chunks])
        for number in parse_unknown_numbers(context.read_options):
            missing_mask |= values == number
        if missing_mask.all():
            return RawColumn(
                "text", DictionaryColumn(np.full(len(values), -1, np.int8), [])
            )
        kind = "integer" if self.type == pl.Int64 else "double"
        return mask_rows(RawColumn(kind, Numbers(values)), missing_mask)


def parse_block(
    block: Block, columns: dict[int, TextColumn], unknown_texts: Sequence[str]
) -> dict[int, pl.Series]:
    """Parse `columns` of `block`: as numbers where that is safe, otherwise as text."""
    if any(
        column.attribute is None and column.type != pl.String
        for column in columns.values()
    ):
        for index in block.find_columns_with_leading_zeros().intersection(columns):
            if columns[index].attribute is None:
                columns[index].type = pl.String
    types = {
        index: column.type if column.chunks else pl.String
        for index, column in columns.items()
    }
    comma_columns = {
        index
        for index, column in columns.items()
        if column.type == pl.Float64 and column.decimal_separator == ","
    }
    if comma_columns:  # Polars then accepts either separator in every column
        mixed_columns = (block.find_columns_containing(".") & comma_columns) | (
            block.find_columns_containing(",") - comma_columns
        )
        types |= dict.fromkeys(mixed_columns.intersection(types), pl.String)
    null_values = [
        padding + text for text in ("?", *unknown_texts) for padding in ("", " ")
    ]
    try:
        return block.parse_columns(types, null_values, bool(comma_columns))
    except pl.exceptions.PolarsError:
        return block.parse_columns(dict.fromkeys(types, pl.String), null_values, False)


def _is_numeric_attribute(attribute: Attribute) -> bool:
    return attribute.type in NUMBER_TYPES and is_stored_as_numbers(attribute)


def _downcast_integers(numbers: Numbers) -> Numbers:
    values = numbers.values
    if values.dtype.kind == "i":
        signed_bound = min(int(values.min(initial=0)), -int(values.max(initial=0)) - 1)
        values = values.astype(np.min_scalar_type(signed_bound))
    return Numbers(values, numbers.missing_mask)
