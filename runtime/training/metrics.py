"""How well predictions match the actual classes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from treewright.runtime.io.display import align_columns
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.value_types import Value
from treewright.runtime.model.formats.formatting import format_model_value
from treewright.runtime.model.memory import Array

_MAX_MATRIX_CLASSES = 40


class ScoredRows(NamedTuple):
    """Rows that one tree has scored. Those that reach one leaf share an outcome."""

    actual: Array  # by row
    outcomes: Array  # by row
    weights: Array | None  # by row
    predicted: Array  # by outcome
    probabilities: Array | None  # outcome, class; None if there are too many to hold


@dataclass(frozen=True, eq=False)
class Confusion:
    """`counts[i, j]` rows of `classes[i]` were predicted to be of `classes[j]`.

    If `weighted`, each row counts as its weight, in every figure. A figure that the
    rows leave undefined is NaN.
    """

    target: Attribute  # its values are the classes of the tree and of the rows
    parts: Sequence[ScoredRows]
    costs: Array | None = None  # by actual and predicted class
    weighted: bool = False

    @property
    def classes(self) -> tuple[Value, ...]:
        return self.target.values

    @cached_property
    def counts(self) -> Array:
        size = len(self.classes)
        cells = [p.actual * size + p.predicted[p.outcomes] for p in self.parts]
        weights = None
        if self.weighted:
            weights = np.concatenate([np.asarray(p.weights) for p in self.parts])
        return np.bincount(np.concatenate(cells), weights, size**2).reshape(size, size)

    @property
    def rows(self) -> int:
        return sum(len(part.actual) for part in self.parts)

    @property
    def errors(self) -> float:
        errors: float = (self.counts.sum(axis=1) - self.counts.diagonal()).sum().item()
        return errors

    @property
    def error_rate(self) -> float:
        return _divide_or_nan(self.errors, self.counts.sum())

    @property
    def precision(self) -> dict[Value, float]:
        """For each class, the part of the predictions of it that were right."""
        return self._divide_diagonal(self.counts.sum(axis=0))

    @property
    def recall(self) -> dict[Value, float]:
        """For each class, the part of its rows that were predicted to be of it."""
        return self._divide_diagonal(self.counts.sum(axis=1))

    @cached_property
    def auc(self) -> float:
        """The area under the ROC curve of each class against the rest, averaged."""
        present = np.flatnonzero(self.counts.sum(axis=1))
        if self._by_outcome is None or len(present) < 2:
            return math.nan
        probabilities, counts = self._by_outcome
        totals, areas = counts.sum(axis=1), []
        for label in present:
            ranks = np.unique(probabilities[:, label], return_inverse=True)[1]
            own = np.bincount(ranks, counts[:, label])
            others = np.bincount(ranks, totals - counts[:, label])
            below = others.cumsum() - others / 2  # a tie counts as half
            areas.append((own * below).sum() / (own.sum() * others.sum()))
        return float(np.mean(areas))

    @property
    def log_loss(self) -> float:
        """The mean of -ln(the actual class's probability), which is kept above 2^-52."""
        if self._by_outcome is None:
            return math.nan
        probabilities, counts = self._by_outcome
        return _divide_or_nan(
            (counts * -np.log(probabilities.clip(2**-52))).sum(), counts.sum()
        )

    @property
    def brier_score(self) -> float:
        """The mean squared error of the probabilities, summed over the classes.

        For two classes it is halved, which makes it the error of either one alone.
        """
        if self._by_outcome is None:
            return math.nan
        probabilities, counts = self._by_outcome
        others = counts.sum(axis=1, keepdims=True) - counts
        squares = counts * (1 - probabilities) ** 2 + others * probabilities**2
        scale = 2 if len(self.classes) == 2 else 1
        return _divide_or_nan(squares.sum(), scale * counts.sum())

    @property
    def expected_cost(self) -> float:
        """The mean cost of a row's prediction. Without costs, it is the error rate."""
        if self.costs is None:
            return self.error_rate
        return _divide_or_nan((self.counts * self.costs).sum(), self.counts.sum())

    def _divide_diagonal(self, totals: Array) -> dict[Value, float]:
        return dict(
            zip(
                self.classes,
                map(_divide_or_nan, self.counts.diagonal(), totals, strict=False),
                strict=True,
            )
        )

    @cached_property
    def _by_outcome(self) -> tuple[Array, Array] | None:
        """The probabilities of each outcome, and the actual classes that it met."""
        probabilities, counts = [], []
        for part in self.parts:
            if part.probabilities is None:
                return None
            cells = part.outcomes * len(self.classes) + part.actual
            weights = part.weights if self.weighted else None
            probabilities.append(part.probabilities)
            counts.append(np.bincount(cells, weights, part.probabilities.size))
        return np.concatenate(probabilities), np.concatenate(counts).reshape(
            -1, len(self.classes)
        )

    def format_scores(self) -> str:
        """Return the figures other than the error rate, on one line."""
        scores = {
            "AUC": _format_score(self.auc, ".3f"),
            "log loss": _format_score(self.log_loss, ".3f"),
            "Brier score": _format_score(self.brier_score, ".4f"),
            "expected cost": _format_score(self.expected_cost, "#.4g"),
        }
        return ", ".join(f"{name} {text}" for name, text in scores.items())

    def format_class_tables(self) -> list[str]:
        """Return the lines of the matrix, and of each class's precision and recall."""
        if len(self.classes) > _MAX_MATRIX_CLASSES:
            return [f"{len(self.classes)} classes are too many for a matrix"]
        names = [format_model_value(self.target.type, value) for value in self.classes]
        matrix, rates = [["", *names]], [["", "precision", "recall"]]
        precisions, recalls = self.precision.values(), self.recall.values()
        for name, row, *pair in zip(
            names, self.counts, precisions, recalls, strict=True
        ):
            matrix.append([name, *map(format_count, row)])
            rates.append([name, *(_format_score(rate, ".2%") for rate in pair)])
        return [
            "Confusion matrix (a row for each actual class, a column for each predicted):",
            *format_grid(matrix),
            "By class:",
            *format_grid(rates),
        ]

    def __str__(self) -> str:
        errors, total = format_count(self.errors), format_count(self.counts.sum())
        unit = "cases, weighted" if self.weighted else "rows"
        rate = _format_score(self.error_rate, ".2%")
        summary = f"Error: {rate} ({errors} of {total} {unit})"
        return "\n".join([summary, *self.format_class_tables(), self.format_scores()])

    def __repr__(self) -> str:
        suffix = ", weighted" if self.weighted else ""
        return f"<Confusion of {self.rows:,} rows{suffix}: {self.error_rate:.2%} wrong>"


def format_count(count: float) -> str:
    return f"{round(count, 2):.12g}"


def format_grid(cells: list[list[str]]) -> list[str]:
    return [f"  {'  '.join(row)}".rstrip() for row in align_columns(cells)]


def _format_score(number: float, format_spec: str) -> str:
    return "-" if math.isnan(number) else format(number, format_spec)


def _divide_or_nan(part: float, total: float) -> float:
    return float(part / total) if total else math.nan
