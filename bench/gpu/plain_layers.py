"""The plain suite's layers of neural networks: their data, their expected results, and their peers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from cases import Case, Peers, Row, Tensor, bf16, eager_and_compiled, like, normal, plain, with_triton

#: The error of two or three roundings to `bf16`.
ROUNDED = 4e-3


def fused_qkv(tokens: int, heads: int, kv_heads: int, size: int) -> Any:
    return bf16(tokens, heads + 2 * kv_heads, size).split([heads, kv_heads, kv_heads], 1)


def rope(tokens: int, heads: int, kv_heads: int, size: int) -> Case:
    def function(q: Tensor, k: Tensor, cosine: Tensor, sine: Tensor) -> tuple[Tensor, ...]:
        c, s, halves = cosine[:, None], sine[:, None], (q.chunk(2, -1), k.chunk(2, -1))
        return tuple(torch.cat([a * c - b * s, b * c + a * s], -1).to(q.dtype) for a, b in halves)

    (q, k, _), angles = fused_qkv(tokens, heads, kv_heads, size), normal(tokens, size // 2)
    return like(function, ROUNDED, q, k, angles.cos(), angles.sin(), changes=(q, k), others=with_triton("rope"))


def swiglu(m: int, n: int) -> Case:
    return like(lambda gate, up: F.silu(gate) * up, ROUNDED, *bf16(m, 2 * n).chunk(2, -1))


def in_parts(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """The function of an array that is too large to hold in `f32`, a few rows at a time."""
    y = torch.empty_like(x)
    for source, target in zip(x.split(1024), y.split(1024)):
        target.copy_(function(source.float()))
    return y


def log_softmax(m: int, n: int) -> Case:
    x = bf16(m, n)
    y = torch.empty_like(x)

    def peers() -> Peers:
        return {"PyTorch": [lambda: x.log_softmax(1)], **with_triton("log_softmax")(x, y)}

    return Case((x,), y, lambda: in_parts(lambda part: part.log_softmax(1), x), peers, ROUNDED)


def scale(m: int, n: int) -> Case:
    x = bf16(m, n)
    y = torch.empty_like(x)

    def peers() -> Peers:
        return {"PyTorch": [lambda: torch.mul(x, 1.25, out=y)], **with_triton("scale")(x, 1.25, y)}

    return Case((x, 1.25), y, lambda: in_parts(lambda part: part * 1.25, x), peers)


def softmax(m: int, n: int) -> Case:
    return like(lambda x: x.softmax(1), ROUNDED, bf16(m, n), others=with_triton("softmax", "triton_kernels"))


def layer_norm(m: int, n: int) -> Case:
    def function(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.layer_norm(x, weight.shape, weight, bias)

    return like(function, ROUNDED, bf16(m, n), bf16(n), bf16(n), others=with_triton("layer_norm", "triton_kernels"))


def welford(m: int, n: int) -> Case:
    return layer_norm(m, n)


def rms_norm(m: int, n: int) -> Case:
    def function(x: Tensor, weight: Tensor) -> Tensor:
        return F.rms_norm(x, weight.shape, weight, 1e-6)

    return like(function, ROUNDED, bf16(m, n), bf16(n), others=with_triton("rms_norm", "triton_kernels"))


def head_norm(m: int, n: int) -> Case:
    return rms_norm(m, n)


def add_rms_norm(m: int, n: int) -> Case:
    def function(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        total = residual + x
        return total, F.rms_norm(total, weight.shape, weight, 1e-6)

    x, residual = bf16(m, n), bf16(m, n)
    return like(function, ROUNDED, x, residual, bf16(n), changes=(residual,), others=with_triton("add_rms_norm"))


def cross_entropy(m: int, n: int) -> Case:
    def function(logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits.float(), labels, reduction="none")

    others = with_triton("cross_entropy", "triton_kernels")
    return like(function, 1e-5, bf16(m, n), torch.randint(n, (m,)), others=others)


def selective_scan(m: int, n: int) -> Case:
    x, delta, rate, y = bf16(m, n), bf16(m, n).abs() / 8, -torch.rand(m), bf16(m, n)

    def expected() -> Tensor:
        keep, state = (delta * rate[:, None]).exp(), delta.float() * x
        for reach in (1 << power for power in range((n - 1).bit_length())):
            state = state + keep * F.pad(state[:, :-reach], (reach, 0))
            keep = keep * F.pad(keep[:, :-reach], (reach, 0))
        return state

    return Case((x, delta, rate), y, expected, partial(with_triton("selective_scan"), x, delta, rate, y), ROUNDED)


def embedding(n: int, width: int) -> Case:
    return like(lambda table, ids: F.embedding(ids, table), 1e-9, bf16(n, width), torch.randperm(n))


def embedding_backward(n: int, width: int, words: int) -> Case:
    def function(grad_y: Tensor, ids: Tensor, words: int) -> Tensor:
        return grad_y.new_zeros(words, width).index_add_(0, ids, grad_y)

    def others(grad_y: Tensor, ids: Tensor, *_: Any) -> Peers:
        return {"PyTorch, sorted": [partial(torch.ops.aten.embedding_dense_backward, grad_y, ids, words, -1, False)]}

    # The ids follow Zipf's law, as a text's do. Sums of signs hardly round, so the order of the atomics does not show.
    ids = (words ** torch.rand(n)).long() - 1
    return like(function, ROUNDED, bf16(n, width).sign(), ids, words, others=others)


def conv(batch: int, channels: int, filters: int, size: int) -> Case:
    def function(x: Tensor, weight: Tensor, stride: int, padding: int) -> Tensor:
        return F.conv2d(x, weight, None, stride, padding)

    return like(function, 1e-5, normal(batch, channels, size, size), normal(filters, channels, 3, 3), 2, 1)


def depthwise_conv(channels: int, size: int) -> Case:
    def function(x: Tensor, weight: Tensor, stride: int, padding: int) -> Tensor:
        return F.conv2d(x[None], weight[:, None], None, stride, padding, groups=channels)[0]

    return like(function, 1e-5, normal(channels, size, size), normal(channels, 3, 3), 1, 1)


def max_pool(planes: int, size: int) -> Case:
    return like(lambda x, size, stride: F.max_pool2d(x, size, stride), 0, normal(planes, size, size), 3, 2)


def geglu_backward(m: int, n: int) -> Case:
    def function(grad_y: Tensor, gate: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
        grad_gate = torch.ops.aten.gelu_backward(grad_y * up, gate, approximate="tanh")
        return grad_gate, grad_y * F.gelu(gate, approximate="tanh")

    return like(function, ROUNDED, bf16(m, n), bf16(m, n), bf16(m, n))


def kv_cache_write(tokens: int, heads: int, size: int) -> Case:
    (_, k, v), slots = fused_qkv(tokens, heads, heads, size), torch.randperm(tokens)
    caches = tuple(bf16(tokens // 16, 16, heads, size) for _ in "kv")

    def function(k: Tensor, v: Tensor, slots: Tensor, k_cache: Tensor, v_cache: Tensor) -> tuple[Tensor, Tensor]:
        k_cache[slots // 16, slots % 16], v_cache[slots // 16, slots % 16] = k, v
        return k_cache, v_cache

    def expected() -> tuple[Tensor, ...]:
        return tuple(x[slots.argsort()].view_as(caches[0]) for x in (k, v))

    def peers() -> Peers:
        return eager_and_compiled(function, *arguments)() | with_triton("kv_cache_write")(*arguments)

    arguments = (k, v, slots, *caches)
    return Case(arguments, caches, expected, peers)


def quantise(m: int, n: int) -> Case:
    def function(x: Tensor) -> tuple[Tensor, Tensor]:
        scales = x.abs().amax(1).float().clamp(min=1e-10) / 127
        return (x / scales[:, None]).round().to(torch.int8), scales

    # An approximate division may round a tie the other way.
    return like(function, 4e-3, bf16(m, n), others=with_triton("quantise"))


def adamw(n: int) -> Case:
    def function(weight: Tensor, g: Tensor, mean: Tensor, variance: Tensor, *settings: float) -> tuple[Tensor, ...]:
        turn, rate, beta1, beta2, decay = settings
        mean, variance = beta1 * mean + (1 - beta1) * g, beta2 * variance + (1 - beta2) * g * g
        change = mean / (1 - beta1**turn) / ((variance / (1 - beta2**turn)).sqrt() + 1e-8)
        return weight - rate * (change + decay * weight), mean, variance

    weight, g, mean, variance, turn = normal(n), normal(n), normal(n), torch.rand(n), torch.tensor(10.0)
    state = (weight, mean, variance)

    def fused() -> tuple[Tensor, ...]:
        options = {"lr": 0.01, "beta1": 0.9, "beta2": 0.95, "weight_decay": 0.1, "eps": 1e-8}
        torch._fused_adamw_([weight], [g], [mean], [variance], [], [turn], **options, amsgrad=False, maximize=False)
        return state

    arguments = (weight, g, mean, variance, 10, 0.01, 0.9, 0.95, 0.1)
    return like(function, 1e-5, *arguments, changes=state, others=lambda *_: {"PyTorch, fused": [fused]})


def top_k_gating(tokens: int, k: int) -> Case:
    def function(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
        weights, experts = logits.softmax(1).topk(k)
        return weights, experts.int()

    # No two of a token's logits tie, so there is one right answer.
    logits = torch.rand(tokens, 64).argsort(1) * (0.05 + 0.05 * torch.rand(tokens, 1))
    return like(function, 1e-5, logits, k, others=with_triton("top_k_gating"))


def huge(make: Callable[[int, int], Case]) -> list[Row]:
    """One kernel just under 2^31 elements, past that, and past 2^32."""
    small = (3, 1500)
    under = plain(make, (16700, 128256), small, warms=False)
    sizes = {"_past_31": 17000, "_past_32": 34000}
    return [
        under,
        *(plain(make, (m, 128256), small, past, warms=False, baseline=under.name) for past, m in sizes.items()),
    ]


ROWS = [
    plain(rope, (16384, 32, 8, 128), (9, 4, 2, 16)),
    plain(swiglu, (8192, 14336), (9, 700)),
    plain(layer_norm, (32768, 768), (9, 700)),
    plain(rms_norm, (8192, 8192), (9, 700)),
    plain(welford, (16384, 4096), (9, 700)),
    plain(softmax, (16384, 4096), (9, 700), "_long"),
    plain(softmax, (262144, 256), (9, 70), "_short"),
    plain(head_norm, (524288, 128), (9, 70)),
    plain(cross_entropy, (8192, 32000), (9, 700)),
    plain(cross_entropy, (64, 128256), (2, 2500), "_few"),
    plain(selective_scan, (16384, 4000), (3, 2500)),
    plain(embedding, (65536, 4096), (50, 24)),
    plain(embedding_backward, (32768, 2048, 8192), (200, 24, 30)),
    plain(conv, (64, 3, 32, 224), (2, 3, 4, 13)),
    plain(depthwise_conv, (4096, 112), (3, 21)),
    plain(max_pool, (4096, 112), (3, 20)),
    plain(add_rms_norm, (16384, 4096), (9, 700)),
    plain(geglu_backward, (4096, 14336), (9, 700)),
    plain(kv_cache_write, (32768, 8, 128), (48, 2, 16)),
    plain(quantise, (16384, 4096), (9, 700)),
    plain(adamw, (1 << 26,), (5000,)),
    plain(top_k_gating, (262144, 4), (9, 4)),
    *huge(log_softmax),
    *huge(scale),
]
