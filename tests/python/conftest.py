"""What the tests of the Python package share. Those that need a GPU or a large package skip aloud without it."""

import os
import subprocess
import sys
from pathlib import Path

import kern
import pytest

HERE = Path(__file__).parent
# JAX would take most of the GPU's memory for itself.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture(scope="session")
def m():
    return kern.load(HERE / "ops.kern")


@pytest.fixture(scope="session")
def gpu():
    cuda = next(backend for backend in kern.backends() if backend.name == "cuda")
    if not cuda.available:
        pytest.skip("needs a GPU")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def script(tmp_path):
    """Runs Python source in a new process, with `m` loaded, and gives what it printed."""

    def run(source, *launcher):
        start = f"import kern, numpy as np\nm = kern.load({str(HERE / 'ops.kern')!r})\n"
        (tmp_path / "script.py").write_text(start + source)
        done = subprocess.run(
            [sys.executable, *launcher, tmp_path / "script.py"],
            capture_output=True,
            text=True,
            timeout=180,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
