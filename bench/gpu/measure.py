"""Checks and times the contenders of one row, taking turns."""

import re
import statistics
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import kern
import torch
from rows import Case, Row, Run, Tensor

ROOT = Path(__file__).resolve().parents[2]
ROUNDS = 21


@cache
def kernel_of(file: str, expression: str, unchecked: bool = False) -> kern.Kernel:
    source = (ROOT / file).read_text()
    if unchecked:
        source = re.sub(r"^( *)(kernel \w+[(<])", r"\1#[unchecked] \2", source, flags=re.MULTILINE)
    return kern.compile(source, name=str(ROOT / file))[expression]


def kern_run(kernel: kern.Kernel, case: Case) -> Run:
    output = {first_output(kernel): case.result}

    def run() -> Tensor:
        kernel(*case.arguments, **output)
        return case.result

    return run


def first_output(kernel: kern.Kernel) -> str:
    return next(name for name, param in kernel.__signature__.parameters.items() if param.kind is param.KEYWORD_ONLY)


def moved(case: Case) -> int:
    return sum(array.nbytes for array in (*case.arguments, case.result) if torch.is_tensor(array))


def checker(case: Case) -> Callable[[Run], bool]:
    expected = case.expected()

    def is_right(run: Run) -> bool:
        # All ones is a NaN in every float type, so an element that is left unwritten cannot pass.
        case.result.view(torch.uint8).fill_(255)
        got = run()
        kern.synchronize()
        if not case.tolerance:
            return bool(torch.equal(got.view(expected.dtype), expected))
        error = (got - expected).abs_()
        in_norm = error.norm() <= case.tolerance * expected.norm()
        return bool(in_norm and error.max() <= 8 * case.tolerance * expected.abs().max())

    return is_right


def medians(runs: dict[Any, Run], rounds: int = ROUNDS) -> dict[Any, float]:
    """The milliseconds of each. Writing a large buffer first gives all the same cache, and hides the launch."""
    flush = torch.empty(256 << 20, dtype=torch.uint8)
    events: dict[Any, list[Any]] = {name: [] for name in runs}
    for _ in range(rounds + 2):
        for name, run in runs.items():
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            flush.zero_()
            start.record()
            run()
            end.record()
            events[name].append((start, end))
    torch.cuda.synchronize()
    return {name: statistics.median(a.elapsed_time(b) for a, b in pairs[2:]) for name, pairs in events.items()}


def measure(row: Row, shape: tuple[int, ...], with_peers: bool, variants: bool) -> dict[str, Any]:
    case, kernel = row.make(*shape), kernel_of(row.file, row.kernel)
    runs = {"Kern": kern_run(kernel, case)}
    if variants and row.group != "untuned":
        runs["unchecked"] = kern_run(kernel_of(row.file, row.kernel, unchecked=True), case)
    peers = case.peers() if with_peers else {}
    for name, settings in peers.items():
        times = medians(dict(enumerate(settings)), rounds=3) if len(settings) > 1 else {0: 0.0}
        runs[name] = settings[min(times, key=times.__getitem__)]
    is_right = checker(case)
    wrong = [name for name, run in runs.items() if not is_right(run)]
    ragged = variants and "ragged" in row.variants and row.make(*row.variants["ragged"])
    if ragged:
        runs["ragged"] = kern_run(kernel, ragged)
        wrong += [] if checker(ragged)(runs["ragged"]) else ["ragged"]

    ms = medians(runs)
    return {
        "shape": shape,
        "bytes": moved(case),
        "ms": ms["Kern"],
        "peers": {name: ms[name] for name in peers},
        "unchecked_ms": ms.get("unchecked"),
        # Scaled to the bytes of the full size.
        "ragged_ms": ms["ragged"] * moved(case) / moved(ragged) if ragged else None,
        "wrong": wrong,
        "code": kernel.explain(*case.arguments, **{first_output(kernel): case.result}),
    }


def copy_speed() -> float:
    """The bytes a second, read and written, of a plain copy."""
    source, target = torch.randn(1 << 28), torch.empty(1 << 28)
    return float(2 * source.nbytes / medians({"copy": lambda: target.copy_(source)})["copy"] * 1e3)
