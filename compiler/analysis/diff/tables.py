"""Compares two versions of a table by the results of their compiled trees.

The search stops at the table's boundary: it finds boxes of the table's own inputs and
lets. A box is reported once a case in it changes in the generated code, and dropped once
it is proved to have no such case.
"""

import difflib
import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from treewright.compiler.analysis.diff.calls import make_reach_condition
from treewright.compiler.analysis.diff.candidates import (
    CandidateGenerator,
    bind_arguments,
)
from treewright.compiler.analysis.diff.fingerprints import Fingerprints
from treewright.compiler.analysis.diff.formatting import (
    format_box,
    format_case,
    format_value,
)
from treewright.compiler.analysis.diff.queries import (
    CaseSolver,
    SearchResult,
    iter_box_formulas,
    iter_case_tests,
)
from treewright.compiler.analysis.diff.regions import (
    ChangedBox,
    Difference,
    Region,
    Status,
    merge_boxes,
)
from treewright.compiler.analysis.diff.search import Box, SpecialOutcome
from treewright.compiler.analysis.diff.table_search import TableSearch, Term, Terms
from treewright.compiler.analysis.diff.variables import (
    CaseEnvironment,
    InputValues,
    SharedVariables,
    convert_values,
    unify_types,
)
from treewright.compiler.backends.python.spec_constants import SpecConstants
from treewright.compiler.evaluate.batch_evaluator import BatchEvaluator
from treewright.compiler.evaluate.case_columns import CaseBatch, map_distinct_rows
from treewright.compiler.evaluate.case_files import CaseFile
from treewright.compiler.evaluate.module_runner import (
    ErrorResult,
    Results,
    format_results,
    iter_calls,
    join_result_texts,
)
from treewright.compiler.ir.interpreter import aggregate_results
from treewright.compiler.ir.intervals import IntervalSet
from treewright.compiler.ir.nodes import (
    Constant,
    Expression,
    Operation,
    Rule,
    Table,
    Variable,
    VariableRef,
    collect_dependencies,
    get_output_variables,
    make_bool_op,
)
from treewright.compiler.ir.operators import Operator
from treewright.compiler.ir.policies import (
    AGGREGATE_OPERATORS,
    LISTING_POLICIES,
    HitPolicy,
)
from treewright.compiler.ir.types import BOOL, STRING, TYPES, Type, TypeKind
from treewright.compiler.lower.tables import TablePlan
from treewright.runtime.io.tabular.table import DictionaryColumn

type Outcome = Terms | SpecialOutcome

_MAX_CALLEE_CASES = 4  # of each changed callee, that are tried in its callers
_MAX_EDITED_RULES = 200  # with more, comparing the whole trees is faster


