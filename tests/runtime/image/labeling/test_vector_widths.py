import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.widths import WIDTHS, make_environment
from treewright.runtime.jit.instructions import has_feature


@pytest.mark.parametrize("width", ["native", *WIDTHS])
def test_results_beside_guard_pages(width):
    if width != "native" and not has_feature({"128": "sse4.2"}.get(width, width)):
        pytest.skip("this processor cannot run that code")
    subprocess.run(
        [sys.executable, "-m", "tests.runtime.image.labeling.guarded"],
        cwd=Path(__file__).parents[4],
        env=None if width == "native" else make_environment(width),
        check=True,
    )
