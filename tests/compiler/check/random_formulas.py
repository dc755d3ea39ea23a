"""Random tables with computed cells. Each cell has spec text and a Python oracle."""

import math
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from types import SimpleNamespace

HOUR = timedelta(hours=1)
NOON = datetime(2024, 2, 29, 12)
NUMBERS = [-1, 0, 1, 2, 3]

# name: its type, and the values that it is tried with
INPUTS = {
    "a": ("int", NUMBERS),
    "b": ("int in [0..3]", NUMBERS[1:]),
    "d": ("decimal", [*map(Decimal, ["-1.25", "0", "0.5", "1", "2.5"])]),
    "m": ("optional int", [None, 0, 1, 2]),
    "n": ("optional decimal", [None, Decimal(0), Decimal("1.5"), Decimal(2)]),
    "s": ("string", ["", "a", "ab", "ba", "abb", "x"]),
    "u": ("optional string", [None, "a", "ab", "x"]),
    "tier": ("one of a1, ab, x", ["a1", "ab", "x"]),
    "tags": ("list of string", [(), ("a",), ("x", "ab"), ("a", "x")]),
    "fees": (
        "list of decimal",
        [(), (Decimal("0.5"),), (Decimal("2.0"), Decimal("-1.0"))],
    ),
    "clock": ("time", [time(0), time(8), time(12), time(23, 59)]),
    "start": ("datetime", [NOON - 40 * HOUR, NOON, NOON + HOUR]),
    "sent": (
        "instant",
        [
            datetime(2024, 2, 29, h, tzinfo=timezone(z * HOUR))
            for h in (11, 13)
            for z in (0, 1)
        ],
    ),
    "wait": ("duration", [-HOUR, 0 * HOUR, 1.5 * HOUR, 48 * HOUR]),
    "day": ("date", [date(2024, 2, 28), date(2024, 2, 29), date(2024, 3, 2)]),
}
LET = "let more = m + 1"  # for rows that rule out a null `m`

