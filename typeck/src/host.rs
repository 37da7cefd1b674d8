//! What the host says when it asks for a kernel, and what it hears back.

use kern_frontend::Diagnostic;
use kern_grammar::ast;
use kern_ir::{Float8, Scalar};

use crate::kernel::KernelValue;

/// The kernels that a name, key or expression may mean. The arguments of a launch choose among them.
#[derive(Clone)]
pub struct Candidates {
    /// What was asked for.
    pub text: String,
    pub values: Vec<KernelValue>,
    pub(crate) parameters: Vec<Vec<HostParam>>,
    pub(crate) fields: Vec<Vec<HostField>>,
    /// Whether a const generic that stands in a parameter's type was set by name, so that an argument may contradict it.
    pub(crate) has_set_length: bool,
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
    /// `None` while it is generic, and for a struct or an 8-bit float.
    pub scalar: Option<Scalar>,
}

/// What takes one argument: a parameter that is no struct, or a field of one that is, under a name such as `p.dt`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HostField {
    pub param: HostParam,
    /// The place of its parameter.
    pub owner: usize,
    pub is_optional: bool,
    pub float8: Option<Float8>,
    /// For an array of structs, each field of numbers, as an array of its own.
    pub columns: Vec<HostField>,
}

/// An argument whose numbers may be 8-bit floats. Its type is then `u8`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Offer {
    pub argument: HostArgument,
    pub float8: Option<Float8>,
}

/// The value of a constant.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum HostValue {
    Bool(bool),
    Int(i128),
    Float(f64),
    Str(String),
    Array(Vec<HostValue>),
    Tuple(Vec<HostValue>),
    /// With its name.
    Struct(String, Vec<(String, HostValue)>),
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

impl Offer {
    pub fn new(argument: HostArgument, float8: Option<Float8>) -> Offer {
        Offer { argument, float8 }
    }
}

impl Candidates {
    /// The fields of each candidate.
    pub fn fields(&self) -> &[Vec<HostField>] {
        &self.fields
    }

    /// The const generics that a launch may name. A parameter of the same name hides one.
    pub fn constants(&self) -> impl Iterator<Item = &str> {
        let generics = self.values.iter().flat_map(|value| value.def.generics());
        let constants = generics.filter(|generic| matches!(generic.kind, ast::GenericKind::Const(_)));
        let is_free = |name: &&str| self.parameters.iter().flatten().all(|param| param.name != *name);
        constants.map(|generic| &*generic.name.text).filter(is_free)
    }

    /// Whether it is one kernel, whose generics are all set and need no look at the arguments.
    pub fn is_decided(&self) -> bool {
        matches!(&self.values[..], [only] if only.is_concrete()) && !self.has_set_length
    }

    /// The parameters of each candidate.
    pub fn parameters(&self) -> &[Vec<HostParam>] {
        &self.parameters
    }
}
