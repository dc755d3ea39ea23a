import csv
import re
from datetime import date
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

FARE = """
table band:
    input age: int in [0..130]
    output group: one of child, adult
    | age  | group |
    | < 18 | child |
    default adult

table fare:
    policy first
    input age: int in [0..130]
    input km: decimal in [0..)
    input member: lazy bool
    let group = band(age)
    output euros: decimal
    | rule  | group | km        | member | euros  |
    | young | child | -         | -      | 0      |
    | -     | -     | (10..50]  | true   | 4.50   |  # club
    | -     | -     | > 50      | -      | km / 4 |
    default 6
"""
TAGS = """
table tags:
    policy collect
    input day: date
    input note: optional string
    input wait: duration
    output who: string
    output level: int
    | day           | note | wait  | who  | level |
    | >= 2024-03-01 | -    | -     | "=A" | 1     |
    | -             | "-x" | > 1h  | "b"  | 2     |
    | -             | null | -     | "c"  | 3     |
"""


@pytest.fixture
def run(cli, write_spec, tmp_path):
    def run(spec, *arguments, cases=None):
        if cases:
            (tmp_path / "cases.csv").write_text(cases, encoding="utf-8")
            arguments = (*arguments, "--cases", tmp_path / "cases.csv")
        return cli("run", write_spec(spec), *arguments)

    return run


def test_one_case_names_its_rule(run):
    lines = run(FARE, "age=30", "km=12", "member=yes").out.splitlines()
    assert lines[:2] == ["euros = 4.50", "decided by rule 2 (club)"]
    assert "(10..50]" in lines[-1]
    assert run(FARE, "age=30", "km=1").out == "euros = 6\ndecided by default\n"
    assert run(FARE, "age=3").out.startswith("group = child\n")
    assert run(FARE, "--only", "band", "age=18").out.startswith("group = adult\n")


@pytest.mark.parametrize(
    "values, message",
    [
        ("age=30 km=12", "it needs a value for member"),
        ("age=30", "fare needs km"),
        ("age=200 km=1", "age: 200 is outside [0..130]"),
        ("age=3 km=1,250", "--decimal"),
        ("age=3 km=1 membr=1", "did you mean 'member'?"),
        ("age=3 km=1 Age=4", "age is given twice"),
    ],
)
def test_an_invalid_case_is_rejected(run, values, message):
    result = run(FARE, "--only", "fare", *values.split())
    assert (result.status, result.out) == (1, "") and message in result.err


def test_an_alternative_is_chosen_as_in_the_module(run):
    spec = """
table inner:
    input a: bool
    output n: int
    | a     | n      |
    | true  | 1 or 2 |
    | false | 2      |

table outer:
    input b: bool
    let n = inner(b)
    output word: string
    | n | word  |
    | 1 | "one" |
    | not(1) | "two" |
"""
    assert run(spec, "b=true").out.startswith('word = "two"\ndecided by rule 2\n')


def test_results_are_appended_to_the_files_columns(run):
    result = run(FARE, cases="id;age;km;member\nx;3;1,5;\ny;30;60,5;no\n")
    assert list(csv.reader(result.out.splitlines())) == [
        ["id", "age", "km", "member", "euros", "rule"],
        ["x", "3", "1,5", "", "0", "rule 1 (young)"],
        ["y", "30", "60,5", "no", "15.125", "rule 3"],
    ]
    assert "no column for euros" in result.err


def test_raw_text_gets_no_apostrophe(run):
    cases = "day,note,wait\n2024-03-02,x,1h\n"
    assert ",'=A,1," in run(TAGS, cases=cases).out
    assert ",=A,1," in run(TAGS, "--raw", cases=cases).out


def test_a_case_that_fails_names_no_rule(run, tmp_path):
    cases = "age,km,member,euros\n30,12,,6\n3,1,,0\n"
    assert run(FARE, "-o", tmp_path / "out.csv", cases=cases).status == 1
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert [row[-2:] for row in csv.reader(lines[1:])] == [
        ["null", ""],
        ["0", "rule 1 (young)"],
    ]


def test_a_failing_example_does_not_stop_a_run(run):
    spec = FARE + "    example 30, 1, true -> 7\n"
    assert run(spec, "age=30", "km=1", "member=").out.startswith("euros = 6\n")


