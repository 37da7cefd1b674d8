"""Plain kernels that guided no pass: their data, their expected results, and their peers."""

from functools import partial

import torch
import torch.nn.functional as F
from cases import Case, Tensor, bf16, like, normal, plain, with_triton

fresh = partial(plain, group="fresh")
in_triton = partial(with_triton, module="triton_fresh")


def viterbi(sequences: int, states: int) -> Case:
    def function(scores: Tensor, transitions: Tensor, emissions: Tensor) -> tuple[Tensor, Tensor]:
        top, best = (scores[:, :, None] + transitions).max(1)
        return top + emissions, best.int()

    arrays = normal(sequences, states), normal(states, states), normal(sequences, states)
    return like(function, 0, *arrays, others=in_triton("viterbi"))


def yee(side: int) -> Case:
    def function(e: Tensor, h: Tensor, rate: float) -> Tensor:
        p = F.pad(e, (0, 1) * 3)
        dx, dy, dz = p[:, 1:, :-1, :-1] - e, p[:, :-1, 1:, :-1] - e, p[:, :-1, :-1, 1:] - e
        return h - rate * torch.stack([dy[2] - dz[1], dz[0] - dx[2], dx[1] - dy[0]])

    e, h = (normal(3, side, side, side) for _ in range(2))
    return like(function, 1e-6, e, h, 0.5, changes=(h,), others=in_triton("yee"))


def covariances(n: int) -> Case:
    def function(turns: Tensor, sizes: Tensor) -> Tensor:
        x, y, z, w = (turns * turns.square().sum(1, keepdim=True).rsqrt()).unbind(1)
        axes = [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
        ]
        variances = (2 * sizes).exp().unbind(1)
        pairs = [(a, b) for i, a in enumerate(axes) for b in axes[i:]]
        return torch.stack([sum(a[k] * variances[k] * b[k] for k in range(3)) for a, b in pairs], 1)

    return like(function, 1e-5, normal(n, 4), torch.rand(n, 3), others=in_triton("covariances"))


def base64(n: int) -> Case:
    def function(x: Tensor, alphabet: Tensor) -> Tensor:
        bits = x[:, :1].int() << 16 | x[:, 1:2].int() << 8 | x[:, 2:].int()
        return alphabet[bits >> torch.arange(18, -1, -6, dtype=torch.int32, device=x.device) & 63]

    x = torch.randint(256, (n, 3), dtype=torch.uint8)
    return like(function, 0, x, (48 + torch.randperm(64)).byte(), others=in_triton("base64"))


def rms_norm_backward(rows: int, n: int) -> Case:
    def function(x: Tensor, weight: Tensor, scales: Tensor, dy: Tensor) -> Tensor:
        scale, weighted = scales[:, None], dy.float() * weight
        return (scale * (weighted - (weighted * x).mean(1, keepdim=True) * scale * scale * x)).to(x.dtype)

    arrays = bf16(rows, n), bf16(n), 0.5 + torch.rand(rows), bf16(rows, n)
    return like(function, 8e-3, *arrays, others=in_triton("rms_norm_backward"))


def hash_features(n: int, levels: int, size: int) -> Case:
    def function(points: Tensor, tables: Tensor) -> Tensor:
        level = torch.arange(levels, device=points.device)
        p, total = points[:, None] * (16 << level)[:, None], 0
        for corner in range(8):
            hashed: Tensor = 0
            weight: Tensor = 1
            for axis, prime in enumerate([1, 2654435761, 805459861]):
                cell, is_far = p[..., axis].floor(), corner >> axis & 1
                hashed = hashed ^ (cell.long() + is_far) * prime
                weight = weight * (p[..., axis] - cell if is_far else 1 - (p[..., axis] - cell))
            total = total + tables[level, (hashed & 0xFFFFFFFF) % size] * weight[..., None]
        return total

    return like(function, 1e-5, torch.rand(n, 3), normal(levels, size, 2), others=in_triton("hash_features"))


ROWS = [
    fresh(viterbi, (1 << 19, 32), (11, 8)),
    fresh(yee, (256,), (6,)),
    fresh(covariances, (1 << 23,), (101,)),
    fresh(base64, (1 << 26,), (1001,)),
    fresh(rms_norm_backward, (16384, 4096), (3, 700)),
    fresh(hash_features, (1 << 19, 8, 1 << 17), (101, 4, 64)),
]
