//! A host function's calls of kernels, and of other host functions.

use std::sync::Arc;

use kern_frontend::names::NameKind;
use kern_frontend::{Code, Diagnostic};
use kern_grammar::{Span, ast};
use rustc_hash::FxHashMap;

use super::infer::Literals;
use super::overload::{Argument, ArgumentKind, Candidate, Mismatch, best};
use super::{Arg, Call, State};
use crate::check::Body;
use crate::check::expr::place::with_dims;
use crate::check::items::header::Signature;
use crate::check::items::instance::{InstanceKey, Slot};
use crate::check::names::Callee;
use crate::check::scope::Meaning;
use crate::kernel::{KernelValue, Launch};
use crate::tree::{Builtin, Expr};
use crate::types::{Len, Memory, Type};
use crate::value::{Shared, Value};

/// The candidates that accept a call, each with its place among all; and why the others do not.
type Matches = (Vec<(usize, Candidate)>, Vec<(Arc<Signature>, Mismatch)>);

fn with_element(ty: &Type, element: Type) -> Type {
    ty.memory().map_or(Type::OPEN, |memory| Type::Memory(Arc::new(Memory { element, ..memory.clone() })))
}

/// The name in `T[..name]`.
fn leading_name(param: &ast::Param) -> Option<&str> {
    if let [ast::Dim::AnyRank(name), ..] = param.dims()? { Some(&name.text) } else { None }
}

