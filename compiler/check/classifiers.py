"""Checks a `classifier`: the source of its rows, and its training options."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

from treewright.compiler.check.body import Body
from treewright.compiler.check.cells import read_cost, report_errors
from treewright.compiler.check.files import parse_read_options, resolve_file_path
from treewright.compiler.check.scope import Scope, check_unique_names
from treewright.compiler.ir import nodes
from treewright.compiler.ir.identifiers import make_identifier
from treewright.compiler.ir.intervals import IntervalSet
from treewright.compiler.ir.nodes import Variable
from treewright.compiler.ir.types import INT
from treewright.compiler.syntax.diagnostics import Diagnostics, make_spelling_hint
from treewright.compiler.syntax.nodes import Declaration, Field, Setting, Value
from treewright.runtime.errors import DataError, TreewrightError
from treewright.runtime.io.tabular.databases import is_url
from treewright.runtime.io.tabular.metadata import (
    Attribute,
    MetadataSource,
    parse_attribute,
)
from treewright.runtime.io.tabular.options import Location
from treewright.runtime.io.tabular.value_types import UnknownNameError
from treewright.runtime.model.options import (
    MAX_LEAVES,
    Criterion,
    MaxLeaves,
    Objective,
    Options,
    Pruning,
)

if TYPE_CHECKING:
    from treewright.runtime.io.tabular.table import Table
    from treewright.runtime.model.tree import TreeModel

_RELATIVE_SQLITE = re.compile(r"(sqlite[\w+]*:///)(?!/|file:)(.*)", re.DOTALL)


class LazyAttribute(NamedTuple):
    name: Value
    cost: Fraction


class TrainingSetup(NamedTuple):
    metadata: MetadataSource | None
    read_arguments: dict[str, Any]  # the other arguments of `read_training`
    options: Options


@dataclass(frozen=True)
class Classifier:
    declaration: Declaration
    source: TrainingSetup | TreeModel
    location: Location  # of the training rows or the saved model
    lazy: Sequence[LazyAttribute]

    @cached_property
    def rows(self) -> Table | None:
        """The training rows, or None for a saved model."""
        if not isinstance(self.source, TrainingSetup):
            return None
        from treewright.runtime.io.tabular.training import read_training

        metadata, read_arguments, _ = self.source
        return read_training(self.location, metadata, **read_arguments)

    @cached_property
    def training_result(self) -> tuple[TreeModel, float]:
        """The model and its training time in seconds. A calling table's check needs it."""
        if not isinstance(self.source, TrainingSetup):
            return self.source, 0.0
        assert self.rows is not None
        return train_with_timing(self.rows, self.source.options)

    def resolve_lazy_columns(self, diagnostics: Diagnostics) -> dict[int, Fraction]:
        """Return each lazy column's cost. A name is a column's or its parameter's."""
        from treewright.compiler.check.model_tables import get_parameter_names

        model = self.training_result[0]
        costs = {}
        names = get_parameter_names(model)
        columns = {name: column for column, name in names.items()}
        columns |= {model.metadata[column].name: column for column in names}
        for name, cost in self.lazy:
            if name.text in columns:
                costs[columns[name.text]] = cost
            else:
                message = f"`{name.text}` is not an attribute that the tree can test"
                diagnostics.add_error(
                    name.span, message, make_spelling_hint(name.text, columns)
                )
        return costs


def build_callable_table(classifier: Classifier, scope: Scope) -> nodes.Table | None:
    """Train `classifier`, and return the table that a call of it is checked against."""
    from treewright.compiler.check.model_tables import (
        convert_model_to_table,
        get_attribute_type,
        make_input_variables,
    )

    declaration = classifier.declaration
    name = make_identifier(declaration.name.text)
    try:
        model = classifier.training_result[0]
        inputs = make_input_variables(
            model, name, classifier.resolve_lazy_columns(scope.diagnostics)
        )
        result = get_attribute_type(model.target, name)
        # In a table, only a string has choices. An int keeps its `Literal`'s label.
        if model.target.type == "integer":
            result = INT.restrict(IntervalSet.from_ordinals(model.classes))
        for column, variable in inputs.items():
            if model.metadata[column].type == "integer" and variable.type.choices:
                int_type = INT._replace(label=variable.type.label).with_null()
                inputs[column] = Variable(
                    variable.name, int_type, None, variable.cost, variable.lazy
                )
        return convert_model_to_table(declaration, model, inputs, result)
    except TreewrightError as error:  # from a file that the declaration names
        scope.diagnostics.add_error(declaration.name.span, str(error))
        return None


def train_with_timing(rows: Table, options: Options) -> tuple[TreeModel, float]:
    from treewright.runtime.training.dispatch import select_learner

    learner = select_learner(options)
    start_time = time.perf_counter()
    return learner(rows, options, None), time.perf_counter() - start_time


