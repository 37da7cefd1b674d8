"""Arrays with strides against NumPy: equal results, no copies, and an overlap test that is exact."""

import kern
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

SOURCE = """
kernel mix(x: i32[a, b, c], y: mut i32[a, b, c]) threads(a, b, c) {
    let (i, j, k) = tid();
    y[i, j, k] += 3 * x[i, j, k] + (i + 2 * j) as i32;
}
kernel pair(x: mut i16[a, b], y: mut u8[c, d]) threads(0) { (x[0, 0], y[0, 0]) = (0, 0); }
kernel first(x: i32[..rows, n], y: out i32[..rows, n + 1] = 7, top: out i32[..rows] = n) threads(rows) {
    if n > 0 { write(y[tid()], 0, read::<1>(x[tid()], 0)); }
}
kernel each(x: i32[..n], y: out i32[..n]) threads(n) { y[tid()] = x[tid()]; }
kernel planes(x: i32[a, b, c], y: out i32[a, c, b]) threads(a, c, b) {
    let (i, j, k) = tid();
    y[i, j, k] = reshape(x[i], c, b)[j, k];
}
kernel lengths(p: vec3[n], y: out f32[n]) threads(n) { y[tid()] = dot(p[tid()], p[tid()]) + p[tid()][tid() % 3]; }
kernel gather(x: i32[m, n], at: i64[k], y: out i32[k]) threads(k) { y[tid()] = x[at[tid()], 0]; }
kernel half(y: out i32[m, 4], m: i64) threads(m) { write(y[tid()], 0, [1, 2]); }
kernel product(a: f32[m, k], b: f32[k, n], c: out f32[m, n]) grid(div_ceil(m, 16), div_ceil(n, 16)) {
    let (i, j) = (block_idx.x, block_idx.y);
    let (left, right) = (tile::load::<16, 16>(a, 16 * i, 0, 0.0), tile::load::<16, 16>(b, 0, 16 * j, 0.0));
    tile::store(c, 16 * i, 16 * j, left @ right);
}
kernel turn<T: Float>(q: mut T[t, h, 2 * d], k: mut T[t, g, 2 * d]) threads(t, d) {
    let (i, j) = tid();
    for head in 0..h { (q[i, head, j], q[i, head, d + j]) = (-q[i, head, d + j], q[i, head, j]); }
    for head in 0..g { (k[i, head, j], k[i, head, d + j]) = (-k[i, head, d + j], k[i, head, j]); }
}
"""


@pytest.fixture(scope="module")
def k():
    return kern.compile("use tile;" + SOURCE)


def view_of(random, base, shape):
    """Any slice of any transpose of an array whose axes are all long enough."""
    steps = random.choice([1, 1, 1, 2, 3, -1, -2], len(shape))
    turned = base.transpose(random.permutation(base.ndim) if random.random() < 0.5 else None)[..., :: steps[-1]]
    turned = turned[tuple(slice(None, None, step) for step in steps[:-1])]
    starts = [random.integers(0, have - want + 1) for have, want in zip(turned.shape, shape)]
    return turned[tuple(slice(start, start + want) for start, want in zip(starts, shape))]


