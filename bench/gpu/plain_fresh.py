"""Plain kernels that guided no pass: their data, their expected results, and their peers."""

from functools import partial

import torch
import torch.nn.functional as F
from cases import Case, Tensor, bf16, like, normal, plain, with_triton

fresh = partial(plain, group="fresh")
in_triton = partial(with_triton, module="triton_fresh")


def divergence(m: int, n: int) -> Case:
    def function(x: Tensor, target: Tensor) -> Tensor:
        return (target.float().exp() * (target.float() - x)).sum(1)

    return like(function, 1e-4, *(bf16(m, n).log_softmax(1) for _ in range(2)), others=in_triton("divergence"))


def allow_tokens(m: int, n: int) -> Case:
    def function(logits: Tensor, bits: Tensor) -> Tensor:
        is_allowed = bits[..., None] >> torch.arange(32, dtype=torch.int32, device=bits.device) & 1 == 1
        return torch.where(is_allowed.view(m, n), logits, -1e4)

    bits = torch.randint(-(2**31), 2**31, (m, n // 32), dtype=torch.int32)
    return like(function, 0, normal(m, n), bits, others=in_triton("allow_tokens"))


def batch_norm(batch: int, channels: int, pixels: int) -> Case:
    def function(x: Tensor, shortcut: Tensor, *statistics: Tensor) -> Tensor:
        return (F.batch_norm(x, *statistics) + shortcut).relu()

    statistics = normal(channels), 0.5 + torch.rand(channels), normal(channels), normal(channels)
    return like(function, 8e-3, *bf16(2, batch, channels, pixels), *statistics, others=in_triton("batch_norm"))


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


ROWS = [
    fresh(divergence, (4096, 32000), (3, 700)),
    fresh(allow_tokens, (256, 151936), (3, 96)),
    fresh(batch_norm, (128, 256, 3136), (2, 3, 49)),
    fresh(composite, (1 << 19, 64), (101, 8)),
    fresh(shallow_water, (1 << 25,), (1001,)),
    fresh(video_colours, (16 * 2160, 3840), (6, 20)),
]
