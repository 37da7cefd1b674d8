"""The product of matrices in the OpenBLAS that NumPy comes with, always in `f32`. `figures.py` gives it one thread."""

import numpy as np
from workloads import Array, Job, Peer, as_f32


def peer() -> Peer:
    blas = np.show_config("dicts")["Build Dependencies"]["blas"]
    if "openblas" not in blas["name"]:
        raise ModuleNotFoundError(f"NumPy uses {blas['name']}")

    def bind(name: str, host: list[Array]) -> Job:
        a, b, c = map(as_f32, host)
        return lambda: np.matmul(a, b, out=c), lambda: c

    return ".".join(blas["version"].split(".")[:3]), bind
