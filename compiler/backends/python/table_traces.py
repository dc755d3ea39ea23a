"""The returns of `NAME_trace`, which give a table's result with the steps behind it.

That function has its own copy of the tree, so `NAME` pays nothing for it.
"""

import libcst as cst

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.cst_builders import Expr, Statement
from treewright.compiler.backends.python.table_results import ResultEmitter
from treewright.compiler.backends.python.values import ValuePrinter
from treewright.compiler.ir.nodes import Rule
from treewright.compiler.ir.policies import HitPolicy
from treewright.compiler.lower.decisions import LeafResult


class TraceEmitter(ResultEmitter):
    """The plan must come from `TablePlan.with_rule_tests`."""

    def emit_trace_class(self) -> Expr:
        return self.scope.module.include_support("_Trace", "traces")

    def initialize_trace(self) -> Statement:
        inputs = [
            (py.make_literal(variable.name), py.make_name(name))
            for variable, name in self.scope.parameters.items()
            if not variable.lazy
        ]
        is_count = self.table.policy == HitPolicy.COLLECT_COUNT
        outputs = () if is_count else self.table.outputs  # a count evaluates none
        trace = py.make_call(
            self.emit_trace_class(),
            py.make_literal(self.table.name),
            py.make_dict(inputs),
            py.make_list(py.make_literal(output.name) for output in outputs),
        )
        return py.make_assignment(self.printer.trace_name, trace)

    def emit_return_type(self) -> Expr:
        step = self.scope.module.include_support("Step", "traces")
        return py.make_generic_type(
            "tuple", self.emit_result_type(), py.make_tuple_type(step)
        )

    def emit_rule_type(self, printer: ValuePrinter) -> Expr:
        builtin = printer.resolve_builtin
        return py.make_binary_op(builtin("str"), "|", builtin("int"))

    def emit_rule_id(self, rule: Rule) -> Expr:
        return py.make_literal(rule.name or rule.number)

    def emit_matched_rules(self, accumulator: Expr | None) -> Expr:
        return accumulator or py.make_dict([])

    def emit_return(self, value: Expr, leaf: LeafResult) -> Statement:
        outcome, _ = self.build_outcome(value, leaf)  # it names the rule, so no comment
        return py.make_return(self.wrap_outcome(outcome))

    def wrap_outcome(self, outcome: Expr) -> Expr:
        arguments: list[Expr] = [cst.StarredElement(outcome)]
        if isinstance(outcome, cst.Tuple):
            arguments = [element.value for element in outcome.elements]
        method = "finish_collected" if self.table.collects else "finish"
        return self.printer.emit_trace_call(method, *arguments)
