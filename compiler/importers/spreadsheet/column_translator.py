"""Translates one column of a sheet to syntax nodes, given its declared type.

Literal cells are parsed in the notation of spreadsheets. A cell that computes is already
in the spec's language, and is returned as text for the spec's parser.
"""

import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal

from treewright.compiler.importers.drafts import nodes
from treewright.compiler.importers.drafts.cells import (
    MATCH_ALL,
    Cell,
    UnsupportedError,
    Value,
    quote_text,
)
from treewright.compiler.importers.drafts.declarations import CellBuilder
from treewright.compiler.importers.drafts.draft import Column
from treewright.compiler.importers.spreadsheet import columns, values
from treewright.compiler.importers.spreadsheet.columns import ErrorLocator
from treewright.compiler.importers.spreadsheet.conditions import (
    BLANK_TEXTS,
    ELSE_PATTERN,
    QUOTE_TEXT_HINT,
    QUOTED_PATTERN,
    is_keyword,
    reject_ambiguous_word,
)
from treewright.compiler.importers.spreadsheet.header import SheetColumn
from treewright.compiler.ir.types import TEXT_KINDS, TYPES, Type, TypeKind
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import NO_SPAN
from treewright.compiler.syntax.node_builder import MAX_NUMBER_LENGTH
from treewright.runtime.io.tabular.grid import Grid
from treewright.runtime.io.tabular.names import match_names

type TranslatedCell = syntax.Cell | str  # a `str` is an expression as the user wrote it

_ASCII_SYMBOLS = str.maketrans(
    {"≤": "<=", "≥": ">=", "≠": "!=", "\u2212": "-", "\xd7": "*", "“": '"', "”": '"'}
)
_STRING_LITERAL = re.compile(r'"(?:[^"\\\n]|\\.)*+"')
_IDENTIFIER = re.compile(r"(?<![\w.])[^\W\d]\w*+(?!\()")
_KEYWORDS = frozenset(
    ("if", "else", "and", "or", "not", "in", "null", "true", "false")
) | {"starts", "ends", "with", "contains"}
_MATCH_OPERATOR = re.compile(r"^(not ?\( ?)?((starts|ends) with|contains)\b(?=.)", re.I)
_STRING_OPERATOR = re.compile(r"[<>+(]|[=!]=|\b(if|in|with|contains)\b")
_OPERATION_ON_LITERAL = re.compile(r'"" ?(\+|if )|\+ ?""')
_ARITHMETIC = re.compile(r"\w\(|\*| or |\d_\d")
# Outside of quotes, these would end the cell or the row, or make it a ruler.
_DELIMITER = re.compile(r'[|#"]|^[\s:-]*$')


