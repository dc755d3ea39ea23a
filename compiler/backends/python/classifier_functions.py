"""A classifier's public functions, which are alike for every kind of trained tree."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields

import libcst as cst

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.classifier_columns import (
    ClassifierColumns,
    get_embedded_type_name,
)
from treewright.compiler.backends.python.cst_builders import (
    Expr,
    Line,
    Parameter,
    Statement,
)
from treewright.compiler.backends.python.module import Module
from treewright.compiler.backends.python.text import wrap_paragraph
from treewright.compiler.ir.identifiers import make_identifier
from treewright.compiler.lower.classifiers import ClassifierPlan
from treewright.compiler.syntax.diagnostics import format_count, join_phrases
from treewright.runtime.io.display import escape_control_characters
from treewright.runtime.model.classes import find_positive_class
from treewright.runtime.model.formats.formatting import format_weight
from treewright.runtime.model.options import Options
from treewright.runtime.model.risk import select_risk_class
from treewright.runtime.model.roles import has_weights

_EMBEDDED_MODULE = "treewright.runtime.model.formats.embedded"
_FRAME_FLAGS = ("proba", "leaf")
_FRAME_SUMMARY = (
    "Return each row's class or, with a flag, a dict of columns. Needs Treewright."
)
_REASONS_NOTE = (
    "A column appears once, ranked by the sum of its tests' changes to that "
    "probability. One whose tests do not raise it is left out."
)
_MONOTONICITY_LABELS = {1: "non-decreasing", -1: "non-increasing"}
_MISSING_VALUES_NOTE = "None, NaN or an unseen category is missing."
_UNTESTED_ATTRIBUTES_NOTE = "An attribute that is not required is never tested."
_LAZY_ATTRIBUTES_NOTE = "it is called only where a test reads it, and at most once."
_COSTS_NOTE = (
    "It returns the class that minimizes the cost of mistakes, which need not be the "
    "most probable. A mistake costs 1, except:"
)


class ClassifierEmitter:
    """The parts of a module that C4.5's trees and small trees have in common."""

    def __init__(self, plan: ClassifierPlan, module: Module) -> None:
        self.plan, self.model, self.module = plan, plan.model, module
        self.name = make_identifier(plan.name)
        self.proba_name = module.allocate_export(f"{self.name}_proba")
        self.frame_name = module.allocate_export(f"{self.name}_frame")
        self.columns = ClassifierColumns(plan, module)
        self.domains_name = self.columns.allocate_constant("DOMAINS")
        self.positive_label = find_positive_class(self.model.options, self.model.target)

    def emit_dict_type(self, key_type: str) -> Expr:
        any_type = self.module.add_import("typing", "Any")
        return py.make_generic_type("dict", py.make_name(key_type), any_type)

    def add_domains(self, domains: Mapping[int, Expr]) -> None:
        """Define the dict from each tested parameter to its domain, given by column."""
        items = [
            (py.make_literal(self.columns.parameters[column]), domain)
            for column, domain in domains.items()
        ]
        annotation = self.emit_dict_type("str")
        self.module.add_final_statement(
            py.make_declaration(
                self.domains_name.value, annotation, py.make_dict(items)
            )
        )

    def add_public_functions(
        self,
        predict_body: Sequence[Line],
        proba_body: Sequence[Line],
        tree_name: str,
        classes: Expr,
    ) -> None:
        """Add `NAME`, `NAME_proba` and `NAME_frame`, which reads the literal `tree_name`."""
        result_type, keywords = self.columns.result_type, self.columns.keywords
        scores_type = py.make_generic_type("dict", result_type, py.make_name("float"))
        proba_docstring = py.make_docstring("Return the probability of each class.")
        frame_function = self._emit_frame_function(tree_name, classes)
        self.module.add_definitions(
            py.make_function(
                self.name,
                (),
                result_type,
                [self._emit_docstring(), *predict_body],
                keywords=keywords,
            ),
            py.make_function(
                self.proba_name,
                (),
                scores_type,
                [proba_docstring, *proba_body],
                keywords=keywords,
            ),
            frame_function,
            declaration_name=self.plan.name,
        )

    def add_reasons_function(self, body: Sequence[Line]) -> None:
        """Add `NAME_reasons`, for a model that has a positive class."""
        positive = escape_control_characters(str(self.model.options.positive))
        docstring = py.make_docstring(
            wrap_paragraph(
                f"Return the tests that raised the risk of {positive}, the most first."
            ),
            wrap_paragraph(_REASONS_NOTE),
        )
        function = py.make_function(
            self.module.allocate_export(f"{self.name}_reasons"),
            (),
            py.make_generic_type("list", py.make_name("str")),
            [docstring, *body],
            keywords=self.columns.keywords,
        )
        self.module.add_definitions(function, declaration_name=self.plan.name)

    def add_reasons_constant(
        self, name: cst.Name, entries: Iterable[tuple[Expr, Expr]], comment: str
    ) -> None:
        """Define the dict that `NAME_reasons` reads, below `comment`."""
        any_name = self.module.add_import("typing", "Any").value
        declaration = py.make_declaration(
            name.value, self.emit_dict_type(any_name), py.make_dict(entries)
        )
        for statement in py.make_suite([py.make_comment(comment), declaration]):
            self.module.add_final_statement(statement)

    def _emit_docstring(self) -> Statement:
        model, parameters = self.model, self.columns.parameters
        sentences = [self._describe_training(), _MISSING_VALUES_NOTE]
        if len(model.used_columns) < len(parameters):
            sentences.append(_UNTESTED_ATTRIBUTES_NOTE)
        paragraphs = [wrap_paragraph(" ".join(sentences))]
        if model.options.costs:
            costs = [
                escape_control_characters(f"    {actual} as {predicted}: {cost:.15g}")
                for actual, predicted, cost in model.options.costs
            ]
            paragraphs.append("\n".join([wrap_paragraph(_COSTS_NOTE), *costs]))
        if model.options.monotone:
            constraints = [
                escape_control_characters(f"    {_MONOTONICITY_LABELS[sign]} in {name}")
                for name, sign in model.options.monotone
            ]
            positive = str(model.classes[select_risk_class(model) or 0])
            heading = f"For every input, the probability of {escape_control_characters(positive)} is:"
            paragraphs.append("\n".join([wrap_paragraph(heading), *constraints]))
        if self.plan.lazy:
            names = join_phrases([f"`{parameters[c]}`" for c in self.plan.lazy])
            text = f"Pass a function for {names}: {_LAZY_ATTRIBUTES_NOTE}"
            paragraphs.append(wrap_paragraph(text))
        renamed = [
            f"    {parameter}: {escape_control_characters(model.metadata[column].name)}"
            for column, parameter in parameters.items()
            if parameter != model.metadata[column].name.replace(" ", "_")
        ]
        if renamed:
            paragraphs.append("\n".join(["Parameters and their columns:", *renamed]))
        summary = f"Predict {escape_control_characters(model.target.name)}."
        return py.make_docstring(
            self.plan.declaration.docstring or summary, *paragraphs
        )

    def _describe_training(self) -> str:
        """Return a sentence with the size, the row count and the non-default options."""
        model, table = self.model, self.plan.table
        kind = "Tree" if model.is_binary else "C4.5 tree"
        leaves = format_count(model.leaf_count, "leaf", "leaves")
        if has_weights(model.metadata):
            rows = f"rows of total weight {format_weight(float(model.weights[0]))}"
        else:
            rows = format_count(round(model.weights[0]), "row")
        settings = [
            escape_control_characters(
                f"{field.name}={getattr(model.options, field.name)}"
            )
            for field in fields(Options)
            if field.name not in ("costs", "monotone")
            and getattr(model.options, field.name) != field.default
        ]
        if table and table.is_inferred:
            settings.append("inferred types")
        suffix = f" with {join_phrases(settings)}" if settings else ""
        return f"{kind} of {leaves}, from {rows}{suffix}."

    def _emit_frame_function(self, tree_name: str, classes: Expr) -> Statement:
        call = py.make_call(
            py.make_name("predict_frame"),
            py.make_name("frame"),
            py.make_name("columns"),
            self.domains_name,
            py.make_name(tree_name),
            classes,
            *map(py.make_name, _FRAME_FLAGS),
        )
        body = [
            py.make_docstring(_FRAME_SUMMARY),
            py.make_import(_EMBEDDED_MODULE, {"predict_frame": "predict_frame"}),
            py.BLANK,
            py.make_assignment("columns", py.make_list(self._emit_frame_columns())),
            py.make_return(call),
        ]
        parameters = [Parameter("frame", py.make_name("object"))]
        flags = [
            Parameter(name, py.make_name("bool"), py.make_literal(False))
            for name in _FRAME_FLAGS
        ]
        any_type = self.module.add_import("typing", "Any")
        return py.make_function(
            self.frame_name, parameters, any_type, body, keywords=flags
        )

    def _emit_frame_columns(self) -> list[Expr]:
        """Return the `columns` of `predict_frame`: a bare name where a domain types it."""
        used_columns = set(self.model.used_columns)
        last_tested = max(used_columns, default=-1)
        items = []
        for column, attribute in enumerate(self.model.metadata):
            is_trailing_target = attribute.role == "class" and column > last_tested
            if column in used_columns or is_trailing_target:
                items.append(py.make_literal(attribute.name))
            else:
                type_name = get_embedded_type_name(attribute)
                parts = attribute.name, type_name, attribute.role
                items.append(py.make_literal_tuple(parts))
        return items
