import logging

import dask
import pytest
from distributed import Client

from treewright.dask.cluster import start_local_cluster


@pytest.fixture(autouse=True)
def one_thread():
    """Tests that ask for no cluster run their graphs in this thread."""
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(autouse=True)
def silent_cluster_logs(caplog):
    """Keep Dask's log silent during each test, as the command does."""
    caplog.set_level(logging.CRITICAL, "distributed")


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback, started as the command starts them."""
    levels = {handler: handler.level for handler in logging.getLogger().handlers}
    with start_local_cluster(workers=2) as started:
        # It silences the handlers of Dask's logger, which include those of `caplog`.
        for handler, level in levels.items():
            handler.setLevel(level)
        yield started


@pytest.fixture
def client(cluster, one_thread):
    with Client(cluster) as connected:
        connected.wait_for_workers(2, timeout=120)
        yield connected
