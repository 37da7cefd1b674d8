//! Instances of functions: checking each once, and passing what was found in it on to its callers.

use std::sync::{Arc, OnceLock};

use kern_frontend::{Code, Diagnostic, Modules};
use kern_grammar::{Span, ast};

use super::call::{Call, State};
use super::header::GenericKind;
use super::names::last_name;
use super::overload::{Fit, flattened};
use super::place::surely_overlap;
use super::{Body, Def, Finding, Launch, Mode};
use crate::NameKind;
use crate::tree::{Builtin, Expr, ExprKind, Parameter, Pattern, Routine};
use crate::types::{Argument, Type};
use crate::value::{Shared, Value};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct InstanceKey {
    pub def: Shared<Def>,
    pub generics: Vec<Argument>,
    pub slots: Vec<Slot>,
}

/// What an instance knows of one argument.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    /// With the argument's type, where that says more than the parameter's.
    Given(Option<Type>),
    Const(Value, Type),
    /// Where the function is defined: any constant, or given or not.
    Unknown,
    Absent,
    Default,
}

pub struct Instance {
    routine: Arc<Routine>,
    result: Type,
    pub findings: Vec<Finding>,
    duties: Vec<(usize, Duty)>,
    uses_launch: bool,
    height: usize,
}

/// What the standard library asks of an argument, where only the caller can tell.
#[derive(Clone, Copy, PartialEq)]
pub enum Duty {
    NotNegative,
    NotVector,
}

/// Where each parameter's argument stands, and which of the caller's parameters it is.
type Sources = [Option<(Span, Option<usize>)>];

/// How many of the calls that led to an error are shown.
const SHOWN_CALLS: usize = 4;

impl InstanceKey {
    fn has_unknown_constants(&self) -> bool {
        self.generics.iter().any(Argument::is_unknown)
            || self.slots.iter().any(|slot| matches!(slot, Slot::Const(value, _) if value.is_unknown()))
    }
}

