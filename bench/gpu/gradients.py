"""Derived gradients: of flat kernels beside their forwards, and of a tile layer norm beside `torch.compile`'s.

Usage: python3 bench/gpu/gradients.py [--check]

`--check` only compares the results with PyTorch's, at small sizes, on any device.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import kern
import torch
import torch.nn.functional as F
from measure import medians
from torch._functorch import config

Tensor = Any
module = kern.load(Path(__file__).parents[1] / "kernels/gradients.kern")


def blur(x: Tensor) -> Tensor:
    wide = F.pad(x[None], (1, 1, 1, 1), mode="replicate")[0]
    return torch.tanh(x + wide[:-2, 1:-1] + wide[2:, 1:-1] + wide[1:-1, :-2] + wide[1:-1, 2:])


def attract(p: Tensor) -> Tensor:
    d = p[None] - p[:, None]
    return (d * (d.square().sum(-1, keepdim=True) + 0.01) ** -1.5).sum(1)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(x, weight.shape, weight, bias)


def rows(is_small: bool) -> list[tuple[str, str, Callable[..., Tensor], list[Any]]]:
    """Each with its kernel, the same in PyTorch, and its arguments."""
    n, side, bodies = (1000, 32, 50) if is_small else (1 << 26, 8192, 1 << 13)
    width = min(side, 4096)
    norms = [
        [torch.randn(shape, dtype=dtype) for shape in [(side, width), width, width]]
        for dtype in (torch.float32, torch.bfloat16)
    ]
    return [
        ("gelu", "gelu", F.gelu, [torch.randn(n)]),
        ("gate", "gate", lambda a, b, by: a * torch.sigmoid(by * b), [torch.randn(n), torch.randn(n), 1.5]),
        ("blur", "blur", blur, [torch.randn(side, side)]),
        ("attract", "attract", attract, [torch.randn(bodies, 3)]),
        *((f"layer norm, {str(it[0].dtype)[6:]}", "layer_norm", layer_norm, it) for it in norms),
    ]


def main() -> None:
    is_check = "--check" in sys.argv
    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
    for name, kernel, function, arguments in rows(is_check):
        forward, backward = module[kernel], module[kernel].grad()
        flowing = torch.randn_like(forward(*arguments))
        leaves = [it.detach().requires_grad_() if torch.is_tensor(it) else it for it in arguments]
        tensors = [it for it in leaves if torch.is_tensor(it)]
        found = backward(*arguments, flowing)
        for ours, theirs in zip(
            found if len(tensors) > 1 else [found], torch.autograd.grad(function(*leaves), tensors, flowing)
        ):
            assert (ours - theirs).float().norm() <= (
                2e-2 if ours.element_size() == 2 else 1e-4
            ) * theirs.float().norm(), name
        if is_check:
            print(f"{name}: right")
            continue
        runs: dict[str, Callable[[], Any]] = {
            "forward": partial(forward, *arguments),
            "gradient": partial(backward, *arguments, flowing),
        }
        if kernel == "layer_norm":
            with config.patch(donated_buffer=False):
                result = torch.compile(function, dynamic=False)(*leaves)
                runs["torch.compile"] = partial(torch.autograd.grad, result, tensors, flowing, retain_graph=True)
                runs["torch.compile"]()
        # Autograd's work on the host takes longer than its kernels.
        ms = medians(runs, lead=1000)
        peer = "torch.compile" if "torch.compile" in ms else "4 forwards"
        ratio = ms.get(peer, 4 * ms["forward"]) / ms["gradient"]
        print(f"{name}: {', '.join(f'{what} {time:.3f} ms' for what, time in ms.items())}; {ratio:.2f} of {peer}")


if __name__ == "__main__":
    main()
