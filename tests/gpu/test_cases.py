"""Every case and example on a real GPU, through each entry, and the command line's own troubles with one."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from kern import _native

ROOT = Path(__file__).parents[2]
FILES = sorted(path for folder in ("tests", "examples", "bench") for path in (ROOT / folder).rglob("*.kern"))
CASES = [path for path in FILES if b"//! run:" in path.read_bytes() and not path.name.startswith("_")]
SETTINGS = {"fast": {}, "general": {"KERN_ENTRY": "general"}, "specialised": {"KERN_SPECIALISE": "crowded"}}


@pytest.fixture
def runner(monkeypatch, capfd):
    """The runner of cases, with the program in this process. A process for each step would wait long for its context."""

    def call(command, cwd):
        monkeypatch.chdir(cwd)
        return subprocess.CompletedProcess(command, _native.main(command), *capfd.readouterr())

    monkeypatch.syspath_prepend(ROOT / "tests/conformance")
    monkeypatch.setattr("run.call", call)
    return sys.modules["run"]


@pytest.mark.parametrize("entry", SETTINGS)
@pytest.mark.parametrize("case", CASES, ids=lambda path: str(path.relative_to(ROOT)))
def test_case(runner, monkeypatch, case, entry):
    for name, value in SETTINGS[entry].items():
        monkeypatch.setenv(name, value)
    assert list(runner.faults("kern", case, ["cuda"])) == []


@pytest.mark.parametrize("case", [case for case in CASES if case.parent.name == "tiles"], ids=lambda path: path.name)
def test_tiles_as_on_an_older_gpu(program, case, tmp_path):
    """Only the bits of products of 8-bit floats are others there."""
    steps = re.split(r"(?=^//! run:)", case.read_text(), flags=re.MULTILINE)
    has_float8 = re.compile(r"//! run: '?(eighths|long|scaled|stored)\b")
    (tmp_path / case.name).write_text("".join(step for step in steps if not has_float8.match(step)))
    command = [sys.executable, ROOT / "tests/conformance/run.py", "--kern", program, "--backends", "cuda", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=os.environ | {"KERN_ARCH": "sm_80"})
    assert done.returncode == 0, done.stdout + done.stderr


SAXPY = ["run", ROOT / "examples/saxpy.kern", "a=2", "x=1,2", "y=3,4", "--backend", "cuda", "--json"]


def test_the_cache_is_hit_and_mended(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("KERN_CACHE_DIR", str(tmp_path / "cache"))
    first = cli(*SAXPY).stdout
    (entry,) = tmp_path.glob("cache/*/*")
    whole, inode = entry.read_bytes(), entry.stat().st_ino
    assert cli(*SAXPY).stdout == first and entry.stat().st_ino == inode
    entry.write_bytes(whole[:-100])
    assert cli(*SAXPY).stdout == first and entry.read_bytes() == whole


def test_what_is_missing_is_named(cli, tmp_path, monkeypatch):
    (tmp_path / "huge.kern").write_text("kernel k(n: i64, y: out u8[n]) threads(1) { y[0] = 1; }")
    # The host may refuse its copy before the GPU is asked.
    lack = cli("run", "huge.kern", f"n={1 << 42}", "--backend", "cuda", code=2).stderr
    assert "out of memory" in lack or "`y`: there is not enough memory" in lack
    assert "no `device` 99" in cli(*SAXPY, "--device", "99", code=2).stderr
    monkeypatch.setenv("KERN_NVRTC", str(tmp_path))
    assert "pip install nvidia-cuda-nvrtc" in cli(*SAXPY, code=4).stderr
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "sees no GPU" in cli(*SAXPY, code=4).stderr


def test_bench_times_and_explains(cli):
    arguments = [
        "bench",
        ROOT / "examples/saxpy.kern",
        "a=2",
        "x=zeros:4000000",
        "y=zeros:4000000",
        "--backend",
        "cuda",
    ]
    times = json.loads(cli(*arguments, "--json").stdout)
    assert 0 < times["min_ms"] <= times["median_ms"] <= times["max_ms"]
    explained = cli(*arguments, "--explain").stdout
    assert all(word in explained for word in ("fast", "registers", "occupancy", "% of its", "coalesced")), explained
