//! The part of a host program that gives the outputs' shapes, for frameworks that trace with symbolic sizes.

use std::ops::Range;

use kern_ir::{BinaryOp, Formulas, Node, Symbol, Term};

use super::{HostProgram, ShapeRule, Step, Subject, TermCheck};
use crate::{Error, Result};

/// One of the axes by which a kernel indexes an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Axis {
    pub param: usize,
    pub index: usize,
    /// How many follow it.
    pub later: usize,
    /// Whether it stands for any number of the host's, as in `T[..n]`.
    pub is_leading: bool,
}

/// How a dimension follows from a length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Solve {
    Same,
    /// The length is this many times the dimension.
    Divide(i64),
    /// It is this much more.
    Subtract(i64),
}

impl Axis {
    /// The host's axes whose product it is, among the `rank` that are not its element's.
    pub fn among(self, rank: usize) -> Range<usize> {
        if self.is_leading { 0..rank - self.later } else { rank - self.later - 1..rank - self.later }
    }
}

impl Solve {
    /// The dimension that a term can declare.
    pub(super) fn of(formulas: &Formulas, term: Term) -> Option<(usize, Solve)> {
        let (op, nodes) = match formulas.node(term) {
            Node::Symbol(Symbol::Dim(dim)) => return Some((dim as usize, Solve::Same)),
            Node::Binary(op, a, b) => (op, [a, b].map(|operand| formulas.node(operand))),
            _ => return None,
        };
        let ([Node::Symbol(Symbol::Dim(dim)), Node::Const(by)] | [Node::Const(by), Node::Symbol(Symbol::Dim(dim))]) =
            nodes
        else {
            return None;
        };
        match (op, by.as_int() as i64) {
            (BinaryOp::Mul, by @ 1..) => Some((dim as usize, Solve::Divide(by))),
            (BinaryOp::Add, by) => Some((dim as usize, Solve::Subtract(by))),
            _ => None,
        }
    }

    /// The dimension, if it is whole and not negative.
    pub fn apply(self, length: i64) -> Option<i64> {
        match self {
            Solve::Same => Some(length),
            Solve::Divide(by) => (length % by == 0).then_some(length / by),
            Solve::Subtract(by) => length.checked_sub(by).filter(|dim| *dim >= 0),
        }
    }
}

/// How the inputs' shapes give the outputs'. It leaves the checks to the launch.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ShapeFunction {
    /// Each dimension with its source.
    pub dims: Vec<(usize, Axis, Solve)>,
    /// Each input with its rank, and whether it may have a higher one.
    pub ranks: Vec<(usize, usize, bool)>,
    /// The inputs' lengths that are constants, and so may have chosen the instance.
    pub constants: Vec<(Axis, i128)>,
    pub outputs: Vec<OutputShape>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OutputShape {
    pub param: usize,
    /// The leading axes of an input, which it has in place of the first of `lengths`.
    pub like: Option<Axis>,
    pub lengths: Vec<Term>,
    array: usize,
}

impl OutputShape {
    /// Refuses one of its lengths as a launch would, where that is known.
    pub fn check_length(&self, program: &HostProgram, term: Term, value: Option<i128>) -> Result<()> {
        let check = TermCheck { term, subject: Subject::Dimension { array: self.array } };
        check.broken_rule(value).map_or(Ok(()), |rule| Err(Error::Usage(check.refusal(program, rule))))
    }
}

impl HostProgram {
    pub fn axis(&self, param: usize, index: usize) -> Axis {
        let part = &self.interface.parts[param];
        Axis { param, index, later: part.lengths.len() - index - 1, is_leading: part.has_leading_axes && index == 0 }
    }

    pub fn shape_function(&self) -> ShapeFunction {
        let mut function = ShapeFunction::default();
        for step in &self.steps {
            match step {
                &Step::Dim { dim, from, solve } => function.dims.push((dim, from, solve)),
                Step::Shape(rule) if self.param_of(rule.array).is_out() => function.outputs.push(self.output(rule)),
                Step::Shape(rule) => self.input(rule, &mut function),
                Step::Take { .. } | Step::Evaluate | Step::Require(_) | Step::RequireAddress(_) => {}
                Step::Strides { .. } | Step::Alias { .. } | Step::Extents(_) | Step::Fill { .. } | Step::Launch => {}
            }
        }
        function
    }

    fn input(&self, ShapeRule { array, lengths, peers }: &ShapeRule, function: &mut ShapeFunction) {
        let param = self.arrays[*array].param;
        function.ranks.push((param, lengths.len() - usize::from(peers.is_some()), peers.is_some()));
        for (index, &length) in lengths.iter().enumerate() {
            if let Node::Const(constant) = self.signature.formulas.node(length) {
                function.constants.push((self.axis(param, index), constant.as_int()));
            }
        }
    }

    fn output(&self, ShapeRule { array, lengths, peers }: &ShapeRule) -> OutputShape {
        let like = peers.iter().flatten().copied().find(|&peer| !self.signature.params[peer].is_out());
        let like = like.map(|peer| self.axis(peer, 0));
        OutputShape { param: self.arrays[*array].param, like, lengths: lengths.clone(), array: *array }
    }
}
