"""Encodes expressions, tables and formulas as terms. Each is encoded once."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from treewright.compiler.analysis.smt import terms
from treewright.compiler.analysis.smt.aggregates import Element, reduce_segments
from treewright.compiler.analysis.smt.formulas import (
    AllOf,
    AnyOf,
    FieldUpdate,
    Formula,
    InDomain,
    Not,
    Raises,
    list_eager_parameters,
    replace_item,
)
from treewright.compiler.analysis.smt.operators import ENCODERS
from treewright.compiler.analysis.smt.terms import (
    Boolean,
    Segment,
    Term,
    conjoin,
    disjoin,
    invert,
)
from treewright.compiler.analysis.smt.theory import Theory
from treewright.compiler.ir.expressions import (
    is_decimal_formatting,
    make_structural_key,
)
from treewright.compiler.ir.nodes import (
    Aggregate,
    Call,
    Condition,
    Constant,
    Expression,
    FieldAccess,
    Operation,
    Result,
    Table,
    Variable,
    VariableRef,
    get_root_variable,
    list_variables,
)
from treewright.compiler.ir.operators import Operator, Reduction
from treewright.compiler.ir.policies import (
    LISTING_POLICIES,
    HitPolicy,
)
from treewright.compiler.ir.types import STRING

_DECIMAL_FORMATTING_CACHE: WeakKeyDictionary[Table, bool] = WeakKeyDictionary()


class ExpansionLimits(NamedTuple):
    """A call is opaque if expanding it would bring the encoded rules past its limit."""

    direct: int = 20_000  # for a call in a query's own expressions
    indirect: int = 20_000  # for a call that a called table makes


class AlternativeChoice(NamedTuple):
    """`selector` selects among the `or` alternatives of the rule that decides one call."""

    table: Table
    arguments: dict[Variable, Term]  # of `list_eager_parameters`
    selector: Term


class Encoder:
    """Encodes formulas over `inputs`, the variables without a definition."""

    def __init__(self, limits: ExpansionLimits) -> None:
        self.theory = Theory()
        self.inputs: dict[Variable, Term] = {}
        self.limits = limits
        self.choices: list[AlternativeChoice] = []
        self.is_truncated = False  # whether a limit has made some call opaque
        self.root = _Frame(self, {})
        self._formulas: dict[Formula, Boolean] = {}
        self._expanded_rule_count = 0

    def encode_formula(self, formula: Formula) -> Boolean:
        if formula not in self._formulas:
            self._formulas[formula] = self._encode_new_formula(formula)
        return self._formulas[formula]

    def _encode_new_formula(self, formula: Formula) -> Boolean:
        match formula:
            case Not(operand):
                return invert(self.encode_formula(operand))
            case AllOf(operands):
                return conjoin([self.encode_formula(operand) for operand in operands])
            case AnyOf(operands):
                return disjoin([self.encode_formula(operand) for operand in operands])
            case Raises(expression):
                return self.root.encode(expression).raises
            case InDomain(expression, value_type):
                term = self.root.encode(expression)
                holds = self.theory.is_in_domain(term, value_type)
            case _:
                term = self.root.encode(formula)
                holds = term.value
        return conjoin([invert(term.raises), holds])

    def encode_call(
        self, table: Table, arguments: Sequence[Term], is_direct: bool
    ) -> Term:
        """Return the result of `table`, which raises on an argument outside its domain."""
        errors = []
        parameters = {}
        for parameter, argument in zip(table.parameters, arguments, strict=True):
            raises = argument.raises
            if not table.is_model:
                is_valid = self.theory.is_in_domain(argument, parameter.type)
                raises = disjoin([raises, invert(is_valid)])
            if not parameter.lazy:
                errors.append(raises)
            parameters[parameter] = argument._replace(raises=parameter.lazy and raises)

        def encode_body() -> Term:
            limit = self.limits.direct if is_direct else self.limits.indirect
            size = len(table.rules) + len(table.lets) + 1
            if self._expanded_rule_count + size > limit:
                self.is_truncated = True
                opaque = _mark_inexact(self.theory.make_unknown(table.return_type))
                return opaque._replace(raises=self.theory.make_bool())
            self._expanded_rule_count += size
            return _Frame(self, parameters).encode_table(table)

        if _has_decimal_formatting(table):
            result = encode_body()
        else:
            result = self.theory.memoize(
                ("call", table), list(parameters.values()), encode_body
            )
        return result._replace(raises=disjoin([*errors, result.raises]))


def _mark_inexact(term: Term) -> Term:
    """Return `term`, whose definition is hidden and so may have rounded it."""
    return term._replace(
        is_inexact=term.value is not None
        and not (term.is_bool or term.is_text)
        and term.is_real,
        fields=tuple(map(_mark_inexact, term.fields)),
        segments=tuple(
            segment._replace(item=_mark_inexact(segment.item))
            for segment in term.segments
        ),
    )


def _has_decimal_formatting(table: Table) -> bool:
    """Return whether `table` can tell equal arguments apart, such as 5 and 5.00."""
    if table not in _DECIMAL_FORMATTING_CACHE:
        _DECIMAL_FORMATTING_CACHE[table] = any(
            is_decimal_formatting(node)
            or (isinstance(node, Call) and _has_decimal_formatting(node.table))
            for node in table.walk_formulas()
        )
    return _DECIMAL_FORMATTING_CACHE[table]


class _Frame:
    """The terms of the variables and expressions of one call."""

    def __init__(self, encoder: Encoder, parameters: Mapping[Variable, Term]) -> None:
        self.encoder = encoder
        self.theory = encoder.theory
        self._variables = dict(parameters)
        self._expressions: dict[Hashable, Term] = {}

    def encode_variable(self, variable: Variable) -> Term:
        if variable not in self._variables:
            if not variable.definition:
                term = self.encoder.inputs[variable] = self.theory.make_unknown(
                    variable.type
                )
            else:
                term = self.encode(variable.definition)
                nulls = [
                    self.encode_variable(required).is_null
                    for required in sorted(
                        variable.non_null_requirements,
                        key=lambda required: required.span,
                    )
                ]
                term = term._replace(raises=disjoin([*nulls, term.raises]))
            self._variables[variable] = term
        return self._variables[variable]

    def encode(self, expression: Expression) -> Term:
        if isinstance(expression, VariableRef):
            return self.encode_variable(expression.variable)
        key: Hashable = expression
        if isinstance(expression, Condition):
            key = expression.subject.variable, expression.values
        elif is_decimal_formatting(expression):
            key = make_structural_key(expression)
        if key not in self._expressions:
            self._expressions[key] = self._encode_node(expression)
        return self._expressions[key]

    def _encode_aggregate(self, aggregate: Aggregate) -> Term:
        source, condition, element = aggregate.operands
        for variable in list_variables(aggregate):  # outside the scope of any item
            self.encode_variable(variable)
        frames: dict[Hashable, _Frame] = {}

        def encode_element(item: Term) -> Element:
            frame = frames.setdefault(
                terms.make_key(item), _ItemFrame(self, aggregate.item, item)
            )
            test, value = frame.encode(condition), frame.encode(element)
            raises = disjoin([test.raises, conjoin([test.value, value.raises])])
            return Element(test.value, value._replace(raises=raises))

        items = self.encode(source)
        if not items.segments and aggregate.reduction == Reduction.FIRST:
            result = self.theory.make_constant(None, aggregate.type)
        else:
            result = reduce_segments(
                self.theory,
                aggregate.reduction,
                items.segments,
                aggregate.type.kind,
                encode_element,
            )
        return result._replace(raises=disjoin([items.raises, result.raises]))

    def _encode_node(self, node: Expression) -> Term:
        if isinstance(node, Aggregate):
            return self._encode_aggregate(node)
        theory = self.theory
        operands = [self.encode(operand) for operand in node.operands]
        match node:
            case Constant(value, value_type):
                return theory.make_constant(value, value_type)
            case Call(table):
                return self.encoder.encode_call(
                    table, operands, self is self.encoder.root
                )
            case Operation(Operator.AND | Operator.OR as operator):
                return _encode_bool_op(operator, operands)
            case Operation(Operator.CONDITIONAL):
                if_true, condition, if_false = operands
                return self._select(condition, if_true, if_false)
            case Condition(subject, values):
                result = Term(theory.is_member(operands[0], values, subject.type))
            case FieldUpdate(index):
                record, value = operands
                result = Term(fields=replace_item(record.fields, index, value))
            case FieldAccess(index):
                result = operands[0].fields[index]
                is_null = disjoin([operands[0].is_null, result.is_null])
                result = result._replace(is_null=is_null)
            case _ if is_decimal_formatting(node):  # not a function of the number
                result = theory.make_unknown(STRING)
            case Operation(operator):
                result = ENCODERS[operator](theory, node, *operands)
        errors = [term.raises for term in (*operands, result)]
        return result._replace(raises=disjoin(errors))

    def _select(self, condition: Term, if_true: Term, if_false: Term) -> Term:
        result = self.theory.select(condition.value, if_true, if_false)
        return result._replace(raises=disjoin([condition.raises, result.raises]))

    def encode_table(self, table: Table) -> Term:
        for variable in table.lets:  # in order, so that a chain does not recurse
            self.encode_variable(variable)
        conditions = [
            self.encode(table.get_rule_condition(rule)) for rule in table.rules
        ]
        choice = self._make_choice(table)
        results = [
            self._encode_alternatives(table, rule.results, choice)
            for rule in table.rules
        ]
        if table.collects:
            return self._encode_collection(table, conditions, results)
        if table.default is not None:
            result = self._encode_result(table, table.default)
        else:  # the table has no gap, so its last rule matches if no other does
            result = self._select(conditions.pop(), results[-1], results.pop())
        for condition, rule_result in zip(conditions[::-1], results[::-1], strict=True):
            result = self._select(condition, rule_result, result)
        return result

    def _encode_result(self, table: Table, result: Result) -> Term:
        if not result:
            return self.theory.make_constant(None, table.return_type)
        values = [
            (
                self.encode_variable(value)
                if isinstance(value, Variable)
                else self.theory.make_constant(value, output.type)
            )
            for value, output in zip(result, table.outputs, strict=True)
        ]
        if len(values) == 1:
            return values[0]
        fields = tuple(value._replace(raises=False) for value in values)
        return Term(fields=fields, raises=disjoin(value.raises for value in values))

    def _make_choice(self, table: Table) -> Term:
        """Return the unknown index of the alternative that a module gives in this call."""
        if not table.has_alternatives:
            return terms.ZERO
        arguments = {
            parameter: self._variables[parameter]
            for parameter in list_eager_parameters(table)
        }
        choice = AlternativeChoice(table, arguments, self.theory.make_integer())
        self.encoder.choices.append(choice)
        return choice.selector

    def _encode_alternatives(
        self, table: Table, results: Sequence[Result], choice: Term
    ) -> Term:
        term = self._encode_result(table, results[0])
        for index, result in enumerate(results[1:], 1):
            term = self.theory.select(
                choice.value == index, self._encode_result(table, result), term
            )
        return term

    def _encode_collection(
        self, table: Table, conditions: Sequence[Term], results: Sequence[Term]
    ) -> Term:
        segments = tuple(
            Segment(condition.value, result._replace(raises=False))
            for condition, result in zip(conditions, results, strict=True)
        )
        if table.policy in LISTING_POLICIES:
            collected = Term(segments=segments)
        else:
            reduction = Reduction(table.policy.removeprefix("collect "))
            kind = table.result_type.kind
            collected = reduce_segments(self.theory, reduction, segments, kind)
        raises = disjoin(
            disjoin([condition.raises, conjoin([condition.value, result.raises])])
            for condition, result in zip(conditions, results, strict=True)
        )
        if table.default is None:
            return collected._replace(is_null=False, raises=raises)
        if table.policy == HitPolicy.COLLECT_COUNT and table.default:
            (count,) = table.default
            default = self.encode(
                count.reference
                if isinstance(count, Variable)
                else Constant(count, table.result_type)
            )
        else:
            default = self._encode_result(table, table.default)
        if table.policy in LISTING_POLICIES and table.default:
            item = Segment(True, default._replace(raises=False))
            default = Term(segments=(item,), raises=default.raises)
        has_match = disjoin(condition.value for condition in conditions)
        return self._select(Term(has_match, raises=raises), collected, default)


class _ItemFrame(_Frame):
    """The terms of an aggregate's expressions, where `item` has the value `term`."""

    def __init__(self, parent: _Frame, item: Variable, term: Term) -> None:
        super().__init__(parent.encoder, {item: term})
        self._parent = parent
        self._item = item

    def encode_variable(self, variable: Variable) -> Term:
        if get_root_variable(variable) is self._item:
            return super().encode_variable(variable)
        return self._parent.encode_variable(variable)


def _encode_bool_op(operator: Operator, operands: Sequence[Term]) -> Term:
    """Encode `and` or `or`, where an operand can raise only if it is evaluated."""
    raises: Boolean = False
    for operand in reversed(operands):
        if raises is not False:
            is_undecided = (
                operand.value if operator == Operator.AND else invert(operand.value)
            )
            raises = conjoin([is_undecided, raises])
        raises = disjoin([operand.raises, raises])
    combine = conjoin if operator == Operator.AND else disjoin
    return Term(combine(operand.value for operand in operands), raises=raises)
