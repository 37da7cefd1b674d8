//! The scalar types and their values.

use std::fmt;

use half::{bf16, f16};

/// A scalar type. In memory a `bool` is one byte: 0 is false, anything else true, and true is stored as 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scalar {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
}

use Scalar::*;

impl Scalar {
    pub const ALL: [Scalar; 13] = [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64];

    pub fn name(self) -> &'static str {
        ["bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64"][self as usize]
    }

    pub fn from_name(name: &str) -> Option<Scalar> {
        Self::ALL.into_iter().find(|scalar| scalar.name() == name)
    }

    #[inline]
    pub fn bytes(self) -> u32 {
        match self {
            Bool | I8 | U8 => 1,
            I16 | U16 | F16 | BF16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
        }
    }

    #[inline]
    pub fn bits(self) -> u32 {
        self.bytes() * 8
    }

    #[inline]
    pub fn is_signed(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64)
    }

    #[inline]
    pub fn is_unsigned(self) -> bool {
        matches!(self, U8 | U16 | U32 | U64)
    }

    #[inline]
    pub fn is_int(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, F16 | BF16 | F32 | F64)
    }

    /// Whether this is `f16` or `bf16`, which compute in `f32`.
    #[inline]
    pub fn is_half(self) -> bool {
        matches!(self, F16 | BF16)
    }

    /// The unsigned integer of the same size.
    pub fn unsigned(self) -> Scalar {
        [U8, U16, U32, U64][self.bytes().ilog2() as usize]
    }

    /// The least and greatest value of an integer type or `bool`.
    pub fn range(self) -> (i128, i128) {
        match self {
            Bool => (0, 1),
            _ if self.is_signed() => (-(1 << (self.bits() - 1)), (1 << (self.bits() - 1)) - 1),
            _ => (0, (1 << self.bits()) - 1),
        }
    }

    /// Whether an integer type or `bool` has this value.
    pub fn holds(self, value: i128) -> bool {
        let (least, greatest) = self.range();
        (least..=greatest).contains(&value)
    }

    /// Whether `wider` is another integer type that holds every value of this one.
    pub fn widens_to(self, wider: Scalar) -> bool {
        self != wider && self.is_int() && wider.is_int() && wider.holds(self.range().0) && wider.holds(self.range().1)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A scalar value. Two are equal when their bits are, so -0.0 is not 0.0 and a NaN equals itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Constant {
    pub ty: Scalar,
    /// The value's bits, zero-extended.
    pub bits: u64,
}

impl Constant {
    pub const TRUE: Constant = Constant { ty: Bool, bits: 1 };
    pub const FALSE: Constant = Constant { ty: Bool, bits: 0 };

    /// The value in the low bytes of `bits`.
    #[inline]
    pub fn from_bits(ty: Scalar, bits: u64) -> Constant {
        let bits = bits & (u64::MAX >> (64 - ty.bits()));
        Constant { ty, bits: if ty == Bool { u64::from(bits != 0) } else { bits } }
    }

    pub fn zero(ty: Scalar) -> Constant {
        Constant { ty, bits: 0 }
    }

    /// `value as ty`: integers wrap, and floats round once, to nearest even.
    #[inline]
    pub fn from_int(ty: Scalar, value: i128) -> Constant {
        match ty {
            Bool => Constant::from(value != 0),
            F64 => Constant::from(value as f64),
            F32 => Constant::from(value as f32),
            F16 | BF16 => {
                let near = value as f32;
                Constant::half(ty, round_to_odd(near, value.unsigned_abs().cmp(&(near.abs() as u128))))
            }
            _ => Constant::from_bits(ty, value as u64),
        }
    }

    /// `value as ty`: floats round once, and integers truncate and saturate, with 0 for NaN.
    #[inline]
    pub fn from_float(ty: Scalar, value: f64) -> Constant {
        match ty {
            F64 => Constant::from(value),
            F32 => Constant::from(value as f32),
            F16 | BF16 => {
                let near = value as f32;
                let order = value.abs().partial_cmp(&f64::from(near.abs()));
                Constant::half(ty, order.map_or(near, |order| round_to_odd(near, order)))
            }
            _ => Constant::from_int(ty, (value as i128).clamp(ty.range().0, ty.range().1)),
        }
    }

    fn half(ty: Scalar, value: f32) -> Constant {
        let bits = if ty == F16 { f16::from_f32(value).to_bits() } else { bf16::from_f32(value).to_bits() };
        Constant { ty, bits: bits.into() }
    }

    /// The value of an integer or `bool`.
    #[inline]
    pub fn as_int(self) -> i128 {
        let spare = 64 - self.ty.bits();
        if self.ty.is_signed() { (((self.bits << spare) as i64) >> spare).into() } else { self.bits.into() }
    }

    /// The exact value of a float, or the nearest `f64` to an integer.
    #[inline]
    pub fn as_float(self) -> f64 {
        match self.ty {
            F16 => f16::from_bits(self.bits as u16).to_f64(),
            BF16 => bf16::from_bits(self.bits as u16).to_f64(),
            F32 => f32::from_bits(self.bits as u32).into(),
            F64 => f64::from_bits(self.bits),
            _ => self.as_int() as f64,
        }
    }

    pub fn as_bool(self) -> bool {
        self.bits != 0
    }

    /// Kern's `as`.
    #[inline]
    pub fn cast(self, to: Scalar) -> Constant {
        match self.ty {
            ty if ty == to => self,
            ty if ty.is_float() => Constant::from_float(to, self.as_float()),
            _ => Constant::from_int(to, self.as_int()),
        }
    }
}

/// Of the two `f32` around an exact value, the one whose last bit is set, so that a second rounding to a narrower
/// type is as good as the only one. `exact` compares the exact magnitude with that of `near`.
fn round_to_odd(near: f32, exact: std::cmp::Ordering) -> f32 {
    match exact {
        std::cmp::Ordering::Equal => near,
        std::cmp::Ordering::Greater => f32::from_bits(near.to_bits() | 1),
        std::cmp::Ordering::Less => f32::from_bits((near.to_bits() - 1) | 1),
    }
}

impl From<bool> for Constant {
    fn from(value: bool) -> Constant {
        Constant { ty: Bool, bits: value.into() }
    }
}

impl From<i64> for Constant {
    fn from(value: i64) -> Constant {
        Constant { ty: I64, bits: value as u64 }
    }
}

impl From<f32> for Constant {
    fn from(value: f32) -> Constant {
        Constant { ty: F32, bits: value.to_bits().into() }
    }
}

impl From<f64> for Constant {
    fn from(value: f64) -> Constant {
        Constant { ty: F64, bits: value.to_bits() }
    }
}

/// As `print` shows it: a float as C's `%.9g`, or `%.17g` for an `f64`; with a precision, as `%.*f`.
impl fmt::Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.ty == Bool {
            return write!(f, "{}", self.as_bool());
        }
        if self.ty.is_int() {
            return write!(f, "{}", self.as_int());
        }
        let value = self.as_float();
        match f.precision() {
            _ if value.is_nan() => f.write_str("nan"),
            _ if value.is_infinite() => f.write_str(if value < 0.0 { "-inf" } else { "inf" }),
            Some(places) => write!(f, "{value:.places$}"),
            None => f.write_str(&general(value, if self.ty == F64 { 17 } else { 9 })),
        }
    }
}