class ColumnTranslator:
    """`variable_types` has every name that a cell may use; a constant's type is None."""

    def __init__(
        self,
        column: SheetColumn,
        value_type: Type,
        variable_types: Mapping[str, Type | None],
        grid: Grid,
    ) -> None:
        self.column = column
        self.value_type = value_type
        self.variable_types = variable_types
        self.grid = grid
        self.choices = dict.fromkeys(value_type.choices)
        column.type = TypeKind.STRING if value_type.choices else value_type.kind
        draft = Column(column.label, column.label, column.type, Cell((*self.choices,)))
        self.builder = CellBuilder(draft, {*variable_types, *_KEYWORDS})
        # The cells that are no single literal or condition, by their text.
        self.expressions: dict[str, TranslatedCell] = {}

    def translate_conditions(
        self, inputs: Sequence[SheetColumn], locate_errors: ErrorLocator
    ) -> list[TranslatedCell]:
        column = self.column
        parser = columns.ConditionParser(column, self.grid, self.choices)
        parse_condition = functools.partial(self._parse_condition, parser)

        def parse_cell(text: str) -> Cell:
            if text not in parser.texts:
                return MATCH_ALL
            cell = self._parse_unless_expression(text, parse_condition, MATCH_ALL)
            _reject_long_numbers(cell.iter_values(), text)
            return cell

        cells = columns.parse_column_cells(column, parse_cell, MATCH_ALL, locate_errors)
        else_text = next(filter(ELSE_PATTERN.fullmatch, column.texts), None)
        if else_text and self.expressions:
            with locate_errors(column, column.texts.index(else_text)):
                raise UnsupportedError(
                    f"{quote_text(else_text)} cannot stand among cells that compute; "
                    "write the condition"
                )
        else:
            columns.resolve_else_cells(column, inputs, cells, locate_errors)
        return self._build_cells(cells, self.builder.build_condition)

    def _parse_condition(self, parser: columns.ConditionParser, text: str) -> Cell:
        items = [item.strip() for item in text.split(",")]
        is_choice_list = len(items) > 1 and self._are_choices(items)
        if text in self.choices and not is_choice_list:
            return Cell((text,))
        cell = parser.parse_condition(text)
        if self.column.type != TypeKind.STRING:
            return cell
        if not self.choices:
            unquoted_text = QUOTED_PATTERN.sub("", text)
            for word in map(str, cell.iter_values()):
                if word.strip("()").isalpha() and word in unquoted_text:
                    reject_ambiguous_word(word, (), is_closed=False)
        tests = (self._resolve_choice(value, text) for value in cell.iter_values())
        return cell._replace(tests=tuple(tests))

    def translate_results(self, locate_errors: ErrorLocator) -> list[TranslatedCell]:
        parser = columns.ResultParser(self.column, self.grid)

        def parse_result(text: str) -> Value:
            if text in self.choices:
                return text
            alternatives = text.split(" or ")
            if len(alternatives) > 1 and self._are_choices(alternatives):
                offered = tuple(map(self.builder.build_value, alternatives))
                self.expressions[text] = syntax.Cell("or", offered, NO_SPAN)
            return self._resolve_choice(parser.parse_result(text), text)

        def parse_cell(text: str) -> Value:
            if text not in BLANK_TEXTS or text in self.choices:
                value = self._parse_unless_expression(text, parse_result, None)
                _reject_long_numbers([value], text)
                return value
            if not self.value_type.optional:
                raise UnsupportedError(
                    "this cell is empty; fill it in, or make its output `optional`"
                )
            return None

        results = columns.parse_column_cells(
            self.column, parse_cell, None, locate_errors
        )
        return self._build_cells(
            results, lambda value: nodes.make_cell(self.builder.build_value(value))
        )

    def _build_cells[Parsed](
        self, cells: Sequence[Parsed], build: Callable[[Parsed], syntax.Cell]
    ) -> list[TranslatedCell]:
        """Build each distinct text once. Equal values, as 1 and 1.0, may differ in it."""
        translated = dict(self.expressions)
        for text, cell in zip(self.column.texts, cells, strict=True):
            if text not in translated:
                translated[text] = build(cell)
        return [translated[text] for text in self.column.texts]

    def _are_choices(self, words: Iterable[str]) -> bool:
        return all(word in self.choices for word in words)

    def reject_keyword_choices(self, locate_errors: ErrorLocator) -> None:
        """Report a choice such as `all`, which in a sheet is also a wildcard."""
        folded_choices = {choice.casefold() for choice in self.choices if choice}

        def check_cell(text: str) -> None:
            is_default = text == self.column.texts[-1] and text.lower() == "default"
            if (is_keyword(text) or is_default) and text.casefold() in folded_choices:
                raise UnsupportedError(
                    f"{quote_text(text)} may be that choice or a condition; put the "
                    "choice in quotes, or leave the cell empty to match anything"
                )

        columns.parse_column_cells(self.column, check_cell, None, locate_errors)

    def _resolve_choice(self, value: Value, text: str) -> Value:
        """Return `value` in its choice's letter case. Raise if it may be a variable."""
        if not isinstance(value, str) or value in self.choices:
            return value
        variable_type = self.variable_types.get(value)
        if variable_type and variable_type.kind in TEXT_KINDS:
            if value not in (quoted[1:-1] for quoted in QUOTED_PATTERN.findall(text)):
                is_output = self.column.role == "output"
                reference = f"({value})" if is_output else f"== {value}"
                raise UnsupportedError(
                    f"{quote_text(value)} may be text or a name; write "
                    f"{quote_text(reference)} for the name, or {QUOTE_TEXT_HINT}"
                )
        (index,) = match_names([value], self.value_type.choices)
        return value if index is None else self.value_type.choices[index]

    def _parse_unless_expression[Parsed](
        self, text: str, parse: Callable[[str], Parsed], placeholder: Parsed
    ) -> Parsed:
        """Return `parse(text)`, or add `text` to `expressions` and return `placeholder`."""
        values.reject_unevaluated_formula(text, self.grid)
        source = text.translate(_ASCII_SYMBOLS).replace("\n", " ")
        skeleton = _STRING_LITERAL.sub('""', source)
        identifiers = set(_IDENTIFIER.findall(skeleton))
        has_variables = any(
            name in self.variable_types or name.lower() in self.variable_types
            for name in identifiers
        )
        if self.column.type == TypeKind.STRING:
            if text in self.choices or not self._is_string_expression(
                skeleton, identifiers, has_variables
            ):
                return parse(text)
        elif self.column.type in TYPES:
            try:
                return parse(text)
            except UnsupportedError:
                has_units = self.column.type == TypeKind.DURATION and ":" not in text
                if not (has_variables or has_units or _ARITHMETIC.search(skeleton)):
                    raise
        if delimiter := _DELIMITER.search(_STRING_LITERAL.sub("_", source)):
            raise UnsupportedError(
                f"did not expect {quote_text(delimiter[0])} in {quote_text(text)}"
            )
        self.expressions[text] = _MATCH_OPERATOR.sub(lambda m: m[0].lower(), source)
        return placeholder

    def _is_string_expression(
        self, skeleton: str, identifiers: set[str], has_variables: bool
    ) -> bool:
        """Return whether a cell computes. `skeleton` is its text with empty literals."""
        if self.column.role == "input" and (match := _MATCH_OPERATOR.match(skeleton)):
            if '"' in skeleton or has_variables:
                return True
            operand = skeleton[match.end() :].strip(" )")
            raise UnsupportedError(
                f"{quote_text(skeleton)} may be a value or a condition; write "
                f'`{match[2].lower()} "{operand}"` for the condition, or {QUOTE_TEXT_HINT}'
            )
        if _OPERATION_ON_LITERAL.search(skeleton):
            return True
        are_all_declared = all(
            name in self.variable_types or name in self.choices
            for name in identifiers - _KEYWORDS
        )
        is_conditional = {"if", "else"} <= identifiers
        has_operator = _STRING_OPERATOR.search(skeleton) is not None
        return has_variables and (is_conditional or (are_all_declared and has_operator))


def _reject_long_numbers(cell_values: Iterable[Value], text: str) -> None:
    """Apply the parser's limit, which a node that is built does not pass through."""
    for value in cell_values:
        if isinstance(value, Decimal) and (
            abs(value.adjusted()) > MAX_NUMBER_LENGTH
            or len(f"{value.copy_abs():f}") > MAX_NUMBER_LENGTH
        ):
            raise UnsupportedError(
                f"the number in {quote_text(text)} has over {MAX_NUMBER_LENGTH} digits"
            )
