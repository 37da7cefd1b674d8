//! The builtins that make and copy a host function's arrays, and `dim`.

use std::sync::Arc;

use kern_frontend::{Code, Diagnostic};
use kern_grammar::Span;

use super::Arg;
use super::generics::Explicit;
use crate::check::Body;
use crate::check::wording::{count, describe};
use crate::limits;
use crate::tree::{Builtin, Expr};
use crate::types::{Len, Memory, Type};
use crate::value::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum ArrayFunction {
    Zeros,
    Full,
    Empty,
    Copy,
    Dim,
}

fn new_array(element: Type, dims: Vec<Len>) -> Type {
    Type::Memory(Arc::new(Memory { element, dims, writable: true, shared: Some(false) }))
}

impl Body<'_> {
    /// The call has as many arguments as the function takes.
    pub fn array_function(
        &mut self,
        function: ArrayFunction,
        name: &str,
        explicit: Option<&Explicit>,
        mut args: Vec<Arg>,
        hint: &Type,
        span: Span,
    ) -> Expr {
        if function != ArrayFunction::Dim && !self.is_on_host() {
            let message = format!("`{name}` works on whole arrays in the device's memory, so it needs a `host fn`");
            let error = Diagnostic::new(Code::NeedsHost, span, message);
            self.report(error.help("a kernel has value arrays, such as `[0.0; 4]`, and takes the rest as parameters"));
            return self.abandon(args, span);
        }
        let element = match explicit {
            Some(Explicit::Type(ty, _)) => ty.clone(),
            Some(_) => self.error(Code::Arguments, span, format!("`{name}` takes the elements' type")).ty,
            None => hint.memory().map_or(Type::OPEN, |memory| memory.element.clone()),
        };
        match function {
            ArrayFunction::Dim => self.dim(args.remove(0), args.remove(0), span),
            ArrayFunction::Copy => self.copy(args, hint, span),
            ArrayFunction::Full => {
                let value = self.force(args.remove(0), &element);
                let is_bound = explicit.is_some() || !element.is_unknown() && value.ty.rank(&element).is_some();
                let value = if is_bound { self.coerce(value, &element) } else { self.default_literals(value) };
                self.allocation(value.ty.clone(), Some(value), args, span)
            }
            ArrayFunction::Zeros | ArrayFunction::Empty => {
                if element == Type::OPEN {
                    let error = Diagnostic::new(Code::CannotInfer, span, "cannot infer the type of these elements");
                    self.report(error.help(format!("spell it out: `{name}::<f32>(..)`")));
                }
                let zero = Expr::known(Value::zero(&element), element.clone(), span);
                self.allocation(element, Some(zero).filter(|_| function == ArrayFunction::Zeros), args, span)
            }
        }
    }

    fn allocation(&mut self, element: Type, fill: Option<Expr>, lengths: Vec<Arg>, span: Span) -> Expr {
        let parts = element.parts();
        let problem = match lengths.len() {
            _ if parts.compile_time || parts.view || element.is_group() => {
                Some(format!("an array cannot hold {}", describe(&element)))
            }
            0..=limits::RANK => None,
            _ => Some(format!("a memory array has at most {} dimensions", limits::RANK)),
        };
        if let Some(problem) = problem {
            self.error(Code::BadType, span, problem);
            return self.abandon(lengths, span);
        }
        let (is_filled, mut operands, mut dims) = (fill.is_some(), Vec::from_iter(fill), Vec::new());
        for length in lengths {
            let length = self.force(length, &Type::I64);
            let length = self.extent(length);
            let known = self.try_constant(&length).map(|len| len.as_len());
            dims.push(known.filter(|len| !matches!(len, Len::Known(..0))).unwrap_or(Len::Dynamic));
            operands.push(length);
        }
        Expr::builtin(Builtin::Allocate { is_filled }, operands, new_array(element, dims), span)
    }

    fn memory_argument(&mut self, arg: Arg, hint: &Type, function: &str) -> Option<(Expr, Memory)> {
        let array = self.force(arg, hint);
        let memory = array.ty.memory().cloned();
        if memory.is_none() && !array.ty.suppresses_errors() {
            let message = format!("`{function}` takes a memory array, not {}", describe(&array.ty));
            self.error(Code::Mismatch, array.span, message);
        }
        Some((array, memory?))
    }

    fn copy(&mut self, mut args: Vec<Arg>, hint: &Type, span: Span) -> Expr {
        let into = (args.len() > 1).then(|| self.memory_argument(args.remove(1), &Type::OPEN, "copy"));
        let hint = into.iter().flatten().next().map_or(hint, |(into, _)| &into.ty).clone();
        let (from, own, into) = match (self.memory_argument(args.remove(0), &hint, "copy"), into) {
            (Some((from, own)), None) => {
                return Expr::builtin(Builtin::Copy, vec![from], new_array(own.element, own.dims), span);
            }
            (Some((from, own)), Some(Some((into, _)))) => (from, own, into),
            _ => return Expr::error(span),
        };
        self.require_writable(&into, "copied into");
        if !new_array(own.element, own.dims).fits(&into.ty) {
            let message = format!("`copy` needs one type and shape, but this is `{}`", into.ty);
            let error = Diagnostic::new(Code::Mismatch, into.span, message);
            self.report(error.label(from.span, format!("this is `{}`", from.ty)));
        }
        Expr::builtin(Builtin::Copy, vec![from, into], Type::unit(), span)
    }

    fn dim(&mut self, array: Arg, axis: Arg, span: Span) -> Expr {
        let (array, axis) = (self.memory_argument(array, &Type::OPEN, "dim"), self.expect_argument(axis, &Type::I64));
        let (Some((array, memory)), Some(at)) = (array, self.require_constant(&axis, "an axis").as_int()) else {
            return Expr { ty: Type::I64, ..Expr::error(span) };
        };
        match usize::try_from(at).ok().filter(|at| *at < memory.dims.len()) {
            Some(at)
                if array.is_plain()
                    && let Len::Known(len) = memory.dims[at] =>
            {
                Expr::int(len, span)
            }
            Some(at) => Expr::builtin(Builtin::Dim(at), vec![array], Type::I64, span),
            None => {
                let message = format!("this array has {}, and so no axis {at}", count(memory.dims.len(), "dimension"));
                Expr { ty: Type::I64, ..self.error(Code::BadIndex, axis.span, message) }
            }
        }
    }
}
