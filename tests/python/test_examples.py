"""GPT-2 on a tiny random model, and the kernels of the GPU suite at small sizes."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import kern
import numpy as np
import pytest
from safetensors.numpy import save_file

ROOT = Path(__file__).parents[2]
CONFIG = {"n_layer": 2, "n_head": 2, "n_embd": 128}


def random_weights(words=101, places=90):
    d, random = CONFIG["n_embd"], np.random.default_rng(0)
    shapes = {"wte.weight": (words, d), "wpe.weight": (places, d), "ln_f.weight": (d,), "ln_f.bias": (d,)}
    layer = {"ln_1": (d,), "ln_2": (d,), "attn.c_attn": (d, 3 * d), "attn.c_proj": (d, d)}
    layer |= {"mlp.c_fc": (d, 4 * d), "mlp.c_proj": (4 * d, d)}
    for i in range(CONFIG["n_layer"]):
        for name, shape in layer.items():
            shapes |= {f"h.{i}.{name}.weight": shape, f"h.{i}.{name}.bias": shape[-1:]}
    # Large biases would make it repeat one token.
    spread = {name: 0.2 if len(shape) > 1 or "bias" in name else 1 for name, shape in shapes.items()} | {
        "wpe.weight": 2
    }
    return {name: random.normal(0, spread[name], shape).astype("f4") for name, shape in shapes.items()}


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


PROMPTS = [[5, 100, 0, 42, 7], list(range(40))]


def assert_continues(weights, prompt, tokens):
    expected = reference_logits(weights, prompt + tokens)[len(prompt) - 1 : -1].argmax(1).tolist()
    assert tokens == expected and len(set(tokens)) > 3


@pytest.fixture
def gpt2():
    spec = importlib.util.spec_from_file_location("gpt2", ROOT / "examples/gpt2/gpt2.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_gpt2_agrees_with_numpy(gpt2, device):
    weights = random_weights()
    model = gpt2.GPT2(weights, device)
    for prompt in PROMPTS:
        assert_continues(weights, prompt, model.generate(prompt, 50))
    with pytest.raises(kern.Fault, match="can read 90 tokens"):
        model.generate(PROMPTS[0], 87)


def test_gpt2_in_bf16_picks_tokens_near_the_likeliest(gpt2, device, torch):
    weights = random_weights()
    model = gpt2.GPT2(weights, device, "bfloat16")
    for prompt in PROMPTS:
        tokens = model.generate(prompt, 20)
        logits = reference_logits(weights, prompt + tokens)[len(prompt) - 1 : -1]
        assert (logits.max(1) - logits[range(20), tokens]).max() < 0.2 * logits.std()


def test_exported_gpt2_does_so_too(cli, tmp_path):
    weights, folder = random_weights(), ROOT / "examples/gpt2"
    save_file(weights, tmp_path / "model.safetensors")
    cli("build", folder / "gpt2.kern", "--kernel", "generate::<f32, 128>", "--strip-hash", "--backend", "cpu")
    files = [folder / "main.c", "gpt2_cpu.c", "gpt2_kernels.o", "-lm", "-lpthread"]
    subprocess.run(["cc", "-Wall", "-Werror", "-I.", "-DD=128", *files, "-o", "gpt2"], cwd=tmp_path, check=True)
    for prompt in PROMPTS:
        printed = subprocess.check_output(["./gpt2", "model.safetensors", "50", *map(str, prompt)], cwd=tmp_path)
        assert_continues(weights, prompt, list(map(int, printed.split())))


def test_a_full_sized_gpt2_agrees_with_pytorch(gpu):
    pytest.importorskip("transformers", reason="needs transformers")
    subprocess.run([sys.executable, ROOT / "examples/gpt2/compare.py", "--model=random", "--backend=cuda"], check=True)


def test_the_gpu_suites_kernels_are_right(torch):
    subprocess.run([sys.executable, ROOT / "bench/gpu", "--check"], check=True)
