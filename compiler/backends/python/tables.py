"""A table's plan as a typed function that needs only the standard library."""

from collections.abc import Sequence
from functools import cached_property

import libcst as cst

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.cst_builders import (
    Expr,
    Line,
    Parameter,
    Statement,
)
from treewright.compiler.backends.python.decimal_context import DecimalContextPlacer
from treewright.compiler.backends.python.if_trees import (
    BranchTest,
    IfTreeEmitter,
    OutlinedFunction,
    OutliningLimits,
)
from treewright.compiler.backends.python.module import Module
from treewright.compiler.backends.python.table_checks import emit_argument_check
from treewright.compiler.backends.python.table_docstrings import (
    SubtreeDescriber,
    emit_table_docstring,
    emit_trace_docstring,
)
from treewright.compiler.backends.python.table_fields import (
    list_optional_owners,
)
from treewright.compiler.backends.python.table_flow import (
    BlockBuilder,
    BlockTree,
    NodeBlock,
)
from treewright.compiler.backends.python.table_results import ResultEmitter
from treewright.compiler.backends.python.table_scopes import BasicBlock, LocalScope
from treewright.compiler.backends.python.table_traces import TraceEmitter
from treewright.compiler.ir.intervals import NOT_NULL
from treewright.compiler.ir.nodes import (
    Call,
    Expression,
    FieldAccess,
    Variable,
    get_root_variable,
    list_variables,
)
from treewright.compiler.ir.policies import LISTING_POLICIES
from treewright.compiler.ir.tree import Branch, Leaf, list_post_order
from treewright.compiler.lower.tables import TablePlan


def emit_table(plan: TablePlan, module: Module) -> None:
    module.add_definitions(
        *_TableEmitter(plan, module).emit_functions(), declaration_name=plan.name
    )
    if module.is_traced(plan.table):
        emitter = _TableEmitter(plan.with_rule_tests(), module, with_trace=True)
        module.add_definitions(*emitter.emit_functions(), declaration_name=plan.name)


