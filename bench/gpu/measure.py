"""Checks and times the contenders of one row, taking turns."""

import re
import statistics
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import kern
import torch
from cases import Case, Row, Run, Tensor, several

ROOT = Path(__file__).resolve().parents[2]
ROUNDS = 21


@cache
def kernel_of(file: str, expression: str, attribute: str = "") -> kern.Kernel:
    source = re.sub(r"^( *)(kernel \w+[(<])", rf"\1{attribute}\2", (ROOT / file).read_text(), flags=re.MULTILINE)
    return kern.compile(source, name=str(ROOT / file))[expression]


def named_outputs(kernel: kern.Kernel, case: Case) -> dict[str, Tensor]:
    names = (name for name, param in kernel.__signature__.parameters.items() if param.kind is param.KEYWORD_ONLY)
    return dict(zip(names, case.outputs()))


def kern_run(kernel: kern.Kernel, case: Case) -> Run:
    outputs = named_outputs(kernel, case)

    def run() -> Any:
        kernel(*case.arguments, **outputs)
        return case.result

    return run


def moved(case: Case) -> int:
    return sum(array.nbytes for array in (*case.arguments, *case.outputs()) if torch.is_tensor(array))


def agree(got: Tensor, expected: Tensor, tolerance: float) -> bool:
    if not tolerance:
        return bool(torch.equal(got.view(expected.dtype), expected))
    expected = expected.to(torch.promote_types(expected.dtype, torch.float32))
    error = (got - expected).abs()
    return bool(error.norm() <= tolerance * expected.norm() and error.max() <= 8 * tolerance * expected.abs().max())


def checker(case: Case) -> Callable[[Run], bool]:
    expected, before = several(case.expected()), [array.clone() for array in case.changed()]

    def is_right(run: Run) -> bool:
        for array, saved in zip(case.changed(), before):
            array.copy_(saved)
        for array in case.outputs():
            # All ones is a NaN in every float type, so an element that is left unwritten cannot pass.
            array.view(torch.uint8).fill_(255)
        results = several(run())
        kern.synchronize()
        return all(
            agree(got, wanted, case.tolerance)
            for pair in zip(results, expected, strict=True)
            # The largest arrays do not fit in memory as `f32`.
            for got, wanted in zip(*(array.chunk(1 + array.numel() // 2**28) for array in pair), strict=True)
        )

    return is_right


def medians(runs: dict[Any, Run], rounds: int = ROUNDS, lead: int = 0) -> dict[Any, float]:
    """The milliseconds of each. Writing a large buffer first gives all the same cache, and hides the launch.

    `lead` more writes at the start put the host ahead, for a launch that takes longer than one write.
    """
    flush = torch.empty(256 << 20, dtype=torch.uint8)
    events: dict[Any, list[Any]] = {name: [] for name in runs}
    for _ in range(lead):
        flush.zero_()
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


def quickest(settings: list[Run]) -> Run:
    times = medians(dict(enumerate(settings)), rounds=3, lead=50)
    best: int = min(times, key=times.__getitem__)
    return settings[best]


def measure(row: Row, shape: tuple[int, ...], with_peers: bool, variants: bool) -> dict[str, Any]:
    case, kernel = row.make(*shape), kernel_of(row.file, row.kernel)
    runs = {"Kern": kern_run(kernel, case)}
    if variants and not row.is_plain:
        runs["unchecked"] = kern_run(kernel_of(row.file, row.kernel, "#[unchecked]"), case)
    is_right, peers = checker(case), case.peers() if with_peers else {}
    for name, settings in peers.items():
        try:
            runs[name] = quickest(settings)
        except Exception as error:  # noqa: BLE001 (The row keeps its other peers, and names this one as wrong.)
            print(f"{name} failed on {row.name}: {error!r:.2000}", file=sys.stderr)
    wrong = [name for name in runs | peers if name not in runs or not is_right(runs[name])]
    ragged = variants and "ragged" in row.variants and row.make(*row.variants["ragged"])
    if ragged:
        runs["ragged"] = kern_run(kernel, ragged)
        wrong += [] if checker(ragged)(runs["ragged"]) else ["ragged"]

    ms = medians(runs, lead=300 if row.is_plain else 0)
    return {
        "shape": shape,
        "bytes": moved(case),
        "baseline": row.baseline,
        "ms": ms["Kern"],
        "peers": {name: ms[name] for name in peers if name in ms},
        "unchecked_ms": ms.get("unchecked"),
        # Scaled to the bytes of the full size.
        "ragged_ms": ms["ragged"] * moved(case) / moved(ragged) if ragged else None,
        "wrong": wrong,
        "code": kernel.explain(*case.arguments, **named_outputs(kernel, case)),
    }


def copy_speed() -> float:
    """The bytes a second, read and written, of a plain copy."""
    source, target = torch.randn(1 << 28), torch.empty(1 << 28)
    return float(2 * source.nbytes / medians({"copy": lambda: target.copy_(source)})["copy"] * 1e3)
