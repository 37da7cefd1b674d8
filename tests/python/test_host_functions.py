"""To Python a host function is a kernel."""

import pickle

import kern
import numpy as np
import pytest

SOURCE = """
use device;

kernel scale(x: f32[n], by: f32[], at: i64, y: out f32[n]) threads(n) { y[tid()] = x[tid() + at] / by[]; }

/// The shares of the total.
host fn shares(x: f32[n], at: i64 = 0, y: out f32[n]) { scale(x, device::sum(x), at, y = y); }

host fn halves(x: f32[n], at: i64 = 0, y: out f32[n]) { scale(shares(x, at), full(2.0), 0, y = y); }

host fn churn(x: mut f32[n], turns: i64, last: i64 = 0) {
    let mut now = copy(x);
    for turn in 0..turns {
        let _scratch = empty::<u8>(4096 * (1 + turn % 61));
        now = scale(now, full(1.0), 0);
    }
    let _large = empty::<u8>(last);
    copy(now, into = x);
}

host fn forever(x: mut f32[1]) {
    x[0] = 1.0;
    assert(x[0] == 1.0);
    loop {}
}
"""


@pytest.fixture(scope="module")
def h():
    return kern.compile(SOURCE, name="host.kern")


def test_it_is_called_described_and_pickled_as_a_kernel_is(h):
    x = np.float32([1, 0, 3, 0])[::2]
    assert h.shares(x).tolist() == pickle.loads(pickle.dumps(h.shares))(x, backend="sanitize").tolist() == [0.25, 0.75]
    assert "The shares of the total." in h.shares.__doc__ and "host fn shares(" in h.shares.__doc__


def test_a_fault_names_the_calls(h, torch, device):
    with pytest.raises(kern.Fault, match=r"(?s)fault in `scale`.*from `shares` at host.kern:7.*from `halves` at"):
        for at in (0, 0, 1):
            h.halves(torch.ones(4, device=device), at)
        kern.synchronize()
    assert h.halves(torch.ones(4, device=device)).tolist() == [0.125] * 4


def test_it_is_an_operator_that_compiles_whole(h, torch, device):
    shares = h.shares.torch_op()
    compiled = torch.compile(lambda x: shares(x * x) + 1, fullgraph=True, dynamic=True, backend="aot_eager")
    for n in (5, 70_001):
        x = torch.rand(n, device=device)
        torch.testing.assert_close(compiled(x), x * x / (x * x).sum() + 1)


def test_memory_is_flat_also_after_it_has_run_out(script, torch, device):
    source = f"""
import resource, torch
churn, x = kern.compile({SOURCE!r}).churn, torch.ones(20, device={device!r})
def used():
    kern.synchronize()
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
churn(x, 1000)
before = used()
for _ in range(100):
    try: churn(x, 61, 1 << 50)
    except kern.Fault as error: assert "memory" in str(error)
    else: print("it found the memory")
churn(x, 100_000)
print(used() - before < 1 << 22, x.sum().item())
"""
    assert script(source) == "True 20.0\n"


def test_ctrl_c_stops_an_endless_loop(script, torch, device):
    source = f"""
import os, signal, threading, torch
signal.signal(signal.SIGINT, signal.default_int_handler)
h, x = kern.compile({SOURCE!r}), torch.zeros(1, device={device!r})
def interrupt():
    while not x.item(): pass
    os.kill(os.getpid(), signal.SIGINT)
threading.Thread(target=interrupt).start()
try: h.forever(x)
except KeyboardInterrupt: print("stopped", h.shares(x).item())
"""
    assert script(source) == "stopped 1.0\n"


def test_a_cuda_graph_captures_one_that_reads_no_element(h, torch, gpu):
    x, graph = torch.ones(100_001, device="cuda"), torch.cuda.CUDAGraph()
    h.halves(x)
    with torch.cuda.graph(graph):
        y = h.halves(x)
    for _ in range(3):
        x.uniform_()
        graph.replay()
        assert torch.equal(y, h.halves(x))
        torch.testing.assert_close(y, x / x.sum() / 2)


def test_a_loop_on_the_gpu_allocates_many_times_its_memory(h, torch, gpu):
    large = kern.compile(SOURCE.replace("4096 *", "(1 << 22) *"))
    x = torch.ones(20, device="cuda")
    large.churn(x, 100_000)
    assert x.sum().item() == 20
