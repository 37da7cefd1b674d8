"""Each reproducible `f32` function gives the CPU's bits on the GPU, for all 2^32 arguments."""

import json
import re
from pathlib import Path

import pytest
from test_cases import gpu  # noqa: F401 (a fixture)

SWEEP = Path(__file__).parents[1] / "conformance/reproducible/sweep.kern"


@pytest.mark.parametrize("name", re.findall(r"^kernel (of_\w+)", SWEEP.read_text(), re.MULTILINE))
def test_all_arguments(cli, name):
    on_gpu, on_cpu = (
        json.loads(cli("run", SWEEP, name, "stride=1", "--json", "--backend", backend).stdout)
        for backend in ("cuda", "cpu")
    )
    print(name, on_gpu)
    assert on_gpu == on_cpu and on_gpu["worst"][0] <= 400
