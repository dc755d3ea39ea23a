"""A table over pixels as logic gates, and the patterns in which those gates hold."""

import functools
from collections.abc import Sequence

from treewright.compiler.analysis.rule_space import RuleSpace
from treewright.compiler.ir.intervals import Interval
from treewright.compiler.ir.nodes import (
    Condition,
    Constant,
    Expression,
    Operation,
    Result,
    Table,
    Variable,
    VariableRef,
    get_output_variables,
)
from treewright.compiler.ir.operators import Operator
from treewright.compiler.ir.policies import HitPolicy
from treewright.compiler.masks.logic.bdd import Bdd, BddManager
from treewright.compiler.masks.logic.bit_vectors import BitVector, select_bit_vector
from treewright.compiler.masks.logic.gates import (
    FALSE,
    Gate,
    build_truth_columns,
    count_gates,
    evaluate_gates,
    make_and,
    make_gate,
    make_input,
    make_or,
    make_wire,
    negate,
)
from treewright.compiler.optimise.bits import find_lowest_bit
from treewright.compiler.optimise.problem import Box
from treewright.compiler.syntax.diagnostics import join_phrases

MAX_TRUTH_TABLE_PIXELS = 25  # up to here, a truth table has a bit for each pattern


class Circuit:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.pixels = [make_input(pixel.name) for pixel in table.parameters]
        self.has_truth_tables = len(self.pixels) <= MAX_TRUTH_TABLE_PIXELS
        self.values: dict[Variable, BitVector] = dict(
            zip(table.parameters, map(BitVector.from_gate, self.pixels), strict=True)
        )
        for variable in (*table.lets, *table.columns):
            if variable.definition and variable not in self.values:
                value = self.values[variable] = self.build_bit_vector(
                    variable.definition
                )
                if (value.low, value.high) == (0, 1) and variable in table.lets:
                    self.values[variable] = BitVector.from_gate(
                        make_wire(variable.name, value.bits[0])
                    )
        self.matches = [
            self.build_gate(table.get_rule_condition(rule)) for rule in table.rules
        ]
        if len(table.rules) > 1:
            self.matches = [
                make_wire(f"rule_{n}", m) for n, m in enumerate(self.matches, 1)
            ]
        applies = (
            _make_priority_gates(self.matches)
            if table.policy == HitPolicy.FIRST
            else self.matches
        )
        results = [rule.results for rule in table.rules]
        if table.default:
            applies = [*applies, negate(make_or(self.matches))]
            results.append((table.default,))
        # Where the result can only be 1, which is the logic as written, and only 0.
        self.sets, self.clears = (
            make_or(
                make_and([where, self.build_equality_gate(choices, value)])
                for where, choices in zip(applies, results, strict=True)
            )
            for value in (1, 0)
        )
        self.gate_count = count_gates(self.sets, self.clears)
        used = [
            *table.columns,
            *get_output_variables(r for choices in results for r in choices),
        ]
        sources = {source for variable in used for source in variable.dependencies}
        self.lets = [let for let in table.lets if let in sources]  # those in use
        # The bits of the columns, which determine the result.
        self.column_bits = list(
            dict.fromkeys(b for v in used for b in self.values[v].bits)
        )

    def build_equality_gate(self, choices: Sequence[Result], expected: int) -> Gate:
        """Return a gate that is 1 where all of `choices` equal `expected`."""
        numbers = (
            (
                self.values[value]
                if isinstance(value, Variable)
                else BitVector(low=bool(value))
            )
            for (value,) in choices
        )
        return make_and(number.compare_equal(expected) for number in numbers)

    def compute_truth_tables(self, *gates: Gate) -> list[int]:
        """Return the truth table of each of `gates`. Bit i of a pattern is pixel i."""
        return evaluate_gates(gates, self._columns, (1 << (1 << len(self.pixels))) - 1)

    @functools.cached_property
    def _columns(self) -> dict[Gate, int]:
        return dict(
            zip(self.pixels, build_truth_columns(len(self.pixels)), strict=True)
        )

    def build_bdd(self, gate: Gate) -> Bdd:
        """Return the patterns in which `gate` is 1, as a BDD."""
        columns = dict(zip(self.pixels, self._bdd_manager.columns, strict=True))
        return evaluate_gates([gate], columns, self._bdd_manager.full_set)[0]

    @functools.cached_property
    def _bdd_manager(self) -> BddManager:
        return BddManager(len(self.pixels))

    def find_first_pattern(self, gate: Gate) -> int | None:
        """Return the lowest pattern in which `gate` is 1, or None."""
        if self.has_truth_tables:
            [patterns] = self.compute_truth_tables(gate)
            return find_lowest_bit(patterns) if patterns else None
        diagram = self.build_bdd(gate)
        return diagram.find_first_assignment() if diagram else None

    def build_gate(self, condition: Expression) -> Gate:
        return self.build_bit_vector(condition).compare_at_least(1)

    def build_bit_vector(self, expression: Expression) -> BitVector:
        match expression:
            case Constant(int(value)):
                return BitVector(low=int(value))
            case VariableRef(variable):
                return self.values[variable]
            case Condition(subject, values):
                number = self.values[subject.variable]
                ranges = list(subject.type.canonicalize(values).iter_intervals())
                others = list(subject.type.canonicalize(~values).iter_intervals())
                if len(others) < len(ranges):
                    return BitVector.from_gate(
                        negate(make_or(_build_interval_gate(number, i) for i in others))
                    )
                return BitVector.from_gate(
                    make_or(_build_interval_gate(number, i) for i in ranges)
                )
        assert isinstance(expression, Operation)
        operands = list(map(self.build_bit_vector, expression.operands))
        first, last = operands[0], operands[-1]
        match operator := expression.operator:
            case Operator.ADD:
                return first + last
            case Operator.SUBTRACT:
                return first - last
            case Operator.MULTIPLY:
                return first * last
            case Operator.NEGATE:
                return -first
            case Operator.CONVERT:
                return first
            case Operator.ABS:
                return select_bit_vector(first.compare_at_least(0), first, -first)
            case Operator.CONDITIONAL:
                return select_bit_vector(operands[1].compare_at_least(1), first, last)
            case Operator.NOT:
                return BitVector.from_gate(negate(first.compare_at_least(1)))
            case Operator.AND | Operator.OR:
                join = make_and if operator == Operator.AND else make_or
                return BitVector.from_gate(
                    join(operand.compare_at_least(1) for operand in operands)
                )
            case Operator.MIN | Operator.MAX:
                better = Operator.LESS if operator == Operator.MIN else Operator.GREATER
                for other in operands[1:]:
                    first = select_bit_vector(
                        _build_comparison_gate(better, other, first), other, first
                    )
                return first
        return BitVector.from_gate(_build_comparison_gate(operator, first, last))


