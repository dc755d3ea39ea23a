import os
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.helpers import run_mypy

ROOT = Path(__file__).parents[2]


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(ROOT / "examples/inspection", tmp_path / "inspection")


def run(command, directory):
    program, *arguments = shlex.split(command)
    program = shutil.which(program, path=os.path.dirname(sys.executable))
    return subprocess.run(
        [program, *arguments], cwd=directory, capture_output=True, text=True
    )


def test_the_demo_shows_all_three_kinds(monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "examples")
    runpy.run_path(ROOT / "examples/demo.py", run_name="__main__")
    output = capsys.readouterr().out
    for part in (
        "8.50 by post",
        "finds 6 components",
        "plan leaves",
        "support calls <= 2",
    ):
        assert part in output


def test_the_hotel_service_fetches_only_for_a_short_stay():
    assert run("python -m hotel.service", ROOT / "examples").stdout.splitlines() == [
        "asking the loyalty service about customer 1",
        "297.00 plus 5.00 tax",
        "476.00 plus 17.50 tax",
        "asking the loyalty service about customer 1",
        "297.00 by nightly_rate: family_high, quote: regular",
    ]


def test_the_pipeline_sorts_new_parts(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/inspection")
    pipeline = runpy.run_path(ROOT / "examples/inspection/pipeline.py")
    kinds = ["washer", "pin", "coin"] * 5
    decisions = pipeline["sort_tray"](pipeline["draw_tray"](kinds, seed=2))
    assert [kind for kind, _ in decisions] == kinds
    assert decisions[1:3] == [("pin", "small parts"), ("coin", "till")]


def test_mypy_catches_a_wrong_category_and_a_missing_argument(project):
    pipeline = project / "pipeline.py"
    assert run_mypy(pipeline).returncode == 0
    source = pipeline.read_text().replace(
        "destination(part_kind,", 'destination("washers",'
    )
    pipeline.write_text(source.replace("fill=part.fill, ", ""))
    report = run_mypy(pipeline).stdout
    assert "incompatible type \"Literal['washers']\"" in report
    assert 'Missing named argument "fill" for "kind"' in report


def test_the_hook_fails_once_a_module_is_stale(project):
    hook, _ = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    command = shlex.join([*hook["entry"].split(), *hook["args"]])
    assert run(command, project).returncode == 0
    spec = project / "inspection.tw"
    spec.write_text(spec.read_text().replace("800", "900"))
    stale = run(command, project)
    assert stale.returncode == 1
    assert "inspection.py is stale" in stale.stderr
