"""Calls from one table of the spec to another."""

import functools
from collections.abc import Iterable, Mapping, Sequence

from treewright.compiler.importers.dmn.columns import Columns, Evidence, Input
from treewright.compiler.importers.dmn.library import (
    Callee,
    Library,
    RecordShape,
    SeparateList,
    Shape,
)
from treewright.compiler.importers.dmn.model import NESTED_LIST_MESSAGE
from treewright.compiler.importers.drafts import nodes
from treewright.compiler.importers.drafts.cells import UnsupportedError, quote_text
from treewright.compiler.importers.drafts.draft import Column, Table
from treewright.compiler.importers.feel import terms
from treewright.compiler.importers.feel.cells import to_unary_tests
from treewright.compiler.importers.feel.environment import Environment
from treewright.compiler.importers.feel.terms import (
    NULL,
    Term,
    get_feel_type,
    make_guarded_term,
)
from treewright.compiler.importers.feel.translator import Translator
from treewright.compiler.importers.feel.values import (
    DeferredTable,
    FeelValue,
    Record,
    Thunk,
)
from treewright.compiler.ir.policies import HitPolicy
from treewright.compiler.syntax import nodes as syntax

MAX_ARGUMENT_LENGTH = 40  # characters; a longer argument gets a `let`


class CallBuilder:
    """Builds the calls that one table makes, and records the callees.

    Where a method takes `logic`, that is the callee's own logic. It is inlined if the
    call's result, a record that may be null, becomes the caller's whole result.
    """

    def __init__(
        self, environment: Environment, columns: Columns, library: Library
    ) -> None:
        self.columns = columns
        self.library = library
        self.operators = environment.operators
        self.resolve_table = environment.resolve_table
        self.to_term = environment.to_term
        self.translator = Translator(environment)
        self.dependencies: dict[str, Table] = {}

    def call_decision(
        self, callee: Callee, inputs: Sequence[Input], logic: Thunk
    ) -> FeelValue:
        """Call a required decision. Its `inputs` take on its types and domains."""
        for parameter, argument in zip(callee.parameters, inputs, strict=True):
            argument.infer_type(Evidence.CALL, parameter.type)
            expected_type = get_feel_type(parameter.type)
            if expected_type and get_feel_type(argument.type) != expected_type:
                raise UnsupportedError(
                    f"{quote_text(argument.label)} is {parameter.type} in "
                    f"`{callee.table.name}`, and {argument.type} elsewhere"
                )
            parameter.type = parameter.type or argument.type
            argument.constraints[parameter.domain] = None
            if not parameter.optional:
                argument.is_required = True
            elif parameter.domain.tests:
                argument.is_null_tested = True
        names = [nodes.make_name(self.columns.input_names[i.label]) for i in inputs]
        return self.build_call(callee, names, (), logic)

    def call_knowledge(
        self,
        callee: Callee,
        arguments: Mapping[str, FeelValue],
        coerced_arguments: Mapping[str, Thunk],
        logic: Thunk,
    ) -> FeelValue:
        """Call a business knowledge model. Give null where it disallows an argument.

        Inline it if a spec cannot pass an argument, such as a context or a list literal.
        """
        values = []
        for parameter in callee.parameters:
            name = parameter.label
            if name not in arguments:
                raise UnsupportedError(
                    f"`{callee.table.name}` needs {quote_text(name)}"
                )
            # Coercion makes a disallowed value null. If null is disallowed too, the
            # domain guards alone give the same result.
            value = coerced_arguments[name]() if parameter.optional else arguments[name]
            values.append(self.resolve_table(value))
        if not all(map(_can_pass, values, callee.parameters, strict=True)):
            return logic()
        expressions: list[syntax.Expression] = []
        guards: list[syntax.Expression] = []
        for parameter, term in zip(
            callee.parameters, map(self.to_term, values), strict=True
        ):
            term, domain_guards = self._convert_argument(term, parameter)
            if parameter.optional:
                expressions.append(term.expression)
            else:
                term = self.operators.to_operand(term, parameter.name)
                if not term.value:
                    return NULL
                expressions.append(term.value)
                guards += term.guards
            guards += domain_guards
        if terms.FALSE_NODE in guards:
            return NULL
        return self.build_call(callee, expressions, guards, logic)

    def _convert_argument(
        self, term: Term, parameter: Column
    ) -> tuple[Term, Sequence[syntax.Expression]]:
        """Return `term` in the type of `parameter`, and the guards for its domain."""
        terms.unify_types([term], parameter.type)
        type_name = parameter.type = parameter.type or term.type
        if term is NULL:
            return term, ()
        if type_name == "int" and term.type == "decimal" and not term.is_integral:
            raise UnsupportedError(
                f"{quote_text(parameter.label)} is an integer, but may get a fraction"
            )
        if type_name == "int" or (type_name == "decimal" and term.is_nullable):
            term = self.operators.convert_number(term, type_name)
        if not term.is_literal and term.text_length > MAX_ARGUMENT_LENGTH:
            term = self.operators.bind_let_if_possible(term, parameter.name)
        guards: Sequence[syntax.Expression] = ()
        if not parameter.domain.negated and not term.is_within(parameter.domain):
            if not term.is_literal:
                term = self.columns.bind_let(term, parameter.name)
            tests = to_unary_tests(parameter.domain)
            guards = self.translator.translate_tests(term, tests).true_if
            if parameter.optional and term.is_nullable:
                is_null = self.operators.build_equality(term, NULL).expression
                guards = [terms.join_with_or([is_null, terms.join_with_and(guards)])]
        choices = set(parameter.choices)
        is_assignable = term.choices and set(term.choices) <= choices
        if not choices or term.is_literal or is_assignable:
            return term, guards
        choice_table = self.library.get_choice_table(parameter)
        choice = self.to_term(self.build_call(choice_table, [term.expression]))
        choice = self.columns.bind_let(choice, parameter.name)
        return choice, guards if parameter.optional else ()

    def build_call(
        self,
        callee: Callee,
        arguments: Sequence[syntax.Expression],
        guards: Iterable[syntax.Expression] = (),
        logic: Thunk | None = None,
    ) -> FeelValue:
        table = callee.table
        local_name = self.library.get_local_name(table)
        self.dependencies[local_name] = table
        call_node = nodes.make_call(local_name, *arguments)
        call = make_guarded_term("result", call_node, guards)
        may_be_null = table.has_gap or bool(call.guards)

        if callee.returns_list:
            item = callee.shape
            if not isinstance(item, Term) or item.is_nullable:
                raise UnsupportedError(
                    f"`{table.name}` returns a list of structures or of nullable "
                    "items, which is not supported as an operand"
                )
            if terms.is_list(item.type):
                raise UnsupportedError(NESTED_LIST_MESSAGE)
            return make_guarded_term(f"list of {item.type}", call.expression, ())

        def bind_result() -> Term:
            result = call.without_value() if table.has_gap else call
            return self.operators.bind_let_if_possible(result, table.name)

        def build_null_test(shape: RecordShape) -> Term:
            if shape.is_nullable or (may_be_null and len(table.outputs) == 1):
                raise UnsupportedError(
                    f"the result of `{table.name}` does not tell a null structure from "
                    "one of null components"
                )
            if not may_be_null:
                return terms.make_constant(False)
            return self.operators.build_equality(bind_result(), NULL)

        def build_result(shape: Shape) -> FeelValue:
            if isinstance(shape, SeparateList):
                assert logic
                return self.translator.resolve_path(logic(), shape.path)
            if isinstance(shape, RecordShape):
                entries: dict[str, Thunk] = {
                    name: functools.partial(build_result, entry)
                    for name, entry in shape.entries.items()
                }
                return Record(
                    entries,
                    functools.partial(build_null_test, shape),
                    logic if may_be_null and shape is callee.shape else None,
                )
            if shape is NULL:
                return NULL
            if len(table.outputs) == 1 or table.policy == HitPolicy.COLLECT_COUNT:
                term = make_guarded_term(shape.type, call_node, call.guards)
                has_unguarded_null = table.has_gap
            else:
                output = nodes.make_member(bind_result().expression, shape.name)
                term = make_guarded_term(shape.type, output, ())
                has_unguarded_null = may_be_null
            if has_unguarded_null or shape.is_nullable:
                term = term.without_value()
            return term.with_metadata_of(shape)._replace(label=table.name)

        return build_result(callee.shape)


def _can_pass(argument: FeelValue, parameter: Column) -> bool:
    if not isinstance(argument, Term):
        return isinstance(argument, DeferredTable)
    item_types = map(terms.get_item_type, (argument.type, parameter.type))
    has_record = any(map(terms.is_record, item_types))
    return argument is NULL or not has_record or argument.type == parameter.type
