"""Each feature through each interface, on a tiny input, a usual one and ten times that.

python -m benchmarks.interfaces [start] [sizes] [-k PATTERN] [--quick]

The inputs are synthetic. Options are left at their defaults, so all cores are used.
Memory is the peak of the whole process, inputs included. A kernel that only large inputs
use adds its compilation to that peak, until it is cached.
"""

import argparse
import json
import os
import random
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from PIL import Image
from scipy import ndimage

import treewright
from benchmarks import importing, proofs, tables
from benchmarks.harness import get_corpus_directory, print_table
from benchmarks.processes import TREEWRIGHT, Run, run, run_warm


class Size(NamedTuple):
    image_side: int
    row_count: int
    rule_count: int


SIZES = {
    "tiny": Size(32, 100, 5),
    "usual": Size(2000, 50_000, 100),
    "ten times": Size(6325, 500_000, 1000),
}
RULES_PER_TARIFF = 10
ORDER_ROW_DIVISOR = 10  # an order is a nested record, so there are fewer of them
MAX_REPEATS = 3
REPEAT_BUDGET_SECONDS = 2
WRITTEN_CASES = "written.csv"

KERNELS = """
labeler runs:
    connectivity 8

labeler tree:
    connectivity 4
    method tree

filter smooth:
    mask:
        . n .
        w x e
        . s .
    center x
    let lit = n + w + x + e + s
    | lit  | result |
    | >= 3 | 1      |
    default 0
"""
RECORDS = """
type Zone = one of north, south, east, west

record Parcel:
    grams: int in [1..)
    price: decimal places 2 in [0..)

record Order:
    zone: Zone
    express: bool
    parcels: list of Parcel
"""

IMAGE = "import numpy; image = numpy.load('image.npy')"
VOLUME = "import numpy; volume = numpy.load('volume.npy')"
LABELS = "import numpy; labels = numpy.load('labels.npy')"
CELLS = "import numpy; cells = numpy.load('cells.npy')"
SKELETON = "import numpy; skeleton = numpy.load('skeleton.npy')"
CASES = "import {0}; table = treewright.load_table('{1}.tw'); cases = {0}.read_csv('{2}.csv')"
FRAME = "import polars; frame = polars.read_csv('rows.csv')"
MODEL = f"{FRAME}; model = treewright.load_model('model.twm')"
RISK = f"{FRAME}; model = treewright.load_model('risk.twm')"
ROW = "row = {'f%d' % i: i / 9 for i in range(8)} | {'shop': 'shop 1'}"
RISK_QUERY = "model.to_sql('cases', dialect='duckdb', proba=True, leaf=True)"
COMPILER = "from treewright.compiler.pipeline import compile_file"
ORDER = """
import contextlib, json, types, orders
order = json.loads(
    Path('order.json').read_text(), object_hook=lambda item: types.SimpleNamespace(**item)
)
async def fetch_tier():
    return 'gold'
def run_coroutine(coroutine):  # an event loop would take most of the time
    with contextlib.suppress(StopIteration):
        coroutine.send(None)
"""
ONE_ORDER = (
    'tier=gold order.zone=east order.express=true order.parcels=[{"grams":7,"price":9}]'
)
TIMER = """
import timeit
from pathlib import Path
import treewright
{setup}
timer = timeit.Timer(lambda: {call})
timer.timeit(1)
best = timer.timeit(1)
calls = max(1, int(0.05 / best))
repeats = min({max_repeats}, int({budget} / best))
print(min([best, *(seconds / calls for seconds in timer.repeat(repeats, calls))]))
"""
IMAGE_JOB = """
import numpy as np
rows, columns = np.ogrid[:200, :600]
image = np.sin(rows / 14) * np.sin(columns / 19 + rows / 40)
properties = ["label", "area", "perimeter", "intensity_mean"]
"""
OUR_IMAGE_JOB = f"""{IMAGE_JOB}
import treewright
mask = treewright.opening(image > treewright.threshold_otsu(image) + 0.3)
labels = treewright.clear_border(treewright.label(mask)[0])
treewright.measure(labels, image, properties)
treewright.contours(labels)
"""
SCIKIT_IMAGE_JOB = f"""{IMAGE_JOB}
from skimage import filters, measure, morphology, segmentation
mask = morphology.opening(image > filters.threshold_otsu(image) + 0.3)
labels = segmentation.clear_border(measure.label(mask))
measure.regionprops_table(labels, image, properties)
measure.find_contours(labels > 0)
"""
SCIKIT_LEARN = """
import pickle, sys, pandas
from sklearn.tree import DecisionTreeClassifier
rows = pandas.read_csv(sys.argv[1], na_values="?")
X = rows.iloc[:, :-1].apply(lambda c: c if c.dtype.kind in "if" else c.factorize()[0])
tree = DecisionTreeClassifier(criterion="entropy").fit(X, rows.iloc[:, -1])
pickle.dump(tree, open("tree.pickle", "wb"))
"""


