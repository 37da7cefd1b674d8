//! What each scalar operation means. The constant evaluator, the folder and the interpreter all call this.

use crate::{AtomicOp, BinaryOp, Constant, MathFn, Scalar, UnaryOp};

pub fn unary(op: UnaryOp, a: Constant) -> Constant {
    let (ty, width) = (a.ty, a.ty.bits());
    let bits = |bits: u64| Constant::from_bits(ty, bits);
    let float = |f: fn(f64) -> f64| Constant::from_float(ty, f(a.as_float()));
    let sign = 1 << (width - 1);
    match op {
        UnaryOp::Neg if ty.is_float() => bits(a.bits ^ sign),
        UnaryOp::Neg => bits(a.bits.wrapping_neg()),
        UnaryOp::Not if ty == Scalar::Bool => Constant::from(!a.as_bool()),
        UnaryOp::Not => bits(!a.bits),
        UnaryOp::Abs if ty.is_float() => bits(a.bits & !sign),
        UnaryOp::Abs => Constant::from_int(ty, a.as_int().abs()),
        // An `f64` has more than twice the digits of an `f32`, so rounding its root again is exact.
        UnaryOp::Sqrt => float(f64::sqrt),
        UnaryOp::Floor => float(f64::floor),
        UnaryOp::Ceil => float(f64::ceil),
        UnaryOp::Trunc => float(f64::trunc),
        UnaryOp::RoundEven => float(f64::round_ties_even),
        UnaryOp::CountOnes => bits(a.bits.count_ones().into()),
        UnaryOp::LeadingZeros => bits((a.bits.leading_zeros() - (64 - width)).into()),
        UnaryOp::TrailingZeros => bits(a.bits.trailing_zeros().min(width).into()),
        UnaryOp::ReverseBits => bits(a.bits.reverse_bits() >> (64 - width)),
    }
}

/// An integer division by zero gives 0 here; a kernel checks its divisor first.
// Inlined, so that the interpreter gets plain machine arithmetic where it fixes the operator and the type.
#[inline(always)]
pub fn binary(op: BinaryOp, a: Constant, b: Constant) -> Constant {
    if a.ty.is_float() { float_binary(op, a, b) } else { int_binary(op, a, b) }
}

#[inline(always)]
fn int_binary(op: BinaryOp, a: Constant, b: Constant) -> Constant {
    let (x, y, width) = (a.as_int(), b.as_int(), a.ty.bits());
    let count = b.bits % u64::from(width);
    let value = match op {
        BinaryOp::Add => x + y,
        BinaryOp::Sub => x - y,
        BinaryOp::Mul => x.wrapping_mul(y),
        BinaryOp::MulHi => x.wrapping_mul(y) >> width,
        BinaryOp::Div => x.checked_div(y).unwrap_or(0),
        BinaryOp::Rem => x.checked_rem(y).unwrap_or(0),
        BinaryOp::And => x & y,
        BinaryOp::Or => x | y,
        BinaryOp::Xor => x ^ y,
        BinaryOp::Shl => x << count,
        BinaryOp::Shr => x >> count,
        BinaryOp::Min => x.min(y),
        BinaryOp::Max => x.max(y),
        BinaryOp::Eq => return (x == y).into(),
        BinaryOp::Ne => return (x != y).into(),
        BinaryOp::Lt => return (x < y).into(),
        BinaryOp::Le => return (x <= y).into(),
        BinaryOp::Below => return (a.bits < b.bits).into(),
    };
    Constant::from_int(a.ty, value)
}

#[inline(always)]
fn float_binary(op: BinaryOp, a: Constant, b: Constant) -> Constant {
    let (x, y) = (a.as_float(), b.as_float());
    let value = match op {
        BinaryOp::Add => x + y,
        BinaryOp::Sub => x - y,
        BinaryOp::Mul => x * y,
        BinaryOp::Div => x / y,
        BinaryOp::Rem => libm::fmod(x, y),
        BinaryOp::Min | BinaryOp::Max if x.is_nan() => y,
        BinaryOp::Min | BinaryOp::Max if y.is_nan() => x,
        BinaryOp::Min => std::cmp::min_by(x, y, f64::total_cmp),
        BinaryOp::Max => std::cmp::max_by(x, y, f64::total_cmp),
        BinaryOp::Eq => return (x == y).into(),
        BinaryOp::Ne => return (x != y).into(),
        BinaryOp::Lt => return (x < y).into(),
        BinaryOp::Le => return (x <= y).into(),
        // The verifier refuses these on floats.
        BinaryOp::MulHi
        | BinaryOp::And
        | BinaryOp::Or
        | BinaryOp::Xor
        | BinaryOp::Shl
        | BinaryOp::Shr
        | BinaryOp::Below => f64::NAN,
    };
    rounded(a.ty, value)
}

