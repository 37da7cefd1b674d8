# mypy: disallow-untyped-decorators=False
"""Triton's side of the plain suite. Each function gives one launch for each setting, and the quickest counts."""

from functools import partial
from typing import Any

import triton
import triton.language as tl
from cases import Run, Tensor
from triton_kernels import settings

SIZES, WARPS = (128, 256, 512), (2, 4)
WIDE_SIZES, WIDE_WARPS = (256, 512, 1024, 2048), (4, 8)


def over(kernel: Any, n: int, rows: int = 1) -> Any:
    """The kernel with a program for each `B` of `n` items, and a second axis for the rows."""
    return kernel[lambda chosen: (triton.cdiv(n, chosen["B"]), rows)]


def over_rows(kernel: Any, m: int, n: int) -> Any:
    """The kernel with a program for each `B` items of each row."""
    return kernel[lambda chosen: (m * triton.cdiv(n, chosen["B"]),)]


@triton.jit
def own_items(n: tl.tensor, B: tl.constexpr) -> tl.tuple:
    return tl.program_id(0) // tl.cdiv(n, B), tl.program_id(0) % tl.cdiv(n, B) * B + tl.arange(0, B)


@triton.jit
def turn_heads(x: tl.tensor, c: tl.tensor, s: tl.tensor, HEADS: tl.constexpr, B: tl.constexpr) -> None:
    at = x + tl.arange(0, HEADS)[:, None] * 2 * B + tl.arange(0, B)[None, :]
    a, b = tl.load(at), tl.load(at + B)
    tl.store(at, a * c - b * s)
    tl.store(at + B, b * c + a * s)


@triton.jit
def rope_token(
    q: tl.tensor,
    k: tl.tensor,
    cosine: tl.tensor,
    sine: tl.tensor,
    stride: tl.tensor,
    Q: tl.constexpr,
    K: tl.constexpr,
    B: tl.constexpr,
) -> None:
    t = tl.program_id(0)
    at = t * B + tl.arange(0, B)[None, :]
    c, s = tl.load(cosine + at), tl.load(sine + at)
    turn_heads(q + t * stride, c, s, Q, B)
    turn_heads(k + t * stride, c, s, K, B)


def rope(q: Tensor, k: Tensor, cosine: Tensor, sine: Tensor) -> list[Run]:
    launch = partial(rope_token[(len(q),)], q, k, cosine, sine, q.stride(0), q.shape[1], k.shape[1])
    return settings((q, k), (cosine.shape[1],), launch)


@triton.jit
def log_softmax_row(x: tl.tensor, y: tl.tensor, N: tl.constexpr, B: tl.constexpr) -> None:
    row, top, total = tl.program_id(0).to(tl.int64) * N, -float("inf"), 0.0
    for at in range(0, N, B):
        j = at + tl.arange(0, B)
        v = tl.load(x + row + j, j < N, -float("inf")).to(tl.float32)
        higher = tl.maximum(top, tl.max(v, 0))
        top, total = higher, total * tl.exp(top - higher) + tl.sum(tl.exp(v - higher), 0)
    for at in range(0, N, B):
        j = at + tl.arange(0, B)
        tl.store(y + row + j, tl.load(x + row + j, j < N).to(tl.float32) - (top + tl.log(total)), j < N)


def log_softmax(x: Tensor, y: Tensor) -> list[Run]:
    return settings(y, (8192, 32768), partial(log_softmax_row[(len(x),)], x, y, x.shape[1]), (16, 32))


@triton.jit
def scale_part(x: tl.tensor, factor: tl.tensor, y: tl.tensor, n: tl.tensor, B: tl.constexpr) -> None:
    i = tl.program_id(0).to(tl.int64) * B + tl.arange(0, B)
    tl.store(y + i, tl.load(x + i, i < n).to(tl.float32) * factor, i < n)


def scale(x: Tensor, factor: float, y: Tensor) -> list[Run]:
    return settings(y, (4096,), partial(over(scale_part, x.numel()), x, factor, y, x.numel()))


@triton.jit
def add_rms_norm_row(
    x: tl.tensor, residual: tl.tensor, w: tl.tensor, y: tl.tensor, N: tl.constexpr, B: tl.constexpr
) -> None:
    j = tl.arange(0, B)
    i = tl.program_id(0) * N + j
    v = tl.load(x + i, j < N, 0).to(tl.float32) + tl.load(residual + i, j < N, 0)
    tl.store(residual + i, v, j < N)
    tl.store(y + i, v * tl.rsqrt(tl.sum(v * v, 0) / N + 1e-6) * tl.load(w + j, j < N), j < N)


def add_rms_norm(x: Tensor, residual: Tensor, w: Tensor, y: Tensor) -> list[Run]:
    rows, n = x.shape
    return settings(
        (residual, y), (triton.next_power_of_2(n),), partial(add_rms_norm_row[(rows,)], x, residual, w, y, n)
    )


