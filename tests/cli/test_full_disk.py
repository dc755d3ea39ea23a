"""A write that exceeds RLIMIT_FSIZE gives exit status 1 and keeps the old file."""

import gc
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

from treewright import TreewrightError
from treewright.cli.main import main
from treewright.runtime.io.files import write_file

resource = pytest.importorskip("resource")

pytestmark = pytest.mark.filterwarnings(
    "error::pytest.PytestUnraisableExceptionWarning"
)

SPEC = """\
table size:
    input x: int
    output o: int
    | x    | o |
    | < 5  | 1 |
    | >= 5 | 2 |
"""
LABEL_SUFFIXES = "npy h5 tif png nii nii.gz zarr"
MODEL_SUFFIXES = "twm py tw pmml txt dot svg html"
COMMANDS = [
    *(f"label mask.npy -o out/o.{suffix}" for suffix in LABEL_SUFFIXES.split()),
    *(f"train rows.csv -o out/o.{suffix}" for suffix in MODEL_SUFFIXES.split()),
    *(f"run spec.tw --cases rows.csv -o out/o.{s}" for s in ("csv", "parquet", "xlsx")),
    "label mask.npy --preview out/o.png",
    "label mask.npy --stats out/o.csv",
    "sql spec.tw --dialect sqlite -o out/o.sql",
    "report spec.tw --html out/o.html",
]


@pytest.fixture(autouse=True)
def create_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()
    Path("spec.tw").write_text(SPEC)
    rows = "".join(f"{x},{'ab'[x % 200 < 90]}\n" for x in range(900))
    Path("rows.csv").write_text(f"x,class\n{rows}")
    np.save("mask.npy", np.random.default_rng(0).random((300, 261)) < 0.2)


@contextmanager
def limit_file_size(byte_count):
    """Python ignores SIGXFSZ, so a write past the limit fails with EFBIG."""
    original = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, original[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original)


def run_command(command):
    with pytest.raises(SystemExit) as raised:
        main(command.split())
    return raised.value.code


def read_outputs():
    return {p: p.is_file() and p.read_bytes() for p in Path("out").rglob("*")}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_failed_write_keeps_the_old_output(capsys, command):
    assert run_command(command) == 0, capsys.readouterr().err
    output = Path(command.split()[-1])
    size = max(len(content or b"") for content in read_outputs().values())
    if output.suffix in (".py", ".sql"):  # an identical one would not be rewritten
        output.write_bytes(output.read_bytes() + b"\n")
    expected = read_outputs()
    for limit in 0, size // 2, size - 9:
        capsys.readouterr()
        with limit_file_size(limit):
            status = run_command(command)
            gc.collect(1)
        lines = capsys.readouterr().err.splitlines()
        errors = [line for line in lines if not line.endswith(" ...")]  # not progress
        assert (status, errors) == (1, [f"{output}: cannot write: File too large"])
        assert read_outputs() == expected


def test_no_output_is_replaced_if_a_later_one_fails(capsys):
    Path("out/o.png").write_text("old")
    with limit_file_size(100_000):
        assert run_command("label mask.npy -o out/o.png --stats out/o.csv") == 1
    assert capsys.readouterr().err.startswith("out/o.csv: cannot write")
    assert read_outputs() == {Path("out/o.png"): b"old"}


def test_an_error_that_the_writer_discards_is_raised():
    def write_ignoring_errors(stream):
        with suppress(OSError):
            stream.write(bytes(1_000_000))

    with limit_file_size(10), pytest.raises(TreewrightError, match="too large"):
        write_file("out/o", write_ignoring_errors)
    assert not read_outputs()


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_partial_write_to_standard_output_fails(unbuffered):
    with open("out/o.txt", "wb") as output:
        result = subprocess.run(
            [sys.executable, "-B", "-m", "treewright", "sql", "--help"],
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, "PYTHONUNBUFFERED": unbuffered},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)),
        )
    assert result.returncode == 1
    assert result.stderr == "standard output: cannot write: File too large\n"
