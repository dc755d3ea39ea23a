"""A classifier's columns and their values, as Python parameters, types and constants."""

from functools import lru_cache
from typing import Any
from unicodedata import normalize

import libcst as cst

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.cst_builders import Expr, Parameter
from treewright.compiler.backends.python.expressions import ExpressionPrinter
from treewright.compiler.backends.python.module import Module
from treewright.compiler.check.model_tables import (
    TYPES,
    get_attribute_type,
    get_parameter_names,
)
from treewright.compiler.ir.identifiers import make_class_name, make_identifier
from treewright.compiler.lower.classifiers import ClassifierPlan
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.value_types import NUMBER_TYPES

# Python matches each keyword against every parameter, so past this they go in a dict.
MAX_PARAMETERS = 100

format_node_cached = lru_cache(maxsize=1 << 12)(py.format_node)


class ClassifierColumns:
    """The signature of a classifier. Constructing it adds type aliases to `module`."""

    def __init__(self, plan: ClassifierPlan, module: Module) -> None:
        self.name = make_identifier(plan.name)
        self.model, self.module = plan.model, module
        self.lazy_columns = plan.lazy
        self.parameters = get_parameter_names(self.model, module.names.taken)
        module.reserve_local_names(
            name for name in self.parameters.values() if name.startswith("_")
        )
        self.is_wide = len(self.parameters) > MAX_PARAMETERS
        self.module_printer = ExpressionPrinter(module)
        self.function_printer = ExpressionPrinter(module, set(self.parameters.values()))
        self.result_type = self._emit_type(self.model.target, self.name)
        self.classes = self._emit_values(self.model.target, self.result_type)
        self.types = {
            column: self._emit_type(
                self.model.metadata[column], f"{self.name}_{self.parameters[column]}"
            )
            for column in self.model.used_columns
        }
        self.keywords = [
            (
                Parameter(name, self.emit_argument_type(column))
                if column in self.types
                else Parameter(name, py.make_name("object"), py.NONE)
            )
            for column, name in self.parameters.items()
        ]
        if self.is_wide:
            self.keywords = [self._define_row_type()]

    def allocate_constant(self, suffix: str) -> cst.Name:
        """Allocate the name `_NAME_SUFFIX` for a private constant."""
        name = self.module.names.allocate_name(f"_{self.name}_{suffix}".upper())
        return py.make_name(name)

    def get_split_column(self, node: int) -> int:
        return int(self.model.split_columns[node])

    def emit_arguments(self) -> Expr:
        """Return an expression for a public function's arguments, as a mapping."""
        if self.is_wide:
            return py.make_name("row")
        return py.make_call(self.function_printer.resolve_builtin("locals"))

    def emit_argument_type(self, column: int) -> Expr:
        value_type = py.make_optional_type(self.types[column])
        if column in self.lazy_columns:
            return self.module.make_getter_type(value_type)
        return value_type

    def emit_domain(self, column: int) -> Expr:
        """Return a tested attribute's type, or a dict whose keys are its categories.

        A text category maps to its folded spelling, by which a misspelling is found.
        """
        attribute, annotation = self.model.metadata[column], self.types[column]
        if attribute.role == "continuous":
            return annotation
        categories = self._emit_values(attribute, annotation)
        if attribute.type != "string":
            return py.make_method_call(py.make_name("dict"), "fromkeys", categories)
        category = py.make_name("c")
        fold = self.module.include_support("fold_spelling", "folding")
        loop = cst.CompFor(category, categories)
        return cst.DictComp(category, py.make_call(fold, category), loop)

    def needs_general_reader(self, column: int) -> bool:
        """Return whether `column` needs `_read_any_value` in place of `_read_value`."""
        attribute = self.model.metadata[column]
        if attribute.role == "continuous":
            return attribute.type not in NUMBER_TYPES
        return not all(map(_is_normalized_text, attribute.values))

    def format_value(self, value: Any) -> str:
        """Return the source of `value`, for use at the top level of the module."""
        return format_node_cached(self.module_printer.emit_constructor(value))

    def _define_row_type(self) -> Parameter:
        """Define a TypedDict of `keywords`, and return the parameter that it types."""
        add_import = self.module.add_import
        name = self.module.allocate_export(f"{make_class_name(self.name)}Row")
        fields = []
        for key, annotation, default in self.keywords:
            if default:
                not_required = add_import("typing", "NotRequired")
                annotation = py.make_subscript(not_required, annotation)
            fields.append((py.make_literal(key), annotation))
        row_type = py.make_call(
            add_import("typing", "TypedDict"),
            py.make_literal(name),
            py.make_dict(fields),
        )
        self.module.add_definitions(py.make_assignment(name, row_type))
        unpacked = py.make_subscript(add_import("typing", "Unpack"), py.make_name(name))
        return Parameter("**row", unpacked)

    def _emit_type(self, attribute: Attribute, alias: str) -> Expr:
        return self.module_printer.emit_annotation(get_attribute_type(attribute, alias))

    def _emit_values(self, attribute: Attribute, annotation: Expr) -> Expr:
        if get_attribute_type(attribute).choices:
            get_args = self.module.add_import("typing", "get_args")
            return py.make_call(get_args, annotation)
        values: tuple[Any, ...] = attribute.values
        if attribute.type in ("float", "double"):
            values = tuple(map(float, values))
        return py.make_tuple(*map(self.module_printer.emit_constructor, values))


def get_embedded_type_name(attribute: Attribute) -> str:
    """Return "string" for a registered type: its column is untested, so never read."""
    return attribute.type if attribute.type in TYPES else "string"


def _is_normalized_text(category: object) -> bool:
    """Return whether `category` is text that equals every normalized argument for it."""
    if not isinstance(category, str):
        return False
    normalized = normalize("NFC", category).strip().replace("\xa0", " ")
    return normalized == category and category.lower() not in ("true", "false")
