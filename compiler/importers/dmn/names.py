"""Resolves a name in a decision to knowledge, a required decision or an input."""

from collections.abc import Iterator
from functools import partial
from xml.etree.ElementTree import Element

from treewright.compiler.importers.dmn.boxes import (
    parse_boxed_expression,
    parse_service,
    parse_typed_logic,
)
from treewright.compiler.importers.dmn.columns import Input
from treewright.compiler.importers.dmn.model import (
    NO_LOGIC_MESSAGE,
    Model,
    get_name,
    get_output_label,
    get_type_reference,
    get_variable_type,
)
from treewright.compiler.importers.dmn.scope import Scope
from treewright.compiler.importers.drafts.cells import UnsupportedError, quote_text
from treewright.compiler.importers.feel.parser import Name, Translated, make_node
from treewright.compiler.importers.feel.terms import make_variable
from treewright.compiler.importers.feel.translator import Translator
from treewright.compiler.importers.feel.values import (
    UNDECLARED,
    DeclaredType,
    FeelValue,
    Function,
    Lookup,
    Symbols,
    Thunk,
    split_path,
)


class NameResolver:
    """Resolves the names of `decision`, in `model`, to terms of `scope`: maybe a caller's."""

    def __init__(self, scope: Scope, model: Model, decision: Element) -> None:
        self.scope = scope
        self.model = model
        self.decision = decision
        self.parameter_types = {
            get_name(parameter): get_type_reference(parameter)
            for parameter in decision.findall("encapsulatedLogic/formalParameter")
        }
        self.input_types = self.model.input_types | self.parameter_types
        bindings = self._bind_requirements()
        lookup = Lookup(model, self._resolve_free_name)
        self.translator = Translator(scope, lookup).with_bindings(bindings)

    def translate_logic(self) -> FeelValue:
        """Return the result of a decision, or the function of knowledge or a service."""
        parser = self.model.parser
        name = get_name(self.decision)
        if self.decision.tag == "decision":
            logic = parse_typed_logic(self.decision, parser, name)
            return self.translator.translate(logic)
        declared = self.model.resolve_type(get_variable_type(self.decision))
        if self.decision.tag == "decisionService":
            function = parse_service(self.decision, self.model)
            result_type = declared.result_type or UNDECLARED
        elif (box := self.decision.find("encapsulatedLogic")) is not None:
            function = parse_boxed_expression(box, parser)
            # Editors give the variable either the function's type or its result's.
            result_type = declared.result_type or declared
            if result_type in (UNDECLARED, DeclaredType("function")):
                box_type = self.model.resolve_type(get_type_reference(box))
                result_type = box_type.result_type or UNDECLARED
        else:
            raise UnsupportedError(NO_LOGIC_MESSAGE)
        match self.translator.translate(function):
            case Function(parameters, body, lookup):
                body = make_node("coerced", body, Translated(result_type), Name(name))
                return Function(parameters, body, lookup, self.decision)
        raise UnsupportedError(NO_LOGIC_MESSAGE)

    def translate_result(self) -> FeelValue:
        """Return the result of the table. A knowledge model's parameters are inputs."""
        logic = self.translate_logic()
        if isinstance(logic, Function) and self.decision.tag != "decision":
            return self.translator.translate(logic.body)
        return logic

    def _bind_requirements(self) -> dict[str, Thunk]:
        """Return the knowledge models and the required decisions, by name.

        DMN refers to a result by its decision's name, and Camunda by the decision's id
        or an output's name. An output's name hides neither input data nor a decision.
        """
        by_output: dict[str, Thunk] = {}
        by_name: dict[str, Thunk] = {}
        for name, knowledge in (self.model.services | self.model.knowledge).items():
            if name not in self.input_types:
                by_name[name] = partial(self._inline_logic, self.model, knowledge)
        required = self.model.iter_requirements(self.decision, "requiredDecision")
        for decision in dict.fromkeys(required):
            get_result = partial(self._resolve_decision, self.model, decision)
            aliases = [get_name(decision), *map(get_name, decision.findall("variable"))]
            if (decision_id := decision.get("id", "")) not in self.input_types:
                aliases.append(decision_id)
            by_name |= dict.fromkeys(filter(None, aliases), get_result)
            for label, get_output in self._iter_outputs(decision, get_result):
                by_name |= {f"{alias}.{label}": get_output for alias in aliases}
                if label in by_output:
                    by_output[label] = partial(_reject_ambiguous_output, label)
                elif label not in self.input_types:
                    by_output[label] = get_output
            self.model.parser.declare(*aliases)
        self.model.parser.declare(*by_output)
        return by_output | by_name

    def _iter_outputs(
        self, decision: Element, get_result: Thunk
    ) -> Iterator[tuple[str, Thunk]]:
        def get_output(label: str) -> FeelValue:
            return self.translator.resolve_path(get_result(), label)

        clauses = decision.findall("decisionTable/output")
        for clause in clauses:
            label = get_output_label(clause) or get_name(decision)
            yield label, partial(get_output, label) if len(clauses) > 1 else get_result

    def _inline_logic(self, model: Model, decision: Element) -> FeelValue:
        return self.scope.memoize(
            decision,
            lambda: NameResolver(self.scope, model, decision).translate_logic(),
        )

    def _resolve_decision(self, model: Model, decision: Element) -> FeelValue:
        """Call the table of `decision`, or inline its logic if that cannot be done."""
        if decision in model.manual_decisions:
            return self._read_input(model, get_name(decision))
        callee = self.scope.library.callees.get(decision)
        logic = partial(self._inline_logic, model, decision)
        if callee and not callee.returns_list:
            sources = (callee.inputs[p.label] for p in callee.parameters)
            arguments = [self._declare_input(s.model, s.name) for s in sources]
            return self.scope.calls.call_decision(callee, arguments, logic)
        try:
            return self.scope.resolve_table(logic())
        except UnsupportedError as error:
            name = quote_text(get_name(decision))
            if model is not self.scope.model:  # its spec may not be written
                message = f"in {name} of {model.path.name}: {error}"
                raise UnsupportedError(message) from None
            raise UnsupportedError(f"it needs {name}, which is left out") from None

    def _resolve_free_name(self, path: str) -> FeelValue:
        """Resolve `path` as imported or as an input, which Camunda leaves undeclared."""
        split = split_path(path, self.input_types)
        if not split and (imported := self.model.find_import(path)):
            return self._resolve_imported_name(*imported)
        if self.decision.tag != "decision" and self.decision is not self.scope.owner:
            raise self._make_parameter_error(path)
        if not split:
            if not all(part.isidentifier() for part in path.split(".")):
                raise UnsupportedError(
                    f"{quote_text(path)} is not declared in the model"
                )
            if self.model.has_unresolved_requirement(self.decision):
                raise UnsupportedError(
                    f"{quote_text(path)} may be a decision that is not in this file"
                )
        name, rest = split or path.partition(".")[::2]
        return self.translator.resolve_path(self._read_input(self.model, name), rest)

    def _resolve_imported_name(self, model: Model, path: str) -> FeelValue:
        if not (split := split_path(path, model.input_types | model.exports)):
            raise UnsupportedError(f"{model.path.name} has no {quote_text(path)}")
        name, rest = split
        element = model.exports.get(name)
        if element is not None and element.tag != "decision":
            value = self._inline_logic(model, element)
        elif self.decision.tag != "decision":
            raise self._make_parameter_error(path)
        elif element is not None:
            value = self._resolve_decision(model, element)
        else:
            value = self._read_input(model, name)
        return self.translator.resolve_path(value, rest)

    def _make_parameter_error(self, path: str) -> UnsupportedError:
        name = quote_text(get_name(self.decision))
        return UnsupportedError(f"{quote_text(path)} is not a parameter of {name}")

    def _read_input(self, model: Model, name: str) -> FeelValue:
        source = self._declare_input(model, name)
        column = source.to_column(self.scope.columns.input_names[source.label])
        return self.scope.read_variable(source, make_variable(column))

    def _declare_input(self, model: Symbols, name: str) -> Input:
        scope = self.scope
        label = scope.model.prefixes[model] + name
        if label not in scope.columns.inputs:
            is_parameter = name in self.parameter_types
            reference = self.parameter_types.get(name, model.input_types.get(name, ""))
            source = Input(label, name, model, self.decision if is_parameter else None)
            declared = model.resolve_type(reference)
            scope.library.records.set_declared_type(source, declared, is_parameter)
            scope.columns.add_input(source)
        if scope.columns.inputs[label].model is not model:
            raise UnsupportedError(f"two models have an input {quote_text(label)}")
        return scope.columns.inputs[label]


def _reject_ambiguous_output(label: str) -> FeelValue:
    raise UnsupportedError(
        f"{quote_text(label)} is ambiguous: several required decisions have this "
        "output; qualify it as `decision.output`"
    )
