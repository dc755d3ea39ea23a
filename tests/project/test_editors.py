"""The TextMate grammar keeps up with the language, and the extension names real files."""

import json
import re
from pathlib import Path

from treewright import grammar
from treewright.compiler.declaration_kinds import DECLARATION_KINDS
from treewright.compiler.ir.types import TYPES

EXTENSION = Path(__file__).parents[2] / "editors" / "vscode"
TEXTMATE_GRAMMAR = json.loads((EXTENSION / "treewright.tmLanguage.json").read_text())


def iter_values(node, keys):
    if isinstance(node, dict):
        yield from (node[key] for key in keys if key in node)
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from iter_values(child, keys)


def find_words(pattern):
    """Return the words of a regex, but not its escapes, classes or negative lookaheads."""
    ignored = r"\\x..|\\.|\[(?:\\.|[^]\\])*\]|\(\?![^)]*\)"
    return set(re.findall("[a-z]{2,}", re.sub(ignored, " ", pattern)))


def test_every_keyword_is_highlighted():
    parser = grammar.load("tw", start=["line", "computed", "mask_row", "record_line"])
    keywords = set().union(
        *(find_words(terminal.pattern.value) for terminal in parser.terminals)
    )
    assert {"let", "else", "contains", "increases", "places"} <= keywords
    patterns = iter_values(TEXTMATE_GRAMMAR, ["match", "begin", "end"])
    highlighted = set().union(*map(find_words, patterns))
    assert {*keywords, *DECLARATION_KINDS, *TYPES} - highlighted == set()


def test_includes_name_the_rules_of_the_repository():
    includes = set(iter_values(TEXTMATE_GRAMMAR, ["include"]))
    assert includes == {f"#{name}" for name in TEXTMATE_GRAMMAR["repository"]}


def test_the_manifest_names_existing_files():
    manifest = json.loads((EXTENSION / "package.json").read_text())
    (language,) = manifest["contributes"]["languages"]
    (registration,) = manifest["contributes"]["grammars"]
    assert registration["scopeName"] == TEXTMATE_GRAMMAR["scopeName"]
    assert registration["language"] == language["id"]
    for name in (manifest["main"], language["configuration"], registration["path"]):
        assert (EXTENSION / name).is_file()
