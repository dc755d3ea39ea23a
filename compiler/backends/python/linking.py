"""How a generated module refers to other specs. Importing this needs no LibCST."""

from enum import Enum, auto
from typing import NamedTuple

from treewright.compiler.ir.identifiers import make_identifier
from treewright.compiler.ir.types import Scalar

TRACE_SUFFIX = "_trace"


class ModuleMode(Enum):
    FILE = auto()  # what `compile` writes: it imports from the other specs' modules
    # To run in memory. It defines all that it calls, so nothing is imported by name. It
    # awaits nothing, and takes a record as the IR has it: as a tuple of its fields.
    MEMORY = auto()
    TRACED_MEMORY = auto()  # the same, as if every table had `trace`


class ImportedConstant(NamedTuple):
    module: str
    name: str  # in that module
    value: Scalar


def make_flat_name(qualified_name: str) -> str:
    """Return the identifier of a table in a module that also holds the imported ones.

    A middle dot is valid in an identifier, and keeps `tax.rates` apart from `tax_rates`.
    """
    return make_identifier(qualified_name.replace(".", "\N{MIDDLE DOT}"))
