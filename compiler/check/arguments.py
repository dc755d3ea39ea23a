"""Matches positional and named arguments to parameters, as Python does."""

from collections.abc import Collection, Sequence

from treewright.compiler.check.scope import normalize_identifier
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import (
    Span,
    join_phrases,
    make_spelling_hint,
)
from treewright.compiler.syntax.syntax_errors import CompileError


def order_arguments(
    arguments: Sequence[syntax.Expression],
    names: Sequence[str],
    span: Span,
    nullable_names: Collection[str] = (),
) -> Sequence[syntax.Expression]:
    """Return the values of `arguments` in the order of the parameters' `names`.

    If none is named, return them as they are, for the caller to check their count.
    Otherwise each of `nullable_names` that has no argument is null.
    """
    if not any(isinstance(argument, syntax.Named) for argument in arguments):
        return arguments
    keys = [normalize_identifier(name) for name in names]
    values: dict[str, syntax.Expression] = {}
    has_named = False
    for index, argument in enumerate(arguments):
        if not isinstance(argument, syntax.Named):
            if has_named:
                message = "a positional argument cannot follow a named one"
                raise CompileError(argument.span, message, "write `NAME=` before it")
            values.update(dict.fromkeys(keys[index : index + 1], argument))
            continue
        has_named = True
        name = argument.name
        if (key := normalize_identifier(name.text)) not in keys:
            hint = make_spelling_hint(name.text, names)
            raise CompileError(name.span, f"there is no `{name.text}` here", hint)
        if key in values:
            message = f"`{name.text}` is given twice"
            raise CompileError(name.span, message, "remove one of the two")
        values[key] = argument.value
    for nullable_name in map(normalize_identifier, nullable_names):
        values.setdefault(nullable_name, syntax.Value("word", "null", span))
    if missing := [key for key in keys if key not in values]:
        message = (
            f"no value is given for {join_phrases([f'`{key}`' for key in missing])}"
        )
        raise CompileError(span, message, f"add `{missing[0]}=...`")
    return [values[key] for key in keys]
