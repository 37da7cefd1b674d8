//! Finding the kernel that the host asks for, by its name or an expression and by the arguments of a launch.

use std::sync::Arc;

use kern_frontend::{Code, Diagnostic, Modules, nearest};
use kern_grammar::{Span, ast};
use kern_ir::{Constant, Scalar};

use super::fields::{Field, element_of, host_param, lengths, offered_type};
use super::header::{GenericKind, ParamPattern, Signature};
use crate::check::call::generics::Explicit;
use crate::check::call::infer::Literals;
use crate::check::call::overload::{Argument, ArgumentKind, Mismatch, best};
use crate::check::call::passing::mentions;
use crate::check::wording::quoted;
use crate::check::{Body, Checker, Def};
use crate::host::{Candidates, HostField, HostParam, HostType, LookupError, Offer};
use crate::kernel::{KernelValue, key_error};
use crate::types::{GenericArg, Type, commas};
use crate::value::{Shared, Value};

impl Checker {
    /// The root file's kernels, generic ones too.
    pub fn root_kernels(&mut self) -> Vec<KernelValue> {
        let defs = self.declared_in(Modules::ROOT);
        let mut body = self.body_in(Modules::ROOT);
        defs.iter()
            .filter(|def| def.is_kernel() && !def.is_test())
            .flat_map(|def| body.constant_or_kernel(def, def.span()))
            .collect()
    }

    pub fn root_factories(&self) -> Vec<Shared<Def>> {
        self.declared_in(Modules::ROOT).into_iter().filter(|def| def.is_factory()).collect()
    }

    /// The header of a kernel or factory as it was written, from its name on.
    pub fn header(&mut self, def: &Shared<Def>) -> String {
        let mut body = self.body_in(Modules::ROOT);
        body.signature(def, def.span()).map_or(String::new(), |signature| body.header_text(&signature))
    }

    /// The comment of a kernel's binding, or else that of its declaration.
    pub fn doc<'a>(&'a self, value: &'a KernelValue) -> &'a str {
        let binding =
            |(name, _): &(ast::Name, _)| self.modules.modules[name.span.file.0 as usize].syntax.item_at(name.span);
        if value.def.derived.is_some()
            && value.binding.as_ref().and_then(binding).is_none_or(|item| item.doc.is_empty())
        {
            return "";
        }
        let bound = value.binding.as_ref().and_then(binding).filter(|item| !item.doc.is_empty());
        &bound.unwrap_or(&value.def.item).doc
    }

    /// The key of a kernel that may be generic, as far as it can be known.
    fn key_of(&mut self, value: &KernelValue) -> String {
        if let Some(instance) = self.default_instance(value) {
            return value.key(self.checked(&instance).key.as_ref());
        }
        if value.def.derived.is_some() {
            return value.key(None);
        }
        let unknown = |generic: &ast::Generic| match generic.kind {
            ast::GenericKind::Type(_) => GenericArg::Type(Type::DEPENDENT),
            ast::GenericKind::Const(_) => GenericArg::Const(Value::Unknown),
        };
        let generics: Vec<_> = value.def.generics().iter().map(unknown).collect();
        value.key(self.body_of(&value.def, &generics).key_attribute(&value.def.item).as_ref())
    }

    /// Looks up a name, a key, or an expression such as `softmax::<f16>` or `make_scaler(2.5)`.
    pub fn find(&mut self, text: &str) -> Result<Candidates, LookupError> {
        self.renew_budget();
        let text = text.trim();
        let values = if key_error(text).is_none() { self.find_named(text)? } else { self.find_expression(text)? };
        let values = self.callable(text, values).map_err(LookupError::Refused)?;
        Ok(self.candidates(text, values))
    }

    pub(super) fn candidates(&mut self, text: &str, values: Vec<KernelValue>) -> Candidates {
        let mut body = self.body_in(Modules::ROOT);
        let (parameters, fields) = values.iter().map(|value| body.host_parameters(value)).unzip();
        Candidates { text: text.to_owned(), values, parameters, fields, has_set_length: false }
    }

