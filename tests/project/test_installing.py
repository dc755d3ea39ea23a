"""The package as others install it, used from outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROGRAM = """
import sys, treewright
from treewright.cli.main import main
assert treewright.__file__.startswith(sys.argv[1]), treewright.__file__
assert treewright.label([[1, 0, 1]])[1] == 2
main(["compile", "--check", "examples"])
"""


def run(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stdout + process.stderr


def list_package_files():
    """Every file that the links in src/treewright lead to."""
    return {
        Path(directory, name).relative_to(ROOT / "src").as_posix()
        for directory, _, names in os.walk(ROOT / "src", followlinks=True)
        if "__pycache__" not in directory
        for name in names
    }


def test_a_wheel_built_from_the_sdist_holds_every_file(tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {
            n for n in wheel.namelist() if n.startswith("treewright/")
        } == list_package_files()


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_an_install_from_git_works_elsewhere(tmp_path):
    site = tmp_path / "site"
    options = ["--no-deps", "--no-build-isolation", "--target", site]
    run(sys.executable, "-m", "pip", "install", *options, f"git+{ROOT.as_uri()}")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    environment = {**os.environ, "PYTHONPATH": str(site)}
    run(sys.executable, "-c", PROGRAM, site, cwd=tmp_path, env=environment)
