"""The suite's workloads: their data, their expected results, and their peers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

import cub
import torch
import torch.nn.functional as F

Tensor = Any
Run = Callable[[], Tensor]
Shape = tuple[int, ...]


@dataclass
class Case:
    """One workload at one size."""

    arguments: tuple[Any, ...]
    #: Kern's first `out` array, which the peers that can take one write too.
    result: Tensor
    expected: Run
    #: Each peer's launches, one for each of its settings.
    peers: Callable[[], dict[str, list[Run]]]
    #: The relative error that is allowed, in the norm; 0 for equality.
    tolerance: float = 0


@dataclass
class Row:
    name: str
    #: "core" rows make the mean; the others are "extra" or "untuned".
    group: str
    file: str
    kernel: str
    make: Callable[..., Case]
    shape: Shape
    #: A size for checking the suite itself, on any device.
    small: Shape
    #: "ragged" is timed against the full size, and "odd" against the peers.
    variants: dict[str, Shape] = field(default_factory=dict)
    cub_part: str | None = None


def triton() -> Any:
    return import_module("triton_kernels")


def compiled(function: Callable[..., Tensor], *arguments: Any) -> list[Run]:
    return [partial(torch.compile(function, dynamic=False), *arguments)]


def eager_and_compiled(function: Callable[..., Tensor], *arguments: Any) -> Callable[[], dict[str, list[Run]]]:
    return lambda: {"PyTorch": [partial(function, *arguments)], "torch.compile": compiled(function, *arguments)}


def normal(*shape: int, dtype: Any = torch.float32) -> Tensor:
    return torch.randn(shape, dtype=dtype)


def uniform(n: int, dtype: Any) -> Tensor:
    return torch.randint(torch.iinfo(dtype).min, torch.iinfo(dtype).max + 1, (n,), dtype=dtype)


def saxpy(n: int) -> Case:
    x, y, z = normal(n), normal(n), torch.empty(n)

    def peers() -> dict[str, list[Run]]:
        return {"PyTorch": [lambda: torch.add(y, x, alpha=2, out=z)], "Triton": triton().saxpy(2.0, x, y, z)}

    return Case((2.0, x, y), z, lambda: 2 * x + y, peers, 1e-6)


def add_u8(n: int) -> Case:
    x, y, z = (uniform(n, torch.uint8) for _ in range(3))

    def peers() -> dict[str, list[Run]]:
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

    def peers() -> dict[str, list[Run]]:
        return {"PyTorch": [lambda: torch.softmax(x, 1)], "Triton": triton().softmax(x, y)}

    return Case((x,), y, lambda: torch.softmax(x.float(), 1), peers, 4e-3)


def rmsnorm(m: int, n: int) -> Case:
    x, weight = normal(m, n, dtype=torch.bfloat16), normal(n, dtype=torch.bfloat16)
    y = torch.empty_like(x)

    def peers() -> dict[str, list[Run]]:
        return {"PyTorch": [lambda: F.rms_norm(x, (n,), weight, 1e-6)], "Triton": triton().rms_norm(x, weight, y)}

    return Case((x, weight), y, lambda: F.rms_norm(x.float(), (n,), weight.float(), 1e-6), peers, 4e-3)


def transpose(m: int, n: int) -> Case:
    x, y = normal(m, n), torch.empty(n, m)
    return Case((x,), y, x.t, lambda: {"PyTorch": [lambda: y.copy_(x.t())], "Triton": triton().transpose(x, y)})


def total(n: int) -> Case:
    # The mean is not 0, so that the sum's relative error means something.
    x, y = normal(n) + 1, torch.empty(1)

    def peers() -> dict[str, list[Run]]:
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


def plain(function: Callable[..., Tensor], tolerance: float, *arguments: Tensor) -> Case:
    """A workload that is one function in PyTorch."""

    def expected() -> Tensor:
        return function(*(given.float() if given.is_floating_point() else given for given in arguments))

    result = torch.empty_like(function(*arguments), memory_format=torch.contiguous_format)
    return Case(arguments, result, expected, eager_and_compiled(function, *arguments), tolerance)


def layer_norm(m: int, n: int) -> Case:
    return plain(lambda x, weight, bias: F.layer_norm(x, (n,), weight, bias), 1e-5, normal(m, n), normal(n), normal(n))


def cross_entropy(m: int, n: int) -> Case:
    return plain(
        lambda x, labels: F.cross_entropy(x, labels, reduction="none"), 1e-5, normal(m, n), torch.randint(n, (m,))
    )


def rope(tokens: int, heads: int, width: int) -> Case:
    def function(x: Tensor, cosine: Tensor, sine: Tensor) -> Tensor:
        (a, b), cosine, sine = x.chunk(2, -1), cosine[:, None], sine[:, None]
        return torch.cat([a * cosine - b * sine, b * cosine + a * sine], -1).to(x.dtype)

    angles = normal(tokens, width // 2)
    return plain(function, 4e-3, normal(tokens, heads, width, dtype=torch.bfloat16), angles.cos(), angles.sin())


def swiglu(m: int, n: int) -> Case:
    gate, up = (normal(m, n, dtype=torch.float16) for _ in range(2))
    return plain(lambda gate, up: F.silu(gate) * up, 1e-3, gate, up)


def conv(channels: int, m: int, n: int) -> Case:
    def function(x: Tensor, weight: Tensor) -> Tensor:
        return F.conv2d(x[None], weight[:, None], padding=1, groups=channels)[0]

    return plain(function, 1e-5, normal(channels, m, n), normal(channels, 3, 3))


def embedding(n: int, width: int) -> Case:
    table, ids = normal(n, width, dtype=torch.bfloat16), torch.randperm(n)
    return plain(lambda table, ids: F.embedding(ids, table), 1e-9, table, ids)


def spmv(rows: int, mean: int) -> Case:
    lengths = torch.randint(1, 2 * mean, (rows,))
    starts, owners = F.pad(lengths.cumsum(0), (1, 0)).int(), torch.repeat_interleave(lengths)
    # The columns lie near the diagonal and rise along each row, as a mesh's do.
    steps = (torch.arange(len(owners)) - starts[owners]) * 8 + torch.randint(8, owners.shape)
    columns, values, x = (owners + steps).int(), normal(len(owners)), normal(rows + 16 * mean)

    def peers() -> dict[str, list[Run]]:
        matrix = torch.sparse_csr_tensor(starts, columns, values, (rows, len(x)))
        return {"cuSPARSE": [lambda: matrix @ x]}

    def expected() -> Tensor:
        return torch.zeros(rows).index_add_(0, owners, values * x[columns])

    return Case((starts, columns, values, x), torch.empty(rows), expected, peers, 1e-5)


def flat(name: str, file: str, kernel: str, make: Callable[[int], Case], n: int, cub_part: str | None = None) -> Row:
    group = "extra" if name.startswith("warp_copy_") else "core"
    return Row(name, group, file, kernel, make, (n,), (20_000,), {"ragged": (n - 3,)}, cub_part)


def matrix(name: str, file: str, kernel: str, make: Callable[[int, int], Case], m: int, n: int) -> Row:
    return Row(name, "core", file, kernel, make, (m, n), (70, 200), {"ragged": (m - 1, n), "odd": (m, n - 1)})


def copy(name: str, algorithm: str) -> Row:
    return flat(name, "bench/kernels/warp_copy.kern", algorithm, partial(warp_copy, algorithm), 1 << 28, "warp_copy")


def untuned(make: Callable[..., Case], shape: Shape, small: Shape) -> Row:
    name = make.__name__
    return Row(name, "untuned", f"bench/kernels/untuned/{name}.kern", name, make, shape, small)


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
    Row("matmul", "extra", "bench/kernels/matmul.kern", "matmul", matmul, (4096, 4096, 4096), (128, 48, 256)),
    untuned(layer_norm, (32768, 3072), (9, 700)),
    untuned(cross_entropy, (8192, 32000), (9, 700)),
    untuned(rope, (32768, 32, 128), (9, 3, 16)),
    untuned(swiglu, (16384, 11008), (9, 700)),
    untuned(conv, (128, 1024, 1024), (3, 20, 33)),
    untuned(embedding, (65536, 4096), (50, 24)),
    untuned(spmv, (1 << 21, 32), (300, 6)),
]
