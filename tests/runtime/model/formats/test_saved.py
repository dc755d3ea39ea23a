import json
import math
import random
import zlib
from datetime import date
from pathlib import Path

import numpy as np
import pytest

import treewright
from tests.tree_models import EVERY_CASE, build_model_with_every_test, make_mixed_rows
from treewright.runtime.errors import ModelError
from treewright.runtime.model import scoring
from treewright.runtime.model.formats import serialization
from treewright.runtime.model.formats.serialization import dumps, loads

VERSION_1 = Path(__file__).with_name("version1.twm")
ROWS = [
    {"sky": "sun", "day": date(2024, 1, 3)},
    {"sky": "sun", "day": date(2024, 1, 9)},
    {"sky": "rain", "day": date(2024, 1, 3)},
    {"sky": None, "day": date(2024, 1, 3)},
]


def add_checksum(model):
    """The text of a changed model, with the checksum that a forger would give it."""
    model.pop("crc32", None)
    compact = json.dumps(model, sort_keys=True, separators=(",", ":"))
    return json.dumps(model | {"crc32": zlib.crc32(compact.encode())})


def test_a_version_1_file_still_loads():
    model = treewright.load_model(VERSION_1)
    assert model.predict(ROWS).tolist() == ["out", "in", "in", "out"]
    assert model.predict_proba(ROWS)[3].tolist() == [0.25, 0.75]
    old, new = json.loads(VERSION_1.read_text()), json.loads(dumps(model.tree))
    assert all(new[key] == old[key] for key in ("attributes", "nodes"))
    assert new["options"].items() >= old["options"].items()


@pytest.mark.parametrize("distributes_missing", [False, True])
def test_version_2_holds_every_kind_of_test(distributes_missing):
    model = build_model_with_every_test(distributes_missing)
    loaded = treewright.Model(loads(text := dumps(model.tree), "m"))
    assert json.loads(text)["version"] == 2 and str(loaded) == str(model)
    assert (loaded.predict_proba(EVERY_CASE) == model.predict_proba(EVERY_CASE)).all()


