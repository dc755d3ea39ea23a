"""Costs that show only in a process of their own, and the generated function's speed.

    python -m benchmarks.learning_scale [large] [first] [row] [shapes] [--rows N]

large   Quest from a CSV file, at a tenth of N rows and at N (ten million)
first   the first call ever, which compiles the engine, and the next run's first call
row     one call of the function generated for Adult, on known values
shapes  deep trees with grafts, 10,000 classes, and many unknown values in either order
"""

import argparse
import importlib.util
import inspect
import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import treewright
from benchmarks.harness import print_table, time_interleaved
from benchmarks.learning_sets import load
from benchmarks.quest import METADATA, make_quest_frame

# The kernel's own count of the peak, which unlike getrusage leaves out the parent's.
_CHILD = """
import re, sys, time
start = time.perf_counter()
import treewright
model = treewright.train(sys.argv[1], sys.argv[2], workers=int(sys.argv[3]))
seconds = time.perf_counter() - start
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(seconds, int(peak) * 1024 / 1e6, model.nodes)
"""


def write_quest(directory: Path, rows: int) -> list[str]:
    data, metadata = directory / "quest.csv", directory / "quest.columns"
    make_quest_frame(rows).write_csv(data)
    metadata.write_text("".join(",".join(line) + "\n" for line in METADATA))
    return [str(data), str(metadata)]


def train_in_subprocess(
    files: list[str], workers: int, **environment: str
) -> list[float]:
    command = [sys.executable, "-c", _CHILD, *files, str(workers)]
    output = subprocess.check_output(command, env={**os.environ, **environment})
    return [float(word) for word in output.split()]


def benchmark_large(directory: Path, rows: int) -> None:
    train_in_subprocess(
        write_quest(directory, min(rows, 200_000)), 2
    )  # fills the cache
    results = []
    for size in rows // 10, rows:
        files = write_quest(directory, size)
        results += [
            [size, workers, *train_in_subprocess(files, workers)] for workers in (1, 2)
        ]
    print_table(["Quest rows", "threads", "seconds", "peak, MB", "nodes"], results)


def benchmark_first(directory: Path, rows: int) -> None:
    files, cache = write_quest(directory, min(rows, 200_000)), str(directory / "cache")
    print_table(
        ["run", "seconds", "peak, MB", "nodes"],
        (
            [run, *train_in_subprocess(files, 2, NUMBA_CACHE_DIR=cache)]
            for run in ("first", "second")
        ),
    )


def benchmark_row(directory: Path, rows: int) -> None:
    frame = load("adult", rows)
    treewright.train(frame).save(directory / "income.py")
    spec = importlib.util.spec_from_file_location("income", directory / "income.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    names = inspect.signature(module.income).parameters
    known = frame.dropna().iloc[:1000, :-1].set_axis(list(names), axis=1)
    # Real callers write keywords in their source, where Python interns them.
    people = [
        {sys.intern(k): v for k, v in record.items()}
        for record in known.to_dict("records")
    ]
    seconds = time_interleaved(
        {"row": lambda: [module.income(**person) for person in people]}
    )["row"]
    print_table(
        ["generated function", "microseconds a call"],
        [["adult", seconds / len(people) * 1e6]],
    )


def iter_worst_case_frames(
    rows: int,
) -> Iterator[tuple[str, pd.DataFrame, dict[str, str]]]:
    for size in rows // 250, rows // 125, rows // 62:
        x = np.arange(size)
        for prune in "error", "graft":
            stripes = pd.DataFrame({"x": x, "y": x // 100 % 2})
            yield f"stripes, prune={prune}", stripes, {"prune": prune}
    random, size = np.random.default_rng(0), min(rows // 100, 100_000)
    frame = pd.DataFrame(random.random((size, 8)), columns=list("abcdefgh"))
    yield "many classes", frame.assign(y=random.permutation(size) // 10), {}
    frame = frame[: size * 3 // 10]
    classes = (frame.sum(axis=1) + random.random(len(frame))).astype(int)
    frame = frame.mask(random.random(frame.shape) < 0.2).assign(y=classes)
    for growth in "depth_first", "breadth_first":
        yield f"a fifth unknown, {growth}", frame, {"growth": growth}


def benchmark_shapes(directory: Path, rows: int) -> None:
    results = []
    for name, frame, options in iter_worst_case_frames(rows):
        call = partial(treewright.train, frame, **options)
        call()
        tracemalloc.start()
        nodes, peak = call().nodes, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        results.append(
            [name, len(frame), time_interleaved({name: call})[name], peak / 1e6, nodes]
        )
    print_table(["shape", "rows", "seconds", "allocated, MB", "nodes"], results)


def main() -> None:
    parts = {
        "large": benchmark_large,
        "first": benchmark_first,
        "row": benchmark_row,
        "shapes": benchmark_shapes,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--rows", type=int, default=10_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for part in options.parts or parts:
            parts[part](Path(directory), options.rows)


if __name__ == "__main__":
    main()
