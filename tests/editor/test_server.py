"""Each feature of the language server."""

import json
from pathlib import Path

import pytest
from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

pytestmark = pytest.mark.asyncio

UTIL = """\
/// How many threads a block has.
pub const THREADS = 2 * 32;
pub struct Best { value: f32, at: i64 }
/// Twice a float.
pub fn twice(x: f32) -> f32 { x * 2.0 }
/// Twice an integer.
pub fn twice(x: i64) -> i64 { x * 2 }
pub fn scaled(x: f32, factor: f32 = 1.0) -> f32 { x * factor }
"""

MAIN = """\
use coop;
use util::{Best, THREADS, scaled, twice};

// Sums
// each warp.
/// Adds up.
kernel total(x: f32[n], y: out f32[n]) grid(1) block(THREADS) {
    shared tile: f32[THREADS];
    let warp = coop::this_warp();
    let at = twice(thread_idx.x);
    let row = block_idx.x;
    tile[thread_idx.x] = scaled(x[at], 0.5);
    let sum = warp.sum(tile[thread_idx.x]);
    let best = Best { value: scaled(sum, factor = 2.0), at };
    if THREADS < 0 { y[0] = twice(best.value) + sum; }
    y[best.at + row] = sqrt(best.value);
}
"""

HEAD = "use coop;\nstruct P { left: f32, right: f32 }\nkernel k(x: f32[n], y: out f32[n]) grid(1) block(32) {\n"
TYPING = (
    HEAD
    + "    let warp = coop::this_warp();\n    let mut items = [0.0; 4];\n    let p = P { left: 1.0, right: 2.0 };\n    "
)


async def project(editor):
    editor.save("util.kern", UTIL)
    editor.save("main.kern", MAIN)
    assert await editor.open("main.kern", MAIN) == []
    return editor.uri("main.kern")


async def test_diagnostics_follow_each_edit(editor):
    uri = await project(editor)
    [error] = await editor.after("main.kern", lambda: editor.type("main.kern", "sqrt(", "sqtr("))
    assert (error.code, error.severity, editor.covered(uri, error.range)) == ("E0204", 1, "sqtr")
    assert await editor.after("main.kern", lambda: editor.type("main.kern", "sqtr(", "sqrt(")) == []
    closed = lsp.DidCloseTextDocumentParams(editor.document("main.kern"))
    await editor.after("main.kern", lambda: editor.type("main.kern", "sqrt(", "sqtr("))
    assert await editor.after("main.kern", lambda: editor.client.text_document_did_close(closed)) == []


async def test_an_unsaved_import_refreshes_its_importer(editor):
    uri = await project(editor)
    # Opening the import checks its importer again, last.
    await editor.after("main.kern", lambda: editor.send_open("util.kern", UTIL))
    [error] = await editor.after("main.kern", lambda: editor.type("util.kern", "pub fn scaled", "fn scaled"))
    assert (error.code, editor.covered(uri, error.range)) == ("E0203", "scaled")
    assert error.related_information[0].location.uri == editor.uri("util.kern")
    assert await editor.after("main.kern", lambda: editor.type("util.kern", "fn scaled", "pub fn scaled")) == []
    [shown] = await editor.after("main.kern", lambda: editor.type("util.kern", "x * 2.0", "x * nope"))
    assert shown.code == "E0204" and shown.message.startswith("in util.kern: ") and shown.range.start.line == 1


