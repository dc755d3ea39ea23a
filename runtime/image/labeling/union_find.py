"""Disjoint sets in one array. `parent[i] <= i`, so a set's root is its first member."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.jit.decorators import inline
from treewright.runtime.jit.instructions import get_unchecked_view, select_branchless

type Indices = NDArray[np.signedinteger[Any]]


@inline
def find_root(parent: Indices, member: int) -> int:
    """Return the root of `member`'s set, with path halving."""
    parent_view = get_unchecked_view(parent)
    # Most members are within two steps of their root, and need no loop iteration.
    root: int = parent_view[parent_view[member]]
    while parent_view[root] != root:
        parent_view[root] = parent_view[parent_view[root]]
        root = parent_view[root]
    return root


@inline
def union(parent: Indices, first: int, second: int) -> int:
    """Join the sets of two members, and return the new root."""
    parent_view = get_unchecked_view(parent)
    first_root, second_root = find_root(parent, first), find_root(parent, second)
    root = select_branchless(first_root < second_root, first_root, second_root)
    parent_view[first_root] = parent_view[second_root] = parent_view[first] = (
        parent_view[second]
    ) = root
    return root
