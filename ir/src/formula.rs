//! Integer expressions that the launcher computes: dimensions, extents, `requires` and guards.
//!
//! Unlike a kernel's arithmetic these never wrap: a term that overflows its type, or divides by zero, has no value.

use rustc_hash::FxHashMap;

use crate::{BinaryOp, Constant, Scalar, handle};

handle! {
    /// A node of [`Formulas`].
    Term
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// One of the signature's dimensions.
    Dim(u32),
    /// The value of an integer or `bool` parameter.
    Param(u32),
    /// The [lowest bits](Symbol::ADDRESS_BITS) of an array parameter's address, as a `u64`. Only guards use it.
    Address(u32),
}

impl Symbol {
    /// All that a term sees of an address, so that launches which agree in these bits take the same entry.
    pub const ADDRESS_BITS: u64 = 15;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Const(Constant),
    Symbol(Symbol),
    /// Any operator but `MulHi` and `Below`. On `bool`, `And` and `Or` need their second operand to have a value only
    /// if the first does not decide.
    Binary(BinaryOp, Term, Term),
    DivCeil(Term, Term),
    /// Kern's `as` between integer types, which does wrap.
    Cast(Term),
}

/// Terms in an order where each follows its operands. Equal terms are one node.
#[derive(Clone, Debug, Default)]
pub struct Formulas {
    nodes: Vec<(Node, Scalar)>,
    known: FxHashMap<(Node, Scalar), Term>,
    /// The names of the kernel's operations. They are here since users build `Kernel` and its other parts field by
    /// field.
    pub(crate) markers: crate::named::Markers,
    /// The signature's interface, unless that is plain. It is here for the same reason.
    pub(crate) interface: Option<std::sync::Arc<crate::interface::Interface>>,
    /// So are a host function's commands. A kernel has no table of them.
    pub(crate) commands: Option<crate::host::Commands>,
}

impl Formulas {
    pub fn add(&mut self, node: Node, ty: Scalar) -> Term {
        *self.known.entry((node, ty)).or_insert_with(|| {
            self.nodes.push((node, ty));
            Term(self.nodes.len() as u32 - 1)
        })
    }

    pub fn constant(&mut self, value: impl Into<Constant>) -> Term {
        let value = value.into();
        self.add(Node::Const(value), value.ty)
    }

    pub fn binary(&mut self, op: BinaryOp, a: Term, b: Term) -> Term {
        self.add(Node::Binary(op, a, b), op.result(self.type_of(a)))
    }

    pub fn node(&self, term: Term) -> Node {
        self.nodes[term.index()].0
    }

    pub fn type_of(&self, term: Term) -> Scalar {
        self.nodes[term.index()].1
    }

    pub fn terms(&self) -> impl Iterator<Item = Term> + use<> {
        (0..self.nodes.len() as u32).map(Term)
    }

    /// Extends `values`, which holds the first terms' values or is empty, to the value of every term.
    pub fn evaluate(&self, values: &mut Vec<Option<i128>>, symbol: impl Fn(Symbol) -> i128) {
        values.reserve(self.nodes.len().saturating_sub(values.len()));
        for term in self.terms().skip(values.len()) {
            values.push(self.value(term, |operand| values[operand.index()], &symbol));
        }
    }

    /// The value of one term, given those of its operands.
    #[inline]
    pub fn value(
        &self,
        term: Term,
        operand: impl Fn(Term) -> Option<i128>,
        symbol: impl Fn(Symbol) -> i128,
    ) -> Option<i128> {
        let (node, ty) = self.nodes[term.index()];
        let value = match node {
            Node::Const(constant) => constant.as_int(),
            Node::Symbol(name @ Symbol::Address(_)) => symbol(name) & i128::from(Symbol::ADDRESS_BITS),
            Node::Symbol(name) => symbol(name),
            Node::Cast(a) => Constant::from_int(ty, operand(a)?).as_int(),
            Node::DivCeil(a, b) => crate::arith::div_ceil(operand(a)?, operand(b)?)?,
            Node::Binary(op, a, b) => binary(op, ty, operand(a)?, operand(b))?,
        };
        ty.holds(value).then_some(value)
    }
}

fn binary(op: BinaryOp, ty: Scalar, a: i128, b: Option<i128>) -> Option<i128> {
    if ty == Scalar::Bool && matches!((op, a), (BinaryOp::And, 0) | (BinaryOp::Or, 1)) {
        return Some(a);
    }
    let b = b?;
    let count = || b.rem_euclid(ty.bits().into());
    Some(match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a.checked_mul(b)?,
        BinaryOp::Div => a.checked_div(b)?,
        BinaryOp::Rem => a.checked_rem(b)?,
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        BinaryOp::Shl => a << count(),
        BinaryOp::Shr => a >> count(),
        BinaryOp::Min => a.min(b),
        BinaryOp::Max => a.max(b),
        BinaryOp::Eq => (a == b).into(),
        BinaryOp::Ne => (a != b).into(),
        BinaryOp::Lt => (a < b).into(),
        BinaryOp::Le => (a <= b).into(),
        BinaryOp::MulHi | BinaryOp::Below => return None,
    })
}
