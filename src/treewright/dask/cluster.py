"""The cluster that a command runs on, and the progress of its tasks."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from tempfile import TemporaryDirectory
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster, Nanny, futures_of
from distributed.diagnostics.progressbar import TextProgressBar

from treewright.dask.tls import ClusterSecurity
from treewright.runtime.errors import TreewrightError
from treewright.runtime.jit.threads import resolve_worker_count

_CLUSTER_CONFIG: dict[str, Any] = {
    # By default, a nanny is closed for good if its worker is absent 15 s after any
    # earlier death: after a slow restart, or during a later one.
    "distributed.deploy.lost-worker-timeout": "52w",
    # Even with no dashboard, each process serves HTTP, and asks for no key there.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


class _RestartingNanny(Nanny):
    """Restarts a worker that loses its connection, where Dask would close for good.

    The scheduler is in this process, so a broken connection does not mean that it is gone.
    """

    def close_gracefully(self, reason: str = "nanny-close-gracefully") -> None:
        if reason != "worker-handle-scheduler-connection-broken":
            super().close_gracefully(reason)


@contextmanager
def start_local_cluster(
    workers: int | None, memory_limit: int | None = None
) -> Iterator[LocalCluster]:
    """A process for each worker, which only a `Client` of this object can reach.

    Whoever reaches a cluster can run code on it, so each connection needs a TLS key that
    is made for this one. Workers import from their scratch directory, so that is private.
    """
    with (
        TemporaryDirectory(dir=dask.config.get("temporary-directory")) as scratch,
        dask.config.set({"temporary-directory": scratch, **_CLUSTER_CONFIG}),
        LocalCluster(
            n_workers=resolve_worker_count(workers),
            threads_per_worker=1,
            worker_class=_RestartingNanny,
            memory_limit=memory_limit or "auto",
            host="127.0.0.1",
            security=ClusterSecurity.temporary(),  # type: ignore[no-untyped-call]
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
            preload=[__name__],
        ) as cluster,
    ):
        yield cluster


def dask_setup(worker: object) -> None:
    """Dask runs this in each local worker. Ctrl-C is for the command, which stops them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def connect_client(
    scheduler: str | None, workers: int | None, memory_limit: int | None
) -> Iterator[Client]:
    """A client of the scheduler at that address, or else of a new local cluster."""
    with ExitStack() as stack:
        cluster = scheduler or stack.enter_context(
            start_local_cluster(workers, memory_limit)
        )
        try:
            client = stack.enter_context(Client(cluster))
        except (OSError, ValueError) as error:
            raise TreewrightError(
                f"{scheduler}: cannot reach a Dask scheduler: {error}"
            ) from error
        try:
            yield client
        except KilledWorker as error:
            raise TreewrightError(
                "workers keep dying on the same task, most likely for lack of memory;"
                " give each one more, or store the image in smaller chunks"
            ) from error


def wait_with_progress(step: str, work: object) -> None:
    """Wait for futures or persisted collections, with progress on standard error."""
    with redirect_stdout(sys.stderr):
        _Progress(step, futures_of(work))


class _Progress(TextProgressBar):
    """One line that a terminal rewrites; in a log, a line for each tenth."""

    def __init__(self, step: str, futures: list[Any]) -> None:
        self.step, self.tenths = step, 0
        address = futures[0].client.scheduler.address
        super().__init__(futures, address)  # type: ignore[no-untyped-call]

    def _draw_bar(self, remaining: int, all: int, **_: object) -> None:
        percent = 100 * (all - remaining) // all if all else 100
        line = f"{self.step}: {percent}%, {self.elapsed:.0f} s"
        if sys.stdout.isatty():
            print(line, end="\r", flush=True)
        elif percent // 10 > self.tenths:
            self.tenths = percent // 10
            print(line, flush=True)

    def _draw_stop(self, **_: object) -> None:
        if sys.stdout.isatty():
            print()
