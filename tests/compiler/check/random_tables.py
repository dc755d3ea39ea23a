"""Random tables as spec text, each with an independent row-by-row evaluation."""

import math
import operator
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

POLICIES = [
    *["unique", "any", "first", "priority", "collect", "rule order", "output order"],
    *["collect sum", "collect min", "collect max", "collect count"],
]
GRADES = ["high", "middle", "low"]
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
DAYS = [date(2024, 2, 27) + timedelta(days) for days in (0, 2, 3, 9)]
DECIMALS = [Decimal(text) for text in ("-1", "0.40", "2.5", "3")]
TINY = Decimal("1e-12")

# declaration: the values that cells mention, and a value in every interval around them
TYPES = {
    "bool": ([False, True], [False, True]),
    'one of a, b, "c d", e': (["a", "b", "c d", "e"],) * 2,
    "string": (["x", "y", ""], ["x", "y", "", "z"]),
    "int": ([-2, 0, 1, 5], [-3, -2, -1, 0, 1, 2, 4, 5, 6]),
    "int in [0..5]": ([0, 1, 3, 5], [0, 1, 2, 3, 4, 5]),
    "int in 1, 3, >= 7": ([1, 3, 5, 8], [1, 3, 7, 8, 9]),
    "float": (
        [0.0, 0.1, 2.0],
        [
            math.nextafter(point, toward)
            for point in (0.0, 0.1, 2.0)
            for toward in (-math.inf, point, math.inf)
        ],
    ),
    "decimal": (DECIMALS, [d + step for d in DECIMALS for step in (-TINY, 0, TINY)]),
    "decimal in (0..3]": (
        DECIMALS,
        [
            d + offset
            for d in DECIMALS[1:]
            for offset in (-TINY, 0, TINY)
            if d + offset <= 3
        ],
    ),
    "date": (
        DAYS,
        sorted({d + timedelta(offset) for d in DAYS for offset in (-1, 0, 1)}),
    ),
}
ORDERED = ("int", "float", "decimal", "date")


def format_literal(value):
    if value is None:
        return "null"
    if isinstance(value, str):
        return f'"{value}"'
    return str(value).lower()


@dataclass
class Input:
    name: str
    type: str
    optional: bool
    lazy: bool

    @property
    def probes(self):
        return TYPES[self.type][1] + ([None] if self.optional else [])

    def make_test(self, rng):
        """Return the text of a random test, and its predicate."""
        literals = TYPES[self.type][0]
        form = rng.choice("vccr" if self.type.startswith(ORDERED) else "v")
        if form == "c":
            symbol, literal = rng.choice(list(COMPARISONS)), rng.choice(literals)
            return (
                f"{symbol} {literal}",
                lambda value: value is not None and COMPARISONS[symbol](value, literal),
            )
        if form == "r":
            low, high = sorted(rng.sample(literals, 2))
            left, right = rng.choice(["[]", "[)", "(]"])
            return f"{left}{low}..{high}{right}", lambda value: value is not None and (
                low < value < high
                or (value, left) == (low, "[")
                or (value, right) == (high, "]")
            )
        literal = rng.choice(literals + ([None] if self.optional else []))
        return format_literal(literal), lambda value: value == literal

    def make_cell(self, rng, wildcard_probability):
        if rng.random() < wildcard_probability:
            return "-", lambda value: True
        tests = [self.make_test(rng) for _ in range(rng.choice([1, 1, 2]))]
        text = ", ".join(text for text, _ in tests)
        if rng.random() < 0.25:
            return f"not({text})", lambda value: not any(
                test(value) for _, test in tests
            )
        return text, lambda value: any(test(value) for _, test in tests)


