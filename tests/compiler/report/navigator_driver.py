"""Evaluates tables with the navigator's script, by filling in its form in Chromium."""

import json
from datetime import timedelta
from typing import NamedTuple

from treewright.compiler.ir.types import format_duration
from treewright.compiler.pipeline import compile_spec
from treewright.compiler.report.comparison import build_report
from treewright.compiler.report.page import render_spec_page

# Layout takes most of a case's time, so the page is hidden until the last case.
_SUBMIT_CASES = """cases => cases.map((texts, index) => {
  document.body.style.display = index < cases.length - 1 ? "none" : "";
  const form = document.getElementById("inputs");
  const fillControls = (parent, texts) => {
    for (const label of parent.querySelectorAll(":scope > label")) {
      const input = label.control;
      const text = texts[label.firstChild.data];
      const nullCheckbox = input.parentElement.querySelector("[type=checkbox]");
      if (nullCheckbox) nullCheckbox.checked = text === null;
      if (input.type === "button") fillItems(input, Array.isArray(text) ? text : []);
      else if (!input.options) input.value = text ?? "";
      else input.selectedIndex = [...input.options].findIndex((option) => option.text === (text ?? "(null)"));
    }
  };
  const fillItems = (addButton, items) => {
    const groups = addButton.parentElement.nextElementSibling.children;
    while (groups.length > items.length) groups[0].lastElementChild.click();
    while (groups.length < items.length) addButton.click();
    items.forEach((item, itemIndex) => fillControls(groups[itemIndex], item));
  };
  fillControls(form, texts);
  form.dispatchEvent(new Event("input"));
  const getText = (selector) => document.querySelector(selector)?.textContent ?? null;
  return {
    result: getText("#outcome strong"),
    message: getText("#outcome"),
    code_heading: getText("#code-heading"),
    steps: [...document.querySelectorAll("#rule li > :last-child")].map((step) => step.textContent),
  };
})"""


class Outcome(NamedTuple):
    result: str | None  # as the page prints it; None if evaluation stopped
    message: str  # the whole status line, which is the error if `result` is None
    code_heading: str
    steps: list[str]  # of the selected node's rule


def format_input(value):
    """Return the text that a user types for `value`, or None for null."""
    if value is None:
        return None
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return list(map(format_case, value))
    if isinstance(value, tuple | list):
        items = (
            json.dumps(item) if isinstance(item, str) else format_input(item)
            for item in value
        )
        return f"[{', '.join(items)}]"
    if isinstance(value, timedelta):
        return format_duration(value)
    if isinstance(value, bool):
        return str(value).lower()
    return '""' if value == "" else str(value)


def format_case(values, prefix=""):
    """Return the text for each control, by path. A record in `values` is a dict."""
    texts = {}
    for name, value in values.items():
        if isinstance(value, dict):
            texts |= {prefix + name: "", **format_case(value, f"{prefix}{name}.")}
        else:
            texts[prefix + name] = format_input(value)
    return texts


def submit_texts(page, cases):
    """Enter each case, a dict from input name to text, into the visible form."""
    return [Outcome(**fields) for fields in page.evaluate(_SUBMIT_CASES, cases)]


def submit_values(page, cases):
    """Enter each case, a dict from input name to Python value, into the visible form."""
    return submit_texts(page, list(map(format_case, cases)))


def evaluate_in_navigator(browser, spec_text, cases_by_table, path=None):
    """Return the `Outcome` of each case, by table name. The page is loaded once."""
    compiled = compile_spec(spec_text, path)
    reports = [build_report(plan, 0, brief=True) for plan in compiled.plans]
    html = render_spec_page(reports, compiled)
    outcomes, script_errors = {}, []
    with browser.new_page(offline=True) as page:
        page.on("pageerror", script_errors.append)
        page.set_content(html)
        for name, cases in cases_by_table.items():
            if len(reports) > 1:
                tabs = page.locator("#declarations")
                tabs.get_by_text(name, exact=True).dispatch_event("click")
            outcomes[name] = submit_values(page, cases)
    assert not script_errors
    return outcomes
