"""Array operations for kernels, which cannot use NumPy's without its runtime."""

from typing import Any

from numpy.typing import NDArray

from treewright.runtime.jit.decorators import routine
from treewright.runtime.jit.instructions import get_unchecked_view


@routine
def fill_array(array: NDArray[Any], value: Any) -> None:
    for index in range(len(array)):
        get_unchecked_view(array)[index] = value