/// C's `%.*g` of a finite value.
fn general(value: f64, digits: i32) -> String {
    fn trim(text: &str) -> &str {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
    }
    let scientific = format!("{value:.*e}", digits as usize - 1);
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    let exponent: i32 = exponent.parse().unwrap_or(0);
    if (-4..digits).contains(&exponent) {
        trim(&format!("{value:.*}", (digits - 1 - exponent) as usize)).to_owned()
    } else {
        format!("{}e{exponent:+03}", trim(mantissa))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conversions_to_half_round_once() {
        assert_eq!(Constant::from_int(BF16, 16_842_753).as_float(), 16_908_288.0);
        assert_eq!(Constant::from_float(F16, 1.000_488_281_250_909_5).as_float(), 1.000_976_562_5);
        assert_eq!(Constant::from_float(F16, 1.000_488_281_25).as_float(), 1.0);
        assert_eq!(Constant::from_float(BF16, 1e300).as_float(), f64::INFINITY);
        assert_eq!(Constant::from_float(BF16, -1e-300).bits, 0x8000);
    }

    #[test]
    fn floats_saturate_into_integers() {
        assert_eq!(Constant::from_float(U8, 300.7).as_int(), 255);
        assert_eq!(Constant::from_float(I8, -1e30).as_int(), -128);
        assert_eq!(Constant::from_float(I64, f64::NAN).as_int(), 0);
    }

    #[test]
    fn floats_print_as_c_does() {
        assert_eq!(Constant::from(0.1f32).to_string(), "0.100000001");
        assert_eq!(Constant::from(1e9f32).to_string(), "1e+09");
        assert_eq!(Constant::from(-0.0f64).to_string(), "-0");
        assert_eq!(Constant::from(0.00001f64).to_string(), "1.0000000000000001e-05");
        assert_eq!(format!("{:.3}", Constant::from(2.5f32)), "2.500");
    }
}