class TableComparison:
    def __init__(
        self,
        plans: Sequence[TablePlan],
        evaluators: Sequence[BatchEvaluator],
        fingerprints: Fingerprints,
    ) -> None:
        """`plans` and `evaluators` have the old version first."""
        self.plans = plans
        self.evaluators = evaluators
        self.fingerprints = fingerprints
        self.tables = [plan.table for plan in plans]
        self.variables = SharedVariables(self.tables, fingerprints)
        self.inputs = self.variables.inputs
        self.search = TableSearch(
            self.variables, any(map(fingerprints.can_fail, self.tables))
        )
        self.candidates = CandidateGenerator(self.inputs.values(), self.tables)
        self.solver = CaseSolver(self.inputs.values())
        self.outcomes_by_change: dict[Hashable, tuple[Outcome, Outcome]] = {}
        self.changed_cases: list[InputValues] = []
        self.result_prefix = ""  # for a result that is only part of a total
        self._evaluators_by_callee = {
            call.table: evaluator
            for table, evaluator in zip(self.tables, evaluators, strict=True)
            for call in iter_calls(table)
        }

    def compute_difference(
        self, edits: list[str], changed_cases: Mapping[str, Sequence[InputValues]]
    ) -> Difference:
        """`changed_cases` has the cases found for the tables that were compared before."""
        old, new = self.tables
        hash_table = self.fingerprints.hash_table
        old_callees = {call.table.name: call.table for call in iter_calls(old)}
        changed_callees = {
            call.table.name: None
            for call in iter_calls(new)
            if hash_table(old_callees.get(call.table.name, call.table))
            != hash_table(call.table)
        }
        if self.variables.retyped_inputs:
            difference = Difference("changed", complete=False)
        elif hash_table(old) == hash_table(new):
            difference = Difference("unchanged")
        elif changed_callees and not edits:
            difference = self._compare_callers(changed_cases)
        else:
            boxes, complete = self._find_changed_boxes()
            regions = itertools.starmap(self._build_region, boxes)
            difference = Difference.from_regions(list(filter(None, regions)), complete)
        if notes := list(_iter_signature_changes(old, new)):
            if difference.status == "unchanged":
                notes.append("The answers are otherwise the same.")
            difference.status = "changed"
            difference.notes = notes + difference.notes
        difference.edits, difference.changed_callees = edits, list(changed_callees)
        return difference

    def _compare_callers(
        self, changed_cases: Mapping[str, Sequence[InputValues]]
    ) -> Difference:
        """Find one changed case, or prove that there is none."""
        candidates = self._iter_caller_candidates(changed_cases)
        case, is_proved = next(filter(self._is_changed, candidates), None), False
        if case is None:
            boxes, is_proved = self._find_changed_boxes()
            for box, outcomes in boxes:
                case, is_proved_empty = self._find_changed_case(box, outcomes)
                is_proved &= is_proved_empty
                if case is not None:
                    break
        if case is None:
            status: Status = "unchanged" if is_proved else "unproved"
            return Difference(status, complete=is_proved)
        example, answers = self._record_case(case)
        tests = iter_case_tests(self.inputs.values(), case)
        box = {test.subject.variable: test.values for test in tests}
        region = Region(
            format_case(example), *answers, box, example=example, answers=answers
        )
        return Difference("changed", [region], complete=False)

    def _iter_caller_candidates(
        self, changed_cases: Mapping[str, Sequence[InputValues]]
    ) -> Iterator[InputValues]:
        """Yield cases that pass a callee the arguments for which it changed."""
        calls = [
            (call, callee_case)
            for call in iter_calls(self.tables[-1])
            for callee_case in changed_cases.get(call.table.name, ())[
                :_MAX_CALLEE_CASES
            ]
        ]
        candidates, inputs = self.candidates, self.inputs.values()
        for binding in list(itertools.starmap(bind_arguments, calls)) or [{}]:
            yield from candidates.iter_variations(
                {**candidates.make_case({}), **binding}, {}, inputs
            )
        # Solving for computed arguments does not encode the callee, so it is cheap.
        solver = CaseSolver(self.tables[-1].parameters)
        for callee, callee_case in {call.table: case for call, case in calls}.items():
            tests = iter_case_tests(callee.parameters, callee_case)
            goals = {callee: make_bool_op(Operator.AND, tests)}
            condition = make_reach_condition(self.plans[-1], goals.get)
            if (case := solver.find_case([condition]).case) is not None:
                case = candidates.simplify_case(case, self._is_changed)
                yield from candidates.iter_variations(case, {}, inputs)

    def _compute_results(self, case: InputValues) -> list[Results | ErrorResult]:
        """Run the generated code of both versions on `case`."""
        return [
            evaluator.runner.try_call(
                table, [case[parameter.name] for parameter in table.parameters]
            )
            for evaluator, table in zip(self.evaluators, self.tables, strict=True)
        ]

    def _is_changed(self, case: InputValues) -> bool:
        results = map(
            _normalize_null, self.tables, self._compute_results(case), strict=True
        )
        return bool(_compare_results(*results))

    def _call_table(self, table: Table, arguments: Sequence[object]) -> Any:
        return self._evaluators_by_callee[table].runner.call(table, arguments)

    def _record_case(self, case: InputValues) -> tuple[dict[str, str], tuple[str, str]]:
        """Keep `case` for the callers. Return it and its two results as text."""
        self.changed_cases.append(case)
        example = {
            name: variable.type.format_literal(case[name])
            for name, variable in self.inputs.items()
        }
        before, after = (
            (
                SpecialOutcome.ERROR.value
                if isinstance(results, ErrorResult)
                else format_results(table, results)
            )
            for table, results in zip(
                self.tables, self._compute_results(case), strict=True
            )
        )
        return example, (before, after)

    def _find_changed_boxes(self) -> tuple[list[tuple[Box, Sequence[Outcome]]], bool]:
        """Return each box with its two outcomes, and whether the search finished."""
        self.variables.add_versions(*self.tables)
        boxes, complete = merge_boxes(
            list(self._iter_changed_boxes()), list(self.inputs.values())
        )
        return [(box, self.outcomes_by_change[key]) for box, key in boxes], complete

    def _find_edited_rules(self) -> list[list[Rule]] | None:
        """Return the edited rules of each version; only their cases can change.

        Return None if there are too many, or if other cases may change too.
        """
        fingerprints = self.fingerprints
        old, new = self.tables
        if fingerprints.hash_signature(old) != fingerprints.hash_signature(new) or any(
            map(fingerprints.is_tree_dependent, self.tables)
        ):
            return None
        old_rules = fingerprints.hash_rules(old)
        new_rules = fingerprints.hash_rules(new)
        matcher = difflib.SequenceMatcher(
            None, [key for key, _ in old_rules], [key for key, _ in new_rules]
        )
        edited: list[list[Rule]] = [[], []]
        for tag, old_start, old_stop, new_start, new_stop in matcher.get_opcodes():
            if tag != "equal":
                edited[0] += [rule for _, rule in old_rules[old_start:old_stop]]
                edited[1] += [rule for _, rule in new_rules[new_start:new_stop]]
        return edited if sum(map(len, edited)) <= _MAX_EDITED_RULES else None

    def _iter_changed_boxes(self) -> Iterator[ChangedBox]:
        search, edited = self.search, self._find_edited_rules()
        old, new = (partial(search.start_evaluation, plan) for plan in self.plans)
        if edited and _can_compare_subtotals(self.tables, edited):
            self.result_prefix = "the rest + "
            old, new = (
                partial(self._compute_subtotal, table, rules)
                for table, rules in zip(self.tables, edited, strict=True)
            )

        edited_conditions = [
            make_bool_op(Operator.OR, map(table.get_rule_condition, rules))
            for table, rules in zip(self.tables, edited or (), strict=False)
        ]

        def matches_edited_rule() -> bool:
            return not edited or any(map(search.evaluate_condition, edited_conditions))

        for outer, may_change in search.iter_outcomes(matches_edited_rule, {}):
            if may_change is False:
                yield outer, None
                continue
            for box, before, after in search.iter_outcome_pairs(old, new, outer):
                yield from search.iter_outcomes(
                    partial(self._classify_change, before, after), box
                )

    def _compute_subtotal(self, table: Table, rules: list[Rule]) -> Terms:
        matching = [
            rule
            for rule in rules
            if self.search.evaluate_condition(table.get_rule_condition(rule))
        ]
        return self.search.evaluate_results(table, aggregate_results(table, matching))

    def _classify_change(self, before: Outcome, after: Outcome) -> Hashable:
        """Return None if the outcomes are equal, or else a key of `outcomes_by_change`."""
        if SpecialOutcome.UNEXPLORED in (before, after):
            return SpecialOutcome.UNEXPLORED
        if isinstance(before, SpecialOutcome) or isinstance(after, SpecialOutcome):
            if before is after:
                return None
        elif self._has_same_shape(before, after):
            if all(
                map(self._is_same_term, sum(before, ()), sum(after, ()), strict=True)
            ):
                return None
        key = _get_result_key(before), _get_result_key(after)
        self.outcomes_by_change.setdefault(key, (before, after))
        return key

    def _has_same_shape(self, before: Terms, after: Terms) -> bool:
        """Return whether equal terms at each index imply equal results."""
        old, new = self.tables
        return list(map(len, before)) == list(map(len, after)) and (
            old.policy == new.policy
            or len(before) == 1
            or {old.policy, new.policy}.issubset(LISTING_POLICIES)
        )

    def _is_same_term(self, old: Term, new: Term) -> bool:
        for reference, other in ((old, new), (new, old)):
            if isinstance(reference, VariableRef) and isinstance(other, Constant):
                value_type, variable = other.type, reference.variable
                is_tested = not variable.definition or variable in self.search.box
                if is_tested and (
                    other.value is None or unify_types(value_type, variable.type)
                ):
                    value_type = STRING if value_type.choices else value_type
                    values = IntervalSet.from_ordinals(
                        [value_type.to_ordinal(other.value)]
                    )
                    return self.search.test_membership(
                        variable, convert_values(values, value_type, variable.type)
                    )
        return _get_term_key(old) == _get_term_key(new)

    def _find_changed_case(self, box: Box, outcomes: Sequence[Outcome]) -> SearchResult:
        """Search `box` by candidates, else by enumeration, else with the solver."""
        if not all(
            variable.type.restrict(values).domain for variable, values in box.items()
        ):
            return SearchResult(None, is_proved_empty=True)
        terms = [
            outcome for outcome in outcomes if not isinstance(outcome, SpecialOutcome)
        ]
        varied = collect_dependencies(
            [
                *(variable for variable in box if variable.definition),
                *(
                    term.variable
                    for results in terms
                    for term in sum(results, ())
                    if isinstance(term, VariableRef)
                ),
                # The rest of a total can round away the difference of two subtotals.
                *(self.inputs.values() if self.result_prefix else ()),
            ]
        )

        def is_witness(case: InputValues) -> bool:
            environment = self.variables.make_environment(case, self._call_table)
            return self._is_changed(case) and environment.is_in_box(box)

        candidates = self.candidates.iter_variations(
            self.candidates.make_case(box), box, varied
        )
        if (case := next(filter(is_witness, candidates), None)) is not None:
            return SearchResult(case)
        if cases := self.candidates.enumerate_cases(box, varied):
            case = next(filter(is_witness, cases), None)
            return SearchResult(case, is_proved_empty=case is None)
        formulas = list(iter_box_formulas(box))
        if len(terms) == 2:
            formulas.append(self._make_difference_condition(*terms))
        case, is_proved_empty = self.solver.find_case(formulas)
        if case is None or not is_witness(case):
            return SearchResult(None, is_proved_empty)
        return SearchResult(self.candidates.simplify_case(case, is_witness))

    def _make_difference_condition(self, before: Terms, after: Terms) -> Expression:
        """Return a condition that holds wherever the two results differ."""
        before_values, after_values = map(
            _aggregate_terms, self.tables, (before, after), strict=True
        )
        if len(before_values) != len(after_values):
            return Constant(True, BOOL)
        return make_bool_op(
            Operator.OR, map(_make_inequality, before_values, after_values, strict=True)
        )

    @cached_property
    def _constants(self) -> list[SpecConstants]:
        return [SpecConstants(table.declaration) for table in self.tables]

    def _build_region(self, box: Box, outcomes: Sequence[Outcome]) -> Region | None:
        """Return the region for `box`, or None if it provably has no changed case."""
        case, is_proved_empty = self._find_changed_case(box, outcomes)
        if is_proved_empty:
            return None
        before, after = map(self._format_outcome, self.tables, outcomes, strict=True)
        condition = format_box(self.solver.remove_implied_tests(box), self._constants)
        region = Region(condition, before, after, box)
        if case is None:
            region.certain = False
        else:
            region.example, region.answers = self._record_case(case)
        return region

    def _format_outcome(self, table: Table, outcome: Outcome) -> str:
        if isinstance(outcome, SpecialOutcome):
            return outcome.value
        texts = [list(map(self._format_term, result)) for result in outcome]
        if table.policy in AGGREGATE_OPERATORS and len(texts) > 1:
            operands = [text for (text,) in texts]
            operator = AGGREGATE_OPERATORS[table.policy]
            if operator == Operator.ADD:
                return " + ".join(operands)
            return f"{operator}({', '.join(operands)})"
        return self.result_prefix + join_result_texts(table, texts)

    def _format_term(self, term: Term) -> str:
        if isinstance(term, VariableRef):
            return term.variable.name
        return format_value(term.type, term.value, self._constants)

    def count_cases(self, difference: Difference, file: CaseFile) -> None:
        """Run both versions on the cases in `file`, and record counts in `difference`."""
        cases = file.read_cases(self.inputs.values())

        def compute_results(
            evaluator: BatchEvaluator, table: Table
        ) -> DictionaryColumn:
            columns = {
                parameter: (
                    file.read_input(parameter)
                    if parameter.name in self.variables.retyped_inputs
                    else columns_by_name[parameter.name]
                )
                for parameter in table.parameters
            }
            column = evaluator.compute_results(table, CaseBatch(columns, cases.size))
            return column.map(partial(_normalize_null, table))

        columns_by_name = {
            variable.name: column for variable, column in cases.columns.items()
        }
        changes = map_distinct_rows(
            _compare_results,
            *map(compute_results, self.evaluators, self.tables, strict=False),
        )
        difference.count_cases(
            cases.size,
            cases.take(np.flatnonzero(changes.compute_mask(bool))),
            make_environment=partial(CaseEnvironment, call=self._call_table),
        )
        skipped_count = np.count_nonzero(
            changes.compute_mask(lambda change: change is None)
        )
        if skipped_count:
            difference.notes.append(
                f"Cases left out, as they lack a lazy input that is needed: {skipped_count:,}."
            )


