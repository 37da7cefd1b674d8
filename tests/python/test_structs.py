"""Structs, complex numbers, 8-bit floats, optional parameters and named constants, from NumPy and PyTorch."""

import dataclasses
import inspect
import pickle
from pathlib import Path
from typing import NamedTuple

import kern
import numpy as np
import pytest


@pytest.fixture(scope="module")
def k():
    return kern.load(Path(__file__).with_name("structs.kern"))


@dataclasses.dataclass
class Settings:
    gravity: object
    dt: float


class Sparse(NamedTuple):
    values: object
    columns: object
    starts: object


PARAMS = {"dt": 0.5, "gravity": [0, -8, 0]}
X = np.float32([[1, -2], [3, -4]])


def bodies(dtype):
    array = np.zeros(4, dtype)
    array["alive"], array["id"] = [1, 0, 1, 1], 10
    return array


@pytest.mark.parametrize("backend", ["cpu", "sanitize"])
def test_a_struct_goes_by_its_fields_and_an_array_of_them_in_place(k, backend):
    assert (k.Body.dtype.itemsize, k.Body.dtype.fields["id"][1]) == (24, 16)
    all = bodies(k.Body.dtype)
    for p in (PARAMS, Settings(np.float32([0, -8, 0]), 0.5), k.EARTH):
        assert k.fall.explain(p, all[::-1][:3])["copies"] == {}
        k.fall(p, all[::-1][:3], backend=backend)
    assert (all["position"][:, 1].tolist(), all["id"].tolist()) == ([0, 0, -12, -12], [10, 10, 10, 19])


@pytest.mark.parametrize("id_type", ["<i8", ">i8"])
def test_another_layout_with_the_same_fields_is_copied(k, id_type):
    all = bodies([("id", id_type), ("alive", "?"), ("position", "f4", 3)])
    assert "fields do not lie" in k.fall.explain(PARAMS, all)["copies"]["bodies"]
    k.fall(PARAMS, all)
    assert (all["position"][:, 1].tolist(), all["id"].tolist()) == ([-4, 0, -4, -4], [14, 10, 10, 10])


@pytest.mark.parametrize("backend", ["cpu", "sanitize"])
def test_an_output_of_structs_is_structured_and_filled(k, backend):
    made = k.spawn(3, backend=backend)
    assert made.dtype == k.Body.dtype and made["id"].tolist() == [0, -1, -1] and made["alive"].all()


def test_nested_fields_and_value_arrays_of_structs(k):
    w = np.zeros(2, k.Wave.dtype)
    w["z"] = 1 + 2j
    k.waves(w, [{"a": 1, "b": [2, 3]}, {"a": 4, "b": [5, 6]}])
    assert w["z"].tolist() == [1 - 2j] * 2
    assert w["pairs"]["b"].tolist() == [[[0, 2], [0, 0]], [[0, 0], [0, 5]]]


def test_a_struct_of_one_type_is_also_one_more_axis(k, torch, device):
    plain = np.arange(6, dtype=np.int16).reshape(2, 3)
    for x in (plain, plain.view(k.Pair["i16"].dtype)[:, 0]):
        assert k.swap(x)["a"].tolist() == [2, 5]
    assert k.swap(torch.tensor(plain, device=device)).tolist() == [[2, 1, 0], [5, 4, 3]]
    assert k.squares(torch.eye(4, device=device)).tolist() == [[0, 0, 0, -1]] * 3 + [[0, 0, 0, 1]]


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_numbers(k, torch, device, dtype):
    z = np.array([[1 + 2j, 3 - 1j], [0.5j, -2]], dtype)
    assert k.times(z[:, 1], 2j).dtype == dtype and k.times(z[:, 1], 2j).tolist() == (z[:, 1] * 2j).tolist()
    for _ in range(2):
        for tensor in (torch.tensor(z, device=device), torch.tensor(z, device=device).conj()):
            assert torch.equal(k.times(tensor, 1 - 1j), tensor * (1 - 1j))


def test_a_struct_with_arrays(k, torch, device):
    a = Sparse(np.float64([2, -1, 5]), np.int32([0, 2, 1]), np.int32([0, 2, 2, 3]))
    assert k.multiply(a, np.float64([1, 2, 3])).tolist() == [-1, 0, 10]
    a = Sparse(*(torch.tensor(array, device=device) for array in a))
    assert k.multiply(a, a.values).tolist() == [-1, 0, -5]


def test_optional_parameters_and_named_constants(k, torch, device):
    x = torch.tensor(X, device=device)
    for _ in range(2):
        assert k.scale(x).tolist() == k.scale(x, None, None, CLAMP=None).tolist() == (2 * X).tolist()
        assert k.scale(x, x[0], CLAMP=True).tolist() == [[3, 0], [7, 0]]
        assert k.scale(x, None, 1, BY=-1).tolist() == k.scale(x, shift=1, BY=-1.0).tolist() == (1 - X).tolist()
    assert list(inspect.signature(k.scale).parameters)[:6] == ["x", "bias", "shift", "y", "BY", "CLAMP"]


def test_a_shape_decides_before_a_default(k):
    assert k.last.hash and k.last(X[1]).shape == () and k.last(X[1], W=2) == -4
    assert pickle.loads(pickle.dumps(k.last))(X[:, 0]) == 3


