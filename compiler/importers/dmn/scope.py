"""The state of one table of the spec while a model's logic is translated into it.

A decision table inside other logic becomes a table of its own, with an input for each
name that it uses. If it gives a decision's whole result, its rows are that decision's.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping
from xml.etree.ElementTree import Element

from treewright.compiler.importers.dmn import boxes
from treewright.compiler.importers.dmn.calls import CallBuilder
from treewright.compiler.importers.dmn.coercion import Coercer
from treewright.compiler.importers.dmn.columns import Columns, Input
from treewright.compiler.importers.dmn.library import Callee, Library
from treewright.compiler.importers.dmn.model import (
    WHOLE_STRUCTURE_MESSAGE,
    get_hit_policy,
    get_name,
    get_text,
    get_type_reference,
)
from treewright.compiler.importers.dmn.records import RecordType
from treewright.compiler.importers.drafts.cells import UnsupportedError, quote_text
from treewright.compiler.importers.drafts.draft import Table
from treewright.compiler.importers.feel.operators import Operators
from treewright.compiler.importers.feel.parser import Expression, make_truth_test
from treewright.compiler.importers.feel.terms import (
    NULL,
    RECORD_PREFIX,
    LoopBindingError,
    Term,
    is_record,
    make_constant,
    make_field,
)
from treewright.compiler.importers.feel.totals import Totals
from treewright.compiler.importers.feel.translator import Translator
from treewright.compiler.importers.feel.values import (
    UNDECLARED,
    DeclaredType,
    DeferredTable,
    DerivedList,
    FeelValue,
    FilteredLiteral,
    Function,
    ListValue,
    Lookup,
    Record,
    Thunk,
    split_path,
)
from treewright.compiler.ir.policies import LISTING_POLICIES, HitPolicy

MAX_EXPANSIONS = 2000  # of functions, loops and inner tables, in one decision
MAX_CALL_DEPTH = 20


class Scope:
    """The translator's `Environment`. `build_table` is called for each inner table."""

    def __init__(
        self,
        library: Library,
        name: str,
        owner: Element,
        build_table: Callable[[Scope, Thunk], Callee],
        parent: Scope | None = None,
    ) -> None:
        self.library = library
        self.model = library.model
        self.name = name
        self.owner = owner  # the decision or knowledge model that is being imported
        self.outermost: Scope = parent.outermost if parent else self
        self.columns = Columns()
        self.bind_let = self.columns.bind_let
        self.bind_loop_variable = self.columns.bind_loop_variable
        self.operators: Operators = Operators(self.bind_let)
        self.calls: CallBuilder = CallBuilder(self, self.columns, library)
        self.coercer: Coercer = Coercer(self, library)
        self._build_table = build_table
        self.reset()

    def reset(self) -> None:
        """Start a pass."""
        self.columns.reset()
        self.calls.dependencies.clear()
        self.warnings: list[str] = []
        self._cache: dict[Hashable, FeelValue] = {}
        self._expansion_count = 0
        self._call_depth = 0

    def attach_inputs(self, table: Table) -> Table:
        """Give `table` the inputs, lets and dependencies found so far, and return it."""
        table.inputs = self.columns.list_columns()
        table.dependencies = dict(self.calls.dependencies)
        table.module = self.model.module
        return table

    def get_state_key(self) -> Hashable:
        """Return a key that changes with what is inferred about inputs and outputs."""
        return self.columns.get_state_key(), self.library.records.version

    def add_warning(self, message: str) -> None:
        self.warnings.append(message)

    def memoize(self, key: Hashable, compute: Thunk) -> FeelValue:
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def count_expansion(self) -> int:
        self.outermost._expansion_count += 1
        if self.outermost._expansion_count > MAX_EXPANSIONS:
            raise UnsupportedError(
                f"it expands to over {MAX_EXPANSIONS} calls and loop iterations"
            )
        return self.outermost._expansion_count

    def require_input(self, term: Term) -> None:
        source = self.columns.find_input(term)
        if source and self.owner.tag == "decision":
            source.is_required = True

    def read_variable(self, source: Input, term: Term) -> Term:
        """Return `term`, which reads `source`, so that its use can set a missing type."""
        if source.type:
            return term
        self.outermost.columns.untyped_inputs.append(source)
        infer_type = functools.partial(self.library.records.infer_type, source)
        return term._replace(type_callbacks=(infer_type,))

    def read_field(self, owner: Term, path: str) -> tuple[Term, str]:
        records = self.library.records
        if not owner.type:
            if len(owner.type_callbacks) != 1:
                raise UnsupportedError(
                    f"cannot infer which structure has {quote_text(path)}; "
                    "declare the types of the inputs"
                )
            type_name = owner.type_callbacks[0](RECORD_PREFIX)
            return owner._replace(type=type_name, type_callbacks=()), path
        record = records.by_type[owner.type]
        components = record.structure.components if record.structure else {}
        name, rest = split_path(path, components) or path.partition(".")[::2]
        source = records.get_field(record, name)
        owner = self.operators.bind_let_if_possible(owner, owner.label)
        owner = self.operators.to_operand(owner)
        term = self.read_variable(source, make_field(owner, record.get_columns()[name]))
        return self.operators.bind_let_if_possible(term, name), rest

    def to_record(self, value: FeelValue) -> Record | None:
        value = self.resolve_table(value)
        if not isinstance(value, Term) or not is_record(value.type):
            return value if isinstance(value, Record) else None
        record = self.library.records.by_type[str(value.type)]
        if not record.structure:
            raise UnsupportedError(
                f"{quote_text(record.label)} is used whole, but its components are not "
                "declared"
            )
        resolve_path = Translator(self).resolve_path
        entries: dict[str, Thunk] = {
            name: functools.partial(resolve_path, value, name)
            for name in record.structure.components
        }
        return Record(entries, lambda: self.build_null_test(lambda: value))

    def build_null_test(self, operand: Thunk) -> Term:
        untyped_inputs = self.outermost.columns.untyped_inputs
        untyped_count = len(untyped_inputs)
        match value := self.resolve_table(operand()):
            case Record():
                return value.build_null_test()
            case ListValue() | FilteredLiteral():
                return make_constant(False)
            case DerivedList():
                return self.build_null_test(lambda: value.source)
        term = self.to_term(value)
        if not term.type and len(untyped_inputs) > untyped_count:
            if isinstance(untyped_inputs[-1].owner, RecordType):
                untyped_inputs.pop()
        return self.operators.build_equality(term, NULL)

    def translate_box(self, box: Element, lookup: Lookup) -> FeelValue:
        model = lookup.model
        if box.tag == "decisionTable":
            declared_type = model.resolve_type(get_type_reference(box))
            return DeferredTable(box, lookup, declared_type=declared_type)
        if box.tag in ("contextEntry", "decision"):
            label = "".join(map(get_name, box.findall("variable")))
            expression = boxes.parse_typed_logic(box, model.parser, label)
        else:
            expression = boxes.parse_boxed_expression(box, model.parser)
        return Translator(self, lookup).translate(expression)

    def translate_loop_body(
        self, body: Expression, variable: str | None, item: FeelValue, lookup: Lookup
    ) -> FeelValue:
        translator = Translator(self, lookup).with_item(variable, item)
        with contextlib.suppress(LoopBindingError):
            return translator.translate(body)
        if not variable:  # a filter keeps only what is true
            body = make_truth_test(body)
        return self.call_as_table(body, translator.lookup, variable or "filter")

    def call_as_table(self, body: Expression, lookup: Lookup, label: str) -> FeelValue:
        def translate_body(inner: Scope) -> FeelValue:
            captured = inner._capture_lookup(lookup, self)
            return Translator(inner, captured).translate(body)

        return self._build_inner_call(label, translate_body)

    def to_term(self, value: FeelValue) -> Term:
        match self.resolve_table(value):
            case Term() as term:
                return term
            case DeferredTable() as table:
                return self.to_term(self._call_inner_table(table))
            case Record():
                raise UnsupportedError(WHOLE_STRUCTURE_MESSAGE)
            case DerivedList() | FilteredLiteral():
                raise UnsupportedError(
                    "a filter or a `for` gives a list of unknown length, which is used "
                    "whole; a spec can only total it, search it or take its first item"
                )
            case Function():
                raise UnsupportedError(
                    "a function is used as a value; it can only be called"
                )
        raise UnsupportedError("a list is used where a single value is expected")

    def returns_list(self, table: DeferredTable) -> bool:
        return (table.policy or get_hit_policy(table.element)) in LISTING_POLICIES

    def resolve_table(self, value: FeelValue) -> FeelValue:
        if not isinstance(value, DeferredTable) or self.returns_list(value):
            return value
        return self._call_inner_table(value)

    def aggregate_table(self, function: str, table: DeferredTable) -> Term:
        outputs = table.element.findall("output")
        if any(get_text(output.find("defaultOutputEntry")) for output in outputs):
            raise UnsupportedError(
                f"`{function}` of a table with a default output is not supported"
            )
        aggregated = dataclasses.replace(
            table,
            label=f"{table.label} {function}",
            declared_type=table.declared_type.item_type,
            policy=HitPolicy(f"collect {function}"),
        )
        return self.to_term(aggregated)

    def _call_inner_table(self, table: DeferredTable) -> FeelValue:
        if table not in self._cache:
            self._cache[table] = self._build_inner_call(
                table.label,
                lambda inner: inner._capture_value(table, self, inner.name),
                lambda: table,
            )
        return self._cache[table]

    def _build_inner_call(
        self,
        label: str,
        translate: Callable[[Scope], FeelValue],
        logic: Thunk | None = None,
    ) -> FeelValue:
        """Call a new table, whose result is `translate` of its scope."""
        owner_name = self.outermost.name
        key = owner_name, self.count_expansion(), label
        name = self.library.get_inner_table_name(key, label, owner_name)
        inner = Scope(self.library, name, self.owner, self._build_table, self)
        try:
            callee = self._build_table(inner, lambda: translate(inner))
        except UnsupportedError as error:
            raise UnsupportedError(f"in table {quote_text(label)}: {error}") from None
        self.warnings += inner.warnings
        return self.calls.build_call(callee, [*inner.columns.parameters], (), logic)

    def _capture_value(self, value: FeelValue, caller: Scope, label: str) -> FeelValue:
        """Return a `value` of `caller` with a parameter in place of each of its terms."""

        def capture_thunk(thunk: Thunk, name: str) -> Thunk:
            return lambda: self._capture_value(thunk(), caller, name)

        def capture_term(term: Term, name: str) -> Term:
            if term.is_constant:
                return term
            argument = caller.operators.bind_let_if_possible(term, name)
            return self.columns.declare_parameter(argument, name)

        match value:
            case Record(entries, build_null_test, logic):
                return Record(
                    {name: capture_thunk(e, name) for name, e in entries.items()},
                    lambda: capture_term(build_null_test(), f"{label} is null"),
                    capture_thunk(logic, label) if logic else None,
                )
            case ListValue(items):
                return ListValue(
                    tuple(self._capture_value(i, caller, label) for i in items)
                )
            case FilteredLiteral(items, conditions):
                return FilteredLiteral(
                    tuple(self._capture_value(item, caller, label) for item in items),
                    tuple(capture_term(test, "is kept") for test in conditions),
                )
            case DerivedList(source, variable, body, lookup):
                captured = Totals(self).to_source(
                    self._capture_value(source, caller, label)
                )
                lookup = self._capture_lookup(lookup, caller)
                return DerivedList(captured, variable, body, lookup)
            case Function():
                lookup = self._capture_lookup(value.lookup, caller)
                return value._replace(lookup=lookup)
            case DeferredTable():
                lookup = self._capture_lookup(value.lookup, caller)
                return dataclasses.replace(value, lookup=lookup)
        return capture_term(value, label)

    def _capture_lookup(self, lookup: Lookup, caller: Scope) -> Lookup:
        return Lookup(
            lookup.model,
            lambda path: self._capture_value(lookup.resolve(path), caller, path),
        )

    def call_function(
        self, function: Function, arguments: Mapping[str, FeelValue], name: str
    ) -> FeelValue:
        """Call the table of a knowledge model, or else inline the body of `function`."""

        def coerce_argument(key: str) -> FeelValue:
            declared_type = function.parameters.get(key, UNDECLARED)
            return self.coercer.coerce(arguments[key], declared_type, key)

        coerced_arguments: dict[str, Thunk] = {
            key: functools.partial(coerce_argument, key) for key in arguments
        }

        def inline_body() -> FeelValue:
            self.count_expansion()
            if self._call_depth == MAX_CALL_DEPTH:
                raise UnsupportedError(
                    f"{quote_text(name)} calls itself, or calls nest too deeply"
                )
            translator = Translator(self, function.lookup)
            translator = translator.with_bindings(coerced_arguments)
            self._call_depth += 1
            try:
                return translator.translate(function.body)
            finally:
                self._call_depth -= 1

        knowledge = function.knowledge
        callee = None if knowledge is None else self.library.callees.get(knowledge)
        if not callee or callee.returns_list:
            return inline_body()
        return self.calls.call_knowledge(
            callee, arguments, coerced_arguments, inline_body
        )

    def apply_type(
        self, value: FeelValue, declared: DeclaredType, label: str, is_nested: bool
    ) -> FeelValue:
        if isinstance(value, DeferredTable) and label:
            value = dataclasses.replace(value, label=label)
        return self.coercer.coerce(value, declared, label or "value", is_nested)
