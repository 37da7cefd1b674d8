//! What an editor needs to know about a checked program.

use kern_grammar::{FileId, Span};

/// The names and expressions of the user's files.
#[derive(Debug, Default)]
pub struct Index {
    /// Each declared or used name, in no order. A generic body is recorded once.
    pub names: Vec<NameUse>,
    /// The type of each expression, as Kern source.
    pub types: Vec<(Span, String)>,
    pub members: Vec<Members>,
    /// For each positional argument of a resolved call: its span, and its parameter's name.
    pub arguments: Vec<(Span, String)>,
    /// For each use of a variable in code that a block-form kernel reaches: the widest group that agrees on it.
    pub uniformity: Vec<(Span, kern_ir::Group)>,
}

#[derive(Clone, Debug)]
pub struct NameUse {
    pub span: Span,
    /// The name in its declaration: the chosen overload, for a call. A module's is the empty span at its start.
    /// A built-in has none.
    pub definition: Option<Span>,
    pub kind: NameKind,
    /// The type of a value or field, as Kern source. A part that differs among instances is a generic's name, or `_`.
    pub ty: Option<String>,
    /// A constant's value, if it is the same in every instance.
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

/// For an `a.name`: the span of `name`, the fields of `a` with their types, and the module of its type.
pub type Members = (Span, Vec<(String, String)>, Option<FileId>);
