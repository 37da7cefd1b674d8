"""Plain kernels that guided no pass: their data, their expected results, and their peers."""

from functools import partial

import torch
import torch.nn.functional as F
from cases import Case, Tensor, bf16, like, normal, plain

fresh = partial(plain, group="fresh")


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


ROWS = [
    fresh(box_overlaps, (8192, 8192), (9, 70)),
    fresh(skinning, (1 << 23, 128), (1001, 7)),
    fresh(option_prices, (1 << 25,), (1001,)),
    fresh(pixel_shuffle, (4096, 128), (8, 6)),
    fresh(pack_signs, (1 << 28,), (8008,)),
    fresh(neighbour_forces, (1 << 20, 48), (1001, 5)),
]
