"""The CPU suite's workloads: their sizes, their data, and what NumPy makes of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

N, SIDE, ITERS, BODIES, GRID = 1 << 24, 1024, 256, 4096, 4096
BLOCK, ROWS, COLS, MAT, TILE, SOFT = 256, 4096, 1024, 512, 16, 0.01
SPARSE, PARTICLES, CELLS, RAYS, LEAVES = 1 << 16, 1 << 20, 256, 1 << 15, 1 << 12
TITLES = {
    "saxpy": "saxpy 2²⁴",
    "mandelbrot": "mandelbrot 1024², 256 steps",
    "nbody": "nbody 4096",
    "stencil": "stencil 4096²",
    "sum": "sum 2²⁴, by tiles of 256",
    "softmax": "softmax 4096 × 1024",
    "matmul": "matmul 512³, by `shared` tiles",
    "tile_matmul": "matmul 512³, by `@`",
    "bf16_matmul": "the same in exact `bf16`",
    "sparse": "CSR times a vector, 2²⁰ `f64`",
    "scatter": "2²⁰ particles to 256² cells",
    "rays": "2¹⁵ rays through 2¹² boxes",
}
REGULAR, IRREGULAR = list(TITLES)[:7], list(TITLES)[-3:]

f32 = np.float32
Array = NDArray[Any]
Job = tuple[Callable[[], object], Callable[[], Array]]  # Launch and wait; read the result.
Peer = tuple[str, Callable[[str, list[Array]], Job]]  # Version; bind a workload to its arrays.


def as_f32(array: Array) -> Array:
    """NumPy has no `bf16`, so its bits stand for it."""
    return (array.astype(np.uint32) << 16).view(f32) if array.dtype == np.uint16 else array


def tree(rng: np.random.Generator) -> list[Array]:
    """Small boxes in the unit cube, halved along each axis in turn. The children of node `i` are `2i + 1` and `2i + 2`."""
    centres = rng.random((LEAVES, 3), f32)
    for level in range(LEAVES.bit_length() - 1):
        groups = centres.reshape(1 << level, -1, 3)
        centres = np.take_along_axis(groups, groups[:, :, level % 3].argsort()[:, :, None], 1).reshape(-1, 3)
    levels = [centres.reshape(1 << level, -1, 3) for level in range(LEAVES.bit_length())]
    low, high = (np.concatenate([end(level, axis=1) for level in levels]) for end in (np.min, np.max))
    first = np.arange(1, 4 * LEAVES - 1, 2, dtype=np.int32)
    return [low - f32(0.01), high + f32(0.01), np.where(first < len(first), first, 0)]


def arrays(name: str) -> list[Array]:
    """A workload's arguments, with the output last."""
    rng = np.random.default_rng(0)
    match name:
        case "sparse":
            starts = np.cumsum([0, *rng.integers(0, 33, SPARSE)], dtype=np.int32)
            columns = rng.integers(0, SPARSE, starts[-1], np.int32)
            return [starts, columns, rng.random(len(columns)), rng.random(SPARSE), np.zeros(SPARSE)]
        case "tile_matmul":
            return arrays("matmul")
        case "bf16_matmul":
            a, b, c = arrays("matmul")
            return [*((x.view(np.uint32) >> 16).astype(np.uint16) for x in (a, b)), c]
        case "scatter":
            return [rng.random((PARTICLES, 2), f32) * f32(CELLS - 1.5), np.zeros((CELLS, CELLS), f32)]
        case "rays":
            return [*tree(rng), rng.random((RAYS, 3), f32), rng.standard_normal((RAYS, 3), f32), np.zeros(RAYS, f32)]
    shapes: dict[str, list[tuple[int, ...]]] = {
        "saxpy": [(N,), (N,)],
        "mandelbrot": [(SIDE, SIDE)],
        "nbody": [(BODIES, 3), (BODIES,), (BODIES, 3)],
        "stencil": [(GRID, GRID)] * 2,
        "sum": [(N,), (N // BLOCK,)],
        "softmax": [(ROWS, COLS)] * 2,
        "matmul": [(MAT, MAT)] * 3,
    }
    *inputs, output = shapes[name]
    out = rng.random(output, f32) if name == "saxpy" else np.zeros(output, np.int32 if name == "mandelbrot" else f32)
    return [*(rng.random(shape, f32) for shape in inputs), out]


def correct(name: str, got: Array) -> bool:
    """Compare the result of one launch with NumPy's."""
    a, *rest = arrays(name)
    match name:
        case "saxpy":
            want = 2 * a + rest[0]
        case "mandelbrot":
            axis = np.arange(SIDE, dtype=f32) * f32(3 / SIDE)
            cx, cy = np.meshgrid(axis - 2, axis - 1.5)
            x, y, live = np.zeros_like(cx), np.zeros_like(cx), np.ones(a.shape, bool)
            with np.errstate(all="ignore"):
                for _ in range(ITERS):
                    live &= x * x + y * y <= 4
                    a += live
                    x, y = x * x - y * y + cx, 2 * x * y + cy
            return bool(np.mean(got != a) < 0.005)  # Fused multiply-adds move boundary pixels.
        case "nbody":
            want = np.array([rest[0] * (((a - p) ** 2).sum(1) + SOFT) ** -1.5 @ (a - p) for p in a])
        case "stencil":
            p = np.pad(a, 1, "edge")
            want = 0.2 * (a + p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:])
        case "sum":
            want = a.reshape(-1, BLOCK).sum(1)
        case "softmax":
            e = np.exp(a - a.max(1, keepdims=True))
            want = e / e.sum(1, keepdims=True)
        case "sparse":
            rows = np.repeat(np.arange(SPARSE), np.diff(a))
            want = np.bincount(rows, rest[1] * rest[2][rest[0]], SPARSE)
        case "scatter":
            want, cell = np.zeros(got.shape), a.astype(int)
            for corner in np.ndindex(2, 2):
                np.add.at(want, tuple((cell + corner).T), (1 - np.abs(cell + corner - a)).prod(1))
        case "rays":
            # Every 64th ray, against every leaf.
            got, origin, way = got[::64], rest[2][::64, None], rest[3][::64, None]
            ends = np.stack([(side[-LEAVES:] - origin) * (1 / way) for side in (a, rest[0])])
            enters, leaves = ends.min(0).max(2).clip(0), ends.max(0).min(2)
            return bool(np.allclose(got, np.where(enters < leaves, enters, 1000).min(1)))
        case _:
            want = as_f32(a) @ as_f32(rest[0])
    return bool(np.abs(got - want).max() <= 1e-4 * np.abs(want).max())
