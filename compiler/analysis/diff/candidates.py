"""Concrete cases in a box. Evaluating one is the cheapest proof that a case exists."""

import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal, localcontext
from typing import Any

from treewright.compiler.analysis.diff.search import Box
from treewright.compiler.analysis.diff.variables import InputValues, contains_value
from treewright.compiler.analysis.smt.formulas import replace_item
from treewright.compiler.evaluate.module_runner import iter_calls
from treewright.compiler.ir.intervals import Bound, Interval, IntervalSet, Ordinal
from treewright.compiler.ir.nodes import (
    Call,
    Condition,
    Table,
    Variable,
    VariableRef,
    get_root_variable,
)
from treewright.compiler.ir.operators import NUMBER_CONSTRUCTORS
from treewright.compiler.ir.types import (
    TEXT_KINDS,
    Scalar,
    Type,
    TypeKind,
    get_adjacent_ordinal,
    make_unlisted_string,
)
from treewright.runtime.io.tabular.cell_parsing import EXACT_DECIMAL_CONTEXT

# The path of an input or a field, such as `person.income`, and its allowed values.
type _Constraints = tuple[tuple[str, IntervalSet], ...]

MAX_ENUMERATED_CASES = 2000
_MAX_VALUES_PER_INPUT = 40
_FRACTIONAL_OFFSET = Decimal("12.3456")  # differs under each scale of rounding
_LARGE_OFFSET = 1_000_000
_MAX_SIMPLIFIED_PARTS = 50  # fields of a record, or items of a list
_MAX_SIMPLIFICATIONS = 4  # values that are tried for one input


class CandidateGenerator:
    """Generates cases for `inputs`, from the values that `tables` test."""

    def __init__(self, inputs: Iterable[Variable], tables: Sequence[Table]) -> None:
        self.inputs = list(inputs)
        self.tables = tables
        self._list_samples = functools.cache(self._compute_samples)
        paths = [(variable.name, variable.type) for variable in self.inputs]
        for path, value_type in paths:  # a worklist, extended by the loop
            paths += _iter_parts(path, value_type)
        self._types = dict(paths)

    def _compute_samples(
        self, path: str, input_index: int, constraints: _Constraints
    ) -> list[Scalar]:
        """Return values for the input, field or list item at `path`."""
        value_type = self._types[path]
        values = dict(constraints).get(path, value_type.domain)
        values = value_type.restrict(values).domain
        parts = [
            self._list_samples(part_path, input_index + offset, constraints)
            for offset, (part_path, _) in enumerate(_iter_parts(path, value_type))
        ]
        samples: list[Scalar]
        if value_type.fields:
            record = tuple(column[0] for column in parts)
            samples = [
                replace_item(record, index, value)
                for index, column in enumerate(parts)
                for value in column
                if values.unbounded_below
            ]
        elif value_type.item:
            items = parts[0] if value_type.item.fields else parts[0][:1]
            tested_lists = [bound[0] for bound in values.bounds]
            samples = [(items[0],), (), (items[0], parts[0][-1]), *tested_lists]
            samples += [(items[0],) * (len(tested_lists) + 2), *zip(items)]
            samples = [sample for sample in samples if sample in values]
        else:
            ordinals = _sample_ordinals(value_type, values, input_index)
            samples = list(map(value_type.from_ordinal, ordinals))
        samples += [None] * values.has_null
        samples += (
            value
            for table in self.tables
            for value in _collect_tested_values(table).get(path, ())
            if contains_value(value_type, values, value)
        )
        return list(dict.fromkeys(samples))

    def list_samples(self, variable: Variable, box: Box) -> list[Scalar]:
        """Return values of the input `variable` in `box`, the most typical first."""
        constraints = tuple(
            (part.name, box[part])
            for part in (box if variable.type.fields else [variable])
            if part in box and get_root_variable(part) is variable
        )
        return self._list_samples(
            variable.name, self.inputs.index(variable), constraints
        )

    def make_case(self, box: Box) -> InputValues:
        """Return a case that meets the constraints of `box` on the inputs."""
        return {
            variable.name: self.list_samples(variable, box)[0]
            for variable in self.inputs
        }

    def iter_variations(
        self, case: InputValues, box: Box, varied: Collection[Variable]
    ) -> Iterator[InputValues]:
        """Yield `case`, then each case that differs from it in one of `varied`."""
        yield case
        for variable in self.inputs:
            for value in self.list_samples(variable, box) if variable in varied else ():
                if value != case[variable.name]:
                    yield {**case, variable.name: value}

    def simplify_case(
        self, case: InputValues, accept: Callable[[InputValues], bool]
    ) -> InputValues:
        """Give each input a typical value where `accept` allows it.

        A solver prefers zeros, empty strings and the ends of a domain.
        """
        names = [variable.name for variable in self.inputs]
        values = self._simplify_parts(
            tuple(case[name] for name in names),
            names,
            0,
            lambda values: accept(dict(zip(names, values, strict=True))),
        )
        return dict(zip(names, values, strict=True))

    def _simplify_parts(
        self,
        parts: tuple[Any, ...],
        paths: Iterable[str],
        input_index: int,
        accept: Callable[[Any], bool],
    ) -> tuple[Any, ...]:
        def accept_part(index: int, part: Any) -> bool:
            return accept(replace_item(parts, index, part))

        for index, path in zip(range(len(parts)), itertools.cycle(paths)):
            part = self._simplify_value(
                parts[index],
                path,
                input_index + index,
                functools.partial(accept_part, index),
            )
            parts = replace_item(parts, index, part)
        return parts

    def _simplify_value(
        self, value: Any, path: str, input_index: int, accept: Callable[[Any], bool]
    ) -> Any:
        """Return a sample for `path`, or else `value` with fewer and simpler parts."""
        for sample in self._list_samples(path, input_index, ())[:_MAX_SIMPLIFICATIONS]:
            if accept(sample):
                return sample
        if not isinstance(value, tuple) or len(value) > _MAX_SIMPLIFIED_PARTS:
            return value
        value_type = self._types[path]
        for index in reversed(range(len(value) if value_type.item else 0)):
            if accept(shorter := value[:index] + value[index + 1 :]):
                value = shorter
        part_paths = dict(_iter_parts(path, value_type))
        return self._simplify_parts(value, part_paths, input_index, accept)

    def enumerate_cases(
        self, box: Box, varied: Collection[Variable]
    ) -> Iterator[InputValues] | None:
        """Return a case for each combination of `varied`, or None if there are many."""
        columns = {
            variable.name: _enumerate_values(
                variable.type.restrict(box.get(variable, variable.type.domain))
            )
            for variable in self.inputs
            if variable in varied
        }
        if not 0 < math.prod(map(len, columns.values())) <= MAX_ENUMERATED_CASES:
            return None
        case = self.make_case(box)
        return (
            {**case, **dict(zip(columns, row, strict=True))}
            for row in itertools.product(*columns.values())
        )


