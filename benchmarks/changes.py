"""Measures `treewright report OLD NEW` on one-cell edits of the given specs.

    python -m benchmarks.changes examples/shipping.tw --sample 40

It compares the edits in this process, and prints the longest output and each edit that
leaves something unproved. It then times the command on the slowest edit, as a multiple
of a plain `report`.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from treewright.compiler.pipeline import compile_spec
from treewright.compiler.report.changes import SpecComparison, Version
from treewright.compiler.report.comparison import Report, measure_compiled_tree
from treewright.compiler.report.text_output import build_change_section, format_terminal
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Diagnostics, Source, SpecError
from treewright.compiler.syntax.parser import parse

NUMBER = re.compile(r"(?<![\w.-])\d[\d_]*(\.\d+)?(?![\d_-])|(?<=\.\.)\d[\d_]*(\.\d+)?")
REPLACEMENTS = {
    "<=": "<",
    ">=": ">",
    "< ": "<= ",
    "> ": ">= ",
    "floor": "ceiling",
    "round": "round_even",
    "min(": "max(",
    "max(": "min(",
    " + ": " - ",
    " - ": " + ",
}


class Edit(NamedTuple):
    description: str
    text: str  # of the edited spec


class Measurement(NamedTuple):
    edit: Edit
    seconds: float
    length: int
    is_unproved: bool


def iter_cell_variants(cell: str, column: Sequence[str]) -> Iterator[str]:
    """Yield `cell` with one token changed, the wildcard, and an adjacent cell."""
    for match in NUMBER.finditer(cell):
        number = Decimal(match[0])
        step = Decimal(1).scaleb(int(number.as_tuple().exponent))
        for value in (number + step, number - step):
            yield f"{cell[: match.start()]}{value}{cell[match.end() :]}"
    for old, new in REPLACEMENTS.items():
        yield cell.replace(old, new, 1)
    yield "-"
    yield column[column.index(cell) - 1]


def iter_edits(text: str) -> Iterator[Edit]:
    """Yield the one-cell edits of the spec `text`. Some of them do not compile."""
    source = Source(text, "spec.tw")
    for declaration in parse(Diagnostics(source)):
        if not isinstance(declaration, syntax.Declaration):
            continue
        body = declaration.body if isinstance(declaration, syntax.Declaration) else ()
        rows = [row for row in body if isinstance(row, syntax.Row)]
        for cells in zip(*(row.cells for row in rows[1:]), strict=True):
            column = [source.get_excerpt(cell.span) for cell in cells]
            distinct_cells = list(dict.fromkeys(column))
            for (start, end), old in zip(
                (cell.span for cell in cells), column, strict=True
            ):
                line_number = source.text.count("\n", 0, start) + 1
                for new in dict.fromkeys(iter_cell_variants(old, distinct_cells)):
                    if new != old:
                        yield Edit(
                            f"line {line_number}: {old} -> {new}",
                            source.text[:start] + new + source.text[end:],
                        )


def build_version(text: str, path: Path) -> Version:
    """Compile `text` as `report` does, but without counting the lines of each table."""
    compiled = compile_spec(text, path)
    reports = [
        Report(plan, [measure_compiled_tree(plan, None)]) for plan in compiled.plans
    ]
    return Version(compiled.plans, reports, compiled)


def time_report(*paths: Path) -> float:
    command = [sys.executable, "-m", "treewright", "report", *map(str, paths)]
    start_time = time.perf_counter()
    subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - start_time


def time_edit(spec: Path, edit: Edit) -> float:
    with tempfile.TemporaryDirectory() as directory:
        edited_spec = Path(directory, spec.name)
        edited_spec.write_text(edit.text, encoding="utf-8")
        return time_report(spec, edited_spec)


def iter_measurements(spec: Path, seed: int) -> Iterator[Measurement]:
    """Measure each edit of `spec` that compiles, in an order that `seed` determines."""
    # An `example` line would reject most edits.
    text = re.sub(r"(?m)^ +example .*$", "", spec.read_text(encoding="utf-8"))
    old = build_version(text, spec)
    edits = list(iter_edits(text))
    random.Random(seed).shuffle(edits)
    for edit in edits:
        start_time = time.process_time()
        try:
            new = build_version(edit.text, spec)
        except SpecError:
            continue
        changes = SpecComparison(old, new, None, {}).compute_changes()
        output = format_terminal(list(map(build_change_section, changes)))
        is_unproved = bool(re.search("Unproved|perhaps|could not be", output))
        if is_unproved:
            print(f"{spec.name}: unproved: {edit.description}", flush=True)
        seconds = time.process_time() - start_time
        yield Measurement(edit, seconds, len(output), is_unproved)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specs", nargs="+", type=Path, help="that read no other file")
    parser.add_argument("--sample", type=int, help="edits of each spec; default: all")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for spec in arguments.specs:
        results = list(
            islice(iter_measurements(spec, arguments.seed), arguments.sample)
        )
        slowest = max(results, key=lambda result: result.seconds).edit
        ratio = time_edit(spec, slowest) / min(time_report(spec) for _ in range(3))
        longest = max(results, key=lambda result: result.length)
        print(f"{spec.name}: {len(results)} edits")
        print(f"  worst time ratio {ratio:.2f} ({slowest.description})")
        print(
            f"  longest output {longest.length:,} characters ({longest.edit.description})"
        )
        print(f"  unproved {sum(result.is_unproved for result in results)}", flush=True)


if __name__ == "__main__":
    main()