def phantom(random, buffer, dtype, shape):
    """A view with any strides at all, from the middle of a buffer."""
    size = np.dtype(dtype).itemsize
    start = buffer.view(dtype)[len(buffer) // size // 2 + random.integers(-20, 20) :]
    return as_strided(start, shape, [size * int(random.integers(-12, 13)) for _ in shape])


def bytes_of(array):
    """The address of each byte of each element."""
    places = np.tensordot(array.strides, np.indices(array.shape), 1).reshape(-1, 1) + np.arange(array.itemsize)
    return (array.ctypes.data + places).ravel().tolist()


@pytest.mark.parametrize("backend", ["cpu", "sanitize"])
def test_any_view_is_used_in_place_and_nothing_beside_it_changes(k, backend):
    random = np.random.default_rng(1)
    for _ in range(6 if backend == "cpu" else 150):
        shape, seed = random.integers(0 if random.random() < 0.1 else 1, 7, 3), random.integers(1 << 30)
        x = view_of(random, random.integers(-99, 99, (18, 19, 20), np.int32), shape)
        if random.random() < 0.3:
            x = np.broadcast_to(x[:, :1], x.shape)
        got = random.integers(-99, 99, (20, 18, 19), np.int32)
        wanted = got.copy()
        y, expected = (view_of(np.random.default_rng(seed), base, shape) for base in (got, wanted))
        i, j, _ = np.indices(shape, np.int32)
        expected += 3 * x + i + 2 * j
        assert k.mix.explain(x, y, backend=backend)["copies"] == {}
        k.mix(x, y, backend=backend)
        np.testing.assert_array_equal(got, wanted)


def test_views_are_refused_exactly_when_they_share_a_byte(k):
    random, buffer, outcomes = np.random.default_rng(2), np.zeros(4096, np.uint8), []
    for _ in range(3000):
        x, y = (phantom(random, buffer, dtype, random.integers(1, 5, 2)) for dtype in (np.int16, np.uint8))
        own = [bytes_of(x), bytes_of(y)]
        repeats = [name for name, places in zip("xy", own) if len(set(places)) < len(places)]
        outcomes.append("repeats" if repeats else "meets" if set(own[0]) & set(own[1]) else "apart")
        if outcomes[-1] == "apart":
            k.pair(x, y, backend="sanitize")
            continue
        words = (
            f"`{repeats[0]}` is writable, so its elements" if repeats else "`y` is writable, so it may not overlap `x`"
        )
        with pytest.raises(kern.LaunchError, match=words):
            k.pair(x, y, backend="sanitize")
    assert min(map(outcomes.count, ["repeats", "meets", "apart"])) > 300


def test_long_interleaved_views_are_told_apart(k):
    rows = np.zeros((2_000_000, 8), np.int16)
    k.pair(rows[::2, ::2], rows[::3, 1::2].view([("low", "u1"), ("high", "u1")])["low"], backend="sanitize")


@pytest.mark.parametrize("backend", ["cpu", "sanitize"])
def test_a_fill_leaves_the_gaps_alone(k, backend):
    x, y, top = (
        np.arange(24, dtype=np.int32).reshape(2, 3, 4)[..., 1:],
        np.zeros((2, 3, 8), np.int32),
        np.zeros(12, "i4"),
    )
    k.first(x, y=y[..., ::-2], top=top.reshape(2, 3, 2)[..., 0], backend=backend)
    assert y[1, 2].tolist() == [0, 7, 0, 7, 0, 7, 0, 21] and top.tolist() == [3, 0] * 6
    assert [result.tolist() for result in k.first(x[0, 1], backend=backend)] == [[5, 7, 7, 7], 3]


BLOCK = np.arange(120, dtype=np.int32).reshape(4, 5, 6)
POINTS = np.arange(40, dtype=np.float32).reshape(5, 8)
COPIES = [
    ("each", BLOCK[..., ::2], None),
    ("each", BLOCK[::-1, ::-1, ::-1], None),
    ("each", BLOCK[..., :3], "`..` joins"),
    ("each", BLOCK.astype(">i4"), "byte order"),
    ("each", np.frombuffer(b"x" + BLOCK.tobytes(), np.int32, offset=1), "aligned"),
    ("each", np.ones(9, "i4, u1")["f0"], "aligned"),
    ("planes", BLOCK[::-2], None),
    ("planes", BLOCK[:, :, ::2], None),
    ("planes", BLOCK[:, :, :4], "`reshape`"),
    ("lengths", POINTS[:, :3], None),
    ("lengths", POINTS[::-1, 4:7], None),
    ("lengths", POINTS[:, :6:2], "side by side"),
]


@pytest.mark.parametrize(("name", "x", "reason"), COPIES, ids=range(len(COPIES)))
def test_explain_names_each_copy(k, name, x, reason):
    copies = list(k[name].explain(x)["copies"].values())
    assert copies == [] if reason is None else reason in copies[0]
    np.testing.assert_array_equal(k[name](x), k[name](x.astype(x.dtype.newbyteorder("="), order="C")))


def test_an_index_is_checked_against_the_view_and_not_its_buffer(k):
    for at in (2, -1):
        with pytest.raises(kern.Fault, match=f"index {at} is out of bounds for `x` of length 2"):
            k.gather(BLOCK[1:3, 1], np.array([0, at]))


def test_strides_that_lead_outside_all_memory_are_refused(k):
    for stride in (-(1 << 60), 1 << 62):
        with pytest.raises(kern.LaunchError, match="`x` must be .* outside all memory"):
            k.gather(as_strided(BLOCK, (5, 2), (stride, 4)), np.array([0]))


def test_the_sanitizer_names_an_element_of_a_view_by_its_indices(k):
    with pytest.raises(kern.Fault, match=r"(?s)`y\[0, 2\]` is never written.*leaves 6 of the 12"):
        k.half(3, y=np.zeros((8, 6), np.int32).T[::-2, ::2], backend="sanitize")


def test_tiles_take_views(k):
    a, b = np.arange(800, dtype=np.float32).reshape(20, 40)[:, 3:12], np.arange(200, dtype=np.float32).reshape(20, 10)
    np.testing.assert_array_equal(k.product(a, b.T[:0:-1]), a @ b.T[:0:-1])


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_views_of_a_fused_tensor(k, torch, device, dtype):
    qkv = torch.randn(33, 8, 64, device=device).to(getattr(torch, dtype))
    wanted, (q, key, _) = qkv.clone(), qkv.split([4, 2, 2], 1)
    facts = k.turn.explain(q, key)
    assert (facts["copies"], facts["entry"]) == ({}, k.turn.explain(q.contiguous(), key.contiguous())["entry"]), facts
    # The later calls are like the first, which on a GPU takes them down a shorter path.
    for _ in range(3):
        k.turn(q, key)
        wanted[:, :6] = torch.cat([-wanted[:, :6, 32:], wanted[:, :6, :32]], -1)
    with pytest.raises(kern.LaunchError, match="`k` is writable, so it may not overlap `q`"):
        k.turn(q, qkv[:, 3:5])
    assert torch.equal(qkv, wanted)


def test_random_views_of_tensors(k, torch, device):
    random = np.random.default_rng(3)
    for _ in range(12):
        shape = [int(length) for length in random.integers(1, 40, 3)]
        x, y = (torch.randint(-99, 99, (400_000,), dtype=torch.int32, device=device) for _ in range(2))
        x = x.as_strided(shape, [int(random.choice([0, 1, 4, 7, 160])) for _ in shape], int(random.integers(0, 5)))
        strides, offset = (
            [int(stride) for stride in random.permutation([random.choice([1, 2]), 96, 4000])],
            int(random.choice([0, 1, 4])),
        )
        wanted, (i, j, _) = y.clone(), torch.tensor(np.indices(shape, np.int32), device=device)
        wanted.as_strided(shape, strides, offset).add_(3 * x + i + 2 * j)
        k.mix(x, y.as_strided(shape, strides, offset))
        assert torch.equal(y, wanted)
