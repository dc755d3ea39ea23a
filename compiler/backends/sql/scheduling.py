"""Guards the steps of a query, and groups them into stages of independent steps."""

import functools
import graphlib
import itertools
import operator
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from sqlglot import exp

from treewright.compiler.backends.sql import nodes as sql
from treewright.compiler.backends.sql.demand import ROOT, DemandAnalysis, Predicate
from treewright.compiler.backends.sql.dialects import Dialect
from treewright.compiler.backends.sql.nodes import Sql, UnsupportedSqlError
from treewright.compiler.backends.sql.steps import Step, StepRegistry
from treewright.compiler.ir.types import BOOL

type Stage = dict[str, Sql]  # the value of each column

# A step with one use, behind more conditions than this, is inlined: a guard for the
# result of each of n rules would repeat the conditions n times.
MAX_GUARD_PATH_LENGTH = 32
_MAX_UNNAMED_GUARD_NODE_COUNT = 16
# Each copy of a step can need copies of its operands, so the count can be exponential.
_MAX_REWRITE_COUNT = 200


def schedule_steps(
    registry: StepRegistry, outputs: Sequence[Sql]
) -> tuple[list[Stage], list[Sql]]:
    """Return the stages that `outputs` depend on, and the outputs to select from them."""
    steps = registry.steps | {ROOT: Step(exp.Tuple(expressions=list(outputs)))}
    dialect = registry.dialect
    get_guard_name = functools.cache(
        lambda name: registry.allocate_name(f"needs {name}")
    )
    for _ in range(_MAX_REWRITE_COUNT):
        sql.validate_node_count(
            sum(registry.count_nodes(step.value) for step in steps.values())
        )
        analysis = DemandAnalysis(steps, dialect)
        if deep_steps := _find_deep_single_uses(steps, analysis):
            steps = _inline_steps(steps, deep_steps, dialect)
            continue
        columns = _add_guards(steps, analysis, registry, get_guard_name)
        try:
            return _group_into_stages(columns), columns[ROOT].expressions
        except graphlib.CycleError as error:
            steps = _break_cycle(error.args[1], steps, analysis, registry)
    raise UnsupportedSqlError(
        "the query would be too long: too many lets decide whether each other is needed"
    )


def _find_deep_single_uses(
    steps: dict[str, Step], analysis: DemandAnalysis
) -> set[str]:
    use_counts = Counter(
        reference
        for name in analysis.list_reachable_steps()
        for reference in sql.list_step_references(steps[name].value)
    )
    return {
        name
        for name, path_length in analysis.path_lengths.items()
        if path_length > MAX_GUARD_PATH_LENGTH and use_counts[name] == 1
    }


def _add_guards(
    steps: dict[str, Step],
    analysis: DemandAnalysis,
    registry: StepRegistry,
    get_guard_name: Callable[[str], str],
) -> Stage:
    """Return the columns for `steps`. One that can fail is null where it is not needed."""
    columns: Stage = {}
    guards: dict[str, Predicate] = {}
    for name in analysis.list_reachable_steps():
        value = columns[name] = steps[name].value
        is_guard_shared = analysis.reads_conditional_steps(name)
        if not (is_guard_shared or analysis.can_fail(value)):
            continue
        guards[name] = analysis.build_guard(name, guards)
        if guards[name] is True:
            continue
        guard = analysis.convert_to_node(guards[name])
        node_count = registry.count_nodes(guard)
        sql.validate_node_count(node_count)
        if is_guard_shared and node_count > _MAX_UNNAMED_GUARD_NODE_COUNT:
            columns[get_guard_name(name)] = guard
            guard = guards[name] = sql.make_step_reference(get_guard_name(name))
        if analysis.can_fail(value):
            columns[name] = sql.make_case([(guard, value)], None)
    return columns


def _group_into_stages(columns: Stage) -> list[Stage]:
    """Put each column that `ROOT` depends on in the first stage after its operands."""
    references: dict[str, list[str]] = {}
    pending = [ROOT]
    while pending:
        if (name := pending.pop()) not in references:
            references[name] = sql.list_step_references(columns[name])
            pending += references[name]
    sorter = graphlib.TopologicalSorter(references)
    sorter.prepare()
    indices = {name: index for index, name in enumerate(reversed(columns))}
    stages = []
    while (ready := sorter.get_ready()) != (ROOT,):
        stages.append(
            {name: columns[name] for name in sorted(ready, key=indices.__getitem__)}
        )
        sorter.done(*ready)
    return stages


def _break_cycle(
    cycle: Sequence[str],
    steps: dict[str, Step],
    analysis: DemandAnalysis,
    registry: StepRegistry,
) -> dict[str, Step]:
    """Duplicate the smallest step whose guard is in `cycle`.

    A cycle arises if one use of a step decides whether another is evaluated. The last
    step that reads it gets a copy; if that is the only reader, it is inlined.
    """
    name = min(
        (
            name
            for operand, name in itertools.pairwise(cycle)
            if name in steps
            and operand not in sql.list_step_references(steps[name].value)
        ),
        key=lambda name: registry.count_nodes(steps[name].value),
    )
    last_reader, *other_readers = analysis.list_readers(name)
    if not other_readers:
        return _inline_steps(steps, {name}, registry.dialect)
    copy_name = registry.allocate_name(name.partition(" #")[0])
    replacements = {name: sql.make_step_reference(copy_name)}
    rewritten = {}
    for other_name, step in steps.items():
        if other_name == last_reader:
            rewritten[copy_name] = steps[name]
            step = _replace_references(step, replacements, registry.dialect)
        rewritten[other_name] = step
    return rewritten


def _inline_steps(
    steps: dict[str, Step], names: Collection[str], dialect: Dialect
) -> dict[str, Step]:
    """Return `steps`, with each reference to one of `names` replaced by its value."""
    rewritten: dict[str, Step] = {}
    replacements: dict[str, Sql] = {}
    for name, step in steps.items():
        step = _replace_references(step, replacements, dialect)
        if name in names:
            replacements[name] = sql.parenthesize(step.value)
        else:
            rewritten[name] = step
    return rewritten


def _replace_references(
    step: Step, replacements: Mapping[str, Sql], dialect: Dialect
) -> Step:
    """Return `step` with `replacements`, by name, for its references to other steps."""

    def rewrite(node: Sql) -> Sql:
        if isinstance(node, list):
            items = list(map(rewrite, node))
            return node if _are_identical(items, node) else items
        if not isinstance(node, exp.Expression):
            return node
        if sql.is_step_reference(node):
            return replacements.get(node.name, node)
        children = {key: rewrite(child) for key, child in node.args.items()}
        if _are_identical(children.values(), node.args.values()):
            return node
        if isinstance(node, exp.And | exp.Or):  # its right operand may now be fallible
            is_or = isinstance(node, exp.Or)
            operands = [children["this"], children["expression"]]
            return sql.make_short_circuit(
                operands, is_or, dialect.make_literal(is_or, BOOL)
            )
        rebuilt = type(node)(**children)
        rebuilt.meta.update(node.meta)
        return rebuilt

    arguments = filter(sql.is_step_reference, map(rewrite, step.arguments))
    return Step(rewrite(step.value), tuple(arguments))


def _are_identical(left: Iterable[object], right: Iterable[object]) -> bool:
    return all(map(operator.is_, left, right, strict=True))
