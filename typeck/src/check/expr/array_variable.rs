//! A host function's variables that hold arrays. They take any array of their type and rank, and no data moves.

use std::sync::Arc;

use kern_frontend::{Code, Diagnostic};
use kern_grammar::Span;

use crate::check::Body;
use crate::tree::{Expr, ExprKind};
use crate::types::{Len, Memory, Type};

/// The type of a variable that starts with such a value.
pub fn of_any_lengths(ty: &Type) -> Type {
    match ty {
        Type::Memory(memory) => {
            Type::Memory(Arc::new(Memory { dims: vec![Len::Dynamic; memory.dims.len()], ..Memory::clone(memory) }))
        }
        Type::Tuple(items) => Type::Tuple(items.iter().map(of_any_lengths).collect()),
        _ => ty.clone(),
    }
}

/// The type of what may be either of these. It is writable if both are.
pub fn either(a: &Type, b: &Type) -> Option<Type> {
    match (a, b) {
        (Type::Memory(a), Type::Memory(b)) if a.dims.len() == b.dims.len() => {
            let dims = a.dims.iter().zip(&b.dims).map(|(m, n)| if m == n { *m } else { Len::Dynamic }).collect();
            let (element, writable) = (a.element.meet_without_widening(&b.element)?, a.writable && b.writable);
            Some(Type::Memory(Arc::new(Memory { element, dims, writable, shared: a.shared })))
        }
        (Type::Tuple(a), Type::Tuple(b)) if a.len() == b.len() => {
            a.iter().zip(b.iter()).map(|(a, b)| either(a, b)).collect::<Option<_>>().map(Type::Tuple)
        }
        _ => a.meet_without_widening(b),
    }
}

/// Whether a place is a variable, or an item of tuples in one.
fn is_variable(place: &Expr) -> bool {
    match &place.kind {
        ExprKind::Field(base, _) => matches!(base.ty, Type::Tuple(_)) && is_variable(base),
        kind => matches!(kind, ExprKind::Local(_)),
    }
}

impl Body<'_> {
    /// `target = value`, where the target is or holds an array.
    pub fn reassign(&mut self, target: Expr, value: Expr, span: Span) -> Expr {
        let variable = target.root().map(|local| &self.locals[local.0]).filter(|_| is_variable(&target));
        if !variable.is_some_and(|variable| variable.mutable) {
            let error = Diagnostic::new(Code::Immutable, target.span, "this array cannot be assigned");
            let error = match variable {
                Some(variable) => error
                    .label(variable.name.span, "declared here")
                    .help("only a variable from `let mut` can come to mean another array"),
                None => error,
            };
            let error = error.help("to overwrite its elements, write `copy(.., into = ..)`");
            return Expr { ty: Type::unit(), ..self.fail(error) };
        }
        self.mark_views_written(&value);
        let operands = vec![self.coerce(value, &target.ty)];
        Expr::new(ExprKind::Assign { target: Box::new(target), update: None, operands }, Type::unit(), span)
    }
}
