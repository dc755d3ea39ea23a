"""`treewright precompile`: fill the kernel cache, as when building a container."""

from typing import Annotated

import typer

from treewright.runtime.errors import TreewrightError


def run_command(
    functions: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FUNCTION]...",
            description="Such as label, measure, train or load_table. By default, all.",
        ),
    ] = None,
) -> None:
    """Compile the kernels for the usual dtypes now, so that later runs start at once."""
    from treewright.precompilation import PRECOMPILERS
    from treewright.runtime.jit.kernel_cache import uncached_kernels

    names = list(dict.fromkeys(functions or PRECOMPILERS))
    if unknown := [name for name in names if name not in PRECOMPILERS]:
        choices = ", ".join(sorted(PRECOMPILERS))
        raise typer.BadParameter(f"{unknown[0]} is not one of {choices}")
    for name in names:
        PRECOMPILERS[name](name)
        if uncached_kernels:
            raise TreewrightError(
                f"cannot save the kernels of {name}; set NUMBA_CACHE_DIR to a writable"
                " directory with free space"
            )
        print(f"compiled {name}", flush=True)
