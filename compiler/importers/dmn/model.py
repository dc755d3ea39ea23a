"""A DMN file's elements: its decisions, its input data and their types.

Namespaces are dropped: in what is read here, DMN 1.1 to 1.5 differ in nothing else.
"""

import graphlib
import html
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

from treewright.compiler.importers.drafts.cells import (
    UnsupportedError,
    collapse_whitespace,
    quote_text,
)
from treewright.compiler.importers.feel import parser as feel
from treewright.compiler.importers.feel.values import (
    DeclaredType,
    Structure,
    Symbols,
    split_path,
)
from treewright.compiler.ir.policies import HitPolicy
from treewright.runtime.errors import TreewrightError

_BUILTIN_TYPES = {
    "string": "string",
    "boolean": "bool",
    "number": "decimal",
    "decimal": "decimal",
    "int": "int",
    "integer": "int",
    "long": "int",
    "double": "decimal",
    "date": "date",
    "time": "time",
    "datetime": "datetime",
    "date and time": "datetime",
    "daytimeduration": "duration",
    "days and time duration": "duration",
    "yearmonthduration": "months",
    "years and months duration": "months",
}
_UNSUPPORTED_TYPE_SUFFIXES = ("duration", "list", "context", "function")
_BOX_TAGS = (
    "literalExpression",
    "decisionTable",
    "context",
    "invocation",
    "list",
    "relation",
    "functionDefinition",
    "conditional",
    "filter",
    "for",
    "some",
    "every",
)
_DECISION_TAGS = ("decision", "businessKnowledgeModel")
_NAMED_TAGS = (
    *_DECISION_TAGS,
    "decisionService",
    "inputData",
    "variable",
    "itemComponent",
    "formalParameter",
    "parameter",
    "output",
    "column",
)
WHOLE_STRUCTURE_MESSAGE = "a structure is used where a single value is expected"
NO_LOGIC_MESSAGE = "it has no logic"
NESTED_LIST_MESSAGE = "a list of lists is not supported here"
# A spec has one type for times with a zone, and one for those without.
_AWARE_DATETIME = re.compile(r'"\d{4}-\d\d-\d\dT[\d:.]+(Z|[-+]\d\d:\d\d)"')
_NAIVE_DATETIME = re.compile(
    r'"\d{4}-\d\d-\d\dT[\d:.]+"|(date and time|years and months duration) ?\('
    r"|\.(year|month|day|weekday|hour|minute)\b"
)
MAX_TYPE_DEPTH = 20
_CAMUNDA_NAMESPACE = "http://camunda.org/schema/1.0/dmn"


def get_text(element: Element | None) -> str:
    """Return the FEEL text of an entry, an expression or a list of values."""
    return "" if element is None else element.findtext("text", "").strip()


def get_name(element: Element) -> str:
    return collapse_whitespace(element.get("name") or element.get("id", ""))


def get_type_reference(element: Element | None) -> str:
    if element is None:
        return ""
    return (element.get("typeRef") or element.findtext("typeRef", "")).strip()


def get_variable_type(owner: Element) -> str:
    """Return the `typeRef` of the variable of a decision, an input or an entry."""
    return get_type_reference(owner.find("variable"))


def get_logic(parent: Element | None) -> Element:
    """Return the boxed expression in `parent`: a decision, an entry, a binding..."""
    for child in () if parent is None else parent:
        if child.tag in _BOX_TAGS:
            return child
    raise UnsupportedError(NO_LOGIC_MESSAGE)


def get_output_label(clause: Element) -> str:
    return collapse_whitespace(clause.get("name") or clause.get("label", ""))


def get_input_variable(clause: Element) -> str:
    """Return the name by which, in Camunda, the entries of an input read its value."""
    return clause.get(f"{{{_CAMUNDA_NAMESPACE}}}inputVariable", "")


def get_implicit_input(clause: Element) -> str:
    """Return the name that an input with no expression tests."""
    return collapse_whitespace(get_input_variable(clause) or clause.get("label", ""))


def get_hit_policy(table: Element) -> HitPolicy:
    name = table.get("hitPolicy", "UNIQUE").replace("_", " ").lower()
    if name == "collect":
        name = f"collect {table.get('aggregation', '').lower()}"
    try:
        return HitPolicy(name.strip())
    except ValueError:
        raise UnsupportedError(f"{quote_text(name)} is not a hit policy") from None


