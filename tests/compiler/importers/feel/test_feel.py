"""Random models, against a direct reading of FEEL that shares no code with the importer.

An expression or a test is a pair: its FEEL text, and a function that evaluates it.
"""

import decimal
import functools
import inspect
import operator
import random
import re
from decimal import Decimal

import pytest

from tests.compiler.importers.dmn.dmn_text import (
    make_context,
    make_data,
    make_element,
    make_formula,
    make_invocation,
    make_item,
    make_knowledge,
    make_table,
    write_model,
)
from tests.helpers import load_spec_module
from treewright.compiler.importers.importing import import_file
from treewright.runtime.errors import TreewrightError

DECIMAL128 = decimal.Context(prec=34, rounding=decimal.ROUND_HALF_EVEN)
INPUTS = {"i": "integer", "j": "integer", "n": "number", "p": "boolean", "s": "string"}
VALUES = {
    "integer": [None, -1, 0, 1, 2, 3, 7, 10**33 + 1],
    "number": [None, *map(Decimal, "-1 0 0.1 1 2.5 3".split())],
    "boolean": [None, True, False],
    "string": [None, "a", "b", "c"],
}
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
ARITHMETIC = {
    "+": DECIMAL128.add,
    "-": DECIMAL128.subtract,
    "*": DECIMAL128.multiply,
    "/": lambda a, b: DECIMAL128.divide(a, b) if b else None,
}
POLICIES = {
    "FIRST": lambda hits: hits[0],
    "PRIORITY": lambda hits: min(hits, key=lambda hit: hit < 1),
    "UNIQUE": lambda hits: hits[0] if len(hits) == 1 else None,
    "ANY": lambda hits: hits[0] if len(set(hits)) == 1 else None,
    "COLLECT SUM": lambda hits: apply_unless_null(evaluate_sum, *hits),
    "COLLECT MAX": lambda hits: apply_unless_null(lambda *item: max(item), *hits),
    "COLLECT COUNT": lambda hits: Decimal(len(hits)),
    "COLLECT": tuple,
}
NO_HITS = {"COLLECT": (), "COLLECT COUNT": Decimal(0)}
OF_ANY_TYPE = ("FIRST", "UNIQUE", "ANY", "COLLECT")
EXPECTED_REJECTIONS = (
    "always null",
    "none of its rules",
    "which is left out",
    "an aggregation needs",
)


def evaluate_sum(*numbers):
    return functools.reduce(DECIMAL128.add, numbers)


def evaluate_power(base, exponent):
    if (not base and exponent < 0) or (base < 0 and exponent != int(exponent)):
        return None
    return DECIMAL128.power(base, exponent) if exponent else Decimal(1)


def make_rounding(rounding, places=0):
    step, wide = Decimal(1).scaleb(-places), decimal.Context(prec=9999)
    return lambda number: number.quantize(step, rounding, wide)


def evaluate_modulo(a, b):
    times = apply_unless_null(make_rounding(decimal.ROUND_FLOOR), ARITHMETIC["/"](a, b))
    return apply_unless_null(
        lambda n: DECIMAL128.subtract(a, DECIMAL128.multiply(b, n)), times
    )


def evaluate_substring(text, start, length=99):
    start, length = int(start), int(length)
    if not 0 < abs(start) <= len(text) or length < 1:
        return None
    first = start - 1 if start > 0 else len(text) + start
    return text[first : first + length]


def make_substring_side(side):
    def get_side(text, part):
        match = re.fullmatch(f"(.*?){re.escape(part)}(.*)", text)
        return match[side] if match else ""

    return get_side


def apply_unless_null(function, *values):
    return None if None in values else function(*values)


def evaluate_or(truths):
    truths = list(truths)
    return True if True in truths else None if None in truths else False


def evaluate_and(truths):
    return negate(evaluate_or(map(negate, truths)))


def negate(truth):
    return apply_unless_null(operator.not_, truth)


