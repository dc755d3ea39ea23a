"""Measures a declaration's tree and the alternative trees for the same decision."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from statistics import fmean
from typing import Any, NamedTuple

from treewright.compiler.ir.tree import Leaf, list_post_order, merge_equal_subtrees
from treewright.compiler.lower.classifiers import ClassifierPlan
from treewright.compiler.lower.plan import AnyPlan, Problem
from treewright.compiler.lower.reordering import FetchRates
from treewright.compiler.lower.tables import TablePlan
from treewright.compiler.modules import build_module
from treewright.compiler.optimise.dense import compute_dense_cost, solve_dense
from treewright.compiler.optimise.measure import compute_expected_cost
from treewright.compiler.optimise.problem import DenseTable, Solution, Strategy
from treewright.compiler.optimise.rules import solve_rules
from treewright.runtime.io.progress import log
from treewright.runtime.model.options import Pruning

PRUNING_LABELS: dict[Pruning, str] = {
    "none": "unpruned",
    "error": "pruned",
    "graft": "grafted",
}


class Alternative(NamedTuple):
    tree: str
    compiled: bool  # whether this is what the module holds
    lines: int | None
    tests: int | None = None  # word logic has none of these four
    leaves: int | None = None
    levels: int | None = None
    expected_cost: float | None = None


class Report(NamedTuple):
    plan: AnyPlan
    alternatives: list[Alternative]

    @property
    def compiled(self) -> Alternative:
        return next(
            alternative for alternative in self.alternatives if alternative.compiled
        )

    @property
    def fetches(self) -> dict[str, FetchRates]:
        """The fetch rates of each lazy attribute of a classifier."""
        plan = self.plan
        if not (isinstance(plan, ClassifierPlan) and plan.reordering):
            return {}
        return {
            plan.model.metadata[column].name: rates
            for column, rates in plan.reordering.fetch_rates.items()
        }

    def as_json(self) -> dict[str, object]:
        plan, size = self.plan, self.compiled
        has_tree = not plan.word_logic
        fetches = {name: rates._asdict() for name, rates in self.fetches.items()}
        return {
            "name": plan.name,
            "kind": plan.kind,
            "tests": size.tests,
            "leaves": size.leaves,
            "levels": size.levels,
            "expected_cost": size.expected_cost,
            "optimal": plan.optimal and has_tree,
            "shared_tests": plan.tree_size.shared_tests if has_tree else None,
            "lines": size.lines,
            "solve_seconds": plan.solve_seconds,
            "lower_bound": plan.lower_bound if has_tree else None,
            "alternatives": [
                alternative._asdict() for alternative in self.alternatives
            ],
            **({"fetches": fetches} if fetches else {}),
        }


def build_report(
    plan: AnyPlan, lines: int | None = None, *, brief: bool = False
) -> Report:
    """Measure `plan` and its alternatives. With `brief`, build no other tree.

    `lines` is the length of a module that holds only `plan`, if it is already known.
    """
    compiled_tree = measure_compiled_tree(plan, lines or _count_module_lines(plan))
    if plan.word_logic:
        return Report(plan, [compiled_tree])
    if isinstance(plan, ClassifierPlan):
        if brief or plan.table is None:  # a saved model has no rows to train others on
            return Report(plan, [compiled_tree])
        if plan.model.is_binary:
            return Report(plan, [*_iter_small_tree_baselines(plan), compiled_tree])
        return Report(plan, list(_iter_pruning_levels(plan, compiled_tree)))
    others = [] if brief else [*_iter_simpler_trees(plan), *_iter_other_method(plan)]
    return Report(
        plan, [*others, compiled_tree, _measure_merged_graph(plan, compiled_tree)]
    )


def measure_compiled_tree(plan: AnyPlan, lines: int | None) -> Alternative:
    if plan.word_logic:
        return Alternative("word logic", True, lines)
    if isinstance(plan, ClassifierPlan) and plan.compiled is not plan:
        return _measure_plan("reordered", plan.compiled, lines)._replace(compiled=True)
    return _measure_plan(_get_tree_name(plan), plan, lines)._replace(compiled=True)


def _get_tree_name(plan: AnyPlan) -> str:
    if plan.model:
        return (
            "small"
            if plan.model.is_binary
            else PRUNING_LABELS[plan.model.options.prune]
        )
    if isinstance(plan, TablePlan) and plan.table.method == "rules":
        return "rules in order"
    name = _get_search_name(plan.optimal)
    if isinstance(plan, TablePlan) and plan.table.collects and not plan.optimal:
        name = "accumulating"
    return f"profiled {name}" if _is_profiled(plan.problems[0]) else name


def _get_search_name(is_optimal: bool) -> str:
    return "optimum" if is_optimal else "best found"


def _iter_other_method(plan: AnyPlan) -> Iterator[Alternative]:
    if isinstance(plan, TablePlan):
        method = "rules" if plan.table.method == "tree" else "tree"
        if other := plan.with_method(method):
            yield _measure_alternative(_get_tree_name(other), other)


def _iter_simpler_trees(plan: AnyPlan) -> Iterator[Alternative]:
    problems = plan.problems
    if isinstance(plan, TablePlan) and plan.table.collects:
        return
    strategies = [Strategy.DECLARED_ORDER, Strategy.GREEDY]
    if any(map(_has_alternatives, problems)):
        strategies.append(Strategy.FIXED_ALTERNATIVES)
    for strategy in strategies:
        log.info("%s: comparing with %s", plan.name, strategy.value)
        solutions = [_solve(problem, strategy) for problem in problems]
        yield _measure_solutions(strategy.value, plan, solutions)
    if _is_profiled(problems[0]):
        log.info("%s: comparing with the tree that has no profile", plan.name)
        solutions = [_solve_without_profile(problem) for problem in problems]
        name = _get_search_name(all(solution.optimal for solution in solutions))
        yield _measure_solutions(name, plan, solutions)


def _has_alternatives(problem: Problem) -> bool:
    if isinstance(problem, DenseTable):
        allowed = problem.actions
    else:
        allowed = [problem.default, *(rule.actions for rule in problem.rules)]
    return any(actions.bit_count() > 1 for actions in allowed)


def _is_profiled(problem: Problem) -> bool:
    if isinstance(problem, DenseTable):
        return problem.weights is not None
    return bool(problem.case_counts) or any(rule.frequency for rule in problem.rules)


def _solve(problem: Problem, strategy: Strategy) -> Solution[Any, Any]:
    if isinstance(problem, DenseTable):
        return solve_dense(problem, strategy)
    return solve_rules(problem, strategy)


def _solve_without_profile(problem: Problem) -> Solution[Any, Any]:
    """Return the best tree for equally likely cases, with its profiled cost."""
    solution: Solution[Any, Any]
    cost: Fraction
    if isinstance(problem, DenseTable):
        solution = solve_dense(replace(problem, weights=None))
        cost = compute_dense_cost(solution.tree, problem)
    else:
        rules = [rule._replace(frequency=None) for rule in problem.rules]
        solution = solve_rules(replace(problem, rules=rules, case_counts=()))
        cost = compute_expected_cost(solution.tree, problem)
    return replace(solution, expected_cost=cost)


def _measure_solutions(
    name: str, plan: AnyPlan, solutions: Sequence[Solution[Any, Any]]
) -> Alternative:
    other = plan.with_trees([solution.tree for solution in solutions])
    cost = fmean(solution.expected_cost for solution in solutions)
    other = replace(other, expected_cost=cost, optimal=False)
    return _measure_alternative(name, other)


def _iter_pruning_levels(
    plan: ClassifierPlan, compiled_tree: Alternative
) -> Iterator[Alternative]:
    for prune, name in PRUNING_LABELS.items():
        if name == compiled_tree.tree:
            yield compiled_tree
        else:
            log.info("%s: comparing with the %s tree", plan.name, name)
            other = plan.retrain_with_pruning(prune)
            yield _measure_alternative(name, other)


def _iter_small_tree_baselines(plan: ClassifierPlan) -> Iterator[Alternative]:
    log.info("%s: comparing with C4.5's tree", plan.name)
    yield _measure_alternative("C4.5", plan.retrain_with_pruning("error"))
    if plan.compiled is not plan:
        yield _measure_alternative("small", replace(plan, reordering=None))


def _measure_merged_graph(plan: AnyPlan, compiled_tree: Alternative) -> Alternative:
    return compiled_tree._replace(
        tree="merged graph",
        compiled=False,
        tests=plan.tree_size.shared_tests,
        leaves=sum(
            isinstance(node, Leaf)
            for node in list_post_order(merge_equal_subtrees(plan.tree))
        ),
    )


def _measure_alternative(name: str, plan: AnyPlan) -> Alternative:
    return _measure_plan(name, plan, _count_module_lines(plan))


def _measure_plan(name: str, plan: AnyPlan, lines: int | None) -> Alternative:
    size = plan.tree_size
    cost = plan.expected_cost
    return Alternative(name, False, lines, size.tests, size.leaves, size.levels, cost)


def _count_module_lines(plan: AnyPlan) -> int:
    """Return the length of a module that holds only `plan`."""
    return build_module([plan], f"{plan.name}.tw").render().text.count("\n")
