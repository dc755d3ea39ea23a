import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import treewright

USER_MODULE = """
import os
from pathlib import Path
from treewright.runtime.extra.callee import answer
from treewright.runtime.jit.decorators import kernel

@kernel
def ask():
    return answer()

if upgrade := os.environ.get("UPGRADE"):
    Path("treewright/runtime/constant.py").write_text(upgrade)
print(ask())
"""
CALLEE = """
from treewright.runtime.constant import ANSWER
from treewright.runtime.jit.decorators import inline

@inline
def answer():
    return ANSWER
"""


@pytest.fixture
def upgrade_and_run(tmp_path):
    """Copy the runtime; return a function that changes it and runs a user's kernel."""
    package = tmp_path / "treewright"
    source = Path(treewright.__file__).parent
    shutil.copytree(
        source / "runtime",
        package / "runtime",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    (package / "__init__.py").touch()
    (package / "runtime/extra").mkdir()
    (package / "runtime/extra/callee.py").write_text(CALLEE)
    (tmp_path / "user.py").write_text(USER_MODULE)

    def run_user_module(answer, **environment):
        (package / "runtime/constant.py").write_text(f"ANSWER = {answer}")
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name != "NUMBA_CACHE_DIR"
        }
        command = [sys.executable, "-B", "user.py"]
        return subprocess.run(
            command,
            cwd=tmp_path,
            env=inherited | environment,
            capture_output=True,
            text=True,
        )

    return run_user_module


def test_an_upgrade_never_runs_stale_code(upgrade_and_run):
    # The upgrade comes between the first run's imports and its call.
    runs = [
        upgrade_and_run(1, UPGRADE="ANSWER = 2"),
        upgrade_and_run(2),
        upgrade_and_run(2),
    ]
    assert [run.stdout for run in runs] == ["1\n", "2\n", "2\n"]
    assert ["compiling" in run.stderr for run in runs] == [True, True, False]


def test_a_change_in_the_users_own_module_invalidates_the_cache(
    upgrade_and_run, tmp_path
):
    module = USER_MODULE.replace("answer()", "mine.N").replace(
        "import os", "import os, mine"
    )
    (tmp_path / "user.py").write_text(module)
    for number in "12":
        (tmp_path / "mine.py").write_text(f"N = {number}")
        assert upgrade_and_run(0).stdout == f"{number}\n"


def test_a_damaged_cache_is_rebuilt(upgrade_and_run, tmp_path):
    upgrade_and_run(1)
    (stored,) = tmp_path.glob("__pycache__/*.nbc")
    stored.write_bytes(stored.read_bytes()[:-100])
    assert upgrade_and_run(1).stdout == "1\n"
    assert "compiling" not in upgrade_and_run(1).stderr


def test_no_writable_cache_directory(upgrade_and_run, tmp_path):
    # A file in place of each cache directory blocks even a superuser.
    (tmp_path / "__pycache__").touch()
    blocked = str(tmp_path / "user.py")
    run = upgrade_and_run(3, HOME=blocked, XDG_CACHE_HOME=blocked)
    assert run.stdout == "3\n"
    assert "set NUMBA_CACHE_DIR" in run.stderr


def test_a_cached_kernel_links_into_a_new_one(upgrade_and_run, tmp_path):
    (tmp_path / "callee.py").write_text(USER_MODULE)
    caller = "from callee import ask, kernel\nprint(kernel(lambda: ask() + 1)())"
    for increment in (1, 2):
        (tmp_path / "user.py").write_text(caller.replace("1", str(increment)))
        assert upgrade_and_run(4).stdout == f"4\n{4 + increment}\n"
