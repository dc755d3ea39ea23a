"""Renders the page or the SVG of a model that no spec declares."""

import html

from treewright.compiler.lower.classifiers import build_model_plan
from treewright.compiler.report.comparison import Report, measure_compiled_tree
from treewright.compiler.report.graphs import render_svg
from treewright.compiler.report.page import render_page
from treewright.compiler.report.source_map import SourceMap
from treewright.runtime.errors import DataError
from treewright.runtime.io.progress import log
from treewright.runtime.model.tree import TreeModel


def render_model_page(tree: TreeModel, name: str) -> str:
    log.info("drawing the tree")
    plan = build_model_plan(tree, name)
    try:
        source_map = SourceMap([plan], plan.name)
    except DataError:  # the tree tests a user-defined type, which no module can hold
        source_map = None
    compiled_tree = measure_compiled_tree(
        plan, len(source_map.lines) if source_map else None
    )
    return render_page([Report(plan, [compiled_tree])], None, source_map)


def render_model_svg(tree: TreeModel) -> str:
    return render_svg([build_model_plan(tree, tree.target.name)])


def render_notebook_html(tree: TreeModel) -> str:
    """Return the page in an iframe, which isolates its script from the notebook."""
    content = html.escape(render_model_page(tree, tree.target.name))
    return (
        '<iframe title="Decision tree" sandbox="allow-scripts" '
        f'style="width: 100%; height: 680px; border: 0" srcdoc="{content}"></iframe>'
    )
