"""PyTorch, JAX and CuPy, on each device that is here."""

import contextlib

import kern
import numpy as np
import pytest


def test_torch_tensors_are_used_in_place(m, torch, device):
    x, y = torch.arange(4.0, device=device), torch.ones(4, 2, device=device)
    m.saxpy(torch.tensor(2.0), torch.nn.Parameter(x), y[:, 1])
    assert y.tolist() == [[1, 1], [1, 3], [1, 5], [1, 7]]
    for dtype in (torch.bfloat16, torch.float16, torch.int8, torch.float64):
        doubled = m.twice(y.to(dtype)[1:].T)
        assert doubled.dtype == dtype and torch.equal(doubled, 2 * y.to(dtype)[1:].T)
    assert m.twice(x[:0]).shape == (0,)
    total, gaps = m.tally(x.int())
    assert (total.device, total.tolist(), gaps.tolist()) == (x.device, [6], [1, 1, 1])


def test_a_lazy_negation_is_read_and_written(m, torch, device):
    z = torch.tensor([1 + 2j], device=device)
    assert [m.twice(x).item() for x in (z.imag, z.imag, z.conj().imag)] == [4, 4, -4]
    m.saxpy(1, torch.ones(1, device=device), z.conj().imag)
    assert z.item() == 1 + 1j


def test_autograd_learns_of_a_write_to_a_tensor_that_it_saved(m, torch, device):
    ones = torch.ones(2, device=device)
    for write in [lambda y: m.saxpy(1, ones, y), lambda y: m.twice(ones, y=y)] * 2:
        saved = torch.zeros(2, device=device, requires_grad=True).exp()
        m.twice(saved), m.saxpy.explain(1, ones, saved)
        saved.sum().backward(retain_graph=True)
        write(saved.detach())
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            saved.sum().backward()
    with torch.inference_mode():
        m.saxpy(1, ones, ones.clone())


def test_a_device_object_needs_no_index(m, torch):
    with contextlib.suppress(kern.Unavailable):
        assert m.ramp(2, device=torch.device("cuda")).is_cuda
    with pytest.raises(kern.LaunchError, match="`device` must be a CUDA device"):
        m.ramp(2, device=torch.device("cpu"))


def test_tensors_without_plain_memory_are_refused(m, torch, device):
    class Wrapper(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, *arguments):
            raise NotImplementedError

    ones, freed = torch.ones(2, device=device), torch.ones(4, device=device)[2:]
    freed.untyped_storage().resize_(0)
    wrappers = [torch.Tensor._make_wrapper_subclass(Wrapper, (2,), (1,), at, device=device) for at in (0, 8)]
    m.twice(ones)
    for tensor in (ones.to("meta"), ones.to_sparse(), ones.cfloat(), ones.to(torch.float8_e5m2fnuz), freed, *wrappers):
        with pytest.raises(kern.LaunchError, match=r"^`x` cannot be passed: .{1,100}$"):
            m.twice(tensor)
    with pytest.raises(kern.LaunchError, match="no memory of its own"):
        torch.vmap(m.twice)(ones.expand(3, 2))
    with pytest.raises(kern.LaunchError, match="`y` is writable, so its elements may not overlap"):
        m.saxpy(1, ones, ones[:1].clone().expand(2))


def test_operators_pass_opcheck(m, torch, device):
    def normal(*shape, **more):
        return torch.randn(shape, device=device, **more)

    for kernel, arguments in [
        (m.saxpy, (2.0, normal(5), normal(5))),
        (m.twice, (normal(2, 3, 4).half(),)),
        (m.transpose, (normal(3, 4).T,)),
        (m.tally, (normal(5).int(),)),
        (m.shift, (normal(4, 3), [1.0, 2.0, 3.0])),
        (m.pool, (normal(7, 4),)),
        (m.pool, (normal(7, 4), 3)),
    ]:
        torch.library.opcheck(kernel.torch_op(), arguments)
    torch.library.opcheck(m.softmax.torch_op(backward=m.softmax_backward), (normal(3, 40, requires_grad=True),))


