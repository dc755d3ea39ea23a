import os
from datetime import date
from decimal import Decimal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treewright
from tests.helpers import record_calls
from treewright import TreewrightError
from treewright.dask import training
from treewright.dask.cases import Limits, ShardedCases


@pytest.fixture(autouse=True)
def small_workers(monkeypatch):
    """No more than a partition fits a worker, as with a frame larger than memory."""
    monkeypatch.setattr(training, "_MIN_DISTRIBUTED_ROWS", 0)
    monkeypatch.setattr(training, "_BYTES_PER_CASE", 1 << 50)


def make_people(rows=900, missing_rate=0.0, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": pd.array(rng.integers(18, 80, rows), "Int64"),
            "pay": rng.normal(50, 20, rows),
            "town": rng.choice(list("abcde"), rows, p=[0.5, 0.2, 0.2, 0.09, 0.01]),
            "owner": pd.array(rng.random(rows) < 0.4, "boolean"),
            "since": pd.to_datetime(rng.integers(0, 50, rows), unit="D"),
        }
    )
    score = (frame.pay > frame.age).astype(int) + (frame.town > "b") * ~frame.owner
    noise = rng.random(rows) < 0.25
    frame = frame.mask(rng.random(frame.shape) < missing_rate)
    frame["risk"] = np.array(["low", "mid", "high"])[(score.to_numpy(int) + noise) % 3]
    return frame


def assert_matches_in_memory_tree(frame, partitions=5, **options):
    expected = treewright.train(frame, **options).tree
    if isinstance(partitions, int):
        partitions = dd.from_pandas(frame, npartitions=partitions, sort=False)
    tree = treewright.train(partitions, **options).tree
    assert tree.metadata == expected.metadata
    assert_array_equal(tree.split_columns, expected.split_columns)
    assert tree.thresholds == expected.thresholds
    assert_array_equal(tree.labels, expected.labels)
    assert_allclose(tree.counts, expected.counts, rtol=1e-9)
    return tree


@pytest.mark.parametrize("prune", ["none", "error", "graft"])
@pytest.mark.parametrize("missing_rate", [0, 0.15])
def test_the_tree_is_the_in_memory_one(prune, missing_rate):
    assert (
        assert_matches_in_memory_tree(
            make_people(missing_rate=missing_rate), prune=prune
        ).depth
        > 2
    )


@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 0},
        {"max_depth": 4, "prune": "none"},
        {"criterion": "gain", "min_cases": 9, "confidence": 0.1},
        {"target": "TOWN", "ignore": ["pay"], "discrete": ["age"]},
    ],
)
def test_options(options):
    frame = make_people(400)
    assert_matches_in_memory_tree(frame, **options)


def test_weights_and_partitions_that_lack_things():
    frame = make_people(600, missing_rate=0.1).sort_values("risk", ignore_index=True)
    frame["copies"] = np.random.default_rng(0).choice([0, 0.5, 1, 3], len(frame))
    frame.loc[100:199, "copies"] = 0
    frame.loc[200:299, ["age", "town"]] = None
    parts = dd.from_pandas(frame, chunksize=100)
    parts, frame = parts.map_partitions(lambda rows: rows.loc[100:]), frame[100:]
    assert_matches_in_memory_tree(
        frame, parts, target="risk", weights="copies", prune="graft"
    )


def test_types_come_from_all_the_partitions():
    frame = make_people(300)
    frame["age"] = [*map(str, frame.age[:-1]), "?"]
    frame["town"] = frame.town.astype("category")
    frame["name"] = [f"person {i}" for i in range(len(frame))]
    tree = assert_matches_in_memory_tree(frame, target="risk")
    assert tree.metadata[0].role == "continuous"


@pytest.mark.parametrize("name", ["anneal", "labor"])
def test_grafts_on_real_data(corpus, name):
    """Each has a graft at a node of more than one partition's cases."""
    frame = pd.read_csv(corpus / f"training/{name}.csv.gz", dtype=str)
    metadata = corpus / f"training/{name}.names"
    assert_matches_in_memory_tree(frame, 4, metadata=metadata, prune="graft")


@pytest.mark.parametrize(("seed", "missing_rate"), [(1, 0), (13, 0), (18, 0.004)])
def test_large_nodes_are_cut_and_grafted(seed, missing_rate):
    frame = make_people(240, missing_rate, seed)
    assert_matches_in_memory_tree(frame, 6, prune="graft")


def test_small_partitions_are_joined(monkeypatch):
    monkeypatch.setattr(
        training,
        "_compute_limits",
        lambda _: Limits(max_job_rows=200, min_shard_rows=200),
    )
    shards = record_calls(monkeypatch, ShardedCases, "start_split")
    assert_matches_in_memory_tree(
        make_people(600, missing_rate=0.05), 12, prune="graft"
    )
    assert max(len(cases.shards) for cases, _ in shards) == 3


