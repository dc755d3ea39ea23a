"""Compares two trained trees by their classes, probabilities and parameters."""

from collections import Counter
from collections.abc import Hashable, Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.compiler.analysis.diff.fingerprints import get_prediction_state
from treewright.compiler.analysis.diff.formatting import format_box
from treewright.compiler.analysis.diff.regions import (
    MAX_REGIONS,
    ChangedBox,
    Difference,
    ProbabilityRegion,
    Region,
    merge_boxes,
)
from treewright.compiler.analysis.diff.search import Box, Search, SpecialOutcome
from treewright.compiler.check.model_tables import (
    TYPES,
    get_branch_values,
    get_parameter_names,
)
from treewright.compiler.evaluate.case_columns import CaseBatch, map_distinct_rows
from treewright.compiler.ir.intervals import IntervalSet
from treewright.compiler.ir.nodes import Variable
from treewright.compiler.ir.types import FLOAT, Type, make_enum_type
from treewright.runtime.io.tabular.options import ReadOptions
from treewright.runtime.io.tabular.table import DictionaryColumn, Table
from treewright.runtime.io.tabular.value_types import from_number
from treewright.runtime.model.formats.formatting import format_model_value
from treewright.runtime.model.risk import RISK_DECIMALS, select_risk_class
from treewright.runtime.model.tree import LEAF, Branch, TreeModel

type Array = NDArray[Any]

_MAX_BLOCK_PROBABILITIES = 1 << 22  # of one tree, held at once
_SCORE_TOLERANCE = 1e-9  # a lead this large survives the rounding of the scores' sums


def compare_trees(old: TreeModel, new: TreeModel) -> Difference:
    difference = _compare_answers(old, new)
    _compare_parameters(difference, old, new)
    return difference


def _compare_parameters(difference: Difference, old: TreeModel, new: TreeModel) -> None:
    """Record in `difference` each parameter that makes a valid call of `old` fail."""
    old_names, new_names = get_parameter_names(old), get_parameter_names(new)
    old_required = {old_names[column] for column in old.used_columns}
    new_required = [new_names[column] for column in new.used_columns]
    difference.required = [name for name in new_required if name not in old_required]
    removed = [name for name in old_names.values() if name not in new_names.values()]
    for names, change in (difference.required, "Now required"), (
        removed,
        "No longer accepted",
    ):
        if names:
            difference.status = "changed"
            difference.notes.append(f"{change}: {', '.join(names)}.")


def _compare_answers(old: TreeModel, new: TreeModel) -> Difference:
    if get_prediction_state(old) == get_prediction_state(new):
        return Difference("unchanged")
    types = _unify_attribute_types(old, new)
    if incomparable := [
        name for name, value_type in types.items() if value_type is None
    ]:
        note = f"The trees' tests of {', '.join(incomparable)} cannot be compared."
        return Difference("unproved", complete=False, notes=[note])
    distributed_attributes = {
        tree.metadata[column].name
        for tree in (old, new)
        for node, column in enumerate(tree.split_columns.tolist())
        if column != LEAF and node not in tree.missing_branch
    }
    variables = {
        name: Variable(name, attribute_type.with_null())
        for name, attribute_type in types.items()
        if attribute_type
    }
    # Missing values multiply the regions, so they are searched only to decide the status.
    non_null_variables = variables | {
        name: Variable(name, variables[name].type.with_null(False))
        for name in distributed_attributes
    }
    difference = _compare_classes(old, new, non_null_variables)
    if distributed_attributes and difference.status == "unchanged":
        difference = _compare_classes(old, new, variables)
        if difference.status != "unchanged":
            difference.notes.insert(0, "Rows with no unknown value get the same class.")
    elif distributed_attributes:
        difference.complete = False
        difference.notes.append(
            "Rows with unknown values may change outside these regions."
        )

    changes = list(_iter_probability_changes(old, new, non_null_variables))
    if distributed_attributes and not changes:
        changes = list(islice(_iter_probability_changes(old, new, variables), 1))
    explored = [(box, change) for box, change in changes if change]
    explored.sort(key=lambda item: -round(abs(item[1][2] - item[1][1]), RISK_DECIMALS))
    difference.probability_regions = [
        ProbabilityRegion(format_box(_enumerate_categories(box)), *change)
        for box, change in explored[:MAX_REGIONS]
    ]
    if len(explored) < len(changes):
        difference.notes.append("Some inputs' probabilities could not be compared.")
    if difference.status == "unchanged" and changes:
        difference.status = "unproved"
        difference.notes.append("Every input keeps its class.")
    if explored:
        difference.status = "changed"
    return difference