async def test_uniformity_coop_and_name_collisions_are_reported(editor):
    body = "    let t = thread_idx.x;\n    if t < n { barrier(); }\n    y[0] = x[0];\n}"
    [error] = await editor.open("a.kern", HEAD.replace("use coop;", "") + body)
    assert error.code == "E0603"
    assert any(editor.line(place.location) == "let t = thread_idx.x;" for place in error.related_information)
    [error] = await editor.open("b.kern", HEAD + '    coop::this_warp().store(y, x[0], algorithm = "stripped");\n}')
    assert (error.code, editor.covered(editor.uri("b.kern"), error.range)) == ("E0703", '"stripped"')
    twins = '#[name("same")]\nkernel {}(x: mut f32[n]) threads(n) {{ x[tid()] = {}; }}\n'
    [warning] = await editor.open("c.kern", twins.format("a", 1) + twins.format("b", 2))
    assert warning.code == "W0010" and warning.related_information
    [error] = await editor.open("d.kern", "kernel k(stream: mut f32[1]) threads(1) { stream[0] = 0; }")
    assert error.code == "E0604"


@pytest.mark.parametrize(
    ("text", "mended"),
    [
        ("use coop;\nconst A = 1;", "const A = 1;"),
        ("use fast::{exp, log as ln};\nconst A = exp(1.0);", "use fast::{exp};\nconst A = exp(1.0);"),
        ("use fast::{log, exp};\nconst A = exp(1.0);", "use fast::{exp};\nconst A = exp(1.0);"),
        ("fn f(x: f32[n]) { x[0] = 1.0; }", "fn f(x: mut f32[n]) { x[0] = 1.0; }"),
        ("fn f(x: f32) -> f32 { fast::exp(x) }", "use fast;\nfn f(x: f32) -> f32 { fast::exp(x) }"),
        ("fn f() -> f32 { float a = 1.0; a }", "fn f() -> f32 { let mut a: f32 = 1.0; a }"),
    ],
)
async def test_a_lone_diagnostic_and_its_fix(editor, text, mended):
    [one] = await editor.open("a.kern", text)
    params = lsp.CodeActionParams(editor.document("a.kern"), one.range, lsp.CodeActionContext([one]))
    [action] = await editor.client.text_document_code_action_async(params)
    assert editor.edited(editor.uri("a.kern"), action.edit.changes[editor.uri("a.kern")]) == mended


async def test_quick_fixes(editor):
    text = "kernel k(y: out i64[32]) grid(1) block(32) {\n    let i = threadIdx.x\n    y[i] = i;\n}\n"
    errors = await editor.open("a.kern", text)
    params = lsp.CodeActionParams(editor.document("a.kern"), errors[0].range, lsp.CodeActionContext(errors))
    actions = await editor.client.text_document_code_action_async(params)
    edits = [edit for action in actions for edit in action.edit.changes[editor.uri("a.kern")]]
    assert editor.edited(editor.uri("a.kern"), edits) == text.replace("threadIdx.x", "thread_idx.x;")


async def actions(editor, text, only=None):
    """The title of each action at the text's first diagnostic, with the text that it makes."""
    first, *_ = await editor.open("a.kern", text)
    params = lsp.CodeActionParams(editor.document("a.kern"), first.range, lsp.CodeActionContext([first], only))
    uri = editor.uri("a.kern")
    found = await editor.client.text_document_code_action_async(params)
    return {action.title: editor.edited(uri, action.edit.changes[uri]) for action in found}


@pytest.mark.parametrize(
    ("only", "count"), [(["quickfix"], 1), ([""], 1), (["refactor"], 0), (["source.organizeImports", "quick"], 0)]
)
async def test_only_the_kinds_of_action_that_were_asked_for(editor, only, count):
    assert len(await actions(editor, "use coop;\nconst A = 1;", only)) == count


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("const A = scaled(1.0);", "use util::scaled;\n"),
        ("const A = THREADS;\r\n", "use util::THREADS;\r\n"),
        ("fn f(b: Best) -> f32 { b.value }", "use util::Best;\n"),
        ("fn f(x: f32) -> f32 { x.scaled() }", "use util::scaled;\n"),
        ("const A = util::THREADS;", "use util;\n"),
        ("/// Deep.\nconst A = DEPTH;", "use far::DEPTH;\n"),
        ("kernel k(y: out i64[1]) grid(1) block(32) { y[0] = this_warp().sum(1); }", "use coop::this_warp;\n"),
    ],
)
async def test_an_unknown_name_is_offered_its_import(editor, text, line):
    editor.save("util.kern", UTIL)
    editor.save("lib/far.kern", "pub const DEPTH = 3;")
    editor.save("private.kern", "const THREADS = 1;")
    editor.save("cycle.kern", "use a;\npub const THREADS = 1;")
    editor.save("no name.kern", "pub const THREADS = 1;")
    offered = {title: new for title, new in (await actions(editor, text)).items() if title.startswith("Import")}
    assert offered == {f"Import it with `{line.strip()}`": line + text}
    assert await editor.open("a.kern", line + text) == []