def write_images(directory: Path, size: Size) -> None:
    side = size.image_side
    rng = np.random.default_rng(side)
    blobs = ndimage.uniform_filter(rng.random((side, side), np.float32), 9) > 0.52
    Image.fromarray(blobs).save(directory / "image.png")
    cube = [round(side ** (2 / 3))] * 3
    labels, _ = treewright.label(blobs)
    arrays = {
        "image": blobs,
        "volume": ndimage.uniform_filter(rng.random(cube, np.float32), 9) > 0.51,
        "labels": labels,
        "cells": treewright.expand_labels(labels, 5),
        "skeleton": treewright.thin(blobs),
    }
    for name, array in arrays.items():
        np.save(directory / f"{name}.npy", array)
    (directory / "kernels.tw").write_text(KERNELS)
    proofs.run_command("compile", directory / "kernels.tw")


def write_models(directory: Path, size: Size) -> None:
    rng, rows = np.random.default_rng(size.row_count), size.row_count
    numbers, shops = rng.random((8, rows)).round(4), rng.integers(0, 12, rows)
    score = numbers[:4].sum(axis=0) + shops % 3 / 4 + rng.normal(0, 0.1, rows)
    columns = {f"f{i}": column for i, column in enumerate(numbers)}
    columns |= {"shop": np.char.add("shop ", shops.astype(str))}
    frame = pl.DataFrame(columns | {"sold": np.where(score > 2.2, "yes", "no")})
    frame.write_csv(directory / "rows.csv")
    models = {
        "model": treewright.train(frame),
        "risk": treewright.train(frame, max_leaves=16, positive="yes"),
    }
    for name, model in models.items():
        model.save(directory / f"{name}.twm")
        model.save(directory / f"{name}.py")


def write_tables(directory: Path, size: Size) -> None:
    tariff = tables.make_tariff(size.rule_count, random.Random(size.image_side))
    (directory / "price.tw").write_text(tables.format_spec(tariff, "unique"))
    edited = [(tariff[0][0], 1), *tariff[1:]]
    (directory / "edited.tw").write_text(tables.format_spec(edited, "unique"))
    rng = np.random.default_rng(size.row_count)
    cases = {
        name: rng.choice(values, size.row_count)
        for name, values in tables.INPUTS.items()
    }
    pl.DataFrame(cases).write_csv(directory / "cases.csv")
    rows = [[*importing.format_cells(box), cents] for box, cents in tariff]
    rows.append([*["-"] * len(tables.INPUTS), 0])
    sheet = pl.DataFrame(rows, [*tables.INPUTS, "cents"], orient="row")
    sheet.write_csv(directory / "rules.csv")
    proofs.run_command("fmt", directory / "price.tw", directory / "edited.tw")
    proofs.run_command("compile", directory / "price.tw")