@triton.jit
def then(keep: tl.tensor, add: tl.tensor, later_keep: tl.tensor, later_add: tl.tensor) -> tl.tuple:
    return keep * later_keep, later_keep * add + later_add


@triton.jit
def scan_row(x: tl.tensor, delta: tl.tensor, rate: tl.tensor, y: tl.tensor, N: tl.constexpr, B: tl.constexpr) -> None:
    j = tl.arange(0, B)
    i = tl.program_id(0) * N + j
    d = tl.load(delta + i, j < N, 0).to(tl.float32)
    updates = tl.exp(d * tl.load(rate + tl.program_id(0))), d * tl.load(x + i, j < N, 0)
    _, state = tl.associative_scan(updates, 0, then)
    tl.store(y + i, state, j < N)


def selective_scan(x: Tensor, delta: Tensor, rate: Tensor, y: Tensor) -> list[Run]:
    rows, n = x.shape
    return settings(y, (triton.next_power_of_2(n),), partial(scan_row[(rows,)], x, delta, rate, y, n))


@triton.jit
def cache_token(
    k: tl.tensor,
    v: tl.tensor,
    slots: tl.tensor,
    k_cache: tl.tensor,
    v_cache: tl.tensor,
    stride: tl.tensor,
    B: tl.constexpr,
) -> None:
    t, j = tl.program_id(0), tl.arange(0, B)
    slot = tl.load(slots + t)
    if slot >= 0:
        tl.store(k_cache + slot * B + j, tl.load(k + t * stride + j))
        tl.store(v_cache + slot * B + j, tl.load(v + t * stride + j))


def kv_cache_write(k: Tensor, v: Tensor, slots: Tensor, *caches: Tensor) -> list[Run]:
    return settings(caches, (k[0].numel(),), partial(cache_token[(len(k),)], k, v, slots, *caches, k.stride(0)), (2, 4))


@triton.jit
def quantise_row(x: tl.tensor, y: tl.tensor, scales: tl.tensor, N: tl.constexpr, B: tl.constexpr) -> None:
    j = tl.arange(0, B)
    i = tl.program_id(0) * N + j
    v = tl.load(x + i, j < N, 0).to(tl.float32)
    unit = tl.maximum(tl.max(tl.abs(v), 0), 1e-10) / 127
    tl.store(y + i, tl.floor(v / unit + 0.5).to(tl.int8), j < N)
    tl.store(scales + tl.program_id(0), unit)


def quantise(x: Tensor, y: Tensor, scales: Tensor) -> list[Run]:
    rows, n = x.shape
    return settings((y, scales), (triton.next_power_of_2(n),), partial(quantise_row[(rows,)], x, y, scales, n))


@triton.jit
def gate_tokens(
    logits: tl.tensor, weights: tl.tensor, experts: tl.tensor, n: tl.tensor, K: tl.constexpr, B: tl.constexpr
) -> None:
    t, expert = tl.program_id(0) * B + tl.arange(0, B), tl.arange(0, 64)[None, :]
    v = tl.load(logits + t[:, None] * 64 + expert, t[:, None] < n, 0)
    e = tl.exp(v - tl.max(v, 1)[:, None])
    total = tl.sum(e, 1)
    for place in tl.static_range(K):
        best, at = tl.max(e, 1, return_indices=True)
        tl.store(weights + t * K + place, best / total, t < n)
        tl.store(experts + t * K + place, at, t < n)
        e = tl.where(expert == at[:, None], -1.0, e)


def top_k_gating(logits: Tensor, k: int, weights: Tensor, experts: Tensor) -> list[Run]:
    launch = partial(over(gate_tokens, len(logits)), logits, weights, experts, len(logits), k)
    return settings((weights, experts), (16, 64), launch, (2, 4))


@triton.jit
def heat_part(u: tl.tensor, rate: tl.tensor, y: tl.tensor, N: tl.constexpr, B: tl.constexpr) -> None:
    at = tl.program_id(0) * B + tl.arange(0, B)
    i, j, k = at // (N * N), at // N % N, at % N
    # The mask is the same along a row, so the loads are wide.
    inside = (i > 0) & (i < N - 1) & (j > 0) & (j < N - 1)
    own = tl.load(u + at, i < N)
    around = tl.load(u + at - N * N, inside) + tl.load(u + at + N * N, inside) + tl.load(u + at - N, inside)
    around += tl.load(u + at + N, inside) + tl.load(u + at - 1, inside) + tl.load(u + at + 1, inside)
    tl.store(y + at, tl.where(inside & (k > 0) & (k < N - 1), own + rate * (around - 6 * own), own), i < N)


def heat_3d(u: Tensor, rate: float, y: Tensor) -> list[Run]:
    return settings(y, (512, 2048), partial(over(heat_part, u.numel()), u, rate, y, len(u)), (4, 8))


@triton.jit
def relax(
    y: tl.tensor,
    inside: tl.tensor,
    own: tl.tensor,
    share: tl.tensor,
    along: tl.tensor,
    rest: tl.tensor,
    omega: tl.tensor,
) -> None:
    tl.store(y, own + omega * (share * (rest + 3 * along + 4.5 * along * along) - own), inside)


