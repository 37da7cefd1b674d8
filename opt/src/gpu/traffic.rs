//! Whether the accesses of neighbouring threads would make words, if one GPU thread ran them.

use kern_ir::{BinaryOp, Buffer, Constant, Input, Kernel, Op, Stmt, Storage, Value, arith, walk};
use rustc_hash::{FxHashMap, FxHashSet};

use super::agreement::Agreement;
use super::jam::from_data;
use super::reserve::Reservation;
use super::strides::{LONGEST_STEP, Strides};
use super::updates::{self, Updates};
use super::warp::scalars;
use crate::writer::{definitions, has_loops};

/// How a flat kernel's accesses of its parameters move from one item to the next.
#[derive(Default)]
pub struct Traffic {
    /// The bytes from one item to the next, for each access that walks along the last axis.
    pub steps: Vec<i64>,
    /// The sum of those that are loads.
    pub loaded: i64,
    /// Whether an access walks down the rows instead.
    pub is_transposed: bool,
    /// Whether a store does neither, an atomic that walks has no wide form, or words would not be whole.
    is_scattered: bool,
    /// Whether an array is loaded in several places, which neighbours may share since they are no gathers.
    pub rereads: bool,
    /// Whether each item reads a stretch of its own, far from its neighbour's.
    pub has_stretches: bool,
    /// Whether neighbours update the same place.
    pub has_total: bool,
    /// Whether they reserve from the same counter.
    pub reserves: bool,
    pub stores: usize,
}

impl Traffic {
    pub fn of(kernel: &Kernel) -> Traffic {
        let rank = kernel.signature.form.extents().len();
        let [along, across] = [1, 2].map(|back| Strides::along(kernel, Input::Tid(rank.saturating_sub(back) as u32)));
        let (is_gather, loops, onward) = (from_data(kernel), has_loops(kernel), Strides::between_iterations(kernel));
        let (origins, updates) = (at_origin(kernel), Updates::of(kernel));
        let (mut traffic, mut read) = (Traffic::default(), FxHashSet::default());
        walk(&kernel.body, &mut |stmt| {
            let Some(access) = stmt.access() else { return };
            let Buffer { storage: Storage::Param(_), scalar, .. } = kernel.buffer(access.buffer) else { return };
            let step = |strides: &Strides| Some(strides.step(access.index)? * i64::from(scalar.bytes()));
            let (is_load, moves) = (matches!(stmt, Stmt::Load { .. }), along.of(access.index) != Some(0));
            if let Some(step) = step(&along) {
                traffic.steps.push(step);
                traffic.loaded += if is_load { step } else { 0 };
                traffic.is_scattered |= match stmt {
                    Stmt::Let(_, Op::Atomic { op, .. }) => !updates::has_words(*op, *scalar),
                    // The inside of a grid starts at 1, so that no thread's stores would make a word.
                    Stmt::Store { .. } if along.of(access.index) == Some(1) => {
                        origins[access.index.index()].is_some_and(|index| index.bits % 2 == 1)
                    }
                    _ => false,
                };
            } else if moves && step(&across).is_some() {
                traffic.is_transposed = true;
            } else {
                traffic.is_scattered |= moves && matches!(stmt, Stmt::Store { .. });
            }
            let is_far = along.of(access.index).map(|it| it.saturating_abs() > LONGEST_STEP);
            let is_walked = onward.step(access.index).is_some();
            traffic.has_stretches |= is_load
                && match rank {
                    1 => is_far.unwrap_or(is_walked || loops && !is_gather[access.index.index()]),
                    // What the rows share gains more from a tile than it loses.
                    _ => loops && is_far == Some(true) && across.of(access.index).is_none_or(|it| it > LONGEST_STEP),
                };
            traffic.has_total |= !moves && matches!(stmt, Stmt::Let(..));
            traffic.reserves |= !moves && Reservation::of(kernel, &updates, stmt).is_some();
            traffic.stores += usize::from(!is_load);
            let is_regular = is_far.is_some() && !is_gather[access.index.index()];
            traffic.rereads |= is_load && is_regular && !read.insert(access.buffer);
        });
        traffic.is_scattered |= picks_fields(kernel, &along);
        traffic
    }

    /// The fewest neighbours with which some access fills whole words.
    pub fn width(&self, word: i64) -> i64 {
        let fills_word = |step: &i64| word / (1 << step.trailing_zeros()).min(word);
        if self.is_scattered { 1 } else { self.steps.iter().map(fills_word).min().unwrap_or(1) }
    }
}

/// The most neighbours that one GPU thread should take, if data decides which of them store. Their stores cannot merge,
/// and with more each would write a smaller share of the sectors that it touches.
pub fn masked_width(kernel: &Kernel) -> Option<u32> {
    let (along, is_from_data) = (Strides::between_threads(kernel), from_data(kernel));
    let (agreement, mut longest) = (Agreement::of(kernel, 2).apart_in(kernel, 1), None);
    let bytes_apart = |stmt: &Stmt| {
        let Stmt::Store { access, .. } = stmt else { return None };
        let Buffer { storage: Storage::Param(_), scalar, .. } = kernel.buffer(access.buffer) else { return None };
        Some(along.step(access.index)? * i64::from(scalar.bytes()))
    };
    walk(&kernel.body, &mut |stmt| match stmt {
        Stmt::If { condition, .. } if is_from_data[condition.index()] && !agreement.on(*condition) => {
            walk(std::slice::from_ref(stmt), &mut |nested| longest = longest.max(bytes_apart(nested)))
        }
        _ => {}
    });
    longest.map(|bytes| if bytes <= 4 { 2 } else { 1 })
}

/// Whether neighbours take a small part of their vectors or matrices, as `u[i].x` does. No word of those is whole.
fn picks_fields(kernel: &Kernel, along: &Strides) -> bool {
    let (definitions, mut elements) = (definitions(kernel), FxHashMap::<_, u32>::default());
    walk(&kernel.body, &mut |stmt| {
        let Some(access) = stmt.access().filter(|access| along.step(access.index).is_some()) else { return };
        let Storage::Param(param) = kernel.buffer(access.buffer).storage else { return };
        let element = match definitions[access.index.index()] {
            Some(&Op::Binary(BinaryOp::Add, a, b)) if matches!(definitions[b.index()], Some(Op::Const(_))) => a,
            _ => access.index,
        };
        *elements.entry((param as usize, element)).or_default() += scalars(stmt);
    });
    let is_picked = |((param, _), taken): &((usize, Value), u32)| {
        2 * u64::from(*taken) < kernel.signature.params[*param].element.count().into()
    };
    let (picked, whole): (Vec<_>, Vec<_>) = elements.into_iter().partition(is_picked);
    picked.len() > whole.len()
}

/// The integers that the first item computes, if the lengths of the arrays are as round as 0.
fn at_origin(kernel: &Kernel) -> Vec<Option<Constant>> {
    let mut values = vec![None::<Constant>; kernel.values.len()];
    walk(&kernel.body, &mut |stmt| {
        let Stmt::Let(result, op) = stmt else { return };
        values[result.index()] = match *op {
            Op::Const(constant) if constant.ty.is_int() => Some(constant),
            Op::Input(Input::Tid(_) | Input::Dim(_)) => Some(Constant::zero(kernel.type_of(*result))),
            Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Rem), a, b) => {
                let operands = values[a.index()].zip(values[b.index()]);
                operands.filter(|(_, b)| op != BinaryOp::Rem || b.bits != 0).map(|(a, b)| arith::binary(op, a, b))
            }
            _ => None,
        };
    });
    values
}