def _build_interval_gate(number: BitVector, interval: Interval) -> Gate:
    low, high = interval
    start, stop = low[0] if low else number.low, high[0] if high else number.high + 1
    if stop == start + 1:
        return number.compare_equal(start)
    return make_and(
        [number.compare_at_least(start), negate(number.compare_at_least(stop))]
    )


def _build_comparison_gate(
    operator: Operator, left: BitVector, right: BitVector
) -> Gate:
    difference = left - right
    if operator in (Operator.EQUAL, Operator.NOT_EQUAL):
        gate = difference.compare_equal(0)
    else:
        gate = difference.compare_at_least(
            1 if operator in (Operator.GREATER, Operator.LESS_EQUAL) else 0
        )
    return (
        negate(gate)
        if operator in (Operator.NOT_EQUAL, Operator.LESS, Operator.LESS_EQUAL)
        else gate
    )


def _make_priority_gates(matches: Sequence[Gate]) -> list[Gate]:
    """Return, for each rule, a gate that is 1 where it is the first match."""
    earlier, applies = FALSE, []
    for match in matches:
        applies.append(make_and([match, negate(earlier, depth=0)]))
        # Not `make_or`, which would repeat every earlier row in each later one.
        earlier = match if earlier is FALSE else make_gate("|", [earlier, match])
    return applies


class PatternSpace(RuleSpace):
    """A filter's rule space, in which a case is feasible if some pixel pattern gives it."""

    independent = False

    def __init__(self, circuit: Circuit) -> None:
        super().__init__(circuit.table)
        self.circuit = circuit

    def is_feasible(self, box: Box, disagreeing: Sequence[int] = ()) -> bool:
        return self._find_pattern(box, disagreeing) is not None

    def format_witness(self, box: Box, disagreeing: Sequence[int] = ()) -> str:
        first = self._find_pattern(box, disagreeing) or 0
        set_pixels = [
            p.name for i, p in enumerate(self.table.parameters) if first >> i & 1
        ]
        if not set_pixels:
            return "the pattern in which every pixel is 0"
        verb = "are" if len(set_pixels) > 1 else "is"
        return f"the pattern in which only {join_phrases(set_pixels, max_count=len(set_pixels))} {verb} 1"

    def _find_pattern(self, box: Box, disagreeing: Sequence[int]) -> int | None:
        circuit, rules = self.circuit, self.table.rules
        constraints = [
            circuit.build_gate(
                column.get_condition(classes, column.all_classes & ~classes)
            )
            for column, classes in zip(self.columns, box, strict=True)
        ]
        for value in (0, 1) if disagreeing else ():
            constraints.append(
                make_or(
                    circuit.build_equality_gate(rules[r].results, value)
                    for r in disagreeing
                )
            )
        return circuit.find_first_pattern(make_and(constraints))
