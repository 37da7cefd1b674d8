//! What the host says when it asks for a kernel, and what it hears back.

use kern_frontend::Diagnostic;
use kern_ir::Scalar;

use crate::kernel::KernelValue;

/// The kernels that a name, key or expression may mean. The arguments of a launch choose among them.
#[derive(Clone)]
pub struct Candidates {
    /// What was asked for.
    pub text: String,
    pub values: Vec<KernelValue>,
    pub(crate) parameters: Vec<Vec<HostParam>>,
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
