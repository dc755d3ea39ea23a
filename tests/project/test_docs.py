"""The manual's examples run, its specs compile and its link targets exist."""

import re
import shutil
from pathlib import Path

import pytest

from tests.helpers import compile_test_spec

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def find_code_blocks(page, language):
    return re.findall(
        f"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S
    )


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if find_code_blocks(p, "(?:python|tw)")],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    namespace = {"__name__": "manual"}
    for code in find_code_blocks(page, "python"):
        exec(compile(code, page.name, "exec"), namespace)
    for spec in find_code_blocks(page, "tw"):
        assert compile_test_spec(spec, tmp_path).plans


def list_anchors(page):
    headings = re.findall("^#+ (.*)", page.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_link_targets_exist():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        prose = re.sub(
            "^```.*?^```|`.*?`", "", page.read_text("utf-8"), flags=re.M | re.S
        )
        for link in re.findall(r"\]\((?!https?:)([^)]+)", prose):
            relative_path, _, anchor = link.partition("#")
            target = page.parent / relative_path if relative_path else page
            message = f"{page.name} links to {link}"
            assert target.exists(), message
            assert not anchor or anchor in list_anchors(target), message


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [
        page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme
    ] == []
