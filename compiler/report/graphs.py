"""Renders trees as DOT, and DOT as SVG."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from importlib.util import find_spec

from treewright.compiler.ir.tree import Leaf
from treewright.compiler.lower.plan import AnyPlan
from treewright.compiler.report.outline import build_outline
from treewright.runtime.errors import TreewrightError
from treewright.runtime.io.progress import log
from treewright.runtime.model.formats import dot

MAX_SVG_NODES = 5_000  # Graphviz's time is superlinear in the node count

_LAYOUT_SCRIPT = """
import sys, pygraphviz
graph = pygraphviz.AGraph()
graph.read(sys.stdin.buffer)  # string= would need a temporary file
sys.stdout.buffer.write(graph.draw(format="svg", prog="dot"))
"""


def render_dot(plans: Sequence[AnyPlan]) -> str:
    """Return one graph in which each tree is the child of a node with its name."""
    dot_nodes: list[dot.DotNode] = []
    for plan in reversed(plans):  # Graphviz stacks them from the bottom up
        title_index = len(dot_nodes)
        dot_nodes.append(dot.DotNode(f"{plan.kind} {plan.name}", None, "", False))
        for dot_node in _iter_dot_nodes(plan):
            parent = (
                title_index
                if dot_node.parent is None
                else title_index + 1 + dot_node.parent
            )
            dot_nodes.append(dot_node._replace(parent=parent))
    return dot.format_digraph(", ".join(plan.name for plan in plans), dot_nodes)


def render_svg(plans: Sequence[AnyPlan]) -> str:
    if not find_spec("pygraphviz"):
        raise TreewrightError(
            "an SVG diagram needs Graphviz: install Treewright with its `svg` extra, "
            "or write an .html page or a .dot file instead"
        )
    node_count = sum(plan.tree_size.tests + plan.tree_size.leaves for plan in plans)
    if node_count > MAX_SVG_NODES:
        raise TreewrightError(
            f"an SVG diagram holds at most {MAX_SVG_NODES:,} nodes, and this would have "
            f"{node_count:,}; write an .html page instead"
        )
    log.info("laying out %s nodes", f"{node_count:,}")
    # A subprocess can be interrupted, and its font warnings can be captured.
    command = [sys.executable, "-P", "-c", _LAYOUT_SCRIPT]
    process = subprocess.run(
        command, input=render_dot(plans).encode(), capture_output=True
    )
    if process.returncode:
        cause = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise TreewrightError(f"Graphviz could not draw the tree: {cause}")
    return process.stdout.decode()


def _iter_dot_nodes(plan: AnyPlan) -> Iterator[dot.DotNode]:
    if model := plan.model:
        yield from dot.iter_dot_nodes(model)
        return
    for entry in build_outline(plan):
        label = (
            entry.text if entry.same_as is None else f"{entry.text} (drawn elsewhere)"
        )
        yield dot.DotNode(
            label, entry.parent, entry.branch_label, isinstance(entry.node, Leaf)
        )
