"""Past each stated limit comes a refusal that names it, and below it a result, within 2 GiB and 10 s."""

import resource
import subprocess

import pytest

BYTES = 2 << 30
SECONDS = 10
# The tests' usual binary is not optimised, and takes about this many times as long.
DEBUG_SLOWDOWN = 12
SLOW_IN_DEBUG = ["instances", "steps on large values", "steps of many constants", "long calls that might be constants"]


def kernel(body, items="", form="threads(1)"):
    return f"{items}\nkernel k(a: i64, y: out i64[1] = 0) {form} {{\n{body}\n}}\n"


def each(count, write):
    return "".join(write(i) for i in range(count))


def chain(count, body):
    """Functions of which each calls the one before it."""
    items = "fn f0(x: i64) -> i64 { x * x }\n" + each(
        count, lambda i: f"fn f{i + 1}(x: i64) -> i64 {{ {body.replace('F', f'f{i}')} }}\n"
    )
    return kernel(f"y[0] = f{count}(a);", items)


def imports(count):
    files = {f"m{i}.kern": f"use m{i + 1};\npub fn f() -> i64 {{ m{i + 1}::f() }}" for i in range(count)}
    return files | {f"m{count}.kern": "pub fn f() -> i64 { 1 }", "main.kern": kernel("y[0] = m0::f();", "use m0;")}


GROWING = (
    "fn grow<const N: i64>() -> i64 { if N < 1 << 30 { grow::<{ 2 * N }>() + grow::<{ 2 * N + 1 }>() } else { N } }"
)
DOUBLING = 'fn long(n: i64) -> str { let mut s = "x"; for _ in 0..n { s = s + s; } s }'
SLOW = "fn slow() -> i64 { let mut s = 0; for i in 0..100000000 { s ^= i; } s }"
HOARDING = "fn hoard() -> i64 { let mut v = [0; 1000000]; for i in 0..1000000 { let w = v + 1; v[i] = w[0]; } v[0] }"

# Each program, and the words of its refusal.
PAST = {
    "file size": (lambda: " " * (17 << 20), "16 MiB"),
    "brackets": (lambda: kernel("y[0] = " + "(" * 100_000 + "a" + ")" * 100_000 + ";"), "128"),
    "depth of an expression": (lambda: kernel("y[0] = a" + " + a" * 100_000 + ";"), "512"),
    "depth of imports": (lambda: imports(200), "128"),
    "depth of calls": (lambda: chain(20_000, "F(x)"), "limit of 400"),
    "depth of constants": (
        lambda: kernel("y[0] = C0;", each(20_000, lambda i: f"const C{i} = C{i + 1};\n") + "const C20000 = 1;"),
        "limit of 400",
    ),
    "depth of types": (
        lambda: each(20_000, lambda i: f"struct S{i} {{ s: S{i + 1} }}\n") + "struct S20000 { s: i64 }",
        "limit of 400",
    ),
    "instances": (lambda: kernel("y[0] = grow::<1>();", GROWING), "limit of 200000 instances"),
    "steps": (lambda: kernel("y[0] = C;", "fn f() -> i64 { loop {} }\nconst C = f();"), "limit of 50000000 steps"),
    "steps on large values": (lambda: kernel("y[0] = C;", HOARDING + "\nconst C = hoard();"), "limit of 50000000"),
    "steps of many constants": (
        lambda: "fn f() -> i64 { loop {} }\n" + each(500, lambda i: f"const C{i} = f();\n"),
        "limit of 50000000 steps",
    ),
    "memory of many constants": (
        lambda: each(2000, lambda i: f"const C{i} = [{i}i64; 1000000] + 1;\n"),
        "limit of 8388608 scalars",
    ),
    "memory of one evaluation": (
        lambda: (
            "fn f() -> i64 { let v = [0; 1000000];"
            + each(300, lambda i: f"let mut w{i} = v; w{i}[0] = 1;")
            + "0 }\nconst C = f();"
        ),
        "limit of 50000000 steps",
    ),
    "scalars in a value": (lambda: "const C = [[0u8; 100000]; 100000];", "limit of 1048576 scalars"),
    "scalars in a thread": (lambda: kernel("let v = [a; 20000]; y[0] = v[a];"), "limit of 16384 scalars"),
    "scalars in a message": (lambda: kernel('print("{}", [a; 2000]);'), "limit of 1024 scalars"),
    "bytes in a string": (lambda: DOUBLING + "\nconst S = long(40);", "limit of 1048576 bytes"),
    "inlining": (lambda: chain(60, "F(F(x))"), "limit of 1000000 operations"),
    "nesting after inlining": (
        lambda: chain(
            300, "if x > 0 { if x > 1 { if x > 2 { if x > 3 { F(x) } else { 3 } } else { 2 } } else { 1 } } else { 0 }"
        ),
        "limit of 1000",
    ),
    "operations in a signature": (
        lambda: kernel(
            "",
            form="threads("
            + "+".join(f"({each(50, lambda j, i=i: f'a * {50 * i + j} + ')}1)" for i in range(50))
            + ")",
        ),
        "limit of 4096 operations",
    ),
    "shared memory": (lambda: kernel("shared s: i64[1 << 40];", form="grid(1) block(1)"), "limit of 16777216 bytes"),
    "threads in a block": (lambda: kernel("", form="grid(1) block(1025)"), "1024"),
    "rank": (lambda: "kernel k(x: f32[1, 1, 1, 1, 1, 1, 1]) threads(1) {}", "at most 6 dimensions"),
}