class Generator:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.names = {"number": ["i", "j", "n"], "boolean": ["p"], "string": ["s"]}
        self.calls = {kind: [] for kind in self.names}  # as `operations` lists them

    def make_literal(self, kind):
        value = self.rng.choice(VALUES[kind][1:])
        return f'"{value}"' if kind == "string" else str(value).lower(), value

    def make_test(self, kind):
        """One positive unary test."""
        (text, value), rng = self.make_literal(kind), self.rng
        form = rng.randrange(6 if kind == "number" else 3)
        if form == 0 and rng.random() < 0.4:
            return "null", lambda x: x is None
        if form == 1 and rng.random() < 0.4:
            return f"!= {text}", lambda x: x != value
        if form < 3:
            return text, lambda x: x == value
        if form < 5:
            sign = rng.choice(list(ORDERINGS))
            formatted = f"{rng.choice(['', '? '])}{sign} {text}"
            return formatted, lambda x: apply_unless_null(ORDERINGS[sign], x, value)
        opening, closing, high = rng.choice("[(]"), rng.choice("])["), value + 2
        above = operator.ge if opening == "[" else operator.gt
        below = operator.le if closing == "]" else operator.lt
        return f"{opening}{text}..{high}{closing}", lambda x: (
            None if x is None else above(x, value) and below(x, high)
        )

    def make_computed_test(self, kind):
        """A unary test that takes the names too."""
        rng = self.rng
        if rng.random() < 0.6:
            text, test = self.make_test(kind)
            return text, lambda x, scope: test(x)
        (a, first), (b, second) = (
            self.make_expression(kind, rng.randrange(2)) for _ in "ab"
        )
        forms = {f"= {a}": lambda x, a, b: x == a, f"!= {a}": lambda x, a, b: x != a}
        if kind == "number":
            sign = rng.choice(list(ORDERINGS))
            forms[f"{sign} {a}"] = lambda x, a, b: apply_unless_null(
                ORDERINGS[sign], x, a
            )
            forms[f"[{a}..{b})"] = lambda x, a, b: evaluate_and(
                [
                    apply_unless_null(operator.ge, x, a),
                    apply_unless_null(operator.lt, x, b),
                ]
            )
        if kind == "string":
            forms[f"ends with(?, {a})"] = lambda x, a, b: apply_unless_null(
                str.endswith, x, a
            )
        text, test = rng.choice(list(forms.items()))
        text = text if text.startswith("= not(") else text.removeprefix("= ")
        return text, lambda x, s: test(x, first(s), second(s))

    def make_entry(self, kind):
        tests = [
            self.make_computed_test(kind) for _ in range(self.rng.choice([1, 1, 2]))
        ]
        text, form = ", ".join(text for text, _ in tests), self.rng.randrange(4)
        if form == 0:
            return "-", lambda x, s: True
        if form == 1:
            return f"not({text})", lambda x, s: negate(
                evaluate_or(t(x, s) for _, t in tests)
            )
        return text, lambda x, s: evaluate_or(t(x, s) for _, t in tests)

    def make_expression(self, kind, depth):
        rng = self.rng
        if depth == 0 or rng.random() < 0.15:
            if rng.random() < 0.25:
                text, value = self.make_literal(kind)
                return text, lambda scope: value
            name = rng.choice(self.names[kind])
            return name, lambda scope: scope[name]
        if rng.random() < (0.5 if kind == "string" else 0.15):
            c, condition = self.make_expression("boolean", depth - 1)
            (a, yes), (b, no) = (self.make_expression(kind, depth - 1) for _ in "ab")
            if rng.random() < 0.2:
                b, no = "null", lambda scope: None
            return f"(if {c} then {a} else {b})", lambda scope: (
                yes(scope) if condition(scope) is True else no(scope)
            )
        operands, form, function = rng.choice(
            self.make_operations(kind) + self.calls[kind] * 4
        )
        parts = [self.make_expression(item, depth - 1) for item in operands]
        return form.format(*(text for text, _ in parts)), lambda scope: function(
            *(evaluate(scope) for _, evaluate in parts)
        )

    def make_operations(self, kind):
        one_number, two_numbers, truths = ["number"], ["number"] * 2, ["boolean"] * 2

        def propagate_null(function):
            return lambda *values: apply_unless_null(function, *values)

        texts = ["string"] * 2
        if kind == "string":
            return [
                (texts, "({} + {})", propagate_null(operator.add)),
                (texts, "{{x: {}, y: x + {}}}.y", propagate_null(operator.add)),
                (texts[:1], "upper case({})", propagate_null(str.upper)),
                (
                    texts[:1],
                    'lower case({} + "Z")',
                    propagate_null(lambda s: s.lower() + "z"),
                ),
                (
                    [*texts[:1], *one_number],
                    "substring({}, {})",
                    propagate_null(evaluate_substring),
                ),
                (
                    [*texts[:1], *two_numbers],
                    'substring({} + "ab", {}, {})',
                    propagate_null(
                        lambda s, *numbers: evaluate_substring(s + "ab", *numbers)
                    ),
                ),
                (
                    texts,
                    "substring before({}, {})",
                    propagate_null(make_substring_side(1)),
                ),
                (
                    texts,
                    "substring after({}, {})",
                    propagate_null(make_substring_side(2)),
                ),
                (truths[:1], "string({})", propagate_null(lambda p: str(p).lower())),
            ]
        if kind == "number":
            exponent = self.rng.choice(["-2", "0", "0.5", "3"])
            return [
                (
                    one_number,
                    f"({{}} ** {exponent})",
                    propagate_null(lambda x: evaluate_power(x, Decimal(exponent))),
                ),
                (
                    two_numbers,
                    "({} ** min(max({}, -2), 2.5))",
                    propagate_null(
                        lambda x, y: evaluate_power(
                            x, min(max(y, Decimal(-2)), Decimal("2.5"))
                        )
                    ),
                ),
                (
                    one_number,
                    "decimal({}, 1)",
                    propagate_null(make_rounding(decimal.ROUND_HALF_EVEN, 1)),
                ),
                (
                    one_number,
                    "ceiling(n: {})",
                    propagate_null(make_rounding(decimal.ROUND_CEILING)),
                ),
                (two_numbers, "modulo({}, {})", propagate_null(evaluate_modulo)),
                (
                    two_numbers,
                    "sum(for x in [{}, {}] return x)",
                    propagate_null(evaluate_sum),
                ),
                (
                    texts[:1],
                    "string length({})",
                    propagate_null(lambda s: Decimal(len(s))),
                ),
                *(
                    (two_numbers, f"({{}} {s} {{}})", propagate_null(f))
                    for s, f in ARITHMETIC.items()
                ),
                (two_numbers, "({} / {})", propagate_null(ARITHMETIC["/"])),
                (two_numbers, "min({}, {})", propagate_null(min)),
                (one_number, "abs({})", propagate_null(DECIMAL128.abs)),
                (one_number, "-{}", propagate_null(DECIMAL128.minus)),
            ]
        compared, sign = self.rng.choice(list(self.names)), self.rng.choice(
            list(ORDERINGS)
        )
        text, test = self.make_test("number")
        return [
            (truths, "({} and {})", lambda *values: evaluate_and(values)),
            (truths, "({} or {})", lambda *values: evaluate_or(values)),
            (truths[:1], "not({})", negate),
            (texts, "starts with({}, {})", propagate_null(str.startswith)),
            (["number"] * 3, "({} in [{}, {}])", lambda x, *items: x in items),
            (two_numbers, f"({{}} {sign} {{}})", propagate_null(ORDERINGS[sign])),
            ([compared] * 2, "({} = {})", operator.eq),
            ([compared], "({} != null)", lambda value: value is not None),
            (one_number, f"({{}} in ({text}))", test),
        ]

    def make_table(self, policy):
        """Return the type, XML and evaluator of a random table with `policy`."""
        rng = self.rng
        kind = rng.choice(list(self.names)) if policy in OF_ANY_TYPE else "number"
        kinds = rng.choices(list(self.names), k=rng.randint(1, 2))
        columns = [
            self.make_expression(item, rng.choice([0, 0, 1, 2])) for item in kinds
        ]

        def make_result(computed):
            if computed:
                return self.make_expression(kind, rng.choice([0, 1, 2]))
            text, value = self.make_literal(kind)
            return text, lambda scope: value

        rules = [
            (
                [self.make_entry(item) for item in kinds],
                make_result(policy != "PRIORITY"),
            )
            for _ in range(rng.randint(1, 3))
        ]
        default = (
            make_result(False) if policy not in NO_HITS and rng.random() < 0.3 else None
        )
        xml = make_table(
            [(text, item) for (text, _), item in zip(columns, kinds, strict=True)],
            {"out": kind},
            [[*(text for text, _ in entries), result[0]] for entries, result in rules],
            'hitPolicy="{}" aggregation="{}"'.format(*policy.partition(" ")[::2]),
            allowed={"out": ">= 1, < 1"} if policy == "PRIORITY" else {},
            default=default and default[0],
        )

        def evaluate(scope):
            values = [value(scope) for _, value in columns]
            hits = [
                result(scope)
                for entries, (_, result) in rules
                if all(t(v, scope) for (_, t), v in zip(entries, values, strict=True))
            ]
            if hits:
                return POLICIES[policy](hits)
            return default[1](scope) if default else NO_HITS.get(policy)

        return kind, xml, evaluate

    def make_single_hit_table(self):
        return self.make_table(self.rng.choice(["FIRST"] * 3 + list(POLICIES)[:-1]))

    def make_knowledge(self):
        """A table whose parameters allow only some values. Later logic may call it."""
        outside, types = self.names, {"u": "small", "v": "letter", "w": "boolean"}
        self.names = {"number": ["u"], "string": ["v"], "boolean": ["w"]}
        kind, xml, evaluate = self.make_single_hit_table()

        def call(u, v, w):
            u = u if u is not None and 0 <= u <= 3 else None
            return evaluate({"u": u, "v": v if v in ("a", "b", "c") else None, "w": w})

        self.calls[kind].append((list(self.names), "k({}, {}, {})", call))
        self.names = outside
        allowed = make_item("small", "number", "[0..3]") + make_item(
            "letter", "string", '"a", "b", "c"'
        )
        return kind, allowed + make_knowledge("k", types, xml), call

    def make_context(self):
        """A table, an invocation, and a formula that may use both."""
        call_type, knowledge_xml, call = self.make_knowledge()
        kind, xml, inner = self.make_single_hit_table()
        self.names[kind] += ["t"] * 3
        self.names[call_type] += ["c"] * 3
        text, result = self.make_expression("number", 2)
        self.names = {k: [n for n in v if n not in "tc"] for k, v in self.names.items()}
        entries = {"t": xml, "c": make_invocation("k", {"w": "p", "u": "i", "v": "s"})}

        def evaluate(scope):
            entry_values = {
                "t": inner(scope),
                "c": call(scope["i"], scope["s"], scope["p"]),
            }
            return result(scope | entry_values)

        return knowledge_xml + make_formula("m", make_context(entries, text)), evaluate


