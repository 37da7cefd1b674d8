"""Checks `gpt2.py` against `transformers` on five prompts, and times both.

python examples/gpt2/compare.py
python examples/gpt2/compare.py --model random --backend cuda
"""

import argparse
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
TOKENS = 64


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="as in gpt2.py, or `random` for GPT-2's size")
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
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
    weights = {name: array.numpy() for name, array in theirs.state_dict().items()}
    ours = gpt2.GPT2(theirs.config.to_dict(), weights, asked.backend)
    theirs = theirs.eval().to(asked.backend)
    theirs.generation_config.eos_token_id = None

    def with_transformers(prompt: list[int], count: int) -> list[int]:
        tokens = torch.tensor([prompt], device=asked.backend)
        whole = theirs.generate(tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=count, do_sample=False)
        return list(whole[0, len(prompt) :].tolist())

    contenders: dict[str, Callable[[list[int], int], list[int]]] = {
        "Kern": ours.generate,
        "transformers": with_transformers,
    }
    seconds, agreed = dict.fromkeys(contenders, 0.0), 0
    for generate in contenders.values():
        generate(prompts[0], 4)
    for prompt in prompts:
        texts = []
        for name, generate in contenders.items():
            start = time.perf_counter()
            texts.append(generate(prompt, TOKENS))
            seconds[name] += time.perf_counter() - start
        agreed += texts[0] == texts[1]
        print(f"{'the same' if texts[0] == texts[1] else 'DIFFERENT'} {TOKENS} tokens, {len(set(texts[1]))} distinct")
    for name, taken in seconds.items():
        print(f"{name}: {TOKENS * len(prompts) / taken:.1f} tokens a second on {asked.backend}")
    return agreed == len(prompts)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