/// Rounds a result to `ty`. The half types compute in `f32`, so they round to that first.
#[inline(always)]
fn rounded(ty: Scalar, value: f64) -> Constant {
    Constant::from_float(ty, if ty.is_half() { f64::from(value as f32) } else { value })
}

/// The exact quotient, rounded up. `None` for a zero divisor.
pub fn div_ceil(a: i128, b: i128) -> Option<i128> {
    let quotient = a.checked_div(b)?;
    Some(quotient + i128::from(quotient * b != a && (a < 0) == (b < 0)))
}

#[inline]
pub fn fma(a: Constant, b: Constant, c: Constant) -> Constant {
    let [x, y, z] = [a, b, c].map(Constant::as_float);
    match a.ty {
        Scalar::F64 => libm::fma(x, y, z).into(),
        ty => rounded(ty, libm::fmaf(x as f32, y as f32, z as f32).into()),
    }
}

/// A transcendental function, from the `libm` crate so that every host agrees. `b` is unused by those of one argument.
pub fn math(function: MathFn, a: Constant, b: Constant) -> Constant {
    let (x, y) = (a.as_float(), b.as_float());
    let value = match function {
        MathFn::Rsqrt | MathFn::FastRsqrt => 1.0 / x.sqrt(),
        MathFn::Exp | MathFn::FastExp => libm::exp(x),
        MathFn::Exp2 | MathFn::FastExp2 => libm::exp2(x),
        MathFn::Expm1 => libm::expm1(x),
        MathFn::Log | MathFn::FastLog => libm::log(x),
        MathFn::Log2 | MathFn::FastLog2 => libm::log2(x),
        MathFn::Log10 => libm::log10(x),
        MathFn::Log1p => libm::log1p(x),
        MathFn::Pow => libm::pow(x, y),
        MathFn::Sin | MathFn::FastSin => libm::sin(x),
        MathFn::Cos | MathFn::FastCos => libm::cos(x),
        MathFn::Tan => libm::tan(x),
        MathFn::Asin => libm::asin(x),
        MathFn::Acos => libm::acos(x),
        MathFn::Atan => libm::atan(x),
        MathFn::Atan2 => libm::atan2(x, y),
        MathFn::Sinh => libm::sinh(x),
        MathFn::Cosh => libm::cosh(x),
        MathFn::Tanh | MathFn::FastTanh => libm::tanh(x),
        MathFn::Erf => libm::erf(x),
        MathFn::Hypot => libm::hypot(x, y),
        MathFn::FastDiv => x / y,
    };
    rounded(a.ty, value)
}

/// What an atomic leaves in memory that held `old`. `operands` are those of [`crate::Op::Atomic`].
pub fn atomic(op: AtomicOp, old: Constant, operands: &[Constant]) -> Constant {
    match (op, combining(op)) {
        (_, Some(op)) => binary(op, old, operands[0]),
        (AtomicOp::CompareExchange, _) if old == operands[0] => operands[1],
        (AtomicOp::Load | AtomicOp::CompareExchange, _) => old,
        _ => operands[0],
    }
}

/// The operator by which an atomic combines the old value with its operand, if it does.
pub fn combining(op: AtomicOp) -> Option<BinaryOp> {
    Some(match op {
        AtomicOp::Add => BinaryOp::Add,
        AtomicOp::Min => BinaryOp::Min,
        AtomicOp::Max => BinaryOp::Max,
        AtomicOp::And => BinaryOp::And,
        AtomicOp::Or => BinaryOp::Or,
        AtomicOp::Xor => BinaryOp::Xor,
        AtomicOp::Load | AtomicOp::Store | AtomicOp::Exchange | AtomicOp::CompareExchange => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_wrap_in_their_own_width() {
        let int = Constant::from_int;
        let least = int(Scalar::I32, i32::MIN.into());
        assert_eq!(binary(BinaryOp::Div, least, int(Scalar::I32, -1)), least);
        assert_eq!(binary(BinaryOp::Shl, int(Scalar::U8, 129), int(Scalar::U8, 9)), int(Scalar::U8, 2));
        let top = int(Scalar::U64, u64::MAX.into());
        assert_eq!(binary(BinaryOp::MulHi, top, top).bits, u64::MAX - 1);
        assert_eq!(unary(UnaryOp::LeadingZeros, int(Scalar::I16, 1)).as_int(), 15);
    }

    #[test]
    fn min_ignores_nan_and_orders_zeros() {
        assert_eq!(binary(BinaryOp::Min, f32::NAN.into(), 2f32.into()), 2f32.into());
        assert_eq!(binary(BinaryOp::Min, 0f32.into(), (-0f32).into()), (-0f32).into());
        assert_eq!(binary(BinaryOp::Max, (-0f32).into(), 0f32.into()), 0f32.into());
    }
}
