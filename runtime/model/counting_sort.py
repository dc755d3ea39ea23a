"""A counting sort, which partitions rows at a test with many branches."""

from treewright.runtime.jit.decorators import fragment
from treewright.runtime.model.memory import Array


@fragment
def convert_ranks_to_indices(
    ranks: Array, size: int, rank_count: int, cursors: Array
) -> None:
    """Replace each rank by its index in a stable sort; `cursors` get each rank's end."""
    for rank in range(rank_count):
        cursors[rank] = 0
    for i in range(size):
        cursors[ranks[i]] += 1
    position = 0
    for rank in range(rank_count):
        cursors[rank], position = position, position + cursors[rank]
    for i in range(size):
        rank = ranks[i]
        ranks[i] = position = cursors[rank]
        cursors[rank] = position + 1
