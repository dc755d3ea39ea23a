from xml.etree import ElementTree

import pygraphviz
import pytest

import treewright
from tests.tree_models import AWKWARD, build_zigzag_model
from treewright.runtime.model.formats.dot import format_dot


def test_text():
    rows = [{"sky": "sun", "t": t, "y": "ab"[t > 4]} for t in range(10)]
    rows += [{"sky": "x\ny", "t": t, "y": "c" if t else "a"} for t in range(9)]
    assert str(treewright.train(rows)).splitlines() == [
        "sky = sun",
        "|   t <= 4: a (5)",
        "|   t > 4: b (5)",
        "sky = x\\ny: c (9/1)",
    ]
    assert str(treewright.train([{"x": 1, "y": "a"}] * 3)) == "a (3)\n"
    assert len(str(build_zigzag_model(1500)).splitlines()) == 3000


def test_graphviz_shows_values_as_they_are():
    values = [*AWKWARD, "&lt;", "\\N"]
    rows = [{"k": value, "y": "ab"[i % 2]} for i, value in enumerate(values)] * 9
    graph = pygraphviz.AGraph(string=format_dot(treewright.train(rows).tree))
    svg = graph.draw(format="svg", prog="dot")
    texts = {text.text for text in ElementTree.fromstring(svg).iter()}
    assert {"= " + value.replace("\n", "\\n") for value in values} <= texts


def test_an_unknown_extension_is_rejected(tmp_path):
    with pytest.raises(treewright.TreewrightError, match="extension"):
        build_zigzag_model(2).save(tmp_path / "tree.pkl")