    /// The candidates that have this const generic, with it set to the value of an expression.
    pub fn set_constant(&mut self, from: &Candidates, name: &str, text: &str) -> Result<Candidates, LookupError> {
        self.renew_budget();
        let refuse = |problem: &str| LookupError::Refused(format!("`{name}` cannot be `{text}`: {problem}"));
        let syntax = self.modules.parse_expression(text).map_err(|errors| refuse(&errors[0].message))?;
        self.names.add_expression(&self.modules, &syntax);
        let mut body = self.body_in(Modules::ROOT);
        let explicit =
            [Explicit::Named(ast::Name { text: name.into(), span: syntax.span }, body.expr(&syntax, &Type::OPEN))];
        let outcomes: Vec<_> = from.values.iter().filter_map(|value| body.with_generics(value, &explicit)).collect();
        let is_length = from.values.iter().any(|value| {
            let at = value.def.generics().iter().position(|generic| *generic.name.text == *name);
            let signature = body.signature(&value.def, syntax.span);
            at.zip(signature).is_some_and(|(at, own)| own.params.iter().any(|param| mentions(&param.ty, at)))
        });
        body.publish();
        let errors = self.take_diagnostics().into_iter().filter(Diagnostic::is_error);
        let mut problems: Vec<_> = errors.map(|error| error.message).collect();
        let values: Vec<_> = outcomes.iter().flatten().cloned().collect();
        problems.extend(outcomes.into_iter().filter_map(Result::err).filter(|_| values.is_empty()));
        match problems.first() {
            Some(problem) => Err(refuse(problem)),
            None => Ok(Candidates {
                has_set_length: from.has_set_length || is_length,
                ..self.candidates(&from.text, values)
            }),
        }
    }

    fn find_named(&mut self, name: &str) -> Result<Vec<KernelValue>, LookupError> {
        let all = self.root_kernels();
        let mut found: Vec<_> = all.iter().filter(|value| value.name().0 == name).cloned().collect();
        if !found.is_empty() {
            return Ok(found);
        }
        let keys: Vec<_> = all.iter().map(|value| self.key_of(value)).collect();
        found.extend(all.iter().zip(&keys).filter(|(_, key)| *key == name).map(|(value, _)| value.clone()));
        if !found.is_empty() {
            return Ok(found);
        }
        let mut names: Vec<_> = all.iter().map(|value| value.name().0).collect();
        names.dedup();
        let hint = match nearest(name, names.iter().copied().chain(keys.iter().map(String::as_str))) {
            _ if self.root_factories().iter().any(|def| def.name() == name) => {
                format!("it is a factory, so call it: '{name}(..)'")
            }
            Some(near) => format!("did you mean `{near}`?"),
            None if names.is_empty() => "the file has no kernels".to_owned(),
            None => format!("the file has {}", quoted(names)),
        };
        Err(LookupError::Refused(format!("no kernel is named `{name}`; {hint}")))
    }

    fn find_expression(&mut self, text: &str) -> Result<Vec<KernelValue>, LookupError> {
        let syntax = self.modules.parse_expression(text).map_err(LookupError::Expression)?;
        self.names.add_expression(&self.modules, &syntax);
        let mut body = self.body_in(Modules::ROOT);
        let values = body.host_expression(&syntax);
        body.publish();
        let mut errors = self.take_diagnostics();
        errors.retain(Diagnostic::is_error);
        match errors.first() {
            None if !values.is_empty() => Ok(values),
            Some(first) if first.primary.span.file != syntax.span.file || first.code == Code::BadGradient => {
                Err(LookupError::Invalid(errors))
            }
            _ => Err(LookupError::Expression(errors)),
        }
    }

    /// The best of the candidates for these arguments, with their generics inferred. The error is a whole message.
    pub fn choose(&mut self, from: &Candidates, arguments: &[Offer]) -> Result<Vec<KernelValue>, String> {
        self.body_in(Modules::ROOT).choose(from, arguments)
    }
}

