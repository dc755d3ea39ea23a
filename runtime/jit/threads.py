"""Runs kernels in parallel threads.

Kernels release the GIL, so ordinary threads suffice. They are started for each call: a
persistent pool does not survive `fork`, and Numba's `parallel=True` can hang under
`fork` or abort when two Python threads enter it.
"""

import os
from _thread import LockType, allocate_lock, start_new_thread
from collections.abc import Callable, Sequence
from typing import Any

from treewright.runtime.errors import TreewrightError


def resolve_worker_count(workers: int | None) -> int:
    """Validate `workers` and return it; for None, the number of usable CPUs."""
    if type(workers) is int and workers >= 1:  # the usual case, on every small image
        return workers
    if workers is None:
        return os.process_cpu_count() or 1
    if not hasattr(workers, "__index__") or workers < 1:
        raise TreewrightError(
            f"workers must be an integer of at least 1, not {workers!r}"
        )
    return int(workers)


def choose_thread_count(
    size: int, min_size_per_thread: int, workers: int | None
) -> int:
    """Return a count in 1..`workers` that gives each thread `min_size_per_thread`."""
    if workers is None and size < 2 * min_size_per_thread:
        return 1
    return min(resolve_worker_count(workers), size // min_size_per_thread or 1)


def map_threaded[Job, Result](
    function: Callable[[Job], Result], jobs: Sequence[Job], workers: int
) -> list[Result]:
    """Return `function(job)` for each job, in order, using up to `workers` threads.

    The calling thread is one of them, which hides the others' start-up latency. If jobs
    fail, the exception with the lowest job index is raised.
    """
    if workers == 1 or len(jobs) <= 1:
        return [function(job) for job in jobs]
    pending_indices = iter(range(len(jobs)))
    results: dict[int, Result] = {}
    errors: dict[int, BaseException] = {}

    def run_jobs() -> None:
        while not errors and (index := next(pending_indices, None)) is not None:
            try:
                results[index] = function(jobs[index])
            except BaseException as error:
                errors[index] = error

    def run_worker(done_lock: LockType) -> None:
        try:
            run_jobs()
        finally:
            done_lock.release()

    # `threading.Thread.start` blocks until the thread runs, which takes as long as
    # labeling a quarter of a megapixel.
    done_locks = []
    try:
        for _ in range(min(workers, len(jobs)) - 1):
            done_lock = allocate_lock()
            done_lock.acquire()
            start_new_thread(run_worker, (done_lock,))
            done_locks.append(done_lock)
        run_jobs()
    finally:
        for done_lock in done_locks:
            done_lock.acquire()
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(jobs))]


def map_stripes[Result](
    function: Callable[[int, int], Result],
    array: Any,
    min_size_per_thread: int,
    workers: int | None,
) -> list[Result]:
    """Return `function(start, stop)` for a range of `array`'s first axis on each thread."""
    thread_count = choose_thread_count(array.size, min_size_per_thread, workers)
    return map_subranges(function, len(array), thread_count)


def map_subranges[Result](
    function: Callable[[int, int], Result], length: int, thread_count: int
) -> list[Result]:
    """Return `function(start, stop)` for each thread's part of `range(length)`."""
    if thread_count == 1 or length <= 1:
        return [function(0, length)]
    ranges = split_range(0, length, min(thread_count, length))
    return map_threaded(lambda bounds: function(*bounds), ranges, len(ranges))


def split_range(start: int, stop: int, part_count: int) -> list[tuple[int, int]]:
    """Split `start:stop` into `part_count` nearly equal (start, stop) pairs."""
    length = stop - start
    return [
        (start + length * part // part_count, start + length * (part + 1) // part_count)
        for part in range(part_count)
    ]
