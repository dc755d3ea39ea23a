"""A source for Weka's ARFF files, dense or sparse, with their declared types."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from itertools import islice

from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.cell_parsing import clean_cell
from treewright.runtime.io.tabular.convert import (
    check_declared_values,
    parse_distinct_values,
    to_categories,
    to_numbers,
)
from treewright.runtime.io.tabular.dates import expand_two_digit_year, to_naive_utc
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.quoting import quote_cell, unescape_backslashes
from treewright.runtime.io.tabular.source import LoadedColumns, RawColumn, ReadContext
from treewright.runtime.io.tabular.table import DictionaryColumn, Numbers
from treewright.runtime.io.tabular.text import BLOCK_CHARACTERS, TextSource

MAX_ATTRIBUTES = 100_000
MAX_SPARSE_CELLS = 100_000_000  # rows times attributes

# As in Weka, both commas and spaces separate tokens, and % starts a comment.
_TOKEN_PATTERN = re.compile(r"""%.*|[{}]|(['"])(?:\\.|(?!\1).)*+\1|[^\s,{}%'"]+|['"]""")
_NON_CSV_PATTERN = re.compile(r"""[ \t{}%'"]""")
# The strptime equivalents of the fields of Java's SimpleDateFormat.
_DATE_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "SSS": "%f"}
_DATE_LETTERS = dict(zip("yMdHhmsaEZX", "YmdHIMSpazz", strict=True))


class ArffSource(TextSource):
    """An ARFF file. Each data line is rewritten as one line of CSV."""

    def _read_header(
        self, expected_names: Sequence[str]
    ) -> tuple[Sequence[str], int, int]:
        # A date attribute's `values` holds its pattern, if it has one.
        self._declared_attributes: list[Attribute] = []
        self._sparse_defaults: list[str] = []  # for cells that a sparse row omits
        self._read_options = self._read_options | {"decimal": "."}
        while line := self._read_lines(0):
            keyword, *tokens = self._tokenize_line(line, self._next_line) or [
                "@relation"
            ]
            if keyword.lower() == "@data" and self._declared_attributes:
                names = [declared.name for declared in self._declared_attributes]
                return names, len(names), self._next_line + 1
            if keyword.lower() == "@attribute" and len(tokens) > 1:
                self._declare_attribute(*tokens)
            elif keyword.lower() != "@relation":
                break
            self._next_line += 1
        raise self._make_error(
            self._next_line, "expected `@attribute NAME TYPE`, and then `@data`"
        )

    def _declare_attribute(self, name: str, type_token: str, *tokens: str) -> None:
        if len(self._declared_attributes) == MAX_ATTRIBUTES:
            raise self._make_error(
                self._next_line, f"over {MAX_ATTRIBUTES:,} attributes"
            )
        name, *values = (clean_cell(_unquote_token(token)) for token in (name, *tokens))
        if type_token == "{" and len(tokens) > 1 and tokens[-1] == "}":
            attribute = Attribute(name, "string", "discrete", (*values[:-1],))
            sparse_default = quote_cell(values[0])
        elif type_token.lower() in ("numeric", "real", "integer"):
            attribute, sparse_default = Attribute(name, "double", "continuous"), "0"
        elif type_token.lower() == "string":
            attribute, sparse_default = Attribute(name, "string", "discrete"), ""
        elif type_token.lower() == "date":
            attribute, sparse_default = (
                Attribute(name, "date", "continuous", (*values,)),
                "",
            )
        else:
            message = f"the type of {name} must be numeric, string, date or {{a, b}}"
            raise self._make_error(self._next_line, message)
        self._declared_attributes.append(attribute)
        self._sparse_defaults.append(sparse_default)

    def load(self, selected_columns: Mapping[int, Attribute | None]) -> LoadedColumns:
        declared = {
            index: self._declared_attributes[index] for index in selected_columns
        }
        requested_numeric = {
            index: attribute
            for index, attribute in selected_columns.items()
            if attribute and declared[index].type == "double"
        }
        columns, _, context = loaded = super().load(declared | requested_numeric)
        for index, attribute in declared.items():
            if (
                not isinstance(column := columns[index].column, DictionaryColumn)
                or index in requested_numeric
            ):
                continue
            if attribute.type == "double":
                numbers = to_numbers(columns[index], attribute, context)
                assert isinstance(numbers, Numbers)
                kind = "double" if numbers.values.dtype.kind == "f" else "integer"
                columns[index] = RawColumn(kind, numbers)
            elif attribute.type == "date":
                columns[index] = RawColumn(
                    "objects", _parse_dates(column, attribute, context)
                )
            else:
                column = to_categories(columns[index], attribute, context)
                check_declared_values(column, attribute, context)
                columns[index] = RawColumn("category", column)
        return loaded

    def _iter_standard_csv(self) -> Iterator[str]:
        self._stream.seek(0)
        self._read_lines(0, self._first_data_line - 1)
        self._next_line = self._first_data_line
        sparse_row_count = 0
        yield ""  # there may be no rows
        while text := self._read_lines(BLOCK_CHARACTERS):
            if not _NON_CSV_PATTERN.search(text):
                yield text
                continue
            sparse_row_count += len(re.findall(r"(?m)^[ \t]*\{", text))
            if sparse_row_count * self.width > MAX_SPARSE_CELLS:
                message = f"the sparse rows stand for over {MAX_SPARSE_CELLS:,} cells"
                raise DataError(f"{self.name}: {message}")
            lines = enumerate(text.split("\n")[:-1], self._next_line)
            while batch := list(islice(lines, BLOCK_CHARACTERS // self.width + 1)):
                yield "".join(
                    f"{self._convert_line_to_csv(line, line_number)}\n"
                    for line_number, line in batch
                )

    def _convert_line_to_csv(self, line: str, line_number: int) -> str:
        tokens = self._tokenize_line(line, line_number)
        if tokens[-3:] == ["{", "1", "}"] and len(tokens) > 3:
            del tokens[-3:]
        if "{" in tokens[1:]:
            message = "a weight in braces is not read; make it a column, for --weights"
            raise self._make_error(line_number, message)
        cells = [
            quote_cell(_unquote_token(token)) if token[0] in "'\"" else token
            for token in tokens
        ]
        if tokens[:1] != ["{"]:
            return ",".join(cells)
        indices = [int(token) if token.isdecimal() else -1 for token in tokens[1:-1:2]]
        if (
            tokens[-1] != "}"
            or len(tokens) % 2
            or sorted({-1, *indices, self.width}) != [-1, *indices, self.width]
        ):
            message = (
                "expected {INDEX VALUE, ...}, with indices rising from 0 to "
                f"{self.width - 1}"
            )
            raise self._make_error(line_number, message)
        row = self._sparse_defaults.copy()
        for index, cell in zip(indices, cells[2:-1:2], strict=True):
            row[index] = cell
        if "" in row:
            name = self._declared_attributes[row.index("")].name
            raise self._make_error(
                line_number, f"{name!r} has no zero, so it cannot be left out"
            )
        return ",".join(row)

    def _tokenize_line(self, line: str, line_number: int) -> list[str]:
        tokens = [
            match[0] for match in _TOKEN_PATTERN.finditer(line) if match[0][0] != "%"
        ]
        if "'" in tokens or '"' in tokens:
            raise self._make_error(line_number, "a quoted value does not end")
        return tokens

    def _make_error(self, line: int, message: str) -> DataError:
        return DataError(f"{self.name}, line {line}: {message}")


def _unquote_token(token: str) -> str:
    return unescape_backslashes(token[1:-1]) if token[0] in "'\"" else token


def _parse_dates(
    column: DictionaryColumn, declared: Attribute, context: ReadContext
) -> DictionaryColumn:
    name = declared.name

    def translate_field(match: re.Match[str]) -> str:
        field, letter = match[0], match[1]
        if letter is None:
            return field.strip("'").replace("%", "%%")
        if field not in _DATE_FIELDS and letter not in _DATE_LETTERS:
            raise DataError(
                f"the dates of {name!r} have the field {field!r}, which is not read"
            )
        return _DATE_FIELDS.get(field) or f"%{_DATE_LETTERS[letter]}"

    java_pattern = (
        str(declared.values[0]) if declared.values else "yyyy-MM-dd'T'HH:mm:ss"
    )
    pattern = re.sub(r"'[^']*'|%|([A-Za-z])\1*", translate_field, java_pattern)

    def parse(text: str) -> date:
        try:
            timestamp = datetime.strptime(text, pattern)
        except re.error as error:  # the pattern repeats a field
            raise ValueError(text) from error
        if "%y" in pattern:
            first_year = context.read_options.get("first_year")
            timestamp = timestamp.replace(
                year=expand_two_digit_year(timestamp.year % 100, first_year, text)
            )
        return (
            to_naive_utc(timestamp) if re.search("%[HI]", pattern) else timestamp.date()
        )

    return column._replace(
        values=parse_distinct_values(column, parse, name, "date", context)
    )
