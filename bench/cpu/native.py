"""What the contenders that are shared libraries have in common."""

import ctypes
import shutil
import subprocess
import tempfile
from pathlib import Path

from workloads import Array

PEERS = Path(__file__).with_name("peers")


def need(program: str) -> None:
    if not shutil.which(program):
        raise ModuleNotFoundError(f"`{program}` is not on the PATH")


def has_avx512() -> bool:
    return "avx512bw" in Path("/proc/cpuinfo").read_text()


def library(*commands: list[str | Path]) -> ctypes.CDLL:
    """Runs the commands in an empty folder. The last is a C compiler's, which is made to link."""
    with tempfile.TemporaryDirectory() as folder:
        link = [*commands[-1], "-shared", "-fPIC", "-o", "suite.so", "-lm", "-lpthread"]
        for command in [*commands[:-1], link]:
            subprocess.run(command, cwd=folder, check=True)
        return ctypes.CDLL(str(Path(folder, "suite.so")))


def arguments(name: str, host: list[Array]) -> list[ctypes.c_void_p | ctypes.c_int64]:
    """The arrays' addresses, and then the dimensions in the order in which Kern's kernel names them."""
    first, last = host[0].shape, host[-1].shape
    match name:
        case "nbody":
            dimensions = first[:1]
        case "sparse":
            dimensions = (*first, *host[1].shape, *last)
        case "scatter" | "rays":
            dimensions = (first[0], *last)
        case _:
            dimensions = (*first, last[-1]) if "matmul" in name else first
    return [*(ctypes.c_void_p(array.ctypes.data) for array in host), *map(ctypes.c_int64, dimensions)]
