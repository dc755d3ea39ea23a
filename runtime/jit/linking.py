"""Code libraries that skip redundant LLVM work.

Numba optimises each function three times, together with all its callees, and emits
machine code for it. Here it is optimised once. A routine has no machine code of its own,
because each kernel links a copy; and a kernel calls another kernel without a copy.

These classes override private Numba methods, so pyproject.toml bounds Numba's version.
Measured gain: without them, the README's image example compiles 1.3 times as long.
"""

from types import SimpleNamespace
from typing import Any, NamedTuple

from llvmlite import binding
from numba.core import codegen

_JITCodeLibrary: Any = codegen.JITCodeLibrary
_llvm: Any = binding


class MachineCode(NamedTuple):
    content: bytes
    defined_symbols: tuple[str, ...]
    uses_runtime: bool


class KernelLibrary(_JITCodeLibrary):  # type: ignore[misc]
    """`machine_code` is that of the kernels that it calls, and last its own."""

    is_loaded = True  # so a caller needs no copy of it

    def __init__(self, target: Any, name: str) -> None:
        super().__init__(target, name)
        self.enable_object_caching()
        self.machine_code: list[MachineCode] = []

    def load_machine_code(self, code: MachineCode) -> None:
        self._set_compiled_object(code.content)
        super()._finalize_final_module()
        self._codegen._engine._defined_symbols.update(code.defined_symbols)

    def add_linking_library(self, library: Any) -> None:
        library._ensure_finalized()
        callee_code = getattr(library, "machine_code", [])
        self.machine_code = list(dict.fromkeys(self.machine_code + callee_code))
        if not getattr(library, "is_loaded", False):
            super().add_linking_library(library)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        manager, builder = self._codegen._module_pass_manager()
        manager.run(self._final_module, builder)

    def _verify_declare_only_symbols(self) -> None:
        """Allow undefined symbols, which are the kernels that this one calls."""

    def _finalize_final_module(self) -> None:
        super()._finalize_final_module()
        module = self._final_module
        symbols = [*module.functions, *module.global_variables]
        self.machine_code.append(
            MachineCode(
                self._get_compiled_object(),
                tuple(symbol.name for symbol in symbols if not symbol.is_declaration),
                any(symbol.name.lower().startswith("nrt_") for symbol in symbols),
            )
        )


class RoutineLibrary(KernelLibrary):
    """LLVM code that is linked into its callers, and never loaded by itself."""

    is_loaded = False
    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _finalize_final_module(self) -> None:
        self._finalized = True


class FragmentLibrary(RoutineLibrary):
    def _optimize_final_module(self) -> None:
        pass


class NoInlineLibrary(FragmentLibrary):
    def _optimize_functions(self, module: Any) -> None:
        super()._optimize_functions(module)
        for function in module.functions:
            if not function.is_declaration:
                function.add_function_attribute("noinline")


class NoUnrollLibrary(KernelLibrary):
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == _llvm.Linkage.linkonce_odr:
                # LLVM inlines an internal function that has one caller, and changes the
                # calling convention of the rest. Rename them, so that other kernels
                # cannot link to them.
                function.linkage, function.name = "internal", f"own.{function.name}"
        tuning = _llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_unrolling = tuning.loop_interleaving = False
        builder = _llvm.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)
