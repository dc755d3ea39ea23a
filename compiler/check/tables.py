"""Checks a `table`: first its statements, then its rules for gaps and overlaps."""

from collections.abc import Iterable
from dataclasses import replace

from treewright.compiler.analysis.dependent_columns import DependentRuleSpace
from treewright.compiler.analysis.reachability import Reachability
from treewright.compiler.analysis.rule_space import RuleSpace
from treewright.compiler.analysis.table_solver import TableSolver
from treewright.compiler.check.assertions import check_assertions
from treewright.compiler.check.body import Body
from treewright.compiler.check.cells import report_errors
from treewright.compiler.check.columns import Columns, read_columns
from treewright.compiler.check.computed import fill_rule_cells
from treewright.compiler.check.domains import prove_output_domains
from treewright.compiler.check.examples import (
    check_example,
)
from treewright.compiler.check.expressions import ExpressionChecker
from treewright.compiler.check.proofs import prove_rules
from treewright.compiler.check.rows import Rows, read_rows
from treewright.compiler.check.rules import FREQUENCY, RULE, RuleReader
from treewright.compiler.check.scales import prove_scales
from treewright.compiler.check.scope import Scope, normalize_identifier
from treewright.compiler.check.warnings import warn_of_runtime_errors
from treewright.compiler.ir.nodes import Rule, Table, Variable, VariableRef
from treewright.compiler.ir.policies import (
    AGGREGATE_OPERATORS,
    RANKING_POLICIES,
    HitPolicy,
)
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Span, join_phrases
from treewright.compiler.syntax.printer import format_node
from treewright.compiler.syntax.syntax_errors import CompileError


def check_table(declaration: syntax.Declaration, scope: Scope) -> Table | None:
    diagnostics = scope.diagnostics
    failures_before = diagnostics.failure_count
    body = Body(declaration, diagnostics)
    policy = body.get_choice("policy", list(HitPolicy)) or HitPolicy.UNIQUE
    declared = read_columns(body, scope)
    if sheet := body.get_setting("rows"):
        from treewright.compiler.check.sheet_rows import add_sheet_rows

        if not add_sheet_rows(body, sheet, declared, policy, scope):
            return None
    rows = body.get_all(syntax.Row)
    examples = body.get_all(syntax.Example)
    assertions = body.get_all(syntax.Assert)
    default = body.get_setting("default")
    profile = body.get_text("profile")
    explain = body.get_flag("explain")
    trace = body.get_flag("trace")
    method = body.get_choice("method", ["tree", "rules"])
    body.reject_unread_statements()
    if trace:
        _check_trace_name(declaration.name, scope)
    grid: Rows | None = Rows({}, [])  # as in a formula, which has only a default
    if rows or not (default and declared.outputs):
        grid = _read_grid(declaration, rows, declared, scope)
    if grid is None:
        return None

    reader = RuleReader(grid, declared, policy, scope)
    rules = [reader.read_rule(number, row) for number, row in enumerate(grid.rows, 1)]
    if None in declared.inputs.values() or None in declared.outputs.values():
        return None
    inputs = _drop_none(
        [*declared.inputs.values(), *reader.computed.nullable_fields.values()]
    )
    columns = reader.get_all_columns()
    table = Table(
        declaration=body.declaration,
        policy=policy,
        parameters=tuple(variable for variable in inputs if not variable.definition),
        lets=_list_lets(inputs),
        columns=columns,
        outputs=_drop_none(declared.outputs.values()),
        rules=tuple(
            fill_rule_cells(rule, cells, columns) for rule, cells in _drop_none(rules)
        ),
        default_span=default and default.span,
        profile=profile,
        explain=explain,
        trace=trace,
        module=scope.module,
        method=method or "tree",
        source_rows=tuple(diagnostics.source.get_excerpt(row.span) for row in rows),
    )
    with report_errors(diagnostics):
        _check_frequencies(table, grid)
    with report_errors(diagnostics):
        table = replace(table, rules=_sort_rules(table, body.declaration.span))
    with report_errors(diagnostics):
        table = replace(table, default=default and reader.read_default(default, table))
    table = replace(table, lets=_list_lets(inputs))  # the default may read other fields
    is_valid = diagnostics.failure_count == failures_before and None not in rules
    checked_examples = []
    for example in examples:
        with report_errors(diagnostics):
            checked_examples.append(check_example(example, table, scope))
    table = replace(table, examples=tuple(checked_examples))
    if not is_valid:
        return None
    solver, reachability = TableSolver(table), Reachability(table)
    if not prove_output_domains(
        reader.computed.unproved_results, solver, reachability, diagnostics
    ):
        return None  # its callers would rely on those domains
    if not all(column.is_independent for column in table.columns):
        prove_rules(DependentRuleSpace(solver, reachability), diagnostics)
    else:
        prove_rules(RuleSpace(table), diagnostics)
    prove_scales(solver, reachability, diagnostics)
    if diagnostics.needs_warnings:
        warn_of_runtime_errors(solver, reachability, diagnostics)
    if assertions:
        table = replace(table, assertions=check_assertions(assertions, table, scope))
    return table


def _drop_none[Item](items: Iterable[Item | None]) -> tuple[Item, ...]:
    return tuple(item for item in items if item is not None)


def _list_lets(inputs: Iterable[Variable]) -> tuple[Variable, ...]:
    """Return the lets among `inputs`, and each record's fields, in dependency order."""
    roots = (variable for variable in inputs if not variable.owner)
    variables = (variable for root in roots for variable in root.walk_fields())
    return tuple(variable for variable in variables if variable.definition)