def _get_term_key(term: Expression) -> Hashable:
    """Return a key that is equal only for terms with equal values."""
    if isinstance(term, Constant):
        return isinstance(term.value, bool), term.value
    return term.variable if isinstance(term, VariableRef) else term


def _get_result_key(outcome: Outcome) -> Hashable:
    if isinstance(outcome, SpecialOutcome):
        return outcome
    return tuple(tuple(map(_get_term_key, result)) for result in outcome)


def _aggregate_terms(table: Table, terms: Terms) -> Sequence[Expression]:
    """Return the values of a result: its aggregate, or else all of `terms`."""
    values: Sequence[Expression] = sum(terms, ())
    if table.policy not in AGGREGATE_OPERATORS:
        return values
    total, *others = values
    for value in others:
        operator = AGGREGATE_OPERATORS[table.policy]
        total = Operation(operator, (total, value), TYPES[table.result_type.kind])
    return [total]


def _make_inequality(old: Expression, new: Expression) -> Expression:
    is_same = _get_term_key(old) == _get_term_key(new)
    is_constant = isinstance(old, Constant) and isinstance(new, Constant)
    if is_same or is_constant or not unify_types(old.type, new.type):
        return Constant(not is_same, BOOL)
    return Operation(Operator.NOT_EQUAL, (old, new), BOOL)


