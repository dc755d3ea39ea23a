"""A C4.5 tree as `NAME`, `NAME_proba` and `NAME_frame`, around one literal of the tree.

A missing value follows every branch of a test, which nested ifs cannot express. So the
tree is data (`classifier_literals.py`), and `_Node` of `support/classifiers.py` walks it.
"""

from collections.abc import Sequence
from itertools import chain

import libcst as cst

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.classifier_functions import ClassifierEmitter
from treewright.compiler.backends.python.classifier_literals import TreeLiteral
from treewright.compiler.backends.python.cst_builders import Expr, Line
from treewright.compiler.backends.python.module import Module
from treewright.compiler.backends.python.small_trees import SmallTreeEmitter
from treewright.compiler.check.model_tables import TYPES
from treewright.compiler.ir.identifiers import NameAllocator
from treewright.compiler.ir.types import TypeKind
from treewright.compiler.lower.classifiers import ClassifierPlan
from treewright.runtime.errors import DataError
from treewright.runtime.model.conditions import compute_path_conditions
from treewright.runtime.model.formats.formatting import describe_present_values
from treewright.runtime.model.risk import compute_node_risks

# Constructing `_Node` takes two frames a level, and Python allows 1,000 by default.
MAX_TREE_DEPTH = 400
_CHANGE_DECIMALS = 6
_MAX_INTEGER_WEIGHT = 1e15  # a larger weight is shorter as a float


def emit_classifier(plan: ClassifierPlan, module: Module) -> None:
    model = plan.model
    if model.is_binary:
        SmallTreeEmitter(plan, module).emit()
        return
    if (
        not all(map(_is_ordinal_split, model.sets.values()))
        or model.missing_branch
        or model.probabilities is not None
    ):
        raise DataError("a module cannot hold a tree that is only partly C4.5's")
    if model.depth > MAX_TREE_DEPTH:
        raise DataError(
            f"the tree has {model.depth:,} levels, and a module holds at most "
            f"{MAX_TREE_DEPTH}; set max_depth, or save the model as .twm"
        )
    _C45Emitter(plan, module).emit()


def _is_ordinal_split(sets: Sequence[Sequence[int]]) -> bool:
    """Return whether `sets` divide the codes, in order, into a lower and an upper part."""
    codes = [code for part in sets for code in part]
    return len(sets) == 2 and all(sets) and codes == sorted(codes)


