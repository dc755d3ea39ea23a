"""Finds a case that satisfies some formulas, or proves that there is none.

    solver = Solver()
    verdict, case = solver.find_case([negate(claim)], table.parameters)

Z3 solves an over-approximation, so its "unsatisfiable" is a proof. Each of its models is
replayed in the interpreter, and one that fails there refines the approximation.
"""

import contextlib
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from fractions import Fraction

import z3

from treewright.compiler.analysis.smt import terms
from treewright.compiler.analysis.smt.encoder import Encoder, ExpansionLimits
from treewright.compiler.analysis.smt.formulas import (
    EVALUATION_ERRORS,
    Alternatives,
    Answer,
    Case,
    Formula,
    Verdict,
    is_in_domain,
)
from treewright.compiler.analysis.smt.terms import Boolean, Term, conjoin, invert
from treewright.compiler.analysis.smt.texts import MAX_DECODED_LENGTH
from treewright.compiler.analysis.smt.theory import MAX_DECODED_RUN_LENGTH
from treewright.compiler.ir.interpreter import CallLimitError
from treewright.compiler.ir.nodes import Variable
from treewright.compiler.ir.types import MICROSECONDS_PER_DAY, Type, TypeKind

RESOURCE_LIMIT = 2_000_000  # Z3's `rlimit` for one check, the same on every machine
_OPTIONAL_CHECK_DIVISOR = 8
_SPLIT_LIMIT_FACTOR = 3  # resource limits for all the values of a case split
_MAX_EXHAUSTED_CHECKS = 4  # in one query
_MAX_REFINEMENTS = 12  # of one check
_MAX_QUERY_REFINEMENTS = 40  # after which a check that needs one gives up
_MAX_KEPT_CONSTRAINTS = 40  # of earlier queries; each makes every later check slower
_MAX_PREFERRED_CHOICES = 8
_MAX_PREFERRED_CHARACTERS = 12
# The lengths of strings and of runs of list items that a case may have, shortest first.
_LENGTH_LIMITS = [
    (_MAX_PREFERRED_CHARACTERS, 0),
    (200, 0),
    (200, 20),
    (MAX_DECODED_LENGTH, MAX_DECODED_RUN_LENGTH),
]
_SIZE_ERRORS = (OverflowError, RecursionError)  # from a term too large to encode

# The steps that readable values are multiples of, from the most readable.
_NUMBER_STEPS = [Fraction(1, 10**digit_count) for digit_count in (0, 1, 2, 3, 6, 12)]
_TIME_STEPS = [Fraction(1, count) for count in (1, 24, 1440, 86_400, 86_400_000)]
_TIME_STEPS.append(Fraction(1, MICROSECONDS_PER_DAY))
_CHARACTER_RANGES = [("a", "z"), ("!", "~"), (" ", "~")]  # likewise
_DATE_ORIGIN = date(2000, 1, 1).toordinal()


