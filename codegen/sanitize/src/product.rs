//! `@` on tiles in one instruction, by the rules at the head of `kern_ir::tile::dot`. Its expansion takes fifty for each
//! term.

use kern_ir::tile::Factors;
use kern_ir::{Constant, Scalar};

use crate::code::Slot;

/// Each tile is a run of slots, in row order.
pub struct Product {
    pub factors: Factors,
    pub to: Slot,
    pub a: Slot,
    pub b: Slot,
    pub start: Option<Slot>,
    /// The rows of `a`, its columns, and the columns of `b`.
    pub sizes: [usize; 3],
}

/// A number and its exponent as stored.
#[derive(Clone, Copy)]
struct Term(f64, i32);

impl Term {
    fn new(value: f64, least: i32) -> Term {
        let exponent = (value.to_bits() >> 52 & 0x7ff) as i32 - 1023;
        Term(value, if value == 0.0 { -1000 } else { exponent.clamp(least, 128) })
    }
}

/// Rounds towards zero, to a multiple of `2^unit`.
fn cut(x: f64, unit: i32) -> f64 {
    let power = |exponent: i32| f64::from_bits(((1023 + exponent) as u64) << 52);
    (x * power(-unit.max(-1000))).trunc() * power(unit.max(-1000))
}

/// One instruction of the tensor cores.
fn step(sum: f32, a: &[Term], b: &[Term], kept: i32) -> f32 {
    let (sum, terms) = (Term::new(sum.into(), -126), a.iter().zip(b).map(|(a, b)| Term(a.0 * b.0, a.1 + b.1)));
    let unit = terms.clone().fold(sum.1.max(-133), |top, term| top.max(term.1)) - kept;
    let total = terms.fold(cut(sum.0, unit), |total, term| total + cut(term.0, unit));
    if total.is_nan() {
        return f32::from_bits(0x7fff_ffff);
    }
    (cut(total, Term::new(total, -126).1 - kept.min(23)) + 0.0) as f32
}

impl Product {
    pub fn reads(&self, slot: Slot) -> bool {
        let [m, k, n] = self.sizes.map(|size| size as Slot);
        let runs = [(self.a, m * k), (self.b, k * n)].into_iter().chain(self.start.map(|start| (start, m * n)));
        runs.into_iter().any(|(first, len)| (first..first + len).contains(&slot))
    }

    pub fn run(&self, frame: &mut [u64]) {
        let ([m, k, n], Factors { scalar, formats }) = (self.sizes, self.factors);
        let term = |side: usize, bits: u64| {
            let value = formats[side].map_or_else(
                || Constant { ty: scalar, bits }.cast(Scalar::F64).as_float(),
                |format| format.decode(bits as u8),
            );
            Term::new(value, self.factors.least_exponent(side) as i32)
        };
        let rows: Vec<_> = frame[self.a as usize..][..m * k].iter().map(|bits| term(0, *bits)).collect();
        let columns: Vec<_> = (0..n * k).map(|at| term(1, frame[self.b as usize + at % k * n + at / k])).collect();
        for at in 0..m * n {
            let (a, b) = (&rows[at / n * k..][..k], &columns[at % n * k..][..k]);
            frame[self.to as usize + at] = self.dot(self.start.map_or(0, |start| frame[start as usize + at]), a, b);
        }
    }

    fn dot(&self, start: u64, a: &[Term], b: &[Term]) -> u64 {
        let (pairs, single) = (a.iter().zip(b).map(|(a, b)| (a.0, b.0)), f32::from_bits(start as u32));
        match (self.factors.scalar, self.factors.group()) {
            (Scalar::I8, _) => pairs.fold(start as u32, |sum, (a, b)| sum.wrapping_add_signed((a * b) as i32)).into(),
            (Scalar::F64, _) => pairs.fold(f64::from_bits(start), |sum, (a, b)| a.mul_add(b, sum)).to_bits(),
            (_, None) => pairs.fold(single, |sum, (a, b)| (a as f32).mul_add(b as f32, sum)).to_bits().into(),
            (_, Some(group)) => {
                let (groups, kept) = (a.chunks(group as usize).zip(b.chunks(group as usize)), self.factors.kept_bits());
                groups.fold(single, |sum, (a, b)| step(sum, a, b, kept as i32)).to_bits().into()
            }
        }
    }
}
