//! The arithmetic of `@` on tiles. For floats of 16 and 8 bits it is that of Hopper's tensor cores, which add a group
//! of exact products to the running sum in one step:
//!
//! 1. A term's exponent is the sum of its factors' stored exponents. `E` is the greatest among the terms that are not
//!    zero, the running sum too, and at least -133.
//! 2. Each term is cut, towards zero, to a multiple of `2^(E - F)`. `F` is 25, or 13 for 8-bit floats.
//! 3. The terms add exactly, and the sum is cut to `min(F, 23)` bits of fraction. A zero is +0.
//!
//! So `1 + 1 * -2^-25` gives the float below 1, where `fma` gives 1. In `f64` none of these operations rounds.

use crate::{BinaryOp, Builder, Constant, Float8, Loc, Op, Scalar, Stmt, UnaryOp, Value};

/// The types of a product's operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Factors {
    /// What holds both: `u8` for 8-bit floats.
    pub scalar: Scalar,
    pub formats: [Option<Float8>; 2],
}

const LEAST_EXPONENT: i64 = -133;
const LEAST_NORMAL: i64 = -126;
/// What a zero has, so that no term with one counts.
const NO_EXPONENT: i64 = -1000;

impl Factors {
    /// How many products one instruction of the tensor cores adds, if they take these.
    pub fn group(self) -> Option<u32> {
        (self.scalar.bits() <= 16).then(|| 32 / self.scalar.bytes())
    }

    /// `F`.
    pub fn kept_bits(self) -> i64 {
        if self.formats[0].is_some() { 13 } else { 25 }
    }

    /// The exponent of one side's least normal number, which its subnormals have too.
    pub fn least_exponent(self, side: usize) -> i64 {
        match self.formats[side] {
            Some(format) if format.fraction_bits() == 3 => -6,
            _ if self.scalar == Scalar::BF16 => LEAST_NORMAL,
            _ => -14,
        }
    }
}

/// One item of a product: `start` plus the products of `len` pairs, which `pair` reads for an `i64` from 0.
pub fn dot(
    b: &mut Builder,
    factors: Factors,
    len: u32,
    start: Value,
    loc: Loc,
    pair: impl Fn(&mut Builder, Value) -> [Value; 2],
) -> Value {
    let (ty, [zero, len, one]) = (b.type_of(start), [0, len.into(), 1].map(|number: i64| b.constant(number)));
    let Some(group) = factors.group().filter(|_| ty.is_float()) else {
        return fold(b, [zero, len, one], start, loc, |b, sum, k| {
            let [x, y] = pair(b, k).map(|factor| b.cast(factor, ty));
            if ty.is_float() {
                return b.define(ty, Op::Fma(x, y, sum));
            }
            let product = b.binary(BinaryOp::Mul, x, y);
            b.binary(BinaryOp::Add, sum, product)
        });
    };
    let group = b.constant(i64::from(group));
    fold(b, [zero, len, group], start, loc, |b, sum, first| {
        let end = b.binary(BinaryOp::Add, first, group);
        let range = [first, b.binary(BinaryOp::Min, end, len), one];
        step(b, factors, range, sum, loc, |b, k| {
            let raw = pair(b, k);
            [0, 1].map(|side| widen(b, raw[side], factors.formats[side], Scalar::F64))
        })
    })
}

/// A loop that carries one value.
fn fold(
    b: &mut Builder,
    range: [Value; 3],
    first: Value,
    loc: Loc,
    next: impl FnOnce(&mut Builder, Value, Value) -> Value,
) -> Value {
    let (carried, counter) = (b.kernel.new_var(b.type_of(first)), b.kernel.new_value(Scalar::I64));
    b.push(Stmt::Set(carried, first));
    b.open();
    let old = b.get(carried);
    let new = next(b, old, counter);
    b.push(Stmt::Set(carried, new));
    b.close_for(counter, range, loc);
    b.get(carried)
}

