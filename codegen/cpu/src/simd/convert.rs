//! Kern's `as`.

use kern_ir::Scalar::{self, *};
use kern_ir::{BinaryOp, Constant, UnaryOp};

use super::formula::Reg;
use super::machine::wrap;
use super::{Calc, Code, Lane, Lanes};
use crate::vir::Sign::{Signed, Unsigned};
use crate::vir::{Compare, Item, Sign, Type};

impl Code {
    /// Converts in steps that the machine has, of which only one rounds.
    pub fn cast(&mut self, a: &Lanes, to: Scalar) -> Lanes {
        let is_small = |code: &Code| a.each.iter().all(|&lane| code.range(a.ty, lane).fits(I32));
        let step = match (a.ty, to) {
            (from, to) if from == to => return a.clone(),
            (Bool, I32) | (F16 | BF16, F32) | (F32, F16 | BF16) => None,
            (Bool, _) => Some(self.cast(a, I32)),
            (F16 | BF16, _) | (I8 | U8 | I16 | U16, F16 | BF16) => Some(self.cast(a, F32)),
            (I32 | U32, F16 | BF16) => Some(self.cast(a, F64)),
            (I64 | U64, F16 | BF16) => Some(self.long_rounded_to_odd(a)),
            (F64, F16 | BF16) => Some(self.double_rounded_to_odd(a)),
            (I64 | U64, F32 | F64) if is_small(self) => Some(self.cast(a, I32)),
            _ => None,
        };
        match step {
            Some(step) => self.cast(&step, to),
            None => self.apply(Calc::Cast, to, &[a]),
        }
    }

    /// An `f64` that rounds to a half type as the integer does: bits that it may not hold become one sticky bit.
    fn long_rounded_to_odd(&mut self, a: &Lanes) -> Lanes {
        let rest = self.binary_with(BinaryOp::And, a, 0x7ff);
        let carry = self.binary_with(BinaryOp::Add, &rest, 0x7ff);
        let sticky = self.binary(BinaryOp::Or, a, &carry);
        let sticky = self.binary_with(BinaryOp::And, &sticky, !0x7ff);
        let size = self.apply(Calc::Unary(UnaryOp::Abs), a.ty, &[a]);
        let is_exact = self.binary_with(BinaryOp::Below, &size, 1 << 53);
        let exact = self.select(&is_exact, a, &sticky);
        self.cast(&exact, F64)
    }

    /// An `f32` that rounds to a half type as the `f64` does: of the two around it, the one whose last bit is set.
    fn double_rounded_to_odd(&mut self, a: &Lanes) -> Lanes {
        let near = self.cast(a, F32);
        let back = self.cast(&near, F64);
        let [exact, back] = [a, &back].map(|lanes| self.apply(Calc::Unary(UnaryOp::Abs), F64, &[lanes]));
        let [is_above, is_below] = [(&exact, &back), (&back, &exact)].map(|(a, b)| self.binary(BinaryOp::Lt, a, b));
        let is_inexact = self.binary(BinaryOp::Or, &is_above, &is_below);
        let [above, inexact] = [is_above, is_inexact].map(|flag| self.cast(&flag, U32));
        let bits = self.apply(Calc::Bitcast, U32, &[&near]);
        let lower = self.binary(BinaryOp::Sub, &bits, &above);
        let odd = self.binary(BinaryOp::Or, &lower, &inexact);
        self.apply(Calc::Bitcast, F32, &[&odd])
    }

    /// A lane's bits in a word, as a message takes them.
    pub fn word(&mut self, a: &Lanes) -> Lanes {
        match a.constant() {
            Some(Constant { ty, bits }) if ty.is_float() => Lanes::repeat(I64, Lane::Const(bits), a.width()),
            _ if a.ty.is_float() => {
                let bits = self.apply(Calc::Bitcast, a.ty.unsigned(), &[a]);
                self.cast(&bits, I64)
            }
            _ => self.cast(a, I64),
        }
    }
}

