//! One launch, checked against a kernel's signature.

mod bind;
mod fill;

use std::borrow::Cow;
use std::fmt;

use kern_ir::{Constant, Formulas, Node, Scalar, Signature, Symbol, Term};

pub use fill::Fill;
pub(crate) use fill::pattern;

/// Where an array's memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    Host,
    /// The device of this number, in the back end's own count.
    Device(u32),
}

/// A contiguous, row-major array that someone else owns.
#[derive(Clone, Copy, Debug)]
pub struct Array<'a> {
    pub address: u64,
    pub scalar: Scalar,
    /// The whole shape: an array of `vec3` ends in 3.
    pub shape: &'a [u64],
    pub writable: bool,
    pub location: Location,
}

/// What the host passes for one parameter.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// The scalars of a value, row-major, in the parameter's own type.
    Value(&'a [Constant]),
    Array(Array<'a>),
    /// A value that takes its default, or an `out` array that [`Plan::supply`] will give.
    Absent,
}

/// The arguments of a launch that passed its checks, and all that follows from them.
///
/// Parameters are counted as in the signature. Only [`Plan::new`] and [`Plan::supply`] can fail.
#[derive(Clone, Debug)]
pub struct Plan<'a> {
    signature: &'a Signature,
    slots: Vec<Slot<'a>>,
    dims: Vec<i64>,
    /// The value of each of the signature's terms.
    terms: Vec<Option<i128>>,
    extents: [i64; 3],
    count: i64,
    location: Option<Location>,
}

#[derive(Clone, Debug)]
enum Slot<'a> {
    Value(&'a [Constant]),
    Array { address: Option<u64>, shape: Cow<'a, [u64]>, bytes: u64 },
}

/// The values that an entry's terms have in one launch.
#[derive(Clone, Debug)]
pub struct Terms(Vec<Option<i128>>);

impl Terms {
    /// A term has no value if it overflows or divides by zero.
    pub fn get(&self, term: Term) -> Option<i128> {
        self.0[term.index()]
    }

    /// Whether a guard, if there is one, is true.
    pub fn holds(&self, guard: Option<Term>) -> bool {
        guard.is_none_or(|guard| self.get(guard) == Some(1))
    }
}

impl<'a> Plan<'a> {
    pub fn signature(&self) -> &'a Signature {
        self.signature
    }

    /// The `out` parameters that have no array yet. [`Plan::shape`] says what each needs.
    pub fn missing(&self) -> impl Iterator<Item = usize> {
        (0..self.slots.len()).filter(|&param| matches!(self.slots[param], Slot::Array { address: None, .. }))
    }

    pub fn is_complete(&self) -> bool {
        self.missing().next().is_none()
    }

    /// The values of the signature's dimensions.
    pub fn dims(&self) -> &[i64] {
        &self.dims
    }

    /// The extents of `threads`, or the grid as `x`, `y`, `z`. None is negative.
    pub fn extents(&self) -> &[i64] {
        &self.extents[..self.signature.form.extents().len()]
    }

    /// The product of the extents: how many threads a flat launch has, or how many blocks a grid.
    pub fn count(&self) -> i64 {
        self.count
    }

    /// Whether no thread runs. The fills are still due.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Where all the arrays are, if there are any.
    pub fn location(&self) -> Option<Location> {
        self.location
    }

    /// The scalars of a value parameter; none for an array.
    pub fn value(&self, param: usize) -> &'a [Constant] {
        match self.slots[param] {
            Slot::Value(scalars) => scalars,
            Slot::Array { .. } => &[],
        }
    }

    /// The address of an array; 0 for a value. That of an array without elements may be anything.
    pub fn address(&self, param: usize) -> u64 {
        match self.slots[param] {
            Slot::Array { address: Some(address), .. } => address,
            _ => 0,
        }
    }

    /// The whole shape of an array on the host; none for a value.
    pub fn shape(&self, param: usize) -> &[u64] {
        match &self.slots[param] {
            Slot::Array { shape, .. } => shape,
            Slot::Value(_) => &[],
        }
    }

    /// The size of an array; 0 for a value.
    pub fn bytes(&self, param: usize) -> u64 {
        match self.slots[param] {
            Slot::Array { bytes, .. } => bytes,
            Slot::Value(_) => 0,
        }
    }

    /// Evaluates formulas that start with the signature's own, as an optimised entry's do.
    pub fn evaluate(&self, formulas: &Formulas) -> Terms {
        let mut values = Vec::with_capacity(formulas.terms().size_hint().0);
        values.extend_from_slice(&self.terms);
        formulas.evaluate(&mut values, |symbol| self.symbol(symbol));
        Terms(values)
    }

    fn symbol(&self, symbol: Symbol) -> i128 {
        match symbol {
            Symbol::Dim(dim) => self.dims[dim as usize].into(),
            Symbol::Param(param) => self.value(param as usize).first().map_or(0, |value| value.as_int()),
            Symbol::Address(param) => self.address(param as usize).into(),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Location::Host => f.write_str("the host"),
            Location::Device(device) => write!(f, "device {device}"),
        }
    }
}

/// A shape as messages show it: `[3, 70]`.
pub fn shape_text(shape: &[u64]) -> String {
    format!("{shape:?}")
}

/// The terms that `roots` are made of, themselves included, each after its operands.
pub(crate) fn parts_of(formulas: &Formulas, roots: &[Term]) -> Vec<Term> {
    let mut used = vec![false; roots.iter().map(|root| root.index() + 1).max().unwrap_or(0)];
    roots.iter().for_each(|root| used[root.index()] = true);
    for index in (0..used.len()).rev() {
        match formulas.node(Term(index as u32)) {
            Node::Binary(_, a, b) | Node::DivCeil(a, b) if used[index] => {
                (used[a.index()], used[b.index()]) = (true, true)
            }
            Node::Cast(a) if used[index] => used[a.index()] = true,
            _ => {}
        }
    }
    formulas.terms().filter(|term| used.get(term.index()) == Some(&true)).collect()
}

/// The dimensions and parameters that a term names.
pub(crate) fn symbols_of(signature: &Signature, term: Term) -> Vec<Term> {
    let mut parts = parts_of(&signature.formulas, &[term]);
    parts.retain(|&part| matches!(signature.formulas.node(part), Node::Symbol(_)));
    parts
}
