import csv
import io
import random
import sqlite3
from contextlib import closing
from datetime import date, datetime, time
from zoneinfo import ZoneInfo

import openpyxl
import polars as pl
import pytest

import treewright
from tests.tree_models import AWKWARD
from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular import text
from treewright.runtime.io.tabular.cell_parsing import clean_cell, escape_formula


@pytest.fixture
def rows(tmp_path):
    lines = [f"r{n},{n},{'low' if n < 20 else 'high'}" for n in range(40)]
    (tmp_path / "rows.csv").write_text("\n".join(["id,x,y", *lines]))
    return tmp_path / "rows.csv"


def test_small_trees_show_error_against_size(cli, tmp_path):
    lines = [f"{n % 3 + 1},{n},{'high' if 20 <= n < 70 else 'low'}" for n in range(90)]
    (rows := tmp_path / "rows.csv").write_text("\n".join(["w,x,y", *lines]))
    common = "train", rows, "--weights", "w", "--max-leaves"
    output_text = cli(*common, "auto", "--folds", "3").out
    marked = [line.split()[0] for line in output_text.splitlines() if "<- auto" in line]
    assert marked == ["3"] and "5 nodes, 3 leaves" in output_text
    assert (
        "0 of 180 cases, weighted by 'w'" in output_text
        and "rows, not weighted" in output_text
    )
    assert (
        "The same, weighted by 'w': error" in output_text
        and "precision  recall" in output_text
    )
    assert "\nhigh (180/" in cli(*common, "1").out
    assert "\nlow (180/" in cli(*common, "1", "--cost", "low,high,9").out
    assert "ACTUAL,PREDICTED,COST" in cli(*common, "2", "--cost", "9").err


def test_train_reports_and_predict_scores(cli, rows, tmp_path):
    model, test = tmp_path / "m.twm", tmp_path / "test.csv"
    test.write_text("Y;X;id\nlow;1,5;a\nlow;30;b\nhigh;31;=c\n")
    result = cli("train", rows, "--ignore", "id", "--test", test, "-o", model)
    assert "x,integer,continuous" in result.out and "3 nodes, 2 leaves" in result.out
    assert "Test error: 33.33% (1 of 3 rows)" in result.out
    assert "  high     1    0\n   low     1    1" in result.out
    assert cli("predict", model, test).out == "prediction\nlow\nhigh\nhigh\n"
    cli("predict", model, test, "--proba", "--keep", "id", "-o", tmp_path / "out.csv")
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines[0] == "id,prediction,probability_high,probability_low"
    assert lines[3] == "'=c,high,1.0,0.0"
    assert '\n"1,5",low\n' in cli("predict", model, test, "--keep", "x").out


def test_estimates_and_the_tree_on_screen(cli, rows):
    result = cli("train", rows, "--ignore", "id", "--folds", 4, "--holdout", 0.25)
    assert "x <= 19: low (20)" in result.out
    assert "of 10 rows" in result.out and "(4 folds)" in result.out


def test_printed_metadata_is_a_valid_metadata_file(cli, rows, tmp_path):
    output_text, _, rest = cli("train", rows).out.partition("\n\n")
    (tmp_path / "m.names").write_text(output_text.partition("\n")[2])
    assert cli("train", rows, "--metadata", tmp_path / "m.names").out == rest


@pytest.mark.parametrize("suffix", [".py", ".pmml", ".txt", ".dot", ".html"])
def test_formats(cli, rows, tmp_path, suffix):
    assert cli("train", rows, "-o", tmp_path / f"m{suffix}").status == 0
    assert "19" in (tmp_path / f"m{suffix}").read_text()


def test_inputs_are_never_overwritten(cli, rows, tmp_path):
    user_file, data = tmp_path / "mine.py", rows.rename(tmp_path / "rows.txt")
    user_file.write_text("x = 1\n")
    before = data.read_text()
    assert cli("train", data, "-o", user_file).status == 1
    assert cli("train", data, "-o", data).status == 1
    assert cli("train", data, "-o", tmp_path / "m.pkl").status == 2
    assert cli("train", data, "--confidence", 3).status == 2
    cli("train", data, "-o", tmp_path / "m.twm")
    assert cli("predict", tmp_path / "m.twm", data, "-o", data).status == 1
    assert cli("predict", tmp_path / "m.twm", "gone.csv", "-o", user_file).status == 1
    assert (user_file.read_text(), data.read_text()) == ("x = 1\n", before)


