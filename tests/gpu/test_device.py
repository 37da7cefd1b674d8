"""The module `device` against CUB."""

import importlib.util
import shutil
from pathlib import Path

import kern
import pytest

NAMES = ["sum", "inclusive_sum", "filter", "sort", "sort_pairs"]


@pytest.fixture(scope="module")
def suite(torch):
    if not (next(one for one in kern.backends() if one.name == "cuda").available and shutil.which("nvcc")):
        pytest.skip("needs nvcc and a GPU")
    spec = importlib.util.spec_from_file_location("device", Path(__file__).parents[2] / "bench/gpu/device.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


# One test, so that CUB is compiled once, and no two large sizes are in memory together.
def test_it_agrees_with_cub_at_ragged_sizes_and_past_2_to_the_31(suite, torch):
    for name in NAMES:
        for n in (0, 1, 31, 2049, 4095, 65_537, 1_000_003, 2**24 + 5, 2**31 + 11):
            # Kern, its scratch and CUB each hold a copy of the keys and values, and CUB a second.
            if n * 4 * (9 if name == "sort_pairs" else 5) > torch.cuda.mem_get_info()[0]:
                pytest.skip(f"the GPU has too little free memory for {name} of {n}")
            assert suite.agree(suite.contenders(name, n)), (name, n)
            torch.cuda.empty_cache()
