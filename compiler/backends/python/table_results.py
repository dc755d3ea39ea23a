"""The statements with which a table's function accumulates and returns its results.

Under `explain` the function returns a pair: the result, and the rules behind it.
"""

from collections.abc import Sequence

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.cst_builders import Expr, Statement
from treewright.compiler.backends.python.named_types import tag_enum_members
from treewright.compiler.backends.python.operations import emit_sum
from treewright.compiler.backends.python.table_scopes import BasicBlock, LocalScope
from treewright.compiler.backends.python.values import ValuePrinter, make_constant_name
from treewright.compiler.ir.interpreter import aggregate_results, get_zero
from treewright.compiler.ir.nodes import Expression, Result, Rule, Variable
from treewright.compiler.ir.policies import LISTING_POLICIES, HitPolicy
from treewright.compiler.ir.types import BOOL, Scalar, TypeKind
from treewright.compiler.lower.decisions import LeafResult
from treewright.compiler.lower.tables import TablePlan

_AGGREGATE_BUILTINS = {
    HitPolicy.COLLECT_MIN: "min",
    HitPolicy.COLLECT_MAX: "max",
    HitPolicy.COLLECT_COUNT: "len",
    **dict.fromkeys(LISTING_POLICIES, "tuple"),
}


class ResultEmitter:
    def __init__(self, plan: TablePlan, scope: LocalScope) -> None:
        self.plan = plan
        self.table = table = plan.table
        self.scope = scope
        self.printer = scope.printer
        self.result_type = table.result_type
        # A running total cannot tell a sum of zero from no match at all.
        self.has_running_total = (
            table.policy in (HitPolicy.COLLECT_SUM, HitPolicy.COLLECT_COUNT)
            and not table.explain
            and aggregate_results(table, ()) == ((get_zero(table),),)
        )
        self.accumulator_name = scope.names.allocate_name(
            "total" if self.has_running_total else "matches"
        )
        self.explain_flag = Variable("explain", BOOL)
        scope.locals[self.explain_flag] = scope.names.allocate_name("explain")
        self._record_labels = _label_records(plan) if table.result_type.fields else {}

    def read_explain_flag(self, block: BasicBlock) -> Expression:
        """Return the parameter that asks for the rule, which can take more tests."""
        block.read_name(self.scope.locals[self.explain_flag])
        return self.explain_flag.reference

    def emit_result_type(self) -> Expr:
        printer = self.scope.module_printer
        is_nullable = self.table.default == ()
        if self.table.policy in LISTING_POLICIES:
            annotation = py.make_tuple_type(printer.emit_annotation(self.result_type))
            return py.make_optional_type(annotation) if is_nullable else annotation
        return printer.emit_annotation(
            self.result_type.with_null() if is_nullable else self.result_type
        )

    def emit_rules_type(self) -> Expr:
        rule = self.emit_rule_type(self.scope.module_printer)
        if self.table.collects:
            return py.make_tuple_type(rule)
        return rule if self.table.default is None else py.make_optional_type(rule)

    def emit_rule_type(self, printer: ValuePrinter) -> Expr:
        return printer.resolve_builtin("int")

    def emit_rule_id(self, rule: Rule) -> Expr:
        return py.make_literal(rule.number)

    def emit_matched_rules(self, accumulator: Expr | None) -> Expr:
        """`accumulator` is None where no rule matches."""
        if accumulator is None:
            return py.make_tuple()
        return py.make_call(self.printer.resolve_builtin("tuple"), accumulator)

    def wrap_outcome(self, outcome: Expr) -> Expr:
        """Return what the function returns for `outcome`, which has the outcome type."""
        return outcome

    def emit_return_type(self) -> Expr:
        return self.emit_outcome_type()

    def emit_outcome_type(self) -> Expr:
        if not self.table.explain:
            return self.emit_result_type()
        return py.make_generic_type(
            "tuple", self.emit_result_type(), self.emit_rules_type()
        )

    def emit_accumulator_type(self) -> Expr:
        item = self.printer.emit_annotation(self.result_type)
        builtin = self.printer.resolve_builtin
        if self.table.explain:
            return py.make_subscript(
                builtin("dict"), self.emit_rule_type(self.printer), item
            )
        return (
            item if self.has_running_total else py.make_subscript(builtin("list"), item)
        )

    def initialize_accumulator(self) -> Statement:
        if self.has_running_total:
            zero = self.printer.emit_unnamed_constant(get_zero(self.table))
            return py.make_assignment(self.accumulator_name, zero)
        empty = py.make_dict([]) if self.table.explain else py.make_list([])
        return py.make_declaration(
            self.accumulator_name, self.emit_accumulator_type(), empty
        )

    def accumulate_rule(self, rule_index: int, block: BasicBlock) -> Statement:
        rule = self.table.rules[rule_index]
        accumulator = block.read_name(self.accumulator_name)
        if self.table.policy == HitPolicy.COLLECT_COUNT:
            value = py.make_literal(1)
        else:
            value = self._emit_result(rule.results[0], block, is_unconditional=False)
        comment = self.plan.format_origin(LeafResult(None, (rule_index,)))
        if self.table.explain:
            entry = py.make_subscript(accumulator, self.emit_rule_id(rule))
            return py.make_assignment(entry, value, comment)
        if not self.has_running_total:
            append = py.make_method_call(accumulator, "append", value)
            return py.make_expression_statement(append, comment)
        increment = py.make_increment(self.accumulator_name, value, comment)
        if self.result_type.kind == TypeKind.DECIMAL:
            # The copies of a statement line share its body.
            self.printer.decimal_nodes.add(increment.body[0])
        return increment

    def emit_accumulated_return(self, block: BasicBlock) -> list[Statement]:
        accumulator = block.read_name(self.accumulator_name)
        if self.has_running_total:
            return [py.make_return(accumulator)]
        code = []
        if self.table.default is not None:
            leaf = LeafResult((self.table.default,), default=True)
            default = self.emit_results(leaf, block, is_unconditional=False)
            is_empty = py.make_unary_op("not", accumulator)
            code.append(py.make_if(is_empty, [self.emit_return(default, leaf)]))
        if not self.table.explain:
            return [*code, py.make_return(self._emit_aggregate(accumulator))]
        values = py.make_method_call(accumulator, "values")
        rules = self.emit_matched_rules(accumulator)
        pair = py.make_tuple(self._emit_aggregate(values), rules, bare=True)
        return [*code, py.make_return(self.wrap_outcome(pair))]

    def _emit_aggregate(self, items: Expr) -> Expr:
        if self.table.policy != HitPolicy.COLLECT_SUM:
            builtin = _AGGREGATE_BUILTINS[self.table.policy]
            return py.make_call(self.printer.resolve_builtin(builtin), items)
        return emit_sum(self.printer, items, self.result_type)

    def emit_return(self, value: Expr, leaf: LeafResult) -> Statement:
        outcome, comment = self.build_outcome(value, leaf)
        return py.make_return(self.wrap_outcome(outcome), comment)

    def build_outcome(self, value: Expr, leaf: LeafResult) -> tuple[Expr, str]:
        """Return the outcome of `leaf` once its tiebreaks have failed, and its comment."""
        if self.table.explain and self.table.collects:
            value = py.make_tuple(value, self.emit_matched_rules(None), bare=True)
        elif self.table.explain:
            remaining = leaf.rules[len(leaf.tiebreaks) :]
            if not remaining and self.table.default is None:
                remaining = (0,)  # a gap that no input reaches
            rule = py.NONE
            if remaining:
                rule = self.emit_rule_id(self.table.rules[remaining[0]])
            value = py.make_tuple(value, rule, bare=True)
        return value, self.plan.format_origin(leaf) if self.table.rules else ""

    def emit_results(
        self, leaf: LeafResult, block: BasicBlock, is_unconditional: bool = True
    ) -> Expr:
        """Return the table's value for the results of `leaf`."""
        results = leaf.results or ()
        values = [self._emit_result(r, block, is_unconditional) for r in results]
        if self.table.policy in LISTING_POLICIES and results != ((),):
            return py.make_tuple(*values)
        if not values:  # a gap that no input reaches
            any_result = self.table.rules[0].results[0]
            return self._emit_result(any_result, block, is_unconditional)
        if len(values) > 1:
            return self._emit_aggregate(py.make_tuple(*values))
        return values[0]

    def _emit_result(
        self, result: Result, block: BasicBlock, is_unconditional: bool
    ) -> Expr:
        constants = [value for value in result if not isinstance(value, Variable)]
        if len(constants) == len(result) > 1:
            return self._define_constant_record(constants)
        values = []
        for value, output in zip(result, self.table.outputs, strict=False):
            if isinstance(value, Variable):
                expression = self.scope.prepare_expression(
                    value.reference, block, is_unconditional
                )
                values.append(self.printer.emit_expression(expression, output.name))
            else:
                values.append(
                    self.printer.emit_constant(tag_enum_members(value, output.type))
                )
        if len(values) > 1:
            return py.make_call(self.printer.emit_annotation(self.result_type), *values)
        return values[0] if values else py.NONE

    def _define_constant_record(self, values: Sequence[Scalar]) -> Expr:
        printer = self.scope.module_printer
        fields = [
            printer.emit_named_constant(value) or printer.emit_constructor(value)
            for value in map(
                tag_enum_members,
                values,
                (o.type for o in self.table.outputs),
                strict=True,
            )
        ]
        record = py.make_call(printer.emit_annotation(self.result_type), *fields)
        key = repr(tuple(values))
        name = make_constant_name(f"{self.table.name} {self._record_labels[key]}")
        return self.scope.module.define_constant(
            name, record, key=(self.table.name, key)
        )


def _label_records(plan: TablePlan) -> dict[str, str]:
    """Return a label for each result of a table with several outputs, by its `repr`.

    The label is the result's choices if no other result has them, and else its first rules.
    """
    table = plan.table
    origins = [
        (result, rule.label or f"rule {rule.number}")
        for rule in sorted(table.rules)
        for result in rule.results
    ]
    if table.default:
        origins.append((table.default, "default"))
    origins_by_result: dict[str, list[str]] = {}
    results_by_choices: dict[str, set[str]] = {}
    for result, origin in origins:
        origins_by_result.setdefault(repr(result), []).append(origin)
        choices = [
            value
            for value, output in zip(result, table.outputs, strict=True)
            if output.type.choices and isinstance(value, str)
        ]
        results_by_choices.setdefault(" ".join(choices), set()).add(repr(result))
    labels = {
        key: " or ".join(names[:2]).replace(" or rule ", " or ")
        for key, names in origins_by_result.items()
    }
    for text, keys in results_by_choices.items():
        if text and len(keys) == 1:
            labels[keys.pop()] = text
    return labels