/// One of the machine's steps.
pub fn cast<'a, 'c>(from: Scalar, to: Scalar, a: Reg<'a, 'c>) -> Reg<'a, 'c> {
    let (is_vector, item) = (a.ty().is_vector(), Type::of(to).item);
    match (from, to) {
        (Bool, _) if is_vector => a.bits() >> 31,
        (BF16, _) => a << 16,
        (F16, _) => from_f16(a),
        (_, BF16) => to_bf16(a),
        (_, F16) => to_f16(a),
        (F32 | F64, F32 | F64) => a.convert(Signed, item),
        (F32 | F64, _) if a.isa().is_wide() => saturate(to, a),
        (F32 | F64, I32 | I64 | U32 | U64) => a.convert(Sign::of(to), item),
        (F32 | F64, _) => a.convert(Signed, item).at_least(to.range().0 as u64).at_most(to.range().1 as u64),
        (U32, F64) if is_vector => unsigned_to_f64(a),
        (U32 | U64, F32 | F64) => a.convert(Unsigned, item),
        (_, F32 | F64) => a.convert(Signed, item),
        (Bool, _) | (_, I64 | U64) => a.convert(Sign::of(from), item),
        (I64 | U64, _) if !is_vector => wrap(to, a.convert(Signed, item)),
        _ => wrap(to, a.cast(a.ty().with(item))),
    }
}

/// A float as an integer, where the machine's conversion only takes numbers that fit.
fn saturate<'a, 'c>(to: Scalar, a: Reg<'a, 'c>) -> Reg<'a, 'c> {
    let (ty, (least, greatest)) = (a.ty().stored(), to.range());
    let number = |value: i128| Constant::from_int(ty, value);
    // The greatest integer may round up to a power of two, which is then the first float that does not fit.
    let limit = number(greatest);
    let is_exact = limit.as_float() as i128 == greatest;
    let inside =
        a.is_nan().choose(a.like(0), a).at_least(number(least).bits).at_most(limit.bits - u64::from(!is_exact));
    let whole = inside.convert(if matches!(to, U32 | U64) { Unsigned } else { Signed }, Type::of(to).item);
    if is_exact {
        return whole;
    }
    let is_above = a.like(limit.bits).compare(Compare::Le(Signed), a);
    let condition = whole.ty().condition();
    let resize = |code: &mut Code, mask| match code.type_of(mask) == condition {
        true => mask,
        false => code.shuffle(condition, [mask, mask], |i| i),
    };
    is_above.with(resize).choose(whole.like(greatest as u64), whole)
}

/// The lower half of a vector of `u32`s. Beside the exponent of 2^52, their bits are their value.
pub fn unsigned_to_f64<'a, 'c>(a: Reg<'a, 'c>) -> Reg<'a, 'c> {
    (a.convert(Unsigned, Item::I64) | 2f32.powi(52)).floats() - 2f32.powi(52)
}

fn to_bf16<'a, 'c>(a: Reg<'a, 'c>) -> Reg<'a, 'c> {
    let bits = a.bits();
    // A NaN becomes all ones.
    ((bits + ((bits >> 16) & 1) + 0x7fff) | a.is_nan().bits()) >> 16
}

/// No step has a subnormal `f32`, on which some processors are slow.
fn from_f16<'a, 'c>(a: Reg<'a, 'c>) -> Reg<'a, 'c> {
    let size = (a & 0x7fff) << 13;
    // The exponent 31 becomes 255, which the product keeps, while it scales all others back.
    let normal = (size + (224u64 << 23)).floats() * 2f32.powi(-112);
    let subnormal = (size + (113u64 << 23)).floats() - 2f32.powi(-14);
    size.less(1u64 << 23).choose(subnormal, normal).bits() | ((a & 0x8000) << 16)
}

fn to_f16<'a, 'c>(a: Reg<'a, 'c>) -> Reg<'a, 'c> {
    let size = a.bits() & 0x7fff_ffff;
    let bounded = size.at_most(65536f32);
    // Adding a power of two that is 2^13 times as large rounds to the digits of an `f16`, which are then the low bits.
    let exponent = (bounded & 0x7f80_0000).at_least(2f32.powi(-14));
    let power = exponent + (13u64 << 23);
    let digits = (bounded.floats() + power.floats()).bits() - power;
    let half = digits + ((exponent - 2f32.powi(-14)) >> 13);
    half | (a.is_nan().bits() & 0x200) | ((a.bits() ^ size) >> 16)
}
