"""`treewright import`: turn a DMN model or a spreadsheet's table into a spec."""

import sys
from collections.abc import Mapping
from contextlib import ExitStack
from operator import methodcaller
from pathlib import Path
from typing import Annotated

import typer

from treewright.cli import read_options
from treewright.runtime.errors import TreewrightError


def run_command(
    context: typer.Context,
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", description="A DMN model, or a table as .xlsx or CSV."
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="SPEC",
            description="The spec to write. [default: STEM.tw beside FILE]",
        ),
    ] = None,
    force: Annotated[
        bool,
        typer.Option("--force", description="Replace a spec that is already there."),
    ] = False,
    outputs: Annotated[
        str | None,
        typer.Option(
            metavar="A,B",
            description="A sheet's output columns. By default, the last one.",
        ),
    ] = None,
    policy: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", description="A sheet's hit policy. By default, unique."
        ),
    ] = None,
    types: Annotated[
        list[str] | None,
        typer.Option(
            "--type",
            metavar="NAME=TYPE",
            description="The type of a column. May be repeated.",
        ),
    ] = None,
    bands: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]MODE",
            description="What a sheet's column of numbers or dates holds: the upper or lower "
            "edges of bands, or exact values. MODE is upper, lower or exact. "
            "May be repeated.",
        ),
    ] = None,
    link: Annotated[
        bool | None,
        typer.Option(
            "--link/--copy",
            description="Read a sheet's rows at every compile, or copy them into the spec. "
            "By default, a workbook is linked and CSV is copied.",
            show_default=False,
        ),
    ] = None,
    sheet: read_options.Sheet = None,
    encoding: read_options.Encoding = None,
    separator: read_options.Separator = None,
    quote: read_options.Quote = None,
    decimal: read_options.DecimalMark = None,
    dates: read_options.Dates = None,
    first_year: read_options.FirstYear = None,
) -> None:
    """Turn a DMN model or a spreadsheet's table into a spec."""
    from treewright.compiler.importers.importing import import_file
    from treewright.compiler.ir.identifiers import make_identifier
    from treewright.compiler.syntax.diagnostics import format_diagnostics

    spec = output or file.parent
    if spec.is_dir() or output is None:
        spec /= f"{make_identifier(file.stem)}.tw"  # its module must be importable
    imported = import_file(
        file,
        spec,
        outputs=outputs,
        policy=policy,
        types=dict(option.rpartition("=")[::2] for option in types or ()),
        link=link,
        bands=",".join(bands or ()),
        **read_options.get_read_options(context),
    )
    _write_specs({**imported.imported_specs, spec: imported.text}, force)
    if imported.diagnostics:
        print(format_diagnostics(imported.diagnostics), file=sys.stderr)
    if any(diagnostic.severity == "error" for diagnostic in imported.diagnostics):
        raise TreewrightError(f"{spec} will not compile until these errors are fixed")


def _write_specs(texts: Mapping[Path, str], force: bool) -> None:
    """Write all of `texts` or none. Without `force`, replace no file that differs."""
    from treewright.runtime.io.files import stage_file

    contents = {path: text.encode() for path, text in texts.items()}
    for path, content in contents.items():
        if path.is_file() and not force and path.read_bytes() not in (b"", content):
            raise TreewrightError(
                f"{path}: this file exists and may hold your edits; "
                "write elsewhere with -o, or replace it with --force"
            )
    with ExitStack() as stack:
        for path, content in reversed(contents.items()):
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(stage_file(path, methodcaller("write", content)))
    for path in contents:
        print(f"wrote {path}")
