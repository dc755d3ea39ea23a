"""Checks the type on an `input`, `output` or `type` line, or of a record's field."""

from collections.abc import Sequence

from treewright.compiler.check.cells import check_constant_cell, check_literal
from treewright.compiler.check.scope import Scope, check_unique_names
from treewright.compiler.ir.types import (
    MAX_SCALE,
    TYPES,
    Scalar,
    Type,
    TypeKind,
    make_enum_type,
    make_list_type,
)
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Diagnostics, make_spelling_hint
from treewright.compiler.syntax.syntax_errors import CompileError

MAX_CHOICES = 10_000

_TYPE_SYNONYMS = {
    "str": "string",
    "text": "string",
    "number": "decimal",
    "timestamp": "datetime",
    "timedelta": "duration",
    "list": "list of",
    "set": "list of",
}


def check_column_names(names: Sequence[syntax.Value], diagnostics: Diagnostics) -> None:
    """Report each of `names` that is a duplicate, or that an expression could not read."""
    check_unique_names(names, diagnostics)
    for name in names:
        if name.kind != "word" or name.text in ("true", "false", "null", "not"):
            hint = "use one word of letters, digits and `_`"
            diagnostics.add_error(name.span, f"`{name.text}` cannot be a name", hint)


def check_type(line: syntax.Column, name: syntax.Value, scope: Scope) -> Type:
    """Return the type that `line` gives to `name`, one of its names."""
    if (line.lazy or line.is_async) and line.keyword != "input":
        modifier = "lazy" if line.lazy else "async"
        message = f"only an input can be {modifier}"
        raise CompileError(line.span, message, f"remove `{modifier}`")
    if line.choices:
        value_type = make_enum_type(_check_choices(line), name.text)
    else:
        value_type = _resolve_type_name(line.type, scope)
    if line.scale:
        value_type = value_type._replace(scale=_check_scale(line.scale, value_type))
    if line.domain and not _is_bool_ranking(line):
        value_type = _restrict_domain(value_type, line.domain)
    if line.is_list:
        if value_type.item:
            message = f"a list cannot hold lists, and `{line.type.text}` is one"
            hint = "put the inner list in a record"
            raise CompileError(line.type.span, message, hint)
        value_type = make_list_type(value_type)
    return value_type.with_null(line.optional)


def get_ranking(line: syntax.Column, value_type: Type) -> tuple[Scalar, ...]:
    """Return the values that `line` or its named type lists, or () if it has a range."""
    if value_type.item or value_type.choices:
        return value_type.choices
    if not line.domain:
        return value_type.type_name.ranking if value_type.type_name else ()
    values = [test for test in line.domain.tests if isinstance(test, syntax.Value)]
    if len(values) < len(line.domain.tests):
        return ()
    return tuple(check_literal(value, value_type) for value in values)


def _resolve_type_name(name: syntax.Value, scope: Scope) -> Type:
    if value_type := TYPES.get(name.text) or scope.find_type(name.text):
        return value_type
    named_types = [*scope.types, *filter(scope.find_type, scope.imports)]
    hint = make_spelling_hint(
        _TYPE_SYNONYMS.get(name.text, name.text),
        [*TYPES, "one of", "list of", *named_types],
    )
    raise CompileError(name.span, f"`{name.text}` is not a type", hint)


def _restrict_domain(value_type: Type, domain: syntax.Cell) -> Type:
    if not value_type.ordered:
        is_string = value_type.kind == TypeKind.STRING
        hint = "write `one of a, b, c`" if is_string else "remove it"
        raise CompileError(domain.span, "only numbers, dates and times take `in`", hint)
    value_type = value_type.restrict(check_constant_cell(domain, value_type))
    if not value_type.domain:
        raise CompileError(domain.span, "no value is in this domain", "widen it")
    return value_type


def _check_scale(scale: syntax.Value, value_type: Type) -> int:
    if value_type.type_name and value_type.scale is not None:
        message = f"`{value_type.type_name.name}` already has {value_type.scale} places"
        raise CompileError(scale.span, message, "remove `places`")
    if value_type.kind != TypeKind.DECIMAL:
        message = f"only a decimal takes `places`, and this type is {value_type.kind}"
        raise CompileError(
            scale.span, message, "write `decimal places N`, or remove it"
        )
    if (
        scale.kind != "number"
        or not scale.text.isdigit()
        or int(scale.text) > MAX_SCALE
    ):
        hint = f"give a whole number from 0 to {MAX_SCALE}"
        raise CompileError(scale.span, f"`places` cannot be `{scale.text}`", hint)
    return int(scale.text)


def _is_bool_ranking(line: syntax.Column) -> bool:
    """Return whether the type is `bool in false, true`, which only ranks the two."""
    tests = line.domain.tests if line.domain and line.type.text == TypeKind.BOOL else ()
    texts = [test.text if isinstance(test, syntax.Value) else "" for test in tests]
    return sorted(texts) == ["false", "true"]


def _check_choices(line: syntax.Column) -> list[str]:
    if len(line.choices) > MAX_CHOICES:
        message = f"`{line.type.text}` takes at most {MAX_CHOICES:,} choices"
        raise CompileError(line.choices[MAX_CHOICES].span, message, "use `string`")
    texts: dict[str, syntax.Value] = {}
    for choice in line.choices:
        if choice.kind == "number":
            hint = f'write "{choice.text}" for text, or `int in 1, 2, 3` for numbers'
            raise CompileError(
                choice.span,
                f"a choice is text, not a number such as {choice.text}",
                hint,
            )
        if syntax.is_null(choice):
            raise CompileError(
                choice.span, "null cannot be a choice", "write `optional one of`"
            )
        if texts.setdefault(choice.text, choice) is not choice:
            raise CompileError(
                choice.span, f"`{choice.text}` is listed twice", "remove one"
            )
    return list(texts)
