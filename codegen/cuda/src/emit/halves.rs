//! A running minimum or maximum of loaded `f16` or `bf16`, taken on the words that they came in.
//!
//! Widening keeps their order, so only the last needs it: `max(max(t, a as f32), b as f32)` is
//! `max(t, max(a, b) as f32)`. A word's two halves ask for the same instruction, which NVRTC then has once.

use kern_ir::Scalar::{F32, I32, U32};
use kern_ir::{BinaryOp, Op, Scalar, Value};
use rustc_hash::FxHashMap;

use super::Emitter;
use super::ops::convert;
use super::text::Expr;
use super::usage::Usage;

/// A half, as the word that it is in and its place there.
#[derive(Clone)]
struct Half {
    word: Expr,
    is_high: bool,
}

/// A value that is the extreme of `start` and of a half.
#[derive(Clone)]
struct Running {
    op: BinaryOp,
    ty: Scalar,
    start: Value,
    half: Half,
}

#[derive(Default)]
pub struct Halves {
    loaded: FxHashMap<Value, Half>,
    running: FxHashMap<Value, Running>,
}

impl Halves {
    pub fn load(&mut self, value: Value, word: Expr, is_high: bool) {
        self.loaded.insert(value, Half { word, is_high });
    }
}

impl Usage<'_> {
    /// Of a `Min` or `Max` that has a loaded half, widened, as one operand: the other, that one, and the half.
    pub fn extreme_with_half(&self, op: &Op) -> Option<(BinaryOp, [Value; 3])> {
        let &Op::Binary(op @ (BinaryOp::Min | BinaryOp::Max), a, b) = op else { return None };
        [(a, b), (b, a)].into_iter().find_map(|(before, wide)| {
            let &Op::Cast(half) = self.op(wide)? else { return None };
            let widens = self.kernel.type_of(half).is_half() && self.kernel.type_of(wide) == F32;
            (widens && self.is_loaded(half)).then_some((op, [before, wide, half]))
        })
    }
}

impl Emitter<'_> {
    /// The expression of such an extreme, if it follows another, and nothing else needs its half widened.
    pub(super) fn running_extreme(&mut self, result: Value, op: &Op) -> Option<Expr> {
        let (op, [before, wide, narrow]) = self.usage.extreme_with_half(op)?;
        let half = self.halves.loaded.get(&narrow).filter(|_| self.usage.can_inline(wide))?.clone();
        let ty = self.kernel.type_of(narrow);
        let is_alike = |it: &&Running| (it.op, it.ty, it.half.is_high) == (op, ty, half.is_high);
        let Some(mut running) = self.halves.running.get(&before).filter(is_alike).cloned() else {
            self.halves.running.insert(result, Running { op, ty, start: before, half });
            return None;
        };
        let (name, words) = (format!("w{}", result.0), [running.half.word, half.word]);
        self.line(format!("const u32 {name} = {};", Expr::call(U32, &format!("{}_{ty}x2", op.symbol()), words)));
        running.half.word = Expr::tight(U32, name);
        let shifted = Expr::infix(U32, running.half.word.clone(), ">>", Expr::int(I32, 16 * i32::from(half.is_high)));
        let operands = [self.get(running.start), convert(shifted.to(ty), F32)];
        self.halves.running.insert(result, running);
        Some(Expr::call(F32, &format!("{}_f32", op.symbol()), operands))
    }
}
