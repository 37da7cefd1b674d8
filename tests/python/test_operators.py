"""PyTorch operators: the numbers that they take, and the gradients that they refuse."""

import pickle

import kern
import numpy as np
import pytest

SOURCE = """
kernel two(x: f32[n], y: out f32[n], z: out f32[n]) threads(n) { y[tid()] = 2 * x[tid()]; z[tid()] = 3 * x[tid()]; }
kernel two_back(grad_y: f32[n], grad_x: out f32[n]) threads(n) { grad_x[tid()] = 2 * grad_y[tid()]; }
kernel times(x: f32[n], w: f32[n], y: out f32[n]) threads(n) { y[tid()] = x[tid()] * w[tid()]; }
kernel times_back(w: f32[n], grad_y: f32[n], grad_x: out f32[n]) threads(n) { grad_x[tid()] = grad_y[tid()] * w[tid()]; }
kernel scale<T: Num>(x: T[n], by: T, y: out T[n]) threads(n) { y[tid()] = x[tid()] * by; }
kernel scale_back<T: Float>(by: T, grad_y: T[n], grad_x: out T[n]) threads(n) { grad_x[tid()] = grad_y[tid()] * by; }
kernel top(seed: u64, x: i64[1], y: out i64[1]) threads(1) { y[0] = x[0] + (seed >> 1) as i64; }
"""


@pytest.fixture(scope="module")
def k():
    return kern.compile(SOURCE)


@pytest.fixture(params=["eager", "compiled"])
def run(torch, request):
    torch.compiler.reset()
    return lambda f: f if request.param == "eager" else torch.compile(f, backend="aot_eager", fullgraph=True)


@pytest.fixture
def leaf(torch, device):
    return lambda: torch.ones(2, device=device, requires_grad=True)


def test_an_output_without_a_gradient_is_refused_if_it_is_used(k, run, leaf):
    op, x = k.two.torch_op(backward=k.two_back), leaf()
    two = run(lambda x: op(x))
    two(x)[0].sum().backward()
    assert x.grad.tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="`two_back` takes no `grad_z`"):
        sum(two(x)).sum().backward()


def test_an_input_without_a_gradient_is_refused_if_it_needs_one(k, torch, run, leaf):
    op, x, w = k.times.torch_op(backward=k.times_back), leaf(), leaf()
    loss = run(lambda x, w: op(x, w).sum())
    assert torch.autograd.grad(loss(x, w.detach()), x)[0].tolist() == [1, 1]
    assert torch.autograd.grad(op(x, w).sum(), x)[0].tolist() == [1, 1]
    total = loss(x, w)
    with pytest.raises(RuntimeError, match="`times_back` has no `grad_w: out`"):
        total.backward()


@pytest.mark.parametrize("tracked", ["written", "read"])
def test_no_gradient_passes_through_a_write(m, torch, run, leaf, tracked):
    saxpy, t = m.saxpy.torch_op(), leaf()

    def loss(t):
        x, y = (t.detach() + 1, t + 1) if tracked == "written" else (t + 1, t.detach() + 1)
        saxpy(2.0, x, y)
        return (y + t).sum()

    total = run(loss)(t)
    assert total.item() == 14
    with pytest.raises(RuntimeError, match="`saxpy` wrote its `mut` array `y`"):
        total.backward()


def test_a_leaf_may_be_written(m, torch, leaf):
    p = leaf()
    m.saxpy.torch_op()(2.0, torch.ones_like(p), p)
    p.square().sum().backward()
    assert p.grad.tolist() == [6, 6]


