"""Renders the navigator as one self-contained HTML page."""

import base64
import hashlib
import html
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from string import Template

from treewright.compiler.ir.printing import get_cell_connector
from treewright.compiler.ir.tree import Branch
from treewright.compiler.lower.plan import AnyPlan
from treewright.compiler.lower.tables import TablePlan
from treewright.compiler.modules import lower_callees
from treewright.compiler.pipeline import Compiled
from treewright.compiler.report import javascript
from treewright.compiler.report.comparison import Report
from treewright.compiler.report.forms import Form, JsonObject
from treewright.compiler.report.outline import OutlineEntry, build_outline
from treewright.compiler.report.source_map import SourceMap
from treewright.compiler.report.table_forms import TableForm
from treewright.compiler.report.text_output import format_caveat
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Source, escape_line
from treewright.runtime.model.formats.formatting import (
    format_model_value,
    format_support,
)
from treewright.runtime.model.tree import TreeModel

# In the order in which they are concatenated into one module.
SCRIPT_NAMES = (
    "common",
    "errors",
    "decimal",
    "values",
    "formatting",
    "parsing",
    "operators",
    "trace",
    "evaluation",
    "conditions",
    "layout",
    "cards",
    "view",
    "gestures",
    "search",
    "address",
    "form",
    "outcome",
    "details",
    "chart",
    "main",
)


def render_spec_page(reports: Sequence[Report], compiled: Compiled) -> str:
    """Return the page for `reports`, which are of some of the plans of `compiled`."""
    scope, plans = compiled.scope, [report.plan for report in reports]
    imported_tables = {
        plan: scope.get_scope(plan.table.module).diagnostics.source
        for plan in (lower_callees(plans, scope) if scope.imports else ())
        if isinstance(plan, TablePlan) and plan.table.module
    }
    source_map = SourceMap(compiled.plans, Path(compiled.source.name).name, scope)
    return render_page(reports, compiled.source, source_map, imported_tables)


def render_page(
    reports: Sequence[Report],
    source: Source | None,
    source_map: SourceMap | None,
    imported_tables: Mapping[TablePlan, Source] = {},
) -> str:
    """Return the page for `reports`, whose formulas can call `imported_tables`.

    `source` is None for a saved model, and `source_map` is None for a model that tests
    a user-defined type, since no module can hold it.
    """
    spec_name = Path(source.name).name if source else reports[0].plan.name
    names = {report.plan.name for report in reports}
    names |= {plan.name for plan in imported_tables}
    imported_forms = [TableForm(*pair, names) for pair in imported_tables.items()]
    forms = [
        (
            TableForm(plan, source, names)
            if isinstance(plan, TablePlan) and source
            else Form(plan)
        )
        for plan in (report.plan for report in reports)
    ]
    content = {
        "spec": spec_name,
        "module": f"{Path(spec_name).stem}.py",
        "origins": {
            line: {"file": Path(origin.file).name, "row": origin.row}
            for line, origin in (source.origins if source else {}).items()
        },
        "source": source.lines if source else [],
        "code": source_map.lines if source_map else [],
        "declarations": [
            _serialize_declaration(report, form, source, source_map)
            for report, form in zip(reports, forms, strict=True)
        ],
        "importedTables": list(map(_serialize_imported_table, imported_forms)),
    }
    style = _read_asset("style.css")
    formulas = ",\n".join(
        f"[{', '.join(form.formula_indices)}]" for form in (*forms, *imported_forms)
    )
    scripts = (_read_asset(f"{name}.js") for name in SCRIPT_NAMES)
    script = "\n".join([f"const FORMULAS = [\n{formulas}\n];", *scripts])
    policy = (
        f"default-src 'none'; img-src data:; "
        f"style-src {_compute_csp_hash(style)}; script-src {_compute_csp_hash(script)}"
    )
    return Template(_read_asset("page.html")).substitute(
        title=html.escape(escape_line(spec_name)),
        policy=policy,
        style=style,
        content=javascript.to_script_json(content),
        script=script,
    )


def _read_asset(name: str) -> str:
    directory = files("treewright.compiler.report") / "navigator"
    return (directory / name).read_text(encoding="utf-8")


def _compute_csp_hash(text: str) -> str:
    return (
        f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
    )