def check_classifier(declaration: Declaration, scope: Scope) -> Classifier | None:
    diagnostics = scope.diagnostics
    body = Body(declaration, diagnostics)
    if body.get_all(Setting, "model"):
        return _check_saved_model(body, scope)
    data = body.get_text("data")
    metadata_path = body.get_text("metadata")
    fields = body.get_all(Field, "attribute")
    attributes = _check_attributes(fields, diagnostics)
    read_arguments = _check_read_arguments(body)
    options = _check_options(body)
    lazy = _check_lazy_attributes(body)
    body.reject_unread_statements()
    if metadata_path and fields:
        message = "the columns are already described by `metadata`"
        diagnostics.add_error(
            fields[0].span, message, "keep either it or the attributes"
        )
    metadata = (
        _resolve_location(metadata_path, scope) if metadata_path else attributes or None
    )
    if data is not None:
        setup = TrainingSetup(metadata, read_arguments, options)
        return Classifier(declaration, setup, _resolve_location(data, scope), lazy)
    if not any(getattr(line, "keyword", "") == "data" for line in declaration.body):
        message = "a classifier needs rows to learn from"
        hint = 'add `data "FILE.csv"`, or `model "FILE.twm"` for a saved model'
        diagnostics.add_error(declaration.name.span, message, hint)
    return None


def _check_saved_model(body: Body, scope: Scope) -> Classifier | None:
    """Check a classifier that has a `model` line, and load the file that it names."""
    from treewright.runtime.model.formats.serialization import load

    name, positive = body.get_text("model"), _check_positive_class(body)
    lazy = _check_lazy_attributes(body)
    for statement in body.declaration.body:
        if getattr(statement, "keyword", "") not in ("model", "positive", "lazy"):
            message = "a classifier with `model` is already trained"
            hint = "remove this line: only `positive` and `lazy` go with `model`"
            body.diagnostics.add_error(statement.span, message, hint)
    if name is None or (path := resolve_file_path(name, scope)) is None:
        return None
    span = name.span
    try:
        model = load(path)
        if positive:
            span = positive.span
            model = _assign_positive_class(model, positive.text)
    except TreewrightError as error:
        body.diagnostics.add_error(span, str(error))
        return None
    if not model.is_binary:
        _reject_small_tree_settings(body, "save a model trained with `max_leaves`")
    return Classifier(body.declaration, model, path, lazy)


def _assign_positive_class(model: TreeModel, name: str) -> TreeModel:
    """Return `model` with the positive class `name`, unless it was trained with another."""
    from treewright.runtime.model.risk import select_risk_class

    label, own_label = select_risk_class(model, name), select_risk_class(model)
    is_fixed = model.options.positive is not None or model.options.monotone
    if is_fixed and label != own_label:
        own_class = model.classes[own_label or 0]
        raise DataError(f"the model's positive class is {own_class!r}")
    return replace(model, options=replace(model.options, positive=name))


def _resolve_location(value: Value, scope: Scope) -> Location:
    """Resolve a path, or that of an SQLite URL, relative to the spec's directory."""
    if relative := _RELATIVE_SQLITE.fullmatch(value.text):
        return f"{relative[1]}{scope.directory.as_posix()}/{relative[2]}"
    if is_url(value.text):
        return value.text
    return resolve_file_path(value, scope) or value.text


def _check_attributes(fields: list[Field], diagnostics: Diagnostics) -> list[Attribute]:
    attributes: dict[str, Attribute] = {}
    for field in fields:
        if len(field.words) != 2:
            message = "an attribute has a type and a role"
            hint = "write, for example, `attribute age: integer continuous`"
            diagnostics.add_error(field.span, message, hint)
            continue
        type_name, role = field.words
        try:
            attribute = parse_attribute("", type_name.text, role.text)
        except UnknownNameError as error:
            word = type_name if error.category == "type" else role
            message = f"unknown {error.category} {word.text!r}"
            hint = make_spelling_hint(word.text, error.valid_names)
            diagnostics.add_error(word.span, message, hint)
            continue
        except DataError as error:  # the type cannot have this role
            diagnostics.add_error(role.span, str(error))
            continue
        for name in field.names:
            if name.text in attributes:
                message = f"`{name.text}` is already described"
                diagnostics.add_error(name.span, message, "keep one of them")
            attributes[name.text] = replace(attribute, name=name.text)
    return list(attributes.values())


def _check_read_arguments(body: Body) -> dict[str, Any]:
    read_arguments = parse_read_options(body)
    for keyword in ("target", "weights", "table"):
        if name := body.get_name(keyword):
            read_arguments[keyword] = name.text
    if query := body.get_text("query"):
        read_arguments["query"] = query.text
    for line in body.get_all(Setting, "unknown"):
        if {argument.kind for argument in line.arguments} != {"text"}:
            message = "`unknown` takes one or more texts in quotes"
            body.diagnostics.add_error(
                line.span, message, 'write `unknown "NA", "-999"`'
            )
        texts = read_arguments.setdefault("unknown", [])
        texts += [argument.text for argument in line.arguments]
    for keyword in ("ignore", "discrete"):
        if setting := body.get_setting(keyword):
            read_arguments[keyword] = [argument.text for argument in setting.arguments]
    if body.get_flag("skip_unlabelled"):
        read_arguments["skip_unlabelled"] = True
    if header := body.get_choice("header", ["true", "false"]):
        read_arguments["header"] = header == "true"
    return read_arguments


