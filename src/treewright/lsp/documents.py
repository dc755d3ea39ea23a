"""The specs that one request reads: the editor's open buffers, and else the files."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, override

from treewright.compiler.check.imports import get_import_path
from treewright.compiler.pipeline import read_spec
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Diagnostics, Source, Span
from treewright.compiler.syntax.parser import parse
from treewright.runtime.errors import TreewrightError


class Document(NamedTuple):
    path: Path
    text: str
    statements: list[syntax.TopLevel]  # without the lines that have syntax errors


class _DiscardedDiagnostics(Diagnostics):
    @override
    def add_error(self, span: Span, message: str, hint: str | None = None) -> None:
        pass


def parse_document(text: str, path: Path) -> Document:
    return Document(path, text, parse(_DiscardedDiagnostics(Source(text, ""))))


class Snapshot:
    """Reads imported specs. `buffers` has the text of each open one, by resolved path."""

    def __init__(self, buffers: Mapping[Path, str]) -> None:
        self._buffers = buffers
        self._documents: dict[Path, Document] = {}
        self.requested_paths: set[Path] = set()  # resolved; some may not exist

    def read_spec(self, path: Path) -> str:
        self.requested_paths.add(path.resolve())
        text = self._buffers.get(path.resolve())
        return read_spec(path) if text is None else text

    def load_import(self, module: syntax.Value, importer: Document) -> Document | None:
        """Return the spec that `importer` calls `module`, or None if it is unreadable."""
        path = get_import_path(module.text, importer.path.parent)
        if path not in self._documents:
            with suppress(TreewrightError):
                self._documents[path] = parse_document(self.read_spec(path), path)
        return self._documents.get(path)
