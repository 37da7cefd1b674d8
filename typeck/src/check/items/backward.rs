//! `#[backward(g)]`. Since `g` may call what it is the derivative of, it is checked later, and the library's only once
//! a gradient is asked for.

use std::sync::OnceLock;

use kern_frontend::{Code, Diagnostic};
use kern_grad::gradient_name;
use kern_grammar::ast;

use super::gradient::{as_array, fields, holds_floats};
use super::header::{ParamPattern, Signature};
use crate::check::call::Arg;
use crate::check::call::infer::Literals;
use crate::check::call::overload::{Argument, ArgumentKind, best};
use crate::check::{Body, Checker, Def};
use crate::kernel::{KernelValue, Supplied};
use crate::tree::{Backward, Parameter, Rule, RuleBody};
use crate::types::{GenericArg, Type};
use crate::value::{Sealed, Shared};

/// An instance whose derivative is yet to be checked.
pub struct Unchecked {
    def: Shared<Def>,
    generics: Vec<GenericArg>,
    path: ast::Path,
    of: Of,
}

enum Of {
    Function(Sealed<Rule>),
    /// With the types of its parameters.
    Kernel(Supplied, Vec<Type>),
}

fn path_of(def: &Def) -> Option<&ast::Path> {
    if let ast::ExprKind::Path(path) = &def.attribute("backward")?.arguments.first()?.kind { Some(path) } else { None }
}

impl Checker {
    /// Checks the derivatives of the user's instances so far, or of `all`.
    pub(crate) fn check_backwards(&mut self, all: bool) {
        while let Some(at) = self.unchecked.iter().rposition(|it| all || !self.is_standard(it.def.module)) {
            let Unchecked { def, generics, path, of } = self.unchecked.remove(at);
            let mut body = self.body_of(&def, &generics);
            body.tentative |= generics.iter().any(GenericArg::is_unknown);
            let Some(signature) = body.signature(&def, path.span) else { continue };
            match of {
                Of::Function(rule) => body.check_rule(&signature, &path, &rule),
                Of::Kernel(supplied, types) => body.check_supplied(&signature, &path, &types, &supplied),
            }
            // The library's derivative is for the types that it takes, and for others there is none.
            if !body.is_standard() {
                body.publish();
            }
        }
    }

    /// Where an instance of a kernel will find its `#[backward]`, if it has one.
    pub(super) fn supplied(&mut self, def: &Shared<Def>, generics: &[GenericArg], types: &[Type]) -> Option<Supplied> {
        let (path, supplied) = (path_of(def)?.clone(), Sealed::new(OnceLock::new()));
        let of = Of::Kernel(supplied.clone(), types.to_vec());
        self.unchecked.push(Unchecked { def: def.clone(), generics: generics.to_vec(), path, of });
        Some(supplied)
    }
}

