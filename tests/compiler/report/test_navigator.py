"""Drives the page with the mouse, the keyboard and touch."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest
from playwright.sync_api import expect

import treewright
from benchmarks.navigator import make_large_model

SHIPPING = (Path(__file__).parents[3] / "examples/shipping.tw").read_text(
    encoding="utf-8"
)

SPEC = """
table ticket:
    \"\"\"What a visitor pays.\"\"\"
    policy first
    input age: int
    input member: bool
    output price: one of free, reduced, full

    | age  | member | price   | frequency |
    | < 6  | -      | free    | 6         |
    | -    | true   | reduced | 1         |
    | -    | -      | full    | 3         |

table door:
    input open: bool
    output action: one of enter, knock
    | open  | action |
    | true  | enter  |
    | false | knock  |
"""


def locate_cards(page, state=""):
    return page.locator(f".card{state} .text")


def test_a_leaf_shows_its_rule_row_and_code(open_spec):
    page = open_spec(SPEC)
    locate_cards(page).get_by_text("reduced").click()
    rule = re.compile(r"if ?age >= 6\s*and ?member is true\s*then ?reduced")
    expect(page.locator("#rule")).to_have_text(rule)
    expect(page.locator("#node-summary")).to_have_text(
        "rule 2 · reached in 10% of cases"
    )
    expect(page.locator("#rows .highlighted td")).to_have_text(
        ["-", "true", "reduced", "1"]
    )
    expect(page.locator("#code .highlighted").last).to_contain_text('return "reduced"')
    expect(page.locator("#chart .compiled th")).to_contain_text("profiled optimum")


def test_typing_highlights_the_path_and_clear_resets_it(open_spec):
    page = open_spec(SPEC)
    form = page.locator("#inputs")
    form.get_by_label("age").fill("30")
    expect(locate_cards(page, ".on-path")).to_have_text(["age", "member"])
    form.get_by_label("member").select_option(label="false")
    expect(locate_cards(page, ".on-path")).to_have_text(["age", "member", "full"])
    page.get_by_role("button", name="Clear").click()
    expect(locate_cards(page, ".on-path")).to_have_count(0)
    page.get_by_role("button", name="door").click()
    expect(locate_cards(page)).to_have_text(["open", "knock", "enter"])


def test_the_keyboard_walks_folds_and_searches(open_spec):
    page = open_spec(SPEC)
    selected = locate_cards(page, "[aria-selected=true]")
    page.get_by_role("tree").focus()
    for key, text in [("ArrowRight", "free"), ("ArrowDown", "member")]:
        page.keyboard.press(key)
        expect(selected).to_have_text(text)
    page.keyboard.press("Enter")
    expect(locate_cards(page)).to_have_count(3)
    page.keyboard.press("/")
    page.keyboard.type("REDUC")
    expect(selected).to_have_text("reduced")
    expect(page.locator("#matches")).to_have_text("1 of 1")
    page.keyboard.press("Escape")
    page.keyboard.press("ArrowLeft")
    expect(selected).to_have_text("member")


def test_the_mouse_pans_zooms_and_folds(open_spec):
    page = open_spec(SPEC)
    root = page.locator("#node-0")

    def get_root_box():
        page.evaluate("new Promise(requestAnimationFrame)")
        return root.bounding_box()

    before = get_root_box()
    page.mouse.move(60, 150)
    page.mouse.down()
    page.mouse.move(100, 180)
    page.mouse.up()
    moved = get_root_box()
    assert (moved["x"] - before["x"], moved["y"] - before["y"]) == pytest.approx(
        (40, 30), abs=1
    )
    page.get_by_role("button", name="Zoom in").click()
    assert get_root_box()["width"] == pytest.approx(1.5 * before["width"], abs=1)
    root.locator(".toggle").click()
    expect(locate_cards(page)).to_have_text(["age"])


def test_a_narrow_screen_never_scrolls_sideways(open_spec):
    page = open_spec(SPEC, width=340, height=640)
    locate_cards(page).get_by_text("reduced").click()
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    assert page.locator("#tree").bounding_box()["width"] > 300


def fill_inputs(page, **values):
    for name, value in values.items():
        control = page.locator("#inputs").get_by_label(name, exact=True)
        if isinstance(value, bool):
            control.select_option(label=str(value).lower())
        else:
            control.fill(str(value))


def is_in_view(page, card):
    page.evaluate("new Promise(requestAnimationFrame)")
    inner, outer = card.bounding_box(), page.locator("#tree").bounding_box()
    return all(
        outer[start] <= inner[start]
        and inner[start] + inner[size] <= outer[start] + outer[size]
        for start, size in [("x", "width"), ("y", "height")]
    )


def test_the_result_names_its_rule_and_search_finds_it(open_spec):
    page = open_spec(SHIPPING)
    page.get_by_role("button", name="postage").click()
    fill_inputs(page, country="BE", kilograms=1.2, basket=35, member=False)
    expect(page.locator("#outcome")).to_contain_text("post, 8.50by rule 5,")
    page.get_by_role("searchbox").fill("rule 5")
    expect(page.locator("#matches")).to_have_text("1 of 2")
    expect(locate_cards(page, "[aria-selected=true]")).to_have_text("post, 8.50")


def test_search_finds_a_rule_by_number_name_or_comment(open_spec):
    rows = "".join(f"    | r{n}_x | {n} | {n} |  # note {n}.\n" for n in range(1, 13))
    page = open_spec(
        "table pick:\n    input n: int\n    output out: int\n"
        f"    | rule | n | out |\n{rows}    default 0\n"
    )
    for query, expected_text in [("Rule 1", "1"), ("r7-x", "7"), ("note 12", "12")]:
        page.get_by_role("searchbox").fill(query)
        expect(page.locator("#matches")).to_have_text("1 of 1")
        expect(locate_cards(page, "[aria-selected=true]")).to_have_text(expected_text)
    fill_inputs(page, n=3)
    expect(page.locator("#outcome")).to_contain_text("by rule 3 (r3_x: note 3.)")


def test_only_the_matching_rules_are_highlighted(open_spec):
    page = open_spec(SHIPPING)
    page.get_by_role("button", name="surcharge").click()
    page.get_by_label("delivery is null").check()
    fill_inputs(page, length=100, width=40, fragile=True)
    expect(page.locator("#outcome")).to_contain_text("8.50by rule 1 and rule 2,")
    expect(locate_cards(page, ".on-path")).to_contain_text(
        ["rule 1", "rule 2", "collected"]
    )
    expect(locate_cards(page, ".on-path")).to_have_count(3)
    expect(page.locator("#rows .highlighted td:last-child")).to_have_text(
        ["6.00", "2.50"]
    )


def test_an_unknown_string_gets_suggestions(open_spec):
    page = open_spec(SHIPPING)
    page.get_by_role("button", name="postage").click()
    known_values = ["BE", "DE", "FR", "LU", "NL"]  # those of the table that it calls
    assert page.locator("datalist option").all_text_contents() == known_values
    suggestions = page.locator(".suggestions button:visible")
    fill_inputs(page, country="Belgium", kilograms=1.2, basket=35, member=False)
    expect(suggestions).to_have_text(known_values)
    for misspelling in ["be", "BE ", '"BE"']:
        fill_inputs(page, country=misspelling)
        expect(suggestions).to_have_text(["BE"])
        expect(page.locator("#outcome .error")).to_contain_text("No rule names country")
    suggestions.click()
    expect(page.locator("#outcome strong")).to_have_text("post, 8.50")
    expect(page.locator(".suggestions:visible, #outcome .error")).to_have_count(0)


def test_the_address_keeps_the_table_and_every_case(open_spec):
    page = open_spec(SHIPPING)
    page.get_by_role("button", name="postage").click()
    fill_inputs(page, country="a&b=#% é", kilograms=1.2, basket=35, member=False)
    page.get_by_role("button", name="surcharge").click()
    page.get_by_label("delivery is null").check()
    fill_inputs(page, length=1, width=1, fragile=True)
    page.wait_for_url(re.compile("#surcharge.*fragile=true"))
    page.reload()
    expect(page.locator("#outcome strong")).to_have_text("2.50")
    page.get_by_role("button", name="Clear").click()
    page.get_by_role("button", name="postage").click()
    expect(page.get_by_label("country")).to_have_value("a&b=#% é")
    expect(page.locator("#outcome strong")).to_have_text("courier, 27.50")
    expect(page).to_have_url(re.compile("#postage(&postage[^&]*){4}$"))
    page.evaluate("location.hash = 'zone&zone.country=NL'")
    expect(page.locator("#outcome strong")).to_have_text("home")
    page.evaluate("location.hash = 'postage&postage.member=maybe&gone.x=1'")
    expect(page.locator("#outcome")).to_have_text("The next test needs kilograms.")


RULE_SCAN = """
table pick:
    policy first
    method rules
    input a, b, c: bool
    input n: int
    output out: one of p, q, r, s, t, u
    | a    | b    | c    | n    | out |
    | true | true | true | -    | p   |
    | true | true | -    | -    | q   |
    | -    | -    | -    | > 10 | r   |
    | -    | -    | -    | > 5  | s   |
    | true | -    | -    | -    | t   |
    default u
