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
