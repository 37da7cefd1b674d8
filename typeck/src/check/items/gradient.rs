//! `grad(forward, "x")`: a declaration of its own, whose parameters follow from the forward's.

use std::sync::Arc;

use kern_frontend::{Code, Diagnostic, Modules, nearest};
use kern_grad::{Header, gradient_name};
use kern_grammar::{Span, ast};
use kern_ir::Scalar;
use rustc_hash::FxHashMap;

use super::fields::element_of;
use super::header::{ParamPattern, Signature, any_rank};
use crate::check::call::Arg;
use crate::check::names::Callee;
use crate::check::{Body, Checker, Def};
use crate::host::{Candidates, LookupError};
use crate::kernel::{CheckedKernel, Gradient, KernelValue, TypedKernel};
use crate::tree::{Expr, TypedFn};
use crate::types::{GenericArg, Memory, Type};
use crate::value::{Sealed, Shared, Value};

/// What a gradient's declaration is the gradient of.
pub struct Derived {
    pub forward: KernelValue,
    /// The parameters and fields that have a gradient.
    paths: Vec<String>,
    /// The call of `grad`, unless the host asked.
    span: Option<Span>,
}

/// The declarations so far, by the forward's with its key, and by their paths.
pub type Gradients = FxHashMap<(Shared<Def>, String, Vec<String>), Shared<Def>>;

/// A parameter, or for a struct with arrays each of its arrays and values. All have the span of the parameter's name.
pub(super) fn fields(whole: &ParamPattern) -> Vec<ParamPattern> {
    let Some(record) = whole.ty.declared_struct().filter(|_| whole.ty.is_view()) else { return vec![whole.clone()] };
    let field = |(at, field): (usize, &crate::types::Field)| {
        let name = ast::Name { text: format!("{}.{}", whole.name.text, field.name.text).into(), ..whole.name };
        fields(&ParamPattern { name, ty: field.ty.clone(), any_rank: record.syntax(at).and_then(any_rank), ..*whole })
    };
    record.declared_fields().iter().enumerate().flat_map(field).collect()
}

fn is_writable(field: &ParamPattern) -> bool {
    field.is_out || field.ty.memory().is_some_and(|memory| memory.writable)
}

/// The type as an array that is `writable` or not. A value has rank 0.
pub(super) fn as_array(ty: &Type, writable: bool) -> Type {
    let of_value = || Memory { element: ty.clone(), dims: Vec::new(), writable, shared: Some(false) };
    Type::Memory(Arc::new(Memory { writable, ..ty.memory().cloned().unwrap_or_else(of_value) }))
}

/// The parameters of a gradient, in the order of [`Header::of`]. `known` are the forward's with their structs resolved.
fn parameters(forward: &[ParamPattern], known: &[ParamPattern], paths: &[String]) -> Vec<ParamPattern> {
    let read_only = |param: &ParamPattern| {
        let ty = if param.ty.memory().is_some() { as_array(&param.ty, false) } else { param.ty.clone() };
        ParamPattern { ty, ..param.clone() }
    };
    let mut chosen: Vec<_> =
        known.iter().flat_map(fields).filter(|it| paths.iter().any(|path| **path == *it.name.text)).collect();
    chosen.sort_by_key(|field| (!field.is_out, !is_writable(field)));
    let gradient = |field: &ParamPattern| ParamPattern {
        name: ast::Name { text: gradient_name(&field.name.text).into(), ..field.name },
        ty: as_array(&field.ty, !field.is_out),
        is_out: !is_writable(field),
        optional: field.optional && is_writable(field),
        has_default: false,
        ..*field
    };
    forward.iter().filter(|param| !param.is_out).map(read_only).chain(chosen.iter().map(gradient)).collect()
}

/// Whether a type has floats in it, or may have.
pub(super) fn holds_floats(ty: &Type, signature: &Signature) -> bool {
    match element_of(ty).leaf() {
        Type::Param(at) => {
            Scalar::ALL.into_iter().any(|it| it.is_float() && signature.bound_of(*at).admits(&it.into()))
        }
        leaf => leaf.is_float() || leaf.fields().into_iter().any(|field| holds_floats(field, signature)),
    }
}

impl Checker {
    /// The gradients of what the host has found, for these inputs or else for the usual ones.
    pub fn gradient(&mut self, from: &Candidates, inputs: &[String]) -> Result<Candidates, LookupError> {
        let mut body = self.body_in(Modules::ROOT);
        let inputs: Vec<_> = inputs.iter().map(|input| (input.as_str().into(), Span::default())).collect();
        let values = body.gradients(from.values.clone(), &inputs, None).map_err(|error| {
            LookupError::Refused([error.message].into_iter().chain(error.help).collect::<Vec<_>>().join("; "))
        })?;
        drop(body);
        let inputs: String = inputs.iter().map(|(input, _)| format!(", {input:?}")).collect();
        Ok(self.candidates(&format!("grad({}{inputs})", from.text), values))
    }

