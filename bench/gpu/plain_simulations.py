"""The plain suite's numerical kernels: their data, their expected results, and their peers."""

from functools import partial
from itertools import product

import torch
import torch.nn.functional as F
from cases import Case, Peers, Tensor, compiled, like, normal, plain, with_triton


def kmeans_sums(n: int, width: int, k: int) -> Case:
    def function(points: Tensor, labels: Tensor, k: int) -> tuple[Tensor, Tensor]:
        counts = labels.new_zeros(k).index_add_(0, labels, torch.ones_like(labels))
        return points.new_zeros(k, width).index_add_(0, labels, points), counts

    return like(function, 1e-4, torch.rand(n, width), torch.randint(k, (n,), dtype=torch.int32), k)


def inner_product(n: int) -> Case:
    # The products are 1 and -1, and their sum is below 2^24, so it is exact in any order.
    x = normal(n).sign()
    return like(lambda x, y: torch.dot(x, y)[None], 0, x, x * (normal(n) + 0.25).sign())


def spmv(rows: int, mean: int) -> Case:
    lengths = torch.randint(1, 2 * mean, (rows,))
    starts, owners = F.pad(lengths.cumsum(0), (1, 0)).int(), torch.repeat_interleave(lengths)
    # The columns lie near the diagonal and rise along each row, as a mesh's do.
    steps = (torch.arange(len(owners)) - starts[owners]) * 8 + torch.randint(8, owners.shape)
    columns, values, x = (owners + steps).int(), normal(len(owners)), normal(rows + 16 * mean)

    def peers() -> Peers:
        matrix = torch.sparse_csr_tensor(starts, columns, values, (rows, len(x)))
        return {"cuSPARSE": [lambda: matrix @ x]}

    def expected() -> Tensor:
        return torch.zeros(rows).index_add_(0, owners, values * x[columns])

    return Case((starts, columns, values, x), torch.empty(rows), expected, peers, 1e-5)


def fft(rows: int) -> Case:
    x = normal(rows, 1024, dtype=torch.complex64)
    expected = partial(torch.fft.fft, x)
    return Case((x,), torch.empty_like(x), expected, lambda: {"cuFFT": [expected]}, 1e-5)


def heat_3d(size: int) -> Case:
    def function(u: Tensor, rate: float) -> Tensor:
        inner = u[1:-1, 1:-1, 1:-1]
        around = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
        return u + F.pad(rate * (around + u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:] - 6 * inner), (1,) * 6)

    return like(function, 1e-6, normal(size, size, size), 0.1, others=with_triton("heat_3d"))


def lattice_boltzmann(m: int, n: int) -> Case:
    moves = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]

    def function(f: Tensor, omega: float) -> Tensor:
        cell = [f[q].roll((dy, dx), (0, 1)) for q, (dx, dy) in enumerate(moves)]
        density = sum(cell)
        u, v = (sum(part * move[axis] for part, move in zip(cell, moves) if move[axis]) / density for axis in (0, 1))
        planes, rest = [], 1 - 1.5 * (u * u + v * v)
        for part, (dx, dy) in zip(cell, moves):
            along, weight = dx * u + dy * v, 4 / 9 / 4 ** (dx * dx + dy * dy)
            planes.append(part + omega * (weight * density * (rest + 3 * along + 4.5 * along * along) - part))
        return torch.stack(planes)

    return like(function, 1e-5, 1 + torch.rand(9, m, n), 1.5, others=with_triton("lattice_boltzmann"))


def nbody(n: int) -> Case:
    position, mass, acceleration = normal(n, 3), torch.rand(n), torch.empty(n, 3)

    def function(here: Tensor, position: Tensor, mass: Tensor) -> Tensor:
        x, y, z = (position[:, axis] - here[:, axis, None] for axis in range(3))
        pull = mass * (x * x + y * y + z * z + 0.01).rsqrt() ** 3
        return torch.stack([(d * pull).sum(1) for d in (x, y, z)], 1)

    def expected() -> Tensor:
        return torch.cat([function(part, position, mass) for part in position.split(1024)])

    def peers() -> Peers:
        own = with_triton("nbody")(position, mass, acceleration)
        return {"torch.compile": compiled(function, position, position, mass), **own}

    return Case((position, mass), acceleration, expected, peers, 1e-4)


def particle_to_grid(n: int, size: int) -> Case:
    def function(position: Tensor, mass: Tensor, size: int) -> Tensor:
        (i, j, k), far = position.floor().long().unbind(1), position - position.floor()
        nodes, shares = mass.new_zeros(size**3), [1 - far, far]
        for a, b, c in product((0, 1), repeat=3):
            share = mass * shares[a][:, 0] * shares[b][:, 1] * shares[c][:, 2]
            nodes.index_add_(0, ((i + a) * size + j + b) * size + k + c, share)
        return nodes.view(size, size, size)

    # The particles are sorted by cell, as simulations keep them.
    position = torch.rand(n, 3) * (size - 1.5)
    order = (position.long() * torch.tensor([size * size, size, 1])).sum(1).argsort()
    return like(function, 1e-5, position[order], torch.rand(n), size, others=with_triton("particle_to_grid"))


ROWS = [
    plain(kmeans_sums, (1 << 21, 32, 64), (300, 6, 5)),
    plain(inner_product, (1 << 25,), (5000,)),
    plain(spmv, (1 << 21, 32), (300, 6), warms=False),
    plain(fft, (32768,), (3,), warms=False),
    plain(heat_3d, (512,), (11,)),
    plain(lattice_boltzmann, (2048, 4096), (9, 20)),
    plain(nbody, (32768,), (200,)),
    plain(particle_to_grid, (1 << 23, 128), (500, 6)),
]
