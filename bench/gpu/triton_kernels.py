"""Triton's side of the suite. Each function gives one launch for each setting, and the quickest counts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import triton
import triton.language as tl

Tensor = Any


@triton.jit
def axpy(a: tl.tensor, x: tl.tensor, y: tl.tensor, z: tl.tensor, n: tl.tensor, B: tl.constexpr) -> None:
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(z + i, a * tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def softmax_row(x: tl.tensor, y: tl.tensor, N: tl.constexpr, B: tl.constexpr) -> None:
    j = tl.arange(0, B)
    i = tl.program_id(0) * N + j
    v = tl.load(x + i, j < N, -float("inf")).to(tl.float32)
    e = tl.exp(v - tl.max(v, 0))
    tl.store(y + i, e / tl.sum(e, 0), j < N)


@triton.jit
def rms_norm_row(x: tl.tensor, w: tl.tensor, y: tl.tensor, N: tl.constexpr, B: tl.constexpr) -> None:
    j = tl.arange(0, B)
    i = tl.program_id(0) * N + j
    v = tl.load(x + i, j < N, 0).to(tl.float32)
    tl.store(y + i, v * tl.rsqrt(tl.sum(v * v, 0) / N + 1e-6) * tl.load(w + j, j < N), j < N)


@triton.jit
def layer_norm_row(x: tl.tensor, w: tl.tensor, b: tl.tensor, y: tl.tensor, N: tl.constexpr, B: tl.constexpr) -> None:
    j = tl.arange(0, B)
    i = tl.program_id(0) * N + j
    v = tl.load(x + i, j < N, 0).to(tl.float32)
    v = tl.where(j < N, v - tl.sum(v, 0) / N, 0)
    tl.store(y + i, v * tl.rsqrt(tl.sum(v * v, 0) / N + 1e-5) * tl.load(w + j, j < N) + tl.load(b + j, j < N), j < N)


@triton.jit
def cross_entropy_row(x: tl.tensor, labels: tl.tensor, loss: tl.tensor, N: tl.constexpr, B: tl.constexpr) -> None:
    row, top, total = x + tl.program_id(0) * N, -float("inf"), 0.0
    for at in range(0, N, B):
        j = at + tl.arange(0, B)
        v = tl.load(row + j, j < N, -float("inf")).to(tl.float32)
        higher = tl.maximum(top, tl.max(v, 0))
        top, total = higher, total * tl.exp(top - higher) + tl.sum(tl.exp(v - higher), 0)
    tl.store(loss + tl.program_id(0), top + tl.log(total) - tl.load(row + tl.load(labels + tl.program_id(0))))


@triton.jit
def product_tile(a: tl.tensor, b: tl.tensor, c: tl.tensor, n: tl.tensor) -> None:
    """Square matrices whose size 256 divides."""
    rows, columns = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None], tl.program_id(1) * 256 + tl.arange(0, 256)
    total, k = tl.zeros((128, 256), tl.float32), tl.arange(0, 64)
    for at in range(0, n, 64):
        total = tl.dot(tl.load(a + rows * n + at + k), tl.load(b + (at + k[:, None]) * n + columns), total)
    tl.store(c + rows * n + columns, total)


@triton.jit
def transpose_tile(x: tl.tensor, y: tl.tensor, m: tl.tensor, n: tl.tensor, B: tl.constexpr) -> None:
    r = (tl.program_id(1) * B + tl.arange(0, B))[:, None]
    c = (tl.program_id(0) * B + tl.arange(0, B))[None, :]
    inside = (r < m) & (c < n)
    tl.store(y + c * m + r, tl.load(x + r * n + c, inside), inside)


def settings(
    result: Tensor, sizes: tuple[int, ...], launch: Callable[..., object], warps: tuple[int, ...] = (4, 8, 16)
) -> list[Callable[[], Tensor]]:
    def run(size: int, warps: int) -> Tensor:
        launch(B=size, num_warps=warps)
        return result

    return [partial(run, size, count) for size in sizes for count in warps]


def saxpy(a: float, x: Tensor, y: Tensor, z: Tensor) -> list[Callable[[], Tensor]]:
    return settings(z, (1024, 4096), partial(axpy[lambda s: (triton.cdiv(len(x), s["B"]),)], a, x, y, z, len(x)))


def softmax(x: Tensor, y: Tensor) -> list[Callable[[], Tensor]]:
    rows, n = x.shape
    return settings(y, (triton.next_power_of_2(n),), partial(softmax_row[(rows,)], x, y, n))


def rms_norm(x: Tensor, weight: Tensor, y: Tensor) -> list[Callable[[], Tensor]]:
    rows, n = x.shape
    return settings(y, (triton.next_power_of_2(n),), partial(rms_norm_row[(rows,)], x, weight, y, n))


def transpose(x: Tensor, y: Tensor) -> list[Callable[[], Tensor]]:
    m, n = x.shape
    launch = transpose_tile[lambda s: (triton.cdiv(n, s["B"]), triton.cdiv(m, s["B"]))]
    return settings(y, (32, 64, 128), partial(launch, x, y, m, n))


def layer_norm(x: Tensor, w: Tensor, b: Tensor, y: Tensor) -> list[Callable[[], Tensor]]:
    rows, n = x.shape
    return settings(y, (triton.next_power_of_2(n),), partial(layer_norm_row[(rows,)], x, w, b, y, n))


def cross_entropy(x: Tensor, labels: Tensor, loss: Tensor) -> list[Callable[[], Tensor]]:
    rows, n = x.shape
    return settings(loss, (2048, 8192), partial(cross_entropy_row[(rows,)], x, labels, loss, n))