def _normalize_null(
    table: Table, results: Results | ErrorResult
) -> Results | ErrorResult:
    """Return `results`, with a null output in the form of `default null`."""
    is_null = table.policy not in LISTING_POLICIES and results == ((None,),)
    return None if is_null else results


def _compare_results(
    before: Results | ErrorResult, after: Results | ErrorResult
) -> bool | None:
    """Return whether the results differ, or None if either lacks a lazy input.

    Two errors count as equal.
    """
    errors = [
        results for results in (before, after) if isinstance(results, ErrorResult)
    ]
    if any(results.is_input_missing for results in errors):
        return None
    return before != after and len(errors) < 2


def _can_compare_subtotals(
    tables: Sequence[Table], edited_rules: Sequence[Sequence[Rule]]
) -> bool:
    """Return whether two totals are equal wherever their `edited_rules` add the same.

    Addition that rounds is not associative, so it allows only one rule, kept in order.
    """
    if not all(
        table.policy in (HitPolicy.COLLECT_SUM, HitPolicy.COLLECT_COUNT)
        and table.default is None
        for table in tables
    ):
        return False
    if len({rule.number for rules in edited_rules for rule in rules}) <= 1:
        return True
    return all(
        table.result_type.kind != TypeKind.FLOAT
        and not get_output_variables(rule.results[0] for rule in table.rules)
        for table in tables
    )


