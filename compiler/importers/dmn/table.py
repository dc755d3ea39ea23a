"""One pass over one DMN decision table: its inputs, and its rules as rows."""

import dataclasses
import functools
import itertools
from contextlib import AbstractContextManager, suppress
from xml.etree.ElementTree import Element

from treewright.compiler.importers.dmn.boxes import check_language, parse_expression
from treewright.compiler.importers.dmn.columns import Evidence
from treewright.compiler.importers.dmn.formulas import to_result_cell
from treewright.compiler.importers.dmn.library import Callee
from treewright.compiler.importers.dmn.model import (
    get_implicit_input,
    get_input_variable,
    get_text,
    get_type_reference,
    validate_column_type,
)
from treewright.compiler.importers.dmn.outputs import OutputReader
from treewright.compiler.importers.dmn.rules import (
    Rule,
    rewrite_bool_entry,
    translate_input_entry,
)
from treewright.compiler.importers.drafts import cells
from treewright.compiler.importers.drafts.cells import (
    MATCH_ALL,
    MATCH_NONE,
    Cell,
    UnsupportedError,
    quote_text,
)
from treewright.compiler.importers.drafts.draft import Row, Table
from treewright.compiler.importers.feel import parser as feel
from treewright.compiler.importers.feel import terms
from treewright.compiler.importers.feel.cells import NonLiteralError
from treewright.compiler.importers.feel.terms import NULL, Term
from treewright.compiler.importers.feel.translator import Translator
from treewright.compiler.importers.feel.values import UNDECLARED
from treewright.compiler.ir.policies import HitPolicy

MAX_PAIRED_RULES = 200
# For the name of a column that has an expression and no label.
_OPERATOR_NAMES = str.maketrans(
    {"+": " plus ", "-": " minus ", "*": " times ", "/": " over "}
    | {"=": " is ", "!": " not ", "<": " below ", ">": " above "}
)