def _check_trace_name(table_name: syntax.Value, scope: Scope) -> None:
    name = normalize_identifier(f"{table_name.text}_trace")
    if name in {*scope.declarations, *scope.types, *scope.imports}:
        message = f"`trace` adds the function `{name}`, but this spec has that name"
        scope.diagnostics.add_error(table_name.span, message, "rename one of them")


def _declare_header_fields(
    header: syntax.Row, declared: Columns, scope: Scope
) -> syntax.Row | None:
    """Add each field in `header` to `declared`, and replace its path by one word."""
    checker = ExpressionChecker(declared.inputs, scope)
    cells = []
    for cell in header.cells:
        with report_errors(scope.diagnostics):
            match cell.kind, *map(_split_path, cell.tests):
                case "list", syntax.Member() as path:
                    field = _check_field_path(path, checker)
                    declared.inputs[normalize_identifier(field.name)] = field
                    name = syntax.Value("word", field.name, path.span)
                    cells.append(cell._replace(tests=(name,)))
                case _:
                    cells.append(cell)
    is_valid = len(cells) == len(header.cells)
    return header._replace(cells=tuple(cells)) if is_valid else None


def _split_path(heading: syntax.Test) -> syntax.Test:
    """Return a sheet's one-word heading `order.zone` as the parser would build it."""
    if isinstance(heading, syntax.Value) and heading.kind == "word":
        owner, _, name = heading.text.rpartition(".")
        if owner:
            owner_path = _split_path(heading._replace(text=owner))
            assert isinstance(owner_path, syntax.Value | syntax.Member)
            return syntax.Member(owner_path, heading._replace(text=name), heading.span)
    return heading


def _check_field_path(path: syntax.Member, checker: ExpressionChecker) -> Variable:
    field, _ = checker.check_with_null_guards(
        lambda guarded: guarded.check(path), lambda _: True
    )
    if not isinstance(field, VariableRef):
        message = "a column is an input, a `let`, an output, or a field of a record"
        hint = f"name it, as in `let {path.name.text} = {format_node(path)}`"
        raise CompileError(path.span, message, hint)
    return field.variable


def _read_grid(
    declaration: syntax.Declaration,
    rows: list[syntax.Row],
    declared: Columns,
    scope: Scope,
) -> Rows | None:
    diagnostics = scope.diagnostics
    for is_missing, missing_part, example_line in [
        (not declared.outputs, "output", "output fee: decimal"),
        (len(rows) < 2, "rules", "| age | fee |` and below it rows like `| < 18 | 0 |"),
    ]:
        if is_missing:
            message = f"`{declaration.name.text}` has no {missing_part}"
            diagnostics.add_error(
                declaration.span, message, f"add an indented `{example_line}`"
            )
            return None
    if (header := _declare_header_fields(rows[0], declared, scope)) is None:
        return None
    names = [*declared.inputs, *declared.outputs, FREQUENCY, RULE]
    if (grid := read_rows([header, *rows[1:]], names, diagnostics)) is None:
        return None
    if missing := [f"`{key}`" for key in declared.outputs if key not in grid.columns]:
        message = f"there is no column for {join_phrases(missing)}"
        diagnostics.add_error(rows[0].span, message, "give every output a column")
        return None
    for key, name in grid.columns.items():
        if (
            (column := declared.inputs.get(key))
            and column.type.fields
            and not column.type.nominal_name
        ):
            hint = f"pick one, as in `let part = {name.text}.OUTPUT`"
            diagnostics.add_error(
                name.span, f"`{name.text}` holds several outputs", hint
            )
            return None
    return grid


def _check_frequencies(table: Table, grid: Rows) -> None:
    frequencies = [rule.frequency for rule in table.rules if rule.frequency is not None]
    if frequencies and table.profile:
        message = "the `frequency` column already says how likely the cases are"
        raise CompileError(table.profile.span, message, "keep one of the two")
    if frequencies and not any(frequencies):
        span = grid.columns[FREQUENCY].span
        raise CompileError(
            span, "every frequency is 0", "give counts, or remove the column"
        )


def _sort_rules(table: Table, heading: Span) -> tuple[Rule, ...]:
    """Check that the outputs suit the policy; return the rules in its order."""
    policy = table.policy
    outputs = table.outputs
    if policy in AGGREGATE_OPERATORS:
        output_type = outputs[0].type
        is_supported = (
            output_type.numeric
            if policy == HitPolicy.COLLECT_SUM
            else output_type.ordered
        )
        if len(outputs) > 1 or not is_supported or output_type.optional:
            message = f"`{policy}` needs one output, a number that is never null"
            raise CompileError(heading, message, "change the output or the policy")
    if policy not in RANKING_POLICIES:
        return table.rules
    if not any(output.ranking for output in outputs):
        hint = (
            "list an output's values, highest first: `one of a, b` or `int in 3, 2, 1`"
        )
        raise CompileError(
            heading, f"`{policy}` has nothing to rank the rules by", hint
        )
    ranks: list[dict[object, int]] = [
        {value: rank for rank, value in enumerate(output.ranking)} for output in outputs
    ]

    def get_priority(rule: Rule) -> list[int]:
        pairs = zip(ranks, rule.results[0], strict=True)
        return [rank.get(value, len(rank)) for rank, value in pairs]

    return tuple(sorted(table.rules, key=get_priority))
