//! Operations on scalars, applied item by item.

use kern_grammar::Span;
use kern_ir::{self as ir, BinaryOp, FaultKind, MathFn, Op, Scalar, UnaryOp};
use kern_typeck::operation::{Arithmetic, DIVISION_BY_ZERO, Operation};
use kern_typeck::tree::Expr;
use kern_typeck::value::Value;

use super::{Frame, Halt, Lowered, Lowering, Val};

impl Lowering<'_> {
    /// Calls `leaf` on each item of the operands that are arrays or tiles, beside those that are not.
    pub(super) fn itemwise(
        &mut self,
        operands: &[Val],
        span: Span,
        frame: &Frame,
        leaf: &mut impl FnMut(&mut Self, &[Val]) -> Lowered,
    ) -> Lowered {
        if operands.iter().any(|operand| operand.tile().is_some()) {
            return self.map_tiles(operands, leaf, span, frame);
        }
        let arrays: Vec<_> = operands.iter().map(Val::items).collect();
        let Some(len) = arrays.iter().flatten().map(|items| items.len()).min() else { return leaf(self, operands) };
        let at = |at: usize| {
            operands
                .iter()
                .zip(&arrays)
                .map(move |(operand, items)| items.as_ref().map_or(operand, |items| &items[at]).clone())
        };
        (0..len)
            .map(|item| self.itemwise(&at(item).collect::<Vec<_>>(), span, frame, leaf))
            .collect::<Lowered<_>>()
            .map(Val::Items)
    }

    pub(super) fn apply(&mut self, operation: Operation, operands: &[Val], span: Span, frame: &Frame) -> Lowered {
        if let Operation::Product(addend, formats) = operation {
            return self.tile_product(addend, formats, operands, span, frame);
        }
        self.itemwise(operands, span, frame, &mut |this, operands| {
            let operands = operands.iter().map(|operand| this.scalar(operand)).collect::<Lowered<Vec<_>>>()?;
            let mut emitter = Emitter { lowering: this, span, frame, halt: None };
            let result = operation.apply(&mut emitter, &operands);
            emitter.halt.map_or(result.map(Val::Scalar).ok_or(Halt::bug()), Err)
        })
    }

    pub(super) fn equal(&mut self, a: &Val, b: &Val, operand: &Expr, frame: &Frame) -> Lowered<ir::Value> {
        match (a, b, a.items().zip(b.items())) {
            (_, _, Some((a, b))) => a.iter().zip(b.iter()).try_fold(self.b.constant(true), |all, (a, b)| {
                let same = self.equal(a, b, operand, frame)?;
                Ok(self.b.binary(BinaryOp::And, all, same))
            }),
            (Val::Static(a @ (Value::Str(_) | Value::Function(_) | Value::Kernel(_))), Val::Static(b), _) => {
                Ok(self.b.constant(a == b))
            }
            (Val::Function(..), ..) | (_, Val::Function(..), _) => {
                Err(self.only_at_compile_time(&operand.ty, operand.span, frame))
            }
            _ => {
                let same = self.apply(Operation::Binary(BinaryOp::Eq), &[a.clone(), b.clone()], operand.span, frame)?;
                self.scalar(&same)
            }
        }
    }

    pub(super) fn all_of(&mut self, conditions: impl IntoIterator<Item = ir::Value>) -> ir::Value {
        conditions
            .into_iter()
            .fold(self.b.constant(true), |all, condition| self.b.binary(BinaryOp::And, all, condition))
    }
}

/// Adds the operations of one expression to the kernel.
struct Emitter<'a, 'c> {
    lowering: &'a mut Lowering<'c>,
    span: Span,
    frame: &'a Frame<'a>,
    halt: Option<Halt>,
}

impl Arithmetic for Emitter<'_, '_> {
    type Value = ir::Value;

    fn type_of(&self, x: ir::Value) -> Scalar {
        self.lowering.b.type_of(x)
    }

    fn cast(&mut self, x: ir::Value, to: Scalar) -> ir::Value {
        self.lowering.b.cast(x, to)
    }

    fn bitcast(&mut self, x: ir::Value, to: Scalar) -> ir::Value {
        let x = self.lowering.hook_bits(x, self.span, self.frame);
        self.lowering.b.define(to, Op::Bitcast(x))
    }

    fn unary(&mut self, op: UnaryOp, x: ir::Value) -> ir::Value {
        self.lowering.b.unary(op, x)
    }

    fn binary(&mut self, op: BinaryOp, x: ir::Value, y: ir::Value) -> ir::Value {
        self.lowering.b.binary(op, x, y)
    }

    fn fma(&mut self, [x, y, z]: [ir::Value; 3]) -> ir::Value {
        self.lowering.b.define(self.type_of(x), Op::Fma(x, y, z))
    }

    fn math(&mut self, function: MathFn, operands: &[ir::Value]) -> ir::Value {
        let Some(definitions) = self.lowering.definitions else {
            return self.lowering.b.define(self.type_of(operands[0]), Op::Math(function, operands.to_vec()));
        };
        self.lowering.call_definition(definitions, function, operands, self.span, self.frame).unwrap_or_else(|halt| {
            self.halt = Some(halt);
            operands[0]
        })
    }

    fn div_ceil(&mut self, x: ir::Value, y: ir::Value) -> ir::Value {
        self.lowering.b.div_ceil(x, y)
    }

    /// A thread that goes on after the fault divides by 1.
    fn divisor(&mut self, x: ir::Value) -> ir::Value {
        let this = &mut *self.lowering;
        if this.b.as_constant(x).is_some_and(|constant| constant.bits != 0) {
            return x;
        }
        let (ty, loc) = (this.b.type_of(x), this.loc(self.span, self.frame));
        let (zero, one) = (this.b.int(ty, 0), this.b.int(ty, 1));
        let is_valid = this.b.binary(BinaryOp::Ne, x, zero);
        let is_valid = this.check(is_valid, FaultKind::Division, DIVISION_BY_ZERO, &[], loc);
        this.b.select(is_valid, x, one)
    }
}
