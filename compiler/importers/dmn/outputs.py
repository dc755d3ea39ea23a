"""The outputs of a DMN decision table, and the effect of its hit policy on them."""

from contextlib import AbstractContextManager
from xml.etree.ElementTree import Element

from treewright.compiler.importers.dmn.boxes import parse_expression
from treewright.compiler.importers.dmn.formulas import (
    MAX_CELL_LENGTH,
    reject_record_output,
)
from treewright.compiler.importers.dmn.library import RecordShape, Shape
from treewright.compiler.importers.dmn.model import (
    get_hit_policy,
    get_output_label,
    get_text,
    get_type_reference,
    validate_column_type,
)
from treewright.compiler.importers.dmn.rules import Rule
from treewright.compiler.importers.dmn.scope import Scope
from treewright.compiler.importers.drafts import cells, nodes
from treewright.compiler.importers.drafts.cells import (
    Cell,
    UnsupportedError,
    quote_text,
)
from treewright.compiler.importers.drafts.draft import (
    Column,
    ErrorCollector,
    Table,
    infer_choices,
)
from treewright.compiler.importers.feel.lists import ListFunctions
from treewright.compiler.importers.feel.parser import Literal
from treewright.compiler.importers.feel.terms import (
    NULL,
    NULL_NODE,
    ZERO,
    Term,
    get_feel_type,
    is_list,
    join_with_and,
    join_with_or,
    make_non_null_condition,
    make_variable,
    unify_types,
)
from treewright.compiler.importers.feel.translator import Translator
from treewright.compiler.importers.feel.values import (
    UNDECLARED,
    DeclaredType,
    DeferredTable,
    ListValue,
)
from treewright.compiler.ir.policies import (
    AGGREGATE_OPERATORS,
    AGGREGATING_POLICIES,
    LISTING_POLICIES,
    HitPolicy,
)
from treewright.compiler.syntax import nodes as syntax

# The policy that equals each ranking policy once the rules are sorted by rank.
_SORTED_POLICIES = {
    HitPolicy.PRIORITY: HitPolicy.FIRST,
    HitPolicy.OUTPUT_ORDER: HitPolicy.RULE_ORDER,
}


class UnsupportedTableError(UnsupportedError):
    """All of the errors in a table, one to a line, each after its location."""


