"""Small training sets with awkward content, and trees built by hand."""

import math
import random
from datetime import date, datetime, timedelta

import numpy as np

from treewright.learning import Model
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.model.options import Options
from treewright.runtime.model.tree import LEAF, TreeModel

AWKWARD = [
    "a,b",
    'say "hi"',
    "two\nlines",
    '"""',
    "</script>",
    "=1+1",
    "back\\",
    "größe&",
]


def make_mixed_rows(count, seed=0, missing_rate=0.12):
    """Return rows with every built-in type, each of which affects the class."""
    rng = random.Random(seed)
    rows = []
    for _ in range(count):
        row = {
            "age (years)": rng.randrange(18, 80),
            "age-years": rng.random() * 1e-9,
            "class": rng.choice(AWKWARD),
            "2nd": rng.random() < 0.5,
            "date": date(2024, 1, 1) + timedelta(days=rng.randrange(300)),
            "größe": datetime(2024, 1, 1) + timedelta(seconds=rng.randrange(9999)),
            "type": rng.choice([1, 2, 30]),
        }
        votes = (
            (row["age (years)"] > 50)
            + (row["age-years"] > 5e-10)
            + (row["class"] in AWKWARD[:4])
            + row["2nd"]
            + (row["date"].month > 5)
            + (row["größe"].hour > 0)
            + (row["type"] == 2)
        )
        row = {k: None if rng.random() < missing_rate else v for k, v in row.items()}
        rows.append(row | {"answer": AWKWARD[votes // 2 + 2]})
    return rows


def add_unseen_values(rows):
    """Return `rows`, some with an unseen category or a NaN."""
    changes = [{}, {}, {"class": "new"}, {"type": 7}, {"age-years": math.nan}]
    return [row | changes[i % len(changes)] for i, row in enumerate(rows)]


def build_model(attributes, split_columns, thresholds, leaf_classes):
    """Return a breadth-first tree whose leaves each hold two cases of class a or b."""
    metadata = (*attributes, Attribute("y", "string", "class", ("a", "b")))
    counts, labels = np.zeros((len(split_columns), 2)), np.zeros(
        len(split_columns), np.int32
    )
    split_columns = np.array(split_columns, np.int32)
    skeleton = TreeModel(metadata, Options(), split_columns, thresholds, counts, labels)
    counts[np.flatnonzero(split_columns == LEAF), leaf_classes] = 2
    for node in range(len(split_columns) - 1, 0, -1):
        counts[skeleton.parents[node]] += counts[node]
    labels[:] = counts.argmax(axis=1)
    return Model(
        TreeModel(metadata, Options(), split_columns, thresholds, counts, labels)
    )


def build_model_with_every_test(distributes_missing=False):
    """Return a model with sets, missing-value branches and tests, and a costed label."""
    colour = Attribute("colour", "string", "discrete", ("blue", "green", "red"))
    x = Attribute("x", "integer", "continuous")
    split_columns = np.array([0, 1, 1, LEAF, 0, LEAF, LEAF, LEAF, LEAF], np.int32)
    counts = [[14, 16], [8, 10], [6, 6], [5, 1], [3, 9], [5, 0], [1, 6], [0, 7], [3, 2]]
    counts = np.array(counts, float)
    smoothed = (counts + 0.5) / (counts.sum(axis=1, keepdims=True) + 1)
    labels = counts.argmax(axis=1).astype(np.int32)
    labels[8] = not distributes_missing
    return Model(
        TreeModel(
            (colour, x, Attribute("y", "string", "class", ("a", "b"))),
            Options(),
            split_columns,
            [None, 5, *[None] * 7],
            counts,
            labels,
            sets={0: [[0, 2], [1]], 4: [[0, 1, 2], []]},
            missing_branch={1: 1, 2: 1, 4: 1} | ({} if distributes_missing else {0: 0}),
            probabilities=None if distributes_missing else smoothed,
        )
    )


EVERY_CASE = [
    {"colour": colour, "x": x}
    for colour in ("blue", "green", "red", "new", None)
    for x in (5, 6, None)
]


def build_zigzag_model(levels):
    """Return a chain whose tests split off the low and the high end of x, in turn."""
    split_columns, thresholds, low, high = [0], [0], 1, levels
    for level in range(1, levels):
        if level % 2:
            high -= 1
            split_columns, thresholds = [*split_columns, LEAF, 0], [
                *thresholds,
                None,
                high,
            ]
        else:
            low += 1
            split_columns, thresholds = [*split_columns, 0, LEAF], [
                *thresholds,
                low,
                None,
            ]
    x = Attribute("x", "integer", "continuous")
    classes = [leaf // 2 % 2 for leaf in range(levels + 1)]
    return build_model(
        [x], [*split_columns, LEAF, LEAF], [*thresholds, None, None], classes
    )


def build_wide_model(branches):
    """Return one discrete test, with a test of x below every other branch."""
    code = Attribute(
        "code", "string", "discrete", tuple(f"c{i}" for i in range(branches))
    )
    x = Attribute("x", "double", "continuous")
    child_columns = [LEAF if i % 2 else 1 for i in range(branches)]
    leaves = [LEAF] * (2 * child_columns.count(1))
    thresholds = [
        None,
        *(None if c == LEAF else i / 7 for i, c in enumerate(child_columns)),
    ]
    classes = [i // 2 % 2 for i in range(child_columns.count(LEAF))] + [
        0,
        1,
    ] * child_columns.count(1)
    return build_model(
        [code, x],
        [0, *child_columns, *leaves],
        thresholds + [None] * len(leaves),
        classes,
    )


def make_loan_rows(count, seed=0, intercept=-2.0, missing_rate=0.0):
    """Return loans whose risk of "bad" rises with debt and falls with income."""
    rng = random.Random(seed)
    job_effects = {"clerk": 0, "cook": 0.8, "nurse": -0.7, "pilot": 0.3}
    rows = []
    for _ in range(count):
        job = rng.choice(list(job_effects))
        income, debt = rng.randrange(10, 100), round(rng.random(), 2)
        log_odds = intercept + 3 * debt - income / 30 + job_effects[job]
        row = {"income": income, "debt ratio": debt, "job": job}
        row = {k: None if rng.random() < missing_rate else v for k, v in row.items()}
        is_bad = rng.random() < 1 / (1 + math.exp(-log_odds))
        rows.append(row | {"status": "bad" if is_bad else "good"})
    return rows


def trace_path(tree, row):
    """Return the nodes from the root to `row`'s leaf, or to a test that distributes it."""
    path = [0]
    while branches := tree.get_branches(path[-1]):
        value = row[branches[0].attribute.name]
        for child, _, operator, operand, takes_missing in branches:
            if value is None:
                is_taken = takes_missing
            elif operand is None:
                is_taken = operator == "is known"
            elif operator == "in":
                is_taken = value in operand
            else:
                is_taken = (value <= operand) == (operator == "<=")
            if is_taken:
                path.append(child)
                break
        else:
            break
    return path
