"""The learner against C4.5 release 8, built with 64-bit floats, on the corpus."""

import csv
import gzip
import json

import numpy as np
import pytest

from treewright.runtime.io.tabular.training import read_training
from treewright.runtime.model.options import Options
from treewright.runtime.training.encoding import encode_table, take_rows
from treewright.runtime.training.evaluation import evaluate_table
from treewright.runtime.training.learner import train_c45

SAME_TREE = (
    """anneal audiology breast-cancer colic covtype-15k credit-a credit-g diabetes
glass hypothyroid ionosphere iris labor mushroom musk satellite shuttle soybean thyroid
vote weather""".split()
)
# Release 8 settles exact ties by rounding noise, and these sets have such ties.
SAME_SIZE_AND_ERRORS = ["kdd99-10pct"]
CLOSE = ["adult", "letter"]
MODES = {"none": "unpruned", "error": "prune", "graft": "prune+graft"}


def read_data_set(corpus, name):
    directory = corpus / "training"
    return read_training(directory / f"{name}.csv.gz", directory / f"{name}.names")


def assert_equals_reference(tree, node, expected):
    assert tree.weights[node] == pytest.approx(expected["weight"], abs=1e-3)
    label = list(map(str, tree.classes)).index(expected["class"])
    assert tree.distributions[node, label] == pytest.approx(
        tree.distributions[node].max()
    )
    children = expected.get("children", [])
    assert len(tree.get_children(node)) == len(children)
    if children:
        attribute = tree.metadata[tree.split_columns[node]]
        assert attribute.name == expected["attribute"]
        assert tree.thresholds[node] == expected.get("threshold")
        if attribute.role == "discrete":
            children = [children[str(value)] for value in attribute.values]
    for child, subtree in zip(tree.get_children(node), children, strict=True):
        assert_equals_reference(tree, child, subtree)


@pytest.mark.parametrize("name", SAME_TREE + SAME_SIZE_AND_ERRORS + CLOSE)
def test_reference_results(corpus, name):
    table = read_data_set(corpus, name)
    is_held_out = np.arange(table.row_count) % 10 >= 7
    training, test = (
        take_rows(table, np.flatnonzero(part)) for part in (~is_held_out, is_held_out)
    )
    with open(corpus / "training/reference.csv") as file:
        results = {
            row["mode"]: row
            for row in csv.DictReader(file)
            if (row["dataset"], row["system"]) == (name, "c45r8-f64")
        }
    trees = json.loads(
        gzip.decompress((corpus / f"training/c45-trees/{name}.json.gz").read_bytes())
    )
    for prune, mode in MODES.items():
        tree = train_c45(training, Options(prune=prune), workers=2)
        errors = evaluate_table(tree, test).errors
        size, expected = int(results[mode]["size"]), int(results[mode]["test_errors"])
        if name in CLOSE:
            assert abs(errors - expected) <= 0.003 * test.row_count
            assert tree.node_count == pytest.approx(size, rel=0.03)
        else:
            assert (tree.node_count, errors) == (size, expected)
        if name in SAME_TREE:
            assert_equals_reference(tree, 0, trees[prune])


def test_adult_is_stored_as_compactly_as_in_the_paper(corpus):
    training = encode_table(read_data_set(corpus, "adult"))
    assert training.row_count == 48_842
    assert training.nbytes <= 1_100_000