def _check_options(body: Body) -> Options:
    arguments: dict[str, Any] = {
        "criterion": body.get_choice("criterion", get_args(Criterion)),
        "prune": body.get_choice("prune", get_args(Pruning)),
        "min_cases": body.get_number("min_cases", 0.001, 1_000_000_000),
        "confidence": body.get_number("confidence", 0.0001, 0.9999),
        "max_depth": body.get_integer("max_depth", 0, 1_000_000),
    }
    arguments = {key: value for key, value in arguments.items() if value is not None}
    if positive := _check_positive_class(body):
        arguments["positive"] = positive.text
    small_tree_arguments: dict[str, Any] = {
        "costs": _check_mistake_costs(body),
        "objective": body.get_choice("objective", get_args(Objective)),
        "monotone": _check_monotone_constraints(body),
    }
    max_leaves = _check_max_leaves(body)
    if max_leaves is None:
        _reject_small_tree_settings(body, "add `max_leaves auto`")
        return Options(**arguments)
    for keyword in ("criterion", "prune", "confidence"):
        if arguments.pop(keyword, None) and (setting := body.get_setting(keyword)):
            message = f"`{keyword}` is an option of C4.5, so not with `max_leaves`"
            body.diagnostics.add_error(setting.span, message, "keep one of them")
    return Options(**arguments, **small_tree_arguments, max_leaves=max_leaves)


def _check_positive_class(body: Body) -> Value | None:
    """Return the class that `positive` names: a word, a number or quoted text."""
    return body.get_single_value("positive", (), "one class", "CLASS")


def _check_monotone_constraints(body: Body) -> tuple[tuple[str, int], ...]:
    signs: dict[str, int] = {}
    for keyword, sign in ("increasing", 1), ("decreasing", -1):
        for line in body.get_all(Setting, keyword):
            if not line.arguments:
                message = f"`{keyword}` takes one or more columns"
                hint = f"write `{keyword} NAME, ...`"
                body.diagnostics.add_error(line.span, message, hint)
            for name in line.arguments:
                if name.text in signs:
                    message = f"`{name.text}` already has a direction"
                    body.diagnostics.add_error(name.span, message, "keep one of them")
                signs[name.text] = sign
    return tuple(signs.items())


def _check_max_leaves(body: Body) -> MaxLeaves | None:
    lines = body.get_all(Setting, "max_leaves")
    if lines and [argument.kind for argument in lines[0].arguments] == ["word"]:
        return "auto" if body.get_choice("max_leaves", ["auto"]) else 1
    return (body.get_integer("max_leaves", 1, MAX_LEAVES) or 1) if lines else None


def _reject_small_tree_settings(body: Body, hint: str) -> None:
    reasons = {
        "lazy": "C4.5 sends an unknown value down every branch, so its tests cannot be "
        "reordered with the same answers",
        "mistake": "C4.5 counts every mistake alike",
        "objective": "C4.5 chooses each test by its `criterion`",
        "increasing": "C4.5 has no monotone constraints",
        "decreasing": "C4.5 has no monotone constraints",
    }
    for keyword, reason in reasons.items():
        if lines := body.get_all(Setting, keyword):
            message = f"`{keyword}` needs a small tree: {reason}"
            body.diagnostics.add_error(lines[0].span, message, hint)


def _check_mistake_costs(body: Body) -> tuple[tuple[str, str, float], ...]:
    costs: dict[tuple[str, str], float] = {}
    for line in body.get_all(Setting, "mistake"):
        match [argument.text for argument in line.arguments]:
            case [actual, "as", predicted, "cost", _]:
                if (actual, predicted) in costs:
                    message = f"mistaking {actual} as {predicted} already has a cost"
                    body.diagnostics.add_error(line.span, message, "keep one of them")
                costs[actual, predicted] = float(_check_cost(line.arguments[-1], body))
            case _:
                message = "a mistake has two classes and a cost"
                hint = "write `mistake ACTUAL as PREDICTED cost 5`"
                body.diagnostics.add_error(line.span, message, hint)
    return tuple((*pair, cost) for pair, cost in costs.items())


def _check_lazy_attributes(body: Body) -> list[LazyAttribute]:
    attributes: list[LazyAttribute] = []
    for line in body.get_all(Setting, "lazy"):
        match line.arguments:
            case [*names, Value(kind="word", text="cost"), cost] if names:
                attributes += [
                    LazyAttribute(name, _check_cost(cost, body)) for name in names
                ]
            case _:
                message = "a lazy attribute has a name and a cost"
                hint = "write `lazy NAME cost 50`"
                body.diagnostics.add_error(line.span, message, hint)
    check_unique_names([attribute.name for attribute in attributes], body.diagnostics)
    return attributes


def _check_cost(value: Value, body: Body) -> Fraction:
    with report_errors(body.diagnostics):
        return read_cost(value)
    return Fraction(1)
