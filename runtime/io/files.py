"""Atomic file writes: a failure leaves the existing file intact."""

import io
import os
import shutil
from collections.abc import Buffer, Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from treewright.runtime.errors import TreewrightError

# Writes the content of a file to a seekable stream that has no file descriptor.
type Writer = Callable[[BinaryIO], object]


class _CheckedFile(io.FileIO):
    """Records the first write error, which a library may discard or wrap."""

    write_error: OSError | None = None

    def fileno(self) -> int:
        # Given a descriptor, libraries bypass write(); NumPy then ignores a failed flush.
        raise io.UnsupportedOperation("fileno")

    def write(self, data: Buffer, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self.write_error = self.write_error or error
            raise

    def write_and_sync(self, write: Writer) -> None:
        stream = io.BufferedWriter(self)
        try:
            write(stream)
            stream.flush()
        finally:
            if self.write_error:
                raise self.write_error
        os.fsync(super().fileno())
        stream.close()


@contextmanager
def translate_write_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    """Raise an `OSError` from the block as a one-line error that names `path`."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise TreewrightError(f"{path}: cannot write: {cause}") from error


@contextmanager
def stage_file(path: str | os.PathLike[str], write: Writer) -> Iterator[None]:
    """Write a temporary file on entry, and rename it to `path` if the block succeeds.

    Files that are staged on one `ExitStack` are all on disk before the first rename.
    """
    target = _resolve_path(path)
    if os.path.exists(target) and not target.is_file():
        raise TreewrightError(f"{path}: cannot write: it is not a regular file")
    temporary_path = target.with_name(f".draft-{os.urandom(6).hex()}")
    try:
        with (
            translate_write_errors(path),
            _CheckedFile(str(temporary_path), "x") as file,
        ):
            if target.exists():
                shutil.copymode(target, temporary_path)
            file.write_and_sync(write)
        yield
        with translate_write_errors(path):
            temporary_path.replace(target)
    finally:
        with suppress(OSError):  # it was renamed, or never created
            temporary_path.unlink()


def write_file(path: str | os.PathLike[str], write: Writer) -> None:
    """Replace `path` atomically with the bytes that `write` produces."""
    with stage_file(path, write):
        pass


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write UTF-8 text atomically, with the same bytes on every system."""
    write_file(path, lambda stream: stream.write(text.encode()))


def reject_path_conflicts(
    inputs: Iterable[Path | None], outputs: Iterable[Path | None]
) -> None:
    """Raise if an output would overwrite, contain or be inside another of the paths."""
    # Each value is a resolved path and its role, for the error message.
    files_by_key: dict[Hashable, tuple[Path, str]] = {}  # by path and by identity
    files_by_ancestor: dict[Path, tuple[Path, str]] = {}

    def register_file(path: Path, role: str) -> None:
        entry = path, role
        files_by_key[path] = files_by_key[_get_file_identity(path)] = entry
        files_by_ancestor.update(dict.fromkeys(path.parents, entry))

    for path in filter(None, inputs):
        register_file(_resolve_path(path), "an input")
    for path in filter(None, outputs):
        real_path = _resolve_path(path)
        if conflict := files_by_key.get(_get_file_identity(real_path)):
            raise TreewrightError(
                f"{path}: this file is {conflict[1]}; choose another name"
            )
        nested_files = [
            files_by_ancestor.get(real_path),
            *map(files_by_key.get, real_path.parents),
        ]
        if conflict := next(filter(None, nested_files), None):
            raise TreewrightError(
                f"{path}: one of this and {conflict[0]}, which is {conflict[1]},"
                " lies inside the other; choose another name"
            )
        register_file(real_path, "already an output")


def _resolve_path(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(path))  # unlike resolve(), it tolerates symlink loops


def _get_file_identity(path: Path) -> Hashable:
    """Return a key that is equal for all names of a file, or `path` if it is absent.

    Two names can be one file through a hard link or a case-insensitive file system.
    """
    try:
        status = path.stat()
    except OSError:
        return path
    return status.st_dev, status.st_ino
