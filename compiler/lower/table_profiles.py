"""Reads a table's `profile`: a file of cases, counted by their class in each column."""

import itertools
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

from treewright.compiler.analysis.rule_space import RuleSpace
from treewright.compiler.evaluate.case_files import CaseFile
from treewright.compiler.evaluate.module_runner import UNFETCHED
from treewright.compiler.ir.interpreter import Environment
from treewright.compiler.ir.nodes import collect_dependencies
from treewright.runtime.errors import DataError


def read_profile(
    path: Path, space: RuleSpace
) -> list[tuple[tuple[int, ...], Fraction]]:
    """Return each distinct tuple of column classes in `path`, with its total weight."""
    table = space.table
    file = CaseFile(path)
    dependencies = collect_dependencies(table.columns)
    parameters = [
        parameter for parameter in table.parameters if parameter in dependencies
    ]
    columns = [file.read_input(parameter).to_list() for parameter in parameters]
    weights = file.read_weights(table.parameters)
    counts: Counter[tuple[object, ...]] = Counter()
    for *values, weight in zip(*columns, weights, strict=True):
        counts[tuple(values)] += weight
    if not any(counts.values()):
        raise DataError(f"{path}: there are no cases below the header")

    cases = [
        Environment(
            {
                parameter: value
                for parameter, value in zip(parameters, row, strict=True)
                if value is not UNFETCHED
            }
        )
        for row in counts
    ]
    classes = [
        _classify_cases(cases, index, space) for index in range(len(table.columns))
    ]
    case_counts: Counter[tuple[int, ...]] = Counter()
    for *case, count in zip(*classes, counts.values(), strict=True):
        case_counts[tuple(case)] += count
    return sorted(
        (case, Fraction(count)) for case, count in case_counts.items() if count
    )


def _classify_cases(
    cases: Sequence[Environment], index: int, space: RuleSpace
) -> list[int]:
    """Return the class of each case in column `index`, imputing those with no value."""
    column = space.table.columns[index]
    partition = space.columns[index]

    def find_class(case: Environment) -> int | None:
        try:
            if any(case[variable] is None for variable in column.non_null_requirements):
                return None
            return partition.find_class(column.type.to_ordinal(case[column]))
        except KeyError, ArithmeticError, ValueError:
            return None

    classes = list(map(find_class, cases))
    present_classes = sorted(
        class_index for class_index in classes if class_index is not None
    )
    imputed_classes = itertools.cycle(present_classes or range(len(partition.rules)))
    return [
        next(imputed_classes) if class_index is None else class_index
        for class_index in classes
    ]
