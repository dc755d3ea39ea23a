"""Translates a table's rules to one SQL expression for each output."""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal

from sqlglot import exp

from treewright.compiler.backends.sql import nodes as sql
from treewright.compiler.backends.sql.engines import SQLite
from treewright.compiler.backends.sql.expressions import ExpressionTranslator, FieldPath
from treewright.compiler.backends.sql.nodes import (
    Sql,
    UnsupportedSqlError,
    make_binary_op,
    make_number,
)
from treewright.compiler.backends.sql.rule_scan import (
    get_evaluation_rank,
    scan_reads_like_tree,
)
from treewright.compiler.backends.sql.scheduling import MAX_GUARD_PATH_LENGTH
from treewright.compiler.backends.sql.steps import StepRegistry
from treewright.compiler.evaluate.module_runner import get_result_types
from treewright.compiler.ir.interpreter import get_zero
from treewright.compiler.ir.intervals import ALL_VALUES, IntervalSet
from treewright.compiler.ir.nodes import (
    Call,
    Result,
    Rule,
    Variable,
    get_output_variables,
    get_root_variable,
)
from treewright.compiler.ir.operators import Operator
from treewright.compiler.ir.policies import LISTING_POLICIES, HitPolicy
from treewright.compiler.ir.printing import (
    format_expression,
    format_scale_excess,
    get_cell_connector,
)
from treewright.compiler.ir.tree import Leaf, list_post_order
from treewright.compiler.ir.types import (
    BOOL,
    FLOAT,
    INT,
    Type,
    TypeKind,
)
from treewright.compiler.lower.decisions import Splits
from treewright.compiler.lower.outcomes import Outcome, OutcomeTree, build_outcome_tree
from treewright.compiler.lower.tables import TablePlan
from treewright.runtime.io.tabular.cell_parsing import EXACT_DECIMAL_CONTEXT

RULE_OUTPUT_INDEX = -1  # the output index that selects the deciding rule
_DEFAULT_RULE_NUMBER = 0
_MAX_DISTINCT_CALLS = 1500
_MAX_CALL_NAME_LENGTH = 40
_TERMS_PER_SUBTOTAL = 16

# A test for an invalid argument, the error's message, and the argument.
type _Check = tuple[Sql, str, Sql]


