"""Logic gates as Python assignments, with a local for each named or shared gate."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce

import libcst as cst

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.cst_builders import Expr, Statement
from treewright.compiler.ir.identifiers import NameAllocator
from treewright.compiler.masks.logic.gates import TRUE, Gate, make_gate, sort_gates

MAX_GATE_OPERANDS = 12  # operands of one gate in one statement
_MAX_INPUTS_IN_NAME = 3  # as in `w_and_not_sw`
_OPERATOR_NAMES = {"|": "or", "^": "xor", "&": "and"}
_PARTIAL_RESULT_NAMES = {"|": "any", "^": "odd", "&": "all"}


class GateEmitter:
    """`inputs` maps input names to locals, and `preferred_names` names other gates.

    Constants become `NONE` and `ALL`, and adders call `add_bits`. `import_name` returns
    the module's name for each of those.
    """

    def __init__(
        self,
        names: NameAllocator,
        inputs: Mapping[str, str],
        import_name: Callable[[str], Expr],
        preferred_names: Mapping[Gate, str] = {},
    ) -> None:
        self.names, self.inputs = names, inputs
        self.import_name, self.preferred_names = import_name, preferred_names
        self.expressions: dict[Gate, Expr] = {}
        self.stem_counts: Counter[str] = Counter()

    def emit_root(
        self, root: Gate, leading_gates: Sequence[Gate] = ()
    ) -> tuple[list[Statement], Expr]:
        """Return the assignments that `root` still needs, and its expression.

        The assignments of `leading_gates` come first.
        """
        required_gates = set(sort_gates([root]))
        code, (result,) = self.emit_roots(
            [root], filter(required_gates.__contains__, leading_gates)
        )
        return code, result

    def emit_roots(
        self, roots: Sequence[Gate], leading_gates: Iterable[Gate] = ()
    ) -> tuple[list[Statement], list[Expr]]:
        gates, expressions = sort_gates([*leading_gates, *roots]), self.expressions
        use_counts = Counter(operand for gate in gates for operand in gate.operands)
        code: list[Statement] = []
        for gate in gates:
            if gate in expressions:
                continue
            operands = [expressions[operand] for operand in gate.operands]
            if gate.kind == "input":
                expressions[gate] = py.make_name(self.inputs[gate.name])
            elif gate.kind == "constant":
                expressions[gate] = self.import_name("ALL" if gate is TRUE else "NONE")
            elif gate.kind in ("sum", "carry"):
                pair = [make_gate(kind, gate.operands) for kind in ("sum", "carry")]
                targets = (
                    (
                        self._allocate_local(part, part.kind)
                        if use_counts[part] or part in roots
                        else py.make_name("_")
                    )
                    for part in pair
                )
                adder_call = py.make_call(self.import_name("add_bits"), *operands)
                code.append(
                    py.make_assignment(py.make_tuple(*targets, bare=True), adder_call)
                )
            else:
                value = expressions[gate] = self._emit_gate(gate, operands, code)
                is_compound = isinstance(value, cst.BinaryOperation)
                if (
                    gate.name
                    or (is_compound and use_counts[gate] > 1)
                    or (gate in self.preferred_names and gate not in roots)
                ):
                    code.append(
                        py.make_assignment(self._allocate_local(gate, "common"), value)
                    )
        return code, [expressions[root] for root in roots]

    def _emit_gate(
        self, gate: Gate, operands: list[Expr], code: list[Statement]
    ) -> Expr:
        if gate.kind == "~":
            return py.make_unary_op("~", operands[0])
        while len(operands) > MAX_GATE_OPERANDS:
            part = py.make_name(
                self._allocate_numbered_name(_PARTIAL_RESULT_NAMES[gate.kind])
            )
            code.append(
                py.make_assignment(
                    part, _join_operands(gate.kind, operands[:MAX_GATE_OPERANDS])
                )
            )
            operands = [*operands[MAX_GATE_OPERANDS:], part]
        return _join_operands(gate.kind, operands)

    def _allocate_local(self, gate: Gate, stem: str) -> Expr:
        preferred = (
            gate.name
            or self.preferred_names.get(gate)
            or self._make_descriptive_name(gate)
        )
        name = (
            self.names.allocate_name(make_local_name(preferred))
            if preferred
            else self._allocate_numbered_name(stem)
        )
        self.expressions[gate] = py.make_name(name)
        return self.expressions[gate]

    def _allocate_numbered_name(self, stem: str) -> str:
        self.stem_counts[stem] += 1
        return self.names.allocate_name(f"{stem}_{self.stem_counts[stem]}")

    def _make_descriptive_name(self, gate: Gate) -> str | None:
        """Return a name such as `w_and_not_sw`, or None if `gate` has too many inputs."""
        inputs = []
        for part in sort_gates([gate]):
            if part.kind not in ("input", "~", *_OPERATOR_NAMES):
                return None
            if part.kind == "input":
                inputs.append(part)

        def format_gate(part: Gate) -> str:
            if part.kind in _OPERATOR_NAMES:
                return f"_{_OPERATOR_NAMES[part.kind]}_".join(
                    map(format_gate, part.operands)
                )
            return (
                f"not_{format_gate(part.operands[0])}" if part.operands else part.name
            )

        return format_gate(gate) if len(inputs) <= _MAX_INPUTS_IN_NAME else None


def _join_operands(symbol: str, operands: Sequence[Expr]) -> Expr:
    """Join `operands` with `symbol`, parenthesizing mixed `|`, `^` and `&` for readers."""
    if len(operands) == 1:
        return operands[0]
    parts = [
        py.parenthesize(e) if isinstance(e, cst.BinaryOperation) else e
        for e in operands
    ]
    return reduce(lambda left, right: py.make_binary_op(left, symbol, right), parts)


def make_local_name(name: str) -> str:
    """Strip leading underscores, which are reserved for the module's own functions."""
    return name.lstrip("_") or "pixel"
