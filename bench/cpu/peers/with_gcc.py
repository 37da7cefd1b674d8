"""The irregular workloads in C."""

import subprocess
from functools import partial

from native import PEERS, arguments, library, need
from workloads import Array, Job, Peer


def peer() -> Peer:
    need("gcc")
    suite = library(["gcc", "-O3", "-march=native", PEERS / "irregular.c"])

    def bind(name: str, host: list[Array]) -> Job:
        return partial(suite[name], *arguments(name, host)), lambda: host[-1]

    return subprocess.check_output(["gcc", "-dumpfullversion"], text=True).strip(), bind
