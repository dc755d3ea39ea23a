"""The if emitter, the module builder, and the escaping of users' text."""

import ast
import inspect
import itertools
import random

import black
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import import_module_text, load_spec_module
from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.expressions import ExpressionPrinter
from treewright.compiler.backends.python.if_trees import (
    BranchTest,
    IfTreeEmitter,
    OutlinedFunction,
    OutliningLimits,
)
from treewright.compiler.backends.python.module import Module
from treewright.compiler.backends.python.text import (
    format_comment,
    format_docstring,
    format_string_literal,
)
from treewright.compiler.ir.identifiers import NameAllocator
from treewright.compiler.ir.intervals import IntervalSet
from treewright.compiler.ir.nodes import Variable, make_membership_test
from treewright.compiler.ir.tree import (
    Branch,
    Leaf,
    find_leaf_value,
    merge_equal_subtrees,
)
from treewright.compiler.ir.types import INT

INTEGER = py.make_name("int")


def emit_tree_module(tree, input_count, *limits):
    """Return a module with `f(x0, x1, ...)`; each test is (input index, branch count)."""
    module = Module("tree.tw", ["f"])
    variables = [Variable(f"x{n}", INT) for n in range(input_count)]
    printer = ExpressionPrinter(module)
    printer.locals = {variable: variable.name for variable in variables}
    parameters = [py.Parameter(variable.name, INTEGER) for variable in variables]

    def outline_subtree(_):
        name = module.names.allocate_name("_part")
        call = py.make_call(
            py.make_name(name), *(py.make_name(variable.name) for variable in variables)
        )
        return OutlinedFunction(
            call, lambda body: py.make_function(name, parameters, INTEGER, body)
        )

    if_tree = IfTreeEmitter(
        tree,
        lambda test: BranchTest(
            [
                make_membership_test(
                    variables[test[0]].reference, IntervalSet.from_ordinals([n])
                )
                for n in range(test[1])
            ]
        ),
        lambda value: [py.make_return(py.make_literal(value), "a leaf")],
        printer.emit_expression,
        outline_subtree,
        OutliningLimits(*limits),
    )
    module.add_definitions(
        py.make_function("f", parameters, INTEGER, if_tree.body),
        *if_tree.emit_outlined_functions(),
    )
    return module.render().text


def make_random_tree(rng, branch_counts, depth=0):
    if depth == len(branch_counts) or (depth and rng.random() < 0.25):
        return Leaf(rng.randrange(-1, 2))
    branches = [
        make_random_tree(rng, branch_counts, depth + 1)
        for _ in range(branch_counts[depth])
    ]
    return Branch((depth, branch_counts[depth]), tuple(branches))


def test_ifs_agree_with_the_tree():
    rng = random.Random(3)
    for _ in range(40):
        branch_counts = [rng.choice([2, 2, 2, 3]) for _ in range(6)]
        tree = merge_equal_subtrees(make_random_tree(rng, branch_counts))
        limits = rng.choice([5, 200]), rng.choice([2, 12])
        function = import_module_text(emit_tree_module(tree, 6, *limits)).f
        for x in itertools.product(*map(range, branch_counts)):
            assert function(*x) == find_leaf_value(tree, lambda test, x=x: x[test[0]])


def test_very_deep_and_very_wide_trees_import():
    deep = Leaf(0)
    for level in range(1, 400):
        deep = Branch((level % 2, 3), (Leaf(level), deep, Leaf(1000 + level)))
    function = import_module_text(emit_tree_module(deep, 2)).f
    assert (function(1, 1), function(2, 1)) == (0, 1398)
    wide = Branch((0, 1000), tuple(map(Leaf, range(1000))))
    function = import_module_text(emit_tree_module(wide, 1)).f
    assert list(map(function, range(1000))) == list(range(1000))


def test_a_tree_with_a_trillion_paths_stays_small():
    even, odd = Leaf(0), Leaf(1)
    for depth in range(40):
        even, odd = Branch((depth % 3, 2), (even, odd)), Branch(
            (depth % 3, 2), (odd, even)
        )
    text = emit_tree_module(even, 3)
    assert text.count("\n") < 600
    assert import_module_text(text).f(0, 1, 0) == 1


