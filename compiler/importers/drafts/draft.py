"""A table as an importer builds it, before it becomes syntax nodes."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from treewright.compiler.importers.drafts.cells import (
    MATCH_ALL,
    Cell,
    UnsupportedError,
    Value,
)
from treewright.compiler.ir.identifiers import NameAllocator, make_identifier
from treewright.compiler.ir.policies import RANKING_POLICIES, HitPolicy
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import MAX_PRINTED_DIAGNOSTICS, escape_line
from treewright.runtime.errors import TreewrightError

# The letters in the corner of a printed DMN table.
POLICY_LETTERS = {
    "U": HitPolicy.UNIQUE,
    "A": HitPolicy.ANY,
    "F": HitPolicy.FIRST,
    "P": HitPolicy.PRIORITY,
    "R": HitPolicy.RULE_ORDER,
    "O": HitPolicy.OUTPUT_ORDER,
    "C": HitPolicy.COLLECT,
    "C+": HitPolicy.COLLECT_SUM,
    "C<": HitPolicy.COLLECT_MIN,
    "C>": HitPolicy.COLLECT_MAX,
    "C#": HitPolicy.COLLECT_COUNT,
}
MAX_INFERRED_CHOICES = 20
MAX_FILE_BYTES = 64_000_000
_KEYWORDS = ("true", "false", "null")


class Formula(NamedTuple):
    """A result that is computed."""

    expression: syntax.Expression


@dataclass
class Column:
    name: str
    label: str  # as in the imported file
    type: str | None = None  # None if it cannot be inferred, and nothing depends on it
    domain: Cell = MATCH_ALL
    optional: bool = False
    formula: syntax.Expression | None = None  # makes the column a `let`

    @property
    def choices(self) -> list[Value]:
        if self.type != "string" or not self.domain.is_list:
            return []
        return [v for v in dict.fromkeys(self.domain.iter_values()) if v is not None]


class Row(NamedTuple):
    cells: list[Cell | syntax.Cell]  # a syntax node for a condition that is computed
    results: list[Value | Formula]
    note: str = ""


@dataclass(eq=False)
class Table:
    name: str
    description: str = ""
    policy: HitPolicy = HitPolicy.UNIQUE
    inputs: list[Column] = field(default_factory=list)  # with the lets
    # The inputs and lets that have a cell in each row.
    tested_columns: list[Column] = field(default_factory=list)
    outputs: list[Column] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    default: list[Value | Formula] | None = None
    has_gap: bool = False  # the result is null where no rule matches
    # The tables that it calls, by the names in its calls.
    dependencies: dict[str, Table] = field(default_factory=dict)
    module: str = ""  # of the spec that declares it


class RecordDraft(NamedTuple):
    name: str
    fields: list[Column]
    description: str = ""


@dataclass
class Spec:
    tables: list[Table]
    records: list[RecordDraft] = field(default_factory=list)
    # By module, each imported name by its name in this spec.
    imports: dict[str, dict[str, str]] = field(default_factory=dict)
    # The name in this spec of each record type that a column has.
    record_names: dict[str, str] = field(default_factory=dict)
    comments: list[str] = field(default_factory=list)


class ErrorCollector:
    """Collects `UnsupportedError` messages, so that one run reports them all."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    @contextmanager
    def locate_errors(self, location: str) -> Iterator[None]:
        try:
            yield
        except UnsupportedError as error:
            self.messages.append(escape_line(f"{location}: {error}"))

    def raise_if_errors(self) -> None:
        messages = list(dict.fromkeys(self.messages))
        omitted_count = len(messages) - MAX_PRINTED_DIAGNOSTICS
        if omitted_count > 0:
            messages[MAX_PRINTED_DIAGNOSTICS:] = [f"... and {omitted_count} more"]
        if messages:
            raise TreewrightError("\n".join(messages))


def check_file_size(path: Path) -> None:
    if path.stat().st_size > MAX_FILE_BYTES:
        limit = MAX_FILE_BYTES // 10**6
        raise TreewrightError(f"{path}: the limit is {limit} MB a file")


def infer_choices(results: Sequence[Value], policy: HitPolicy) -> Cell:
    """Return the strings in `results` as a domain, unless `policy` would rank by it."""
    strings = tuple(dict.fromkeys(r for r in results if isinstance(r, str)))
    if len(strings) > MAX_INFERRED_CHOICES or policy in RANKING_POLICIES:
        return MATCH_ALL
    return Cell(strings)


def make_column_name_allocator() -> NameAllocator:
    return NameAllocator(_KEYWORDS)


def to_snake_case(label: str) -> str:
    """Return `risk_category` for `RiskCategory`, and `http_code` for `HTTPCode`."""
    name = make_identifier(label)
    characters = []
    for before, current, after in zip(f" {name}", name, f"{name[1:]} ", strict=False):
        is_boundary = before.islower() or (before.isalnum() and after.islower())
        if current.isupper() and is_boundary:
            characters.append("_")
        characters.append(current)
    return make_identifier(re.sub("_+", "_", "".join(characters).lower()).strip("_"))
