"""`table.apply(frame)` against a hand-written Polars `when/then` chain.

python -m benchmarks.frames [SPEC] [--rows N]

SPEC holds one `policy first` table with one output; by default, a seeded one of a hundred
pricing rules. The chain has a `when` for each row, checks no input and gives floats. Both
use every core.
"""

import argparse
import functools
import operator
import random
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import treewright
from benchmarks.harness import print_table, time_interleaved
from treewright.compiler.evaluate.loaded_table import LoadedTable
from treewright.compiler.ir.intervals import ALL_VALUES, IntervalSet
from treewright.compiler.ir.nodes import Table, Variable

COLUMNS = {
    "region: string": [f'"{code}"' for code in "AT BE CH CZ DK FI NO SE".split()],
    "plan: one of free, team, firm, global": ["free", "team", "firm", "global"],
    "source: one of advert, search, friend": ["advert", "search", "friend"],
    "spend: decimal in [0..)": ["< 40", "[40..300)", ">= 300", ">= 900"],
    "seats: int in [1..99]": ["< 5", "[5..30)", ">= 60"],
    "renewal: bool": ["true", "false"],
}


def make_pricing_spec() -> str:
    rng = random.Random(0)
    rows = [[declaration.partition(":")[0] for declaration in COLUMNS] + ["rate"]]
    for rule in range(100):
        tested = {0, *rng.sample(range(1, 6), 3 if rule < 30 else 2)}
        cells = [
            rng.choice(c) if n in tested else "-"
            for n, c in enumerate(COLUMNS.values())
        ]
        rows.append([*cells, f"0.{rng.randint(1, 30):02}"])
    lines = [
        "policy first",
        *(f"input {declaration}" for declaration in COLUMNS),
        "output rate: decimal",
    ]
    lines += [*(f"| {' | '.join(row)} |" for row in rows), "default 0"]
    return "table pricing:\n" + "".join(f"    {line}\n" for line in lines)


def truncate_rules(spec: str, count: int) -> str:
    lines = spec.splitlines(keepends=True)
    rows = [n for n, line in enumerate(lines) if line.lstrip().startswith("|")]
    return "".join(line for n, line in enumerate(lines) if n not in rows[count + 1 :])


def make_random_frame(table: Table, rows: int) -> pl.DataFrame:
    rng, columns = np.random.default_rng(0), {}
    for n, column in enumerate(table.columns):
        value_type = column.type
        ordinals = sorted(
            {bound[0] for rule in table.rules for bound in rule.cells[n].bounds}
        )
        if value_type.choices or value_type.kind == "string":
            choices = pl.Series(value_type.choices or [*ordinals, "other"])
            columns[column.name] = choices.gather(rng.integers(0, len(choices), rows))
        elif value_type.kind == "bool":
            columns[column.name] = pl.Series(rng.random(rows) < 0.5)
        elif value_type.kind == "int":
            low, high = (bound[0] for bound in value_type.domain.bounds)
            columns[column.name] = pl.Series(rng.integers(low, high, rows))
        else:
            columns[column.name] = pl.Series(
                rng.integers(0, int(ordinals[-1]) * 150, rows) / 100
            )
    return pl.DataFrame(columns)


def make_cell_condition(column: Variable, cell: IntervalSet) -> pl.Expr:
    value, value_type = pl.col(column.name), column.type
    if value_type.kind == "bool":
        return value if True in cell else ~value
    if not value_type.ordered:
        choices: list[Any] = [
            c for c in value_type.choices if value_type.to_ordinal(c) in cell
        ]
        choices = choices or [point for point, _ in cell.bounds[::2]]
        return value.is_in(choices) if len(choices) > 1 else value == choices[0]
    ((low, high),) = cell.iter_intervals()
    number = int if value_type.kind == "int" else float
    ends = [(value.gt if low[1] else value.ge)(number(low[0]))] if low else []
    ends += [(value.le if high[1] else value.lt)(number(high[0]))] if high else []
    return functools.reduce(operator.and_, ends)


def build_when_then_chain(table: Table) -> pl.Expr:
    built: Any = pl
    for rule in table.rules:
        cells = zip(table.columns, rule.cells, strict=True)
        tests = [
            make_cell_condition(column, cell)
            for column, cell in cells
            if cell != ALL_VALUES
        ]
        built = built.when(*tests).then(float(rule.results[0][0]))
    return built.otherwise(float(table.default[0]))


def compare(spec: str, path: Path, frame: pl.DataFrame) -> list[object]:
    path.write_text(spec)
    table, checked = treewright.load_table(path), LoadedTable(spec, path, None, False)
    written = build_when_then_chain(checked.plan.table)
    ours, peer_result = (
        table.apply(frame).to_series(),
        frame.select(written).to_series(),
    )
    assert np.allclose(ours.cast(pl.Float64), peer_result)
    as_pandas = frame.to_pandas()
    times = time_interleaved(
        {
            "ours": lambda: table.apply(frame),
            "eager": lambda: frame.select(written),
            "lazy": lambda: frame.lazy().select(written).collect(),
            "pandas": lambda: table.apply(as_pandas),
        },
        rounds=3,
    )
    peer = min(times["eager"], times["lazy"])
    return [
        times["ours"] * 1e3,
        peer * 1e3,
        peer / times["ours"],
        times["pandas"] * 1e3,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec", nargs="?", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    spec = options.spec.read_text() if options.spec else make_pricing_spec()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "spec.tw")
        table = LoadedTable(spec, path, None, False).plan.table
        strings = make_random_frame(table, options.rows)
        enums = strings.cast(
            {c.name: pl.Enum(c.type.choices) for c in table.columns if c.type.choices}
        )
        print_table(
            [
                "Rules",
                "Choices as",
                "apply, ms",
                "when/then, ms",
                "Ratio",
                "apply on pandas, ms",
            ],
            (
                [count, dtype_name, *compare(truncate_rules(spec, count), path, frame)]
                for count in (len(table.rules), 10)
                for dtype_name, frame in (("String", strings), ("Enum", enums))
            ),
        )


if __name__ == "__main__":
    main()