def test_leading_axes_and_rank_zero(k):
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    for part in (x, x[1], x[1, 1], x[:0]):
        np.testing.assert_array_equal(k.gate(part, np.array(2, np.float32)), part[..., :2] * part[..., 2:] * 2)


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
def test_eight_bit_floats(k, torch, device, name):
    x = torch.tensor([[1.0, -3.0], [0.25, 28.0]], device=device).to(getattr(torch, name))
    for _ in range(2):
        y = k.narrow(x[:, 1], 2)
        assert y.dtype == x.dtype and y.float().tolist() == [-6, 56]
    with pytest.raises(kern.LaunchError, match="`x`"):
        k["narrow::<f8e4m3>"](x.view(torch.uint8), 2)


def test_an_operator_takes_all_of_these(k, torch, device):
    scale, gate, multiply, times = (kernel.torch_op() for kernel in (k.scale, k.gate, k.multiply, k.times))

    def work(x, a, z):
        y = scale(x[..., 1:], x[0, 0, 1:], CLAMP=True) + scale(x[..., 1:], shift=0.5, BY=3)
        return gate(y, x[0, 0, 0]), multiply(a, a.values), times(z, {"re": 1.0, "im": 2.0})

    compiled = torch.compile(work, fullgraph=True, dynamic=True, backend="aot_eager")
    a = Sparse(*(torch.tensor(items, device=device) for items in (X[0], np.int32([1, 0]), np.int32([0, 1, 2]))))
    for rows in (2, 5):
        x, z = torch.randn(rows, 3, 9, device=device), torch.randn(rows, dtype=torch.complex64, device=device)
        y = (2 * x[..., 1:] + x[0, 0, 1:]).relu() + 3 * x[..., 1:] + 0.5
        wanted = y[..., :4] * y[..., 4:] * x[0, 0, 0], torch.tensor([-2.0, -2.0], device=device), z * (1 + 2j)
        torch.testing.assert_close(work(x, a, z), wanted)
        torch.testing.assert_close(compiled(x, a, z), wanted)
    assert pickle.loads(pickle.dumps(multiply))(a, x=a.values).tolist() == [-2, -2]
    with pytest.raises(kern.LaunchError, match="needs the field `a.starts`"):
        multiply({"values": a.values}, a.values)


def test_constants_are_attributes(k):
    assert (k.LIMIT, k.PRIMES, k.EARTH.gravity) == (1e-5 * 3, [2, 3, 5], [0, -8, 0])
    assert {"LIMIT", "Body", "fall"} <= set(dir(k))
    assert isinstance(kern.compile('const N = 3; #[name("N")] kernel k() threads(N) {}').N, kern.Kernel)


REFUSED = [
    (lambda k: k.fall({"dt": 1}, bodies(k.Body.dtype)), "needs the field `p.gravity`"),
    (lambda k: k.fall({**PARAMS, "drag": 1}, bodies(k.Body.dtype)), "has no field `p.drag`"),
    (lambda k: k.fall({**PARAMS, "dt": "1"}, bodies(k.Body.dtype)), "`p.dt` must be `f32`"),
    (lambda k: k.fall(0.5, bodies(k.Body.dtype)), "for the struct `p`, but got a `float`"),
    (lambda k: k.fall(None, bodies(k.Body.dtype)), "`p.dt` must be `f32`, but it was not given"),
    (
        lambda k: k.fall(PARAMS, bodies([("alive", "?"), ("id", "i8")])),
        "`bodies` must be `mut Body[n]`, but got no field",
    ),
    (lambda k: k.fall(PARAMS, bodies([("alive", "?"), ("id", "i8"), ("mass", "f4")])), "got the field `mass`"),
    (lambda k: k.fall(PARAMS, bodies([("alive", "?"), ("id", "i8"), ("position", "f8", 3)])), "`[f64; 3]`, and not"),
    (lambda k: k.fall(PARAMS, np.zeros((4, 3), np.int64)), "`bodies` must be `mut Body[n]`, but got an array of `i64`"),
    (lambda k: k.squares(np.zeros((2, 3), np.float32)), "`q` must be `Quat<f32>[n]`"),
    (lambda k: k.multiply(Sparse(X[0], np.int32([0]), np.int32([0, 1])), X[0]), "`a.values` must be `f32[a.count]`"),
    (lambda k: k.gate(X[:, :1], np.array(1, np.float32)), "`x` must be `f32[..t, 2 * d]`, but got the shape [2, 1]"),
    (lambda k: k.last(X[0], W=3), "for `x`, but is given `mut f32[2]`; `W` is set to 3"),
    (lambda k: k["last::<2>"](X[0], W=2), "`W` cannot be `2`: it is given twice"),
    (lambda k: k.scale(X, CLAMP=1), "`CLAMP` cannot be `1`"),
    (lambda k: k.scale(X, CLAMB=True), "did you mean `CLAMP`?"),
    (lambda k: k["narrow::<f8e4m3>"](X, 1), "`x` must be `f8e4m3[..n]`, but got an array of `f32`"),
    (lambda k: k.Csr["f32"].dtype, "holds memory arrays"),
]


@pytest.mark.parametrize(("call", "words"), REFUSED, ids=[words for _, words in REFUSED])
def test_a_bad_argument_is_named(k, call, words):
    with pytest.raises(kern.LaunchError) as raised:
        call(k)
    assert words in str(raised.value)