def test_the_array_path_prints_the_same_as_the_module_path(run, monkeypatch):
    cases = "age,km,member,euros\n3,1,,0\n30,12,true,4\n30,12,,6\n30,60.0,no,15\n"
    truncated = run(FARE, cases=cases)
    monkeypatch.setattr(
        "treewright.compiler.evaluate.batch_evaluator._MIN_ARRAY_CASES", 0
    )
    monkeypatch.setattr(
        "treewright.compiler.evaluate.case_files._LARGE_FILE_THRESHOLD", 0
    )
    assert run(FARE, cases=cases).out == truncated.out
    assert "2 passed, 2 failed" in truncated.out


def test_expected_outputs_make_a_test(run):
    cases = "age,km,member,euros\n3,1,,0.00\n30,12,true,4.5\n"
    result = run(FARE, cases=cases)
    assert (result.status, result.out) == (
        0,
        "fare: 2 passed, 0 failed\nno case reached rule 3\n",
    )
    result = run(FARE, cases=cases + "30,1,false,7\n30,12,,6\n")
    assert result.status == 1
    assert "line 4: euros is 6, not 7, by default\n" in result.out
    assert "line 5: it needs a value for member\n" in result.out


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("spec, name", [(FARE, "fare"), (TAGS, "tags")])
def test_written_cases_pass_and_reach_every_rule(run, tmp_path, spec, name, suffix):
    path = tmp_path / f"written.{suffix}"
    assert run(spec, "--only", name, "--write-cases", path).status == 0
    result = run(spec, "--cases", path)
    assert result.status == 0 and result.out.endswith(
        " 0 failed\nevery rule was reached\n"
    )
    assert "delete it first" in run(spec, "--only", name, "--write-cases", path).err


@pytest.mark.parametrize(
    "edit",
    [
        ("(10..", "[10.."),
        ("(10..", "(11.."),
        ("50]", "50)"),
        ("> 50", "> 51"),
        ("/ 4", "/ 5"),
        ("< 18", "< 19"),
        ("< 18", "< 17"),
    ],
)
def test_written_cases_detect_a_moved_bound(run, tmp_path, edit):
    path = tmp_path / "written.csv"
    count = re.search(r"\d+", run(FARE, "--only", "fare", "--write-cases", path).out)[0]
    assert int(count) <= 12
    assert run(FARE.replace(*edit), "--cases", path).status == 1


def test_a_case_that_no_cell_can_hold_is_left_out(run, tmp_path):
    spec, path = TAGS.replace("| null |", '| "" |'), tmp_path / "written.csv"
    assert run(spec, "--write-cases", path).out.endswith("no case reached rule 3\n")
    assert run(spec, "--cases", path).status == 0


def test_no_input_is_overwritten(run, tmp_path):
    result = run(FARE, "-o", tmp_path / "cases.csv", cases="age\n3\n")
    assert result.status == 1 and (tmp_path / "cases.csv").read_text() == "age\n3\n"


ECHO = """
table echo:
    input tags: list of string
    output same: list of string
    default tags
"""


@pytest.mark.parametrize(
    "cell, items",
    [
        (r'["a\"b", "c\\d", "\u00e9\n"]', r'["a\"b", "c\\d", "é\n"]'),
        ('[" a ", "", "x, y; z", "null"]', '[" a ", "", "x, y; z", "null"]'),
        ("""['a', "it's", 'b\\'c']""", """["a", "it's", "b'c"]"""),
        ("a b , it's,c", """["a b", "it's", "c"]"""),
        ("[ ]", "[]"),
    ],
)
def test_a_list_is_read_as_it_is_written(run, cell, items):
    assert run(ECHO, f"tags={cell}").out.startswith(f"same = {items}\n")


@pytest.mark.parametrize(
    "cell", ["a\nb", "a; b", "[a, b", "a,,b", '["a", null]', "['a' 'b']", r'["\q"]']
)
def test_an_ambiguous_list_is_rejected(run, cell):
    result = run(ECHO, f"tags={cell}")
    assert (result.status, result.out) == (1, "") and "tags: `" in result.err


