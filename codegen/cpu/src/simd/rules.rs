//! The algebra of one lane: results that need no code, and offsets that can be added afterwards.

use kern_ir::{BinaryOp, Constant, Scalar, arith};

use super::apply::{Calc, Operation, Task};
use super::lanes::is_affine;
use super::{Code, Lane};
use crate::vir::Type;

impl Code {
    /// The result, if it is a constant or one of the operands.
    pub(super) fn simplify(&self, operation: Operation, task: Task) -> Option<Lane> {
        let Operation { calc, from, to } = operation;
        let [a, b, c] = task;
        match (calc, task) {
            (Calc::Select, [Lane::Const(chosen), ..]) => return Some(if chosen != 0 { b } else { c }),
            (Calc::Select, [Lane::Dead, ..] | [_, Lane::Dead, _]) => return Some(c),
            (Calc::Select, _) if c == Lane::Dead || b == c => return Some(b),
            (Calc::Select, _) => return (to == Scalar::Bool && (b, c) == (Lane::TRUE, Lane::FALSE)).then_some(a),
            (Calc::Binary(BinaryOp::And), [Lane::FALSE, ..] | [_, Lane::FALSE, _]) => return Some(Lane::FALSE),
            _ if task[..operation.arity()].contains(&Lane::Dead) => return Some(Lane::Dead),
            _ => {}
        }
        if let Some(folded) = fold(operation, task) {
            return Some(Lane::Const(folded.bits));
        }
        match calc {
            Calc::Binary(op) if !from.is_float() => identity(op, from, a, b).or_else(|| self.decide(op, from, a, b)),
            Calc::Cast | Calc::Bitcast => keeps_register(operation).then_some(a),
            _ => None,
        }
    }

    /// The result of a comparison or a clamp that the operands' ranges settle.
    fn decide(&self, op: BinaryOp, ty: Scalar, a: Lane, b: Lane) -> Option<Lane> {
        use BinaryOp::*;
        if !is_affine(ty) || !(op.is_comparison() || matches!(op, Min | Max)) {
            return None;
        }
        let (x, y) = (self.exact_range(ty, a)?, self.exact_range(ty, b)?);
        let ((base_a, offset_a), (base_b, offset_b)) = (a.split(ty), b.split(ty));
        let gap = i128::from(offset_a) - i128::from(offset_b);
        let (least, greatest) =
            if base_a == base_b { (gap, gap) } else { (x.least - y.greatest, x.greatest - y.least) };
        let truth = |yes: bool, no: bool| (yes || no).then_some(Lane::Const(yes.into()));
        match op {
            Below if x.least < 0 || y.least < 0 => None,
            Lt | Below => truth(greatest < 0, least >= 0),
            Le => truth(greatest <= 0, least > 0),
            Eq | Ne => {
                let low_bits_differ = |lane: Lane, other: Lane| {
                    let (base, offset) = lane.split(ty);
                    let zeros = self.range(ty, base).zeros;
                    matches!(other, Lane::Const(bits) if bits.wrapping_sub(offset as u64).trailing_zeros() < zeros)
                };
                let differ = greatest < 0 || least > 0 || low_bits_differ(a, b) || low_bits_differ(b, a);
                let same = (least, greatest) == (0, 0);
                if op == Eq { truth(same, differ) } else { truth(differ, same) }
            }
            _ if greatest <= 0 => Some(if op == Min { a } else { b }),
            _ if least >= 0 => Some(if op == Min { b } else { a }),
            _ => None,
        }
    }

