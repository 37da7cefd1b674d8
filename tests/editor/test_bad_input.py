"""What an editor or its user may do wrong. None of it stops the server or moves a range."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from lsprotocol import types as lsp

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted((ROOT / "examples").rglob("*.kern"))

# Every cut takes minutes with a debug build, so only some are tried unless this is set.
STRIDE = 1 if os.environ.get("KERN_TEST_EVERY_CUT") else 29


@pytest.mark.asyncio
@pytest.mark.parametrize("editor", ["utf-16", "utf-8"], indirect=True)
@pytest.mark.parametrize("name", ["a b%20c é.kern", "untitled:Untitled-1"])
async def test_ranges_hold_in_any_text_and_buffer(editor, name):
    editor.save("util.kern", "\ufeffpub const ONE = 1;")
    text = "\ufeff/* é😀 */ use util::ONE;\r\n/* 😀😀 */ const TWO = /* 日本 */ ONE + nope;\r\n"
    [error] = await editor.open(name, text)
    assert editor.covered(editor.uri(name), error.range) == "nope"
    found = await editor.definition(name, "*/ ‸ONE")
    assert (found.uri, found.range.start) == (editor.uri("util.kern"), lsp.Position(0, 10))
    errors = await editor.after(name, lambda: editor.type(name, "😀 */ use util", "🎉🎉 */ use utl"))
    assert [editor.covered(editor.uri(name), error.range) for error in errors] == ["utl", "nope"]


@pytest.mark.asyncio
async def test_a_deleted_import(editor):
    editor.save("util.kern", "pub const ONE = 1;")
    assert await editor.open("a.kern", "use util::ONE;\nconst TWO = ONE + 1;") == []

    def tell(change):
        event = lsp.FileEvent(editor.uri("util.kern"), change)
        return lambda: editor.client.workspace_did_change_watched_files(lsp.DidChangeWatchedFilesParams([event]))

    (editor.folder / "util.kern").unlink()
    [error] = await editor.after("a.kern", tell(lsp.FileChangeType.Deleted))
    assert (error.code, editor.covered(editor.uri("a.kern"), error.range)) == ("E0201", "util")
    assert await editor.definition("a.kern", "= ‸ONE") is None
    editor.save("util.kern", "pub const ONE = 1;")
    assert await editor.after("a.kern", tell(lsp.FileChangeType.Created)) == []


def framed(message):
    body = message if isinstance(message, bytes) else json.dumps({"jsonrpc": "2.0", **message}).encode()
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


def opening(text, uri="untitled:a"):
    document = {"uri": uri, "languageId": "kern", "version": 0, "text": text}
    return framed({"method": "textDocument/didOpen", "params": {"textDocument": document}})


def asking(number, method, line, character, uri="untitled:a"):
    position = {"line": line, "character": character}
    params = {"textDocument": {"uri": uri}, "position": position, "range": {"start": position, "end": position}}
    params |= {
        "newName": "renamed",
        "context": {"includeDeclaration": True, "diagnostics": [], "triggerKind": 1, "isRetrigger": False},
    }
    return framed({"id": number, "method": f"textDocument/{method}", "params": params})


def session(program, tmp_path, *parts, flags=()):
    """Sends bytes as they are between a proper start and end. Gives the answers by id, and the notifications."""
    start = framed({"id": "start", "method": "initialize", "params": {"capabilities": {}}})
    end = framed({"id": "end", "method": "shutdown"}) + framed({"method": "exit"})
    environment = {**os.environ, "KERN_CACHE_DIR": str(tmp_path)}
    sent = start + b"".join(parts) + end
    done = subprocess.run(
        [program, "lsp", *flags],
        check=False,
        input=sent,
        capture_output=True,
        cwd=tmp_path,
        env=environment,
        timeout=600,
    )
    assert (done.returncode, done.stderr) == (0, b"")
    messages = [json.loads(body) for body in re.split(rb"Content-Length: \d+\r\n\r\n", done.stdout)[1:]]
    return {one["id"]: one for one in messages if "id" in one}, [one for one in messages if "id" not in one]


def test_malformed_messages(program, tmp_path):
    answers, notices = session(
        program,
        tmp_path,
        opening("/* \ud83d */ const A = 1;"),
        framed(b"{not json"),
        framed(b"\xff\xfe[]"),
        b"noise\nContent-Length: many\r\n\r\n",
        b'Content-Length: 5\r\n\r\n{"longer": "than it says"}',
        framed({"method": "textDocument/didChange", "params": {"textDocument": 7}}),
        framed({"id": 1, "method": "textDocument/hover", "params": {"position": "here"}}),
        framed({"id": 2, "method": "no/such"}),
        asking(3, "hover", 0, 0, uri="file:///no/such/file.kern"),
        asking(4, "hover", 0, 14),
    )
    assert [answers[1]["error"]["code"], answers[2]["error"]["code"], answers[3]["result"]] == [-32602, -32601, None]
    assert answers[4]["result"]["range"] == {"start": {"line": 0, "character": 14}, "end": {"line": 0, "character": 15}}
    assert sum(notice["method"] == "window/logMessage" for notice in notices) == 4


@pytest.mark.parametrize("folder", ["[draft]", "a^b|c", "my 100% café", "{x}%20`y`"])
def test_a_uri_that_is_not_escaped_is_served_and_spelt_as_it_came(program, tmp_path, folder):
    (tmp_path / folder.replace("%20", " ")).mkdir()
    (tmp_path / folder.replace("%20", " ") / "util.kern").write_text("pub const ONE = 1;")
    uri = f"file://{tmp_path}/{folder}/k.kern"
    text = "use util::ONE;\nconst A = ONE;\nconst B = A;"
    requests = [asking("definition", "definition", 2, 10, uri), asking("rename", "rename", 1, 6, uri)]
    answers, _ = session(program, tmp_path, opening(text, uri), *requests, asking("hover", "hover", 1, 10, uri))
    assert answers["definition"]["result"]["uri"] == uri
    assert list(answers["rename"]["result"]["changes"]) == [uri]
    assert "ONE = 1" in answers["hover"]["result"]["contents"]["value"]


@pytest.mark.parametrize("flags", [["--stdio", "--clientProcessId=1"], ["--clientProcessId", "1"]])
def test_a_plain_editor_passes_its_flags_and_gets_a_flat_list_of_symbols(program, tmp_path, flags):
    parts = [opening("struct P { x: f32 }\nfn f() {}"), asking(1, "documentSymbol", 0, 0)]
    symbols = session(program, tmp_path, *parts, flags=flags)[0][1]["result"]
    assert [(one["name"], one.get("containerName")) for one in symbols] == [("P", None), ("x", "P"), ("f", None)]
    assert {one["location"]["uri"] for one in symbols} == {"untitled:a"}


def test_a_cancelled_request(program, tmp_path):
    # The first requests keep the server busy until the cancellation has arrived.
    busy = [asking(number, "completion", 0, 0) for number in range(20)]
    cancel = [framed({"method": "$/cancelRequest", "params": {"id": number}}) for number in ["late", "unknown"]]
    parts = [
        opening("use coop;\nconst A = 1;"),
        *busy,
        asking("late", "hover", 1, 6),
        *cancel,
        asking("next", "hover", 1, 6),
    ]
    answers, _ = session(program, tmp_path, *parts)
    assert answers["late"]["error"]["code"] == -32800 and "A = 1" in answers["next"]["result"]["contents"]["value"]


def test_any_position(program, tmp_path):
    text = 'fn f(é: f32) {\r\n print("😀", é.\r}'
    places = [(line, character) for line in [0, 1, 2, 3, 2**32 - 1] for character in [*range(18), 2**32 - 1]]
    methods = ["hover", "completion", "signatureHelp", "definition", "references", "inlayHint", "codeAction"]
    requests = [asking(f"{method}{place}", method, *place) for method in methods for place in places]
    answers, _ = session(program, tmp_path, opening(text), *requests)
    assert len(answers) == len(requests) + 2 and all("result" in answer for answer in answers.values())


@pytest.mark.asyncio
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
async def test_an_example_cut_off_at_every_token(editor, path):
    text, name, depth = path.read_text(), path.as_uri(), 0
    tokens = [token for token in re.finditer(r'//.*|"[^"]*"|\w+|\S', text) if not token[0].startswith("//")]
    for number, token in enumerate(tokens):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if number % STRIDE == 0:
            cut = text[: token.end()]
            diagnostics = await editor.open(name, cut)
            assert depth == 0 or any(one.severity == 1 for one in diagnostics), cut
            await editor.client.text_document_completion_async(lsp.CompletionParams(**editor.at(name, cut + "‸")))
            await editor.hover(name, cut[:-1] + "‸" + cut[-1])
