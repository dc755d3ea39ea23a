"""What the benchmarks share: the corpus, fair timing and Markdown tables."""

import os
import time
import tracemalloc
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image


def get_corpus_directory() -> Path:
    if "TREEWRIGHT_DATA" not in os.environ:
        raise SystemExit("set TREEWRIGHT_DATA to the directory of benchmark data")
    return Path(os.environ["TREEWRIGHT_DATA"])


def load_real_images(category: str = "*") -> dict[str, NDArray[np.uint8]]:
    """Load the corpus images as bytes of 0 and 1, which every peer accepts."""
    paths = sorted(get_corpus_directory().glob(f"images/{category}/*.png"))
    return {p.stem: np.minimum(np.array(Image.open(p).convert("L")), 1) for p in paths}


def make_noise_images(side: int) -> dict[str, NDArray[np.uint8]]:
    """Make seeded squares of every density, in grains of 1 to 16 pixels."""
    rng = np.random.default_rng(0)
    return {
        f"density {density}, grain {grain}": np.kron(
            rng.random((side // grain, side // grain)) < density,
            np.ones((grain, grain), np.uint8),
        )
        for density in (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)
        for grain in (1, 2, 4, 16)
    }


def time_interleaved(
    contenders: Mapping[str, Callable[[], object]],
    rounds: int = 5,
    min_round_seconds: float = 0.02,
) -> dict[str, float]:
    """Return each contender's best time for one call, in seconds, after a warm-up.

    Rounds are interleaved, so that changes in machine load affect all contenders. A
    round repeats the call for `min_round_seconds` and takes the mean.
    """
    best = dict.fromkeys(contenders, float("inf"))
    for call in contenders.values():
        call()
    for _ in range(rounds):
        for name, call in contenders.items():
            calls, elapsed, start = 0, 0.0, time.perf_counter()
            while elapsed < min_round_seconds:
                call()
                calls += 1
                elapsed = time.perf_counter() - start
            best[name] = min(best[name], elapsed / calls)
    return best


def measure_working_memory(call: Callable[[], NDArray[Any]]) -> float:
    """Return the peak bytes per pixel beyond the input and the image that `call` returns."""
    call()
    tracemalloc.start()
    output = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (peak - output.nbytes) / output.size


def _format_cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.3g}" if value < 1000 else f"{value:.0f}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as soon as it is measured."""
    print("| " + " | ".join(header) + " |")
    print("|" + " --- |" * len(header))
    for row in rows:
        print("| " + " | ".join(map(_format_cell, row)) + " |", flush=True)
    print()
