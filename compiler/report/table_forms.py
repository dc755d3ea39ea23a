"""Serializes a table's rules, and the formulas of its lets and results."""

from collections.abc import Collection, Iterable
from functools import cache

from treewright.compiler.ir.interpreter import aggregate_results, get_zero
from treewright.compiler.ir.nodes import (
    Call,
    Condition,
    Constant,
    Expression,
    Operation,
    Result,
    Rule,
    Table,
    Variable,
    VariableRef,
    get_output_variables,
    get_root_variable,
    walk,
)
from treewright.compiler.ir.operators import Operator
from treewright.compiler.ir.policies import (
    AGGREGATE_OPERATORS,
    AGGREGATING_POLICIES,
    LISTING_POLICIES,
    HitPolicy,
)
from treewright.compiler.ir.tree import Leaf
from treewright.compiler.ir.types import TypeKind
from treewright.compiler.lower.decisions import LeafResult
from treewright.compiler.lower.tables import TablePlan
from treewright.compiler.report import javascript
from treewright.compiler.report.forms import Form, JsonObject
from treewright.compiler.report.outline import OutlineEntry
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Source


class TableForm(Form):
    """`page_names` are the declarations on the page, whose trees a formula can call."""

    plan: TablePlan

    def __init__(
        self, plan: TablePlan, source: Source, page_names: Collection[str]
    ) -> None:
        super().__init__(plan)
        self.table = table = plan.table
        # Each has a control. `callTable` needs the parameters to have the first indices.
        self.input_fields = [
            field
            for parameter in table.parameters
            for field in parameter.walk_all_fields()
        ]
        variables = (
            *table.parameters,
            *self.input_fields,
            *plan.variables,
            *table.computed,
        )
        self.field_indices = {
            variable: index for index, variable in enumerate(dict.fromkeys(variables))
        }
        self.source = source
        self.page_names = page_names
        self.can_call = cache(self._can_call)
        self.find_compared_strings = cache(self._find_compared_strings)
        self.variable_names = {
            variable.name for variable in (*table.parameters, *table.lets)
        }
        self.is_aggregating = table.policy in AGGREGATING_POLICIES
        self.output_types = {
            output.name: table.result_type if self.is_aggregating else output.type
            for output in table.outputs
        }
        self.formula_texts = {  # by the let's name
            line.name.text: source.get_excerpt(line.span).partition("=")[2].strip()
            for line in plan.declaration.body
            if isinstance(line, syntax.Let)
        }

    def serialize_declaration(self) -> JsonObject:
        return {
            **super().serialize_declaration(),
            "formOrder": [
                self.field_indices[variable]
                for variable in dict.fromkeys([*self.input_fields, *self.field_indices])
            ],
            "outputs": [
                self.serialize_type(name, value_type)
                for name, value_type in self.output_types.items()
            ],
            "rules": list(map(self._serialize_rule, self.table.rules)),
            "reportsAllMatches": self.table.collects
            or self.table.policy == HitPolicy.ANY,
            "returnsList": self.table.policy in LISTING_POLICIES,
            "aggregator": self._add_aggregator() if self.is_aggregating else None,
        }

    def serialize_field(self, variable: Variable) -> JsonObject:
        field = super().serialize_field(variable)
        if not variable.inline and variable.name in self.formula_texts:
            field["formulaText"] = self.formula_texts[variable.name]
        is_input = get_root_variable(variable) in self.table.parameters
        if is_input and variable.all_fields:
            field["fieldIndices"] = [self.field_indices[x] for x in variable.all_fields]
        if is_input and (owner := variable.owner):
            field["owner"] = {
                "index": self.field_indices[owner],
                "fieldIndex": owner.all_fields.index(variable),
            }
        if variable.definition and not is_input and self._can_evaluate(variable):
            field["formula"] = self._add_formula(variable.definition)
        elif compared_strings := self.find_compared_strings(self.table).get(variable):
            field["comparedStrings"] = sorted(compared_strings)
        return field

    def serialize_node(self, entry: OutlineEntry) -> JsonObject:
        if isinstance(entry.node, Leaf):
            return self._serialize_leaf(entry.node.value)
        if (rule_index := entry.node.test.accumulated_rule) is None:
            return {} if entry.text in self.variable_names else {"isCompound": True}
        rule = self.table.rules[rule_index]
        is_count = self.table.policy == HitPolicy.COLLECT_COUNT
        return {
            "accumulates": self.serialize_condition(
                self.plan.make_condition(entry.node.test.splits)
            ),
            "results": self._serialize_results([(1,) if is_count else rule.results[0]]),
            "rules": [rule_index],
            "rows": [self.source.get_line_number(rule.span)],
        }

    def _serialize_leaf(self, leaf: LeafResult) -> JsonObject:
        origin = self.plan.format_origin(leaf)
        if leaf.results is None:
            return {
                "initialResults": self._serialize_results(
                    [(get_zero(self.table),)]
                    if self.table.policy == HitPolicy.COLLECT_SUM
                    else []
                ),
                "results": self._serialize_results(aggregate_results(self.table, ())),
                "isComputed": True,
                "origin": origin,
            }
        return {
            "results": self._serialize_results(leaf.results),
            "isComputed": bool(get_output_variables(leaf.results)) or None,
            "origin": origin,
            "rules": leaf.rules,
        }

    def _serialize_rule(self, rule: Rule) -> JsonObject:
        return {
            "number": rule.number,
            "name": rule.name,
            "comment": rule.comment,
            "conditions": self.serialize_condition(self.table.get_rule_condition(rule)),
        }

    def _serialize_results(self, results: Iterable[Result]) -> list[list[int]]:
        """Return the index of a formula for each output of each of `results`."""
        return [
            [
                self._add_formula(
                    value.reference
                    if isinstance(value, Variable)
                    else Constant(value, value_type)
                )
                for value_type, value in zip(
                    self.output_types.values(), result, strict=False
                )
            ]
            for result in results
        ]

    def _add_aggregator(self) -> int:
        """Add the formula that aggregates two results, read as fields 0 and 1."""
        value_type = self.table.result_type
        pair = {Variable("total", value_type): 0, Variable("next", value_type): 1}
        operator = AGGREGATE_OPERATORS.get(self.table.policy, Operator.ADD)
        aggregation = Operation(
            operator, tuple(variable.reference for variable in pair), value_type
        )
        return self._add_formula(aggregation, pair)

    def _add_formula(
        self, expression: Expression, field_indices: dict[Variable, int] | None = None
    ) -> int:
        text = javascript.format_function(
            expression, self.field_indices if field_indices is None else field_indices
        )
        return self.formula_indices.setdefault(text, len(self.formula_indices))

    def _can_evaluate(self, variable: Variable) -> bool:
        """Return whether the script can compute `variable`; if not, the user enters it.

        A call's record cannot be entered, so the variables that read it are instead.
        """
        nodes = walk(variable.definition) if variable.definition else ()
        return all(
            (
                self.can_call(node.table)
                if isinstance(node, Call)
                else self._can_evaluate(node.variable)
            )
            for node in nodes
            if isinstance(node, Call)
            or (isinstance(node, VariableRef) and node.type.fields)
        )

    def _can_call(self, table: Table) -> bool:
        is_on_page = table.name in self.page_names and not table.is_model
        return is_on_page and all(map(self._can_evaluate, table.derived))

    def _find_compared_strings(self, table: Table) -> dict[Variable, set[str]]:
        """Return the constants that `table` and its callees compare each string with."""
        strings_by_variable: dict[Variable, set[str]] = {}

        def add_strings(expression: Expression, texts: Iterable[str]) -> None:
            if (
                isinstance(expression, VariableRef)
                and expression.type.kind == TypeKind.STRING
            ):
                strings = strings_by_variable.setdefault(expression.variable, set())
                strings.update(texts)
                if expression.variable.definition:
                    add_strings(expression.variable.definition, strings)

        for parameter in table.parameters:
            for variable in parameter.walk_all_fields():
                bounds = variable.type.domain.bounds
                add_strings(variable.reference, (text for text, _ in bounds))
        tests = (
            node
            for rule in table.rules
            for node in walk(table.get_rule_condition(rule))
        )
        for node in (*tests, *table.walk_formulas()):
            if isinstance(node, Condition):
                add_strings(node.subject, (text for text, _ in node.values.bounds))
            elif isinstance(node, Call):
                pairs = zip(node.operands, node.table.parameters, strict=True)
                for operand, parameter in pairs:
                    add_strings(
                        operand,
                        self.find_compared_strings(node.table).get(parameter, ()),
                    )
        return strings_by_variable
