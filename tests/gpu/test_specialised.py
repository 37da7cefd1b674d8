"""Launches that recur get entries of their own, which give the generic entry's results."""

import kern
import pytest

SOURCE = """
use coop;
kernel centre(x: bf16[rows, n], y: out bf16[rows, n]) grid(rows) block(1024) {
    let mut sum = 0.0;
    for j in thread_idx.x..n step 1024 { sum += x[block_idx.x, j] as f32; }
    let mean = coop::this_block().sum(sum) / n as f32;
    for j in thread_idx.x..n step 1024 { y[block_idx.x, j] = (x[block_idx.x, j] as f32 - mean) as bf16; }
}
kernel scatter<T: f16 | bf16 | f32 | f64 | i32 | i64>(x: T[n, d], at: i32[n], sums: mut T[_, d]) threads(n, d) {
    let (i, j) = tid();
    atomic_add(sums[at[i], j], x[i, j]);
}
kernel keep(x: i32[n], least: i32, count: out i64[1] = 0, y: out i32[n] = -1) threads(n) {
    if x[tid()] >= least { y[atomic_add(count[0], 1)] = x[tid()]; }
}
kernel extremes<T: f32 | f64>(x: T[n], ends: mut T[2], tops: mut T[2]) threads(n) {
    atomic_min(ends[tid() % 2], x[tid()]);
    atomic_max(tops[tid() % 2], x[tid()]);
}
"""


@pytest.mark.parametrize("shape", [(2048, 768), (2048, 4095), (1500, 32000), (64, 128_256), (43_000, 50_257)])
def test_later_launches_give_the_first_ones_bits(torch, shape):
    module, x = kern.compile(SOURCE), torch.randn(shape, dtype=torch.bfloat16, device="cuda")
    first = module.centre(x)
    assert all(torch.equal(module.centre(x), first) for _ in range(3))
    assert "specialised" in module.centre.explain(x)


