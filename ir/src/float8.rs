//! The 8-bit floats. A kernel holds one as the `u8` of its bits, and only converts it.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Float8 {
    /// It has no infinity, and its one NaN has all bits set but the sign.
    E4M3,
    /// The upper byte of an `f16`.
    E5M2,
}

const NAN: u8 = 0x7f;
const SIGN: u8 = 0x80;

impl Float8 {
    pub const ALL: [Float8; 2] = [Float8::E4M3, Float8::E5M2];

    pub fn name(self) -> &'static str {
        ["f8e4m3", "f8e5m2"][self as usize]
    }

    pub fn from_name(name: &str) -> Option<Float8> {
        Self::ALL.into_iter().find(|format| format.name() == name)
    }

    pub fn fraction_bits(self) -> i32 {
        [3, 2][self as usize]
    }

    /// The exponent of its least normal number.
    fn least_exponent(self) -> i32 {
        [-6, -14][self as usize]
    }

    pub fn max(self) -> f64 {
        [448.0, 57344.0][self as usize]
    }

    /// Rounds to nearest even, and saturates.
    pub fn encode(self, value: f64) -> u8 {
        if value.is_nan() {
            return NAN;
        }
        let magnitude = value.abs().min(self.max());
        let exponent = libm::ilogb(magnitude).max(self.least_exponent());
        let steps = libm::scalbn(magnitude, self.fraction_bits() - exponent).round_ties_even() as i32;
        // A normal number's leading one adds the last 1 to its exponent.
        let bits = (((exponent - self.least_exponent()) << self.fraction_bits()) + steps) as u8;
        if value.is_sign_negative() { bits | SIGN } else { bits }
    }

    pub fn decode(self, bits: u8) -> f64 {
        let code = i32::from(bits & !SIGN);
        let binades = ((code >> self.fraction_bits()) - 1).max(0);
        let steps = code - (binades << self.fraction_bits());
        let magnitude = match libm::scalbn(steps.into(), binades + self.least_exponent() - self.fraction_bits()) {
            finite if finite <= self.max() => finite,
            65536.0 => f64::INFINITY,
            _ => f64::NAN,
        };
        if bits & SIGN == 0 { magnitude } else { -magnitude }
    }
}

impl fmt::Display for Float8 {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
