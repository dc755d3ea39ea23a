"""The server, through a real client over standard input and output."""

import asyncio
import sys

import pytest
import pytest_lsp
from lsprotocol import types

pytestmark = pytest.mark.asyncio(loop_scope="module")

# Each emoji is two UTF-16 code units. U+2028 and a form feed end no line.
SPEC = """\
# a\u2028b\x0cc
table fee:
    input tag: string
    input 年齢: int in [0..130]
    let doubled = 年齢 * 2
    output euros: int

    | tag    | 年齢 | euros   |
    | "😀😀" | < 18 | doubled |
    default 0
"""


@pytest_lsp.fixture(
    scope="module",
    loop_scope="module",
    config=pytest_lsp.ClientServerConfig([sys.executable, "-m", "treewright", "lsp"]),
)
async def client(lsp_client: pytest_lsp.LanguageClient):
    capabilities = pytest_lsp.client_capabilities("visual-studio-code")
    registrations = []

    @lsp_client.feature(types.CLIENT_REGISTER_CAPABILITY)
    def record_registrations(params):
        registrations.extend(item.method for item in params.registrations)

    await lsp_client.initialize_session(types.InitializeParams(capabilities))
    yield
    await lsp_client.shutdown_session()
    assert registrations == [types.WORKSPACE_DID_CHANGE_WATCHED_FILES]
    assert lsp_client._server.returncode == 0


@pytest.fixture
def uri(tmp_path):
    yield (tmp_path / "spec.tw").as_uri()
    assert list(tmp_path.iterdir()) == []


async def wait_for_diagnostics(client):
    notification = client.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    return await asyncio.wait_for(notification, timeout=120)


async def open_document(client, uri, text):
    document = types.TextDocumentItem(uri, "treewright", 1, text)
    client.text_document_did_open(types.DidOpenTextDocumentParams(document))
    return list((await wait_for_diagnostics(client)).diagnostics)


def change_document(client, uri, version, text):
    client.text_document_did_change(
        types.DidChangeTextDocumentParams(
            types.VersionedTextDocumentIdentifier(version, uri),
            [types.TextDocumentContentChangeWholeDocument(text)],
        )
    )


def make_range(line, start, end):
    return types.Range(types.Position(line, start), types.Position(line, end))


async def request_formatting(client, uri):
    return await client.text_document_formatting_async(
        types.DocumentFormattingParams(
            types.TextDocumentIdentifier(uri), types.FormattingOptions(4, True)
        )
    )


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
async def test_an_error_has_a_utf16_range(client, uri, line_end):
    text = SPEC.replace("| doubled |", "| dubbled |").replace("\n", line_end)
    (diagnostic,) = await open_document(client, uri, text)
    assert diagnostic.severity == types.DiagnosticSeverity.Error
    assert diagnostic.range == make_range(8, 22, 29)
    assert diagnostic.message.startswith("`dubbled` is not of type int\nfix: ")


async def test_only_the_last_of_a_burst_of_edits_is_checked(client, uri):
    assert await open_document(client, uri, SPEC) == []
    for version in range(2, 9):
        change_document(client, uri, version, SPEC + "?" * version)
    change_document(client, uri, 9, SPEC.replace("    default 0\n", ""))
    published = await wait_for_diagnostics(client)
    assert published.version == 9
    assert "no rule" in published.diagnostics[0].message
    change_document(client, uri, 10, SPEC)
    assert not (await wait_for_diagnostics(client)).diagnostics


async def test_a_false_assertion_is_an_error(client, uri):
    text = SPEC + "    assert euros < 36\n    assert euros < 34\n"
    (diagnostic,) = await open_document(client, uri, text)
    assert diagnostic.range.start.line == 11
    assert "年齢 = 17" in diagnostic.message


async def test_closing_clears_the_diagnostics(client, uri):
    assert await open_document(client, uri, "table")
    document = types.TextDocumentIdentifier(uri)
    client.text_document_did_close(types.DidCloseTextDocumentParams(document))
    assert not (await wait_for_diagnostics(client)).diagnostics


async def test_formatting(client, uri):
    await open_document(client, uri, SPEC.replace("    ", " ") + "# 😀")
    (edit,) = await request_formatting(client, uri)
    assert edit.range == types.Range(types.Position(0, 0), types.Position(10, 4))
    assert edit.new_text == SPEC + "# 😀\n"
    await open_document(client, uri, SPEC)
    assert not await request_formatting(client, uri)
    await open_document(client, uri, SPEC + "  | =< 1 |")
    assert await request_formatting(client, uri) is None


async def test_definition_and_hover(client, uri):
    await open_document(client, uri, SPEC)
    document, position = types.TextDocumentIdentifier(uri), types.Position(8, 28)
    location = await client.text_document_definition_async(
        types.DefinitionParams(document, position)
    )
    assert location == types.Location(uri, make_range(4, 8, 15))
    hover = await client.text_document_hover_async(
        types.HoverParams(document, position)
    )
    assert hover.range == make_range(8, 22, 29)
    assert hover.contents.value == (
        "```treewright\nlet doubled: int in [0..260] = 年齢 * 2\n```"
    )
    for position in (types.Position(0, 2), types.Position(99, 0)):
        params = types.HoverParams(document, position)
        assert await client.text_document_hover_async(params) is None


async def test_a_docstring_cannot_end_its_code_block(client, uri):
    await open_document(client, uri, '\ufefftable t:\n    """```"""\n')
    hover = await client.text_document_hover_async(
        types.HoverParams(types.TextDocumentIdentifier(uri), types.Position(0, 7))
    )
    assert hover.range == make_range(0, 7, 8)
    assert hover.contents.value == '````treewright\ntable t:\n    """```"""\n````'


async def test_an_importer_follows_the_imported_file_and_its_buffer(client, tmp_path):
    async def wait_for_messages():
        while (published := await wait_for_diagnostics(client)).uri != uri:
            pass
        return [item.message for item in published.diagnostics]

    uri, imported = (tmp_path / "spec.tw").as_uri(), tmp_path / "limits.tw"
    text = "from limits import adult\n" + SPEC.replace("< 18", "< adult")
    (missing,) = await open_document(client, uri, text)
    assert missing.range == make_range(0, 5, 11)

    imported.write_text("let adult = 18\n")
    event = types.FileEvent(imported.as_uri(), types.FileChangeType.Created)
    client.workspace_did_change_watched_files(
        types.DidChangeWatchedFilesParams([event])
    )
    assert await wait_for_messages() == []
    location = await client.text_document_definition_async(
        types.DefinitionParams(types.TextDocumentIdentifier(uri), types.Position(0, 20))
    )
    assert location == types.Location(imported.as_uri(), make_range(0, 4, 9))

    await open_document(client, imported.as_uri(), "\nlet adult = 1 / 0\n")
    (message,) = await wait_for_messages()
    assert message.startswith(f"{imported}:2: this divides by zero")
    document = types.TextDocumentIdentifier(imported.as_uri())
    client.text_document_did_close(types.DidCloseTextDocumentParams(document))
    assert await wait_for_messages() == []
