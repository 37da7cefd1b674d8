"""Greedy text from GPT-2, with every operation a Kern kernel.

    pip install safetensors tokenizers huggingface_hub
    python examples/gpt2/gpt2.py "The meaning of life is" --backend cpu

On `cuda`, PyTorch holds the arrays and does nothing else.
"""

import argparse
import json
import sys
import time
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import kern
import numpy as np

Array = Any
ops = kern.load(Path(__file__).with_name("gpt2.kern"))


class GPT2:
    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Array], backend: str = "cpu") -> None:
        """`config` and `weights` are as the Hugging Face hub keeps them; the weights are NumPy's."""
        self.backend, self.epsilon = backend, config["layer_norm_epsilon"]
        given = {name.removeprefix("transformer."): array for name, array in weights.items()}

        def weight(name: str) -> Array:
            # A mapped file may leave an array misaligned, and each launch would then copy it.
            return self.place(np.require(given[name], np.float32, ["C", "A"]))

        def norm(name: str) -> tuple[Array, Array]:
            return weight(f"{name}.weight"), weight(f"{name}.bias")

        def linear(name: str) -> tuple[Array, Array]:
            return ops.to_strips(weight(f"{name}.weight")), weight(f"{name}.bias")

        self.words, self.places, self.last_norm = weight("wte.weight"), weight("wpe.weight"), norm("ln_f")
        self.unembed = ops.to_strips(self.words.T), self.place(np.zeros(len(self.words), np.float32))
        heads, room = config["n_head"], len(self.places)
        width = config["n_embd"] // heads
        self.layers = [
            {name: norm(f"h.{layer}.{name}") for name in ("ln_1", "ln_2")}
            | {name: linear(f"h.{layer}.{name}") for name in ("attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj")}
            | {"cache": (self.zeros(heads, width, room), self.zeros(heads, room, width))}
            for layer in range(config["n_layer"])
        ]

    def place(self, array: Array) -> Array:
        """The arrays' device picks the back end."""
        return import_module("torch").tensor(array, device="cuda") if self.backend == "cuda" else array

    def zeros(self, *shape: int) -> Array:
        return self.place(np.zeros(shape, np.float32))

    def logits(self, tokens: Array, start: int, count: int) -> Array:
        """Reads `count` tokens from `start`, after those in the cache, and scores each token as the next."""
        x = ops.embed(tokens, start, count, self.words, self.places)
        for layer in self.layers:
            qkv = ops.linear(ops.layer_norm(x, *layer["ln_1"], self.epsilon), *layer["attn.c_attn"])
            ops.remember(qkv, start, *layer["cache"])
            ops.linear_add(ops.attend(qkv, start, *layer["cache"]), *layer["attn.c_proj"], x)
            hidden = ops.linear_gelu(ops.layer_norm(x, *layer["ln_2"], self.epsilon), *layer["mlp.c_fc"])
            ops.linear_add(hidden, *layer["mlp.c_proj"], x)
        return ops.linear(ops.layer_norm(x[-1:], *self.last_norm, self.epsilon), *self.unembed)

    def generate(self, prompt: Sequence[int], count: int) -> list[int]:
        """The `count` likeliest tokens after a prompt, one by one."""
        if not prompt or count < 0 or len(prompt) + count > len(self.places):
            raise ValueError(f"the prompt needs a token, and with the new ones may have {len(self.places)}")
        tokens = self.place(np.array([*prompt, *[0] * count], np.int64))
        start = 0
        for end in range(len(prompt), len(prompt) + count):
            ops.argmax(self.logits(tokens, start, end - start), tokens, end)
            start = end
        kern.synchronize()
        return list(tokens[len(prompt) :].tolist())


def folder_of(model: str) -> Path:
    """A folder as it is, or a model of the Hugging Face hub, downloaded."""
    if Path(model).is_dir():
        return Path(model)
    download = import_module("huggingface_hub").hf_hub_download
    files = [download(model, name) for name in ("config.json", "tokenizer.json", "model.safetensors")]
    return Path(files[0]).parent


def load(folder: Path, backend: str) -> GPT2:
    weights = import_module("safetensors.numpy").load_file(folder / "model.safetensors")
    return GPT2(json.loads((folder / "config.json").read_text()), weights, backend)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prompt")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--tokens", type=int, default=64, help="how many to add")
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
    asked = parser.parse_args()

    folder = folder_of(asked.model)
    model = load(folder, asked.backend)
    tokenizer = import_module("tokenizers").Tokenizer.from_file(str(folder / "tokenizer.json"))
    start = time.perf_counter()
    try:
        tokens = model.generate(tokenizer.encode(asked.prompt).ids, asked.tokens)
    except ValueError as error:
        parser.error(str(error))
    print(asked.prompt + tokenizer.decode(tokens))
    print(f"{len(tokens) / (time.perf_counter() - start):.1f} tokens a second on {asked.backend}", file=sys.stderr)


if __name__ == "__main__":
    main()
