//! The range of an integer that was a float, as in `clamp(x, 0.0, last) as i64`: interval arithmetic.

use kern_ir::{BinaryOp, Constant, Op, Scalar, Value, arith};

use super::atoms::hull;
use super::linear::Linear;
use super::probes::Speculation;
use super::{NARROW, Ranges};

/// How many operations back a float is followed.
const DEPTH: u32 = 6;

impl Ranges<'_> {
    /// The form of a float as a `ty`, converted in 32 bits if that gives the same.
    pub(super) fn truncated(&mut self, ty: Scalar, float: Value) -> Linear {
        let (least, greatest) = hull(self.corners(float, DEPTH).into_iter().map(|corner| corner.cast(ty).as_int()));
        let is_narrow = ty == Scalar::I64 && NARROW.0 <= least && greatest <= NARROW.1;
        let float = self.value(float);
        let value = self.w.cast(float, if is_narrow { Scalar::I32 } else { ty });
        self.opaque(value, (least, greatest))
    }

    /// A float's least and greatest value, with 0 if it lies between, and NaN if it may be one.
    ///
    /// The operations that are followed are monotonic on each side of 0, so their extremes come from these.
    fn corners(&mut self, old: Value, depth: u32) -> Vec<Constant> {
        let ty = self.old.type_of(old);
        let reached: Vec<_> = match self.definitions[old.index()].filter(|_| depth > 0) {
            Some(&Op::Const(constant)) => vec![constant],
            Some(&Op::Cast(a)) if self.old.type_of(a).is_int() => {
                let (form, from) = (self.exact(a), self.old.type_of(a));
                let (least, greatest) = self.prover.range(&form);
                let floor = if self.prover.is_at_least(&form, 0, Speculation::Never) { 0 } else { from.range().0 };
                let ends = [least, greatest].map(|end| end.clamp(floor, from.range().1));
                ends.map(|end| Constant::from_int(from, end).cast(ty)).into()
            }
            Some(&Op::Cast(a)) if self.old.type_of(a).is_float() => {
                self.corners(a, depth - 1).into_iter().map(|a| a.cast(ty)).collect()
            }
            Some(&Op::Unary(op, a)) => self.corners(a, depth - 1).into_iter().map(|a| arith::unary(op, a)).collect(),
            Some(&Op::Binary(op, a, b)) if !matches!(op, BinaryOp::Div | BinaryOp::Rem) => {
                let [a, b] = [a, b].map(|operand| self.corners(operand, depth - 1));
                a.iter().flat_map(|a| b.iter().map(|b| arith::binary(op, *a, *b))).collect()
            }
            _ => [f64::NEG_INFINITY, f64::INFINITY, f64::NAN].map(|it| Constant::from_float(ty, it)).into(),
        };
        let numbers = || reached.iter().map(|it| it.as_float());
        let [least, greatest] = [f64::min, f64::max].map(|extreme| numbers().fold(f64::NAN, extreme));
        let (zero, nan) = ((least < 0.0 && 0.0 < greatest).then_some(0.0), numbers().find(|it| it.is_nan()));
        [least, greatest].into_iter().chain(zero).chain(nan).map(|it| Constant::from_float(ty, it)).collect()
    }
}
