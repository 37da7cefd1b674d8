//! The common `f32` transcendentals as polynomials. The coefficients minimise the greatest relative error.

use std::f32::consts::{FRAC_1_PI, LN_2, LOG2_E, LOG10_2, LOG10_E, PI};

use kern_ir::{MathFn, UnaryOp};

use super::formula::Reg;
use crate::vir::{Binary, Compare, Isa, Item, Sign};

/// Beyond this, the polynomials of `sin` and `cos` lack digits of pi.
pub const LARGEST_ANGLE: f32 = 65536.0;

/// Adding this rounds a small number to a whole one, which is then the sum's low bits.
const ROUNDER: f32 = 12_582_912.0;
const SIGN: u64 = 0x8000_0000;
/// What `LN_2` and `PI` lack.
const LN_2_REST: f32 = -1.904_654_2e-9;
const PI_REST: [f32; 2] = [-8.742_278e-8, -3.430_249e-15];

/// `exp(r)` for `|r| <= ln(2) / 2`.
const EXP: [f32; 6] = [0.008_290_229, 0.041_898_39, 0.166_676_4, 0.499_991_45, 0.999_999_7, 1.0];
/// `exp2(r)` for `|r| <= 1 / 2`.
const EXP2: [f32; 7] = [0.000_153_533_62, 0.001_339_887_5, 0.009_618_437, 0.055_503_324, 0.240_226_48, LN_2, 1.0];
/// `(expm1(r) - r) / r^2` for `|r| <= ln(2) / 2`.
const EXPM1: [f32; 5] = [0.001_388_251, 0.008_366_58, 0.041_667_2, 0.166_665_43, 0.499_999_97];
/// `(log1p(r) - r) / r^2` for `|r| <= 1 / 3`.
const LOG: [f32; 8] =
    [0.140_263_51, -0.153_885_41, 0.139_958_08, -0.164_159_61, 0.200_111_69, -0.250_078_2, 0.333_331_97, -0.499_999_37];
/// `(sin(r) - r) / r^3` in `r^2`, for `|r| <= 1.6`.
const SIN: [f32; 4] = [2.600_170_8e-6, -0.000_198_071_59, 0.008_333_035, -0.166_666_58];
/// `erf(x) / x - 1` in `x^2`, for `|x| <= 1`.
const ERF: [f32; 7] =
    [7.853_861e-5, -0.000_801_019_37, 0.005_188_327_7, -0.026_853_813, 0.112_835_854, -0.376_126_26, 0.128_379_17];
/// `log2(erfc(1 + t))` for `0 <= t <= 3`.
const ERFC: [f32; 7] =
    [0.000_217_384_72, -0.002_446_009, 0.014_023_961_5, -0.059_736_844, -1.216_393_8, -3.807_222, -2.668_416_7];

/// Whether [`polynomial`] has this function of an `f32`.
pub fn has_polynomial(function: MathFn) -> bool {
    use MathFn::*;
    matches!(function, Exp | Exp2 | Log | Log2 | Log10 | Tanh | Erf | Sin | Cos)
}

pub fn polynomial<'a, 'c>(function: MathFn, x: Reg<'a, 'c>) -> Reg<'a, 'c> {
    match function {
        MathFn::Exp => {
            let (shifted, rest) = split_by_ln2(x.at_least(-104.0).at_most(89.0), ROUNDER + 254.0);
            scale(rest.polynomial(&EXP), shifted)
        }
        MathFn::Exp2 => {
            let x = x.at_least(-151.0).at_most(129.0);
            let shifted = x + (ROUNDER + 254.0);
            scale((x - (shifted - (ROUNDER + 254.0))).polynomial(&EXP2), shifted)
        }
        MathFn::Log => logarithm(x, |exponent, rest| exponent.fma(LN_2, rest)),
        MathFn::Log2 => logarithm(x, |exponent, rest| rest.fma(LOG2_E, exponent)),
        MathFn::Log10 => logarithm(x, |exponent, rest| exponent.fma(LOG10_2, rest * LOG10_E)),
        MathFn::Tanh => odd(x, tanh),
        MathFn::Erf => odd(x, erf),
        MathFn::Sin => odd(x, |x| {
            let shifted = x.fma(FRAC_1_PI, ROUNDER);
            sine(x, shifted - ROUNDER, shifted)
        }),
        MathFn::Cos => {
            let x = x.unary(UnaryOp::Abs);
            let shifted = x.fma(FRAC_1_PI, 0.5) + ROUNDER;
            sine(x, (shifted - ROUNDER) - 0.5, shifted)
        }
        _ => unreachable!("`{}` has no polynomial", function.name()),
    }
}

