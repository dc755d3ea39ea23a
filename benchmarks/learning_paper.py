"""The YaDT paper's two tables: time, memory and error, with and without grafting.

    python -m benchmarks.learning_paper [--sets NAME...] [--rows N]

Seven rows in ten train the tree, on one thread, and the other three test it. "Stored" is
the encoded training set. "Peak" is all that training allocates beside the frame, and
counts scratch arrays in full even where they are never touched.
"""

import argparse
import tracemalloc

import numpy as np

import treewright
from benchmarks.harness import print_table, time_interleaved
from benchmarks.learning_sets import load
from treewright.runtime.io.tabular.training import read_training
from treewright.runtime.training.encoding import encode_table

PAPER_SETS = (
    "thyroid satellite musk letter adult shuttle covtype-15k kdd99-10pct quest".split()
)


def measure(name: str, rows: int | None, prune: str) -> list[object]:
    frame = load(name, rows)
    is_test = np.arange(len(frame)) % 10 >= 7
    training, test = frame[~is_test].copy(), frame[is_test]

    def train() -> treewright.Model:
        return treewright.train(training, prune=prune, workers=1)

    seconds = time_interleaved({"train": train}, rounds=3)["train"]
    tracemalloc.start()
    model = train()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    stored = encode_table(read_training(training)).nbytes
    error = f"{100 * model.evaluate(test).error_rate:.2f}"
    return [
        name,
        len(training),
        seconds * 1e3,
        stored / 1e6,
        peak / 1e6,
        model.nodes,
        error,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=PAPER_SETS)
    parser.add_argument("--rows", type=int)
    options = parser.parse_args()
    for prune in "error", "graft":
        print_table(
            [
                f"prune {prune}",
                "rows",
                "ms",
                "stored, MB",
                "peak, MB",
                "nodes",
                "test error, %",
            ],
            (measure(name, options.rows, prune) for name in options.sets),
        )


if __name__ == "__main__":
    main()
