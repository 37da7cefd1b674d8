"""The module `device` beside CUB's `Device..`, on the same data."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import kern
import torch

Tensor = Any
HERE = Path(__file__).resolve().parent
NAMES = ["sum", "inclusive_sum", "filter", "sort", "sort_pairs"]


@dataclass
class Contender:
    #: Restores what a run changes in place.
    prepare: Callable[[], object]
    #: Gives the results.
    run: Callable[[], list[Tensor]]


@cache
def module() -> kern.Module:
    return kern.load(HERE.parent / "kernels/programs.kern")


@cache
def library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O3", "-arch=native", "-shared", "-Xcompiler", "-fPIC"]
        subprocess.run(["nvcc", *flags, HERE / "cub_device.cu", "-o", f"{folder}/peers.so"], check=True)
        return ctypes.CDLL(f"{folder}/peers.so")


def peer(name: str, *arrays: Tensor) -> bool:
    """Calls a function of `cub_device.cu`, and says whether its results are in the spare arrays."""
    addresses = [ctypes.c_void_p(array.data_ptr()) for array in arrays]
    code = getattr(library(), name)(ctypes.c_long(len(arrays[0])), *addresses)
    if code > 0:
        raise RuntimeError(f"CUB's {name} failed with the error {code}")
    return bool(code)


def contender(name: str, x: Tensor, is_kern: bool) -> Contender:
    ours = module()[name]
    if name.startswith("sort"):
        arrays = [torch.empty_like(x) for _ in range(1 + (name == "sort_pairs"))]
        spares = [] if is_kern else [torch.empty_like(x) for _ in arrays]

        def prepare() -> None:
            arrays[0].copy_(x)
            for values in arrays[1:]:
                torch.cumsum(values.fill_(1), 0, dtype=torch.int32, out=values)

        def sort() -> list[Tensor]:
            if is_kern:
                ours(*arrays)
                return arrays
            return spares if peer(name, *(one for pair in zip(arrays, spares) for one in pair)) else arrays

        return Contender(prepare, sort)

    whole = {"sum": [], "inclusive_sum": [len(x)], "filter": [len(x)]}[name]
    results = [x.new_zeros(whole), *[x.new_zeros([], dtype=torch.int64)] * (name == "filter")]
    named = dict(zip({"sum": ["total"], "inclusive_sum": ["y"], "filter": ["kept", "count"]}[name], results))

    def run() -> list[Tensor]:
        ours(x, **named) if is_kern else peer(name, x, *results)
        return results

    return Contender(lambda: None, run)


def contenders(name: str, n: int) -> dict[str, Contender]:
    x = torch.empty(n, dtype=torch.int32, device="cuda").random_(-(2**31), 2**31)
    return {"Kern": contender(name, x, True), "CUB": contender(name, x, False)}


def agree(both: dict[str, Contender]) -> bool:
    for one in both.values():
        one.prepare()
    ours, theirs = (one.run() for one in both.values())
    kern.synchronize()
    return all(map(torch.equal, ours, theirs))
