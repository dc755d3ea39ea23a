"""Structures as records, and totals over lists, against Python's reading of FEEL."""

import datetime
import inspect
import random
import re
from decimal import Decimal
from types import SimpleNamespace

import pytest

from tests.compiler.importers.dmn.dmn_text import (
    make_context,
    make_data,
    make_formula,
    make_item,
    make_knowledge,
    make_table,
    write_model,
)
from tests.compiler.importers.feel.test_feel import evaluate_and, evaluate_or, negate
from tests.helpers import load_spec_module
from treewright.compiler.importers.importing import import_file

BAND_RULES = [["< 3", '"low"'], ["[3..6]", '"high"']]
DECLARATIONS = [
    make_item("tNumbers", "number", is_list=True),
    make_item("tAddress", {"city": "string"}),
    make_item(
        "tPerson",
        {"age": "number", "member": "boolean", "home": "tAddress", "fees": "tNumbers"},
    ),
    make_item("tPeople", "tPerson", is_list=True),
    make_item("tAged", {"age": "number"}),
    make_item("tNamed", {"name": "string"}),
    make_item("tNode", {"size": "number", "next": "tNode"}),
    make_data("people", "tPeople"),
    make_data("owner", "tPerson"),
    make_data("node", "tNode"),
    make_data("limit", "number"),
    make_data("age", "number"),  # in a filter, the item's component hides it
    make_knowledge(
        "band", {"n": "number"}, make_table({"n": "number"}, {"": "string"}, BAND_RULES)
    ),
    make_knowledge("twice", {"p": "tPerson"}, "p.age * 2"),
    make_knowledge("age of", {"p": "tAged"}, "p.age"),
    make_knowledge("name of", {"p": "tNamed"}, "p.name"),
]


def import_text(directory, *elements, **options):
    result = import_file(write_model(directory / "model.dmn", *elements), **options)
    assert not [d.message for d in result.diagnostics if d.severity == "error"]
    return result.text


def is_greater(a, b):
    return None if None in (a, b) else a > b


def apply_total(function, values):
    values = list(values)
    return function(values) if values and None not in values else None


def get_band(n):
    return None if n is None or n > 6 else "low" if n < 3 else "high"


def get_city(person):
    return person and person.home and person.home.city


def list_older(people, limit):
    return [p for p in people if is_greater(p.age, limit)]


def get_first(values):
    return next(iter(values), None)


