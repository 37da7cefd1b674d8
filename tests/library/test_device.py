"""The module `device` against NumPy, and the library's own tests."""

from pathlib import Path

import numpy as np
import pytest

SOURCE = """
use device;

host fn sorts<T: Num>(x: T[n], up: out T[n], down: out T[n], order: out i64[n]) {
    kernel number(y: mut i64[m]) threads(m) { y[tid()] = tid(); }
    copy(x, into = up);
    device::sort(up);
    copy(x, into = down);
    number(order);
    device::sort_pairs(down, order, descending = true);
}

host fn sums<T: Num>(x: T[n], total: out T[], inclusive: out T[n], exclusive: out T[n], kept: out T[n] = 0, count: out i64[]) {
    device::sum(x, total = total);
    device::inclusive_sum(x, y = inclusive);
    device::exclusive_sum(x, y = exclusive);
    device::filter(x, |v| v > 3, kept, count = count);
}

// Each pair is the map `v -> a * v + b`. Composing them does not commute.
fn then(f: [u32; 2], g: [u32; 2]) -> [u32; 2] { [f[0] * g[0], f[1] * g[0] + g[1]] }

host fn composed(x: [u32; 2][n], all: out [u32; 2][], each: out [u32; 2][n]) {
    device::reduce(x, [1, 0], then, total = all);
    device::inclusive_scan(x, then, y = each);
}
"""

random = np.random.default_rng(17)


def bits(dtype, n):
    return np.frombuffer(random.bytes(n * np.dtype(dtype).itemsize), dtype).copy()


@pytest.mark.parametrize(("dtype", "n"), [("u1", 20_001), ("f2", 1001), ("f4", 70_003), ("i8", 9000)])
def test_sorts_are_stable_for_any_bits(run, backend, dtype, n):
    x = bits(dtype, n)
    x[::7], x[3::7] = 0, -x.dtype.type(0)
    got = run(SOURCE, "sorts", "up down order", backend, x=x)
    assert got["up"].tobytes() == x[np.argsort(x, kind="stable")].tobytes()
    order = n - 1 - np.argsort(x[::-1], kind="stable")[::-1]
    assert np.array_equal(got["order"], order) and got["down"].tobytes() == x[order].tobytes()


@pytest.mark.parametrize("n", [0, 1_000_003])
def test_integer_sums_and_filters_are_exact(run, backend, n):
    x = bits("i4", n)
    got = run(SOURCE, "sums", "total inclusive exclusive kept count", backend, x=x)
    running = x.cumsum(dtype=x.dtype)
    assert got["total"] == x.sum(dtype=x.dtype) and got["count"] == (x > 3).sum()
    assert np.array_equal(got["inclusive"], running) and np.array_equal(got["exclusive"], running - x)
    assert np.array_equal(got["kept"], np.pad(x[x > 3], (0, (x <= 3).sum())))


def test_float_sums_have_the_same_bits_on_every_back_end(run, backend):
    x = random.standard_normal(40_001, np.float32)
    got, reference = (run(SOURCE, "sums", "total inclusive exclusive", one, x=x) for one in (backend, "sanitize"))
    assert all(got[name].tobytes() == reference[name].tobytes() for name in got)
    np.testing.assert_allclose(got["inclusive"], x.cumsum(dtype=np.float64), atol=1e-3)


def test_an_operation_need_not_commute(run, backend):
    x, expected = bits("u4", 2 * 50_001).reshape(-1, 2) | np.uint32([1, 0]), [(1, 0)]
    for a, b in x.tolist():
        expected.append((expected[-1][0] * a % 2**32, (expected[-1][1] * a + b) % 2**32))
    got = run(SOURCE, "composed", "all each", backend, x=x)
    assert np.array_equal(got["each"], expected[1:]) and np.array_equal(got["all"], expected[-1])


def test_the_tests_in_kern_pass_on_the_gpu_too(cli):
    assert " 0 failed" in cli("test", Path(__file__).parent).stdout
