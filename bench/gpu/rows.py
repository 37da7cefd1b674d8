"""The twelve workloads and their extras: their data, their expected results, and their peers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cub
import torch
import torch.nn.functional as F
from cases import Case, Peers, Row, Tensor, compiled, eager_and_compiled, normal, triton


def uniform(n: int, dtype: Any) -> Tensor:
    return torch.randint(torch.iinfo(dtype).min, torch.iinfo(dtype).max + 1, (n,), dtype=dtype)


def saxpy(n: int) -> Case:
    x, y, z = normal(n), normal(n), torch.empty(n)

    def peers() -> Peers:
        return {"PyTorch": [lambda: torch.add(y, x, alpha=2, out=z)], "Triton": triton().saxpy(2.0, x, y, z)}

    return Case((2.0, x, y), z, lambda: 2 * x + y, peers, 1e-6)


def add_u8(n: int) -> Case:
    x, y, z = (uniform(n, torch.uint8) for _ in range(3))

    def peers() -> Peers:
        return {"PyTorch": [lambda: torch.add(x, y, out=z)], "torch.compile": compiled(lambda x, y: x + y, x, y)}

    return Case((x, y), z, lambda: x + y, peers)


def gelu(n: int) -> Case:
    x = normal(n, dtype=torch.bfloat16)

    def function(x: Tensor) -> Tensor:
        return F.gelu(x, approximate="tanh")

    return Case((x,), torch.empty_like(x), lambda: function(x.float()), eager_and_compiled(function, x), 4e-3)


def stencil(m: int, n: int) -> Case:
    x = normal(m, n)

    def function(x: Tensor) -> Tensor:
        p = F.pad(x[None], (1, 1, 1, 1), mode="replicate")[0]
        return 0.2 * (x + p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:])

    return Case((x,), torch.empty_like(x), lambda: function(x), eager_and_compiled(function, x), 1e-6)


def softmax(m: int, n: int) -> Case:
    x, y = normal(m, n, dtype=torch.bfloat16), torch.empty(m, n, dtype=torch.bfloat16)

    def peers() -> Peers:
        return {"PyTorch": [lambda: torch.softmax(x, 1)], "Triton": triton().softmax(x, y)}

    return Case((x,), y, lambda: torch.softmax(x.float(), 1), peers, 4e-3)


def rmsnorm(m: int, n: int) -> Case:
    x, weight = normal(m, n, dtype=torch.bfloat16), normal(n, dtype=torch.bfloat16)
    y = torch.empty_like(x)

    def peers() -> Peers:
        return {"PyTorch": [lambda: F.rms_norm(x, (n,), weight, 1e-6)], "Triton": triton().rms_norm(x, weight, y)}

    return Case((x, weight), y, lambda: F.rms_norm(x.float(), (n,), weight.float(), 1e-6), peers, 4e-3)


def transpose(m: int, n: int) -> Case:
    x, y = normal(m, n), torch.empty(n, m)
    return Case((x,), y, x.t, lambda: {"PyTorch": [lambda: y.copy_(x.t())], "Triton": triton().transpose(x, y)})


def total(n: int) -> Case:
    # The mean is not 0, so that the sum's relative error means something.
    x, y = normal(n) + 1, torch.empty(1)

    def peers() -> Peers:
        return {"PyTorch": [lambda: x.sum(0, keepdim=True)], "CUB": [cub.call("sum", x, y)]}

    return Case((x,), y, lambda: x.sum(0, keepdim=True, dtype=torch.float64), peers, 2e-5)


def scan(n: int) -> Case:
    x, y = uniform(n, torch.int32), torch.empty(n, dtype=torch.int32)
    expected = partial(x.cumsum, 0, dtype=torch.int32)
    return Case((x,), y, expected, lambda: {"PyTorch": [expected], "CUB": [cub.call("scan", x, y)]})


def histogram(n: int) -> Case:
    x, y = uniform(n, torch.uint8), torch.empty(256, dtype=torch.uint32)
    expected = partial(torch.bincount, x, minlength=256)
    return Case((x,), y, lambda: expected().int(), lambda: {"CUB": [cub.call("histogram", x, y)]})


def warp_copy(algorithm: str, n: int) -> Case:
    x, y = uniform(n, torch.int32), torch.empty(n, dtype=torch.int32)

    def expected() -> Tensor:
        place = torch.arange(n, dtype=torch.int32)
        return x + (place // 32 if algorithm == "striped" else place) % 8

    return Case((x,), y, expected, lambda: {"CUB": [cub.call("warp_copy", x, y, algorithm)]})


def tile_sort(n: int) -> Case:
    x, y = uniform(n, torch.int32), torch.empty(n, dtype=torch.uint32)

    def expected() -> Tensor:
        sign = torch.iinfo(torch.int32).min
        padded = F.pad(x, (0, -n % 2048), value=-1) ^ sign
        return padded.view(-1, 2048).sort(1).values.view(-1)[:n] ^ sign

    sorts = [f"{algorithm}_{threads}" for algorithm in ("radix4", "radix5", "merge") for threads in (64, 128, 256)]
    return Case((x.view(torch.uint32),), y, expected, lambda: {"CUB": [cub.call("tile_sort", x, y, s) for s in sorts]})


def matmul(m: int, k: int, n: int) -> Case:
    a, b, c = normal(m, k), normal(k, n), torch.empty(m, n)
    return Case((a, b), c, lambda: a.double() @ b.double(), lambda: {"cuBLAS": [lambda: torch.mm(a, b, out=c)]}, 1e-5)


def flat(name: str, file: str, kernel: str, make: Callable[[int], Case], n: int, cub_part: str | None = None) -> Row:
    group = "extra" if name.startswith("warp_copy_") else "core"
    return Row(name, group, file, kernel, make, (n,), (20_000,), {"ragged": (n - 3,)}, cub_part)


def matrix(name: str, file: str, kernel: str, make: Callable[[int, int], Case], m: int, n: int) -> Row:
    return Row(name, "core", file, kernel, make, (m, n), (70, 200), {"ragged": (m - 1, n), "odd": (m, n - 1)})


def copy(name: str, algorithm: str) -> Row:
    return flat(name, "bench/kernels/warp_copy.kern", algorithm, partial(warp_copy, algorithm), 1 << 28, "warp_copy")


ROWS = [
    flat("saxpy", "bench/kernels/saxpy.kern", "saxpy", saxpy, 1 << 28),
    flat("add_u8", "bench/kernels/add_u8.kern", "add_u8", add_u8, 1 << 30),
    flat("gelu", "bench/kernels/gelu.kern", "gelu", gelu, 1 << 28),
    matrix("stencil", "bench/kernels/stencil.kern", "stencil", stencil, 16384, 16384),
    matrix("softmax", "examples/coop/softmax.kern", "softmax", softmax, 65536, 4096),
    matrix("rmsnorm", "examples/coop/rms_norm.kern", "rms_norm", rmsnorm, 65536, 4096),
    matrix("transpose", "bench/kernels/transpose.kern", "transpose", transpose, 16384, 16384),
    flat("sum", "bench/kernels/sum.kern", "sum", total, 1 << 28, "sum"),
    flat("scan", "bench/kernels/programs.kern", "inclusive_sum", scan, 1 << 28, "scan"),
    flat("histogram", "examples/coop/histogram.kern", "histogram", histogram, 1 << 30, "histogram"),
    copy("warp_copy", "transpose"),
    flat("tile_sort", "bench/kernels/tile_sort.kern", "tile_sort", tile_sort, 1 << 28, "tile_sort"),
    copy("warp_copy_direct", "direct"),
    copy("warp_copy_striped", "striped"),
    copy("warp_copy_vectorize", "vectorize"),
    Row(
        "matmul",
        "extra",
        "bench/kernels/matmul.kern",
        "matmul",
        matmul,
        (4096, 4096, 4096),
        (128, 48, 256),
        warms=False,
    ),
]
