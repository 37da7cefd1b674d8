"""Compiling, looking up, factories, help, and export."""

import dataclasses
import inspect
import json
import pydoc
import subprocess
import sys

import kern
import numpy as np
import pytest


def test_errors_and_warnings_are_rendered():
    with pytest.raises(kern.CompileError, match=r"(?s)error\[.*source\.kern:1.*\^") as raised:
        kern.compile("kernel k(x: mut f32[n]) threads(n) { x[tid()] = y; }")
    assert "\n".join(raised.value._render_traceback_()) == str(raised.value)
    with pytest.warns(kern.CompileWarning, match="unused"):
        kern.compile("kernel k(x: mut f32[n]) threads(n) { let unused = 1; x[tid()] = 1; }")
    with pytest.raises(kern.LaunchError, match="cannot read `absent.kern`"):
        kern.load("absent.kern")


def test_imports_are_sought_in_include(tmp_path):
    (tmp_path / "util.kern").write_text("pub const SEVEN = 7;")
    module = kern.compile("use util; kernel class(y: out i32[1]) threads(1) { y[0] = util::SEVEN; }", tmp_path)
    assert module.class_().tolist() == [7]


def test_lookup(m):
    assert m["twice::<f16>"].hash == m.twice[np.float16].hash == m.twice["f16"].hash != m.twice["f32"].hash
    assert (m.twice.key, m.saxpy.key, m.saxpy.named("axpy").key) == (None, "saxpy", "axpy")
    assert m.pool[3](np.ones((3, 3), np.float32)).shape == (2, 3)
    assert {"saxpy", "twice", "make_scaler"} <= set(dir(m))
    with pytest.raises(AttributeError, match="saxpy"):
        m.saxpi()
    with pytest.raises(kern.CompileError):
        m["twice::<"]
    with pytest.raises(kern.LaunchError):
        m.saxpy.named("not a key")


@dataclasses.dataclass
class Line:
    slope: float
    base: float


def test_factories_take_python_values(m):
    x = np.array([1, -3], np.float32)
    m.make_scaler(np.float32(0.1))(x)
    assert x.tolist() == (np.float32(0.1) * np.float32([1, -3])).tolist()
    m.make_scaler(factor=-np.inf)(x)
    assert x.tolist() == [-np.inf, np.inf]
    assert m.make_scaler(2).key == "make_scaler__scale"

    x = np.array([1, 5], np.float32)
    assert m.make_map(Line(2, -1.0), [4, 10], kern.Expression("max"))(x).tolist() == [40, 90]
    awkward = m.make_map(Line(1, 0), np.array([1.0, 1.0]), kern.Expression("|a, b| a - b"), word='q"\\é\n')
    assert awkward(x).tolist() == [100, 104]
    with pytest.raises(kern.LaunchError, match="argument 1 of `make_scaler`"):
        m.make_scaler(object())
    with pytest.raises(kern.CompileError):
        m.make_scaler("two")


def test_help_shows_signatures_and_docs(m):
    shown = pydoc.render_doc(m.saxpy, renderer=pydoc.plaintext)
    assert "saxpy(a: f32, x: f32[n], y: mut f32[n]) threads(n)" in shown and "Adds `a * x` to `y`." in shown
    assert "Doubles an array" in m.twice.__doc__ and "multiplies by `factor`" in m.make_scaler.__doc__
    assert "make_scaler(factor: f32)" in pydoc.render_doc(m, renderer=pydoc.plaintext)
    assert str(inspect.signature(m.ramp)) == "(n, lambda_=None, *, y=None, **launch_options)"


def test_build_exports_named_kernels(m, tmp_path):
    double, triple = m.make_scaler(2.0), m.make_scaler(3.0)
    with pytest.raises(kern.KernError, match="make_scaler__scale"):
        kern.build([double, triple], tmp_path / "dist/scale", strip_hash=True)
    assert not (tmp_path / "dist").exists()
    files = kern.build([double.named("double"), triple.named("triple")], tmp_path / "dist/scale", strip_hash=True)
    assert {file.name for file in files} == {"scale.h", "scale.cu", "scale_cpu.c", "scale_kernels.o", "scale.json"}
    assert "int double_cpu_launch(float* x, int64_t n, int workers);" in (tmp_path / "dist/scale.h").read_text()
    assert double.named("double").hash in json.dumps(json.loads((tmp_path / "dist/scale.json").read_text()))


def test_the_package_holds_the_program():
    done = subprocess.run([sys.executable, "-m", "kern", "backends", "--json"], capture_output=True, check=True)
    assert [backend["name"] for backend in json.loads(done.stdout)] == [backend.name for backend in kern.backends()]
    assert subprocess.run([sys.executable, "-m", "kern", "check", "absent.kern"], check=False).returncode == 2
