"""`treewright precompile`, as a container's build runs it."""

import inspect
import os
import shutil
import subprocess
import sys
from pathlib import Path

import treewright
from treewright.precompilation import PRECOMPILERS

PROGRAM = """
import numpy as np, treewright
print(treewright.threshold_otsu(np.array([[1, 2, 9]], np.uint16)))
"""
# A superuser ignores permissions, unless it drops the capability to do so.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


def test_every_function_with_kernels_is_listed():
    functions = {
        name
        for name in treewright.__all__
        if inspect.isfunction(getattr(treewright, name))
    }
    without_kernels = {"from_sklearn", "load_model", "register_type"}
    assert set(PRECOMPILERS) == functions - without_kernels


def test_a_read_only_install_starts_warm(tmp_path):
    site = tmp_path / "site"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(
        Path(treewright.__file__).parent, site / "treewright", ignore=ignore
    )
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": site, "HOME": site}

    def run_python(*arguments):
        command = [*UNPRIVILEGED, sys.executable, *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    precompile = "-m", "treewright", "precompile", "threshold_otsu"
    subprocess.run(["chmod", "-R", "a-w", site], check=True)
    rejected = run_python(*precompile)
    assert rejected.returncode == 1
    assert "cannot save the kernels of threshold_otsu" in rejected.stderr

    subprocess.run(["chmod", "-R", "u+w", site], check=True)
    assert run_python(*precompile).stdout == "compiled threshold_otsu\n"
    subprocess.run(["chmod", "-R", "a-w", site], check=True)
    warm = run_python("-c", PROGRAM)
    assert (warm.stdout, warm.stderr) == ("2\n", "")


def test_an_unknown_function(cli):
    result = cli("precompile", "lable")
    assert result.status == 2
    assert "lable is not one of branch_points, clear_border" in result.err
