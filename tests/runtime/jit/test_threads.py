import threading

import numpy as np
import pytest

import treewright
from treewright.runtime.jit.threads import map_threaded


def test_jobs_run_in_parallel_and_return_in_order():
    barrier = threading.Barrier(2, timeout=30)
    assert map_threaded(lambda job: (barrier.wait(), job)[1], range(6), 2) == list(
        range(6)
    )


def test_the_earliest_failure_is_raised():
    with pytest.raises(ValueError, match="'x'"):
        map_threaded(int, ["1", "x", "y", "2"], 3)


@pytest.mark.parametrize("name", ["label", "erode", "contacts", "threshold_otsu"])
def test_a_small_image_does_not_skip_the_check_of_workers(name):
    with pytest.raises(treewright.TreewrightError, match="workers must be an integer"):
        getattr(treewright, name)(np.eye(3, dtype=np.uint8), workers=1.0)
