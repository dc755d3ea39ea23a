"""Resolves the names in an expression, and infers its type and range."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Self

from treewright.compiler.check import functions, operators
from treewright.compiler.check.arguments import order_arguments
from treewright.compiler.check.cells import (
    AlreadyReportedError,
    check_literal,
    check_literal_in_domain,
    expand_comparisons,
)
from treewright.compiler.check.derived_variables import get_or_add_field
from treewright.compiler.check.functions import FUNCTIONS
from treewright.compiler.check.scope import Scope, normalize_identifier
from treewright.compiler.ir.expressions import iter_implied_domains, negate, simplify
from treewright.compiler.ir.intervals import NOT_NULL
from treewright.compiler.ir.nodes import (
    Call,
    Condition,
    Constant,
    Expression,
    Operation,
    Table,
    Variable,
    VariableRef,
    get_dependencies,
    make_bool_op,
    make_field_access,
    walk,
)
from treewright.compiler.ir.operators import COMPARISONS, MATCHES, Operator, Reduction
from treewright.compiler.ir.policies import LISTING_POLICIES
from treewright.compiler.ir.printing import format_type
from treewright.compiler.ir.scales import infer_maximum, set_scale
from treewright.compiler.ir.types import (
    BOOL,
    DECIMAL,
    FLOAT,
    INT,
    RESERVED_WORDS,
    STRING,
    TEMPORAL,
    TYPES,
    Type,
    TypeKind,
    make_list_type,
)
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import (
    Span,
    join_phrases,
    make_spelling_hint,
)
from treewright.compiler.syntax.syntax_errors import CompileError

_UNSUPPORTED_FUNCTION_HINTS = {
    **dict.fromkeys(["now", "today"], "a table reads no clock: make that an input"),
    "len": "write `length(x)`",
    "count": "write `length(x)`, or `count(x for x in items if x > 0)`",
    **{name: f"write `{name}(x > 0 for x in items)`" for name in ("any", "all")},
    "first": "write `first(x for x in items if x > 0)`",
    **dict.fromkeys(["sqrt", "pow", "power"], "write a power, as in `x ** 0.5`"),
    **dict.fromkeys(
        ["contains", "startswith"], 'write `x starts with "a"` or `x contains "a"`'
    ),
    **dict.fromkeys(["time", "duration"], "write 17:30 or 90min"),
    "str": "write `string(x)`",
    **dict.fromkeys(["mean", "average"], "write `sum(x) / length(x)`"),
    **dict.fromkeys(["left", "right", "mid"], "write `substring(x, start, length)`"),
    "int": "write `floor(x)` or `round(x)`",
}


class UndeclaredNameError(CompileError):
    """A word that is neither a variable nor a literal."""


def _needs_await(expression: Expression) -> bool:
    """Return whether `expression` depends on an async input, or on an async table."""
    dependencies = get_dependencies(expression)
    formulas = [
        expression,
        *(
            dependency.definition
            for dependency in dependencies
            if dependency.definition
        ),
    ]
    return any(variable.is_async for variable in dependencies) or any(
        isinstance(node, Call) and node.table.is_async
        for formula in formulas
        for node in walk(formula)
    )


class ExpressionChecker:
    def __init__(self, variables: Mapping[str, Variable | None], scope: Scope) -> None:
        self.variables = variables
        self.scope = scope
        self.narrowed: dict[Variable, Type] = {}  # by the enclosing guards
        self.assumed: frozenset[Variable] = frozenset()  # not null, by the row's cells

    def check_with_null_guards(
        self,
        check: Callable[[Self], Expression],
        can_assume: Callable[[Variable], bool],
    ) -> tuple[Expression, frozenset[Variable]]:
        """Run `check`, assuming non-null each variable that it needs and `can_assume`.

        Return the expression and the variables that were assumed.
        """
        checker = copy.copy(self)
        while True:
            try:
                return check(checker), checker.assumed
            except operators.PossibleNullError as error:
                additional = {
                    variable
                    for variable in error.variables - checker.assumed
                    if can_assume(variable) and not variable.is_bound
                }
                if not additional:
                    raise
                checker.assumed |= additional

    def check(
        self, node: syntax.Expression, context_type: Type | None = None
    ) -> Expression:
        """Check `node`. `context_type` is the type to prefer for its literals."""
        match node:
            case syntax.Value():
                return self.check_value(node, context_type)
            case syntax.Unary("not", operand):
                return negate(self.check_condition(operand))
            case syntax.Unary(_, operand, span):
                operands = [self.check(operand, context_type)]
                return operators.check_arithmetic(Operator.NEGATE, operands, span)
            case syntax.Binary("in", item, syntax.Items(items), span):
                tests = (syntax.Binary("==", item, member, span) for member in items)
                return make_bool_op(Operator.OR, map(self.check, tests))
            case syntax.Binary("in", item, container, span):
                return self.check(syntax.Binary("contains", container, item, span))
            case syntax.Binary("contains", syntax.Items() as container, item, span):
                return self.check(syntax.Binary("in", item, container, span))
            case syntax.Binary():
                return self.check_binary(node, context_type)
            case syntax.Items():
                return self.check_list(node, context_type)
            case syntax.Conditional():
                return self.check_conditional(node, context_type)
            case syntax.Call():
                return self.check_call(node, context_type)
            case syntax.Member():
                return self.check_field_access(node)
            case syntax.Named():
                message = "only a table takes named arguments"
                raise CompileError(node.span, message, f"remove `{node.name.text}=`")
            case syntax.Generator():
                message = "this function takes no `for`"
                names = join_phrases([f"`{name}`" for name in Reduction], "or")
                raise CompileError(node.span, message, f"use {names}")

    def check_binary(
        self, node: syntax.Binary, context_type: Type | None
    ) -> Expression:
        spelling, left, right, span = node
        operator = Operator(spelling)
        if operator in (Operator.AND, Operator.OR):
            first = self.check_condition(left)
            guarded = self.assume(first, operator == Operator.AND)
            return make_bool_op(operator, [first, guarded.check_condition(right)])
        if operator in MATCHES:
            first = self.check(left)
            second = self.check(right, first.type.item)
            return operators.check_match(operator, [first, second], span)
        if operator in COMPARISONS:
            operands = self.unify_operands([left, right])
            operands = [operators.fold_constant(operand, span) for operand in operands]
            comparison = operators.check_comparison(operator, operands, span)
            return self.fold_guarded_test(comparison)
        operands = self.unify_operands([left, right], context_type, is_arithmetic=True)
        if (
            operator == Operator.DIVIDE
            and context_type
            and context_type.kind == TypeKind.DECIMAL
            and all(operand.type.kind == TypeKind.INT for operand in operands)
        ):
            operators.reject_optional_operands(operands, span)
            operands[0] = operators.convert_number(operands[0], TypeKind.DECIMAL)
        return operators.check_arithmetic(operator, operands, span)

    def check_cell(self, cell: syntax.Cell, column: syntax.Value) -> Expression:
        """Return the test that `column` matches `cell`, which may name variables."""
        matches = make_bool_op(
            Operator.OR, (self.check_test(test, column) for test in cell.tests)
        )
        return negate(matches) if cell.kind == "not" else matches

    def check_test(self, test: syntax.Test, column: syntax.Value) -> Expression:
        ends = (
            syntax.Binary(operator, column, end, test.span)
            for operator, end in expand_comparisons(test)
        )
        return make_bool_op(Operator.AND, map(self.check, ends))

    def assume(self, condition: Expression, truth: bool) -> Self:
        """Return a checker for code that runs only if `condition` equals `truth`."""
        guarded = copy.copy(self)
        guarded.narrowed = narrowed = dict(self.narrowed)
        for variable, values in iter_implied_domains(condition, truth):
            value_type = narrowed.get(variable, variable.type).restrict(values)
            if value_type.with_null(False).domain:
                narrowed[variable] = value_type
            elif not values.has_null:  # unreachable, so it is never null either
                narrowed[variable] = variable.type.with_null(False)
        return guarded

    def fold_guarded_test(self, test: Expression) -> Expression:
        """Fold a test of a bool or an enum that its guards decide: mypy rejects it."""
        if isinstance(test, Condition):
            value_type = self.narrowed.get(test.subject.variable)
            if value_type and (value_type.choices or value_type.kind == TypeKind.BOOL):
                return simplify(test, {test.subject.variable: value_type.domain})
        return test

    def is_literal(self, node: syntax.Expression) -> bool:
        if isinstance(node, syntax.Unary) and node.operator == "-":
            return self.is_literal(node.operand)
        if isinstance(node, syntax.Items):
            return all(map(self.is_literal, node.items))
        return isinstance(node, syntax.Value) and not (
            node.kind == "word" and normalize_identifier(node.text) in self.variables
        )

    def unify_operands(
        self,
        nodes: Sequence[syntax.Expression],
        expected_type: Type | None = None,
        is_arithmetic: bool = False,
    ) -> list[Expression]:
        """Check `nodes`, giving each literal the type of the first non-literal.

        `expected_type` is that of their operator's result. In arithmetic, a literal
        does not take its type from a choice or an int.
        """
        if expected_type and not expected_type.numeric:
            expected_type = None
        non_literals = {
            index: self.check(node, expected_type)
            for index, node in enumerate(nodes)
            if not self.is_literal(node)
        }
        literal_type = expected_type
        if first := next(iter(non_literals.values()), None):
            declared = (
                first.variable.type if isinstance(first, VariableRef) else first.type
            )
            has_choices = bool(declared.element_type.choices)
            if not (is_arithmetic and (has_choices or declared.kind == TypeKind.INT)):
                literal_type = declared
        return [
            non_literals.get(index) or self.check(node, literal_type)
            for index, node in enumerate(nodes)
        ]

    def check_condition(self, node: syntax.Expression) -> Expression:
        checked = self.check(node)
        if checked.type.kind == TypeKind.BOOL and isinstance(checked, VariableRef):
            operators.reject_optional_operands([checked], node.span)
        if checked.type.kind != TypeKind.BOOL or checked.type.optional:
            hint = "compare it with something, as in `x > 0` or `x == true`"
            message = (
                f"a condition must have type bool, not {format_type(checked.type)}"
            )
            raise CompileError(node.span, message, hint)
        return checked

    def make_reference(self, variable: Variable, span: Span) -> VariableRef:
        nullable = [
            required
            for required in variable.non_null_requirements
            if self.narrowed.get(required, required.type).optional
        ]
        if unguarded := set(nullable) - self.assumed:
            raise operators.PossibleNullError(span, unguarded)
        value_type = self.narrowed.get(variable, variable.type)
        if value_type.optional and variable in self.assumed:
            return VariableRef(variable, value_type.restrict(NOT_NULL), assumed=True)
        return VariableRef(variable, value_type)

    def check_list(self, node: syntax.Items, context_type: Type | None) -> Expression:
        kinds: set[TypeKind] = set()
        if context_type and context_type.item:
            item_type = set_scale(context_type.item, None)
        elif node.items:
            items = self.unify_operands(node.items)
            kinds = {item.type.kind for item in items}
            if kinds == {TypeKind.ENUM}:
                item_type = items[0].type.with_null(False)
            else:  # "decimal" and "float" sort before "int", which widens to them
                item_type = TYPES.get(min(kinds), STRING)
        else:
            message = "cannot infer the item type of this empty list"
            raise CompileError(node.span, message, "compare it with a list")
        if node.items and (item_type.fields or TypeKind.RECORD in kinds):
            message = "only an example can write a list of records"
            raise CompileError(node.span, message, "pass the list as an input")
        operands = tuple(self.coerce(item, item_type, "an item") for item in node.items)
        scale = infer_maximum(*(operand.type for operand in operands))
        list_type = make_list_type(set_scale(item_type.with_null(False), scale))
        operation = Operation(Operator.MAKE_LIST, operands, list_type)
        return operators.fold_constant(operation, node.span)

    def check_value(self, node: syntax.Value, context_type: Type | None) -> Expression:
        if not self.is_literal(node):
            if (variable := self.variables[normalize_identifier(node.text)]) is None:
                raise AlreadyReportedError
            return self.make_reference(variable, node.span)
        if node.kind == "number":
            fraction_type = (
                FLOAT
                if context_type and context_type.kind == TypeKind.FLOAT
                else DECIMAL
            )
            value_type = INT if node.text.lstrip("-").isdigit() else fraction_type
        elif node.kind in TEMPORAL:
            value_type = TYPES[node.kind]
        elif context_type and (context_type.choices or syntax.is_null(node)):
            value_type = context_type
        elif node.kind == "text":
            value_type = STRING
        elif node.text in ("true", "false"):
            value_type = BOOL
        elif syntax.is_null(node):
            hint = "compare an optional value with it, or write `a if c else null`"
            raise CompileError(node.span, "cannot infer the type of null here", hint)
        else:
            hint = make_spelling_hint(node.text, self.variables)
            raise UndeclaredNameError(
                node.span, f"`{node.text}` is not declared above", hint
            )
        return operators.make_constant(check_literal(node, value_type), value_type)

    def check_conditional(
        self, node: syntax.Conditional, context_type: Type | None
    ) -> Expression:
        condition = self.check_condition(node.condition)
        branches = {True: node.then, False: node.otherwise}
        checked: dict[bool, Expression] = {}
        # Check a literal last, and null last of all, to give it the other's type.
        order = {
            truth: (self.is_literal(branch), syntax.is_null(branch))
            for truth, branch in branches.items()
        }
        for truth in sorted(branches, key=order.__getitem__):
            branch = branches[truth]
            if checked and syntax.is_null(branch):
                context_type = checked[not truth].type.with_null()
            if (
                checked
                and context_type
                and isinstance(branch, syntax.Value)
                and branch.kind == "text"
            ):
                # Text that is none of the choices is just a string.
                context_type = (
                    context_type if branch.text in context_type.choices else None
                )
            checked[truth] = self.assume(condition, truth).check(branch, context_type)
            if not (
                context_type
                and context_type.numeric
                and checked[truth].type.kind == TypeKind.INT
            ):
                context_type = checked[truth].type
            context_type = context_type.with_null()
        return operators.check_conditional(
            checked[True], condition, checked[False], node.span
        )

    def check_call(self, node: syntax.Call, context_type: Type | None) -> Expression:
        name = node.function
        key = normalize_identifier(name.text)
        match node.arguments:
            case [syntax.Generator() as generator] if key in Reduction:
                return self.check_aggregate(Reduction(key), generator, context_type)
        if not self.is_callable(key):
            if key in FUNCTIONS:
                return self.check_function_call(key, node, context_type)
            raise self.make_not_callable_error(name)
        table = self.check_callee(name)
        if table.policy in LISTING_POLICIES and (
            len(table.outputs) > 1 or table.result_type.optional
        ):
            hint = "give it one output that is never null, or a policy with one result"
            raise CompileError(
                name.span, f"`{name.text}` gives a list of results", hint
            )
        names = [parameter.name for parameter in table.parameters]
        arguments = order_arguments(node.arguments, names, node.span)
        if len(arguments) != len(names):
            usage = f"{name.text}({', '.join(names)})"
            message = (
                f"`{name.text}` takes {len(names)} inputs, not {len(node.arguments)}"
            )
            raise CompileError(node.span, message, f"write `{usage}`")
        operands = tuple(
            map(self.check_argument, arguments, table.parameters, strict=False)
        )
        return Call(table, operands, table.return_type)

    def is_callable(self, name: str) -> bool:
        declaration = self.scope.find_declaration(name)
        return declaration is not None and declaration.kind in ("table", "classifier")

    def make_not_callable_error(self, name: syntax.Value) -> CompileError:
        if (named_type := self.scope.find_type(name.text)) and named_type.fields:
            message = f"only an example can write a record such as `{name.text}`"
            return CompileError(name.span, message, "pass the record as an input")
        tables = filter(
            self.is_callable, [*self.scope.declarations, *self.scope.imports]
        )
        hint = _UNSUPPORTED_FUNCTION_HINTS.get(name.text) or make_spelling_hint(
            name.text, [*tables, *FUNCTIONS]
        )
        return CompileError(
            name.span, f"`{name.text}` is not a table or a function", hint
        )

    def check_callee(self, name: syntax.Value) -> Table:
        """Return the table or classifier `name`, checked in the spec that declares it."""
        scope, key = self.scope.resolve_name(name.text)
        table = scope.check_declaration(name._replace(text=key))
        if table and scope.declarations[key].kind == "classifier":
            from treewright.compiler.check.classifiers import (
                Classifier,
                build_callable_table,
            )

            assert isinstance(table, Classifier)
            model_table = build_callable_table(table, scope)
            table = model_table and replace(model_table, module=scope.module)
        if not isinstance(table, Table):
            raise AlreadyReportedError
        return table

    def check_aggregate(
        self, reduction: Reduction, node: syntax.Generator, context_type: Type | None
    ) -> Expression:
        source = self.check(node.source)
        operators.reject_optional_operands([source], node.source.span)
        if not source.type.item:
            message = f"`for` takes a list, not {format_type(source.type)}"
            raise CompileError(node.source.span, message, "declare it `list of TYPE`")
        name = node.variable
        key = normalize_identifier(name.text)
        if key in self.variables or key in RESERVED_WORDS:
            message = f"`{name.text}` already has a meaning here"
            raise CompileError(name.span, message, "give the item another name")
        item = Variable(name.text, source.type.item, name.span, item_of=source)
        body = copy.copy(self)
        body.variables = {**self.variables, key: item}
        condition: Expression = Constant(True, BOOL)
        if node.condition:
            condition = body.check_condition(node.condition)
            body = body.assume(condition, True)
        if reduction in (Reduction.ANY, Reduction.ALL):
            element = body.check_condition(node.element)
        else:
            element = body.check(node.element, context_type)
        return functions.check_reduction(
            reduction, item, (source, condition, element), node.element.span
        )

    def check_function_call(
        self, name: str, node: syntax.Call, context_type: Type | None
    ) -> Expression:
        functions.check_argument_count(name, len(node.arguments), node.span)
        if name in ("decimal", "string"):
            context_type = DECIMAL
        unified_count = len(node.arguments) if name in ("min", "max") else 1
        operands = self.unify_operands(node.arguments[:unified_count], context_type)
        operands += map(self.check, node.arguments[unified_count:])
        return functions.check_function(name, operands, node.span)

    def check_argument(
        self, node: syntax.Expression, parameter: Variable
    ) -> Expression:
        argument = self.coerce(node, parameter.type, f"`{parameter.name}`")
        if parameter.lazy and not parameter.is_async and _needs_await(argument):
            message = f"this argument is async, but `{parameter.name}` is only lazy"
            hint = f"declare `{parameter.name}` as `async lazy`, or remove its `lazy`"
            raise CompileError(node.span, message, hint)
        return argument

    def coerce(
        self, node: syntax.Expression, expected_type: Type, target: str
    ) -> Expression:
        """Check `node` as an `expected_type`. `target` names its destination in errors."""
        if isinstance(node, syntax.Value) and self.is_literal(node):
            return operators.make_constant(
                check_literal_in_domain(node, expected_type), expected_type
            )
        actual = self.check(node, expected_type)
        is_widening = (
            actual.type.kind == TypeKind.INT
            and expected_type.numeric
            and expected_type.kind != TypeKind.INT
        )
        if isinstance(actual, VariableRef) and not expected_type.optional:
            if is_widening or operators.is_assignable(
                actual.type.with_null(False), expected_type
            ):
                operators.reject_optional_operands([actual], node.span)
        if is_widening and (
            isinstance(actual, VariableRef) or not actual.type.optional
        ):
            actual = operators.convert_number(actual, expected_type.kind)
        if not operators.is_assignable(actual.type, expected_type):
            subject = (
                f"`{actual.variable.name}`"
                if isinstance(actual, VariableRef)
                else "this"
            )
            message = f"{target} is {format_type(expected_type)}, but {subject} is {format_type(actual.type)}"
            raise CompileError(node.span, message, "make the two types agree")
        return actual

    def check_field_access(self, node: syntax.Member) -> Expression:
        owner = self.check(node.owner)
        if operators.get_date_parts(owner.type):
            operators.reject_optional_operands([owner], node.span)
            return operators.check_date_part(owner, node.name)
        if not owner.type.fields:
            hint = "use `.` on a record, a table with several outputs, a date or a time"
            if owner.type.item:
                hint = (
                    f"read its items, as in `any(x.{node.name.text} ... for x in list)`"
                )
            if owner.type.kind == TypeKind.INSTANT:
                hint = "its date and time depend on the zone: pass them as a `datetime`"
            if owner.type.kind == TypeKind.DURATION:
                hint = "divide it by a unit, as in `delay / 1h`"
            raise CompileError(
                node.name.span,
                f"{format_type(owner.type)} has no `.{node.name.text}`",
                hint,
            )
        names = [normalize_identifier(name) for name, _ in owner.type.fields]
        if (key := normalize_identifier(node.name.text)) not in names:
            noun = "field" if owner.type.nominal_name else "output"
            message = f"`{owner.type.label}` has no {noun} `{node.name.text}`"
            raise CompileError(node.name.span, message, make_spelling_hint(key, names))
        index = names.index(key)
        if isinstance(owner, VariableRef) and owner.type.nominal_name:
            field = get_or_add_field(owner.variable, index, node.span)
            return self.make_reference(field, node.span)
        return make_field_access(owner, index)