class TableTranslator:
    """Translates the tables of one spec to one dialect."""

    def __init__(self, plans: Mapping[str, TablePlan], steps: StepRegistry) -> None:
        self.plans = plans
        self.steps = steps
        self.dialect = steps.dialect
        # The translator of each output, by the callee's name and its arguments.
        self._calls: dict[Hashable, Callable[[int], Sql]] = {}

    def make_expression_translator(
        self, inputs: Mapping[Variable, Sql], callee_name: str | None = None
    ) -> ExpressionTranslator:
        return ExpressionTranslator(
            self.steps, inputs, self._translate_call, callee_name
        )

    def make_out_of_domain_test(
        self, value: Sql, variable: Variable, actual_type: Type
    ) -> Sql | None:
        """Return a test that the non-null `value` is outside the domain of `variable`.

        Return None if no value of `actual_type` can be.
        """
        value_type = variable.type.with_null(False)
        if not value_type.ordered and not value_type.choices:
            return None
        if not actual_type.with_null(False).domain & ~value_type.domain:
            return None
        return sql.make_not(
            self.make_expression_translator({}).make_value_set_test(
                value, value_type, value_type.domain
            )
        )

    def _translate_call(
        self, caller: ExpressionTranslator, call: Call, index: int
    ) -> Sql:
        if caller.steps is not self.steps:  # the call is in the body of a lambda
            translator = TableTranslator(self.plans, caller.steps)
            return translator._translate_call(caller, call, index)
        table, dialect = call.table, self.dialect
        if table.is_model:
            raise UnsupportedSqlError(
                f"it calls the classifier `{table.name}`; export that alone, "
                "or save it as a table and call that"
            )
        dialect.get_sql_type(
            call.type.fields[index][1] if call.type.fields else call.type
        )
        inputs, checks = self._translate_arguments(caller, call)
        key = (
            table.name,
            *(value.sql(dialect.name) for value in inputs.values()),
            *(message for _, message, _ in checks),
        )
        if key not in self._calls:
            if len(self._calls) == _MAX_DISTINCT_CALLS:
                raise UnsupportedSqlError(
                    f"the query would be too long: over {_MAX_DISTINCT_CALLS:,} calls "
                    "of tables with different arguments"
                )
            self._calls[key] = self._make_call_translator(call, inputs, checks)
        return self._calls[key](index)

    def _translate_arguments(
        self, caller: ExpressionTranslator, call: Call
    ) -> tuple[dict[Variable, Sql], list[_Check]]:
        """Return each parameter's value, and the checks that precede the call."""
        dialect = self.dialect
        inputs: dict[Variable, Sql] = {}
        checks: list[_Check] = []
        for parameter, operand in zip(
            self.plans[call.table.name].table.parameters, call.operands, strict=True
        ):
            name, value_type = f"{call.table.name}.{parameter.name}", parameter.type
            if value_type.fields:  # their types are identical, so they need no checks
                for path, field in _iter_field_paths(parameter):
                    value = caller.translate_expression(operand, path)
                    inputs[field] = self.steps.add(
                        f"{call.table.name}.{field.name}", value, field.type
                    )
                continue
            value = caller.translate_expression(operand)
            inputs[parameter] = value = self.steps.add(name, value, operand.type)
            is_invalid = (
                None
                if value_type.choices
                else self.make_out_of_domain_test(value, parameter, operand.type)
            )
            if is_invalid is None:
                continue
            if operand.type.optional:
                is_invalid = sql.make_null_guarded_test(value, is_invalid)
            message = f"{parameter.name} must be {format_requirement(value_type)}, not "
            if parameter.lazy:  # it is checked where it is used
                error = dialect.make_runtime_error(value_type, message, value)
                value = dialect.make_typed_case(
                    [(is_invalid, error)], value, value_type
                )
                inputs[parameter] = self.steps.add(name, value, value_type)
            else:
                checks.append((is_invalid, message, value))
        return inputs, checks

    def _make_call_translator(
        self, call: Call, inputs: Mapping[Variable, Sql], checks: Sequence[_Check]
    ) -> Callable[[int], Sql]:
        """Return a function from an output's index to the step for that output."""
        dialect, plan = self.dialect, self.plans[call.table.name]
        rules = RulesTranslator(
            plan, self.make_expression_translator(inputs, call.table.name)
        )
        arguments = [
            value
            for variable, value in inputs.items()
            if not get_root_variable(variable).lazy
        ]
        name = format_expression(call)
        if len(name) > _MAX_CALL_NAME_LENGTH:
            name = f"{call.table.name}(...)"

        @functools.cache
        def translate_output(index: int) -> Sql:
            value_type = get_result_types(plan.table)[index]
            errors = [
                (is_invalid, dialect.make_runtime_error(value_type, message, actual))
                for is_invalid, message, actual in checks
            ]
            value = OutputTranslator(rules, index).build_expression()
            value = dialect.make_typed_case(errors, value, value_type)
            if call.type.fields:
                field_name, field_type = call.type.fields[index]
                return self.steps.add(
                    f"{name}.{field_name}", value, field_type, arguments
                )
            return self.steps.add(name, value, call.type, arguments)

        return translate_output


def _iter_field_paths(
    variable: Variable, path: FieldPath = ()
) -> Iterator[tuple[FieldPath, Variable]]:
    yield path, variable
    for index, field in enumerate(variable.all_fields):
        yield from _iter_field_paths(field, (*path, index))


def format_requirement(value_type: Type) -> str:
    """Describe the valid values of `value_type`, as in "an int in [0..9]"."""
    if value_type.item and value_type.item.fields:
        return f"a list of valid {value_type.item.label} structs"
    if value_type.choices:
        return f"one of {value_type.format_domain()}"
    article = "an" if value_type.kind in (TypeKind.INT, TypeKind.INSTANT) else "a"
    description = f"{article} {value_type.kind}"
    if value_type.bounded:
        domain = value_type.format_domain()
        description += f"{get_cell_connector(domain)}{domain}"
    if value_type.scale is not None:
        description += f" with no {format_scale_excess(value_type)}"
    return description


