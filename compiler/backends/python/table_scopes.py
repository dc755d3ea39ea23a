"""The local variables of a table's function, and how each gets its value.

An eager input is checked at the top. A lazy input or a `let` is assigned on each path,
where it is first needed. One that may be needed in the middle of a condition is memoized
instead: the top of the function defines a getter for it.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.common_calls import extract_common_calls
from treewright.compiler.backends.python.cst_builders import Expr, Parameter, Statement
from treewright.compiler.backends.python.expressions import ExpressionPrinter
from treewright.compiler.backends.python.module import Module
from treewright.compiler.backends.python.spec_constants import SpecConstants
from treewright.compiler.backends.python.table_checks import emit_validated_value
from treewright.compiler.backends.python.table_fields import (
    defer_field,
    defer_unguarded_fields,
    list_optional_owners,
)
from treewright.compiler.ir.expressions import (
    get_must_read_variables,
    inline_computed_cells,
    map_references,
    simplify,
)
from treewright.compiler.ir.identifiers import NameAllocator, make_identifier
from treewright.compiler.ir.intervals import ALL_VALUES, NOT_NULL, IntervalSet
from treewright.compiler.ir.nodes import (
    Aggregate,
    Call,
    Condition,
    Expression,
    FieldAccess,
    Operation,
    Table,
    Variable,
    VariableRef,
    get_root_variable,
    list_variables,
    walk,
)
from treewright.compiler.ir.operators import EQUALITIES
from treewright.compiler.ir.types import TypeKind

type Constraint = tuple[Variable, IntervalSet]


class BasicBlock:
    """Statements with no branch between them, and the names that they read and bind."""

    def __init__(self, assigned_variables: Iterable[Variable]) -> None:
        # The variables whose local holds their checked value.
        self.assigned_variables = set(assigned_variables)
        # The values that the path allows. Null is excluded only where mypy agrees.
        self.constraints: dict[Variable, IntervalSet] = {}
        self.code: list[Statement] = []
        self.read_names: set[str] = set()
        self.bound_names: set[str] = set()

    @property
    def non_null_variables(self) -> frozenset[Variable]:
        return frozenset(
            v for v, values in self.constraints.items() if not values.has_null
        )

    def add_constraints(self, constraints: Iterable[Constraint]) -> None:
        for variable, values in constraints:
            previous = self.constraints.get(variable, ALL_VALUES)
            self.constraints[variable] = previous & values

    def read_name(self, name: str) -> Expr:
        if name not in self.bound_names:
            self.read_names.add(name)
        return py.make_name(name)


class LocalScope:
    """With `with_trace`, this is the scope of `NAME_trace`."""

    def __init__(self, table: Table, module: Module, with_trace: bool = False) -> None:
        self.table = table
        self.module = module
        self.function_name = module.get_function_name(table, with_trace)
        # These three replace the IR's attributes, which know nothing of shared calls.
        self.definitions = extract_common_calls(table)
        self.dependencies = {p: frozenset([p]) for p in table.parameters}
        self.must_read = dict(self.dependencies)  # always evaluated with each variable
        self._rewritten_cells: dict[Variable, Variable] = {}
        for variable, definition in self.definitions.items():
            self._add_definition(variable, definition)
        self.fields = frozenset(v for v in self.definitions if v.owner)
        self.lets = [v for v in self.definitions if not (v.inline or v.owner)]
        self.eager_inputs = frozenset(p for p in table.parameters if not p.lazy)
        self.variables = (*table.parameters, *self.lets)

        nodes = list(table.walk_formulas())
        callee_names = [
            module.get_function_name(callee, with_trace and module.is_traced(callee))
            for callee in (node.table for node in nodes if isinstance(node, Call))
        ]
        # The spec's names may shadow a builtin or an import, but no generated name.
        self.names = NameAllocator([*callee_names, *module.get_defined_names()])
        self.parameters = {
            p: self.names.allocate_name(p.name) for p in table.parameters
        }
        self.locals = {p: name for p, name in self.parameters.items() if not p.lazy}
        deferrable = [v for v in self.variables if v not in self.eager_inputs]
        for variable in deferrable:
            is_taken = make_identifier(variable.name) in self.names.taken
            suffix = "_value" if is_taken or not variable.definition else ""
            self.locals[variable] = self.names.allocate_name(variable.name + suffix)
        self.getters = {
            v: self.names.allocate_name(f"get_{v.name}") for v in deferrable
        }
        allocate_item_name = cache(self.names.allocate_name)
        for item in (node.item for node in nodes if isinstance(node, Aggregate)):
            self.locals[item] = allocate_item_name(item.name)
        local_names = {*self.parameters.values(), *self.locals.values()}
        module.reserve_local_names(local_names)

        constants = SpecConstants(table.declaration)
        self.module_printer = ExpressionPrinter(module, (), constants)
        self.printer = ExpressionPrinter(module, local_names, constants)
        self.printer.locals = self.locals
        self.printer.getters = self.getters
        self.printer.names = self.names
        self.printer.async_variables = self._find_async_variables()
        if with_trace:
            self.printer.trace_name = self.names.allocate_name("trace")
        self.memoized_variables: set[Variable] = set()
        for let in self.lets:
            if self._tests_discrete_column(self.definitions[let]):
                self.memoize_variable(let)

    def _add_definition(self, variable: Variable, definition: Expression) -> None:
        self.dependencies[variable] = frozenset([variable]).union(
            *(self.dependencies[used] for used in list_variables(definition))
        )
        self.must_read[variable] = frozenset([variable]).union(
            *(self.must_read[used] for used in get_must_read_variables(definition))
        )
        if variable.inline and definition is not variable.definition:
            self._rewritten_cells[variable] = Variable(
                variable.name, variable.type, definition=definition, inline=True
            )

    def _find_async_variables(self) -> set[Variable]:
        """Return the variables whose evaluation may await."""
        is_async = self.module.is_async
        variables = set(filter(is_async, self.table.parameters))
        for variable, definition in self.definitions.items():
            calls = (node for node in walk(definition) if isinstance(node, Call))
            if variables & self.dependencies[variable] or any(
                is_async(call.table) for call in calls
            ):
                variables.add(variable)
        return variables

    def emit_parameters(self) -> list[Parameter]:
        return [
            (
                Parameter(name, self.emit_getter_type(variable))
                if variable.lazy
                else Parameter(name, self.module_printer.emit_annotation(variable.type))
            )
            for variable, name in self.parameters.items()
        ]

    def emit_getter_type(self, variable: Variable) -> Expr:
        result_type = self.module_printer.emit_annotation(variable.type)
        return self.module.make_getter_type(
            result_type, variable in self.printer.async_variables
        )

    def emit_getter_values(self, live_names: set[str]) -> dict[str, Expr]:
        """Return what each getter that `live_names` needs evaluates, in dependency order."""
        values = {}
        for variable in reversed(self.variables):
            if variable in self.memoized_variables:
                if self.getters[variable] in live_names:
                    block = BasicBlock(self.eager_inputs)
                    value = self._emit_value(variable, block, is_unconditional=False)
                    values[self.getters[variable]] = value
                    live_names = live_names | block.read_names
        return dict(reversed(values.items()))

    def memoize_variable(self, variable: Variable) -> None:
        self.memoized_variables |= (
            self.dependencies[variable] - self.eager_inputs - self.fields
        )

    def ensure_assigned(self, variable: Variable, block: BasicBlock) -> None:
        """Append to `block` the statements that assign the local of `variable`."""
        if variable in block.assigned_variables:
            return
        if variable in self.memoized_variables:
            value = self.printer.emit_fetch(
                variable, block.read_name(self.getters[variable])
            )
        else:
            value = self._emit_value(variable, block, is_unconditional=True)
        block.code.append(py.make_assignment(self.locals[variable], value))
        block.bound_names.add(self.locals[variable])
        block.assigned_variables.add(variable)

    def prepare_expression(
        self, expression: Expression, block: BasicBlock, is_unconditional: bool = True
    ) -> Expression:
        """Assign what `expression` must read in `block`, and defer its other lazy reads.

        `is_unconditional` is false if `block` may not evaluate `expression` at all.
        """
        if any(variable.inline for variable in list_variables(expression)):
            expression = map_references(expression, self._rewrite_cell_reference)
            expression = simplify(inline_computed_cells(expression), block.constraints)
        required = get_must_read_variables(expression) if is_unconditional else []
        required_roots = set(map(get_root_variable, required))
        for variable in map(get_root_variable, list_variables(expression)):
            if variable in required_roots or self._is_safe_to_assign(variable, block):
                self.ensure_assigned(variable, block)
        if any(
            isinstance(n, VariableRef) and n.variable.owner for n in walk(expression)
        ):
            owners = [owner for v in required for owner in list_optional_owners(v)]
            self.assert_not_null(owners, block)
            expression = defer_unguarded_fields(expression, block.non_null_variables)

        def resolve_reference(reference: VariableRef) -> VariableRef:
            variable = get_root_variable(reference.variable)
            if variable.is_bound:
                return reference
            is_field = variable is not reference.variable
            if is_field and reference.deferred and variable in self.eager_inputs:
                block.read_name(self.locals[variable])
                return reference
            if variable in block.assigned_variables and not reference.deferred:
                block.read_name(self.locals[variable])
                may_be_null = block.constraints.get(
                    reference.variable, ALL_VALUES
                ).has_null
                if reference.assumed and not may_be_null:
                    return replace(reference, assumed=False)
                return reference
            self.memoize_variable(variable)
            block.read_name(self.getters[variable])
            if is_field:
                return defer_field(reference)
            is_narrowed = variable.type.optional and not reference.type.optional
            if is_narrowed and not reference.assumed:
                self.printer.guarded_variables.add(variable)
            return replace(reference, deferred=True)

        return map_references(expression, resolve_reference)

    def assert_not_null(self, variables: Iterable[Variable], block: BasicBlock) -> None:
        """Tell mypy what the rules imply, unless the path to `block` has told it."""
        for variable in variables:
            if variable not in block.non_null_variables:
                block.read_name(self.locals[get_root_variable(variable)])
                value = self.printer.emit_path(variable)
                test = py.make_comparison(value, "is not", py.NONE)
                block.code.append(py.make_assert(test))
                block.add_constraints([(variable, NOT_NULL)])

    def _rewrite_cell_reference(self, reference: VariableRef) -> VariableRef:
        cell = self._rewritten_cells.get(reference.variable)
        return cell.reference if cell else reference

    def _is_safe_to_assign(self, variable: Variable, block: BasicBlock) -> bool:
        """Return whether `variable` can be evaluated where it may not be needed."""
        if variable in self.memoized_variables:
            return False
        definition = self.definitions.get(variable)
        is_field_of_local = (
            isinstance(definition, FieldAccess)
            and isinstance(record := definition.operands[0], VariableRef)
            and record.variable in block.assigned_variables
            and not variable.non_null_requirements
        )
        return is_field_of_local or not variable.lazy

    def _emit_value(
        self, variable: Variable, block: BasicBlock, is_unconditional: bool
    ) -> Expr:
        if definition := self.definitions.get(variable):
            expression = self.prepare_expression(definition, block, is_unconditional)
            value = self.printer.emit_expression(expression, variable.name)
        else:
            function = block.read_name(self.parameters[variable])
            value = self.printer.emit_fetch(variable, function)
            if not self.table.is_model:
                value = emit_validated_value(self.printer, variable, value)
        is_declared = variable in self.parameters or variable in self.table.lets
        if self.printer.trace_name and is_declared:
            name = py.make_literal(variable.name)
            return self.printer.emit_trace_call("record", name, value)
        return value

    def _tests_discrete_column(self, definition: Expression) -> bool:
        """Return whether `definition` tests an enum or bool that the tree also tests.

        On a path that has narrowed it, mypy rejects a comparison that cannot hold.
        """
        operands = [definition]
        for node in walk(definition):
            is_equality = isinstance(node, Operation) and node.operator in EQUALITIES
            if is_equality or isinstance(node, Condition):
                operands += node.operands
        return any(
            isinstance(operand, VariableRef)
            and operand.variable in self.table.columns
            and (operand.type.choices or operand.type.kind == TypeKind.BOOL)
            for operand in operands
        )
