"""How the process ends, which only a real one shows."""

import os
import subprocess
import sys

import pytest

INTERRUPTED_IN_A_CALLBACK = """
import ctypes, signal, time
from treewright.cli import main

def command(arguments):
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()
    for _ in range(3000):
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
main.main = command
main.start()
"""


def run(*arguments, stdout=None):
    result = subprocess.run(
        [sys.executable, *arguments],
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, "PYTHONUNBUFFERED": ""},
    )
    return result.returncode, result.stderr


def test_ctrl_c_is_never_lost():
    assert run("-c", INTERRUPTED_IN_A_CALLBACK) == (130, "")


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        assert run("-m", "treewright", "--version", stdout=pipe) == (1, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_under_standard_output():
    with open("/dev/full", "wb") as full:
        ending = run("-m", "treewright", "--version", stdout=full)
    assert ending == (1, "standard output: cannot write: No space left on device\n")