fn step(
    b: &mut Builder,
    factors: Factors,
    range: [Value; 3],
    sum: Value,
    loc: Loc,
    pair: impl Fn(&mut Builder, Value) -> [Value; 2],
) -> Value {
    let (sum, kept) = (b.cast(sum, Scalar::F64), factors.kept_bits());
    let own = exponent(b, sum, LEAST_NORMAL);
    let least = b.with(BinaryOp::Max, own, LEAST_EXPONENT);
    let top = fold(b, range, least, loc, |b, top, k| {
        let pair = pair(b, k);
        let [x, y] = [0, 1].map(|side| exponent(b, pair[side], factors.least_exponent(side)));
        let term = b.binary(BinaryOp::Add, x, y);
        b.binary(BinaryOp::Max, top, term)
    });
    let unit = b.plus(top, -kept);
    let first = cut(b, sum, unit);
    let total = fold(b, range, first, loc, |b, total, k| {
        let [x, y] = pair(b, k);
        let product = b.binary(BinaryOp::Mul, x, y);
        let term = cut(b, product, unit);
        b.binary(BinaryOp::Add, total, term)
    });
    let top = exponent(b, total, LEAST_NORMAL);
    let unit = b.plus(top, -kept.min(23));
    let (total, zero) = (cut(b, total, unit), b.constant(Constant::zero(Scalar::F64)));
    let total = b.binary(BinaryOp::Add, total, zero);
    let (is_number, nan) =
        (b.binary(BinaryOp::Eq, total, total), b.constant(Constant::from_bits(Scalar::F32, 0x7fff_ffff)));
    let total = b.cast(total, Scalar::F32);
    b.select(is_number, total, nan)
}

/// An operand as an `f32` or `f64`. An 8-bit float is the upper part of an `f16`, once its exponent has five bits.
pub fn widen(b: &mut Builder, raw: Value, format: Option<Float8>, to: Scalar) -> Value {
    let Some(format) = format else { return b.cast(raw, to) };
    let bits = b.cast(raw, Scalar::U16);
    let as_half = |b: &mut Builder, bits| {
        let half = b.define(Scalar::F16, Op::Bitcast(bits));
        b.cast(half, to)
    };
    if format.fraction_bits() == 2 {
        let bits = b.with(BinaryOp::Shl, bits, 8);
        return as_half(b, bits);
    }
    let (size, sign) = (b.with(BinaryOp::And, bits, 0x7f), b.with(BinaryOp::And, bits, 0x80));
    let (is_nan, nan) = (b.with(BinaryOp::Eq, size, 0x7f), b.int(Scalar::U16, 0x7fff));
    let (size, sign) = (b.with(BinaryOp::Shl, size, 7), b.with(BinaryOp::Shl, sign, 8));
    let bits = b.binary(BinaryOp::Or, size, sign);
    let bits = b.select(is_nan, nan, bits);
    let (scaled, factor) = (as_half(b, bits), b.constant(Constant::from_float(to, 256.0)));
    b.binary(BinaryOp::Mul, scaled, factor)
}

/// It is at most 128, also for an infinity, so that every power of two that follows from it is a normal `f64`.
fn exponent(b: &mut Builder, x: Value, least: i64) -> Value {
    let bits = b.define(Scalar::I64, Op::Bitcast(x));
    let field = b.with(BinaryOp::Shr, bits, 52);
    let field = b.with(BinaryOp::And, field, 0x7ff);
    let exponent = b.plus(field, -1023);
    let exponent = b.with(BinaryOp::Max, exponent, least);
    let exponent = b.with(BinaryOp::Min, exponent, 128);
    let (is_zero, none) = (b.with(BinaryOp::Eq, field, 0), b.constant(NO_EXPONENT));
    b.select(is_zero, none, exponent)
}

/// Rounds towards zero, to a multiple of `2^unit`.
fn cut(b: &mut Builder, x: Value, unit: Value) -> Value {
    let unit = b.with(BinaryOp::Max, unit, NO_EXPONENT);
    let [down, up] = [b.unary(UnaryOp::Neg, unit), unit].map(|exponent| {
        let field = b.plus(exponent, 1023);
        let bits = b.with(BinaryOp::Shl, field, 52);
        b.define(Scalar::F64, Op::Bitcast(bits))
    });
    let units = b.binary(BinaryOp::Mul, x, down);
    let units = b.unary(UnaryOp::Trunc, units);
    b.binary(BinaryOp::Mul, units, up)
}
