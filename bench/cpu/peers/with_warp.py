"""The workloads in Warp."""

from typing import Any

from workloads import BLOCK, BODIES, COLS, GRID, ITERS, MAT, ROWS, SIDE, SOFT, TILE, Array, Job, N, Peer


def peer(tiny: bool = False) -> Peer:
    """Warp runs on one core, with one thread for each block."""
    import warp as wp

    wp.config.enable_backward = False
    kernel = wp.kernel(module="unique")  # Compile only what is launched.
    vec, mat = wp.array(dtype=float), wp.array2d(dtype=float)
    ints, doubles, points = (wp.array(dtype=kind) for kind in (int, wp.float64, wp.vec3))

    @kernel
    def saxpy(x: vec, y: vec):
        i = wp.tid()
        y[i] = 2.0 * x[i] + y[i]

    def bind(name: str, host: list[Array]) -> Job:
        kinds = [{(2,): wp.vec2, (3,): wp.vec3}.get(a.shape[1:], Any) for a in host]
        args = [wp.array(a, dtype=kind, device="cpu") for a, kind in zip(host, kinds)]
        if name in tiled:
            fn, dim = tiled[name]
            return lambda: wp.launch_tiled(fn, dim=dim, inputs=args, block_dim=BLOCK, device="cpu"), args[-1].numpy
        threads = args[0 if name == "scatter" else -1].shape
        return lambda: wp.launch(plain[name], dim=threads, inputs=args, device="cpu"), args[-1].numpy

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

    @kernel
    def sparse(starts: ints, columns: ints, values: doubles, x: doubles, y: doubles):
        i = wp.tid()
        total = wp.float64(0.0)
        for j in range(starts[i], starts[i + 1]):
            total += values[j] * x[columns[j]]
        y[i] = total

    @kernel
    def scatter(position: wp.array(dtype=wp.vec2), cells: mat):
        p = position[wp.tid()]
        i, j = int(p[0]), int(p[1])
        u, v = p[0] - float(i), p[1] - float(j)
        wp.atomic_add(cells, i, j, (1.0 - u) * (1.0 - v))
        wp.atomic_add(cells, i, j + 1, (1.0 - u) * v)
        wp.atomic_add(cells, i + 1, j, u * (1.0 - v))
        wp.atomic_add(cells, i + 1, j + 1, u * v)

    Stack = wp.types.vector(32, wp.int32)

    @kernel
    def rays(low: points, high: points, first: ints, origin: points, way: points, hit: vec):
        start = origin[wp.tid()]
        inverse = wp.cw_div(wp.vec3(1.0), way[wp.tid()])
        stack = Stack()
        depth = int(1)  # noqa: UP018, RUF046
        best = float(1000.0)  # noqa: UP018
        while depth > 0:
            depth -= 1
            node = stack[depth]
            a, b = wp.cw_mul(low[node] - start, inverse), wp.cw_mul(high[node] - start, inverse)
            enters = wp.max(wp.max(wp.min(a, b)), 0.0)
            if enters < wp.min(wp.min(wp.max(a, b)), best):
                child = first[node]
                if child == 0:
                    best = enters
                else:
                    stack[depth] = child
                    stack[depth + 1] = child + 1
                    depth += 2
        hit[wp.tid()] = best

    plain |= {"sparse": sparse, "scatter": scatter, "rays": rays}
    plain |= {"mandelbrot": mandelbrot, "nbody": nbody, "stencil": stencil}
    tiled |= {"sum": (block_sum, [N // BLOCK]), "softmax": (softmax, [ROWS]), "matmul": (matmul, [MAT // TILE] * 2)}
    return wp.__version__, bind
