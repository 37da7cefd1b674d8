//! A callee's dimensions and shapes, which its caller computes and checks, as a caller in C does.
//!
//! These terms may wrap here. If one does, the callee's own launch refuses it.

use kern_ir::interface::Interface;
use kern_ir::{self as ir, BinaryOp, FaultKind, Loc, Message, Node, Scalar, Signature, Symbol, Term};
use rustc_hash::FxHashMap;

use super::launch::Flat;
use crate::{Halt, Lowered, Lowering};

/// The values of a callee's terms in one call.
pub struct Terms<'a> {
    signature: &'a Signature,
    interface: &'a Interface,
    pub dims: Vec<ir::Value>,
    /// The first scalar of each flat parameter that is a value.
    scalars: Vec<Option<ir::Value>>,
    known: FxHashMap<Term, ir::Value>,
    /// For each `..n`, the first array that has it, and the lengths that it stands for there.
    leading: FxHashMap<Term, (usize, Vec<ir::Value>)>,
}

/// The dimension that a length declares, and how: alone, or as in `2 * d` and `n + 1`.
fn declared(signature: &Signature, term: Term) -> Option<(usize, Option<(BinaryOp, ir::Constant)>)> {
    let node = |term| signature.formulas.node(term);
    match node(term) {
        Node::Symbol(Symbol::Dim(dim)) => Some((dim as usize, None)),
        Node::Binary(op @ (BinaryOp::Add | BinaryOp::Mul), a, b) => match (node(a), node(b)) {
            (Node::Symbol(Symbol::Dim(dim)), Node::Const(other))
            | (Node::Const(other), Node::Symbol(Symbol::Dim(dim))) => {
                Some((dim as usize, Some((op, other)))).filter(|_| op == BinaryOp::Add || other.as_int() > 0)
            }
            _ => None,
        },
        _ => None,
    }
}

