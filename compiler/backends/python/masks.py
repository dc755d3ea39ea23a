"""What labelers and filters share: reading a mask's words, and testing them."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.cst_builders import (
    Expr,
    Line,
    Parameter,
    Statement,
)
from treewright.compiler.backends.python.gates import GateEmitter, make_local_name
from treewright.compiler.backends.python.if_trees import (
    BranchTest,
    IfTreeEmitter,
    OutlinedFunction,
    OutliningLimits,
    SourceRange,
)
from treewright.compiler.backends.python.module import Module
from treewright.compiler.backends.python.text import wrap_paragraph
from treewright.compiler.check.labelers import Labeler
from treewright.compiler.ir.identifiers import NameAllocator, make_identifier
from treewright.compiler.ir.nodes import Condition, Expression, Operation
from treewright.compiler.ir.tree import Branch, Node
from treewright.compiler.lower.masks import MaskPlan
from treewright.compiler.masks.geometry import Mask, Offset

# Numba's time grows faster than a function's length, so longer trees are split.
_LIMITS = OutliningLimits(max_tests=160, min_shared_tests=12)
_PARAMETERS = ("window", "pixels", "bit", "_")
_KERNEL_NAMES = ("ALL", "NONE", "actions", "add_bits", "continues", "equal", "shifted")


class KernelEmitter:
    """Emits one declaration's functions, with a local for each of its `pixels`."""

    def __init__(self, plan: MaskPlan, module: Module, pixels: Iterable[str]) -> None:
        self.plan, self.module, self.name = plan, module, make_identifier(plan.name)
        self.import_name = partial(module.add_import, "treewright.runtime.kernels")
        name_allocator = NameAllocator(module.names.taken)
        for name in _KERNEL_NAMES:  # under the name that it would get
            name_allocator.allocate_name(name)
        self._names = NameAllocator([*name_allocator.taken, *_PARAMETERS])
        self.locals = {
            name: self._names.allocate_name(make_local_name(name)) for name in pixels
        }

    def create_gate_emitter(self) -> GateEmitter:
        """Return an emitter with fresh local names, for one function."""
        return GateEmitter(
            NameAllocator(self._names.taken), self.locals, self.import_name
        )

    def add_public_function(
        self,
        description: Sequence[str],
        returns: Expr,
        method: Expr,
        *extra_parameters: Parameter,
    ) -> None:
        """Add the declaration's public function, which forwards its arguments to `method`."""
        image = Parameter("image", self.module.add_import("numpy.typing", "ArrayLike"))
        workers = Parameter(
            "workers", py.make_optional_type(py.make_name("int")), py.NONE
        )
        call = py.make_forwarding_call(method, (image, workers, *extra_parameters))
        body = [
            py.make_docstring(self.plan.declaration.docstring, *description),
            py.make_return(call),
        ]
        function = py.make_function(
            self.name, [image], returns, body, keywords=[*extra_parameters, workers]
        )
        self.module.add_definitions(function, declaration_name=self.plan.name)

    def add_labeler_function(
        self,
        labeler: Labeler,
        engine: str,
        size_text: str,
        *extra_parameters: Parameter,
    ) -> None:
        """Add the public function of a labeler of either method."""
        pixels = "equal" if labeler.values else "non-zero"
        description = wrap_paragraph(
            f"Returns the labels of a {labeler.dimensions}D image's {labeler.connectivity}"
            f"-connected {pixels} pixels, in raster order, and their count."
        )
        returns = py.make_generic_type(
            "tuple", self.import_name("Labels"), py.make_name("int")
        )
        label = py.make_attribute(py.make_name(engine), "label")
        self.add_public_function(
            [description, wrap_paragraph(size_text)], returns, label, *extra_parameters
        )

    def allocate_engine_name(self) -> str:
        """Allocate the name of the private constant that runs the declaration."""
        return self.module.names.allocate_name(f"_{self.name.upper()}")

    def add_word_function(
        self, requested_name: str, returns: str, body: Iterable[Line]
    ) -> Expr:
        """Add an inline function of the window around 64 pixels, and return its name."""
        name = self.module.names.allocate_name(requested_name)
        window = Parameter("window", self.import_name("Window"))
        function = py.make_function(
            name,
            [window],
            self.import_name(returns),
            body,
            decorator=self.import_name("inline"),
        )
        self.module.add_definitions(function, declaration_name=self.plan.name)
        return py.make_name(name)

    def emit_pixel_read(
        self, pixel: str, offset: Offset, reader: str = "shifted"
    ) -> Statement:
        word = py.make_call(
            self.import_name(reader),
            py.make_name("window"),
            py.make_literal_tuple(offset),
        )
        return py.make_assignment(self.locals[pixel], word)

    def add_mask_reader(self, mask: Mask) -> Expr:
        """Add the function that loads a word for each pixel of `mask`."""
        words = py.make_tuple(*map(py.make_name, self.locals.values()), bare=True)
        body = [
            py.make_docstring(
                "The mask, laid at 64 places at once.", "\n".join(mask.format_drawing())
            ),
            *(
                self.emit_pixel_read(pixel, offset)
                for pixel, offset in mask.pixels.items()
            ),
            py.make_return(words),
        ]
        return self.add_word_function(f"_{self.name}_mask", "Pixels", body)

    def add_tree(
        self,
        stem: str,
        tree: Node[int, int],
        emit_leaf: Callable[[int], Statement],
        returns: str,
        preamble: Sequence[Line],
    ) -> Expr:
        """Add the nested ifs that decide the pixel at `bit`, and return their name."""
        parameters = [
            Parameter("pixels", self.import_name("Pixels")),
            Parameter("bit", self.import_name("Word")),
        ]
        tested_pixels: set[str] = set()  # by the current function

        def emit_condition(condition: Expression) -> Expr:
            if isinstance(condition, Operation):
                return py.make_bool_op(
                    condition.operator, list(map(emit_condition, condition.operands))
                )
            assert isinstance(condition, Condition)
            tested_pixels.add(pixel := self.locals[condition.subject.variable.name])
            is_set = py.make_binary_op(py.make_name(pixel), "&", py.make_name("bit"))
            return is_set if 1 in condition.values else py.make_unary_op("not", is_set)

        def define_function(
            name: str, leading_lines: Sequence[Line], body: list[Statement]
        ) -> Statement:
            targets = (
                py.make_name(n if n in tested_pixels else "_")
                for n in self.locals.values()
            )
            unpacking = py.make_assignment(
                py.make_tuple(*targets, bare=True), py.make_name("pixels")
            )
            lines = [*leading_lines, *([unpacking] if tested_pixels else []), *body]
            tested_pixels.clear()
            return py.make_function(
                name,
                parameters,
                py.make_name(returns),
                lines,
                decorator=self.import_name("inline"),
            )

        def outline_branch(_: Branch[int, int]) -> OutlinedFunction:
            name = self.module.names.allocate_name(f"_{stem}_branch")
            return OutlinedFunction(
                py.make_forwarding_call(name, parameters),
                partial(define_function, name, ()),
            )

        root = self.module.names.allocate_name(f"_{stem}_tree")
        if_tree = IfTreeEmitter(
            tree,
            lambda pixel: BranchTest(self.plan.get_branch_conditions(pixel)),
            lambda action: [emit_leaf(action)],
            emit_condition,
            outline_branch,
            _LIMITS,
        )
        self.module.add_definitions(
            define_function(root, preamble, if_tree.body),
            *if_tree.emit_outlined_functions(),
            declaration_name=self.plan.name,
        )
        if tree is self.plan.tree:
            self.module.source_ranges[self.plan.name] = if_tree.source_range
        else:  # one of several passes
            passes = self.module.source_ranges.setdefault(self.plan.name, SourceRange())
            passes.children[tree] = if_tree.source_range
        return py.make_name(root)
