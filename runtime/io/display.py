"""Formatting of user text and numeric tables for a terminal."""

from collections.abc import Sequence


def escape_control_characters(text: str) -> str:
    """Replace unprintable characters, including newlines, with Python escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def align_columns(rows: Sequence[Sequence[str]], names: int = 0) -> list[list[str]]:
    """Pad each cell to its column's width.

    The first `names` columns are left-aligned, and the others right-aligned.
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        [
            *map(str.ljust, row[:names], widths, strict=False),
            *map(str.rjust, row[names:], widths[names:], strict=False),
        ]
        for row in rows
    ]
