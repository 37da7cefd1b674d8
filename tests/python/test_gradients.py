"""Derived gradients from Python: by themselves, in PyTorch and in JAX."""

import importlib.util
import pickle
import subprocess
import sys
from pathlib import Path

import kern
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
SOURCE = """
use device;
use linalg;

struct Spring { stiffness: f32, rest: vec2 }
struct Table { at: i64[n], values: f32[m] }

kernel wave<T: Float>(x: T[..n], w: T[..n], by: T, y: out T[..n]) threads(n) { y[tid()] = sin(x[tid()] * by) * w[tid()]; }
kernel square(x: f32[n], y: out f32[n]) threads(n) { y[tid()] = x[tid()] * x[tid()]; }
kernel square_back(x: f32[n], grad_y: f32[n], grad_x: out f32[n]) threads(n) { grad_x[tid()] = 2 * x[tid()] * grad_y[tid()]; }
kernel soft<T: Float>(x: T[m, n], y: out T[m, n], total: out T[m], best: out i32[m]) threads(m) {
    let (mut sum, mut top) = (x[tid(), 0] * 0, 0i32);
    for j in 0..n {
        y[tid(), j] = exp(x[tid(), j]);
        sum += y[tid(), j];
        if x[tid(), j] > x[tid(), top] { top = j as i32; }
    }
    for j in 0..n { y[tid(), j] /= sum; }
    (total[tid()], best[tid()]) = (sum, top);
}
host fn energy<T: Float>(x: T[n], total: out T[]) { device::dot(wave(x, x, 2), device::inclusive_sum(x), total = total); }
kernel blocked(x: f32[n], y: out f32[n]) grid(n) block(1) { y[block_idx.x] = x[block_idx.x]; }
kernel double(x: f32[n], u: mut f32[n]) threads(n) { u[tid()] = u[tid()] * u[tid()] + x[tid()]; }
kernel pull(s: Spring, x: vec2[n], f: out vec2[n]) threads(n) { f[tid()] = s.stiffness * (s.rest - x[tid()]); }
kernel look(t: Table, bias?: f32[1], y: out f32[t.n]) threads(t.n) {
    y[tid()] = t.values[t.at[tid()]] * if given(bias) { bias[0] } else { 2 };
}
kernel turn(z: linalg::Complex<f32>[n], y: out linalg::Complex<f32>[n]) threads(n) { y[tid()] = z[tid()] * z[tid()]; }
kernel first<const K: i64 = 1>(x: f32[n], count: i64, y: out f32[count]) threads(count) { y[tid()] = K as f32 * x[tid()]; }
"""


@pytest.fixture(scope="module")
def k():
    return kern.compile(SOURCE)


@pytest.fixture
def draw(torch, device):
    torch.manual_seed(0)
    return lambda *shape, dtype=torch.float64: torch.randn(shape, dtype=dtype, device=device, requires_grad=True)


@pytest.fixture
def jax(device):
    jax = pytest.importorskip("jax", reason="needs JAX")
    with jax.default_device(jax.devices(device)[0]):
        yield jax


def test_a_gradient_is_a_kernel(k):
    x = np.array([1, 3], "f4")
    assert k.square.grad()(x, x).tolist() == [2, 18] and k.square.grad().key == "square_grad"
    assert k.wave.grad("by")(x * 0, x, 1, x) == 0 and k.wave.grad("w")["f64"].key == "wave_grad"
    assert pickle.loads(pickle.dumps(k.first.grad("x")))(x, 1, x[:1], K=5).tolist() == [5, 0]
    assert k.square.grad().named("slope").key == "slope"


def test_what_has_no_gradient_says_why(k):
    with pytest.raises(kern.CompileError, match="`blocked` has `block"):
        k.blocked.grad()
    with pytest.raises(kern.KernError, match="no input `z`"):
        k.square.grad("z")
    with pytest.raises(kern.CompileError, match="no gradient of a gradient"):
        k.square.grad().grad()


def test_gradcheck_and_opcheck_pass(k, torch, draw):
    cases = {"wave": (draw(2, 3), draw(2, 3), 0.7), "soft": (draw(3, 5),), "energy": (draw(6),)}
    for name, arguments in cases.items():
        op = k[name].torch_op()
        assert torch.autograd.gradcheck(op, arguments, nondet_tol=1e-12)
        torch.library.opcheck(op, arguments)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_compiled_graph_has_the_gradient(k, torch, draw, backend):
    wave, energy, x, w = k.wave.torch_op(), k.energy.torch_op(), draw(5), draw(5)
    ours = torch.compile(lambda x, w: energy(wave(x, w, 3.0)), backend=backend, fullgraph=True)(x, w)
    y = torch.sin(3 * x) * w
    theirs = (torch.sin(2 * y) * y * y.cumsum(0)).sum()
    torch.testing.assert_close(torch.autograd.grad(ours, (x, w)), torch.autograd.grad(theirs, (x, w)))