def test_a_backward_kernel_passes_gradcheck(m, torch, device):
    x = torch.randn(3, 5, dtype=torch.float64, device=device, requires_grad=True)
    assert torch.autograd.gradcheck(m.softmax.torch_op(backward=m.softmax_backward), (x,))
    with pytest.raises(kern.LaunchError, match="`y` of the backward kernel must be named as one of `grad_x`"):
        m.softmax.torch_op(backward=m.twice)


def test_operators_compile_whole(m, torch, device):
    softmax, pool, saxpy = m.softmax.torch_op(backward=m.softmax_backward), m.pool.torch_op(), m.saxpy.torch_op()

    @torch.compile(fullgraph=True, dynamic=True)
    def model(x, y):
        saxpy(2.0, pool(x.detach()).sum(1), y)
        return softmax(x.sin()).square().sum()

    for rows in (5, 8):
        x, y = torch.randn(rows, 6, device=device, requires_grad=True), torch.zeros((rows + 1) // 2, device=device)
        got, wanted = model(x, y), x.sin().softmax(1).square().sum()
        torch.testing.assert_close([got, *torch.autograd.grad(got, x)], [wanted, *torch.autograd.grad(wanted, x)])
        torch.testing.assert_close(y, 2 * x.detach()[::2].sum(1))


def test_torchrun_shares_one_cache(torch, device, script, tmp_path, monkeypatch):
    monkeypatch.setenv("KERN_CACHE_DIR", str(tmp_path / "cache"))
    source = f"""
import torch, torch.distributed as dist
dist.init_process_group("gloo")
kernels = [m.make_scaler(3.0) if dist.get_rank() == 0 else None]
dist.broadcast_object_list(kernels)
x = torch.full((4,), 1.0 + dist.get_rank(), device={device!r})
kernels[0](x)
x = x.cpu()
dist.all_reduce(x)
if dist.get_rank() == 0: print(x.tolist())
dist.destroy_process_group()
"""
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    assert "[9.0, 9.0, 9.0, 9.0]" in script(source, *launcher)
    assert len(list(tmp_path.glob("cache/*/*"))) == (device == "cuda")


def test_jax_arrays_are_read_and_returned(m, device):
    jax = pytest.importorskip("jax", reason="needs JAX")
    x = jax.device_put(jax.numpy.arange(6.0).reshape(2, 3), jax.devices(device)[0])
    first, second = m.transpose(x + 1), m.transpose(x)
    assert isinstance(first, jax.Array) and first.device == x.device
    assert ((first - second) == 1).all() and np.asarray(second).tolist() == [[0, 3], [1, 4], [2, 5]]
    assert m.twice(x.astype("bfloat16")).tolist() == (2 * x).tolist()
    with pytest.raises(kern.LaunchError, match="`y` must be `mut f32.n.`, but got a read-only array"):
        m.saxpy(1, x[0], x[1])
    assert jax.jit(lambda x: m.twice(x))(x).tolist() == (2 * x).tolist()


def test_a_jax_output_is_committed_only_if_an_argument_is(m):
    jax = pytest.importorskip("jax", reason="needs JAX")
    x, at = jax.numpy.ones(2), jax.numpy.zeros(2, "i4")
    pick = kern.compile("kernel k(x: f32[n], at: i32[n], y: out f32[n]) threads(n) { y[tid()] = x[at[tid()]]; }").k
    assert not pick(x, at).committed and pick(x, jax.device_put(at, at.device)).committed


def test_cupy_arrays_follow_its_current_stream(m, gpu):
    cupy = pytest.importorskip("cupy", reason="needs CuPy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        grid = cupy.ones((1 << 22, 2), "f4")
        m.saxpy(2, grid[:, 0], grid[:, 1])
        doubled = m.twice(grid)
        assert isinstance(doubled, cupy.ndarray) and doubled.min(0).tolist() == [2, 6]
        # Only work on this stream is captured.
        stream.begin_capture()
        m.twice(grid, y=doubled)
        graph = stream.end_capture()
        grid += 1
        graph.launch(stream)
        assert doubled.max(0).tolist() == [4, 8]
