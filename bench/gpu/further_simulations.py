"""Further plain kernels of simulations, geometry and images: their data, their expected results, and their peers."""

from functools import partial, reduce

import torch
import torch.nn.functional as F
from cases import Case, Tensor, like, normal, plain, stepwise, with_triton

further = partial(plain, group="further")
in_triton = partial(with_triton, module="triton_further_simulations")


def resize(planes: int, before: int, after: int) -> Case:
    def function(x: Tensor, rows: int, columns: int) -> Tensor:
        return F.interpolate(x[None], (rows, columns), mode="bilinear")[0]

    return like(function, 1e-4, normal(planes, before, before), after, after)


def directions(n: int) -> Case:
    return like(lambda x: x / x.norm(dim=1, keepdim=True), 1e-5, normal(n, 3))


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
    return stepwise(function, lower, diagonal + 3, upper, normal(32, systems), peers=in_triton("tridiagonal"))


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


def spin(n: int) -> Case:
    def function(attitude: Tensor, rate: Tensor, point: Tensor, dt: float) -> tuple[Tensor, Tensor]:
        v, real, w = attitude[:, :3], attitude[:, 3:], 0.5 * dt * rate
        q = F.normalize(torch.cat([v + real * w + w.cross(v, 1), real - (w * v).sum(1, keepdim=True)], 1))
        return q, point + 2 * q[:, :3].cross(q[:, :3].cross(point, 1) + q[:, 3:] * point, 1)

    return like(function, 1e-5, F.normalize(normal(n, 4)), normal(n, 3), normal(n, 3), 0.01, others=in_triton("spin"))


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


