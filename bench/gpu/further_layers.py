"""Further plain kernels of neural networks and arrays: their data, their expected results, and their peers."""

from functools import partial, reduce

import torch
import torch.nn.functional as F
from cases import Case, Tensor, bf16, like, normal, plain, stepwise, with_triton

further = partial(plain, group="further")
in_triton = partial(with_triton, module="triton_further_layers")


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


def swap_heads(*shape: int) -> Case:
    return like(lambda x: x.transpose(1, 2).contiguous(), 1e-6, bf16(*shape))


def pixel_shuffle(channels: int, side: int) -> Case:
    return like(lambda x: F.pixel_shuffle(x, 2), 1e-6, bf16(channels, side, side))


def pack_signs(n: int) -> Case:
    def function(x: Tensor) -> Tensor:
        return ((x.view(-1, 8) > 0).byte() << torch.arange(8, dtype=torch.uint8, device=x.device)).sum(
            1, dtype=torch.uint8
        )

    return like(function, 0, bf16(n))


def tree_sums(m: int) -> Case:
    return like(lambda x: x.sum(1), 1e-5, normal(m, 256))


def elu(n: int) -> Case:
    return like(F.elu, 4e-3, bf16(n))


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


def advantages(steps: int, n: int) -> Case:
    def function(rewards: Tensor, values: Tensor, ends: Tensor, discount: float, decay: float) -> Tensor:
        kept = discount * ~ends
        y = rewards + kept * values[1:] - values[:-1]
        for t in reversed(range(steps - 1)):
            y[t] += kept[t] * decay * y[t + 1]
        return y

    ends = torch.rand(steps, n) < 0.02
    return stepwise(function, normal(steps, n), normal(steps + 1, n), ends, 0.99, 0.95, peers=in_triton("advantages"))


def focal_loss(m: int, n: int) -> Case:
    def function(logits: Tensor, labels: Tensor, alpha: float) -> Tensor:
        is_right = labels[:, None] == torch.arange(n, device=logits.device)
        margin = torch.where(is_right, logits, -logits)
        return torch.where(is_right, alpha, 1 - alpha) * (-margin).sigmoid() ** 2 * -F.logsigmoid(margin)

    return like(function, 1e-5, normal(m, n), torch.randint(n, (m,), dtype=torch.int32), 0.25)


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


def sinkhorn(n: int, rounds: int) -> Case:
    def function(x: Tensor, rounds: int) -> Tensor:
        p = x.exp()
        for _ in range(rounds):
            p = p / p.sum(2, keepdim=True)
            p = p / p.sum(1, keepdim=True)
        return p

    return like(function, 1e-5, normal(n, 4, 4), rounds, others=in_triton("sinkhorn"))


ROWS = [
    further(dequantise, (14336, 8192), (5, 256)),
    further(gemv, (28672, 4096), (11, 700)),
    further(bias_gradient, (32768, 4096), (150, 70)),
    further(bucketise, (1 << 25, 1000), (5000, 37)),
    further(channels_last, (64, 256, 3136), (2, 5, 49)),
    further(row_sum, (1 << 20, 64), (300, 11)),
    further(row_scan, (1 << 18, 192), (300, 11)),
    further(swap_heads, (16, 2048, 16, 128), (2, 3, 5, 8)),
    further(pixel_shuffle, (4096, 128), (8, 6)),
    further(pack_signs, (1 << 28,), (8008,)),
    further(tree_sums, (1 << 18,), (11,)),
    further(elu, (1 << 27,), (1001,)),
    further(lstm_cell, (16384, 2048), (5, 36)),
    further(hadamard, (1 << 19,), (13,)),
    further(advantages, (128, 1 << 18), (7, 101)),
    further(focal_loss, (1 << 19, 80), (7, 20)),
    further(decay_state, (4096, 128, 128), (3, 5, 12)),
    further(timesteps, (1 << 17, 160), (9, 12)),
    further(merge_states, (1 << 19, 128), (7, 24)),
    further(penalise, (256, 151936), (3, 1001)),
    further(bag_means, (1 << 16, 1 << 20, 128), (9, 50, 16)),
    further(divergence, (4096, 32000), (3, 700)),
    further(allow_tokens, (256, 151936), (3, 96)),
    further(batch_norm, (128, 256, 3136), (2, 3, 49)),
    further(forest, (1 << 20, 32, 32), (101, 5, 4)),
    further(code_distances, (1 << 23, 32), (101, 8)),
    further(prune, (14336, 8192), (5, 24)),
    further(sinkhorn, (1 << 21, 10), (101, 3)),
]
