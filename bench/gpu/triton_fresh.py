# mypy: disallow-untyped-decorators=False
"""Triton's side of the plain kernels that guided no pass."""

from functools import partial

import triton
import triton.language as tl
from cases import Run, Tensor
from triton_kernels import settings
from triton_plain import WIDE_SIZES, WIDE_WARPS, over


@triton.jit
def best_paths(
    scores: tl.tensor,
    transitions: tl.tensor,
    emissions: tl.tensor,
    next: tl.tensor,
    before: tl.tensor,
    n: tl.tensor,
    STATES: tl.constexpr,
    B: tl.constexpr,
) -> None:
    i, to = tl.program_id(0) * B + tl.arange(0, B)[:, None], tl.arange(0, STATES)[None, :]
    top, best = tl.full((B, STATES), -float("inf"), tl.float32), tl.zeros((B, STATES), tl.int32)
    for state in tl.static_range(STATES):
        score = tl.load(scores + i * STATES + state, i < n) + tl.load(transitions + state * STATES + to)
        top, best = tl.maximum(top, score), tl.where(score > top, state, best)
    tl.store(next + i * STATES + to, top + tl.load(emissions + i * STATES + to, i < n), i < n)
    tl.store(before + i * STATES + to, best, i < n)


def viterbi(*arrays: Tensor) -> list[Run]:
    launch = partial(over(best_paths, len(arrays[0])), *arrays, *arrays[0].shape)
    return settings(arrays[3:], (16, 32, 64, 128), launch, WIDE_WARPS)


@triton.jit
def rise(e: tl.tensor, at: tl.tensor, step: tl.constexpr, SIDE: tl.constexpr) -> tl.tensor:
    is_inside = at < SIDE * SIDE * SIDE
    return tl.load(e + at + step, is_inside & (at // step % SIDE < SIDE - 1), 0.0) - tl.load(e + at, is_inside)


@triton.jit
def turn_field(e: tl.tensor, h: tl.tensor, rate: tl.tensor, SIDE: tl.constexpr, B: tl.constexpr) -> None:
    cells: tl.constexpr = SIDE * SIDE * SIDE
    at = tl.program_id(0) * B + tl.arange(0, B)
    curl = (
        rise(e + 2 * cells, at, SIDE, SIDE) - rise(e + cells, at, 1, SIDE),
        rise(e, at, 1, SIDE) - rise(e + 2 * cells, at, SIDE * SIDE, SIDE),
        rise(e + cells, at, SIDE * SIDE, SIDE) - rise(e, at, SIDE, SIDE),
    )
    for c in tl.static_range(3):
        tl.store(h + c * cells + at, tl.load(h + c * cells + at, at < cells) - rate * curl[c], at < cells)


def yee(e: Tensor, h: Tensor, rate: float) -> list[Run]:
    return settings(h, WIDE_SIZES, partial(over(turn_field, e[0].numel()), e, h, rate, e.shape[1]), WIDE_WARPS)


@triton.jit
def spread(turns: tl.tensor, sizes: tl.tensor, out: tl.tensor, n: tl.tensor, B: tl.constexpr) -> None:
    at = tl.program_id(0) * B + tl.arange(0, B)
    q = tl.load(turns + 4 * at[:, None] + tl.arange(0, 4)[None, :], at[:, None] < n, 1.0)
    even, odd = tl.split((q * tl.rsqrt(tl.sum(q * q, 1, keep_dims=True))).reshape(B, 2, 2))
    x, z = tl.split(even)
    y, w = tl.split(odd)
    axes = (
        (1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)),
        (2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)),
        (2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)),
    )
    place, items = tl.arange(0, 8)[None, :], tl.zeros((B, 8), tl.float32)
    for i in tl.static_range(3):
        for j in tl.static_range(i, 3):
            item = 0.0
            for k in tl.static_range(3):
                item += axes[i][k] * tl.exp(2 * tl.load(sizes + 3 * at + k, at < n, 0.0)) * axes[j][k]
            items = tl.where(place == i * (5 - i) // 2 + j, tl.expand_dims(item, 1), items)
    tl.store(out + 6 * at[:, None] + place, items, (at[:, None] < n) & (place < 6))


def covariances(turns: Tensor, sizes: Tensor, y: Tensor) -> list[Run]:
    return settings(y, (128, 256, 512), partial(over(spread, len(y)), turns, sizes, y, len(y)), WIDE_WARPS)


@triton.jit
def spell(x: tl.tensor, alphabet: tl.tensor, y: tl.tensor, n: tl.tensor, B: tl.constexpr) -> None:
    i, k = tl.program_id(0) * B + tl.arange(0, B)[:, None], tl.arange(0, 4)[None, :]
    bits = tl.zeros((B, 1), tl.int32)
    for byte in tl.static_range(3):
        bits = bits << 8 | tl.load(x + 3 * i + byte, i < n, 0).to(tl.int32)
    tl.store(y + 4 * i + k, tl.load(alphabet + (bits >> (18 - 6 * k) & 63)), i < n)


def base64(x: Tensor, alphabet: Tensor, y: Tensor) -> list[Run]:
    return settings(y, WIDE_SIZES, partial(over(spell, len(x)), x, alphabet, y, len(x)), WIDE_WARPS)


@triton.jit
def unscale(
    x: tl.tensor, weight: tl.tensor, scales: tl.tensor, dy: tl.tensor, dx: tl.tensor, n: tl.tensor, B: tl.constexpr
) -> None:
    j, scale = tl.arange(0, B), tl.load(scales + tl.program_id(0))
    at = tl.program_id(0) * n + j
    own = tl.load(x + at, j < n, 0.0).to(tl.float32)
    weighted = tl.load(dy + at, j < n, 0.0).to(tl.float32) * tl.load(weight + j, j < n, 0.0)
    tl.store(dx + at, scale * (weighted - tl.sum(weighted * own) * scale * scale / n * own), j < n)


def rms_norm_backward(*arrays: Tensor) -> list[Run]:
    rows, n = arrays[0].shape
    return settings(arrays[-1], (triton.next_power_of_2(n),), partial(unscale[(rows,)], *arrays, n))


@triton.jit
def blend_corners(
    points: tl.tensor,
    tables: tl.tensor,
    y: tl.tensor,
    n: tl.tensor,
    LEVELS: tl.constexpr,
    SIZE: tl.constexpr,
    B: tl.constexpr,
) -> None:
    item, pair = tl.program_id(0) * B + tl.arange(0, B)[:, None], tl.arange(0, 2)[None, :]
    level, total = item % LEVELS, tl.zeros((B, 2), tl.float32)
    for corner in tl.static_range(8):
        hashed, weight = tl.zeros((B, 1), tl.uint32), 1.0
        for axis in tl.static_range(3):
            p = tl.load(points + item // LEVELS * 3 + axis, item < n, 0.0) * (16 << level)
            prime = tl.full((), (1, 2654435761, 805459861)[axis], tl.uint32)
            hashed ^= (p.to(tl.uint32) + (corner >> axis & 1)) * prime
            weight *= p - tl.floor(p) if corner >> axis & 1 else 1 - (p - tl.floor(p))
        total += weight * tl.load(tables + 2 * (level * SIZE + (hashed % SIZE).to(tl.int32)) + pair)
    tl.store(y + 2 * item + pair, total, item < n)


def hash_features(*arrays: Tensor) -> list[Run]:
    n = arrays[-1].numel() // 2
    return settings(
        arrays[-1], (128, 256, 512), partial(over(blend_corners, n), *arrays, n, *arrays[1].shape[:2]), WIDE_WARPS
    )
