"""Users' text as literals, docstrings and comments: never as code."""

import textwrap

from treewright.compiler.syntax.diagnostics import escape_line, get_display_width

MAX_LINE_LENGTH = 88


def fits_line_length(line: str) -> bool:
    """Return whether `line` is within `MAX_LINE_LENGTH`, in characters and in columns."""
    return max(len(line), get_display_width(line)) <= MAX_LINE_LENGTH


def format_with_black(code: str, depth: int) -> str:
    """Return `code`, not indented, as Black wraps it at indentation `depth`."""
    import black  # slow to import, and some modules have no long line

    mode = black.Mode({black.mode.TargetVersion.PY314}, MAX_LINE_LENGTH - 4 * depth)
    return black.format_str(code, mode=mode).removesuffix("\n")


def format_string_literal(text: str) -> str:
    """Return a string literal, with the quotes that Black would choose."""
    quote = "'" if text.count('"') > text.count("'") else '"'
    return quote + _escape(text).replace(quote, f"\\{quote}") + quote


def _escape(text: str) -> str:
    text = text.replace("\\", "\\\\")
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def format_docstring(
    prose: str | None, *preformatted: str | None, depth: int = 1
) -> str:
    """Return a docstring literal at indentation `depth`. Only `prose` is rewrapped."""
    opening = f'"""{prose.strip()}' if prose else ""  # the quotes count as width
    rewrapped = "\n\n".join(
        _rewrap_paragraph(part, depth) for part in opening.split("\n\n")
    )
    text = "\n\n".join(filter(None, [rewrapped[3:], *preformatted])).strip()
    first, *rest = (_escape(line.expandtabs(4).rstrip()) for line in text.split("\n"))
    lines = [first, *textwrap.dedent("\n".join(rest)).splitlines()]
    margin = "    " * depth
    body = "\n".join(margin + line if line else "" for line in lines).lstrip()
    body = body.replace('"""', '\\"\\"\\"')
    if body.startswith('"'):
        body = f" {body}"
    if len(lines) > 1:
        return f'"""{body}\n{margin}"""'
    return f'"""{body} """' if body.endswith(('"', "\\")) else f'"""{body}"""'


def _rewrap_paragraph(paragraph: str, depth: int) -> str:
    """Wrap `paragraph` if it is too wide, unless it may be a list, table or diagram."""
    first, *rest = lines = paragraph.split("\n")
    fits = 4 * depth + max(map(len, lines)) <= MAX_LINE_LENGTH
    if fits or first[:1].isspace() or not all(line[:1].isalpha() for line in rest):
        return paragraph
    return wrap_paragraph(paragraph, depth)


def wrap_paragraph(text: str, depth: int = 1, margin: int = 0) -> str:
    """Wrap `text` to the width of a docstring at indentation `depth`."""
    return textwrap.fill(
        text,
        max(MAX_LINE_LENGTH - 4 * depth - margin, 20),
        break_long_words=False,
        break_on_hyphens=False,
    )


def format_comment(text: str) -> str:
    """Return a one-line comment that no tool reads as a directive."""
    text = escape_line(text).strip()
    head, colon, _ = text.partition(":")
    if colon and head.strip().lower() in ("type", "fmt", "yapf", "mypy", "ruff"):
        text = f"({text})"
    return f"# {text}".replace("# fmt:", "#  fmt").rstrip()


def wrap_comment(comment: str, depth: int) -> list[str]:
    """Return `comment` wrapped onto lines of its own, at indentation `depth`."""
    lines = wrap_paragraph(comment.removeprefix("# "), depth, margin=2).split("\n")
    return ["    " * depth + format_comment(line) for line in lines]