@triton.jit
def lattice_part(
    f: tl.tensor, omega: tl.tensor, y: tl.tensor, M: tl.constexpr, N: tl.constexpr, B: tl.constexpr
) -> None:
    at, plane = tl.program_id(0) * B + tl.arange(0, B), M * N
    i, j, inside = at // N, at % N, at < plane
    row, up, down, left, right = i * N, (i + M - 1) % M * N, (i + 1) % M * N, (j + N - 1) % N, (j + 1) % N
    f0, f1 = tl.load(f + at, inside), tl.load(f + plane + row + left, inside)
    f2, f3 = tl.load(f + 2 * plane + up + j, inside), tl.load(f + 3 * plane + row + right, inside)
    f4, f5 = tl.load(f + 4 * plane + down + j, inside), tl.load(f + 5 * plane + up + left, inside)
    f6, f7 = tl.load(f + 6 * plane + up + right, inside), tl.load(f + 7 * plane + down + right, inside)
    f8 = tl.load(f + 8 * plane + down + left, inside)
    density = f0 + f1 + f2 + f3 + f4 + f5 + f6 + f7 + f8
    u, v = (f1 - f3 + f5 - f6 - f7 + f8) / density, (f2 - f4 + f5 + f6 - f7 - f8) / density
    rest, cell, alongs = (
        1 - 1.5 * (u * u + v * v),
        (f0, f1, f2, f3, f4, f5, f6, f7, f8),
        (0 * u, u, v, -u, -v, u + v, v - u, -u - v, u - v),
    )
    for q in tl.static_range(9):
        share = density * (4 / 9 if q == 0 else 1 / 9 if q < 5 else 1 / 36)
        relax(y + q * plane + at, inside, cell[q], share, alongs[q], rest, omega)


def lattice_boltzmann(f: Tensor, omega: float, y: Tensor) -> list[Run]:
    return settings(y, (256, 1024), partial(over(lattice_part, f[0].numel()), f, omega, y, *f.shape[1:]), (4, 8))


@triton.jit
def pull_bodies(position: tl.tensor, mass: tl.tensor, y: tl.tensor, n: tl.tensor, B: tl.constexpr) -> None:
    i = tl.program_id(0) * B + tl.arange(0, B)
    here = position + 3 * tl.minimum(i, n - 1)[:, None]
    px, py, pz = tl.load(here), tl.load(here + 1), tl.load(here + 2)
    ax, ay, az = tl.zeros((B, 128), tl.float32), tl.zeros((B, 128), tl.float32), tl.zeros((B, 128), tl.float32)
    for at in range(0, n, 128):
        j = at + tl.arange(0, 128)[None, :]
        there = position + 3 * tl.minimum(j, n - 1)
        dx, dy, dz = tl.load(there) - px, tl.load(there + 1) - py, tl.load(there + 2) - pz
        inverse = tl.rsqrt(0.01 + dx * dx + dy * dy + dz * dz)
        pull = tl.load(mass + j, j < n, 0) * inverse * inverse * inverse
        ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
    tl.store(y + 3 * i, tl.sum(ax, 1), i < n)
    tl.store(y + 3 * i + 1, tl.sum(ay, 1), i < n)
    tl.store(y + 3 * i + 2, tl.sum(az, 1), i < n)


def nbody(position: Tensor, mass: Tensor, y: Tensor) -> list[Run]:
    return settings(y, (8, 16), partial(over(pull_bodies, len(mass)), position, mass, y, len(mass)), (2, 4))


@triton.jit
def scatter_particles(
    position: tl.tensor, mass: tl.tensor, nodes: tl.tensor, n: tl.tensor, N: tl.constexpr, B: tl.constexpr
) -> None:
    i = tl.program_id(0) * B + tl.arange(0, B)
    at, inside = position + 3 * i, i < n
    x, y, z, own = tl.load(at, inside), tl.load(at + 1, inside), tl.load(at + 2, inside), tl.load(mass + i, inside)
    cell = nodes + (x.to(tl.int32) * N + y.to(tl.int32)) * N + z.to(tl.int32)
    x, y, z = x - tl.floor(x), y - tl.floor(y), z - tl.floor(z)
    for corner in tl.static_range(8):
        share = own * (x if corner & 4 else 1 - x) * (y if corner & 2 else 1 - y) * (z if corner & 1 else 1 - z)
        tl.atomic_add(cell + (corner // 4 * N + corner // 2 % 2) * N + corner % 2, share, inside, sem="relaxed")


def particle_to_grid(position: Tensor, mass: Tensor, size: int, nodes: Tensor) -> list[Run]:
    def launch(**chosen: int) -> None:
        over(scatter_particles, len(mass))(position, mass, nodes.zero_(), len(mass), size, **chosen)

    return settings(nodes, (256, 1024), launch, (4, 8))
