//! Calls: checking their arguments, and finding out what they call.

mod array_builtin;
pub mod bitcast;
pub mod builtin;
pub mod closure;
pub mod generics;
pub mod infer;
pub mod intrinsic;
mod launch;
pub mod message;
mod operator_call;
pub mod overload;
pub mod overload_set;
pub mod passing;
pub mod specialise;
mod view_builtin;

use std::sync::Arc;

use kern_frontend::names::NameKind;
use kern_frontend::{Code, Diagnostic, Modules};
use kern_grammar::{Span, ast};

use self::infer::Literals;
use self::overload::{Argument, ArgumentKind, Candidate, Mismatch, best};
use self::overload_set::OverloadSet;
use super::items::header::{GenericKind, Signature};
use super::names::{Callee, absent};
use super::scope::{Binding, Meaning};
use super::wording::{count, describe};
use super::{Body, BuiltinFunction};
use crate::check::call::generics::Explicit;
use crate::eval::Frame;
use crate::tree::{Expr, ExprKind};
use crate::types::{Bound, Type};

/// An argument on its way to a parameter.
pub struct Arg<'a> {
    pub name: Option<&'a ast::Name>,
    pub span: Span,
    /// What the argument means, if it is a bare name.
    pub binding: Option<Binding>,
    pub state: State<'a>,
    /// In a running factory, the place that a checked argument was read from.
    pub place: Option<Expr>,
    /// In a running factory, the variables as an argument that is not yet checked found them.
    frame: Option<Frame>,
}

pub enum State<'a> {
    Checked(Expr),
    /// Its type depends on its context, so it is checked after the others.
    Late(&'a ast::Expr),
    /// A closure or a function's name, which is checked once the callee is chosen.
    Function(&'a ast::Expr, Option<Type>),
    Absent,
}

/// A call whose callee is still to be chosen.
pub struct Call<'a> {
    pub name: &'a ast::Name,
    /// The name with what stands around it, as in `coop::sum::<f32>`.
    pub callee: Span,
    pub explicit: Vec<Explicit>,
    pub args: Vec<Arg<'a>>,
    pub hint: &'a Type,
    pub span: Span,
}

type Matches = (Vec<Candidate>, Vec<(Arc<Signature>, Mismatch)>);

impl Arg<'_> {
    /// A positional argument that the program does not spell as one.
    pub fn checked(span: Span, expr: Expr) -> Self {
        Arg { name: None, span, binding: None, state: State::Checked(expr), place: None, frame: None }
    }

    pub fn ty(&self) -> &Type {
        if let State::Checked(expr) = &self.state { &expr.ty } else { &Type::OPEN }
    }

    /// The caller's own parameter, if the argument is just that.
    pub fn param(&self) -> Option<usize> {
        self.binding.as_ref()?.param
    }

    fn summary(&self) -> Argument {
        let kind = match &self.state {
            State::Checked(_) | State::Late(_) => ArgumentKind::Value(self.ty().clone()),
            State::Function(_, ty) => ArgumentKind::Function(ty.clone()),
            State::Absent => ArgumentKind::Absent,
        };
        Argument { name: self.name.cloned(), span: self.span, kind }
    }
}

/// Whether the type that an expression is checked against can change its own, other than by typing its literals.
fn heeds_hint(expr: &ast::Expr) -> bool {
    match &expr.kind {
        ast::ExprKind::Call(..) | ast::ExprKind::Struct(..) => true,
        ast::ExprKind::Paren(inner) | ast::ExprKind::Unary(_, inner) | ast::ExprKind::Repeat(inner, _) => {
            heeds_hint(inner)
        }
        ast::ExprKind::Binary(_, left, right) => heeds_hint(left) || heeds_hint(right),
        ast::ExprKind::Tuple(items) | ast::ExprKind::Array(items) => items.is_empty() || items.iter().any(heeds_hint),
        _ => false,
    }
}

