"""The `treewright` command: its subcommands, and how failures become exit statuses."""

import _thread
import gc
import io
import sys
from importlib import import_module
from typing import Annotated

import typer

from treewright.cli.standard_output import wrap_standard_output
from treewright.cli.status import show_progress
from treewright.runtime.errors import TreewrightError

COMMANDS = {
    "compile": "compile",
    "fmt": "fmt",
    "report": "report",
    "run": "run",
    "import": "import_table",
    "sql": "sql",
    "label": "label",
    "profile": "profile",
    "train": "train",
    "predict": "predict",
    "precompile": "precompile",
    "lsp": "lsp",
}


def start() -> None:
    """Run the command line of this process."""
    # Importing and compiling make many objects and almost no garbage.
    gc.set_threshold(200_000)
    sys.unraisablehook = _repeat_lost_interrupt
    wrap_standard_output()
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # skip the final garbage collection at exit


def _repeat_lost_interrupt(unraisable: sys.UnraisableHookArgs) -> None:
    """Raise again a KeyboardInterrupt that Python ignored in a callback, as in Numba."""
    if unraisable.exc_type is KeyboardInterrupt:
        # Thread.start() would wait, and the new interrupt would be lost in here.
        _thread.start_new_thread(_thread.interrupt_main, ())
    else:
        sys.__unraisablehook__(unraisable)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print("treewright", version("treewright"))
        raise typer.Exit


def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_show_version, description="Show the version."
        ),
    ] = False,
) -> None:
    pass


def main(arguments: list[str]) -> None:
    """Exit with status 0 on success, 1 for invalid input and 2 for a usage error."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # users' text may be in any script
        sys.stdout.reconfigure(errors="backslashreplace")
    app = typer.Typer(
        callback=_declare_global_options,
        description="Compile decisions into Python that people read, type-check and check in.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        app.command(name)(import_module(f"treewright.cli.{COMMANDS[name]}").run_command)
    try:
        with show_progress():
            try:
                app(arguments, prog_name="treewright")
            finally:
                print(end="", flush=True)  # at exit, a failure would be a traceback
    except BrokenPipeError:
        sys.exit(1)
    except MemoryError:
        print("treewright: there is not enough memory for this input", file=sys.stderr)
        sys.exit(1)
    except TreewrightError as error:
        print(error, file=sys.stderr)
        sys.exit(1)
    except OSError as error:
        location = error.filename or "treewright"
        print(f"{location}: {error.strerror or error}", file=sys.stderr)
        sys.exit(1)
