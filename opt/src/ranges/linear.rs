//! Sums of atoms with integer coefficients, in exact arithmetic.

use std::ops::{Add, Mul, Neg, Sub};

/// An integer that is not a sum of others. Those that the launcher can compute come first, and then the later
/// before the earlier, so that an atom's bounds only ever speak of lesser atoms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AtomId {
    pub varies: bool,
    pub index: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Linear {
    /// In the atoms' order, with no coefficient of 0.
    pub terms: Vec<(AtomId, i128)>,
    pub constant: i128,
}

/// Coefficients stay below this, so that the product of two does not overflow.
const LARGEST: i128 = 1 << 40;

pub fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

impl Linear {
    pub fn as_constant(&self) -> Option<i128> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// Whether it may differ within one launch.
    pub fn varies(&self) -> bool {
        self.leading().is_some_and(|(atom, _)| atom.varies)
    }

    /// The greatest atom and its coefficient.
    pub fn leading(&self) -> Option<(AtomId, i128)> {
        self.terms.last().copied()
    }

    /// All but the leading term.
    pub fn tail(&self) -> Linear {
        Linear { terms: self.terms[..self.terms.len().saturating_sub(1)].to_vec(), constant: self.constant }
    }

    pub fn without_constant(&self) -> Linear {
        Linear { terms: self.terms.clone(), constant: 0 }
    }

    /// Whether it is short and small enough to compute with.
    pub fn is_modest(&self) -> bool {
        self.terms.len() <= 10
            && self.constant.abs() < LARGEST * LARGEST
            && self.terms.iter().all(|(_, factor)| factor.abs() < LARGEST)
    }

    /// The greatest common divisor of the coefficients.
    pub fn content(&self) -> i128 {
        self.terms.iter().fold(0, |all, (_, factor)| gcd(all, *factor))
    }

    /// Divides by a divisor of all the coefficients, and rounds the constant down.
    pub fn divided(mut self, divisor: i128) -> Linear {
        self.terms.iter_mut().for_each(|(_, factor)| *factor /= divisor);
        self.constant = self.constant.div_euclid(divisor);
        self
    }

    /// The simplest form that is at least 0 for the same integers.
    pub fn reduced(self) -> Linear {
        match self.content() {
            0 | 1 => self,
            content => self.divided(content),
        }
    }
}

impl From<i128> for Linear {
    fn from(constant: i128) -> Linear {
        Linear { terms: Vec::new(), constant }
    }
}

impl From<AtomId> for Linear {
    fn from(atom: AtomId) -> Linear {
        Linear { terms: vec![(atom, 1)], constant: 0 }
    }
}

impl Add<&Linear> for Linear {
    type Output = Linear;
    fn add(mut self, other: &Linear) -> Linear {
        for &(atom, factor) in &other.terms {
            match self.terms.binary_search_by_key(&atom, |(atom, _)| *atom) {
                Ok(at) if self.terms[at].1 == -factor => _ = self.terms.remove(at),
                Ok(at) => self.terms[at].1 += factor,
                Err(at) => self.terms.insert(at, (atom, factor)),
            }
        }
        self + other.constant
    }
}

impl Sub<&Linear> for Linear {
    type Output = Linear;
    fn sub(self, other: &Linear) -> Linear {
        -(-self + other)
    }
}

impl Add<i128> for Linear {
    type Output = Linear;
    fn add(self, constant: i128) -> Linear {
        Linear { constant: self.constant + constant, ..self }
    }
}

impl Mul<i128> for Linear {
    type Output = Linear;
    /// A result that overflows saturates, which leaves it far from modest.
    fn mul(mut self, by: i128) -> Linear {
        let scaled = |value: i128| value.saturating_mul(by).clamp(-(1 << 124), 1 << 124);
        self.terms.retain_mut(|(_, factor)| {
            *factor = scaled(*factor);
            *factor != 0
        });
        Linear { constant: scaled(self.constant), ..self }
    }
}

impl Neg for Linear {
    type Output = Linear;
    fn neg(mut self) -> Linear {
        self.terms.iter_mut().for_each(|(_, factor)| *factor = -*factor);
        Linear { constant: -self.constant, ..self }
    }
}
