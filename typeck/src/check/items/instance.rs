//! Instances of functions, each checked once for all the calls that know the same of their arguments.

use std::sync::{Arc, OnceLock};

use kern_frontend::{Code, Diagnostic, Modules};
use kern_grammar::{Span, ast};

use crate::check::{Body, Def, Finding, LaunchForm, Mode};
use crate::tree::{Expr, Parameter, Pattern, TypedFn};
use crate::types::{GenericArg, Type};
use crate::value::{Shared, Value};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct InstanceKey {
    pub def: Shared<Def>,
    pub generics: Vec<GenericArg>,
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
    pub typed_fn: Arc<TypedFn>,
    pub result: Type,
    pub findings: Vec<Finding>,
    pub obligations: Vec<(usize, Obligation)>,
    pub uses_launch: bool,
    pub height: usize,
}

/// What the standard library asks of an argument, where only the caller can tell.
#[derive(Clone, Copy, PartialEq)]
pub enum Obligation {
    NotNegative,
    NotVector,
}

impl InstanceKey {
    pub fn has_unknown_constants(&self) -> bool {
        self.generics.iter().any(GenericArg::is_unknown)
            || self.slots.iter().any(|slot| matches!(slot, Slot::Const(value, _) if value.is_unknown()))
    }
}

impl Body<'_> {
    /// The instance for `key`, unless it is the one being checked or a limit is passed.
    pub fn instance(&mut self, key: InstanceKey, span: Span) -> Option<Arc<Instance>> {
        let mut entry = (key, None, self.checker.is_reproducible);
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
        body.tentative |= launch == LaunchForm::Unknown || key.has_unknown_constants();
        let instance = Arc::new(body.function_instance(key, key.def.function()?));
        drop(body);
        if !instance.uses_launch {
            self.checker.instances.remove(&entry);
            entry.1 = None;
        }
        self.checker.instances.insert(entry, Some(instance.clone()));
        Some(instance)
    }

    fn function_instance(&mut self, key: &InstanceKey, function: &ast::Function) -> Instance {
        let InstanceKey { def, generics, slots } = key;
        if def.is_factory() {
            self.factory.mode = Mode::FactoryDefinition;
        }
        let mut header = self.declare_params(function.into(), slots);
        self.mark_sole_lengths(function);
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
        let backward = self.backward(def, generics, &header.params, &result);
        let mut typed_fn = self.typed_fn(header.params, Expr::block(header.prologue, function.body.span), 0);
        (typed_fn.in_prelude, typed_fn.backward) = (def.module == Modules::PRELUDE, backward);
        let (findings, obligations) = (self.take_findings(), std::mem::take(&mut self.obligations));
        Instance {
            typed_fn: Arc::new(typed_fn),
            result,
            findings,
            obligations,
            uses_launch: self.uses_launch,
            height: self.height + 1,
        }
    }

    /// Packs up a body that was checked since there were `errors` errors.
    pub fn typed_fn(&self, params: Vec<Parameter>, body: Expr, errors: usize) -> TypedFn {
        let first = params.first().map_or(0, |param| param.local.0);
        let indexed = self.indexed.iter().copied().filter(|local| local.0 >= first).collect();
        let lacks_type = self.locals[first..].iter().any(|local| local.ty.parts().unknown);
        let (failed, reaches_outside) = (self.findings.errors > errors, OnceLock::new());
        TypedFn { params, body, indexed, failed, lacks_type, in_prelude: false, reaches_outside, backward: None }
    }

    /// Does what the library asks of an argument, or hands the obligation on if it is this library function's own `param`.
    pub fn discharge(&mut self, obligation: Obligation, argument: &Expr, param: Option<usize>, name: &str) {
        if let Some(param) = param.filter(|_| self.is_standard()) {
            return self.obligations.push((param, obligation));
        }
        match obligation {
            Obligation::NotNegative => {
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
            Obligation::NotVector if self.spelling(argument) == Some(0) => {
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
            Obligation::NotVector => {}
        }
    }
}
