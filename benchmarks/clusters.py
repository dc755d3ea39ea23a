"""Timing on a Dask cluster, without reuse of the results of an earlier run."""

import gc
import time
from collections.abc import Callable
from typing import Any

from distributed import get_client


def _get_task_keys(dask_scheduler: Any) -> set[object]:
    return set(dask_scheduler.tasks)


def time_without_cached_results(call: Callable[[], object], runs: int) -> float:
    """Return the best time of `runs`, each started after the previous tasks are released."""
    client, best = get_client(), float("inf")
    inputs = client.run_on_scheduler(_get_task_keys)
    for _ in range(runs):
        start = time.perf_counter()
        call()
        best = min(best, time.perf_counter() - start)
        while client.run_on_scheduler(_get_task_keys) - inputs:
            gc.collect()
            time.sleep(0.05)
    return best
