"""Finds the specs and saved models that the paths of a command line name."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from treewright.runtime.errors import TreewrightError

SpecPaths = Annotated[
    list[Path],
    Argument(metavar="SPEC...", description="Specs, or directories that hold them."),
]


def is_saved_model(path: Path) -> bool:
    return path.suffix.lower() == ".twm"


def find_specs(path: Path) -> list[Path]:
    """Return the specs under the directory `path`, or else `path` itself."""
    if not path.is_dir():
        if path.suffix == ".py":
            raise TreewrightError(f"{path}: this is a module; give its .tw spec")
        return [path]
    if not (specs := _search_directory(path)):
        raise TreewrightError(f"{path}: there is no .tw file in this directory")
    return specs


def _search_directory(directory: Path) -> list[Path]:
    specs = []
    for path in sorted(directory.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            if not path.is_symlink() and not (path / "pyvenv.cfg").exists():
                specs += _search_directory(path)
        elif path.suffix.lower() == ".tw":
            specs.append(path)
    return specs
