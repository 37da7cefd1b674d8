"""Plain kernels of further kinds: their data, their expected results, and their peers."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import torch
import torch.nn.functional as F
from cases import Case, Tensor, bf16, like, normal, plain, with_triton

further = partial(plain, group="further")
in_triton = partial(with_triton, module="triton_further")


def resize(planes: int, before: int, after: int) -> Case:
    def function(x: Tensor, rows: int, columns: int) -> Tensor:
        return F.interpolate(x[None], (rows, columns), mode="bilinear")[0]

    return like(function, 1e-4, normal(planes, before, before), after, after)


def dequantise(m: int, n: int) -> Case:
    def function(packed: Tensor, scales: Tensor) -> Tensor:
        shifts = torch.arange(0, 32, 4, dtype=torch.int32, device=packed.device)
        digits = (packed[..., None] >> shifts & 15) - 8
        return (digits.view(m, -1, 128) * scales[..., None]).view(m, n)

    return like(function, 4e-3, torch.randint(-(2**31), 2**31, (m, n // 8), dtype=torch.int32), bf16(m, n // 128))


def gemv(m: int, n: int) -> Case:
    return like(lambda a, x: a @ x, 4e-3, bf16(m, n), bf16(n))


def bias_gradient(m: int, n: int) -> Case:
    return like(lambda grad_y: grad_y.sum(0, dtype=torch.float32), 1e-5, bf16(m, n))


def bucketise(n: int, m: int) -> Case:
    return like(lambda x, edges: torch.bucketize(x, edges, out_int32=True), 0, normal(n), normal(m).sort().values)


def channels_last(batch: int, channels: int, pixels: int) -> Case:
    return like(lambda x: x.transpose(1, 2).contiguous(), 0, normal(batch, channels, pixels))


def row_sum(m: int, n: int) -> Case:
    return like(lambda x: x.sum(1), 1e-5, normal(m, n))


def row_scan(m: int, n: int) -> Case:
    return like(lambda x: x.cumsum(1), 1e-5, normal(m, n))


def directions(n: int) -> Case:
    return like(lambda x: x / x.norm(dim=1, keepdim=True), 1e-5, normal(n, 3))


def swap_heads(*shape: int) -> Case:
    return like(lambda x: x.transpose(1, 2).contiguous(), 1e-6, bf16(*shape))


def box_overlaps(m: int, n: int) -> Case:
    def function(a: Tensor, b: Tensor) -> Tensor:
        sides = [(a[:, None, k + 2].minimum(b[:, k + 2]) - a[:, None, k].maximum(b[:, k])).relu() for k in (0, 1)]
        areas = [(it[:, 2] - it[:, 0]) * (it[:, 3] - it[:, 1]) for it in (a, b)]
        return sides[0] * sides[1] / (areas[0][:, None] + areas[1] - sides[0] * sides[1])

    return like(function, 1e-5, *(torch.rand(count, 2, 2).add(0.01).cumsum(1).view(-1, 4) for count in (m, n)))


def skinning(n: int, count: int) -> Case:
    def function(rest: Tensor, bones: Tensor, weights: Tensor, maps: Tensor) -> Tensor:
        own = maps[bones]
        moved = sum(own[..., k] * rest[:, k, None, None] for k in range(3)) + own[..., 3]
        return (moved * weights[..., None]).sum(1)

    bones = torch.randint(count, (n, 4), dtype=torch.int32)
    return like(function, 1e-5, normal(n, 3), bones, torch.rand(n, 4), normal(count, 3, 4))


def option_prices(n: int) -> Case:
    def function(spot: Tensor, strike: Tensor, years: Tensor, rate: float, volatility: float) -> tuple[Tensor, Tensor]:
        spread, discounted = volatility * years.sqrt(), strike * (-rate * years).exp()
        d = (spot / discounted).log() / spread + 0.5 * spread
        near, far = (0.5 + 0.5 * (z * 0.70710678).erf() for z in (d, d - spread))
        call = spot * near - discounted * far
        return call, call - spot + discounted

    return like(function, 1e-4, torch.rand(n) * 25 + 5, torch.rand(n) * 99 + 1, torch.rand(n) * 10 + 0.25, 0.02, 0.3)


def pixel_shuffle(channels: int, side: int) -> Case:
    return like(lambda x: F.pixel_shuffle(x, 2), 1e-6, bf16(channels, side, side))


def pack_signs(n: int) -> Case:
    def function(x: Tensor) -> Tensor:
        return ((x.view(-1, 8) > 0).byte() << torch.arange(8, dtype=torch.uint8, device=x.device)).sum(
            1, dtype=torch.uint8
        )

    return like(function, 0, bf16(n))


def neighbour_forces(n: int, most: int) -> Case:
    def function(position: Tensor, neighbours: Tensor) -> Tensor:
        d = [position[:, axis] - position[:, axis][neighbours] for axis in range(3)]
        square = d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 1
        sixth = 1 / square**3
        pull = torch.where(square < 7.25, 24 * sixth * (2 * sixth - 1) / square, 0)
        return torch.stack([(part * pull).sum(0) for part in d], 1)

    # Atoms are sorted by their cells, so that their neighbours are near them in memory.
    neighbours = (torch.arange(n) + torch.randint(-200, 200, (most, n))) % n
    return like(function, 1e-3, normal(n, 3), neighbours.int())


def integrate(n: int) -> Case:
    def function(
        position: Tensor, velocity: Tensor, force: Tensor, inverse_mass: Tensor, dt: float
    ) -> tuple[Tensor, Tensor]:
        is_free, later = inverse_mass[:, None] > 0, velocity + force * inverse_mass[:, None] * dt
        return torch.where(is_free, position + later * dt, position), torch.where(is_free, later, velocity)

    position, velocity = normal(n, 3), normal(n, 3)
    inverse_mass = (torch.rand(n) - 0.1).relu()
    return like(function, 1e-5, position, velocity, normal(n, 3), inverse_mass, 0.01, changes=(position, velocity))


def tree_sums(m: int) -> Case:
    return like(lambda x: x.sum(1), 1e-5, normal(m, 256))


def elu(n: int) -> Case:
    return like(F.elu, 4e-3, bf16(n))


def stepwise(function: Callable[..., Tensor], *arguments: Any, name: str) -> Case:
    """A workload that PyTorch can only write as a loop of launches, so that its peer is Triton's."""
    y = torch.empty_like(arguments[0])
    return Case(arguments, y, partial(function, *arguments), partial(in_triton(name), *arguments, y), 1e-5)


