//! Arithmetic on two `f16` or `bf16` in one instruction, for neighbours that are computed alike and stored together.
//!
//! An `f32` has more than twice their digits, so rounding a sum or a product to it first changes no bit.

use kern_ir::Scalar::U32;
use kern_ir::{Access, BinaryOp, Constant, Kernel, Op, Scalar, Storage, Value};

use super::Emitter;
use super::text::Expr;
use super::usage::Usage;

/// How many operations deep two neighbours are compared.
const DEPTH: u32 = 4;

#[derive(Clone, Copy)]
pub enum Half {
    Value(Value),
    Const(Constant),
}

pub enum Pair {
    /// The low and the high half, as they are.
    Halves([Half; 2]),
    Computed(BinaryOp, Box<[Pair; 2]>),
}

/// Whether a store's items go in twos.
pub fn stores_pairs(kernel: &Kernel, access: &Access, count: usize) -> bool {
    access.align >= 4
        && count.is_multiple_of(2)
        && !matches!(kernel.buffer(access.buffer).storage, Storage::Local { .. })
}

impl Pair {
    /// Visits the values that it is computed from.
    pub fn leaves(&self, visit: &mut impl FnMut(Value)) {
        match self {
            Pair::Halves(halves) => halves.iter().for_each(|half| {
                if let Half::Value(value) = half {
                    visit(*value)
                }
            }),
            Pair::Computed(_, operands) => operands.iter().for_each(|operand| operand.leaves(visit)),
        }
    }
}

impl Usage<'_> {
    /// The operation on halves that gives `half`, with its operands.
    fn half_operation(&self, half: Half, ty: Scalar) -> Option<(BinaryOp, [Half; 2])> {
        let Half::Value(value) = half else { return None };
        let &Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul), a, b) =
            self.op(self.rounded_from(value)?)?
        else {
            return None;
        };
        let operand = |wide: Value| match *self.op(wide)? {
            Op::Cast(narrow) => (self.kernel.type_of(narrow) == ty).then_some(Half::Value(narrow)),
            Op::Const(constant) => {
                (constant.cast(ty).cast(constant.ty) == constant).then(|| Half::Const(constant.cast(ty)))
            }
            _ => None,
        };
        Some((op, [operand(a)?, operand(b)?]))
    }

    fn pair(&self, halves: [Half; 2], ty: Scalar, depth: u32) -> Pair {
        match halves.map(|half| self.half_operation(half, ty).filter(|_| depth > 0)) {
            [Some((op, low)), Some((same, high))] if op == same => {
                Pair::Computed(op, Box::new([0, 1].map(|at| self.pair([low[at], high[at]], ty, depth - 1))))
            }
            _ => Pair::Halves(halves),
        }
    }

    /// Two neighbours as one computation, if at least their last operation is the same.
    pub fn computed_pair(&self, low: Value, high: Value) -> Option<Pair> {
        let pair = self.pair([low, high].map(Half::Value), self.kernel.type_of(low), DEPTH);
        matches!(pair, Pair::Computed(..)).then_some(pair)
    }
}

impl Emitter<'_> {
    pub(super) fn pair(&self, pair: &Pair, ty: Scalar) -> Expr {
        match pair {
            // NVRTC sees through this to the word that both came in.
            &Pair::Halves([Half::Value(low), Half::Value(high)])
                if self.usage.is_loaded(low) && self.usage.is_loaded(high) =>
            {
                Expr::compound(U32, format!("{} | {} << 16", self.get(low).to(U32), self.get(high).to(U32)))
            }
            Pair::Halves(halves) => {
                let bits = halves.map(|half| match half {
                    Half::Value(value) => self.get(value),
                    Half::Const(constant) => Expr::literal(constant),
                });
                Expr::call(U32, "pack_halves", bits)
            }
            Pair::Computed(op, operands) => {
                let name = format!("{op:?}_{ty}x2").to_lowercase();
                Expr::call(U32, &name, operands.iter().map(|operand| self.pair(operand, ty)))
            }
        }
    }
}