class Solver:
    """Answers queries that share their encoding. Use one for each table or comparison.

    `expansion_limits` overrides the fields of `ExpansionLimits`. A proof holds for each
    `or` alternative, but a case uses a later one only with `allows_later_alternatives`.
    """

    def __init__(
        self,
        *,
        resource_limit: int = RESOURCE_LIMIT,
        expansion_limits: tuple[int, ...] = (),
        allows_later_alternatives: bool = False,
    ) -> None:
        self.encoder = Encoder(ExpansionLimits(*expansion_limits))
        self.theory = self.encoder.theory
        self.exhausted_check_count = 0  # checks that Z3 could not decide
        self.resource_limit = resource_limit
        self.allows_later_alternatives = allows_later_alternatives
        self._has_preferences = False  # whether the last query rounded its case
        self._restart()

    def _restart(self) -> None:
        """Start a Z3 solver that has the theory's facts, and no query's constraints."""
        self._solver = z3.SimpleSolver(ctx=self.theory.context)
        self._solver.set(ctrl_c=False)
        self._current_limit = 0
        self._asserted_fact_count = 0
        self._has_assertions = False  # of constraints, which no later check may keep
        self._literals: dict[int, tuple[Boolean, Boolean]] = {}

    def _start_query(
        self, formulas: Iterable[Formula], inputs: Sequence[Variable] = ()
    ) -> _Query:
        # A preference for round values leaves integer terms, which slow a later search.
        if self._has_preferences or len(self._literals) > _MAX_KEPT_CONSTRAINTS:
            self._restart()
        self._has_preferences = False
        return _Query(self, list(formulas), inputs)

    @property
    def is_truncated(self) -> bool:
        """Whether a limit on the number of rules has made some call opaque."""
        return self.encoder.is_truncated

    def is_impossible(
        self, formulas: Iterable[Formula], *, is_optional: bool = False
    ) -> bool:
        """Return whether it is proved that no case satisfies all of `formulas`.

        A proof that `is_optional` gets a fraction of the resource limit.
        """
        try:
            query = self._start_query(formulas)
            query.is_optional = is_optional
            if not self.theory.is_exact:
                return query.search() == Verdict.IMPOSSIBLE
            return bool(query.check() == z3.unsat)
        except _SIZE_ERRORS:
            return False

    def find_case(
        self,
        formulas: Iterable[Formula],
        inputs: Iterable[Variable] = (),
        *,
        shrink: bool = True,
    ) -> Answer:
        """Return a case that satisfies all of `formulas`, or the verdict without one.

        The case has a value for each of `inputs` and for each input that `formulas`
        read. `inputs` are round numbers and, with `shrink`, as near to zero as possible.
        """
        inputs = list(inputs)
        try:
            query = self._start_query(formulas, inputs)
            if query.search() == Verdict.IMPOSSIBLE:
                return Answer(Verdict.IMPOSSIBLE)
            scalars = [
                scalar
                for variable in inputs
                for scalar in _iter_scalars(
                    self.encoder.inputs[variable], variable.type
                )
            ]
            self._has_preferences = True
            query.round_values(scalars)
            if query.case is None:
                return Answer(Verdict.UNKNOWN)
            for term, value_type in scalars if shrink else ():
                query.shrink(term, value_type)
        except _SIZE_ERRORS:
            return Answer(Verdict.UNKNOWN)
        return Answer(Verdict.POSSIBLE, query.case)

    def check(
        self, constraints: Sequence[Boolean], is_optional: bool = False
    ) -> z3.CheckSatResult:
        """Run Z3 on `constraints`, which do not outlast the check.

        A check that `is_optional` gets a fraction of the resource limit.
        """
        if any(constraint is False for constraint in constraints):
            return z3.unsat
        if self._has_assertions:
            self._restart()
        literals = [self._get_literal(x) for x in constraints if x is not True]
        facts = self.theory.facts
        if (new_facts := conjoin(facts[self._asserted_fact_count :])) is not True:
            self._solver.add(new_facts)
        self._asserted_fact_count = len(facts)
        limit = max(
            self.resource_limit // (_OPTIONAL_CHECK_DIVISOR if is_optional else 1), 1
        )
        if limit != self._current_limit:
            self._solver.set(rlimit=limit)
            self._current_limit = limit
        return self._solver.check(literals)

    def check_non_incrementally(
        self, constraints: Sequence[Boolean]
    ) -> z3.CheckSatResult:
        """Run an optional check on asserted `constraints`, which Z3 simplifies first."""
        self._restart()
        self._solver.add(conjoin(constraints))
        result = self.check([], is_optional=True)
        self._has_assertions = True
        return result

    def get_resource_count(self) -> int:
        """Return the steps of all checks so far, in the unit of `resource_limit`."""
        count: int = self._solver.statistics().get_key_value("rlimit count")
        return count

    def get_model(self) -> z3.ModelRef:
        return self._solver.model()

    def _get_literal(self, constraint: Boolean) -> Boolean:
        """Return a literal that implies `constraint`, so that Z3 keeps what it learns."""
        if (key := constraint.get_id()) not in self._literals:
            literal = self.theory.make_bool()
            self._solver.add(terms.imply(literal, constraint))
            self._literals[key] = constraint, literal
        return self._literals[key][1]