impl Body<'_> {
    fn host_expression(&mut self, syntax: &ast::Expr) -> Vec<KernelValue> {
        if let ast::ExprKind::Path(path) = &syntax.kind
            && let [name] = path.segments.as_slice()
        {
            let kernels: Vec<_> =
                self.checker.values_named(self.module, &name.text).filter(|def| def.is_kernel()).cloned().collect();
            if !kernels.is_empty() {
                return self.kernel_values(&kernels, path);
            }
        }
        let expr = self.expect(syntax, &Type::Kernel);
        if let Value::Kernel(kernel) = self.require_constant(&expr, "a kernel") {
            kernel.overloads()
        } else {
            Vec::new()
        }
    }

    fn with_generics(&mut self, value: &KernelValue, explicit: &[Explicit]) -> Option<Result<KernelValue, String>> {
        let signature = self.signature(&value.def, value.def.span())?;
        Some(match self.spelt_generics(&signature, explicit, value.def.span()) {
            Ok(spelt) if spelt.iter().zip(&value.arguments).any(|(new, old)| new.is_some() && old.is_some()) => {
                Err("it is given twice".to_owned())
            }
            Ok(spelt) => {
                let arguments = spelt.into_iter().zip(&value.arguments).map(|(new, old)| new.or(old.clone()));
                Ok(KernelValue { arguments: arguments.collect(), ..value.clone() })
            }
            Err(error) => Err(error.message),
        })
    }

    fn host_parameters(&mut self, value: &KernelValue) -> (Vec<HostParam>, Vec<HostField>) {
        let Some(signature) = self.signature(&value.def, value.def.span()) else { return Default::default() };
        let params = self.known_params(&signature, value);
        let parameters = params.iter().map(host_param).collect();
        let known = Signature { params, ..Signature::clone(&signature) };
        (parameters, self.fields(&known, value).iter().map(Field::for_host).collect())
    }

    /// The signature whose parameters are the fields, and the arguments as it takes them.
    fn by_fields(&mut self, value: &KernelValue, offers: &[Offer]) -> Option<(Arc<Signature>, Vec<Offer>)> {
        let signature = self.signature(&value.def, value.def.span())?;
        let fields = self.fields(&signature, value);
        let spread = |offer: &Offer| {
            let whole = fields.iter().find(|it| !it.columns.is_empty() && *it.pattern.name.text == offer.argument.name);
            whole.map_or_else(|| vec![offer.clone()], |field| field.column_offers(offer))
        };
        // A host may pass structs without saying what is in them, which the launch then checks.
        let params = |field: &Field| match &field.columns[..] {
            [] => vec![field.pattern.clone()],
            columns => columns.iter().map(|column| ParamPattern { has_default: true, ..column.clone() }).collect(),
        };
        let params = fields.iter().flat_map(params).collect();
        Some((Arc::new(Signature { params, ..Signature::clone(&signature) }), offers.iter().flat_map(spread).collect()))
    }

    fn host_arguments(signature: &Signature, offers: &[Offer]) -> Vec<Argument> {
        let summary = |offer: &Offer| {
            let param = signature.params.iter().find(|param| *param.name.text == offer.argument.name);
            let name = ast::Name { text: offer.argument.name.as_str().into(), span: Span::default() };
            Argument {
                span: name.span,
                name: Some(name),
                kind: ArgumentKind::Value(param.map_or(Type::OPEN, |param| offered_type(offer, param))),
            }
        };
        offers.iter().map(summary).collect()
    }

    /// Why an array does not fit its parameter, if its rank is the reason.
    fn wrong_rank(&self, signature: &Signature, Offer { argument, .. }: &Offer) -> Option<String> {
        let (name, shape) = (&argument.name, commas(&argument.shape));
        let param = signature.params.iter().find(|param| *param.name.text == *name && param.any_rank.is_none())?;
        let memory = param.ty.memory()?;
        let (wanted, given) = (memory.dims.len() + lengths(&memory.element).len(), argument.shape.len());
        let declared = signature.def.function()?.params.iter().find(|own| own.name.text == param.name.text);
        let declared = declared.map_or_else(|| param.ty.to_string(), |own| self.spelt(own.ty.span));
        (given.max(wanted.min(1)) != wanted).then(|| {
            format!("`{name}` must be `{declared}`, but got the shape ({shape}), of rank {given} and not {wanted}")
        })
    }

    fn choose(&mut self, from: &Candidates, offers: &[Offer]) -> Result<Vec<KernelValue>, String> {
        let (mut fits, mut values, mut reasons) = (Vec::new(), Vec::new(), Vec::new());
        for value in &from.values {
            let Some((signature, arguments)) = self.by_fields(value, offers) else { continue };
            let summaries = Self::host_arguments(&signature, &arguments);
            let mut outcome = self.fit(&signature, value.arguments.clone(), &summaries, &Type::OPEN, Literals::Default);
            if let Ok(fit) = &mut outcome {
                self.checker.fill_defaults(&value.def, &mut fit.solution);
                for (generic, found) in fit.solution.iter_mut().enumerate().filter(|(_, found)| found.is_none()) {
                    *found = unused_generic(&signature, generic);
                }
                self.checker.fill_defaults(&value.def, &mut fit.solution);
            }
            let reason = match outcome {
                Ok(fit) => match fit.inference.problem(&fit.solution, Span::default()) {
                    Some(open) => format!("{}; spell it out, as in '{}::<..>'", open.message, value.name().0),
                    None => {
                        values.push(KernelValue { arguments: fit.solution.clone(), ..value.clone() });
                        fits.push(fit);
                        continue;
                    }
                },
                Err(Mismatch::Type { argument, .. })
                    if let Some(reason) = self.wrong_rank(&signature, &arguments[argument]) =>
                {
                    reason
                }
                Err(mismatch) => {
                    let advice = host_advice(&mismatch, &arguments)
                        .or_else(|| set_lengths(&mismatch, &signature, value, &arguments));
                    let error = self.explain(mismatch, &signature, &summaries, Span::default());
                    [error.message]
                        .into_iter()
                        .chain(error.fixes.into_iter().map(|fix| fix.message))
                        .chain(advice)
                        .collect::<Vec<_>>()
                        .join("; ")
                }
            };
            reasons.push((format!("\n  `{}`: {reason}", self.header_text(&signature)), reason));
        }
        match reasons.as_slice() {
            _ if !fits.is_empty() => Ok(best(&fits).into_iter().map(|at| values[at].clone()).collect()),
            [(_, only)] => Err(only.clone()),
            _ => Err(reasons
                .iter()
                .fold(format!("no kernel `{}` fits these arguments", from.text), |all, (line, _)| all + line)),
        }
    }
}

