"""Computing an array a second time, so that Dask need not keep it from the first.

Dask holds a chunk until every task that uses it has run. If both passes of labeling
used the same tasks, the whole input would sit in memory while the joining step waited
for its last chunk. The second pass gets a copy of those tasks, held back until then.

`dask.graph_manipulation.bind` has this purpose, but does not hold back a task that
reads from a store in the graph, and that is how `from_zarr` and `from_array` work.
"""

from typing import Any

from dask._task_spec import convert_legacy_graph
from dask.array.core import Array
from dask.core import flatten, get_dependencies, toposort
from dask.task_spec import DataNode, GraphNode, Task, TaskRef
from dask.typing import Key


def clone_tasks_after(
    array: Array, barrier_key: str
) -> tuple[dict[Key, GraphNode], dict[Key, Key]]:
    """Tasks that compute `array` once the key `barrier_key` is ready, and each one's new key.

    Keys that have no copy stay shared: data that is in memory already, and the output
    of a peer-to-peer shuffle, which can be collected only once.
    """
    output_keys = set(flatten(array.__dask_keys__()))
    graph = convert_legacy_graph(dict(array.dask.cull(output_keys)))
    dependencies = {key: get_dependencies(graph, key) & graph.keys() for key in graph}
    barriers = {key for key, node in graph.items() if node.block_fusion}
    tasks: dict[Key, GraphNode] = {}
    renamed: dict[Key, Any] = {}
    for key in toposort(graph, dependencies=dependencies):
        node = graph[key]
        if (
            isinstance(node, DataNode)
            or key in barriers
            or dependencies[key] & barriers
        ):
            continue
        name, *index = key if isinstance(key, tuple) else (key,)
        copy = (f"again-{name}-{barrier_key}", *index)
        if any(dependency in renamed for dependency in dependencies[key]):
            tasks[copy] = node.substitute(renamed, key=copy)
        elif isinstance(node, Task):
            tasks[copy] = Task(copy, _return_after, TaskRef(barrier_key), node)
        else:
            continue
        renamed[key] = copy
    return tasks, renamed


def _return_after(barrier_key: object, result: object) -> object:
    return result
