"""The CPU suite's workloads: their sizes, their data, and what NumPy makes of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

N, SIDE, ITERS, BODIES, GRID = 1 << 24, 1024, 256, 4096, 4096
BLOCK, ROWS, COLS, MAT, TILE, SOFT = 256, 4096, 1024, 512, 16, 0.01
WORKLOADS = ("saxpy", "mandelbrot", "nbody", "stencil", "sum", "softmax", "matmul")
TITLES = (
    "saxpy 2²⁴",
    "mandelbrot 1024², 256 steps",
    "nbody 4096",
    "stencil 4096²",
    "sum 2²⁴, by tiles of 256",
    "softmax 4096 × 1024",
    "matmul 512³",
)

f32 = np.float32
Array = NDArray[Any]
Job = tuple[Callable[[], object], Callable[[], Array]]  # Launch and wait; read the result.
Peer = tuple[str, Callable[[str, list[Array]], Job]]  # Version; bind a workload to its arrays.


def arrays(name: str) -> list[Array]:
    """A workload's arguments, with the output last."""
    rng = np.random.default_rng(0)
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
        case _:
            want = a @ rest[0]
    return bool(np.abs(got - want).max() <= 1e-4 * np.abs(want).max())
