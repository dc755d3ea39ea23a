"""`treewright report`: the size of each tree, or the results that an edit changed."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from treewright.cli import read_options as shared
from treewright.cli.compile import compile_and_warn
from treewright.cli.spec_paths import is_saved_model
from treewright.runtime.errors import TreewrightError
from treewright.runtime.io.files import reject_path_conflicts, write_text

if TYPE_CHECKING:
    from treewright.compiler.pipeline import Compiled
    from treewright.compiler.report.changes import Version
    from treewright.compiler.report.comparison import Report


def _make_output_option(flag: str, description: str) -> object:
    return typer.Option(flag, metavar="FILE", description=f"Also write {description}.")


def run_command(
    context: typer.Context,
    spec: Annotated[
        Path, typer.Argument(metavar="SPEC", description="A spec, or a saved model.")
    ],
    edited: Annotated[
        Path | None,
        typer.Argument(
            metavar="[EDITED]", description="A later version: show what changed."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", description="Print JSON.")] = False,
    markdown: Annotated[
        bool, typer.Option("--markdown", description="Print Markdown.")
    ] = False,
    html: Annotated[
        Path | None,
        _make_output_option("--html", "the navigator, as an HTML page"),
    ] = None,
    svg: Annotated[
        Path | None, _make_output_option("--svg", "an SVG diagram of the trees")
    ] = None,
    dot: Annotated[
        Path | None, _make_output_option("--dot", "the trees for Graphviz")
    ] = None,
    only: Annotated[
        str | None,
        typer.Option(
            "--only", metavar="NAME", description="Report on one declaration."
        ),
    ] = None,
    brief: Annotated[
        bool, typer.Option("--brief", description="Do not search for other trees.")
    ] = False,
    cases: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", description="Count the rows whose answer changed."
        ),
    ] = None,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    quote: shared.Quote = None,
    decimal: shared.DecimalMark = None,
    dates: shared.Dates = None,
    first_year: shared.FirstYear = None,
    header: shared.Header = None,
    unknown: shared.Unknown = None,
    sheet: shared.Sheet = None,
) -> None:
    """Show the size and cost of a spec's trees, or which answers an edit changed."""
    if cases and not edited:
        raise typer.BadParameter("--cases needs two versions to compare")
    if edited and is_saved_model(spec) != is_saved_model(edited):
        raise typer.BadParameter("compare two specs, or two saved models")
    if as_json and markdown:
        raise typer.BadParameter("choose --json or --markdown, not both")

    import json

    from treewright.compiler.report import text_output
    from treewright.compiler.report.changes import SpecComparison

    reject_path_conflicts([spec, edited, cases], [html, svg, dot])
    for path, suffixes in [
        (html, (".html", ".htm")),
        (svg, (".svg",)),
        (dot, (".dot", ".gv")),
    ]:
        if path and path.suffix.lower() not in suffixes:
            raise typer.BadParameter(f"{path} must end in {suffixes[0]}")
    brief = brief or (edited is not None and html is None)
    newest_path = edited or spec
    if is_saved_model(spec):
        compiled = None
        versions = [
            _load_model_version(path, newest_path.stem)
            for path in (spec, edited)
            if path
        ]
    else:
        specs = [compile_and_warn(path) for path in (spec, edited) if path]
        compiled = specs[-1]
        versions = [
            _build_version(version, only, brief, with_imports=bool(edited))
            for version in specs
        ]
    if only is not None and only not in (
        plan.name for version in versions for plan in version.plans
    ):
        names = ", ".join(plan.name for plan in versions[-1].plans)
        raise TreewrightError(
            f"{newest_path}: nothing is named {only!r}; it has {names}"
        )
    if edited:
        read_options = shared.get_read_options(context)
        changes = SpecComparison(
            versions[0], versions[1], cases, read_options
        ).compute_changes()
        records = [change.as_json(counted=bool(cases)) for change in changes]
        sections = [text_output.build_change_section(change) for change in changes]
    else:
        records = [report.as_json() for report in versions[0].reports]
        sections = [
            text_output.build_report_section(report) for report in versions[0].reports
        ]
    reports = versions[-1].reports
    if reports := [x for x in reports if not compiled or x.plan in compiled.plans]:
        _write_files(compiled, reports, html, svg, dot)
    if as_json:
        print(json.dumps(records, indent=2))
    elif markdown:
        print(text_output.format_markdown(sections))
    else:
        print(text_output.format_terminal(sections))


def _load_model_version(path: Path, name: str) -> Version:
    from treewright.compiler.lower.classifiers import build_model_plan
    from treewright.compiler.report.changes import Version
    from treewright.compiler.report.comparison import Report, measure_compiled_tree
    from treewright.runtime.model.formats.serialization import load

    plan = build_model_plan(load(path), name)
    return Version([plan], [Report(plan, [measure_compiled_tree(plan, None)])])


def _build_version(
    compiled: Compiled, only: str | None, brief: bool, with_imports: bool
) -> Version:
    from treewright.compiler.modules import lower_callees
    from treewright.compiler.report.changes import Version
    from treewright.compiler.report.comparison import build_report

    plans = compiled.plans
    if with_imports:
        plans = lower_callees(plans, compiled.scope)
    lines = compiled.text.count("\n") if len(plans) == 1 else None
    selected_plans = [plan for plan in plans if only in (None, plan.name)]
    return Version(
        plans,
        [build_report(plan, lines, brief=brief) for plan in selected_plans],
        compiled,
    )


def _write_files(
    compiled: Compiled | None,
    reports: list[Report],
    html: Path | None,
    svg: Path | None,
    dot: Path | None,
) -> None:
    """Render every requested file before writing any, so an error writes none."""
    texts = {}
    if html and compiled is None:
        from treewright.compiler.report.models import render_model_page

        assert reports[0].plan.model
        texts[html] = render_model_page(reports[0].plan.model, reports[0].plan.name)
    elif html and compiled:
        from treewright.compiler.report.page import render_spec_page

        texts[html] = render_spec_page(reports, compiled)
    if svg or dot:
        from treewright.compiler.report.graphs import render_dot, render_svg

        plans = [report.plan for report in reports]
        if dot:
            texts[dot] = render_dot(plans)
        if svg:
            texts[svg] = render_svg(plans)
    for path, text in texts.items():
        write_text(path, text)
        print(f"wrote {path}", file=sys.stderr)
