"""Plain kernels of further kinds: their data, their expected results, and their peers."""

from functools import partial

import torch
import torch.nn.functional as F
from cases import Case, Tensor, bf16, like, normal, plain

further = partial(plain, group="further")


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
]
