"""The workloads in Warp."""

from typing import Any

from workloads import BLOCK, BODIES, COLS, GRID, ITERS, MAT, ROWS, SIDE, SOFT, TILE, Array, Job, N, Peer


def peer(tiny: bool = False) -> Peer:
    """Warp runs on one core, with one thread for each block."""
    import warp as wp

    wp.config.enable_backward = False
    kernel = wp.kernel(module="unique")  # Compile only what is launched.
    vec, mat = wp.array(dtype=float), wp.array2d(dtype=float)

    @kernel
    def saxpy(x: vec, y: vec):
        i = wp.tid()
        y[i] = 2.0 * x[i] + y[i]

    def bind(name: str, host: list[Array]) -> Job:
        kinds = [wp.vec3 if a.shape[1:] == (3,) else Any for a in host]
        args = [wp.array(a, dtype=kind, device="cpu") for a, kind in zip(host, kinds)]
        if name in tiled:
            fn, dim = tiled[name]
            return lambda: wp.launch_tiled(fn, dim=dim, inputs=args, block_dim=BLOCK, device="cpu"), args[-1].numpy
        return lambda: wp.launch(plain[name], dim=args[-1].shape, inputs=args, device="cpu"), args[-1].numpy

    plain, tiled = {"saxpy": saxpy}, {}
    if tiny:
        return "", bind

    @kernel
    def mandelbrot(out: wp.array2d(dtype=int)):
        i, j = wp.tid()
        cx = float(j) * (3.0 / float(SIDE)) - 2.0
        cy = float(i) * (3.0 / float(SIDE)) - 1.5
        x = float(0.0)  # noqa: UP018 (Warp needs the call to make a variable.)
        y = float(0.0)  # noqa: UP018
        n = int(0)  # noqa: UP018, RUF046
        while n < ITERS and x * x + y * y <= 4.0:
            t = x * x - y * y + cx
            y = 2.0 * x * y + cy
            x = t
            n += 1
        out[i, j] = n

    @kernel
    def nbody(pos: wp.array(dtype=wp.vec3), mass: vec, out: wp.array(dtype=wp.vec3)):
        i = wp.tid()
        p = pos[i]
        acc = wp.vec3()
        for j in range(BODIES):
            d = pos[j] - p
            r = 1.0 / wp.sqrt(wp.dot(d, d) + SOFT)
            acc += d * (mass[j] * r * r * r)
        out[i] = acc

    @kernel
    def stencil(a: mat, out: mat):
        i, j = wp.tid()
        column = a[i, j] + a[wp.max(i - 1, 0), j] + a[wp.min(i + 1, GRID - 1), j]
        out[i, j] = 0.2 * (column + a[i, wp.max(j - 1, 0)] + a[i, wp.min(j + 1, GRID - 1)])

    @kernel
    def block_sum(x: vec, out: vec):
        b = wp.tid()
        wp.tile_store(out, wp.tile_sum(wp.tile_load(x, shape=BLOCK, offset=b * BLOCK)), offset=b)

    @kernel
    def softmax(a: mat, out: mat):
        i = wp.tid()
        row = wp.tile_load(a[i], shape=COLS)
        e = wp.tile_map(wp.exp, row - wp.tile_broadcast(wp.tile_max(row), shape=(COLS,)))
        total = wp.tile_sum(e)
        wp.tile_store(out[i], e * (1.0 / total[0]))

    @kernel
    def matmul(a: mat, b: mat, out: mat):
        i, j = wp.tid()
        acc = wp.tile_zeros(shape=(TILE, TILE), dtype=float)
        for k in range(MAT // TILE):
            ta = wp.tile_load(a, shape=(TILE, TILE), offset=(i * TILE, k * TILE))
            tb = wp.tile_load(b, shape=(TILE, TILE), offset=(k * TILE, j * TILE))
            wp.tile_matmul(ta, tb, acc)
        wp.tile_store(out, acc, offset=(i * TILE, j * TILE))

    plain |= {"mandelbrot": mandelbrot, "nbody": nbody, "stencil": stencil}
    tiled |= {"sum": (block_sum, [N // BLOCK]), "softmax": (softmax, [ROWS]), "matmul": (matmul, [MAT // TILE] * 2)}
    return wp.__version__, bind
