"""Prints a query, and joins the lines that SQLGlot splits although they are short."""

import re

from sqlglot import ErrorLevel

from treewright.compiler.backends.sql.nodes import Sql

_MAX_LINE_LENGTH = 100
_MAX_PARENTHESIZED_LENGTH = 70

# Each pattern matches quoted text first, only to skip it.
_QUOTED = r"""'[^']*'|"[^"]*\""""
_REST_OF_LINE = r"""(?:'[^'\n]*'|"[^"\n]*"|[^'"\n])*+"""
_PARENTHESES_PATTERN = re.compile(rf"{_QUOTED}|\(\n +(?P<inner>{_REST_OF_LINE})\n +\)")
_CASE_BRANCH_PATTERN = re.compile(
    rf"{_QUOTED}|^(?P<when> +WHEN {_REST_OF_LINE})"
    r"\n +(?=(?P<then>THEN .*)\n +(?:WHEN |ELSE |END))",
    re.MULTILINE,
)


def format_query(query: Sql, dialect_name: str) -> str:
    text = query.sql(
        dialect_name,
        pretty=True,
        unsupported_level=ErrorLevel.RAISE,
        max_text_width=_MAX_LINE_LENGTH,
    )
    text = _PARENTHESES_PATTERN.sub(_join_parentheses, text)
    return _CASE_BRANCH_PATTERN.sub(_join_case_branch, text)


def _join_parentheses(match: re.Match[str]) -> str:
    if match["inner"] and len(match["inner"]) <= _MAX_PARENTHESIZED_LENGTH:
        return f"({match['inner']})"
    return match[0]


def _join_case_branch(match: re.Match[str]) -> str:
    if match["when"] and len(match["when"] + match["then"]) < _MAX_LINE_LENGTH:
        return f"{match['when']} "
    return match[0]
