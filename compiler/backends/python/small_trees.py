"""A tree whose tests send a missing value to one side, as nested ifs.

    def _risk_tree(age: int | None, job: RiskJob | None) -> _RiskLeaf:
        if age is None or age <= 30:
            return "bad", (0.75, 0.25)  # leaf 1, 40 cases
        ...

`NAME_frame` scores whole columns, so it reads the same tree from a literal.
"""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import libcst as cst

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python import tables
from treewright.compiler.backends.python.classifier_columns import format_node_cached
from treewright.compiler.backends.python.classifier_functions import ClassifierEmitter
from treewright.compiler.backends.python.classifier_literals import TreeLiteral
from treewright.compiler.backends.python.cst_builders import Expr, Parameter, Statement
from treewright.compiler.backends.python.if_trees import (
    BranchTest,
    IfTreeEmitter,
    OutlinedFunction,
    OutliningLimits,
)
from treewright.compiler.backends.python.module import Module
from treewright.compiler.backends.python.table_checks import emit_argument_check
from treewright.compiler.ir.identifiers import NameAllocator, make_class_name
from treewright.compiler.ir.intervals import ALL_VALUES, IntervalSet
from treewright.compiler.ir.nodes import Condition, Expression, Variable
from treewright.compiler.ir.tree import Branch, Leaf, Node, list_post_order
from treewright.compiler.ir.types import BOOL
from treewright.compiler.lower.classifiers import ClassifierPlan
from treewright.compiler.lower.tables import TablePlan
from treewright.compiler.syntax.diagnostics import join_phrases
from treewright.runtime.model.formats import formatting
from treewright.runtime.model.risk import rank_reasons

_LIMITS = OutliningLimits(max_tests=400, max_depth=12)
_MAX_INLINE_CLASSES = 2  # with more, a leaf's probabilities are a named constant


class _PathState(NamedTuple):
    """What the tests above a node have established."""

    values: dict[int, IntervalSet]  # by column: those that can reach the node
    narrowed_columns: frozenset[int]  # a type checker can tell that they are not None


