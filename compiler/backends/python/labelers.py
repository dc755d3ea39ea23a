"""A `method tree` labeler as nested ifs. `run_labelers` emits `method bitwise`."""

from functools import reduce

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python import run_labelers
from treewright.compiler.backends.python.cst_builders import Expr, Statement
from treewright.compiler.backends.python.masks import KernelEmitter
from treewright.compiler.backends.python.module import Module
from treewright.compiler.lower.labelers import LabelerPlan, TreeLabelerPlan
from treewright.compiler.masks.geometry import format_direction


def emit_labeler(plan: LabelerPlan, module: Module) -> None:
    if isinstance(plan, TreeLabelerPlan):
        _emit_tree(plan, module)
    else:
        run_labelers.emit_run_labeler(plan, module)


def _emit_tree(plan: TreeLabelerPlan, module: Module) -> None:
    mask = plan.mask
    kernels = KernelEmitter(plan, module, mask.pixels)
    engine = kernels.allocate_engine_name()
    kernels.add_labeler_function(plan.labeler, engine, plan.format_tree_size())

    def emit_action(name: str) -> Expr:
        return py.make_attribute(kernels.import_name("actions"), name)

    def emit_leaf(action_index: int) -> Statement:
        labeling = plan.actions[action_index]
        if not labeling.sources:
            return py.make_return(
                emit_action("NOTHING" if labeling.is_background else "NEW_LABEL")
            )
        sources = (
            emit_action(format_direction(offset, "_").upper())
            for offset in labeling.sources
        )
        merged = reduce(
            lambda left, right: py.make_binary_op(left, "|", right), sources
        )
        return py.make_return(merged, plan.format_leaf(action_index))

    reader = kernels.add_mask_reader(mask)
    docstring = py.make_docstring(
        f"Where the block {'+'.join(mask.block)} gets its label."
    )
    tree = kernels.add_tree(kernels.name, plan.tree, emit_leaf, "int", [docstring])
    shape = {
        "block": py.make_literal_tuple(mask.block_shape),
        "reach": py.make_literal_tuple(mask.radius),
    }
    module.add_definitions(
        py.make_assignment(
            engine,
            py.make_call(kernels.import_name("TreeLabeler"), reader, tree, **shape),
        )
    )
