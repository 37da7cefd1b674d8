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


GENERIC = """
fn make<T: Num, const N: i64>(taps: [T; N], gain: f32 = 1.0) -> kernel {
    kernel k(y: out T[N]) threads(N) { y[tid()] = taps[tid()] * gain as T; }
    k
}
"""


@pytest.mark.parametrize(
    "taps",
    [np.array([0.1, 1e-50, -np.inf]), np.float16([0.1]), np.int8([-128]), np.uint64([2**64 - 1]), [np.float64(0.1)]],
    ids=str,
)
def test_an_array_gives_a_generic_factory_its_type(taps):
    make = kern.compile(GENERIC).make
    for got in (make(taps)(), make(taps, gain=np.float64(1))()):
        assert got.dtype == np.asarray(taps).dtype and (got == taps).all()


def test_a_factorys_own_type_wins_over_an_arrays():
    assert kern.compile(GENERIC).make["f32", 1](np.array([0.1]))().tolist() == [np.float32(0.1)]


def test_an_instance_is_looked_up_once(m):
    assert m.twice[np.float16] is m.twice[np.float16] and m.pool[1] is m.pool[1]
    with pytest.raises(kern.CompileError):
        m.pool[True]


def test_advice_is_in_pythons_terms(m, tmp_path):
    with pytest.raises(kern.CompileError, match="`include=` adds a folder"):
        kern.compile("use absent;")
    with pytest.raises(kern.KernError, match="leave out `strip_hash=True`"):
        kern.build([m.make_scaler(2.0), m.make_scaler(3.0)], tmp_path / "k", strip_hash=True)
    with pytest.raises(kern.LaunchError, match="`cpu=` takes"):
        kern.build(m.saxpy, tmp_path / "k", cpu="z80")
    generic = "kernel g<T: Num>(y: out T[1]) threads(1) { y[0] = 1; } kernel k(y: out u8[1]) threads(1) { y[0] = 1; }"
    with pytest.warns(kern.CompileWarning, match=r"`module\['g::<...>'\]`"):
        kern.build(kern.compile(generic), tmp_path / "k")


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


def test_a_factory_call_past_the_limit_of_steps_spoils_no_later_one():
    make = kern.compile("""
        fn sum_to(count: i64) -> i64 { let mut s = 0; for i in 0..count { s += i; } s }
        fn make(count: i64) -> kernel {
            let total = sum_to(count);
            kernel k(y: out i64[1]) threads(1) { y[0] = total; }
            k
        }
    """).make
    with pytest.raises(kern.CompileError, match="steps"):
        make(10**9)
    assert make(100_001)()[0] == 5000050000


def test_memory_grows_in_step_with_a_factorys_kernels(script):
    source = """
import resource
make = kern.compile("fn make(c: i64) -> kernel { kernel put(y: mut i64[n]) threads(n) { y[tid()] = c; } put }").make
for c in range(2001):
    make(c)
    if c % 1000 == 0: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10)
"""
    start, middle, end = map(int, script(source).split())
    assert end - middle <= 1.3 * (middle - start) + 8


def test_a_wrong_rank_is_told_in_the_signatures_words():
    first = kern.compile("kernel k<const N: i64>(x: f32[m, N], y: out f32[m]) threads(m) { y[tid()] = x[tid(), 0]; }").k
    with pytest.raises(kern.LaunchError, match=r"`x` must be `f32\[m, N\]`, but .* of rank 3 and not 2"):
        first(np.ones((2, 3, 64), np.float32))
