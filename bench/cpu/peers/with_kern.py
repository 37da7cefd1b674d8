"""The workloads in Kern: `suite.kern`, exported as a shared library. The program is in the variable KERN."""

import ctypes
import os
import subprocess
import tempfile
from pathlib import Path

from workloads import Array, Job, Peer

SOURCE = Path(__file__).parent.parent / "suite.kern"


def peer(workers: int = 0) -> Peer:
    program = os.environ["KERN"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([program, "build", SOURCE, "-o", folder, "--backend", "cpu", "--strip-hash"], check=True)
        link = ["cc", "-O2", "-shared", "-fPIC", "suite_cpu.c", "suite_kernels.o", "-o", "suite.so", "-lm", "-lpthread"]
        subprocess.run(link, cwd=folder, check=True)
        library = ctypes.CDLL(str(Path(folder, "suite.so")))

    def bind(name: str, host: list[Array]) -> Job:
        dimensions = {"nbody": host[0].shape[:1], "matmul": (*host[0].shape, host[-1].shape[-1])}.get(
            name, host[0].shape
        )
        arguments = [*(ctypes.c_void_p(array.ctypes.data) for array in host), *map(ctypes.c_int64, dimensions), workers]

        def launch() -> None:
            if library[f"{name}_cpu_launch"](*arguments) != 0:
                raise RuntimeError(f"the launch of {name} failed")

        return launch, lambda: host[-1]

    return subprocess.check_output([program, "--version"], text=True).split()[-1], bind
