"""FEEL's built-in functions, as far as a spec can compute them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import partial

from treewright.compiler.importers.drafts import nodes
from treewright.compiler.importers.drafts.cells import (
    UnsupportedError,
    make_comparison_cell,
    quote_text,
)
from treewright.compiler.importers.feel.environment import Environment
from treewright.compiler.importers.feel.lists import ListFunctions
from treewright.compiler.importers.feel.terms import (
    FALSE_NODE,
    NULL,
    ZERO,
    ZERO_NODE,
    Term,
    apply_binary,
    apply_function,
    apply_operation,
    make_constant,
    unify_types,
)
from treewright.compiler.importers.feel.values import FeelValue, ListValue, Record
from treewright.compiler.ir.operators import MATCHES, Operator
from treewright.compiler.syntax import nodes as syntax

MIN_SCALE = Decimal(-6111)
MAX_SCALE = Decimal(6176)

_PYTHON_PARAMETER_NAMES = {"from": "from_", "start position": "start_position"}


class Functions:
    """The parameters of each function in `by_name` have FEEL's names, for named calls."""

    def __init__(self, environment: Environment) -> None:
        self.to_term = environment.to_term
        self.resolve_table = environment.resolve_table
        self.operators = environment.operators
        self.by_name: dict[str, Callable[..., FeelValue]] = {
            **ListFunctions(environment).by_name,
            **{name: partial(self._build_match, name) for name in MATCHES},
            "decimal": partial(self._build_rounding, Operator.ROUND_EVEN),
            "round half up": partial(self._build_rounding, Operator.ROUND),
            "floor": partial(self._build_rounding, Operator.FLOOR),
            "ceiling": partial(self._build_rounding, Operator.CEILING),
            "abs": lambda n: self.operators.build_abs(self.to_term(n)),
            "sqrt": self._build_sqrt,
            "modulo": self._build_modulo,
            "string": self._build_string,
            "string length": self._build_string_length,
            "upper case": lambda string: self._apply_to_strings("upper", string),
            "lower case": lambda string: self._apply_to_strings("lower", string),
            "substring": self._build_substring,
            "substring before": partial(self._build_split, "substring_before"),
            "substring after": partial(self._build_split, "substring_after"),
            "years and months duration": self._build_months_between,
            "date": self._build_date,
            "get entries": self._list_entries,
        }

    def call_builtin(
        self,
        name: str,
        arguments: Sequence[FeelValue],
        named_arguments: Mapping[str, FeelValue],
    ) -> FeelValue:
        keywords = {
            _PYTHON_PARAMETER_NAMES.get(key, key): value
            for key, value in named_arguments.items()
        }
        try:
            inspect.signature(self.by_name[name]).bind(*arguments, **keywords)
        except TypeError:
            raise UnsupportedError(
                f"the arguments do not match the supported parameters of {quote_text(name)}"
            ) from None
        return self.by_name[name](*arguments, **keywords)

    def _to_operand(self, value: FeelValue, expected_type: str) -> Term:
        term = self.operators.to_operand(self.to_term(value))
        unify_types([term], expected_type)
        return term

    def _to_short_number(self, value: FeelValue, label: str) -> Term:
        number = self._to_operand(value, "decimal")
        return self.operators.to_short_operand(number, label)

    def _build_rounding(
        self, function: Operator, /, n: FeelValue, scale: FeelValue | None = None
    ) -> Term:
        number = self._to_operand(n, "decimal")
        if scale is None:
            if function not in (Operator.FLOOR, Operator.CEILING):
                raise UnsupportedError("the argument `scale` is missing")
            return apply_function("int", function, number)
        scale_term = self._to_operand(scale, "decimal")
        if scale_term is not NULL and not scale_term.is_integral:
            raise UnsupportedError(
                "the argument `scale` must be an integer, but may have a fraction"
            )
        guards = self._make_scale_guards(scale_term)
        if FALSE_NODE in guards:
            return NULL
        term = apply_function(
            "decimal",
            function,
            self.operators.convert_number(number, "decimal"),
            self.operators.convert_number(scale_term, "int"),
            guards=guards,
        )
        if term.value and scale_term == ZERO:
            return term._replace(is_integral=True)
        return term

    def _make_scale_guards(self, scale: Term) -> list[syntax.Expression]:
        """Return the conditions that `scale` is in range. Outside it, FEEL gives null."""
        guards: list[syntax.Expression] = []
        for operator, bound in (">=", MIN_SCALE), ("<=", MAX_SCALE):
            if not scale.is_within(make_comparison_cell(operator, bound)):
                limit = make_constant(bound)
                guards += self.operators.build_ordering(operator, scale, limit).true_if
        return guards

    def _build_sqrt(self, number: FeelValue) -> Term:
        exponent = make_constant(Decimal("0.5"))
        return self.operators.build_power(self.to_term(number), exponent)

    def _build_modulo(self, dividend: FeelValue, divisor: FeelValue) -> Term:
        build = self.operators.build_arithmetic
        dividend = self._to_short_number(dividend, "dividend")
        divisor = self._to_short_number(divisor, "divisor")
        quotient = self._build_rounding(Operator.FLOOR, build("/", dividend, divisor))
        return build("-", dividend, build("*", divisor, quotient))

    def _build_string(self, from_: FeelValue) -> Term:
        term = self.operators.to_operand(self.to_term(from_))
        if term.type == "string" or term is NULL:
            return term
        if term.type == "bool" and term.is_literal:
            return make_constant("true" if term.constant else "false")
        if term.type == "bool":
            return apply_operation("string", _build_bool_to_string, term)
        if term.type not in ("int", "decimal", "date", None):
            raise UnsupportedError(f"`string` is not supported for {term.type} values")
        return apply_function("string", "string", term)

    def _build_string_length(self, string: FeelValue) -> Term:
        return apply_function("int", "length", self._to_operand(string, "string"))

    def _build_match(
        self, operator: Operator, /, string: FeelValue, match: FeelValue
    ) -> Term:
        left = self._to_operand(string, "string")
        right = self._to_operand(match, "string")
        return apply_binary("bool", left, operator, right)

    def _apply_to_strings(self, function: str, /, *strings: FeelValue) -> Term:
        operands = (self._to_operand(string, "string") for string in strings)
        return apply_function("string", function, *operands)

    def _build_split(
        self, function: str, /, string: FeelValue, match: FeelValue
    ) -> Term:
        return self._apply_to_strings(function, string, match)

    def _build_substring(
        self,
        string: FeelValue,
        start_position: FeelValue,
        length: FeelValue | None = None,
    ) -> Term:
        """Give null if `start_position` is outside `string`, or `length` is under 1."""
        operators = self.operators
        text = operators.to_short_operand(self._to_operand(string, "string"), "text")
        start = self._truncate_number(start_position, "start")
        lengths = [] if length is None else [self._truncate_number(length, "count")]
        if isinstance(start.constant, Decimal):
            distance = make_constant(abs(start.constant))
        else:
            distance = operators.build_abs(start)
        tests = [
            operators.build_ordering(">=", self._build_string_length(text), distance),
            *(operators.build_ordering(">", n, ZERO) for n in (distance, *lengths)),
        ]
        guards = [condition for test in tests for condition in test.true_if]
        if FALSE_NODE in guards:
            return NULL
        return apply_function(
            "string", "substring", text, start, *lengths, guards=guards
        )

    def _truncate_number(self, number: FeelValue, label: str) -> Term:
        """Return `number` as an int, rounded towards zero."""
        term = self._to_short_number(number, label)
        if isinstance(term.constant, Decimal):
            return make_constant(Decimal(int(term.constant)))
        if term.is_integral:
            return self.operators.convert_number(term, "int")
        truncated = apply_operation("int", _build_truncation, term)
        return self.operators.bind_let(truncated, label)

    def _build_months_between(self, from_: FeelValue, to: FeelValue) -> Term:
        """Return the number of complete months from one date to another."""
        return apply_function(
            "months", Operator.MONTHS, self._build_date(from_), self._build_date(to)
        )

    def _build_date(self, from_: FeelValue) -> Term:
        """Return a date, or the date of a `datetime`."""
        term = self.operators.to_operand(self.to_term(from_))
        if term.type == "datetime":
            return apply_operation("date", _build_date_of_datetime, term)
        if term.type not in ("date", None):
            raise UnsupportedError(f"{term.type} values cannot be converted to dates")
        return self._to_operand(term, "date")

    def _list_entries(self, m: FeelValue) -> ListValue:
        if not isinstance(record := self.resolve_table(m), Record):
            raise UnsupportedError(
                "`get entries` needs a context that the model builds: "
                "the keys of an input are not known"
            )
        if record.build_null_test().constant is not False:
            raise UnsupportedError("the context of `get entries` may be null")
        return ListValue(
            tuple(
                Record({"key": partial(make_constant, key), "value": value})
                for key, value in record.entries.items()
            )
        )


def _build_bool_to_string(value: syntax.Expression) -> syntax.Expression:
    return nodes.make_conditional(
        nodes.make_literal("true"), value, nodes.make_literal("false")
    )


def _build_truncation(number: syntax.Expression) -> syntax.Expression:
    return nodes.make_conditional(
        nodes.make_call("floor", number),
        nodes.make_binary(number, ">=", ZERO_NODE),
        nodes.make_call("ceiling", number),
    )


def _build_date_of_datetime(value: syntax.Expression) -> syntax.Expression:
    parts = (nodes.make_member(value, part) for part in ("year", "month", "day"))
    return nodes.make_call("date", *parts)