/// An odd function, from its half for numbers that are not negative.
fn odd<'a, 'c>(x: Reg<'a, 'c>, half: impl FnOnce(Reg<'a, 'c>) -> Reg<'a, 'c>) -> Reg<'a, 'c> {
    let sign = x.bits() & SIGN;
    (half((x.bits() ^ sign).floats()).bits() ^ sign).floats()
}

/// `n + rounder` and `r`, where `x = n * ln(2) + r` and `n` is whole.
fn split_by_ln2<'a, 'c>(x: Reg<'a, 'c>, rounder: f32) -> (Reg<'a, 'c>, Reg<'a, 'c>) {
    let shifted = x.fma(LOG2_E, rounder);
    let whole = shifted - rounder;
    (shifted, whole.fma(-LN_2_REST, whole.fma(-LN_2, x)))
}

/// `x * 2^n`, where the low bits of `shifted` are `n + 254`. Two factors reach the subnormals and infinity.
fn scale<'a, 'c>(x: Reg<'a, 'c>, shifted: Reg<'a, 'c>) -> Reg<'a, 'c> {
    if x.isa() == Isa::Avx512 {
        return x.binary(Binary::Scale, shifted - (ROUNDER + 254.0));
    }
    let first = (shifted.bits() >> 1) << 23;
    x * first.floats() * ((shifted.bits() << 23) - first).floats()
}

fn tanh<'a, 'c>(x: Reg<'a, 'c>) -> Reg<'a, 'c> {
    let (shifted, rest) = split_by_ln2((x + x).at_most(20.0), ROUNDER + 127.0);
    let power = (shifted.bits() << 23).floats();
    let expm1 = (rest * rest).fma(rest.polynomial(&EXPM1), rest).fma(power, power - 1.0);
    expm1 / (expm1 + 2.0)
}

fn erf<'a, 'c>(x: Reg<'a, 'c>) -> Reg<'a, 'c> {
    let near = x.fma((x * x).polynomial(&ERF), x);
    let log = (x.at_most(4.0) - 1.0).polynomial(&ERFC);
    let shifted = log + (ROUNDER + 127.0);
    let fraction = (log - (shifted - (ROUNDER + 127.0))).polynomial(&EXP2);
    let far = fraction.unary(UnaryOp::Neg).fma((shifted.bits() << 23).floats(), 1.0);
    x.less(1.0).choose(near, far)
}

/// `sin(x - turns * pi)`, negated if the lowest bit of `parity` is set.
fn sine<'a, 'c>(x: Reg<'a, 'c>, turns: Reg<'a, 'c>, parity: Reg<'a, 'c>) -> Reg<'a, 'c> {
    let rest = [PI, PI_REST[0], PI_REST[1]].into_iter().fold(x, |rest, part| turns.fma(-part, rest));
    let square = rest * rest;
    ((square * square.polynomial(&SIN)).fma(rest, rest).bits() ^ (parity.bits() << 31)).floats()
}

/// `join` gets `n` and `log(m)`, where `x = m * 2^n` and `m` is between 2/3 and 4/3.
fn logarithm<'a, 'c>(x: Reg<'a, 'c>, join: impl FnOnce(Reg<'a, 'c>, Reg<'a, 'c>) -> Reg<'a, 'c>) -> Reg<'a, 'c> {
    // A subnormal's bits, read as an integer, are the number times 2^149.
    let rescaled = x.bits().convert(Sign::Signed, Item::F32).bits() - (149u64 << 23);
    let bits = x.less(f32::MIN_POSITIVE).choose(rescaled, x.bits()) - 2f32 / 3.0;
    let exponent = bits.shift_signed(23).convert(Sign::Signed, Item::F32);
    let rest = ((bits & 0x007f_ffff) + 2f32 / 3.0).floats() - 1.0;
    let finite = join(exponent, (rest * rest).fma(rest.polynomial(&LOG), rest));
    let edge = x.compare(Compare::Eq, 0.0).choose(x.like(f32::NEG_INFINITY), (x.bits() | x.less(0.0).bits()).floats());
    (x.like(0.0).less(x) & x.less(f32::INFINITY)).choose(finite, edge)
}