class OutputReader:
    def __init__(self, scope: Scope, source: DeferredTable) -> None:
        self.scope = scope
        self.model = source.lookup.model
        self.source = source
        self.translator = Translator(scope, source.lookup)
        self.declared_policy = get_hit_policy(source.element)
        self.table = Table(scope.name, policy=source.policy or self.declared_policy)
        self.errors = ErrorCollector()
        self.rule_elements = dict(enumerate(source.element.findall("rule"), 1))
        self.rules: list[Rule] = []
        # By rule number. Unlike `Rule.results`, these do not assume that it matches.
        self.guarded_results: dict[int, list[Term]] = {}
        self.default: list[Term] = []
        self.rankings: dict[int, Cell] = {}  # the output values, by output index

    def collect_errors_at(
        self, location: str, entry: Element | None = None
    ) -> AbstractContextManager[None]:
        if text := get_text(entry):
            location += f": {quote_text(text)}"
        return self.errors.locate_errors(location)

    def raise_collected_errors(self) -> None:
        if self.errors.messages:
            raise UnsupportedTableError("\n".join(self.errors.messages))

    def get_entries(self, tag: str, index: int) -> list[tuple[Rule, Element]]:
        return [
            (rule, self.rule_elements[rule.number].findall(tag)[index])
            for rule in self.rules
        ]

    def collect_rules(self) -> None:
        """Fill in `rules`. An aggregating policy skips a rule whose output is blank."""
        input_count = len(self.source.element.findall("input"))
        output_count = len(self.source.element.findall("output"))
        if not self.rule_elements or not output_count:
            raise UnsupportedError("the table needs at least one rule and one output")
        for number, element in self.rule_elements.items():
            inputs = element.findall("inputEntry")
            outputs = element.findall("outputEntry")
            if len(inputs) != input_count or len(outputs) != output_count:
                raise UnsupportedError(
                    f"rule {number} does not have exactly one entry per column"
                )
            if self.declared_policy in AGGREGATING_POLICIES and _is_blank(outputs[0]):
                self.scope.add_warning(f"left out rule {number}, which gives nothing")
                continue
            notes = [element.findtext("description", "")]
            notes += map(get_text, element.findall("annotationEntry"))
            self.rules.append(Rule(number, "; ".join(filter(str.strip, notes))))

    def declare_outputs(self) -> None:
        clauses = self.source.element.findall("output")
        labels = [get_output_label(clause) or self.source.label for clause in clauses]
        if len(set(labels)) < len(labels):
            raise UnsupportedError("each output column needs a unique name")
        self.table.outputs = list(map(self.scope.columns.declare_output, labels))

    def resolve_column_type(
        self, label: str, declared: str | None, actual: str | None
    ) -> str | None:
        """Reconcile the types. `string` is overridden, since it is the editors' default.

        So is `date` by `datetime`: Camunda 7's `date` type has a time of day.
        """
        if not declared:
            return actual
        if not actual or get_feel_type(declared) == get_feel_type(actual):
            return declared
        if declared != "string" and (declared, actual) != ("date", "datetime"):
            raise UnsupportedError(
                f"it is declared as {declared}, but holds {actual} values"
            )
        self.scope.add_warning(
            f"{quote_text(label)} is declared as {declared}, but read as {actual}"
        )
        return actual

    def read_output(self, index: int, clause: Element) -> None:
        """Append the result in output `index` to each rule and to the default."""
        column = self.table.outputs[index]
        declared = self.get_output_type(clause, column.label)
        allowed_text = get_text(clause.find("outputValues")) or declared.allowed_values
        entry_type = DeclaredType(declared.name, allowed_text)
        entries: dict[str, Element | None] = {
            f"rule {rule.number}": entry
            for rule, entry in self.get_entries("outputEntry", index)
        }
        entries["default"] = clause.find("defaultOutputEntry")

        def collect_row_errors(row: str) -> AbstractContextManager[None]:
            location = f"{row}, output {quote_text(column.label)}"
            return self.collect_errors_at(location, entries[row])

        terms = dict.fromkeys(entries, NULL)
        for row, entry in entries.items():
            with collect_row_errors(row):
                label = f"{column.label} {row}"
                terms[row] = self.translate_entry(entry, entry_type, label)
        domain = self.scope.library.parse_cell(allowed_text)
        constants = [term.constant for term in terms.values()]
        literals = [*constants, *domain.iter_values()]
        computed = [term for term in terms.values() if not term.is_constant]
        actual_type = unify_types(computed, cells.infer_common_type(literals))
        column.type = self.resolve_column_type(column.label, declared.name, actual_type)
        unify_types(computed, column.type)
        is_allowed = domain.make_matcher()
        for row, term in terms.items():
            if term.is_literal and not is_allowed(term.constant):
                with collect_row_errors(row):
                    raise UnsupportedError(
                        f"it is not among the output values {quote_text(allowed_text)}"
                    )
        if column.type == "int" and not (
            cells.are_all_integers(literals) and all(t.is_integral for t in computed)
        ):
            column.type = "decimal"
        for rule in self.rules:
            self.append_result(rule, column, terms[f"rule {rule.number}"])
        self.default.append(self.convert_result(terms["default"], column))
        has_listed_values = domain.tests and not domain.negated
        if has_listed_values:
            self.rankings[index] = domain
        if computed:
            return
        if has_listed_values and column.type != "bool":
            column.domain = domain
        else:
            column.domain = infer_choices(constants, self.table.policy)

    def append_result(self, rule: Rule, column: Column, term: Term) -> None:
        term = self.convert_result(term, column)
        self.guarded_results.setdefault(rule.number, []).append(term)
        result = term.assume_present(rule.non_null_names)
        if result.is_nullable and result.text_length > MAX_CELL_LENGTH:
            result = self.scope.bind_let(term, f"{column.label} rule {rule.number}")
        rule.results.append(result)
        column.optional |= result.is_nullable

    def convert_result(self, term: Term, column: Column) -> Term:
        if term.is_literal or not (column.type == "int" or term.is_nullable):
            return term
        return self.scope.operators.convert_number(term, column.type or "")

    def get_output_type(self, clause: Element, label: str) -> DeclaredType:
        """Return the type of `clause`, or else that of its part of the table's type."""
        inherited = self.source.declared_type
        own = self.model.resolve_type(get_type_reference(clause))
        if self.declared_policy in LISTING_POLICIES:
            inherited = inherited.item_type
            own = own.item_type
        elif self.declared_policy in (HitPolicy.COLLECT_COUNT, HitPolicy.COLLECT_SUM):
            inherited = UNDECLARED  # it is the type of the aggregate
        if inherited.structure is not None:
            inherited = inherited.structure.resolve_component(label)
        column_type = validate_column_type(own if own.name else inherited)
        allowed_values = own.allowed_values or inherited.allowed_values
        return column_type._replace(allowed_values=allowed_values)

    def translate_entry(
        self, entry: Element | None, declared: DeclaredType, label: str
    ) -> Term:
        """Translate an output entry. A computed value that is disallowed becomes null."""
        if entry is None or _is_blank(entry):
            return NULL
        expression = parse_expression(entry, self.model.parser)
        value = self.translator.translate(expression)
        allows_list = not declared.name or is_list(declared.name)
        if isinstance(value, ListValue) and allows_list and not declared.allowed_values:
            return ListFunctions(self.scope).build_list_term(value, declared.name)
        term = self.scope.to_term(value)
        reject_record_output(term.type)
        if isinstance(expression, Literal) or self.model.is_camunda:
            return term
        constraint = DeclaredType(allowed_values=declared.allowed_values)
        return self.scope.to_term(self.scope.coercer.coerce(term, constraint, label))

    def resolve_default(self) -> None:
        """Drop a default that is all null. Any other may make an output optional."""
        if all(term is NULL for term in self.default):
            self.default = []
        for column, term in zip(self.table.outputs, self.default, strict=False):
            column.optional |= term.is_nullable

    def sort_rules_by_rank(self) -> None:
        """Replace a ranking policy that a spec lacks: it ranks only by lists of values."""
        table = self.table
        if table.policy not in _SORTED_POLICIES:
            return
        ranked = [table.outputs[index] for index in self.rankings]
        if ranked and all(c.domain.is_list and not c.optional for c in ranked):
            return
        self.rules.sort(
            key=lambda rule: [
                _compute_rank(rule.results[index], ranking)
                for index, ranking in self.rankings.items()
            ]
        )
        table.policy = _SORTED_POLICIES[table.policy]

    def propagate_aggregate_nulls(self) -> None:
        """Make a sum, min or max null where the result of a matching rule is null."""
        if self.table.policy not in AGGREGATE_OPERATORS:
            return
        null_conditions = []
        for rule in [rule for rule in self.rules if rule.results[0].is_nullable]:
            condition = rule.build_match_condition()
            if rule.results[0] is NULL:
                self.rules.remove(rule)
            else:
                condition = join_with_and([condition, self.exclude_null_result(rule)])
            null_conditions.append(condition)
        if not self.rules or any(term.is_nullable for term in self.default):
            raise UnsupportedError(
                "an aggregation needs a non-null output entry, and no null default"
            )
        self.table.outputs[0].optional = False
        if null_conditions:
            self.return_null_where(join_with_or(null_conditions), "total unknown")

    def exclude_null_result(self, rule: Rule) -> syntax.Expression:
        """Make the result of `rule` non-null, and return the test for where it was null."""
        term = rule.results[0]
        if term.assume_present(term.guarded_names).is_nullable:
            label = f"{self.table.outputs[0].label} rule {rule.number}"
            term = self.scope.bind_let(self.guarded_results[rule.number][0], label)
        names = term.guarded_names
        rule.results[0] = term.assume_present(names)
        if not all(rule.narrow_cell(name, cells.NOT_NULL) for name in names):
            # A computed cell cannot take `not(null)` too. The 0 is never aggregated.
            is_present = make_non_null_condition(join_with_and(term.guards))
            rule.results[0] = self.scope.operators.build_conditional(
                is_present, rule.results[0], ZERO
            )
        return join_with_or(
            nodes.make_binary(nodes.make_name(name), "==", NULL_NODE) for name in names
        )

    def return_null_where(self, condition: syntax.Expression, label: str) -> None:
        """Make no rule match under `condition`, in a new column named after `label`.

        The default must not apply there either, so it becomes a rule.
        """
        is_false = Cell((False,))
        if self.default:
            matched = join_with_or(rule.build_match_condition() for rule in self.rules)
            column = self.scope.bind_let(make_non_null_condition(matched), "matched")
            default_rule = Rule(0, "the default", results=self.default)
            default_rule.narrow_cell(column.name, is_false)
            self.rules.append(default_rule)
            self.default = []
        column = self.scope.bind_let(make_non_null_condition(condition), label)
        for rule in self.rules:
            rule.narrow_cell(column.name, is_false)

    def build_shape(self) -> Shape:
        outputs = self.table.outputs
        if self.table.policy == HitPolicy.COLLECT_COUNT:
            return make_variable(Column("total", "", "int"))
        if self.table.policy == HitPolicy.COLLECT_SUM:
            return make_variable(Column("total", "", outputs[0].type))
        if len(outputs) == 1:
            return make_variable(outputs[0])
        return RecordShape({c.label: make_variable(c) for c in outputs})


def _compute_rank(result: Term, ranking: Cell) -> int:
    """Return the index of the first test of `ranking` that `result` passes."""
    if not result.is_constant:
        raise UnsupportedError("an output that is computed cannot be ranked")
    for index, test in enumerate(ranking.tests):
        if Cell((test,)).make_matcher()(result.constant):
            return index
    return len(ranking.tests)


def _is_blank(entry: Element) -> bool:
    return get_text(entry) in ("", "-")
