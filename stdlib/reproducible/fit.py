"""Prints `polynomials.kern`: each function's tail as a polynomial of nearly the least greatest error. Needs mpmath."""

from collections.abc import Callable
from typing import Any

import mpmath as mp

mp.mp.prec = 256
Curve = Callable[[Any], Any]
POINTS, ROUNDS = 120, 12


def fit(curve: Curve, weight: Curve, low: float, high: float, count: int, bits: int) -> list[Any]:
    """Lawson's algorithm. Each coefficient is rounded in turn, and those after it make up for that."""
    xs = [(low + high) / 2 + (high - low) / 2 * mp.cospi((i + mp.mpf(0.5)) / POINTS) for i in range(POINTS)]
    rows = [[weight(x) * x**k for k in range(count)] for x in xs]
    wanted, shares = [weight(x) * curve(x) for x in xs], [mp.mpf(1)] * POINTS

    def solve(first: int) -> Any:
        columns = [[row[k] * share for row, share in zip(rows, shares)] for k in range(first, count)]
        normal = mp.matrix(
            [[mp.fdot(column, (row[k] for row in rows)) for k in range(first, count)] for column in columns]
        )
        return mp.lu_solve(normal, [mp.fdot(column, wanted) for column in columns])

    for _ in range(ROUNDS):
        found = solve(0)
        errors = [abs(mp.fdot(row, found) - value) for row, value in zip(rows, wanted)]
        shares = [share * error / max(errors) for share, error in zip(shares, errors)]
    coefficients = []
    for k in range(count):
        exact = solve(k)[0]
        with mp.workprec(bits):
            coefficients.append(+exact)
        wanted = [value - row[k] * coefficients[k] for row, value in zip(rows, wanted)]
    return coefficients


def odd(function: Curve) -> tuple[Curve, Curve]:
    """`P`, where the function is `x + x^3 P(x^2)`, and the weight of its relative error."""
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z, lambda z: z * mp.sqrt(z) / function(mp.sqrt(z))


def second_order(function: Curve) -> tuple[Curve, Curve]:
    return lambda x: (function(x) - x) / x**2, lambda x: abs(x**2 / function(x))


def atanh_tail(z: Any) -> Any:
    return 2 * (odd(mp.atanh)[0](z) - mp.mpf(1) / 3) / z


# Each has its meaning, its curve and weight, the start of its range, and for each type the end and the coefficients.
TAILS: dict[str, tuple[str, tuple[Curve, Curve], float, list[tuple[float, int]]]] = {
    "expm1": ("`(expm1(x) - x) / x^2`", second_order(mp.expm1), -0.3467, [(0.3467, 5), (0.3467, 11)]),
    "log1p": ("`(log1p(x) - x) / x^2`", second_order(mp.log1p), -0.293, [(0.4143, 8)]),
    "atanh": ("`(2 atanh(s) - 2s - 2s^3 / 3) / s^5` in `s^2`", (atanh_tail, lambda z: z * z), 0, [(0.0295, 3), (0.0295, 8)]),
    "sin": ("`(sin(r) - r) / r^3` in `r^2`", odd(mp.sin), 0, [(0.64, 3), (0.62, 6)]),
    "cos": ("`(cos(r) - 1) / r^2` in `r^2`", (lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, lambda z: z), 0, [(0.64, 4), (0.62, 7)]),
    "tan": ("`(tan(r) - r) / r^3` in `r^2`", odd(mp.tan), 0, [(0.64, 7), (0.62, 14)]),
    "asin": ("`(asin(r) - r) / r^3` in `r^2`", odd(mp.asin), 0, [(0.25, 5), (0.25, 12)]),
    "atan": ("`(atan(r) - r) / r^3` in `r^2`", odd(mp.atan), 0, [(1, 8), (1, 20)]),
    "sinh": ("`(sinh(r) - r) / r^3` in `r^2`", odd(mp.sinh), 0, [(1, 4), (1, 7)]),
    "erf": ("`erf(r) / r - 1` in `r^2`", (lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, lambda z: 1), 0, [(1, 7), (1, 12)]),
    "erfc": ("`log(erfc(1 + x))`", (lambda x: mp.log(mp.erfc(1 + x)), lambda x: mp.erfc(1 + x) + 1e-17), 0, [(3, 7), (5, 18)]),
}  # fmt: skip


def shortest(value: Any, bits: int) -> str:
    with mp.workprec(bits):
        return next(text for digits in range(1, 18) if mp.mpf(text := f"{float(value):.{digits}}") == value)


def main() -> None:
    print("// Printed by `fit.py`, and then formatted. The highest coefficient comes first.\n")
    print(
        "fn horner<T: f32 | f64, const N: i64>(x: T, coefficients: [T; N]) -> T {\n    let mut sum = coefficients[0];"
    )
    print("    #[unroll]\n    for i in 1..N { sum = fma(sum, x, coefficients[i]); }\n    sum\n}")
    for name, (meaning, (curve, weight), low, sizes) in TAILS.items():
        for (high, count), (ty, bits) in zip(sizes, [("f32", 24), ("f64", 53)]):
            numbers = ", ".join(shortest(value, bits) for value in reversed(fit(curve, weight, low, high, count, bits)))
            print(f"\n/// {meaning}, from {low} to {high}.")
            print(f"pub fn {name}_tail(x: {ty}) -> {ty} {{ horner(x, [{numbers}]) }}")


if __name__ == "__main__":
    main()
