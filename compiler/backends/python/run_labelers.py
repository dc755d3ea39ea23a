"""A `method bitwise` labeler: word logic that marks where runs must join."""

from string import ascii_uppercase

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.cst_builders import Line, Parameter
from treewright.compiler.backends.python.masks import KernelEmitter
from treewright.compiler.backends.python.module import Module
from treewright.compiler.backends.python.text import wrap_paragraph
from treewright.compiler.lower.run_labelers import RunLabelerPlan
from treewright.compiler.masks.geometry import format_direction
from treewright.compiler.masks.logic.covers import compute_cover
from treewright.compiler.masks.logic.gates import count_gates, make_input, sort_gates

_LINKS_DOCSTRING = (
    "Mark the columns in which a run must join a run of an earlier band: one join for "
    "each group of them that it touches and is not yet connected to."
)


def emit_run_labeler(plan: RunLabelerPlan, module: Module) -> None:
    labeler, table = plan.labeler, plan.table
    kernels = KernelEmitter(plan, module, [read.name for read in table.reads])
    engine = module.allocate_export(kernels.name.upper())

    size_text = f"Size: {count_gates(*plan.joins)} logic operations for each 64 columns of a band."
    background = Parameter(
        "background", py.make_optional_type(py.make_name("float")), py.make_literal(0)
    )
    kernels.add_labeler_function(
        labeler, engine, size_text, *([background] if labeler.values else [])
    )

    body: list[Line] = [py.make_docstring(_LINKS_DOCSTRING, _format_join_table(plan))]
    axis_count = labeler.dimensions
    required_gates = set(sort_gates(plan.joins))
    reads = (read for read in table.reads if make_input(read.name) in required_gates)
    body += [
        kernels.emit_pixel_read(name, offset[-axis_count:], reader)
        for name, reader, offset in reads
    ]
    gates = kernels.create_gate_emitter()
    conditions = [gate for gate in table.conditions if gate in required_gates]
    for group in conditions, plan.joins:
        assignments, join_masks = gates.emit_roots(group)
        body += [py.BLANK, *assignments] if assignments else []
    body.append(py.make_return(py.make_tuple(*join_masks, bare=True)))
    links = kernels.add_word_function(f"_{kernels.name}_links", "Pixels", body)
    options = {"by_value": True} if labeler.values else {"band_rows": table.band_rows}
    constructor = py.make_call(
        kernels.import_name("RunLabeler"),
        links,
        offsets=py.make_list(map(py.make_literal_tuple, table.offsets)),
        connectivity=py.make_literal(labeler.connectivity),
        **{key: py.make_literal(value) for key, value in options.items()},
    )
    module.add_definitions(py.make_assignment(engine, constructor))


def _format_join_table(plan: RunLabelerPlan) -> str:
    """Return the chosen joins: a key to the conditions, then a row for each case."""
    conditions = plan.table.conditions
    letters = ascii_uppercase[: len(conditions)]
    pairs = zip(letters, conditions, strict=True)
    key = ", ".join(f"{letter}={gate.name}" for letter, gate in pairs)
    rows = [f"| {' '.join(letters)} | join"]
    for offset, cases in zip(plan.table.offsets, plan.cases, strict=True):
        for product in sorted(map(sorted, compute_cover(*cases, len(conditions)))):
            cells = {literal // 2: "10"[literal % 2] for literal in product}
            row = " ".join(cells.get(index, "-") for index in range(len(conditions)))
            rows.append(f"| {row} | {format_direction(offset, '-')}")
    return "\n".join([wrap_paragraph(key), "", *rows])
