"""`treewright lsp`: run the language server."""

import sys
from importlib.util import find_spec

from treewright.runtime.errors import TreewrightError


def run_command() -> None:
    """Run the language server for editors, on standard input and output."""
    if find_spec("pygls") is None:
        raise TreewrightError(
            "the language server needs an extra: pip install 'treewright[lsp]'"
        )
    from treewright.lsp.server import create_server

    # pygls closes its stream on `exit`, and `main` still flushes `sys.stdout`.
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        create_server().start_io(stdout=output)
