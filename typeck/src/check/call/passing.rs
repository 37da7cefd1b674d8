//! A call whose callee is chosen: passing its arguments, and finding the instance that they ask for.

use kern_frontend::names::NameKind;
use kern_frontend::{Code, Diagnostic};
use kern_grammar::Span;

use super::infer::{Literals, Variance};
use super::overload::{Candidate, flattened};
use super::{Arg, Call, State};
use crate::check::expr::place::surely_overlap;
use crate::check::items::header::{GenericKind, ParamPattern, Signature};
use crate::check::items::instance::{InstanceKey, Slot};
use crate::check::{Body, Mode};
use crate::limits;
use crate::tree::{Builtin, Expr, ExprKind};
use crate::types::{GenericArg, Type};
use crate::value::Value;

/// The arguments of a call, in their parameters' types.
struct Passed {
    slots: Vec<Slot>,
    /// Those that are passed at run time, each with its parameter's position, in the order written.
    arguments: Vec<(usize, Expr)>,
    /// The same for those that choose the instance.
    constants: Vec<(usize, Expr)>,
    sources: Vec<Option<(Span, Option<usize>)>>,
}

impl Body<'_> {
    /// With a `shape`, the callee is called for each item of arrays of that shape.
    pub fn call_chosen(&mut self, mut fit: Candidate, mut call: Call, shape: Option<Type>) -> Expr {
        let (signature, span, errors) = (fit.signature.clone(), call.span, self.findings.errors);
        self.note(call.name.span, Some(signature.def.span()), NameKind::Function, None);
        let takes_array = call.args.iter().any(|arg| arg.ty().is_view());
        if takes_array && self.require_thread("a function that takes a memory array", span).is_err() {
            return self.abandon(call.args, span);
        }
        let Some(generics) = self.complete(&mut fit, &mut call) else { return self.abandon(call.args, span) };
        let passed = self.pass(call.args, &fit, shape.as_ref(), span);
        let declared = self.substitute(&signature.result, &fit.solution, span);
        let shaped = |ty: &Type| shape.as_ref().map_or(ty.clone(), |shape| shape.with_leaf(ty.clone()));
        let failed =
            |ty: &Type| if ty.is_group() { Expr::error(span) } else { Expr { ty: shaped(ty), ..Expr::error(span) } };
        let lacks_type =
            generics.iter().any(|generic| matches!(generic, GenericArg::Type(ty) if ty.leaf().suppresses_errors()))
                || passed.arguments.iter().any(|(_, argument)| argument.ty.suppresses_errors());
        if self.findings.errors > errors || lacks_type {
            let arguments = passed.arguments.into_iter().map(|(_, argument)| argument).collect();
            return self.diverging(arguments, span).unwrap_or_else(|| failed(&declared));
        }
        let key = InstanceKey { def: signature.def.clone(), generics, slots: passed.slots.clone() };
        if signature.def.is_factory() {
            return self.call_factory(key, &passed, span);
        }
        let Some(instance) = self.instance(key, span) else { return failed(&declared) };
        self.uses_launch |= instance.uses_launch;
        self.height = self.height.max(instance.height);
        // What is wrong with just this instance matters only if some instance of the caller gets here.
        if !self.undecided {
            self.inherit(&instance.findings, &signature.def, &passed.sources, span);
        }
        for &(at, obligation) in &instance.obligations {
            if let Some((_, argument)) = passed.arguments.iter().chain(&passed.constants).find(|(to, _)| *to == at) {
                let param = passed.sources[at].and_then(|(_, param)| param);
                self.discharge(obligation, argument, param, &signature.params[at].name.text);
            }
        }
        if self.findings.errors > errors || instance.height >= limits::CALL_DEPTH && !self.may_nest(span) {
            return failed(&instance.result);
        }
        let (typed_fn, arguments, itemwise) = (instance.typed_fn.clone(), passed.arguments, shape.is_some());
        let call = Expr::new(ExprKind::Call { typed_fn, arguments, itemwise }, shaped(&instance.result), span);
        if signature.params.iter().any(|param| param.written_back) { self.call_in_factory(call) } else { call }
    }

    fn call_factory(&mut self, key: InstanceKey, passed: &Passed, span: Span) -> Expr {
        if key.has_unknown_constants() || self.factory.mode == Mode::FactoryDefinition {
            return Expr::known(Value::Unknown, Type::Kernel, span);
        }
        let def = key.def.clone();
        let (kernel, findings) = self.run_factory(key, span);
        self.inherit(&findings, &def, &passed.sources, span);
        kernel
    }

    fn pass(&mut self, args: Vec<Arg>, fit: &Candidate, shape: Option<&Type>, span: Span) -> Passed {
        let Signature { def, params, .. } = &*fit.signature;
        let slots = params.iter().map(|param| if param.optional { Slot::Absent } else { Slot::Default }).collect();
        let mut passed =
            Passed { slots, arguments: Vec::new(), constants: Vec::new(), sources: vec![None; params.len()] };
        for (arg, &at) in args.into_iter().zip(&fit.positions) {
            let param = &params[at];
            passed.sources[at] = Some((arg.span, arg.param()));
            self.note_argument(&arg, &param.name);
            let State::Checked(value) = arg.state else { continue };
            let expr = arg.place.filter(|_| param.written_back && !param.is_const).unwrap_or(value);
            let mut wanted = self.substitute(&param.ty, &fit.solution, span);
            if let Some(shape) = shape.filter(|_| expr.ty.has_items()) {
                let is_repeated = expr.ty.is_tile() && shape.common_shape(&expr.ty).is_some();
                wanted = if is_repeated { &expr.ty } else { shape }.with_leaf(wanted);
            }
            let expr = self.convert_argument(expr, param, &wanted);
            if param.is_const {
                let what = if def.is_factory() {
                    "a factory's argument".to_owned()
                } else {
                    format!("the argument for `{}`", param.name.text)
                };
                let value = self.require_constant(&expr, &what);
                passed.slots[at] =
                    Slot::Const(if value.is_unknown() { Value::Unknown } else { value }, expr.ty.clone());
                passed.constants.push((at, expr));
            } else {
                let says_more = expr.ty.memory().is_some() || shape.is_none() && wanted.parts().unknown;
                passed.slots[at] = Slot::Given(says_more.then(|| expr.ty.clone()));
                if param.written_back {
                    self.reject_overlap(&expr, passed.arguments.iter().filter(|(at, _)| params[*at].written_back));
                }
                passed.arguments.push((at, expr));
            }
        }
        passed
    }

    fn convert_argument(&mut self, mut expr: Expr, param: &ParamPattern, wanted: &Type) -> Expr {
        if let Some(kept) = param.any_rank.filter(|_| expr.ty.memory().is_some()) {
            let (ty, span) = (flattened(&expr.ty, kept), expr.span);
            expr = Expr::builtin(Builtin::Flat { kept }, vec![expr], ty, span);
        }
        if param.written_back && !param.is_const || wanted.memory().is_some_and(|memory| memory.writable) {
            self.require_writable(&expr, "passed as `mut`");
        }
        self.coerce(expr, wanted)
    }

    /// Checks the closures among the arguments, and settles the generics that were still open.
    pub fn complete(&mut self, fit: &mut Candidate, call: &mut Call) -> Option<Vec<GenericArg>> {
        let signature = fit.signature.clone();
        for (arg, &at) in call.args.iter_mut().zip(&fit.positions) {
            if matches!(arg.state, State::Function(..)) {
                let pattern = &signature.params[at].ty;
                let wanted = self.substitute(pattern, &fit.solution, call.span);
                let function = self.deferred(arg, &wanted);
                fit.inference.learn(pattern, &function.ty, Variance::Exact);
                let learnt = fit.inference.solve(Literals::Default);
                fit.solution.iter_mut().zip(learnt).for_each(|(known, learnt)| *known = known.take().or(learnt));
                arg.state = State::Checked(function);
            }
        }
        let is_uncertain = |ty: &Type| ty.parts().unknown || self.tentative && ty.memory().is_some();
        let uncertain = call.args.iter().any(|arg| matches!(arg.state, State::Checked(_)) && is_uncertain(arg.ty()));
        let is_given = |at: usize| {
            call.args.iter().zip(&fit.positions).any(|(arg, to)| *to == at && !matches!(arg.state, State::Absent))
        };
        let is_inferred = |generic| signature.params.iter().any(|param| mentions(&param.ty, generic));
        if !uncertain || (0..fit.solution.len()).all(|at| fit.solution[at].is_some() || !is_inferred(at)) {
            self.checker.fill_defaults(&signature.def, &mut fit.solution);
        }
        for (generic, found) in fit.solution.iter_mut().enumerate().filter(|(_, found)| found.is_none()) {
            let mentions = |at: &usize| mentions(&signature.params[*at].ty, generic);
            let mut users = (0..signature.params.len()).filter(mentions).peekable();
            let only_absent = users.peek().is_some() && users.all(|at| signature.params[at].optional && !is_given(at));
            *found = match &signature.generics[generic] {
                GenericKind::Type(..) if only_absent => Some(GenericArg::Type(Type::unit())),
                GenericKind::Const(_) if only_absent => Some(GenericArg::Const(0i64.into())),
                GenericKind::Const(_) if uncertain => Some(GenericArg::Const(Value::Unknown)),
                GenericKind::Type(..) if !uncertain => None,
                GenericKind::Const(_) => None,
                _ => Some(GenericArg::Type(Type::DEPENDENT)),
            };
        }
        self.checker.fill_defaults(&signature.def, &mut fit.solution);
        if fit.solution.contains(&None)
            || call.args.iter().any(|arg| matches!(arg.ty(), Type::Function(_)))
                && fit.inference.outside_bound(&fit.inference.solve(Literals::Default)).is_some()
        {
            let solved = fit.inference.solve(Literals::Default);
            fit.inference.problem(&solved, call.callee).into_iter().for_each(|error| self.report(error));
            return None;
        }
        Some(fit.solution.iter().flatten().cloned().collect())
    }

    fn reject_overlap<'e>(&mut self, place: &Expr, mut earlier: impl Iterator<Item = &'e (usize, Expr)>) {
        if let Some((_, other)) = earlier.find(|(_, other)| surely_overlap(place, other)) {
            let error = Diagnostic::new(Code::Overlap, place.span, "two `mut` arguments of this call overlap");
            self.report(
                error
                    .label(other.span, "the other one")
                    .help("each is copied back at the end, so one would overwrite the other"),
            );
        }
    }
}

/// Whether a generic occurs in the pattern of a parameter.
pub fn mentions(pattern: &Type, generic: usize) -> bool {
    let len = crate::types::Len::Param(generic);
    match pattern {
        Type::Array(item, count) => *count == len || mentions(item, generic),
        Type::Tile(item, shape) => shape.contains(&len) || mentions(item, generic),
        Type::Memory(memory) => memory.dims.contains(&len) || mentions(&memory.element, generic),
        Type::Function(function) => function.params.iter().chain([&function.result]).any(|ty| mentions(ty, generic)),
        _ => *pattern == Type::Param(generic) || pattern.fields().into_iter().any(|field| mentions(field, generic)),
    }
}