def test_formatting_long_statements_alone_gives_the_bytes_of_black():
    tests = [
        py.make_comparison(py.make_name(f"some_long_name_{n}"), ">", py.make_literal(n))
        for n in range(4)
    ]
    long_condition, module = py.make_bool_op("and", tests), Module("a.tw", ["f"])
    for name in ["g", "z", "kernel", *(f"some_long_name_{n}" for n in range(4))]:
        module.add_import("library", name)
    module.define_constant("_LONG", py.make_list(map(py.make_literal, range(40))))
    commented_statement = py.make_assignment("x", py.make_literal(1), "long " * 20)
    wide_statement = py.make_assignment(
        "y", py.make_binary_op(py.make_literal("語" * 40), "+", py.make_name("z"))
    )
    body = [
        py.make_docstring("One.", "Two."),
        py.make_if(
            long_condition,
            [
                py.make_assignment(
                    "x", py.make_call(py.make_name("g"), long_condition), "a note"
                )
            ],
        ),
        py.BLANK,
        py.make_comment("remark"),
        py.make_if(tests[0], [commented_statement, wide_statement]),
    ]
    parameters = [py.Parameter(f"parameter_{n}", INTEGER) for n in range(9)]
    module.add_definitions(
        py.make_function(
            "f", parameters, INTEGER, body, decorator=py.make_name("kernel")
        )
    )
    rendered = module.render()
    assert black.format_str(rendered.text, mode=black.Mode()) == rendered.text
    first, last = rendered.get_line_range(commented_statement, commented_statement)
    assert [
        line.split()[0] for line in rendered.text.split("\n")[first - 1 : last]
    ] == ["#", "#", "x"]


TEXTS = st.text(st.sampled_from("\"'\\\n\r\t\0 #{}a語\u2028\u202e\x0c"), max_size=12)


@given(TEXTS)
def test_text_is_escaped_in_literals_docstrings_and_comments(text):
    assert ast.literal_eval(format_string_literal(text)) == text
    source = f"def f():\n    {format_docstring('A', text)}\n    x = {format_string_literal(text)}\n"
    assert black.format_str(source, mode=black.Mode()) == source
    docstring_source = (
        f"def f():\n    {format_docstring(text)}\n    {format_comment(text)}\n"
    )
    (statement,) = ast.parse(docstring_source).body[0].body
    assert statement.value.value.split() == inspect.cleandoc(text).split()


def test_only_overlong_prose_is_rewrapped():
    long_text, preserved_text = (
        "word " * 30,
        "Short\nlines.\n\nA list:\n- " + "item " * 30 + "end",
    )
    text = format_docstring(f"{long_text}\n\n{preserved_text}", long_text)
    first, second, *_ = f"    {text}".split("\n")
    assert (len(first), len(second)) == (86, 73)
    assert preserved_text in inspect.cleandoc(text) and long_text.strip() in text


def test_names_are_valid_and_distinct():
    names = NameAllocator()
    requested_names = [
        "age (years)",
        "age-years",
        "class",
        "2nd",
        "größe",
        "int",
        "",
        "\ufb01",
        "fi",
    ]
    assert [names.allocate_name(name) for name in requested_names] == [
        *["age_years", "age_years_2", "class_", "n2nd", "größe", "int_", "value"],
        *["fi", "fi_2"],
    ]


def test_import_is_aliased_if_a_declaration_has_its_name():
    module = Module("coding: latin-1\n.tw", ["date"])
    module.add_definitions(
        py.make_assignment(
            "date",
            py.make_tuple(module.add_import("datetime", "date"), py.make_literal("é")),
        )
    )
    text = module.render().text
    assert "from datetime import date as date_2\n" in text
    assert "é" in ast.unparse(ast.parse(text.encode()))


@pytest.mark.parametrize("name", ["f", "top"])
def test_undefined_name_in_a_module_is_an_error(name):
    def render_returning(value):
        module = Module("names.tw", [name])
        parameters = [py.Parameter("count", INTEGER)]
        module.add_definitions(
            py.make_function(name, parameters, INTEGER, [py.make_return(value)])
        )
        return module.render().text

    assert "lambda: count" in render_returning(py.make_lambda(py.make_name("count")))
    with pytest.raises(NameError, match="undefined name `total`"):
        render_returning(py.make_lambda(py.make_name("total")))


def test_table_without_inputs_keeps_its_memoized_lets():
    module = load_spec_module("""
table is_even:
    input n: int
    output even: bool
    default n % 2 == 0

table all_even:
    let first = 4
    let first_is_even = is_even(first)
    let second = 6
    let second_is_even = is_even(second)
    output even: bool
    default first_is_even and second_is_even
""")
    assert module.all_even() is True