def bumpy_sheet(side: int, offsets: list[int]) -> tuple[Tensor, Tensor]:
    """The points of a square mesh, and for each cell the numbers of those that are so far past its first corner."""
    numbers = torch.arange(side * side, dtype=torch.int32)
    points = torch.stack([numbers % side, numbers // side, 0 * numbers], 1) + 0.3 * torch.rand(side * side, 3)
    return points, numbers.view(side, side)[:-1, :-1].reshape(-1, 1) + torch.tensor(offsets, dtype=torch.int32)


def face_normals(side: int) -> Case:
    def function(vertices: Tensor, faces: Tensor) -> tuple[Tensor, Tensor]:
        a, b, c = (vertices[faces[:, k]] for k in range(3))
        across = (b - a).cross(c - a, 1)
        length = across.square().sum(1).sqrt()
        return across / length[:, None], 0.5 * length

    # Two triangles in each cell.
    vertices, faces = bumpy_sheet(side, [0, 1, side, 1, side + 1, side])
    return like(function, 1e-4, vertices, faces.view(-1, 3))


def ray_spheres(n: int, count: int) -> Case:
    def function(rays: Tensor, spheres: Tensor) -> Tensor:
        along = sum(rays[:, k, None] * spheres[:, k] for k in range(3))
        depth = along * along - sum(spheres[:, k] ** 2 for k in range(3)) + spheres[:, 3] ** 2
        return torch.where((depth > 0) & (along > 0), along - depth.sqrt(), 100).amin(1)

    # Small integers keep the test for a hit exact, so that no contender rounds a grazing ray the other way.
    spheres = torch.cat([torch.randint(-20, 21, (count, 3)), torch.randint(1, 4, (count, 1))], 1).float()
    return like(function, 1e-5, (F.normalize(normal(n, 3)) * 64).round() / 64, spheres)


def advect(m: int, n: int) -> Case:
    def function(density: Tensor, velocity: Tensor, dt: float) -> Tensor:
        row = (torch.arange(m, device=density.device)[:, None] - dt * velocity[..., 0]).clamp(0, m - 1)
        column = (torch.arange(n, device=density.device) - dt * velocity[..., 1]).clamp(0, n - 1)
        top, left = row.int().clamp_max(m - 2), column.int().clamp_max(n - 2)
        above, below = (density[i, left].lerp(density[i, left + 1], column - left) for i in (top, top + 1))
        return above.lerp(below, row - top)

    # A smooth flow, of a few cells a step.
    velocity = F.interpolate(normal(1, 2, 1 + m // 64, 1 + n // 64), (m, n), mode="bilinear")[0].permute(1, 2, 0)
    return like(function, 1e-5, normal(m, n), velocity.contiguous(), 4.0, others=in_triton("advect"))


def springs(side: int) -> Case:
    def function(position: Tensor, ends: Tensor, rest: Tensor, stiffness: float) -> Tensor:
        apart = position[ends[:, 1]] - position[ends[:, 0]]
        pull = stiffness * (1 - rest / apart.norm(dim=1))[:, None] * apart
        return torch.zeros_like(position).index_add_(0, ends[:, 0], pull).index_add_(0, ends[:, 1], -pull)

    # Springs along, across and on both diagonals of each cell.
    position, corners = bumpy_sheet(side, [0, 1, 0, side, 0, side + 1, 1, side])
    ends = corners.view(-1, 2)
    return like(function, 1e-4, position, ends, 0.5 + torch.rand(len(ends)), 50.0, others=in_triton("springs"))


def morton_codes(n: int) -> Case:
    def function(points: Tensor) -> Tensor:
        x = (points * 1024).clamp(0, 1023).int()
        for shift, mask in (16, 0x030000FF), (8, 0x0300F00F), (4, 0x030C30C3), (2, 0x09249249):
            x = (x | x << shift) & mask
        return x[:, 0] << 2 | x[:, 1] << 1 | x[:, 2]

    return like(function, 0, torch.rand(n, 3), others=in_triton("morton_codes"))


def composite(rays: int, samples: int) -> Case:
    def function(density: Tensor, colour: Tensor, length: float) -> Tensor:
        depth = density * length
        return (((depth - depth.cumsum(1)).exp() * -(-depth).expm1())[..., None] * colour).sum(1)

    arrays = torch.rand(rays, samples), torch.rand(rays, samples, 3)
    return like(function, 1e-4, *arrays, 0.1, others=in_triton("composite"))


def shallow_water(n: int) -> Case:
    def function(u: Tensor, rate: float) -> Tensor:
        u = u[torch.arange(-1, n + 1, device=u.device).clamp(0, n - 1)]
        depth, momentum = u[:, :1], u[:, 1:]
        carried = torch.cat([momentum, momentum * momentum / depth + 4.905 * depth * depth], 1)
        speed = (momentum / depth).abs() + (9.81 * depth).sqrt()
        flux = 0.5 * (carried[:-1] + carried[1:] - speed[:-1].maximum(speed[1:]) * (u[1:] - u[:-1]))
        return u[1:-1] - rate * (flux[1:] - flux[:-1])

    return like(function, 1e-5, torch.stack([1 + torch.rand(n), normal(n)], 1), 0.05, others=in_triton("shallow_water"))


def video_colours(m: int, n: int) -> Case:
    def function(luma: Tensor, chroma: Tensor) -> Tensor:
        light = 298 * (luma.int() - 16) + 128
        u, v = (chroma.int() - 128)[:, None, :, None].expand(-1, 2, -1, 2, -1).reshape(m, n, 2).unbind(2)
        sums = torch.stack([light + 409 * v, light - 100 * u - 208 * v, light + 516 * u], 2)
        return (sums >> 8).clamp(0, 255).byte()

    planes = (torch.randint(256, shape, dtype=torch.uint8) for shape in [(m, n), (m // 2, n // 2, 2)])
    return like(function, 0, *planes, others=in_triton("video_colours"))


def demosaic(m: int, n: int) -> Case:
    def function(raw: Tensor) -> Tensor:
        p = F.pad(raw[None], (1, 1, 1, 1), mode="reflect")[0]
        beside, above = 0.5 * (p[1:-1, :-2] + p[1:-1, 2:]), 0.5 * (p[:-2, 1:-1] + p[2:, 1:-1])
        corners = 0.25 * (p[:-2, :-2] + p[:-2, 2:] + p[2:, :-2] + p[2:, 2:])
        i, j = torch.arange(m, device=raw.device)[:, None], torch.arange(n, device=raw.device)
        is_green, is_even = (i + j) % 2 == 1, i % 2 == 0
        near, far = beside.where(is_green, raw), above.where(is_green, corners)
        green = raw.where(is_green, 0.5 * (beside + above))
        return torch.stack([near.where(is_even, far), green, far.where(is_even, near)], 2)

    return like(function, 1e-6, torch.rand(m, n), others=in_triton("demosaic"))


def disparity(m: int, n: int, shifts: int) -> Case:
    def function(left: Tensor, right: Tensor, shifts: int) -> Tensor:
        j, shift = torch.arange(n, device=left.device)[:, None], torch.arange(shifts, device=left.device)

        def gap(at: Tensor) -> Tensor:
            return (left[:, at.clamp(0, n - 1)].int() - right[:, (at - shift).clamp(0, n - 1)].int()).abs()

        return (gap(j - 1) + gap(j) + gap(j + 1)).argmin(2).byte()

    images = torch.randint(256, (2, m, n), dtype=torch.uint8)
    return like(function, 0, *images, shifts, others=in_triton("disparity"))


ROWS = [
    further(resize, (384, 256, 384), (2, 9, 14)),
    further(directions, (1 << 24,), (1001,)),
    further(box_overlaps, (8192, 8192), (9, 70)),
    further(skinning, (1 << 23, 128), (1001, 7)),
    further(option_prices, (1 << 25,), (1001,)),
    further(neighbour_forces, (1 << 20, 48), (1001, 5)),
    further(integrate, (1 << 23,), (1001,)),
    further(tridiagonal, (1 << 20,), (101,)),
    further(median, (8192, 16384), (9, 48)),
    further(spin, (1 << 23,), (1001,)),
    further(hues, (32, 1 << 19), (2, 101)),
    further(face_normals, (2049,), (9,)),
    further(ray_spheres, (1 << 22, 64), (1001, 30)),
    further(advect, (4096, 8192), (70, 130)),
    further(springs, (1449,), (9,)),
    further(morton_codes, (1 << 25,), (1001,)),
    further(composite, (1 << 19, 64), (101, 8)),
    further(shallow_water, (1 << 25,), (1001,)),
    further(video_colours, (16 * 2160, 3840), (6, 20)),
    further(demosaic, (4096, 8192), (6, 20)),
    further(disparity, (4096, 4096, 16), (5, 40, 6)),
]
