"""A newcomer's mistakes each draw one diagnostic that says what to write, and each fix mends the program."""

import json

import pytest

HEAD = "kernel k(x: f32[m, n], y: mut f32[m], a: i32, b: i32) grid(1) block(32) {"
PREAMBLE = "#[allow(unused)]\nuse coop;\n#[allow(unused)]\n"


def diagnostics(cli, tmp_path, text, code):
    (tmp_path / "a.kern").write_text(text)
    return [
        json.loads(line) for line in cli("check", "a.kern", "--json", "--deny-warnings", code=code).stdout.splitlines()
    ]


def program_with(statement):
    return f"{PREAMBLE}{HEAD}\ny[0] = 0.0;\n{statement}\n}}"


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("y[0] = x[0];", "1 index more"),
        ("y[thread_idx] = 0.0;", "`.x`"),
        ("let at = (0, 1); y[at] = 0.0;", "`x[i, j]`"),
        ("let mut s = 0; s += y[0];", "declare it as `f32`"),
        ("total = 0.0;", "`let total = ..;`"),
        ("y[0] = float(a);", "`value as f32`"),
        ("y[0] = math.exp(1.0);", "need no prefix"),
        ("let v = vec3(1.0, 2.0, 3.0);", "`[x, y, z]`"),
        ("y[0] = coop.sum(1.0);", "`coop::name`"),
        ("y[0] = coop::sum(y[1]);", "`coop::this_block().sum(..)`"),
        ("y[0] = __shfl_down_sync(0xffffffff, y[1], 1);", "shuffle_down(v, delta)"),
        ("y[0] == 1.0;", "write `=`"),
        ("--a;", "`-= 1`"),
        ("fn f(v: f32) { v * 2.0 }", "`->`"),
        ("fn f(v: f32) -> f32 { if v > 0.0 { return v; } }", "`else`"),
        ("fn f(v: f32) { v += 1.0; }", "`v: mut f32`"),
        ("fn f(v: mut vec3) { atomic_add(v.x, 1.0); }", "`mut` copies"),
        ("let v = [[y[0]; 3]; 3] * [y[1]; 3];", "item by item"),
        ("'rows: for i in 0..m { y[i] = 0.0; }", "function"),
    ],
)
def test_advice(cli, tmp_path, statement, advice):
    [found] = diagnostics(cli, tmp_path, program_with(statement), 1)
    assert advice in json.dumps([found["help"], found["labels"]]), found


@pytest.mark.parametrize(
    ("statement", "mended"),
    [
        ("y[0] = a/b;", "y[0] = (a/b) as f32;"),
        ("y[0] = max(a, b);", "y[0] = max(a, b) as f32;"),
        ("y[thread_idx.x] += a;", "y[thread_idx.x] += a as f32;"),
        ("y[0] = y[1].sqrt;", "y[0] = y[1].sqrt();"),
        ("barrier;", "barrier();"),
        ("fn f(v: f32) -> f32 { v * 2.0; }", "fn f(v: f32) -> f32 { v * 2.0 }"),
        ("for (int i = 0; i < m; i += 2) { y[i] = 1.0; }", "for i in 0..m step 2 { y[i] = 1.0; }"),
        ("y[0] = a > b ? 1.0 : 0.0;", "y[0] = if a > b { 1.0 } else { 0.0 };"),
    ],
)
def test_fix(cli, tmp_path, statement, mended):
    [found] = diagnostics(cli, tmp_path, program_with(statement), 1)
    for edit in reversed(found["fixes"][0]["edits"]):
        statement = statement[: edit["column"] - 1] + edit["text"] + statement[edit["end_column"] - 1 :]
    assert statement == mended and diagnostics(cli, tmp_path, program_with(mended), 0) == []


@pytest.mark.parametrize(
    "statement",
    [
        "y[0] = max(y[1] y[2], 1.0);",
        "let v = (y[0] * 2.0  as f32; y[1] = v;",
        "let v = (y[0] y[1]); y[1] = v;",
        "y[thread_idx x] = 1.0;",
        "y[0] = if a > b { 1.0 + } else { 0.0 };",
        "mut v = 1.0; y[0] = v;",
        "for i in 0.. { y[i] = 0.0; }\n",
        "shared tile: f32[4 4]; tile[0] = 1.0;",
        "fn first(v: ) -> vec2 { [v.x, v.y] } write(y, 0, first([1.0, 2.0, 3.0]));",
    ],
)
def test_nothing_follows_from_a_syntax_error_but_the_next_mistake_is_found(cli, tmp_path, statement):
    found = diagnostics(cli, tmp_path, program_with(statement + "\ny[0] = true;"), 1)
    assert [one["code"][:3] for one in found] == ["E01", "E03"], found


def test_a_factory_whose_parameter_has_no_type_is_not_lowered(cli, tmp_path):
    text = 'fn make(k: i 64) -> kernel { kernel f(y: out i64[1]) threads(1) { y[0] = k; } f }\nkernel six = make("6");'
    assert [one["code"] for one in diagnostics(cli, tmp_path, text, 1)] == ["E0101"]


def test_a_name_that_an_imported_module_has_is_offered_with_its_module(cli, tmp_path):
    (tmp_path / "shapes.kern").write_text("pub fn det(a: f32) -> f32 { a }")
    [found] = diagnostics(cli, tmp_path, "use shapes;\npub fn f(a: f32) -> f32 { det(a) }", 1)
    assert found["fixes"][0]["edits"][0]["text"] == "shapes::det"


def test_an_array_is_of_use_if_it_alone_gives_a_dimension(cli, tmp_path):
    text = "kernel k(like: f32[n], spare: f32[m], z: f32[m], y: out f32[n]) threads(n) { y[tid()] = z[m - 1]; }"
    assert [one["message"] for one in diagnostics(cli, tmp_path, text, 1)] == ["unused parameter `spare`"]
