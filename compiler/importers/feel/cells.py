"""Converts between FEEL's unary tests and cells.

A test gives true, false or null, and only true matches. Against literals, only a null
input can make it null, so the result for that input is computed separately.
"""

from treewright.compiler.importers.drafts import cells
from treewright.compiler.importers.drafts.cells import Cell, UnsupportedError
from treewright.compiler.importers.feel.operators import reject_fractional_seconds
from treewright.compiler.importers.feel.parser import (
    IMPLICIT_INPUT,
    Expression,
    Literal,
    Node,
    make_node,
    make_test_condition,
)
from treewright.compiler.ir.operators import COMPARISONS, EQUALITIES, MIRRORED, Operator


class NonLiteralError(UnsupportedError):
    def __str__(self) -> str:
        return "allowed values must be literals"


def to_unary_tests(cell: Cell) -> Expression:
    """Return unary tests that match the same non-null values as `cell`."""
    tests: list[Expression] = []
    for test in cell.tests:
        if isinstance(test, cells.Range):
            tests.append(_to_range_test(test))
        elif test is not None:
            tests.append(Literal(test))
    node = make_node("tests", *tests) if cell.tests else make_node("anything")
    return make_node("not", node) if cell.negated else node


def _to_range_test(interval: cells.Range) -> Expression:
    comparisons = (
        make_node(operator, IMPLICIT_INPUT, Literal(end))
        for operator, end in interval.iter_comparisons()
    )
    return make_node("and", *comparisons)


def to_cell(tests: Expression) -> Cell:
    """Return the cell for unary `tests`; raise `NonLiteralError` if they compute."""
    cell, null_result = _convert_condition(make_test_condition(IMPLICIT_INPUT, tests))
    if cell.make_matcher()(None) == bool(null_result):
        return cell
    return cells.intersect_cells(cell, cells.NOT_NULL)


def _convert_condition(condition: Expression) -> tuple[Cell, bool | None]:
    """Return the cell that two-valued logic gives, and FEEL's result for a null input."""
    match condition:
        case Literal(True):
            return cells.MATCH_ALL, True
        case Node("not", (operand,)):
            cell, null_result = _convert_condition(operand)
            negated_result = None if null_result is None else not null_result
            return cells.negate_cell(cell), negated_result
        case Node("and" | "or" as operator, operands):
            converted = [_convert_condition(operand) for operand in operands]
            operand_cells = [cell for cell, _ in converted]
            null_results = [result for _, result in converted]
            if operator == "or":
                cell = cells.union_cells(operand_cells)
            else:
                cell = cells.intersect_cells(*operand_cells)
            dominant = operator == "or"  # this value decides the result, even with null
            if dominant in null_results:
                return cell, dominant
            return cell, None if None in null_results else not dominant
        case Node(operator, (left, Literal(value))) if (
            operator in COMPARISONS and left == IMPLICIT_INPUT
        ):
            if operator in EQUALITIES:
                reject_fractional_seconds([value])
            null_result = {"==": value is None, "!=": value is not None}.get(operator)
            return cells.make_comparison_cell(operator, value), null_result
        case Node(operator, (Literal() as left, right)) if (
            operator in COMPARISONS and right == IMPLICIT_INPUT
        ):
            mirrored = MIRRORED[Operator(operator)]
            return _convert_condition(Node(mirrored, (right, left)))
    raise NonLiteralError
