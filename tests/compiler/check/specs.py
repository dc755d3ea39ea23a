"""Builds and checks the spec text of a table, for tests."""

import re
from pathlib import Path

from treewright.compiler.importers.checking import collect_diagnostics
from treewright.compiler.pipeline import check_spec
from treewright.compiler.syntax.diagnostics import Diagnostics, Source
from treewright.compiler.syntax.parser import parse


def parse_text(text):
    return parse(Diagnostics(Source(text, "spec.tw")))


def check_tables(spec):
    """Return the checked declarations of `spec`, without generating code."""
    return check_spec(Diagnostics(Source(spec, "spec.tw")), Path())[0]


def make_table_spec(lines, *rows, out="int", columns=None, name="f"):
    """Return a table of `rows`. `lines` are separated by "; ".

    The default `columns` are the inputs.
    """
    if columns is None:
        columns = " | ".join(re.findall(r"input ([^:]+):", lines)).replace(", ", " | ")
    body = [*lines.split("; "), f"output out: {out}", f"| {columns} | out |"]
    body += [f"| {row} |" for row in rows]
    return _format_table(name, body)


def make_formula_spec(lines, formula, output_type="int", name="f"):
    """Return a table that has only a default. `lines` are separated by "; "."""
    body = [*lines.split("; "), f"output out: {output_type}", f"default {formula}"]
    return _format_table(name, body)


def _format_table(name, body):
    return f"table {name}:\n" + "".join(f"    {line}\n" for line in body)


def list_messages(spec):
    """Return the messages of the errors, then the warnings, from checking `spec`."""
    return [item.message for item in collect_diagnostics(spec, Path("spec.tw"))]