def _enumerate_categories(box: Box) -> Box:
    """Return `box` with each range of category ordinals as its members, for printing."""
    enumerated = dict(box)
    for variable, values in box.items():
        if choices := variable.type.choices:
            members = (index for index in range(len(choices)) if index in values)
            enumerated[variable] = IntervalSet.from_ordinals(members)._replace(
                has_null=values.has_null
            )
    return enumerated


def _compare_classes(
    old: TreeModel, new: TreeModel, variables: dict[str, Variable]
) -> Difference:
    changed_boxes: list[ChangedBox] = []
    for box, before, after in _iter_answer_pairs(old, new, variables, proba=False):
        change: Hashable = None if before == after else (before, after)
        is_unexplored = after is SpecialOutcome.UNEXPLORED
        changed_boxes.append((box, after if is_unexplored else change))
    boxes, complete = merge_boxes(changed_boxes, [*variables.values()])
    regions = []
    for box, classes in boxes:
        assert isinstance(classes, tuple)
        before, after = map(_format_class, (old, new), classes, strict=False)
        regions.append(Region(format_box(box), before, after, box))
    return Difference.from_regions(regions, complete)


def _iter_probability_changes(
    old: TreeModel, new: TreeModel, variables: dict[str, Variable]
) -> Iterator[tuple[Box, tuple[str, float, float] | None]]:
    """Yield each box whose probabilities changed, and each unexplored one with None.

    A change is the class whose probability moved most, with its old and new one.
    """
    alignment = _ClassAlignment(old, new)
    for box, *scores in _iter_answer_pairs(old, new, variables, proba=True):
        if scores[1] is SpecialOutcome.UNEXPLORED:
            yield box, None
            continue
        before, after = alignment.align_probabilities(*scores)
        shifts = abs(after - before).round(RISK_DECIMALS)
        if shifts[index := shifts.argmax()]:
            yield box, (alignment.names[index], before.item(index), after.item(index))


class _ClassAlignment:
    """The classes of two trees. That of the new tree's risk is first, to win ties."""

    def __init__(self, old: TreeModel, new: TreeModel) -> None:
        first = new.classes[select_risk_class(new) or 0]
        names = {first: ""} | {
            value: _format_class(tree, value)
            for tree in (old, new)
            for value in tree.classes
        }
        self.names = list(names.values())
        indices = {value: index for index, value in enumerate(names)}
        self.indices = [
            np.array([indices[value] for value in tree.classes]) for tree in (old, new)
        ]

    def align_probabilities(self, old: Array, new: Array) -> Array:
        """Return `old` and `new`, stacked, with the same classes along the last axis."""
        aligned = np.zeros((2, *old.shape[:-1], len(self.names)))
        aligned[0][..., self.indices[0]], aligned[1][..., self.indices[1]] = old, new
        return aligned


def _format_class(tree: TreeModel, value: Any) -> str:
    return format_model_value(tree.target.type, value)