"""


def test_a_path_omits_implied_steps(open_spec):
    page = open_spec(RULE_SCAN)
    page.get_by_role("button", name="Unfold all").click()
    for leaf, steps in {
        "q": ["not (a is true and b is true and c is true)", "a is true and b is true"],
        "s": ["not (a is true and b is true)", "n <= 10", "n > 5"],
        "u": ["n <= 5", "a is false"],
    }.items():
        locate_cards(page, ".leaf").get_by_text(leaf).click()
        expect(page.locator("#rule li > :last-child")).to_have_text([*steps, leaf])


@pytest.fixture
def census_page(tmp_path):
    """Save a model with one rare branch at the root and a large subtree on the other."""
    rows = [
        {"capital-gain": gain, "job": job, "age": age}
        | {"y": str(age > 6 if gain > 23 else (age + gain // 3 + n) // 5 % 2 == 0)}
        for n, job in enumerate(
            ["unknown", *(f"a long job title {n}" for n in "abcde")]
        )
        for gain in range(25)
        for age in range(10)
    ]
    rows += [
        {
            "capital-gain": 99,
            "job": "unknown",
            "age": n % 10,
            "y": f"rare {n % 10 // 3}",
        }
        for n in range(90)
    ]
    model = treewright.train(pl.DataFrame(rows), target="y")
    model.save(tmp_path / "census.html")
    return tmp_path / "census.html"


def test_a_match_stays_in_view_while_zooming(open_page, census_page):
    page = open_page(census_page)
    page.get_by_role("searchbox").fill("capital_gain")
    for _ in range(9):
        page.get_by_role("button", name="Next match").click()
    page.get_by_role("button", name="Previous match").click()
    expect(page.locator("#matches")).to_have_text(re.compile("^9 of"))
    for button in ["Zoom in"] * 3 + ["Zoom out"] * 2:
        page.get_by_role("button", name=button).click()
        assert is_in_view(page, page.locator(".card[aria-selected=true]"))


def test_a_category_called_unknown_is_not_a_blank(open_page, census_page):
    page = open_page(census_page)
    job, outcome = page.get_by_label("job", exact=True), page.locator("#outcome")
    assert job.locator("option").all_text_contents().count("unknown") == 1
    fill_inputs(page, **{"capital-gain": 3, "age": 2})
    expect(outcome).to_contain_text("give job")
    job.select_option(label="unknown")
    expect(outcome).not_to_contain_text("give")
    fill_inputs(page, age="?")
    expect(outcome).to_contain_text("give age")


def test_a_phone_gets_large_controls_and_the_most_probable_branch(
    open_page, census_page
):
    page = open_page(census_page, width=390, height=700, has_touch=True)
    rare, likely = (page.locator(f"#node-{n}") for n in (2, 1))
    expect(rare).to_contain_text(re.compile(r"\b\d\.\d%"))
    expect(likely).to_have_attribute("aria-expanded", "true")
    assert is_in_view(page, likely)
    for control in page.locator("button:visible, input, select, .toggle").all():
        box = control.bounding_box()
        assert min(box["width"], box["height"]) >= 44, control
    likely.locator(".toggle").tap()
    expect(likely).to_have_attribute("aria-expanded", "false")


def test_users_text_stays_text(open_spec):
    texts = [
        "</script><script>alert(1)</script>",
        "<img src=x> <!-- $title",
        '"\\\u2028',
    ]
    choices = [json.dumps(text) for text in texts]
    rows = "".join(f"    | {choice} | {choice} |\n" for choice in choices)
    page = open_spec(f"""
