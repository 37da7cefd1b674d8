//! What is known of a scalar's size and lowest bits. It tells when `base + offset` does not wrap or carry.

use kern_ir::{BinaryOp, Scalar};

use super::apply::{Calc, Operation, Task};
use super::lanes::is_affine;
use super::{Code, Lane};
use crate::vir::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub least: i128,
    pub greatest: i128,
    /// How many of the lowest bits are 0.
    pub zeros: u32,
}

/// More known zeros than this are of no use, and would overflow offsets.
const MOST_ZEROS: u32 = 24;

impl Range {
    pub fn new(least: i128, greatest: i128, zeros: u32) -> Range {
        let zeros = zeros.min(MOST_ZEROS);
        Range { least, greatest: greatest >> zeros << zeros, zeros }
    }

    pub fn of_type(ty: Scalar, zeros: u32) -> Range {
        Range::new(ty.range().0, ty.range().1, zeros)
    }

    pub fn union(self, other: Range) -> Range {
        Range::new(self.least.min(other.least), self.greatest.max(other.greatest), self.zeros.min(other.zeros))
    }

    pub fn fits(self, ty: Scalar) -> bool {
        ty.holds(self.least) && ty.holds(self.greatest)
    }
}

impl Code {
    /// Records a fact about an integer register that holds wherever the register is defined. A range that does not
    /// fit as a signed number only says which bits are 0.
    pub fn assume(&mut self, value: Value, range: Range) {
        let signed = if self.type_of(value).item_bits() == 64 { Scalar::I64 } else { Scalar::I32 };
        self.ranges.insert(value, if range.fits(signed) { range } else { Range::of_type(signed, range.zeros) });
    }

    /// The range of `base + offset`, if that never wraps.
    pub(super) fn exact_range(&self, ty: Scalar, lane: Lane) -> Option<Range> {
        let Lane::Scalar(base, offset) = lane else {
            let value = lane.constant(ty)?.as_int();
            return Some(Range::new(value, value, value.trailing_zeros()));
        };
        let base = match self.ranges.get(&base) {
            Some(&range) if range.fits(ty) => range,
            known => Range::of_type(ty, known.map_or(0, |range| range.zeros.min(ty.bits() - 1))),
        };
        let (least, greatest) = (base.least + i128::from(offset), base.greatest + i128::from(offset));
        Some(Range::new(least, greatest, base.zeros.min(offset.trailing_zeros()))).filter(|range| range.fits(ty))
    }

    /// The range of a lane of an integer type.
    pub fn range(&self, ty: Scalar, lane: Lane) -> Range {
        match lane {
            Lane::Dead => Range::new(0, 0, MOST_ZEROS),
            Lane::Scalar(base, offset) => self.exact_range(ty, lane).unwrap_or_else(|| {
                Range::of_type(ty, self.range(ty, Lane::Scalar(base, 0)).zeros.min(offset.trailing_zeros()))
            }),
            _ => self.exact_range(ty, lane).unwrap_or(Range::of_type(ty, 0)),
        }
    }

    pub(super) fn range_of_result(&self, operation: Operation, task: Task) -> Option<Range> {
        let Operation { calc, from, to } = operation;
        if !is_affine(to) || !from.is_int() {
            return None;
        }
        let [a, b, c] = task.map(|lane| self.range(from, lane));
        let zeros = a.zeros.min(b.zeros);
        let count = task[1].constant(from).map(|count| (count.bits % u64::from(from.bits())) as u32);
        let product = |b: Range| {
            let corners = [(a.least, b.least), (a.least, b.greatest), (a.greatest, b.least), (a.greatest, b.greatest)];
            let corners = corners.map(|(x, y)| x.saturating_mul(y));
            Some(Range::new(*corners.iter().min()?, *corners.iter().max()?, a.zeros + b.zeros))
        };
        let is_non_negative = a.least >= 0 && b.least >= 0;
        let range = match calc {
            Calc::Cast => a,
            Calc::Select => b.union(c),
            Calc::Binary(BinaryOp::Add) => Range::new(a.least + b.least, a.greatest + b.greatest, zeros),
            Calc::Binary(BinaryOp::Sub) => Range::new(a.least - b.greatest, a.greatest - b.least, zeros),
            Calc::Binary(BinaryOp::Mul) => product(b)?,
            Calc::Binary(BinaryOp::Shl) => product(Range::new(1 << count?, 1 << count?, count?))?,
            Calc::Binary(BinaryOp::Shr) => {
                Range::new(a.least >> count?, a.greatest >> count?, a.zeros.saturating_sub(count?))
            }
            Calc::Binary(BinaryOp::And) if b.least >= 0 => Range::new(0, b.greatest, a.zeros.max(b.zeros)),
            Calc::Binary(BinaryOp::And) => Range::of_type(to, a.zeros.max(b.zeros)),
            Calc::Binary(BinaryOp::Min) => Range::new(a.least.min(b.least), a.greatest.min(b.greatest), zeros),
            Calc::Binary(BinaryOp::Max) => Range::new(a.least.max(b.least), a.greatest.max(b.greatest), zeros),
            Calc::Binary(BinaryOp::Div) if is_non_negative => Range::new(0, a.greatest / b.least.max(1), 0),
            Calc::Binary(BinaryOp::Rem) if is_non_negative && b.least > 0 => Range::new(0, b.greatest - 1, zeros),
            Calc::Binary(BinaryOp::Rem) if is_non_negative => Range::new(0, a.greatest, 0),
            _ => return None,
        };
        Some(if range.fits(to) { range } else { Range::of_type(to, range.zeros) })
    }
}