# Each takes a list that is not null, and `limit`. A null list gives null.
TOTALS = {
    "count(people)": lambda ps, n: len(ps),
    "count(people[age > limit])": lambda ps, n: len(list_older(ps, n)),
    "count(people[item.member][age = limit])": lambda ps, n: sum(
        p.member is True and p.age == n for p in ps
    ),
    "count(people[member])": lambda ps, n: sum(p.member is True for p in ps),
    "count(people[not(member or age > 2)])": lambda ps, n: sum(
        evaluate_or([p.member, is_greater(p.age, 2)]) is False for p in ps
    ),
    'count(people[home.city = "a"])': lambda ps, n: sum(get_city(p) == "a" for p in ps),
    'count(people[band(age) = "low"])': lambda ps, n: sum(
        get_band(p.age) == "low" for p in ps
    ),
    "count(people[twice(item) > limit])": lambda ps, n: sum(
        bool(is_greater(p.age and p.age * 2, n)) for p in ps
    ),
    "count(people[sum(fees) > 2])": lambda ps, n: sum(
        sum(p.fees or ()) > 2 for p in ps
    ),
    "count(people[some f in fees satisfies f = age])": lambda ps, n: sum(
        p.age in (p.fees or ()) for p in ps
    ),
    "sum(people.age)": lambda ps, n: apply_total(sum, (p.age for p in ps)),
    "sum(people[age > limit].age)": lambda ps, n: apply_total(
        sum, (p.age for p in list_older(ps, n))
    ),
    "sum(for p in people return if p.member then p.age else 0)": lambda ps, n: (
        apply_total(sum, (p.age if p.member else 0 for p in ps))
    ),
    "sum(for p in people return twice(p))": lambda ps, n: apply_total(
        sum, (p.age and p.age * 2 for p in ps)
    ),
    "mean(people.age[item != null])": lambda ps, n: apply_total(
        lambda ages: pytest.approx(Decimal(sum(ages)) / len(ages)),
        (p.age for p in ps if p.age is not None),
    ),
    "min(people.age)": lambda ps, n: apply_total(min, (p.age for p in ps)),
    "max(for p in people return max(p.fees))": lambda ps, n: apply_total(
        max, (apply_total(max, p.fees or ()) for p in ps)
    ),
    "all(people.member)": lambda ps, n: evaluate_and(p.member for p in ps),
    "any(people.member)": lambda ps, n: evaluate_or(p.member for p in ps),
    "some p in people satisfies p.age > limit": lambda ps, n: evaluate_or(
        is_greater(p.age, n) for p in ps
    ),
    "every p in people satisfies p.age = limit": lambda ps, n: all(
        p.age == n for p in ps
    ),
    "every p in people, q in people satisfies p.age = q.age": lambda ps, n: (
        len({p.age for p in ps}) < 2
    ),
    "not(every p in people satisfies p.member and twice(p) > 4)": lambda ps, n: (
        negate(evaluate_and(t for p in ps for t in (p.member, is_greater(p.age, 2))))
    ),
    "list contains(people.age, limit)": lambda ps, n: n in [p.age for p in ps],
    "people[age > limit][1].home.city": lambda ps, n: get_city(
        get_first(list_older(ps, n))
    ),
    "list contains(people.age, min(people.age))": lambda ps, n: bool(ps),
    "{oldest: max(people.age), n: oldest * 0 + count(people[age = oldest])}.n": (
        lambda ps, n: apply_total(lambda a: a.count(max(a)), (p.age for p in ps))
    ),
    "people.age[1]": lambda ps, n: get_first(p.age for p in ps),
    "(for p in people return band(p.age))[1]": lambda ps, n: get_first(
        get_band(p.age) for p in ps
    ),
}
# Each takes `owner` and `limit`.
FORMULAS = {
    "owner != null and owner.age > limit": lambda o, n: bool(o)
    and is_greater(o.age, n),
    'if owner.home = null then "?" else owner.home.city': lambda o, n: (
        get_city(o) if o and o.home else "?"
    ),
    "age of(owner)": lambda o, n: o and o.age,
    "age of({age: limit})": lambda o, n: n,
    "(if limit > 2 then owner else null).age": lambda o, n: (
        o and o.age if is_greater(n, 2) else None
    ),
    "if limit > 2 then {a: 1, b: owner.age} else null": lambda o, n: (
        (1, o and o.age) if is_greater(n, 2) else None
    ),
    "[{k: 1, v: 10}, {k: 3, v: 30}, {k: 3, v: 0}][k = limit][1]": lambda o, n: (
        {1: (1, 10), 3: (3, 30)}.get(n)
    ),
    "count([1, 2, 3][item > limit])": lambda o, n: 0 if n is None else max(3 - n, 0),
    "all(owner.member, limit > 2)": lambda o, n: evaluate_and(
        [o and o.member, is_greater(n, 2)]
    ),
    "every x in [1, 3] satisfies x > limit": lambda o, n: is_greater(1, n),
    "any(for e in get entries({a: owner.member, b: false}) return e.value)": (
        lambda o, n: o and o.member
    ),
}


def make_person(rng):
    return SimpleNamespace(
        age=rng.choice([None, 0, 1, 3, 3, 7]),
        member=rng.choice([None, True, True, False]),
        home=rng.choice([None, *(SimpleNamespace(city=c) for c in (None, "a", "b"))]),
        fees=rng.choice([None, [], [1], [3, 7]]),
    )


def call_with(function, **inputs):
    return function(*map(inputs.get, inspect.signature(function).parameters))


def test_totals_and_paths_give_feels_answers(tmp_path):
    names = {text: f"f{index}" for index, text in enumerate(TOTALS | FORMULAS)}
    formulas = (make_formula(name, text) for text, name in names.items())
    spec = import_text(tmp_path, *DECLARATIONS, *formulas)
    assert not re.findall("# Left out.*", spec)
    module, rng = load_spec_module(spec), random.Random(0)
    for _ in range(300):
        people = [make_person(rng) for _ in range(rng.randrange(4))]
        owner = rng.choice([None, make_person(rng), make_person(rng)])
        limit = rng.choice([None, 0, 1, 3, 4])
        for text, evaluate in TOTALS.items():
            function = getattr(module, names[text])
            actual = call_with(function, people=people, limit=limit)
            assert actual == evaluate(people, limit), (text, people, limit)
            assert call_with(function, people=None, limit=limit) is None, text
        for text, evaluate in FORMULAS.items():
            actual = call_with(getattr(module, names[text]), owner=owner, limit=limit)
            assert actual == evaluate(owner, limit), (text, owner, limit)


