"""Greedy text from GPT-2.

pip install safetensors tokenizers huggingface_hub
python examples/gpt2/gpt2.py "The meaning of life is"
"""

import argparse
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import kern
import numpy as np

ops = kern.load(Path(__file__).with_name("gpt2.kern"))
MATRICES = {"qkv": "attn.c_attn", "merge": "attn.c_proj", "expand": "mlp.c_fc", "contract": "mlp.c_proj"}


class GPT2:
    def __init__(self, weights: Mapping[str, Any], backend: str = "cpu", dtype: str = "float32") -> None:
        """The weights are NumPy's, as the hub names them. On `cuda` or in `bfloat16`, PyTorch holds the arrays."""
        given = {name.removeprefix("transformer."): array for name, array in weights.items()}
        layers = [name.removesuffix("ln_1.bias") for name in given if name.endswith("ln_1.bias")]
        layers.sort(key=lambda layer: int(layer.split(".")[1]))

        def stack(names: list[str]) -> Any:
            return np.stack([np.vstack([given[f"{name}.weight"], given[f"{name}.bias"]]) for name in names])

        def place(array: Any, dtype: str) -> Any:
            if backend == "cpu" and dtype != "bfloat16":
                return np.array(array, dtype)
            torch = import_module("torch")
            return torch.tensor(array, dtype=getattr(torch, dtype), device=backend)

        model = {field: stack([layer + name for layer in layers]) for field, name in MATRICES.items()}
        model["norms"] = stack([*(layer + name for layer in layers for name in ("ln_1", "ln_2")), "ln_f"])
        model |= {"words": given["wte.weight"], "places": given["wpe.weight"]}
        self.model, self.place = {field: place(array, dtype) for field, array in model.items()}, place

    def generate(self, prompt: Sequence[int], count: int) -> list[int]:
        """The `count` likeliest tokens after a prompt, one by one."""
        tokens = self.place([[*prompt, *[0] * count]], "int64")
        ops.generate(self.model, tokens, len(prompt))
        kern.synchronize()
        return list(tokens[0, len(prompt) :].tolist())


def folder_of(model: str) -> Path:
    """A folder as it is, or a model of the Hugging Face hub, downloaded."""
    if Path(model).is_dir():
        return Path(model)
    download = import_module("huggingface_hub").hf_hub_download
    files = [download(model, name) for name in ("config.json", "tokenizer.json", "model.safetensors")]
    return Path(files[0]).parent


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prompt")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--tokens", type=int, default=64, help="how many to add")
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    asked = parser.parse_args()
    folder = folder_of(asked.model)
    gpt2 = GPT2(import_module("safetensors.numpy").load_file(folder / "model.safetensors"), asked.backend, asked.dtype)
    tokenizer = import_module("tokenizers").Tokenizer.from_file(str(folder / "tokenizer.json"))
    print(asked.prompt + tokenizer.decode(gpt2.generate(tokenizer.encode(asked.prompt).ids, asked.tokens)))