impl Body<'_> {
    /// The instance for `key`, unless it is the one being checked or a limit is passed.
    pub(super) fn instance(&mut self, key: InstanceKey, span: Span) -> Option<Arc<Instance>> {
        let mut entry = (key, None);
        if let Some(Some(instance)) = self.checker.instances.get(&entry) {
            return Some(instance.clone());
        }
        entry.1 = Some(self.launch);
        match self.checker.instances.get(&entry).cloned() {
            Some(Some(instance)) => return Some(instance),
            Some(None) if entry.0.has_unknown_constants() => return None,
            Some(None) => {
                let def = &entry.0.def;
                let error = Diagnostic::new(
                    Code::Recursion,
                    span,
                    format!("`{}` reaches itself through this call", def.name()),
                );
                self.report(
                    error
                        .label(def.span(), "declared here")
                        .help("Kern inlines every call, so it has no recursion: use a loop"),
                );
                return None;
            }
            None if !self.may_descend(span) => return None,
            None => self.checker.instances.insert(entry.clone(), None),
        };
        let (key, launch) = (&entry.0, self.launch);
        let mut body = self.checker.body_of(&key.def, &key.generics);
        body.launch = launch;
        body.tentative |= launch == Launch::Unknown || key.has_unknown_constants();
        let instance = Arc::new(body.function_instance(&key.def, key.def.function()?, &key.slots));
        drop(body);
        if !instance.uses_launch {
            self.checker.instances.remove(&entry);
            entry.1 = None;
        }
        self.checker.instances.insert(entry, Some(instance.clone()));
        Some(instance)
    }

    fn function_instance(&mut self, def: &Def, function: &ast::Function, slots: &[Slot]) -> Instance {
        if def.is_factory() {
            self.mode = Mode::FactoryDefinition;
        }
        let mut header = self.declare_params(function, slots);
        for ((param, declared), slot) in function.params.iter().zip(&header.params).zip(slots) {
            let Some(default) = param.default.as_ref().filter(|_| *slot == Slot::Default || !self.is_standard()) else {
                continue;
            };
            let ty = self.locals[declared.local.0].ty.clone();
            if param.optional || ty.memory().is_some() {
                self.error(Code::Arguments, default.span, "a `?` parameter or a memory array cannot have a default");
                continue;
            }
            let value = self.expect(default, &ty);
            if *slot == Slot::Default {
                header
                    .prologue
                    .push(Expr::bind(Pattern::Local { local: declared.local, mutable: declared.written_back }, value));
            }
        }
        let result = self.result_type(function);
        self.result = Some(result.clone());
        header.prologue.push(self.expect_block(&function.body, &result));
        let mut routine = self.routine(header.params, Expr::block(header.prologue, function.body.span), 0);
        routine.prelude_name = (def.module == Modules::PRELUDE).then(|| function.name.text.clone());
        let (findings, duties) = (self.take_findings(), std::mem::take(&mut self.duties));
        Instance {
            routine: Arc::new(routine),
            result,
            findings,
            duties,
            uses_launch: self.uses_launch,
            height: self.height + 1,
        }
    }

    /// Packs up a body that was checked since there were `errors` errors.
    pub(super) fn routine(&self, params: Vec<Parameter>, body: Expr, errors: usize) -> Routine {
        let first = params.first().map_or(0, |param| param.local.0);
        let indexed = self.indexed.iter().copied().filter(|local| local.0 >= first).collect();
        let lacks_type = self.locals[first..].iter().any(|local| local.ty.parts().unknown);
        let (failed, reaches_outside) = (self.errors > errors, OnceLock::new());
        Routine { params, body, indexed, failed, lacks_type, prelude_name: None, reaches_outside }
    }

    /// Finishes a call whose callee is chosen. With a `shape`, it is called for each item of arrays of that shape.
    pub(super) fn call_chosen(&mut self, mut fit: Fit, mut call: Call, shape: Option<Type>) -> Expr {
        let (signature, span, errors) = (fit.signature.clone(), call.span, self.errors);
        self.note(last_name(call.path).span, Some(signature.def.span()), NameKind::Function, None);
        let Some(generics) = self.complete(&mut fit, &mut call) else { return self.abandon(call.args, span) };
        let mut slots: Vec<_> =
            signature.params.iter().map(|param| if param.optional { Slot::Absent } else { Slot::Default }).collect();
        let (mut arguments, mut constants) = (Vec::<(usize, Expr)>::new(), Vec::new());
        let mut sources = vec![None; slots.len()];
        for (arg, &at) in call.args.into_iter().zip(&fit.positions) {
            let param = &signature.params[at];
            sources[at] = Some((arg.syntax.span, arg.param()));
            self.note_argument(&arg, &param.name);
            let State::Checked(value) = arg.state else { continue };
            let mut expr = arg.place.filter(|_| param.written_back && !param.is_const).unwrap_or(value);
            let mut wanted = self.substitute(&param.ty, &fit.solution, span);
            if let (Some(shape), Type::Array(..)) = (&shape, &expr.ty) {
                wanted = shape.with_leaf(wanted);
            }
            if param.any_rank && expr.ty.memory().is_some() {
                let (ty, span) = (flattened(&expr.ty), expr.span);
                expr = Expr::builtin(Builtin::Flat, vec![expr], ty, span);
            }
            if param.written_back && !param.is_const || wanted.memory().is_some_and(|memory| memory.writable) {
                self.require_writable(&expr, "passed as `mut`");
            }
            let expr = self.coerce(expr, &wanted);
            if param.is_const {
                let what = if signature.def.is_factory() {
                    "a factory's argument".to_owned()
                } else {
                    format!("the argument for `{}`", param.name.text)
                };
                let value = self.require_constant(&expr, &what);
                slots[at] = Slot::Const(if value.is_unknown() { Value::Unknown } else { value }, expr.ty.clone());
                constants.push((at, expr));
            } else {
                let says_more = expr.ty.memory().is_some() || shape.is_none() && wanted.parts().unknown;
                slots[at] = Slot::Given(says_more.then(|| expr.ty.clone()));
                if param.written_back {
                    self.reject_overlap(&expr, arguments.iter().filter(|(at, _)| signature.params[*at].written_back));
                }
                arguments.push((at, expr));
            }
        }
        let declared = self.substitute(&signature.result, &fit.solution, span);
        let failed = |ty: Type| Expr {
            ty: if ty.is_group() {
                Type::Unknown
            } else {
                shape.as_ref().map_or(ty.clone(), |shape| shape.with_leaf(ty))
            },
            ..Expr::error(span)
        };
        let key = InstanceKey { def: signature.def.clone(), generics, slots };
        let lacks_type =
            key.generics.iter().any(|generic| matches!(generic, Argument::Type(ty) if ty.leaf().is_silent()));
        if self.errors > errors || lacks_type || arguments.iter().any(|(_, argument)| argument.ty.is_silent()) {
            let arguments = arguments.into_iter().map(|(_, argument)| argument).collect();
            return self.diverging(arguments, span).unwrap_or_else(|| failed(declared));
        }
        if signature.def.is_factory() {
            if key.has_unknown_constants() || self.mode == Mode::FactoryDefinition {
                return Expr::known(Value::Unknown, Type::Kernel, span);
            }
            let (kernel, findings) = self.run_factory(key, span);
            self.inherit(&findings, &signature.def, &sources, span);
            return kernel;
        }
        let Some(instance) = self.instance(key, span) else { return failed(declared) };
        self.uses_launch |= instance.uses_launch;
        self.height = self.height.max(instance.height);
        // What is wrong with just this instance matters only if some instance of the caller gets here.
        if !self.undecided {
            self.inherit(&instance.findings, &signature.def, &sources, span);
        }
        for &(at, duty) in &instance.duties {
            if let Some((_, argument)) = arguments.iter().chain(&constants).find(|(param, _)| *param == at) {
                self.discharge(
                    duty,
                    argument,
                    sources[at].and_then(|(_, param)| param),
                    &signature.params[at].name.text,
                );
            }
        }
        if self.errors > errors || instance.height >= crate::limits::CALL_DEPTH && !self.may_nest(span) {
            return failed(instance.result.clone());
        }
        let ty = shape.as_ref().map_or(instance.result.clone(), |shape| shape.with_leaf(instance.result.clone()));
        let (routine, itemwise) = (instance.routine.clone(), shape.is_some());
        let call = Expr::new(ExprKind::Call { routine, arguments, itemwise }, ty, span);
        if signature.params.iter().any(|param| param.written_back) { self.call_in_factory(call) } else { call }
    }

    /// Checks the closures among the arguments, and settles the generics that were still open.
    fn complete(&mut self, fit: &mut Fit, call: &mut Call) -> Option<Vec<Argument>> {
        let signature = fit.signature.clone();
        for (arg, &at) in call.args.iter_mut().zip(&fit.positions) {
            if matches!(arg.state, State::Function(_)) {
                let pattern = &signature.params[at].ty;
                let wanted = self.substitute(pattern, &fit.solution, call.span);
                let function = self.deferred(arg, &wanted);
                fit.inference.learn(pattern, &function.ty, true);
                let learnt = fit.inference.solve(true);
                fit.solution.iter_mut().zip(learnt).for_each(|(known, learnt)| *known = known.take().or(learnt));
                arg.state = State::Checked(function);
            }
        }
        let is_uncertain = |ty: &Type| ty.parts().unknown || self.tentative && ty.memory().is_some();
        let uncertain = call.args.iter().any(|arg| matches!(arg.state, State::Checked(_)) && is_uncertain(arg.ty()));
        let is_given = |at: usize| {
            call.args.iter().zip(&fit.positions).any(|(arg, to)| *to == at && !matches!(arg.state, State::Absent))
        };
        for (generic, found) in fit.solution.iter_mut().enumerate().filter(|(_, found)| found.is_none()) {
            let mentions = |at: &usize| mentions(&signature.params[*at].ty, generic);
            let mut users = (0..signature.params.len()).filter(mentions).peekable();
            let only_absent = users.peek().is_some() && users.all(|at| signature.params[at].optional && !is_given(at));
            *found = match &signature.generics[generic] {
                GenericKind::Type(..) if only_absent => Some(Argument::Type(Type::unit())),
                GenericKind::Const(_) if only_absent => Some(Argument::Const(0i64.into())),
                GenericKind::Const(_) if uncertain => Some(Argument::Const(Value::Unknown)),
                GenericKind::Type(..) if !uncertain => None,
                GenericKind::Const(_) => None,
                _ => Some(Argument::Type(Type::Unknown)),
            };
        }
        if fit.solution.contains(&None)
            || call.args.iter().any(|arg| matches!(arg.ty(), Type::Function(_)))
                && fit.inference.outside_bound(&fit.inference.solve(true)).is_some()
        {
            let solved = fit.inference.solve(true);
            fit.inference.problem(&solved, call.path.span).into_iter().for_each(|error| self.report(error));
            return None;
        }
        Some(fit.solution.iter().flatten().cloned().collect())
    }

    fn note_argument(&mut self, arg: &super::call::Arg, param: &ast::Name) {
        match arg.name {
            Some(name) => self.note(name.span, Some(param.span), NameKind::Parameter, None),
            None if self.wants_index(arg.syntax.span) => {
                self.checker.index.arguments.push((arg.syntax.span, param.text.to_string()))
            }
            None => {}
        }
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

    /// Makes the findings of a callee this body's own. Those of the standard library move to the user's call.
    pub(super) fn inherit(&mut self, findings: &[Finding], callee: &Def, sources: &Sources, call: Span) {
        let is_library = self.checker.is_standard(callee.module);
        // A library function that is misused goes on to fail in other ways, which would only be noise.
        let any_required = findings.iter().any(|finding| finding.required);
        let relevant = findings
            .iter()
            .enumerate()
            .filter(|(at, finding)| !is_library || finding.required || !any_required && *at == 0);
        for mut finding in relevant.map(|(_, finding)| finding.clone()) {
            let source = finding.param.take().and_then(|param| sources.get(param).copied().flatten());
            let diagnostic = &mut finding.diagnostic;
            if source.is_some() || is_library {
                let (span, param) = source.unwrap_or((call, None));
                diagnostic.primary = kern_frontend::Label { span, message: String::new() };
                diagnostic.labels.retain(|label| !self.checker.is_standard(label.span.file));
                diagnostic.fixes.retain(|_| finding.required && source.is_some());
                diagnostic.fixes.iter_mut().flat_map(|fix| &mut fix.edits).for_each(|edit| edit.span = span);
                if !finding.required && source.is_none() {
                    diagnostic.primary.message = format!("in this call of `{}`", callee.name());
                }
                finding.param = param.filter(|_| self.is_standard());
            } else {
                finding.distance += 1;
                if diagnostic.is_error() && finding.distance <= SHOWN_CALLS {
                    let message = if callee.is_kernel() { "in this instance of" } else { "in this call of" };
                    diagnostic
                        .labels
                        .push(kern_frontend::Label { span: call, message: format!("{message} `{}`", callee.name()) });
                }
            }
            self.report(finding);
        }
    }

    /// Does what the library asks of an argument, or hands the duty on if it is this library function's own `param`.
    pub(super) fn discharge(&mut self, duty: Duty, argument: &Expr, param: Option<usize>, name: &str) {
        if let Some(param) = param.filter(|_| self.is_standard()) {
            return self.duties.push((param, duty));
        }
        match duty {
            Duty::NotNegative => {
                if let Some(value) = self
                    .try_constant(argument)
                    .and_then(|value| value.as_int())
                    .filter(|value| *value < 0 && !self.is_standard())
                {
                    self.report(Diagnostic::new(
                        Code::NegativeControl,
                        argument.span,
                        format!("`{name}` cannot be negative, and this is {value}"),
                    ));
                }
            }
            Duty::NotVector if self.spelling(argument) == Some(0) => {
                let wrapped = format!("[{}]", self.text(argument.span));
                let warning = Diagnostic::new(
                    Code::VectorAsItems,
                    argument.span,
                    "the components of this vector are taken as separate items",
                )
                .here("x, y and the rest are combined with each other")
                .fix("to combine whole vectors by component, make it one item", argument.span, wrapped);
                self.report(warning);
            }
            Duty::NotVector => {}
        }
    }
}

/// Whether a generic occurs in the pattern of a parameter.
fn mentions(pattern: &Type, generic: usize) -> bool {
    let len = crate::types::Len::Param(generic);
    match pattern {
        Type::Array(item, count) => *count == len || mentions(item, generic),
        Type::Memory(memory) => memory.dims.contains(&len) || mentions(&memory.element, generic),
        Type::Function(function) => function.params.iter().chain([&function.result]).any(|ty| mentions(ty, generic)),
        _ => *pattern == Type::Param(generic) || pattern.fields().into_iter().any(|field| mentions(field, generic)),
    }
}