impl Body<'_> {
    /// The kernels that a path names, where the host calls it.
    pub fn kernels_named(&mut self, path: &ast::Path) -> Vec<KernelValue> {
        if !self.is_on_host() {
            return Vec::new();
        }
        let qualifier = self.qualifier(path);
        let mut defs = self.value_defs(&qualifier, path.last()).unwrap_or_default();
        defs.retain(|def| def.is_kernel());
        if defs.first().is_some_and(|def| def.is_nested()) {
            defs.truncate(1);
        }
        defs.iter().flat_map(|def| self.constant_or_kernel(def, path.span)).collect()
    }

    /// Whether a context decides the type of a call that gives arrays: that of `full(1, n)`, but never a kernel's.
    pub fn host_call_takes_any_type(&mut self, callee: &ast::Expr, arguments: &[ast::Argument]) -> Option<bool> {
        let (ast::ExprKind::Path(path), true) = (&callee.kind, self.is_on_host()) else { return None };
        match callee.bare_name().map(|name| &*name.text) {
            _ if self.names_functions(path).is_some() => None,
            _ if !self.kernels_named(path).is_empty() => Some(false),
            Some("zeros" | "empty") => Some(true),
            Some("full") => Some(self.takes_any_type(&arguments.first()?.value)),
            _ => None,
        }
    }

    /// Whether the host calls a constant that holds a kernel, where it calls this binding.
    pub fn holds_kernel(&self, meaning: &Meaning) -> bool {
        self.is_on_host() && matches!(meaning, Meaning::Const(value) if value.ty == Type::Kernel)
    }

    /// A call of an expression such as `make_scaler(2.5)`.
    pub fn launch_value(&mut self, callee: &Expr, args: Vec<Arg>, span: Span) -> Expr {
        let Value::Kernel(value) = self.require_constant(callee, "a kernel") else {
            return Expr { ty: Type::DEPENDENT, ..self.abandon(args, span) };
        };
        let name = ast::Name { text: value.name().0.into(), span: callee.span.after() };
        let call = Call { name: &name, callee: callee.span, explicit: Vec::new(), args, hint: &Type::OPEN, span };
        self.launch(value.overloads(), None, call)
    }

    /// Calls the best of these kernels. If none takes such arguments, the call is of the functions of their name.
    pub fn launch(&mut self, values: Vec<KernelValue>, functions: Option<Box<Callee>>, mut call: Call) -> Expr {
        let signatures: Option<Vec<_>> = values.iter().map(|value| self.signature(&value.def, call.callee)).collect();
        let Some(signatures) = signatures else { return self.abandon(call.args, call.span) };
        let mut summaries: Vec<_> = call.args.iter().map(|arg| self.outline(arg)).collect();
        let (fits, mismatches) = self.launch_matches(&values, &signatures, &call, &summaries, Literals::LeaveOpen);
        if let Some(functions) = functions
            && fits.is_empty()
            && mismatches.iter().all(|(_, mismatch)| mismatch.nearness() < 2)
        {
            return self.dispatch(*functions, call);
        }
        for at in 0..call.args.len() {
            if matches!(call.args[at].state, State::Late(_)) {
                let fits = self.launch_matches(&values, &signatures, &call, &summaries, Literals::LeaveOpen).0;
                let hint = self.agreed_hint(&fits, at, call.span);
                call.args[at].state = State::Checked(self.deferred(&call.args[at], &hint));
                summaries[at] = call.args[at].summary();
            }
        }
        let (fits, mismatches) = self.launch_matches(&values, &signatures, &call, &summaries, Literals::Default);
        let (places, mut fits): (Vec<_>, Vec<_>) = fits.into_iter().unzip();
        let is_uncertain = |arg: &Arg| matches!(arg.state, State::Checked(_)) && arg.ty().parts().unknown;
        let error = match best(&fits).as_slice() {
            &[only] => return self.launch_chosen(&values[places[only]], fits.swap_remove(only), call),
            [] => Some(self.call_mismatch(mismatches, &summaries, &call)),
            _ if call.args.iter().any(is_uncertain) => None,
            several => {
                Some(self.ambiguous(&several.iter().map(|at| &*fits[*at].signature).collect::<Vec<_>>(), call.span))
            }
        };
        self.note(call.name.span, Some(values[0].name().1), NameKind::Kernel, None);
        error.into_iter().for_each(|error| self.report(error));
        self.abandon(call.args, call.span)
    }

    /// An argument as far as it is known before its context is. Of `full(1.0, 3)` that is the rank.
    fn outline(&mut self, arg: &Arg) -> Argument {
        let State::Late(syntax) = arg.state else { return arg.summary() };
        let ty = with_element(&self.rehearse(syntax, &Type::OPEN), Type::OPEN);
        Argument { kind: ArgumentKind::Value(ty), ..arg.summary() }
    }

    fn launch_matches(
        &mut self,
        values: &[KernelValue],
        signatures: &[Arc<Signature>],
        call: &Call,
        summaries: &[Argument],
        literals: Literals,
    ) -> Matches {
        let (mut fits, mut mismatches) = (Vec::new(), Vec::new());
        for (at, (value, signature)) in values.iter().zip(signatures).enumerate() {
            let spelt = match value.arguments.iter().any(Option::is_some) {
                false => self.spelt_generics(signature, &call.explicit, call.callee),
                true if call.explicit.is_empty() => Ok(value.arguments.clone()),
                true => {
                    let message = format!("`{}` takes no generic arguments", call.name.text);
                    Err(Box::new(Diagnostic::new(Code::Arguments, call.callee, message)))
                }
            };
            let fit = spelt.map_err(Mismatch::Spelt).and_then(|spelt| {
                let fit = self.fit(signature, spelt, summaries, &Type::OPEN, literals)?;
                // An argument that is still to be checked has a type here if it is an array.
                let lacks_array = |&argument: &usize| {
                    matches!(call.args[argument].state, State::Late(_))
                        && matches!(summaries[argument].kind, ArgumentKind::Value(Type::OPEN))
                        && signature.params[fit.positions[argument]].ty.memory().is_some()
                };
                match (0..call.args.len()).find(lacks_array) {
                    Some(argument) => Err(Mismatch::Type { argument, wanted: Type::OPEN, same_shape: false }),
                    None => Ok(fit),
                }
            });
            match fit {
                Ok(fit) => fits.push((at, fit)),
                Err(mismatch) => mismatches.push((signature.clone(), mismatch)),
            }
        }
        (fits, mismatches)
    }

    /// The type that all these candidates want of an argument, or of its elements.
    fn agreed_hint(&mut self, fits: &[(usize, Candidate)], at: usize, span: Span) -> Type {
        let wanted = |(_, fit): &(usize, Candidate)| {
            let ty = self.substitute(&fit.signature.params[fit.positions[at]].ty, &fit.solution, span);
            ty.memory().map_or(ty.clone(), |memory| with_dims(&Memory { writable: true, ..memory.clone() }, Vec::new()))
        };
        let mut wanted = fits.iter().map(wanted);
        wanted.next().filter(|first| wanted.all(|other| other == *first)).unwrap_or(Type::OPEN)
    }

    fn launch_chosen(&mut self, value: &KernelValue, mut fit: Candidate, mut call: Call) -> Expr {
        let (signature, span, errors) = (fit.signature.clone(), call.span, self.findings.errors);
        let Signature { def, params, .. } = &*signature;
        self.note(call.name.span, Some(value.name().1), NameKind::Kernel, None);
        let Some(generics) = self.complete(&mut fit, &mut call) else { return self.abandon(call.args, span) };
        let mut types: Vec<_> = params.iter().map(|param| self.substitute(&param.ty, &fit.solution, span)).collect();
        let mut slots: Vec<_> =
            params.iter().map(|param| if param.optional { Slot::Absent } else { Slot::Default }).collect();
        let (mut arguments, mut sources) = (Vec::new(), vec![None; params.len()]);
        for (arg, &at) in call.args.into_iter().zip(&fit.positions) {
            self.note_argument(&arg, &params[at].name);
            let State::Checked(expr) = arg.state else { continue };
            sources[at] = Some((arg.span, None));
            if params[at].is_const {
                let expr = self.coerce(expr, &types[at]);
                let value = self.require_constant(&expr, &format!("the argument for `{}`", params[at].name.text));
                slots[at] = Slot::Const(if value.is_unknown() { Value::Unknown } else { value }, expr.ty);
                continue;
            }
            if types[at].memory().is_some_and(|memory| memory.writable) {
                self.require_writable(&expr, if params[at].is_out { "passed as `out`" } else { "passed as `mut`" });
            }
            slots[at] = Slot::Given(None);
            arguments.push((at, expr));
        }

        let run_time: Vec<_> = (0..params.len()).filter(|at| !params[*at].is_static()).collect();
        let mut key = InstanceKey { def: def.clone(), generics, slots };
        run_time.iter().for_each(|at| key.slots[*at] = Slot::Given(None));
        if run_time.len() == params.len() {
            key.slots.clear();
        }
        let is_known = self.findings.errors == errors && !key.has_unknown_constants();
        let value = KernelValue { arguments: key.generics.iter().cloned().map(Some).collect(), ..value.clone() };
        let checked = is_known.then(|| self.launched_instance(key, span)).flatten();
        if let Some(checked) = &checked {
            if !self.undecided {
                let sources: Vec<_> = run_time.iter().map(|at| sources[*at]).collect();
                self.inherit(&checked.findings, def, &sources, span);
            }
            let exact = checked.typed.iter().flat_map(|typed| &typed.types);
            run_time.iter().zip(exact).for_each(|(at, ty)| types[*at] = ty.clone());
        }

        let convert = |(at, expr): (usize, Expr)| match (params[at].any_rank, expr.ty.memory()) {
            (Some(_), Some(_)) => (at, expr),
            _ => (at, self.coerce(expr, &types[at])),
        };
        let arguments: Vec<_> = arguments.into_iter().map(convert).collect();
        let is_returned = |at: &usize| params[*at].is_out && arguments.iter().all(|(given, _)| given != at);
        let returned: Vec<_> = (0..params.len()).filter(is_returned).collect();
        let ty = self.returned_type(&signature, &types, &arguments, &returned);
        let Some(checked) = checked.filter(|_| self.findings.errors == errors) else {
            return Expr { ty, ..Expr::error(span) };
        };
        let target = |(at, _): &(usize, Expr)| run_time.binary_search(at).map_err(|_| params[*at].name.span);
        let launch = Launch {
            key: value.key(checked.key.as_ref()),
            targets: arguments.iter().map(target).collect(),
            returned: returned.iter().filter_map(|at| run_time.binary_search(at).ok()).collect(),
            value,
            checked,
        };
        let arguments = arguments.into_iter().map(|(_, expr)| expr).collect();
        Expr::builtin(Builtin::Launch(Shared::new(launch)), arguments, ty, span)
    }

    /// The type of the outputs that a call allocates. It reports the lengths that surely differ.
    fn returned_type(
        &mut self,
        signature: &Signature,
        types: &[Type],
        arguments: &[(usize, Expr)],
        returned: &[usize],
    ) -> Type {
        let all = signature.def.function().map_or(&[][..], |function| &function.params);
        // A gradient's parameter has the span of the forward's that it is like.
        let declared =
            signature.params.iter().filter_map(|param| all.iter().find(|it| it.name.span == param.name.span));
        let declared: Vec<_> = declared.collect();
        let (mut lengths, mut leading) = (FxHashMap::default(), FxHashMap::default());
        for (at, argument) in arguments {
            let (Some(dims), Some(memory)) = (declared[*at].dims(), argument.ty.memory()) else { continue };
            let kept = signature.params[*at].any_rank.unwrap_or(dims.len());
            let (first, last) = memory.dims.split_at(memory.dims.len().saturating_sub(kept));
            leading_name(declared[*at]).map(|name| leading.entry(name).or_insert(first));
            let wanted = types[*at].memory().map_or(&[][..], |memory| &memory.dims);
            for ((dim, len), wanted) in dims.iter().rev().zip(last.iter().rev()).zip(wanted.iter().rev()) {
                let (Some(name), &Len::Known(len), true) = (dim.lone_name(), len, wanted.is_open()) else { continue };
                let (first, span) = *lengths.entry(&*name.text).or_insert((len, argument.span));
                if first != len {
                    let message = format!("`{}` is {len} here, but {first} in another argument", name.text);
                    let error = Diagnostic::new(Code::Mismatch, argument.span, message);
                    self.report(error.label(span, format!("this makes it {first}")));
                }
            }
        }
        let output = |at: &usize| {
            let Some(memory) = types[*at].memory() else { return Type::ERROR };
            let len = |(axis, len): (usize, &Len)| {
                let name = declared[*at].dims().and_then(|dims| dims.get(axis)?.lone_name());
                let known = len.known().or_else(|| Some(lengths.get(&*name?.text)?.0));
                known.map_or(if self.tentative { *len } else { Len::Dynamic }, Len::Known)
            };
            let mut dims: Vec<_> = memory.dims.iter().enumerate().map(len).collect();
            if let Some(first) = leading_name(declared[*at]).and_then(|name| leading.get(name)) {
                dims.splice(..1, first.iter().copied());
            }
            with_dims(memory, dims)
        };
        match returned {
            [only] => output(only),
            _ => Type::Tuple(returned.iter().map(output).collect()),
        }
    }
}
