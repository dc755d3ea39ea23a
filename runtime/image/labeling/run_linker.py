"""A generated labeler's word logic, with the parameters that `link_runs` needs."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from treewright.runtime.image.connectivities import CONNECTIVITIES, Step
from treewright.runtime.image.labeling.layout import Layout, compute_layout
from treewright.runtime.image.labeling.linking import MAX_LINKS
from treewright.runtime.image.windows import (
    Pixels,
    Window,
    compile_loop,
    make_word_loop,
)


class RunLinker:
    """`logic(window)` returns a word for each of `offsets` (planes, bands, columns).

    Its bits mark the columns in which a run must be united with the run at that offset.
    """

    def __init__(
        self,
        logic: Callable[[Window], Pixels],
        offsets: Sequence[Step],
        *,
        connectivity: int,
        band_rows: int = 1,
        by_value: bool = False,
    ) -> None:
        assert len(offsets) <= MAX_LINKS
        self._loop = make_word_loop(logic, band_rows, tuple(offsets))
        self.connectivity = connectivity
        self.dimensions, self.max_hops = CONNECTIVITIES[connectivity]
        self.band_rows = band_rows
        self.by_value = by_value
        rows = list(dict.fromkeys(offset[:2] for offset in offsets))
        self.earlier_rows = np.array(rows, np.int64)
        self.links = np.array(
            [(*offset, 2 + rows.index(offset[:2])) for offset in offsets], np.int64
        )
        self.layer_count = 2 + len(rows) if by_value else band_rows

    def get_layout(self, shape: tuple[int, ...]) -> Layout:
        return compute_layout(shape, self.band_rows, (self.dimensions - 2, 1, 1))

    @functools.cached_property
    def loop_address(self) -> int:
        return compile_loop(self._loop)
