"""Progress messages, which the library logs and the command line displays."""

import logging

log = logging.getLogger("treewright")


def log_progress(message: str) -> None:
    """Log the current step, such as "growing the tree", at INFO level."""
    log.info(message)
