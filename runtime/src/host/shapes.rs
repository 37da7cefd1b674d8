//! The part of a host program that gives the outputs' shapes, for frameworks that trace with symbolic sizes.

use kern_ir::{Node, Shape, Term};

use super::{HostProgram, ShapeRule, Step, Subject, TermCheck};
use crate::{Error, Result};

/// A length of an array's shape, apart from its element's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Axis {
    pub param: usize,
    /// `None` is the product of all, as in `T[..n]`.
    pub index: Option<usize>,
}

impl Axis {
    pub(super) fn of(param: usize, shape: &Shape, index: usize) -> Axis {
        Axis { param, index: matches!(shape, Shape::Dims(_)).then_some(index) }
    }
}

/// How the inputs' shapes give the outputs'. It leaves the checks to the launch.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ShapeFunction {
    /// Each dimension with its source.
    pub dims: Vec<(usize, Axis)>,
    /// Each input with its rank, unless it may have any.
    pub ranks: Vec<(usize, usize)>,
    /// The inputs' lengths that are constants, and so may have chosen the instance.
    pub constants: Vec<(Axis, i128)>,
    pub outputs: Vec<OutputShape>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OutputShape {
    pub param: usize,
    /// The input whose shape it has, in place of `lengths`.
    pub like: Option<usize>,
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
    pub fn shape_function(&self) -> ShapeFunction {
        let mut function = ShapeFunction::default();
        for step in &self.steps {
            match step {
                &Step::Dim { dim, from } => function.dims.push((dim, from)),
                Step::Shape(rule) if self.param_of(rule.array).is_out() => function.outputs.push(self.output(rule)),
                Step::Shape(rule) => self.input(rule, &mut function),
                Step::Take { .. } | Step::Evaluate | Step::Require(_) | Step::RequireAddress(_) => {}
                Step::Extents(_) | Step::Fill { .. } | Step::Launch => {}
            }
        }
        function
    }

    fn input(&self, ShapeRule { array, lengths, peers }: &ShapeRule, function: &mut ShapeFunction) {
        let param = self.arrays[*array].param;
        function.ranks.extend(peers.is_none().then_some((param, lengths.len())));
        for (index, &length) in lengths.iter().enumerate() {
            if let Node::Const(constant) = self.signature.formulas.node(length) {
                function.constants.push((Axis { param, index: peers.is_none().then_some(index) }, constant.as_int()));
            }
        }
    }

    fn output(&self, ShapeRule { array, lengths, peers }: &ShapeRule) -> OutputShape {
        let like = peers.iter().flatten().copied().find(|&peer| !self.signature.params[peer].is_out());
        OutputShape { param: self.arrays[*array].param, like, lengths: lengths.clone(), array: *array }
    }
}
