"""`table.apply(frame)` on computed decimals, against a loop over the generated function.

python -m benchmarks.money [SPEC TABLE] [--rows N]

By default, the table is a payroll tax of five tables that call each other. Inputs are
uniform over their domains, and a decimal is an amount in cents of up to 150,000. The
loop gets ready-made arguments, and builds no frame. Both use one thread.
"""

import os

os.environ["POLARS_MAX_THREADS"] = "1"  # Polars reads it on import

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import print_table, time_interleaved
from treewright.compiler.evaluate.loaded_table import LoadedTable
from treewright.compiler.ir.types import Type, TypeKind
from treewright.runtime.io.frames.columns import EPOCH_ORDINAL
from treewright.tables import Table

LOOP_ROWS = 20_000
PAYROLL_SPEC = """
table allowance:
    input pay: decimal in [0..)
    input children: int in [0..6]
    output euros: decimal
    | pay       | euros                                                    |
    | <= 80_000 | 9000 + children * 1250.50                                |
    | > 80_000  | max(9000 + children * 1250.50 - (pay - 80_000) / 4, 0)   |

table national_tax:
    policy collect sum
    input base: decimal
    output euros: decimal
    | base     | euros                                |
    | > 0      | min(base, 15_000) * 0.14             |
    | > 15_000 | (min(base, 45_000) - 15_000) * 0.27  |
    | > 45_000 | (min(base, 90_000) - 45_000) * 0.38  |
    | > 90_000 | (base - 90_000) * 0.46               |

table local_rate:
    input district: one of city, coast, hills
    input paid: date in [2030-01-01..2032-01-01)
    output rate: decimal
    | district     | paid          | rate  |
    | city         | < 2031-01-01  | 0.035 |
    | city         | >= 2031-01-01 | 0.04  |
    | coast, hills | -             | 0.025 |

table pension:
    input pay: decimal in [0..)
    output euros: decimal
    default round_even(min(pay, 70_000) / 12, 2)

table payroll_tax:
    input pay: decimal in [0..)
    input children: int in [0..6]
    input district: one of city, coast, hills
    input paid: date in [2030-01-01..2032-01-01)
    let base = max(pay - allowance(pay, children) - pension(pay), 0)
    output euros: decimal
    default round(national_tax(base) + base * local_rate(district, paid), 2)
"""


def make_random_series(
    value_type: Type, row_count: int, rng: np.random.Generator
) -> pl.Series:
    if value_type.kind == TypeKind.DECIMAL:
        cents = rng.integers(0, 15_000_000, row_count)
        series = pl.Series(cents / 100).cast(pl.Decimal(38, 2))
    else:
        low, high = (ordinal for ordinal, _ in value_type.domain.bounds)
        series = pl.Series(rng.integers(low, high, row_count))
    if value_type.choices:
        series = pl.Series(value_type.choices).gather(series)
    elif value_type.kind == TypeKind.DATE:
        series = (series - EPOCH_ORDINAL).cast(pl.Date)
    elif value_type.kind == TypeKind.BOOL:
        series = series.cast(pl.Boolean)
    if value_type.optional:
        series = series.set(pl.Series(rng.random(row_count) < 0.5), None)
    return series


def iter_results(
    text: str, path: Path, name: str, row_count: int
) -> Iterator[list[object]]:
    table, loaded = Table(text, path, name), LoadedTable(text, path, name)
    (function,), parameters = loaded.functions, loaded.plan.table.parameters
    rng = np.random.default_rng(0)
    decimals = pl.DataFrame(
        {
            item.name: make_random_series(item.type, row_count, rng)
            for item in parameters
        }
    )
    cases = [
        [
            (lambda fetched=value: fetched) if parameter.lazy else value
            for parameter, value in zip(parameters, row, strict=True)
        ]
        for row in decimals.head(LOOP_ROWS).rows()
    ]
    results = [function(*case) for case in cases]
    expected = [item if isinstance(item, tuple) else (item,) for item in results]
    floats = decimals.cast({pl.selectors.decimal(): pl.Float64})
    for label, frame in [
        ("Polars, Decimal", decimals),
        ("Polars, Float64", floats),
        ("pandas, float64", floats.to_pandas()),
    ]:
        outputs = table.apply(frame[:LOOP_ROWS], workers=1)
        columns = (outputs[column].to_list() for column in outputs.columns)
        assert list(zip(*columns, strict=True)) == expected
        times = time_interleaved(
            {
                "apply": lambda frame=frame: table.apply(frame, workers=1),
                "loop": lambda: [function(*case) for case in cases],
            },
            rounds=3,
        )
        apply_time, loop_time = times["apply"] / row_count, times["loop"] / len(cases)
        yield [label, apply_time * 1e9, loop_time * 1e9, loop_time / apply_time]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec", nargs="?", type=Path)
    parser.add_argument("table", nargs="?", default="payroll_tax")
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    text = options.spec.read_text() if options.spec else PAYROLL_SPEC
    path = options.spec or Path("payroll.tw")
    print_table(
        ["Amounts as", "apply, ns a row", "Loop, ns a row", "Ratio"],
        iter_results(text, path, options.table, options.rows),
    )


if __name__ == "__main__":
    main()
