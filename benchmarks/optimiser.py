"""Time and peak memory of the exact solver on the 16-condition block table.

    python -m benchmarks.optimiser

Each round is a fresh process, so its first solve includes importing Numba, and its peak
memory is that of the whole process.
"""

import json
import resource
import subprocess
import sys
import time

from treewright.compiler.ir.tree import measure_tree
from treewright.compiler.optimise.dense import solve_dense
from treewright.compiler.optimise.problem import DenseTable

ROUNDS = 5
BLOCKS = """
labeler blocks:
    connectivity 8
    method tree
    mask:
        . b c d e
        g h i j k
        m n o p .
        . r s t .
    block o, p, s, t
"""


def measure(table: DenseTable) -> dict[str, float]:
    measurements: dict[str, float] = {}
    for name in "first solve, s", "later solve, s":
        start = time.perf_counter()
        solution = solve_dense(table)
        measurements[name] = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    measurements["peak, GB"] = peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    return measurements | vars(measure_tree(solution.tree))


def main() -> None:
    from benchmarks.harness import print_table
    from treewright.compiler.pipeline import compile_spec

    (plan,) = compile_spec(BLOCKS).plans
    assert isinstance(plan.problems[0], DenseTable)
    table = json.dumps(
        [list(map(int, plan.problems[0].costs)), list(plan.problems[0].actions)]
    )
    child = [sys.executable, "-m", "benchmarks.optimiser", "--child"]
    rounds = [
        json.loads(subprocess.check_output(child, input=table, text=True))
        for _ in range(ROUNDS)
    ]
    print_table(list(rounds[0]), [[min(r[name] for r in rounds) for name in rounds[0]]])


if __name__ == "__main__":
    if "--child" in sys.argv:
        print(json.dumps(measure(DenseTable(*json.load(sys.stdin)))))
    else:
        main()
