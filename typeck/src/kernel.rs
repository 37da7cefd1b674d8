//! Kernels as the checker hands them on.

use std::sync::OnceLock;

use kern_frontend::Diagnostic;
use kern_grammar::{Span, ast};
use kern_ir::Signature;
use kern_ir::host::Callee;
use kern_ir::tile::Hints;
use rustc_hash::FxHashMap;

use crate::check::{Def, Finding};
use crate::reproducible::Definitions;
use crate::tree::{Closure, Expr, TypedFn};
use crate::types::{GenericArg, Type};
use crate::value::{Sealed, Shared};

/// A kernel at compile time: its declaration, and what has been said about it since.
#[derive(Clone)]
pub struct KernelValue {
    pub def: Shared<Def>,
    /// One for each generic; `None` while it is open.
    pub arguments: Vec<Option<GenericArg>>,
    /// The name of its top-level binding, and that binding's `#[name]`.
    pub binding: Option<(ast::Name, Option<String>)>,
    /// The `#[name]` of a binding within a factory.
    pub renamed: Option<String>,
    /// The outermost factory that returned it.
    pub factory: Option<String>,
    /// For the gradient of an overloaded kernel, those of the other overloads.
    pub others: Vec<KernelValue>,
}

/// The launch form of the kernel that some code is checked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LaunchForm {
    Unknown,
    Flat,
    Blocks([u32; 3]),
    Host,
    Tiles,
}

impl LaunchForm {
    /// Whether the source may see threads that act together.
    pub fn has_groups(self) -> bool {
        !matches!(self, LaunchForm::Flat | LaunchForm::Tiles | LaunchForm::Host)
    }
}

/// One instance of a kernel, once it is checked.
pub struct CheckedKernel {
    /// `None` after errors, or if its signature has an unknown constant.
    pub typed: Option<TypedKernel>,
    /// The `#[name]` of its declaration.
    pub key: Option<String>,
    pub findings: Vec<Finding>,
}

/// What a call in a host function launches.
pub struct Launch {
    pub value: KernelValue,
    pub checked: Shared<CheckedKernel>,
    pub key: String,
    /// For each argument, its place among the [parameters](TypedKernel::types); or for a function, its parameter's name.
    pub targets: Vec<Result<usize, Span>>,
    /// The outputs that the call allocates.
    pub returned: Vec<usize>,
}

/// All that lowering reads.
pub struct TypedKernel {
    pub typed_fn: TypedFn,
    /// Its key is its declaration's name.
    pub signature: Signature,
    /// The types of the parameters.
    pub types: Vec<Type>,
    /// The start of its body, which gives the dimensions their values.
    pub prologue: Vec<Expr>,
    /// The fill of each flat array that has one: an element, or one number for all of an element's.
    pub fills: Vec<(usize, Expr)>,
    /// The same kernel for each way of leaving optional parameters out.
    pub others: Vec<TypedKernel>,
    pub launch: LaunchForm,
    pub hints: Hints,
    pub unchecked: bool,
    /// If it is reproducible.
    pub definitions: Option<Definitions>,
    /// The name in its declaration.
    pub name: Span,
    /// Whether it may hold unknown constants, as one in a factory does where that is defined.
    pub tentative: bool,
    pub closures: Specialisations,
    /// Its IR, once a host function has called it with no strides and no functions.
    pub callee: OnceLock<Callee>,
    pub backward: Option<Supplied>,
    /// What it is the gradient of. It then has no body.
    pub gradient: Option<Sealed<Gradient>>,
}

/// A kernel's `#[backward]`. It is there by the time that a gradient is checked, unless it does not fit.
pub type Supplied = Sealed<OnceLock<Shared<CheckedKernel>>>;

pub struct Gradient {
    pub forward: Shared<CheckedKernel>,
    /// Which of its [variants](TypedKernel::variants).
    pub variant: usize,
    /// The parameters and fields that have a gradient.
    pub paths: Vec<String>,
    /// The call of `grad`, unless the host asked.
    pub span: Option<Span>,
}

impl TypedKernel {
    pub fn variants(&self) -> impl Iterator<Item = &TypedKernel> {
        [self].into_iter().chain(&self.others)
    }
}

/// For each closure that needs a block but was written outside any kernel, what it is in this one. Its errors count
/// only if it is called.
pub type Specialisations = FxHashMap<Shared<Closure>, Result<Shared<Closure>, Vec<Diagnostic>>>;

/// A kernel whose other errors, such as a divergent barrier, only lowering can find.
pub struct Unproved {
    pub kernel: Shared<CheckedKernel>,
    /// The label that leads from those errors to the binding that made the instance.
    pub binding: Option<(Span, String)>,
}

/// The error for a string that cannot be a kernel's key, if it cannot.
pub fn key_error(key: &str) -> Option<String> {
    let is_valid =
        key.starts_with(|c: char| !c.is_ascii_digit()) && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    (!is_valid).then(|| format!("{key:?} cannot name a kernel: use letters, digits and `_`, and no digit first"))
}

impl KernelValue {
    pub fn of(def: &Shared<Def>) -> KernelValue {
        let arguments = vec![None; def.generics().len()];
        KernelValue { def: def.clone(), arguments, binding: None, renamed: None, factory: None, others: Vec::new() }
    }

    /// Each overload, under this one's name.
    pub fn overloads(&self) -> Vec<KernelValue> {
        let named = |it: &KernelValue| KernelValue {
            def: it.def.clone(),
            arguments: it.arguments.clone(),
            others: Vec::new(),
            ..self.clone()
        };
        [self].into_iter().chain(&self.others).map(named).collect()
    }

    pub fn is_concrete(&self) -> bool {
        self.arguments.iter().all(Option::is_some)
    }

    /// Its top-level name, or else that of its declaration.
    pub fn name(&self) -> (&str, Span) {
        self.binding.as_ref().map_or((self.def.name(), self.def.span()), |(name, _)| (&name.text, name.span))
    }

    /// The `#[name]` that counts, given that of its declaration.
    pub(crate) fn declared_key<'a>(&'a self, declared: Option<&'a String>) -> Option<&'a String> {
        self.binding.as_ref().and_then(|(_, key)| key.as_ref()).or(self.renamed.as_ref()).or(declared)
    }

    /// Its key, given the same.
    pub fn key(&self, declared: Option<&String>) -> String {
        match (self.declared_key(declared), &self.binding, &self.factory) {
            (Some(key), ..) => key.clone(),
            (None, None, _) if let Some(derived) = &self.def.derived => derived.forward.key(None) + "_grad",
            (None, None, Some(factory)) if self.def.is_nested() => format!("{factory}__{}", self.def.name()),
            _ => self.name().0.to_owned(),
        }
    }
}
