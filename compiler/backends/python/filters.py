"""A filter: for each pass, a function that gives the new value of 64 pixels."""

from collections.abc import Iterator

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.cst_builders import Line, Parameter
from treewright.compiler.backends.python.masks import KernelEmitter
from treewright.compiler.backends.python.module import Module
from treewright.compiler.backends.python.text import wrap_paragraph
from treewright.compiler.lower.filters import FilterPlan, PassPlan
from treewright.compiler.masks.circuits import Circuit
from treewright.compiler.masks.logic.gates import Gate, count_gates, sort_gates
from treewright.compiler.syntax import nodes as syntax

_PIXEL_READ_COMMENT = "Each pixel at 64 places at once, by its offset from the center."
_MINIMISED_COMMENT = (
    "The same result on every pattern, in {} operations rather than {}."
)


def emit_filter(plan: FilterPlan, module: Module) -> None:
    kernels = KernelEmitter(plan, module, plan.mask.pixels)
    engine = kernels.allocate_engine_name()
    _add_public_function(plan, kernels, engine)
    reader = None if plan.word_logic else kernels.add_mask_reader(plan.mask)
    passes = []
    for filter_pass in plan.passes:
        declaration, stem = filter_pass.checked.declaration, kernels.name
        stem += "" if declaration is plan.declaration else f"_{declaration.name.text}"
        body = list(_iter_source_comments(plan, filter_pass))
        if reader:
            tree = kernels.add_tree(
                stem,
                filter_pass.tree,
                lambda value: py.make_return(py.make_literal(value)),
                "int",
                body,
            )
            words = py.make_call(reader, py.make_name("window"))
            each_pixel = kernels.import_name("each_pixel")
            body = [py.make_return(py.make_call(each_pixel, tree, words))]
        elif filter_pass.logic:
            body += [
                py.BLANK,
                *_emit_logic(
                    plan, filter_pass.checked.circuit, filter_pass.logic, kernels
                ),
            ]
        function = kernels.add_word_function(f"_{stem}_word", "Word", body)
        passes.append(
            py.make_tuple(function, py.make_literal(filter_pass.checked.border))
        )
    constructor = py.make_call(
        kernels.import_name("Filter"),
        py.make_list(passes),
        reach=py.make_literal_tuple(plan.mask.radius),
    )
    module.add_definitions(py.make_assignment(engine, constructor))


def _add_public_function(plan: FilterPlan, kernels: KernelEmitter, engine: str) -> None:
    description = (
        "Returns a new bool array; the image's non-zero pixels are its foreground."
    )
    max_rounds = Parameter(
        "max_rounds", py.make_optional_type(py.make_name("int")), py.NONE
    )
    description += " With `batch`, the first axis holds separate images."
    if plan.repeats:
        description += " Repeats until nothing changes, or `max_rounds` times at most."
    size_text = plan.format_tree_size()
    if gate_counts := [
        count_gates(filter_pass.logic)
        for filter_pass in plan.passes
        if filter_pass.logic
    ]:
        counts = " + ".join(map(str, gate_counts))
        size_text = f"Size: {counts} logic operations for every 64 pixels."
    add_import = kernels.module.add_import
    bool_dtype = py.make_attribute(add_import("numpy", alias="np"), "bool_")
    kernels.add_public_function(
        [wrap_paragraph(description), wrap_paragraph(size_text)],
        py.make_subscript(add_import("numpy.typing", "NDArray"), bool_dtype),
        py.make_attribute(py.make_name(engine), "repeat" if plan.repeats else "apply"),
        *([max_rounds] if plan.repeats else []),
        Parameter("batch", py.make_name("bool"), py.make_literal(False)),
    )


def _iter_source_comments(plan: FilterPlan, filter_pass: PassPlan) -> Iterator[Line]:
    """Yield the source of a pass, and the `let` lines that it uses, as comments."""
    declaration = filter_pass.checked.declaration
    lines = declaration.body
    if declaration is not plan.declaration:
        if declaration.docstring:
            yield py.make_docstring(declaration.docstring)
        shared_lets = (
            line for line in plan.declaration.body if isinstance(line, syntax.Let)
        )
        lines = (*shared_lets, *lines)
    yield from map(py.make_comment, plan.mask.format_drawing())
    used_spans = {let.span for let in filter_pass.checked.circuit.lets}
    for line in lines:
        match line:
            case syntax.Let(name) if name.span not in used_spans:
                pass
            case syntax.Let() | syntax.Row() | syntax.Setting("policy" | "default"):
                first, *continued = plan.source.get_excerpt(line.span).split("\n")
                yield py.make_comment(first)
                yield from (py.make_comment(text, indent=4) for text in continued)


def _emit_logic(
    plan: FilterPlan, circuit: Circuit, root: Gate, kernels: KernelEmitter
) -> list[Line]:
    gates = kernels.create_gate_emitter()
    gates.preferred_names = {
        bit: f"{variable.name}_{1 << bit_index}s"
        for variable, value in reversed(circuit.values.items())
        if value.low == 0 and value.high > 1
        for bit_index, bit in enumerate(value.bits)
    }
    lets = (bit for value in circuit.values.values() for bit in value.bits)
    assignments, result = gates.emit_root(root, [*lets, *circuit.matches])
    input_names = {gate.name for gate in sort_gates([root]) if gate.kind == "input"}
    lines: list[Line] = [
        kernels.emit_pixel_read(p, offset)
        for p, offset in plan.mask.pixels.items()
        if p in input_names
    ]
    if lines:
        lines = [py.make_comment(_PIXEL_READ_COMMENT), *lines, py.BLANK]
    if root is not circuit.sets:
        lines.append(
            py.make_comment(
                _MINIMISED_COMMENT.format(*map(count_gates, (root, circuit.sets)))
            )
        )
    return [*lines, *assignments, py.make_return(result)]
