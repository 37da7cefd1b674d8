"""Times RoPE on views of a fused `qkv`, and SwiGLU on `chunk` views, beside the same kernels on contiguous copies.

It fails if a result differs, an array is copied, or the views take over 5% longer.
"""

import sys
from functools import partial
from typing import Any

import kern
import torch
from measure import ROOT, medians

SWIGLU = """
kernel swiglu<T: Float>(gate: T[..rows, d], up: T[..rows, d], y: out T[..rows, d]) threads(rows, d) {
    let (i, j) = tid();
    let g = gate[i, j] as f32;
    y[i, j] = (g * sigmoid(g) * up[i, j] as f32) as T;
}
"""
MOST = 1.05


def compare(name: str, kernel: kern.Kernel, views: list[Any], **outputs: Any) -> bool:
    contenders, results = {"views": views, "contiguous": [view.contiguous() for view in views]}, []
    for arguments in contenders.values():
        kernel(*arguments, **outputs)
        results.append([array.clone() for array in (*arguments, *outputs.values())])
    facts = kernel.explain(*views, **outputs)
    ms = medians({kind: partial(kernel, *arguments, **outputs) for kind, arguments in contenders.items()}, rounds=51)
    ratio, is_right = ms["views"] / ms["contiguous"], all(map(torch.equal, *results)) and not facts["copies"]
    print(
        f"| {name} | {ms['views']:.4f} | {ms['contiguous']:.4f} | {ratio:.3f} | {facts['entry']} |",
        "" if is_right else "WRONG",
    )
    return is_right and ratio <= MOST


def main() -> bool:
    torch.set_default_device("cuda")
    rope, swiglu, passed = kern.load(ROOT / "examples/rope.kern").rope, kern.compile(SWIGLU).swiglu, []
    print(
        f"{torch.cuda.get_device_name()}\n\n| workload | views ms | contiguous ms | ratio | entry |\n|---|--:|--:|--:|---|"
    )
    for name, dtype in [("bf16", torch.bfloat16), ("f32", torch.float32)]:
        q, k, _ = torch.randn(16384, 48, 128, dtype=dtype).split([32, 8, 8], 1)
        passed.append(compare(f"RoPE, {name}, 16384 x (32 + 8) x 128", rope, [q, k]))
        halves = torch.randn(4, 2048, 2 * 14336, dtype=dtype).chunk(2, -1)
        passed.append(compare(f"SwiGLU, {name}, 8192 x 14336", swiglu, list(halves), y=halves[0].contiguous()))
    return all(passed)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
