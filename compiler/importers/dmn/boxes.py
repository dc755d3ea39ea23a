"""Parses DMN's boxed expressions into the equivalent FEEL syntax trees."""

from xml.etree.ElementTree import Element

from treewright.compiler.importers.dmn.model import (
    NO_LOGIC_MESSAGE,
    Model,
    get_logic,
    get_name,
    get_text,
    get_type_reference,
    get_variable_type,
)
from treewright.compiler.importers.drafts.cells import UnsupportedError, quote_text
from treewright.compiler.importers.feel import parser as feel
from treewright.compiler.importers.feel.parser import Boxed, Expression, Name, make_node


def check_language(element: Element) -> None:
    language = element.get("expressionLanguage", "feel")
    if "feel" not in language.lower():
        raise UnsupportedError(f"it is written in {quote_text(language)}, not in FEEL")


def parse_expression(element: Element, parser: feel.Parser) -> Expression:
    """Parse the text of `element`. In another language, only a name or a literal is."""
    tree = parser.parse_expression(get_text(element))
    if isinstance(tree, feel.Node):
        check_language(element)
    return tree


def parse_typed_logic(owner: Element, parser: feel.Parser, label: str) -> Expression:
    """Parse the logic of a decision or context entry, coerced to its variable's type."""
    box = get_logic(owner)
    logic: Expression = Boxed(box)
    if box.tag == "literalExpression":
        logic = parse_boxed_expression(box, parser)
    reference = get_variable_type(owner)
    match logic:
        case feel.Node("typed", (untyped, Name(own), _)) if (
            reference and own == reference
        ):
            logic = untyped
    if reference or label:
        return make_node("typed", logic, Name(reference), Name(label))
    return logic


def parse_boxed_expression(box: Element, parser: feel.Parser) -> Expression:
    """Parse `box`. Nested boxes stay `Boxed`, so unused ones are never parsed."""
    contents = _parse_contents(box, parser)
    is_function = box.tag in ("functionDefinition", "encapsulatedLogic")
    if is_function or not (get_type_reference(box) or isinstance(contents, Name)):
        return contents
    return make_node("typed", contents, Name(get_type_reference(box)), Name(""))


def parse_service(service: Element, model: Model) -> Expression:
    """Parse a decision service as a function whose body is a context of its decisions."""

    def find_elements(tag: str) -> list[Element]:
        elements = [model.find_element(link) for link in service.findall(tag)]
        if None in elements:
            raise UnsupportedError(f"an `{tag}` of a service is not in its file")
        return [element for element in elements if element is not None]

    def make_entry(decision: Element, value: Expression) -> Expression:
        return make_node("entry", Name(get_name(decision)), value)

    inputs = [*find_elements("inputData"), *find_elements("inputDecision")]
    outputs = find_elements("outputDecision")
    entries = (
        make_entry(decision, Boxed(decision))
        for decision in model.sort_decisions()
        if decision.tag == "decision" and decision not in inputs
    )
    result: Expression = make_node(
        "row", *(make_entry(output, Name(get_name(output))) for output in outputs)
    )
    if len(outputs) == 1:
        result = Name(get_name(outputs[0]))
    parameters = (_parse_parameter(e, get_variable_type(e)) for e in inputs)
    return make_node("function", *parameters, make_node("context", *entries, result))


def _parse_parameter(element: Element, type_reference: str) -> Expression:
    return make_node("parameter", Name(get_name(element)), Name(type_reference))


def _parse_contents(box: Element, parser: feel.Parser) -> Expression:
    def get_child_box(tag: str) -> Boxed:
        return Boxed(get_logic(box.find(tag)))

    match box.tag:
        case "literalExpression" if get_text(box):
            return parse_expression(box, parser)
        case "context":
            return make_node(
                "context",
                *(_parse_context_entry(e, parser) for e in box.findall("contextEntry")),
            )
        case "invocation":
            function = get_logic(box)
            callee = (
                parse_expression(function, parser)
                if get_text(function)
                else Boxed(function)
            )
            bindings = (b for b in box.findall("binding") if len(b) > 1)
            return make_node("call", callee, *map(_parse_binding, bindings))
        case "list":
            return make_node("list", *map(Boxed, _list_boxes(box)))
        case "relation":
            columns = [Name(get_name(column)) for column in box.findall("column")]
            return make_node(
                "list",
                *(_parse_relation_row(row, columns) for row in box.findall("row")),
            )
        case "functionDefinition" | "encapsulatedLogic":
            if box.get("kind", "FEEL") != "FEEL":
                raise UnsupportedError(
                    f"it is written in {quote_text(box.get('kind', ''))}"
                )
            parameters = (
                _parse_parameter(parameter, get_type_reference(parameter))
                for parameter in box.findall("formalParameter")
            )
            return make_node("function", *parameters, Boxed(get_logic(box)))
        case "conditional":
            return make_node("conditional", *map(get_child_box, ("if", "then", "else")))
        case "for" | "some" | "every":
            iteration = make_node(
                "iteration", Name(box.get("iteratorVariable", "")), get_child_box("in")
            )
            if box.tag == "for":
                return make_node("loop", iteration, get_child_box("return"))
            return make_node(box.tag, iteration, get_child_box("satisfies"))
        case "filter":
            return make_node("filter", get_child_box("in"), get_child_box("match"))
    raise UnsupportedError(NO_LOGIC_MESSAGE)


def _list_boxes(parent: Element) -> list[Element]:
    return [e for e in parent if e.tag not in ("description", "extensionElements")]


def _parse_context_entry(entry: Element, parser: feel.Parser) -> Expression:
    variable = entry.find("variable")
    if variable is None or not variable.get("name"):
        return parse_typed_logic(entry, parser, "")
    return make_node("entry", Name(get_name(variable)), Boxed(entry))


def _parse_binding(binding: Element) -> Expression:
    parameter, box = binding.find("parameter"), get_logic(binding)
    is_blank = box.tag == "literalExpression" and not get_text(box)
    name = Name("" if parameter is None else get_name(parameter))
    return make_node("entry", name, feel.Literal(None) if is_blank else Boxed(box))


def _parse_relation_row(row: Element, columns: list[Name]) -> Expression:
    if len(values := _list_boxes(row)) != len(columns):
        raise UnsupportedError(
            f"a relation row has {len(values)} values for {len(columns)} columns"
        )
    return make_node(
        "row",
        *(
            make_node("entry", column, Boxed(value))
            for column, value in zip(columns, values, strict=True)
        ),
    )
