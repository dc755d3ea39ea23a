import sqlite3

import pytest

from tests.helpers import compile_test_spec, get_compile_errors, load_spec_module

ROWS = [(n, "0" + str(n % 2), "low" if n < 6 else "high") for n in range(12)]


@pytest.fixture
def directory(tmp_path):
    lines = ["size (cm),code,kind", *(",".join(map(str, row)) for row in ROWS)]
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    return tmp_path


def make_spec(*lines):
    return "classifier kind:\n" + "".join(f"    {line}\n" for line in lines)


def test_inferred_types_show_in_the_signature(directory):
    text = compile_test_spec(make_spec('data "rows.csv"'), directory).text
    assert "code: object = None" in text and '"01"' not in text
    assert "size_cm: int | None" in text and "inferred" in text
    assert '("size_cm", "<=", 5): {"low": 6},\n' in text
    assert str(directory) not in text


def test_attributes_and_options(directory):
    lines = ['attribute "size (cm)": double continuous', "attribute kind: string class"]
    assert (
        load_spec_module(make_spec('data "rows.csv"', *lines), directory).kind(
            size_cm=5.5
        )
        == "high"
    )
    plan = compile_test_spec(
        make_spec('data "rows.csv"', "max_depth 0", "prune none"), directory
    ).plans[0]
    assert (
        plan.tree_size.leaves
        == plan.retrain_with_pruning("graft").tree_size.leaves
        == 1
    )


def test_a_database_beside_the_spec(directory):
    with sqlite3.connect(directory / "rows.db") as database:
        database.execute("CREATE TABLE t (size, code, kind)")
        database.executemany("INSERT INTO t VALUES (?, ?, ?)", ROWS)
    database.close()
    lines = ['data "sqlite:///rows.db"', 'query "SELECT size, kind FROM t"']
    assert load_spec_module(make_spec(*lines), directory).kind(size=2) == "low"


@pytest.mark.parametrize(
    "lines, message",
    [
        (["prune none"], "needs rows to learn from"),
        (['data "gone.csv"'], "there is no file"),
        (['data "rows.csv"', "prune grafted"], "graft"),
        (['data "rows.csv"', "confidence 2"], "cannot be 2"),
        (['data "rows.csv"', "attribute a: integr continuous"], "unknown type"),
        (['data "rows.csv"', "attribute a: integer continous"], "unknown role"),
        (['data "rows.csv"', "attribute a: string weights"], "weights must be"),
        (['data "rows.csv"', "attribute a: integer"], "a type and a role"),
        (['data "rows.csv"', "attribute a, a: string class"], "already described"),
        (['data "rows.csv"', "attribute code: string discrete"], "no column is the"),
        (['data "rows.csv"', "target knd"], "did you mean 'kind'"),
        (['data "rows.csv"', 'decimal "x"'], "decimal must be"),
    ],
)
def test_invalid_declaration_is_reported(directory, lines, message):
    assert message in get_compile_errors(make_spec(*lines), directory)
