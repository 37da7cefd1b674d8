"""Checks `gpt2.py` against `transformers` on five prompts, and times both."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable

import gpt2
import torch
import transformers

PROMPTS = [
    "The meaning of life is",
    "In a shocking finding, scientists discovered a herd of unicorns living in",
    "def fibonacci(n):",
    "The capital of France is",
    "Once upon a time, in a small village by the sea,",
]


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="as in gpt2.py, or `random` for GPT-2's size")
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--tokens", type=int, default=64, help="how many to add")
    parser.add_argument("--program", help="also checks this build of main.c, whose time includes loading")
    asked = parser.parse_args()

    if asked.model == "random":
        torch.manual_seed(0)
        # With weights of the usual spread, an untrained model only repeats one token.
        theirs = transformers.GPT2LMHeadModel(transformers.GPT2Config(initializer_range=0.06))
        prompts = [list(prompt.encode()) for prompt in PROMPTS]
    else:
        folder = gpt2.folder_of(asked.model)
        theirs = transformers.GPT2LMHeadModel.from_pretrained(folder)
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
        prompts = [tokenizer.encode(prompt) for prompt in PROMPTS]
    ours = gpt2.GPT2({name: array.numpy() for name, array in theirs.state_dict().items()}, asked.backend)
    theirs = theirs.eval().to(asked.backend)
    theirs.generation_config.eos_token_id = None

    def with_transformers(prompt: list[int], count: int) -> list[int]:
        tokens = torch.tensor([prompt], device=asked.backend)
        whole = theirs.generate(tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=count, do_sample=False)
        return list(whole[0, len(prompt) :].tolist())

    def with_c(prompt: list[int], count: int) -> list[int]:
        words = [asked.program, folder / "model.safetensors", count, *prompt]
        return [int(token) for token in subprocess.check_output([str(word) for word in words]).split()]

    contenders: dict[str, Callable[[list[int], int], list[int]]] = {"transformers": with_transformers}
    contenders |= {"Kern": ours.generate} | ({"C": with_c} if asked.program else {})
    results = []
    for name, generate in contenders.items():
        generate(prompts[0], 4)
        start = time.perf_counter()
        results.append([generate(prompt, asked.tokens) for prompt in prompts])
        rate = asked.tokens * len(prompts) / (time.perf_counter() - start)
        print(f"{name}: {rate:.1f} tokens a second, {'the same' if results[-1] == results[0] else 'DIFFERENT'}")
    return all(result == results[0] for result in results)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
