"""What a spec's module defines for the application and for the specs that import it."""

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.linking import ImportedConstant
from treewright.compiler.backends.python.module import Module
from treewright.compiler.backends.python.spec_constants import parse_constant
from treewright.compiler.backends.python.values import ValuePrinter
from treewright.compiler.check.scope import Scope
from treewright.compiler.ir.identifiers import NameAllocator


def get_exported_constants(scope: Scope) -> dict[str, str]:
    """Return the module's name for each constant. A spec with a table exports none."""
    if scope.declarations:
        return {}
    names = NameAllocator(scope.types)
    return {
        name: names.allocate_name(name.upper())
        for name in scope.constants
        if name not in scope.imports
    }


def find_imported_constants(scope: Scope) -> dict[str, ImportedConstant]:
    """Return the constants that other specs' modules export, by their names in `scope`."""
    constants = {}
    for local_name, (origin, name) in scope.imports.items():
        if exported_name := get_exported_constants(origin).get(name):
            value = parse_constant(origin.constants[name])
            constants[local_name] = ImportedConstant(
                origin.module, exported_name, value
            )
    return constants


def emit_exports(scope: Scope, module: Module) -> None:
    """Define the named types and the exported constants, whose names `module` declares."""
    printer = ValuePrinter(module)
    for value_type in scope.types.values():
        printer.emit_annotation(value_type)
    declarations = [
        py.make_declaration(
            exported_name,
            module.add_import("typing", "Final"),
            printer.emit_constructor(parse_constant(scope.constants[name])),
        )
        for name, exported_name in get_exported_constants(scope).items()
    ]
    module.add_section(declarations)
    if not scope.declarations:
        module.contents = "types and constants"