class RandomTable:
    def __init__(
        self, rng, policy, inputs, rows, name="decide", wildcard_probability=0.35
    ):
        self.policy, self.name = policy, name
        self.lines = ["explain"]
        self.inputs = [
            Input(
                f"x{n}", rng.choice(list(TYPES)), rng.random() < 0.3, rng.random() < 0.3
            )
            for n in range(inputs)
        ]
        is_aggregate = policy in ("collect sum", "collect min", "collect max")
        self.outputs = (
            ["fee"] if is_aggregate else rng.choice([["grade"], ["grade", "fee"]])
        )
        self.rules = []
        for _ in range(rows):
            cells = [
                variable.make_cell(rng, wildcard_probability)
                for variable in self.inputs
            ]
            results = [self.make_result(rng)]
            if policy in ("unique", "any", "first") and self.outputs == ["grade"]:
                results = list(
                    dict.fromkeys(
                        [*results, self.make_result(rng)][: rng.randint(1, 2)]
                    )
                )
            self.rules.append((cells, results))
        self.default = rng.choice(
            [None, (), self.make_result(rng), self.make_result(rng)]
        )
        if self.default and policy == "collect count":
            self.default = (rng.choice([0, -1]),)

    def make_result(self, rng):
        values = {"grade": GRADES, "fee": [Decimal("0.1"), Decimal("0.2"), Decimal(-3)]}
        return tuple(rng.choice(values[output]) for output in self.outputs)

    @property
    def text(self):
        lines = [f"policy {self.policy}", *self.lines]
        for variable in self.inputs:
            modifiers = "lazy " if variable.lazy else ""
            if variable.optional:
                modifiers += "optional "
            lines.append(f"input {variable.name}: {modifiers}{variable.type}")
        types = {"grade": f"one of {', '.join(GRADES)}", "fee": "decimal"}
        lines += [f"output {output}: {types[output]}" for output in self.outputs]
        rows = [[variable.name for variable in self.inputs] + self.outputs]
        for cells, results in self.rules:
            outputs = [
                " or ".join(map(str, part)) for part in zip(*results, strict=True)
            ]
            rows.append([text for text, _ in cells] + outputs)
        lines += [f"| {' | '.join(row)} |" for row in rows]
        if self.default is not None:
            lines.append(f"default {', '.join(map(str, self.default)) or 'null'}")
        return f"table {self.name}:\n" + "".join(f"    {line}\n" for line in lines)

    def find_matching_rules(self, case):
        """Return the numbers of the rules that match `case`, in the policy's order."""
        numbers = [
            number
            for number, (cells, _) in enumerate(self.rules, 1)
            if all(test(value) for (_, test), value in zip(cells, case, strict=True))
        ]
        if self.policy in ("priority", "output order"):
            numbers.sort(key=lambda n: GRADES.index(self.rules[n - 1][1][0][0]))
        return numbers

    def list_correct_results(self, case):
        """Return every correct result for `case`, or else "gap" or "clash"."""

        def unwrap(result):
            return result if len(result) > 1 else result[0]

        alternatives = [
            list(map(unwrap, self.rules[n - 1][1]))
            for n in self.find_matching_rules(case)
        ]
        first_results = [results[0] for results in alternatives]
        returns_list = self.policy in ("collect", "rule order", "output order")
        if not alternatives and self.default is not None:
            default = unwrap(self.default or [None])
            return [(default,) if returns_list and self.default else default]
        if returns_list:
            return [tuple(first_results)]
        if self.policy in ("collect sum", "collect count"):
            return [
                (
                    sum(first_results)
                    if self.policy == "collect sum"
                    else len(first_results)
                )
            ]
        if not alternatives:
            return "gap"
        if self.policy in ("collect min", "collect max"):
            return [
                (
                    min(first_results)
                    if self.policy == "collect min"
                    else max(first_results)
                )
            ]
        if self.policy == "unique" and len(alternatives) > 1:
            return "clash"
        if self.policy == "any":
            return [
                result
                for result in alternatives[0]
                if all(result in other for other in alternatives)
            ] or "clash"
        return alternatives[0]