def _unify_attribute_types(old: TreeModel, new: TreeModel) -> dict[str, Type | None]:
    """Return a type for each tested attribute, or None if the trees' types conflict."""
    types: dict[str, Type | None] = {}
    for tree in (new, old):
        for node in np.flatnonzero(tree.split_columns != LEAF).tolist():
            attribute, threshold = (
                tree.metadata[tree.split_columns[node]],
                tree.thresholds[node],
            )
            value_type = TYPES.get(attribute.type)
            if attribute.role == "discrete":
                previous_type = types.get(attribute.name)
                if (
                    previous_type
                    and set(attribute.values) <= previous_type.choice_indices.keys()
                ):
                    continue
                previous_choices = previous_type.choices if previous_type else ()
                value_type = make_enum_type(
                    list(dict.fromkeys([*previous_choices, *attribute.values]))
                )
            elif isinstance(threshold, float):
                value_type = FLOAT
            elif value_type and not value_type.ordered:
                value_type = None
            other = types.get(attribute.name, value_type)
            if not (value_type and other) or (value_type.kind != other.kind):
                value_type = (
                    FLOAT
                    if value_type and other and value_type.numeric and other.numeric
                    else None
                )
            types[attribute.name] = value_type
    return types


def _iter_answer_pairs(
    old: TreeModel, new: TreeModel, variables: dict[str, Variable], proba: bool
) -> Iterator[tuple[Box, Any, Any]]:
    search = Search()
    first, second = (
        partial(_TreeWalker(tree, variables, search, proba).advance, 0)
        for tree in (old, new)
    )
    return search.iter_outcome_pairs(first, second, {})


class _TreeWalker:
    """Applies the prediction rule of `runtime.model.tree` to a box of rows.

    The outcome is the class or, with `proba`, the array of probabilities.
    """

    def __init__(
        self,
        tree: TreeModel,
        variables: dict[str, Variable],
        search: Search,
        proba: bool,
    ) -> None:
        self.tree, self.variables, self.search = tree, variables, search
        self.proba = proba
        self.get_test = cache(self._build_test)

    def _build_test(self, node: int) -> tuple[Variable, dict[int, IntervalSet]]:
        """Return the tested variable, and the values that go to each child of `node`.

        Any other value is distributed among the children.
        """
        branches = self.tree.get_branches(node)
        attribute = branches[0].attribute
        variable = self.variables[attribute.name]
        value_type = variable.type
        present_values = IntervalSet(unbounded_below=True)
        # A category that only the other tree saw counts as missing here.
        if value_type.choices:
            present_values = IntervalSet.from_ordinals(
                value_type.choice_indices[value] for value in attribute.values
            )

        def get_values(branch: Branch) -> IntervalSet:
            branch_values = get_branch_values(branch, value_type) & present_values
            return (
                IntervalSet.union([branch_values, ~present_values])
                if branch.takes_missing
                else branch_values
            )

        return variable, {branch.child: get_values(branch) for branch in branches}

    def _find_child(self, node: int) -> int | None:
        variable, branches = self.get_test(node)
        if variable.type.choices and (
            bounds := self.search.get_values(variable).bounds
        ):
            for child, values in branches.items():  # avoids testing every category
                if bounds[0][0] in values and self.search.test_membership(
                    variable, values
                ):
                    return child
        matching_children = (
            child
            for child, values in branches.items()
            if self.search.test_membership(variable, values)
        )
        return next(matching_children, None)

    def advance(self, node: int) -> Any:
        tree = self.tree
        if tree.split_columns[node] == LEAF:
            if self.proba:
                return tree.sparse_distributions[node]
            return tree.classes[tree.labels[node]]
        if (child := self._find_child(node)) is None:
            return partial(
                self.accumulate_scores, ((node, 1.0),), np.zeros(len(tree.classes))
            )
        return partial(self.advance, child)

    def accumulate_scores(
        self, pending: tuple[tuple[int, float], ...], scores: Any
    ) -> Any:
        """Add the next `pending` (node, weight) to `scores`, until the outcome is certain."""
        tree = self.tree
        ranked = sorted([0.0, *scores.tolist()])
        remaining_weight = sum(weight for _, weight in pending)
        is_decided = ranked[-1] - ranked[-2] > remaining_weight + _SCORE_TOLERANCE
        if not pending or (is_decided and not self.proba):
            return scores if self.proba else tree.classes[int(scores.argmax())]
        (node, weight), rest = pending[0], pending[1:]
        if tree.split_columns[node] == LEAF:
            return partial(
                self.accumulate_scores,
                rest,
                scores + weight * tree.sparse_distributions[node],
            )
        if (child := self._find_child(node)) is not None:
            return partial(self.accumulate_scores, ((child, weight), *rest), scores)
        parts = (
            (child, weight * float(tree.weight_fractions[child]))
            for child in tree.get_children(node)
        )
        return partial(
            self.accumulate_scores,
            (*(part for part in parts if part[1]), *rest),
            scores,
        )


