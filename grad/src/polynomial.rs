//! Indices as polynomials.

use std::collections::BTreeMap;

use kern_ir::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Atom {
    Tid(u32),
    Dim(u32),
    Param(u32),
    Other(Value),
}

/// The coefficient of each product of atoms, which are sorted.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Polynomial(BTreeMap<Vec<Atom>, i64>);

impl Atom {
    /// Whether it is the same throughout a launch.
    pub fn is_fixed(self) -> bool {
        matches!(self, Atom::Dim(_) | Atom::Param(_))
    }
}

impl From<i64> for Polynomial {
    fn from(constant: i64) -> Polynomial {
        Polynomial::from_iter([(Vec::new(), constant)])
    }
}

impl From<Atom> for Polynomial {
    fn from(atom: Atom) -> Polynomial {
        Polynomial::from_iter([(vec![atom], 1)])
    }
}

/// Coefficients wrap, as indices do.
impl FromIterator<(Vec<Atom>, i64)> for Polynomial {
    fn from_iter<I: IntoIterator<Item = (Vec<Atom>, i64)>>(terms: I) -> Polynomial {
        let mut sum = BTreeMap::<_, i64>::new();
        for (atoms, coefficient) in terms {
            let total = sum.entry(atoms).or_default();
            *total = total.wrapping_add(coefficient);
        }
        sum.retain(|_, coefficient| *coefficient != 0);
        Polynomial(sum)
    }
}

impl Polynomial {
    pub fn terms(&self) -> impl Iterator<Item = (Vec<Atom>, i64)> {
        self.0.iter().map(|(atoms, coefficient)| (atoms.clone(), *coefficient))
    }

    /// Whether it is small enough to compute on with.
    pub fn is_small(&self) -> bool {
        self.0.len() <= 32 && self.0.keys().all(|atoms| atoms.len() <= 8)
    }

    pub fn constant(&self) -> Option<i64> {
        self.0.keys().all(Vec::is_empty).then(|| self.coefficient(&[]))
    }

    pub fn coefficient(&self, atoms: &[Atom]) -> i64 {
        self.0.get(atoms).copied().unwrap_or(0)
    }

    pub fn plus(&self, other: &Polynomial) -> Polynomial {
        self.terms().chain(other.terms()).collect()
    }

    pub fn minus(&self, other: &Polynomial) -> Polynomial {
        self.plus(&other.times(&(-1).into()))
    }

    pub fn times(&self, other: &Polynomial) -> Polynomial {
        let product = |(a, x): (&Vec<Atom>, &i64), (b, y): (&Vec<Atom>, &i64)| {
            let mut atoms = [&a[..], b].concat();
            atoms.sort_unstable();
            (atoms, x.wrapping_mul(*y))
        };
        self.0.iter().flat_map(|a| other.0.iter().map(move |b| product(a, b))).collect()
    }

    /// The terms whose atoms pass the test, and the rest.
    pub fn partition(&self, test: impl Fn(&[Atom]) -> bool) -> (Polynomial, Polynomial) {
        let (passed, rest): (Vec<_>, Vec<_>) = self.terms().partition(|(atoms, _)| test(atoms));
        (passed.into_iter().collect(), rest.into_iter().collect())
    }

    /// The quotient and the remainder, if the divisor has one term.
    pub fn divide(&self, divisor: &Polynomial) -> Option<(Polynomial, Polynomial)> {
        let (factors, by) = divisor.terms().next().filter(|(_, by)| divisor.0.len() == 1 && *by > 0)?;
        let divide = |(mut atoms, coefficient): (Vec<Atom>, i64)| {
            let is_whole = coefficient % by == 0 || atoms.is_empty();
            for factor in &factors {
                atoms.remove(atoms.iter().position(|atom| atom == factor)?);
            }
            is_whole.then(|| (atoms, coefficient.div_euclid(by)))
        };
        let quotient: Polynomial = self.terms().filter_map(divide).collect();
        let remainder = self.minus(&quotient.times(divisor));
        Some((quotient, remainder))
    }
}
