"""`treewright label`, Zarr to Zarr, up to four times the memory of the cluster.

python -m benchmarks.dask_volumes [FRACTION ...]

The volumes hold grains, in one byte a voxel, and each is a fraction of the largest.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from distributed import Client

from benchmarks.harness import print_table
from treewright.dask.cluster import start_local_cluster

WORKERS, WORKER_BYTES = 2, 500_000_000
SIDE, CHUNK, GRAIN = 1024, 128, 8
MAX_VOLUME_BYTES = 4 * WORKERS * WORKER_BYTES


def write_volume(path: Path, voxels: float) -> int:
    """Grains so dense that one component runs through every chunk, beside many others."""
    slabs = int(np.ceil(voxels / (CHUNK * SIDE**2)))
    shape = (slabs * CHUNK, SIDE, SIDE)
    volume = zarr.create_array(path, shape=shape, dtype="u1", chunks=(CHUNK,) * 3)
    rng = np.random.default_rng(0)
    for slab in range(slabs):
        grains = rng.random((CHUNK // GRAIN, SIDE // GRAIN, SIDE // GRAIN)) < 0.11
        for axis in (2, 1, 0):
            grains = grains.repeat(GRAIN, axis)
        volume[slab * CHUNK : (slab + 1) * CHUNK] = grains.view(np.uint8)
    return volume.size


def time_label_command(client: Client, directory: Path) -> tuple[float, int]:
    command = [
        Path(sys.executable).with_name("treewright"),
        "label",
        directory / "in.zarr",
    ]
    command += ["-o", directory / "out.zarr", "--threshold", "0"]
    keys = {
        "CA_FILE": client.security.tls_ca_file,
        "CLIENT__CERT": client.security.tls_client_cert,
        "CLIENT__KEY": client.security.tls_client_key,
    }
    tls = {f"DASK_DISTRIBUTED__COMM__TLS__{name}": key for name, key in keys.items()}
    start = time.perf_counter()
    subprocess.run(
        [*command, "--scheduler", client.scheduler.address],
        env=os.environ | tls,
        check=True,
        capture_output=True,
    )
    seconds = time.perf_counter() - start
    return seconds, zarr.open_array(directory / "out.zarr").attrs["components"]


def get_memory_usage(dask_worker: Any) -> tuple[int, float]:
    """The worker's peak memory and all that it has spilled to disk, in bytes."""
    spilled = dask_worker.data.cumulative_metrics["disk-write", "bytes"]
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, spilled


def measure_rows(client: Client, fractions: list[float]) -> Iterator[list[object]]:
    workers = set(client.nthreads())
    for index, fraction in enumerate(fractions):
        with tempfile.TemporaryDirectory() as name:
            voxels = write_volume(Path(name, "in.zarr"), fraction * MAX_VOLUME_BYTES)
            if index == 0:  # the workers import and load their kernels
                time_label_command(client, Path(name))
            seconds, count = time_label_command(client, Path(name))
        assert set(client.nthreads()) == workers, "a worker ran out of memory"
        peaks, spills = zip(*client.run(get_memory_usage).values(), strict=True)
        size = voxels / 1e9, voxels / (WORKERS * WORKER_BYTES)
        memory = max(peaks) / 1e6, sum(spills) / 1e6
        yield [*size, count, seconds, seconds / voxels * 1e9, *memory]


def main() -> None:
    fractions = [float(argument) for argument in sys.argv[1:]] or [0.1, 0.3, 1.0]
    header = ["GB", "Times the memory", "Components", "Seconds", "Seconds a GB"]
    header += ["Worker's peak MB", "Spilled MB"]
    with (
        start_local_cluster(WORKERS, WORKER_BYTES) as cluster,
        Client(cluster) as client,
    ):
        print_table(header, measure_rows(client, fractions))


if __name__ == "__main__":
    main()