def test_a_refusal_is_raised_when_autograd_asks(k, torch, draw):
    op, x = k.blocked.torch_op(), draw(2, dtype=torch.float32)
    for run in (op, torch.compile(lambda x: op(x), backend="aot_eager", fullgraph=True)):
        total = run(x).sum()
        with pytest.raises(RuntimeError, match="`blocked` has `block"):
            total.backward()
    (slope,) = torch.autograd.grad(k.square.torch_op()(x).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="no second derivative"):
        (slope + x).sum().backward()


@pytest.mark.parametrize("is_supplied", [False, True])
def test_torch_func_transforms_an_operator(k, torch, draw, is_supplied):
    op, x = k.square.torch_op(k.square_back if is_supplied else None), draw(3, 2, dtype=torch.float32).detach()
    slope = torch.func.grad(lambda x: op(x).sum())
    torch.testing.assert_close(slope(x[0]), 2 * x[0])
    torch.testing.assert_close(torch.vmap(slope)(x), 2 * x)
    torch.testing.assert_close(torch.func.grad(lambda x: torch.vmap(op, 1)(x).sum())(x), 2 * x)
    torch.testing.assert_close(torch.func.jacrev(op)(x[0]), torch.diag(2 * x[0]))
    assert torch.vmap(op)(x[:0]).shape == (0, 2)


def test_vmap_writes_each_item(k, torch, device):
    op, u = k.double.torch_op(), torch.full((2, 3), 3.0, device=device)
    torch.vmap(lambda x, u: op(x, u) or u, (None, 0))(torch.ones(3, device=device), u)
    assert u.tolist() == [[10] * 3] * 2


def test_a_host_function_is_a_backward(torch, draw):
    m = kern.compile(
        SOURCE
        + "host fn back(x: f32[n], grad_y: f32[n], grad_x: out f32[n]) { square_back(square(x), grad_y, grad_x = grad_x); }"
    )
    x = draw(3, dtype=torch.float32)
    torch.testing.assert_close(torch.autograd.grad(m.square.torch_op(m.back)(x).sum(), x)[0], 2 * x * x)


def test_an_output_may_have_no_gradient(k, torch, draw):
    y, total, best = k.soft.torch_op(no_grad=["total"])(draw(2, 3))
    assert (y.requires_grad, total.requires_grad, best.requires_grad) == (True, False, False)
    with pytest.raises(kern.LaunchError, match="`x` is not one"):
        k.soft.torch_op(no_grad="x")


def test_a_number_that_is_learnt_gets_its_gradient(k, torch, draw):
    x, w, by = draw(4), draw(4), draw()
    assert torch.autograd.gradcheck(k.wave.torch_op(), (x, w, by), nondet_tol=1e-12)


def test_structs_and_optional_arrays_have_gradients(k, torch, draw, device):
    values, bias, stiffness = (draw(*shape, dtype=torch.float32) for shape in [(3,), (1,), ()])
    look, table = k.look.torch_op(), {"at": torch.tensor([2, 0, 2], device=device), "values": values}
    assert torch.autograd.grad(look(table).sum(), values)[0].tolist() == [2, 0, 4]
    torch.testing.assert_close(torch.autograd.grad(look(table, bias).sum(), bias)[0][0], values[[2, 0, 2]].sum())
    force = k.pull.torch_op()({"stiffness": stiffness, "rest": [1, 2]}, torch.zeros(3, 2, device=device))
    assert torch.autograd.grad(force.sum(), stiffness)[0].item() == 9


def test_complex_gradients_are_pytorchs(k, torch, draw):
    z = draw(3, dtype=torch.complex64)
    torch.testing.assert_close(*(torch.autograd.grad(y.imag.sum(), z) for y in (k.turn.torch_op()(z), z * z)))


def test_autocast_converts_what_would_be_refused(k, torch, draw, device):
    x, w = draw(4, 4, dtype=torch.float32), draw(4, 4, dtype=torch.float32)
    with torch.autocast(device, torch.bfloat16):
        narrow = x @ w
        results = [
            k.square.torch_op()(narrow[0]),
            k.wave.torch_op()(narrow, w, 1),
            k.wave.torch_op()(narrow, narrow, 1),
        ]
    assert [result.dtype for result in results] == [torch.float32, torch.float32, torch.bfloat16]
    assert torch.autograd.grad(sum(result.sum() for result in results), x)[0].dtype == torch.float32


def test_a_derived_operator_pickles(k, script):
    source = f"""
import pickle, torch
x = torch.zeros(1, 2, requires_grad=True)
y, total, _ = pickle.loads({pickle.dumps(k.soft.torch_op(no_grad="y"))!r})(x)
total.backward()
print(y.requires_grad, x.grad.tolist())
"""
    assert script(source) == "False [[1.0, 1.0]]\n"


