"""A DMN model as a spec, with a table for each decision and each knowledge model."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from treewright.compiler.importers.dmn import formulas
from treewright.compiler.importers.dmn.library import Callee, Library
from treewright.compiler.importers.dmn.loading import ModelLoader
from treewright.compiler.importers.dmn.model import get_description, get_name
from treewright.compiler.importers.dmn.names import NameResolver
from treewright.compiler.importers.dmn.outputs import UnsupportedTableError
from treewright.compiler.importers.dmn.records import Records, RecordType
from treewright.compiler.importers.dmn.scope import Scope
from treewright.compiler.importers.dmn.table import TableReader
from treewright.compiler.importers.drafts.cells import UnsupportedError, quote_text
from treewright.compiler.importers.drafts.draft import (
    Column,
    ErrorCollector,
    Spec,
    to_snake_case,
)
from treewright.compiler.importers.feel.values import (
    DeferredTable,
    FeelValue,
    ListValue,
    Record,
    Thunk,
)
from treewright.compiler.ir.policies import HitPolicy
from treewright.compiler.syntax.diagnostics import escape_line
from treewright.runtime.errors import TreewrightError
from treewright.runtime.io.progress import log


class DmnImport(NamedTuple):
    # By module: the specs that the model's own spec needs, and that one last.
    specs: dict[str, Spec]
    paths: list[Path]  # of the models that were read
    field_names: list[str]  # as `--type` names the fields of the records


def read_dmn(path: Path, module: str, type_overrides: Mapping[str, str]) -> DmnImport:
    """Return the specs for the model at `path`. Warn of each decision that is left out."""
    loader = ModelLoader(module, "datetime" in type_overrides.values())
    loader.load_model(path)
    records = Records(type_overrides)
    callees: dict[Element, Callee] = {}
    libraries = [Library(model, records, callees) for model in loader.models.values()]
    for library in libraries:
        _add_decisions(library)
    exported_names: dict[RecordType, str] = {}
    specs = {lib.model.module: lib.build_spec(exported_names) for lib in libraries}
    if not specs[module].tables:
        collector = ErrorCollector()
        collector.messages = [f"{path}: {message}" for message in libraries[-1].errors]
        collector.raise_if_errors()
        if not specs[module].records:
            raise TreewrightError(f"{path}: this model holds no decision")
    needed_modules = {module}
    for library in reversed(libraries):
        if library.model.module in needed_modules:
            spec = specs[library.model.module]
            needed_modules.update(spec.imports)
            _report_import(library, spec)
    fields = (f for record in records.by_type.values() for f in record.fields.values())
    return DmnImport(
        {name: spec for name, spec in specs.items() if name in needed_modules},
        [*loader.models],
        [to_snake_case(field.label) for field in fields],
    )


def _report_import(library: Library, spec: Spec) -> None:
    """Log the warnings, and head `spec` with its source and what is left out."""
    path = library.model.path
    spec.comments = [f"Imported from {path.name}."]
    spec.comments += (f"Left out {error}" for error in library.errors)
    for message in library.warnings + [f"left out {e}" for e in library.errors]:
        log.warning("%s", escape_line(f"{path}: {message}"))


def _add_decisions(library: Library) -> None:
    for decision in library.model.sort_decisions():
        title = f"decision {quote_text(get_name(decision))}"
        if decision in library.model.manual_decisions:
            library.warnings.append(f"{title} has no logic, so is an input")
            continue
        try:
            with library.records.undo_on_error():
                warnings = _add_decision(library, decision)
        except UnsupportedError as error:
            separator = ", " if isinstance(error, UnsupportedTableError) else ": "
            lines = str(error).split("\n")
            library.errors += [escape_line(title + separator + line) for line in lines]
        else:
            library.warnings += [f"{title}: {text}" for text in dict.fromkeys(warnings)]


def _add_decision(library: Library, decision: Element) -> list[str]:
    """Add the table for `decision` to `library`, and return the warnings about it."""
    name = library.table_names[decision]
    callee, warnings = _translate_decision(library, decision, name)
    list_tables = []
    for path in formulas.iter_separate_lists(callee.shape):
        list_name = library.get_inner_table_name((decision, path), path, name)
        part, part_warnings = _translate_decision(library, decision, list_name, path)
        list_tables.append(part.table)
        warnings += part_warnings
        warnings.append(
            f"{quote_text(path)} is a list of structures, so `{list_name}` returns it"
        )
    callee.table.description = get_description(decision)
    parameters = decision.findall("encapsulatedLogic/formalParameter")
    indices = {get_name(element): index for index, element in enumerate(parameters)}

    def get_parameter_index(column: Column) -> int:
        return (
            len(indices) if column.formula else indices.get(column.label, len(indices))
        )

    callee.table.inputs.sort(key=get_parameter_index)
    library.callees[decision] = callee._replace(list_tables=tuple(list_tables))
    return warnings


def _translate_decision(
    library: Library, decision: Element, name: str, path: str = ""
) -> tuple[Callee, list[str]]:
    """Return the table `name` for `path` in the result of `decision`, and warnings."""
    scope = Scope(library, name, decision, _build_table)

    def translate_result() -> FeelValue:
        resolver = NameResolver(scope, library.model, decision)
        return resolver.translator.resolve_path(resolver.translate_result(), path)

    try:
        callee = _build_table(scope, translate_result)
    except RecursionError:
        raise UnsupportedError("its expressions are nested too deeply") from None
    return callee._replace(inputs=scope.columns.inputs), scope.warnings


def _build_table(scope: Scope, logic: Thunk) -> Callee:
    """Return the checked table for `logic`, with a null default if it has a gap."""
    callee = _translate_to_fixed_point(scope, logic)
    if scope.columns.untyped_inputs:
        label = scope.columns.untyped_inputs[0].label
        raise UnsupportedError(
            f"cannot infer the type of {quote_text(label)}; declare it in the model, "
            f"or pass --type {to_snake_case(label)}=string, or another type"
        )
    table = scope.attach_inputs(callee.table)
    allows_gaps = callee.returns_list or table.policy == HitPolicy.COLLECT_COUNT
    may_have_gap = not allows_gaps and not table.default
    if scope.outermost.columns.untyped_inputs:  # another pass follows, or an error
        table.has_gap = may_have_gap
        return callee
    # Under `first`, a gap is an error and an overlap is not.
    policy = HitPolicy.FIRST if table.rows and not allows_gaps else table.policy
    errors = scope.library.checker.find_errors(table, policy)
    if errors and may_have_gap:
        table.has_gap = True
        errors = scope.library.checker.find_errors(table, HitPolicy.FIRST)
    if errors:
        raise UnsupportedError(errors[0])
    return callee


def _translate_to_fixed_point(scope: Scope, logic: Thunk) -> Callee:
    """Translate `logic` until a pass changes nothing about the inputs and outputs."""
    while True:
        state_key = scope.get_state_key()
        scope.reset()
        try:
            callee = _translate_logic(scope, logic)
        except UnsupportedError:
            if scope.get_state_key() == state_key:
                raise
        else:
            if scope.get_state_key() == state_key:
                return callee


def _translate_logic(scope: Scope, logic: Thunk) -> Callee:
    result = logic()
    while isinstance(result, Record) and result.logic:
        result = result.logic()
    if isinstance(result, DeferredTable):
        return TableReader(scope, result).read_table()
    label = get_name(scope.owner) or scope.name
    if isinstance(result, ListValue):
        return formulas.build_list_table(scope, result, label)
    return formulas.build_formula_table(scope, result, label)
