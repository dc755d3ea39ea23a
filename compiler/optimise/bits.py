"""Integer arithmetic, which gives the same result on every machine."""

import functools
import math
import operator
from collections.abc import Iterable, Iterator

from treewright.compiler.optimise.problem import Number

LOG_UNIT = 1 << 10


def iter_set_bits(bits: int) -> Iterator[int]:
    """Yield the indices of the set bits, lowest first."""
    while bits:
        rest = bits & (bits - 1)
        yield (bits ^ rest).bit_length() - 1
        bits = rest


def find_lowest_bit(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


def union(sets: Iterable[int]) -> int:
    return functools.reduce(operator.or_, sets, 0)


def compute_common_denominator(numbers: Iterable[Number]) -> int:
    return math.lcm(*{number.denominator for number in numbers})


def find_run_boundaries(bits: int) -> list[int]:
    """Return the start and stop indices of the runs of set bits, alternately."""
    return list(iter_set_bits(bits ^ bits << 1))


def iter_bit_runs(bits: int) -> Iterator[tuple[int, int]]:
    """Yield (start, stop) for each run of set bits."""
    ends = iter(find_run_boundaries(bits))
    return zip(ends, ends, strict=True)


@functools.cache
def log2(count: int) -> int:
    """Return the base-2 logarithm of `count` times LOG_UNIT, rounded down."""
    return int(count**LOG_UNIT).bit_length() - 1
