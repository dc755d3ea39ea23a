"""Formats reports and changes as aligned columns for a terminal, or as Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import TYPE_CHECKING, NamedTuple

from treewright.compiler.analysis.diff.formatting import format_case
from treewright.compiler.report.comparison import Alternative, Report
from treewright.compiler.syntax.diagnostics import escape_line, format_count
from treewright.runtime.io.display import align_columns

if TYPE_CHECKING:
    from treewright.compiler.analysis.diff.regions import Difference
    from treewright.compiler.report.changes import Change

# "Expected cost" alone is the misclassification cost in a classifier's evaluation.
COLUMNS = ("tree", "tests", "leaves", "levels", "expected test cost", "lines")
MAX_DISPLAYED_REGIONS = 20
MAX_REGIONS_LENGTH = 1600  # characters, for the regions of one declaration
MAX_DISPLAYED_EDITS = 10
MAX_DISPLAYED_SHIFTS = 8

_STATUS_MESSAGES = {
    "added": "Added.",
    "removed": "Removed.",
    "changed": "Changed.",
    "unchanged": "Unchanged.",
    "unproved": "Unproved: no input was found that changes, but there may be one.",
}


class Section(NamedTuple):
    kind: str
    name: str
    rows: Sequence[Sequence[str]]  # empty for a section of one line
    note: str
    details: Sequence[str] = ()  # lines that hold users' text


def build_report_section(report: Report) -> Section:
    rows = [
        [
            (
                f"{alternative.tree} (compiled)"
                if alternative.compiled
                else alternative.tree
            ),
            *map(_format_number, _get_measures(alternative)),
        ]
        for alternative in report.alternatives
    ]
    return Section(report.plan.kind, report.plan.name, rows, format_caveat(report))


def build_change_section(change: Change) -> Section:
    difference = change.difference
    sides = {"before": change.before, "after": change.after}
    reports = {side: report for side, report in sides.items() if report}
    measures = {
        side: _get_measures(report.compiled) for side, report in reports.items()
    }
    rows = [[side, *map(_format_number, numbers)] for side, numbers in measures.items()]
    if len(rows) == 2 and rows[0][1:] != rows[1][1:]:
        pairs = zip(*measures.values(), strict=True)
        rows.append(["change", *(_format_delta(old, new) for old, new in pairs)])
    note = _STATUS_MESSAGES[difference.status]
    if difference.cases is not None:
        note += (
            f" Cases that change: {difference.cases_changed:,} of {difference.cases:,}."
        )
    if difference.largest_shift is not None:
        note += (
            f" Probabilities shift by {difference.mean_shift:.4g} on average,"
            f" and by {difference.largest_shift:.4g} at most."
        )
    kind = [*reports.values()][-1].plan.kind
    is_unedited = difference.status == "unchanged" and not difference.edits
    if difference.is_inherited or (kind == "table" and is_unedited and len(rows) == 2):
        if difference.is_inherited and difference.status == "unchanged":
            note = note.replace(".", ", as proved for every input.", 1)
        examples = [
            f"For {region.when}: {region.before} -> {region.after}"
            for region in difference.regions
        ]
        return Section(kind, change.name, [], note, [*examples, *difference.notes])
    edits = difference.edits[:MAX_DISPLAYED_EDITS]
    if omitted_count := len(difference.edits) - len(edits):
        edits.append(_format_omission(omitted_count, "more edits"))
    details = [*edits, *_iter_region_lines(difference)]
    details += [*_iter_probability_lines(difference), *difference.notes]
    return Section(kind, change.name, rows, note, details)


def _iter_region_lines(difference: Difference) -> Iterator[str]:
    displayed_count = length = 0
    example_line = None
    for region in difference.regions[:MAX_DISPLAYED_REGIONS]:
        line = f"{region.when}: {region.before} -> {region.after}"
        line += _format_case_count(region.cases)
        length += len(line)
        if displayed_count and length > MAX_REGIONS_LENGTH:
            break
        displayed_count += 1
        yield line if region.certain else f"perhaps {line}"
        if region.example and region.answers and not example_line:
            if region.answers != (region.before, region.after):  # it has a formula
                answers = " -> ".join(region.answers)
                example_line = f"  such as {format_case(region.example)}: {answers}"
                length += len(example_line)
                yield example_line
    if omitted_regions := difference.regions[displayed_count:]:
        cases = (
            None
            if difference.cases is None
            else sum(region.cases or 0 for region in omitted_regions)
        )
        yield _format_omission(len(omitted_regions)) + _format_case_count(cases)
    if unassigned_count := (difference.cases_changed or 0) - sum(
        region.cases or 0 for region in difference.regions
    ):
        yield f"in no region{_format_case_count(unassigned_count)}"


def _iter_probability_lines(difference: Difference) -> Iterator[str]:
    regions = difference.probability_regions
    if regions:
        yield "Largest shifts in probability:"
    for when, label, *probabilities in regions[:MAX_DISPLAYED_SHIFTS]:
        before, after = (f"{probability:.4g}" for probability in probabilities)
        yield f"  {when}: P({label}) {before} -> {after}"
    if omitted_regions := regions[MAX_DISPLAYED_SHIFTS:]:
        yield f"  {_format_omission(len(omitted_regions))}"


def _format_omission(count: int, noun: str = "more") -> str:
    return f"and {count:,} {noun}, which --json lists"


def _format_case_count(count: int | None) -> str:
    return "" if count is None else f"  ({format_count(count, 'case')})"


def format_caveat(report: Report) -> str:
    """Return the note that qualifies the figures of `report`, or ""."""
    plan = report.plan
    if report.fetches:
        return " ".join(
            f"{escape_line(name)} is fetched in {before:.1%} of the training cases as "
            f"trained, and in {after:.1%} as compiled."
            for name, (before, after) in report.fetches.items()
        )
    if plan.word_logic:
        return "The module makes this decision for 64 pixels at once, with no ifs."
    if plan.optimal or not plan.lower_bound:
        return ""
    return f"Not proved optimal; no tree costs less than {_format_number(plan.lower_bound)}."


def format_terminal(sections: Iterable[Section]) -> str:
    blocks = []
    for has_rows, group in groupby(sections, key=lambda section: bool(section.rows)):
        if not has_rows:
            blocks.append("\n".join(map(escape_line, map(_format_summary, group))))
            continue
        for kind, name, rows, note, details in group:
            lines = ["  ".join(row) for row in align_columns([COLUMNS, *rows], names=1)]
            lines += filter(None, [note, *map(escape_line, details)])
            blocks.append("\n  ".join([f"{kind} {name}", *lines]))
    return "\n\n".join(blocks)


def _format_summary(section: Section) -> str:
    return " ".join([f"{section.kind} {section.name}:", section.note, *section.details])


def format_markdown(sections: Iterable[Section]) -> str:
    blocks: list[str] = []
    for has_rows, group in groupby(sections, key=lambda section: bool(section.rows)):
        if has_rows:
            blocks += chain.from_iterable(map(_format_markdown_blocks, group))
        else:
            summaries = list(map(_format_summary, group))
            blocks += ["### Tables that were not edited", _format_code_block(summaries)]
    return "\n\n".join(filter(None, blocks))


def _format_markdown_blocks(section: Section) -> list[str]:
    kind, name, rows, note, details = section
    header, *body = align_columns([COLUMNS, *rows], names=1)
    delimiter_row = [
        "-" * len(header[0]),
        *(":".rjust(len(title), "-") for title in header[1:]),
    ]
    table = "\n".join(
        f"| {' | '.join(row)} |" for row in [header, delimiter_row, *body]
    )
    return [f"### {kind} `{name}`", table, note, _format_code_block(details)]


def _format_code_block(lines: Sequence[str]) -> str:
    """Fence `lines` with more backticks than they contain in a row."""
    text = "\n".join(map(escape_line, lines))
    if not text:
        return ""
    fence = "`" + max(["``", *re.findall("`+", text)], key=len)
    return f"{fence}text\n{text}\n{fence}"


def _get_measures(row: Alternative) -> list[float | None]:
    return [row.tests, row.leaves, row.levels, row.expected_cost, row.lines]


def _format_number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if isinstance(value, int) else f"{value:,.3f}"


def _format_delta(old: float | None, new: float | None) -> str:
    if old is None or new is None or old == new:
        return "="
    text = _format_number(new - old)
    return f"+{text}" if new > old else text
