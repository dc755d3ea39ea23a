"""What the plans of labelers and filters share: a mask, and maybe its profile."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from treewright.compiler.check.scope import Scope
from treewright.compiler.ir.intervals import IntervalSet
from treewright.compiler.ir.nodes import Expression, make_membership_test
from treewright.compiler.ir.tree import Node, fold, measure_tree
from treewright.compiler.lower.plan import Plan
from treewright.compiler.masks.geometry import Mask
from treewright.compiler.masks.profiles import ProfileError, read_weights
from treewright.compiler.syntax.nodes import Declaration, Value

MAX_PROFILE_BYTES = 1 << 26
MAX_TREE_TESTS = 2000  # Numba would need minutes for more


@dataclass(frozen=True, kw_only=True, eq=False)
class MaskPlan(Plan[int, int]):
    """Test i reads the value of the i-th variable: a pixel, or else the pass."""

    mask: Mask | None

    def get_branch_conditions(self, test: int) -> Sequence[Expression]:
        variable = self.variables[test]
        values = range(len(variable.type.choices) or 2)
        return [
            make_membership_test(variable.reference, IntervalSet.from_ordinals([value]))
            for value in values
        ]


def load_profile_weights(
    path: Value | None, mask: Mask, scope: Scope
) -> list[int] | None:
    """Return each pattern's count; None if there is no profile, or after an error."""
    if path is None:
        return None
    file = scope.directory / path.text
    try:
        if not file.is_file():
            raise ProfileError("there is no such file")
        if file.stat().st_size > MAX_PROFILE_BYTES:
            raise ProfileError(f"it is larger than {MAX_PROFILE_BYTES >> 20} MiB")
        return read_weights(file.read_bytes(), mask)
    except (ProfileError, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        hint = "make it with `treewright profile SPEC IMAGE... -o FILE`"
        scope.diagnostics.add_error(
            path.span, f"cannot use this profile: {cause}", hint
        )
        return None


def check_tree_size(
    tree: Node[int, int], declaration: Declaration, scope: Scope
) -> None:
    """Report a tree that is too large to be written as ifs."""
    if (tests := measure_tree(tree).tests) > MAX_TREE_TESTS:
        message = f"this tree has {tests:,} tests, and the limit is {MAX_TREE_TESTS:,}"
        scope.diagnostics.add_error(declaration.span, message, "use `method bitwise`")


def evaluate_bitwise(
    tree: Node[int, int], columns: Sequence[Any], get_leaf_bits: Callable[[int], Any]
) -> Any:
    """Evaluate `tree` on many cases at once. Test i reads the bits `columns[i]`."""

    def select_bits(index: int, children: Sequence[Any]) -> Any:
        return children[0] ^ columns[index] & (children[0] ^ children[1])

    return fold(tree, get_leaf_bits, select_bits)