def _iter_parts(path: str, value_type: Type) -> Iterator[tuple[str, Type]]:
    """Yield the path and type of each field of a record, or of a list's item."""
    if value_type.item:
        yield f"{path}[]", value_type.item
    for name, field_type in value_type.fields:
        yield f"{path}.{name}", field_type


def bind_arguments(call: Call, callee_case: InputValues) -> InputValues:
    """Return the caller's inputs that `call` passes unchanged, from `callee_case`."""
    return {
        variable.name: callee_case[parameter.name]
        for parameter, variable in _iter_forwarded_inputs(call)
        if parameter.name in callee_case
        and not variable.owner
        and contains_value(
            variable.type, variable.type.domain, callee_case[parameter.name]
        )
    }


def _iter_forwarded_inputs(call: Call) -> Iterator[tuple[Variable, Variable]]:
    """Yield (parameter, caller's input) for each argument that is an input or its field."""
    for parameter, argument in zip(call.table.parameters, call.operands, strict=True):
        if (
            isinstance(argument, VariableRef)
            and argument.variable.is_independent
            and not argument.variable.is_bound
        ):
            kinds = {parameter.type.kind, argument.type.kind}
            if len(kinds) == 1 or kinds == set(TEXT_KINDS):
                yield parameter, argument.variable


