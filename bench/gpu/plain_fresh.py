"""Plain kernels that guided no pass: their data, their expected results, and their peers."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import torch
import torch.nn.functional as F
from cases import Case, Tensor, bf16, like, normal, plain, with_triton

fresh = partial(plain, group="fresh")
in_triton = partial(with_triton, module="triton_fresh")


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

    return like(function, 0, torch.randint(256, (m, n), dtype=torch.uint8))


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


ROWS = [
    fresh(lstm_cell, (16384, 2048), (5, 36)),
    fresh(hadamard, (1 << 19,), (13,)),
    fresh(tridiagonal, (1 << 20,), (101,)),
    fresh(median, (8192, 16384), (9, 48)),
    fresh(advantages, (128, 1 << 18), (7, 101)),
    fresh(spin, (1 << 23,), (1001,)),
]