class RulesTranslator:
    """Translates the choice among a table's rules, which its outputs share."""

    def __init__(self, plan: TablePlan, translator: ExpressionTranslator) -> None:
        self.plan = plan
        self.table = plan.table
        self.translator = translator
        self.dialect = translator.dialect
        for let in self.table.lets:  # in order, so that a chain needs no deep recursion
            # A record or a quotient has no value, and fails again if a use needs one.
            with suppress(UnsupportedSqlError):
                translator.translate_variable(let)

    @functools.cached_property
    def needs_tree(self) -> bool:
        """Whether only the tree knows which alternative wins, or which reads occur."""
        if self.table.has_alternatives:
            return True
        return bool(self._fallible_columns) and not scan_reads_like_tree(
            self.plan, self._fallible_columns
        )

    @functools.cached_property
    def _fallible_columns(self) -> frozenset[int]:
        """The indices of the lazy columns whose tests can raise an error."""
        indices = set()
        for index, column in enumerate(self.table.columns):
            cells = (rule.cells[index] for rule in self.table.rules)
            cell = next((cell for cell in cells if cell != ALL_VALUES), None)
            if column.lazy and cell is not None:
                test = self.translator.translate_condition(column.reference, cell)
                if self.translator.steps.can_fail(test):
                    indices.add(index)
        return frozenset(indices)

    @functools.cached_property
    def conditions(self) -> list[Sql]:
        """The condition of each rule."""
        return list(map(self._translate_rule_condition, self.table.rules))

    def select_result(
        self, translate_result: Callable[[Result], Sql], value_type: Type
    ) -> Sql:
        """Return the value that `translate_result` gives for the winning result."""
        rules = self.table.rules
        # Through a selector, neither other outputs nor guards repeat the conditions.
        has_many_formulas = len(rules) > MAX_GUARD_PATH_LENGTH and any(
            get_output_variables(rule.results) for rule in rules
        )
        if has_many_formulas or (len(rules) > 1 and len(self.table.outputs) > 1):
            return self._make_switch(translate_result, value_type)
        if self.needs_tree:
            return self._translate_tree(
                build_outcome_tree(self.plan, False),
                lambda outcome: translate_result(outcome.results[0]),
                value_type,
            )
        values = [translate_result(rule.results[0]) for rule in rules]
        default = self.table.default
        return self._select_first_match(
            values, None if default is None else translate_result(default), value_type
        )

    def select_rule_number(self) -> Sql:
        """Return the number of the deciding rule, or null for the default."""
        if not self.needs_tree and self.table.policy != HitPolicy.ANY:
            selector, _ = self._selector
            return sql.make_call("NULLIF", selector, make_number(_DEFAULT_RULE_NUMBER))
        return self._translate_tree(
            build_outcome_tree(self.plan, True),
            lambda outcome: (
                make_number(outcome.rules[0]) if outcome.rules else exp.Null()
            ),
            INT,
        )

    @functools.cached_property
    def _selector(self) -> tuple[Sql, dict[int, Result]]:
        """A step that identifies the winning result, and the result for each value."""
        table = self.table
        results: dict[int, Result] = {}
        if self.needs_tree:
            numbers: dict[str, int] = {}

            def assign_number(outcome: Outcome) -> Sql:
                result = outcome.results[0]
                number = numbers.setdefault(repr(result), len(numbers) + 1)
                results[number] = result
                return make_number(number)

            root = build_outcome_tree(self.plan, False)
            selector = self._translate_tree(root, assign_number, INT)
            return self.translator.add_step("outcome", selector, INT), results
        results = {rule.number: rule.results[0] for rule in table.rules}
        selector = self._select_first_match(
            list(map(make_number, results)),
            None if table.default is None else make_number(_DEFAULT_RULE_NUMBER),
            INT,
        )
        if table.default is not None:
            results[_DEFAULT_RULE_NUMBER] = table.default
        return self.translator.add_step("rule", selector, INT), results

    def _make_switch(
        self, translate_result: Callable[[Result], Sql], value_type: Type
    ) -> Sql:
        """Return a CASE on the selector, with one branch for each distinct value."""
        selector, results = self._selector
        groups: dict[str, tuple[Sql, list[Sql]]] = {}
        key = ""
        for number, result in results.items():
            value = translate_result(result)
            key = value.sql(self.dialect.name)
            groups.setdefault(key, (value, []))[1].append(make_number(number))
        default, _ = groups.pop(key)  # the last result's group
        if not groups:
            return default
        branches = [
            (sql.make_membership_test(selector, numbers), value)
            for value, numbers in groups.values()
        ]
        switch = self.dialect.make_typed_case(branches, default, value_type)
        # A default that is a CASE adds its own branches, which are not exclusive.
        is_exclusive = len(switch.args["ifs"]) == len(branches)
        return sql.mark_as_switch(switch) if is_exclusive else switch

    def _select_first_match(
        self, values: Sequence[Sql], default: Sql | None, value_type: Type
    ) -> Sql:
        """Without a `default`, the rules are complete, so the last one needs no test."""
        branches = list(zip(self.conditions, values, strict=True))
        if default is None:
            last_test, default = branches[-1]
            if not self.translator.steps.can_fail(last_test):
                branches.pop()
        return self.dialect.make_typed_case(branches, default, value_type)

    def _translate_cells(self, cells: Sequence[tuple[Variable, IntervalSet]]) -> Sql:
        """Return the conjunction of `cells`, evaluated in order if one can fail."""
        tests = [
            self.translator.translate_condition(column.reference, values)
            for column, values in cells
        ]
        false = self.dialect.make_literal(False, BOOL)
        return sql.make_short_circuit(tests, False, false)

    def _translate_rule_condition(self, rule: Rule) -> Sql:
        cells = zip(self.table.columns, rule.cells, strict=True)
        tested = (cell for cell in cells if cell[1] != ALL_VALUES)
        return self._translate_cells(
            sorted(tested, key=lambda cell: get_evaluation_rank(cell[0]))
        )

    def _translate_tree(
        self,
        root: OutcomeTree,
        translate_outcome: Callable[[Outcome], Sql],
        value_type: Type,
    ) -> Sql:
        """Return a CASE that nests the smaller branch, so its depth is logarithmic."""

        @functools.cache
        def translate_test(splits: Splits) -> Sql:
            conditions = (
                self.plan.space.columns[column].get_condition(
                    true_classes, false_classes
                )
                for column, true_classes, false_classes in splits
            )
            return self._translate_cells(
                [
                    (condition.subject.variable, condition.values)
                    for condition in conditions
                ]
            )

        sizes: dict[OutcomeTree, int] = {}
        for node in list_post_order(root):
            sizes[node] = 1 + sum(sizes[branch] for branch in node.children)

        @functools.cache
        def translate_node(node: OutcomeTree) -> Sql:
            branches = []
            while not isinstance(node, Leaf):
                if_false, if_true = node.children
                test = translate_test(node.test)
                if sizes[if_true] <= sizes[if_false]:
                    branches.append((test, translate_node(if_true)))
                    node = if_false
                else:
                    branches.append((sql.make_not(test), translate_node(if_false)))
                    node = if_true
            return self.dialect.make_typed_case(
                branches, translate_outcome(node.value), value_type
            )

        return translate_node(root)


