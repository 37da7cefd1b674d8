//! Every operation of every type gives the interpreter's bits, in vectors and in scalars.

use kern::ir::Constant;
use kern::{Array, Scalar};

use crate::{Random, array_of_bits, device, first_difference, kernel, run, tiers};

/// Values at the edges of every type, and some others.
fn samples(ty: Scalar) -> Vec<u64> {
    let powers = [0, 1, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64].map(|bits| 1i128 << bits);
    let whole = powers.iter().flat_map(|&power| [power - 1, power, power + 1, -power, -power - 1]);
    let ties = [0x0101_0001, 0x0100_8000_0000_0001, 0x0100_8000_0000_0000, 2049, 2051, 65519, 65520];
    let fractions = [-0.0, 0.5, -1.5, 2.5, 0.1, 1e-8, 3e-8, 6e-5, 1e-40, -1e-310, 1e300, 1.000_488_281_250_909_5];
    let floats = fractions.into_iter().chain([f64::NAN, f64::INFINITY, f64::NEG_INFINITY]);
    let mut random = Random(ty as u64);
    let mut all: Vec<_> = (whole.chain(ties).map(|value| Constant::from_int(ty, value)))
        .chain(floats.map(|value| Constant::from_float(ty, value)))
        .chain((0..8).map(|_| Constant::from_bits(ty, random.bits())))
        .map(|constant| constant.bits)
        .collect();
    all.sort_unstable();
    all.dedup();
    all
}

/// Compares expressions of `a` and `b` on pairs of samples. `b` is the same along a row if `is_uniform`.
fn compare(from: Scalar, to: Scalar, expressions: &[String], is_uniform: bool) {
    let lines: String = expressions.iter().enumerate().map(|(e, text)| format!("y[{e}, i, j] = {text};\n")).collect();
    let second = if is_uniform { "i" } else { "(i + j) % n" };
    let count = expressions.len();
    let kernel = kernel(&format!(
        "#[allow(unused)] kernel k(x: {from}[n], y: out {to}[{count}, n, n]) threads(n, n) {{
            let (i, j) = tid();
            let (a, b) = (x[j], x[{second}]);
            {lines}
        }}"
    ));
    let mut bits = samples(from);
    // A row has whole gangs and a tail.
    bits.extend(
        bits.repeat(20)
            .into_iter()
            .take(37usize.saturating_sub(bits.len()) + usize::from(bits.len().is_multiple_of(2))),
    );
    let (x, n) = (array_of_bits(from, &bits), bits.len());
    let results = |backend| run(&kernel, &device(backend, 1), &[("x", &x)]).unwrap()["y"].clone();
    let expected: Array = results("sanitize");
    for backend in tiers(!is_uniform && (from, to) == (Scalar::F32, Scalar::F32)) {
        let found = results(backend);
        let Some(at) = first_difference(&expected, &found) else { continue };
        let (text, i, j) = (&expressions[at / n / n], at / n % n, at % n);
        let (a, b) = (x.get(j), x.get(if is_uniform { i } else { (i + j) % n }));
        let (found, expected) = (found.get(at), expected.get(at));
        panic!("on {backend}, `{text}` of the {from}s {a} and {b} in column {j} is {found}, not {expected}");
    }
}

fn check(ty: Scalar, expressions: &str) {
    let expressions: Vec<_> = expressions.split(';').map(|text| text.trim().replace('T', ty.name())).collect();
    compare(ty, ty, &expressions, false);
    compare(ty, ty, &expressions, true);
}

const COMPARISONS: &str = "(a == b) as T; (a != b) as T; (a < b) as T; (a <= b) as T; if a > b { a } else { b + b }";

#[test]
fn integer_operations() {
    for ty in Scalar::ALL.into_iter().filter(|ty| ty.is_int()) {
        let signed = if ty.is_signed() { "-a; abs(a); a / -1; a / -7; a % -4; a / T::MIN;" } else { "" };
        check(
            ty,
            &format!(
                "{signed} a + b; a - b; a * b; a * 8; mul_hi(a, b); a & b; a | b; a ^ b; !a; a << b; a >> b; a << 3; a >> 5;
                 if b != 0 {{ a / b }} else {{ 0 }}; if b != 0 {{ a % b }} else {{ 0 }}; a / 7; a % 10; a / 16; a % 16;
                 a / T::MAX; min(a, b); max(a, b); count_ones(a); leading_zeros(a); trailing_zeros(a); reverse_bits(a);
                 {COMPARISONS}"
            )
            .replace("T::M", &format!("{ty}::M")),
        );
    }
}

#[test]
fn float_operations() {
    for ty in Scalar::ALL.into_iter().filter(|ty| ty.is_float()) {
        check(
            ty,
            &format!(
                "-a; abs(a); a + b; a - b; a * b; a / b; a % b; a * b + a; sqrt(a); floor(a); ceil(a); trunc(a); round(a);
                 round_even(a); min(a, b); max(a, b); min(a, 0.0); max(a, 0.0); min(a, -0.0); max(-0.0, a); max(a, 1.5);
                 min(1.5, a); {COMPARISONS}"
            ),
        );
    }
}

#[test]
fn boolean_operations() {
    check(Scalar::Bool, "!a; a & b; a | b; a ^ b; a == b; a != b; a && !b; if a { b } else { !b }");
}

#[test]
fn conversions() {
    for from in Scalar::ALL {
        for to in Scalar::ALL.into_iter().filter(|&to| to != Scalar::Bool && to != from) {
            let mut expressions = vec![format!("a as {to}")];
            if from != Scalar::Bool && from.bits() == to.bits() && !from.is_float() {
                expressions.push(format!("bitcast::<{to}>(a)"));
            }
            compare(from, to, &expressions, true);
        }
    }
}

#[test]
fn every_half_converts_exactly_and_every_tie_rounds_to_even() {
    for ty in [Scalar::F16, Scalar::BF16] {
        let kernel = kernel(&format!(
            "kernel k(x: {ty}[n], wide: out f32[n], narrow: out {ty}[n, 4]) threads(n) {{
                let i = tid();
                wide[i] = x[i] as f32;
                let middle = bitcast::<u32>(wide[i] / 2.0 + x[min(i + 1, n - 1)] as f32 / 2.0);
                narrow[i, 3] = wide[i] as {ty};
                for k in 0..3 {{ narrow[i, k] = bitcast::<f32>(middle + k as u32 - 1) as {ty}; }}
            }}"
        ));
        let x = array_of_bits(ty, &(0..1 << 16).collect::<Vec<_>>());
        let [expected, found] =
            ["sanitize", "cpu"].map(|backend| run(&kernel, &device(backend, 2), &[("x", &x)]).unwrap());
        assert_eq!(first_difference(&expected["wide"], &found["wide"]), None, "from {ty}");
        assert_eq!(first_difference(&expected["narrow"], &found["narrow"]), None, "to {ty}");
    }
}