table echo:
    \"\"\"{texts[0]}\"\"\"
    input said: one of {", ".join(choices)}
    output heard: string
    | said | heard |
{rows}""")
    expect(page.locator("#description")).to_have_text(texts[0])
    assert page.locator("option").all_text_contents()[1:] == texts
    page.locator("select").select_option(index=2)
    expect(page.locator("#outcome strong")).to_have_text(choices[1])
    expect(page.locator("img, script")).to_have_count(2)


def test_a_large_tree_has_elements_only_for_the_viewport(open_page, tmp_path):
    model = make_large_model(10_000)
    assert model.nodes >= 10_000
    model.save(tmp_path / "large.html")
    page = open_page(tmp_path / "large.html")
    page.get_by_role("button", name="Unfold all").click()
    expect(locate_cards(page)).to_have_count(1)
    page.locator("#tree").click()
    expect(locate_cards(page).nth(5)).to_be_attached()
    assert locate_cards(page).count() < 100
    expect(page.locator(".card.folded")).to_have_count(0)
    expect(page.locator("#distribution .bar").first).to_be_visible()


def test_a_tree_too_large_to_unfold_draws_each_subtree_once(open_spec):
    names = [[f"p{y}{x}" for x in range(5)] for y in range(4)]
    drawing = "\n        ".join(" ".join(row) for row in names)
    page = open_spec(f"""