impl Lowering<'_> {
    /// The lengths by which a callee indexes an array: with `..n`, the first stands for all that the others leave.
    pub(super) fn callee_lengths(&mut self, lengths: &[ir::Value], part: &ir::interface::Part) -> Vec<ir::Value> {
        if !part.has_leading_axes {
            return lengths.to_vec();
        }
        let (leading, kept) = lengths.split_at(lengths.len() + 1 - part.lengths.len());
        [&[self.product(leading)], kept].concat()
    }

    /// Each dimension comes from the first input that declares it, if its struct has not given it.
    pub(super) fn callee_terms<'a>(
        &mut self,
        (signature, interface): (&'a Signature, &'a Interface),
        arguments: &[Flat],
        mut dims: Vec<Option<ir::Value>>,
    ) -> Terms<'a> {
        dims.resize(signature.dims.len(), None);
        for is_alone in [true, false] {
            for ((param, part), argument) in signature.params.iter().zip(&interface.parts).zip(arguments) {
                let (Flat::Array(array), false) = (argument, param.is_out()) else { continue };
                for (term, length) in part.lengths.iter().zip(self.callee_lengths(&array.view.dims, part)) {
                    match declared(signature, *term).filter(|(dim, _)| dims[*dim].is_none()) {
                        Some((dim, None)) => dims[dim] = Some(length),
                        Some((dim, Some((op, other)))) if !is_alone => {
                            let (other, zero) = (self.b.constant(other), self.b.constant(0i64));
                            let solved = self.b.binary(
                                if op == BinaryOp::Add { BinaryOp::Sub } else { BinaryOp::Div },
                                length,
                                other,
                            );
                            dims[dim] = Some(self.b.binary(BinaryOp::Max, solved, zero));
                        }
                        _ => {}
                    }
                }
            }
        }
        let first =
            |argument: &Flat| if let Flat::Scalars(scalars) = argument { scalars.first().copied() } else { None };
        let dims = dims.into_iter().map(|dim| dim.unwrap_or_else(|| self.b.constant(0i64))).collect();
        let (scalars, (known, leading)) = (arguments.iter().map(first).collect(), Default::default());
        Terms { signature, interface, dims, scalars, known, leading }
    }

    fn callee_term(&mut self, term: Term, terms: &mut Terms) -> Lowered<ir::Value> {
        if let Some(known) = terms.known.get(&term) {
            return Ok(*known);
        }
        let (node, ty) = (terms.signature.formulas.node(term), terms.signature.formulas.type_of(term));
        let value = match node {
            Node::Const(constant) => self.b.constant(constant),
            Node::Symbol(Symbol::Dim(dim)) => terms.dims[dim as usize],
            Node::Symbol(Symbol::Param(param) | Symbol::Address(param)) => {
                terms.scalars[param as usize].ok_or(Halt::bug())?
            }
            Node::Cast(a) => self.callee_term(a, terms).map(|a| self.b.cast(a, ty))?,
            Node::Binary(_, a, b) | Node::DivCeil(a, b) => {
                let (a, mut b) = (self.callee_term(a, terms)?, self.callee_term(b, terms)?);
                if matches!(node, Node::Binary(BinaryOp::Div | BinaryOp::Rem, ..) | Node::DivCeil(..)) {
                    let (zero, one) = (self.b.int(ty, 0), self.b.int(ty, 1));
                    let is_zero = self.b.binary(BinaryOp::Eq, b, zero);
                    b = self.b.select(is_zero, one, b);
                }
                if let Node::Binary(op, ..) = node { self.b.binary(op, a, b) } else { self.b.div_ceil(a, b) }
            }
        };
        terms.known.insert(term, value);
        Ok(value)
    }

    /// The lengths of an output that the call allocates.
    pub(super) fn output_lengths(&mut self, param: usize, terms: &mut Terms) -> Lowered<Vec<ir::Value>> {
        let part = &terms.interface.parts[param];
        let mut lengths =
            part.lengths.iter().map(|term| self.callee_term(*term, terms)).collect::<Lowered<Vec<_>>>()?;
        if let Some((_, leading)) =
            part.lengths.first().filter(|_| part.has_leading_axes).and_then(|it| terms.leading.get(it))
        {
            lengths.splice(..1, leading.iter().copied());
        }
        Ok(lengths)
    }

    /// Faults unless an array has its parameter's shape.
    pub(super) fn check_shape(
        &mut self,
        param: usize,
        lengths: &[ir::Value],
        terms: &mut Terms,
        loc: Loc,
    ) -> Lowered<()> {
        let (signature, part) = (terms.signature, &terms.interface.parts[param]);
        let (name, ty) = (&signature.params[param].name, signature.type_text(&signature.params[param]));
        let start =
            Message::default().text(&format!("`{name}` of `{}` must be `{ty}`, but got the shape ", signature.key));
        let start = shape_message(start, lengths.len());
        if part.has_leading_axes {
            let own = &lengths[..lengths.len() + 1 - part.lengths.len()];
            let (peer, theirs) = terms.leading.entry(part.lengths[0]).or_insert((param, own.to_vec())).clone();
            let text = format!(", where the leading axes of `{}` are ", signature.params[peer].name);
            let (message, same) =
                (shape_message(start.clone().text(&text), theirs.len()), self.same_lengths(own, &theirs));
            self.check_with(same, FaultKind::Shape, message, [lengths, &theirs].concat(), loc);
        }
        for (term, length) in part.lengths.iter().zip(self.callee_lengths(lengths, part)) {
            let wanted = self.callee_term(*term, terms)?;
            let message =
                start.clone().text(&format!(", where `{}` is ", signature.term_text(*term))).hole(Scalar::I64, None);
            let same = self.same_lengths(&[length], &[wanted]);
            self.check_with(same, FaultKind::Shape, message, [lengths, &[wanted]].concat(), loc);
        }
        Ok(())
    }

    pub(super) fn same_lengths(&mut self, a: &[ir::Value], b: &[ir::Value]) -> ir::Value {
        let (mut same, pairs) = (self.b.constant(a.len() == b.len()), a.iter().zip(b).filter(|(a, b)| a != b));
        for (a, b) in pairs {
            let equal = self.b.binary(BinaryOp::Eq, *a, *b);
            same = self.b.binary(BinaryOp::And, same, equal);
        }
        same
    }
}

/// Appends `[{}, {}]`.
pub fn shape_message(message: Message, rank: usize) -> Message {
    let length = |message: Message, axis| message.text(if axis == 0 { "" } else { ", " }).hole(Scalar::I64, None);
    (0..rank).fold(message.text("["), length).text("]")
}
