"""Runs a benchmark as if on a processor with narrower vectors.

python -m benchmarks.widths avx2|128 labeling [SECTION ...]

Only Treewright is narrowed. The peers keep all that the processor has.
"""

import os
import subprocess
import sys

# Numba's names for a processor, and for its features.
WIDTHS = {
    "avx2": ("znver3", "+avx,+avx2,+bmi,+bmi2,+fma,+lzcnt,+popcnt,+sse4.2"),
    "128": ("x86-64-v2", "+popcnt,+sse4.2"),
}


def make_environment(width: str) -> dict[str, str]:
    name, features = WIDTHS[width]
    return {**os.environ, "NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}


if __name__ == "__main__":
    width, benchmark, *sections = sys.argv[1:]
    command = [sys.executable, "-m", f"benchmarks.{benchmark}", *sections]
    sys.exit(subprocess.call(command, env=make_environment(width)))
