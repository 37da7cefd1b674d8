"""The workloads in OpenCL, for PoCL."""

import workloads
from workloads import BLOCK, BODIES, ROWS, TILE, Array, Job, Peer

OPENCL_SAXPY = """
kernel void saxpy(global const float *x, global float *y) {
    size_t i = get_global_id(0);
    y[i] = 2.0f * x[i] + y[i];
}
"""
OPENCL_REST = """
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)
kernel void mandelbrot(global int *out) {
    int j = get_global_id(0), i = get_global_id(1), n = 0;
    float cx = j * (3.0f / SIDE) - 2.0f, cy = i * (3.0f / SIDE) - 1.5f, x = 0, y = 0;
    for (; n < ITERS && x * x + y * y <= 4.0f; n++) {
        float t = x * x - y * y + cx;
        y = 2.0f * x * y + cy;
        x = t;
    }
    out[i * SIDE + j] = n;
}
kernel void nbody(global const float *pos, global const float *mass, global float *out) {
    int i = get_global_id(0);
    float x = pos[3 * i], y = pos[3 * i + 1], z = pos[3 * i + 2], ax = 0, ay = 0, az = 0;
    for (int j = 0; j < BODIES; j++) {
        float dx = pos[3 * j] - x, dy = pos[3 * j + 1] - y, dz = pos[3 * j + 2] - z;
        float r = 1.0f / sqrt(dx * dx + dy * dy + dz * dz + (float)SOFT), s = mass[j] * r * r * r;
        ax += dx * s, ay += dy * s, az += dz * s;
    }
    out[3 * i] = ax, out[3 * i + 1] = ay, out[3 * i + 2] = az;
}
kernel void stencil(global const float *a, global float *out) {
    int j = get_global_id(0), i = get_global_id(1);
    float column = a[i * GRID + j] + a[max(i - 1, 0) * GRID + j] + a[min(i + 1, GRID - 1) * GRID + j];
    out[i * GRID + j] = 0.2f * (column + a[i * GRID + max(j - 1, 0)] + a[i * GRID + min(j + 1, GRID - 1)]);
}
kernel void sum(global const float *x, global float *out) {
    local float s[BLOCK];
    int t = get_local_id(0);
    s[t] = x[get_global_id(0)];
    SYNC;
    for (int d = BLOCK / 2; d > 0; d /= 2) { if (t < d) s[t] += s[t + d]; SYNC; }
    if (t == 0) out[get_group_id(0)] = s[0];
}
kernel void softmax(global const float *a, global float *out) {
    local float s[BLOCK];
    int t = get_local_id(0), row = get_group_id(0) * COLS;
    float top = -INFINITY, total = 0;
    for (int j = t; j < COLS; j += BLOCK) top = fmax(top, a[row + j]);
    s[t] = top;
    SYNC;
    for (int d = BLOCK / 2; d > 0; d /= 2) { if (t < d) s[t] = fmax(s[t], s[t + d]); SYNC; }
    top = s[0];
    SYNC;
    for (int j = t; j < COLS; j += BLOCK) total += out[row + j] = exp(a[row + j] - top);
    s[t] = total;
    SYNC;
    for (int d = BLOCK / 2; d > 0; d /= 2) { if (t < d) s[t] += s[t + d]; SYNC; }
    for (int j = t; j < COLS; j += BLOCK) out[row + j] /= s[0];
}
kernel void matmul(global const float *a, global const float *b, global float *out) {
    local float ta[TILE][TILE], tb[TILE][TILE];
    int x = get_local_id(0), y = get_local_id(1), j = get_global_id(0), i = get_global_id(1);
    float acc = 0;
    for (int k0 = 0; k0 < MAT; k0 += TILE) {
        ta[y][x] = a[i * MAT + k0 + x];
        tb[y][x] = b[(k0 + y) * MAT + j];
        SYNC;
        for (int k = 0; k < TILE; k++) acc += ta[y][k] * tb[k][x];
        SYNC;
    }
    out[i * MAT + j] = acc;
}
"""


def peer(tiny: bool = False) -> Peer:
    import pyopencl as cl
    import pyopencl.array

    try:
        pocl = next(p for p in cl.get_platforms() if "Portable" in p.name)
    except (cl.Error, StopIteration) as error:
        raise ModuleNotFoundError("no PoCL platform") from error
    queue = cl.CommandQueue(cl.Context(pocl.get_devices(cl.device_type.CPU)[:1]))
    sizes = [
        f"-D{k}={getattr(workloads, k)}"
        for k in ("SIDE", "ITERS", "BODIES", "GRID", "BLOCK", "COLS", "MAT", "TILE", "SOFT")
    ]
    program = cl.Program(queue.context, OPENCL_SAXPY + ("" if tiny else OPENCL_REST)).build(sizes)

    def bind(name: str, host: list[Array]) -> Job:
        fn, args = cl.Kernel(program, name), [cl.array.to_device(queue, a) for a in host]
        grid = {"nbody": (BODIES,), "softmax": (ROWS * BLOCK,)}.get(name, host[0].shape)
        group = (BLOCK,) if len(grid) == 1 else (TILE, TILE)
        return lambda: fn(queue, grid, group, *(a.data for a in args)).wait(), args[-1].get

    return pocl.version.split("PoCL ")[-1].split("+")[0].split()[0], bind