class SmallTreeEmitter(ClassifierEmitter):
    def __init__(self, plan: ClassifierPlan, module: Module) -> None:
        super().__init__(plan, module)
        columns = self.columns
        leaf_fields = [columns.result_type, py.make_tuple_type(py.make_name("float"))]
        if self.positive_label is not None:  # the leaf's id is the key of its reasons
            leaf_fields.append(py.make_name("int"))
        self.leaf_type = module.define_constant(
            f"_{make_class_name(self.name)}Leaf",
            py.make_generic_type("tuple", *leaf_fields),
        )
        self.classes = module.define_constant(
            f"_{self.name}_classes".upper(), columns.classes
        )
        self.function_name = module.names.allocate_name(f"_{self.name}_tree")
        self.category_constants = {
            column: self.columns.allocate_constant(columns.parameters[column])
            for column in self.model.used_columns
            if self.model.metadata[column].role == "discrete"
        }
        self.local_names = NameAllocator(columns.parameters.values())
        self.leaf_name = self.local_names.allocate_name("leaf")
        self.value_names = dict(columns.parameters)
        for column in plan.lazy:
            name = f"{columns.parameters[column]}_value"
            self.value_names[column] = self.local_names.allocate_name(name)
        self.path_states = {0: _PathState({}, frozenset())}
        self.condition_code: dict[Expression, Expr] = {}
        # By node: the columns that are tested at or below it.
        self.subtree_columns: dict[int, frozenset[int]] = {}
        for node in reversed(range(self.model.node_count)):
            child_columns = [
                self.subtree_columns[c] for c in self.model.get_children(node)
            ]
            own_columns = [columns.get_split_column(node)] if child_columns else []
            self.subtree_columns[node] = frozenset(own_columns).union(*child_columns)

    def emit(self) -> None:
        arguments = map(self._emit_argument, self.model.used_columns)
        leaf = py.make_call(py.make_name(self.function_name), *arguments)
        prediction = py.make_subscript(leaf, py.make_literal(0))
        reordering, table = self.plan.reordering, None
        if reordering and reordering.table:
            table = self._make_private_table(reordering.table)
            arguments = map(self._emit_argument, reordering.columns)
            prediction = py.make_call(py.make_name(table.name), *arguments)
        literal = TreeLiteral(self.plan.tree, self.columns, self._format_leaf)
        self.add_public_functions(
            [*self._emit_lazy_checks(), py.make_return(prediction)],
            [*self._emit_lazy_checks(), *self._emit_probabilities(leaf)],
            literal.name,
            self.classes,
        )
        if self.positive_label is not None:
            self._add_reasons(self.positive_label)
        if table:
            tables.emit_table(table, self.module)
        self.module.add_definitions(
            *self._emit_tree_functions(), declaration_name=self.plan.name
        )
        self._add_constants(literal)

    def _add_constants(self, literal: TreeLiteral) -> None:
        columns = self.columns
        domains = {c: columns.emit_domain(c) for c in self.model.used_columns}
        for column, constant in self.category_constants.items():
            annotation = py.make_generic_type(
                "dict", columns.types[column], py.make_name("object")
            )
            self.module.add_final_statement(
                py.make_declaration(constant.value, annotation, domains[column])
            )
            domains[column] = constant
        self.add_domains(domains)
        comment = py.make_comment(
            f"`{self.function_name}` again, as data for `{self.frame_name}`."
        )
        for statement in py.make_suite([comment, *literal.statements]):
            self.module.add_final_statement(statement)

    def _add_reasons(self, label: int) -> None:
        """Add `NAME_reasons`, and the dict of each leaf's reasons that it reads."""
        module, metadata = self.module, self.model.metadata
        constant = self.columns.allocate_constant("REASONS")
        row, leaf = self.local_names.allocate_name("values"), self.leaf_name
        arguments = []
        for column in self.model.used_columns:
            argument = self._emit_argument(column)
            if column in self.plan.lazy:  # it is called for a test, and for a reason
                cache = self.columns.function_printer.resolve_import(
                    "functools", "cache"
                )
                argument = py.make_call(cache, argument)
            arguments.append((py.make_literal(metadata[column].name), argument))
        values = py.make_method_call(py.make_name(row), "values")
        call = py.make_call(
            py.make_name(self.function_name), cst.StarredElement(values)
        )
        reasons = py.make_call(
            module.include_support("_format_reasons", "classifiers"),
            py.make_subscript(constant, py.make_name(leaf)),
            py.make_name(row),
        )
        self.add_reasons_function(
            [
                *self._emit_lazy_checks(),
                py.make_declaration(
                    row, self.emit_dict_type("str"), py.make_dict(arguments)
                ),
                py.make_assignment(leaf, py.make_subscript(call, py.make_literal(2))),
                py.make_return(reasons),
            ]
        )
        entries = []
        for node, conditions in rank_reasons(self.model, label).items():
            tests = [
                (c.attribute.name, formatting.describe_present_values(c))
                for c in conditions
            ]
            items = ((py.make_literal(k), py.make_literal(v)) for k, v in tests)
            entries.append((py.make_literal(node), py.make_dict(items)))
        self.add_reasons_constant(
            constant,
            entries,
            "By leaf id: the tests that raised the risk, the most first.",
        )

    def _format_leaf(self, node: int) -> str:
        label = self.model.classes[self.model.labels[node]]
        probabilities = format_node_cached(self._emit_leaf_probabilities(node))
        return f"({self.columns.format_value(label)}, {probabilities})"

    def _make_private_table(self, plan: TablePlan) -> TablePlan:
        """Return the plan of the reordered table, renamed as a private function."""
        name = plan.declaration.name._replace(
            text=self.module.names.allocate_name(f"_{self.name}_class")
        )
        docstring = "Return the trained tree's class, by the cheapest order of tests."
        declaration = plan.declaration._replace(name=name, docstring=docstring)
        decisions = copy(plan.decisions)
        decisions.table = replace(plan.table, declaration=declaration)
        return replace(plan, declaration=declaration, decisions=decisions)

    def _emit_probabilities(self, leaf: Expr) -> list[Statement]:
        resolve_builtin = self.columns.function_printer.resolve_builtin
        name = self.leaf_name
        probabilities = py.make_subscript(py.make_name(name), py.make_literal(1))
        pairs = py.make_call(
            resolve_builtin("zip"),
            self.classes,
            probabilities,
            strict=py.make_literal(True),
        )
        return [
            py.make_assignment(name, leaf),
            py.make_return(py.make_call(resolve_builtin("dict"), pairs)),
        ]

    def _emit_lazy_checks(self) -> list[Statement]:
        """Return checks that each lazy argument is callable, even if it is not needed."""
        columns = self.columns
        if columns.is_wide:
            return []
        names = [
            columns.parameters[column]
            for column in self.model.used_columns
            if column in self.plan.lazy
        ]
        return [
            emit_argument_check(
                columns.function_printer, Variable(name, BOOL, lazy=True), name
            )
            for name in names
        ]

    def _emit_argument(self, column: int) -> Expr:
        """Return a public function's argument, converted as the ifs take it."""
        columns, include_support = self.columns, self.module.include_support
        name, is_lazy = columns.parameters[column], column in self.plan.lazy
        value: Expr = py.make_name(name)
        if columns.is_wide:
            value = py.make_subscript(columns.emit_arguments(), py.make_literal(name))
        if is_lazy:
            value = py.make_call(value)
        domain: Expr
        if column in self.category_constants:
            domain = self.category_constants[column]
        else:
            value_type = self.plan.variables_by_column[column].type.with_null(False)
            domain = columns.function_printer.emit_annotation(value_type)
        arguments = [py.make_literal(name), value, domain]
        if columns.needs_general_reader(column):
            arguments.append(include_support("_read_any_value", "classifiers"))
        call = py.make_call(include_support("_read", "classifiers"), *arguments)
        return py.make_lambda(call) if is_lazy else call

    def _emit_tree_functions(self) -> list[Statement]:
        """Return the function of the whole tree, then those of its outlined subtrees."""
        tests, swapped_nodes = {}, set()
        for index in self.model.branch_counts.nonzero()[0].tolist():
            tests[index], is_swapped = self._build_branch_test(index)
            if is_swapped:
                swapped_nodes.add(index)
        copies: dict[Node[int, int], Node[int, int]] = {}
        for node in list_post_order(self.plan.tree):
            if isinstance(node, Leaf):
                copies[node] = node
                continue
            children = [copies[child] for child in node.children]
            if node.test in swapped_nodes:
                children.reverse()
            copies[node] = Branch(node.test, tuple(children))
        origins = {duplicate: [node] for node, duplicate in copies.items()}
        if_tree = IfTreeEmitter(
            copies[self.plan.tree],
            tests.__getitem__,
            self._emit_leaf,
            self.condition_code.__getitem__,
            self._outline_subtree,
            _LIMITS,
            origins.__getitem__,
        )
        self.module.source_ranges[self.plan.name] = if_tree.source_range
        fields = ["class", f"its probabilities of `{self.classes.value}`"]
        if self.positive_label is not None:
            fields.append("its id")
        docstring = py.make_docstring(f"Return a leaf's {join_phrases(fields)}.")
        parameters = self._emit_parameters(self.model.used_columns, 0)
        body = [docstring, *if_tree.body]
        return [
            py.make_function(self.function_name, parameters, self.leaf_type, body),
            *if_tree.emit_outlined_functions(),
        ]

    def _outline_subtree(self, root: Branch[int, int]) -> OutlinedFunction:
        name = self.module.names.allocate_name(f"_{self.name}_subtree_{root.test}")
        parameters = self._emit_parameters(self.subtree_columns[root.test], root.test)
        define = partial(py.make_function, name, parameters, self.leaf_type)
        return OutlinedFunction(py.make_forwarding_call(name, parameters), define)

    def _build_branch_test(self, node: int) -> tuple[BranchTest, bool]:
        """Return `node`'s test, and whether it lists the branches in reverse order.

        This records the path state of the children, so parents must come first.
        """
        column, state = self.columns.get_split_column(node), self.path_states[node]
        conditions = list(self.plan.get_branch_conditions(node))
        branches = self.model.get_branches(node)
        reachable = state.values.get(column, ALL_VALUES)
        has_threshold = branches[0].operator == "<="
        for branch, condition in zip(branches, conditions, strict=True):
            values = reachable & condition.values
            self.condition_code[condition] = self._emit_condition(
                node, condition, values
            )
            narrowed_columns = state.narrowed_columns
            excludes_none = has_threshold or branch.operator == "is known"
            if excludes_none and not branch.takes_missing:
                narrowed_columns |= {column}
            self.path_states[branch.child] = _PathState(
                {**state.values, column: values}, narrowed_columns
            )
        setup = []
        if column in self.plan.lazy and column not in state.values:
            call = py.make_call(py.make_name(self.columns.parameters[column]))
            setup.append(py.make_assignment(self.value_names[column], call))
        # `x is None or x <= 3` can be written only for the side of the missing values.
        is_ordered = has_threshold and column not in state.narrowed_columns
        is_swapped = branches[1].takes_missing if is_ordered else True
        if is_swapped:
            conditions.reverse()
        return BranchTest(conditions, setup, ordered=is_ordered), is_swapped

    def _emit_condition(
        self, node: int, condition: Condition, reachable: IntervalSet
    ) -> Expr:
        """Return `condition`, listing only those of its values that are `reachable`."""
        column = self.columns.get_split_column(node)
        printer, parameter = (
            self.columns.function_printer,
            self.columns.parameters[column],
        )
        value = py.make_name(self.value_names[column])
        values, value_type = condition.values, condition.subject.type
        if not values.bounds:
            return py.make_comparison(
                value, "is" if values.has_null else "is not", py.NONE
            )
        if self.model.metadata[column].role == "discrete":
            lower_bounds = (reachable.bounds or values.bounds)[::2]
            members = [value_type.from_ordinal(ordinal) for ordinal, _ in lower_bounds]
            if reachable.has_null:
                members.append(None)
            return printer.emit_membership_test(value, parameter, members)
        intervals = list(values.iter_intervals())
        comparison = printer.emit_interval_test(value, parameter, value_type, intervals)
        if column in self.path_states[node].narrowed_columns:
            return comparison
        return py.make_bool_op(
            "or", [py.make_comparison(value, "is", py.NONE), comparison]
        )

    def _emit_parameters(self, columns: Iterable[int], node: int) -> list[Parameter]:
        """Return the parameters for `columns` of a function that starts at `node`."""
        state, parameters = self.path_states[node], []
        for column in sorted(columns):
            name, annotation = self.value_names[column], self.columns.types[column]
            if column not in state.values:
                name = self.columns.parameters[column]
                annotation = self.columns.emit_argument_type(column)
            elif column not in state.narrowed_columns:
                annotation = py.make_optional_type(annotation)
            parameters.append(Parameter(name, annotation))
        return parameters

    def _emit_leaf(self, node: int) -> list[Statement]:
        model = self.model
        value: Any = model.classes[model.labels[node]]
        label = self.columns.function_printer.emit_constant(value)
        fields = [label, self._emit_leaf_probabilities(node)]
        if self.positive_label is not None:
            fields.append(py.make_literal(node))
        support = formatting.format_support(float(model.weights[node]), 0)
        comment = f"leaf {node}, {support}"
        return [py.make_return(py.make_tuple(*fields, bare=True), comment)]

    def _emit_leaf_probabilities(self, node: int) -> Expr:
        values = self.model.distributions[node].tolist()
        probabilities = py.make_literal_tuple(values)
        if len(values) <= _MAX_INLINE_CLASSES:
            return probabilities
        name = f"_{self.name}_leaf_{node}".upper()
        return self.module.define_constant(name, probabilities)
