"""Typed access to the statements of a declaration, with errors reported.

body = Body(declaration, diagnostics)
method = body.get_choice("method", ["tree", "bitwise"]) or "bitwise"
masks = body.get_all(Mask)
body.reject_unread_statements()
"""

from collections.abc import Sequence
from decimal import Decimal

from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Diagnostics, make_spelling_hint


def _get_keyword(statement: syntax.Statement) -> str:
    if isinstance(statement, syntax.Setting | syntax.Field | syntax.Column):
        return statement.keyword
    if isinstance(statement, syntax.Declaration):
        return statement.kind
    return type(statement).__name__.lower()


class Body:
    """Each getter returns None if its statement is absent, or has a reported error."""

    def __init__(
        self, declaration: syntax.Declaration, diagnostics: Diagnostics
    ) -> None:
        self.declaration = declaration
        self.diagnostics = diagnostics
        self._requested_types: dict[str, type] = {}

    def get_all[Node: syntax.Statement](
        self, node_type: type[Node], keyword: str | None = None
    ) -> list[Node]:
        """Return the statements of `node_type`, and with `keyword` if that type has one."""
        keyword = keyword or node_type.__name__.lower()
        self._requested_types[keyword] = node_type
        return [
            statement
            for statement in self.declaration.body
            if isinstance(statement, node_type) and _get_keyword(statement) == keyword
        ]

    def get_one[Node: syntax.Statement](
        self, node_type: type[Node], keyword: str | None = None
    ) -> Node | None:
        """Return the first statement that `get_all` finds, and report any others."""
        statements = self.get_all(node_type, keyword)
        for duplicate in statements[1:]:
            line = self.diagnostics.source.get_line_number(statements[0].span)
            message = f"`{_get_keyword(duplicate)}` is already given on line {line}"
            self.diagnostics.add_error(duplicate.span, message, "keep one of them")
        return statements[0] if statements else None

    def get_setting(self, keyword: str) -> syntax.Setting | None:
        return self.get_one(syntax.Setting, keyword)

    def get_flag(self, keyword: str) -> bool:
        """Return whether `keyword`, which takes no value, is present."""
        setting = self.get_setting(keyword)
        if setting and setting.arguments:
            span = setting.arguments[0].span
            self.diagnostics.add_error(span, f"`{keyword}` takes no value", "remove it")
        return setting is not None

    def get_choice[Choice: str](
        self, keyword: str, choices: Sequence[Choice]
    ) -> Choice | None:
        """Return the member of `choices` that the setting's arguments spell."""
        if (setting := self.get_setting(keyword)) is None:
            return None
        actual = " ".join(argument.text for argument in setting.arguments)
        if actual in choices:
            return next(choice for choice in choices if choice == actual)
        if actual:
            span = setting.arguments[0].span.extend_to(setting.span)
            message = f"`{keyword}` cannot be `{actual}`"
        else:
            span, message = setting.span, f"`{keyword}` needs a value"
        self.diagnostics.add_error(span, message, make_spelling_hint(actual, choices))
        return None

    def get_text(self, keyword: str) -> syntax.Value | None:
        """Return the setting's one quoted string, such as a path."""
        return self.get_single_value(keyword, ["text"], "one text in quotes", '"..."')

    def get_name(self, keyword: str) -> syntax.Value | None:
        """Return the setting's one name, bare or quoted."""
        return self.get_single_value(keyword, ["word", "text"], "one name", "NAME")

    def get_number(self, keyword: str, low: float, high: float) -> float | None:
        """Return the setting's number, from `low` to `high` inclusive."""
        number = self._get_bounded_number(keyword, low, high, is_integer=False)
        return None if number is None else float(number)

    def get_integer(self, keyword: str, low: int, high: int) -> int | None:
        number = self._get_bounded_number(keyword, low, high, is_integer=True)
        return None if number is None else int(number)

    def reject_unread_statements(self) -> None:
        """Report every statement that no getter has requested."""
        for statement in self.declaration.body:
            keyword = _get_keyword(statement)
            node_type = self._requested_types.get(keyword)
            if node_type is None:
                keywords = [word for word in self._requested_types if word != "row"]
                message = f"a {self.declaration.kind} has no `{keyword}`"
                self.diagnostics.add_error(
                    statement.span, message, make_spelling_hint(keyword, keywords)
                )
            elif not isinstance(statement, node_type):
                usage = {
                    syntax.Setting: f"{keyword} VALUE",
                    syntax.Declaration: f"{keyword} NAME:",
                }.get(node_type, f"{keyword} NAME: TYPE")
                message = f"this is not how `{keyword}` is written"
                self.diagnostics.add_error(statement.span, message, f"write `{usage}`")

    def get_single_value(
        self, keyword: str, kinds: Sequence[str], description: str, placeholder: str
    ) -> syntax.Value | None:
        """Return the setting's one value, of one of `kinds` if there are any."""
        if (setting := self.get_setting(keyword)) is None:
            return None
        if len(setting.arguments) == 1 and (
            not kinds or setting.arguments[0].kind in kinds
        ):
            return setting.arguments[0]
        message = f"`{keyword}` takes {description}"
        self.diagnostics.add_error(
            setting.span, message, f"write `{keyword} {placeholder}`"
        )
        return None

    def _get_bounded_number(
        self, keyword: str, low: float, high: float, is_integer: bool
    ) -> Decimal | None:
        description = "a whole number" if is_integer else "a number"
        if (
            value := self.get_single_value(keyword, ["number"], description, str(low))
        ) is None:
            return None
        number = Decimal(value.text)
        is_in_range = Decimal(str(low)) <= number <= Decimal(str(high))
        if is_in_range and not (is_integer and number != int(number)):
            return number
        message = f"`{keyword}` cannot be {value.text}"
        self.diagnostics.add_error(
            value.span, message, f"give {description} from {low} to {high}"
        )
        return None