def check_model(seed, path):
    """Check each imported decision against the oracle, and return their count."""
    generator = Generator(seed)
    xml, middle = generator.make_context()
    generator.names["number"].append("m")
    kind, a_xml, a = generator.make_single_hit_table()
    generator.names[kind] += ["a"] * 2
    _, b_xml, b = generator.make_table(generator.rng.choice(list(POLICIES)))
    xml += make_formula("a", a_xml, ["m"]) + make_formula("b", b_xml, ["a", "m"])
    xml += "".join(make_data(*item) for item in INPUTS.items())
    write_model(path, xml)
    try:
        spec, diagnostics, _ = import_file(path)
        causes = [" ".join(c.split("\n# ")) for c in spec.split("# Left out")[1:]]
    except TreewrightError as error:
        spec, diagnostics, causes = "", [], str(error).splitlines()
    assert all(any(e in cause for e in EXPECTED_REJECTIONS) for cause in causes), (
        seed,
        causes,
    )
    errors = [item.message for item in diagnostics if item.severity == "error"]
    assert all("both match" in e or "do not agree" in e for e in errors), (seed, errors)
    if errors or not spec:
        return 0
    module = load_spec_module(spec)
    functions = {name: getattr(module, name) for name in "mab" if hasattr(module, name)}
    for _ in range(60):
        case = {
            name: generator.rng.choice(VALUES[kind]) for name, kind in INPUTS.items()
        }
        scope = {n: Decimal(v) if type(v) is int else v for n, v in case.items()}
        for name, evaluate in {"m": middle, "a": a, "b": b}.items():
            scope[name] = evaluate(scope)
        for name, function in functions.items():
            arguments = map(case.get, inspect.signature(function).parameters)
            assert function(*arguments) == scope[name], (seed, name, case, spec)
    return len(functions)


