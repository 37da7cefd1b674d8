"""The workloads of the lessons on tiles: their data, Kern's variants, and their peers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from cases import Run, Tensor, bf16, compiled, normal, triton
from measure import kernel_of
from torch.nn.attention import SDPBackend, sdpa_kernel

Contenders = dict[str, list[Run]]


@dataclass
class Race:
    """Each contender has a launch for each of its settings, and its quickest counts. The first is Kern."""

    contenders: Contenders
    expected: Run
    tolerance: float = 1e-2


@dataclass
class Row:
    group: str
    name: str
    make: Callable[[], Race]


def kern(file: str, name: str, settings: list[str], *arguments: Any, attribute: str = "") -> list[Run]:
    kernels = (kernel_of(f"examples/tiles/{file}.kern", f"{name}::<{each}>", attribute) for each in settings)
    return [partial(kernel, *arguments) for kernel in kernels]


def matmul(m: int, n: int, k: int, by_rows: bool, dtype: Any = torch.bfloat16) -> Race:
    a, b = normal(m, k, dtype=dtype), normal(*((n, k) if by_rows else (k, n)), dtype=dtype)
    tiles = ["128, 256, 64", "128, 192, 64", "256, 128, 64", "256, 192, 64"]
    if m <= 16:
        tiles = ["16, 64, 128, 8", "16, 64, 256, 4", "16, 32, 128, 8"]
    elif dtype == torch.float32:
        tiles = ["128, 128, 32", "128, 256, 32"]
    kind = "" if by_rows else "f32, " if dtype == torch.float32 else "bf16, "
    own = kern("matmul", "linear" if by_rows else "matmul", [kind + each for each in tiles], a, b)
    right = b.T if by_rows else b
    return Race({"Kern": own, "cuBLAS": [partial(torch.mm, a, right)]}, lambda: a.float() @ right.float())


def linear_gelu(m: int, n: int, k: int) -> Race:
    x, w, bias = bf16(m, k), bf16(n, k) / k**0.5, bf16(n)

    def function(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        return F.gelu(F.linear(x, w, bias), approximate="tanh")

    contenders: Contenders = {
        "Kern": kern("matmul", "linear_gelu", ["128, 256", "128, 128"], x, w, bias),
        "cuBLASLt": [partial(torch._addmm_activation, bias, x, w.T, use_gelu=True)],
        "PyTorch": [partial(function, x, w, bias)],
    }
    return Race(contenders, lambda: function(x.float(), w.float(), bias.float()))


def grouped(n: int, k: int) -> Race:
    cuts = [0, 1500, 4000, 5800, 8200, 10000, 12345, 14000, 16384]
    x, w, starts = bf16(cuts[-1], k), bf16(len(cuts) - 1, n, k), torch.tensor(cuts, dtype=torch.int32)
    contenders: Contenders = {
        "Kern": kern("matmul", "grouped", ["128, 256", "128, 128"], x, w, starts),
        "`torch._grouped_mm`": [partial(torch._grouped_mm, x, w.transpose(1, 2), starts[1:])],
    }
    return Race(contenders, lambda: torch.cat([x[a:b].float() @ own.float().T for a, b, own in zip(cuts, cuts[1:], w)]))


def scaled(n: int) -> Race:
    x, w = (bf16(n, n).to(torch.float8_e4m3fn) for _ in "xw")
    x_scales, w_scales = torch.rand(n, n // 128), torch.rand(n // 128, n // 128)
    peer = partial(torch._scaled_mm, x, w.T, x_scales.T.contiguous().T, w_scales.T, out_dtype=torch.bfloat16)
    own = kern("scaled", "scaled", ["128", "192"], x, w, x_scales, w_scales)

    def expected() -> Tensor:
        right = w.float() * w_scales.repeat_interleave(128, 0).repeat_interleave(128, 1)
        return x.float() * x_scales.repeat_interleave(128, 1) @ right.T

    return Race({"Kern": own, "`torch._scaled_mm`": [peer]}, expected)


def attend(backend: Any, causal: bool, *qkv: Tensor) -> Tensor:
    with sdpa_kernel(backend):
        q, k, v = (x.unflatten(0, (4, -1)) for x in qkv)
        return F.scaled_dot_product_attention(q, k, v, is_causal=causal).flatten(0, 1)


def attention(d: int, causal: bool, is_reproducible: bool = False) -> Race:
    qkv, head = [bf16(4 * 2048 // d, 4096, d) for _ in "qkv"], f"{d}, {str(causal).lower()}"
    own = partial(kern, "attention", "attention", [f"{head}, {rows}, 128" for rows in (64, 128, 192)], *qkv)
    contenders: Contenders = (
        {"Kern": own(attribute="#[reproducible]"), "the lesson as it is": own()}
        if is_reproducible
        else {"Kern": own(), "cuDNN": [partial(attend, SDPBackend.CUDNN_ATTENTION, causal, *qkv)]}
    )
    return Race(contenders, lambda: attend(SDPBackend.EFFICIENT_ATTENTION, causal, *(x.float() for x in qkv)))


def attention_backward(causal: bool) -> Race:
    qkv, flowing, head = [bf16(64, 4096, 128) for _ in "qkv"], bf16(64, 4096, 128), f"128, {str(causal).lower()}"
    o, sums = kern("attention", "attention", [head], *qkv)[0]()

    def own(queries: Any, keys: Any) -> Tensor:
        grad_q, shifts = queries(*qkv, o, sums, flowing)
        return (grad_q, *keys(*qkv, sums, shifts, flowing))

    def backward(backend: Any, inputs: list[Tensor]) -> Run:
        result = attend(backend, causal, *(x.requires_grad_() for x in inputs))
        return partial(torch.autograd.grad, result, inputs, flowing.to(result.dtype), retain_graph=True)

    keys = kern("attention", "backward_keys", [f"{head}, 64, 64", f"{head}, 64, 128"])
    contenders: Contenders = {
        "Kern": [partial(own, kern("attention", "backward_queries", [head])[0], each) for each in keys],
        "cuDNN": [backward(SDPBackend.CUDNN_ATTENTION, [x.clone() for x in qkv])],
    }
    return Race(contenders, backward(SDPBackend.EFFICIENT_ATTENTION, [x.float() for x in qkv]))


def decode(batch: int, length: int) -> Race:
    """The peer is spared the pages: it gets each sequence's keys and values side by side."""
    pages = batch * length // 64
    q, k, v = bf16(batch, 8, 4, 128), bf16(pages, 8, 64, 128), bf16(pages, 8, 64, 128)
    table, lengths = torch.randperm(pages, dtype=torch.int32).view(batch, -1), torch.full((batch,), length).int()
    dense = [x[table].transpose(1, 2).flatten(2, 3) for x in (k, v)]
    contenders: Contenders = {
        "Kern": kern("attention", "decode", ["4, 64, 128"], q, k, v, table, lengths),
        "PyTorch, unpaged": [partial(F.scaled_dot_product_attention, q, *dense)],
    }
    return Race(contenders, lambda: F.scaled_dot_product_attention(q.float(), *(x.float() for x in dense)))


