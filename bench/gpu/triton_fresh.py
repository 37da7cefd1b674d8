# mypy: disallow-untyped-decorators=False
"""Triton's side of the plain kernels that guided no pass."""

from functools import partial
from typing import Any

import triton
import triton.language as tl
from cases import Run, Tensor
from triton_further import WIDE_SIZES, WIDE_WARPS
from triton_kernels import settings
from triton_plain import over


def over_rows(kernel: Any, m: int, n: int) -> Any:
    """The kernel with a program for each `B` items of each row."""
    return kernel[lambda chosen: (m * triton.cdiv(n, chosen["B"]),)]


@triton.jit
def own_items(n: tl.tensor, B: tl.constexpr) -> tl.tuple:
    return tl.program_id(0) // tl.cdiv(n, B), tl.program_id(0) % tl.cdiv(n, B) * B + tl.arange(0, B)


@triton.jit
def sum_surprise(x: tl.tensor, target: tl.tensor, y: tl.tensor, n: tl.tensor, B: tl.constexpr) -> None:
    row, total = tl.program_id(0), tl.zeros((B,), tl.float32)
    for first in range(0, n, B):
        j = first + tl.arange(0, B)
        wanted = tl.load(target + row * n + j, j < n, 0.0).to(tl.float32)
        total += tl.exp(wanted) * (wanted - tl.load(x + row * n + j, j < n, 0.0))
    tl.store(y + row, tl.sum(total))


def divergence(x: Tensor, target: Tensor, y: Tensor) -> list[Run]:
    return settings(y, (1024, 2048, 4096), partial(sum_surprise[(len(x),)], x, target, y, x.shape[1]))


@triton.jit
def mask_logits(logits: tl.tensor, bits: tl.tensor, y: tl.tensor, words: tl.tensor, B: tl.constexpr) -> None:
    word, bit = tl.program_id(0) * B + tl.arange(0, B)[:, None], tl.arange(0, 32)[None, :]
    is_allowed = tl.load(bits + word, word < words) >> bit & 1 == 1
    at = 32 * word + bit
    tl.store(y + at, tl.where(is_allowed, tl.load(logits + at, word < words), -1e4), word < words)


def allow_tokens(logits: Tensor, bits: Tensor, y: Tensor) -> list[Run]:
    launch = partial(over(mask_logits, bits.numel()), logits, bits, y, bits.numel())
    return settings(y, (16, 32, 64, 128), launch, WIDE_WARPS)


@triton.jit
def scale_channels(
    x: tl.tensor,
    shortcut: tl.tensor,
    mean: tl.tensor,
    variance: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    y: tl.tensor,
    channels: tl.tensor,
    n: tl.tensor,
    B: tl.constexpr,
) -> None:
    plane, p = own_items(n, B)
    c, at = plane % channels, plane * n + p
    scale = tl.load(weight + c) * tl.rsqrt(tl.load(variance + c) + 1e-5)
    normal = (tl.load(x + at, p < n) - tl.load(mean + c)) * scale + tl.load(bias + c)
    tl.store(y + at, tl.maximum(normal + tl.load(shortcut + at, p < n), 0.0), p < n)


def batch_norm(*arrays: Tensor) -> list[Run]:
    batch, channels, n = arrays[0].shape
    launch = partial(over_rows(scale_channels, batch * channels, n), *arrays, channels, n)
    return settings(arrays[-1], (512, 1024, 2048, 4096), launch, WIDE_WARPS)


@triton.jit
def gather_light(
    density: tl.tensor,
    colour: tl.tensor,
    length: tl.tensor,
    y: tl.tensor,
    rays: tl.tensor,
    SAMPLES: tl.constexpr,
    B: tl.constexpr,
) -> None:
    ray = tl.program_id(0) * B + tl.arange(0, B)[:, None]
    at = ray * SAMPLES + tl.arange(0, SAMPLES)[None, :]
    depth = tl.load(density + at, ray < rays, 0.0) * length
    weight = tl.exp(depth - tl.cumsum(depth, 1)) * (1 - tl.exp(-depth))
    for c in tl.static_range(3):
        seen = tl.sum(weight * tl.load(colour + 3 * at + c, ray < rays, 0.0), 1, keep_dims=True)
        tl.store(y + 3 * ray + c, seen, ray < rays)


def composite(*arguments: Any) -> list[Run]:
    rays, samples = arguments[0].shape
    return settings(arguments[-1], (4, 8, 16, 32), partial(over(gather_light, rays), *arguments, rays, samples), (2, 4))


@triton.jit
def cell(u: tl.tensor, i: tl.tensor, n: tl.tensor) -> tl.tuple:
    depth, momentum = tl.split(tl.load(u + 2 * tl.minimum(tl.maximum(i, 0), n - 1)[:, None] + tl.arange(0, 2)[None, :]))
    velocity = momentum / depth
    return depth, momentum, momentum * velocity + 4.905 * depth * depth, tl.abs(velocity) + tl.sqrt(9.81 * depth)


@triton.jit
def flux(left: tl.tuple, right: tl.tuple, k: tl.constexpr) -> tl.tensor:
    return 0.5 * (left[k + 1] + right[k + 1] - tl.maximum(left[3], right[3]) * (right[k] - left[k]))


@triton.jit
def flow(u: tl.tensor, rate: tl.tensor, y: tl.tensor, n: tl.tensor, B: tl.constexpr) -> None:
    i = tl.program_id(0) * B + tl.arange(0, B)
    left, own, right = cell(u, i - 1, n), cell(u, i, n), cell(u, i + 1, n)
    depth = own[0] - rate * (flux(own, right, 0) - flux(left, own, 0))
    momentum = own[1] - rate * (flux(own, right, 1) - flux(left, own, 1))
    tl.store(y + 2 * i[:, None] + tl.arange(0, 2)[None, :], tl.join(depth, momentum), i[:, None] < n)


def shallow_water(u: Tensor, rate: float, y: Tensor) -> list[Run]:
    return settings(y, WIDE_SIZES, partial(over(flow, len(u)), u, rate, y, len(u)), WIDE_WARPS)


@triton.jit
def mix_colours(luma: tl.tensor, chroma: tl.tensor, y: tl.tensor, n: tl.tensor, B: tl.constexpr) -> None:
    i, j = own_items(n, B)
    light = 298 * (tl.load(luma + i * n + j, j < n).to(tl.int32) - 16) + 128
    pair = chroma + i // 2 * n + j // 2 * 2
    u, v = tl.load(pair, j < n).to(tl.int32) - 128, tl.load(pair + 1, j < n).to(tl.int32) - 128
    sums = light + 409 * v, light - 100 * u - 208 * v, light + 516 * u
    for c in tl.static_range(3):
        tl.store(y + 3 * (i * n + j) + c, tl.minimum(tl.maximum(sums[c] >> 8, 0), 255), j < n)


def video_colours(luma: Tensor, chroma: Tensor, y: Tensor) -> list[Run]:
    m, n = luma.shape
    return settings(y, WIDE_SIZES, partial(over_rows(mix_colours, m, n), luma, chroma, y, n), WIDE_WARPS)