async def test_a_method_is_offered_only_for_what_its_alias_stands_for(editor):
    editor.save("shapes.kern", "pub struct P { x: f32 }\npub type Point = P;\npub type Pair = [f32; 2];")
    head = """
        use shapes; use shapes::P;
        type Row<T> = [T; 4]; type Loop = Loop;
        fn of_point(p: shapes::Point) {} fn of_pair(p: shapes::Pair) {} fn of_vec(v: vec3) {}
        fn of_row(r: Row<f32>) {} fn of_loop(l: Loop) {}
    """
    for ty, wanted in [("P", ["of_point"]), ("vec2", ["of_pair"]), ("vec3", ["of_vec"]), ("vec4", ["of_row"])]:
        offered = await editor.complete(f"{head} fn f(p: {ty}) {{ p.‸ }}")
        assert [label for label in offered if label.startswith("of_")] == wanted


async def test_the_standard_library_of_a_clone_shows_only_true_errors(editor):
    for path in sorted((Path(__file__).parents[2] / "stdlib").rglob("*.kern")):
        assert await editor.open(path.as_uri(), path.read_text()) == [], path
    [error] = await editor.open(path.as_uri(), path.read_text() + "const A = ;")
    assert error.code == "E0101"
    assert await editor.open("stdlib/prelude.kern", "fn f() { intrinsic::sqrt(1.0); }") != []


@pytest.mark.parametrize(
    ("words", "file", "line"),
    [
        ("tw‸ice(thread_idx", "util.kern", "pub fn twice(x: i64)"),
        ("‸factor = 2.0", "util.kern", "pub fn scaled"),
        ("sqrt(best.‸value", "util.kern", "pub struct Best"),
        ("warp.‸sum", "reduction.kern", "pub fn sum<"),
        ("‸sqrt", "prelude.kern", "pub fn sqrt"),
        ("‸coop::this", "coop.kern", "// Collectives"),
        ("x[at‸]", "main.kern", "let at"),
        ("y: out f32[‸n]", "main.kern", "kernel total"),
        ("+ ‸sum;", "main.kern", "let sum"),
    ],
)
async def test_definition(editor, words, file, line):
    await project(editor)
    found = await editor.definition("main.kern", words)
    assert found.uri.endswith("/" + file) and editor.line(found).startswith(line)


async def test_a_standard_module_opens_without_errors(editor):
    await project(editor)
    found = await editor.definition("main.kern", "coop::‸this_warp")
    assert editor.covered(found.uri, found.range) == "this_warp"
    assert await editor.open(found.uri, editor.text(found.uri)) == []


async def test_references_reach_files_that_are_not_open(editor):
    await project(editor)
    editor.save("lib/other.kern", "use util;\nconst DOUBLE = 2 * util::THREADS;\nconst THREADS = 1;\n")
    editor.save("deep/unrelated.kern", "const THREADS = 1;\nconst DOUBLE = 2 * THREADS;\n")
    editor.save("other.kern", "use util;\nconst DOUBLE = 2 * util::THREADS;\n")
    params = lsp.ReferenceParams(lsp.ReferenceContext(True), **editor.at("main.kern", "block(‸THREADS"))
    found = await editor.client.text_document_references_async(params)
    assert sorted(place.uri.rsplit("/", 1)[1] for place in found) == ["main.kern"] * 4 + ["other.kern", "util.kern"]
    assert {editor.covered(place.uri, place.range) for place in found} == {"THREADS"}
    params = lsp.DocumentHighlightParams(**editor.at("main.kern", "let ‸sum"))
    assert len(await editor.client.text_document_document_highlight_async(params)) == 3