# Each program, and what it gives for `a` = 1.
WITHIN = {
    "brackets": (lambda: kernel("y[0] = " + "(" * 120 + "a" + ")" * 120 + ";"), 1),
    "depth of an expression": (lambda: kernel("y[0] = a" + " + a" * 499 + ";"), 500),
    "depth of imports": (lambda: imports(120), 1),
    "depth of calls": (lambda: chain(390, "F(x) + 1"), 391),
    "nesting after inlining": (lambda: chain(300, "if x > 0 { if x < 9 { F(x) + 1 } else { 1 } } else { 0 }"), 301),
    "nested loops": (lambda: chain(100, "let mut s = 0; for i in 0..x { s += F(x + i); } s"), 1),
    "inlining": (lambda: chain(14, "F(F(x))"), 1),
    "scalars in a thread": (lambda: kernel("let mut v = [a; 16000]; v[a] = 5; y[0] = v[a] + v[a + 1];"), 6),
    "a large table": (lambda: kernel("y[0] = C[a];", "const C = [7i64; 1000000];"), 7),
    "shared memory": (lambda: kernel("shared s: i64[1 << 20]; s[a] = 3; y[0] = s[a];", form="grid(1) block(1)"), 3),
    "long calls that might be constants": (
        lambda: kernel(each(600, lambda _: "if a == 0 { if slow() > 0 { return; } }") + "y[0] = 1;", SLOW),
        1,
    ),
    "a large untyped table": (lambda: kernel("y[0] = C[a] + C[a];", "const C = [7; 1000000];"), 14),
    "unrolling, which gives up": (lambda: kernel("#[unroll] for i in 0..1000000 { y[0] += i & a; }"), 500_000),
    "unrolling of nested loops": (
        lambda: kernel("#[unroll] for _ in 0..10 {" * 6 + "y[0] += a;" + "}" * 6),
        1_000_000,
    ),
    "unrolling with a `break`": (
        lambda: kernel(
            "let mut v = [0; 512]; #[unroll] for i in 0..512 { if i > a { break; } v[i] = a; } y[0] = dot(v, v);"
        ),
        2,
    ),
    "unrolling near its limit": (lambda: kernel("#[unroll] for i in 0..10000 { y[0] += i & a; }"), 5000),
}


@pytest.fixture
def capped(program, tmp_path, limit):
    """Runs `kern` on a program. The cap is on the processor's time, which a busy machine does not change."""
    is_debug = program.parent.name == "debug"
    if is_debug and limit in SLOW_IN_DEBUG:
        pytest.skip("an unoptimised build takes too long; set KERN to a release binary")
    seconds = SECONDS * (DEBUG_SLOWDOWN if is_debug else 1)

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (BYTES, BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

    def run(source, command, *words):
        for name, text in (source if isinstance(source, dict) else {"main.kern": source}).items():
            (tmp_path / name).write_text(text)
        line = [program, command, "main.kern", *words]
        return subprocess.run(line, cwd=tmp_path, check=False, capture_output=True, text=True, preexec_fn=cap)

    return run


@pytest.mark.parametrize("limit", PAST)
def test_past_a_limit_the_refusal_names_it(capped, limit):
    write, words = PAST[limit]
    done = capped(write(), "check")
    assert done.returncode in (1, 2), done.stderr[:500]
    assert any(words in line for line in done.stderr.splitlines() if line.startswith("error")), done.stderr[:500]


@pytest.mark.parametrize("limit", WITHIN)
def test_within_a_limit_the_kernel_runs(capped, limit):
    write, wanted = WITHIN[limit]
    done = capped(write(), "run", "k", "a=1", "--backend", "cpu")
    assert done.returncode == 0, done.stderr[:500]
    assert f"[{wanted}]" in done.stdout


@pytest.mark.parametrize(
    "body",
    [
        "let mut seen: [i32; 5000] = [0; 5000]; for j in 0..a { seen[j] += 1; } y[0] = seen[a];",
        "let mut sum = 0.0; #[unroll] for i in 0..4000 { sum += sin((a * i) as f32); } y[0] = sum as i64;",
    ],
    ids=["zeroed array", "unrolled transcendentals"],
)
def test_the_cuda_stays_short_enough_to_compile(cli, tmp_path, body):
    (tmp_path / "main.kern").write_text(kernel(body))
    cli("build", "main.kern", "--backend", "cuda", "-o", "out")
    assert (tmp_path / "out/main.cu").read_text().count("\n") < 3000
