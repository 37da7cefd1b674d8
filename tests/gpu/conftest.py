import json
import subprocess

import pytest


@pytest.fixture(scope="session", autouse=True)
def gpu(program):
    listed = json.loads(subprocess.run([program, "backends", "--json"], capture_output=True, check=True).stdout)
    if not next(backend for backend in listed if backend["name"] == "cuda")["available"]:
        pytest.skip("needs a GPU")
