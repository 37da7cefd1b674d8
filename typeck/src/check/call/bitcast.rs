//! `bitcast` between two types whose items differ in size or number. The prelude has the one between two scalars.

use kern_frontend::Code;
use kern_grammar::Span;
use kern_ir::{BinaryOp, Scalar};

use super::Arg;
use super::generics::Explicit;
use crate::check::Body;
use crate::check::wording::describe;
use crate::tree::{Expr, ExprKind, Operation};
use crate::types::{Len, Type};

/// The type that a call asks for.
pub fn target<'t>(explicit: &'t [Explicit], hint: &'t Type) -> &'t Type {
    if let Some(Explicit::Type(ty, _)) = explicit.first() { ty } else { hint }
}

/// Whether the prelude's function serves, on one scalar or item by item.
pub fn is_itemwise(from: &Type, to: &Type) -> bool {
    let sizes_differ = from.leaf().scalar().zip(to.scalar()).is_some_and(|(a, b)| a.bits() != b.bits());
    let regroups =
        matches!(to, Type::Array(..)) && !from.is_untyped() || matches!(from, Type::Array(..)) && sizes_differ;
    !(regroups || from.leaf().is_float8() || to.is_float8())
}

fn apply(operation: Operation, operands: Vec<Expr>, ty: Type) -> Expr {
    let span = operands[0].span;
    Expr::new(ExprKind::Apply(operation, operands), ty, span)
}

/// A number's bits as another type of the same size.
pub fn reinterpret(value: Expr, to: &Type, storage: Scalar) -> Expr {
    let ty = value.ty.with_leaf(to.clone());
    apply(Operation::Bitcast(storage), vec![value], ty)
}

/// A value of this type, from its numbers in order.
fn assemble(ty: &Type, numbers: &mut dyn Iterator<Item = Expr>, span: Span) -> Expr {
    match ty {
        Type::Array(item, Len::Known(len)) => {
            Expr::items((0..*len).map(|_| assemble(item, numbers, span)), ty.clone(), span)
        }
        _ => numbers.next().unwrap_or(Expr::error(span)),
    }
}

impl Body<'_> {
    pub fn bitcast(&mut self, arg: Arg, to: &Type, span: Span) -> Expr {
        let value = self.typed_argument(arg);
        if value.ty.parts().unknown || to.parts().unknown {
            return Expr { ty: to.clone(), ..Expr::error(span) };
        }
        let storage = |ty: &Type| ty.leaf().storage().filter(|scalar| *scalar != Scalar::Bool);
        let (Some(old), Some(new)) = (storage(&value.ty), storage(to)) else {
            let message =
                format!("`bitcast` takes numbers and value arrays of them, not {} and `{to}`", describe(&value.ty));
            return self.error(Code::BadCast, span, message);
        };
        if old.bits() == new.bits() && (to.leaf() == to || value.ty.with_leaf(to.leaf().clone()) == *to) {
            return Expr { span, ..reinterpret(value, to.leaf(), new) };
        }
        let [has, wants] = [(&value.ty, old), (to, new)].map(|(ty, scalar)| ty.numbers() * u64::from(scalar.bits()));
        if has != wants {
            let message = format!("`bitcast` keeps the size, but `{}` has {has} bits and `{to}` has {wants}", value.ty);
            return self.error(Code::BadCast, value.span, message);
        }
        let mut statements = Vec::new();
        let value = self.hold(value, &mut statements);
        let unsigned = Type::from(old.unsigned());
        let words: Vec<_> =
            self.numbers_of(value).into_iter().map(|it| reinterpret(it, &unsigned, old.unsigned())).collect();
        let mut numbers =
            self.regroup(words, old.unsigned(), new.unsigned()).into_iter().map(|it| reinterpret(it, to.leaf(), new));
        assemble(to, &mut numbers, span).after(statements)
    }

    fn numbers_of(&mut self, value: Expr) -> Vec<Expr> {
        let (Type::Array(_, Len::Known(len)), span) = (&value.ty, value.span) else { return vec![value] };
        let items: Vec<_> = (0..*len).map(|at| self.item_of(value.clone(), Expr::int(at, span), span)).collect();
        items.into_iter().flat_map(|item| self.numbers_of(item)).collect()
    }

    /// Unsigned words as words of another size. The first is the lowest, as in memory.
    fn regroup(&mut self, words: Vec<Expr>, old: Scalar, new: Scalar) -> Vec<Expr> {
        let shift = |op, word: Expr, by: u32| {
            let (ty, by) = (word.ty.clone(), Expr::int(by.into(), word.span));
            apply(Operation::Binary(op), vec![word, by], ty)
        };
        if new.bits() <= old.bits() {
            let parts = |word: Expr| {
                (0..old.bits() / new.bits()).map(move |at| shift(BinaryOp::Shr, word.clone(), at * new.bits()))
            };
            return words.into_iter().flat_map(parts).map(|part| self.cast_leaves(part, new)).collect();
        }
        let join = |parts: &[Expr]| {
            let placed = parts
                .iter()
                .zip(0..)
                .map(|(part, at)| shift(BinaryOp::Shl, self.cast_leaves(part.clone(), new), at * old.bits()));
            placed.reduce(|low, high| apply(Operation::Binary(BinaryOp::Or), vec![low, high], new.into()))
        };
        words.chunks((new.bits() / old.bits()) as usize).filter_map(join).collect()
    }
}
