"""`treewright compile`: write each spec's module, or check that it is current."""

import keyword
import shlex
import sys
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from treewright.cli.file_status import format_stale_status, print_diff, write_and_report
from treewright.cli.spec_paths import SpecPaths, find_specs
from treewright.runtime.errors import TreewrightError

if TYPE_CHECKING:
    from treewright.compiler.pipeline import Compiled
    from treewright.compiler.syntax.diagnostics import Diagnostic, Span


def run_command(
    specs: SpecPaths,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="DIR",
            description="The output directory. [default: each spec's]",
        ),
    ] = None,
    check: Annotated[
        bool,
        typer.Option(
            "--check",
            description="Write nothing; show a diff and exit 1 if a module is stale.",
        ),
    ] = False,
    strict: Annotated[
        bool,
        typer.Option(
            "--strict", description="Write nothing and exit 1 if a spec has warnings."
        ),
    ] = False,
) -> None:
    """Compile specs into Python modules, and also the specs that they import."""
    if output is not None and (output.is_file() or output.suffix == ".py"):
        raise typer.BadParameter("it takes a directory, not a file", param_hint="-o")
    build = _Build(output, check, strict)
    for path in specs:
        for spec in find_specs(path):
            build.add_spec(spec)
    if not build.compile_all():
        raise typer.Exit(1)


class _Build:
    def __init__(self, output: Path | None, check: bool, strict: bool) -> None:
        self.output = output
        self.check = check
        self.strict = strict
        self.queue: deque[Path] = deque()
        self.specs_by_module: dict[Path, Path] = {}  # by resolved path
        self.printed_errors: set[tuple[Path, Span]] = set()

    def get_module_path(self, spec: Path) -> Path:
        return (self.output or spec.parent) / f"{spec.stem}.py"

    def add_spec(self, spec: Path) -> None:
        """Queue `spec` unless it has been; raise if another spec has its module path."""
        module = self.get_module_path(spec)
        if (other := self.specs_by_module.get(module.resolve())) is None:
            self.specs_by_module[module.resolve()] = spec
            self.queue.append(spec)
        elif other.resolve() != spec.resolve():
            raise TreewrightError(f"{other} and {spec} would both write {module}")

    def compile_all(self) -> bool:
        """Return whether every module is now current."""
        from treewright.compiler.syntax.diagnostics import SpecError

        is_successful = True
        while self.queue:
            spec = self.queue.popleft()
            try:
                is_successful &= self.compile_spec(spec)
            except SpecError as error:
                self.print_new_diagnostics(spec, error.diagnostics)
                is_successful = False
            except TreewrightError as error:
                print(error, file=sys.stderr)
                is_successful = False
        return is_successful

    def print_new_diagnostics(
        self, spec: Path, diagnostics: Sequence[Diagnostic]
    ) -> None:
        """Print each error once, although every spec that imports its file has it too."""
        from treewright.compiler.syntax.diagnostics import format_diagnostics

        locations = [
            (Path(item.source.name).resolve(), item.span) for item in diagnostics
        ]
        pairs = zip(diagnostics, locations, strict=True)
        if new := [
            item for item, location in pairs if location not in self.printed_errors
        ]:
            print(format_diagnostics(new), file=sys.stderr)
        self.printed_errors.update(locations)
        if imported := [
            item.source.name for item in diagnostics if item.source.import_span
        ]:
            _print_skipped_importer(spec, imported[0])

    def compile_spec(self, spec: Path) -> bool:
        """Write or check the module of `spec`, and return whether it is now current."""
        from treewright.compiler.generated_files import read_module

        module = self.get_module_path(spec)
        existing = read_module(module)
        compiled = compile_and_warn(spec)
        for imported in compiled.imported_specs:
            if self.output and imported.parent != spec.parent:
                raise TreewrightError(
                    f"{spec}: it imports {imported} from another directory, but -o "
                    "writes all modules to one; compile it without -o"
                )
            self.add_spec(imported)
        for imported in compiled.imported_specs:
            try:
                read_module(self.get_module_path(imported))
            except TreewrightError:  # reported when `imported` is compiled
                _print_skipped_importer(spec, str(imported))
                return False
        if self.strict and compiled.warnings:
            raise TreewrightError(f"{spec}: --strict treats these warnings as errors")
        if not self.check:
            module.parent.mkdir(parents=True, exist_ok=True)
            if write_and_report(module, compiled.text):
                _warn_if_unimportable(spec, module)
        elif existing != compiled.text:
            print_diff(module, existing or "", compiled.text, "fresh")
            options = ["-o", str(self.output)] if self.output else []
            command_line = shlex.join(["treewright", "compile", str(spec), *options])
            status = format_stale_status(module, existing)
            print(f"{status}; run: {command_line}", file=sys.stderr)
            return False
        return True


def compile_and_warn(spec: Path) -> Compiled:
    from treewright.compiler.pipeline import compile_file
    from treewright.compiler.syntax.diagnostics import format_diagnostics

    compiled = compile_file(spec)
    if compiled.warnings:
        print(format_diagnostics(compiled.warnings), file=sys.stderr)
    return compiled


def _print_skipped_importer(spec: Path, imported_name: str) -> None:
    print(f"{spec}: not compiled, since it imports {imported_name}", file=sys.stderr)


def _warn_if_unimportable(spec: Path, module: Path) -> None:
    from treewright.compiler.ir.identifiers import make_identifier

    is_in_package = (module.parent / "__init__.py").exists()
    if spec.stem in sys.stdlib_module_names and not is_in_package:
        print(
            f"{spec}: warning: outside a package, {module.name} conflicts with "
            f"`{spec.stem}` of Python's standard library; "
            f"rename the spec {spec.stem}_rules.tw",
            file=sys.stderr,
        )
    elif not spec.stem.isidentifier() or keyword.iskeyword(spec.stem):
        print(
            f"{spec}: warning: Python cannot `import {spec.stem}`; "
            f"rename the spec {make_identifier(spec.stem)}.tw",
            file=sys.stderr,
        )
