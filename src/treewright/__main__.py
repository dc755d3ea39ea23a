"""`python -m treewright`."""

from treewright.cli.main import start

start()
