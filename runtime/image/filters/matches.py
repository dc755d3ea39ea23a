"""The pass that requires certain neighbours, given at run time, to be 1 and others 0.

It costs one step per vertical run of the footprint, not per cell. The result is first
ANDed with the top cell of the longest runs. It is then folded: ANDed with itself
shifted by some rows, which extends every run so far downwards. Each shorter run is
added once the remaining length equals its own, down to length one.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.errors import ImageError
from treewright.runtime.image.bitrows import ALL, NONE, Words
from treewright.runtime.image.filters.loops import Loop
from treewright.runtime.image.filters.passes import Filter
from treewright.runtime.image.windows import shifted
from treewright.runtime.jit.decorators import make_closure_kernel
from treewright.runtime.jit.instructions import assume_no_aliasing, get_pointer

MAX_RUNS = 1 << 18
BLOCK_WORDS = 1024

_FOLD = 2  # an opcode; opcodes 0 and 1 are the value that a run must have


class Pattern(NamedTuple):
    """Neighbours that must all have one value."""

    cells: NDArray[np.bool_]
    center: tuple[int, ...]
    value: int

    @property
    def radius(self) -> NDArray[np.intp]:
        """The maximum distance of a cell from the center, along each axis."""
        axes = range(self.cells.ndim)
        occupied_by_axis = (
            self.cells.any(
                tuple(other_axis for other_axis in axes if other_axis != axis)
            )
            for axis in axes
        )
        indices_and_centers = zip(
            map(np.flatnonzero, occupied_by_axis), self.center, strict=True
        )
        return np.array(
            [
                abs(indices - center).max(initial=0)
                for indices, center in indices_and_centers
            ]
        )

    def transpose(self) -> Pattern:
        return Pattern(self.cells.T, self.center[::-1], self.value)


class Match(NamedTuple):
    """A pass's operands, for normal and for reversed axes, and its radius."""

    operands: tuple[NDArray[np.int64], NDArray[np.int64]]
    radius: NDArray[np.intp]

    @classmethod
    def from_patterns(cls, *patterns: Pattern, negated: bool = False) -> Match:
        """Match the pixels where all `patterns` hold or, if `negated`, the others."""
        steps_forward = _build_steps(*patterns)
        steps_transposed = _build_steps(*map(Pattern.transpose, patterns))
        return cls(
            (
                np.append([len(steps_forward), negated], steps_forward),
                np.append([len(steps_transposed), negated], steps_transposed),
            ),
            np.array([pattern.radius for pattern in patterns], np.intp).max(axis=0),
        )


class MatchFilter(Filter):
    """A filter whose passes are `Match` operands, interpreted by one shared loop."""

    extra_axis_hint = (
        "; the footprint is {dimensions}D. If the first axis holds separate images,"
        " pass batch=True"
    )

    def get_loop(self, logic: Match) -> Loop:
        return _MATCH_LOOP

    def get_operands(self, logic: Match, is_reversed: bool) -> NDArray[np.int64]:
        return logic.operands[is_reversed]

    @property
    def halo(self) -> tuple[int, ...]:
        return tuple(np.sum([match.radius for match, _ in self.passes], 0).tolist())


def build_match_filter(passes: list[tuple[Match, str]]) -> Filter:
    radius = np.max([match.radius for match, _ in passes], axis=0)
    return MatchFilter(passes, reach=tuple(radius.tolist()))


def _build_steps(*patterns: Pattern) -> NDArray[np.int64]:
    """Return a row per step: the words needed past a block's end, opcode, z, y and x."""
    runs = np.concatenate([_build_run_steps(pattern) for pattern in patterns])
    runs = runs[np.argsort(runs[:, 0], kind="stable")]
    starts = [*np.flatnonzero(np.diff(runs[:, 0], prepend=-1)).tolist(), len(runs)]
    steps = [runs[:0]]  # in reverse order
    extra_words = 0
    for start, stop in itertools.pairwise(starts):
        while extra_words < runs[start, 0]:
            fold_rows = min(extra_words + 1, runs[start, 0] - extra_words)
            steps.append(np.array([[extra_words, _FOLD, 0, fold_rows, 0]]))
            extra_words += fold_rows
        steps.append(runs[start:stop])
    return np.concatenate(steps)[::-1]


def _build_run_steps(pattern: Pattern) -> NDArray[np.int64]:
    """Return the step that matches the top cell of each vertical run."""
    columns = pattern.cells.reshape(-1, *pattern.cells.shape[-2:]).swapaxes(1, 2)
    edges = np.diff(columns, prepend=False, append=False)
    if np.count_nonzero(edges) > 2 * MAX_RUNS:
        raise ImageError(
            f"the footprint is too complex: it has over {MAX_RUNS:,} runs of cells"
        )
    z, x, y = np.nonzero(edges)
    run_offsets = np.column_stack([z, y, x])[::2] - (0, *pattern.center)[-3:]
    lengths = y[1::2] - y[::2]
    return np.column_stack(
        [lengths - 1, np.full_like(lengths, pattern.value), run_offsets]
    )


def _run_match(
    words: Words,
    results: Words,
    count: int,
    plane_stride: int,
    strip_stride: int,
    _: int,
    operands: Any,
) -> None:
    assume_no_aliasing()
    step_count = operands[0]
    extra_words = operands[2] if step_count else 0  # the first step needs the maximum
    block_length = max(BLOCK_WORDS, 8 * extra_words)
    for start in range(0, count, block_length):
        source, target = get_pointer(words, start), get_pointer(results, start)
        length = min(block_length, count - start)
        for word_index in range(length + extra_words):
            target[word_index] = ALL
        for index in range(step_count):
            step = get_pointer(operands, 2 + 5 * index)
            offset = step[2], step[3], step[4]
            inversion_mask = NONE if step[1] else ALL
            if step[1] == _FOLD:
                for word_index in range(length + step[0]):
                    target[word_index] &= target[word_index + offset[1]]
            else:
                for word_index in range(length + step[0]):
                    window = (
                        source,
                        word_index,
                        1,
                        plane_stride,
                        0,
                        0,
                        strip_stride,
                        0,
                        target,
                        0,
                    )
                    target[word_index] &= shifted(window, offset) ^ inversion_mask
        if operands[1]:
            for word_index in range(length):
                target[word_index] ^= ALL


_MATCH_LOOP = make_closure_kernel(_run_match, _run_match, for_c=True)
