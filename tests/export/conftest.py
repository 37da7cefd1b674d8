"""What the tests of exports share."""

import json
import shutil
import subprocess

import pytest


@pytest.fixture(params=["cpu", "cuda"])
def backend(request, cli):
    available = {one["name"]: one["available"] for one in json.loads(cli("backends", "--json").stdout)}
    if request.param == "cuda" and not (available["cuda"] and shutil.which("nvcc")):
        pytest.skip("needs nvcc and a GPU")
    return request.param


@pytest.fixture
def sh(tmp_path):
    """Runs a program in the test's folder, checks its exit code, and gives what it printed."""

    def run(*words, code=0):
        words = list(map(str, words))
        done = subprocess.run(words, cwd=tmp_path, check=False, capture_output=True, text=True, timeout=300)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def write(tmp_path):
    def save(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    return save