async def test_rename(editor):
    await project(editor)
    assert await editor.rename("main.kern", "‸twice(thread", "double") == {
        "main.kern": MAIN.replace("twice", "double"),
        "util.kern": UTIL.replace("twice", "double"),
    }
    assert await editor.rename("main.kern", "‸factor", "by") == {
        "main.kern": MAIN.replace("factor", "by"),
        "util.kern": UTIL.replace("factor", "by"),
    }
    field = await editor.rename("main.kern", "best.‸at", "place")
    assert field["main.kern"] == MAIN.replace(", at }", ", place: at }").replace("best.at", "best.place")
    local = await editor.rename("main.kern", "let ‸at", "i")
    assert local == {"main.kern": MAIN.replace(", at }", ", at: i }").replace("let at", "let i").replace("[at]", "[i]")}
    assert (await editor.rename("main.kern", "sqrt(best.‸value", "v"))["main.kern"] == MAIN.replace("value", "v")


async def test_renaming_an_alias_leaves_the_item(editor):
    editor.save("lib/util.kern", UTIL)
    text = "use util as u;\nuse util::THREADS as T;\nconst A = u::twice(T);\n"
    assert await editor.open("a.kern", text) == []
    assert await editor.rename("a.kern", "(‸T)", "N") == {"a.kern": text.replace("as T", "as N").replace("(T)", "(N)")}
    assert await editor.rename("a.kern", "‸u::", "v") == {"a.kern": text.replace("as u", "as v").replace("u::", "v::")}
    assert (await editor.rename("a.kern", "::‸THREADS", "N"))["a.kern"] == text.replace("THREADS", "N")


@pytest.mark.parametrize(
    ("words", "new", "reason"),
    [
        ("let ‸row", "at", "would mean something else"),
        ("block(‸THREADS", "scaled", "cannot rename"),
        ("let ‸row", "for", "cannot be a name"),
        ("‸sqrt", "root", "standard library"),
        ("‸block_idx", "b", "built in"),
    ],
)
async def test_a_harmful_rename_is_refused(editor, words, new, reason):
    await project(editor)
    with pytest.raises(JsonRpcException, match=reason):
        await editor.rename("main.kern", words, new)


async def test_hover(editor, cli):
    await project(editor)
    [listed] = json.loads(cli("list", editor.folder / "main.kern", "--json").stdout)
    for words, expected in {
        "kernel ‸total": ["y: out f32[n]", "Adds up.", "`total`", listed["hash"], f"{listed['shared_bytes']} bytes"],
        "block(‸THREADS": ["THREADS = 64", "How many threads"],
        "‸twice(thread": ["fn twice(x: i64) -> i64", "Twice an integer."],
        "scaled(‸sum": ["sum: f32", "Uniform in each warp"],
        "+ ‸row": ["row: i64", "Uniform in the block"],
        "let ‸sum": ["Uniform in each warp"],
        "x[‸at]": ["Not uniform"],
        "‸warp.sum": ["warp: Warp<32>"],
        "‸block_idx": ["place in the grid"],
        "best.at ‸+": ["i64"],
    }.items():
        shown = await editor.hover("main.kern", words)
        assert all(part in shown for part in expected), shown
    assert await editor.hover("main.kern", "// ‸Sums") is None


async def test_hover_in_a_generic_names_its_parameter(editor):
    await editor.open(
        "a.kern", "fn f<T: Float>(x: T) -> f16 {\n    let (a, b) = ([x, x], x as f16);\n    a[0] as f16 + b\n}"
    )
    assert "a: [T; 2]" in await editor.hover("a.kern", "‸a[0]")
    assert "b: f16" in await editor.hover("a.kern", "+ ‸b")


