"""Logic gates. Equal gates are one object, so common parts are computed once."""

import functools
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal
from weakref import WeakValueDictionary

from treewright.compiler.ir.tree import sort_topologically
from treewright.compiler.masks.logic.bdd import Bdd

GateKind = Literal["input", "constant", "wire", "~", "&", "|", "^", "sum", "carry"]


@dataclass(frozen=True, eq=False)
class Gate:
    """One bit. `sum` and `carry` are the two bits of adding up their operands.

    A `wire` is its one operand under a name, which simplification does not look through.
    """

    kind: GateKind
    operands: tuple[Gate, ...] = ()
    name: str = ""


FALSE = Gate("constant", name="false")
TRUE = Gate("constant", name="true")

_interned: WeakValueDictionary[object, Gate] = WeakValueDictionary()


def make_gate(kind: GateKind, operands: Iterable[Gate], name: str = "") -> Gate:
    gate = Gate(kind, tuple(operands), name)
    return _interned.setdefault((kind, gate.operands, name), gate)


def make_input(name: str) -> Gate:
    return make_gate("input", (), name)


def make_wire(name: str, gate: Gate) -> Gate:
    return make_gate("wire", [gate], name) if gate.operands else gate


def negate(gate: Gate, depth: int = 4) -> Gate:
    """Return NOT `gate`, with the `~` pushed at most `depth` gates down."""
    if gate.kind == "constant":
        return TRUE if gate is FALSE else FALSE
    if gate.kind == "~":
        return gate.operands[0]
    if depth and _is_mostly_negated(gate, depth=2):
        dual = make_or if gate.kind == "&" else make_and
        return dual(negate(operand, depth - 1) for operand in gate.operands)
    return make_gate("~", [gate])


def _is_mostly_negated(gate: Gate, depth: int) -> bool:
    """Return whether De Morgan's law would leave fewer `~` operators."""
    if gate.kind not in ("&", "|") or depth == 0:
        return gate.kind == "~"
    negated = sum(_is_mostly_negated(operand, depth - 1) for operand in gate.operands)
    return 2 * negated >= len(gate.operands)


def make_and(gates: Iterable[Gate]) -> Gate:
    return _join_gates("&", gates, neutral=TRUE, absorbing=FALSE)


def make_or(gates: Iterable[Gate]) -> Gate:
    return _join_gates("|", gates, neutral=FALSE, absorbing=TRUE)


def make_xor(first: Gate, second: Gate) -> Gate:
    for one, other in ((first, second), (second, first)):
        if one.kind == "constant":
            return negate(other) if one is TRUE else other
    return (
        FALSE
        if first is second
        else make_gate("^", _flatten_operands("^", [first, second]))
    )


def make_mux(test: Gate, yes: Gate, no: Gate) -> Gate:
    if yes is no:
        return yes
    return make_or([make_and([test, yes]), make_and([negate(test), no])])


def _flatten_operands(kind: GateKind, gates: Iterable[Gate]) -> list[Gate]:
    return [p for s in gates for p in (s.operands if s.kind == kind else [s])]


def _join_gates(
    kind: GateKind, gates: Iterable[Gate], neutral: Gate, absorbing: Gate
) -> Gate:
    parts = dict.fromkeys(s for s in _flatten_operands(kind, gates) if s is not neutral)
    if absorbing in parts:
        return absorbing
    return make_gate(kind, parts) if len(parts) > 1 else next(iter(parts), neutral)


def sort_gates(roots: Sequence[Gate]) -> list[Gate]:
    """Return every gate that `roots` depend on, each after its operands."""
    return sort_topologically(roots, operator.attrgetter("operands"))


def substitute_inputs(root: Gate, inputs: Mapping[Gate, Gate]) -> Gate:
    """Return `root` with its input gates replaced as `inputs` maps them."""
    rebuilt: dict[Gate, Gate] = {}
    for gate in sort_gates([root]):
        operands = [rebuilt[operand] for operand in gate.operands]
        if not operands:
            rebuilt[gate] = inputs.get(gate, gate)
        elif gate.kind == "~":
            rebuilt[gate] = negate(operands[0])
        elif gate.kind in ("&", "|"):
            rebuilt[gate] = (make_and if gate.kind == "&" else make_or)(operands)
        else:
            rebuilt[gate] = make_gate(gate.kind, operands)
    return rebuilt[root]


def count_gates(*roots: Gate) -> int:
    """Count the two-input operations. Negation is free: processors fold it in."""
    return sum(max(len(s.operands) - 1, 0) for s in sort_gates(roots))


def evaluate_gates[Cases: (int, Bdd)](
    roots: Sequence[Gate], inputs: Mapping[Gate, Cases], ones: Cases
) -> list[Cases]:
    """Evaluate `roots` on sets of cases, as bitsets or BDDs. `ones` is the full set."""
    values = {FALSE: ones ^ ones, TRUE: ones, **inputs}
    gates = sort_gates(roots)
    last_use = {operand: gate for gate in gates for operand in gate.operands}
    for root in roots:
        last_use.pop(root, None)
    for gate in gates:
        if gate in values:
            continue
        values[gate] = _evaluate_gate(gate, [values[o] for o in gate.operands], ones)
        for operand in gate.operands:  # a value can run to megabytes
            if last_use.get(operand) is gate:
                values.pop(operand, None)
    return [values[root] for root in roots]


def _evaluate_gate[Cases: (int, Bdd)](
    gate: Gate, operands: list[Cases], ones: Cases
) -> Cases:
    if gate.kind == "~":
        return ones ^ operands[0]
    if gate.kind == "carry":
        a, b = operands[:2]
        return a & b | operands[2] & (a | b) if len(operands) > 2 else a & b
    join = {"&": operator.and_, "|": operator.or_}.get(gate.kind, operator.xor)
    return functools.reduce(join, operands)


def build_truth_columns(count: int) -> list[int]:
    """Return the truth table of each of `count` inputs: input i is bit i of a case."""
    columns: list[int] = []
    for index in range(count):
        cases = 1 << index
        columns = [column | column << cases for column in columns]
        columns.append((1 << cases) - 1 << cases)
    return columns


def compute_truth_tables(roots: Sequence[Gate], inputs: Sequence[Gate]) -> list[int]:
    """Return the truth table of each of `roots` over `inputs`."""
    columns = dict(zip(inputs, build_truth_columns(len(inputs)), strict=True))
    return evaluate_gates(roots, columns, (1 << (1 << len(inputs))) - 1)
