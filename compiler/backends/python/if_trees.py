"""Emits any tree as nested ifs, in which every leaf returns.

    Branch(a, no, Branch(b, no, yes))      if a and b:
                                               return yes
                                           return no

The caller supplies the code for a test and for a leaf. A subtree is outlined into a
function if it is large and repeated, or makes its function too deep or too long. A
subtree that the caller marks as a join is written once, after the branches that reach it.
"""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import libcst as cst

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.cst_builders import Expr, Line, Statement
from treewright.compiler.ir.expressions import negate
from treewright.compiler.ir.nodes import (
    Condition,
    Expression,
    Operation,
    list_variables,
    make_bool_op,
)
from treewright.compiler.ir.operators import Operator
from treewright.compiler.ir.tree import (
    Branch,
    Leaf,
    Node,
    list_post_order,
    sort_topologically,
)

MAX_CONDITION_TERMS = 6  # tests joined by `and` or `or`


class BranchTest(NamedTuple):
    """`conditions[i]` holds exactly when child i is taken. One of them is not emitted."""

    conditions: Sequence[Expression]
    setup_statements: Sequence[Statement] = ()
    ordered: bool = False  # test the conditions in this order, and omit the last


class OutlinedFunction(NamedTuple):
    """The function that a subtree moves into."""

    call: Expr
    define: Callable[[list[Statement]], Statement]  # takes its body


class OutliningLimits(NamedTuple):
    """Nothing is outlined from a tree within `max_tests` and `max_depth`."""

    max_tests: int = 150  # in one function
    max_depth: int = 12
    min_shared_tests: int = 4  # in a repeated subtree that is outlined


class SourceRange:
    """The first and last statements of a node, and the ranges of its children."""

    def __init__(self) -> None:
        self.first: Line = py.BLANK
        self.last: Line = py.BLANK
        self.children: dict[object, SourceRange] = {}


class _IfChain[Test, Value]:
    """A leaf, or setup statements and then arms, of which the last needs no test."""

    def __init__(self, node: Node[Test, Value], setup: Sequence[Statement]) -> None:
        self.node = node
        self.setup = setup
        self.arms: list[tuple[Expression, _IfChain[Test, Value]]] = []
        self.is_reversible = False  # it has two arms, which may come in either order
        self.is_outlined = False
        self.size = 0
        self.depth = 0

    @property
    def inline_size(self) -> int:
        return 0 if self.is_outlined else self.size

    @property
    def inline_depth(self) -> int:
        return 0 if self.is_outlined else self.depth

    def get_ordered_arms(self) -> list[tuple[Expression, _IfChain[Test, Value]]]:
        """Return the arms with the largest last, since the last is not indented."""
        if self.is_reversible:
            return sorted(self.arms, key=lambda arm: arm[1].inline_size)
        return self.arms

    def measure(self) -> None:
        *nested, last = targets = [target for _, target in self.get_ordered_arms()]
        self.size = max(1, len(nested)) + sum(target.inline_size for target in targets)
        self.depth = max([*(1 + t.inline_depth for t in nested), last.inline_depth])

    def merge_nested_test(self) -> None:
        """Turn `if a: (if b: X else: Y) else: Y` into `if a and b: X else: Y`."""
        for side in (0, 1):
            outer_test, inner = self.arms[side]
            outer_opposite, shared = self.arms[1 - side]
            if not inner.is_reversible or inner.setup:
                continue
            for inner_side in (0, 1):
                inner_test, target = inner.arms[inner_side]
                inner_opposite, other = inner.arms[1 - inner_side]
                if other is not shared:
                    continue
                if len(list_variables(inner_test)) >= MAX_CONDITION_TERMS:
                    continue
                conjunction = make_bool_op(Operator.AND, [outer_test, inner_test])
                if not any(map(_is_disjunction, conjunction.operands)):
                    disjunction = make_bool_op(
                        Operator.OR, [outer_opposite, inner_opposite]
                    )
                    self.arms[side] = conjunction, target
                    self.arms[1 - side] = disjunction, shared
                    return


def _is_disjunction(expression: Expression) -> bool:
    return isinstance(expression, Operation) and expression.operator == Operator.OR


