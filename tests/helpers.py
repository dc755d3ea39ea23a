"""From a spec's text to a running module, and the checks that every module must pass."""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType

import black
import pytest

from treewright.compiler.pipeline import compile_spec
from treewright.compiler.syntax.diagnostics import SpecError

ROUNDS = int(os.environ.get("TREEWRIGHT_ROUNDS", 1))  # multiplies the random tests
_ROOT = Path(__file__).parents[1]
_module_counter = itertools.count()
_temporary_directory = tempfile.TemporaryDirectory(prefix="treewright-tests-")


def compile_test_spec(spec, directory="."):
    """The pipeline's result for a spec's text or Path: .text, .plans, .warnings."""
    if isinstance(spec, Path):
        return compile_spec(spec.read_text(encoding="utf-8"), spec)
    return compile_spec(spec, Path(directory) / "spec.tw")


def load_spec_module(spec, directory="."):
    """The module that a spec's text or Path compiles to, imported."""
    return import_module_text(compile_test_spec(spec, directory).text)


def import_module_text(text):
    """Generated text as a module, from a real file so that Numba can cache it."""
    path = Path(_temporary_directory.name) / f"generated_{next(_module_counter)}.py"
    path.write_text(text, encoding="utf-8")
    module = sys.modules[path.stem] = ModuleType(path.stem)
    module.__file__ = str(path)
    exec(compile(text, path, "exec"), module.__dict__)
    return module


def get_compile_errors(spec, directory="."):
    """All that the compiler says about a spec that it must refuse."""
    with pytest.raises(SpecError) as raised:
        compile_test_spec(spec, directory)
    return str(raised.value)


def assert_clean(*texts, ignored_rules=()):
    """Each module passes Black, ruff's default rules and `mypy --strict`. Pass many at once."""
    paths = []
    for text in texts:
        assert black.format_str(text, mode=black.Mode()) == text
        paths.append(
            Path(_temporary_directory.name) / f"checked_{next(_module_counter)}.py"
        )
        paths[-1].write_text(text, encoding="utf-8")
    ruff = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache"]
    ruff += ["--target-version=py314", "--output-format=concise"]
    ruff += ["--config", "lint.isort.known-first-party = ['treewright']"]
    ruff += [f"--extend-ignore={rule}" for rule in ignored_rules]
    lint = subprocess.run([*ruff, *paths], capture_output=True, text=True)
    assert lint.returncode == 0, lint.stdout + lint.stderr
    process = run_mypy(*paths)
    assert process.returncode == 0, process.stdout + process.stderr


def run_mypy(*paths):
    """Run `mypy --strict` on `paths`, from a copy of the cache that `make lint` leaves."""
    cache_directory = Path(_temporary_directory.name) / "mypy_cache"
    if (_ROOT / ".mypy_cache").exists() and not cache_directory.exists():
        shutil.copytree(_ROOT / ".mypy_cache", cache_directory)
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", cache_directory]
    return subprocess.run([*command, *paths], cwd=_ROOT, capture_output=True, text=True)


def record_calls(monkeypatch, module, name, before=lambda calls: None):
    """The arguments of each call of that function, from now on."""
    calls, function = [], getattr(module, name)

    def recording_wrapper(*arguments):
        calls.append(arguments)
        before(calls)
        return function(*arguments)

    monkeypatch.setattr(module, name, recording_wrapper)
    return calls