def lstm_cell(batch: int, n: int) -> Case:
    def function(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        enter, keep, new, leave = gates.chunk(4, 1)
        state = keep.sigmoid() * cell + enter.sigmoid() * new.tanh()
        return state, leave.sigmoid() * state.tanh()

    return like(function, 8e-3, bf16(batch, 4 * n), bf16(batch, n))


def hadamard(rows: int) -> Case:
    signs = reduce(torch.kron, [torch.tensor([[1.0, 1.0], [1.0, -1.0]])] * 7)
    matrices = {dtype: signs.to(dtype) for dtype in (torch.float32, torch.bfloat16)}
    return like(lambda x: x @ matrices[x.dtype], 4e-3, bf16(rows, 128))


def tridiagonal(systems: int) -> Case:
    def function(lower: Tensor, diagonal: Tensor, upper: Tensor, right: Tensor) -> Tensor:
        pivots, x = diagonal.clone(), right.clone()
        for i in range(1, len(x)):
            pivots[i] -= lower[i] / pivots[i - 1] * upper[i - 1]
            x[i] -= lower[i] / pivots[i - 1] * x[i - 1]
        x[-1] /= pivots[-1]
        for i in reversed(range(len(x) - 1)):
            x[i] = (x[i] - upper[i] * x[i + 1]) / pivots[i]
        return x

    lower, diagonal, upper = torch.rand(3, 32, systems)
    return stepwise(function, lower, diagonal + 3, upper, normal(32, systems), name="tridiagonal")


def median(m: int, n: int) -> Case:
    def middle(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
        return a.minimum(b).maximum(a.maximum(b).minimum(c))

    def function(x: Tensor) -> Tensor:
        padded = F.pad(x[None], (1, 1, 1, 1), mode="replicate")[0]
        columns = [[padded[i : i + m, j : j + n] for i in range(3)] for j in range(3)]
        low = reduce(torch.maximum, [reduce(torch.minimum, column) for column in columns])
        high = reduce(torch.minimum, [reduce(torch.maximum, column) for column in columns])
        return middle(low, middle(*(middle(*column) for column in columns)), high)

    return like(function, 0, torch.randint(256, (m, n), dtype=torch.uint8), others=in_triton("median"))


def advantages(steps: int, n: int) -> Case:
    def function(rewards: Tensor, values: Tensor, ends: Tensor, discount: float, decay: float) -> Tensor:
        kept = discount * ~ends
        y = rewards + kept * values[1:] - values[:-1]
        for t in reversed(range(steps - 1)):
            y[t] += kept[t] * decay * y[t + 1]
        return y

    ends = torch.rand(steps, n) < 0.02
    return stepwise(function, normal(steps, n), normal(steps + 1, n), ends, 0.99, 0.95, name="advantages")


def spin(n: int) -> Case:
    def function(attitude: Tensor, rate: Tensor, point: Tensor, dt: float) -> tuple[Tensor, Tensor]:
        v, real, w = attitude[:, :3], attitude[:, 3:], 0.5 * dt * rate
        q = F.normalize(torch.cat([v + real * w + w.cross(v, 1), real - (w * v).sum(1, keepdim=True)], 1))
        return q, point + 2 * q[:, :3].cross(q[:, :3].cross(point, 1) + q[:, 3:] * point, 1)

    return like(function, 1e-5, F.normalize(normal(n, 4)), normal(n, 3), normal(n, 3), 0.01, others=in_triton("spin"))


def focal_loss(m: int, n: int) -> Case:
    def function(logits: Tensor, labels: Tensor, alpha: float) -> Tensor:
        is_right = labels[:, None] == torch.arange(n, device=logits.device)
        margin = torch.where(is_right, logits, -logits)
        return torch.where(is_right, alpha, 1 - alpha) * (-margin).sigmoid() ** 2 * -F.logsigmoid(margin)

    return like(function, 1e-5, normal(m, n), torch.randint(n, (m,), dtype=torch.int32), 0.25)


def hues(images: int, pixels: int) -> Case:
    def function(x: Tensor) -> Tensor:
        r, g, b = x.unbind(1)
        value = r.maximum(g).maximum(b)
        spread = (value - r.minimum(g).minimum(b)).clamp_min(1e-8)
        others = torch.where(value == g, 2 + (b - r) / spread, 4 + (r - g) / spread)
        return torch.stack(
            [torch.where(value == r, (g - b) / spread, others), spread / value.clamp_min(1e-8), value], 1
        )

    return like(function, 1e-5, torch.rand(images, 3, pixels))


def face_normals(side: int) -> Case:
    def function(vertices: Tensor, faces: Tensor) -> tuple[Tensor, Tensor]:
        a, b, c = (vertices[faces[:, k]] for k in range(3))
        across = (b - a).cross(c - a, 1)
        length = across.square().sum(1).sqrt()
        return across / length[:, None], 0.5 * length

    # A bumpy sheet, with two triangles in each cell.
    numbers = torch.arange(side * side, dtype=torch.int32)
    vertices = torch.stack([numbers % side, numbers // side, 0 * numbers], 1) + 0.3 * torch.rand(side * side, 3)
    corners = numbers.view(side, side)[:-1, :-1].reshape(-1, 1)
    faces = corners + torch.tensor([0, 1, side, 1, side + 1, side], dtype=torch.int32)
    return like(function, 1e-4, vertices, faces.view(-1, 3))


def decay_state(heads: int, k: int, v: int) -> Case:
    def function(state: Tensor, gates: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return gates.exp()[..., None] * state + keys.float()[..., None] * values.float()[:, None]

    state = normal(heads, k, v)
    return like(function, 1e-5, state, -torch.rand(heads, k), bf16(heads, k), bf16(heads, v), changes=(state,))


def timesteps(n: int, half: int) -> Case:
    def function(times: Tensor, half: int) -> Tensor:
        angles = times[:, None] * (-9.2103405 * torch.arange(half, device=times.device) / half).exp()
        return torch.cat([angles.cos(), angles.sin()], 1)

    return like(function, 1e-3, 1000 * torch.rand(n), half)


def ray_spheres(n: int, count: int) -> Case:
    def function(rays: Tensor, spheres: Tensor) -> Tensor:
        along = sum(rays[:, k, None] * spheres[:, k] for k in range(3))
        depth = along * along - sum(spheres[:, k] ** 2 for k in range(3)) + spheres[:, 3] ** 2
        return torch.where((depth > 0) & (along > 0), along - depth.sqrt(), 100).amin(1)

    # Small integers keep the test for a hit exact, so that no contender rounds a grazing ray the other way.
    spheres = torch.cat([torch.randint(-20, 21, (count, 3)), torch.randint(1, 4, (count, 1))], 1).float()
    return like(function, 1e-5, (F.normalize(normal(n, 3)) * 64).round() / 64, spheres)


ROWS = [
    further(resize, (384, 256, 384), (2, 9, 14)),
    further(dequantise, (14336, 8192), (5, 256)),
    further(gemv, (28672, 4096), (11, 700)),
    further(bias_gradient, (32768, 4096), (150, 70)),
    further(bucketise, (1 << 25, 1000), (5000, 37)),
    further(channels_last, (64, 256, 3136), (2, 5, 49)),
    further(row_sum, (1 << 20, 64), (300, 11)),
    further(row_scan, (1 << 18, 192), (300, 11)),
    further(directions, (1 << 24,), (1001,)),
    further(swap_heads, (16, 2048, 16, 128), (2, 3, 5, 8)),
    further(box_overlaps, (8192, 8192), (9, 70)),
    further(skinning, (1 << 23, 128), (1001, 7)),
    further(option_prices, (1 << 25,), (1001,)),
    further(pixel_shuffle, (4096, 128), (8, 6)),
    further(pack_signs, (1 << 28,), (8008,)),
    further(neighbour_forces, (1 << 20, 48), (1001, 5)),
    further(integrate, (1 << 23,), (1001,)),
    further(tree_sums, (1 << 18,), (11,)),
    further(elu, (1 << 27,), (1001,)),
    further(lstm_cell, (16384, 2048), (5, 36)),
    further(hadamard, (1 << 19,), (13,)),
    further(tridiagonal, (1 << 20,), (101,)),
    further(median, (8192, 16384), (9, 48)),
    further(advantages, (128, 1 << 18), (7, 101)),
    further(spin, (1 << 23,), (1001,)),
    further(focal_loss, (1 << 19, 80), (7, 20)),
    further(hues, (32, 1 << 19), (2, 101)),
    further(face_normals, (2049,), (9,)),
    further(decay_state, (4096, 128, 128), (3, 5, 12)),
    further(timesteps, (1 << 17, 160), (9, 12)),
    further(ray_spheres, (1 << 22, 64), (1001, 30)),
]
