"""What the Python tests of the `kern` program share."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def program():
    """The binary under test: $KERN, or else the debug build."""
    return Path(os.environ.get("KERN", ROOT / "target/debug/kern")).resolve()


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
