"""`linalg` against SciPy, on random, singular and badly scaled matrices."""

import numpy as np
import pytest
import scipy.linalg
from scipy.spatial.transform import Rotation

SOURCE = """
use linalg::{self, Complex, Quat};

kernel svd<T: f32 | f64, const N: i64>(m: [[T; N]; N][n], u: out [[T; N]; N][n], s: out [T; N][n], v: out [[T; N]; N][n])
    threads(n)
{
    (u[tid()], s[tid()], v[tid()]) = linalg::svd(m[tid()]);
}

kernel eigh<T: f32 | f64, const N: i64>(m: [[T; N]; N][n], w: out [T; N][n], v: out [[T; N]; N][n]) threads(n) {
    (w[tid()], v[tid()]) = linalg::eigh(m[tid()]);
}

kernel invert<T: f32 | f64, const N: i64>(m: [[T; N]; N][n], det: out T[n], inverse: out [[T; N]; N][n]) threads(n) {
    (det[tid()], inverse[tid()]) = (linalg::det(m[tid()]), linalg::inverse(m[tid()]));
}

kernel turn(axis: [f64; 3][n], angle: f64[n], v: [f64; 3][n], twice: out [f64; 3][n], m: out [[f64; 3]; 3][n]) threads(n) {
    let q: Quat<f64> = linalg::from_axis_angle(axis[tid()], angle[tid()]);
    twice[tid()] = (3.0 * q * q).normalize().rotate(v[tid()]);
    m[tid()] = (-q).conj().to_matrix();
}

kernel divide(a: [f64; 2][n], b: [f64; 2][n], y: out [f64; 2][n]) threads(n) {
    let mut z = Complex { re: a[tid()].x, im: a[tid()].y };
    z /= Complex { re: b[tid()].x, im: b[tid()].y };
    z *= 2;
    y[tid()] = [z.re, z.im];
}
"""
TOLERANCE = {np.float32: 1e-5, np.float64: 1e-12}
LARGEST_EXPONENT = {np.float32: 36, np.float64: 300}
each_type = pytest.mark.parametrize("dtype", TOLERANCE)


def matrices(size, dtype, symmetric=False):
    random, count = np.random.default_rng(size), 600
    left, right = (np.linalg.qr(random.normal(size=(count, size, size)))[0] for _ in range(2))
    values = random.choice([0, 0, 1, 1, -1, 1 + 1e-7, 1e-4, 1e-9, 3], size=(count, 1, size))
    special = (left * values) @ (left if symmetric else right).mT
    small = random.integers(-1, 2, size=(count, size, size))
    graded = random.normal(size=(count, size, size)) * 10.0 ** random.integers(-12, 1, size=(count, size, size))
    m = np.concatenate([random.normal(size=(count, size, size)), special, small, graded])
    m = np.concatenate([m, m * 10.0 ** (LARGEST_EXPONENT[dtype] * random.uniform(-0.6, 1, size=(len(m), 1, 1)))])
    return ((m + m.mT) / 2 if symmetric else m).astype(dtype)


def assert_within(found, wanted, bound):
    excess = np.abs(found - wanted).reshape(len(found), -1).max(axis=1) - bound
    assert (excess <= 0).all(), (found[excess.argmax()], np.broadcast_to(wanted, found.shape)[excess.argmax()])


@each_type
@pytest.mark.parametrize("size", [2, 3])
def test_svd(run, backend, size, dtype):
    m = matrices(size, dtype)
    u, s, v = (item.astype(np.float64) for item in map(run(SOURCE, "svd", "u s v", backend, m=m).get, "usv"))
    wanted = scipy.linalg.svdvals(m.astype(np.float64))
    bound = TOLERANCE[dtype] * wanted[:, 0]
    assert_within(np.abs(s), wanted, bound)
    assert_within((u * s[:, None]) @ v.mT, m, bound)
    assert (s[:, :-1] >= np.abs(s[:, 1:])).all()
    for rotation in (u, v):
        assert_within(rotation @ rotation.mT, np.eye(size), TOLERANCE[dtype])
        assert (np.linalg.det(rotation) > 0).all()


@each_type
@pytest.mark.parametrize("size", [2, 3])
def test_eigh(run, backend, size, dtype):
    m = matrices(size, dtype, symmetric=True)
    w, v = (item.astype(np.float64) for item in map(run(SOURCE, "eigh", "w v", backend, m=m).get, "wv"))
    wanted = scipy.linalg.eigvalsh(m.astype(np.float64))
    bound = TOLERANCE[dtype] * np.abs(wanted).max(axis=1)
    assert_within(w, wanted, bound)
    assert_within((v * w[:, None]) @ v.mT, m, bound)
    assert_within(v @ v.mT, np.eye(size), TOLERANCE[dtype])
    assert (np.diff(w) >= 0).all()


@each_type
@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_det_and_inverse_at_any_scale_of_the_rows(run, backend, size, dtype):
    random = np.random.default_rng(size)
    tame = random.normal(size=(2000, size, size)) + 5 * np.eye(size)
    exponents = random.integers(-100, 100, size=(2000, size, 1)) * (8 if dtype == np.float64 else 1)
    exponents[:500] = 0
    m = np.ldexp(tame, exponents).astype(dtype)
    found, tolerance = run(SOURCE, "invert", "det inverse", backend, m=m), 10 * TOLERANCE[dtype]
    wanted = scipy.linalg.inv(tame)
    assert_within(np.ldexp(found["inverse"].astype(np.float64), exponents.mT), wanted, tolerance * np.abs(wanted).max())
    total = exponents.sum(axis=(1, 2))
    in_range = np.abs(total) < np.finfo(dtype).maxexp - 20
    assert np.allclose(np.ldexp(found["det"][in_range], -total[in_range]), scipy.linalg.det(tame[in_range]), tolerance)


def test_a_singular_matrix_has_no_determinant_and_no_finite_inverse(run):
    found = run(
        SOURCE, "invert", "det inverse", m=np.array([[[1, 2, 3], [4, 5, 6], [7, 8, 9]], np.zeros((3, 3))], np.float32)
    )
    assert (found["det"] == 0).all() and not np.isfinite(found["inverse"]).all(axis=(1, 2)).any()


def test_quaternions_turn_as_scipys_do(run):
    random = np.random.default_rng(0)
    turns, v = Rotation.random(200, rng=random), random.normal(size=(200, 3))
    found = run(
        SOURCE, "turn", "twice m", axis=turns.as_rotvec() / turns.magnitude()[:, None], angle=turns.magnitude(), v=v
    )
    assert_within(found["twice"], (turns * turns).apply(v), 1e-13)
    assert_within(found["m"], turns.inv().as_matrix(), 1e-13)


def test_complex_division_does_not_overflow_on_the_way(run):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 500, 2)) * 10.0 ** random.integers(-290, 290, size=(500, 1))
    assert np.allclose(
        run(SOURCE, "divide", "y", a=a, b=b)["y"].view(complex), 2 * a.view(complex) / b.view(complex), 1e-13
    )
