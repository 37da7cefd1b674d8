"""The time to a first result, and the time of a small launch."""

import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from unittest import mock

import kern
import torch
from measure import ROOT

SAXPY = (ROOT / "bench/kernels/saxpy.kern").read_text()


def seconds(work: Callable[[], object], times: int = 1) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(times):
        work()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / times


def compile_ms(with_peers: bool) -> dict[str, float]:
    """From source to the first result of saxpy, in a process that has compiled before, with empty caches."""
    x, y, z = (torch.randn(1024) for _ in range(3))

    def with_kern(_turn: int) -> None:
        # Another name is other code, which no cache in this process has seen.
        name = f"saxpy_{random.getrandbits(60)}"
        kern.compile(SAXPY.replace("saxpy", name))[name](2.0, x, y, z=z)

    def with_triton(turn: int) -> None:
        import_module("triton_kernels").axpy[(1024 // (32 << turn),)](2.0, x, y, z, 1024, B=32 << turn)

    contenders = {"Kern": with_kern} | ({"Triton": with_triton} if with_peers else {})
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for turn in range(6):
        for name, first_result in contenders.items():
            z.zero_()
            with (
                tempfile.TemporaryDirectory() as empty,
                mock.patch.dict(os.environ, KERN_CACHE_DIR=empty, TRITON_CACHE_DIR=empty),
            ):
                times[name].append(seconds(partial(first_result, turn)) * 1e3)
            torch.testing.assert_close(z, 2 * x + y)
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}


def launch_us(with_peers: bool) -> dict[str, float]:
    x, y, z = (torch.randn(1024) for _ in range(3))
    saxpy = kern.compile(SAXPY).saxpy
    contenders: dict[str, Callable[[], object]] = {
        "Kern": lambda: saxpy(2.0, x, y, z=z),
        "torch.add": lambda: torch.add(x, y, out=z),
    }
    if with_peers:
        axpy = import_module("triton_kernels").axpy
        contenders["Triton"] = lambda: axpy[(1,)](2.0, x, y, z, 1024, B=1024)
    # A default device puts a Python hook on every call of PyTorch's, which would slow the peer.
    torch.set_default_device(None)
    rounds = [{name: seconds(launch, 2000) for name, launch in contenders.items()} for _ in range(26)]
    torch.set_default_device("cuda")
    return {name: statistics.median(taken[name] for taken in rounds[1:]) * 1e6 for name in contenders}
