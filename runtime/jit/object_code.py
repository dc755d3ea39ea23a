"""A compiled kernel as picklable data, which loads with less work than Numba's form.

Numba's loader parses each kernel's LLVM bitcode, starts its runtime (NRT) and imports
every module that was compiled into the kernel. Calling a kernel needs none of these.

This module uses private parts of Numba, so pyproject.toml bounds Numba's version.
Measured gain: with Numba's form, the README's image example runs 1.7 times as long.
"""

from typing import Any, NamedTuple, cast

from numba.core import compiler
from numba.core.runtime import nrt

from treewright.runtime.jit.linking import KernelLibrary, MachineCode


class ObjectCode(NamedTuple):
    machine_code: list[MachineCode]
    descriptor: Any
    signature: Any
    environments: list[Any]  # the kernel's own, then its callees' that hold constants


def save_object_code(compiled: Any) -> ObjectCode:
    """Return the picklable form of Numba's `CompileResult`."""
    descriptor = compiled.fndesc
    descriptor.typemap = descriptor.calltypes = None  # needed only to compile
    referenced = compiled._find_referenced_environments()
    return ObjectCode(
        compiled.library.machine_code,
        descriptor,
        compiled.signature,
        [compiled.environment, *(callee for callee in referenced if callee.consts)],
    )


def load_object_code(code: ObjectCode, context: Any) -> Any:
    """Load `code` into this process, and return its `CompileResult`."""
    target = context.codegen()
    for part in code.machine_code:
        if part.uses_runtime:
            cast(Any, nrt).rtsys.initialize(context)
        is_loaded = target._engine._defined_symbols.issuperset(part.defined_symbols)
        # A reloaded module's kernel can have the symbols of an earlier version.
        if not is_loaded or part is code.machine_code[-1]:
            library = KernelLibrary(target, code.descriptor.qualname)
            library.load_machine_code(part)
    library.machine_code = code.machine_code
    for environment in code.environments[1:]:
        target.set_env(environment.env_name, environment)
    environment = code.environments[0]
    return cast(Any, compiler).compile_result(
        target_context=context,
        typing_context=context.typing_context,
        library=library,
        environment=environment,
        entry_point=context.get_executable(library, code.descriptor, environment),
        fndesc=code.descriptor,
        signature=code.signature,
        objectmode=False,
        lifted=(),
    )