def test_classes_stay_text_and_round_trip(cli, tmp_path):
    classes = [*AWKWARD, "@SUM(1)", "-2+3", "+", "-", "-5", "'tis"]
    data, model = tmp_path / "d.parquet", tmp_path / "m.twm"
    pl.DataFrame({"k": classes * 3, "y": classes * 3}).write_parquet(data)
    cli("train", data, "-o", model)

    def run_predict(*options):
        out = cli("predict", model, *options).out
        return [row["prediction"] for row in csv.DictReader(io.StringIO(out))]

    assert run_predict(data, "--raw") == classes * 3
    marked = [f"'{c}" if c in ("=1+1", "@SUM(1)", "-2+3") else c for c in classes]
    assert run_predict(data) == marked * 3
    cli("predict", model, data, "--keep", "k", "-o", tmp_path / "out.csv")
    assert run_predict(tmp_path / "out.csv", "--raw") == classes * 3
    assert clean_cell(escape_formula("'=1")) == "'=1"


def test_one_prediction_for_each_row(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "HEAD_CHARACTERS", 40)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 60)
    rng = random.Random(0)
    choices = {
        "a": ["0", "1", "8", "9.5", "", "?"],
        "b": ["1", "7", ""],
        "c": ["2", "3", ""],
        "note": ["", "plain", "a, b; c", "two\n\nlines", 'a "b"', "it's", "# x"],
    }
    models = {}
    for names in ("a", "ab", "abc"):
        columns = dict.fromkeys(names, (0, 1, 2, 8, 9, 9)) | {"y": list("nnnppp")}
        models[names] = treewright.train(columns)
        models[names].save(tmp_path / f"{names}.twm")
    for _ in range(150):
        model = rng.choice(list(models))
        has_header = rng.random() < 0.6
        names = [*model, "note"] if has_header and rng.random() < 0.5 else list(model)
        rows = [
            [rng.choice(choices[name]) * (rng.random() < full) for name in names]
            for full in rng.choices([0, 1], [1, 4], k=rng.randrange(1, 25))
        ]
        out = io.StringIO()
        writer = csv.writer(
            out,
            delimiter=rng.choice(",;\t|"),
            lineterminator=rng.choice(["\n", "\r\n"]),
            quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        )
        if has_header:
            writer.writerows([["Export"], []] * rng.randrange(2) + [names])
        for row in rows:
            writer.writerows([row] + [[]] * (len(names) > 1 and rng.random() < 0.1))
        content = out.getvalue().rstrip(rng.choice(["", "\r\n"]))
        (tmp_path / "rows.csv").write_bytes(content.encode())
        result = cli("predict", tmp_path / f"{model}.twm", tmp_path / "rows.csv")
        expected = ["p" if row[0] in ("8", "9.5") else "n" for row in rows]
        assert result.out.split() == ["prediction", *expected], (content, result.err)


def test_unseen_categories_and_classes_are_named(caplog):
    model = treewright.train({"k": ["a", "a", "b", "b"], "y": ["lo", "lo", "hi", "hi"]})
    renamed = {"k": ["a", "bee", "bee", "c"]}
    assert len(model.predict(renamed)) == 4
    assert "column 'k': training never saw 'bee' (2 rows), 'c' (1 row)" in caplog.text
    with pytest.raises(DataError, match=r"row 2.*'bee' \(2 rows\)"):
        model.predict(renamed, strict=True)
    for classes in (["lo.", "hi"], ["0", "1"]):
        with pytest.raises(DataError, match=f"never saw '{classes[0]}'.*classes are"):
            model.evaluate({"k": ["a", "b"], "y": classes})
    assert model.evaluate({"k": ["a", "b"], "y": ["lo", "mid"]}).errors == 1
    assert "never saw 'mid' (1 row)" in caplog.text
    assert (
        model.evaluate({"k": ["a", "b"], "y": ["lo", "NA"]}, skip_unlabelled=True).rows
        == 1
    )


