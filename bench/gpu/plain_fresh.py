"""Plain kernels that guided no pass: their data, their expected results, and their peers."""

from functools import partial

import torch
import torch.nn.functional as F
from cases import Case, Tensor, bf16, like, normal, plain, with_triton

fresh = partial(plain, group="fresh")
in_triton = partial(with_triton, module="triton_fresh")


def merge_states(heads: int, d: int) -> Case:
    def function(a: Tensor, a_log: Tensor, b: Tensor, b_log: Tensor) -> Tensor:
        share = (a_log - b_log).sigmoid()[:, None]
        return (a * share + b * (1 - share)).to(a.dtype)

    parts = bf16(heads, d), normal(heads), bf16(heads, d), normal(heads)
    return like(function, 4e-3, *parts, others=in_triton("merge_states"))


def penalise(m: int, n: int) -> Case:
    def function(logits: Tensor, in_prompt: Tensor, in_output: Tensor, penalties: Tensor) -> Tensor:
        penalty = torch.where(in_prompt | in_output, penalties[:, None], 1)
        return torch.where(logits > 0, logits / penalty, logits * penalty)

    masks = (torch.rand(m, n) < share for share in (0.02, 0.005))
    return like(function, 1e-6, normal(m, n), *masks, 1 + torch.rand(m), others=in_triton("penalise"))


def bag_means(bags: int, rows: int, d: int) -> Case:
    def function(table: Tensor, items: Tensor, starts: Tensor, _ends: Tensor) -> Tensor:
        return F.embedding_bag(items, table, starts, mode="mean")

    sizes = torch.randint(1, 32, (bags,), dtype=torch.int32)
    ends = sizes.cumsum(0, dtype=torch.int32)
    items = torch.randint(rows, (int(ends[-1]),), dtype=torch.int32)
    return like(function, 1e-5, normal(rows, d), items, ends - sizes, ends, others=in_triton("bag_means"))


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

    # A crumpled cloth, with springs along, across and on both diagonals of each cell.
    numbers = torch.arange(side * side, dtype=torch.int32)
    position = torch.stack([numbers % side, numbers // side, 0 * numbers], 1) + 0.3 * torch.rand(side * side, 3)
    corners = numbers.view(side, side)[:-1, :-1].reshape(-1, 1)
    ends = (corners + torch.tensor([0, 1, 0, side, 0, side + 1, 1, side], dtype=torch.int32)).view(-1, 2)
    return like(function, 1e-4, position, ends, 0.5 + torch.rand(len(ends)), 50.0, others=in_triton("springs"))


def morton_codes(n: int) -> Case:
    def function(points: Tensor) -> Tensor:
        x = (points * 1024).clamp(0, 1023).int()
        for shift, mask in (16, 0x030000FF), (8, 0x0300F00F), (4, 0x030C30C3), (2, 0x09249249):
            x = (x | x << shift) & mask
        return x[:, 0] << 2 | x[:, 1] << 1 | x[:, 2]

    return like(function, 0, torch.rand(n, 3), others=in_triton("morton_codes"))


ROWS = [
    fresh(merge_states, (1 << 19, 128), (7, 24)),
    fresh(penalise, (256, 151936), (3, 1001)),
    fresh(bag_means, (1 << 16, 1 << 20, 128), (9, 50, 16)),
    fresh(advect, (4096, 8192), (70, 130)),
    fresh(springs, (1449,), (9,)),
    fresh(morton_codes, (1 << 25,), (1001,)),
]
