"""The workloads in Numba."""

from importlib.metadata import version

import numpy as np
from workloads import BLOCK, BODIES, COLS, GRID, ITERS, MAT, REGULAR, ROWS, SIDE, SOFT, TILE, N, Peer, f32


def peer(tiny: bool = False) -> Peer:
    """Numba has no blocks on the CPU: a block is one iteration of a parallel loop."""
    from numba import njit, prange

    kernel = njit(parallel=True, cache=tiny)

    @kernel
    def saxpy(x, y):
        for i in prange(x.size):
            y[i] = f32(2) * x[i] + y[i]

    @kernel
    def mandelbrot(out):
        for i in prange(SIDE):
            for j in range(SIDE):
                cx, cy = f32(j) * f32(3 / SIDE) - f32(2), f32(i) * f32(3 / SIDE) - f32(1.5)
                x, y, n = f32(0), f32(0), 0
                while n < ITERS and x * x + y * y <= f32(4):
                    x, y = x * x - y * y + cx, f32(2) * x * y + cy
                    n += 1
                out[i, j] = n

    @kernel
    def nbody(pos, mass, out):
        for i in prange(BODIES):
            ax = ay = az = f32(0)
            for j in range(BODIES):
                dx, dy, dz = pos[j, 0] - pos[i, 0], pos[j, 1] - pos[i, 1], pos[j, 2] - pos[i, 2]
                r = f32(1) / np.sqrt(dx * dx + dy * dy + dz * dz + f32(SOFT))
                s = mass[j] * r * r * r
                ax += dx * s
                ay += dy * s
                az += dz * s
            out[i, 0], out[i, 1], out[i, 2] = ax, ay, az

    @kernel
    def stencil(a, out):
        for row in prange(GRID):
            i = np.int64(row)  # prange counts unsigned.
            for j in range(GRID):
                column = a[i, j] + a[max(i - 1, 0), j] + a[min(i + 1, GRID - 1), j]
                out[i, j] = f32(0.2) * (column + a[i, max(j - 1, 0)] + a[i, min(j + 1, GRID - 1)])

    @kernel
    def block_sum(x, out):
        for b in prange(N // BLOCK):
            total = f32(0)
            for t in range(BLOCK):
                total += x[b * BLOCK + t]
            out[b] = total

    @kernel
    def softmax(a, out):
        for i in prange(ROWS):
            top, total = a[i, 0], f32(0)
            for j in range(COLS):
                top = max(top, a[i, j])
            for j in range(COLS):
                out[i, j] = np.exp(a[i, j] - top)
                total += out[i, j]
            for j in range(COLS):
                out[i, j] /= total

    @kernel
    def matmul(a, b, out):
        for block in prange(MAT // TILE):
            i0 = block * TILE
            for j0 in range(0, MAT, TILE):
                acc = np.zeros((TILE, TILE), f32)
                for k0 in range(0, MAT, TILE):
                    for i in range(TILE):
                        for k in range(TILE):
                            for j in range(TILE):
                                acc[i, j] += a[i0 + i, k0 + k] * b[k0 + k, j0 + j]
                out[i0 : i0 + TILE, j0 : j0 + TILE] = acc

    kernels = dict(zip(REGULAR, (saxpy, mandelbrot, nbody, stencil, block_sum, softmax, matmul)))
    return version("numba"), lambda name, host: (lambda: kernels[name](*host), lambda: host[-1])
