//! Arrays that are made on the spot: `zeros:4x4`, `ones:8`, `range:10` and `random:1024`.

use kern_ir::{Constant, Scalar};

use super::literal::{Literal, MAX_RANK, excerpt};
use crate::{Array, Error, Result};

#[derive(Clone, Copy, Debug)]
pub(super) enum Generator {
    Zeros,
    Ones,
    Range,
    Random { seed: u64 },
}

impl Generator {
    pub(super) const NAMES: [&str; 4] = ["zeros", "ones", "range", "random"];

    pub(super) fn named(name: &str, seed: u64) -> Option<Generator> {
        let all = [Generator::Zeros, Generator::Ones, Generator::Range, Generator::Random { seed }];
        Some(all[Self::NAMES.iter().position(|&known| known == name)?])
    }

    pub(super) fn to_array(self, ty: Scalar, shape: &[u64]) -> Result<Array> {
        match self {
            Generator::Zeros => Array::zeros(ty, shape),
            Generator::Ones => {
                let one = Constant::from_int(ty, 1);
                Array::generate(ty, shape, |_| Ok(one))
            }
            Generator::Range => {
                let last = crate::array::len_of(shape).unwrap_or(0).saturating_sub(1);
                Literal::Large(last)
                    .typed(ty, true)
                    .map_err(|error| Error::usage(format!("at the range's end, {error}")))?;
                Array::generate(ty, shape, |index| Ok(Constant::from_int(ty, index as i128)))
            }
            Generator::Random { seed } => random(ty, shape, seed),
        }
    }
}

fn random(ty: Scalar, shape: &[u64], seed: u64) -> Result<Array> {
    let start = mix(seed);
    let bits = |index: usize| mix(start.wrapping_add((index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    // Keeping only the digits that the type holds makes every value exact, so none rounds up to 1.
    let fraction = |bits: u64, digits: u32| (bits >> (64 - digits)) as i64 as f64 / (1u64 << digits) as f64;
    match ty {
        Scalar::Bool => Array::generate(ty, shape, |index| Ok((bits(index) >> 63 == 1).into())),
        Scalar::F64 => Array::generate(ty, shape, |index| Ok(fraction(bits(index), 53).into())),
        Scalar::F32 => Array::generate(ty, shape, |index| Ok((fraction(bits(index), 24) as f32).into())),
        Scalar::F16 | Scalar::BF16 => {
            // Rounding is slow, and a half has few values.
            let digits = if ty == Scalar::F16 { 11 } else { 8 };
            let value = |top: u64| Constant::from_float(ty, fraction(top << (64 - digits), digits));
            let values: Vec<_> = (0..1 << digits).map(value).collect();
            Array::generate(ty, shape, |index| Ok(values[(bits(index) >> (64 - digits)) as usize]))
        }
        _ => Array::generate(ty, shape, |index| Ok(Constant::from_bits(ty, bits(index)))),
    }
}

/// SplitMix64's output function. It is spelt out so that a seed gives the same array in every release.
pub(super) fn mix(state: u64) -> u64 {
    let z = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// Parses `4096x4096`.
pub(super) fn parse_shape(text: &str) -> Result<Vec<u64>> {
    let shape: Result<Vec<u64>, _> = text.split(['x', 'X', '×']).map(|len| len.replace('_', "").parse()).collect();
    match shape {
        Ok(shape) if shape.len() <= MAX_RANK => Ok(shape),
        Ok(_) => Err(Error::usage(format!("the shape is past the limit of {MAX_RANK} dimensions"))),
        Err(_) => Err(Error::usage(format!("`{}` is not a shape; write one as `1024` or `3x70`", excerpt(text)))),
    }
}
