"""What only a GPU shows: streams, graphs, faults that arrive late, and large sizes."""

from concurrent.futures import ThreadPoolExecutor

import kern
import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("gpu")


def fault_of(launch):
    with pytest.raises(kern.Fault) as raised:
        launch()
        kern.synchronize()
    return str(raised.value)


def test_a_launch_follows_the_current_stream_and_does_not_wait(m, torch):
    x, y, side = torch.zeros(1000, device="cuda"), torch.zeros(1000, device="cuda"), torch.cuda.Stream()
    m.saxpy(0, x.add_(0), y)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(1 << 29)
        m.saxpy(2, x.add_(1), y)
    m.saxpy(1, x, y, stream=side)
    assert not side.query()
    side.synchronize()
    assert (y == 3).all()


def test_a_graph_is_captured_even_at_the_first_launch(script):
    source = """
import torch
x, at = torch.arange(100.0, device="cuda"), torch.tensor([3, 5], device="cuda")
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    total, _ = m.tally(m.gather(x, at).int())
for index in (5, 7, 100, 9):
    at[1] = index
    graph.replay()
    try: kern.synchronize(); print(total.item())
    except kern.Fault as fault: print(fault.kernel)
"""
    assert script(source).split() == ["8", "10", "gather", "12"]


def test_a_fault_between_barriers_leaves_pytorch_working(m, torch):
    x, at = torch.arange(50.0, device="cuda"), torch.arange(1000, device="cuda") % 50
    at[777] = 123
    with pytest.raises(kern.Fault) as on_cpu:
        m.gather(x.cpu(), at.cpu())
    assert fault_of(lambda: m.gather(x, at)) == str(on_cpu.value)

    m.gather(x, at)
    torch.cuda.synchronize()
    with pytest.raises(kern.Fault, match="123"):
        m.twice(x)
    assert torch.equal(m.gather(x, at % 50), x[at % 50])
    kern.synchronize()


ENDLESS = """
use coop;
kernel own(x: i64[n], y: out i64[256]) threads(256) {
    let mut i = tid();
    while x[i] != 1 { i += 1; }
    y[tid()] = i;
}
kernel counted(x: i64[n], y: out i64[256]) threads(256) {
    let mut total = 0;
    for i in 0..x[0] { total += x[i]; }
    y[tid()] = total;
}
kernel together(x: i64[n], y: out i64[256]) grid(4) block(64) {
    let mut i = thread_idx.x;
    while !coop::this_block().any(x[i] == 1) { i += 64; }
    y[block_idx.x * 64 + thread_idx.x] = i;
}
kernel apart(x: i64[n], y: out i64[256]) grid(4) block(64) {
    shared seen: i64[64];
    let mut i = thread_idx.x;
    while x[i] != 1 { i += 1; }
    seen[thread_idx.x] = i;
    barrier();
    y[block_idx.x * 64 + thread_idx.x] = seen[63 - thread_idx.x];
}
kernel misled(x: i64[n], y: out i64[256]) grid(4) block(64) {
    shared stride: i64[1];
    if thread_idx.x == 0 { stride[0] = x[n]; }
    barrier();
    let mut i = 0;
    while i < 100 && thread_idx.x > 40 { i += stride[0]; }
    barrier();
    y[block_idx.x * 64 + thread_idx.x] = 100 / stride[0] + i;
}
"""


@pytest.mark.parametrize("name", ["own", "counted", "together", "apart", "misled"])
def test_bad_data_cannot_make_a_loop_endless(torch, name):
    x = torch.full((100,), 1 << 60, device="cuda")
    assert "100" in fault_of(lambda: kern.compile(ENDLESS)[name](x)).splitlines()[0]


def test_more_than_2_to_the_32_elements(torch):
    module = kern.compile("""
        kernel flat(y: mut u8[n]) threads(n) { y[tid()] += (tid() % 251) as u8; }
        kernel rows(y: mut u8[m, n]) grid(1, m) block(256) {
            for j in thread_idx.x..n step 256 { y[block_idx.y, j] -= ((block_idx.y * n + j) % 251) as u8; }
        }
        kernel past(y: mut u8[n], by: i64) threads(1) { y[n + by] = 1; }
    """)
    y = torch.zeros(70_001 * 61_357, dtype=torch.uint8, device="cuda")
    assert len(y) > 2**32
    module.flat(y)
    for start in (0, 2**31 - 500, 2**32 - 500, len(y) - 1000):
        assert y[start : start + 1000].tolist() == [i % 251 for i in range(start, start + 1000)]
    module.rows(y.view(70_001, -1))
    assert not y.any()
    assert f"{len(y) + 5}" in fault_of(lambda: module.past(y, 5))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "uint8"])
def test_every_alignment_and_tail(m, torch, dtype):
    x = torch.randint(100, (5000,), device="cuda").to(getattr(torch, dtype))
    for start, length in [(0, 4096), (0, 4093), (1, 4096), (2, 17), (3, 1), (8, 4099)]:
        y = torch.zeros_like(x)
        m.twice(x[start : start + length], y=y[16 - start : 16 - start + length])
        expected = torch.zeros_like(x)
        expected[16 - start : 16 - start + length] = 2 * x[start : start + length]
        assert torch.equal(y, expected)