/// Any value serves for a generic that no argument decides, if only optional parameters have it.
fn unused_generic(signature: &Signature, generic: usize) -> Option<GenericArg> {
    let mut users = signature.params.iter().filter(|param| mentions(&param.ty, generic)).peekable();
    match &signature.generics[generic] {
        _ if users.peek().is_none() || !users.all(|param| param.optional) => None,
        GenericKind::Type(bound, _) => Some(GenericArg::Type(bound.default_for(&Type::Float))),
        GenericKind::Const(Type::Scalar(ty)) => Some(GenericArg::Const(Constant::from_int(*ty, 1).into())),
        _ => None,
    }
}

/// The const generics that are set, and stand in the type of the parameter that a mismatch is about.
fn set_lengths(mismatch: &Mismatch, signature: &Signature, value: &KernelValue, offers: &[Offer]) -> Option<String> {
    let Mismatch::Type { argument, .. } = mismatch else { return None };
    let param = signature.params.iter().find(|param| *param.name.text == offers[*argument].argument.name)?;
    let set = value.def.generics().iter().zip(&value.arguments).enumerate().filter_map(|(at, (generic, set))| {
        let is_length = matches!(set, Some(GenericArg::Const(_))) && mentions(&param.ty, at);
        set.as_ref().filter(|_| is_length).map(|set| format!("`{}` is set to {set}", generic.name.text))
    });
    Some(commas(set)).filter(|text| !text.is_empty())
}

/// Which argument a mismatch is about, and the type to convert it to.
fn host_advice(mismatch: &Mismatch, offers: &[Offer]) -> Option<String> {
    match mismatch {
        Mismatch::Type { argument, wanted, .. } => {
            let (argument, scalar) = (&offers[*argument].argument, element_of(wanted).leaf().scalar()?);
            let differs = matches!(argument.ty, HostType::Exact(given) if given != scalar) && scalar != Scalar::Bool;
            differs.then(|| {
                format!("convert `{}` to `{scalar}` (on the command line, with the prefix `{scalar}:`)", argument.name)
            })
        }
        Mismatch::Bound { argument, .. } => Some(format!("it is the type of `{}`", offers[(*argument)?].argument.name)),
        _ => None,
    }
}