class IfTreeEmitter[Test, Value]:
    """Emits the tree under `root` as `body`, and then its outlined functions.

    If `root` is a copy of a plan's tree, `get_origins` gives the nodes that each of its
    nodes stands for. Without `limits`, nothing is outlined. The paths to a node of
    `joins` fall through to one copy of it where they can; its value is the narrowing
    of types that its code relies on. `merge_leaves` may replace a condition and its two
    leaves, the true one first, by one statement.
    """

    def __init__(
        self,
        root: Node[Test, Value],
        emit_test: Callable[[Test], BranchTest],
        emit_leaf: Callable[[Value], Sequence[Statement]],
        emit_condition: Callable[[Expression], Expr],
        outline: Callable[[Branch[Test, Value]], OutlinedFunction],
        limits: OutliningLimits | None,
        get_origins: Callable[[Node[Test, Value]], Sequence[object]] = lambda n: [n],
        joins: Mapping[Node[Test, Value], Hashable] | None = None,
        merge_leaves: (
            Callable[[Expression, Value, Value], Statement | None] | None
        ) = None,
    ) -> None:
        self._emit_leaf = emit_leaf
        self._emit_condition = emit_condition
        self._merge_leaves = merge_leaves
        self._outline = outline
        self._get_origins = get_origins
        chains: dict[Node[Test, Value], _IfChain[Test, Value]] = {}
        for node in list_post_order(root):
            if isinstance(node, Leaf):
                chains[node] = _IfChain(node, ())
                continue
            conditions, setup, ordered = emit_test(node.test)
            chain = chains[node] = _IfChain(node, setup)
            targets = [chains[child] for child in node.children]
            chain.arms = list(zip(conditions, targets, strict=True))
            if len(chain.arms) == 2 and not ordered:
                chain.is_reversible = True
                chain.arms.reverse()
                chain.merge_nested_test()
            chain.measure()
        root_chain = chains[root]
        self._joins = {chains[node]: key for node, key in (joins or {}).items()}
        if limits and (
            root_chain.size > limits.max_tests or root_chain.depth > limits.max_depth
        ):
            _mark_outlined_chains(list(chains.values()), limits)
        self._functions: dict[
            _IfChain[Test, Value], tuple[OutlinedFunction, SourceRange]
        ] = {}
        self._pending: list[_IfChain[Test, Value]] = []
        self.source_range = SourceRange()
        self.body = self._emit_suite(root_chain, self.source_range, {}, is_entry=True)

    def emit_outlined_functions(self) -> Iterator[Statement]:
        """Yield their definitions, callers first."""
        for chain in self._pending:  # grows as outlined functions call others
            function, source_range = self._functions[chain]
            body = self._emit_suite(chain, source_range, {}, is_entry=True)
            yield function.define(body)

    def _emit_suite(
        self,
        chain: _IfChain[Test, Value],
        source_range: SourceRange,
        exits: dict[_IfChain[Test, Value], SourceRange],
        is_entry: bool = False,
    ) -> list[Statement]:
        """Emit `chain`. Control falls off the end where it reaches one of `exits`."""
        code: list[Statement] = []
        starts: list[tuple[SourceRange, int]] = []
        while chain not in exits:
            starts.append((source_range, len(code)))
            if isinstance(chain.node, Leaf):
                code += self._emit_leaf(chain.node.value)
                break
            if chain.is_outlined and not is_entry:
                code.append(py.make_return(self._functions[chain][0].call))
                break
            if join := self._find_join(chain, exits):
                join_range = SourceRange()
                # mypy merges the types of all the paths that reach a guard.
                can_guard = all(self._joins[e] == self._joins[join] for e in exits)
                guard = _find_join_guard(chain, join, exits) if can_guard else None
                inner_exits = {join: join_range, **(exits if guard else {})}
                code += self._emit_suite(chain, source_range, inner_exits, is_entry)
                if guard:
                    body = self._emit_suite(join, join_range, exits)
                    code.append(py.make_if(self._emit_condition(guard), body))
                    break
                chain, source_range, is_entry = join, join_range, False
                continue
            is_entry = False
            code += map(py.copy_statement, chain.setup)
            arms = chain.get_ordered_arms()
            if merged := self._emit_merged_leaves(chain, exits):
                code.append(merged)
                for _, target in arms:
                    target_range = self._add_child_range(target, source_range, exits)
                    starts.append((target_range, len(code) - 1))
                break
            if exits and len(arms) == 2:
                arms = sorted(arms, key=lambda arm: _can_reach(arm[1], exits))
                if _can_reach(arms[0][1], exits):
                    code += self._emit_if_else(arms, source_range, exits)
                    break
            for condition, target in arms[:-1]:
                target_range = self._add_child_range(target, source_range, exits)
                body = self._emit_suite(target, target_range, {})
                code.append(_make_merged_if(self._emit_condition(condition), body))
                target_range.first = code[-1]
            chain = arms[-1][1]
            source_range = self._add_child_range(chain, source_range, exits)
        for started_range, start in starts:
            if start < len(code):
                started_range.first, started_range.last = code[start], code[-1]
        return code

    def _emit_merged_leaves(
        self, chain: _IfChain[Test, Value], exits: Collection[_IfChain[Test, Value]]
    ) -> Statement | None:
        if not (self._merge_leaves and chain.is_reversible):
            return None
        for (condition, first), (_, second) in chain.arms, chain.arms[::-1]:
            if first in exits or second in exits:
                return None
            if isinstance(first.node, Leaf) and isinstance(second.node, Leaf):
                values = first.node.value, second.node.value
                if statement := self._merge_leaves(condition, *values):
                    return statement
        return None

    def _emit_if_else(
        self,
        arms: Sequence[tuple[Expression, _IfChain[Test, Value]]],
        source_range: SourceRange,
        exits: dict[_IfChain[Test, Value], SourceRange],
    ) -> list[Statement]:
        """Emit two `arms` that can both fall through, omitting any that is empty."""
        suites = []
        for condition, target in arms:
            target_range = self._add_child_range(target, source_range, exits)
            if body := self._emit_suite(target, target_range, exits):
                suites.append((condition, body))
        if not suites:
            return []
        condition, body = suites[0]
        if len(suites) == 1:
            return [_make_merged_if(self._emit_condition(condition), body)]
        if py.is_single_if(body) and not py.is_single_if(suites[1][1]):
            suites.reverse()  # to make an `elif`
        (condition, body), (_, else_body) = suites
        return [py.make_if(self._emit_condition(condition), body, else_body)]

    def _find_join(
        self, chain: _IfChain[Test, Value], exits: Collection[_IfChain[Test, Value]]
    ) -> _IfChain[Test, Value] | None:
        """Return the last join that both arms of `chain` reach before `exits`."""
        if not self._joins or len(chain.arms) != 2:
            return None
        first, second = (_list_inline_chains(arm[1], exits) for arm in chain.arms)
        reaches_exit = any(target in exits for target in first + second)
        shared = self._joins.keys() & second
        for join in first:
            if join in shared and join not in exits and not join.is_outlined:
                if not reaches_exit or _can_reach(join, exits):
                    return join
        return None

    def _add_child_range(
        self,
        chain: _IfChain[Test, Value],
        parent_range: SourceRange,
        exits: dict[_IfChain[Test, Value], SourceRange],
    ) -> SourceRange:
        """Return the range to emit `chain` into; reports show where its code is."""
        source_range = SourceRange()
        reported_range = exits.get(chain, source_range)
        if chain.is_outlined and isinstance(chain.node, Branch):
            if chain not in self._functions:
                self._functions[chain] = self._outline(chain.node), SourceRange()
                self._pending.append(chain)
            reported_range = self._functions[chain][1]
        for origin in self._get_origins(chain.node):
            parent_range.children[origin] = reported_range
        return source_range