def _iter_signature_changes(old: Table, new: Table) -> Iterator[str]:
    """Yield a note for each change that affects callers regardless of the rules."""

    def format_caller_type(value_type: Type) -> str:
        if value_type.item:
            return f"list of {format_caller_type(value_type.item)}"
        if value_type.fields:
            fields = (
                f"{name}: {format_caller_type(field_type)}"
                for name, field_type in value_type.fields
            )
            return f"({', '.join(fields)})"
        return "text" if unify_types(value_type, STRING) else value_type.kind

    def format_input(parameter: Variable) -> str:
        modifiers = "async " * parameter.is_async + "lazy " * parameter.lazy
        return f"{parameter.name}: {modifiers}{format_caller_type(parameter.type)}"

    def format_inputs(table: Table) -> str:
        return ", ".join(map(format_input, table.parameters))

    def format_result_type(table: Table) -> str:
        text = format_caller_type(table.result_type)
        return f"a list of {text}" if table.policy in LISTING_POLICIES else text

    if format_inputs(old) != format_inputs(new):
        yield f"The inputs were ({format_inputs(old)}), and are ({format_inputs(new)})."
    if format_result_type(old) != format_result_type(new):
        yield f"The result was {format_result_type(old)}, and is {format_result_type(new)}."
    if old.explain and not new.explain:
        yield f"The module no longer has {new.name}_rule."
    if old.trace and not new.trace:
        yield f"The module no longer has {new.name}_trace."
    if old.is_async != new.is_async:
        yield f"The function is {'now' if new.is_async else 'no longer'} async."
