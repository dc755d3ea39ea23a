"""How compiling, reporting on an edit and writing cases grow with the size of a spec.

    python -m benchmarks.proofs [--sizes SMALL LARGE] [--calls]

Figures are CPU seconds in this process, after its imports, or millions of function calls,
which do not depend on the machine's load. Linear growth gives the ratio of the sizes.
"""

import argparse
import contextlib
import cProfile
import io
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from benchmarks.harness import print_table
from treewright.cli.main import main as run_command_line

# Each builder takes the size and a number that an edit changes.
type SpecBuilder = Callable[[int, int], str]
type Measure = Callable[[Sequence[object]], float]  # of a command line

COMMANDS = ("compile", "report", "--write-cases")


def make_table(name: str, lines: list[str]) -> str:
    return f"table {name}:\n" + "".join(f"    {line}\n" for line in lines)


def make_chain(size: int, edited: int) -> str:
    """Return tables that each test the result of the one before."""
    header = ["input x: int in [0..1000]", "output y: int"]
    tables = [make_table("t0", [*header, f"default x + {edited}"])]
    for index in range(1, size):
        lines = [f"let inner = t{index - 1}(x)", "| inner | y |"]
        lines += ["| < 500 | inner + 1 |", "| >= 500 | inner |"]
        tables.append(make_table(f"t{index}", [*header, *lines]))
    return "".join(tables)


def make_rules(inputs: list[str], cells: list[str], edited: int) -> str:
    rows = [f"| {cell} | {index or edited} |" for index, cell in enumerate(cells)]
    return make_table("f", [*inputs, "output y: int", "| x | y |", *rows, "default -1"])


def make_thresholds(size: int, edited: int) -> str:
    inputs = ["policy first", "input x: decimal", "input k: decimal in [1..100]"]
    return make_rules(inputs, [f"< {n + 1} * k" for n in range(size)], edited)


def make_bands(size: int, edited: int) -> str:
    inputs = ["input x: decimal", "input k: decimal in [1..100]"]
    return make_rules(inputs, [f"[{n} * k..{n + 1} * k)" for n in range(size)], edited)


def make_prefixes(size: int, edited: int) -> str:
    cells = [f'starts with "{n:03}"' for n in range(size)]
    return make_rules(["input x: string"], cells, edited)


def make_decision(index: int, size: int, edited: int) -> str:
    """Return a DMN decision that tests its two children in a binary tree."""
    children = [f"d{n}" for n in (2 * index + 1, 2 * index + 2) if n < size]
    first, second = [*children, "x", "x"][:2]
    requirements = "".join(
        f'<informationRequirement><requiredDecision href="#{child}"/>'
        "</informationRequirement>"
        for child in children
    )
    offset = edited if index == size - 1 else 1
    rules = "".join(
        f"<rule><inputEntry><text>{test}</text></inputEntry>"
        f"<outputEntry><text>{result}</text></outputEntry></rule>"
        for test, result in [
            (f"&lt; {index}", f"{second} + {offset}"),
            (f"&gt;= {index}", first),
        ]
    )
    return (
        f'<decision id="d{index}" name="d{index}">'
        f'<variable name="d{index}" typeRef="number"/>{requirements}<decisionTable>'
        f'<input><inputExpression typeRef="number"><text>{first}</text>'
        f'</inputExpression></input><output typeRef="number"/>{rules}'
        "</decisionTable></decision>"
    )


def make_dmn_tree(size: int, edited: int) -> str:
    decisions = "".join(make_decision(index, size, edited) for index in range(size))
    with tempfile.TemporaryDirectory() as directory:
        model, spec = Path(directory, "tree.dmn"), Path(directory, "tree.tw")
        model.write_text(
            '<definitions xmlns="https://www.omg.org/spec/DMN/20191111/MODEL/" '
            'name="tree"><inputData name="x"><variable name="x" typeRef="number"/>'
            f"</inputData>{decisions}</definitions>"
        )
        run_command("import", model, "-o", spec)
        return spec.read_text()


BUILDERS: dict[str, SpecBuilder] = {
    "a chain of tables": make_chain,
    "`< c * k`, first": make_thresholds,
    "`[c * k..d * k)`, unique": make_bands,
    "`starts with`, unique": make_prefixes,
    "a DMN tree": make_dmn_tree,
}


def run_command(*arguments: object) -> None:
    """Run a command in this process, and raise with its output if it fails."""
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        try:
            run_command_line(list(map(str, arguments)))
        except SystemExit as stop:
            if stop.code:
                raise RuntimeError(output.getvalue()) from None


def measure_seconds(arguments: Sequence[object]) -> float:
    start = time.process_time()
    run_command(*arguments)
    return time.process_time() - start


def count_calls(arguments: Sequence[object]) -> float:
    """Return the function calls of a command, in millions. Z3's own work is one call."""
    with cProfile.Profile() as profile:
        run_command(*arguments)
    return sum(entry.callcount for entry in profile.getstats()) / 1e6


def measure_size(build: SpecBuilder, measure: Measure, size: int) -> list[float]:
    """Measure each of `COMMANDS`. The report is on a one-cell edit."""
    with tempfile.TemporaryDirectory() as directory:
        old, new, cases = (
            Path(directory, x) for x in ("old.tw", "new.tw", "cases.csv")
        )
        old.write_text(text := build(size, 2))
        new.write_text(build(size, 3))
        *_, last_table = re.findall(r"(?m)^table (\w+)", text)
        root_table = "d0" if build is make_dmn_tree else last_table
        commands: list[list[object]] = [
            ["compile", old],
            ["report", old, new],
            ["run", old, "--only", root_table, "--write-cases", cases],
        ]
        return list(map(measure, commands))


def measure_growth(name: str, measure: Measure, sizes: list[int]) -> list[object]:
    small, large = map(partial(measure_size, BUILDERS[name], measure), sizes)
    row: list[object] = [name]
    for small_value, large_value in zip(small, large, strict=True):
        row += [small_value, large_value, large_value / small_value]
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs=2, default=[20, 200])
    parser.add_argument("--calls", action="store_true", help="count function calls")
    arguments = parser.parse_args()
    measure = count_calls if arguments.calls else measure_seconds
    measure_size(make_thresholds, measure, 2)  # imports
    header = ["Spec"]
    for command in COMMANDS:
        header += [*(f"{command}, {size}" for size in arguments.sizes), "ratio"]
    rows = (measure_growth(name, measure, arguments.sizes) for name in BUILDERS)
    print_table(header, rows)


if __name__ == "__main__":
    main()