def count_rows(
    difference: Difference,
    old: TreeModel,
    new: TreeModel,
    path: Path,
    read_options: ReadOptions,
) -> None:
    """Score the file at `path` with both trees, and record counts in `difference`."""
    from treewright.runtime.model.scoring import Scorer
    from treewright.runtime.training.encoding import take_rows

    scorers = [Scorer(old), Scorer(new)]
    tables = [scorer.read(path, **read_options) for scorer in scorers]
    classes = list(map(Scorer.predict_labels, scorers, tables, strict=True))
    alignment, shifts = _ClassAlignment(old, new), np.empty(tables[0].row_count)
    block_size = _MAX_BLOCK_PROBABILITIES // len(alignment.names)
    for start in range(0, len(shifts), block_size):
        rows = np.arange(start, min(start + block_size, len(shifts)))
        blocks = (take_rows(table, rows) for table in tables)
        scores = map(Scorer.predict_probabilities, scorers, blocks, strict=True)
        before, after = alignment.align_probabilities(*scores)
        shifts[rows] = abs(after - before).max(axis=1).round(RISK_DECIMALS)
    difference.largest_shift = float(shifts.max(initial=0))
    difference.mean_shift = float(shifts.sum() / max(len(shifts), 1))
    if difference.largest_shift:
        difference.status = "changed"
    old_indices, new_indices = alignment.indices
    rows = np.flatnonzero(old_indices[classes[0]] != new_indices[classes[1]])
    variables = {
        variable.name: variable
        for region in difference.regions
        for variable in region.box
    }
    columns = {
        variable: DictionaryColumn.from_values(
            _read_attribute_values(tables, name, rows)
        )
        for name, variable in variables.items()
    }
    regions_by_change: Counter[tuple[str, str]] = Counter()
    for number, region in enumerate(difference.regions):
        regions_by_change[region.before, region.after] |= 1 << number
    class_columns = (
        DictionaryColumn(
            labels[rows], [_format_class(tree, value) for value in tree.classes]
        )
        for tree, labels in zip((old, new), classes, strict=True)
    )
    allowed_regions = map_distinct_rows(
        lambda *change: regions_by_change[change], *class_columns
    )
    difference.count_cases(
        tables[0].row_count, CaseBatch(columns, len(rows)), allowed_regions
    )


def _read_attribute_values(tables: list[Table], name: str, rows: Any) -> list[Any]:
    """Return attribute `name` in `rows`, from whichever of `tables` could read it."""
    values: list[Any] = [None] * len(rows)
    for table in tables:
        for attribute, column in zip(table.metadata, table.columns, strict=True):
            if attribute.name != name or column is None:
                continue
            if isinstance(column, DictionaryColumn):
                column_values = [
                    column.values[code] if code >= 0 else None
                    for code in column.codes[rows]
                ]
            else:
                numbers = zip(
                    column.values[rows], column.get_missing_mask()[rows], strict=True
                )
                column_values = [
                    None if is_missing else from_number(attribute.type, number)
                    for number, is_missing in numbers
                ]
            values = [
                old if new is None else new
                for old, new in zip(values, column_values, strict=True)
            ]
    return values
