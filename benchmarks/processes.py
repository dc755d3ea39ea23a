"""Time and peak memory of whole processes. Linux only."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

TREEWRIGHT = str(Path(sys.executable).with_name("treewright"))

# A child inherits its parent's peak memory, so a small launcher starts the command.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", time.perf_counter() - start, usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def run(
    command: Sequence[str],
    directory: Path,
    environment: Mapping[str, str] | None = None,
) -> Run:
    launch = [sys.executable, "-S", "-c", _LAUNCHER, *command]
    process = subprocess.run(
        launch, cwd=directory, env=environment, capture_output=True, text=True
    )
    if process.returncode:
        raise SystemExit(f"{command} failed:\n{process.stdout}{process.stderr}")
    output, seconds, kibibytes = f". {process.stdout}".rsplit(maxsplit=2)
    return Run(float(seconds), int(kibibytes) * 1024 / 1e6, output[2:])


def run_warm(command: Sequence[str], directory: Path) -> Run:
    """Return the best of three runs, of which the first may fill the caches."""
    return min(run(command, directory) for _ in range(3))
