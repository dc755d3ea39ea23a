"""Workbooks and whole DMN models through the command, at one size and at ten times it.

python -m benchmarks.importing [--calls] [--rules N] [--decisions N]

With `--calls`, Python's function calls are counted in place of seconds.
"""

import argparse
import pstats
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from xml.sax.saxutils import escape

import openpyxl

from benchmarks import tables
from benchmarks.harness import print_table
from benchmarks.processes import TREEWRIGHT, run, run_warm

JOBS = {
    "`import`, a workbook": "import price.xlsx --force",
    "`compile`, rows in that workbook": "compile price.tw",
    "`import`, a DMN model": "import quote.dmn --force",
    "`compile`, that model": "compile quote.tw",
}
RULES_A_DECISION = 10
TYPES = dict(
    zip(tables.INPUTS, ["string", "string", "boolean", "number", "number"], strict=True)
)


def format_cells(box: dict[str, tables.Cell]) -> list[str]:
    return [tables.format_unary_test(name, cell, "-") for name, cell in box.items()]


def write_workbook(path: Path, rules: int) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Prices")
    sheet.append([*tables.INPUTS, "cents"])
    for box, cents in tables.make_tariff(rules, random.Random(rules)):
        sheet.append([*format_cells(box), cents])
    sheet.append([*["-"] * len(tables.INPUTS), 0])
    book.save(path)


def make_text_element(tag: str, feel: str) -> str:
    return f"<{tag}><text>{escape(feel)}</text></{tag}>"


def make_decision_element(name: str, logic: str, requirements: list[str]) -> str:
    links = "".join(
        f'<informationRequirement><requiredDecision href="#{requirement}"/>'
        "</informationRequirement>"
        for requirement in requirements
    )
    return f'<decision id="{name}" name="{name}">{links}{logic}</decision>'


def iter_model_elements(decisions: int) -> Iterator[str]:
    """Tables of fees, and formulas that each add one fee to the total before."""
    for name, type_name in TYPES.items():
        variable = f'<variable name="{name}" typeRef="{type_name}"/>'
        yield f'<inputData name="{name}">{variable}</inputData>'
    head = "".join(
        f"<input>{make_text_element('inputExpression', n)}</input>" for n in TYPES
    )
    for n in range(1, decisions // 2 + 1):
        rules = "".join(
            f"<rule>{''.join(make_text_element('inputEntry', cell) for cell in format_cells(box))}"
            f"{make_text_element('outputEntry', str(cents))}</rule>"
            for box, cents in tables.make_tariff(RULES_A_DECISION, random.Random(n))
        )
        grid = f"<decisionTable>{head}<output/>{rules}</decisionTable>"
        yield make_decision_element(f"fee{n}", grid, [])
        requirements = [f"fee{n}", f"total{n - 1}"] if n > 1 else ["fee1"]
        total = make_text_element(
            "literalExpression", f"decimal(({' + '.join(requirements)}) * 1.02, 2)"
        )
        yield make_decision_element(f"total{n}", total, requirements)


def count_calls(arguments: list[str], directory: Path) -> int:
    profiler = [sys.executable, "-m", "cProfile", "-o", "calls.prof"]
    run([*profiler, TREEWRIGHT, *arguments], directory)
    return int(vars(pstats.Stats(str(directory / "calls.prof")))["total_calls"])


def measure_rows(directories: list[Path], counting: bool) -> Iterator[list[object]]:
    for job, line in JOBS.items():
        small, large = (
            (
                count_calls(line.split(), directory)
                if counting
                else run_warm([TREEWRIGHT, *line.split()], directory).seconds
            )
            for directory in directories
        )
        yield [job, small, large, large / small]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", action="store_true")
    parser.add_argument("--rules", type=int, default=100, help="in the workbook")
    parser.add_argument("--decisions", type=int, default=10, help="in the model")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        directories = []
        for scale in 1, 10:
            directories.append(directory := Path(root, str(scale)))
            directory.mkdir()
            write_workbook(directory / "price.xlsx", options.rules * scale)
            elements = "".join(iter_model_elements(options.decisions * scale))
            (directory / "quote.dmn").write_text(
                f"<definitions>{elements}</definitions>"
            )
        size = f"{options.rules} rules, {options.decisions} decisions"
        unit = "Calls" if options.calls else "Seconds"
        print_table(
            [unit, size, "Ten times", "Ratio"], measure_rows(directories, options.calls)
        )


if __name__ == "__main__":
    main()
