"""GPT-2 on a tiny random model, and the kernels of the GPU suite at small sizes."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

ROOT = Path(__file__).parents[2]
CONFIG = {"n_layer": 2, "n_head": 3, "n_embd": 36, "layer_norm_epsilon": 1e-5}


def random_weights(words=101, places=90):
    d, random = CONFIG["n_embd"], np.random.default_rng(0)
    shapes = {"wte.weight": (words, d), "wpe.weight": (places, d), "ln_f.weight": (d,), "ln_f.bias": (d,)}
    layer = {"ln_1": (d,), "ln_2": (d,), "attn.c_attn": (d, 3 * d), "attn.c_proj": (d, d)}
    layer |= {"mlp.c_fc": (d, 4 * d), "mlp.c_proj": (4 * d, d)}
    for i in range(CONFIG["n_layer"]):
        for name, shape in layer.items():
            shapes |= {f"h.{i}.{name}.weight": shape, f"h.{i}.{name}.bias": shape[-1:]}
    return {name: random.normal(0, 0.5 if len(shape) > 1 else 1, shape).astype("f4") for name, shape in shapes.items()}


def reference_logits(weights, tokens):
    """GPT-2 in `f64`, on the whole text and with no cache."""

    def norm(x, name):
        x = x - x.mean(-1, keepdims=True)
        return x / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def linear(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    n = len(tokens)
    x = weights["wte.weight"][tokens].astype("f8") + weights["wpe.weight"][:n]
    for layer in (f"h.{i}" for i in range(CONFIG["n_layer"])):
        qkv = linear(norm(x, f"{layer}.ln_1"), f"{layer}.attn.c_attn")
        q, k, v = qkv.reshape(n, 3, CONFIG["n_head"], -1).transpose(1, 2, 0, 3)
        scores = np.exp(q @ k.transpose(0, 2, 1) / np.sqrt(q.shape[-1])) * np.tri(n)
        mixed = scores / scores.sum(-1, keepdims=True) @ v
        x = x + linear(mixed.transpose(1, 0, 2).reshape(n, -1), f"{layer}.attn.c_proj")
        h = linear(norm(x, f"{layer}.ln_2"), f"{layer}.mlp.c_fc")
        x = x + linear(0.5 * h * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3))), f"{layer}.mlp.c_proj")
    return norm(x, "ln_f") @ weights["wte.weight"].T


def test_gpt2_agrees_with_numpy(device, tmp_path):
    spec = importlib.util.spec_from_file_location("gpt2", ROOT / "examples/gpt2/gpt2.py")
    gpt2 = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(gpt2)
    weights, prompt = random_weights(), [5, 100, 0, 42, 7]
    save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    model = gpt2.load(gpt2.folder_of(str(tmp_path)), device)

    text = prompt + model.generate(prompt, 80)
    expected = reference_logits(weights, text)
    assert text[5:] == expected[4:-1].argmax(1).tolist() and len(set(text[5:])) > 3
    np.testing.assert_allclose(model.logits(model.place(np.array(text)), 0, 85)[0].tolist(), expected[-1], atol=2e-3)
    with pytest.raises(ValueError, match="90"):
        model.generate(prompt, 86)


def test_a_full_sized_gpt2_agrees_with_pytorch(gpu):
    pytest.importorskip("transformers", reason="needs transformers")
    subprocess.run([sys.executable, ROOT / "examples/gpt2/compare.py", "--model=random", "--backend=cuda"], check=True)


def test_the_gpu_suites_kernels_are_right(torch):
    subprocess.run([sys.executable, ROOT / "bench/gpu", "--check"], check=True)