def test_a_simple_filter_is_written_inside_its_total(tmp_path):
    formula = make_formula("Adults", "count(people[age >= 18])")
    assert " ".join(import_text(tmp_path, *DECLARATIONS, formula).split()).endswith(
        "default count(item for item in people if item.age != null and item.age >= 18) "
        "if people != null else null"
    )


def test_a_table_tests_a_record_and_totals_of_the_context_around_it(tmp_path):
    inputs = {"owner": "tPerson", "count(Older)": "number"}
    rules = [["null", "-", "0"], ["not(null)", "> 0", "max(Older.age)"]]
    entries = {
        "Older": "people[age > owner.age]",
        "Oldest": make_table(inputs, {"": "number"}, rules),
    }
    formula = make_formula("f", make_context(entries, "Oldest + 1"))
    f = load_spec_module(import_text(tmp_path, *DECLARATIONS, formula)).f
    young, old = (
        SimpleNamespace(age=n, member=None, home=None, fees=None) for n in (1, 9)
    )
    results = [f(owner=owner, people=[young, old]) for owner in (None, young, old)]
    assert results == [1, 10, None]


def test_undeclared_structures_are_inferred_across_decisions(tmp_path, caplog):
    guard = 'if order != null and order.buyer != null then order.buyer.tier else "none"'
    table = make_table({guard: "string"}, {"": "number"}, [['"gold"', "1"]])
    flags = 'order.paidOn != null and list contains(order.tags, "gift")'
    elements = [
        make_formula("Rank", table),
        make_formula("Broken", 'order.note + replace("a", "b", "c")'),
        make_formula("Wrap", flags),
    ]
    import_text(tmp_path, *elements)
    assert "`order.paidOn` is only tested against null" in caplog.text
    spec = import_text(tmp_path, *elements, types={"order_paid_on": "date"})
    assert (
        "record Order:\n"
        "    buyer: optional Buyer\n"
        "    paid_on: optional date\n"
        "    tags: optional list of string\n\n"
    ) in spec
    module = load_spec_module(spec)
    buyer = SimpleNamespace(tier="gold")
    order = SimpleNamespace(buyer=buyer, paid_on=datetime.date.min, tags=["gift"])
    assert [module.rank(order), module.rank(None)] == [1, None]
    assert [module.wrap(order), module.wrap(None)] == [True, False]


def test_a_list_of_structures_inside_a_result_gets_a_function(tmp_path, caplog):
    offer = (
        '{price: limit, tags: ["a"], steps: [{day: 1, fee: limit}, {day: 2, fee: 0}]}'
    )
    spec = import_text(
        tmp_path,
        make_data("limit", "number"),
        make_formula("Offer", offer),
        make_formula("Fees", "sum(Offer.steps.fee) + Offer.price", ["Offer"]),
    )
    module = load_spec_module(spec)
    assert module.offer(5) == (5, ("a",))
    assert module.offer_steps(5) == ((1, 5), (2, 0))
    assert module.fees(5) == 10
    assert "`steps` is a list of structures, so `offer_steps` returns it" in caplog.text


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("people[age > 1]", "a list of unknown length, which is used whole"),
        ("people", "it gives a list of structures from an input"),
        ("people[2].age", "takes only the index 1"),
        ("people[limit].age", "index must be an integer literal"),
        ("owner = people[1]", "a structure can be compared only with null"),
        ("owner.height", "the type `tPerson` has no component `height`"),
        ("name of(owner)", "`p` is not of its declared type, `tNamed`"),
        ("node.next.size", "the type `tNode` contains itself"),
        ("count(get entries(owner))", "the keys of an input are not known"),
        ("if order.total > 1 then order else null", "`order` is used whole"),
        ("all()", "is called with no argument"),
        ("age of([[owner]])", "`p` is not of its declared type, `tAged`"),
        ("sum(people.member)", "only numbers, dates and times"),
    ],
)
def test_an_unsupported_structure_error_names_its_cause(
    tmp_path, caplog, expression, cause
):
    import_text(tmp_path, *DECLARATIONS, make_formula("f", expression))
    assert cause in caplog.text
