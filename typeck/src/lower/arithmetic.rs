//! Operations on scalars, applied item by item.

use kern_grammar::Span;
use kern_ir::{self as ir, BinaryOp, FaultKind, Op, Scalar, UnaryOp};

use super::{Frame, Halt, Lowered, Lowering, Val};
use crate::tree::Operation;
use crate::value::Value;

impl Lowering<'_> {
    /// Calls `leaf` on each item of the operands that are arrays, beside those that are not.
    pub(super) fn itemwise(
        &mut self,
        operands: &[Val],
        leaf: &mut impl FnMut(&mut Self, &[Val]) -> Lowered,
    ) -> Lowered {
        let arrays: Vec<_> = operands.iter().map(Val::items).collect();
        let Some(len) = arrays.iter().flatten().map(|items| items.len()).min() else { return leaf(self, operands) };
        let at = |at: usize| {
            operands
                .iter()
                .zip(&arrays)
                .map(move |(operand, items)| items.as_ref().map_or(operand, |items| &items[at]).clone())
        };
        (0..len).map(|item| self.itemwise(&at(item).collect::<Vec<_>>(), leaf)).collect::<Lowered<_>>().map(Val::Items)
    }

    pub(super) fn apply(&mut self, operation: Operation, operands: &[Val], span: Span, frame: &Frame) -> Lowered {
        self.itemwise(operands, &mut |this, operands| {
            let operands = operands.iter().map(|operand| this.scalar(operand)).collect::<Lowered<Vec<_>>>()?;
            Ok(Val::Scalar(this.operate(operation, &operands, span, frame)))
        })
    }

    /// `f16` and `bf16` compute in `f32`.
    fn widened(&mut self, value: ir::Value) -> ir::Value {
        if self.b.type_of(value).is_half() { self.b.cast(value, Scalar::F32) } else { value }
    }

    fn operate(&mut self, operation: Operation, operands: &[ir::Value], span: Span, frame: &Frame) -> ir::Value {
        let own = self.b.type_of(operands[0]);
        match operation {
            Operation::Cast(to) => return self.b.cast(operands[0], to),
            Operation::Bitcast(to) if to == own => return operands[0],
            Operation::Bitcast(to) => return self.b.define(to, Op::Bitcast(operands[0])),
            _ => {}
        }
        let x: Vec<_> = operands.iter().map(|operand| self.widened(*operand)).collect();
        let ty = self.b.type_of(x[0]);
        let result = match operation {
            Operation::Unary(op) => self.b.unary(op, x[0]),
            Operation::Binary(op @ (BinaryOp::Div | BinaryOp::Rem)) if ty.is_int() => {
                let divisor = self.divisor(x[1], span, frame);
                self.b.binary(op, x[0], divisor)
            }
            Operation::DivCeil => {
                let divisor = self.divisor(x[1], span, frame);
                self.b.div_ceil(x[0], divisor)
            }
            Operation::Binary(op) => {
                let right = self.b.cast(x[1], ty);
                self.b.binary(op, x[0], right)
            }
            Operation::Swapped(op) => self.b.binary(op, x[1], x[0]),
            Operation::Fused { product_first, subtract } => {
                let mut x = if product_first { [x[0], x[1], x[2]] } else { [x[1], x[2], x[0]] };
                let negated = if product_first { 2 } else { 0 };
                if subtract {
                    x[negated] = self.b.unary(UnaryOp::Neg, x[negated]);
                }
                self.b.define(ty, Op::Fma(x[0], x[1], x[2]))
            }
            Operation::Math(function) => self.b.define(ty, Op::Math(function, x)),
            Operation::Cast(_) | Operation::Bitcast(_) | Operation::Join => x[0],
        };
        if self.b.type_of(result) == ty { self.b.cast(result, own) } else { result }
    }

    /// Checks a divisor. Where a thread goes on after a fault, it divides by 1.
    fn divisor(&mut self, divisor: ir::Value, span: Span, frame: &Frame) -> ir::Value {
        if self.b.as_constant(divisor).is_some_and(|constant| constant.bits != 0) {
            return divisor;
        }
        let (ty, loc) = (self.b.type_of(divisor), self.loc(span, frame));
        let (zero, one) = (self.b.int(ty, 0), self.b.int(ty, 1));
        let is_valid = self.b.binary(BinaryOp::Ne, divisor, zero);
        let is_valid = self.check(is_valid, FaultKind::Division, "division by zero", &[], loc);
        self.b.select(is_valid, divisor, one)
    }

    pub(super) fn equal(&mut self, a: &Val, b: &Val) -> Lowered<ir::Value> {
        match (a, b, a.items().zip(b.items())) {
            (_, _, Some((a, b))) => a.iter().zip(b.iter()).try_fold(self.b.constant(true), |all, (a, b)| {
                let same = self.equal(a, b)?;
                Ok(self.b.binary(BinaryOp::And, all, same))
            }),
            (Val::Static(a @ (Value::Str(_) | Value::Function(_) | Value::Kernel(_))), Val::Static(b), _) => {
                Ok(self.b.constant(a == b))
            }
            (Val::Function(..), ..) | (_, Val::Function(..), _) => Err(Halt::Failed(Vec::new())),
            _ => {
                let (a, b) = (self.scalar(a)?, self.scalar(b)?);
                let (a, b) = (self.widened(a), self.widened(b));
                Ok(self.b.binary(BinaryOp::Eq, a, b))
            }
        }
    }

    pub(super) fn all_of(&mut self, conditions: impl IntoIterator<Item = ir::Value>) -> ir::Value {
        conditions
            .into_iter()
            .fold(self.b.constant(true), |all, condition| self.b.binary(BinaryOp::And, all, condition))
    }
}
