"""The Python form of each `Reduction` over a list."""

import libcst as cst

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.cst_builders import Expr
from treewright.compiler.backends.python.operations import emit_sum
from treewright.compiler.backends.python.values import ValuePrinter
from treewright.compiler.ir.nodes import Aggregate
from treewright.compiler.ir.operators import Reduction

# These stop at the element that decides them.
_SHORT_CIRCUIT_BUILTINS = {
    Reduction.ANY: "any",
    Reduction.ALL: "all",
    Reduction.FIRST: "next",
}


def emit_reduction(
    printer: ValuePrinter, aggregate: Aggregate, generator: cst.GeneratorExp
) -> Expr:
    """Return `aggregate`, whose elements `generator` yields: 1 for each, in a count."""
    reduction, loop = aggregate.reduction, generator.for_in
    if reduction == Reduction.COUNT and not loop.ifs:
        return py.make_call(printer.resolve_builtin("len"), loop.iter)
    # A generator that awaits is asynchronous, and no builtin accepts one.
    is_async = any(map(py.has_await, [generator.elt, *loop.ifs]))
    if name := _SHORT_CIRCUIT_BUILTINS.get(reduction):
        if is_async:
            function = printer.module.include_support(f"_{name}_async", "awaitables")
            return py.make_await(py.make_call(function, generator))
        defaults = [py.NONE] if reduction == Reduction.FIRST else []
        return py.make_call(printer.resolve_builtin(name), generator, *defaults)
    elements = cst.ListComp(generator.elt, loop) if is_async else generator
    if reduction in (Reduction.COUNT, Reduction.SUM):
        return emit_sum(printer, elements, aggregate.type)
    return py.make_call(printer.resolve_builtin(reduction), elements, default=py.NONE)
