import os
import signal
import time

import dask
import psutil
from distributed import Client

from treewright.dask.cluster import start_local_cluster


def test_a_worker_that_is_slow_to_restart_is_not_abandoned():
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "0s"}),
        start_local_cluster(workers=1) as cluster,
        Client(cluster) as client,
    ):
        first_pid = client.submit(os.getpid, pure=False).result()
        os.kill(first_pid, signal.SIGKILL)
        assert client.submit(os.getpid, pure=False).result(timeout=120) != first_pid


def test_a_worker_that_loses_its_connection_is_restarted():
    def abort_connections():
        for stream in cluster.scheduler.stream_comms.values():
            stream.comm.abort()

    with start_local_cluster(workers=1) as cluster, Client(cluster) as client:
        first_pid = client.submit(os.getpid, pure=False).result()
        cluster.scheduler.loop.add_callback(abort_connections)
        while psutil.pid_exists(first_pid):
            time.sleep(0.05)
        assert client.submit(os.getpid, pure=False).result(timeout=120) != first_pid
