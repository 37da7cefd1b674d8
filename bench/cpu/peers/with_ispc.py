"""The regular workloads in ISPC, each at the width at which it is quickest."""

import subprocess
import time
import timeit
from functools import partial

from native import PEERS, arguments, has_avx512, library, need
from workloads import Array, Job, Peer

AVX2 = ["avx2-i32x8", "avx2-i32x16"]
AVX512 = ["avx512skx-i32x8", "avx512skx-i32x16", "avx512skx-i16x32", "avx512skx-i8x64"]


def peer() -> Peer:
    need("ispc")
    suites = [
        library(
            ["ispc", "-O3", "--pic", "--woff", f"--target={target}", PEERS / "suite.ispc", "-o", "suite.o"],
            ["cc", "suite.o"],
        )
        for target in AVX2 + AVX512 * has_avx512()
    ]

    def bind(name: str, host: list[Array]) -> Job:
        copies = [array.copy() for array in host]
        trials = [partial(suite[name], *arguments(name, copies)) for suite in suites]
        times = [min(timeit.repeat(trial, timer=time.process_time, repeat=5, number=1)) for trial in trials]
        return partial(suites[times.index(min(times))][name], *arguments(name, host)), lambda: host[-1]

    return subprocess.check_output(["ispc", "--version"], text=True).split("), ")[1].split()[0], bind
