# mypy: disallow-untyped-decorators=False
"""Triton's side of the plain kernels that guided no pass."""

from functools import partial

import triton
import triton.language as tl
from cases import Run, Tensor
from triton_further import load_three
from triton_kernels import settings
from triton_plain import over

SIZES, WARPS = (256, 512, 1024, 2048), (4, 8)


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
    return settings(arrays[-1], (4, 8, 16, 32), partial(over(merge, n), *arrays, n, d), WARPS)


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
    launch = lower_repeats[lambda chosen: (triton.cdiv(n, chosen["B"]), m)]
    return settings(arrays[-1], SIZES, partial(launch, *arrays, n), WARPS)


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
def trace_back(
    density: tl.tensor, velocity: tl.tensor, dt: tl.tensor, y: tl.tensor, m: tl.tensor, n: tl.tensor, B: tl.constexpr
) -> None:
    i, j = tl.program_id(1), tl.program_id(0) * B + tl.arange(0, B)
    down, right = tl.split(tl.load(velocity + (i * n + j)[:, None] * 2 + tl.arange(0, 2)[None, :], j[:, None] < n, 0.0))
    row, column = tl.clamp(i - dt * down, 0.0, m - 1.0), tl.clamp(j - dt * right, 0.0, n - 1.0)
    top, left = tl.minimum(row.to(tl.int32), m - 2), tl.minimum(column.to(tl.int32), n - 2)
    at = density + top * n + left
    above, below = tl.load(at), tl.load(at + n)
    above += (tl.load(at + 1) - above) * (column - left)
    below += (tl.load(at + n + 1) - below) * (column - left)
    tl.store(y + i * n + j, above + (below - above) * (row - top), j < n)


def advect(density: Tensor, velocity: Tensor, dt: float, y: Tensor) -> list[Run]:
    m, n = density.shape
    launch = trace_back[lambda chosen: (triton.cdiv(n, chosen["B"]), m)]
    return settings(y, SIZES, partial(launch, density, velocity, dt, y, m, n), WARPS)


@triton.jit
def pull_ends(
    position: tl.tensor,
    ends: tl.tensor,
    rest: tl.tensor,
    stiffness: tl.tensor,
    force: tl.tensor,
    m: tl.tensor,
    B: tl.constexpr,
) -> None:
    s, axis = tl.program_id(0) * B + tl.arange(0, B)[:, None], tl.arange(0, 4)[None, :]
    a, b = 3 * tl.load(ends + 2 * s, s < m) + axis, 3 * tl.load(ends + 2 * s + 1, s < m) + axis
    mask = (s < m) & (axis < 3)
    apart = tl.load(position + b, mask, 0.0) - tl.load(position + a, mask, 0.0)
    pull = stiffness * (1 - tl.load(rest + s, s < m) * tl.rsqrt(tl.sum(apart * apart, 1, keep_dims=True))) * apart
    tl.atomic_add(force + a, pull, mask, sem="relaxed")
    tl.atomic_add(force + b, -pull, mask, sem="relaxed")


def springs(position: Tensor, ends: Tensor, rest: Tensor, stiffness: float, force: Tensor) -> list[Run]:
    def launch(**chosen: int) -> None:
        over(pull_ends, len(ends))(position, ends, rest, stiffness, force.zero_(), len(ends), **chosen)

    return settings(force, (64, 128, 256), launch, WARPS)


@triton.jit
def spread(place: tl.tensor) -> tl.tensor:
    x = tl.clamp(place, 0.0, 1023.0).to(tl.int32)
    x = (x | x << 16) & 0x030000FF
    x = (x | x << 8) & 0x0300F00F
    x = (x | x << 4) & 0x030C30C3
    return (x | x << 2) & 0x09249249


@triton.jit
def interleave(points: tl.tensor, codes: tl.tensor, n: tl.tensor, B: tl.constexpr) -> None:
    i = tl.program_id(0) * B + tl.arange(0, B)
    x, y, z = load_three(points + 3 * i, i < n, 1024.0)
    tl.store(codes + i, spread(x) << 2 | spread(y) << 1 | spread(z), i < n)


def morton_codes(points: Tensor, codes: Tensor) -> list[Run]:
    return settings(codes, SIZES, partial(over(interleave, len(codes)), points, codes, len(codes)), WARPS)
