"""Labels a Fortran-order image as its transpose, without a copy, then renumbers it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from treewright.runtime.image.labeling.components import Components
from treewright.runtime.image.labeling.measuring import (
    AREA,
    HIGH,
    LOW,
    SUM,
    Accumulators,
)
from treewright.runtime.image.labeling.run_linker import RunLinker
from treewright.runtime.image.labeling.union_find import Indices
from treewright.runtime.image.memory_order import get_memory_order
from treewright.runtime.image.outputs import choose_label_dtype


def build_components(
    labeler: RunLinker, image: NDArray[Any], workers: int | None, **options: Any
) -> Components:
    """Find the components of an image in any memory order, or of a stack of 2D images."""
    if image.ndim == labeler.dimensions and get_memory_order(image).is_fortran:
        return TransposedComponents(labeler, image, workers, **options)
    return Components(labeler, image, workers, **options)


class TransposedComponents(Components):
    """Labels, selections and statistics refer to the image; all else to its transpose."""

    def __init__(
        self,
        labeler: RunLinker,
        image: NDArray[Any],
        workers: int | None,
        *,
        wrap: Sequence[int] = (),
        **options: Any,
    ) -> None:
        self.axis_map = (2, 1, 0) if image.ndim == 3 else (0, 2, 1)
        wrap = [self.axis_map[axis] for axis in wrap]
        super().__init__(labeler, image.T, workers, wrap=wrap, **options)
        self.shape = image.shape
        depth, height, _ = self.volume.shape
        order = self.find_first_pixels((1, depth, depth * height)).argsort()
        labels = np.zeros(self.count + 1, choose_label_dtype(self.count))
        labels[1:][order] = np.arange(1, self.count + 1)
        self.renumber(labels)

    def allocate_output(self, dtype: DTypeLike) -> NDArray[Any]:
        return super().allocate_output(dtype).reshape(self.shape[::-1]).T

    def paint(
        self, out: NDArray[Any], values: Indices | None = None, is_zeroed: bool = False
    ) -> None:
        super().paint(out.T, values, is_zeroed)

    def find_seeded_components(self, seeds: NDArray[Any]) -> NDArray[np.bool_]:
        return super().find_seeded_components(seeds.T)

    def compute_accumulators(self) -> Accumulators:
        columns = [
            first_column + axis
            for first_column in (SUM, LOW, HIGH)
            for axis in self.axis_map
        ]
        return super().compute_accumulators().take([AREA, *columns], axis=1)