impl Body<'_> {
    /// What an instance of a function says of its derivative. Only the library may write `#[backward]`, for none, and
    /// `#[backward(1)]`.
    pub(super) fn backward(
        &mut self,
        def: &Shared<Def>,
        generics: &[GenericArg],
        params: &[Parameter],
        result: &Type,
    ) -> Option<Backward> {
        let attribute = def.attribute("backward")?;
        let Some(path) = path_of(def) else {
            let is_zero = attribute.arguments.is_empty();
            return self.is_standard().then(|| if is_zero { Backward::Zero } else { Backward::One });
        };
        let types: Vec<_> = params.iter().map(|param| self.locals[param.local.0].ty.clone()).collect();
        let is_value = |ty: &Type| !ty.is_view() && !ty.parts().compile_time && !ty.parts().tile;
        let is_plain = |param: &ast::Param| param.mode == ast::Mode::Plain && !param.is_const && !param.optional;
        if !def.function()?.params.iter().all(is_plain) || !types.iter().chain([result]).all(is_value) {
            let error = Diagnostic::new(
                Code::BadBackward,
                attribute.span,
                "`#[backward]` needs a function from values to values",
            );
            self.report(
                error.help(
                    "none of its parameters may be an array in memory, a tile, a function, `mut`, `const` or `?`",
                ),
            );
            return None;
        }
        let rule = Sealed::new(Rule { params: types, result: result.clone(), body: OnceLock::new() });
        let of = Of::Function(rule.clone());
        self.checker.unchecked.push(Unchecked {
            def: def.clone(),
            generics: generics.to_vec(),
            path: path.clone(),
            of,
        });
        Some(Backward::Rule(rule))
    }

    /// Checks the call of a derivative, which gives the gradients of all the arguments, or of those that have floats.
    fn check_rule(&mut self, signature: &Signature, path: &ast::Path, rule: &Rule) {
        let (span, errors) = (path.span, self.findings.errors);
        let type_of = |given: &[usize]| match given {
            [only] => rule.params[*only].clone(),
            _ => Type::Tuple(given.iter().map(|at| rule.params[*at].clone()).collect()),
        };
        let locals: Vec<_> =
            rule.params.iter().chain([&rule.result]).map(|ty| self.temporary(ty.clone(), span)).collect();
        let args = locals.iter().map(|local| Arg::checked(span, self.local(*local, span.before()))).collect();
        let (call, mut given) =
            (self.call_path(path, |_| args, &Type::OPEN, span), Vec::from_iter(0..rule.params.len()));
        if !call.ty.fits(&type_of(&given)) {
            given.retain(|at| holds_floats(&rule.params[*at], signature) || rule.params[*at].parts().unknown);
        }
        let wanted = type_of(&given);
        if !call.ty.fits(&wanted) {
            let message =
                format!("`{}` gives `{}`, but the arguments' gradients are `{wanted}`", path.last().text, call.ty);
            let error = Diagnostic::new(Code::BadBackward, span, message);
            return self.report(
                error.help("it takes the arguments and the result's gradient, and gives the arguments' gradients"),
            );
        }
        let (call, params) =
            (self.coerce(call, &wanted), locals.into_iter().map(|local| Parameter { local, written_back: false }));
        let typed_fn = self.typed_fn(params.collect(), call, errors);
        rule.body.get_or_init(|| RuleBody { typed_fn, given, result: wanted });
    }

    /// Chooses a kernel's backward by the parameters that it names. The rest of the match waits for the IR.
    fn check_supplied(&mut self, forward: &Signature, path: &ast::Path, types: &[Type], supplied: &Supplied) {
        let Some(defs) = self.kernel_defs(path) else {
            let message = format!(
                "the `#[backward]` of a kernel is a kernel or a host function, and `{}` is neither",
                path.last().text
            );
            return self.report(Diagnostic::new(Code::BadBackward, path.span, message));
        };
        let known = forward.params.iter().filter(|param| !param.is_static()).zip(types);
        let known: Vec<_> = known.map(|(param, ty)| ParamPattern { ty: ty.clone(), ..param.clone() }).collect();
        let own = known.iter().map(|it| {
            (it.name.text.to_string(), if it.ty.memory().is_some() { as_array(&it.ty, true) } else { it.ty.clone() })
        });
        let gradients = known.iter().flat_map(fields).map(|it| (gradient_name(&it.name.text), as_array(&it.ty, true)));
        let offered: Vec<_> = own.chain(gradients).collect();
        let (mut fits, mut values, mut errors) = (Vec::new(), Vec::new(), Vec::new());
        for value in self.kernel_values(&defs, path) {
            let Some(signature) = self.signature(&value.def, path.span) else { continue };
            let argument = |param: &ParamPattern| {
                let (_, ty) = offered.iter().find(|(name, _)| **name == *param.name.text)?;
                Some(Argument {
                    name: Some(param.name.clone()),
                    span: path.span,
                    kind: ArgumentKind::Value(ty.clone()),
                })
            };
            let arguments: Vec<_> = signature.params.iter().filter_map(argument).collect();
            match self.fit(&signature, value.arguments.clone(), &arguments, &Type::OPEN, Literals::Default) {
                Ok(mut fit) => {
                    self.checker.fill_defaults(&value.def, &mut fit.solution);
                    errors.extend(fit.inference.problem(&fit.solution, path.span));
                    values.push(KernelValue { arguments: fit.solution.clone(), ..value });
                    fits.push(fit);
                }
                Err(mismatch) => errors.push(self.explain(mismatch, &signature, &arguments, path.span)),
            }
        }
        match best(&fits).first().map(|at| &values[*at]).filter(|value| value.is_concrete()) {
            Some(value) => {
                let checked = self.checker.checked(value);
                self.inherit(&checked.findings, &value.def, &[], path.span);
                supplied.get_or_init(|| checked);
            }
            None => {
                let help =
                    "a kernel's backward takes its parameters by their names, and each one's gradient as `grad_NAME`";
                errors.into_iter().take(1).for_each(|error| self.report(error.help(help)));
            }
        }
    }
}
