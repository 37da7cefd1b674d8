# mypy: disallow-untyped-decorators=False
"""Triton's side of the further plain kernels of neural networks and arrays."""

from functools import partial
from typing import Any

import triton
import triton.language as tl
from cases import Run, Tensor
from triton_kernels import settings
from triton_plain import SIZES, WARPS, WIDE_SIZES, WIDE_WARPS, over, over_rows, own_items


@triton.jit
def estimate_backwards(
    rewards: tl.tensor,
    values: tl.tensor,
    ends: tl.tensor,
    discount: tl.tensor,
    decay: tl.tensor,
    y: tl.tensor,
    steps: tl.tensor,
    n: tl.tensor,
    B: tl.constexpr,
) -> None:
    e = tl.program_id(0) * B + tl.arange(0, B)
    estimate, later = tl.zeros((B,), tl.float32), tl.load(values + steps * n + e, e < n)
    for k in range(steps):
        at = (steps - 1 - k) * n + e
        kept, now = tl.where(tl.load(ends + at, e < n), 0.0, discount), tl.load(values + at, e < n)
        estimate, later = tl.load(rewards + at, e < n) + kept * later - now + kept * decay * estimate, now
        tl.store(y + at, estimate, e < n)


def advantages(*arguments: Any) -> list[Run]:
    steps, n = arguments[0].shape
    return settings(arguments[-1], SIZES, partial(over(estimate_backwards, n), *arguments, steps, n), WARPS)


@triton.jit
def merge(
    a: tl.tensor,
    a_log: tl.tensor,
    b: tl.tensor,
    b_log: tl.tensor,
    y: tl.tensor,
    n: tl.tensor,
    D: tl.constexpr,
    B: tl.constexpr,
) -> None:
    h = tl.program_id(0) * B + tl.arange(0, B)[:, None]
    at = h * D + tl.arange(0, D)[None, :]
    share = tl.sigmoid(tl.load(a_log + h, h < n) - tl.load(b_log + h, h < n))
    tl.store(y + at, tl.load(a + at, h < n) * share + tl.load(b + at, h < n) * (1 - share), h < n)


def merge_states(*arrays: Tensor) -> list[Run]:
    n, d = arrays[0].shape
    return settings(arrays[-1], (4, 8, 16, 32), partial(over(merge, n), *arrays, n, d), WIDE_WARPS)


@triton.jit
def lower_repeats(
    logits: tl.tensor,
    in_prompt: tl.tensor,
    in_output: tl.tensor,
    penalties: tl.tensor,
    y: tl.tensor,
    n: tl.tensor,
    B: tl.constexpr,
) -> None:
    i, j = tl.program_id(1), tl.program_id(0) * B + tl.arange(0, B)
    at = i * n + j
    is_repeat = tl.load(in_prompt + at, j < n) | tl.load(in_output + at, j < n)
    logit, penalty = tl.load(logits + at, j < n), tl.where(is_repeat, tl.load(penalties + i), 1.0)
    tl.store(y + at, tl.where(logit > 0, logit / penalty, logit * penalty), j < n)


def penalise(*arrays: Tensor) -> list[Run]:
    m, n = arrays[0].shape
    return settings(arrays[-1], WIDE_SIZES, partial(over(lower_repeats, n, m), *arrays, n), WIDE_WARPS)


@triton.jit
def average(
    table: tl.tensor,
    items: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    y: tl.tensor,
    D: tl.constexpr,
    B: tl.constexpr,
) -> None:
    bag, j = tl.program_id(0), tl.arange(0, D)
    start, end = tl.load(starts + bag), tl.load(ends + bag)
    total = tl.zeros((B, D), tl.float32)
    for first in range(start, end, B):
        k = first + tl.arange(0, B)[:, None]
        total += tl.load(table + tl.load(items + k, k < end) * D + j[None, :], k < end, 0.0)
    tl.store(y + bag * D + j, tl.sum(total, 0) / (end - start))


def bag_means(*arrays: Tensor) -> list[Run]:
    bags, d = arrays[-1].shape
    return settings(arrays[-1], (1, 4, 8), partial(average[(bags,)], *arrays, d), (1, 2, 4))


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
def descend(
    x: tl.tensor,
    feature: tl.tensor,
    threshold: tl.tensor,
    leaf: tl.tensor,
    y: tl.tensor,
    n: tl.tensor,
    features: tl.tensor,
    TREES: tl.constexpr,
    B: tl.constexpr,
) -> None:
    sample, tree = tl.program_id(0) * B + tl.arange(0, B)[:, None], 64 * tl.arange(0, TREES)[None, :]
    node = tl.full((B, TREES), 1, tl.int32)
    for _ in tl.static_range(6):
        value = tl.load(x + sample * features + tl.load(feature + tree + node), sample < n)
        node = 2 * node + (value > tl.load(threshold + tree + node))
    tl.store(y + sample, tl.sum(tl.load(leaf + tree + node - 64), 1, keep_dims=True), sample < n)


def forest(*arrays: Tensor) -> list[Run]:
    launch = partial(over(descend, len(arrays[0])), *arrays, *arrays[0].shape, len(arrays[1]))
    return settings(arrays[-1], (16, 32, 64, 128), launch, WIDE_WARPS)


@triton.jit
def look_up(
    codes: tl.tensor, table: tl.tensor, y: tl.tensor, n: tl.tensor, PARTS: tl.constexpr, B: tl.constexpr
) -> None:
    i, part = tl.program_id(0) * B + tl.arange(0, B)[:, None], tl.arange(0, PARTS)[None, :]
    code = tl.load(codes + i * PARTS + part, i < n, 0)
    tl.store(y + i, tl.sum(tl.load(table + 256 * part + code), 1, keep_dims=True), i < n)


def code_distances(codes: Tensor, table: Tensor, y: Tensor) -> list[Run]:
    return settings(y, (32, 64, 128, 256), partial(over(look_up, len(y)), codes, table, y, *codes.shape), WIDE_WARPS)


@triton.jit
def keep_two(w: tl.tensor, y: tl.tensor, n: tl.tensor, B: tl.constexpr) -> None:
    at = tl.program_id(0) * B + tl.arange(0, B)
    groups, place = tl.load(w + at, at < n).reshape(B // 4, 4), tl.arange(0, 4)
    own, other = tl.abs(groups)[:, :, None], tl.abs(groups)[:, None, :]
    is_ahead = (other > own) | (other == own) & (place[None, None, :] < place[None, :, None])
    tl.store(y + at, tl.where(tl.sum(is_ahead.to(tl.int32), 2) < 2, groups, 0.0).reshape(B), at < n)


def prune(w: Tensor, y: Tensor) -> list[Run]:
    return settings(y, (512, 1024, 2048, 4096), partial(over(keep_two, w.numel()), w, y, w.numel()), WIDE_WARPS)


@triton.jit
def balance(x: tl.tensor, ROUNDS: tl.constexpr, y: tl.tensor, n: tl.tensor, B: tl.constexpr) -> None:
    at = tl.program_id(0) * B + tl.arange(0, B)
    p = tl.exp(tl.load(x + at, at < n, 0.0)).reshape(B // 16, 4, 4)
    for _ in range(ROUNDS):
        p /= tl.sum(p, 2, keep_dims=True)
        p /= tl.sum(p, 1, keep_dims=True)
    tl.store(y + at, p.reshape(B), at < n)


def sinkhorn(x: Tensor, rounds: int, y: Tensor) -> list[Run]:
    return settings(y, (512, 1024, 2048, 4096), partial(over(balance, x.numel()), x, rounds, y, x.numel()), WARPS)