def test_grafting_that_changes_no_large_node_divides_none_again(monkeypatch):
    divided = record_calls(monkeypatch, ShardedCases, "start_split")
    frame = make_people(240)
    assert_matches_in_memory_tree(frame, 6)
    growing = len(divided)
    assert_matches_in_memory_tree(frame, 6, prune="graft")
    assert len(divided) == 2 * growing > 4


def test_integers_of_either_width_in_one_column():
    numbers = np.arange(90) ** 6 - 2**31
    assert_matches_in_memory_tree(
        pd.DataFrame({"x": numbers, "y": np.arange(90) // 9 % 2}), 5
    )


def test_no_worker_is_given_more_than_fits(monkeypatch):
    grown = record_calls(monkeypatch, training, "grow_tree")
    treewright.train(dd.from_pandas(make_people(), chunksize=150))
    assert 0 < max(problem.size for problem, _ in grown) <= 150


@pytest.mark.parametrize("prune", ["error", "graft"])
def test_a_frame_that_fits_one_worker_is_never_divided(monkeypatch, prune):
    monkeypatch.undo()
    monkeypatch.delattr(ShardedCases, "start_split")
    assert_matches_in_memory_tree(make_people(missing_rate=0.1), prune=prune)


def make_object_columns(frame):
    """Columns of Python objects, each of which tells something about the class."""
    rng, high = np.random.default_rng(1), (frame.risk == "high").tolist()
    numbers = [int(rng.integers(0, 30)) + 15 * item for item in high]
    return {
        "integers": numbers,
        "gaps": [None if n % 7 == 0 else n for n in numbers],
        "floats": [n / 8 for n in numbers],
        "decimals": [Decimal(n) / 4 for n in numbers],
        "dates": [date.fromordinal(730_000 + n) for n in numbers],
        "truths": [None if n % 7 == 0 else n > 25 for n in numbers],
        "digits": [None if n % 7 == 0 else str(n // 5) for n in numbers],
        "mixed": ["many" if n > 25 else n // 9 for n in numbers],
    }


@pytest.mark.parametrize("kind", make_object_columns(make_people(1)))
def test_a_column_of_objects_gives_the_tree_that_pandas_gives(kind):
    frame = make_people(200)[["pay", "risk"]]
    frame.insert(0, "x", pd.Series(make_object_columns(frame)[kind], dtype=object))
    parts = dd.from_pandas(frame, npartitions=3)
    parts, frame = (
        parts[parts.pay > 20].repartition(npartitions=2),
        frame[frame.pay > 20],
    )
    model = treewright.Model(assert_matches_in_memory_tree(frame, parts))
    assert 0 in model.tree.used_columns
    assert_array_equal(model.predict(parts).compute(), model.predict(frame))
    with dask.config.set({"dataframe.convert-string": False}):
        assert_matches_in_memory_tree(frame, 2)


@pytest.mark.parametrize(
    "dtype", [object, "category", "Int8", "Float32", "int64[pyarrow]"]
)
def test_other_dtypes_as_attribute_and_as_class(dtype):
    frame = make_people(200)[["pay", "risk"]]
    frame["x"] = pd.Series(make_object_columns(frame)["gaps"], dtype=object).astype(
        dtype
    )
    frame["risk"] = frame.risk.map({"low": 10, "mid": 2, "high": 3}).astype(dtype)
    parts = dd.from_pandas(frame.sort_values("pay"), npartitions=4, sort=False)
    assert_matches_in_memory_tree(
        frame[frame.pay > 45], parts[parts.pay > 45], target="risk"
    )


def test_digits_whose_origin_is_lost_are_not_guessed_at():
    frame = pd.DataFrame({"x": pd.Series([1, 2] * 20, dtype=object), "y": [*"ab"] * 20})
    parts = dd.from_pandas(frame, npartitions=2).persist()
    with pytest.raises(TreewrightError, match=r"'x'.*astype, or pass discrete"):
        treewright.train(parts)
    assert treewright.train(parts, discrete=["x"]).nodes == 3
    assert_matches_in_memory_tree(frame, parts.astype({"x": int}))


def test_text_is_read_by_the_evidence_of_all_partitions():
    days = [f"{day:02}/03/2020" for day in range(1, 21) for _ in range(3)]
    frame = pd.DataFrame({"day": days, "y": ["early"] * 15 + ["late"] * 45})
    assert assert_matches_in_memory_tree(frame, 4).thresholds[0] == date(2020, 3, 5)
    frame.loc[0, "day"] = "03/25/2020"
    with pytest.raises(TreewrightError, match="'day'"):
        treewright.train(dd.from_pandas(frame, npartitions=4))


def test_a_partition_may_be_skipped_whole():
    frame = make_people(300)
    frame.loc[:120, "risk"] = None
    assert_matches_in_memory_tree(frame, 3, skip_unlabelled=True)


def test_identifiers_noise_and_measured_classes_are_screened():
    frame, rng = make_people(600), np.random.default_rng(5)
    frame.insert(0, "customer_id", np.arange(600))
    frame.insert(2, "postcode", [f"P{n}" for n in rng.integers(0, 60, 600)])
    roles = [
        attribute.role for attribute in assert_matches_in_memory_tree(frame, 2).metadata
    ]
    assert roles[:3] == ["ignore", "continuous", "ignore"]
    assert (
        assert_matches_in_memory_tree(frame, 2, discrete=["postcode"])
        .metadata[2]
        .values
    )
    with pytest.raises(TreewrightError, match="a measurement"):
        treewright.train(dd.from_pandas(frame, npartitions=2), target="pay")


def test_scoring_is_lazy_and_keeps_the_index():
    frame = make_people(200, missing_rate=0.2).set_axis(range(1000, 1400, 2))
    model, parts = treewright.train(frame), dd.from_pandas(frame, npartitions=3)
    parts, frame = parts.map_partitions(lambda rows: rows.loc[1200:]), frame.loc[1200:]
    predictions, probability = model.predict(parts), model.predict_proba(parts)
    assert isinstance(predictions, dd.Series)
    assert predictions.compute().index.equals(frame.index)
    assert_array_equal(predictions.compute(), model.predict(frame))
    assert tuple(probability.columns) == model.classes
    assert_array_equal(probability.compute(), model.predict_proba(frame))
    with pytest.raises(TreewrightError, match="'pay'"):
        model.predict(parts.drop(columns="pay"))
    with pytest.raises(TreewrightError, match="compute"):
        model.evaluate(parts)


def test_invalid_input_is_rejected():
    frame = make_people(100)
    frame.loc[75, "risk"] = None
    parts = dd.from_pandas(frame, chunksize=50)
    with pytest.raises(
        TreewrightError, match=r"partition 1 of the data frame, row 2\d"
    ):
        treewright.train(parts)
    with pytest.raises(TreewrightError, match="no rows"):
        treewright.train(parts[parts.pay > 1e9])
    with pytest.raises(TreewrightError, match="wrong scale"):
        treewright.train(parts.dropna().assign(w=0.01), target="risk", weights="w")
    with pytest.raises(TreewrightError, match="from_dask_array"):
        treewright.train(da.ones((3, 3)))


def test_on_a_cluster_that_loses_a_worker(client, monkeypatch):
    frame, divide, calls = make_people(missing_rate=0.1), ShardedCases.start_split, []

    def split_after_killing_a_worker(cases, test):
        calls.append(test)
        if len(calls) == 2:
            holder = next(iter(client.who_has(cases.shards[0]).values()))[0]
            os.kill(client.run(os.getpid)[holder], 9)
        return divide(cases, test)

    monkeypatch.setattr(ShardedCases, "start_split", split_after_killing_a_worker)
    model = treewright.Model(assert_matches_in_memory_tree(frame, 3))
    assert len(calls) > 2
    parts = dd.from_pandas(frame, npartitions=3)
    assert_array_equal(model.predict(parts).compute(), model.predict(frame))


def test_dates_and_times_that_arrow_holds():
    frame = make_people(200, missing_rate=0.1)[["since", "risk"]]
    for dtype in "timestamp[ms][pyarrow]", "date32[pyarrow]":
        frame = frame.astype({"since": dtype})
        assert assert_matches_in_memory_tree(frame, 2).metadata[0].role == "continuous"


def test_a_decimal_mark_comes_from_all_the_partitions():
    table = pd.DataFrame(
        {"kg": ["1.250"] * 9 + ["2,5"] * 9, "y": ["heavy"] * 9 + ["light"] * 9}
    )
    metadata = [("kg", "double", "continuous"), ("y", "string", "class")]
    frame = dd.from_pandas(table, npartitions=2)
    model = treewright.train(table, metadata)
    assert model.predict(frame).compute().tolist() == table.y.tolist()
    assert str(treewright.train(frame, metadata)) == str(model)
    assert "2.5" in str(model)


def test_ordered_categorical_is_cut_in_its_own_order(tmp_path):
    levels = ["low", "mid", "high", "top"]
    ranks = np.repeat([3, 0, 2, 1], 10)
    column = pd.Categorical.from_codes(ranks, levels, ordered=True)
    frame = pd.DataFrame({"level": column, "y": np.where(ranks > 1, "a", "b")})
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=10)
    metadata = [("level", "string", "continuous"), ("y", "string", "class")]
    for partitions in 4, dd.read_parquet(tmp_path / "t.parquet", split_row_groups=True):
        tree = assert_matches_in_memory_tree(frame, partitions, metadata=metadata)
        assert [b.operand for b in tree.get_branches(0)] == [
            ("low", "mid"),
            ("high", "top"),
        ]


def test_integers_above_64_bits_in_one_partition():
    values = pd.Series([*range(10), *range(10**25, 10**25 + 10)], dtype=object)
    frame = pd.DataFrame({"x": values, "y": ["a"] * 15 + ["b"] * 5})
    assert assert_matches_in_memory_tree(frame, 2).thresholds[0] == 10**25 + 4
