"""Pickles, threads, signals, `fork`, and other people's workers."""

import os
import pickle
import platform
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kern
import numpy as np
import pytest


@pytest.fixture
def orphan(tmp_path):
    """A kernel with an import and captures, whose files are gone."""
    folder = tmp_path / "sources"
    folder.mkdir()
    for name in ("ops.kern", "shapes.kern"):
        shutil.copy(Path(__file__).with_name(name), folder)
    module = kern.load(folder / "ops.kern")
    shutil.rmtree(folder)
    return module["make_map(Line { slope: 2.0, base: 1.0 }, [0.0, 10.0], max)"].named("ramp_up")


def test_a_kernel_pickles_with_its_imports_and_captures(orphan, script):
    source = f"import pickle; k = pickle.loads({pickle.dumps(orphan)!r}); print(k.key, k.hash, k(np.float32([-1, 2])))"
    assert script(source) == f"ramp_up {orphan.hash} [ 0. 50.]\n"


def test_modules_factories_and_faults_pickle(m):
    assert pickle.loads(pickle.dumps(m.make_scaler))(2.0).hash == pickle.loads(pickle.dumps(m)).make_scaler(2.0).hash
    with pytest.raises(kern.Fault) as raised:
        m.racy(backend="sanitize")
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (str(copy), copy.kind, copy.line) == (str(raised.value), "race", raised.value.line)


def test_dask_workers_run_kernels(orphan, m):
    import dask.array as da
    from distributed import Client, LocalCluster

    x = np.linspace(-1, 1, 1000, dtype=np.float32)
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, processes=True, dashboard_address=None) as cluster,
        Client(cluster),
    ):
        mapped = da.from_array(x, chunks=100).map_blocks(orphan).map_blocks(m.twice).compute()
        with pytest.raises(kern.Fault):
            da.from_array(x, chunks=500).map_blocks(m.gather, np.array([900]), dtype="f4").compute()
    assert (mapped == 2 * orphan(x)).all()


def test_a_launch_releases_the_gil(m):
    flags = np.zeros(2, np.int32)
    spinning = threading.Thread(target=m.spin, args=(flags,))
    spinning.start()
    while not flags[0]:
        pass
    flags[1] = 1
    spinning.join()


def test_threads_share_one_module():
    module = kern.load(Path(__file__).with_name("ops.kern"))

    def work(i):
        x = np.full(1000 + i, i, ["f4", "i4", "f8"][i % 3])
        return bool((module.twice(x) == 2 * i).all())

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(60)))


def test_ctrl_c_stops_an_endless_kernel(script):
    source = """
import os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
flags = np.zeros(2, np.int32)
def interrupt():
    while not flags[0]: pass
    os.kill(os.getpid(), signal.SIGINT)
threading.Thread(target=interrupt).start()
try: m.spin(flags)
except KeyboardInterrupt: print("stopped", m.ramp(2))
"""
    assert script(source) == "stopped [0. 1.]\n"


@pytest.mark.parametrize("backend", ["cpu", "sanitize", "cuda"])
def test_ctrl_c_ends_the_printing(script, request, backend):
    if backend == "cuda":
        request.getfixturevalue("gpu")
    source = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
class Reader(list):
    def write(self, line):
        self.append(line)
        if len(self) == 1: signal.raise_signal(signal.SIGINT)
sys.stdout = lines = Reader()
try: m.greet(100_000, backend={backend!r})
except KeyboardInterrupt: print(len(lines), file=sys.__stdout__)
sys.stdout = sys.__stdout__
"""
    # Each other worker may have a line under way.
    assert int(script(source)) <= os.cpu_count()


def test_a_child_works_though_its_parent_forked_among_launches(script):
    source = """
import itertools, os, threading
x = np.ones(1 << 18, np.float32)
def busy():
    for i in itertools.count(): m.make_scaler(i)(x.copy()), m.twice(x)
threading.Thread(target=busy, daemon=True).start()
for i in range(10):
    m.twice(x)
    if os.fork() == 0:
        y = m.twice(x)
        m.make_scaler(0.5 + i)(y)
        os._exit(0 if (y == 1 + 2 * i).all() else 1)
    print(os.wait()[1], end="")
"""
    assert script(source) == "0" * 10


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has wide code")
def test_a_child_works_though_its_parent_forked_while_it_built_wide_code(script, tmp_path, monkeypatch):
    (tmp_path / "slow").write_text(f'#!/bin/sh\ntouch {tmp_path}/started; sleep 2; exec cc "$@"\n')
    (tmp_path / "slow").chmod(0o755)
    monkeypatch.setenv("CC", str(tmp_path / "slow"))
    monkeypatch.setenv("KERN_CACHE_DIR", str(tmp_path / "cache"))
    source = f"""
import os
x = np.ones(1 << 20, np.float32)
while not os.path.exists({str(tmp_path / "started")!r}): m.twice(x)
if os.fork() == 0:
    os._exit(0 if (m.twice(x) == 2).all() and "wide, with" in str(m.twice.explain(x)) else 1)
print(os.wait()[1], (m.twice(x) == 2).all(), end="")
"""
    assert script(source) == "0 True"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets the mode of x86-64")
def test_subnormals_stay_in_a_process_that_flushes_them(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "flush.c").write_text("void flush(void) { __builtin_ia32_ldmxcsr(0x9fc0); }")
    source = """
import ctypes, subprocess
def load(*files):
    subprocess.run(["cc", "-shared", "-fPIC", "-o", files[0] + ".so", *files], check=True)
    return ctypes.CDLL(f"./{files[0]}.so")
load("flush.c").flush()
k = kern.compile('''kernel k(x: mut f32[n]) threads(n) {
    const TINY = bitcast::<f32>(2u32) * 2.0;
    x[tid()] = x[tid()] * 2.0 + TINY;
}''').k
kern.build([k], "out/k", strip_hash=True, backends=["cpu"])
exported = load("out/k_cpu.c", "out/k_kernels.o").k_cpu_launch
for launch in [
    lambda x: k(x, workers=2),
    lambda x: k(x, backend="sanitize"),
    lambda x: exported(ctypes.c_void_p(x.ctypes.data), ctypes.c_int64(len(x)), 2),
]:
    x = np.full(50_000, 3, "u4").view("f4")
    launch(x)
    print(set(x.view("u4").tolist()), (x * 1).view("u4")[0])
"""
    assert script(source).splitlines() == ["{10} 0"] * 3


def test_subnormal_arguments_stay_in_a_process_that_flushes_them(torch, device):
    module = kern.compile("""
        kernel put(a: f32, x: f32[1], y: out u32[1]) threads(1) { y[0] = bitcast::<u32>(a) + x[0] as u32; }
        fn make(a: f32) -> kernel { kernel put(y: out u32[1]) threads(1) { y[0] = bitcast::<u32>(a); } put }
    """)
    tiny, zero = np.float32(1e-39), torch.zeros(1, device=device)
    torch.set_flush_denormal(True)
    try:
        results = [module.put(a, zero) for a in (1e-39, 1e-39, tiny)] + [module.make(a)() for a in (1e-39, tiny)]
    finally:
        torch.set_flush_denormal(False)
    assert [result.item() for result in results] == [tiny.view("u4")] * 5