def make_tax_spec(band_count: int, lowest_rate: Decimal) -> str:
    """Return a progressive tax in whole cents, with assertions over all its bands."""
    rows, lower_tax = [], Decimal(0)
    for index in range(band_count):
        rate = Decimal("0.1") + index * Decimal("0.002") if index else lowest_rate
        start = index * 1000
        band = f"[{start}..{start + 999}.99]"
        rows.append(f"| {band} | round({lower_tax} + (pay - {start}) * {rate}, 2) |")
        lower_tax += rate * 1000
    return proofs.make_table(
        "tax",
        [
            f"input pay: decimal places 2 in [0..{band_count * 1000})",
            "output due: decimal places 2 in [0..)",
            "| pay | due |",
            *rows,
            "assert due <= pay",
            "assert due increases with pay",
        ],
    )


def write_proofs(directory: Path, size: Size) -> None:
    band_count = max(2, size.rule_count // 10)
    for name, rate in [("tax", "0.1"), ("tax_edited", "0.09")]:
        (directory / f"{name}.tw").write_text(make_tax_spec(band_count, Decimal(rate)))
    cents = np.random.default_rng(0).integers(0, band_count * 100_000, size.row_count)
    pl.DataFrame({"pay": cents / 100}).write_csv(directory / "pay.csv")
    proofs.run_command("compile", directory / "tax.tw")


def make_orders_spec(tariff_count: int) -> str:
    """Return a table that totals an order's parcels, and adds up imported tariffs."""
    indices = range(tariff_count)
    imports = "".join(f"from tariff{i} import price as fee{i}\n" for i in indices)
    arguments = "order.zone, tier, order.express, grams, value"
    table = proofs.make_table(
        "shipping",
        [
            "policy collect sum",
            "trace",
            "input order: Order",
            "input tier: async lazy one of basic, silver, gold, business cost 50",
            "let grams = min(sum(item.grams for item in order.parcels), 29_999)",
            "let value = min(floor(sum(item.price for item in order.parcels)), 4999)",
            "output cents: int",
            "| grams | cents |",
            *(f"| > {i} | fee{i}({arguments}) |" for i in indices),
        ],
    )
    return f"from records import Order\n{imports}{table}"


def make_order(parcel_count: int, rng: random.Random) -> dict[str, object]:
    parcels = [
        {"grams": rng.randint(1, 9000), "price": rng.randrange(100_000) / 100}
        for _ in range(parcel_count)
    ]
    zone = rng.choice(["north", "south", "east", "west"])
    return {"zone": zone, "express": rng.random() < 0.5, "parcels": parcels}


def write_rule_set(directory: Path, size: Size) -> None:
    rng = random.Random(size.rule_count)
    tariff_count = max(2, size.rule_count // RULES_PER_TARIFF)
    for index in range(tariff_count):
        spec = tables.format_spec(tables.make_tariff(RULES_PER_TARIFF, rng), "unique")
        (directory / f"tariff{index}.tw").write_text(f"{spec}    trace\n")
    (directory / "records.tw").write_text(RECORDS)
    (directory / "orders.tw").write_text(make_orders_spec(tariff_count))
    (directory / "order.json").write_text(json.dumps(make_order(size.rule_count, rng)))
    orders = [
        {"order": make_order(rng.randint(1, 5), rng), "tier": "gold"}
        for _ in range(size.row_count // ORDER_ROW_DIVISOR)
    ]
    pl.DataFrame(orders).write_ndjson(directory / "orders.jsonl")
    proofs.run_command("fmt", directory / "orders.tw")
    proofs.run_command("compile", directory / "orders.tw")


def write_dmn_model(directory: Path, size: Size) -> None:
    decision_count = max(2, size.rule_count // importing.RULES_A_DECISION)
    last_total = f"total{decision_count // 2}"
    result = importing.make_text_element("literalExpression", last_total)
    elements = [
        *importing.iter_model_elements(decision_count),
        importing.make_decision_element("quote", result, [last_total]),
    ]
    model = directory / "quote.dmn"
    model.write_text(f"<definitions>{''.join(elements)}</definitions>")
    proofs.run_command("import", model)
    proofs.run_command("compile", model.with_suffix(".tw"))


class Call(NamedTuple):
    feature: str
    setup: str
    expression: str
    interface: str = "function"

    def measure(self, directory: Path) -> str:
        script = TIMER.format(
            setup=self.setup,
            call=self.expression,
            max_repeats=MAX_REPEATS,
            budget=REPEAT_BUDGET_SECONDS,
        )
        _, megabytes, output = run([sys.executable, "-c", script], directory)
        return format_measurement(float(output), megabytes)


class Command(NamedTuple):
    line: str
    interface: str = "command"

    @property
    def feature(self) -> str:
        return f"`{self.line}`"

    def measure(self, directory: Path) -> str:
        runs: list[Run] = []
        while (
            len(runs) < MAX_REPEATS
            and sum(result.seconds for result in runs) < REPEAT_BUDGET_SECONDS
        ):
            # `--write-cases` never replaces a file.
            (directory / WRITTEN_CASES).unlink(missing_ok=True)
            runs.append(run([TREEWRIGHT, *self.line.split()], directory))
        return format_measurement(*min(runs)[:2])


def make_api_call(setup: str, expression: str) -> Call:
    return Call(f"`{expression}`", setup, f"treewright.{expression}")


def make_module_call(setup: str, expression: str) -> Call:
    module, _, call = expression.partition(".")
    return Call(f"`{call}`", f"import {module}\n{setup}", expression, "module")


class Area(NamedTuple):
    name: str
    write_inputs: Callable[[Path, Size], None]
    jobs: list[Call | Command]


AREAS = [
    Area(
        "images",
        write_images,
        [
            make_api_call(IMAGE, "label(image)"),
            make_module_call(IMAGE, "kernels.runs(image)"),
            make_module_call(IMAGE, "kernels.tree(image)"),
            make_api_call(IMAGE, "component_stats(image)"),
            make_api_call(IMAGE, "keep_components(image, largest=3)"),
            make_api_call(IMAGE, "fill_holes(image)"),
            make_api_call(
                LABELS, "measure(labels, None, ['area', 'perimeter', 'solidity'])"
            ),
            make_api_call(LABELS, "clear_border(labels)"),
            make_api_call(LABELS, "find_boundaries(labels)"),
            make_api_call(IMAGE, "contours(image)"),
            make_api_call(IMAGE, "thin(image)"),
            make_api_call(VOLUME, "thin(volume)"),
            make_api_call(VOLUME, "opening(volume)"),
            make_api_call(IMAGE, "erode(image)"),
            make_module_call(IMAGE, "kernels.smooth(image)"),
            Command("label image.png"),
            Command("label image.png -o labels.tif --stats stats.csv"),
            Command(
                "label image.png --stats stats.csv --properties perimeter,solidity"
            ),
            Command("profile kernels.tw image.png -o profile.json"),
        ],
    ),
    Area(
        "label-images",
        write_images,
        [
            make_api_call(IMAGE, "distance_transform(image)"),
            make_api_call(LABELS, "expand_labels(labels, 5)"),
            make_api_call(IMAGE, "split_objects(image)"),
            make_api_call(CELLS, "contacts(cells)"),
            make_api_call(SKELETON, "skeleton_branches(skeleton)"),
            make_api_call(SKELETON, "prune_skeleton(skeleton, 5)"),
            make_api_call(LABELS, "renumber(labels)"),
            make_api_call(CELLS, "keep_components(cells, largest=1, per_value=True)"),
            make_api_call(CELLS, "fill_holes(cells, by_value=True)"),
            make_api_call(CELLS, "erode(cells, by_value=True)"),
            Command("label image.png --split"),
            Command(
                "label image.png --split --min-distance 5 --spacing 2,1 -o split.npy"
            ),
            Command(
                "label cells.npy --by-value --min-area 20 --clear-border -o kept.npy"
            ),
        ],
    ),
    Area(
        "models",
        write_models,
        [
            make_api_call(FRAME, "train(frame)"),
            make_api_call(FRAME, "train(frame, max_leaves=16)"),
            make_api_call(FRAME, "train(frame, max_leaves='auto')"),
            Call("`predict`", MODEL, "model.predict(frame)"),
            make_api_call("", "load_model('model.twm')"),
            make_module_call(FRAME, "model.model_frame(frame)"),
            make_module_call(ROW, "model.model(**row)"),
            make_module_call(ROW, "model.model_proba(**row)"),
            Command("train rows.csv -o trained.twm"),
            Command("train rows.csv -o trained.py"),
            Command("train rows.csv --max-leaves 16 -o small.py"),
            Command("predict model.twm rows.csv -o scores.csv"),
        ],
    ),
    Area(
        "risk-models",
        write_models,
        [
            make_api_call(
                FRAME, "train(frame, max_leaves=16, positive='yes', monotone={'f0': 1})"
            ),
            Call("`apply`", RISK, "model.apply(frame)"),
            Call("`refit`", RISK, "model.refit(frame)"),
            Call("`leaf_table`", RISK, "model.leaf_table(frame)"),
            Call("`to_sql`", RISK, RISK_QUERY),
            Call(
                "its query, on DuckDB",
                f"{RISK}; import duckdb; query = {RISK_QUERY}\n"
                "duckdb.read_csv('rows.csv').create('cases')",
                "duckdb.sql(query).to_arrow_table()",
                "SQL",
            ),
            make_module_call(ROW, "risk.risk_reasons(**row)"),
            make_module_call(FRAME, "risk.risk_frame(frame, proba=True, leaf=True)"),
            Command(
                "train rows.csv --max-leaves 16 --positive yes --increasing f0 -o monotone.py"
            ),
            Command("train rows.csv --refit risk.twm -o refitted.twm"),
            Command("predict risk.twm rows.csv --proba --leaf -o scores.csv"),
            Command("sql risk.twm --dialect duckdb --proba --leaf"),
        ],
    ),
    Area(
        "tables",
        write_tables,
        [
            make_module_call("", "price.price('east', 'gold', True, 700, 90)"),
            *(
                Call(
                    f"`apply`, {library}",
                    CASES.format(library, "price", "cases"),
                    "table.apply(cases)",
                )
                for library in ("polars", "pandas")
            ),
            Command("fmt --check price.tw"),
            Command("compile --check price.tw"),
            Command("report price.tw --html price.html"),
            Command("report price.tw edited.tw --cases cases.csv"),
            Command("run price.tw --cases cases.csv -o answers.csv"),
            Command("sql price.tw --dialect duckdb"),
            Command("import rules.csv"),
        ],
    ),
    Area(
        "proofs",
        write_proofs,
        [
            Call("`compile_file`", COMPILER, "compile_file(Path('tax.tw'))"),
            Call("`apply`", CASES.format("polars", "tax", "pay"), "table.apply(cases)"),
            make_module_call(
                "import decimal; pay = decimal.Decimal('812.35')", "tax.tax(pay)"
            ),
            Command("compile --check tax.tw"),
            Command("report tax.tw tax_edited.tw"),
            Command(f"run tax.tw --write-cases {WRITTEN_CASES}"),
        ],
    ),
    Area(
        "rule-sets",
        write_rule_set,
        [
            Call("`compile_file`", COMPILER, "compile_file(Path('orders.tw'))"),
            Call(
                "`apply`, records",
                "import polars; table = treewright.load_table('orders.tw'); "
                "cases = polars.read_ndjson('orders.jsonl')",
                "table.apply(cases)",
            ),
            *(
                Call(
                    f"`{name}`, async",
                    ORDER,
                    f"run_coroutine(orders.{name}(order, fetch_tier))",
                    "module",
                )
                for name in ("shipping", "shipping_trace")
            ),
            Command("fmt --check orders.tw"),
            Command("compile --check orders.tw"),
            Command(f"run orders.tw --trace {ONE_ORDER}"),
            Command("run orders.tw --cases orders.jsonl -o answers.csv"),
        ],
    ),
    Area(
        "dmn",
        write_dmn_model,
        [
            Call(
                "`import_file`",
                "from treewright.compiler.importers.importing import import_file",
                "import_file(Path('quote.dmn'))",
            ),
            make_module_call(
                "case = dict(zone='east', tier='gold', express=True, grams=700, value=90)",
                "quote.quote(**case)",
            ),
            Command("import quote.dmn"),
            Command("compile --check quote.tw"),
        ],
    ),
]


def format_measurement(seconds: float, megabytes: float) -> str:
    scale, unit = (
        (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    )
    return f"{seconds * scale:.3g} {unit}, {megabytes:.0f} MB"


def measure_sizes(directories: dict[Path, Size], pattern: str) -> Iterator[list[str]]:
    """Measure the jobs whose `AREA: FEATURE` matches `pattern`, smallest size first."""
    completed_writers = set()
    for area in AREAS:
        for job in area.jobs:
            if not re.search(pattern, f"{area.name}: {job.feature}"):
                continue
            if area.write_inputs not in completed_writers:
                completed_writers.add(area.write_inputs)
                for directory, size in directories.items():
                    area.write_inputs(directory, size)
            job.measure(next(iter(directories)))  # fills the kernel cache
            yield [
                area.name,
                job.feature,
                job.interface,
                *map(job.measure, directories),
            ]


def run_cold(command: list[str], directory: Path) -> Run:
    with tempfile.TemporaryDirectory() as cache:
        return run(command, directory, os.environ | {"NUMBA_CACHE_DIR": cache})


def measure_startup(directory: Path) -> Iterator[list[str]]:
    page = get_corpus_directory().resolve() / "images/documents/magazine.png"
    adult = get_corpus_directory().resolve() / "training/adult.csv.gz"
    python = [sys.executable, "-c"]
    jobs = {
        "`--help`": [TREEWRIGHT, "--help"],
        "`compile --check`, a small table": [
            TREEWRIGHT,
            "compile",
            "--check",
            "price.tw",
        ],
        "`import numba`": [*python, "import numba"],
        "the README's image example": [*python, OUR_IMAGE_JOB],
        "a scikit-image script doing the same": [*python, SCIKIT_IMAGE_JOB],
        "a script that calls `label`": [
            *python,
            "import treewright; treewright.label([[1]])",
        ],
        "a script that calls `thin`": [
            *python,
            "import treewright; treewright.thin([[1]])",
        ],
        "`label`, an 8-megapixel page": [TREEWRIGHT, "label", str(page)],
        "`train`, Adult": [TREEWRIGHT, "train", str(adult), "-o", "adult.twm"],
        "a scikit-learn script doing the same": [*python, SCIKIT_LEARN, str(adult)],
    }
    for name, command in jobs.items():
        first = min(run_cold(command, directory) for _ in range(MAX_REPEATS))
        yield [
            name,
            format_measurement(*first[:2]),
            format_measurement(*run_warm(command, directory)[:2]),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["start", "sizes"])
    parser.add_argument("-k", default="", help="a regex for `AREA: FEATURE`")
    parser.add_argument("--quick", action="store_true", help="only the tiny size")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        if "start" in options.parts:
            write_tables(Path(root), SIZES["tiny"])
            print_table(
                ["Process", "With no kernel cached", "Warm"],
                measure_startup(Path(root)),
            )
        if "sizes" in options.parts:
            names = ["tiny"] if options.quick else list(SIZES)
            directories = {Path(root, name): SIZES[name] for name in names}
            for directory in directories:
                directory.mkdir()
            print_table(
                ["Area", "Feature", "Interface", *names],
                measure_sizes(directories, options.k),
            )


if __name__ == "__main__":
    main()
