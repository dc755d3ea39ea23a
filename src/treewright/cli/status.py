"""Progress on standard error, shown only for steps that keep the user waiting."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from treewright.runtime.io.progress import log

PROGRESS_DELAY_SECONDS = 1.0


class _DelayedProgressHandler(logging.Handler):
    """Prints warnings at once, and a step if nothing has replaced it in a second."""

    timer: threading.Timer | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            _print_status(record.getMessage())
            return
        self.flush()
        step = f"{record.getMessage()} ..."
        self.timer = threading.Timer(PROGRESS_DELAY_SECONDS, _print_status, [step])
        self.timer.start()

    def flush(self) -> None:
        if self.timer is not None:
            self.timer.cancel()


def _print_status(message: str) -> None:
    print(message, file=sys.stderr)


@contextmanager
def show_progress() -> Iterator[None]:
    handler = _DelayedProgressHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        handler.flush()
        log.removeHandler(handler)