def test_parquet_keeps_a_lists_text_and_takes_nan_for_null(run, tmp_path):
    spec = """
table size:
    input tags: list of string
    input extra: optional int
    output n: int
    default 0 if extra == null else extra + (tags contains " a\\"b")
"""
    frame = {"tags": [[' a"b'], []], "extra": [2.0, float("nan")], "n": [3, 0]}
    pl.DataFrame(frame).write_parquet(path := tmp_path / "cases.parquet")
    assert "2 passed, 0 failed" in run(spec, "--cases", path).out


def test_unnamed_and_repeated_columns_are_kept(run):
    result = run(FARE, cases=",age,note,note\n7,3,x,y\n")
    assert result.out == "unnamed,age,note,note_,group,rule\n7,3,x,y,child,rule 1\n"


@pytest.mark.parametrize(
    "type_name, step",
    [("int", "1"), ("decimal", "0.01"), ("date", "1d"), ("datetime", "1min")],
)
def test_written_cases_detect_a_moved_computed_bound(run, tmp_path, type_name, step):
    spec = f"""
table over:
    policy first
    input a, cap: {type_name}
    input low: optional {type_name}
    let under = low != null and a < low
    output n: int
    | a     | under | n |
    | > cap | -     | 1 |
    | -     | true  | 2 |
    default 0
"""
    path = tmp_path / "written.csv"
    assert run(spec, "--write-cases", path).status == 0
    assert " 0 failed" in run(spec, "--cases", path).out
    for edit in [
        ("> cap", ">= cap"),
        ("> cap", f"> cap + {step}"),
        ("< low", "<= low"),
        ("< low", f"< low - {step}"),
    ]:
        result = run(spec.replace(*edit), "--cases", path)
        assert result.status == 1 and " passed" in result.out, edit


LIST_AND_CALLEE_SPEC = """
table small:
    input n: int in [-7..7]
    output m: int
    default n * 2

table pick:
    policy first
    input tags: list of string
    input note: optional string
    input word: string
    input n: int
    let m = small(n)
    output out: int
    | tags            | note       | out |
    | []              | -          | m   |
    | ["a", "b", "c"] | -          | m + 1 |
    | -               | word + "b" | m + 2 |
    default m + 3
"""


def test_cases_are_written_for_whole_lists_and_narrow_callees(run, tmp_path):
    path = tmp_path / "written.csv"
    assert (
        run(LIST_AND_CALLEE_SPEC, "--only", "pick", "--write-cases", path).status == 0
    )
    assert run(LIST_AND_CALLEE_SPEC, "--cases", path).out.endswith(
        " 0 failed\nevery rule was reached\n"
    )


CALLED_RULES = """
table rate:
    input base: int
    input kind: one of a, b, c
    output percent: int
    | kind | base   | percent |
    | a    | < 1000 | 1       |
    | a    | >= 1000| 2       |
    | b    | -      | 3       |
    | c    | -      | 4       |

table charge:
    input gross: int in [0..)
    input kind: one of a, b, c
    output amount: int
    default 0 if kind == c else rate(gross - 777, kind)

table bill:
    input gross: int in [0..)
    input kind: one of a, b, c
    output total: int
    default gross + charge(2 * gross + 1, kind)
"""


def test_written_cases_reach_the_rules_and_bounds_of_callees(run, tmp_path):
    path = tmp_path / "written.csv"
    output = run(CALLED_RULES, "--only", "bill", "--write-cases", path).out
    assert output.splitlines()[1:] == ["in rate, no case reached rule 4"]
    output = run(CALLED_RULES, "--only", "bill", "--cases", path).out
    assert output.endswith(" 0 failed\nin rate, no case reached rule 4\n")
    for edit in [("1000", "1001"), ("| 3 ", "| 5 "), ("| 2 ", "| 5 ")]:
        result = run(CALLED_RULES.replace(*edit), "--only", "bill", "--cases", path)
        assert "total is" in result.out, edit


def test_written_cases_depend_on_the_result_of_a_callee(run, tmp_path):
    spec = """
table allowance:
    input senior: bool
    output amount: int
    | senior | amount |
    | true   | 9000   |
    | false  | 7000   |

table taxable:
    input senior: bool
    input income: int in [0..)
    output amount: int
    default max(income - allowance(senior), 0)
"""
    path = tmp_path / "written.csv"
    run(spec, "--only", "taxable", "--write-cases", path)
    for amount in ("9000", "7000"):
        result = run(spec.replace(amount, "8000"), "--only", "taxable", "--cases", path)
        assert result.status == 1 and "amount is" in result.out


