//! What a launch must supply, and how many threads it then runs.

use std::fmt;

use crate::{BinaryOp, Constant, Formulas, Node, Scalar, Symbol, Term};

#[derive(Clone, Debug, Default)]
pub struct Signature {
    /// The name under which the kernel is exported.
    pub key: String,
    /// The doc comment, without its slashes.
    pub doc: String,
    pub params: Vec<Param>,
    /// The declared dimensions in order of first appearance, `_` for each unnamed one. Each takes its value from the
    /// first read-only or `mut` array in which it stands alone, or else as in `2 * d` or `n + 1`.
    pub dims: Vec<String>,
    pub form: Form,
    pub requires: Option<Term>,
    pub formulas: Formulas,
}

#[derive(Clone, Debug)]
pub struct Param {
    pub name: String,
    /// The type of a value, or of an array's elements.
    pub element: Element,
    pub kind: ParamKind,
}

/// A scalar, or a value array of them: `vec3` has the shape `[3]`. On the host its shape follows the array's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Element {
    pub scalar: Scalar,
    pub shape: Vec<u32>,
}

#[derive(Clone, Debug)]
pub enum ParamKind {
    /// A default has one constant for each scalar of the element.
    Value {
        default: Option<Vec<Constant>>,
    },
    Array {
        mode: ArrayMode,
        shape: Shape,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum ArrayMode {
    Read,
    Mut,
    /// A fill has one constant for each scalar of the element.
    Out {
        fill: Option<Vec<Constant>>,
    },
}

/// The terms are `i64`.
#[derive(Clone, Debug)]
pub enum Shape {
    Dims(Vec<Term>),
    /// `T[..n]`: any rank, with this many elements. All arrays with one term have one shape.
    AnyRank(Term),
}

/// The terms are `i64`.
#[derive(Clone, Debug)]
pub enum Form {
    /// `threads(..)`, with one to three extents.
    Flat(Vec<Term>),
    /// `grid(..) block(..)`, as `x`, `y`, `z`.
    Blocks { grid: [Term; 3], block: [u32; 3] },
}

impl Default for Form {
    fn default() -> Form {
        Form::Flat(Vec::new())
    }
}

impl Form {
    /// The extents of `threads` or of the grid.
    pub fn extents(&self) -> &[Term] {
        match self {
            Form::Flat(extents) => extents,
            Form::Blocks { grid, .. } => grid,
        }
    }

    /// The block's shape; a flat kernel's threads each stand alone.
    pub fn block(&self) -> [u32; 3] {
        match self {
            Form::Flat(_) => [1; 3],
            Form::Blocks { block, .. } => *block,
        }
    }

    /// How many threads a block has.
    pub fn block_size(&self) -> u32 {
        self.block().iter().product()
    }
}

impl Element {
    /// How many scalars it has.
    pub fn count(&self) -> u32 {
        self.shape.iter().product()
    }
}

impl ArrayMode {
    /// What stands before the type in the source.
    pub(crate) fn prefix(&self) -> &'static str {
        match self {
            ArrayMode::Read => "",
            ArrayMode::Mut => "mut ",
            ArrayMode::Out { .. } => "out ",
        }
    }
}

impl Shape {
    /// The dimensions that the kernel sees.
    pub fn terms(&self) -> &[Term] {
        match self {
            Shape::Dims(dims) => dims,
            Shape::AnyRank(len) => std::slice::from_ref(len),
        }
    }
}

impl Param {
    pub fn is_writable(&self) -> bool {
        matches!(self.kind, ParamKind::Array { mode: ArrayMode::Mut | ArrayMode::Out { .. }, .. })
    }

    pub fn is_out(&self) -> bool {
        matches!(self.kind, ParamKind::Array { mode: ArrayMode::Out { .. }, .. })
    }
}

impl Signature {
    /// A term as Kern source.
    pub fn term_text(&self, term: Term) -> String {
        let operand = |term| match self.formulas.node(term) {
            Node::Binary(BinaryOp::Min | BinaryOp::Max, ..) => self.term_text(term),
            Node::Binary(..) | Node::Cast(_) => format!("({})", self.term_text(term)),
            _ => self.term_text(term),
        };
        match self.formulas.node(term) {
            Node::Const(constant) => constant.to_string(),
            Node::Symbol(Symbol::Dim(dim)) => self.dims[dim as usize].clone(),
            Node::Symbol(Symbol::Param(param)) => self.params[param as usize].name.clone(),
            Node::Symbol(Symbol::Address(param)) => format!("address({})", self.params[param as usize].name),
            Node::DivCeil(a, b) => format!("div_ceil({}, {})", self.term_text(a), self.term_text(b)),
            Node::Cast(a) => format!("{} as {}", operand(a), self.formulas.type_of(term)),
            Node::Binary(op @ (BinaryOp::Min | BinaryOp::Max), a, b) => {
                format!("{}({}, {})", op.symbol(), self.term_text(a), self.term_text(b))
            }
            Node::Binary(BinaryOp::And, a, b) if self.formulas.type_of(a) == Scalar::Bool => {
                format!("{} && {}", operand(a), operand(b))
            }
            Node::Binary(BinaryOp::Or, a, b) if self.formulas.type_of(a) == Scalar::Bool => {
                format!("{} || {}", operand(a), operand(b))
            }
            Node::Binary(op, a, b) => format!("{} {} {}", operand(a), op.symbol(), operand(b)),
        }
    }