@pytest.mark.parametrize(
    "url",
    [
        "sqlite:///our%20rows.db",
        "sqlite:///our rows.db#t",
        "sqlite+pysqlite:///./our%20rows.db?timeout=1",
        "sqlite:///file:our%2520rows.db?mode=ro&uri=true",
        "sqlite:///file://localhost{}/our rows.db?uri=true",
        "sqlite:///{}/link.db",
    ],
)
def test_a_database_is_never_overwritten(cli, rows, tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("our rows.db")) as database:
        database.execute("CREATE TABLE t AS SELECT 1 AS x")
    (tmp_path / "link.db").symlink_to("our rows.db")
    cli("train", rows, "--ignore", "id", "-o", "m.twm")
    assert cli("predict", "m.twm", url.format(tmp_path)).out == "prediction\nlow\n"
    result = cli("predict", "m.twm", url.format(tmp_path), "-o", "our rows.db")
    assert result.status == 1 and "is an input" in result.err


@pytest.mark.parametrize(
    "classes", [["-ve", "=1+1"], [3, 2**60], [date(2024, 1, 31), date(1850, 1, 1)]]
)
def test_parquet_and_workbooks_keep_the_classes(cli, tmp_path, classes):
    model, data = tmp_path / "m.twm", tmp_path / "d.csv"
    treewright.train(
        {"x": [1, 1, 2, 2], "y": sorted(classes * 2, key=classes.index)}
    ).save(model)
    data.write_text("id,x\n#N/A,1\n,2\n")
    assert ("apostrophe" in cli("predict", model, data).err) == ("-ve" in classes)
    for name in ("p.parquet", "p.xlsx"):
        result = cli(
            "predict", model, data, "--keep", "id", "--proba", "-o", tmp_path / name
        )
        assert result.status == 0 and "apostrophe" not in result.err
    frame = pl.read_parquet(tmp_path / "p.parquet")
    assert frame["id", "prediction"].rows() == [
        ("#N/A", classes[0]),
        (None, classes[1]),
    ]
    assert frame[f"probability_{classes[0]}"].to_list() == [1.0, 0.0]
    sheet = openpyxl.load_workbook(tmp_path / "p.xlsx").active
    assert (sheet["B3"].value, sheet["B3"].data_type) == (str(classes[1]), "s")
    assert (sheet["A2"].value, sheet["A2"].data_type) == ("#N/A", "s")


def test_times_are_continuous_and_zoned_ones_stay_apart():
    clock = [time(9), time(10), time(15), time(16, 30)]
    model = treewright.train(pl.DataFrame({"t": clock, "y": list("aabb")}))
    assert model.metadata[0].role == "continuous"
    assert model.predict({"t": [time(8), "17:00"]}).tolist() == ["a", "b"]
    night = datetime(2024, 10, 27, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))
    both = {"t": [night] * 2 + [night.replace(fold=1)] * 2, "y": list("aabb")}
    assert treewright.train(both).predict(both).tolist() == both["y"]


def test_unknown_may_be_repeated(cli, tmp_path):
    lines = [
        f"{x},{y}" for x, y in zip(["-1", "NA", 1, 2, 8, 9], "aaaabb", strict=True)
    ]
    (rows := tmp_path / "rows.csv").write_text("\n".join(["x,y", *lines]))
    model, options = tmp_path / "m.twm", ("--unknown", "-1", "--unknown", "NA")
    cli("train", rows, *options, "--prune", "none", "-o", model)
    assert treewright.load_model(model).tree.weights.tolist() == [6, 3, 3]
    lines = cli("predict", model, rows, "--proba", *options).out.splitlines()
    assert lines[1] == lines[2] != lines[3]
    (spec := tmp_path / "s.tw").write_text(
        'classifier s:\n    data "rows.csv"\n    unknown "-1", "NA"\n    prune none\n'
    )
    cli("compile", spec)
    assert '("x", ">", 2): {"a": 1, "b": 2}' in (tmp_path / "s.py").read_text()
