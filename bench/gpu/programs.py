"""Times whole programs beside their peers on one GPU: `device`, a host function's launches, and GPT-2."""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import device
import torch
import torch.nn.functional as F

Tensor = Any
#: A row's name, the milliseconds of Kern and of its peer, and whether their results agree.
Result = tuple[str, list[float], bool]


def on_device(contenders: dict[str, device.Contender]) -> list[float]:
    """As `measure.medians`, with each run's input restored first."""
    flush, events = torch.empty(256 << 20, dtype=torch.uint8), []
    for _ in range(23):
        for contender in contenders.values():
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            contender.prepare()
            flush.zero_()
            start.record()
            contender.run()
            end.record()
            events.append((start, end))
    torch.cuda.synchronize()
    return [statistics.median(a.elapsed_time(b) for a, b in events[4 + side :: 2]) for side in (0, 1)]


def on_the_clock(*runs: Callable[[], object]) -> list[float]:
    def taken(run: Callable[[], object]) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        run()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e3

    return [statistics.median(times[2:]) for times in zip(*([taken(run) for run in runs] for _ in range(13)))]


def algorithms() -> Iterator[Result]:
    for name in device.NAMES:
        for power in (28, 16):
            both = device.contenders(name, 1 << power)
            yield f"{name} 2^{power}", on_device(both), device.agree(both)


def launches() -> Iterator[Result]:
    x, y, ours = torch.zeros(1024), torch.zeros(1024), device.module().launches
    yield "1,000 launches", on_the_clock(lambda: ours(x), lambda: device.peer("launches", y)), torch.equal(x, y)


def torch_step(model: dict[str, Tensor], cache: Tensor, tokens: Tensor, at: Tensor) -> Tensor:
    """Reads tokens at these places, and gives the next. One token attends through the cache, and many to each other."""
    (b, t), d = tokens.shape, model["words"].shape[1]
    x = model["words"][tokens] + model["places"][at]

    def norm(x: Tensor, number: int) -> Tensor:
        return F.layer_norm(x, (d,), model["norms"][number, 0], model["norms"][number, 1])

    def linear(x: Tensor, name: str, layer: int) -> Tensor:
        return x @ model[name][layer, :-1] + model[name][layer, -1]

    for layer in range(len(cache)):
        q, k, v = linear(norm(x, 2 * layer), "qkv", layer).view(b, t, 3, -1, 64).permute(2, 0, 3, 1, 4)
        keys, values = cache[layer]
        keys[:, :, at], values[:, :, at] = k, v
        if t > 1:
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        else:
            seen = torch.arange(keys.shape[2], device=at.device)[None] <= at
            mixed = F.scaled_dot_product_attention(q, keys, values, seen)
        x = x + linear(mixed.transpose(1, 2).reshape(b, t, d), "merge", layer)
        hidden = F.gelu(linear(norm(x, 2 * layer + 1), "expand", layer), approximate="tanh")
        x = x + linear(hidden, "contract", layer)
    return (norm(x[:, -1], -1) @ model["words"].T).argmax(-1)


def gpt2_row(name: str, model: dict[str, Tensor], texts: int, known: int, new: int) -> Iterator[Result]:
    generate = import_module("kern").load(Path(__file__).resolve().parents[2] / "examples/gpt2/gpt2.kern").generate
    ours = torch.randint(50257, (texts, known + new))
    theirs, at, step = ours.clone(), torch.arange(known), torch.compile(torch_step, dynamic=False)
    cache = [[torch.zeros(texts, 12, known + new - 1, 64, dtype=torch.bfloat16) for _ in "kv"] for _ in range(12)]

    def advance() -> None:
        theirs[:, at[-1:] + 1] = step(model, cache, theirs[:, at], at)[:, None]
        at.add_(1)

    def replay() -> None:
        torch.arange(known, out=at)
        for _ in range(new):
            graph.replay()

    advance()
    graph, own_graph = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        advance()
    generate(model, ours, known)
    with torch.cuda.graph(own_graph):
        generate(model, ours, known)
    called, replayed, peer = on_the_clock(lambda: generate(model, ours, known), own_graph.replay, replay)
    # Roundings in `bf16` may tip a close choice, after which the texts part.
    agrees = bool((ours[:, known] == theirs[:, known]).float().mean() >= 0.5)
    yield name, [called, peer], agrees
    yield f"{name}, in a graph", [replayed, peer], agrees


def gpt2() -> Iterator[Result]:
    d = 768
    shapes = {"words": (50257, d), "places": (1024, d), "norms": (25, 2, d), "qkv": (12, d + 1, 3 * d)}
    shapes |= {"merge": (12, d + 1, d), "expand": (12, d + 1, 4 * d), "contract": (12, 4 * d + 1, d)}
    model = {name: (0.02 * torch.randn(shape)).bfloat16() for name, shape in shapes.items()}
    model["norms"][:, 0] += 1
    yield from gpt2_row("GPT-2, decoding 256 tokens", model, 1, 1, 256)
    yield from gpt2_row("GPT-2, reading 8 x 1024 tokens", model, 8, 1024, 1)


def main() -> bool:
    groups = {"device": algorithms, "launches": launches, "gpt2": gpt2}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(groups), help=", ".join(groups))
    parser.add_argument("--json", type=Path, help="write the results here, after each row")
    asked, results = parser.parse_args(), {}
    torch.set_default_device("cuda")
    torch.manual_seed(0)
    for name, (ours, theirs), agrees in (row for group in asked.groups for row in groups[group]()):
        results[name] = {"ms": ours, "peer_ms": theirs, "agrees": agrees}
        print(f"| {name} | {ours:.4f} | {theirs:.4f} | {theirs / ours:.2f} |", "" if agrees else "WRONG", flush=True)
        if asked.json:
            asked.json.write_text(json.dumps(results, indent=1) + "\n")
    return all(result["agrees"] for result in results.values())


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
