//! Arrays with strides.
//!
//! The flat array is the span from the lowest element to the highest. Strides count the array's widest scalar, and are
//! made of dimensions, which the optimiser knows how to bound and to align.

use super::Interface;
use crate::signature::value_text;
use crate::{ArrayMode, BinaryOp, Node, ParamKind, Scalar, Shape, Signature, Symbol, Term};

/// What a variant knows of the stride of one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stride {
    /// One element.
    Unit,
    /// The next axis's stride times its length, so that the two could be one axis.
    Nested,
    /// A dimension.
    Forward,
    /// One dimension less another, of which at least one is 0.
    Any,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Layout {
    /// For each axis.
    pub kinds: Vec<Stride>,
    pub strides: Vec<Term>,
    /// For each axis, the dimensions that hold its stride where that is positive, and minus it where it is negative.
    pub stride_dims: Vec<[Option<usize>; 2]>,
    /// The dimension that holds the span's length, in scalars.
    pub span: usize,
    /// The one that holds how many scalars lie before the first element, if a stride may be negative.
    pub start: Option<usize>,
}

impl Stride {
    /// The layout of an array whose rows are contiguous, and go forward.
    pub fn rows(rank: usize) -> Vec<Stride> {
        (1..=rank).map(|axis| if axis == rank { Stride::Unit } else { Stride::Forward }).collect()
    }
}

impl Signature {
    /// The variant of a dense signature in which each of these arrays has such strides, one for each of its axes.
    pub fn with_strides(&self, arrays: &[(usize, Vec<Stride>)]) -> Signature {
        let (mut signature, mut interface) = (self.clone(), Interface::clone(&self.interface()));
        for (param, kinds) in arrays {
            let layout = signature.layout(*param, kinds, &interface.parts[*param].lengths);
            let span = signature.dim_term(layout.span);
            for at in *param..interface.aliases(*param).end {
                let flat = &mut signature.params[at];
                let ParamKind::Array { mode, shape } = &mut flat.kind else { continue };
                *shape = Shape::Dims(vec![span]);
                if let ArrayMode::Out { fill } = mode
                    && let Some(constants) = fill.take()
                {
                    interface.parts[at].fill = Some(value_text(&flat.element.shape, &constants));
                }
                let count = interface.parts[at].ty.widest().bytes() / flat.element.scalar.bytes();
                flat.element.shape = Vec::from_iter((count > 1).then_some(count));
            }
            interface.parts[*param].layout = Some(layout);
        }
        signature.set_interface(interface);
        signature
    }

    fn layout(&mut self, param: usize, kinds: &[Stride], lengths: &[Term]) -> Layout {
        let mut new_dim = |what: String| {
            self.dims.push(format!("{}.{what}", self.params[param].name));
            self.dims.len() - 1
        };
        let span = new_dim("span".to_owned());
        let start = kinds.contains(&Stride::Any).then(|| new_dim("start".to_owned()));
        let dims_of = |(axis, kind): (usize, &Stride)| {
            let forward = matches!(kind, Stride::Forward | Stride::Any).then(|| new_dim(format!("stride{axis}")));
            [forward, (*kind == Stride::Any).then(|| new_dim(format!("back{axis}")))]
        };
        let stride_dims: Vec<_> = kinds.iter().enumerate().map(dims_of).collect();
        let mut strides = vec![self.formulas.constant(i64::from(self.params[param].element.count())); kinds.len()];
        for axis in (0..kinds.len()).rev() {
            strides[axis] = match stride_dims[axis].map(|dim| dim.map(|dim| self.dim_term(dim))) {
                [Some(forward), Some(back)] => self.formulas.binary(BinaryOp::Sub, forward, back),
                [Some(forward), None] => forward,
                _ if kinds[axis] == Stride::Nested && axis + 1 < kinds.len() => {
                    self.formulas.binary(BinaryOp::Mul, strides[axis + 1], lengths[axis + 1])
                }
                _ => strides[axis],
            };
        }
        Layout { kinds: kinds.to_vec(), strides, stride_dims, span, start }
    }

    fn dim_term(&mut self, dim: usize) -> Term {
        self.formulas.add(Node::Symbol(Symbol::Dim(dim as u32)), Scalar::I64)
    }
}