class _TableEmitter:
    """Emits `NAME`, or with `with_trace`, `NAME_trace`."""

    def __init__(
        self, plan: TablePlan, module: Module, with_trace: bool = False
    ) -> None:
        self.plan = plan
        self.table = plan.table
        self.module = module
        self.is_async = module.is_async(plan.table)
        self.scope = LocalScope(plan.table, module, with_trace)
        self.name = self.scope.function_name
        self.trace = TraceEmitter(plan, self.scope) if with_trace else None
        self.results = self.trace or ResultEmitter(plan, self.scope)
        self.parameters = self.scope.emit_parameters()
        self.return_type = self.results.emit_return_type()
        self.root = BlockBuilder(plan, self.scope, self.results).build_blocks()
        self.entry_block = _get_block(self.root)
        self.getter_values = self.scope.emit_getter_values(
            self.entry_block.live_in_names
        )
        self.context = DecimalContextPlacer(self.scope.printer, self.getter_values)

    def emit_functions(self) -> list[Statement]:
        joins = {
            node: block.path_state.non_null_variables
            for node in list_post_order(self.root)
            if (block := _get_block(node)).is_join
        }
        if_tree = IfTreeEmitter(
            self.root,
            lambda block: BranchTest(block.conditions, block.code),
            lambda block: list(map(py.copy_statement, block.code)),
            self.scope.printer.emit_expression,
            self._outline_subtree,
            OutliningLimits() if self.table.method == "tree" else None,
            lambda node: [_get_block(node).node],
            joins,
            self._merge_boolean_leaves,
        )
        if not self.trace:
            self.module.source_ranges[self.plan.name] = if_tree.source_range
        tree_code = self.context.wrap_suite(if_tree.body)
        outlined_functions = list(if_tree.emit_outlined_functions())

        body = self._emit_prologue()
        if body or self.parameters:
            body.append(py.BLANK)
        body += self._emit_declarations(self.entry_block, if_tree.body)
        if self.results.accumulator_name in self.entry_block.live_in_names:
            body.append(self.results.initialize_accumulator())
        body += tree_code
        if self.trace:
            docstring = emit_trace_docstring(self.table)
        else:
            docstring = emit_table_docstring(self.plan, self.scope.parameters)
        if self.table.explain and not self.trace:
            return [
                *self._emit_explained_functions(docstring, body),
                *outlined_functions,
            ]
        function = self._make_function(
            self.name, self.parameters, self.return_type, [docstring, *body]
        )
        return [function, *outlined_functions]

    def _make_function(
        self, name: str, parameters: list[Parameter], returns: Expr, body: list[Line]
    ) -> Statement:
        return py.make_function(name, parameters, returns, body, is_async=self.is_async)

    def _make_call(
        self, name: str, parameters: list[Parameter], **keywords: Expr
    ) -> Expr:
        """Return a call of a function from `_make_function`."""
        call = py.make_forwarding_call(name, parameters, **keywords)
        return py.make_await(call) if self.is_async else call

    def _emit_prologue(self) -> list[Line]:
        """Return the argument checks and the getters. The tree must be emitted first."""
        printer, parameters = self.scope.printer, self.scope.parameters
        code: list[Line] = []
        if not self.table.is_model:
            code += [emit_argument_check(printer, *item) for item in parameters.items()]
        for variable, name in parameters.items():
            if variable.lazy and name in self.context.names_in_context:
                bind = self._include_wrapper("_bind_decimal_context", variable)
                code.append(
                    py.make_assignment(name, py.make_call(bind, py.make_name(name)))
                )
        if self.trace:
            code.append(self.trace.initialize_trace())
        for variable, name in self.scope.getters.items():
            if name in self.getter_values:
                is_after_function = code and isinstance(code[-1], cst.FunctionDef)
                if is_after_function or variable in printer.async_variables:
                    code.append(py.BLANK)
                code.append(self._emit_getter(variable, name))
        return code

    def _emit_getter(self, variable: Variable, name: str) -> Statement:
        memoize = self._include_wrapper("_memoize", variable)
        value = self.getter_values[name]
        if variable not in self.scope.printer.async_variables:
            getter = py.make_call(memoize, py.make_lambda(value))
            return py.make_assignment(name, getter)
        returns = self.scope.printer.emit_annotation(variable.type)
        body = [py.make_return(value)]
        return py.make_function(
            name, [], returns, body, decorator=memoize, is_async=True
        )

    def _include_wrapper(self, name: str, variable: Variable) -> Expr:
        """Return the support function `name`, in its form for the getter of `variable`."""
        if variable in self.scope.printer.async_variables:
            return self.module.include_support(f"{name}_async", "awaitables")
        return self.scope.printer.include_support(name)

    def _emit_explained_functions(
        self, docstring: Statement, body: list[Line]
    ) -> list[Statement]:
        """Return `NAME`, `NAME_rule`, and the function that gives both of their values."""
        tree_name = self.module.names.allocate_name(f"_{self.name}")
        tree_parameters = list(self.parameters)
        flag_arguments = {}
        flag = self.scope.locals[self.results.explain_flag]
        if flag in self.entry_block.live_in_names:
            default = py.make_literal(False)
            tree_parameters.append(Parameter(flag, py.make_name("bool"), default))
            flag_arguments[flag] = py.make_literal(True)
        if self.table.collects:
            summary = f"The numbers of the rules of `{self.name}` that match."
        else:
            summary = f"The number of the rule that decides `{self.name}`"
            summary += "." if self.table.default is None else "; None for the default."

        def emit_item_return(index: int, keywords: dict[str, Expr]) -> Statement:
            pair = self._make_call(tree_name, self.parameters, **keywords)
            return py.make_return(py.make_subscript(pair, py.make_literal(index)))

        return [
            self._make_function(
                self.name,
                self.parameters,
                self.results.emit_result_type(),
                [docstring, emit_item_return(0, {})],
            ),
            self._make_function(
                self.module.allocate_export(f"{self.name}_rule"),
                self.parameters,
                self.results.emit_rules_type(),
                [py.make_docstring(summary), emit_item_return(1, flag_arguments)],
            ),
            self._make_function(tree_name, tree_parameters, self.return_type, body),
        ]

    def _merge_boolean_leaves(
        self, condition: Expression, if_true: NodeBlock, if_false: NodeBlock
    ) -> Statement | None:
        """Return `return condition` if the leaves just return True and False."""
        if self.table.explain or self.table.policy in LISTING_POLICIES:
            return None
        origins = []
        for block, expected in (if_true, True), (if_false, False):
            if not isinstance(block.node, Leaf) or len(block.code) != 1:
                return None
            match block.node.value.results:
                case ((value,),) if value is expected:
                    origins.append(self.plan.format_origin(block.node.value))
                case _:
                    return None
        comment = f"true by {origins[0]}; false by {origins[1]}" if all(origins) else ""
        return py.make_return(self.scope.printer.emit_expression(condition), comment)

    def _emit_declarations(
        self, block: NodeBlock, body: Sequence[Statement]
    ) -> list[Statement]:
        """Annotate the lets whose type mypy would infer too narrowly from one path."""
        scope = self.scope
        lets = [
            let
            for let in scope.lets
            if scope.locals[let] in block.assigned_names - block.live_in_names
            and let not in scope.memoized_variables
            and _needs_annotation(let, scope.definitions[let])
        ]
        # `block.assigned_names` includes those of the functions outlined from `body`.
        used_names = py.collect_names(body) if lets else set()
        return [
            py.make_declaration(
                scope.locals[let], scope.printer.emit_annotation(let.type)
            )
            for let in lets
            if scope.locals[let] in used_names
        ]

    @cached_property
    def _describer(self) -> SubtreeDescriber:
        return SubtreeDescriber(self.plan)

    def _outline_subtree(self, node: Branch[NodeBlock, NodeBlock]) -> OutlinedFunction:
        block = node.test
        parameters = self._list_live_parameters(block)
        name, summary = self._describer.describe_subtree(block.node, self.name)
        name = self.module.names.allocate_name(name)

        def define_function(body: list[Statement]) -> Statement:
            code: list[Line] = [
                py.make_docstring(summary),
                *self._emit_declarations(block, body),
            ]
            code += self._emit_field_assertions(block)
            code += self.context.wrap_suite(body)
            return self._make_function(name, parameters, self.return_type, code)

        return OutlinedFunction(self._make_call(name, parameters), define_function)

    def _emit_field_assertions(self, block: NodeBlock) -> list[Statement]:
        """Restate which fields are not null, since a parameter's type cannot."""
        scope, non_null_variables = self.scope, block.path_state.non_null_variables
        entry = BasicBlock(())
        entry.add_constraints((v, NOT_NULL) for v in non_null_variables - scope.fields)
        for field in self.table.lets:
            if field.owner and field in non_null_variables:
                if scope.locals[get_root_variable(field)] in block.live_in_names:
                    scope.assert_not_null([*list_optional_owners(field), field], entry)
        return entry.code

    def _list_live_parameters(self, block: NodeBlock) -> list[Parameter]:
        """Return a parameter for each name that is live on entry to `block`."""
        scope, live_names = self.scope, block.live_in_names
        parameters = []
        for variable in (*scope.variables, self.results.explain_flag):
            lazy_input = scope.parameters.get(variable) if variable.lazy else None
            for name in lazy_input, scope.getters.get(variable):
                if name and name in live_names:
                    parameters.append(Parameter(name, scope.emit_getter_type(variable)))
            if scope.locals[variable] in live_names:
                value_type = variable.type
                if variable in block.path_state.non_null_variables:
                    value_type = value_type.with_null(False)
                annotation = scope.module_printer.emit_annotation(value_type)
                parameters.append(Parameter(scope.locals[variable], annotation))
        if self.results.accumulator_name in live_names:
            annotation = self.results.emit_accumulator_type()
            parameters.append(Parameter(self.results.accumulator_name, annotation))
        if self.trace:
            annotation = self.trace.emit_trace_class()
            parameters.append(Parameter(scope.printer.trace_name, annotation))
        return parameters


def _needs_annotation(let: Variable, definition: Expression) -> bool:
    if isinstance(definition, Call):
        return False
    if let.type.optional and any(v.type.optional for v in list_variables(definition)):
        return True
    return bool(let.type.choices) and not isinstance(definition, FieldAccess)


def _get_block(node: BlockTree) -> NodeBlock:
    return node.test if isinstance(node, Branch) else node.value
