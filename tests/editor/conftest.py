"""An editor for the tests: pytest-lsp's client, talking to the real `kern lsp`."""

import asyncio
import os
from pathlib import Path

import pytest_asyncio
from lsprotocol import types as lsp
from pygls.uris import to_fs_path
from pytest_lsp import ClientServerConfig, client_capabilities


class Editor:
    """Keeps the buffers' text, so that a test can name a place by the words there."""

    def __init__(self, client, folder, encoding):
        self.client, self.folder, self.encoding = client, folder, encoding
        self.texts, self.version = {}, 0

    def uri(self, name):
        return name if ":" in name else (self.folder / name).as_uri()

    def document(self, name):
        return lsp.TextDocumentIdentifier(self.uri(name))

    def save(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(text.encode())

    def text(self, uri):
        return self.texts[uri] if uri in self.texts else Path(to_fs_path(uri)).read_bytes().decode()

    def units(self, text):
        return len(text.encode()) if self.encoding == "utf-8" else len(text.encode("utf-16-le")) // 2

    def offset(self, uri, position):
        lines = self.text(uri).split("\n")
        line = lines[position.line]
        column = next(n for n in range(len(line) + 1) if self.units(line[:n]) == position.character)
        return sum(len(above) + 1 for above in lines[: position.line]) + column

    def at(self, name, words):
        """The parameters for the place of the `‸` in these words."""
        text = self.text(self.uri(name))
        before = text[: text.index(words.replace("‸", "")) + words.index("‸")].split("\n")
        position = lsp.Position(len(before) - 1, self.units(before[-1]))
        return {"text_document": self.document(name), "position": position}

    def covered(self, uri, span):
        return self.text(uri)[self.offset(uri, span.start) : self.offset(uri, span.end)]

    def line(self, location):
        return self.text(location.uri).split("\n")[location.range.start.line].strip()

    def edited(self, uri, edits):
        text = self.text(uri)
        for edit in sorted(edits, key=lambda edit: self.offset(uri, edit.range.start), reverse=True):
            text = text[: self.offset(uri, edit.range.start)] + edit.new_text + text[self.offset(uri, edit.range.end) :]
        return text

    async def after(self, name, act):
        """The file's next diagnostics, once `act` has run."""
        self.client.diagnostics.pop(self.uri(name), None)
        act()
        async with asyncio.timeout(60):
            while self.uri(name) not in self.client.diagnostics:
                await asyncio.sleep(0.002)
        return list(self.client.diagnostics[self.uri(name)])

    def send_open(self, name, text):
        self.texts[self.uri(name)] = text
        params = lsp.DidOpenTextDocumentParams(lsp.TextDocumentItem(self.uri(name), "kern", 0, text))
        self.client.text_document_did_open(params)

    async def open(self, name, text):
        return await self.after(name, lambda: self.send_open(name, text))

    def type(self, name, words, new):
        """Replaces the words as an editor does, by sending only the change."""
        uri = self.uri(name)
        span = lsp.Range(self.at(name, "‸" + words)["position"], self.at(name, words + "‸")["position"])
        self.texts[uri], self.version = self.texts[uri].replace(words, new, 1), self.version + 1
        change = lsp.TextDocumentContentChangePartial(span, new)
        document = lsp.VersionedTextDocumentIdentifier(self.version, uri)
        self.client.text_document_did_change(lsp.DidChangeTextDocumentParams(document, [change]))

    async def hover(self, name, words):
        found = await self.client.text_document_hover_async(lsp.HoverParams(**self.at(name, words)))
        return found and found.contents.value

    async def definition(self, name, words):
        return await self.client.text_document_definition_async(lsp.DefinitionParams(**self.at(name, words)))

    async def rename(self, name, words, new):
        """The new text of each file that changes."""
        edit = await self.client.text_document_rename_async(lsp.RenameParams(**self.at(name, words), new_name=new))
        return {uri.rsplit("/", 1)[1]: self.edited(uri, edits) for uri, edits in edit.changes.items()}

    async def cursor(self, text):
        """Opens a text with a `‸` in it, and gives the parameters for that place."""
        await self.open("typing.kern", text.replace("‸", ""))
        return self.at("typing.kern", text)

    async def complete(self, text):
        items = await self.client.text_document_completion_async(lsp.CompletionParams(**await self.cursor(text)))
        return [item.label for item in items or []]


@pytest_asyncio.fixture
async def editor(request, program, tmp_path):
    encoding = getattr(request, "param", "utf-16")
    folder = tmp_path / "my 100% café"
    folder.mkdir()
    environment = {**os.environ, "KERN_CACHE_DIR": str(tmp_path / "cache")}
    client = await ClientServerConfig([str(program), "lsp"], server_env=environment).start()
    client.feature(lsp.CLIENT_REGISTER_CAPABILITY)(lambda params: None)
    capabilities = client_capabilities("visual-studio-code")
    capabilities.general = lsp.GeneralClientCapabilities(position_encodings=[encoding])
    params = lsp.InitializeParams(capabilities, root_uri=folder.as_uri(), initialization_options={"include": ["lib"]})
    editor = Editor(client, folder, encoding)
    editor.server = (await client.initialize_session(params)).capabilities
    assert editor.server.position_encoding == encoding
    yield editor
    await client.shutdown_session()
    await client.stop()
    assert not client.log_messages
