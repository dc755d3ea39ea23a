"""The contract between the runtime and the modules that users check in."""

import ast
import subprocess
import sys
from pathlib import Path

from treewright.runtime import kernels

ROOT = Path(__file__).parents[2]

SHIFT_MODULE = """
from treewright.runtime.kernels import Filter, inline, shifted
@inline
def _word(window):
    return shifted(window, (0, {}))
DRIFT = Filter([(_word, "0")], reach=(0, 1))
"""


def test_generated_kernels_import_only_the_public_names():
    paths = [*ROOT.glob("generated/[!_]*.py"), ROOT / "examples/scan.py"]
    imported = {
        (node.module, alias.name)
        for path in paths
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("treewright")
        for alias in node.names
    }
    assert {module for module, _ in imported} == {kernels.__name__}
    assert {name for _, name in imported} <= set(kernels.__all__)
    assert all(hasattr(kernels, name) for name in kernels.__all__)


def test_a_module_recompiled_before_its_first_call_does_not_corrupt_the_cache(tmp_path):
    def run_program(statement):
        program = f"import drift; {statement}; print(drift.DRIFT.apply([[0, 1, 0]], 1).argmax())"
        output = subprocess.check_output([sys.executable, "-Bc", program], cwd=tmp_path)
        return int(output)

    (tmp_path / "drift.py").write_text(SHIFT_MODULE.format(1))
    assert run_program(f"open('drift.py', 'w').write({SHIFT_MODULE.format(-1)!r})") == 0
    assert run_program("pass") == 2
