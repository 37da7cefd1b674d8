//! Lowering what a host function calls.

use std::sync::Arc;

use kern_frontend::{Code, Diagnostic, Label};
use kern_grammar::Span;
use kern_ir::host::Callee;
use kern_ir::interface::Stride;
use kern_ir::{Loc, Signature};
use kern_typeck::kernel::{Launch, TypedKernel};
use kern_typeck::limits;

use super::{Caller, Captured};
use crate::{Halt, Lowered, Lowering, Outcome, gradient, variants};

impl Lowering<'_> {
    /// The callee with this dense signature, in its variant for these strides and functions.
    pub(super) fn launched(
        &mut self,
        launch: &Launch,
        typed: &TypedKernel,
        dense: &Signature,
        strides: &[(usize, Vec<Stride>)],
        functions: &[(Span, Captured)],
        loc: Loc,
    ) -> Lowered<Callee> {
        if typed.gradient.is_some() && self.definitions.is_some() {
            let message = "a gradient is not reproducible, since its threads may add floats in any order";
            let error = Diagnostic::new(Code::UnrepeatableAtomic, self.user_place(loc), message);
            return Err(error.label(self.name, "this is compiled as reproducible code").into());
        }
        let Some(hooks) = self.hooks.clone() else {
            return self.callee_for(launch, typed, dense, strides, functions, loc);
        };
        // A supplied gradient takes dense arrays, and a derived one could not tell two that it writes apart.
        let mut copied =
            strides.iter().filter(|(param, _)| typed.backward.is_some() || dense.params[*param].is_writable());
        if let Some((param, _)) = copied.nth(usize::from(typed.backward.is_none())) {
            return Err(Halt::NeedsCopy(*param));
        }
        let callee = self.callee_for(launch, typed, dense, strides, functions, loc)?;
        let signature = if strides.is_empty() { dense.clone() } else { dense.with_strides(strides) };
        let caller = self.callers(functions).with_hooks(&hooks);
        gradient::note(&callee.kernel, typed, signature, caller, self.sources, self.options).map(|()| callee)
    }

    /// What a callee knows of the calls that lead to it.
    fn callers(&self, functions: &[(Span, Captured)]) -> Caller {
        let Caller { depth, spent, .. } = &self.host.caller;
        Caller { functions: functions.to_vec(), depth: depth + 1, spent: spent.clone(), ..Caller::default() }
    }

    fn callee_for(
        &mut self,
        launch: &Launch,
        typed: &TypedKernel,
        dense: &Signature,
        strides: &[(usize, Vec<Stride>)],
        functions: &[(Span, Captured)],
        loc: Loc,
    ) -> Lowered<Callee> {
        let is_plain = strides.is_empty() && functions.is_empty() && dense.key == typed.signature.key;
        let (Caller { depth, spent, .. }, span) = (self.host.caller.clone(), self.user_place(loc));
        let past_limit = |what: String| Err(Diagnostic::new(Code::Limit, span, what).into());
        let too_deep =
            || past_limit(format!("host functions call each other past the limit of {}", limits::HOST_DEPTH));
        if let Some(known) = typed.callee.get().filter(|_| is_plain) {
            return if depth + known.height() > limits::HOST_DEPTH { too_deep() } else { Ok(known.clone()) };
        } else if depth >= limits::HOST_DEPTH {
            return too_deep();
        } else if spent.get() > limits::CALLEE_VALUES {
            return past_limit(format!("what this calls passes the limit of {} operations", limits::CALLEE_VALUES));
        }

        let signature = if strides.is_empty() { dense.clone() } else { dense.with_strides(strides) };
        let caller = self.callers(functions);
        let options = crate::Options { index: false, ..self.options };
        let mut errors = match variants::variant(typed, signature, caller, self.sources, options) {
            Ok(Outcome { kernel: Some(kernel), .. }) => {
                spent.set(spent.get() + kernel.values.len() + kernel.places.len());
                let callee = Callee::new(Arc::new(kernel));
                return Ok(if is_plain { typed.callee.get_or_init(|| callee).clone() } else { callee });
            }
            Err(halt @ Halt::NeedsCopy(_)) => return Err(halt),
            // It may do without these strides, as it does for a host.
            _ if let Some((param, _)) = strides.first() => return Err(Halt::NeedsCopy(*param)),
            Ok(Outcome { diagnostics, .. }) | Err(Halt::Errors(diagnostics)) => diagnostics,
            Err(halt) => return Err(halt),
        };
        errors.retain(Diagnostic::is_error);
        for error in errors.iter_mut().filter(|error| self.is_standard(error.primary.span.file)) {
            error.primary = Label { span, message: format!("in this call of `{}`", launch.key) };
        }
        Err(Halt::Errors(errors))
    }
}
