"""Translates a FEEL syntax tree to terms of one table of a spec."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from treewright.compiler.importers.drafts.cells import UnsupportedError, quote_text
from treewright.compiler.importers.feel.environment import Environment
from treewright.compiler.importers.feel.functions import Functions
from treewright.compiler.importers.feel.lists import ListFunctions
from treewright.compiler.importers.feel.parser import (
    Boxed,
    Expression,
    Literal,
    Name,
    Node,
    Translated,
    make_node,
    make_test_condition,
)
from treewright.compiler.importers.feel.terms import (
    NULL,
    LoopBindingError,
    Term,
    is_list,
    is_record,
    join_with_and,
    make_constant,
    make_non_null_condition,
    negate,
)
from treewright.compiler.importers.feel.totals import INDEX_MESSAGE, ITEM_NAME, Totals
from treewright.compiler.importers.feel.values import (
    DeferredTable,
    DerivedList,
    FeelValue,
    FilteredLiteral,
    Function,
    ListValue,
    Lookup,
    Record,
    Thunk,
    make_list_value,
    split_path,
)
from treewright.compiler.ir.operators import COMPARISONS

_NESTED_LOOP_MESSAGE = "a `for` with several variables needs list literals"
_CONDITION_KINDS = (*COMPARISONS, "and", "or", "not", "in", "some", "every")


def _reject_name(path: str) -> FeelValue:
    raise UnsupportedError(
        f"{quote_text(path)} is not a literal, as allowed values must be"
    )


class Translator:
    """`lookup` resolves names. By default, only literals are allowed."""

    def __init__(self, environment: Environment, lookup: Lookup | None = None) -> None:
        self.environment = environment
        self.lookup = lookup or Lookup(environment.model, _reject_name)
        self.model = self.lookup.model
        self.totals = Totals(environment)
        self.operators = environment.operators

    def with_bindings(self, bindings: Mapping[str, Thunk]) -> Translator:
        """Return a translator in which `bindings` hide the names of this one."""

        def resolve(path: str) -> FeelValue:
            if split_path(path, bindings):
                return self.resolve_path(Record(bindings), path)
            return self.lookup.resolve(path)

        return Translator(self.environment, Lookup(self.model, resolve))

    def with_item(self, variable: str | None, item: FeelValue) -> Translator:
        """Bind `item` to `variable`. A filter has None, and sees the item's entries."""
        bindings: dict[str, Thunk] = {variable or ITEM_NAME: lambda: item}
        if not variable and (record := self.environment.to_record(item)):
            bindings |= record.entries
        return self.with_bindings(bindings)

    def resolve_path(self, owner: FeelValue, path: str) -> FeelValue:
        """Return `owner.path`. An entry that is a term becomes a `let` of its name."""
        if not path or owner is NULL:
            return owner
        match self.environment.resolve_table(owner):
            case ListValue(items) | FilteredLiteral(items) as literal:
                paths = tuple(self.resolve_path(item, path) for item in items)
                return literal._replace(items=paths)
            case Record(entries) if split := split_path(path, entries):
                name, rest = split
                entry = self.environment.resolve_table(entries[name]())
                if isinstance(entry, Term):
                    entry = self.operators.bind_let_if_possible(entry, name)
                return self.resolve_path(entry, rest)
            case Term() as term if not term.type or is_record(term.type):
                return self.resolve_path(*self.environment.read_field(term, path))
            case Term() as term if not is_list(term.type):
                name, _, rest = path.partition(".")
                value = self.operators.build_property_access(term, name)
                return self.resolve_path(value, rest)
            case Term() | DerivedList() | DeferredTable() as values:
                body = make_node("path", Name(ITEM_NAME), Name(path))
                source = self.totals.to_source(values)
                return DerivedList(source, ITEM_NAME, body, self.lookup)
        raise UnsupportedError(f"the value has no component {quote_text(path)}")

    def translate_term(self, expression: Expression) -> Term:
        return self.environment.to_term(self.translate(expression))

    def translate_tests(self, subject: Term, tests: Expression) -> Term:
        """Return the condition that `subject` passes the unary `tests`."""
        condition = make_test_condition(Translated(subject), tests)
        return self.operators.to_condition(self.translate_term(condition))

    def translate(self, expression: Expression) -> FeelValue:
        match expression:
            case Literal(value):
                return make_constant(value)
            case Name(path):
                return self.lookup.resolve(path)
            case Translated():
                translated: FeelValue = expression.value
                return translated
            case Boxed(element):
                return self.environment.translate_box(element, self.lookup)
            case Node("typed", (inner, Name(reference), Name(label))):
                declared = self.model.resolve_type(reference)
                uncoerced = self.translate(inner)
                return self.environment.apply_type(uncoerced, declared, label, False)
            case Node(
                "coerced" | "coerced item" as kind,
                (inner, Translated(declared), Name(label)),
            ):
                uncoerced, is_item = self.translate(inner), kind == "coerced item"
                return self.environment.apply_type(uncoerced, declared, label, is_item)
            case Node("path", (owner, Name(path))):
                return self.resolve_path(self.translate(owner), path)
            case Node("context", entries):
                return self._translate_context(entries, is_sequential=True)
            case Node("row", entries):  # of a relation
                return self._translate_context(entries, is_sequential=False)
            case Node("list", items):
                return make_list_value(map(self.translate, items))
            case Node("function", (*parameters, body)):
                return self._translate_function(parameters, body)
            case Node("call", (callee, *arguments)):
                return self._translate_call(callee, arguments)
            case Node("conditional", (condition, if_true, if_false)):
                test = self.operators.to_condition(self.translate_term(condition))
                return self._build_conditional(
                    test, self.translate(if_true), self.translate(if_false)
                )
            case Node("loop", (*iterations, body)):
                return self._translate_loop(iterations, body)
            case Node("some" | "every" as quantifier, (iteration, *inner, body)):
                body = make_node(quantifier, *inner, body) if inner else body
                return self._translate_quantifier(quantifier, iteration, body)
            case Node("filter", (owner, Literal(Decimal() as index))):
                return self._get_item(self.translate(owner), index)
            case Node("filter", (owner, condition)):
                return self._translate_filter(self.translate(owner), condition)
            case Node("==" | "!=" as operator, (operand, Literal(None))) | Node(
                "==" | "!=" as operator, (Literal(None), operand)
            ):
                translate_operand = functools.partial(self.translate, operand)
                is_null = self.environment.build_null_test(translate_operand)
                return is_null if operator == "==" else negate(is_null)
            case Node("temporal", (Name(text),)):
                raise UnsupportedError(
                    f"{quote_text(text)} is not a valid date, time or duration in "
                    "XML Schema's form, such as `16:00:00`, or has a time zone, "
                    "precision or range that a spec lacks"
                )
            case Node("in", (subject, tests)):
                return ListFunctions(self.environment).build_match_test(
                    self.translate_term(subject), self.translate(tests)
                )
        return self._translate_operation(expression)

    def _translate_operation(self, node: Node) -> Term:
        operators = self.operators
        if node.kind == "instance":
            raise UnsupportedError("`instance of` is not supported")
        terms = map(self.translate_term, node.operands)
        match node.kind:
            case "and" | "or":
                return operators.build_bool_op(node.kind, terms)
            case "not":
                return negate(operators.to_condition(*terms))
            case "==":
                return operators.build_equality(*terms)
            case "!=":
                return negate(operators.build_equality(*terms))
            case "<" | "<=" | ">" | ">=":
                return operators.build_ordering(node.kind, *terms)
            case "+" | "-" | "*" | "/":
                return operators.build_arithmetic(node.kind, *terms)
            case "**":
                return operators.build_power(*terms)
            case "negative":
                return operators.build_negation(*terms)
        raise UnsupportedError("a range, a unary test or `?` is used as a value")

    def _translate_context(
        self, entries: Sequence[Expression], *, is_sequential: bool
    ) -> FeelValue:
        """Return a record, or the value of the first entry that has no name.

        If `is_sequential`, the entries above each entry are in its scope.
        """
        thunks: dict[str, Thunk] = {}
        for entry in entries:
            translator = self.with_bindings(dict(thunks)) if is_sequential else self
            match entry:
                case Node("entry", (Name(name), value)):
                    if name in thunks:
                        raise UnsupportedError(
                            f"it has two entries named {quote_text(name)}"
                        )
                    if isinstance(value, Node) and value.kind == "function":
                        self.model.function_names.add(name)
                    thunks[name] = functools.cache(
                        functools.partial(translator._translate_entry, name, value)
                    )
                case Node("typed", (Name(name), Name(reference), _)) if name in thunks:
                    declared = self.model.resolve_type(reference)
                    result = thunks[name]()
                    return self.environment.apply_type(result, declared, "", False)
                case _:
                    return translator.translate(entry)
        return Record(thunks)

    def _translate_entry(self, name: str, value: Expression) -> FeelValue:
        try:
            return self.translate(value)
        except UnsupportedError as error:
            is_recoverable = isinstance(error, LoopBindingError)
            error_type = LoopBindingError if is_recoverable else UnsupportedError
            raise error_type(f"in {quote_text(name)}: {error}") from None

    def _translate_function(
        self, parameters: Sequence[Expression], body: Expression
    ) -> Function:
        resolve_type = self.model.resolve_type
        types = {}
        for parameter in parameters:
            match parameter:
                case Node(_, (Name(name), Name(reference), *_)):
                    types[name] = resolve_type(reference)
                case Node(_, (Name(name), *_)):
                    types[name] = resolve_type("")
        return Function(types, body, self.lookup)

    def _translate_call(
        self, callee: Expression, arguments: Sequence[Expression]
    ) -> FeelValue:
        model = self.model
        builtins = Functions(self.environment)
        name = callee.text if isinstance(callee, Name) else ""
        if name in builtins.by_name and name not in model.function_names:
            return builtins.call_builtin(name, *self._translate_arguments(arguments))
        if name and name not in model.function_names and not model.is_declared(name):
            cause = "is not supported"
            if name in ("today", "now"):
                cause = "reads the clock, which a spec cannot; make its value an input"
            raise UnsupportedError(f"the function {quote_text(name)} {cause}")
        function = self.translate(callee)
        positional, named = self._translate_arguments(arguments)
        if not isinstance(function, Function):
            raise UnsupportedError(
                f"it calls {quote_text(name or 'a value')}, which is not a function"
            )
        parameters = function.parameters
        if not named and len(positional) != len(parameters):
            raise UnsupportedError(
                f"{quote_text(name)} takes {len(parameters)} arguments"
            )
        unknown_names = [key for key in named if key not in parameters]
        if parameters and unknown_names:
            raise UnsupportedError(
                f"{quote_text(name)} has no parameter {quote_text(unknown_names[0])}"
            )
        bound = dict.fromkeys(parameters, NULL) | named
        bound |= zip(parameters, positional, strict=False)
        return self.environment.call_function(function, bound, name)

    def _translate_arguments(
        self, arguments: Sequence[Expression]
    ) -> tuple[list[FeelValue], dict[str, FeelValue]]:
        """Return the positional arguments and the named ones."""
        positional = []
        named = {}
        for argument in arguments:
            match argument:
                case Node("entry", (Name(key), value)):
                    named[key] = self.translate(value)
                case _:
                    positional.append(self.translate(argument))
        return positional, named

    def _build_conditional(self, test: Term, *branches: FeelValue) -> FeelValue:
        """Choose between two terms, or entry by entry between two records."""
        branches = tuple(map(self.environment.resolve_table, branches))
        if not any(isinstance(branch, Record) for branch in branches):
            terms = map(self.environment.to_term, branches)
            return self.operators.build_conditional(test, *terms)
        records = [self.environment.to_record(b) for b in branches if b is not NULL]
        names = [record.entries.keys() for record in records if record]
        if len(names) < len(records) or names[0] != names[-1]:
            raise UnsupportedError("the branches of `if` have different components")
        test = self.operators.bind_let(test, "condition")

        def build_entry(name: str) -> FeelValue:
            entries = (self.resolve_path(branch, name) for branch in branches)
            return self._build_conditional(test, *entries)

        def build_null_test() -> Term:
            build = self.environment.build_null_test
            if_true, if_false = branches
            return self.operators.build_conditional(
                test, build(lambda: if_true), build(lambda: if_false)
            )

        entries = {name: functools.partial(build_entry, name) for name in names[0]}
        return Record(entries, build_null_test)

    def _translate_loop(
        self, iterations: Sequence[Expression], body: Expression
    ) -> FeelValue:
        """Unroll a `for` over list literals. Over another list, defer it."""
        match iterations:
            case [Node(_, (Name(name), iterable)), *inner]:
                values = self.translate(iterable)
            case _:
                raise UnsupportedError("iteration over a range is not supported")
        if not isinstance(values, ListValue):
            if inner:
                raise UnsupportedError(_NESTED_LOOP_MESSAGE)
            return DerivedList(self.totals.to_source(values), name, body, self.lookup)
        return make_list_value(self._unroll_loop(name, values, inner, body))

    def _unroll_loop(
        self,
        variable: str,
        literal: ListValue,
        inner: Sequence[Expression],
        body: Expression,
    ) -> Iterator[FeelValue]:
        for item in literal.items:
            self.environment.count_expansion()
            translator = self.with_item(variable, item)
            if not inner:
                yield translator.translate(body)
            elif isinstance(rest := translator._translate_loop(inner, body), ListValue):
                yield from rest.items
            else:
                raise UnsupportedError(_NESTED_LOOP_MESSAGE)

    def _translate_quantifier(
        self, quantifier: str, iteration: Expression, body: Expression
    ) -> Term:
        """Return the `or` or the `and` of the conditions, as DMN defines the two."""
        tests = self._translate_loop([iteration], body)
        operator = "or" if quantifier == "some" else "and"
        result = ListFunctions(self.environment).reduce_bools(operator, tests)
        if result.is_nullable and (isinstance(tests, ListValue) or not result.value):
            self.environment.add_warning(
                f"the condition of `{quantifier}` may be null, which can make it null, "
                "as DMN specifies; some engines give false"
            )
        return result

    def _translate_filter(self, values: FeelValue, condition: Expression) -> FeelValue:
        if isinstance(values, ListValue):
            return self._filter_literal(values, condition)
        source = self.totals.to_source(values)
        filtered = DerivedList(source, None, condition, self.lookup)
        if not (isinstance(condition, Node) and condition.kind in _CONDITION_KINDS):
            with self.totals.open_loop(filtered):  # raises if `condition` is an index
                pass
        return filtered

    def _filter_literal(self, literal: ListValue, condition: Expression) -> FeelValue:
        items, tests = [], []
        for item in literal.items:
            self.environment.count_expansion()
            value = self.with_item(None, item).translate(condition)
            conjunction = join_with_and(self.totals.list_filter_conditions(value))
            if (test := make_non_null_condition(conjunction)).constant is not False:
                items.append(item)
                tests.append(test)
        if all(test.is_literal for test in tests):
            return ListValue(tuple(items))
        return FilteredLiteral(tuple(items), tuple(tests))

    def _get_item(self, values: FeelValue, index: Decimal) -> FeelValue:
        """Return an item by FEEL's `index`: 1 is the first, -1 the last, others null."""
        if index != int(index):
            raise UnsupportedError(INDEX_MESSAGE)
        if isinstance(values, ListValue):
            if not 0 < abs(index) <= len(values.items):
                return NULL
            return values.items[int(index) - (index > 0)]
        if index != 1:
            raise UnsupportedError("a list of unknown length takes only the index 1")
        if not isinstance(values, FilteredLiteral):
            return self.totals.build_first(values)
        first: FeelValue = NULL
        for item, test in reversed([*zip(*values, strict=True)]):
            first = self._build_conditional(test, item, first)
        return first