def _serialize_declaration(
    report: Report, form: Form, source: Source | None, source_map: SourceMap | None
) -> JsonObject:
    plan = report.plan
    entries = build_outline(plan)
    nodes = _serialize_nodes(entries, form)
    record: JsonObject = {
        "name": plan.name,
        "kind": plan.kind,
        "description": " ".join(
            (plan.declaration.docstring or _describe_model(plan)).split()
        ),
        "alternatives": [alternative._asdict() for alternative in report.alternatives],
        "caveat": format_caveat(report),
        **form.serialize_declaration(),
    }
    if source_map:
        record["code"] = source_map.get_declaration_lines(plan)
        for node, lines in zip(
            nodes, source_map.get_entry_lines(plan, entries), strict=True
        ):
            node["code"] = lines
    if model := plan.model:
        record["classes"] = [
            format_model_value(model.target.type, label) for label in model.classes
        ]
        _add_counts(model, nodes)
    if source:
        record.update(_serialize_source(plan.declaration, source))
        _add_rows(plan, entries, nodes, source)
    return _drop_none_values(
        {**record, "nodes": [_drop_none_values(node) for node in nodes]}
    )


def _serialize_imported_table(form: TableForm) -> JsonObject:
    """Return only what evaluating a call of the table needs."""
    nodes = _serialize_nodes(build_outline(form.plan), form)
    return _drop_none_values(
        {
            "name": form.plan.name,
            **form.serialize_declaration(),
            "nodes": list(map(_drop_none_values, nodes)),
        }
    )


def _describe_model(plan: AnyPlan) -> str:
    if not (model := plan.model):
        return ""
    cases = format_support(float(model.weights[0]), 0)
    return f"Predicts {model.target.name}. Trained on {cases}."


def _drop_none_values(record: JsonObject) -> JsonObject:
    return {key: value for key, value in record.items() if value is not None}


def _serialize_nodes(entries: Sequence[OutlineEntry], form: Form) -> list[JsonObject]:
    """Return a record for each entry. Equal leaves share a `group`, and so a colour."""
    nodes: list[JsonObject] = [
        {
            "parent": entry.parent,
            "connector": get_cell_connector(entry.branch_label),
            "branchLabel": entry.branch_label,
            "text": entry.text,
            "probability": entry.probability,
            "sameAs": entry.same_as,
            **form.serialize_node(entry),
        }
        for entry in entries
    ]
    groups: dict[str, int] = {}
    for entry, node in zip(entries, nodes, strict=True):
        if not isinstance(entry.node, Branch):
            node["group"] = groups.setdefault(entry.text, len(groups))
        elif entry.children:
            branches = form.serialize_branches(entry.node.test)
            for child, conditions in zip(entry.children, branches, strict=True):
                nodes[child]["conditions"] = conditions
    return nodes


def _serialize_source(declaration: syntax.Declaration, source: Source) -> JsonObject:
    last_statement: syntax.Statement = declaration
    while isinstance(last_statement, syntax.Declaration) and last_statement.body:
        last_statement = last_statement.body[-1]
    end = source.get_line_number(last_statement.span) + source.get_excerpt(
        last_statement.span
    ).rstrip().count("\n")
    cells = {
        source.get_line_number(row.span): [
            source.get_excerpt(cell.span).strip() for cell in row.cells
        ]
        for row in declaration.body
        if isinstance(row, syntax.Row)
    }
    return {
        "source": [source.get_line_number(declaration.span), end],
        "header": min(cells, default=None),
        "cells": cells,
    }


def _add_counts(model: TreeModel, nodes: Sequence[JsonObject]) -> None:
    """Add the training counts to `nodes`, and set each leaf's `group` to its class."""
    rows = model.counts.tolist(), model.weights.tolist(), model.labels.tolist()
    for node, counts, weight, label in zip(nodes, *rows, strict=True):
        node["weight"] = weight
        node["counts"] = [
            int(count) if count.is_integer() else count for count in counts
        ]
        if "group" in node:
            node["group"] = label
    if model.probabilities is not None:
        for node, probabilities in zip(
            nodes, model.probabilities.tolist(), strict=True
        ):
            node["probabilities"] = probabilities if "group" in node else None


def _add_rows(
    plan: AnyPlan,
    entries: Sequence[OutlineEntry],
    nodes: Sequence[JsonObject],
    source: Source,
) -> None:
    for entry, node in zip(entries, nodes, strict=True):
        if not isinstance(entry.node, Branch):
            spans = plan.get_source_rows(entry.node.value)
            node["rows"] = [source.get_line_number(span) for span in spans] or None
