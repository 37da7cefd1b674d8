"""Reproducible kernels give the CPU's bits on the GPU: each `f32` function for all 2^32 arguments, and attention."""

import json
import re
from pathlib import Path

import pytest

SWEEP = Path(__file__).parents[1] / "conformance/reproducible/sweep.kern"


@pytest.mark.parametrize("name", re.findall(r"^kernel (of_\w+)", SWEEP.read_text(), re.MULTILINE))
def test_all_arguments(cli, name):
    on_gpu, on_cpu = (
        json.loads(cli("run", SWEEP, name, "stride=1", "--json", "--backend", backend).stdout)
        for backend in ("cuda", "cpu")
    )
    print(name, on_gpu)
    assert on_gpu == on_cpu and on_gpu["worst"][0] <= 400


@pytest.mark.parametrize("instance", ["attention::<64>", "attention::<128, true>"])
def test_attention(cli, tmp_path, instance):
    lesson = (Path(__file__).parents[2] / "examples/tiles/attention.kern").read_text()
    (tmp_path / "held.kern").write_text(lesson.replace("\nkernel attention<", "\n#[reproducible]\nkernel attention<"))
    arrays = [f"{name}=bf16:random:2x333x{re.search('[0-9]+', instance)[0]}" for name in "qkv"]
    on_gpu, on_cpu = (
        cli("run", "held.kern", instance, *arrays, "--json", "--backend", backend).stdout for backend in ("cuda", "cpu")
    )
    assert on_gpu == on_cpu