def test_forward_mode_is_refused(k, m, torch, device):
    x = torch.ones(2, device=device)
    for op in (k.two.torch_op(), k.two.torch_op(backward=k.two_back), lambda x: m.saxpy.torch_op()(1, x + 1, x + 2)):
        with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
            torch.func.jvp(op, (x,), (x,))
        with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="`x` has a tangent"):
            op(torch.autograd.forward_ad.make_dual(x, x))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_float_that_changes_is_not_compiled_again(k, m, torch, device, leaf, backend):
    saxpy, shift, scale = m.saxpy.torch_op(), m.shift.torch_op(), k.scale.torch_op(backward=k.scale_back)

    @torch.compile(backend=backend, fullgraph=True)
    def step(x, y, points, rate):
        saxpy(rate, x.detach(), y)
        shift(points, [rate, 1, -rate])
        return scale(x, rate / 2)

    torch.compiler.reset()
    x, y, points = leaf(), torch.zeros(2, device=device), torch.zeros(1, 3, device=device)
    for i in range(1, 20):
        with torch.compiler.set_stance("fail_on_recompile" if i > 2 else "default"):
            step(x, y, points, i / 2).sum().backward()
    assert (y.tolist(), points.tolist(), x.grad.tolist()) == ([95, 95], [[95, 19, -95]], [47.5, 47.5])


def test_every_u64_is_taken(k, torch, device, run):
    op, x = k.top.torch_op(), torch.zeros(1, dtype=torch.int64, device=device)
    top = run(lambda seed: op(seed, x))
    for seed in (2**63 + 5, 2**64 - 1, 6, 2**63):
        assert top(seed).item() == seed >> 1
    with pytest.raises(kern.LaunchError, match="does not fit"):
        op(-1, x)


def test_a_frameworks_scalars_are_numbers(k, m, torch):
    y = torch.zeros(1)
    for a in (np.float32(1), torch.tensor(2.0), 3):
        m.saxpy.torch_op()(a, torch.ones(1), y)
    assert y.item() == 6
    assert k.top.torch_op()(seed=np.uint64(2**63), x=y.long()).item() == 2**62 + 6


def test_an_operator_pickles_with_its_gradient(k, torch, script):
    op = k.two.torch_op(backward=k.two_back)
    assert pickle.loads(pickle.dumps(op)) is op
    source = f"""
import pickle, torch
x = torch.ones(1, requires_grad=True)
pickle.loads({pickle.dumps(op)!r})(x)[0].backward()
print(x.grad.item())
"""
    assert script(source) == "2.0\n"


def test_operators_export_and_map(k, torch):
    op, x = k.scale.torch_op(), torch.arange(6.0).view(2, 3)

    class Model(torch.nn.Module):
        def forward(self, x):
            return op(x, 2.0)

    exported = torch.export.export(Model(), (x[0],))
    assert exported.run_decompositions().module()(x[1]).tolist() == exported.module()(x[1]).tolist() == [6, 8, 10]
    with torch.inference_mode():
        assert torch.equal(torch.vmap(Model())(x), 2 * x)


@pytest.mark.parametrize(
    "length",
    [
        "(n - 9) / k + 9",
        "(n - 9) % k + 9",
        "div_ceil(n, k) * min(n, k) + max(n, k)",
        "(n << k + 62) + (n >> k)",
        "(n & k) + (n | 2) + (n ^ k)",
        "(n * 20 * k) as u8 as i64 + (n * 40) as i8 as i64 + 128",
    ],
)
def test_traced_shapes_are_those_of_the_launch(torch, length):
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    source = f"kernel k(x: f32[n], k: i64, y: out vec2[{length}] = [0.0, 0.0]) threads(1) {{ assert(x[0] < 2); }}"
    op = kern.compile(source).k.torch_op()
    for n, k, static in [(5, 3, True), (5, 3, False), (14, 4, False)]:
        x = torch.ones(n)
        with FakeTensorMode(shape_env=ShapeEnv()) as mode:
            traced = op(mode.from_tensor(x, static_shapes=static), k)
        assert tuple(map(int, traced.shape)) == op(x, k).shape


@pytest.mark.parametrize("stride, problem", [(0, "overflows or divides by zero"), (-1, "is negative")])
def test_a_traced_shape_without_a_value_is_refused_as_by_the_launch(m, torch, stride, problem):
    for device in ("meta", "cpu"):
        with pytest.raises(kern.LaunchError, match=f"a dimension of `y`, `div_ceil.n, stride.`, {problem}"):
            m.pool.torch_op()(torch.ones(4, 2, device=device), stride)