def test_fills_of_every_pattern(torch):
    module = kern.compile("""
        kernel k(n: i64, a: out f64[n] = 1.1, b: out vec3[n] = [1.0, 2.0, 3.0], c: out i16[n] = -2, d: out u8[n] = 7)
            threads(0) {}
    """)
    for got, wanted in zip(module.k(1001, backend="cuda"), module.k(1001)):
        assert got.is_cuda and got.tolist() == wanted.tolist()


def test_shared_memory_up_to_the_devices_limit(torch):
    module = kern.compile("""
        kernel k<const N: i64>(y: out i32[1]) grid(1) block(32) {
            shared big: i32[N];
            for i in thread_idx.x..N step 32 { big[i] = i as i32; }
            barrier();
            if thread_idx.x == 0 { y[0] = big[N - 1]; }
        }
    """)
    assert module.k[15_000](backend="cuda").item() == 14_999
    with pytest.raises(kern.KernError, match="shared memory"):
        module.k[62_000](backend="cuda")


def test_no_printed_line_is_lost(m, capsys):
    m.greet(100_000, backend="cuda")
    lines = capsys.readouterr().out.splitlines()
    assert sorted(lines) == sorted(f"hello {i} of 100000, {i / 4:.1f}" for i in range(100_000))
    kern.compile('kernel k() threads(1) { print("{}", [7; 50]); print("end"); }').k(backend="cuda")
    assert capsys.readouterr().out == f"{[7] * 50}\nend\n"


def test_devices_must_agree(m, torch):
    x = torch.ones(2, device="cuda")
    for call, words in [
        (lambda: m.saxpy(1, x, x.cpu()), "`y` must be `mut f32[n]`, but it is on the host"),
        (lambda: m.twice(x, backend="cpu"), "`x` is on device 0"),
        (lambda: m.twice(x, device=63), "`device` is 63"),
        (lambda: m.greet(1, device=63), "there is no `device` 63"),
        (lambda: m.twice(x, stream=5), "`stream` must be the handle"),
    ]:
        with pytest.raises(kern.LaunchError) as raised:
            call()
        assert words in str(raised.value)


def test_threads_launch_at_once(m, torch):
    def work(i):
        with torch.cuda.stream(torch.cuda.Stream()):
            return m.twice(torch.full((1000,), i, device="cuda")).sum().item()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(64))) == [2000 * i for i in range(64)]


def test_a_call_like_a_recent_one_is_still_judged(m, torch):
    pool = torch.arange(4096.0, device="cuda")
    for a, start, length in [(2.0, 0, 64), (3.0, 64, 64), (0.5, 65, 64), (2, 128, 64), (2.0, 0, 61)] * 3:
        x, y = pool[start : start + length], torch.ones(length, device="cuda")
        m.saxpy(a, x, y)
        assert torch.equal(y, a * x + 1)
    x, y = pool[:64], torch.zeros(64, device="cuda")
    for call, words in [
        (lambda: m.saxpy(2.0, x, pool[32:96]), "overlap"),
        (lambda: m.saxpy(1e99, x, y), "does not fit"),
        (lambda: m.saxpy(2.0, x, y.int()), "`y`"),
        (lambda: m.saxpy(2.0, x, y.view(8, 8)), "`y`"),
        (lambda: m.saxpy(2.0, x, y.cpu()), "`y`"),
    ]:
        with pytest.raises(kern.LaunchError, match=words):
            call()
    m.saxpy(2.0, pool[:128:2], y)
    assert torch.equal(y, 2 * pool[:128:2])


def test_a_repeated_call_fills_faults_and_follows_its_stream(torch):
    count = kern.compile("""
        kernel k(x: i32[n], by: i64, weight: i32, y: out i32[4] = 0) threads(8) { atomic_add(y[x[tid() + by]], weight); }
    """).k
    x, y = torch.arange(16, device="cuda").int() // 4, torch.empty(4, dtype=torch.int32, device="cuda")
    for by, weight, wanted in [(0, 1, [4, 4, 0, 0]), (0, 2, [8, 8, 0, 0]), (8, 1, [0, 0, 4, 4])] * 2:
        assert count(x, by, weight, y=y) is y and y.tolist() == wanted
    assert "16" in fault_of(lambda: count(x, 9, 1, y=y))
    assert "77" in fault_of(lambda: count(torch.full_like(x, 77), 0, 1, y=y))
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        torch.cuda._sleep(1 << 28)
        count(x.fill_(3), 0, 1, y=y)
    side.synchronize()
    assert y.tolist() == [0, 0, 0, 8]


def test_each_repeated_call_gets_new_outputs_of_its_own_shape(torch):
    k = kern.compile("""
        kernel k(x: f32[1], n: i64, y: out f32[n], count: out i32[1] = 0) threads(n) {
            y[tid()] = x[0];
            atomic_add(count[0], 1);
        }
    """).k
    lengths = [5, 5, 7, 5, 7, 0, *range(1, 40), 5]
    results = [k(torch.full((1,), float(at), device="cuda"), n) for at, n in enumerate(lengths)]
    assert [(y.tolist(), count.item()) for y, count in results] == [([at] * n, n) for at, n in enumerate(lengths)]