def _make_merged_if(condition: Expr, body: Sequence[Statement]) -> Statement:
    """Return `if condition: body`, as one `if` when `body` is just another."""
    inner = body[0]
    if len(body) == 1 and isinstance(inner, cst.If) and not inner.orelse:
        return inner.with_changes(test=py.make_bool_op("and", [condition, inner.test]))
    return py.make_if(condition, body)


def _list_inline_chains[Test, Value](
    root: _IfChain[Test, Value], exits: Collection[_IfChain[Test, Value]]
) -> list[_IfChain[Test, Value]]:
    """Return the chains from `root` to `exits` in the same function, in post-order."""

    def list_targets(chain: _IfChain[Test, Value]) -> list[_IfChain[Test, Value]]:
        is_boundary = chain in exits or chain.is_outlined
        return [] if is_boundary else [target for _, target in chain.arms]

    return sort_topologically([root], list_targets)


def _can_reach[Test, Value](
    root: _IfChain[Test, Value], exits: Collection[_IfChain[Test, Value]]
) -> bool:
    return any(chain in exits for chain in _list_inline_chains(root, exits))


def _find_join_guard[Test, Value](
    root: _IfChain[Test, Value],
    join: _IfChain[Test, Value],
    exits: Collection[_IfChain[Test, Value]],
) -> Condition | None:
    """Return one test that skips `join` on the paths from `root` straight to `exits`.

    Python has no goto, so without such a test those paths get their own copy of the exit.
    """
    bypasses = []
    pending: list[tuple[_IfChain[Test, Value], list[Expression]]] = [(root, [])]
    while pending:
        chain, path = pending.pop()
        for condition, target in chain.arms:
            if target in exits:
                bypasses.append(make_bool_op(Operator.AND, [*path, condition]))
            elif target is not join and not target.is_outlined:
                if not any(
                    c in exits for c in _list_inline_chains(target, [join, *exits])
                ):
                    continue
                if target.setup or len(path) == MAX_CONDITION_TERMS:
                    return None
                pending.append((target, [*path, condition]))
    guard = negate(make_bool_op(Operator.OR, bypasses))
    return guard if isinstance(guard, Condition) else None


def _mark_outlined_chains[Test, Value](
    chains: list[_IfChain[Test, Value]],
    limits: OutliningLimits,
) -> None:
    """From the leaves up, outline what is shared or makes its parent too large."""
    use_counts = Counter([chains[-1]])
    for chain in reversed(chains):
        use_counts.update(target for _, target in chain.arms if use_counts[chain])
    for chain in chains:
        if not (chain.arms and use_counts[chain]):
            continue
        chain.measure()
        while chain.size > limits.max_tests or chain.depth > limits.max_depth:
            inline_targets = [target for _, target in chain.arms if target.inline_size]
            if not inline_targets:
                break
            if chain.size > limits.max_tests:
                max(inline_targets, key=lambda target: target.size).is_outlined = True
            else:
                max(inline_targets, key=lambda target: target.depth).is_outlined = True
            chain.measure()
        if use_counts[chain] > 1 and chain.size >= limits.min_shared_tests:
            chain.is_outlined = True
