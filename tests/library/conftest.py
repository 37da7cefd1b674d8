import json

import numpy as np
import pytest


@pytest.fixture
def run(cli, tmp_path):
    """Runs a kernel on arrays, and gives its results by name."""

    def run(source, kernel, results, backend="cpu", **arrays):
        (tmp_path / "main.kern").write_text(source)
        for name, array in arrays.items():
            np.save(tmp_path / f"{name}.npy", array)
        values = [f"{name}={name}.npy" for name in arrays]
        outputs = [f"-o{name}=results.npz" for name in results.split()]
        cli("run", "main.kern", kernel, *values, *outputs, "--backend", backend)
        return dict(np.load(tmp_path / "results.npz"))

    return run


@pytest.fixture(params=["cpu", "cuda"])
def backend(request, cli):
    listed = json.loads(cli("backends", "--json").stdout)
    if not next(one for one in listed if one["name"] == request.param)["available"]:
        pytest.skip("needs a GPU")
    return request.param
