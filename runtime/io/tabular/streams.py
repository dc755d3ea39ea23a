"""Opening of plain or compressed files as text."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO, cast

from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.file_formats import (
    reject_archive_format,
    reject_stream_format,
)
from treewright.runtime.io.tabular.options import Location

MAX_TEXT_LENGTH = 1 << 26  # characters in one line, or in a file that is read whole

_COMPRESSION_SUFFIX_PATTERN = re.compile(r"\.(gz|bz2|xz|zip|zst)$", re.IGNORECASE)
_UNDECODED_BYTE_PATTERN = re.compile("[\udc80-\udcff]")


def is_c45(path: Location) -> bool:
    return strip_compression_suffix(path).suffix.lower() in (".data", ".test", ".cases")


def is_workbook(path: Location) -> bool:
    return Path(path).suffix.lower() in (".xlsx", ".xlsm")


def strip_compression_suffix(path: Location) -> Path:
    """Remove a compression suffix: adult.data.gz becomes adult.data."""
    return Path(_COMPRESSION_SUFFIX_PATTERN.sub("", str(path)))


@contextmanager
def open_text(path: Location, encoding: str | None) -> Iterator[TextIO]:
    """Open `path` as a seekable stream with universal newlines, for `read_lines`."""
    encoding = encoding or "utf-8"
    try:
        with ExitStack() as stack:
            file = stack.enter_context(open(path, "rb"))
            if not file.seekable():  # a pipe; a column may have to be read twice
                import shutil
                import tempfile

                seekable_copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(file, seekable_copy)
                seekable_copy.seek(0)
                file = cast(io.BufferedReader, seekable_copy)
            stream = stack.enter_context(_open_decompressed(file, path))
            reject_stream_format(stream, path)
            try:
                # `_check_decoded` reports undecodable bytes, with their line number.
                text = io.TextIOWrapper(stream, encoding, "surrogateescape")
            except LookupError:
                raise DataError(f"{path}: unknown encoding {encoding!r}") from None
            yield stack.enter_context(text)
    except UnicodeError:
        raise DataError(f"{path}: the text is not {encoding}") from None
    except (OSError, EOFError) as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"{path}: cannot read: {cause}") from None


def _check_decoded(text: str, path: Location, first_line: int) -> str:
    """Return `text` without its byte-order mark. Raise DataError at undecoded bytes."""
    invalid_byte = None if text.isascii() else _UNDECODED_BYTE_PATTERN.search(text)
    if invalid_byte or (first_line == 1 and "\0" in text[:4]):
        line = first_line + (
            text.count("\n", 0, invalid_byte.start()) if invalid_byte else 0
        )
        raise DataError(
            f"{path}, line {line}: the text is not UTF-8, or not in the encoding given. "
            "Name its encoding with the encoding option, such as --encoding cp1252 or "
            "--encoding utf-16",
            suggested_options={"encoding": ("cp1252", "utf-16")},
        )
    return text.removeprefix("\ufeff")


def read_lines(
    stream: TextIO,
    character_count: int,
    line_count: int,
    path: Location,
    first_line: int,
) -> str:
    """Read `character_count` characters, and then `line_count` more lines.

    A non-empty result ends in a newline. `first_line` is the current line number, for
    error messages.
    """
    parts = [stream.read(character_count)]
    for _ in range(line_count):
        parts.append(stream.readline(MAX_TEXT_LENGTH))
        if len(parts[-1]) == MAX_TEXT_LENGTH:
            raise DataError(
                f"{path}: a line is over {MAX_TEXT_LENGTH:,} characters long"
            )
    text = _check_decoded("".join(parts), path, first_line)
    return text + "\n" if text and not text.endswith("\n") else text


def read_text(path: Location, encoding: str | None) -> str:
    with open_text(path, encoding) as stream:
        text = stream.read(MAX_TEXT_LENGTH)
    if len(text) == MAX_TEXT_LENGTH:
        raise DataError(f"{path}: the file is over {MAX_TEXT_LENGTH:,} characters long")
    return _check_decoded(text, path, 1)


@contextmanager
def _open_decompressed(file: io.BufferedReader, path: Location) -> Iterator[Any]:
    header = file.peek(10)
    error_types: tuple[type[Exception], ...] = (zlib.error, lzma.LZMAError)
    try:
        if header.startswith(b"\x1f\x8b"):
            yield gzip.open(file)
        elif header.startswith(b"BZh") and header[4:10] == b"1AY&SY":
            yield bz2.open(file)
        elif header.startswith(b"\xfd7zXZ"):
            yield lzma.open(file)
        elif header.startswith(b"\x28\xb5\x2f\xfd"):
            from compression import zstd

            error_types = (zstd.ZstdError,)
            yield zstd.open(file)
        elif header.startswith(b"PK\x03\x04"):
            import zipfile

            error_types += (zipfile.BadZipFile, RuntimeError)  # RuntimeError: encrypted
            archive = zipfile.ZipFile(file)
            reject_archive_format(archive, path)
            yield archive.open(_get_only_member(archive.namelist(), path))
        else:
            yield file
    except error_types as error:
        raise OSError(error) from None


def _get_only_member(names: list[str], path: Location) -> str:
    names = [
        name
        for name in names
        if not name.endswith("/") and not name.startswith("__MACOSX/")
    ]
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise DataError(f"{path}: a spreadsheet is read only as an .xlsx file")
    if len(names) != 1:
        raise DataError(f"{path}: the archive holds {len(names)} files; unpack one")
    return names[0]