def test_a_change_to_a_whole_list_is_reported(cli, tmp_path):
    (old := tmp_path / "old.tw").write_text(LIST_AND_CALLEE_SPEC)
    (new := tmp_path / "new.tw").write_text(
        LIST_AND_CALLEE_SPEC.replace("m + 1", "m + 9")
    )
    output = cli("report", old, new, "--only", "pick").out
    assert (
        "Changed." in output and '["a", "b", "c"]' in output and "perhaps" not in output
    )


@pytest.mark.parametrize(
    "edit", [("> cap", ">= cap"), ("> 40", ">= 40"), ("< 9", "<= 9")]
)
def test_written_cases_detect_a_bound_between_formulas(run, tmp_path, edit):
    spec = """
table pay:
    policy first
    input fare, cap: decimal in [0..)
    output euros: decimal
    | fare  | euros                        |
    | > cap | cap if fare > 40 else cap + 1 |
    default fare / 2 if cap < 9 else fare / 4
"""
    path = tmp_path / "written.csv"
    assert run(spec, "--write-cases", path).status == 0
    assert run(spec, "--cases", path).status == 0
    assert "euros is" in run(spec.replace(*edit), "--cases", path).out


@pytest.mark.parametrize(
    "extra_names, expected_header",
    [
        ("rule,note", "age,rule,note,group,deciding rule"),
        ("Rule,deciding rule", "age,Rule,deciding rule,group,deciding rule_"),
        ("note,Group", "age,note,expected group,group,rule"),
        ("group,expected group", "age,group_,expected group,group,rule"),
    ],
)
def test_output_keeps_every_column_of_the_file(
    run, tmp_path, extra_names, expected_header
):
    run(FARE, "-o", tmp_path / "out.csv", cases=f"age,{extra_names}\n3,R7,adult\n")
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines == [expected_header, "3,R7,adult,child,rule 1"]


@pytest.mark.parametrize(
    "label, stops_with_output",
    [
        ("expcted euros", True),
        ("expected euro", True),
        ("euros_expected", True),
        ("exp_euros", True),
        ("excepted", True),
        ("expected price", False),
        ("euro", False),
        ("Euros (net)", False),
    ],
)
def test_misnamed_expected_column_stops(run, tmp_path, label, stops_with_output):
    cases = f"age,km,member,{label}\n3,1,,99\n"
    result = run(FARE, cases=cases)
    assert (result.status, result.out) == (1, "")
    assert repr(label) in result.err and "'expected euros'" in result.err
    assert (
        run(FARE, "-o", tmp_path / "out.csv", cases=cases).status == stops_with_output
    )


def test_misnamed_column_stops_a_partial_test(run):
    result = run(
        TAGS, cases="day,note,wait,who,expected levl\n2024-03-02,,1s,=A; c,9\n"
    )
    assert result.status == 1 and "level is not tested" in result.err


def test_a_sheet_passes_as_the_cases_of_its_own_import(cli, tmp_path):
    (sheet := tmp_path / "soil.csv").write_text(
        "SoilType,in: Shade?,out: Plant (kind): string\nclay,no,rose\nclay,yes,fern\n"
    )
    assert cli("import", sheet).status == 0
    result = cli("run", tmp_path / "soil.tw", "--cases", sheet)
    assert result.status == 0 and "2 passed, 0 failed" in result.out


def test_parquet_cases_are_read_with_arrows_types(run, tmp_path):
    spec = """
table due:
    input day: date
    input amount: decimal
    output total: decimal
    default amount + day.day
"""
    columns = {
        "day": pa.array([date(2024, 2, 29)], pa.date64()),
        "amount": pa.array([Decimal("0.5")], pa.decimal256(60, 2)),
        "total": ["29.5"],
    }
    pq.write_table(pa.table(columns), path := tmp_path / "cases.parquet")
    assert "1 passed, 0 failed" in run(spec, "--cases", path).out
