# mypy: disallow-untyped-decorators=False
"""Triton's side of the plain kernels that guided no pass."""

from functools import partial
from typing import Any

import triton
import triton.language as tl
from cases import Run, Tensor
from triton_further import WARPS, WIDE_SIZES, WIDE_WARPS, over_rows, own_items
from triton_kernels import settings
from triton_plain import over


@triton.jit
def mirrored(at: tl.tensor, n: tl.tensor) -> tl.tuple:
    return tl.where(at > 0, at - 1, 1), tl.where(at < n - 1, at + 1, n - 2)


@triton.jit
def mix_sensors(raw: tl.tensor, y: tl.tensor, m: tl.tensor, n: tl.tensor, B: tl.constexpr) -> None:
    i, j = own_items(n, B)
    rows, columns = mirrored(i, m), mirrored(j, n)
    up, down, row = raw + rows[0] * n, raw + rows[1] * n, raw + i * n
    own, beside = tl.load(row + j, j < n), 0.5 * (tl.load(row + columns[0], j < n) + tl.load(row + columns[1], j < n))
    above, corners = 0.5 * (tl.load(up + j, j < n) + tl.load(down + j, j < n)), 0.0
    for side in tl.static_range(2):
        corners += 0.25 * (tl.load(up + columns[side], j < n) + tl.load(down + columns[side], j < n))
    is_green, colours = (i + j) % 2 == 1, y + 3 * (i * n + j)
    tl.store(colours + i % 2 * 2, tl.where(is_green, beside, own), j < n)
    tl.store(colours + 1, tl.where(is_green, own, 0.5 * (beside + above)), j < n)
    tl.store(colours + 2 - i % 2 * 2, tl.where(is_green, above, corners), j < n)


def demosaic(raw: Tensor, y: Tensor) -> list[Run]:
    return settings(
        y, (128, 256, 512, 1024), partial(over_rows(mix_sensors, *raw.shape), raw, y, *raw.shape), WIDE_WARPS
    )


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
def pixel(row: tl.tensor, at: tl.tensor, n: tl.tensor) -> tl.tensor:
    return tl.load(row + tl.minimum(tl.maximum(at, 0), n - 1)).to(tl.int32)


@triton.jit
def match(left: tl.tensor, right: tl.tensor, SHIFTS: tl.constexpr, y: tl.tensor, n: tl.tensor, B: tl.constexpr) -> None:
    i, j = own_items(n, B)
    least, best = tl.full((B,), 1 << 30, tl.int32), tl.zeros((B,), tl.int32)
    for shift in tl.static_range(SHIFTS):
        cost = tl.zeros((B,), tl.int32)
        for side in tl.static_range(-1, 2):
            cost += tl.abs(pixel(left + i * n, j + side, n) - pixel(right + i * n, j + (side - shift), n))
        least, best = tl.minimum(least, cost), tl.where(cost < least, shift, best)
    tl.store(y + i * n + j, best, j < n)


def disparity(*arguments: Any) -> list[Run]:
    m, n = arguments[0].shape
    return settings(arguments[-1], WIDE_SIZES, partial(over_rows(match, m, n), *arguments, n), WIDE_WARPS)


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
