"""A table written out in full: a cell for each case, the first axis varying fastest."""

import functools
import itertools
import math
import operator
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from treewright.compiler.optimise.bits import iter_set_bits

_MIN_SLICE_LENGTH = 16


class Grid(NamedTuple):
    shape: tuple[int, ...]
    actions: Sequence[int]
    weights: Sequence[int]
    # 1 where a fetch would be wasted; empty if no axis is lazy.
    wasted_fetches: Sequence[int] = ()

    def find_common_actions(self) -> int:
        return functools.reduce(operator.and_, set(self.actions))

    def select_cells(self, axis: int, keep: Sequence[int]) -> Grid:
        """Return the cells whose index along `axis` has a 1 in `keep`."""
        run = math.prod(self.shape[:axis])
        shape = (*self.shape[:axis], sum(keep), *self.shape[axis + 1 :])
        return Grid(shape, *(_select_runs(values, run, keep) for values in self[1:]))

    def split_axis(self, axis: int) -> tuple[Grid, Grid]:
        """Return the "no" and "yes" halves of a binary axis."""
        return self.select_cells(axis, (1, 0)), self.select_cells(axis, (0, 1))

    def with_fixed_alternatives(self) -> Grid:
        """Give each cell one action: the one that most undecided cells allow, in turn.

        This was the usual first step before trees were made from the sets themselves.
        """
        undecided, chosen = Counter(self.actions), {}
        while undecided:
            votes: Counter[int] = Counter()
            for allowed, count in undecided.items():
                votes.update(dict.fromkeys(iter_set_bits(allowed), count))
            winner = 1 << max(sorted(votes), key=votes.__getitem__)
            for allowed in [allowed for allowed in undecided if allowed & winner]:
                chosen[allowed] = winner
                del undecided[allowed]
        return self._replace(actions=[chosen[allowed] for allowed in self.actions])


def _select_runs(values: Sequence[int], run: int, keep: Sequence[int]) -> list[int]:
    """Split `values` into runs of length `run`, and select them by cycling `keep`."""
    if run < _MIN_SLICE_LENGTH:
        pattern = [kept for kept in keep for _ in range(run)]
        return list(itertools.compress(values, itertools.cycle(pattern)))
    chosen: list[int] = []
    for start in itertools.compress(range(0, len(values), run), itertools.cycle(keep)):
        chosen += values[start : start + run]
    return chosen
