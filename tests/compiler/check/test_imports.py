"""Imports between specs: what they resolve to, and which file each error names."""

import importlib.util
from pathlib import Path

import pytest

from tests.compiler.check.specs import make_table_spec
from treewright.compiler.ir.interpreter import Environment
from treewright.compiler.ir.nodes import Call
from treewright.compiler.pipeline import check_spec, compile_spec, list_imported_specs
from treewright.compiler.syntax.diagnostics import Diagnostics, Source, SpecError

COMMON = """\
type Grade = enum low, high
type Score = int in [0..top]
let top = 100
let bounds = [0, top]

table rank:
    input score: Score
    output grade: Grade
    | score | grade |
    | < 50  | low   |
    default high
"""
CONSTANT = "let own = 1\n"


def check_project(directory, root, files):
    """Write `files`, by their paths without a suffix, and check the text `root`."""
    for name, text in {**files, "root": root}.items():
        path = directory / f"{name}.tw"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, errors="surrogateescape")
    return check_spec(Diagnostics(Source(root, str(path))), directory)


def list_callees(table):
    return [node.table for node in table.walk_formulas() if isinstance(node, Call)]


def test_tables_types_constants_and_lists_are_imported(tmp_path):
    root = "from common import Grade, Score, bounds, rank as classify, top as limit\n"
    root += make_table_spec(
        "policy first; input x: Score; default classify(score=limit - x)",
        "bounds | low",
        out="Grade",
        name="rank",
    )
    (table,), _ = check_project(tmp_path, root, {"common": COMMON})
    results = [
        Environment({table.parameters[0]: x}).evaluate_table(table)
        for x in (0, 1, 51, 100)
    ]
    assert results == ["low", "high", "low", "low"]
    assert [table.name, list_callees(table)[0].name] == ["rank", "common.rank"]


def test_a_spec_that_is_imported_twice_is_checked_once(tmp_path):
    def make_caller(name):
        lines = "input x: int in [0..9]; default 0; let grade = rank(x)"
        table = make_table_spec(lines, "low | 1", columns="grade", name=name)
        return f"from common import rank\n{table}"

    root = "from left import f\nfrom right import g\n"
    root += make_table_spec("input x: int in [0..9]", "- | f(x) + g(x)", name="h")
    files = {"common": COMMON, "left": make_caller("f"), "right": make_caller("g")}
    (table,), scope = check_project(tmp_path, root, files)
    (first,), (second,) = map(list_callees, list_callees(table))
    assert first is second
    assert [path.stem for path in list_imported_specs(scope)] == [*files]


@pytest.mark.parametrize(
    ("outer", "inner", "inner_path"),
    [
        (".middle", ".leaf", "leaf"),
        (".sub.middle", ".leaf", "sub/leaf"),
        (".sub.middle", "..leaf", "leaf"),
        (".sub.middle", "...leaf", "../leaf"),
        ("..middle", ".other.leaf", "../other/leaf"),
        ("sub.middle", ".leaf", "sub/leaf"),
        ("middle", "leaf", "leaf"),
    ],
)
def test_an_indirect_import_names_the_module_that_python_loads(
    tmp_path, outer, inner, inner_path
):
    outer_path = (
        outer.replace("..", "^").strip(".").replace(".", "/").replace("^", "../")
    )
    files = {
        inner_path: "type Leaf = int\n",
        outer_path: f"from {inner} import Leaf\nrecord Middle:\n    leaf: Leaf\n",
    }
    root = f"from {outer} import Middle\n{CONSTANT}"
    (tmp_path / "rules").mkdir()
    _, scope = check_project(tmp_path / "rules", root, files)
    ((_, leaf_type),) = scope.find_type("Middle").fields
    middle_package = importlib.util.resolve_name(outer, "app.rules").rpartition(".")[0]
    actual = importlib.util.resolve_name(leaf_type.type_name.module, "app.rules")
    assert actual == importlib.util.resolve_name(inner, middle_package)


@pytest.mark.parametrize(
    ("root", "other", "location", "message"),
    [
        ("from absent import x", "", "root:1", "absent.tw: cannot read"),
        ("from common import Scor", "", "root:1", "did you mean `Score`?"),
        ("from root import own as x", "", "root:1", "cycle: root.tw -> root.tw"),
        (
            "from other import x",
            "from root import own\nlet x = 1",
            "other:1",
            "root.tw -> other.tw -> root.tw",
        ),
        ("from other import x", "\nlet x = 1 +", "other:2", "ends too soon"),
        ("from other import x", "\nlet x = \udcff", "other:2", "not UTF-8"),
        (
            "from other import top",
            "from common import top\nlet x = 1",
            "root:1",
            "import it from common.tw",
        ),
        (
            "from other import x",
            "from .common import top\nlet x = 1",
            "other:1",
            "in no package",
        ),
        (
            "from common import top\nfrom .common import Score",
            "",
            "root:2",
            "as two modules",
        ),
        ("from common import top as own", "", "root:2", "already declared on line 1"),
        (
            "from common import top\nfrom other import top",
            "let top = 1",
            "root:2",
            "already declared",
        ),
        (
            "from common import Score\ntype Score = int",
            "",
            "root:2",
            "already declared",
        ),
        ("from common import top as null", "", "root:1", "reserved"),
        ("from class import x", "", "root:1", "cannot import a module named `class`"),
        ("from types import x", "", "root:1", "standard library"),
        ("import common", "", "root:1", "write `from common import NAME`"),
        ("from common import *", "", "root:1", "list the names"),
        ("from other import f", "filter f:\n    center x", "root:1", "cannot call"),
        ("table t:\n    from common import top", "", "root:2", "inside a declaration"),
        (
            "from other import f\n"
            + make_table_spec("input x: int", "- | f(x)", name="g"),
            make_table_spec("input x: int", "> 0 | 1"),
            "other:1",
            "no rule of `other.f` matches",
        ),
    ],
)
def test_an_error_names_its_own_file(tmp_path, root, other, location, message):
    with pytest.raises(SpecError) as raised:
        check_project(
            tmp_path, f"{root}\n{CONSTANT}", {"common": COMMON, "other": other}
        )
    (error,) = raised.value.diagnostics
    line_number = error.source.get_line_number(error.span)
    assert f"{Path(error.source.name).stem}:{line_number}" == location
    assert message in str(error)


def test_text_without_a_path_imports_nothing(tmp_path, monkeypatch):
    (tmp_path / "common.tw").write_text(COMMON)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SpecError, match="pass `path` to `compile_spec`"):
        compile_spec(f"from common import top\n{CONSTANT}")