impl Body<'_> {
    pub fn call(&mut self, callee: &ast::Expr, arguments: &[ast::Argument], hint: &Type, span: Span) -> Expr {
        let ast::ExprKind::Path(path) = &callee.kind else {
            let callee = self.typed(callee);
            let args = self.arguments(arguments);
            return self.invoke(callee, args, span);
        };
        if let Some(gradient) = self.call_of_grad(path, arguments, span) {
            return gradient;
        }
        self.call_path(path, |this| this.arguments(arguments), hint, span)
    }

    /// A call of what a path names, with the arguments that `args` checks.
    pub fn call_path<'a>(
        &mut self,
        path: &'a ast::Path,
        args: impl FnOnce(&mut Self) -> Vec<Arg<'a>>,
        hint: &'a Type,
        span: Span,
    ) -> Expr {
        let (callee, explicit) = (self.callee(path, None), self.explicit_generics(&path.generics));
        let call = Call { name: path.last(), callee: path.span, explicit, args: args(self), hint, span };
        match callee {
            Some(callee) => self.dispatch(callee, call),
            None => {
                let qualifier = self.qualifier(path);
                self.unknown_name(&qualifier, path.last(), "function");
                self.abandon(call.args, span)
            }
        }
    }

    /// `a.f(b)`, which is `f(a, b)`.
    pub fn method(
        &mut self,
        receiver: &ast::Expr,
        path: &ast::Path,
        arguments: &[ast::Argument],
        hint: &Type,
        span: Span,
    ) -> Expr {
        let name = path.last();
        let mut first = self.argument(None, receiver);
        if matches!(first.state, State::Late(_)) {
            first.state = State::Checked(self.deferred(&first, &Type::OPEN));
        }
        let (ty, home) = (first.ty().clone(), self.home_of(first.ty()));
        self.note_receiver(&ty, name.span);
        let (explicit, mut args) = (self.explicit_generics(&path.generics), self.arguments(arguments));
        let holds_function =
            |field: &crate::types::Field| field.name.text == name.text && matches!(field.ty, Type::Function(_));
        if matches!(&ty, Type::Struct(record) if record.fields.iter().any(holds_function)) {
            let base = self.force(first, &Type::OPEN);
            let callee = self.field_of(base, name, receiver.span.to(name.span));
            return self.invoke(callee, args, span);
        }
        let failed = matches!(first.state, State::Checked(_)) && ty.suppresses_errors();
        args.insert(0, first);
        match self.callee(path, home).filter(|_| !failed) {
            Some(callee) => self.dispatch(callee, Call { name, callee: path.span, explicit, args, hint, span }),
            None => {
                if !failed {
                    self.unknown_among(&super::names::Qualifier::None, name, "function", home);
                }
                self.abandon(args, span)
            }
        }
    }

    fn dispatch(&mut self, callee: Callee, call: Call) -> Expr {
        match callee {
            Callee::Value(callee) => self.invoke(callee, call.args, call.span),
            Callee::Kernels { values, functions } => self.launch(values, functions, call),
            Callee::Intrinsic => self.intrinsic(call),
            Callee::Functions { set, builtin } => self.call_functions(&set, builtin, call),
        }
    }

    fn arguments<'a>(&mut self, arguments: &'a [ast::Argument]) -> Vec<Arg<'a>> {
        if let Some(pair) = arguments.windows(2).find(|pair| pair[0].name.is_some() && pair[1].name.is_none()) {
            self.error(Code::Arguments, pair[1].value.span, "a positional argument cannot follow a named one");
        }
        arguments.iter().map(|argument| self.argument(argument.name.as_ref(), &argument.value)).collect()
    }

    fn argument<'a>(&mut self, name: Option<&'a ast::Name>, syntax: &'a ast::Expr) -> Arg<'a> {
        let path = if let ast::ExprKind::Path(path) = &syntax.kind { Some(path) } else { None };
        let binding = path.and_then(|path| self.binding(path));
        let mut place = None;
        let state = if let Some(binding @ Binding { meaning: Meaning::Absent, .. }) = &binding {
            self.mark_used(binding.span);
            self.note_binding(syntax.span, binding);
            State::Absent
        } else if let ast::ExprKind::Closure(closure) = &syntax.kind {
            State::Function(syntax, Some(self.closure_outline(closure)))
        } else if let Some((path, defs)) = path.and_then(|path| Some((path, self.names_functions(path)?))) {
            State::Function(syntax, self.sole_function_type(&defs, path))
        } else if heeds_hint(syntax)
            && (matches!(syntax.kind, ast::ExprKind::Struct(..)) || self.takes_any_type(syntax))
        {
            State::Late(syntax)
        } else {
            let checked = self.place(syntax, &Type::OPEN);
            match self.read_in_factory(&checked) {
                Some(value) => {
                    place = Some(checked);
                    State::Checked(value)
                }
                None => State::Checked(checked),
            }
        };
        let frame =
            if matches!(state, State::Late(_) | State::Function(..)) { self.defer_in_factory(syntax) } else { None };
        Arg { name, span: syntax.span, binding, state, place, frame }
    }

    /// Checks an argument that had to wait for its context.
    pub fn deferred(&mut self, arg: &Arg, hint: &Type) -> Expr {
        let (State::Late(syntax) | State::Function(syntax, _)) = arg.state else { return Expr::error(arg.span) };
        let Some(frame) = arg.frame.clone() else { return self.expr(syntax, hint) };
        let present = std::mem::replace(&mut self.factory.frame, frame);
        let checked = self.expr(syntax, hint);
        self.factory.frame = present;
        checked
    }

    /// An argument's expression, checked now if it has not been.
    pub fn force(&mut self, arg: Arg, hint: &Type) -> Expr {
        match arg.state {
            State::Checked(expr) => expr,
            State::Absent => self.fail(absent(arg.span, self.text(arg.span))),
            State::Late(_) | State::Function(..) => self.deferred(&arg, hint),
        }
    }

    /// Gives up on a call whose error is reported. Whatever it names counts as used.
    pub fn abandon(&mut self, args: Vec<Arg>, span: Span) -> Expr {
        args.iter().for_each(|arg| self.skip(arg.span));
        Expr::error(span)
    }

    /// A call of a function value.
    fn invoke(&mut self, callee: Expr, args: Vec<Arg>, span: Span) -> Expr {
        let problem = match &callee.ty {
            Type::Function(function)
                if args.len() == function.params.len() && args.iter().all(|arg| arg.name.is_none()) =>
            {
                let mut checked = Vec::new();
                for (arg, ty) in args.into_iter().zip(&function.params) {
                    let expr = self.force(arg, ty);
                    checked.push((checked.len(), self.coerce(expr, ty)));
                }
                let result = function.result.clone();
                return Expr::new(ExprKind::Invoke(Box::new(callee), checked), result, span);
            }
            Type::Function(function) => {
                format!("this function takes {}, by position", count(function.params.len(), "argument"))
            }
            Type::Kernel if self.is_on_host() => return self.launch_value(&callee, args, span),
            Type::Unknown(_) | Type::Never => return self.abandon(args, span),
            Type::Memory(_) | Type::Array(..) => "an array cannot be called: index it with `[..]`".to_owned(),
            other => format!("{} cannot be called", describe(other)),
        };
        self.error(Code::Arguments, span, problem);
        self.abandon(args, span)
    }

    fn matches(
        &mut self,
        signatures: &[Arc<Signature>],
        call: &Call,
        summaries: &[Argument],
        literals: Literals,
    ) -> Matches {
        let (mut fits, mut mismatches) = (Vec::new(), Vec::new());
        for signature in signatures {
            let spelt = self.spelt_generics(signature, &call.explicit, call.callee).map_err(Mismatch::Spelt);
            match spelt.and_then(|spelt| self.fit(signature, spelt, summaries, call.hint, literals)) {
                Ok(fit) => fits.push(fit),
                Err(mismatch) => mismatches.push((signature.clone(), mismatch)),
            }
        }
        (fits, mismatches)
    }

    /// The candidates that are no fallback, if there are both kinds and one of these may accept the call.
    fn rivals(&mut self, signatures: &[Arc<Signature>], call: &Call) -> Option<Vec<Arc<Signature>>> {
        signatures.iter().find(|signature| signature.def.is_fallback())?;
        let rivals: Vec<_> = signatures.iter().filter(|signature| !signature.def.is_fallback()).cloned().collect();
        let summaries: Vec<_> = call.args.iter().map(Arg::summary).collect();
        (!self.matches(&rivals, call, &summaries, Literals::LeaveOpen).0.is_empty()).then_some(rivals)
    }

    /// Checks each late argument against its parameter's type, where the candidates agree on that.
    fn check_late(&mut self, signatures: &[Arc<Signature>], call: &mut Call) {
        for at in 0..call.args.len() {
            if matches!(call.args[at].state, State::Late(_)) {
                let summaries: Vec<_> = call.args.iter().map(Arg::summary).collect();
                let mut wanted = signatures.iter().filter_map(|signature| {
                    let fit =
                        self.matches(std::slice::from_ref(signature), call, &summaries, Literals::LeaveOpen).0.pop()?;
                    Some(self.substitute(&signature.params[fit.positions[at]].ty, &fit.solution, call.span))
                });
                let hint = wanted.next().filter(|first| wanted.all(|other| other == *first));
                call.args[at].state = State::Checked(self.deferred(&call.args[at], &hint.unwrap_or(Type::OPEN)));
            }
        }
    }

    /// The standard library's functions of scalars also work item by item on value arrays and tiles.
    fn is_itemwise(&self, signature: &Signature) -> bool {
        let is_scalar = |ty: &Type| match ty {
            Type::Param(at) => {
                matches!(signature.generics[*at], GenericKind::Type(bound, _) if Bound::of(|_| true).includes(bound))
            }
            _ => ty.scalar().is_some(),
        };
        self.checker.is_standard(signature.def.module)
            && is_scalar(&signature.result)
            && signature.params.iter().all(|param| is_scalar(&param.ty))
    }

    /// Matches a call as if each value array among its arguments were one of its items.
    fn itemwise_matches(&mut self, signatures: &[Arc<Signature>], call: &Call) -> (Vec<Argument>, Matches) {
        let itemwise: Vec<_> = signatures.iter().filter(|signature| self.is_itemwise(signature)).cloned().collect();
        let leaves = call.args.iter().map(|arg| match arg.ty() {
            Type::Array(..) | Type::Tile(..) => {
                Argument { kind: ArgumentKind::Value(arg.ty().leaf().clone()), ..arg.summary() }
            }
            _ => arg.summary(),
        });
        let leaves: Vec<_> = leaves.collect();
        let matches = self.matches(&itemwise, call, &leaves, Literals::Default);
        (leaves, matches)
    }

    fn call_functions(&mut self, set: &OverloadSet, builtin: Option<&BuiltinFunction>, mut call: Call) -> Expr {
        let Some(candidates) = self.candidates(set, call.callee) else { return self.abandon(call.args, call.span) };
        let signatures = &candidates.all;
        if !signatures.is_empty() {
            let rivals = self.rivals(signatures, &call);
            self.check_late(rivals.as_ref().unwrap_or(signatures), &mut call);
        }
        let mut summaries: Vec<_> = call.args.iter().map(Arg::summary).collect();
        // Why the others do not fit matters only if none does.
        let likely = candidates.likely(&summaries);
        let (mut fits, mut mismatches) = self.matches(&likely, &call, &summaries, Literals::Default);
        if fits.is_empty() && likely.len() < signatures.len() {
            (fits, mismatches) = self.matches(signatures, &call, &summaries, Literals::Default);
        }
        if fits.iter().any(|fit| !fit.signature.def.is_fallback()) {
            fits.retain(|fit| !fit.signature.def.is_fallback());
        }
        if mismatches.iter().any(|(signature, _)| !signature.def.is_fallback()) {
            mismatches.retain(|(signature, mismatch)| !signature.def.is_fallback() || mismatch.nearness() == 2);
        }
        if let Some(builtin) = builtin.filter(|builtin| builtin.stands_in(&call))
            && fits.is_empty()
            && mismatches.iter().all(|(it, mismatch)| mismatch.nearness() < 2 || it.def.module == Modules::PRELUDE)
        {
            self.note(call.name.span, None, NameKind::Function, None);
            return self.builtin(builtin, call);
        }
        let mut shape = None;
        if fits.is_empty()
            && let Some(array) = call.args.iter().map(Arg::ty).find(|ty| ty.has_items())
        {
            let array = call.args.iter().fold(array.clone(), |all, arg| all.common_shape(arg.ty()).unwrap_or(all));
            let (leaves, (lifted, failed)) = self.itemwise_matches(signatures, &call);
            let is_near = |(_, mismatch): &(_, Mismatch)| mismatch.nearness() == 2;
            if !lifted.is_empty() || failed.iter().any(is_near) && !mismatches.iter().any(is_near) {
                (fits, mismatches, summaries, shape) = (lifted, failed, leaves, Some(array));
            }
        }
        let uncertain = call
            .args
            .iter()
            .any(|arg| matches!(&arg.state, State::Checked(expr) if expr.ty.leaf().suppresses_errors()));
        let error = match best(&fits).as_slice() {
            [_, ..] if uncertain && fits.len() > 1 => None,
            [only] => return self.call_chosen(fits.swap_remove(*only), call, shape),
            [] => Some(self.call_mismatch(mismatches, &summaries, &call)),
            // An unknown length fits them all; each instance will know.
            _ if call.args.iter().any(|arg| matches!(arg.state, State::Checked(_)) && arg.ty().parts().unknown) => None,
            several => {
                Some(self.ambiguous(&several.iter().map(|at| &*fits[*at].signature).collect::<Vec<_>>(), call.span))
            }
        };
        self.note(call.name.span, set.defs.first().map(|def| def.span()), NameKind::Function, None);
        if let Some(error) = error {
            self.report(error);
        }
        self.abandon(call.args, call.span)
    }

    /// The error for a call that nothing accepts, with the fix for an argument that only needs an `as`.
    fn call_mismatch(
        &self,
        mismatches: Vec<(Arc<Signature>, Mismatch)>,
        summaries: &[Argument],
        call: &Call,
    ) -> Diagnostic {
        let mut near = mismatches.iter().filter(|(_, mismatch)| mismatch.nearness() == 2);
        let cast = match (near.next(), near.next()) {
            (Some((_, Mismatch::Type { argument, wanted, .. })), None) => Some((&call.args[*argument], wanted.clone())),
            _ => None,
        };
        let error = self.no_overload(mismatches, summaries, call.span);
        match cast {
            Some((Arg { state: State::Checked(expr), .. }, wanted)) => self.suggest_cast(error, expr, &wanted),
            _ => error,
        }
    }
}