@pytest.mark.parametrize(
    "options, version",
    [
        ({}, 2),
        ({"objective": "error"}, 3),
        ({"positive": "b", "monotone": {"x": 1}}, 3),
    ],
)
def test_only_the_options_of_version_3_raise_the_version(options, version):
    rows = {"x": np.arange(40) // 2, "y": ["a"] * 20 + ["b"] * 20}
    tree = treewright.train(rows, max_leaves=2, **options).tree
    saved = json.loads(text := dumps(tree))
    assert saved["version"] == version and loads(text, "m").options == tree.options
    assert saved["options"].keys() & {"objective", "positive", "monotone"} == {*options}


@pytest.mark.parametrize("role", ["continuous", "discrete"])
def test_a_version_1_model_of_float32s_keeps_its_answers(role):
    x = np.float32([0.7, 0.8])
    column = {"name": "x", "type": "double", "role": role}
    root = [0, [2, 2], 0, x[0].item()]
    if role == "discrete":
        column["values"], root = x.tolist(), root[:3]
    old = json.loads(VERSION_1.read_text())
    old["attributes"][:2] = [column]
    old["nodes"] = [root, [0, [2, 0]], [1, [0, 2]]]
    tree = loads(add_checksum(old), "m")
    for model in map(treewright.Model, (tree, loads(dumps(tree), "m"))):
        assert model.predict({"x": x}).tolist() == ["in", "out"]


def test_round_trip(tmp_path):
    rows = make_mixed_rows(400)
    model = treewright.train(rows, discrete=["type"])
    model.save(tmp_path / "m.twm")
    loaded = treewright.load_model(tmp_path / "m.twm")
    assert loaded.metadata == model.metadata
    assert (loaded.predict_proba(rows) == model.predict_proba(rows)).all()
    assert dumps(loaded.tree) == (tmp_path / "m.twm").read_text("ascii")


def test_a_tree_of_many_classes_is_saved_and_scored_without_its_zeros(monkeypatch):
    rows = make_mixed_rows(400)
    model = treewright.train(rows, prune="none")
    dense, expected = dumps(model.tree), model.predict_proba(rows)
    monkeypatch.setattr(serialization, "_MAX_DENSE_COUNTS", 8)
    monkeypatch.setattr(scoring, "_MAX_DENSE_SIZE", 8)
    sparse = dumps(model.tree)
    assert all(all(node[1]) for node in json.loads(sparse)["nodes"])
    loaded = treewright.Model(loads(sparse, "m"))
    assert (loaded.predict_proba(rows) == expected).all()
    monkeypatch.undo()
    assert dumps(loaded.tree) == dense


def test_an_infinite_threshold_is_still_json():
    rows = [{"x": -math.inf, "y": "a"}, {"x": 0.0, "y": "b"}] * 3
    text = dumps(treewright.train(rows).tree)
    json.loads(text, parse_constant=pytest.fail)
    assert loads(text, "m").thresholds[0] == -math.inf


def test_newer_foreign_and_missing_files(tmp_path):
    with pytest.raises(ModelError, match="newer release"):
        loads(VERSION_1.read_text().replace('"version": 1', '"version": 4'), "m")
    with pytest.raises(ModelError, match="register_type"):
        loads(
            add_checksum(json.loads(VERSION_1.read_text().replace('"date"', '"odd"'))),
            "m",
        )
    with pytest.raises(ModelError, match="damaged"):
        loads("[" * 100_000, "m")
    (tmp_path / "m.twm").write_bytes(b"\x80\x04pickle")
    with pytest.raises(ModelError, match="not a saved model"):
        treewright.load_model(tmp_path / "m.twm")
    with pytest.raises(ModelError, match="cannot read"):
        treewright.load_model(tmp_path / "gone.twm")


def test_any_damage_is_rejected_or_changes_nothing():
    content, rng = VERSION_1.read_bytes(), random.Random(0)
    expected = dumps(loads(content, "m"))
    for offset in range(len(content) - 2):
        with pytest.raises(ModelError):
            loads(content[:offset], "m")
        changed = (
            content[:offset]
            + bytes([content[offset] ^ 1 << rng.randrange(8)])
            + content[offset + 1 :]
        )
        try:
            assert dumps(loads(changed, "m")) == expected
        except ModelError:
            pass


@pytest.mark.parametrize(
    "text, rows",
    [
        (VERSION_1.read_text(), ROWS),
        (dumps(build_model_with_every_test().tree), EVERY_CASE),
    ],
    ids=["version 1", "version 2"],
)
def test_a_forged_model_is_rejected_or_scores_safely(text, rows):
    invalid_values = [None, True, -1, 0, 1, 2, 3, 2**31, 10**400, 0.5]
    invalid_values += [math.nan, math.inf, "", "x"]
    invalid_values += ["class", "discrete", "continuous", "ignore", "integer", "string"]
    invalid_values += [[], [0], {}]
    rng, accepted = random.Random(0), 0
    for _ in range(4000):
        container = model = json.loads(text)
        key = rng.choice(["nodes", "nodes", "attributes", "options"])
        while (
            isinstance(container[key], list | dict)
            and container[key]
            and rng.random() < 0.9
        ):
            container = container[key]
            key = rng.choice(
                list(container)
                if isinstance(container, dict)
                else range(len(container))
            )
        if rng.random() < 0.2:
            del container[key]
        else:
            container[key] = rng.choice(invalid_values)
        try:
            loaded = treewright.Model(loads(add_checksum(model), "m"))
            scores = loaded.predict_proba(rows)
        except treewright.TreewrightError:
            continue
        accepted += 1
        tree = loaded.tree
        assert all(
            n < c < tree.node_count
            for n in range(tree.node_count)
            for c in tree.get_children(n)
        )
        assert (scores >= 0).all() and scores.sum(axis=1) == pytest.approx(1)
        assert str(loaded)
    assert accepted > 20