class OutputTranslator:
    """Translates output `index` of a table, or its deciding rule."""

    def __init__(self, rules: RulesTranslator, index: int) -> None:
        self.rules = rules
        self.table = rules.table
        self.index = index
        self.translator = rules.translator
        self.dialect = rules.dialect
        self.value_type = (
            INT if index == RULE_OUTPUT_INDEX else get_result_types(self.table)[index]
        )

    def build_expression(self) -> Sql:
        if self.table.collects:
            return self._translate_collection()
        if self.index == RULE_OUTPUT_INDEX:
            return self.rules.select_rule_number()
        return self.rules.select_result(self._translate_result, self.value_type)

    def _translate_rule_result(self, rule: Rule) -> Sql:
        if self.index == RULE_OUTPUT_INDEX:
            return make_number(rule.number)
        return self._translate_result(rule.results[0])

    def _translate_result(self, result: Result) -> Sql:
        value = result[self.index] if result else None
        if not isinstance(value, Variable):
            return self.dialect.make_literal(value, self.value_type)
        if self.value_type.numeric:
            return self.translator.translate_as_number(value.reference, self.value_type)
        return self.translator.translate_variable(value)

    def _translate_default(self) -> Sql:
        if self.table.default is None:
            return self.dialect.make_runtime_error(
                self.value_type, f"no rule of {self.table.name} matches"
            )
        return self._translate_result(self.table.default)

    def _translate_collection(self) -> Sql:
        table, dialect, value_type = self.table, self.dialect, self.value_type
        tests = self.rules.conditions
        if self.index == RULE_OUTPUT_INDEX or table.policy in LISTING_POLICIES:
            return self._translate_list(tests)
        if table.policy == HitPolicy.COLLECT_COUNT:
            total = sql.make_operator_chain(
                "+",
                [
                    sql.make_case([(test, make_number(1))], make_number(0))
                    for test in tests
                ],
            )
        elif table.policy == HitPolicy.COLLECT_SUM:
            total = self._translate_sum(tests)
        else:
            return self._translate_min_max(tests)
        if table.default is None:
            return total
        return dialect.make_typed_case(
            [(sql.make_bool_op("or", tests), total)],
            self._translate_default(),
            value_type,
        )

    def _translate_list(self, tests: Sequence[Sql]) -> Sql:
        default = None if self.index == RULE_OUTPUT_INDEX else self.table.default
        values = [
            *map(self._translate_rule_result, self.table.rules),
            self._translate_result(default or ()),
        ]
        *values, last = self.dialect.unify_types(values, self.value_type)

        def make_array(*items: Sql) -> Sql:
            return self.dialect.make_array(items, self.value_type)

        pairs = zip(tests, values, strict=True)
        concatenation = sql.make_operator_chain(
            "||",
            [
                sql.make_case([(test, make_array(value))], make_array())
                for test, value in pairs
            ],
        )
        if default is None:
            return concatenation
        otherwise = make_array(last) if default else exp.Null()
        return sql.make_case(
            [(sql.make_bool_op("or", tests), concatenation)], otherwise
        )

    def _translate_sum(self, tests: Sequence[Sql]) -> Sql:
        dialect, value_type = self.dialect, self.value_type
        values = [rule.results[0][0] for rule in self.table.rules]
        if value_type.kind == TypeKind.DECIMAL and all(
            isinstance(value, Decimal) for value in values
        ):
            return self._translate_constant_sum(
                tests, [Decimal(str(value)) for value in values]
            )
        zero = dialect.make_literal(get_zero(self.table), value_type)
        pairs = zip(
            tests, map(self._translate_rule_result, self.table.rules), strict=True
        )
        total, *terms = (
            dialect.make_typed_case([pair], zero, value_type) for pair in pairs
        )
        for count, term in enumerate(terms, 1):  # in order, as the function adds floats
            if count % _TERMS_PER_SUBTOTAL == 0:  # engines limit an expression's depth
                total = self.translator.add_step("subtotal", total, value_type)
            total = self.translator.make_checked_op(total, "+", term, value_type)
        return total

    def _translate_constant_sum(
        self, tests: Sequence[Sql], values: Sequence[Decimal]
    ) -> Sql:
        """Add `values` as integer multiples of their last decimal place, which is exact."""
        scale = max(0, *(-int(value.as_tuple().exponent) for value in values))
        units = [int(value.scaleb(scale, EXACT_DECIMAL_CONTEXT)) for value in values]
        if sum(map(abs, units)) >= 10**15 or scale > 15:
            raise self.dialect.make_unsupported_error(
                "add up decimals of more than 15 digits"
            )
        terms = [
            sql.make_case(
                [(test, make_number(unit))], sql.make_cast(make_number(0), "BIGINT")
            )
            for test, unit in zip(tests, units, strict=True)
        ]
        total = sql.make_operator_chain("+", terms)
        dialect = self.dialect
        if isinstance(dialect, SQLite):
            return make_binary_op(total, "/", dialect.make_literal(10.0**scale, FLOAT))
        unit = dialect.make_literal(Decimal(1).scaleb(-scale), self.value_type)
        return self.translator.make_decimal_op(
            dialect.convert_int_to_decimal(total), "*", unit
        )

    def _translate_min_max(self, tests: Sequence[Sql]) -> Sql:
        dialect, value_type, table = self.dialect, self.value_type, self.table
        is_max = table.policy == HitPolicy.COLLECT_MAX
        constants, variable_branches = [], []
        for test, rule in zip(tests, table.rules, strict=True):
            branch = test, self._translate_rule_result(rule)
            if isinstance(value := rule.results[0][0], Variable):
                variable_branches.append(branch)
            else:
                constants.append((value_type.to_ordinal(value), branch))
        constants.sort(key=lambda pair: pair[0], reverse=is_max)
        groups = [[branch for _, branch in constants]] if constants else []
        groups += [[branch] for branch in variable_branches]
        first_match = dialect.make_typed_case(
            [*itertools.chain(*groups)], self._translate_default(), value_type
        )
        if len(groups) <= 1:
            return first_match
        first_match = self.translator.add_step("first match", first_match, value_type)
        # A group with no matching rule repeats the value of a rule that matches.
        values = [
            dialect.make_typed_case(group, first_match, value_type) for group in groups
        ]
        operator = Operator.MAX if is_max else Operator.MIN
        return self.translator.make_min_max(operator, values, value_type)