@pytest.mark.parametrize("first", [0, 10])
def test_random_models_give_feels_answers(tmp_path, first):
    seeds = range(first, first + 10)
    assert sum(check_model(seed, tmp_path / "model.dmn") for seed in seeds) > 15


ODD_OPERANDS = [
    *"null true 0 1e999 1e-999 ? z x x.y [] [i] [[1],s] {} {a:i} [1..2] (<1)".split(),
    *'"" @"P1Y" @"PT0S" @"12:00:00" @"2024-02-29" @"2024-02-30T00:00:00Z"'.split(),
    *"sum([]) count(i) flatten(1) string(n) sqrt(-1) floor(null) [1,2][0] i.year".split(),
    "(function(x) x)(i)",
    "(for x in [1, null] return x)",
]


def test_mutated_expressions_are_imported_or_rejected(tmp_path):
    """Valid text with one token changed, so that much of it gets past the parser."""
    generator, path, imported_count = Generator(0), tmp_path / "model.dmn", 0
    replacements = (
        """( ) [ ] { } , : . .. ? - ** = < in if then else for some return satisfies
    function not and between instance of null true 1e999 0 "" " @"P1Y" @"PT1H" @"12:00:00"
    date sum flatten count k .year é ' /* i s p""".split()
    )
    declared = "".join(make_data(*item) for item in INPUTS.items()) + make_formula(
        "z", "1"
    )
    for _ in range(300):
        kind, is_entry = (
            generator.rng.choice(list(generator.names)),
            generator.rng.random() < 0.4,
        )
        text, _ = (
            generator.make_entry(kind)
            if is_entry
            else generator.make_expression(kind, 2)
        )
        tokens = re.findall(r'"[^"]*"|[\w.]+|[<>!*=]+|\S', text)
        index = generator.rng.randrange(len(tokens))
        operands = [n for n, token in enumerate(tokens) if token[0] in 'ijnps"0123']
        if operands and generator.rng.random() < 0.6:
            tokens[generator.rng.choice(operands)] = generator.rng.choice(ODD_OPERANDS)
        else:
            tokens[index : index + generator.rng.randrange(2)] = [
                generator.rng.choice(replacements)
            ]
        text = " ".join(tokens)
        logic = make_element("literalExpression", text)
        if is_entry:
            logic = make_table({generator.names[kind][0]: ""}, {"y": ""}, [[text, "1"]])
        write_model(path, declared, make_formula("f", logic))
        spec, diagnostics, _ = import_file(path)
        assert all(item.severity != "error" for item in diagnostics), text
        imported_count += "table f:" in spec
    assert 10 < imported_count < 290
