"""`treewright fmt`: format specs in place, or check that they are formatted."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from treewright.cli.file_status import print_diff
from treewright.cli.spec_paths import SpecPaths, find_specs
from treewright.runtime.errors import TreewrightError
from treewright.runtime.io.files import write_text


def run_command(
    paths: SpecPaths,
    check: Annotated[
        bool,
        typer.Option(
            "--check",
            description="Write nothing; show a diff and exit 1 if a spec is not formatted.",
        ),
    ] = False,
) -> None:
    """Align the tables of specs, and normalize their whitespace."""
    is_successful = True
    for spec in dict.fromkeys(spec for path in paths for spec in find_specs(path)):
        try:
            is_successful &= _format_file(spec, check)
        except TreewrightError as error:
            print(error, file=sys.stderr)
            is_successful = False
    if not is_successful:
        raise typer.Exit(1)


def _format_file(spec: Path, check: bool) -> bool:
    """Format or check `spec`, and return whether it is now formatted."""
    from treewright.compiler.pipeline import read_spec
    from treewright.compiler.syntax.formatter import format_source

    read_spec(spec)  # reports invalid UTF-8, but translates line ends and may truncate
    text = spec.read_text("utf-8", newline="")
    formatted = format_source(text, str(spec))
    if formatted == text:
        return True
    if check:
        print_diff(spec, text, formatted, "formatted")
        command_line = shlex.join(["treewright", "fmt", str(spec)])
        print(f"{spec} is not formatted; run: {command_line}", file=sys.stderr)
        return False
    write_text(spec, formatted)
    print(f"formatted {spec}")
    return True