class TableReader(OutputReader):
    def read_table(self) -> Callee:
        self.collect_rules()
        self.declare_outputs()
        for index, clause in enumerate(self.source.element.findall("input")):
            expression = clause.find("inputExpression")
            with self.collect_errors_at(f"input {index + 1}", expression):
                self.read_input(index, clause)
        for rule in self.rules:
            with self.collect_errors_at(f"rule {rule.number}"):
                rule.assign_entry_columns(self.scope.bind_let)
        for index, clause in enumerate(self.source.element.findall("output")):
            with self.collect_errors_at(f"output {index + 1}"):
                self.read_output(index, clause)
        self.raise_collected_errors()
        for rule in self.rules:
            if MATCH_NONE in rule.row.values():
                self.scope.add_warning(
                    f"left out rule {rule.number}, which no case can match"
                )
        self.drop_dead_rules()
        self.resolve_default()
        self.sort_rules_by_rank()
        self.propagate_aggregate_nulls()
        if (
            self.table.policy in (HitPolicy.UNIQUE, HitPolicy.ANY)
            and any(rule.computed_entries for rule in self.rules)
            and not self.can_compile()
        ):
            self.check_overlaps_at_run_time()
        return Callee(self.build_table(), self.build_shape())

    def drop_dead_rules(self) -> None:
        self.rules = [
            rule for rule in self.rules if MATCH_NONE not in rule.row.values()
        ]
        if not self.rules:
            raise UnsupportedError("none of its rules can give a result")

    def build_table(self) -> Table:
        self.drop_dead_rules()
        table = self.table
        names = dict.fromkeys(name for rule in self.rules for name in rule.row)
        columns = {column.name: column for column in self.scope.columns.list_columns()}
        table.tested_columns = [columns[name] for name in names]
        table.rows = [
            Row(
                [rule.row.get(name, MATCH_ALL) for name in names],
                list(map(to_result_cell, rule.results)),
                rule.note,
            )
            for rule in self.rules
        ]
        table.default = list(map(to_result_cell, self.default)) or None
        return table

    def can_compile(self) -> bool:
        """Return whether the table has no errors, apart from gaps."""
        table = self.scope.attach_inputs(self.build_table())
        table = dataclasses.replace(table, has_gap=True)
        return not self.scope.library.checker.find_errors(table, table.policy)

    def check_overlaps_at_run_time(self) -> None:
        """Give null, as DMN does, for the inputs on which two rules conflict."""
        if len(self.rules) > MAX_PAIRED_RULES:
            return
        conflicts = []
        for first, second in itertools.combinations(self.rules, 2):
            if first.is_disjoint_from(second):
                continue
            conditions = [first.build_match_condition(), second.build_match_condition()]
            if self.table.policy == HitPolicy.ANY:
                conditions += self.build_results_differ(first, second).true_if
            if terms.FALSE_NODE not in conditions:
                conflicts.append(terms.join_with_and(conditions))
        self.table.policy = HitPolicy.FIRST
        if conflicts:
            self.return_null_where(terms.join_with_or(conflicts), "rules clash")

    def build_results_differ(self, first: Rule, second: Rule) -> Term:
        equalities = map(
            self.scope.operators.build_equality,
            self.guarded_results[first.number],
            self.guarded_results[second.number],
            strict=True,
        )
        return terms.negate(terms.make_bool_op("and", list(equalities)))

    def read_input(self, index: int, clause: Element) -> None:
        """Give each rule its cell for input `index`."""
        scope = self.scope
        expression = clause.find("inputExpression")
        label = clause.get("label") or get_text(expression) or f"input_{index + 1}"
        declared = self.model.resolve_type(get_type_reference(expression))
        declared = UNDECLARED if declared.structure else validate_column_type(declared)
        allowed_text = get_text(clause.find("inputValues")) or declared.allowed_values
        allowed = scope.library.parse_cell(allowed_text)
        entries = self.get_entries("inputEntry", index)

        def collect_entry_errors(
            rule: Rule, entry: Element
        ) -> AbstractContextManager[None]:
            location = f"rule {rule.number}, input {quote_text(label)}"
            return self.collect_errors_at(location, entry)

        # Both are keyed by rule number. Only an entry of literals has a cell.
        parsed_tests: dict[int, feel.Expression] = {}
        literal_cells: dict[int, Cell] = {}
        for rule, entry in entries:
            with collect_entry_errors(rule, entry):
                if text := get_text(entry):
                    check_language(entry)
                parsed_tests[rule.number] = self.model.parser.parse_tests(text)
                with suppress(NonLiteralError):
                    literal_cells[rule.number] = scope.library.parse_cell(text)
        all_cells = [allowed, *literal_cells.values()]
        values = [value for cell in all_cells for value in cell.iter_values()]
        literal_type = cells.infer_common_type(values)
        has_fractions = not cells.are_all_integers(values)
        type_name = self.resolve_column_type(label, declared.name, literal_type)
        if type_name == "int" and has_fractions:
            type_name = "decimal"
        is_placeholder = get_input_variable(clause) and not get_text(expression)
        if is_placeholder and type_name == "string" and not literal_type:
            type_name = None  # the editor's default; other entries may read its parts

        untyped_count = len(scope.columns.untyped_inputs)
        term = self.translate_input_expression(clause, label)
        if source := scope.columns.find_input(term):
            source.infer_type(Evidence.COLUMN, type_name)
            source.constraints[MATCH_ALL if type_name == "bool" else allowed] = None
            source.is_null_tested |= any(
                None in cell.tests and not cell.negated
                for cell in literal_cells.values()
            )
            if type_name is None and len(literal_cells) == len(entries):
                del scope.columns.untyped_inputs[untyped_count:]  # any type will do
            if source.is_null_tested:
                allowed = cells.union_cells([allowed, cells.NULL])
            if not allowed.negated and type_name != "bool":
                allowed = MATCH_ALL  # the generated function rejects other values
        if self.model.is_camunda:
            allowed = MATCH_ALL
        terms.unify_types([term], literal_type if term.type else type_name)
        if term.type == "int" and has_fractions:
            term = scope.operators.convert_number(term, "decimal")
        let_label = clause.get("label") or label.translate(_OPERATOR_NAMES)
        term = scope.bind_let(term, let_label)
        if term.is_within(allowed):
            rejects_null = term.is_nullable and not allowed.make_matcher()(None)
            allowed = cells.NOT_NULL if rejects_null else MATCH_ALL
        domain_tests = self.model.parser.parse_tests(
            "" if allowed == MATCH_ALL else allowed_text
        )
        if source and source.is_null_tested:
            domain_tests = feel.make_node("tests", feel.Literal(None), domain_tests)

        @functools.cache
        def restrict_cell(cell: Cell) -> Cell:
            return cells.intersect_cells(cell, allowed).filter_values(term.can_be)

        translator = self.translator
        if variable := get_input_variable(clause):
            translator = translator.with_item(variable, term)
        translate_tests = functools.partial(translator.translate_tests, term)
        for rule, entry in entries:
            if (tests := parsed_tests.get(rule.number)) is None:
                continue
            cell = literal_cells.get(rule.number, MATCH_ALL)
            rule.narrow_cell(term.name, restrict_cell(cell))
            rule.tests.append(functools.partial(translate_tests, domain_tests))
            if rule.number not in literal_cells:
                with collect_entry_errors(rule, entry):
                    if term.type not in (None, "bool"):
                        tests = self.read_bool_entry(translator, tests, entry, label)
                    computed = translate_input_entry(translator, term, tests)
                    rule.computed_entries.append(computed)
            rule.tests.append(functools.partial(translate_tests, tests))

    def read_bool_entry(
        self, translator: Translator, tests: feel.Expression, entry: Element, label: str
    ) -> feel.Expression:
        """Apply `rewrite_bool_entry` to `tests`, and warn if that changes them."""
        is_negated = get_text(entry).startswith("not")
        rewritten = rewrite_bool_entry(translator, tests, is_negated)
        if rewritten != tests:
            self.scope.add_warning(
                f"input {quote_text(label)} is not a bool, so its bool entries are "
                "read as conditions, as in Camunda"
            )
        return rewritten

    def translate_input_expression(self, clause: Element, label: str) -> Term:
        """Return the term that the column `clause` tests."""
        expression = clause.find("inputExpression")
        if expression is not None and get_text(expression):
            tree = parse_expression(expression, self.model.parser)
        else:
            tree = feel.Name(get_implicit_input(clause) or label)
        term = self.translator.translate_term(tree)
        if term is NULL:
            raise UnsupportedError(
                f"the input expression {quote_text(label)} is always null"
            )
        return term
