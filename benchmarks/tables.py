"""Compiled tables beside the zen-engine rules engine and hand-written row-by-row ifs.

    python -m benchmarks.tables [ROWS...]

The tables price a parcel. `unique` ones partition the inputs, as a tariff does; `first`
ones are overlapping special offers. Every contender is first checked against the others.
"""

import json
import random
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import zen

from benchmarks.harness import print_table, time_interleaved

type Cell = range | tuple[str, ...] | tuple[bool, ...]
type Row = tuple[dict[str, Cell], int]

INPUTS: dict[str, Cell] = {
    "zone": tuple("north south east west centre islands europe world".split()),
    "tier": ("basic", "silver", "gold", "business"),
    "express": (False, True),
    "grams": range(0, 30_000),
    "value": range(0, 5_000),
}
STEPS = {"grams": 250, "value": 50}  # people choose round thresholds
CASES = 200


def make_tariff(rows: int, rng: random.Random) -> list[Row]:
    """Cut the inputs apart, again and again, until there are enough rows."""
    boxes = [dict(INPUTS)]
    while len(boxes) < rows:
        box, name = boxes.pop(0), rng.choice(list(INPUTS))
        cell, step = box[name], STEPS.get(name, 1)
        if len(cell) <= step:
            boxes.append(box)
            continue
        cut = rng.randrange(step, len(cell), step)
        boxes += [box | {name: cell[:cut]}, box | {name: cell[cut:]}]
    rng.shuffle(boxes)
    return [(box, rng.randrange(300, 9000, 10)) for box in boxes]


def make_offers(rows: int, rng: random.Random) -> list[Row]:
    """Longer lists hold narrower offers, so that late rows still fire."""
    share = min(0.5, 3 / rows**0.5)

    def make_cell(name: str) -> Cell:
        domain = INPUTS[name]
        if name not in STEPS:
            start = rng.randrange(len(domain))
            return (
                domain
                if rng.random() < 0.35
                else domain[start : start + 1 + len(domain) // 8]
            )
        steps = len(domain) // STEPS[name]
        width = rng.randint(1, max(2, int(2 * steps * share)))
        start = rng.randrange(steps - width + 1)
        return domain[start * STEPS[name] : (start + width) * STEPS[name]]

    return [
        ({name: make_cell(name) for name in INPUTS}, rng.randrange(300, 9000, 10))
        for _ in range(rows)
    ]


def format_unary_test(name: str, cell: Cell, wildcard: str) -> str:
    """A cell in the notation that specs and zen-engine share."""
    if cell == INPUTS[name]:
        return wildcard
    if isinstance(cell, range):
        return f"[{cell.start}..{cell.stop})"
    return ", ".join(map(json.dumps, cell))


def format_spec(rows: list[Row], policy: str) -> str:
    lines = [f"policy {policy}"]
    for name, domain in INPUTS.items():
        if isinstance(domain, range):
            lines.append(f"input {name}: int in [{domain.start}..{domain.stop})")
        else:
            type_name = (
                "bool"
                if domain == (False, True)
                else f"one of {', '.join(map(str, domain))}"
            )
            lines.append(f"input {name}: {type_name}")
    lines += ["output cents: int", f"| {' | '.join(INPUTS)} | cents |"]
    for box, cents in rows:
        cells = (format_unary_test(name, cell, "-") for name, cell in box.items())
        lines.append(f"| {' | '.join(cells)} | {cents} |")
    if policy == "first":
        lines.append("default 0")
    return "\n    ".join(["table price:", *lines]) + "\n"


def format_if_chain(rows: list[Row]) -> str:
    """What a careful person would write, with no check of types or domains."""

    def iter_conditions(box: dict[str, Cell]) -> Iterator[str]:
        for name, cell in box.items():
            if cell == INPUTS[name]:
                continue
            if isinstance(cell, range):
                yield f"{cell.start} <= {name} < {cell.stop}"
            elif isinstance(cell[0], bool):
                yield name if cell[0] else f"not {name}"
            else:
                yield f"{name} in {cell}" if len(cell) > 1 else f"{name} == {cell[0]!r}"

    ifs = [
        f"if {' and '.join(iter_conditions(box)) or True}: return {c}"
        for box, c in rows
    ]
    return "\n    ".join([f"def price({', '.join(INPUTS)}):", *ifs, "return 0"])


def make_zen_decision(rows: list[Row]) -> Callable[[dict[str, object]], int]:
    table = {
        "hitPolicy": "first",
        "inputs": [{"id": name, "name": name, "field": name} for name in INPUTS],
        "outputs": [{"id": "cents", "name": "cents", "field": "cents"}],
        "rules": [
            {name: format_unary_test(name, cell, "") for name, cell in box.items()}
            | {"_id": str(number), "cents": str(cents)}
            for number, (box, cents) in enumerate(rows)
        ],
    }
    graph = {
        "nodes": [
            {"id": "in", "name": "in", "type": "inputNode"},
            {
                "id": "table",
                "name": "table",
                "type": "decisionTableNode",
                "content": table,
            },
            {"id": "out", "name": "out", "type": "outputNode"},
        ],
        "edges": [
            {"id": "a", "sourceId": "in", "targetId": "table"},
            {"id": "b", "sourceId": "table", "targetId": "out"},
        ],
    }
    decision = zen.ZenEngine().create_decision(json.dumps(graph))
    return lambda case: int(decision.evaluate(case)["result"].get("cents", 0))


def time_compile(path: Path) -> float:
    """The whole command, on its second run: the first may fill Numba's cache."""
    command = [str(Path(sys.executable).with_name("treewright")), "compile", str(path)]
    subprocess.run(command, check=True, capture_output=True)
    path.with_suffix(".py").unlink()
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def measure(size: int, policy: str, directory: Path) -> list[object]:
    rng = random.Random(size)
    rows = (make_tariff if policy == "unique" else make_offers)(size, rng)
    (directory / "price.tw").write_text(format_spec(rows, policy))
    (directory / "ifs.py").write_text(format_if_chain(rows))
    seconds = time_compile(directory / "price.tw")
    ours, ifs = (
        runpy.run_path(str(directory / f))["price"] for f in ("price.py", "ifs.py")
    )
    engine = make_zen_decision(rows)
    cases: list[dict[str, object]] = [
        {name: rng.choice(domain) for name, domain in INPUTS.items()}
        for _ in range(CASES)
    ]
    arguments = [tuple(case.values()) for case in cases]
    contenders: dict[str, Callable[[], list[int]]] = {
        "ours": lambda: [ours(*values) for values in arguments],
        "ifs": lambda: [ifs(*values) for values in arguments],
        "zen": lambda: [engine(case) for case in cases],
    }
    if len({tuple(run()) for run in contenders.values()}) > 1:
        raise SystemExit(f"the contenders disagree on the {size}-row {policy} table")
    call = {name: t / CASES * 1e6 for name, t in time_interleaved(contenders).items()}
    lines = (directory / "price.py").read_text().count("\n")
    ratios = [call["ifs"] / call["ours"], call["zen"] / call["ours"]]
    return [size, policy, seconds, lines, *call.values(), *ratios]


def main() -> None:
    sizes = [int(size) for size in sys.argv[1:]] or [10, 100, 4000]
    header = ["rows", "policy", "compile, s", "lines", "Treewright, µs", "ifs, µs"]
    with tempfile.TemporaryDirectory() as directory:
        print_table(
            [*header, "zen-engine, µs", "x ifs", "x zen-engine"],
            (
                measure(n, p, Path(directory))
                for n in sizes
                for p in ("unique", "first")
            ),
        )


if __name__ == "__main__":
    main()