    /// A task that neighbouring lanes are more likely to share, and what to add to its result.
    pub(super) fn take_out_offset(&self, operation: Operation, task: Task) -> (Task, i64) {
        use BinaryOp::*;
        let Operation { calc, from: ty, to } = operation;
        if !is_affine(ty) {
            return (task, 0);
        }
        let [(a, x), (b, y), (c, z)] = task.map(|lane| lane.split(ty));
        let pair = |a, b, offset| ([a, b, Lane::Dead], offset);
        match (calc, task[1].constant(ty)) {
            (Calc::Cast, _) if is_affine(to) && (to.bits() <= ty.bits() || self.exact_range(ty, task[0]).is_some()) => {
                pair(a, Lane::Dead, x)
            }
            (Calc::Select, _) => ([task[0], b, c.plus(ty, z.wrapping_sub(y))], y),
            (Calc::Binary(Add), _) => pair(a, b, x.wrapping_add(y)),
            (Calc::Binary(Sub), _) => pair(a, b, x.wrapping_sub(y)),
            (Calc::Binary(Mul), Some(_)) => pair(a, task[1], x.wrapping_mul(y)),
            (Calc::Binary(Shl), Some(_)) => pair(a, task[1], x << y.rem_euclid(ty.bits().into())),
            (Calc::Binary(op @ (Shr | And | Or | Xor)), Some(_)) => {
                // The base has zeros where the low part of the offset has its bits, so the two never carry.
                let low = (1 << self.range(ty, a).zeros) - 1;
                let (high, x) = (a.plus(ty, x & !low), x & low);
                let rest = Lane::int(ty, (y & !low).into());
                match op {
                    Shr => pair(high, task[1], x >> y.rem_euclid(ty.bits().into())),
                    And => pair(high, rest, x & y),
                    Or => pair(high, rest, x | (y & low)),
                    _ => pair(high, rest, x ^ (y & low)),
                }
            }
            (Calc::Binary(op @ (Lt | Le | Below)), _) => (self.compare_bases(op, ty, task).unwrap_or(task), 0),
            _ => (task, 0),
        }
    }

    /// Rewrites a comparison of `base + offset` with a constant as one of the base with a multiple of its alignment.
    fn compare_bases(&self, op: BinaryOp, ty: Scalar, mut task: Task) -> Option<Task> {
        let side = task.iter().position(|lane| matches!(lane, Lane::Const(_))).filter(|&side| side < 2)?;
        let (limit, (base, offset)) = (task[side].constant(ty)?.as_int(), task[1 - side].split(ty));
        let (whole, range) = (self.exact_range(ty, task[1 - side])?, self.range(ty, base));
        let low = (1 << range.zeros) - 1;
        let rounds_up = (side == 1) == (op != BinaryOp::Le);
        let bound = (limit - i128::from(offset) + if rounds_up { low } else { 0 }) & !low;
        let is_signless = op != BinaryOp::Below || whole.least.min(range.least).min(limit).min(bound) >= 0;
        (task[side], task[1 - side]) = (Lane::int(ty, bound), base);
        (is_signless && ty.holds(bound)).then_some(task)
    }
}

fn fold(Operation { calc, from, to }: Operation, [a, b, c]: Task) -> Option<Constant> {
    let a = a.constant(from)?;
    match calc {
        Calc::Unary(op) => Some(arith::unary(op, a)),
        Calc::Binary(op) => Some(arith::binary(op, a, b.constant(from)?)),
        Calc::Fma => Some(arith::fma(a, b.constant(from)?, c.constant(from)?)),
        Calc::Cast => Some(a.cast(to)),
        Calc::Bitcast => Some(Constant::from_bits(to, a.bits)),
        // A polynomial gives the same bits for a constant as for any other lane.
        Calc::Math(_) | Calc::Select => None,
    }
}

fn identity(op: BinaryOp, ty: Scalar, a: Lane, b: Lane) -> Option<Lane> {
    use BinaryOp::*;
    let (zero, one) = (Lane::Const(0), Lane::Const(1));
    let beside = |constant: Lane| if b == constant { Some(a) } else { (a == constant).then_some(b) };
    match op {
        And | Or | Min | Max if a == b => Some(a),
        Sub | Xor if a == b => Some(zero),
        Or if ty == Scalar::Bool && beside(one).is_some() => Some(one),
        And if ty == Scalar::Bool => beside(one),
        And => beside(Lane::int(ty, -1)),
        Add | Or | Xor => beside(zero),
        Sub | Shl | Shr => (b == zero).then_some(a),
        Mul if beside(zero).is_some() => Some(zero),
        Mul => beside(one),
        Div => (b == one).then_some(a),
        Rem => (b == one).then_some(zero),
        _ => None,
    }
}

/// Whether a conversion leaves the register as it is.
fn keeps_register(Operation { calc, from, to }: Operation) -> bool {
    let is_bits = |ty: Scalar| ty.is_half() || ty == Scalar::U16;
    match calc {
        _ if Type::of(from) != Type::of(to) => false,
        _ if from.is_int() && to.is_int() => is_affine(to) || from.widens_to(to),
        Calc::Bitcast => is_bits(from) && is_bits(to),
        _ => from == to,
    }
}
