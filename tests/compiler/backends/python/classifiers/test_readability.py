"""What a reviewer sees in a classifier's module."""

import inspect
import itertools
import re
import subprocess
import sys
from pathlib import Path

import pytest

import treewright
from tests.compiler.backends.python.classifiers.test_modules import (
    assert_agrees,
    import_model_module,
)
from tests.helpers import assert_clean, import_module_text
from tests.tree_models import build_zigzag_model, make_mixed_rows
from treewright.compiler.pipeline import emit_model_module

ROOT = Path(__file__).parents[5]
CUSTOMERS = ROOT / "examples" / "customers.csv"


def test_churn_example_has_at_most_150_lines():
    text = (ROOT / "examples" / "churn.py").read_text()
    assert len(text.splitlines()) <= 150
    assert list(inspect.signature(import_module_text(text).churn_frame).parameters) == [
        "frame",
        "proba",
        "leaf",
    ]


@pytest.mark.parametrize("max_leaves", [None, 6])
def test_numbers_are_short(max_leaves):
    model = treewright.train(CUSTOMERS, max_leaves=max_leaves)
    decimals = re.findall(r"\d\.(\d+)", emit_model_module(model.tree, "f"))
    assert 4 <= max(map(len, decimals)) <= 6


def test_docstring_explains_a_class_of_low_probability():
    costs = {("leaves", "stays"): 20}
    model = treewright.train(CUSTOMERS, max_leaves=3, min_cases=5, costs=costs)
    docstring = " ".join(import_model_module(model).f.__doc__.split())
    assert "from 400 rows with min_cases=5 and max_leaves=3." in docstring
    assert "need not be the most probable" in docstring
    assert "leaves as stays: 20" in docstring
    assert "expected cost" not in docstring


@pytest.mark.parametrize("options", [["--isolated"], ["--config", "pyproject.toml"]])
def test_modules_pass_ruff(options, tmp_path):
    for max_leaves in None, 12:
        model = treewright.train(make_mixed_rows(300), max_leaves=max_leaves)
        model.save(tmp_path / f"tree_{max_leaves}.py")
    command = [sys.executable, "-m", "ruff", "check", "--no-cache", *options, tmp_path]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout


def test_long_entries_are_wrapped_as_black_does():
    texts = []
    for length, max_leaves in itertools.product([25, 60, 95], [None, 6]):
        rows = [
            {"k": key * length, "x": x, "y": f"{key}{x // 4 + x % 2}" * (length // 3)}
            for key in "pqr"
            for x in range(8 if key == "p" else 2)
        ] * 3
        model = treewright.train(rows, max_leaves=max_leaves, max_depth=2)
        texts.append(emit_model_module(model.tree, "f"))
        assert_agrees(model, [*rows, dict.fromkeys(rows[0])], texts[-1])
    assert_clean(*texts)


def test_depth_beyond_the_recursion_limit_is_rejected():
    assert_agrees(build_zigzag_model(400), [{"x": 200}, {"x": None}])
    with pytest.raises(treewright.TreewrightError, match=r"401 levels.*set max_depth"):
        emit_model_module(build_zigzag_model(401).tree, "f")
