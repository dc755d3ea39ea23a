"""Training and scoring from a data frame, beside scikit-learn's entropy tree.

    python -m benchmarks.learning [train] [floats] [score] [--sets NAME...] [--rows N]

Our times include encoding and pruning. scikit-learn gets ordinal codes ready made,
except with --strings, where both start from columns of strings.
"""

import argparse
from collections.abc import Callable, Iterator
from statistics import geometric_mean

import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import treewright
from benchmarks.harness import print_table, time_interleaved
from benchmarks.learning_sets import SETS, add_jitter, as_strings, encode_ordinal, load

Prepare = Callable[[], pd.DataFrame]


def prepare_inputs(frame: pd.DataFrame, strings: bool) -> tuple[pd.DataFrame, Prepare]:
    """Our frame, and the call that gives scikit-learn its own."""
    if not strings:
        coded = encode_ordinal(frame)
        return frame, lambda: coded
    types, texts = frame.select_dtypes("category").columns, as_strings(frame)
    return texts, lambda: encode_ordinal(texts.astype(dict.fromkeys(types, "category")))


def fit(coded: pd.DataFrame, leaves: int | None = None) -> DecisionTreeClassifier:
    tree = DecisionTreeClassifier(
        criterion="entropy", max_leaf_nodes=leaves, random_state=0
    )
    return tree.fit(coded.iloc[:, :-1], coded.iloc[:, -1])


def time_training(frame: pd.DataFrame, options: argparse.Namespace) -> list[float]:
    ours, peer_call = prepare_inputs(frame, options.strings)
    one, two, peer = time_interleaved(
        {
            "one": lambda: treewright.train(ours, workers=1),
            "two": lambda: treewright.train(ours, workers=2),
            "peer": lambda: fit(peer_call()),
        },
        options.rounds,
    ).values()
    return [one * 1e3, two * 1e3, one / two, peer * 1e3, peer / one]


def time_scoring(frame: pd.DataFrame, options: argparse.Namespace) -> list[float]:
    model = treewright.train(frame)
    # As many leaves as ours has that hold cases; a branch for each value adds others.
    tree = model.tree
    peer_tree = fit(
        encode_ordinal(frame),
        max(int((tree.weights[tree.split_columns < 0] > 0).sum()), 2),
    )
    ours, peer_call = prepare_inputs(frame.iloc[:, :-1], options.strings)
    one, peer = time_interleaved(
        {
            "one": lambda: model.predict(ours, workers=1),
            "peer": lambda: peer_tree.predict(peer_call()),
        },
        options.rounds,
    ).values()
    return [model.nodes, peer_tree.tree_.node_count, one * 1e3, peer * 1e3, peer / one]


def measure_rows(part: str, options: argparse.Namespace) -> Iterator[list[object]]:
    ratios = []
    for name in options.sets or (*SETS, *(["gaussian"] if part == "floats" else [])):
        frame = load(name, options.rows)
        measure = time_scoring if part == "score" else time_training
        row = measure(add_jitter(frame) if part == "floats" else frame, options)
        ratios.append(row[-1])
        yield [name, len(frame), *row]
    yield ["geometric mean", *[""] * len(row), geometric_mean(ratios)]


def main() -> None:
    training = ["one thread, ms", "two threads, ms", "gain from two"]
    columns = {
        "train": training,
        "floats": training,
        "score": ["nodes", "its nodes", "ours, ms"],
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(columns))
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--strings", action="store_true")
    options = parser.parse_args()
    for part in options.parts or columns:
        header = [part, "rows", *columns[part], "scikit-learn, ms", "times faster"]
        print_table(header, measure_rows(part, options))


if __name__ == "__main__":
    main()
