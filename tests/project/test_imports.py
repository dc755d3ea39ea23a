"""The direction of imports, and what a command or a kernel loads at start-up."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ALLOWED_IMPORTS = {
    "grammar": set(),
    "runtime": {"runtime"},
    "generated": {"runtime"},
    "compiler": {"grammar", "runtime", "compiler"},
}


def iter_imported_names(tree):
    """Yield every import, also those inside functions and under TYPE_CHECKING."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.fixture(scope="module")
def import_graph():
    """The Treewright modules that each module imports."""
    source = ROOT / "src"
    trees = {}
    for path in source.rglob("*.py", recurse_symlinks=True):
        module = ".".join(path.relative_to(source).with_suffix("").parts)
        trees[module.removesuffix(".__init__")] = ast.parse(path.read_bytes())
    graph = {}
    for module, tree in trees.items():
        graph[module] = {
            name if name in trees else name.rpartition(".")[0]
            for name in iter_imported_names(tree)
            if name.partition(".")[0] == "treewright"
        }
    assert set().union(*graph.values()) <= set(trees)
    return graph


@pytest.mark.parametrize("package", ALLOWED_IMPORTS)
def test_top_level_packages_import_in_one_direction(import_graph, package):
    for module, imports in import_graph.items():
        if module.startswith(f"treewright.{package}."):
            packages = {name.partition(".")[2].partition(".")[0] for name in imports}
            assert packages <= ALLOWED_IMPORTS[package], module


def test_no_files_import_each_other(import_graph):
    graphlib.TopologicalSorter(import_graph).prepare()  # raises CycleError


def list_loaded_modules(program):
    program = f"import sys\n{program}\nprint(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    return set(output.split())


def test_the_package_and_its_commands_load_nothing_heavy():
    program = """
import importlib, treewright.cli.main as cli
for name in cli.COMMANDS.values(): importlib.import_module(f"treewright.cli.{name}")
"""
    assert not list_loaded_modules(program) & {
        "numpy",
        "numba",
        "polars",
        "libcst",
        "black",
        "lark",
    }


def test_shipped_kernels_need_no_compiler():
    loaded = list_loaded_modules("import treewright; treewright.label, treewright.thin")
    assert "numba" in loaded
    assert not loaded & {"libcst", "black", "lark", "polars", "dask"}
