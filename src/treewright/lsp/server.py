"""The protocol's handlers: diagnostics, formatting, go to definition and hover."""

import asyncio
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path

from lsprotocol import types
from pygls.exceptions import FeatureNotificationError
from pygls.lsp.server import LanguageServer

from treewright.compiler.syntax.diagnostics import SpecError
from treewright.compiler.syntax.formatter import format_source
from treewright.lsp.checking import EditorDiagnostic, Severity, check_text
from treewright.lsp.documents import Snapshot, parse_document
from treewright.lsp.hover import describe_symbol
from treewright.lsp.positions import PositionMap
from treewright.lsp.symbols import Reference, find_reference

DEBOUNCE_SECONDS = 0.3

_SEVERITIES: dict[Severity, types.DiagnosticSeverity] = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "information": types.DiagnosticSeverity.Information,
}


def create_server() -> LanguageServer:
    # pygls would apply incremental changes to the wrong line; see `PositionMap`.
    server = LanguageServer(
        "treewright", version("treewright"), types.TextDocumentSyncKind.Full
    )
    handlers = _Handlers(server)
    features: dict[str, Callable[..., object]] = {
        types.INITIALIZED: handlers.watch_specs,
        types.WORKSPACE_DID_CHANGE_WATCHED_FILES: handlers.check_watched_files,
        types.TEXT_DOCUMENT_DID_OPEN: handlers.check_now,
        types.TEXT_DOCUMENT_DID_SAVE: handlers.check_now,  # a workbook may have changed
        types.TEXT_DOCUMENT_DID_CHANGE: handlers.check_after_delay,
        types.TEXT_DOCUMENT_DID_CLOSE: handlers.clear_diagnostics,
        types.TEXT_DOCUMENT_FORMATTING: handlers.format_document,
        types.TEXT_DOCUMENT_DEFINITION: handlers.find_definition,
        types.TEXT_DOCUMENT_HOVER: handlers.build_hover,
    }
    for method, handler in features.items():
        # pygls sets attributes on a handler, which a bound method does not allow.
        server.feature(method)(partial(handler))
    return server


