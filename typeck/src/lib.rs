//! Kern's type checker, constant evaluator and lowering.
//!
//! `check` turns syntax into a typed tree for each instance of a function, `eval` runs that tree at compile time, and
//! `lower` inlines it into the IR of a kernel and proves its uniformity. All three recurse as deep as
//! [`limits`] allows, so a caller runs them on a large stack.

mod check;
mod effects;
mod eval;
mod index;
pub mod limits;
mod lower;
mod tree;
mod types;
mod value;

use std::sync::Arc;

pub use check::{BUILTINS, BuiltinFunction, key_error};
use check::{Checker, KernelValue};
pub use index::{Index, Members, NameKind, NameUse};
use kern_frontend::{Diagnostic, Modules, Sources};
use kern_grammar::Span;
use kern_ir::{Kernel, Scalar};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Each launch name that a kernel's signature may not take, with the back end that reserves it.
    pub reserved: Vec<(String, String)>,
    /// Whether to keep an [`Index`] for an editor.
    pub index: bool,
}

/// A checked program.
pub struct Program {
    checker: Box<Checker>,
    diagnostics: Vec<Diagnostic>,
    listings: Vec<Listing>,
}

/// One of the root file's kernels, generic kernels or factories.
pub struct Listing {
    pub name: String,
    pub kind: ListingKind,
    /// As Kern source.
    pub signature: String,
    pub doc: String,
    /// The name in its declaration or binding.
    pub span: Span,
}

pub enum ListingKind {
    Kernel(Arc<Kernel>),
    Generic,
    Factory,
}

/// The kernels that a name, key or expression may mean. The arguments of a launch choose among them.
#[derive(Clone)]
pub struct Candidates {
    text: String,
    values: Vec<KernelValue>,
    parameters: Vec<Vec<HostParam>>,
}

/// A parameter of a candidate, as far as it is known before the arguments are.
#[derive(Clone, Debug)]
pub struct HostParam {
    pub name: String,
    pub is_array: bool,
    pub is_out: bool,
    pub is_mut: bool,
    pub has_default: bool,
    /// How deep its value arrays nest: 0 for a scalar, 1 for a `vec3`.
    pub element_rank: usize,
    /// `None` while it is generic.
    pub scalar: Option<Scalar>,
}

/// What the host knows of one argument of a launch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostArgument {
    pub name: String,
    pub ty: HostType,
    /// The whole shape, a value array's own dimensions included; empty for a lone number.
    pub shape: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HostType {
    Exact(Scalar),
    /// Text or a host language's number, which picks a type as such a literal would.
    IntLiteral,
    FloatLiteral,
    /// `zeros:` and the other generators: an integer literal that also suits `bool`.
    Generated,
}

#[derive(Debug)]
pub enum LookupError {
    /// No such kernel, an ambiguous one, or arguments that fit none. The text is a whole message.
    Refused(String),
    /// The expression itself is wrong.
    Expression(Vec<Diagnostic>),
    /// The instance has errors.
    Invalid(Vec<Diagnostic>),
}

impl Candidates {
    /// The parameters of each candidate.
    pub fn parameters(&self) -> &[Vec<HostParam>] {
        &self.parameters
    }
}

impl Program {
    /// Checks every module. The diagnostics include those of `modules`.
    pub fn check(modules: Modules, options: Options) -> Program {
        let mut checker = Box::new(Checker::new(modules, options));
        checker.check_all();
        let listings = checker.listings();
        Program { diagnostics: checker.take_diagnostics(), checker, listings }
    }

    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    pub fn sources(&self) -> &Sources {
        &self.checker.modules.sources
    }

    pub fn modules(&self) -> &Modules {
        &self.checker.modules
    }

    /// The root file's concrete kernels in order, and then its generic kernels and factories.
    pub fn listings(&self) -> &[Listing] {
        &self.listings
    }

    /// Looks up a name, a key, or an expression such as `softmax::<f16>` or `make_scaler(2.5)`.
    pub fn find(&mut self, text: &str) -> Result<Candidates, LookupError> {
        self.checker.find(text)
    }

    /// The one kernel that these arguments choose, with its generics inferred. When there is one concrete candidate,
    /// it is returned as it is, and the launch finds any mismatch.
    pub fn select(&mut self, from: &Candidates, arguments: &[HostArgument]) -> Result<Arc<Kernel>, LookupError> {
        self.checker.select(from, arguments)
    }

    /// The concrete candidates, for export, each with the span that names it. If all are generic, that is refused.
    pub fn concrete(&mut self, from: &Candidates) -> Result<Vec<(Arc<Kernel>, Span)>, LookupError> {
        self.checker.concrete(from)
    }

    pub fn index(&self) -> &Index {
        &self.checker.index
    }
}
