"""The printed form of the IR, for tests, reports and messages.

table fare (first)
  input age: int in [0..130]
  let double: int in [0..260] = age * 2
  1: age < 4 -> 0
  default 9
"""

from treewright.compiler.ir.expressions import inline_computed_cells
from treewright.compiler.ir.nodes import (
    Aggregate,
    Call,
    Condition,
    Constant,
    Expression,
    FieldAccess,
    Operation,
    Table,
    VariableRef,
)
from treewright.compiler.ir.operators import (
    OPERATORS,
    Notation,
    Operator,
    format_operation,
)
from treewright.compiler.ir.types import Type
from treewright.compiler.syntax.diagnostics import format_count


def get_cell_connector(cell: str) -> str:
    """Return the text between a subject and `cell`: "x < 1", "x in [1..5)", "x is 1"."""
    if cell.startswith(("<", ">", "=", "!=")):
        return " "
    return " in " if cell.startswith(("[", "(")) else " is "


def format_cell(condition: Condition) -> str:
    return condition.subject.type.format_set(condition.values)


def format_type(value_type: Type, with_domain: bool = False) -> str:
    nominal_name = value_type.nominal_name
    text = "optional " if value_type.optional else ""
    text += nominal_name.name if nominal_name else value_type.kind
    if nominal_name:
        return text
    if value_type.item:
        return f"{text} of {format_type(value_type.item, with_domain)}"
    if value_type.choices:
        return f"{text} {value_type.format_domain()}"
    if with_domain and value_type.scale is not None:
        text += f" places {value_type.scale}"
    if with_domain and value_type.bounded:
        return f"{text} in {value_type.format_domain()}"
    return text


def format_scale_excess(value_type: Type) -> str:
    """Return "more than 2 decimal places", for a value that `value_type` rejects."""
    return f"more than {format_count(value_type.scale or 0, 'decimal place')}"


def format_expression(expression: Expression, nested: bool = False) -> str:
    """Return `expression` as text, in parentheses if it is a `nested` operation."""
    operands = expression.operands
    match expression:
        case Constant(value, value_type):
            return value_type.format_literal(value)
        case VariableRef(variable):
            return variable.name
        case Condition(subject) if subject.variable.inline:
            return format_expression(inline_computed_cells(expression), nested)
        case Condition(subject):
            cell = format_cell(expression)
            return f"{subject.variable.name}{get_cell_connector(cell)}{cell}"
        case FieldAccess(index, (record,)):
            return f"{format_expression(record)}.{record.type.fields[index][0]}"
        case Call(table):
            return f"{table.name}({', '.join(map(format_expression, operands))})"
        case Aggregate():
            return _format_aggregate(expression)
        case Operation(Operator.CONVERT, (number,), value_type):
            return f"{value_type.kind}({format_expression(number)})"
    assert isinstance(expression, Operation)
    notation = OPERATORS[expression.operator].notation
    is_bracketed = notation in (Notation.FUNCTION, Notation.LIST)
    text = format_operation(
        expression.operator,
        [format_expression(operand, nested=not is_bracketed) for operand in operands],
    )
    is_atom = is_bracketed or notation == Notation.ATTRIBUTE
    return f"({text})" if nested and not is_atom else text


def _format_aggregate(aggregate: Aggregate) -> str:
    source, condition, element = aggregate.operands
    generator = (
        f"{format_expression(element)} for {aggregate.item.name} "
        f"in {format_expression(source, nested=True)}"
    )
    if not (isinstance(condition, Constant) and condition.value):
        generator += f" if {format_expression(condition, nested=True)}"
    return f"{aggregate.reduction}({generator})"


def format_table(table: Table) -> str:
    lines = [f"table {table.name} ({table.policy})"]
    for variable in (*table.parameters, *table.lets):
        modifier = "lazy " if variable.lazy else ""
        if variable.is_async:
            modifier = "async lazy "
        line = f"{variable.name}: {modifier}{format_type(variable.type, True)}"
        if variable.definition:
            lines.append(f"let {line} = {format_expression(variable.definition)}")
        else:
            lines.append(f"input {line}")
    lines += [
        f"output {output.name}: {format_type(output.type, True)}"
        for output in table.outputs
    ]
    for rule in table.rules:
        results = " or ".join(map(table.format_result, rule.results))
        condition = format_expression(table.get_rule_condition(rule))
        lines.append(f"{rule.name or rule.number}: {condition} -> {results}")
    if table.default is not None:
        lines.append(f"default {table.format_result(table.default)}")
    return "\n  ".join(lines)