class _Handlers:
    """Each handler copies the text, and then leaves the event loop free while it works."""

    def __init__(self, server: LanguageServer) -> None:
        self.server = server
        self.pending_checks: dict[str, asyncio.Task[None]] = {}  # by URI
        self.snapshots: dict[str, Snapshot] = {}  # by URI, that of its latest check
        # One thread runs the checker, whose solver is not thread-safe.
        self.checker_thread = ThreadPoolExecutor(max_workers=1)

    def get_document(self, uri: str) -> tuple[str, Path, PositionMap]:
        document = self.server.workspace.get_text_document(uri)
        text = document.source
        return text, Path(document.path), PositionMap(text, document.position_codec)

    def take_snapshot(self) -> Snapshot:
        documents = self.server.workspace.text_documents.values()
        return Snapshot(
            {Path(document.path).resolve(): document.source for document in documents}
        )

    def watch_specs(self, _params: types.InitializedParams) -> None:
        """Ask the client to report changes to the specs that it has not opened."""
        if (
            self.server.client_capabilities.workspace
            and (
                watching := self.server.client_capabilities.workspace.did_change_watched_files
            )
            and watching.dynamic_registration
        ):
            method = types.WORKSPACE_DID_CHANGE_WATCHED_FILES
            options = types.DidChangeWatchedFilesRegistrationOptions(
                [types.FileSystemWatcher("**/*.tw")]
            )
            self.server.client_register_capability(
                types.RegistrationParams([types.Registration(method, method, options)])
            )

    def check_now(
        self, params: types.DidOpenTextDocumentParams | types.DidSaveTextDocumentParams
    ) -> None:
        self.schedule_check(params.text_document.uri, 0)
        self.check_importers(params.text_document.uri)

    def check_after_delay(self, params: types.DidChangeTextDocumentParams) -> None:
        self.schedule_check(params.text_document.uri, DEBOUNCE_SECONDS)
        self.check_importers(params.text_document.uri)

    def check_watched_files(self, params: types.DidChangeWatchedFilesParams) -> None:
        for change in params.changes:
            self.check_importers(change.uri)

    def check_importers(self, uri: str) -> None:
        """Check again each open spec whose last check read the spec at `uri`."""
        path = Path(self.server.workspace.get_text_document(uri).path).resolve()
        for importer, snapshot in self.snapshots.items():
            # A check that is still running may yet read the old text.
            is_running = not self.pending_checks[importer].done()
            if importer != uri and (is_running or path in snapshot.requested_paths):
                self.schedule_check(importer, DEBOUNCE_SECONDS)

    def clear_diagnostics(self, params: types.DidCloseTextDocumentParams) -> None:
        uri = params.text_document.uri
        self.cancel_check(uri)
        self.snapshots.pop(uri, None)
        self.server.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(uri, [])
        )
        self.check_importers(uri)  # they now read the file, not the buffer

    def cancel_check(self, uri: str) -> None:
        if task := self.pending_checks.pop(uri, None):
            task.cancel()

    def schedule_check(self, uri: str, delay_seconds: float) -> None:
        """Replace the pending check of `uri`, so that no stale result is published."""
        self.cancel_check(uri)
        self.pending_checks[uri] = asyncio.create_task(
            self.publish_diagnostics(uri, delay_seconds)
        )

    async def publish_diagnostics(self, uri: str, delay_seconds: float) -> None:
        await asyncio.sleep(delay_seconds)
        text, path, positions = self.get_document(uri)
        snapshot = self.snapshots[uri] = self.take_snapshot()
        try:
            results = await asyncio.wrap_future(
                self.checker_thread.submit(check_text, text, path, snapshot)
            )
        except Exception as error:  # nothing awaits this task, so it would be lost
            self.server.report_server_error(error, FeatureNotificationError)
            raise
        self.server.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(
                uri,
                [_convert_diagnostic(result, positions) for result in results],
                self.server.workspace.get_text_document(uri).version,
            )
        )

    async def format_document(
        self, params: types.DocumentFormattingParams
    ) -> list[types.TextEdit] | None:
        text, path, positions = self.get_document(params.text_document.uri)
        try:
            formatted = await asyncio.to_thread(format_source, text, path.name)
        except SpecError:  # the diagnostics already show it
            return None
        if formatted == text:
            return []
        return [types.TextEdit(positions.get_full_range(), formatted)]

    async def find_reference_at(
        self, uri: str, position: types.Position, snapshot: Snapshot
    ) -> Reference | None:
        text, path, positions = self.get_document(uri)
        offset = positions.to_offset(position)
        return await asyncio.to_thread(
            lambda: find_reference(parse_document(text, path), offset, snapshot)
        )

    async def find_definition(
        self, params: types.DefinitionParams
    ) -> types.Location | None:
        uri = params.text_document.uri
        _, path, _ = self.get_document(uri)
        reference = await self.find_reference_at(
            uri, params.position, self.take_snapshot()
        )
        if reference is None:
            return None
        document = reference.symbol.document
        if document.path != path:
            uri = Path(os.path.abspath(document.path)).as_uri()
        positions = PositionMap(document.text, self.server.workspace.position_codec)
        return types.Location(uri, positions.to_range(reference.symbol.name.span))

    async def build_hover(self, params: types.HoverParams) -> types.Hover | None:
        uri = params.text_document.uri
        _, _, positions = self.get_document(uri)
        snapshot = self.take_snapshot()
        reference = await self.find_reference_at(uri, params.position, snapshot)
        if reference is None:
            return None
        description = await asyncio.wrap_future(
            self.checker_thread.submit(describe_symbol, reference.symbol, snapshot)
        )
        return types.Hover(
            types.MarkupContent(
                types.MarkupKind.Markdown, _format_code_block(description)
            ),
            positions.to_range(reference.span),
        )


def _convert_diagnostic(
    diagnostic: EditorDiagnostic, positions: PositionMap
) -> types.Diagnostic:
    return types.Diagnostic(
        positions.to_range(diagnostic.span),
        diagnostic.message,
        severity=_SEVERITIES[diagnostic.severity],
        source="treewright",
    )


def _format_code_block(code: str) -> str:
    """Return a Markdown code block that no backticks in `code` can end."""
    max_run_length = max(map(len, re.findall("`+", code)), default=0)
    fence = "`" * max(3, max_run_length + 1)
    return f"{fence}treewright\n{code}\n{fence}"
