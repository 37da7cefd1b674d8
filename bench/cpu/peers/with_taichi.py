"""The workloads in Taichi."""

from importlib.metadata import version
from typing import Any

import numpy as np
from workloads import BLOCK, BODIES, COLS, GRID, ITERS, MAT, REGULAR, ROWS, SIDE, SOFT, TILE, Array, Job, N, Peer


def peer(tiny: bool = False) -> Peer:
    """Taichi has no shared arrays or barriers on the CPU: a block is one iteration of a parallel loop."""
    import taichi as ti

    ti.init(arch=ti.cpu)
    nd = ti.types.ndarray() if tiny else ti.template()  # Arrays start sooner; fields run faster.

    @ti.kernel
    def saxpy(x: nd, y: nd):
        for i in x:
            y[i] = 2.0 * x[i] + y[i]

    @ti.kernel
    def mandelbrot(out: nd):
        for i, j in out:
            cx, cy = j * (3 / SIDE) - 2.0, i * (3 / SIDE) - 1.5
            x, y, n = 0.0, 0.0, 0
            while n < ITERS and x * x + y * y <= 4.0:
                x, y = x * x - y * y + cx, 2.0 * x * y + cy
                n += 1
            out[i, j] = n

    @ti.kernel
    def nbody(pos: nd, mass: nd, out: nd):
        for i in range(BODIES):
            acc = ti.math.vec3(0.0)
            for j in range(BODIES):
                d = pos[j] - pos[i]
                r = 1.0 / ti.sqrt(d.dot(d) + SOFT)
                acc += d * (mass[j] * r * r * r)
            out[i] = acc

    @ti.kernel
    def stencil(a: nd, out: nd):
        for i, j in out:
            column = a[i, j] + a[ti.max(i - 1, 0), j] + a[ti.min(i + 1, GRID - 1), j]
            out[i, j] = 0.2 * (column + a[i, ti.max(j - 1, 0)] + a[i, ti.min(j + 1, GRID - 1)])

    @ti.kernel
    def block_sum(x: nd, out: nd):
        for b in range(N // BLOCK):
            total = 0.0
            for t in range(BLOCK):
                total += x[b * BLOCK + t]
            out[b] = total

    @ti.kernel
    def softmax(a: nd, out: nd):
        for i in range(ROWS):
            top, total = a[i, 0], 0.0
            for j in range(COLS):
                top = ti.max(top, a[i, j])
            for j in range(COLS):
                e = ti.exp(a[i, j] - top)
                out[i, j] = e
                total += e
            for j in range(COLS):
                out[i, j] = out[i, j] / total

    @ti.kernel
    def matmul(a: nd, b: nd, out: nd):
        for bi, bj in ti.ndrange(MAT // TILE, MAT // TILE):
            for i in range(bi * TILE, bi * TILE + TILE):
                acc = ti.Vector.zero(ti.f32, TILE)
                for k in range(MAT):
                    for j in ti.static(range(TILE)):
                        acc[j] += a[i, k] * b[k, bj * TILE + j]
                for j in ti.static(range(TILE)):
                    out[i, bj * TILE + j] = acc[j]

    kernels = dict(zip(REGULAR, (saxpy, mandelbrot, nbody, stencil, block_sum, softmax, matmul)))

    def field(a: Array) -> Any:
        kind = ti.i32 if a.dtype == np.int32 else ti.f32
        f = ti.Vector.field(3, kind, len(a)) if a.shape[1:] == (3,) else ti.field(kind, a.shape)
        f.from_numpy(a)
        return f

    def bind(name: str, host: list[Array]) -> Job:
        args = host if tiny else [field(a) for a in host]
        return lambda: (kernels[name](*args), ti.sync()), args[-1].copy if tiny else args[-1].to_numpy

    return version("taichi"), bind
