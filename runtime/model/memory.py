"""Reading columns of any width by address, so that one compiled kernel serves all."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numba import extending, types
from numpy.typing import NDArray

# Compiled code often sees a flat array as a bare pointer, and its items as numbers.
type Array = NDArray[Any]
type Record = Any  # an item of a structured array


def get_address(array: Array) -> int:
    """Return `array`'s start address. The caller must keep the array alive."""
    return int(array.ctypes.data)


if TYPE_CHECKING:

    def load(number_type: type[np.generic], address: int) -> Any: ...

    def store(number_type: type[np.generic], address: int, value: Any) -> None: ...

    def as_pointers[Bundle](bundle: Bundle) -> Bundle: ...

    def to_int64(number: float) -> int: ...

else:
    # Numba compiles a routine again for each narrow or constant argument, unless widened.
    to_int64 = np.int64

    @extending.intrinsic
    def load(_, number_type, address):
        """Return the number at `address`, which need not be aligned."""

        def generate(context, builder, signature, arguments):
            pointer = context.get_value_type(signature.return_type).as_pointer()
            return builder.load(builder.inttoptr(arguments[1], pointer), align=1)

        return number_type.instance_type(number_type, types.intp), generate

    @extending.intrinsic
    def store(_, number_type, address, value):
        """Store `value` at `address`, which need not be aligned."""

        def generate(context, builder, signature, arguments):
            pointer = builder.inttoptr(arguments[1], arguments[2].type.as_pointer())
            builder.store(arguments[2], pointer, align=1)
            return context.get_dummy_value()

        return types.void(number_type, types.intp, number_type.instance_type), generate

    @extending.intrinsic
    def as_pointers(_, bundle):
        """Convert a named tuple of flat arrays to pointers, which are cheap to pass."""

        def generate(context, builder, signature, arguments):
            pointers = [
                context.make_array(number_type)(
                    context, builder, builder.extract_value(arguments[0], i)
                ).data
                for i, number_type in enumerate(bundle)
            ]
            return context.make_tuple(builder, signature.return_type, pointers)

        pointer_types = [types.CPointer(array.dtype) for array in bundle]
        return types.NamedTuple(pointer_types, bundle.instance_class)(bundle), generate