# The cells of each column; `v` is its value. These compare
# plain values only, and the proofs must be exact for them.
EXACT = {
    "a": [
        ("> b", "v > b"),
        ("<= b", "v <= b"),
        ("< b", "v < b"),
        ("b", "v == b"),
        ("!= b", "v != b"),
        (">= d", "v >= d"),
        ("< d", "v < d"),
        ("[b..d]", "b <= v <= d"),
        ("not([b..d])", "not b <= v <= d"),
        ("< b, > 2", "v < b or v > 2"),
        ("m", "v == m"),
        ("> 1", "v > 1"),
    ],
    "b": [("< a", "v < a"), (">= d", "v >= d"), ("0", "v == 0"), ("> 0", "v > 0")],
    "d": [("> a", "v > a"), ("(0..b)", "0 < v < b"), ("<= 0.5", "v <= 0.5")],
    "m": [
        ("null", "v is None"),
        ("not(null)", "v is not None"),
        ("> 0", "v is not None and v > 0"),
        ("1, 2", "v in (1, 2)"),
        ("not(null, 0)", "v not in (None, 0)"),
        ("> b", "v is not None and v > b"),
        ("<= b", "v is not None and v <= b"),
        ("not(> b)", "v is None or v <= b"),
        ("n", "v == n"),
        ("!= n", "v != n"),
    ],
    "n": [("not(null)", "v is not None"), ("2", "v == 2"), ("null", "v is None")],
    "s": [
        ('starts with "a"', "v[:1] == 'a'"),
        ('not(starts with "a")', "v[:1] != 'a'"),
        ('starts with "ab", "x"', "v[:2] == 'ab' or v == 'x'"),
        ('starts with "b"', "v[:1] == 'b'"),
        ('ends with "b"', "v[-1:] == 'b'"),
        ('contains "b"', "'b' in v"),
        ('not(contains "a")', "'a' not in v"),
        ('"ab", "x"', "v in ('ab', 'x')"),
    ],
    "tier": [("a1", "v == 'a1'"), ("not(x)", "v != 'x'"), ("ab, x", "v != 'a1'")],
    "tags": [
        ('contains "a"', "'a' in v"),
        ('not(contains "a")', "'a' not in v"),
        ('contains "x", contains "ab"', "'x' in v or 'ab' in v"),
    ],
    "clock": [
        ("[08:00..12:00)", "8 <= v.hour < 12"),
        ("< 8:00, >= 12:00", "not 8 <= v.hour < 12"),
        (">= 00:00", "True"),
    ],
    "wait": [(">= 1h30min", "v >= 1.5 * HOUR"), ("< 90min", "v < 1.5 * HOUR")],
}
OTHERS = {
    "a": [
        ("> b * 2 - 1", "v > b * 2 - 1"),
        ("<= b * 2 - 1", "v <= b * 2 - 1"),
        ("a % 2 == 0", "v % 2 == 0"),
        ("> m", "v > m", "m"),
        ("<= more", "v <= m + 1", "m"),
        ("< n + 1", "v < n + 1", "n"),
        ("length(tags)", "v == len(tags)"),
        ("> (6 // b if b > 0 else 0)", "v > (6 // b if b else 0)"),
    ],
    "d": [
        ("min(fees)", "bool(fees) and v == sorted(fees)[0]"),
        ("!= max(fees + [1])", "v != sorted([*fees, 1])[-1]"),
    ],
    "more": [("> 1", "m > 0", "m"), ("<= b", "m < b", "m")],
    "s": [
        ("u", "v == u"),
        ("tier", "v == tier"),
        ("contains tier", "tier in v"),
        ('upper(s) == "AB"', "v == 'ab'"),
        ('lower("A" + tier)', "v == 'a' + tier"),
        ('substring("xabb", 2, b)', "v == 'abb'[:b]"),
        ("substring(tier, a)", "v == tier[{-1: -1, 2: 1, 3: 2}.get(a, 0):]"),
        ('substring_before(tier, "b")', "v == ('a' if tier == 'ab' else '')"),
        ('substring_after("xab", s) + "b" == "bb"', "v == 'a'"),
    ],
    "u": [
        ('starts with "a"', "v is not None and v[:1] == 'a'"),
        ("not(ends with s)", "v is None or not v.endswith(s)"),
        ('s + "b"', "v == s + 'b'"),
    ],
    "tier": [('starts with "a"', "v != 'x'"), ("a1, s", "v in ('a1', s)")],
    "tags": [("[]", "not v"), ("contains s", "s in v"), ('["a", s]', "v == ('a', s)")],
    "sent": [
        (">= 2024-02-29T14:00+02:00", "v.replace(tzinfo=None) - v.utcoffset() >= NOON"),
        (
            "< 2024-02-29T11:00Z + wait",
            "v.replace(tzinfo=None) - v.utcoffset() < NOON - HOUR + wait",
        ),
    ],
    "clock": [("> start.time", "v > start.time()")],
    "start": [
        ("> 2024-02-29T12:00 - wait", "v + wait > NOON"),
        ("<= 2024-02-29T12:00", "v <= NOON"),
        ("start.weekday == 4", "v.strftime('%a') == 'Thu'"),
    ],
    "wait": [("> b * 1h", "v > b * HOUR"), ("< clock - 08:00", "v < since(clock, 8)")],
    "day": [
        ("start.date", "v == start.date()"),
        ("> start.date + 1d", "(v - start.date()).days > 1"),
    ],
}
# Results, which are decimals.
RESULTS = [
    ("1", "1"),
    ("0.5", "0.5"),
    ("d", "d"),
    ("a", "a"),
    ("d * 2 - b", "d * 2 - b"),
    ("a / 4", "a / 4"),
    ("m + 10", "m + 10", "m"),
    ("more", "m + 1", "m"),
    ("n", "n", "n"),
    ("n * 2 if n != null else -1", "-1 if n is None else n * 2"),
    ("round(d, 1)", "away(d * 10) / 10"),
    ("round(d)", "away(d)"),
    ("round_even(d, 1)", "round(Fraction(d), 1)"),
    ("floor(d) + ceiling(d, 1)", "math.floor(d) + Fraction(math.ceil(d * 10), 10)"),
    ("a ** 2 - 2 ** -b", "a * a - Fraction(1, 2**b)"),
    ("length(string(d) + string(a))", "len(f'{d}{a}')"),
    ("sum(fees + [d]) + sum([a, b])", "sum(fees) + d + a + b"),
    ('length([tier] + tags + ["z"])', "len(tags) + 2"),
    ("wait / 1h", "wait / HOUR"),
    ("length(s + tier)", "len(s) + len(tier)"),
    ("1 if tier == x else 2", "1 if tier == 'x' else 2"),
    ("1 if s in tags or b in [1, 3] else 0", "int(s in tags or b in (1, 3))"),
]
_HELPERS = {
    "away": lambda x: Fraction(int(abs(x) * 2 + 1) // 2 * (-1 if x < 0 else 1)),
    "since": lambda t, hour: timedelta(hours=t.hour - hour, minutes=t.minute),
    **{"math": math, "Fraction": Fraction, "HOUR": HOUR, "NOON": NOON},
}


def evaluate_oracle(python, case, column=None):
    return eval(python, {**_HELPERS, **case, "v": case.get(column)})


def make_random_table(rng, policy, exact=False, lines=()):
    cells = {
        name: EXACT.get(name, []) + ([] if exact else OTHERS.get(name, []))
        for name in {**EXACT, **OTHERS}
    }
    cells = {name: choices for name, choices in cells.items() if choices}
    columns = rng.sample(list(cells), rng.randint(1, 3))
    columns = list(dict.fromkeys(columns + rng.choice([[], ["a"], ["m", "n"]])))
    rules = []
    for _ in range(rng.randint(2, 3 if policy in ("unique", "any") else 6)):
        row = {
            column: rng.choice(cells[column])
            for column in columns
            if rng.random() < 0.7
        }
        guards = [
            column
            for column in "mn"
            if row.get(column, [""])[0]
            in ("not(null)", "> 0", "1, 2", "2", "not(null, 0)")
        ]
        row = {
            column: cell for column, cell in row.items() if set(cell[2:]) <= set(guards)
        }
        result = rng.choice(
            [candidate for candidate in RESULTS if set(candidate[2:]) <= set(guards)]
        )
        rules.append((row, result))
    default = rng.choice(
        [None, rng.choice([candidate for candidate in RESULTS if not candidate[2:]])]
    )
    lazy = {name for name in INPUTS if rng.random() < 0.2}
    body = [f"policy {policy}", *lines, LET, "output out: decimal"]
    body += [
        f"input {name}: {'lazy ' if name in lazy else ''}{type_name}"
        for name, (type_name, _) in INPUTS.items()
    ]
    body.append(f"| {' | '.join(columns)} | out |")
    for row, result in rules:
        body.append(
            f"| {' | '.join(row.get(column, '-')[0] for column in columns)} | {result[0]} |"
        )
    body += [f"default {default[0]}"] if default else []
    text = "table decide:\n" + "".join(f"    {line}\n" for line in body)
    return SimpleNamespace(text=text, rules=rules, default=default, lazy=lazy)


def find_matching_rules(table, case):
    """Return the numbers of the rules of `table` that match `case`."""
    return [
        number
        for number, (row, _) in enumerate(table.rules, 1)
        if all(
            evaluate_oracle(cell[1], case, column)
            for column, cell in sorted(row.items(), key=lambda pair: len(pair[1]))
        )
    ]