    pub(crate) fn terms_text(&self, terms: &[Term]) -> String {
        terms.iter().map(|&term| self.term_text(term)).collect::<Vec<_>>().join(", ")
    }

    /// A parameter's type as Kern source, such as `mut f32[m, n]`.
    pub fn type_text(&self, param: &Param) -> String {
        if let Some(interface) = &self.formulas.interface
            && let Some(at) = self.params.iter().position(|own| own.name == param.name)
        {
            return interface.type_text(self, at);
        }
        let ParamKind::Array { mode, shape } = &param.kind else { return param.element.to_string() };
        let flat = if matches!(shape, Shape::AnyRank(_)) { ".." } else { "" };
        format!("{}{}[{flat}{}]", mode.prefix(), param.element, self.terms_text(shape.terms()))
    }

    /// The launch form as Kern source, such as `grid(rows) block(256)`.
    pub fn form_text(&self) -> String {
        match &self.form {
            Form::Flat(extents) => format!("threads({})", self.terms_text(extents)),
            Form::Blocks { grid, block } => {
                let is_one = |&term: &Term| self.formulas.node(term) == Node::Const(1i64.into());
                let grid = &grid[..=grid.iter().rposition(|term| !is_one(term)).unwrap_or(0)];
                let block = &block[..=block.iter().rposition(|&extent| extent != 1).unwrap_or(0)];
                let block: Vec<_> = block.iter().map(u32::to_string).collect();
                format!("grid({}) block({})", self.terms_text(grid), block.join(", "))
            }
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", "[".repeat(self.shape.len()), self.scalar)?;
        self.shape.iter().rev().try_for_each(|len| write!(f, "; {len}]"))
    }
}

/// A value as Kern source, each float with the fewest digits that give its bits back.
pub(crate) fn value_text(shape: &[u32], scalars: &[Constant]) -> String {
    let is_odd_nan = |scalar: &Constant| {
        scalar.ty.is_float() && scalar.as_float().is_nan() && *scalar != Constant::from_float(scalar.ty, f64::NAN)
    };
    match (shape, scalars) {
        ([], [nan]) if is_odd_nan(nan) => format!("bitcast::<{}>({:#x}u{})", nan.ty, nan.bits, nan.ty.bits()),
        ([], [scalar]) if scalar.ty == Scalar::F64 => format!("{:?}", scalar.as_float()),
        ([], [scalar]) if scalar.ty.is_float() => format!("{:?}", scalar.as_float() as f32),
        ([], [scalar]) => scalar.to_string(),
        ([len, inner @ ..], [_, ..]) => {
            let items = scalars.chunks(scalars.len() / *len as usize).map(|item| value_text(inner, item));
            format!("[{}]", items.collect::<Vec<_>>().join(", "))
        }
        _ => "[]".to_owned(),
    }
}

/// The signature as Kern source.
impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let flat = |param: &Param| match &param.kind {
            ParamKind::Value { default: Some(value) }
            | ParamKind::Array { mode: ArrayMode::Out { fill: Some(value) }, .. } => {
                format!("{}: {} = {}", param.name, self.type_text(param), value_text(&param.element.shape, value))
            }
            _ => format!("{}: {}", param.name, self.type_text(param)),
        };
        let params = match &self.formulas.interface {
            Some(interface) => interface.params_text(self),
            None => self.params.iter().map(flat).collect(),
        };
        write!(f, "{}({})", self.key, params.join(", "))?;
        if !self.is_host() {
            write!(f, " {}", self.form_text())?;
        }
        self.requires.map_or(Ok(()), |term| write!(f, " requires({})", self.term_text(term)))
    }
}
