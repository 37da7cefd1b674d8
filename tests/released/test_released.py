"""Programs written against the first release, 25ad38c, and files that it stored, still work.

`stored/` was written by that commit from `project/`, and is never made again. `project/backend.rs` is one of the
Rust tests in `tests/host`.
"""

import json
import pickle
import shutil
import subprocess
from pathlib import Path

import kern
import numpy as np
import pytest

HERE = Path(__file__).resolve().parent
APP, STORED = HERE / "project/app.kern", HERE / "stored"
NAMES = [7, 3, 5, 6, 5, 3, 19, 8]


@pytest.fixture
def run(cli):
    return lambda *words: cli(*words).stdout


def within(old, new):
    """Whether JSON has only gained fields. A release may change hashes."""
    if isinstance(old, dict):
        return all(key in new and (key in ("hash", "digest", "generator") or within(old[key], new[key])) for key in old)
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


def test_a_project_keeps_its_own_names(run):
    assert json.loads(run("run", APP, "names", "x=5,6", "--json", "--backend", "cpu")) == {"y": NAMES}


@pytest.mark.parametrize("kind", ["npy", "npz", "safetensors", "csv", "png"])
def test_stored_arrays_open(run, kind, tmp_path):
    (tmp_path / "k.kern").write_text("kernel k<T: u8 | f32>(x: mut T[m, n]) threads(1) { x[0, 0] = x[0, 0]; }")
    got = json.loads(run("run", tmp_path / "k.kern", f"x={STORED}/y.{kind}", "--json", "--backend", "cpu"))["x"]
    assert got == np.float32([[1, 3], [2, 6]] if kind == "png" else [[0.1, 3], [0.2, 6]]).tolist()


@pytest.mark.filterwarnings("ignore::kern.CompileWarning")
def test_stored_pickles_run():
    stored, x = pickle.loads((STORED / "kernels.pickle").read_bytes()), np.float32([5, 6])
    assert stored["kernel"](x).tolist() == stored["module"].names(x).tolist() == NAMES
    stored["made"](x), stored["factory"](2.0)(x)
    assert x.tolist() == [45, 54]
    assert stored["instance"](np.int32([2]), np.int32([3, 4])).tolist() == [[6, 8]]


def test_a_stored_export_is_replaced_and_its_caller_still_links(run, tmp_path):
    out = shutil.copytree(STORED / "export", tmp_path / "out", copy_function=shutil.copyfile)
    out.chmod(0o755)
    run("build", APP, "-o", out, "--strip-hash", "--backend", "cpu")
    assert within(*(json.loads((folder / "app.json").read_text()) for folder in (STORED / "export", out)))
    sources = [HERE / "project/main.c", out / "app_cpu.c", out / "app_kernels.o"]
    subprocess.run(["cc", "-I", STORED / "export", *sources, "-lm", "-lpthread", "-o", tmp_path / "app"], check=True)
    subprocess.run([tmp_path / "app"], check=True)


@pytest.mark.filterwarnings("ignore::kern.CompileWarning")
def test_python_calls():
    m, x = kern.load(APP), np.arange(6, dtype=np.float32)
    m.sixfold(x[::2], workers=1)
    assert x.tolist() == [0, 1, 12, 3, 24, 5]
    assert m["outer::<f32>"](x[1:2], b=x[::-5], backend="sanitize").tolist() == [[5, 0]]
    with pytest.raises(kern.LaunchError):
        m.outer(x, np.int32([1]))