def test_a_kernel_gets_only_a_few(torch):
    module = kern.compile(SOURCE)
    arrays = [torch.ones(1024, n, dtype=torch.bfloat16, device="cuda") for n in range(1024, 1034)]
    assert not any(module.centre(x).any() for x in arrays for _ in range(3))
    assert ["specialised" in module.centre.explain(x) for x in arrays] == [True] * 8 + [False] * 2


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16", "int32", "int64"])
@pytest.mark.parametrize(("places", "width"), [(1, 1), (64, 32), (5, 3), (50_000, 64)])
def test_joined_atomics_lose_nothing(torch, dtype, places, width):
    module, n = kern.compile(SOURCE), (1 << 22) // width
    # So few ones that even sums of `bf16` are exact.
    x = (torch.rand(n, width, device="cuda") < 20 * places / n).to(getattr(torch, dtype))
    at = torch.randint(places, (n,), dtype=torch.int32, device="cuda")
    sums = torch.zeros(places, width, dtype=x.dtype, device="cuda")
    for _ in range(3):
        module.scatter(x, at, sums)
    assert torch.equal(sums.double(), 3 * torch.zeros_like(sums).double().index_add_(0, at, x.double()))
    at[n // 2] = places
    with pytest.raises(kern.Fault, match=f"{places}"):
        module.scatter(x, at, sums)
        kern.synchronize()


@pytest.mark.parametrize("kept", [0, 7, 100_000, 3_000_001])
def test_joined_reservations_give_each_place_once(torch, kept):
    x = torch.randperm(3_000_001, dtype=torch.int32, device="cuda")
    count, y = kern.compile(SOURCE).keep(x, len(x) - kept)
    assert count.item() == kept and (y[kept:] == -1).all()
    assert torch.equal(y[:kept].sort().values, x.sort().values[len(x) - kept :])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_joined_extremes_skip_nans_and_order_zeros(torch, dtype):
    module, x = kern.compile(SOURCE), torch.randn(1 << 22, dtype=getattr(torch, dtype), device="cuda")
    x[1::2], x[::3], x[101], x[103] = 0.0, torch.nan, -0.0, -torch.nan
    for _ in range(3):
        ends, tops = torch.full((2, 2), torch.nan, dtype=x.dtype, device="cuda")
        module.extremes(x, ends, tops)
        assert (ends[0], tops[0]) == tuple(x[::2].nan_to_num().aminmax())
        assert (str(ends[1].item()), str(tops[1].item())) == ("-0.0", "0.0")


LARGE = """
use coop;
kernel short(x: f32[rows, n], turns: i32[rows], y: out f32[rows, n] = 0) grid(rows) block(64) {
    let (block, row) = (coop::this_block(), block_idx.x);
    let mut own = x[row, thread_idx.x];
    #[unroll]
    for turn in 0..3 {
        if turn < turns[row] { own = own / (1.0 + abs(block.sum(own))) + block.max(own); }
    }
    y[row, thread_idx.x] = own;
}
kernel turn(x: f32[rows, 256], y: out f32[rows, 256]) grid(rows) block(256) {
    shared row: f32[256];
    row[thread_idx.x] = x[block_idx.x, thread_idx.x] * sin(thread_idx.x as f32) * cos(thread_idx.x as f32);
    barrier();
    y[block_idx.x, thread_idx.x] = row[255 - thread_idx.x];
}
kernel share(x: f32[rows, n], by: f32[rows], y: out f32[rows, n]) threads(rows, n) {
    let (i, j) = tid();
    y[i, j] = x[i, j] / by[i];
}
kernel divide(x: f32[n], by: f32[n], quotients: out f32[n], reciprocals: out f32[n]) threads(n) {
    (quotients[tid()], reciprocals[tid()]) = (x[tid()] / by[tid()], 1.0 / by[tid()]);
}
kernel column_sums(x: f32[rows, 128], sums: out f32[128] = 0) grid(rows) block(128) {
    atomic_add(sums[thread_idx.x], x[block_idx.x, thread_idx.x] - coop::this_block().max(x[block_idx.x, thread_idx.x]));
}
kernel pairs(x: i32[n], mine: out i32[n] = 0, theirs: out i32[n, 3] = 0) threads(n) {
    for j in 0..n {
        atomic_add(mine[tid()], x[j] ^ x[tid()]);
        for k in 0..3 { atomic_add(theirs[j, k], (x[j] ^ x[tid()]) * k as i32); }
    }
}
"""


def test_packed_blocks_go_their_own_ways(torch):
    short, rows = kern.compile(LARGE).short, 20_003
    x, turns = torch.randn(rows, 64, device="cuda"), torch.randint(4, (rows,), dtype=torch.int32, device="cuda")
    wanted = short(x.cpu(), turns.cpu())
    assert all(torch.equal(short(x, turns).cpu(), wanted) for _ in range(3))
    assert short.explain(x, turns)["block"].startswith("128 ")


def test_interleaved_blocks_keep_their_own_arrays(torch):
    turn, x = kern.compile(LARGE).turn, torch.randn(20_003, 256, device="cuda")
    first = turn(x)
    assert all(torch.equal(turn(x), first) for _ in range(3))
    assert turn.explain(x)["grid"].startswith("2501 ")


def test_a_shared_reciprocal_gives_the_bits_of_a_division(torch):
    share = kern.compile(LARGE).share
    for least, most in [(-(2**31), 2**31), (0x3F00_0000, 0x4080_0000)]:
        x = torch.randint(least, most, (1 << 16, 1028), dtype=torch.int32, device="cuda").view(torch.float32)
        x[::3, 5], x[::5, 6] = 0.0, -0.0
        x, by = x[:, :1024].contiguous(), x[:, 1024].contiguous()
        assert same_bits(torch, share(x, by), x / by[:, None])


def test_every_divisor_gives_the_bits_of_a_division(torch):
    divide, n = kern.compile(LARGE).divide, 1 << 26
    for first in range(-(2**31), 2**31, n):
        by = (torch.arange(n, dtype=torch.int32, device="cuda") + first).view(torch.float32)
        # One extreme quotient sends its neighbours the slow way too.
        for x in torch.randn_like(by), torch.randint_like(by, -(2**31), 2**31, dtype=torch.int32).view(torch.float32):
            quotients, reciprocals = divide(x, by)
            assert same_bits(torch, quotients, x / by) and same_bits(torch, reciprocals, torch.ones_like(by) / by)


@pytest.mark.parametrize("n", [5, 513, 4099, 20_001])
def test_updates_that_leave_their_loop_or_block_lose_nothing(torch, n):
    module, x = kern.compile(LARGE), torch.randint(9, (n, 128), dtype=torch.int32, device="cuda")
    first = x[:, 0].contiguous()
    unlike = (first ^ first[:, None]).sum(0)
    for _ in range(3):
        assert torch.equal(module.column_sums(x.float()).long(), (x - x.amax(1, keepdim=True)).sum(0))
        mine, theirs = module.pairs(first)
        assert torch.equal(mine.long(), unlike) and torch.equal(theirs[:, 2].long(), 2 * unlike)
    assert n < 20_000 or " x 8 x " in module.pairs.explain(first)["grid"]


EXACT = """
kernel extremes<T: f16 | bf16>(x: T[rows, n], y: out f32[2, rows, 256]) grid(rows) block(256) {
    let (mut low, mut high) = (f32::NAN, f32::NAN);
    for j in thread_idx.x..n step 256 { low = min(low, x[block_idx.x, j] as f32); }
    for j in thread_idx.x..n step 256 { high = max(x[rows - 1 - block_idx.x, j] as f32, high); }
    (y[0, block_idx.x, thread_idx.x], y[1, block_idx.x, thread_idx.x]) = (low, high);
}
kernel roots(x: f32[n], small: f32, y: out f32[n, 2]) threads(n) {
    (y[tid(), 0], y[tid(), 1]) = (rsqrt(x[tid()] + 2e-20), rsqrt(x[tid()] + small));
}
"""


def same_bits(torch, a, b):
    return ((a.view(torch.int32) == b.view(torch.int32)) | a.isnan() & b.isnan()).all()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("n", [1024, 20_000])
def test_extremes_of_pairs_keep_zeros_subnormals_and_nans(torch, dtype, n):
    extremes = kern.compile(EXACT).extremes
    odd = torch.tensor([0, -(2**15), 1, 1 - 2**15, 2**15 - 1, -1], dtype=torch.int16)
    for bits in torch.randint(-(2**15), 2**15, (600, n), dtype=torch.int16), odd[torch.randint(6, (600, n))]:
        x = bits.view(getattr(torch, dtype))
        assert all(same_bits(torch, extremes(x.cuda()).cpu(), extremes(x)) for _ in range(2))
    # Only threads that are joined load their halves in words.
    assert extremes.explain(x.cuda())["grid"].startswith("150 ")


def test_a_root_that_skips_subnormal_numbers_keeps_its_bits(torch):
    near = torch.tensor(-2e-20).view(torch.int32) + torch.arange(-999, 999, dtype=torch.int32)
    x = torch.cat([near, torch.randint(-(2**31), 2**31, (1 << 22,), dtype=torch.int32)]).view(torch.float32)
    assert same_bits(torch, *kern.compile(EXACT).roots(x.cuda(), 2e-20).unbind(1))


RUNS = """
kernel runs<T: u8 | bf16 | i32 | f64, const N: i64>(x: T[n, N], to: i32[n], y: out T[n, N] = 0, again: out T[n] = 0) threads(n) {
    let i = to[tid()];
    if i >= 0 {
        write(y[i], 0, read::<N>(x[tid()], 0));
        again[i] = y[i, i % N as i32];
    }
}
"""


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "int32", "float64"])
def test_words_that_a_warp_exchanges_reach_their_own_places(torch, dtype):
    runs, n, dtype = kern.compile(RUNS).runs, 4001, getattr(torch, dtype)
    to = torch.randperm(n, dtype=torch.int32)
    to[::97] = -1
    for words in 2, 3, 4, 5:
        x = torch.randint(100, (n, words * 16 // dtype.itemsize)).to(dtype)
        assert all(torch.equal(found.cpu(), wanted) for found, wanted in zip(runs(x.cuda(), to.cuda()), runs(x, to)))
