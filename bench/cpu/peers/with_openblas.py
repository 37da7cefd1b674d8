"""The product of matrices in the OpenBLAS that NumPy comes with. `figures.py` gives it one thread."""

import numpy as np
from workloads import Array, Job, Peer


def peer() -> Peer:
    blas = np.show_config("dicts")["Build Dependencies"]["blas"]
    if "openblas" not in blas["name"]:
        raise ImportError(f"NumPy uses {blas['name']}")

    def bind(name: str, host: list[Array]) -> Job:
        return lambda: np.matmul(host[0], host[1], out=host[2]), lambda: host[2]

    return ".".join(blas["version"].split(".")[:3]), bind
