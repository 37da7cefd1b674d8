"""What the Python tests of the `kern` program share."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def program():
    """The binary under test: $KERN, or else the debug build."""
    return Path(os.environ.get("KERN", ROOT / "target/debug/kern")).resolve()


def missing(what):
    """Skips a test for want of what any machine can install, unless KERN_REQUIRE_ALL is 1."""
    (pytest.fail if os.environ.get("KERN_REQUIRE_ALL") == "1" else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def torch():
    return importlib.import_module("torch") if importlib.util.find_spec("torch") else missing("PyTorch")


@pytest.fixture(scope="session")
def nvrtc():
    """The library of the package `nvidia-cuda-nvrtc`."""
    found = [path for folder in sys.path for path in Path(folder).glob("nvidia/cu13/lib/libnvrtc.so.13")]
    return found[0] if found else missing("NVRTC 13, from pip")


@pytest.fixture
def cli(program, tmp_path):
    """Runs `kern` in an empty folder, and checks its exit code."""

    def run(*words, code=0):
        done = subprocess.run(
            [program, *map(str, words)], cwd=tmp_path, check=False, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == code, done.stderr
        return done

    return run
