"""Parsing and formatting of one value of a case."""

import ast
import json
import re
from collections.abc import Iterator
from typing import Any, cast

from treewright.compiler.evaluate.exact_json import JsonNumber, format_json, parse_json
from treewright.compiler.evaluate.module_runner import UNFETCHED
from treewright.compiler.ir.printing import format_scale_excess, format_type
from treewright.compiler.ir.types import Scalar, Type, TypeKind
from treewright.runtime.io.tabular.cell_format import CellFormat
from treewright.runtime.io.tabular.names import (
    format_name_hint,
    format_value_list,
    match_names,
)
from treewright.runtime.io.tabular.scalars import parse_scalar

RESULT_SEPARATOR = ";"  # between the results of a collecting table in one cell

_JSON_CELL_FORMAT = CellFormat(decimal_separator=".")
_LIST_ITEM_PATTERN = re.compile(
    r"""\s*+("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[^,;\n"'][^,;\n]*+)\s*+(?:,|\Z)"""
)


class FieldError(ValueError):
    """An error inside a record or a list. `path` is like `.children[2].born`."""

    def __init__(self, path: str, cause: object) -> None:
        super().__init__(str(cause))
        self.path = path + get_error_path(cause)


def get_error_path(error: object) -> str:
    return error.path if isinstance(error, FieldError) else ""


def format_case_cell(value_type: Type, value: Any) -> str:
    """Format `value` for `parse_case_cell`. A Python list holds several results."""
    if isinstance(value, list):
        return f"{RESULT_SEPARATOR} ".join(
            format_case_cell(value_type, item) for item in value
        )
    if value is None:
        return (
            ""
            if value_type.kind in ("string", "list") or "null" in value_type.choices
            else "null"
        )
    if isinstance(value, str):
        return value
    if _contains_records(value_type):
        return format_json(_convert_to_json(value_type, value))
    return value_type.format_literal(value)


def parse_case_cell(
    cell: str, cell_format: CellFormat, value_type: Type, is_lazy: bool = False
) -> object:
    """Parse `cell`, which may be null. Raise ValueError outside the type's domain."""
    is_text = value_type.kind == "string" or cell in value_type.choices
    if not cell or (not is_text and cell.lower() in ("null", "?")):
        if value_type.optional or is_lazy:
            return None if value_type.optional else UNFETCHED
        if not is_text and (cell or not value_type.item):
            raise ValueError("there is no value, and the input is not optional")
    value = parse_non_null_value(cell, cell_format, value_type)
    if not value_type.fields and value_type.to_ordinal(value) not in value_type.domain:
        raise ValueError(f"{cell} is outside {value_type.format_domain()}")
    if not value_type.fits_scale(value):
        raise ValueError(f"{cell} has {format_scale_excess(value_type)}")
    return value


def parse_non_null_value(
    cell: str, cell_format: CellFormat, value_type: Type
) -> Scalar:
    """Parse `cell` without checking the type's domain."""
    if _contains_records(value_type):
        return convert_json_value(parse_json(cell or "[]"), value_type)
    if value_type.item:
        return tuple(
            parse_case_cell(item, cell_format, value_type.item)
            for item in _iter_list_items(cell)
        )
    if not value_type.choices:
        return parse_scalar(cell, value_type.kind, cell_format)
    if (index := match_names([cell], value_type.choices)[0]) is None:
        raise ValueError(
            f"`{cell}` is not one of the choices: {format_value_list(value_type.choices)}"
        )
    return value_type.from_ordinal(index)


def _contains_records(value_type: Type) -> bool:
    return bool((value_type.item or value_type).fields)


def convert_json_value(value: Any, value_type: Type) -> Scalar:
    """Return the result of `parse_json` as a `value_type`, or raise ValueError.

    A number, date or time may be a JSON string. An object's other keys are ignored.
    """
    if value is None:
        if value_type.optional:
            return None
        raise ValueError("it is null, and not optional")
    if value_type.fields and isinstance(value, dict):
        if missing := [name for name, _ in value_type.fields if name not in value]:
            hint = format_name_hint(missing[0], list(value))
            raise FieldError(f".{missing[0]}", f"the key is missing; {hint}")
        return tuple(
            _convert_json_part(f".{name}", value[name], field_type)
            for name, field_type in value_type.fields
        )
    if value_type.item and isinstance(value, list):
        return tuple(
            _convert_json_part(f"[{index}]", item, value_type.item)
            for index, item in enumerate(value)
        )
    if value_type.kind == TypeKind.STRING:
        if type(value) is str:
            return value
    elif not (value_type.fields or value_type.item or isinstance(value, dict | list)):
        text = value if isinstance(value, str) else format_json(value)
        return cast(
            Scalar,
            parse_case_cell(text, _JSON_CELL_FORMAT, value_type.with_null(False)),
        )
    expected = format_type(value_type.with_null(False))
    raise ValueError(f"`{format_json(value)}` does not have the type {expected}")


def _convert_json_part(path: str, value: Any, value_type: Type) -> Scalar:
    try:
        return convert_json_value(value, value_type)
    except ValueError as error:
        raise FieldError(path, error) from None


def _convert_to_json(value_type: Type, value: Any) -> Any:
    if value is None or isinstance(value, bool | str):
        return value
    if value_type.fields:
        return {
            name: _convert_to_json(field_type, field)
            for (name, field_type), field in zip(value_type.fields, value, strict=True)
        }
    if value_type.item:
        return [_convert_to_json(value_type.item, item) for item in value]
    text = value_type.format_literal(value)
    is_number = value_type.numeric and not text.endswith("Infinity")
    return JsonNumber(text) if is_number else text


def _iter_list_items(cell: str) -> Iterator[str]:
    """Yield the items of a list, each unquoted or quoted as in JSON or Python."""
    is_bracketed = cell.startswith("[") and cell.endswith("]")
    content = (cell[1:-1] if is_bracketed else cell).strip()
    offset = 0
    syntax_error = ValueError(f'`{cell}` is not a list such as `a, b` or `["a", "b"]`')
    while offset < len(content):
        if not (match := _LIST_ITEM_PATTERN.match(content, offset)) or (
            cell[0] == "[" and not is_bracketed
        ):
            raise syntax_error
        item = match[1].rstrip()
        offset = match.end()
        if is_bracketed and item in ("null", "None", "nan"):
            raise ValueError(f"`{cell}` holds a null, which a list cannot")
        try:
            if item[0] == '"':
                item = json.loads(item, strict=False)
            elif item[0] == "'":
                item = ast.literal_eval(item)
        except SyntaxError, ValueError:
            raise syntax_error from None
        yield item
