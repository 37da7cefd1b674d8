//! Kern's type checker, constant evaluator and lowering.
#![allow(unused_variables)]

use std::sync::Arc;

use kern_frontend::{Diagnostic, Modules, Sources};
use kern_grammar::{FileId, Span};
use kern_ir::{Kernel, Scalar};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Each launch name that a kernel's signature may not take, with the back end that reserves it.
    pub reserved: Vec<(String, String)>,
    /// Whether to keep an [`Index`] for an editor.
    pub index: bool,
}

/// A checked program. It is `Send`.
pub struct Program;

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
pub struct Candidates;

/// A parameter of a candidate, as far as it is known before the arguments are.
#[derive(Clone, Debug)]
pub struct HostParam {
    pub name: String,
    pub is_array: bool,
    pub is_out: bool,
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
        unimplemented!()
    }
}

impl Program {
    /// Checks every module. The diagnostics include those of `modules`.
    pub fn check(modules: Modules, options: Options) -> Program {
        unimplemented!()
    }

    pub fn diagnostics(&self) -> &[Diagnostic] {
        unimplemented!()
    }

    pub fn sources(&self) -> &Sources {
        unimplemented!()
    }

    pub fn modules(&self) -> &Modules {
        unimplemented!()
    }

    /// The root file's concrete kernels in order, and then its generic kernels and factories.
    pub fn listings(&self) -> &[Listing] {
        unimplemented!()
    }

    /// Looks up a name, a key, or an expression such as `softmax::<f16>` or `make_scaler(2.5)`.
    pub fn find(&mut self, text: &str) -> Result<Candidates, LookupError> {
        unimplemented!()
    }

    /// The one kernel that these arguments choose, with its generics inferred. When there is one concrete candidate,
    /// it is returned as it is, and the launch finds any mismatch.
    pub fn select(&mut self, from: &Candidates, arguments: &[HostArgument]) -> Result<Arc<Kernel>, LookupError> {
        unimplemented!()
    }

    /// All the candidates, for export, each with the span that names it. A generic one is refused.
    pub fn concrete(&mut self, from: &Candidates) -> Result<Vec<(Arc<Kernel>, Span)>, LookupError> {
        unimplemented!()
    }

    pub fn index(&self) -> &Index {
        unimplemented!()
    }
}

/// The error for a string that cannot be a kernel's key, if it cannot.
pub fn key_error(key: &str) -> Option<String> {
    unimplemented!()
}

/// What an editor needs to know about the names and expressions of the user's files.
#[derive(Debug, Default)]
pub struct Index {
    /// Each declared or used name, in no order. A generic body is recorded once.
    pub names: Vec<NameUse>,
    /// The type of each expression, as Kern source.
    pub types: Vec<(Span, String)>,
    /// For each `a.name`: the span of `name`, the fields of `a` with their types, and the module of its type.
    pub members: Vec<(Span, Vec<(String, String)>, Option<FileId>)>,
    /// For each positional argument of a resolved call: its span, and its parameter's name.
    pub arguments: Vec<(Span, String)>,
    /// For each use of a variable in code that a block-form kernel reaches: the widest group that agrees on it.
    pub uniformity: Vec<(Span, kern_ir::Group)>,
}

#[derive(Debug)]
pub struct NameUse {
    pub span: Span,
    /// The name in its declaration: the chosen overload, for a call. A module's is the empty span at its start.
    /// A built-in has none.
    pub definition: Option<Span>,
    pub kind: NameKind,
    /// The type of a value or field, as Kern source.
    pub ty: Option<String>,
    /// A constant's value.
    pub value: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameKind {
    Module,
    Type,
    TypeParameter,
    Function,
    Kernel,
    Constant,
    Parameter,
    Dimension,
    Variable,
    Field,
}
