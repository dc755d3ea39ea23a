"""A table's tree as basic blocks, with each fetch and `let` placed where it is needed.

A node's code depends on the state of the path that reaches it, so a shared node gets a
block for each state. It gets one block, for what the states have in common, if it makes
a call (a join) or if the tree is large.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.table_lookups import emit_lookup, find_lookups
from treewright.compiler.backends.python.table_results import ResultEmitter
from treewright.compiler.backends.python.table_scopes import (
    BasicBlock,
    Constraint,
    LocalScope,
)
from treewright.compiler.ir.expressions import (
    inline_computed_cells,
    map_references,
    negate,
    simplify,
)
from treewright.compiler.ir.intervals import NOT_NULL
from treewright.compiler.ir.nodes import (
    Condition,
    Constant,
    Expression,
    Operation,
    Variable,
    VariableRef,
    get_output_variables,
    make_bool_op,
    walk,
)
from treewright.compiler.ir.operators import Operator
from treewright.compiler.ir.policies import HitPolicy
from treewright.compiler.ir.tree import Branch, Leaf, Node, list_post_order
from treewright.compiler.ir.types import TypeKind
from treewright.compiler.lower.decisions import (
    Decision,
    DecisionTest,
    LeafResult,
    Splits,
)
from treewright.compiler.lower.tables import TablePlan

MAX_UNSHARED_TESTS = 300  # in a tree whose nodes get a block for every state
MAX_BLOCK_COPIES = 2  # of one node, in a larger tree
MAX_JOIN_LEVELS = 40  # a branch that falls through is indented, and Python allows 100


class PathState(NamedTuple):
    """What a path has established, limited to what changes the code below."""

    assigned_variables: frozenset[Variable]
    constraints: frozenset[Constraint]

    @property
    def non_null_variables(self) -> frozenset[Variable]:
        return frozenset(v for v, values in self.constraints if values == NOT_NULL)


class NodeBlock(BasicBlock):
    """One node of the tree, in one path state."""

    def __init__(self, node: Decision, path_state: PathState) -> None:
        super().__init__(path_state.assigned_variables)
        self.node = node
        self.path_state = path_state
        self.add_constraints(path_state.constraints)
        self.is_join = False
        self.conditions: Sequence[Expression] = ()  # one for each successor
        self.successors: list[tuple[Decision, PathState]] = []
        # The names that it and its descendants read, and those that they bind.
        self.live_in_names: set[str] = set()
        self.assigned_names: set[str] = set()


type BlockTree = Node[NodeBlock, NodeBlock]


class _SubtreeReads(NamedTuple):
    may_read: frozenset[Variable]
    may_test: frozenset[Variable]
    must_read: frozenset[Variable]  # on every path, except the eager inputs


class BlockBuilder:
    def __init__(
        self, plan: TablePlan, scope: LocalScope, results: ResultEmitter
    ) -> None:
        self.plan = plan
        self.table = plan.table
        self.scope = scope
        self.results = results
        is_tree = plan.table.method == "tree"
        self.lookups = find_lookups(plan.tree, plan.space) if is_tree else {}
        # The variables that a computed cell tests, perhaps after the tree has.
        self.retested_variables = {
            operand.variable
            for cell in self.table.computed
            for node in walk(inline_computed_cells(cell.reference))
            for operand in node.operands
            if isinstance(operand, VariableRef)
            and node.type.kind == TypeKind.BOOL
            and (operand.type.choices or isinstance(node, Condition))
        }
        self.nodes = list_post_order(plan.tree)
        self.reads: dict[Decision, _SubtreeReads] = {}
        for node in self.nodes:
            self.reads[node] = self._find_subtree_reads(node)

    def _find_subtree_reads(self, node: Decision) -> _SubtreeReads:
        if isinstance(node, Leaf):
            results, _, _, tiebreaks = node.value
            splits = [split for tiebreak in tiebreaks for split in tiebreak]
            outputs = get_output_variables(
                [self.table.default or ()] if results is None else results
            )
            tested = [self.table.columns[split.variable] for split in splits]
            required = [] if results is None else outputs
        else:
            tested = [self.table.columns[split.variable] for split in node.test.splits]
            rule_index = node.test.accumulated_rule
            outputs = []
            if rule_index is not None and self.table.policy != HitPolicy.COLLECT_COUNT:
                outputs = get_output_variables(self.table.rules[rule_index].results)
            required = tested[:1] if tested else outputs
        scope = self.scope
        children = [self.reads[child] for child in node.children]
        may_test = frozenset[Variable]().union(
            *(scope.dependencies[variable] for variable in tested),
            *(child.may_test for child in children),
        )
        may_read = scope.eager_inputs.union(
            *(scope.dependencies[variable] for variable in tested + outputs),
            *(child.may_read for child in children),
        )
        must_read = frozenset[Variable]().union(
            *(scope.must_read[variable] for variable in required),
            *(scope.dependencies[v] for v in tested + outputs if not v.lazy),
        )
        if children:
            must_read |= frozenset.intersection(*(c.must_read for c in children))
        return _SubtreeReads(
            may_read, may_test, must_read - scope.eager_inputs - scope.fields
        )

    def build_blocks(self) -> BlockTree:
        """Repeat until no more variables are memoized, since that invalidates blocks."""
        while True:
            memoized_count = len(self.scope.memoized_variables)
            root = self._build_tree()
            if len(self.scope.memoized_variables) == memoized_count:
                return root

    def _build_tree(self) -> BlockTree:
        entry_state = PathState(self.scope.eager_inputs, frozenset())
        incoming: dict[Decision, list[PathState]] = {self.plan.tree: [entry_state]}
        blocks: dict[tuple[Decision, PathState], NodeBlock] = {}
        order: list[NodeBlock] = []
        for node in reversed(self.nodes):
            for states, is_join in self._group_states(node, incoming.pop(node, [])):
                block = self._build_block(node, self._merge_states(states))
                block.is_join = is_join
                order.append(block)
                blocks.update(((node, state), block) for state in states)
                for child, state in block.successors:
                    incoming.setdefault(child, []).append(state)

        trees: dict[NodeBlock, BlockTree] = {}
        for block in reversed(order):
            successors = [blocks[successor] for successor in block.successors]
            live_out_names = {name for s in successors for name in s.live_in_names}
            block.live_in_names = block.read_names | (
                live_out_names - block.bound_names
            )
            block.assigned_names = block.bound_names.union(
                *(successor.assigned_names for successor in successors)
            )
            children = tuple(trees[successor] for successor in successors)
            trees[block] = Branch(block, children) if children else Leaf(block)
        return trees[order[0]]

    def _group_states(
        self, node: Decision, states: list[PathState]
    ) -> Iterator[tuple[list[PathState], bool]]:
        """Yield the `states` that share each block of `node`, and whether it is a join."""
        size = self.plan.tree_size
        is_large = size.tests > MAX_UNSHARED_TESTS
        if is_large and len(set(states)) > MAX_BLOCK_COPIES:
            # mypy may know more of a field on each path than the one block does.
            if any(v.owner and v.type.choices for v in self.retested_variables):
                self.scope.module.ignored_type_errors.add("comparison-overlap")
            yield states, False
            return
        groups: dict[tuple[Hashable, bool], list[PathState]] = {}
        for state in states:
            key: Hashable = state
            unassigned = self.reads[node].must_read - state.assigned_variables
            is_join = not is_large and size.levels <= MAX_JOIN_LEVELS
            is_join = is_join and any(v.lazy and not v.inline for v in unassigned)
            if is_join:  # mypy rejects a test of an enum that its path has excluded
                enum_constraints = (c for c in state.constraints if c[0].type.choices)
                key = state.assigned_variables, frozenset(enum_constraints)
            groups.setdefault((key, is_join), []).append(state)
        for (_, is_join), group in groups.items():
            yield group, is_join and len(group) > 1

    def _merge_states(self, states: list[PathState]) -> PathState:
        if len(states) == 1:
            return states[0]
        assigned = frozenset.intersection(*(s.assigned_variables for s in states))
        for state in states:
            for variable in state.assigned_variables - assigned:
                if variable.lazy and not variable.definition:  # never fetch twice
                    self.scope.memoize_variable(variable)
        return PathState(
            assigned, frozenset.intersection(*(s.constraints for s in states))
        )

    def _build_block(self, node: Decision, state: PathState) -> NodeBlock:
        block = NodeBlock(node, state)
        if unassigned := self.reads[node].must_read - state.assigned_variables:
            for variable in self.scope.variables:
                if variable in unassigned:
                    self.scope.ensure_assigned(variable, block)
        if node in self.lookups:
            emit_lookup(self.lookups[node], self.results, block)
        elif isinstance(node, Leaf):
            self._emit_leaf(node.value, block)
        elif node.test.accumulated_rule is not None:
            self._emit_accumulation(node.test.splits, node.test.accumulated_rule, block)
            self._add_successor(block, node.children[0], make_bool_op(Operator.AND, []))
        else:
            condition = self._prepare_test(node.test, block)
            if_false, if_true = node.children
            if isinstance(condition, Constant):  # the path has decided it
                child = if_true if condition.value else if_false
                self._add_successor(block, child, condition)
            else:
                self._add_successor(block, if_false, _negate_operands(condition))
                self._add_successor(block, if_true, condition)
        return block

    def _add_successor(
        self, block: NodeBlock, child: Decision, condition: Expression
    ) -> None:
        may_read, may_test, _ = self.reads[child]
        constraints = frozenset(
            (variable, values)
            for variable, values in (
                *block.path_state.constraints,
                *self._iter_constraints(condition),
            )
            if variable in may_test
            or (variable in may_read and (variable.type.choices or values == NOT_NULL))
        )
        state = PathState(may_read & block.assigned_variables, constraints)
        block.conditions = [*block.conditions, condition]
        block.successors.append((child, state))

    def _iter_constraints(self, condition: Expression) -> Iterator[Constraint]:
        """Yield what holds where `condition` does, excluding null only if mypy does."""
        match condition:
            case Condition(subject, values) if not subject.deferred:
                variable = subject.variable
                if variable in self.retested_variables:
                    with_null = values._replace(has_null=True)
                    yield variable, values if subject.type.choices else with_null
                if subject.type.optional and not values.has_null:
                    enumerated = subject.type.enumerate_values(values)
                    if enumerated is None or enumerated[1]:
                        yield variable, NOT_NULL
            case Operation(Operator.AND, operands):
                for operand in operands:
                    yield from self._iter_constraints(operand)

    def _prepare_condition(
        self, splits: Splits, block: NodeBlock, is_unconditional: bool = True
    ) -> Expression:
        non_null_variables = block.path_state.non_null_variables

        def narrow_reference(reference: VariableRef) -> VariableRef:
            if reference.variable in non_null_variables:
                return replace(reference, type=reference.type.with_null(False))
            return reference

        condition = self.plan.make_condition(splits)
        if block.path_state.constraints:
            condition = simplify(condition, block.constraints)
            condition = map_references(condition, narrow_reference)
        return self.scope.prepare_expression(condition, block, is_unconditional)

    def _prepare_test(self, test: DecisionTest, block: NodeBlock) -> Expression:
        condition = self._prepare_condition(test.splits, block)
        if test.shortcut and self.table.explain and not _is_false(condition):
            not_explaining = negate(self.results.read_explain_flag(block))
            return make_bool_op(Operator.AND, [not_explaining, condition])
        return condition

    def _emit_accumulation(
        self, splits: Splits, rule_index: int, block: NodeBlock
    ) -> None:
        condition = self._prepare_condition(splits, block)
        if _is_false(condition):
            return
        block.add_constraints(self._iter_constraints(condition))
        statement = self.results.accumulate_rule(rule_index, block)
        if not isinstance(condition, Constant):
            test = self.scope.printer.emit_expression(condition)
            statement = py.make_if(test, [statement])
        block.code.append(statement)

    def _emit_leaf(self, leaf: LeafResult, block: NodeBlock) -> None:
        if leaf.results is None:
            block.code += self.results.emit_accumulated_return(block)
            return
        value = self.results.emit_results(leaf, block)
        for rule, splits in zip(leaf.rules, leaf.tiebreaks, strict=False):
            matches = self._prepare_condition(splits, block, is_unconditional=False)
            if _is_false(matches):
                continue
            explaining = self.results.read_explain_flag(block)
            condition = make_bool_op(Operator.AND, [explaining, matches])
            statement = self.results.emit_return(
                value, LeafResult(leaf.results, (rule,))
            )
            test = self.scope.printer.emit_expression(condition)
            block.code.append(py.make_if(test, [statement]))
        block.code.append(self.results.emit_return(value, leaf))


def _is_false(condition: Expression) -> bool:
    return isinstance(condition, Constant) and not condition.value


def _negate_operands(condition: Expression) -> Expression:
    """Return the negation, by De Morgan's laws if `condition` is an `and` or an `or`."""
    match condition:
        case Operation(Operator.AND, operands):
            return make_bool_op(Operator.OR, map(negate, operands))
        case Operation(Operator.OR, operands):
            return make_bool_op(Operator.AND, map(negate, operands))
    return negate(condition)