@pytest.mark.parametrize(
    ("typed", "offered", "left_out"),
    [
        ("‸", "warp items x n k P coop sqrt barrier thread_idx let", "fn_ load"),
        ("for i in 0..n { let hidden = i; }\n    y[0] = it‸", "items", "hidden i let"),
        ("let q = fold(x, |acc, v| ‸", "acc v p", "q"),
        ("p.‸", "left right", "sqrt sum"),
        ("if p.l‸", "left", ""),
        ("for i in 0..thread_idx.‸", "x y z", ""),
        ("warp.‸", "sum rank ballot group_by load", "sqrt this_warp"),
        ("y[0] = max(1.0, coop::this_block().‸", "sum histogram", "ballot group_by"),
        ("x[0].‸", "sqrt abs", "sum count_ones dot"),
        ("coop::‸", "load this_warp", "sqrt thread_rank"),
        ("let a = f32::‸", "INFINITY MAX", ""),
        ("let a = u8::‸", "MAX", "INFINITY"),
        ("let a: ‸", "f32 vec3 P", "items sqrt"),
        ("let q = P { left: 1.0, ‸", "right", "left"),
        ("warp.load(x, items, offset = 0, ‸", "algorithm= valid_items=", "offset= source="),
        ('warp.load(x, items, algorithm = "‸', "direct striped warp_transpose", "items"),
        ('coop::exchange(warp, items, "st‸");', "striped_to_blocked blocked_to_striped", "direct"),
        ("warp.store(y, items, algorithm = ‸", '"vectorize"', ""),
        ('fn f(const op: str) -> i64 { if op == "up" { 1 } else { 0 } }\n    f("‸")', "up", ""),
        ("#[‸", "unroll", "items"),
        ("// ‸", "", "items"),
        ("}\nuse ‸", "fast random util", "typing prelude"),
        ("}\nuse util::{Best, ‸", "twice THREADS", "sqrt"),
        ("}\nfn f<T: ‸", "Float Num", ""),
        ("}\nkernel g(a: ‸", "mut out f32", "sqrt"),
        ("}\nkernel g(a: f32) ‸", "threads grid", "sqrt"),
        ("}\n‸", "kernel fn", "let"),
    ],
)
async def test_completion_in_a_file_that_does_not_parse(editor, typed, offered, left_out):
    editor.save("util.kern", UTIL)
    # Once with the file cut off at the cursor, and once with more after it.
    for rest in ["", "\n" if typed.startswith("}") else "\n    y[1] = x[1];\n}\n"]:
        labels = {label.replace(" ", "") for label in await editor.complete(TYPING + typed + rest)}
        assert set(offered.split()) - labels == set() and labels & set(left_out.split()) == set()


@pytest.mark.parametrize(
    ("typed", "function", "parameter"),
    [
        ("y[0] = clamp(x[0], min(1.0, 2.0), ‸", "clamp", "hi"),
        ("warp.load(x, ‸", "load", "items"),
        ("coop::load(warp, x, items, offset = (1 + ‸", "load", "offset"),
        ("warp.reduce(x[0], |a, b| a + ‸", "reduce", "op"),
        ("let v = read::<4>(x, ‸", "read", "at"),
    ],
)
async def test_signature_help(editor, typed, function, parameter):
    params = lsp.SignatureHelpParams(**await editor.cursor(TYPING + typed))
    shown = await editor.client.text_document_signature_help_async(params)
    signature = shown.signatures[shown.active_signature]
    assert signature.label.startswith(f"fn {function}")
    assert signature.parameters[shown.active_parameter].label.startswith(parameter + ":")


