import re

from tests.helpers import compile_test_spec, import_module_text
from tests.labeling_oracles import assert_same_labels, random_images, scipy_label
from treewright.compiler.ir.tree import find_leaf_value
from treewright.compiler.masks.geometry import format_direction
from treewright.compiler.masks.logic.gates import compute_truth_tables

SPEC = """
labeler rows:
    connectivity 8
    mask:
        at   word  band
        bits links .
    block links

labeler pairs:
    connectivity 8
    mask:
        . b c d e
        g h i j k
        m n o p .
        . r s t .
    block o, p, s, t
"""


def test_a_mask_gives_the_band_and_the_names():
    text = compile_test_spec(SPEC).text
    assert "touches_above = (o | n) & (i | h)" in text
    module = import_module_text(text)
    assert (module.ROWS.band_rows, module.PAIRS.band_rows) == (1, 2)
    for image in random_images(2, 100):
        assert_same_labels(module.rows(image), scipy_label(image, 8))
        assert_same_labels(module.pairs(image), scipy_label(image, 8))


def test_one_join_serves_each_group_that_is_not_yet_connected():
    (plan,) = compile_test_spec("labeler corners:\n    connectivity 26\n").plans

    def get_action(*lit):
        return plan.format_leaf(
            find_leaf_value(plan.tree, lambda q: plan.variables[q].name in lit)
        )

    both = "touches_above", "touches_behind"
    assert get_action(*both) == "join behind, above"
    assert get_action(*both, "above_meets_behind") in ("join above", "join behind")
    assert get_action(*both, "above_meets_behind", "joined_above") == "nothing"


def test_the_logic_is_the_trees_choice_and_the_docstring_prints_it():
    result = compile_test_spec(
        "labeler faces:\n    connectivity 6\n    pixels values\n"
    )
    (plan,) = result.plans
    tables = compute_truth_tables(plan.joins, plan.table.conditions)
    rows = re.findall(r"\| ([-01 ]+) \| (\S+)", result.text)
    for case in range(1 << len(plan.variables)):
        bits = [case >> bit & 1 for bit in range(len(plan.variables))]
        chosen = set(plan.actions[find_leaf_value(plan.tree, bits.__getitem__)])
        pairs = zip(plan.table.offsets, tables, strict=True)
        assert {offset for offset, table in pairs if table >> case & 1} == chosen
        text = " ".join(map(str, bits))
        printed = {
            action for row, action in rows if re.fullmatch(row.replace("-", "."), text)
        }
        assert printed == {format_direction(offset, "-") for offset in chosen}
