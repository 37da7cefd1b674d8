# mypy: disallow-untyped-decorators=False
"""Triton's side of the further plain kernels of simulations, geometry and images."""

from functools import partial
from typing import Any

import triton
import triton.language as tl
from cases import Run, Tensor
from triton_kernels import settings
from triton_plain import SIZES, WARPS, WIDE_SIZES, WIDE_WARPS, over, over_rows, own_items


@triton.jit
def solve(
    lower: tl.tensor,
    diagonal: tl.tensor,
    upper: tl.tensor,
    right: tl.tensor,
    x: tl.tensor,
    n: tl.tensor,
    N: tl.constexpr,
    B: tl.constexpr,
) -> None:
    s = tl.program_id(0) * B + tl.arange(0, B)
    factors, values = [tl.zeros((B,), tl.float32)], [tl.zeros((B,), tl.float32)]
    for i in tl.static_range(N):
        below = tl.load(lower + i * n + s, s < n)
        pivot = tl.load(diagonal + i * n + s, s < n) - below * factors[i]
        factors += [tl.load(upper + i * n + s, s < n) / pivot]
        values += [(tl.load(right + i * n + s, s < n) - below * values[i]) / pivot]
    unknown = tl.zeros((B,), tl.float32)
    for k in tl.static_range(N):
        unknown = values[N - k] - factors[N - k] * unknown
        tl.store(x + (N - 1 - k) * n + s, unknown, s < n)


def tridiagonal(*arrays: Tensor) -> list[Run]:
    size, n = arrays[0].shape
    return settings(arrays[-1], (128, 256), partial(over(solve, n), *arrays, n, size), (4,))


@triton.jit
def cross(a: tl.tuple, b: tl.tuple) -> tl.tuple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@triton.jit
def load_three(at: tl.tensor, mask: tl.tensor, scale: tl.tensor) -> tl.tuple:
    return scale * tl.load(at, mask), scale * tl.load(at + 1, mask), scale * tl.load(at + 2, mask)


@triton.jit
def turn(
    attitude: tl.tensor,
    rate: tl.tensor,
    point: tl.tensor,
    dt: tl.tensor,
    later: tl.tensor,
    turned: tl.tensor,
    n: tl.tensor,
    B: tl.constexpr,
) -> None:
    i = tl.program_id(0) * B + tl.arange(0, B)
    v, r = load_three(attitude + 4 * i, i < n, 1.0), tl.load(attitude + 4 * i + 3, i < n)
    w, p = load_three(rate + 3 * i, i < n, 0.5 * dt), load_three(point + 3 * i, i < n, 1.0)
    c = cross(w, v)
    x, y, z = v[0] + r * w[0] + c[0], v[1] + r * w[1] + c[1], v[2] + r * w[2] + c[2]
    r -= w[0] * v[0] + w[1] * v[1] + w[2] * v[2]
    scale = tl.rsqrt(x * x + y * y + z * z + r * r)
    q = (x * scale, y * scale, z * scale, r * scale)
    c = cross(q, p)
    c = cross(q, (c[0] + q[3] * p[0], c[1] + q[3] * p[1], c[2] + q[3] * p[2]))
    for k in tl.static_range(4):
        tl.store(later + 4 * i + k, q[k], i < n)
    for k in tl.static_range(3):
        tl.store(turned + 3 * i + k, p[k] + 2 * c[k], i < n)


def spin(*arguments: Any) -> list[Run]:
    n = len(arguments[0])
    return settings(arguments[-2:], SIZES, partial(over(turn, n), *arguments, n), WARPS)


@triton.jit
def order_three(a: tl.tensor, b: tl.tensor, c: tl.tensor) -> tl.tuple:
    low, high = tl.minimum(a, b), tl.maximum(a, b)
    return tl.minimum(low, c), tl.maximum(low, tl.minimum(high, c)), tl.maximum(high, c)


@triton.jit
def median_of_nine(x: tl.tensor, y: tl.tensor, m: tl.tensor, n: tl.tensor, B: tl.constexpr) -> None:
    i, j = tl.program_id(1), tl.program_id(0) * B + tl.arange(0, B)
    above, below = tl.maximum(i - 1, 0) * n, tl.minimum(i + 1, m - 1) * n
    columns = []
    for k in tl.static_range(3):
        at = x + tl.minimum(tl.maximum(j + k - 1, 0), n - 1)
        columns += [order_three(tl.load(at + above), tl.load(at + i * n), tl.load(at + below))]
    a, b, c = columns
    found = order_three(
        order_three(a[0], b[0], c[0])[2], order_three(a[1], b[1], c[1])[1], order_three(a[2], b[2], c[2])[0]
    )
    tl.store(y + i * n + j, found[1], j < n)


def median(x: Tensor, y: Tensor) -> list[Run]:
    m, n = x.shape
    return settings(y, (512, 1024, 2048), partial(over(median_of_nine, n, m), x, y, m, n), WARPS)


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
    return settings(y, WIDE_SIZES, partial(over(trace_back, n, m), density, velocity, dt, y, m, n), WIDE_WARPS)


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

    return settings(force, (64, 128, 256), launch, WIDE_WARPS)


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
    return settings(codes, WIDE_SIZES, partial(over(interleave, len(codes)), points, codes, len(codes)), WIDE_WARPS)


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
