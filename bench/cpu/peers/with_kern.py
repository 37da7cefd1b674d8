"""The workloads in Kern: `suite.kern`, exported as a shared library. The program is in the variable KERN."""

import os
import subprocess

from native import PEERS, arguments, has_avx512, library
from workloads import Array, Job, Peer


def peer(workers: int = 0, wide: bool = True) -> Peer:
    program = os.environ["KERN"]
    build = [program, "build", str(PEERS.parent / "suite.kern"), "-o", ".", "--backend", "cpu", "--strip-hash"]
    cc = [*os.environ.get("CC", "cc").split(), "-O2", "-fno-math-errno", "-fno-trapping-math", "-fno-tree-vectorize"]
    if wide:
        processor = "x86-64-v4" if has_avx512() else "x86-64-v3"
        suite = library([*build, "--emit", "wide", "--cpu", processor], [*cc, "suite_cpu_wide.c"])
    else:
        suite = library([*build], [*cc, "suite_cpu.c", "suite_kernels.o"])

    def bind(name: str, host: list[Array]) -> Job:
        function, values = suite[f"{name}_cpu_launch"], arguments(name, host)

        def launch() -> None:
            if function(*values, workers) != 0:
                raise RuntimeError(f"the launch of {name} failed")

        return launch, lambda: host[-1]

    return subprocess.check_output([program, "--version"], text=True).split()[-1], bind
