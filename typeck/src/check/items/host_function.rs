//! Host functions. Each is checked as a kernel is, but for the parameters that only another host function can pass.

use std::borrow::Cow;

use kern_frontend::names::NameKind;
use kern_frontend::{Code, Diagnostic, Modules};
use kern_grammar::{Span, ast};
use rustc_hash::FxHashMap;

use super::header::ParamPattern;
use super::instance::{InstanceKey, Slot};
use crate::check::scope::{Binding, Meaning};
use crate::check::{Body, Checker, Def};
use crate::kernel::{CheckedKernel, KernelValue};
use crate::tree::{Builtin, Expr};
use crate::types::Type;
use crate::value::{Shared, Value};

/// What the checker knows of calls from host functions.
#[derive(Default)]
pub struct Launches {
    /// The instances that were given constants or functions, and whether they are reproducible.
    pub(crate) instances: FxHashMap<(InstanceKey, bool), Shared<CheckedKernel>>,
    /// The callees that are being checked, each for the one before.
    open: Vec<InstanceKey>,
}

/// The state of checking a host function's own body.
#[derive(Default)]
pub struct Host {
    pub is_host: bool,
    /// One for each parameter, or none where the function is defined.
    pub slots: Vec<Slot>,
}

impl ParamPattern {
    /// Whether its argument is part of the instance, and of no launch.
    pub fn is_static(&self) -> bool {
        self.is_const || matches!(self.ty, Type::Function(_))
    }
}

impl Checker {
    /// The root file's tests.
    pub fn root_tests(&self) -> Vec<KernelValue> {
        self.declared_in(Modules::ROOT).iter().filter(|def| def.is_test()).map(KernelValue::of).collect()
    }

    /// Those that the host itself can call. If there is none, the error says why.
    pub(crate) fn callable(&mut self, text: &str, mut values: Vec<KernelValue>) -> Result<Vec<KernelValue>, String> {
        let mut reason = None;
        values.retain(|value| self.static_param(&value.def).map(|param| reason = Some(param)).is_none());
        match reason.filter(|_| values.is_empty()) {
            Some(param) => Err(format!(
                "`{text}` takes `{param}` at compile time, so it can be called only from another host function"
            )),
            None => Ok(values),
        }
    }

    /// The first parameter of a host function that the host cannot pass.
    pub fn static_param(&mut self, def: &Shared<Def>) -> Option<String> {
        let signature = self.body_in(def.module).signature(def, def.span()).filter(|_| def.is_host_function())?;
        signature.params.iter().find(|param| param.is_static()).map(|param| param.name.text.to_string())
    }
}

impl Body<'_> {
    /// Whether the host runs this code. A closure may run anywhere.
    pub fn is_on_host(&self) -> bool {
        self.host.is_host && self.closures.is_empty()
    }

    /// Refuses what only a kernel can do.
    pub fn require_thread(&mut self, what: &str, span: Span) -> Result<(), Expr> {
        if !self.is_on_host() {
            return Ok(());
        }
        let error = Diagnostic::new(Code::NeedsKernel, span, format!("{what} is for kernels only"));
        Err(self.fail(error.here("the host runs this").help("move it into a kernel, and call that")))
    }

    /// Brings a host function's constants and functions into scope, and gives it without those parameters.
    pub fn without_static_params<'f>(
        &mut self,
        function: &'f ast::Function,
        slots: &[Slot],
    ) -> (Cow<'f, ast::Function>, Vec<Slot>) {
        self.host.is_host = matches!(function.launch, Some(ast::Launch { form: ast::Form::Host, .. }));
        let mut kept = Vec::new();
        for (at, param) in function.params.iter().enumerate() {
            let may_be_static = self.host.is_host && param.dims().is_none() && param.mode == ast::Mode::Plain;
            match may_be_static.then(|| self.resolve_type(&param.ty)) {
                Some(ty) if param.is_const || matches!(ty, Type::Str | Type::Function(_)) => {
                    self.declare_static(at, param, ty)
                }
                _ => kept.push((param.clone(), slots[at].clone())),
            }
        }
        let (params, slots): (Vec<_>, _) = kept.into_iter().unzip();
        let is_same = params.len() == function.params.len();
        (
            if is_same { Cow::Borrowed(function) } else { Cow::Owned(ast::Function { params, ..function.clone() }) },
            slots,
        )
    }

    fn declare_static(&mut self, at: usize, param: &ast::Param, ty: Type) {
        let (slot, span) = (self.host.slots.get(at).cloned().unwrap_or(Slot::Unknown), param.name.span);
        let default = param.default.as_ref().map(|default| self.expect(default, &ty));
        let value = match (&slot, default) {
            (Slot::Const(value, _), _) => Expr::known(value.clone(), ty, span),
            (Slot::Default, Some(default)) => {
                Expr::known(self.require_constant(&default, "the default of this parameter"), ty, span)
            }
            (Slot::Given(_), _) => Expr::builtin(Builtin::Passed(span), Vec::new(), ty, span),
            _ => Expr::known(Value::Unknown, ty, span),
        };
        self.tentative |= slot == Slot::Unknown;
        self.track_param(param);
        let meaning = if slot == Slot::Absent { Meaning::Absent } else { Meaning::Const(value.into()) };
        let given = param.optional.then_some(slot != Slot::Unknown);
        self.bind(&param.name, Binding { given, ..Binding::new(span, NameKind::Parameter, meaning) });
    }

    /// The instance that a call launches, unless it is being checked or a limit is passed. The key has slots only if
    /// the callee has static parameters.
    pub fn launched_instance(&mut self, key: InstanceKey, span: Span) -> Option<Shared<CheckedKernel>> {
        if self.checker.launches.open.contains(&key) {
            let message = format!("`{}` reaches itself through this call", key.def.name());
            let error = Diagnostic::new(Code::Recursion, span, message).label(key.def.span(), "declared here");
            self.report(error.help("Kern has no recursion: use a loop"));
            return None;
        }
        // All that a reproducible host function launches is reproducible too.
        let is_reproducible = self.checker.is_reproducible || key.def.is_reproducible();
        if let Some(known) = self.checker.launches.instances.get(&(key.clone(), is_reproducible)) {
            return Some(known.clone());
        }
        if !self.may_descend(span) {
            return None;
        }
        self.checker.launches.open.push(key.clone());
        let checked = self.checker.in_mode(is_reproducible, |checker| match key.slots.is_empty() {
            true => checker.kernel_in_mode(&key.def, &key.generics),
            false => checker.check_kernel(&key.def, &key.generics, &key.slots),
        });
        self.checker.launches.open.pop();
        self.checker.launches.instances.insert((key, is_reproducible), checked.clone());
        Some(checked)
    }

    /// Reports a `#[test]` that cannot be run by itself.
    pub fn check_test(&mut self, def: &Def) {
        let Some(function) = def.function().filter(|_| def.is_test()) else { return };
        let problem = match (function.params.first(), function.generics.first()) {
            (Some(param), _) => (param.span, "a test has no parameters"),
            (_, Some(generic)) => (generic.name.span, "a test has no generics"),
            _ if def.is_nested() => (def.span(), "a test stands at the top level of its file"),
            _ => return,
        };
        self.report(Diagnostic::new(Code::BadTest, problem.0, problem.1).help("call a function from the test instead"));
    }
}