class _C45Emitter(ClassifierEmitter):
    def __init__(self, plan: ClassifierPlan, module: Module) -> None:
        super().__init__(plan, module)
        self.root = py.make_name(module.names.allocate_name(f"_{self.name.upper()}"))
        self.local_names = NameAllocator(self.columns.parameters.values())

    def emit(self) -> None:
        columns, module = self.columns, self.module
        used_columns = self.model.used_columns
        node_class = module.include_support("_Node", "classifiers")
        literal = TreeLiteral(self.plan.tree, columns, self._format_counts)
        scores = py.make_method_call(
            self.root, "predict_proba", columns.emit_arguments()
        )
        self.add_public_functions(
            [*self._emit_fast_path(), py.make_return(self._emit_argmax(scores))],
            [py.make_return(scores)],
            literal.name,
            columns.classes,
        )
        self.add_domains({c: columns.emit_domain(c) for c in used_columns})
        for statement in literal.statements:
            module.add_final_statement(statement)
        module.functions[self.plan.name] += literal.statements
        module.source_ranges[self.plan.name] = literal.source_range
        root = py.make_call(
            py.make_subscript(node_class, columns.result_type),
            py.make_name(literal.name),
            self.domains_name,
            columns.classes,
        )
        module.add_final_statement(py.make_assignment(self.root, root))
        if any(map(columns.needs_general_reader, used_columns)):
            reader = module.include_support("_read_any_value", "classifiers")
            target = py.make_attribute(self.root, "read")
            module.add_final_statement(py.make_assignment(target, reader))
        if self.positive_label is not None:
            self._add_reasons(self.positive_label, literal)

    def _add_reasons(self, label: int, literal: TreeLiteral) -> None:
        """Add `NAME_reasons`, and the dict of each branch's text and change of risk."""
        model, constant = self.model, self.columns.allocate_constant("STEPS")
        find_reasons = self.module.include_support("_find_reasons", "classifiers")
        arguments = self.root, constant, self.columns.emit_arguments()
        self.add_reasons_function(
            [py.make_return(py.make_call(find_reasons, *arguments))]
        )
        risks, paths = compute_node_risks(model, label), compute_path_conditions(model)
        entries = []
        for indices, nodes in literal.iter_branches():
            parent = int(model.parents[nodes[0]])
            column = self.columns.get_split_column(parent)
            condition, *others = (paths[node][column] for node in nodes)
            if others:  # empty leaves that share a branch
                categories = (c.categories or () for c in [condition, *others])
                condition = condition._replace(categories=tuple(chain(*categories)))
            text = f"{condition.attribute.name} {describe_present_values(condition)}"
            change = (
                round(float(risks[nodes[0]] - risks[parent]), _CHANGE_DECIMALS) + 0.0
            )
            key = py.make_literal_tuple(indices)
            entries.append((key, py.make_literal_tuple((text, change))))
        self.add_reasons_constant(
            constant,
            entries,
            "By the branch indices from the root: a test, and its change to the risk.",
        )

    def _format_counts(self, leaf: int) -> list[str]:
        """Return the source of each `class: weight` of `leaf`, in class order."""
        model, format_value = self.model, self.columns.format_value
        counts = model.counts[leaf]
        items = []
        for label in counts.nonzero()[0].tolist() or [int(model.labels[leaf])]:
            weight = float(counts[label])
            if weight.is_integer() and weight < _MAX_INTEGER_WEIGHT:
                weight = int(weight)
            items.append(
                f"{format_value(model.classes[label])}: {format_value(weight)}"
            )
        return items

    def _emit_argmax(self, scores: Expr) -> Expr:
        name = py.make_name(self.local_names.allocate_name("scores"))
        return py.make_call(
            self.columns.function_printer.resolve_builtin("max"),
            cst.NamedExpr(name, scores),
            key=py.make_attribute(name, "__getitem__"),
        )

    def _emit_fast_path(self) -> list[Line]:
        """Return the statements that classify arguments which need no conversion."""
        columns, used_columns = self.columns, self.model.used_columns
        if columns.is_wide or not used_columns:
            return []
        arguments = [py.make_name(columns.parameters[c]) for c in used_columns]
        leaf = py.make_method_call(self.root, "descend", *arguments)
        *leading_groups, last_group = self._group_argument_checks()
        flag = py.make_name(self.local_names.allocate_name("is_clean"))
        lines: list[Line] = []
        for group in leading_groups:
            checks = py.make_bool_op("and", group)
            if lines:
                update = cst.AugAssign(flag, cst.BitAndAssign(), checks)
                lines.append(py.make_statement_line(update))
            else:
                lines.append(py.make_assignment(flag, checks))
        condition = py.make_bool_op("and", [flag, *last_group] if lines else last_group)
        label = py.make_attribute(leaf, "label")
        return [*lines, py.make_if(condition, [py.make_return(label)])]

    def _group_argument_checks(self) -> list[list[Expr]]:
        """Return the checks of the categories, then those of each continuous type."""
        category_checks = []
        arguments_by_type: dict[str, list[Expr]] = {}
        for column in self.model.used_columns:
            attribute, name = (
                self.model.metadata[column],
                self.columns.parameters[column],
            )
            argument = py.make_name(name)
            if attribute.role == "discrete":
                domain = py.make_subscript(self.domains_name, py.make_literal(name))
                category_checks.append(py.make_comparison(argument, "in", domain))
            else:
                type_name = "double" if attribute.type == "float" else attribute.type
                arguments_by_type.setdefault(type_name, []).append(argument)
        groups = [self._emit_type_checks(*item) for item in arguments_by_type.items()]
        return [category_checks, *groups] if category_checks else groups

    def _emit_type_checks(self, type_name: str, arguments: list[Expr]) -> list[Expr]:
        printer, value_type = self.columns.function_printer, TYPES[type_name]
        expected = printer.emit_annotation(value_type)
        checks = []
        for argument in arguments:
            actual = py.make_call(printer.resolve_builtin("type"), argument)
            checks.append(py.make_comparison(actual, "is", expected))
            if value_type.kind == TypeKind.FLOAT:
                is_nan = py.make_call(printer.resolve_import("math", "isnan"), argument)
                checks.append(py.make_unary_op("not", is_nan))
            elif value_type.kind == TypeKind.DATETIME:
                zone = py.make_attribute(argument, "tzinfo")
                checks.append(py.make_comparison(zone, "is", py.NONE))
        return checks
