//! Scalars and their arithmetic, as the manual states it.

use std::fmt;
use std::ops::RangeInclusive;

#[derive(Clone, Copy, PartialEq)]
pub enum Scalar {
    Bool,
    Signed(u32),
    Unsigned(u32),
    F16,
    Bf16,
    F32,
    F64,
    UntypedInt,
    UntypedFloat,
}

use Scalar::*;

impl Scalar {
    pub fn is_float(self) -> bool {
        matches!(self, F16 | Bf16 | F32 | F64 | UntypedFloat)
    }

    /// The bits of a typed integer.
    pub fn width(self) -> Option<u32> {
        if let Signed(bits) | Unsigned(bits) = self { Some(bits) } else { None }
    }

    pub fn range(self) -> RangeInclusive<i128> {
        match self {
            Bool => 0..=1,
            Signed(bits) => -(1 << (bits - 1))..=(1 << (bits - 1)) - 1,
            Unsigned(bits) => 0..=(1 << bits) - 1,
            _ => i128::MIN..=i128::MAX,
        }
    }

    /// Whether an integer of this type converts to `to` by itself.
    pub fn widens_to(self, to: Scalar) -> bool {
        let holds = |end: &i128| to.range().contains(end);
        self.width().is_some() && to.width().is_some() && holds(self.range().start()) && holds(self.range().end())
    }

    fn wrap(self, value: i128) -> i128 {
        let (least, most) = self.range().into_inner();
        if self == UntypedInt { value } else { least + (value.wrapping_sub(least) & (most - least)) }
    }

    /// To nearest, and a tie to even.
    fn round(self, value: f64) -> f64 {
        let (fraction_bits, most_exponent) = match self {
            F16 => (10, 15),
            Bf16 => (7, 127),
            F32 => (23, 127),
            _ => return value,
        };
        let exponent = (value.abs().to_bits() >> 52) as i32 - 1023;
        let ulp = 2f64.powi(exponent.clamp(1 - most_exponent, most_exponent) - fraction_bits);
        let rounded = (value / ulp).round_ties_even() * ulp;
        if rounded.abs() >= 2f64.powi(most_exponent + 1) { rounded * f64::INFINITY } else { rounded }
    }
}

/// A `bool` is an `Int` of 0 or 1.
#[derive(Clone, Copy, PartialEq)]
pub enum Number {
    Int(Scalar, i128),
    Float(Scalar, f64),
}

use Number::*;

impl Number {
    pub fn untyped(value: i128) -> Number {
        Int(UntypedInt, value)
    }

    pub fn ty(self) -> Scalar {
        let (Int(ty, _) | Float(ty, _)) = self;
        ty
    }

    pub fn integer(self) -> i128 {
        match self {
            Int(_, value) => value,
            Float(_, value) => value as i128,
        }
    }

    pub fn real(self) -> f64 {
        match self {
            Int(_, value) => value as f64,
            Float(_, value) => value,
        }
    }

    /// Whether a literal of this value may take that type.
    pub fn fits(self, ty: Scalar) -> bool {
        if ty.is_float() { self.cast(ty).real().is_finite() } else { ty.range().contains(&self.integer()) }
    }

    pub fn cast(self, to: Scalar) -> Number {
        match self {
            Int(_, value) if matches!(to, F16 | Bf16 | F32) => {
                // Lost bits leave a mark in the last place, so that the way through `f64` does not round twice.
                let lost = (128 - value.unsigned_abs().leading_zeros()).saturating_sub(53);
                let kept = (value >> lost | i128::from(value.trailing_zeros() < lost)) << lost;
                Float(to, to.round(kept as f64))
            }
            _ if to.is_float() => Float(to, to.round(self.real())),
            Int(_, value) => Int(to, to.wrap(value)),
            Float(..) => Int(to, self.integer().clamp(*to.range().start(), *to.range().end())),
        }
    }

    pub fn unary(self, op: &str) -> Number {
        match self {
            Float(ty, value) => Float(ty, -value),
            Int(ty, value) => Int(ty, ty.wrap(if op == "-" { -value } else { !value })),
        }
    }

    pub fn binary(self, op: &str, other: Number) -> Number {
        let order = match (self, other) {
            (Int(_, a), Int(_, b)) => Some(a.cmp(&b)),
            _ => self.real().partial_cmp(&other.real()),
        };
        let holds = |test: fn(std::cmp::Ordering) -> bool| Int(Bool, order.is_some_and(test).into());
        match (op, self) {
            ("<", _) => holds(|order| order.is_lt()),
            ("<=", _) => holds(|order| order.is_le()),
            (">", _) => holds(|order| order.is_gt()),
            (">=", _) => holds(|order| order.is_ge()),
            (_, Int(ty, a)) => Int(ty, ty.wrap(integer_operation(op, a, other.integer(), ty.width().unwrap_or(128)))),
            // An `f64` has digits enough that its result, rounded again, is the correctly rounded one of an `f32`.
            (_, Float(ty @ (F16 | Bf16 | F32), a)) => {
                Float(ty, ty.round(F32.round(float_operation(op, a, other.real()))))
            }
            (_, Float(ty, a)) => Float(ty, float_operation(op, a, other.real())),
        }
    }

    /// `self * factor + addend`, rounded once, for `f32` and `f64`.
    pub fn fma(self, factor: Number, addend: Number) -> Number {
        let [a, b, c] = [self, factor, addend].map(Number::real);
        Float(self.ty(), if self.ty() == F32 { (a as f32).mul_add(b as f32, c as f32).into() } else { a.mul_add(b, c) })
    }
}

fn integer_operation(op: &str, a: i128, b: i128, width: u32) -> i128 {
    match op {
        "+" => a + b,
        "-" => a - b,
        "*" => a.wrapping_mul(b),
        "/" => a / b,
        "%" => a % b,
        "min" => a.min(b),
        "max" => a.max(b),
        "&" => a & b,
        "|" => a | b,
        "^" => a ^ b,
        "<<" => a << b.rem_euclid(width.into()),
        ">>" => a >> b.rem_euclid(width.into()),
        _ => unreachable!("`{op}` on integers"),
    }
}

fn float_operation(op: &str, a: f64, b: f64) -> f64 {
    match op {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => a / b,
        "%" => a % b,
        "min" | "max" if a.is_nan() => b,
        "min" | "max" if b.is_nan() => a,
        "min" => std::cmp::min_by(a, b, f64::total_cmp),
        "max" => std::cmp::max_by(a, b, f64::total_cmp),
        _ => unreachable!("`{op}` on floats"),
    }
}

/// A type's name, which is also the suffix of its literals.
impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Bool => f.write_str("bool"),
            Signed(bits) => write!(f, "i{bits}"),
            Unsigned(bits) => write!(f, "u{bits}"),
            F16 => f.write_str("f16"),
            Bf16 => f.write_str("bf16"),
            F32 => f.write_str("f32"),
            F64 => f.write_str("f64"),
            UntypedInt | UntypedFloat => Ok(()),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Int(Bool, value) => write!(f, "{}", *value != 0),
            Int(ty, value) => write!(f, "{value}{ty}"),
            Float(ty, value) => write!(f, "{value:?}{ty}"),
        }
    }
}
