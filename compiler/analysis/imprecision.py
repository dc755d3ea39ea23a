"""Names the part of an expression that is likeliest to have left a proof undecided."""

from treewright.compiler.ir.expressions import resolve_let
from treewright.compiler.ir.nodes import (
    Call,
    Constant,
    Expression,
    FieldAccess,
    Operation,
    Table,
    Variable,
    VariableRef,
    get_output_variables,
    walk,
)
from treewright.compiler.ir.operators import DIVISIONS, Operator
from treewright.compiler.ir.printing import format_expression
from treewright.compiler.ir.types import TypeKind

_ARITHMETIC = (Operator.ADD, Operator.SUBTRACT, Operator.MULTIPLY, Operator.DIVIDE)


def find_imprecision(expression: Expression) -> str | None:
    """Describe the first such part of `expression`, its lets or the tables that it calls."""
    nodes = list(walk(expression))
    visited: set[Variable | Table] = set()
    for node in nodes:  # breadth first: the list grows
        match node:
            case VariableRef(variable) if (
                variable.definition and variable not in visited
            ):
                visited.add(variable)
                nodes += walk(variable.definition)
            case Call(table) if table not in visited:
                visited.add(table)
                nodes += table.walk_formulas()
                for rule in table.rules:
                    if len(rule.results) > 1:
                        return f"rule {rule.number} of `{table.name}` may give any of its alternatives"
            case Operation() if _is_nonlinear(node):
                return f"`{format_expression(node)}` is not linear"
            case Operation(operator, _, result_type) if operator in _ARITHMETIC:
                if result_type.kind == TypeKind.FLOAT:
                    return f"`{format_expression(node)}` is rounded to a float"
    return None


def _is_nonlinear(operation: Operation) -> bool:
    operands = operation.operands
    if operation.operator == Operator.MULTIPLY:
        return not any(map(_is_piecewise_constant, operands))
    if operation.operator == Operator.POWER:
        return not all(map(_is_piecewise_constant, operands))
    return operation.operator in DIVISIONS and not _is_piecewise_constant(operands[1])


def _is_piecewise_constant(expression: Expression) -> bool:
    """Return whether `expression` only selects among constants, as a table of rates does."""
    match resolve_let(expression):
        case node if node.type.kind == TypeKind.BOOL:
            return True
        case Call(table):
            return not get_output_variables(table.results)
        case Constant() | Operation() | FieldAccess() as node:
            return all(map(_is_piecewise_constant, node.operands))
    return False