async def test_inlay_hints(editor):
    uri = await project(editor)
    editor.type("main.kern", "sqrt(best.value);\n}", "sqrt(")
    params = lsp.InlayHintParams(editor.document("main.kern"), lsp.Range(lsp.Position(0, 0), lsp.Position(99, 0)))
    hints = await editor.client.text_document_inlay_hint_async(params)
    text = editor.edited(
        uri, [lsp.TextEdit(lsp.Range(hint.position, hint.position), f"«{hint.label}»") for hint in hints]
    )
    for expected in ["warp«: Warp<32>» =", "at«: i64» =", "scaled(x[at], «factor =»0.5)", "let best = Best"]:
        assert expected in text


async def test_symbols_and_folds(editor):
    await project(editor)
    text = "struct P { x: f32 }\nfn make() -> kernel {\n    kernel inner() threads(1) { let = }\n    inner\n}\n"
    await editor.open("a.kern", text)
    symbols = await editor.client.text_document_document_symbol_async(
        lsp.DocumentSymbolParams(editor.document("a.kern"))
    )
    assert [(one.name, [child.name for child in one.children]) for one in symbols] == [
        ("P", ["x"]),
        ("make", ["inner"]),
    ]
    found = await editor.client.workspace_symbol_async(lsp.WorkspaceSymbolParams("thrds"))
    assert [(one.name, one.location.uri) for one in found] == [("THREADS", editor.uri("util.kern"))]
    folds = await editor.client.text_document_folding_range_async(lsp.FoldingRangeParams(editor.document("main.kern")))
    assert [(one.start_line, one.end_line, one.kind) for one in folds] == [
        (0, 1, "imports"),
        (3, 5, "comment"),
        (6, 15, None),
    ]


async def test_formatting(editor):
    params = lsp.DocumentFormattingParams(editor.document("a.kern"), lsp.FormattingOptions(8, False))
    await editor.open("a.kern", "// é\r\nconst A=1; // 😀\r\nconst B = 2;\r\n")
    [edit] = await editor.client.text_document_formatting_async(params)
    assert editor.edited(editor.uri("a.kern"), [edit]) == "// é\r\nconst A = 1; // 😀\r\nconst B = 2;\r\n"
    editor.type("a.kern", "2;", "2")
    assert await editor.client.text_document_formatting_async(params) is None


async def test_semantic_tokens(editor):
    await project(editor)
    params = lsp.SemanticTokensParams(editor.document("main.kern"))
    data = (await editor.client.text_document_semantic_tokens_full_async(params)).data
    legend, kinds, line, start = editor.server.semantic_tokens_provider.legend, {}, 0, 0
    for down, right, length, kind, bits in zip(*[iter(data)] * 5):
        line, start = line + down, right + (0 if down else start)
        modifiers = [name for bit, name in enumerate(legend.token_modifiers) if bits >> bit & 1]
        kinds[MAIN.split("\n")[line][start : start + length]] = " ".join([legend.token_types[kind], *modifiers])
    assert [kinds[word] for word in ["coop", "Best", "total", "sqrt", "THREADS", "y", "tile", "value"]] == [
        "namespace defaultLibrary",
        "type",
        "function declaration",
        "function defaultLibrary",
        "variable readonly",
        "parameter",
        "variable",
        "property",
    ]
    assert not {"grid", "block", "out"} & set(kinds)


async def test_each_test_has_an_offer_to_run_it(editor):
    source = "#[test]\nfn sums() { assert(1 + 1 == 2); }\nhost fn other() {}\n#[test]\nhost fn whole() { other(); }\n"
    assert await editor.open("main.kern", source) == []
    uri = editor.uri("main.kern")
    lenses = await editor.client.text_document_code_lens_async(lsp.CodeLensParams(lsp.TextDocumentIdentifier(uri)))
    offers = [(editor.covered(uri, lens.range), lens.command.command, *lens.command.arguments) for lens in lenses]
    assert offers == [(name, "kern.runTest", uri, name) for name in ("sums", "whole")]
    assert "host fn other()" in await editor.hover("main.kern", "{ ‸other")
