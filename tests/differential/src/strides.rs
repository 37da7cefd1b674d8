//! Gives a program's arrays strides of every sign. Its variant for those must agree with its dense kernel.

use kern_ir::interface::Stride;
use kern_ir::{ParamKind, Signature};

use crate::random::Random;

/// What starts the line that seeds a program's strides, if it has any.
pub const PREFIX: &str = "// strides: ";
/// What starts the line that names the optional parameters that are left out.
pub const ABSENT: &str = "// absent: ";

/// The kinds of strides of most arrays. They depend on its name, so that they stay while a program shrinks.
pub fn kinds(signature: &Signature, seed: u64) -> Vec<(usize, Vec<Stride>)> {
    let interface = signature.interface();
    let arrays = signature.params.iter().zip(&interface.parts).enumerate().filter(|(_, (param, part))| {
        matches!(param.kind, ParamKind::Array { .. }) && part.alias_of.is_none() && !part.is_absent
    });
    let kinds = arrays.map(|(at, (param, part))| {
        let (mut random, rank) = (Random::named(&param.name, seed), part.lengths.len());
        let kind = |axis| {
            let dense = if axis == rank { Stride::Unit } else { Stride::Nested };
            random.pick(&[dense, dense, Stride::Forward, Stride::Any])
        };
        (at, (1..=rank).map(kind).collect::<Vec<_>>())
    });
    kinds.filter(|(_, kinds)| kinds.iter().any(|kind| matches!(kind, Stride::Forward | Stride::Any))).collect()
}

/// Where an array's scalars lie, counted from the lowest.
pub struct Spread {
    /// For each axis of its whole shape.
    pub strides: Vec<i64>,
    /// Those of its scalars, in row order.
    pub places: Vec<usize>,
}

impl Spread {
    /// `kinds` are those of the first axes. The others are dense.
    pub fn new(shape: &[u64], kinds: &[Stride], random: &mut Random) -> Spread {
        let lengths: Vec<_> = shape.iter().map(|&len| len as i64).collect();
        let (mut strides, mut reach) = (vec![0; shape.len()], 1);
        // Each run of axes that lie as one, in the order in which they nest. One that is dense must come first.
        let mut runs = Vec::new();
        for axis in (0..shape.len()).rev() {
            match kinds.get(axis) {
                Some(Stride::Forward | Stride::Any) => runs.push(axis..axis + 1),
                _ => runs
                    .last_mut()
                    .map_or_else(|| (strides[axis], reach) = (reach, reach * lengths[axis]), |run| run.start = axis),
            }
        }
        if random.percent(30) {
            runs.reverse();
        }
        for run in runs {
            let sign = if kinds[run.end - 1] == Stride::Any && random.percent(60) { -1 } else { 1 };
            reach = random.pick(&[reach, reach + 1, 2 * reach, (reach + 16) / 16 * 16]);
            run.rev().for_each(|axis| (strides[axis], reach) = (sign * reach, reach * lengths[axis]));
        }
        let first: i64 = lengths.iter().zip(&strides).map(|(len, stride)| ((1 - len) * stride).max(0)).sum();
        let along = |places: Vec<i64>, (&len, &stride): (&i64, &i64)| {
            places.into_iter().flat_map(|place| (0..len).map(move |index| place + index * stride)).collect()
        };
        let places = lengths.iter().zip(&strides).fold(vec![first], along).into_iter().map(|place| place as usize);
        Spread { places: places.collect(), strides }
    }
}