filter most:
    mask:
        {drawing}
    center p22
    let total = {" + ".join(name for row in names for name in row)}
    | total | result |
    | > 10  | 1      |
    default 0
""")
    for count, pixel in enumerate(page.locator(".pixel").all()[:11], 1):
        pixel.click()
        expect(page.locator("#outcome strong")).to_have_text(
            f"result {int(count > 10)}"
        )


def test_a_model_shows_itself_in_a_notebook(open_page, tmp_path):
    labels = ['"></iframe><img src=x>', "</script>&amp;"]
    model = treewright.train(
        pl.DataFrame({"<b>": [1, 1, 2, 2], "y": sorted(labels * 2)}), target="y"
    )
    cell = tmp_path / "notebook.html"
    cell.write_text(f'<meta charset="utf-8">{model._repr_html_()}', encoding="utf-8")
    frame = open_page(cell).frame_locator("iframe")
    expect(locate_cards(frame)).to_have_text(["<b>", *labels])
    model.save(tmp_path / "tree.svg")
    text_elements = ElementTree.parse(tmp_path / "tree.svg").iterfind(".//{*}text")
    assert {"<b>", *labels} <= {element.text for element in text_elements}


def test_a_model_that_is_one_leaf(open_page, tmp_path):
    model = treewright.train(pl.DataFrame({"x": [1, 2], "y": ["same"] * 2}), target="y")
    model.save(tmp_path / "leaf.html")
    page = open_page(tmp_path / "leaf.html")
    expect(locate_cards(page, ".leaf")).to_have_text(["same"])
    expect(page.locator("#form-panel")).to_be_hidden()


def test_a_model_with_a_registered_type(open_page, tmp_path):
    treewright.register_type("roman", str, key=["I", "V", "X", "L", "C"].index)
    rows = "".join(f"{n},{'big' if n in 'LC' else 'small'}\n" for n in "IVXLC" * 3)
    (tmp_path / "rows.csv").write_text(f"numeral,size\n{rows}")
    (tmp_path / "rows.names").write_text(
        "numeral,roman,continuous\nsize,string,class\n"
    )
    treewright.train(tmp_path / "rows.csv", tmp_path / "rows.names").save(
        tmp_path / "r.html"
    )
    page = open_page(tmp_path / "r.html")
    for choice, size in [("up to X", "small"), ("above X", "big")]:
        page.locator("select").select_option(label=choice)
        expect(page.locator("#outcome strong")).to_have_text(size)
    expect(page.locator("#code")).to_be_hidden()


def test_an_svg_above_the_node_limit_is_rejected(tmp_path):
    with pytest.raises(treewright.TreewrightError, match="at most 5,000 nodes"):
        make_large_model(5_001).save(tmp_path / "large.svg")
    assert not list(tmp_path.iterdir())


def test_a_small_tree_gives_its_own_class_and_probability(open_spec, tmp_path):
    rows = "".join(f"{x},{'ab'[x > 39 and x % 4 == 0]}\n" for x in range(100))
    (tmp_path / "rows.csv").write_text(f"x,y\n{rows * 9}")
    page = open_spec("""
