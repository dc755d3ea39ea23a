"""Labels each value of a column with the interval that contains it."""

import math
import random
import sys
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cache, cached_property

import numpy as np
import polars as pl

from treewright.compiler.ir.floats import find_first_float
from treewright.compiler.ir.intervals import Bound, Interval, IntervalSet
from treewright.compiler.ir.types import (
    NUMERIC,
    TEMPORAL,
    Type,
    TypeKind,
    to_microseconds,
)
from treewright.runtime.io.frames.columns import Column, Mask
from treewright.runtime.io.frames.kernels import (
    Codes,
    Floats,
    Words,
    add_number_labels,
    add_string_labels,
)
from treewright.runtime.io.frames.scaling import UNIT_LIMIT
from treewright.runtime.io.frames.string_views import (
    MAX_INLINE_BYTES,
    encode_string_view,
    iter_string_views,
)
from treewright.runtime.io.tabular.floats import compute_float32_limits

MICROSECOND_TYPES = (
    TypeKind.DATETIME,
    TypeKind.INSTANT,
    TypeKind.TIME,
    TypeKind.DURATION,
)
FLOAT_ENCODED_TYPES = (TypeKind.BOOL, *NUMERIC, *TEMPORAL)
_MAX_HASHED_STRINGS = 200


class IntervalIndex:
    """An unresolved row, or a value in no interval, gets `unresolved_label`."""

    def __init__(
        self,
        value_type: Type,
        labelled_intervals: Iterable[tuple[Interval, int]],
        null_label: int,
        unresolved_label: int,
    ) -> None:
        self.value_type = value_type
        self.null_label = null_label
        self.unresolved_label = unresolved_label
        label_above: dict[Bound | None, int] = {None: unresolved_label}
        for (low, high), label in labelled_intervals:
            label_above[low] = label
            if high:
                label_above.setdefault(high, unresolved_label)
        self.bounds = sorted(bound for bound in label_above if bound)
        interval_labels = [label_above[bound] for bound in (None, *self.bounds)]
        self.labels = np.array([*interval_labels, unresolved_label], np.int32)
        self._get_scaled_starts = cache(self._compute_scaled_starts)

    def add_labels(self, column: Column, out: Codes) -> None:
        """Add each row's label to `out`."""
        null_row_labels = None if column.null_mask is None else out[column.null_mask]
        is_nested = self.value_type.item or self.value_type.fields
        if is_nested and column.values is not None and not self.bounds:
            add_number_labels(column.values, np.empty(0), self.labels, out)
        elif column.values is None:
            assert column.dictionary is not None
            self._add_text_labels(column.dictionary, out)
        elif column.dictionary is not None:
            labels = np.zeros(len(column.dictionary) + 1, np.int32)
            self._add_text_labels(column.dictionary, labels[:-1])
            labels[-1] = self.unresolved_label
            codes = np.arange(1.0, len(column.dictionary))
            add_number_labels(column.values, codes, labels, out)
        elif column.scale is not None:
            starts = self._get_scaled_starts(column.scale)
            add_number_labels(column.values, starts, self.labels, out)
        elif self.value_type.kind in FLOAT_ENCODED_TYPES:
            values = column.values
            if column.error_bound is not None:
                ends = values - column.error_bound, values + column.error_bound
                low, high = (
                    np.searchsorted(self._steps[0], end, "right") for end in ends
                )
                values = np.where((low == high) & np.isfinite(ends[0]), values, np.nan)
            steps = self._float32_steps if column.is_float32 else self._steps
            add_number_labels(values, *steps, out)
        else:
            out += self.unresolved_label
        if null_row_labels is not None:
            out[column.null_mask] = null_row_labels + self.null_label

    def _compute_scaled_starts(self, scale: int) -> Floats:
        """Return the least integer at `scale` of each interval but the first."""
        starts = []
        for ordinal, is_above in self.bounds:
            units = Fraction(ordinal) * 10**scale
            start = math.floor(units) + 1 if is_above else math.ceil(units)
            starts.append(max(-UNIT_LIMIT, min(start, UNIT_LIMIT)))
        return np.array(starts, np.float64)

    @cached_property
    def _steps(self) -> tuple[Floats, Codes]:
        """The smallest float of each interval but the first, and the intervals' labels."""
        is_microseconds = self.value_type.kind in MICROSECOND_TYPES
        bounds = (
            (to_microseconds(ordinal) if is_microseconds else ordinal, above)
            for ordinal, above in self.bounds
        )
        starts, labels = list(map(find_first_float, bounds)), self.labels
        if self.value_type.kind == TypeKind.DECIMAL:  # no decimal is infinite
            lowest = -sys.float_info.max
            starts = [lowest, *(max(start, lowest) for start in starts), math.inf]
            labels = np.array(
                [self.unresolved_label, *labels, self.unresolved_label], np.int32
            )
        return np.array(starts, np.float64), labels

    @cached_property
    def _float32_steps(self) -> tuple[Floats, Codes]:
        """`_steps`, with each start moved to the least float32 that prints as no less."""
        starts, labels = self._steps
        with np.errstate(over="ignore"):
            limits = compute_float32_limits(np.nextafter(starts, -np.inf))
            float32_starts = np.nextafter(limits, np.inf)
        return np.where(np.isfinite(starts), float32_starts, starts), labels

    def _find_label(self, ordinal: object) -> int:
        return int(self.labels[bisect_right(self.bounds, (ordinal, False))])

    def _add_text_labels(self, strings: pl.Series, out: Codes) -> None:
        if self._perfect_hash:
            for chunk in iter_string_views(strings):
                row_count = len(chunk) // 2
                add_string_labels(chunk, *self._perfect_hash, out[:row_count])
                out = out[row_count:]
        elif self._string_labels:
            label_by_string, default_label = self._string_labels
            codes = strings.cast(
                pl.Enum(list(label_by_string)), strict=False
            ).to_physical()
            labels = np.array([*label_by_string.values(), default_label], np.int32)
            out += labels[codes.cast(pl.Int32).fill_null(-1).to_numpy()]
        else:
            # The smallest string above s is s with a NUL appended.
            starts = pl.Series(
                [f"{s}\0" if is_above else s for s, is_above in self.bounds]
            )
            out += self.labels[starts.search_sorted(strings, "right").to_numpy()]

    @cached_property
    def _string_labels(self) -> tuple[dict[str, int], int] | None:
        """The label of each listed string and of all others, if those share one label."""
        if self.value_type.choices:
            codes = enumerate(self.value_type.choices)
            return {
                string: self._find_label(index) for index, string in codes
            }, self.unresolved_label
        labelled_bounds = zip(
            [None, *self.bounds], [*self.bounds, None], self.labels, strict=False
        )
        default_labels = {
            int(label)
            for low, high, label in labelled_bounds
            if not self.value_type.is_singleton((low, high))
        }
        if len(default_labels) > 1:
            return None
        return {
            string: self._find_label(string) for string, _ in self.bounds
        }, default_labels.pop()

    @cached_property
    def _perfect_hash(self) -> tuple[Words, Words, Codes, int] | None:
        """A perfect hash of the listed strings, if they are few and short."""
        if not self._string_labels:
            return None
        label_by_string, default_label = self._string_labels
        max_byte_count = max(
            (len(string.encode()) for string in label_by_string), default=0
        )
        if (
            len(label_by_string) > _MAX_HASHED_STRINGS
            or max_byte_count > MAX_INLINE_BYTES
        ):
            return None
        keys = np.array(
            [encode_string_view(string) for string in label_by_string], np.uint64
        ).reshape(-1, 2)
        bits = math.ceil(math.log2(len(label_by_string) ** 2 + 2))
        rng = random.Random(0)
        for _ in range(100):
            factors = [rng.getrandbits(64) | 1 for _ in range(2)]
            hash_parameters = np.array([*factors, 64 - bits], np.uint64)
            slots = (keys * hash_parameters[:2]).sum(axis=1) >> hash_parameters[2]
            if len(set(slots.tolist())) == len(label_by_string):
                table = np.zeros((1 << bits, 2), np.uint64)
                labels = np.full(1 << bits, default_label, np.int32)
                table[slots], labels[slots] = keys, list(label_by_string.values())
                return hash_parameters, table.ravel(), labels, default_label
        return None


def label_rows(
    column: Column, value_type: Type, sets: Sequence[IntervalSet], row_count: int
) -> Codes:
    """Return the index of the one of the disjoint `sets` that holds each row, or -1."""
    labelled_intervals = [
        (interval, index)
        for index, values in enumerate(sets)
        for interval in values.iter_intervals()
    ]
    null_label = next(
        (index for index, values in enumerate(sets) if values.has_null), -1
    )
    labels = np.zeros(row_count, np.int32)
    interval_index = IntervalIndex(value_type, labelled_intervals, null_label, -1)
    interval_index.add_labels(column, labels)
    return labels


def find_invalid_rows(column: Column, value_type: Type, row_count: int) -> Mask:
    """Return a mask of the rows that are unresolved, or outside `value_type`'s domain."""
    return label_rows(column, value_type, [value_type.domain], row_count) < 0
