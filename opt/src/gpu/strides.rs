//! How far apart the values of neighbouring threads are.

use kern_ir::{BinaryOp, BufferId, Form, Input, Kernel, Loc, Op, Stmt, Storage, UnaryOp, Value, walk};
use rustc_hash::FxHashSet;

use crate::writer::{definitions, is_innermost};

/// A rank divided by a multiple of this is mostly the same as its neighbour's.
const HALF_WARP: i64 = 16;
/// The same for a `tid()`, whose neighbours in a word go to one thread.
const SHORTEST_WORD: i64 = 4;
/// An access walks along an axis if each item's is at most this many scalars past its neighbour's.
pub const LONGEST_STEP: i64 = 16;
/// The guess for a length that only the launch knows.
const FAR: i64 = 1 << 10;

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Along(Input),
    /// From one GPU thread to the next, with guesses.
    Guessed,
    /// From one iteration of an innermost loop to the next.
    Onward,
}

/// How much each value grows when one axis of `tid()` or `thread_idx` grows by 1, where that is mostly one constant. It
/// only guides choices, and proves nothing.
pub struct Strides(Vec<Option<i64>>);

impl Strides {
    pub fn along(kernel: &Kernel, axis: Input) -> Strides {
        Strides::new(kernel, Direction::Along(axis))
    }

    /// For a mapped kernel. It takes each unknown factor to be large.
    pub fn guessed_between_threads(kernel: &Kernel) -> Strides {
        Strides::new(kernel, Direction::Guessed)
    }

    /// In the innermost loops of the source.
    pub fn between_iterations(kernel: &Kernel) -> Strides {
        Strides::new(kernel, Direction::Onward)
    }

    fn new(kernel: &Kernel, direction: Direction) -> Strides {
        let guesses = direction == Direction::Guessed;
        let axis = match direction {
            Direction::Along(axis) => Some(axis),
            _ => guesses.then_some(Input::ThreadIdx(0)),
        };
        let (definitions, mut strides) = (definitions(kernel), Strides(vec![Some(0); kernel.values.len()]));
        let constant = |value: Value| {
            if let Some(Op::Const(constant)) = definitions[value.index()] {
                i64::try_from(constant.as_int()).ok()
            } else {
                None
            }
        };
        walk(&kernel.body, &mut |stmt| {
            let mut is_fixed = !matches!(stmt, Stmt::Let(_, Op::Get(_) | Op::Atomic { .. }));
            stmt.operands(|operand| is_fixed &= strides.of(*operand) == Some(0));
            let stride = match stmt {
                Stmt::Let(_, Op::Input(own)) => Some(i64::from(Some(*own) == axis)),
                Stmt::For(counted) if axis.is_none() && counted.loc != Loc::KERNEL && is_innermost(counted) => {
                    constant(counted.step)
                }
                _ if is_fixed => Some(0),
                Stmt::Let(_, op) if guesses => strides.guess(op, constant),
                Stmt::Let(_, op) => strides.of_op(op, axis, constant),
                // Neighbours likely get different indices from memory.
                Stmt::Load { access, .. } if guesses => strides.of(access.index).map(|_| 1),
                Stmt::For(counted) => strides.of(counted.start),
                _ => None,
            };
            stmt.results().iter().for_each(|result| strides.0[result.index()] = stride);
        });
        strides
    }

    /// Along the axis in which a warp's threads differ.
    pub fn between_threads(kernel: &Kernel) -> Strides {
        match &kernel.signature.form {
            Form::Flat(extents) => Strides::along(kernel, Input::Tid(extents.len() as u32 - 1)),
            Form::Blocks { .. } => Strides::along(kernel, Input::ThreadIdx(0)),
        }
    }

    pub fn of(&self, value: Value) -> Option<i64> {
        self.0[value.index()]
    }

    /// The scalars from one thread's index to the next's, if it walks along the axis.
    pub fn step(&self, index: Value) -> Option<i64> {
        self.of(index)?.checked_abs().filter(|scalars| (1..=LONGEST_STEP).contains(scalars))
    }

    fn guess(&self, op: &Op, constant: impl Fn(Value) -> Option<i64>) -> Option<i64> {
        let factor = |value| constant(value).or((self.of(value) == Some(0)).then_some(FAR));
        match *op {
            Op::Binary(BinaryOp::Mul, a, b) if self.of(a) == Some(0) => self.of(b)?.checked_mul(factor(a)?),
            Op::Binary(op @ (BinaryOp::Div | BinaryOp::Rem), a, b) if self.of(a) == Some(1) => {
                (factor(b)? >= HALF_WARP).then_some(i64::from(op == BinaryOp::Rem))
            }
            _ => self.of_op(op, None, factor),
        }
    }

    fn of_op(&self, op: &Op, axis: Option<Input>, constant: impl Fn(Value) -> Option<i64>) -> Option<i64> {
        match *op {
            Op::Cast(a) => self.of(a),
            Op::Unary(UnaryOp::Neg | UnaryOp::Not, a) => self.of(a)?.checked_neg(),
            Op::Binary(BinaryOp::Add, a, b) => self.of(a)?.checked_add(self.of(b)?),
            Op::Binary(BinaryOp::Sub, a, b) => self.of(a)?.checked_sub(self.of(b)?),
            Op::Binary(BinaryOp::Mul, a, b) => self.of(a)?.checked_mul(constant(b)?),
            Op::Binary(op @ (BinaryOp::Div | BinaryOp::Rem), a, b) if self.of(a) == Some(1) => {
                let run = match axis? {
                    Input::ThreadIdx(0) => HALF_WARP,
                    Input::Tid(_) => SHORTEST_WORD,
                    _ => return None,
                };
                (constant(b)? % run == 0).then_some(i64::from(op == BinaryOp::Rem))
            }
            Op::Binary(BinaryOp::Min | BinaryOp::Max, a, b) | Op::Select(_, a, b) => {
                Some(self.of(a)?).filter(|a| *a != 0).or(self.of(b))
            }
            _ => None,
        }
    }
}

/// The array parameters in which neighbouring threads access nearby scalars.
pub fn walked(kernel: &Kernel) -> FxHashSet<BufferId> {
    let (along, mut buffers) = (Strides::between_threads(kernel), FxHashSet::default());
    walk(&kernel.body, &mut |stmt| {
        buffers.extend(stmt.access().filter(|access| along.step(access.index).is_some()).map(|access| access.buffer))
    });
    buffers.retain(|buffer| matches!(kernel.buffer(*buffer).storage, Storage::Param(_)));
    buffers
}
