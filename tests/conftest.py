import os
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from treewright.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def corpus():
    """The directory of external images, training sets and DMN tables."""
    if "TREEWRIGHT_DATA" not in os.environ:
        pytest.skip("set TREEWRIGHT_DATA to run the corpus tests")
    return Path(os.environ["TREEWRIGHT_DATA"]).resolve()


@pytest.fixture
def cli(capfd):
    """Run the command line in this process; returns its status, out and err."""

    def run_command(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as raised:
            main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        return SimpleNamespace(status=raised.value.code, out=out, err=err)

    return run_command


@pytest.fixture
def write_spec(tmp_path):
    def write_file(text, name="spec.tw"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write_file
