"""Plain kernels that guided no pass: their data, their expected results, and their peers."""

from functools import partial

import torch
from cases import Case, Tensor, bf16, like, normal, plain, with_triton

fresh = partial(plain, group="fresh")
in_triton = partial(with_triton, module="triton_fresh")


def demosaic(m: int, n: int) -> Case:
    def function(raw: Tensor) -> Tensor:
        p = torch.nn.functional.pad(raw[None], (1, 1, 1, 1), mode="reflect")[0]
        beside, above = 0.5 * (p[1:-1, :-2] + p[1:-1, 2:]), 0.5 * (p[:-2, 1:-1] + p[2:, 1:-1])
        corners = 0.25 * (p[:-2, :-2] + p[:-2, 2:] + p[2:, :-2] + p[2:, 2:])
        i, j = torch.arange(m, device=raw.device)[:, None], torch.arange(n, device=raw.device)
        is_green, is_even = (i + j) % 2 == 1, i % 2 == 0
        near, far = beside.where(is_green, raw), above.where(is_green, corners)
        green = raw.where(is_green, 0.5 * (beside + above))
        return torch.stack([near.where(is_even, far), green, far.where(is_even, near)], 2)

    return like(function, 1e-6, torch.rand(m, n), others=in_triton("demosaic"))


def forest(samples: int, features: int, trees: int) -> Case:
    def function(x: Tensor, feature: Tensor, threshold: Tensor, leaf: Tensor) -> Tensor:
        tree = torch.arange(trees, device=x.device)
        node = torch.ones_like(tree).expand(samples, trees)
        for _ in range(6):
            node = 2 * node + (x.gather(1, feature[tree, node].long()) > threshold[tree, node])
        return leaf[tree, node - 64].sum(1)

    feature = torch.randint(features, (trees, 64), dtype=torch.int32)
    return like(function, 1e-5, normal(samples, features), feature, *normal(2, trees, 64), others=in_triton("forest"))


def code_distances(n: int, parts: int) -> Case:
    def function(codes: Tensor, table: Tensor) -> Tensor:
        return table[torch.arange(parts, device=codes.device), codes.long()].sum(1)

    codes = torch.randint(256, (n, parts), dtype=torch.uint8)
    return like(function, 1e-5, codes, torch.rand(parts, 256), others=in_triton("code_distances"))


def prune(m: int, n: int) -> Case:
    def function(w: Tensor) -> Tensor:
        groups, place = w.view(-1, 4), torch.arange(4, device=w.device)
        own, other = groups.abs()[:, :, None], groups.abs()[:, None, :]
        rank = ((other > own) | (other == own) & (place < place[:, None])).sum(2)
        return groups.where(rank < 2, 0).view(m, n)

    return like(function, 1e-6, bf16(m, n), others=in_triton("prune"))


def disparity(m: int, n: int, shifts: int) -> Case:
    def function(left: Tensor, right: Tensor, shifts: int) -> Tensor:
        j, shift = torch.arange(n, device=left.device)[:, None], torch.arange(shifts, device=left.device)

        def gap(at: Tensor) -> Tensor:
            return (left[:, at.clamp(0, n - 1)].int() - right[:, (at - shift).clamp(0, n - 1)].int()).abs()

        return (gap(j - 1) + gap(j) + gap(j + 1)).argmin(2).byte()

    images = torch.randint(256, (2, m, n), dtype=torch.uint8)
    return like(function, 0, *images, shifts, others=in_triton("disparity"))


def sinkhorn(n: int, rounds: int) -> Case:
    def function(x: Tensor, rounds: int) -> Tensor:
        p = x.exp()
        for _ in range(rounds):
            p = p / p.sum(2, keepdim=True)
            p = p / p.sum(1, keepdim=True)
        return p

    return like(function, 1e-5, normal(n, 4, 4), rounds, others=in_triton("sinkhorn"))


ROWS = [
    fresh(demosaic, (4096, 8192), (6, 20)),
    fresh(forest, (1 << 20, 32, 32), (101, 5, 4)),
    fresh(code_distances, (1 << 23, 32), (101, 8)),
    fresh(prune, (14336, 8192), (5, 24)),
    fresh(disparity, (4096, 4096, 16), (5, 40, 6)),
    fresh(sinkhorn, (1 << 21, 10), (101, 3)),
]
