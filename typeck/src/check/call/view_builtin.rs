//! The builtins that work on memory: views, wide moves and atomics.

use kern_frontend::names::NameKind;
use kern_frontend::{Code, Diagnostic};
use kern_grammar::Span;
use kern_ir::{AtomicOp, Scalar};

use super::Arg;
use super::generics::Explicit;
use super::overload::flattened;
use crate::check::Body;
use crate::check::expr::place::{memory_of, with_dims};
use crate::check::wording::describe;
use crate::limits;
use crate::tree::{Builtin, Expr};
use crate::types::{Len, Type};

/// The functions whose first argument is a memory array.
#[derive(Clone, Copy, PartialEq)]
pub enum View {
    Flat,
    Reshape,
    Transpose,
    Read,
    Write,
}

impl Body<'_> {
    pub fn atomic(&mut self, op: AtomicOp, name: &str, mut args: Vec<Arg>, span: Span) -> Expr {
        let place = self.force(args.remove(0), &Type::OPEN);
        let operands: Vec<_> = args.into_iter().map(|arg| self.force(arg, &place.ty)).collect();
        // `atomic_add` on a value array is one atomic for each item.
        let item = if op == AtomicOp::Add { place.ty.leaf() } else { &place.ty };
        if !place.ty.suppresses_errors() && (memory_of(&place).is_none() || item.scalar().is_none()) {
            place.root().into_iter().for_each(|local| self.mark_touched(self.locals[local.0].name.span));
            let error = Diagnostic::new(
                Code::BadAtomic,
                place.span,
                format!("`{name}` takes one scalar in a writable memory array"),
            );
            let root = place.root().map(|local| &self.locals[local.0]);
            let help = match root.filter(|root| root.role == NameKind::Parameter && root.mutable) {
                Some(param) => format!(
                    "`{}` is a copy, since `mut` copies a value in and back; pass the array and the index instead",
                    param.name.text
                ),
                None => format!("name the element: `{name}(counts[i], ..)`"),
            };
            return self.fail(error.here(format!("this is {}", describe(&place.ty))).help(help));
        }
        let (true, Some(scalar)) = (self.require_writable(&place, "changed atomically"), item.scalar()) else {
            return Expr::error(span);
        };
        let is_word = scalar.bytes() >= 4;
        let (suits, types) = match op {
            AtomicOp::And | AtomicOp::Or | AtomicOp::Xor => (is_word && scalar.is_int(), "32- and 64-bit integers"),
            AtomicOp::Add => (is_word || scalar.is_half(), "32- and 64-bit integers and floats of any size"),
            _ => (is_word, "32- and 64-bit integers and floats"),
        };
        if !suits {
            return self.error(Code::BadAtomic, place.span, format!("`{name}` works on {types}, not on `{scalar}`"));
        }
        let operands: Vec<_> = operands.into_iter().map(|operand| self.coerce(operand, &place.ty)).collect();
        let ty = if op == AtomicOp::Store || *item != place.ty { Type::unit() } else { scalar.into() };
        Expr::builtin(Builtin::Atomic(op), [place].into_iter().chain(operands).collect(), ty, span)
    }

    pub fn view_function(
        &mut self,
        (function, name): (View, &str),
        mut args: Vec<Arg>,
        explicit: Option<&Explicit>,
        hint: &Type,
        span: Span,
    ) -> Expr {
        let view = self.force(args.remove(0), &Type::OPEN);
        let is_move = matches!(function, View::Read | View::Write);
        let Some(memory) = view.ty.memory().filter(|memory| !is_move || memory.dims.len() == 1).cloned() else {
            if !view.ty.suppresses_errors() {
                let wanted = if is_move { "a memory array of one dimension" } else { "a memory array" };
                self.error(Code::Mismatch, view.span, format!("`{name}` takes {wanted}, not {}", describe(&view.ty)));
            }
            self.skip(view.span);
            return self.abandon(args, span);
        };
        let items = (function == View::Write).then(|| args.remove(1));
        let mut operands = vec![view];
        for arg in args {
            let value = self.force(arg, &Type::OPEN);
            operands.push(self.integer(value, if is_move { "an index" } else { "a dimension" }));
        }
        let array = |len| Type::array(memory.element.clone(), len);
        let (builtin, ty) = match (function, items) {
            (View::Flat, _) => (Builtin::Flat { kept: 0 }, flattened(&operands[0].ty, 0)),
            (View::Transpose, _) => match memory.dims.as_slice() {
                [leading @ .., rows, columns] => {
                    (Builtin::Transpose, with_dims(&memory, [leading, &[*columns, *rows]].concat()))
                }
                _ => {
                    return self.error(
                        Code::Mismatch,
                        span,
                        "`transpose` takes a memory array of at least two dimensions",
                    );
                }
            },
            (View::Reshape, _) if operands.len() > limits::RANK + 1 => {
                return self.error(
                    Code::BadType,
                    span,
                    format!("a memory array has at most {} dimensions", limits::RANK),
                );
            }
            (View::Reshape, _) => {
                let dims =
                    operands[1..].iter().map(|dim| self.try_constant(dim).map_or(Len::Dynamic, |len| len.as_len()));
                (Builtin::Reshape, with_dims(&memory, dims.collect()))
            }
            (_, Some(items)) => {
                self.require_writable(&operands[0], "written");
                operands.push(self.expect_argument(items, &array(Len::Unknown)));
                (Builtin::Write, Type::unit())
            }
            (View::Read | View::Write, None) => match self.read_length(explicit, hint, span) {
                Some(len) => (Builtin::Read, self.within_size(array(len), span)),
                None => return Expr::error(span),
            },
        };
        Expr::builtin(builtin, operands, ty, span)
    }

    fn read_length(&mut self, explicit: Option<&Explicit>, hint: &Type, span: Span) -> Option<Len> {
        match (explicit, hint) {
            (Some(Explicit::Const(len)), _) => {
                let len = self.coerce(len.clone(), &Scalar::I64.into());
                let len = self.require_constant(&len, "the length of a `read`").as_len();
                if len.known().is_none_or(|len| len >= 0) {
                    return Some(len);
                }
                self.error(Code::BadType, span, "an array's length cannot be negative");
            }
            (Some(Explicit::Type(Type::Unknown(_), _)), _) => {}
            (None, Type::Array(_, len)) if *len != Len::Unknown || self.tentative => return Some(*len),
            _ => _ = self.error(Code::CannotInfer, span, "`read` needs to know how many elements: `read::<4>(x, at)`"),
        }
        None
    }
}