    pub(super) fn check_gradient(&mut self, derived: &Derived, arguments: &[GenericArg]) -> Shared<CheckedKernel> {
        let value = KernelValue { arguments: arguments.iter().cloned().map(Some).collect(), ..derived.forward.clone() };
        let forward = self.checked(&value);
        self.in_mode(false, |checker| checker.check_backwards(true));
        let patterns = self.body_in(Modules::ROOT).signature(&value.def, value.def.span());
        let variant = |(variant, typed): (usize, &TypedKernel)| {
            let patterns = patterns.iter().flat_map(|signature| &signature.params).zip(&typed.types);
            let known: Vec<_> = patterns.map(|(param, ty)| ParamPattern { ty: ty.clone(), ..param.clone() }).collect();
            let Derived { paths, span, .. } = derived;
            TypedKernel {
                typed_fn: TypedFn::empty(typed.name),
                signature: Header::of(&typed.signature, paths).signature,
                types: parameters(&known, &known, paths).into_iter().map(|param| param.ty).collect(),
                prologue: Vec::new(),
                fills: Vec::new(),
                others: Vec::new(),
                closures: Default::default(),
                callee: Default::default(),
                definitions: None,
                backward: None,
                gradient: Some(Sealed::new(Gradient {
                    forward: forward.clone(),
                    variant,
                    paths: paths.clone(),
                    span: *span,
                })),
                ..*typed
            }
        };
        let mut variants = forward.typed.iter().flat_map(TypedKernel::variants).enumerate().map(variant);
        let typed = variants.next().map(|first| TypedKernel { others: variants.collect(), ..first });
        let key = value.declared_key(forward.key.as_ref()).map(|key| format!("{key}_grad"));
        Shared::new(CheckedKernel { typed, key, findings: forward.findings.clone() })
    }
}

