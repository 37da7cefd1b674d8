"""Prints the seconds that Numba's CUDA simulator takes for a 64³ tiled matmul. Set NUMBA_ENABLE_CUDASIM=1."""

import time

import numpy as np
from numba import cuda, float32
from workloads import TILE, f32


@cuda.jit
def matmul(a, b, out):
    ta = cuda.shared.array((TILE, TILE), float32)
    tb = cuda.shared.array((TILE, TILE), float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    j, i = cuda.grid(2)
    acc = f32(0)
    for k0 in range(0, a.shape[1], TILE):
        ta[y, x], tb[y, x] = a[i, k0 + x], b[k0 + y, j]
        cuda.syncthreads()
        for k in range(TILE):
            acc += ta[y, k] * tb[k, x]
        cuda.syncthreads()
    out[i, j] = acc


a, b, out = np.random.default_rng(0).random((3, 64, 64), f32)
start = time.perf_counter()
matmul[(64 // TILE,) * 2, (TILE, TILE)](a, b, out)
print(time.perf_counter() - start)
assert np.allclose(out, a @ b, rtol=1e-4)
