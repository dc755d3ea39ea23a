"""Places the `with localcontext(...)` blocks in which decimal arithmetic runs.

Entering a context takes longer than most decisions, so it is entered only where every
path goes on to do arithmetic.
"""

from collections.abc import Iterable, Sequence

import libcst as cst

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.cst_builders import Expr, Statement
from treewright.compiler.backends.python.expressions import ExpressionPrinter
from treewright.compiler.ir.types import DECIMAL_DIGITS


class DecimalContextPlacer:
    """`getter_values` has the expression that each memoized getter evaluates."""

    def __init__(
        self, printer: ExpressionPrinter, getter_values: dict[str, Expr]
    ) -> None:
        self._printer = printer
        self._getter_values = getter_values
        self._needs_context: dict[cst.CSTNode, bool] = {}
        self.names_in_context: set[str] = set()  # read there, directly or by a getter

    def wrap_suite(self, suite: Sequence[Statement]) -> list[Statement]:
        """Return `suite`, with everything from its first arithmetic on in the context."""
        if not self._printer.decimal_nodes:
            return list(suite)
        wrapped: list[Statement] = []
        for index, statement in enumerate(suite):
            if isinstance(statement, cst.If) and self._can_enter_later(suite, index):
                wrapped.append(py.map_suites(statement, self.wrap_suite))
            elif self._is_context_needed(statement):
                self._record_names(suite[index:])
                return [*wrapped, py.make_with(self._emit_context(), suite[index:])]
            else:
                wrapped.append(statement)
        return wrapped

    def _can_enter_later(self, suite: Sequence[Statement], index: int) -> bool:
        """Return whether some path from the `if` at `index` can avoid the context."""
        statement = suite[index]
        assert isinstance(statement, cst.If)
        if self._is_context_needed(statement.test) or not _ends_in_return(statement):
            return False
        return not self._is_always_needed(suite[index:])

    def _is_always_needed(self, suite: Sequence[cst.CSTNode]) -> bool:
        for statement in suite:
            if not (isinstance(statement, cst.If) and _ends_in_return(statement)):
                if self._is_context_needed(statement):
                    return True
            elif self._is_context_needed(statement.test):
                return True
            elif statement.orelse or not self._is_always_needed(statement.body.body):
                return False
        return False

    def _emit_context(self) -> Expr:
        module = self._printer.module
        settings = py.make_call(
            module.add_import("decimal", "Context"),
            prec=py.make_literal(DECIMAL_DIGITS),
            rounding=module.add_import("decimal", "ROUND_HALF_EVEN"),
        )
        return py.make_call(
            self._printer.resolve_import("decimal", "localcontext"),
            module.define_constant("_DECIMAL_CONTEXT", settings),
        )

    def _list_children(self, node: cst.CSTNode) -> Sequence[cst.CSTNode]:
        """Return what evaluating `node` may evaluate."""
        if not isinstance(node, cst.Name):
            return py.list_children(node)
        value = self._getter_values.get(node.value)
        return [value] if value else []

    def _is_context_needed(self, node: cst.CSTNode) -> bool:
        if node not in self._needs_context:
            self._needs_context[node] = False  # a field may have a getter's name
            self._needs_context[node] = node in self._printer.decimal_nodes or any(
                map(self._is_context_needed, self._list_children(node))
            )
        return self._needs_context[node]

    def _record_names(self, roots: Iterable[cst.CSTNode]) -> None:
        pending = list(roots)
        while pending:
            node = pending.pop()
            if isinstance(node, cst.Name):
                if node.value in self.names_in_context:
                    continue
                self.names_in_context.add(node.value)
            pending += self._list_children(node)


def _ends_in_return(statement: cst.CSTNode) -> bool:
    """Return False for an `if` that only accumulates: a run of those shares one block."""
    if isinstance(statement, cst.If):
        return _ends_in_return(statement.body.body[-1])
    return isinstance(statement, cst.SimpleStatementLine) and isinstance(
        statement.body[0], cst.Return
    )