impl Body<'_> {
    pub(super) fn gradient_signature(
        &mut self,
        def: &Shared<Def>,
        derived: &Derived,
        span: Span,
    ) -> Option<Arc<Signature>> {
        let forward = self.signature(&derived.forward.def, span)?;
        let known = self.known_params(&forward, &KernelValue::of(&derived.forward.def));
        let params = parameters(&forward.params, &known, &derived.paths);
        Some(Arc::new(Signature { def: def.clone(), params, ..Signature::clone(&forward) }))
    }

    /// A call that can only be of the built-in `grad`. Its kernel may be overloaded, as no other argument may.
    pub fn call_of_grad(&mut self, path: &ast::Path, arguments: &[ast::Argument], span: Span) -> Option<Expr> {
        let ([name], [ast::Argument { name: None, value, .. }, inputs @ ..]) = (&path.segments[..], arguments) else {
            return None;
        };
        let ast::ExprKind::Path(forward) = &value.kind else { return None };
        if &*name.text != "grad" || !path.generics.is_empty() || inputs.iter().any(|it| it.name.is_some()) {
            return None;
        }
        let is_built_in = matches!(self.callee(path, None)?, Callee::Functions { set, .. } if set.defs.is_empty());
        let defs = self.kernel_defs(forward).filter(|_| is_built_in)?;
        self.note(name.span, None, kern_frontend::names::NameKind::Function, None);
        let forwards = self.kernel_values(&defs, forward);
        let inputs = inputs.iter().map(|input| self.expect(&input.value, &Type::Str)).collect();
        Some(self.grad_of(forwards, inputs, span))
    }

    /// The kernels that a path names, if it names any.
    pub(super) fn kernel_defs(&mut self, path: &ast::Path) -> Option<Vec<Shared<Def>>> {
        let qualifier = self.binding(path).is_none().then(|| self.qualifier(path))?;
        let mut defs = self.value_defs(&qualifier, path.last())?;
        defs.retain(|def| def.is_kernel());
        defs.truncate(if defs.first()?.is_nested() { 1 } else { usize::MAX });
        Some(defs)
    }

    pub fn grad(&mut self, mut args: Vec<Arg>, span: Span) -> Expr {
        let forward = self.expect_argument(args.remove(0), &Type::Kernel);
        let inputs = args.into_iter().map(|arg| self.expect_argument(arg, &Type::Str)).collect();
        match self.require_constant(&forward, "the kernel of `grad`") {
            Value::Kernel(forward) => self.grad_of(forward.overloads(), inputs, span),
            _ => Expr::known(Value::Unknown, Type::Kernel, span),
        }
    }

    fn grad_of(&mut self, forwards: Vec<KernelValue>, inputs: Vec<Expr>, span: Span) -> Expr {
        let name =
            |input: &Expr| Some((self.require_constant(input, "the name of an input").as_str()?.into(), input.span));
        let Some(inputs) = inputs.iter().map(name).collect::<Option<Vec<_>>>() else {
            return Expr::known(Value::Unknown, Type::Kernel, span);
        };
        let mut values = self.gradients(forwards, &inputs, Some(span)).unwrap_or_else(|error| {
            self.report(*error);
            Vec::new()
        });
        if values.is_empty() {
            return Expr { ty: Type::Kernel, ..Expr::error(span) };
        }
        let first = values.remove(0);
        Expr::known(Value::Kernel(Shared::new(KernelValue { others: values, ..first })), Type::Kernel, span)
    }

    /// The gradient of each overload that has these inputs.
    fn gradients(
        &mut self,
        forwards: Vec<KernelValue>,
        inputs: &[(Arc<str>, Span)],
        span: Option<Span>,
    ) -> Result<Vec<KernelValue>, Box<Diagnostic>> {
        let (mut values, mut errors) = (Vec::new(), Vec::new());
        for forward in forwards {
            let Some(signature) = self.signature(&forward.def, span.unwrap_or(forward.def.span())) else { continue };
            match self.paths(&forward, &signature, inputs, span.unwrap_or_default()) {
                Ok(paths) => values.push(self.declare_gradient(forward, paths, span)),
                Err(error) => errors.push(error),
            }
        }
        errors.into_iter().next().filter(|_| values.is_empty()).map_or(Ok(values), Err)
    }

    fn declare_gradient(&mut self, forward: KernelValue, paths: Vec<String>, span: Option<Span>) -> KernelValue {
        let (key, arguments) = ((forward.def.clone(), forward.key(None), paths.clone()), forward.arguments.clone());
        let def = self.checker.gradients.entry(key).or_insert_with(|| {
            let Def { item, module, environment, block, .. } = &*forward.def.clone();
            let derived = Some(Sealed::new(Derived { forward, paths, span }));
            Shared::new(Def {
                item: item.clone(),
                module: *module,
                environment: environment.clone(),
                block: *block,
                derived,
            })
        });
        KernelValue { arguments, ..KernelValue::of(def) }
    }

    /// What has a gradient: the arrays of floats that are written, and the inputs that are named or else their arrays.
    fn paths(
        &mut self,
        forward: &KernelValue,
        signature: &Signature,
        inputs: &[(Arc<str>, Span)],
        span: Span,
    ) -> Result<Vec<String>, Box<Diagnostic>> {
        let name = forward.name().0;
        let error = |span, message: String| Diagnostic::new(Code::BadGradient, span, message);
        if forward.def.derived.is_some() {
            let error = error(span, "there is no gradient of a gradient".to_owned());
            return Err(error.help("write the first derivative as a kernel, and take `grad` of that").into());
        } else if let Some(param) = self.checker.static_param(&forward.def) {
            let error =
                error(span, format!("`{name}` takes `{param}` at compile time, so it has no gradient by itself"));
            return Err(error.help("call it from another host function, and take `grad` of that").into());
        }
        let known = self.known_params(signature, forward);
        let all: Vec<_> = known.iter().flat_map(fields).collect();
        let is_in = |field: &ParamPattern, input: &str| {
            field.name.text.strip_prefix(input).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        for (at, (input, span)) in inputs.iter().enumerate() {
            let names = || all.iter().filter(|field| !field.is_out).map(|field| &*field.name.text);
            return Err(match all.iter().find(|field| is_in(field, input)) {
                Some(field) if field.is_out => error(*span, format!("`{input}` is an output of `{name}`"))
                    .help("name inputs only: each output's gradient flows in"),
                Some(_) if inputs[..at].iter().any(|(other, _)| other == input) => {
                    error(*span, format!("`{input}` is named twice"))
                }
                Some(_) => continue,
                None => error(*span, format!("`{name}` has no input `{input}`")).help(match nearest(input, names()) {
                    Some(near) => format!("did you mean `{near}`?"),
                    None => format!("it has {}", crate::check::wording::quoted(names().collect::<Vec<_>>())),
                }),
            }
            .into());
        }
        let is_chosen = |field: &&ParamPattern| match holds_floats(&field.ty, signature) {
            true if is_writable(field) || inputs.is_empty() => field.ty.memory().is_some(),
            true => inputs.iter().any(|(input, _)| is_in(field, input)),
            false => !is_writable(field) && inputs.iter().any(|(input, _)| *input == field.name.text),
        };
        let paths: Vec<_> = all.iter().filter(is_chosen).map(|field| field.name.text.to_string()).collect();
        let params = parameters(&signature.params, &known, &paths);
        for (at, param) in params.iter().enumerate() {
            if let Some(first) = params[..at].iter().find(|first| first.name.text == param.name.text) {
                let message = format!("the gradient of `{name}` would have two parameters named `{}`", param.name.text);
                return Err(error(span, message)
                    .label(first.name.span, "one of them")
                    .help("rename this parameter")
                    .into());
            }
        }
        Ok(paths)
    }
}
