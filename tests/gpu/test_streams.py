"""Launches on one stream with arrays of another, and what else a process may do to its GPU."""

import shutil
import subprocess
import sys

import kern
import pytest

#: Cycles that outlast all that the host does meanwhile.
LONG = 1 << 29


@pytest.fixture(scope="module")
def m():
    if not next(backend for backend in kern.backends() if backend.name == "cuda").available:
        pytest.skip("needs a GPU")
    return kern.compile("""
        kernel copy(x: f32[n], y: out f32[n]) threads(n) { y[tid()] = x[tid()]; }
        kernel take(y: mut f32[n], x: f32[n]) threads(n) { y[tid()] = x[tid()]; }
        kernel put(a: f32, y: out f32[4]) threads(4) { y[tid()] = a; }
    """)


@pytest.fixture
def ones(m, torch):
    """Loading code waits for the GPU, which would hide a race, so all of it is loaded here."""
    torch.cuda.empty_cache()
    x = torch.ones(1 << 20, device="cuda")
    m.take(m.copy(x), x), m.put(1, backend="cuda"), torch.cuda._sleep(1), torch.empty_like(x).fill_(7), x.clone()
    torch.cuda.synchronize()
    return x


@pytest.fixture(params=["object", "handle"])
def side(m, torch, request):
    """A stream, and what names it in a call."""
    stream = torch.cuda.Stream()
    return stream, stream if request.param == "object" else stream.cuda_stream


def test_earlier_work_on_freed_memory_spares_an_output(m, torch, ones, side):
    scratch = torch.empty_like(ones)
    torch.cuda._sleep(LONG)
    scratch.fill_(7)
    del scratch
    y = m.copy(ones, stream=side[1])
    torch.cuda.synchronize()
    assert (y == 1).all()


def test_a_launch_keeps_the_memory_of_tensors_that_are_dropped(m, torch, ones, side):
    y = torch.zeros_like(ones)
    with torch.cuda.stream(side[0]):
        torch.cuda._sleep(LONG)
    m.copy(ones, stream=side[1])
    m.copy(ones.clone(), y=y, stream=side[1])
    sevens = [torch.empty_like(ones).fill_(7) for _ in range(3)]
    torch.cuda.synchronize()
    assert (y == 1).all() and all((tensor == 7).all() for tensor in sevens)


def test_a_named_stream_waits_for_the_inputs(m, torch, ones, side):
    y = torch.zeros_like(ones)
    torch.cuda._sleep(LONG)
    m.copy(ones.fill_(2), y=y, stream=side[1])
    torch.cuda.synchronize()
    assert (y == 2).all()


class Other:
    """An array of a plain DLPack library, which works on the default stream."""

    def __init__(self, capsule):
        self.capsule = capsule

    def __dlpack__(self, **options):
        return self.capsule()

    def __dlpack_device__(self):
        return 2, 0


def test_a_second_framework_on_another_stream_is_waited_for(m, torch, ones):
    y = torch.zeros_like(ones)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(LONG)
        m.take(Other(lambda: torch.to_dlpack(y)), ones.fill_(2))
    torch.cuda.synchronize()
    assert (y == 2).all()


def test_a_second_framework_on_another_stream_sees_the_result(m, torch, ones):
    cupy = pytest.importorskip("cupy", reason="needs CuPy")
    y = cupy.zeros(len(ones), "f4")
    y.copy(), torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        torch.cuda._sleep(LONG)
        m.copy(ones, y=y)
        assert (y.copy() == 1).all()


def test_a_call_without_arrays_follows_the_framework(m, torch):
    last = torch.cuda.device_count() - 1
    with torch.cuda.device(last):
        for options in ({"backend": "cuda"}, {"device": torch.device("cuda")}):
            y = m.put(3, **options)
            assert (y.device.index, y.tolist()) == (last, [3] * 4)


def test_a_cuda_tensor_is_a_number_but_not_in_a_graph(m):
    source = """
import kern, torch
put = kern.compile("kernel put(a: f32, y: out f32[1]) threads(1) { y[0] = a; }").put
a = torch.tensor(2.0, device="cuda")
print(put(a, backend="cuda").item())
with torch.cuda.graph(torch.cuda.CUDAGraph()):
    try: put(a, backend="cuda")
    except kern.LaunchError as error: print(error)
"""
    said = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=False).stdout
    assert said.startswith("2.0\n`a` must be `f32`, but got a `Tensor`, whose value cannot be read")


PICK = "kernel pick(i: i64) threads(1) { assert(i < 2); }"


def test_a_launch_after_a_reset_is_refused(m):
    source = f"""
import ctypes, kern
pick = kern.compile({PICK!r}).pick
pick(0, backend="cuda"), kern.synchronize()
driver = ctypes.CDLL("libcuda.so.1")
assert driver.cuDevicePrimaryCtxReset_v2(0) == 0
for _ in range(2):
    try: pick(0, backend="cuda")
    except kern.Unavailable as error: print(error)
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0) == 0
"""
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=False)
    assert done.stdout.count("the GPU was reset") == 2, done.stderr


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_an_export_goes_on_after_a_reset(m, cli, tmp_path):
    (tmp_path / "k.kern").write_text(PICK + 'kernel say() threads(1) { print("said"); }')
    (tmp_path / "main.cu").write_text("""
        #include <stdio.h>
        #include "k.h"
        static int pick(int64_t i) { const int code = pick_cuda_launch(i, NULL); return code ? code : k_cuda_synchronize(NULL); }
        int main() {
            for (int turn = 0; turn < 3; turn++) {
                const int good = pick(1), bad = pick(2), said = say_cuda_launch(NULL);
                printf("%d %d %d\\n", good, bad, said);
                cudaDeviceReset();
            }
        }
    """)
    cli("build", "k.kern", "--backend", "cuda", "--strip-hash")
    subprocess.run(["nvcc", "-arch=native", "main.cu", "k.cu", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "main"], text=True) == "said\n0 3 0\n" * 3
