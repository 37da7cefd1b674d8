"""Builds the parts of `cub.cu` in the background, and calls them."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

_folder = tempfile.TemporaryDirectory()
_builds: dict[str, subprocess.Popen[bytes]] = {}


def start(part: str) -> None:
    if part not in _builds:
        source, library = Path(__file__).with_name("cub.cu"), f"{_folder.name}/{part}.so"
        flags = ["-O3", "-arch=native", "-shared", "-Xcompiler", "-fPIC", f"-DPART_{part}"]
        _builds[part] = subprocess.Popen(["nvcc", *flags, source, "-o", library])


def call(part: str, source: Any, target: Any, function: str = "run") -> Callable[[], Any]:
    def load() -> Any:
        start(part)
        if _builds[part].wait() != 0:
            raise RuntimeError(f"nvcc could not build CUB's {part}")
        return getattr(ctypes.CDLL(f"{_folder.name}/{part}.so"), function)

    loaded: list[Any] = []
    arguments = ctypes.c_void_p(source.data_ptr()), ctypes.c_void_p(target.data_ptr()), ctypes.c_long(source.numel())

    def run() -> Any:
        if not loaded:
            loaded.append(load())
        loaded[0](*arguments)
        return target

    return run