@functools.cache
def _collect_tested_values(table: Table) -> Mapping[str, Sequence[Scalar]]:
    """Return, for each input or field, the values at which `table` or a callee tests it."""
    tests = [(parameter, parameter.type.domain) for parameter in table.parameters]
    for rule in table.rules:
        tests += zip(table.columns, rule.cells, strict=True)
    tests += [
        (node.subject.variable, node.values)
        for node in table.walk_formulas()
        if isinstance(node, Condition)
    ]
    values: dict[Variable, list[Scalar]] = {
        variable: []
        for variable in (*table.parameters, *table.lets)
        if variable.is_independent
    }
    for variable, cell in dict.fromkeys(tests):
        if variable in values and len(values[variable]) < _MAX_VALUES_PER_INPUT:
            value_type = variable.type
            values[variable] += (
                value_type.from_ordinal(ordinal)
                for bound in cell.bounds
                for ordinal in (
                    get_boundary_pair(value_type, bound)
                    if value_type.ordered
                    else bound[:1]
                )
                if ordinal in value_type.domain
            )
    for call in iter_calls(table):
        for parameter, variable in _iter_forwarded_inputs(call):
            tested_values = _collect_tested_values(call.table)[parameter.name]
            values[variable] += tested_values
    return {
        variable.name: list(dict.fromkeys(tested))[:_MAX_VALUES_PER_INPUT]
        for variable, tested in values.items()
    }


def get_boundary_pair(value_type: Type, bound: Bound) -> tuple[Ordinal, Ordinal]:
    """Return two nearby ordinals, one on each side of `bound`."""
    ordinal, is_above = bound
    if quantum := value_type.quantum:
        upper = value_type.sample((bound, None))
        return EXACT_DECIMAL_CONTEXT.subtract(upper, quantum), upper
    direction = 1 if is_above else -1
    if value_type.kind not in (TypeKind.DECIMAL, TypeKind.FLOAT) or abs(ordinal) > 1e12:
        return ordinal, get_adjacent_ordinal(ordinal, direction)
    decimal_value = Decimal(str(ordinal))
    scale = max(2, -int(decimal_value.as_tuple().exponent))
    return ordinal, type(ordinal)(
        EXACT_DECIMAL_CONTEXT.add(decimal_value, Decimal(direction).scaleb(-scale))
    )


def _sample_ordinals(
    value_type: Type, values: IntervalSet, input_index: int
) -> list[Ordinal]:
    """Return members of `values` other than null, for a scalar type.

    The first varies with `input_index`: equal inputs hide most errors in a formula.
    """
    ordinals: Iterable[Ordinal]
    if value_type.choices or value_type.kind == TypeKind.BOOL:
        ordinals = range(len(value_type.choices) or 2)
    elif value_type.ordered:
        ordinals = (
            ordinal
            for interval in values.iter_intervals()
            for ordinal in _sample_interval(value_type, interval, input_index)
        )
    else:
        ordinals = [bound[0] for bound in values.bounds]
        unlisted_strings: list[str] = []
        for _ in range(input_index + 1):
            unlisted_strings.append(
                make_unlisted_string([*ordinals, *unlisted_strings])
            )
        ordinals.insert(0, unlisted_strings[-1])
    members = (
        ordinal
        for ordinal in ordinals
        if ordinal in values and value_type.fits_scale(ordinal)
    )
    return list(itertools.islice(members, _MAX_VALUES_PER_INPUT))


def _sample_interval(
    value_type: Type, interval: Interval, input_index: int
) -> list[Ordinal]:
    """Return ordinals in and around `interval`."""
    low, high = interval
    start = value_type.sample(interval)
    ends = [start, *([value_type.sample((None, high))] if high else [])]
    if not value_type.numeric:
        return ends
    make_number = NUMBER_CONSTRUCTORS[value_type.kind]
    step = 7 + 4 * input_index
    with localcontext(EXACT_DECIMAL_CONTEXT):
        middle = [make_number((low[0] + high[0]) // 2)] if low and high else []
        return [
            start + step,
            start - step,
            *middle,
            *reversed(ends),
            start + make_number(_FRACTIONAL_OFFSET),
            start + _LARGE_OFFSET,
        ]


def _enumerate_values(value_type: Type) -> list[Scalar]:
    """Return the values in the domain of `value_type`, or [] if there are many."""
    ordinals: list[Ordinal] = [None] * value_type.optional
    for low, high in value_type.domain.iter_intervals():
        if low is None or high is None:
            return []
        first, last = value_type.quantize_interval((low, high)) or (low, high)
        if first and value_type.is_singleton((first, last)):
            ordinals.append(first[0])
        elif value_type.discrete and high[0] - low[0] <= MAX_ENUMERATED_CASES:
            ordinals += range(low[0], high[0])
        else:
            return []
    return list(map(value_type.from_ordinal, ordinals))