class _Query:
    """A search whose `case` satisfies `formulas`, and is improved by adding constraints."""

    def __init__(
        self, solver: Solver, formulas: Sequence[Formula], inputs: Sequence[Variable]
    ) -> None:
        self.solver = solver
        self.theory = solver.theory
        self.formulas = formulas
        for variable in inputs:
            solver.encoder.root.encode_variable(variable)
        self.constraints = list(map(solver.encoder.encode_formula, formulas))
        self.is_optional = False
        self.case: Case | None = None
        self._model: z3.ModelRef = None
        self._exhausted_check_count = 0
        self._refinement_count = 0

    def check(self) -> z3.CheckSatResult:
        """Check the constraints, case by case if Z3 cannot decide them at once."""
        result = self.solver.check(self.constraints, self.is_optional)
        if result == z3.unknown and self.theory.factors and not self.is_optional:
            factor = max(self.theory.factors, key=lambda x: len(x.candidates or ()))
            result = self._check_by_enumeration(factor)
        self.solver.exhausted_check_count += result == z3.unknown
        return result

    def _check_by_enumeration(self, factor: Term) -> z3.CheckSatResult:
        """Check the constraints with `factor` fixed, which makes its product linear."""
        solver = self.solver
        limit = (
            solver.get_resource_count() + _SPLIT_LIMIT_FACTOR * solver.resource_limit
        )
        result = z3.unsat
        for value in sorted(factor.candidates or ()):
            if solver.get_resource_count() > limit:
                return z3.unknown
            is_equal = terms.compare(operator.eq, factor, terms.make_number(value))
            value_result = solver.check_non_incrementally([*self.constraints, is_equal])
            if value_result == z3.sat:
                return value_result
            if value_result == z3.unknown:
                result = value_result
        return result

    def search(self, preference: Boolean = True) -> Verdict:
        """Look for a case that also satisfies `preference`, and keep both if one exists."""
        for _ in range(_MAX_REFINEMENTS):
            if self._exhausted_check_count >= _MAX_EXHAUSTED_CHECKS:
                break
            result = (
                self.check()
                if preference is True
                else self.solver.check(
                    [*self.constraints, preference], is_optional=True
                )
            )
            self._exhausted_check_count += result == z3.unknown
            if result != z3.sat:
                return Verdict.IMPOSSIBLE if result == z3.unsat else Verdict.UNKNOWN
            model = self._get_replayable_model(preference)
            if case := self._replay(model):
                self.case, self._model = case, model
                self.constraints.append(preference)
                return Verdict.POSSIBLE
            self._refinement_count += 1
            if self._refinement_count > _MAX_QUERY_REFINEMENTS or not self._refine(
                model
            ):
                break
        return Verdict.UNKNOWN

    def _get_replayable_model(self, preference: Boolean) -> z3.ModelRef:
        """Return the last check's model, or one with shorter lists and strings."""
        model = self.solver.get_model()
        gives_first_alternatives = self.solver.allows_later_alternatives or conjoin(
            choice.selector.value == 0 for choice in self.solver.encoder.choices
        )
        for limits in _LENGTH_LIMITS:
            is_replayable = conjoin(
                [self.theory.is_replayable(*limits), gives_first_alternatives]
            )
            if terms.evaluate_bool(model, is_replayable):
                break
            constraints = [*self.constraints, preference, is_replayable]
            if self.solver.check(constraints, is_optional=True) == z3.sat:
                return self.solver.get_model()
        return model

    def _replay(self, model: z3.ModelRef) -> Case | None:
        try:
            values = {
                variable: self.theory.decode(model, term, variable.type)
                for variable, term in self.solver.encoder.inputs.items()
            }
            if not all(
                is_in_domain(values[variable], variable.type) for variable in values
            ):
                return None
            case = Case(values, self._decode_alternatives(model))
            return case if all(map(case.satisfies, self.formulas)) else None
        except (*EVALUATION_ERRORS, CallLimitError, TypeError):
            return None  # a callee may have a gap

    def _decode_alternatives(self, model: z3.ModelRef) -> Alternatives | None:
        if not self.solver.allows_later_alternatives:
            return None
        indices = {}
        for table, arguments, selector in self.solver.encoder.choices:
            # A call that is not made may have arguments that no value represents.
            with contextlib.suppress(*EVALUATION_ERRORS):
                values = tuple(
                    self.theory.decode(model, term, parameter.type)
                    for parameter, term in arguments.items()
                )
                indices[table, values] = max(
                    int(terms.evaluate_number(model, selector)), 0
                )
        return Alternatives(indices)

    def _refine(self, model: z3.ModelRef) -> bool:
        """Add facts that `model` contradicts, and return whether there were any."""
        fact_count = len(self.theory.facts)
        try:
            lemmas = conjoin(list(self.theory.iter_lemmas(model)))
        except EVALUATION_ERRORS:
            return False
        has_new_terms = len(self.theory.facts) > fact_count
        self.theory.add_fact(lemmas)
        return has_new_terms or not terms.evaluate_bool(model, lemmas)

    def try_constraint(self, preference: Boolean) -> bool:
        """Require `preference` if some case satisfies it, and return whether one does."""
        if self.case and terms.evaluate_bool(self._model, preference):
            self.constraints.append(preference)
            return True
        return self.search(preference) == Verdict.POSSIBLE

    def round_values(self, scalars: Sequence[tuple[Term, Type]]) -> None:
        """Prefer a case in which all of `scalars` are round numbers or readable text."""
        for steps in zip(_NUMBER_STEPS, _TIME_STEPS, strict=True):
            tests = [
                _is_multiple(term, steps[not value_type.numeric])
                for term, value_type in scalars
                if value_type.ordered
            ]
            if self.try_constraint(conjoin(tests)):
                break
        texts = [term for term, _ in scalars if term.is_text]
        for ends in _CHARACTER_RANGES:
            if self.try_constraint(
                conjoin(self._is_text_in_range(text, *ends) for text in texts)
            ):
                break

    def shrink(self, term: Term, value_type: Type) -> None:
        """Prefer the simplest value for the input `term`, and fix it."""
        theory = self.theory
        if not self.try_constraint(invert(term.is_null)):
            return
        if value_type.ordered:
            is_date = value_type.kind in (
                TypeKind.DATE,
                TypeKind.DATETIME,
                TypeKind.INSTANT,
            )
            origin = terms.make_number(_DATE_ORIGIN if is_date else 0)
            self.minimize(terms.subtract(term, origin), value_type)
            self.try_constraint(terms.compare(operator.ge, term, origin))
        elif value_type.item:
            self._minimize_distance(terms.get_list_length(term.segments), Fraction(1))
        elif term.is_text:
            if not self.try_constraint(
                theory.is_equal(term, theory.make_constant("other", value_type))
            ):
                self._minimize_distance(Term(term.value.length), Fraction(1))
                self.try_constraint(self._is_text_in_range(term, "a", "z"))
        elif not value_type.fields:
            for value in value_type.choices[:_MAX_PREFERRED_CHOICES] or [False]:
                constant = theory.make_constant(value, value_type)
                if self.try_constraint(theory.is_equal(term, constant)):
                    break

    def _is_text_in_range(self, term: Term, first: str, last: str) -> Boolean:
        """Return whether the leading characters of `term` are from `first` to `last`."""

        def encode_test() -> Boolean:
            text = self.theory.to_text(term)
            codes = map(text.get_code, range(_MAX_PREFERRED_CHARACTERS))
            return conjoin(
                terms.imply(
                    text.length > index,
                    conjoin([code >= ord(first), code <= ord(last)]),
                )
                for index, code in enumerate(codes)
            )

        return self.theory.memoize((first, last), [term], encode_test)

    def minimize(self, term: Term, value_type: Type) -> None:
        """Prefer the roundest value of `term`, and then the nearest to zero."""
        for step in _NUMBER_STEPS if value_type.numeric else _TIME_STEPS:
            if self.try_constraint(_is_multiple(term, step)):
                self._minimize_distance(term, step)
                return

    def _minimize_distance(self, term: Term, step: Fraction) -> None:
        distance = terms.scale(terms.get_absolute_value(term), 1 / step)

        def get_distance() -> int:
            return math.ceil(terms.evaluate_number(self._model, distance))

        def is_within(limit: int) -> Boolean:
            return terms.compare(operator.le, distance, terms.make_number(limit))

        low, high = 0, get_distance()
        # Z3's models tend to lie on a bound, so first test whether this one is minimal.
        limit = high - 1
        while low < high:
            if self.try_constraint(is_within(limit)):
                high = get_distance()
            else:
                low = limit + 1
            limit = min((low + high) // 2, low * 1000)
        self.constraints.append(is_within(high))


def _is_multiple(term: Term, step: Fraction) -> Boolean:
    return terms.is_integer(terms.scale(term, 1 / step))


def _iter_scalars(term: Term, value_type: Type) -> Iterator[tuple[Term, Type]]:
    """Yield `term`, and then each of its items or fields, with their types."""
    yield term, value_type
    for field, (_, field_type) in zip(term.fields, value_type.fields, strict=True):
        yield from _iter_scalars(field, field_type)
    for segment in term.segments:
        if value_type.item:
            yield from _iter_scalars(segment.item, value_type.item)