def get_description(element: Element) -> str:
    """Return the question and the description. Editors save each as text or HTML."""
    texts = (element.findtext(tag, "").strip() for tag in ("question", "description"))
    return " ".join(
        html.unescape(re.sub("<[^<>]*>", "", text)) if text.startswith("<") else text
        for text in texts
    )


class Model:
    """`module` names its spec. `imports` pairs a prefix with a model, or why it is absent.

    With `force_naive`, a `date and time` has no zone, whatever the model shows.
    """

    def __init__(
        self,
        path: Path,
        root: Element,
        module: str,
        imports: Sequence[tuple[str, Model | str]],
        force_naive: bool,
    ) -> None:
        self.path = path
        self.module = module
        self.is_camunda = root.get("namespace") == _CAMUNDA_NAMESPACE or root.get(
            "exporter", ""
        ).startswith("Camunda")
        self.imports = imports
        self.import_namespaces = {e.get("namespace") for e in root.findall("import")}
        feel_text = "\n".join(element.text or "" for element in root.iter("text"))
        self.is_naive = force_naive or bool(
            _NAIVE_DATETIME.search(feel_text) and not _AWARE_DATETIME.search(feel_text)
        )
        self.decisions = [element for element in root if element.tag in _DECISION_TAGS]
        self.by_id = {element.get("id"): element for element in root}
        self.type_definitions = {
            get_name(element): element for element in root.findall("itemDefinition")
        }
        self.input_types = {
            get_name(element): get_variable_type(element)
            for element in root.findall("inputData")
        }
        # A required decision that has no logic becomes an input.
        self.manual_decisions = {
            required
            for element in self.decisions
            for required in self.iter_requirements(element, "requiredDecision")
            if not any(child.tag in _BOX_TAGS for child in required)
        }
        for element in self.manual_decisions:
            self.input_types[get_name(element)] = get_variable_type(element)
        for clause in root.iter("input"):
            name = get_implicit_input(clause)
            if name and not get_text(clause.find("inputExpression")):
                self.input_types.setdefault(name, "")
        self.names = {
            get_name(e) for e in root.iter() if e.tag in _NAMED_TAGS and e.get("name")
        }
        self.knowledge = {
            get_name(element): element
            for element in self.decisions
            if element.tag != "decision"
        }
        self.services = {get_name(e): e for e in root.findall("decisionService")}
        self.function_names = {*self.knowledge, *self.services} | {
            get_name(variable)
            for owner in root.iter()
            if owner.find("functionDefinition") is not None
            or get_text(owner.find("literalExpression")).startswith("function")
            for variable in owner.findall("variable")
        }
        self.component_names = {get_name(e) for e in root.iter("itemComponent")}
        self.exports = {
            get_name(element): element
            for element in (*self.decisions, *self.services.values())
        }
        self.parser = feel.Parser(self.names)
        self.prefixes: dict[Symbols, str] = {self: ""}  # of the names of each model
        for prefix, model in imports:
            if isinstance(model, Model):
                self._declare_import(f"{prefix}." if prefix else "", model)
        self.parser.declare(*self.component_names)

    def _declare_import(self, prefix: str, model: Model) -> None:
        self.component_names |= model.component_names
        self.function_names |= {prefix + name for name in model.function_names}
        self.parser.declare(*(prefix + n for n in (*model.exports, *model.input_types)))
        indirect = {other: prefix + inner for other, inner in model.prefixes.items()}
        self.prefixes = indirect | self.prefixes | {model: prefix}

    def is_declared(self, name: str) -> bool:
        return name in self.names or bool(self.find_import(name))

    def find_import(self, path: str) -> tuple[Model, str] | None:
        """Return the imported model that `path` is in, and `path` without its prefix."""
        for prefix, model in self.imports:
            if prefix and path.startswith(f"{prefix}."):
                if isinstance(model, str):
                    message = f"{quote_text(path)} is in another model: {model}"
                    raise UnsupportedError(message)
                return model, path.removeprefix(f"{prefix}.")
            if not prefix and isinstance(model, Model):
                names = model.exports | model.input_types | model.type_definitions
                if split_path(path, names):
                    return model, path
        return None

    def find_element(self, link: Element) -> Element | None:
        """Return the element of this file that `link` refers to."""
        namespace, _, element_id = link.get("href", "").rpartition("#")
        if namespace and namespace in self.import_namespaces:
            return None
        return self.by_id.get(element_id)

    def has_unresolved_requirement(self, decision: Element) -> bool:
        """Return whether `decision` requires one that is not in this file."""
        links = decision.findall("*/requiredDecision")
        return len(links) > len(
            list(self.iter_requirements(decision, "requiredDecision"))
        )

    def iter_requirements(self, decision: Element, tag: str = "*") -> Iterator[Element]:
        for link in decision.findall(f"*/{tag}[@href]"):
            required = self.find_element(link)
            if required is None or not link.tag.startswith("required"):
                continue
            if required.tag in _DECISION_TAGS:
                yield required

    def sort_decisions(self) -> list[Element]:
        """Return knowledge models and then decisions, each after its requirements.

        A knowledge model may require itself; recursion is rejected where it is inlined.
        """
        requirements = {}
        for element in self.decisions:
            required = list(self.iter_requirements(element))
            if element.tag == "decision":
                requirements[element] = [*required, *self.knowledge.values()]
            else:
                requirements[element] = [r for r in required if r is not element]
        try:
            return [*graphlib.TopologicalSorter(requirements).static_order()]
        except graphlib.CycleError as error:
            cycle = " -> ".join(quote_text(get_name(e)) for e in error.args[1])
            raise TreewrightError(
                f"{self.path}: decisions need each other: {cycle}"
            ) from None

    def resolve_type(self, reference: str, depth: int = 0) -> DeclaredType:
        """`depth` counts the definitions that have been followed to `reference`."""
        for name in reference, reference.rpartition(":")[2]:
            if name in self.type_definitions:
                return self.resolve_definition(self.type_definitions[name], depth + 1)
        if name.lower() in _BUILTIN_TYPES or not (
            imported := self.find_import(reference)
        ):
            return self._resolve_builtin(name)
        model, name = imported
        if name not in model.type_definitions:
            raise UnsupportedError(f"{model.path.name} has no type {quote_text(name)}")
        return model.resolve_type(name, depth)

    def resolve_definition(self, definition: Element, depth: int = 0) -> DeclaredType:
        """Follow a chain of definitions. The nearest list of allowed values applies."""
        if depth > MAX_TYPE_DEPTH:
            raise UnsupportedError(
                f"the type {quote_text(get_name(definition))} has a circular definition"
            )
        if components := definition.findall("itemComponent"):
            by_name = {get_name(component): component for component in components}
            base = DeclaredType(structure=Structure(definition, by_name, self))
        elif (signature := definition.find("functionItem")) is not None:
            result_type = self.resolve_type(signature.get("outputTypeRef", ""), depth)
            base = DeclaredType("function", result_type=result_type)
        else:
            base = self.resolve_type(get_type_reference(definition), depth)
        is_collection = definition.get("isCollection") in ("true", "1")
        return base._replace(
            allowed_values=get_text(definition.find("allowedValues"))
            or get_text(definition.find("typeConstraint"))
            or base.allowed_values,
            list_depth=base.list_depth + is_collection,
        )

    def _resolve_builtin(self, name: str) -> DeclaredType:
        """Resolve `name`. An unsupported type keeps it, to be rejected where it is used."""
        type_name = _BUILTIN_TYPES.get(
            name.lower(),
            name if name.lower().endswith(_UNSUPPORTED_TYPE_SUFFIXES) else None,
        )
        return DeclaredType(
            "instant" if type_name == "datetime" and not self.is_naive else type_name
        )


def validate_column_type(declared: DeclaredType) -> DeclaredType:
    """Return `declared` as the type of a column, or raise if no column can have it."""
    if declared.list_depth > 1:
        raise UnsupportedError(NESTED_LIST_MESSAGE)
    if declared.structure is not None:
        raise UnsupportedError(WHOLE_STRUCTURE_MESSAGE)
    if declared.is_list and declared.name in (None, "months"):
        items = "years and months durations" if declared.name else "untyped items"
        raise UnsupportedError(f"a list of {items} is not supported")
    if declared.name and declared.name not in (*_BUILTIN_TYPES.values(), "instant"):
        raise UnsupportedError(f"the type {quote_text(declared.name)} is not supported")
    return DeclaredType(f"list of {declared.name}") if declared.is_list else declared