def test_a_forked_child_is_told_why_cuda_is_gone(script):
    source = """
import os
m.greet(0, backend="cuda")
if os.fork() == 0:
    try: m.greet(0, backend="cuda")
    except kern.Unavailable as error: print(error, m.ramp(2), flush=True)
    os._exit(0)
os.wait()
"""
    assert "forked" in script(source)


TYPES = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64"]
OF_ALL = [
    "a + b",
    "a - b",
    "a * b",
    "min(a, b)",
    "max(a, b)",
    "abs(a)",
    "(a < b) as T",
    "(a <= b) as T",
    "(a != b) as T",
]
OF_FLOATS = [
    "a / b",
    "a % b",
    "sqrt(a)",
    "floor(a)",
    "ceil(a)",
    "trunc(a)",
    "round(a)",
    "round_even(a)",
    "a * b + a",
    "-a",
]
OF_INTS = ["a / d", "a % d", "a / 7", "a % 8", "a << b", "a >> b", "a & !b", "a ^ b", "mul_hi(a, b)", "count_ones(a)"]
OF_INTS += ["leading_zeros(a)", "trailing_zeros(a)", "reverse_bits(a)", "rotate_left(a, 3)", "0 - a", "!a + 1"]


def edge_bits(scalar):
    """Bit patterns at the edges of the integers and of the floats, and some at random."""
    width = int(scalar.lstrip("iubf"))
    top = 1 << (width - 1)
    bits = [
        0,
        1,
        2,
        3,
        7,
        top - 1,
        *(1 << place for place in range(0, width, 3)),
        16_842_753,
        (1 << 40) + (1 << 32) + 1,
    ]
    bits += np.random.default_rng(0).integers(0, top, 30).tolist()
    if "f" in scalar:
        values = [
            0.5,
            1,
            1.5,
            2.5,
            127.5,
            255.9,
            65520,
            2**31,
            2**32,
            2**63,
            2**64,
            1.00390625 + 2**-30,
            np.inf,
            np.nan,
        ]
        with np.errstate(over="ignore"):
            floats = np.array(values, "f4" if scalar == "bf16" else f"f{width // 8}")
        bits += [pattern >> 16 * (scalar == "bf16") for pattern in floats.view(f"u{floats.itemsize}").tolist()]
    return np.array(sorted({pattern % top | sign for pattern in bits for sign in (0, top)}), f"u{width // 8}")


@pytest.mark.parametrize("scalar", TYPES)
def test_every_operation_gives_the_interpreters_bits(torch, scalar):
    operations = OF_ALL + (OF_FLOATS if "f" in scalar else OF_INTS)
    results = [(text, scalar) for text in operations] + [(f"a as {to}", to) for to in TYPES]
    lines = [
        f"let v: {to} = {text}; y[{k}, i, j] = "
        + ("if is_nan(v) { 1 } else { bitcast::<u64>(v as f64) };" if "f" in to else "v as u64;")
        for k, (text, to) in enumerate(results)
    ]
    bits = edge_bits(scalar)
    kernel = kern.compile(f"""
        type T = {scalar};
        #[allow(unused)]
        kernel k(x: u{bits.itemsize * 8}[n], y: out u64[{len(results)}, n, n]) threads(n, n) {{
            let (i, j) = tid();
            let (a, b) = (bitcast::<T>(x[i]), bitcast::<T>(x[j]));
            let d: T = if b == 0 {{ 1 }} else {{ b }};
            {" ".join(lines)}
        }}
    """).k
    got, wanted = kernel(torch.from_numpy(bits).cuda()).cpu().numpy(), kernel(bits, backend="sanitize")
    wrong = {results[k][0]: f"{bits[i]:#x}, {bits[j]:#x}: {got[k, i, j]:#x}" for k, i, j in np.argwhere(got != wanted)}
    assert not wrong


@pytest.mark.parametrize("scalar", ["i32", "u32", "i64", "u64", "f32", "f64"])
def test_atomics_give_the_interpreters_result(torch, scalar):
    kernel = kern.compile(f"""
        kernel k(x: {scalar}[n], y: out {scalar}[5] = 5, halves: out f16[3] = 0, brains: out bf16[3] = 0) threads(n) {{
            let v = x[tid()];
            atomic_add(y[0], v); atomic_min(y[1], v); atomic_max(y[2], v); atomic_cas(y[3], 5, 9);
            if tid() == 0 {{ atomic_store(y[4], atomic_exchange(y[4], 1) + atomic_load(y[4])); }}
            atomic_add(halves[tid() % 3], 1); atomic_add(brains[tid() % 3], 1);
        }}
    """).k
    x = torch.from_numpy(np.random.default_rng(0).integers(-99, 99, 300).astype(f"{scalar[0]}{int(scalar[1:]) // 8}"))
    assert [y.tolist() for y in kernel(x.cuda())] == [y.tolist() for y in kernel(x, backend="sanitize")]
