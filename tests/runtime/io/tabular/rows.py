"""Conversion of a loaded `Table` to plain lists, for comparison in tests."""

from treewright.runtime.io.tabular.table import DictionaryColumn
from treewright.runtime.io.tabular.value_types import from_number


def describe_columns(table):
    return [
        (attribute.name, attribute.type, attribute.role) for attribute in table.metadata
    ]


def to_column_lists(table):
    pairs = zip(table.metadata, table.columns, strict=True)
    return {
        attribute.name: _to_list(attribute, column)
        for attribute, column in pairs
        if column is not None
    }


def _to_list(attribute, column):
    if isinstance(column, DictionaryColumn):
        return [None if code < 0 else column.values[code] for code in column.codes]
    missing_mask = column.values != column.values
    if column.missing_mask is not None:
        missing_mask |= column.missing_mask
    return [
        None if is_missing else from_number(attribute.type, number)
        for number, is_missing in zip(column.values.tolist(), missing_mask, strict=True)
    ]
