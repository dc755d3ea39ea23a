"""Parses the names, roles and types of a spreadsheet's columns from its header."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from treewright.compiler.importers.drafts import draft
from treewright.compiler.importers.drafts.cells import (
    UnsupportedError,
    collapse_whitespace,
    quote_text,
)
from treewright.compiler.importers.spreadsheet.conditions import WILDCARD_PATTERN
from treewright.compiler.ir.policies import HitPolicy
from treewright.compiler.ir.types import TYPES
from treewright.compiler.syntax.diagnostics import join_phrases, make_spelling_hint
from treewright.runtime.io.tabular.names import match_names

_INPUT_BANNER = re.compile(r"inputs?|conditions?|if|when", re.IGNORECASE)
_OUTPUT_BANNER = re.compile(
    r"outputs?|actions?|results?|conclusions?|then", re.IGNORECASE
)
_INPUT_ANNOTATION = re.compile(
    r"^(?:(?:in|input) ?:|if |when ) ?| ?\((?:in|input)\)$", re.I
)
_OUTPUT_ANNOTATION = re.compile(
    r"^(?:(?:out|output) ?:|then |[-=]>|→) ?| ?\((?:out|output)\)$", re.IGNORECASE
)
_TYPE_ANNOTATION = re.compile(
    rf" ?: ?(optional )?(?:one of (.+)|({'|'.join(TYPES)})\b(?: in (.+)|(.*)))$",
    re.I,
)
_NOTES = re.compile(r"(note|comment|annotation|description|remark)s?", re.IGNORECASE)
_RULE_NAMES = re.compile(r"#|rule[ _]?(#|no\.?|nr\.?|id|number|name)?", re.I)
_NUMBERING = re.compile(
    r"(row|line|case|item|seq|s\.?|sr\.?|sl\.?)?[ _]?(#|no\.?|nr\.?|n°|id|num(ber)?)?"
    r"|index|s/n|unnamed: 0",
    re.I,
)


@dataclass(eq=False)
class SheetColumn:
    """A column of the sheet."""

    index: int  # the first column is 0
    label: str
    texts: list[str]
    role: Literal["input", "output", "note"] | None = None
    is_marked_input: bool = False  # its own name gives its role
    type: str | None = None
    optional: bool = False
    domain: str = ""
    is_merged: bool = False  # made from the two end columns of a band


def parse_banner_roles(cells: tuple[str, ...]) -> dict[int, Literal["input", "output"]]:
    """Return the role, by index, that a row such as `Conditions,,Actions` gives."""
    roles: dict[int, Literal["input", "output"]] = {}
    for index, cell in enumerate(cells):
        if _INPUT_BANNER.fullmatch(cell):
            roles[index] = "input"
        elif _OUTPUT_BANNER.fullmatch(cell):
            roles[index] = "output"
        elif cell and not _NOTES.fullmatch(cell):
            return {}
        elif index - 1 in roles:
            roles[index] = roles[index - 1]
    is_header = all(cells) and len(set(cells)) == len(cells)
    return {} if is_header else roles


def parse_label_annotations(column: SheetColumn) -> None:
    """Move the role and type out of a label such as `out: Fee: decimal in [0..)`."""
    column.label = collapse_whitespace(column.label)
    if _NOTES.fullmatch(column.label):
        column.role = "note"
    if _OUTPUT_ANNOTATION.search(column.label):
        column.label = _OUTPUT_ANNOTATION.sub("", column.label)
        column.role = "output"
    elif _INPUT_ANNOTATION.search(column.label):
        column.label = _INPUT_ANNOTATION.sub("", column.label)
        column.role = "input"
        column.is_marked_input = True
    if match := _TYPE_ANNOTATION.search(column.label):
        optional, choices, type_name, domain, rest = match.groups()
        if rest:
            raise UnsupportedError(
                f"after the type in {quote_text(column.label)}, only `in` can follow"
            )
        column.label = column.label[: match.start()]
        column.type = (type_name or "string").lower()
        column.optional = bool(optional)
        column.domain = choices or domain or ""


def derive_column_name(label: str) -> str:
    """Return the name that `import` gives a column: `size_cm` for `in: Size (cm)`."""
    column = SheetColumn(0, label, [])
    with suppress(UnsupportedError):
        parse_label_annotations(column)
    return draft.to_snake_case(column.label)


def has_rule_id_label(column: SheetColumn) -> bool:
    patterns = _RULE_NAMES, _NUMBERING
    return column.label in draft.POLICY_LETTERS or any(
        p.fullmatch(column.label) for p in patterns
    )


def is_rule_numbering(column: SheetColumn) -> bool:
    """Return whether `column` only numbers the rules, from 0 or 1."""
    numbers = [text.lstrip("Rr").removesuffix(".") for text in column.texts]
    return has_rule_id_label(column) and any(
        numbers == [str(start + index) for index in range(len(numbers))]
        for start in (0, 1)
    )


def extract_allowed_values(columns: list[SheetColumn]) -> bool:
    """Move DMN's row of allowed values, above rule 1, into each column's `domain`.

    Return whether there was such a row. A cell merged with the header repeats its label.
    """
    first = columns[0]
    numbering = SheetColumn(first.index, first.label, first.texts[1:])
    if (
        first.label not in draft.POLICY_LETTERS
        or len(columns) < 3
        or not numbering.texts
        or first.texts[0] not in ("", "-", first.label)
        or not is_rule_numbering(numbering)
    ):
        return False
    for column in columns:
        text = column.texts.pop(0)
        is_label = derive_column_name(text) == draft.to_snake_case(column.label)
        if not is_label and not WILDCARD_PATTERN.fullmatch(text):
            column.domain = column.domain or text
    return True


def extract_rule_numbering(columns: list[SheetColumn]) -> HitPolicy | None:
    """Remove a first column of rule numbers, or make one of rule names a note.

    Return the hit policy whose letter is the removed column's label, if any.
    """
    first = columns[0]
    if (
        len(columns) < 3
        or first.is_marked_input
        or first.type
        or first.role == "output"
    ):
        return None
    policy = draft.POLICY_LETTERS.get(first.label)
    if is_rule_numbering(first):
        del columns[0]
        return policy
    if _RULE_NAMES.fullmatch(first.label) or not first.label:
        first.role = "note"
        first.label = first.label or "#"
    elif (
        _NUMBERING.fullmatch(first.label)
        and len(set(first.texts)) == len(first.texts)
        and re.search(r"\d", first.texts[0])
    ):
        raise UnsupportedError(
            f"{quote_text(first.label)} may name the rules or be an input; call it `Rule`, "
            "or put `in:` before each input's name"
        )
    return None


def assign_roles(columns: list[SheetColumn], outputs: str | None) -> None:
    labels = [column.label for column in columns]
    if "" in labels:
        raise UnsupportedError("a column has no name; the first row must name them all")
    if duplicates := [label for label, count in Counter(labels).items() if count > 1]:
        raise UnsupportedError(f"two columns are called {quote_text(duplicates[0])}")
    if outputs:
        output_names = (
            [outputs] if outputs in labels else [n.strip() for n in outputs.split(",")]
        )
        for name, index in zip(
            output_names, match_names(output_names, labels), strict=True
        ):
            if index is None:
                hint = make_spelling_hint(name, labels)
                raise UnsupportedError(
                    f"--outputs names no column {quote_text(name)}: {hint}"
                )
            columns[index].role = "output"
    unmarked = [column for column in columns if column.role is None]
    if unmarked and all(column.role != "output" for column in columns):
        # Unmarked columns are outputs if they all follow the marked inputs.
        last_input_index = max(
            (column.index for column in columns if column.role == "input"), default=-1
        )
        follow_inputs = 0 <= last_input_index < unmarked[0].index
        for column in unmarked if follow_inputs else unmarked[-1:]:
            column.role = "output"
    for column in unmarked:
        column.role = column.role or "input"
    if not {"input", "output"} <= {column.role for column in columns}:
        label_list = join_phrases([quote_text(label) for label in labels])
        raise UnsupportedError(
            f"a table needs an input and an output; the columns are {label_list}"
        )
