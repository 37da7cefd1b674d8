"""Gradients on one core: of a mass-spring simulation beside Warp's tape, and of long loops beside their forwards.

Usage: python3 bench/cpu/backward.py
"""

import importlib
import os
import time
from collections.abc import Callable
from pathlib import Path

import kern
import numpy as np

SIDE, STEPS, TURNS = 64, 200, 10**6
# A long run ends on this tier.
os.environ.setdefault("KERN_CPU", "wide")
module = kern.load(Path(__file__).parents[1] / "kernels/gradients.kern")


def best(runs: dict[str, Callable[[], object]], rounds: int = 7) -> dict[str, float]:
    """The least milliseconds that each took, in turns. The process's time would include OpenBLAS's idle threads."""
    times = dict.fromkeys(runs, float("inf"))
    for _ in range(rounds):
        for name, run in runs.items():
            start = time.perf_counter()
            run()
            times[name] = min(times[name], (time.perf_counter() - start) * 1e3)
    return times


def springs() -> None:
    random, grid = np.random.default_rng(0), np.arange(SIDE**2, dtype="i4").reshape(SIDE, SIDE)
    sides = [(grid[1:], grid[:-1]), (grid[:, 1:], grid[:, :-1]), (grid[1:, 1:], grid[:-1, :-1])]
    ends = np.concatenate([np.stack(pair, -1).reshape(-1, 2) for pair in sides])
    flat = np.stack([grid // SIDE, grid % SIDE, 0 * grid], -1).reshape(-1, 3).astype("f4")
    rest = np.linalg.norm(flat[ends[:, 0]] - flat[ends[:, 1]], axis=1)
    start, flowing = flat + random.normal(0, 0.05, flat.shape).astype("f4"), random.normal(size=flat.shape).astype("f4")
    backward = module.springs.grad()
    runs = {
        "Kern": lambda: backward(start, ends, rest, STEPS, flowing, workers=1),
        "Warp": importlib.import_module("peers.with_warp_tape").taped(start, ends, rest, STEPS, flowing),
    }
    for ours, theirs in zip(*(run() for run in runs.values())):
        assert np.linalg.norm(ours - theirs) < 1e-2 * np.linalg.norm(theirs)
    ms = best(runs)
    print(f"springs: Kern {ms['Kern']:.1f} ms, Warp {ms['Warp']:.1f} ms, {ms['Warp'] / ms['Kern']:.2f} times its speed")


def long_loop(name: str) -> None:
    x, forward, backward = np.full(1, 0.5), module[name], module[name].grad()
    ms = best({"forward": lambda: forward(x, TURNS), "gradient": lambda: backward(x, TURNS, x)})
    print(
        f"{name}: forward {ms['forward']:.1f} ms, gradient {ms['gradient']:.1f} ms, {ms['gradient'] / ms['forward']:.1f} times"
    )


if __name__ == "__main__":
    springs()
    long_loop("orbit")
    long_loop("pendulum")
