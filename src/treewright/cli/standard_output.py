"""Standard output that reports a failed write once, and never drops a partial one."""

import io
import sys
from collections.abc import Buffer
from typing import Any

from treewright.runtime.errors import TreewrightError


class _CheckedOutput(io.RawIOBase):
    """Discards data after a failure, so that the flush at exit does not fail again."""

    def __init__(self, raw: Any) -> None:
        self.raw, self.name, self.has_failed = raw, raw.name, False

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(self.raw.fileno())

    def isatty(self) -> bool:
        return bool(self.raw.isatty())

    def write(self, data: Buffer, /) -> int | None:
        if self.has_failed:
            return memoryview(data).nbytes
        try:
            byte_count: int | None = self.raw.write(data)
        except OSError as error:
            self.has_failed = True
            if isinstance(error, BrokenPipeError):
                raise
            message = f"standard output: cannot write: {error.strerror}"
            raise TreewrightError(message) from error
        return byte_count


def wrap_standard_output() -> None:
    """Replace `sys.stdout` with a checked stream.

    It is always buffered: under PYTHONUNBUFFERED, Python ignores a partial write.
    """
    if isinstance(original := sys.stdout, io.TextIOWrapper):
        raw = getattr(original.buffer, "raw", original.buffer)
        sys.stdout = io.TextIOWrapper(
            io.BufferedWriter(_CheckedOutput(raw)),
            original.encoding,
            line_buffering=original.line_buffering or original.write_through,
        )