def test_the_transformer_follows_pytorchs(torch, device):
    spec = importlib.util.spec_from_file_location("transformer", ROOT / "examples/gradients/transformer.py")
    model = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(model)
    ours, theirs = (list(model.train(ops, 100, device)) for ops in (model.kern_layers(), model.torch_layers()))
    np.testing.assert_allclose(ours, theirs, rtol=2e-3)
    assert ours[-1] < 0.7 * ours[0]


def test_the_timed_gradients_are_right(torch):
    subprocess.run([sys.executable, ROOT / "bench/gpu/gradients.py", "--check"], check=True)


def test_jax_transforms_a_kernel(k, jax):
    jnp, wave, energy = jax.numpy, k.wave.jax_op(), k.energy.jax_op()
    x = jnp.linspace(-1, 1, 6).reshape(2, 3)

    def ours(x, w, by):
        return energy(wave(x, w, by))

    def theirs(x, w, by):
        y = jnp.sin(x * by) * w
        return (jnp.sin(2 * y) * y * y.cumsum()).sum()

    transforms = [
        lambda f: f(x[0], x[1], 2.0),
        lambda f: jax.jit(f)(x[0], x[1], 2.0),
        lambda f: jax.grad(f, (0, 1, 2))(x[0], x[1], 2.0),
        lambda f: jax.jit(jax.vmap(jax.grad(f), (0, None, None)))(x, x[1], 2.0),
        lambda f: jax.grad(lambda w: jax.vmap(f, (0, None, None))(x, w, 0.5).sum())(x[0]),
    ]
    for transform in transforms:
        np.testing.assert_allclose(
            np.hstack(jax.tree.leaves(transform(ours))),
            np.hstack(jax.tree.leaves(transform(theirs))),
            rtol=1e-4,
            atol=1e-6,
        )


def test_a_plain_call_under_jax_is_traced(k, jax):
    x = jax.numpy.arange(3.0)
    assert jax.jit(k.square)(x).tolist() == jax.jit(lambda: k.square(x))().tolist() == [0, 1, 4]
    assert jax.grad(lambda x: k.first(x, 2, K=3).sum())(x).tolist() == [3, 3, 0]
    assert jax.grad(lambda x: k.soft(x)[1].sum())(0 * x[None]).tolist() == [[1, 1, 1]]
    with pytest.raises(kern.LaunchError, match="`count` stands in the signature"):
        jax.jit(k.first)(x, 2)
    with pytest.raises(kern.LaunchError, match="`x` must be `f32.n.`"):
        jax.jit(k.square)(x.astype(int))
    with pytest.raises(kern.LaunchError, match="`u` is `mut`"):
        jax.jit(k.double)(x, x)


def test_jax_gets_a_mut_array_back(k, jax):
    double, x = pickle.loads(pickle.dumps(k.double.jax_op())), jax.numpy.arange(3.0)
    assert double(x, x).tolist() == [0, 2, 6] and x.tolist() == [0, 1, 2]
    assert jax.jit(jax.grad(lambda u: double(x, u).sum()))(x).tolist() == [0, 2, 4]


def test_jax_takes_structs_complex_numbers_and_a_backward(k, jax):
    jnp = jax.numpy
    slopes = jax.grad(lambda s: k.pull.jax_op()(s, jnp.zeros((3, 2))).sum())({"stiffness": 2.0, "rest": jnp.ones(2)})
    assert (slopes["stiffness"], slopes["rest"].tolist()) == (6, [6, 6])
    z = jnp.array([1 + 2j], "complex64")
    assert jax.grad(lambda z: k.turn.jax_op()(z).imag.sum())(z) == jax.grad(lambda z: (z * z).imag.sum())(z)
    assert jax.grad(lambda x: k.blocked.jax_op(k.square_back)(x).sum())(jnp.ones(1)) == 2


def test_jax_refuses_what_has_no_derivative(k, jax):
    x = jax.numpy.ones(2)
    with pytest.raises(kern.CompileError, match="`blocked` has `block"):
        jax.grad(lambda x: k.blocked(x).sum())(x)
    with pytest.raises(kern.KernError, match="no gradient of a gradient"):
        jax.grad(lambda x: jax.grad(lambda x: k.square(x).sum())(x).sum())(x)
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jvp(k.square.jax_op(), (x,), (x,))


def test_a_fault_under_jax_is_an_error(k, jax):
    with pytest.raises((jax.errors.JaxRuntimeError, kern.Fault), match="out of bounds"):
        jax.jit(lambda x: k.first(x, 3))(jax.numpy.ones(2)).block_until_ready()
        kern.synchronize()
