//! Finding the kernel that the host asks for, by its name or an expression and by the arguments of a launch.

use std::sync::Arc;

use kern_frontend::{Diagnostic, Modules, nearest};
use kern_grammar::{Span, ast};
use kern_ir::Scalar;

use super::header::{ParamPattern, Signature};
use crate::check::call::infer::Literals;
use crate::check::call::overload::{Argument, ArgumentKind, Mismatch, best};
use crate::check::wording::quoted;
use crate::check::{Body, Checker, Def};
use crate::host::{Candidates, HostArgument, HostParam, HostType, LookupError};
use crate::kernel::{KernelValue, key_error};
use crate::types::{GenericArg, Len, Memory, Type, commas};
use crate::value::{Shared, Value};

/// The type that a host's argument has for one parameter. Its shape is split between the array and its elements.
fn host_type(argument: &HostArgument, param: &ParamPattern) -> Type {
    let element = param.ty.memory().map_or(&param.ty, |memory| &memory.element);
    let leaf = match (argument.ty, element.leaf()) {
        (HostType::Exact(scalar), _) => scalar.into(),
        (HostType::Generated, &Type::BOOL) => Type::BOOL,
        (HostType::FloatLiteral, _) => Type::Float,
        _ => Type::Int,
    };
    let len = |len: &u64| Len::Known(*len as i64);
    let inner = if param.ty.memory().is_some() { element_rank(element) } else { argument.shape.len() };
    let (outer, inner) = argument.shape.split_at(argument.shape.len().saturating_sub(inner));
    let element = inner.iter().rev().fold(leaf, |item, count| Type::array(item, len(count)));
    if param.ty.memory().is_none() {
        return element;
    }
    // One number serves for an array of one.
    let dims = if outer.is_empty() { vec![Len::Known(1)] } else { outer.iter().map(len).collect() };
    Type::Memory(Arc::new(Memory { element, dims, writable: true, shared: Some(false) }))
}

fn element_rank(ty: &Type) -> usize {
    if let Type::Array(item, _) = ty { 1 + element_rank(item) } else { 0 }
}

impl Checker {
    /// The root file's kernels, generic ones too.
    pub fn root_kernels(&mut self) -> Vec<KernelValue> {
        let defs = self.declared_in(Modules::ROOT);
        let mut body = self.body_in(Modules::ROOT);
        defs.iter().filter(|def| def.is_kernel()).filter_map(|def| body.constant_or_kernel(def, def.span())).collect()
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
        let bound = value.binding.as_ref().and_then(binding).filter(|item| !item.doc.is_empty());
        &bound.unwrap_or(&value.def.item).doc
    }

    /// The key of a kernel that may be generic, as far as it can be known.
    fn key_of(&mut self, value: &KernelValue) -> String {
        if let Some(instance) = self.default_instance(value) {
            return value.key(self.checked(&instance).key.as_ref());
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
        let mut body = self.body_in(Modules::ROOT);
        let parameters = values.iter().map(|value| body.host_parameters(value)).collect();
        Ok(Candidates { text: text.to_owned(), values, parameters })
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
            Some(first) if first.primary.span.file != syntax.span.file => Err(LookupError::Invalid(errors)),
            _ => Err(LookupError::Expression(errors)),
        }
    }

    /// The best of the candidates for these arguments, with their generics inferred. The error is a whole message.
    pub fn choose(&mut self, from: &Candidates, arguments: &[HostArgument]) -> Result<Vec<KernelValue>, String> {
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
            vec![KernelValue::clone(&kernel)]
        } else {
            Vec::new()
        }
    }

    fn host_parameters(&mut self, value: &KernelValue) -> Vec<HostParam> {
        let Some(signature) = self.signature(&value.def, value.def.span()) else { return Vec::new() };
        let parameter = |param: &ParamPattern| {
            let ty = self.substitute(&param.ty, &value.arguments, param.name.span);
            let element = ty.memory().map_or(&ty, |memory| &memory.element);
            HostParam {
                name: param.name.text.to_string(),
                is_array: ty.memory().is_some(),
                is_out: param.is_out,
                is_mut: !param.is_out && ty.memory().is_some_and(|memory| memory.writable),
                has_default: param.has_default && !param.is_out,
                element_rank: element_rank(element),
                scalar: element.leaf().scalar(),
            }
        };
        signature.params.iter().map(parameter).collect()
    }

    fn host_arguments(signature: &Signature, arguments: &[HostArgument]) -> Vec<Argument> {
        let summary = |argument: &HostArgument| {
            let param = signature.params.iter().find(|param| *param.name.text == argument.name);
            let name = ast::Name { text: argument.name.as_str().into(), span: Span::default() };
            Argument {
                span: name.span,
                name: Some(name),
                kind: ArgumentKind::Value(param.map_or(Type::OPEN, |param| host_type(argument, param))),
            }
        };
        arguments.iter().map(summary).collect()
    }

    /// Why an array does not fit its parameter, if its rank is the reason.
    fn wrong_rank(&self, signature: &Signature, argument: &HostArgument) -> Option<String> {
        let at =
            signature.params.iter().position(|param| *param.name.text == argument.name && param.any_rank.is_none())?;
        let memory = signature.params[at].ty.memory()?;
        let (wanted, given) = (memory.dims.len() + element_rank(&memory.element), argument.shape.len());
        let declared = self.spelt(signature.def.function()?.params[at].ty.span);
        let (name, shape) = (&argument.name, commas(&argument.shape));
        (given.max(1) != wanted).then(|| {
            format!("`{name}` must be `{declared}`, but got the shape ({shape}), of rank {given} and not {wanted}")
        })
    }

    fn choose(&mut self, from: &Candidates, arguments: &[HostArgument]) -> Result<Vec<KernelValue>, String> {
        let (mut fits, mut values, mut reasons) = (Vec::new(), Vec::new(), Vec::new());
        for value in &from.values {
            let Some(signature) = self.signature(&value.def, value.def.span()) else { continue };
            let summaries = Self::host_arguments(&signature, arguments);
            let mut outcome = self.fit(&signature, value.arguments.clone(), &summaries, &Type::OPEN, Literals::Default);
            if let Ok(fit) = &mut outcome {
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
                    let advice = host_advice(&mismatch, arguments);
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

/// Which argument a mismatch is about, and the type to convert it to.
fn host_advice(mismatch: &Mismatch, arguments: &[HostArgument]) -> Option<String> {
    match mismatch {
        Mismatch::Type { argument, wanted, .. } => {
            let (argument, scalar) =
                (&arguments[*argument], wanted.memory().map_or(wanted, |memory| &memory.element).leaf().scalar()?);
            let differs = matches!(argument.ty, HostType::Exact(given) if given != scalar) && scalar != Scalar::Bool;
            differs.then(|| {
                format!("convert `{}` to `{scalar}` (on the command line, with the prefix `{scalar}:`)", argument.name)
            })
        }
        Mismatch::Bound { argument, .. } => Some(format!("it is the type of `{}`", arguments[(*argument)?].name)),
        _ => None,
    }
}
