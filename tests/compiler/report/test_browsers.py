"""The page in Firefox, and under axe's accessibility rules."""

from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from marionette_driver import By, Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from benchmarks.navigator import make_large_model

SHIPPING = (Path(__file__).parents[3] / "examples/shipping.tw").read_text(
    encoding="utf-8"
)
FILTER = """
filter lone:
    mask:
        a x b
    center x
    | a | x | b | result |
    | 0 | 1 | 0 | 1      |
    default 0
"""


@pytest.fixture(scope="module")
def firefox(find_executable, tmp_path_factory):
    """Start Firefox with Marionette, because Playwright drives only its own build."""
    directory = str(tmp_path_factory.mktemp("firefox"))
    driver = Marionette(
        app="fxdesktop",
        bin=find_executable("firefox-esr", "firefox"),
        port=0,
        headless=True,
        workspace=directory,
        gecko_log=directory,
    )
    try:
        driver.start_session()
        driver.set_window_rect(width=1400, height=900)
        yield driver
    finally:
        driver.cleanup()


def find_element(firefox, selector):
    return firefox.find_element(By.CSS_SELECTOR, selector)


def wait_for_text(firefox, selector, text):
    def has_text(_):
        script = "return document.querySelector(arguments[0])?.textContent ?? ''"
        return text in firefox.execute_script(script, [selector])

    Wait(firefox, timeout=20).until(
        has_text, message=f"{selector} does not show {text!r}"
    )


def test_firefox_follows_a_case_and_keeps_it(firefox, write_page):
    firefox.navigate(f"{write_page(SHIPPING).as_uri()}#postage")
    for index, text in enumerate(["be", "1.2", "35", "false"]):
        find_element(firefox, f"#input-{index}").send_keys(text)
    find_element(firefox, ".suggestions button").click()
    wait_for_text(firefox, "#outcome", "post, 8.50by rule 5")
    wait_for_text(firefox, ".card.leaf.on-path", "post, 8.50")
    wait_for_text(firefox, "#rule", "distance is near")
    Wait(firefox, timeout=20).until(lambda _: "country=BE" in firefox.get_url())
    firefox.refresh()
    wait_for_text(firefox, "#outcome", "post, 8.50by rule 5")
    case = ["length=100", "width=40", "fragile=true", "delivery=2030-12-24"]
    address = "&surcharge.".join(["#surcharge", *case])
    firefox.execute_script("location.hash = arguments[0]", [address])
    wait_for_text(firefox, "#outcome strong", "13.45")


def test_firefox_draws_walks_and_searches_a_model(firefox, tmp_path):
    make_large_model(200).save(tmp_path / "model.html")
    firefox.navigate((tmp_path / "model.html").as_uri())
    wait_for_text(firefox, "#node-0", "x")
    is_painted_script = """const { width, height } = arguments[0];
    return arguments[0].getContext("2d").getImageData(0, 0, width, height).data.some(Boolean)"""
    assert firefox.execute_script(
        is_painted_script, [find_element(firefox, "canvas")], sandbox=None
    )
    find_element(firefox, "#tree").send_keys(Keys.ARROW_RIGHT)
    wait_for_text(firefox, "#node-1[aria-selected=true]", "<=")
    find_element(firefox, "#search").send_keys("middle", Keys.ENTER)
    wait_for_text(firefox, "#matches", "2 of")
    wait_for_text(firefox, ".card.match[aria-selected=true]", "middle")
    find_element(firefox, "#input-0").send_keys("0.5")
    wait_for_text(firefox, "#outcome", "with probability")


@pytest.mark.parametrize(
    "screen",
    [{"color_scheme": "light"}, {"color_scheme": "dark", "width": 390, "height": 700}],
    ids=["desktop", "phone"],
)
def test_axe_finds_nothing(open_page, write_page, tmp_path, screen):
    def check_accessibility(page, address):
        page.evaluate("address => { location.hash = address }", address)
        page.locator(".card.on-path, #outcome.error").first.wait_for()
        results = Axe().run(page)
        assert not results.violations_count, results.generate_report()

    shipping = write_page(SHIPPING)
    case = ["country=be", "kilograms=1", "basket=x"]
    check_accessibility(
        open_page(shipping, **screen), "&postage.".join(["postage", *case])
    )
    case = ["length=100", "width=40", "fragile=false", "delivery:null="]
    check_accessibility(
        open_page(shipping, **screen), "&surcharge.".join(["surcharge", *case])
    )
    check_accessibility(open_page(write_page(FILTER), **screen), "lone&lone.x=1")
    make_large_model(20).save(tmp_path / "model.html")
    check_accessibility(
        open_page(tmp_path / "model.html", **screen), "model&model.x0=0.5"
    )
