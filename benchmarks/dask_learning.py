"""Training and scoring on a Dask frame, beside the same rows in memory.

python -m benchmarks.dask_learning [ROWS]

The second table gives each worker at most a quarter of the cases at once, as a frame
larger than memory would.
"""

import sys
from collections.abc import Iterator
from functools import partial
from unittest.mock import patch

import dask.dataframe as dd
from distributed import Client, wait

import treewright
from benchmarks.clusters import time_without_cached_results
from benchmarks.harness import print_table
from benchmarks.quest import make_quest_frame
from treewright.dask.cases import Limits
from treewright.dask.cluster import start_local_cluster

PARTITIONS = 8


def measure_rows(size: int) -> Iterator[list[object]]:
    frame = make_quest_frame(size).to_pandas()
    parts = dd.from_pandas(frame, npartitions=PARTITIONS).persist()
    wait(parts)
    for prune in ("error", "graft"):
        local, distributed = (
            partial(treewright.train, data, prune=prune) for data in (frame, parts)
        )
        yield [
            f"train, prune={prune}",
            time_without_cached_results(local, 2),
            time_without_cached_results(distributed, 2),
        ]
        assert str(distributed()) == str(local())
    model = treewright.train(frame)
    calls = partial(model.predict, frame), lambda: wait(model.predict(parts).persist())
    yield ["predict", *(time_without_cached_results(call, 3) for call in calls)]


def main() -> None:
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    with start_local_cluster(workers=None) as cluster, Client(cluster):
        times = "In memory s", "Dask s"
        print_table([f"Quest, {size:,} rows", *times], measure_rows(size))
        quarter = Limits(max_job_rows=size // 4, min_shard_rows=size // 4)
        with patch("treewright.dask.training._compute_limits", lambda _: quarter):
            print_table(["The same, divided among workers", *times], measure_rows(size))


if __name__ == "__main__":
    main()