classifier risk:
    data "rows.csv"
    max_leaves 2
    mistake b as a cost 9
    lazy x cost 5

table lend:
    input x: int
    let verdict = risk(x)
    output yes: bool
    | verdict | yes   |
    | a       | true  |
    | b       | false |
""")
    model = treewright.train(tmp_path / "rows.csv", max_leaves=2, costs={("b", "a"): 9})
    probability = model.predict_proba([{"x": 80}]).item(0, 1)
    assert repr(probability) in page.content()
    outcome, form = page.locator("#outcome"), page.locator("#inputs")
    for text in ("80", ""):
        form.get_by_label("x").fill(text)
        expect(outcome.locator("strong")).to_have_text("b")
        expect(outcome).to_contain_text(f"probability {probability:.0%}")
    page.get_by_role("button", name="lend").click()
    form.get_by_label("verdict").select_option(label="a")
    expect(outcome.locator("strong")).to_have_text("true")


def test_search_selects_an_exact_name_first(open_spec):
    rows = "".join(
        f"    | FEE_{number} | {index} | {index} |\n"
        for index, number in enumerate([100, 101, 10, 102, 103])
    )
    page = open_spec(
        "table pick:\n    input n: int in [0..4]\n    output out: int\n"
        f"    | rule | n | out |\n{rows}"
    )
    page.get_by_role("searchbox").fill("fee-10")
    expect(page.locator("#matches")).to_have_text("1 of 5")
    expect(locate_cards(page, "[aria-selected=true]")).to_have_text("2")


def test_zooming_on_a_phone_keeps_the_selected_card_in_view(open_spec):
    page = open_spec(
        SPEC.replace("age", "age_of_the_visitor_on_arrival"),
        width=390,
        height=700,
        has_touch=True,
    )
    for _ in range(4):
        page.get_by_role("button", name="Zoom in").tap()
        assert is_in_view(page, page.locator(".card[aria-selected=true]"))


def test_typing_on_a_phone_keeps_the_outcome_in_view(open_spec):
    names = [f"x{index}" for index in range(16)]
    spec = f"table pick:\n    input {', '.join(names)}: int\n    output out: int\n    default x0\n"
    page = open_spec(spec, width=390, height=400, has_touch=True)
    for name in ["x0", "x3", "x15"]:
        control = page.get_by_label(name, exact=True)
        control.tap()
        page.keyboard.type("7")
        expect(page.locator("#outcome")).to_have_text("7")
        expect(page.locator("#outcome")).to_be_in_viewport(ratio=1)
        expect(control).to_be_in_viewport(ratio=1)
        box = control.bounding_box()
        assert box["y"] + box["height"] <= page.locator("#outcome").bounding_box()["y"]