def softmax(x: Tensor) -> Tensor:
    return x.softmax(1)


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return F.rms_norm(x, weight.shape, weight, 1e-6)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(x, weight.shape, weight, bias)


def row_kernel(function: Any, vectors: int, cols: int) -> Race:
    arguments = [bf16((1 << 27) // cols, cols), *(bf16(cols) for _ in range(vectors))]
    contenders: Contenders = {
        "Kern": kern("rows", function.__name__, [f"bf16, {cols}"], *arguments),
        "Triton": getattr(triton(), function.__name__)(*arguments, torch.empty_like(arguments[0])),
        "torch.compile": compiled(function, *arguments),
    }
    return Race(contenders, lambda: function(*(x.float() for x in arguments)))


def cross_entropy(classes: int) -> Race:
    logits, labels = bf16(4096, classes), torch.randint(classes, (4096,))

    def function(logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits.float(), labels, reduction="none")

    contenders: Contenders = {
        "Kern": kern("rows", "cross_entropy", [f"bf16, {part}" for part in (2048, 4096, 8192)], logits, labels),
        "Triton": triton().cross_entropy(logits, labels, torch.empty(4096)),
        "torch.compile": compiled(function, logits, labels),
    }
    return Race(contenders, partial(function, logits, labels), 1e-5)


def all_rows() -> Iterator[Row]:
    sizes = [(4096,) * 3, (8192,) * 3, (4096, 14336, 4096), (8192, 3072, 768), (8192, 768, 3072), (16, 4096, 4096)]
    for size in sizes:
        for by_rows, layout in [(False, "[k, n]"), (True, "[n, k]")]:
            yield Row("matmul", f"{' x '.join(map(str, size))}, `b` as `{layout}`", partial(matmul, *size, by_rows))
    for group, d, causal in product(["attention", "reproducible"], [128, 64], [False, True]):
        yield Row(group, f"head {d}{', causal' * causal}", partial(attention, d, causal, group == "reproducible"))
    for vectors, function in enumerate([softmax, rms_norm, layer_norm]):
        for cols in 768, 4095, 4096, 8192:
            yield Row("rows", f"{function.__name__} {cols}", partial(row_kernel, function, vectors, cols))
    for classes in 50257, 128256:
        yield Row("rows", f"cross_entropy {classes}", partial(cross_entropy, classes))
    others: dict[str, Callable[[], Race]] = {
        "linear, bias and GELU, 8192 x 4096 x 4096": partial(linear_gelu, 8192, 4096, 4096),
        "8 experts, 16384 x 4096 x 4096": partial(grouped, 4096, 4096),
        "paged decoding, 64 sequences of 4096": partial(decode, 64, 4096),
        "matmul 4095 x 4095 x 4095": partial(matmul, 4095, 4095, 4095, False),
        "8-bit matmul with scales, 8192 x 8192 x 8192": partial(scaled, 8192),
        "`f32` matmul 4096 x 4096 x 4096": partial(matmul, 4096, 4096, 4096, False, torch.float32),
        "attention backward, head 128": partial(attention_backward, False),
        "attention backward, head 128, causal": partial(attention_backward, True),
    }
    yield from (Row("other", name, make) for name, make in others.items())
