"""The components of a Dask array, as a graph with a few tasks for each chunk.

    chunk -> survey -> link --+                     +--> chunk again -> paint
    chunk -> survey -> link --+--> join (one task) -+--> chunk again -> paint

The second pass finds each chunk's pieces afresh, which is cheaper than storing them.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import dask
import dask.array as da
import numpy as np
from dask.array.core import Array
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import GraphNode, List, Task, TaskRef
from dask.tokenize import tokenize
from dask.typing import Key
from numpy.typing import DTypeLike, NDArray

from treewright.dask.recompute import clone_tasks_after
from treewright.runtime.image.inputs import drop_empty_chunks
from treewright.runtime.image.labeling import chunks
from treewright.runtime.image.labeling.measuring import (
    ComponentStats,
    build_component_stats,
)
from treewright.runtime.image.outputs import choose_label_dtype

if TYPE_CHECKING:
    from distributed import Client

type ComponentSelector = Callable[[ComponentStats], NDArray[np.bool_]]


@dataclass(frozen=True, eq=False)
class LazyStats:
    """The arrays of `ComponentStats`, as Dask arrays whose length is not yet known."""

    area: Array
    bbox: Array
    centroid: Array
    value: Array | None = None

    def compute(self, **options: Any) -> ComponentStats:
        """All of them, from one pass over the image."""
        arrays = self.area, self.bbox, self.centroid, self.value
        return ComponentStats(*dask.base.compute(*arrays, **options))


class ChunkedComponents:
    """Builds the graphs. Statistics and selection need `measure`."""

    def __init__(
        self,
        image: object,
        find: chunks.ComponentFinder,
        wrapped: Sequence[int],
        measure: bool,
    ) -> None:
        self.image: Array = drop_empty_chunks(da.asarray(image))
        self.find = find
        # An empty image costs nothing, and validates the options now.
        self.labeler = find(np.empty((0,) * self.image.ndim, self.image.dtype)).labeler
        self.chunking = chunks.ChunkGrid(self.image.chunks, wrapped)
        token = tokenize(self.image.name, find, wrapped, measure)
        self.join_key, self.stats_key = f"join-{token}", f"stats-{token}"
        self.results = [self.join_key, self.stats_key][: 1 + measure]
        self.graph = _add_layer(
            self.image.__dask_graph__(),
            self.join_key,
            self._build_first_pass(token, measure),
        )

    def persist(self, client: Client) -> list[Any]:
        """Start the first pass, and build later graphs on its results: these futures."""
        graph = self.image.__dask_optimize__(self.graph, self.results)
        futures: list[Any] = client.get(graph, self.results, sync=False)
        futures_by_key = dict(zip(self.results, futures, strict=True))
        self.graph = _add_layer(
            self.image.__dask_graph__(), self.join_key, futures_by_key
        )
        return futures

    def count(self) -> Array:
        name = f"count-{self.join_key}"
        task = Task((name,), _get_component_count, TaskRef(self.join_key))
        graph = _add_layer(self.graph, name, {task.key: task})
        return Array(graph, name, (), meta=np.empty((), np.int64))

    def build_labels(self, dtype: DTypeLike | None = None) -> Array:
        """By default, of a type that holds as many components as the shape could."""
        label_dtype = np.dtype(
            choose_label_dtype(self._compute_max_components())
            if dtype is None
            else dtype
        )
        name = f"label-{tokenize(self.join_key, label_dtype)}"
        return self._build_second_pass(
            name, chunks.label_chunk, label_dtype, label_dtype, self.join_key
        )

    def select(self, choose: ComponentSelector) -> Array:
        """The pixels of the components that `choose` picks by their statistics."""
        return self._apply_choice("select", chunks.select_chunk, np.dtype(bool), choose)

    def erase(self, choose: ComponentSelector) -> Array:
        """Return the image with 0 for the components that `choose` picks."""
        dtype = self.image.dtype.newbyteorder("=")
        return self._apply_choice("erase", chunks.erase_chunk, dtype, choose)

    def compute_stats(self) -> LazyStats:
        axes, by_value = self.image.ndim, self.labeler.by_value
        return LazyStats(
            self._build_statistic("area", np.int64),
            self._build_statistic("bbox", np.int64, 2 * axes),
            self._build_statistic("centroid", np.float64, axes),
            self._build_statistic("value", self.image.dtype) if by_value else None,
        )

    def _apply_choice(
        self,
        prefix: str,
        paint: Callable[..., NDArray[Any]],
        dtype: np.dtype[Any],
        choose: ComponentSelector,
    ) -> Array:
        token = tokenize(self.join_key, choose)
        barrier_key, name = f"choose-{token}", f"{prefix}-{token}"
        selection_task = Task(barrier_key, choose, TaskRef(self.stats_key))
        self.graph = _add_layer(self.graph, barrier_key, {barrier_key: selection_task})
        return self._build_second_pass(
            name, paint, dtype, TaskRef(barrier_key), barrier_key
        )

    def _build_first_pass(self, token: str, measure: bool) -> dict[Key, GraphNode]:
        summaries, links = f"survey-{token}", f"link-{token}"
        image, chunking, max_hops = self.image, self.chunking, self.labeler.max_hops
        tasks = []
        for cell, chunk_index in chunking.chunk_indices.items():
            block = TaskRef((image.name, *cell[-image.ndim :]))
            own = (
                summaries,
                chunk_index,
            )
            faces = chunking.list_shared_faces(cell) if image.size else []
            chunk_location = chunking.origins[chunk_index], image.shape[-2], faces
            tasks.append(
                Task(
                    own,
                    chunks.summarise_chunk,
                    self.find,
                    block,
                    *chunk_location,
                    measure,
                )
            )
            earlier = (
                list(chunking.iter_earlier_chunks(cell, max_hops)) if faces else []
            )
            others = (TaskRef((summaries, other)) for _, other in earlier)
            arguments = chunk_index, TaskRef(own), max_hops, earlier, *others
            tasks.append(Task((links, chunk_index), chunks.link_chunk, *arguments))
        records = List(*(TaskRef((links, n)) for n in chunking.chunk_indices.values()))
        tasks.append(Task(self.join_key, chunks.join_chunks, records))
        if measure:
            joined, values = (TaskRef(self.join_key), records), None
            accumulators = Task(None, chunks.join_accumulators, *joined)
            if self.labeler.by_value:
                values = Task(None, chunks.join_values, *joined, image.dtype)
            tasks.append(
                Task(
                    self.stats_key,
                    build_component_stats,
                    accumulators,
                    image.ndim,
                    values,
                )
            )
        return {task.key: task for task in tasks}

    def _build_second_pass(
        self,
        name: str,
        paint: Callable[..., NDArray[Any]],
        dtype: np.dtype[Any],
        extra_argument: object,
        barrier_key: str,
    ) -> Array:
        """Call `paint(find, block, numbering, chunk, detail)` for each chunk, after the barrier."""
        image = self.image
        tasks, renamed = clone_tasks_after(image, barrier_key)
        for chunk_index, block in enumerate(np.ndindex(image.numblocks)):
            key, source = (name, *block), (image.name, *block)
            inputs = TaskRef(renamed.get(source, source)), TaskRef(self.join_key)
            tasks[key] = Task(
                key, paint, self.find, *inputs, chunk_index, extra_argument
            )
        meta = np.empty((0,) * image.ndim, dtype)
        return Array(_add_layer(self.graph, name, tasks), name, image.chunks, meta=meta)

    def _build_statistic(self, field: str, dtype: DTypeLike, *width: int) -> Array:
        name = f"{field}-{self.stats_key}"
        key = (name, *(0 for _ in range(1 + len(width))))
        task = Task(key, getattr, TaskRef(self.stats_key), field)
        lengths = [(length,) for length in (math.nan, *width)]
        graph = _add_layer(self.graph, name, {key: task})
        return Array(graph, name, tuple(lengths), meta=np.empty((0, *width), dtype))

    def _compute_max_components(self) -> int:
        shape = self.image.shape
        if self.labeler.by_value:
            return int(math.prod(shape))
        if self.labeler.max_hops == len(shape):
            return int(math.prod((length + 1) // 2 for length in shape))
        return int(math.prod(shape) + 1) // 2


def _add_layer(graph: Any, name: str, tasks: Mapping[Any, Any]) -> HighLevelGraph:
    """`graph` with one more layer, which may draw on any of the others."""
    return HighLevelGraph(
        {**graph.layers, name: MaterializedLayer(tasks)},
        {**graph.dependencies, name: set(graph.layers)},
    )


def _get_component_count(numbering: chunks.Numbering) -> np.int64:
    return np.int64(numbering.component_count)
