"""Trains a small transformer on Kern's operators, and the same one on PyTorch's beside it.

Usage: python3 examples/gradients/transformer.py [--steps 100] [--device cuda]

It learns to continue the text of `layers.kern`, a byte at a time.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import kern
import torch
import torch.nn.functional as F

Tensor = Any
SOURCE = Path(__file__).with_name("layers.kern")
WORDS, PLACES, WIDTH, HEADS, LAYERS, BATCH = 128, 32, 32, 2, 2, 4


def kern_layers() -> SimpleNamespace:
    module = kern.load(SOURCE)
    names = ["embed", "layer_norm", "linear", "gelu", "attention", "cross_entropy"]
    return SimpleNamespace(**{name: module[name].torch_op() for name in names})


def torch_layers() -> SimpleNamespace:
    def attention(qkv: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4), is_causal=True).transpose(1, 2)

    return SimpleNamespace(
        embed=lambda tokens, words, places: words[tokens] + places,
        layer_norm=lambda x, weight, bias: F.layer_norm(x, [WIDTH], weight, bias),
        linear=lambda x, weight, bias: x @ weight + bias,
        gelu=F.gelu,
        attention=attention,
        cross_entropy=lambda logits, following: F.cross_entropy(logits.flatten(0, 1), following.flatten()),
    )


def new_weights(device: str) -> dict[str, list[Tensor]]:
    """The same each time."""
    random = torch.Generator().manual_seed(0)

    def matrix(rows: int, columns: int) -> Tensor:
        return torch.randn(rows, columns, generator=random) / rows**0.5

    sizes = {"qkv": (WIDTH, 3 * WIDTH), "mix": (WIDTH, WIDTH), "up": (WIDTH, 4 * WIDTH), "down": (4 * WIDTH, WIDTH)}
    linears = {f"{name}{layer}": size for layer in range(LAYERS) for name, size in sizes.items()}
    weights = {
        name: [matrix(*size), torch.zeros(size[1])] for name, size in (linears | {"read": (WIDTH, WORDS)}).items()
    }
    weights |= {f"norm{count}": [torch.ones(WIDTH), torch.zeros(WIDTH)] for count in range(2 * LAYERS + 1)}
    weights["embed"] = [matrix(WORDS, WIDTH), matrix(PLACES, WIDTH)]
    return {name: [tensor.to(device).requires_grad_() for tensor in pair] for name, pair in weights.items()}


def loss_of(ops: SimpleNamespace, w: dict[str, list[Tensor]], texts: Tensor) -> Tensor:
    x = ops.embed(texts[:, :-1], *w["embed"])
    for layer in range(LAYERS):
        qkv = ops.linear(ops.layer_norm(x, *w[f"norm{2 * layer}"]), *w[f"qkv{layer}"])
        x = x + ops.linear(ops.attention(qkv.unflatten(-1, (3, HEADS, -1))).flatten(2), *w[f"mix{layer}"])
        wide = ops.linear(ops.layer_norm(x, *w[f"norm{2 * layer + 1}"]), *w[f"up{layer}"])
        x = x + ops.linear(ops.gelu(wide), *w[f"down{layer}"])
    logits = ops.linear(ops.layer_norm(x, *w[f"norm{2 * LAYERS}"]), *w["read"])
    return ops.cross_entropy(logits, texts[:, 1:])


def train(ops: SimpleNamespace, steps: int, device: str) -> Iterator[float]:
    """The loss at each step."""
    weights, random = new_weights(device), torch.Generator().manual_seed(1)
    optimiser = torch.optim.Adam([tensor for pair in weights.values() for tensor in pair], lr=3e-3)
    windows = torch.tensor(list(SOURCE.read_bytes())).unfold(0, PLACES + 1, 1)
    for _ in range(steps):
        loss = loss_of(ops, weights, windows[torch.randint(len(windows), [BATCH], generator=random)].to(device))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        yield loss.item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    both = zip(*(train(ops, options.steps, options.device) for ops in (kern_layers(), torch_layers())))
    print("step    Kern PyTorch")
    for step, (ours, theirs) in enumerate(both, 1):
        if step == 1 or step % 10 == 0:
            print(f"{step:4} {ours:7.4f} {theirs:7.4f}")


if __name__ == "__main__":
    main()
