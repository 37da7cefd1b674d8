//! Shuffles and votes. A gang holds whole warps, so these move lanes within it.

use kern_ir::{BinaryOp, Group, Scalar, ShuffleMode, Value};

use super::Emitter;
use crate::simd::{Lane, Lanes};

impl Emitter<'_> {
    pub(super) fn shuffle(&mut self, mode: ShuffleMode, value: Value, lane: Value, width: usize) -> Lanes {
        let (value, lane, mask) = (self.whole_value(value), self.value(lane), self.mask());
        if value.uniform().is_some() {
            return value;
        }
        let sources = self.sources(mode, &lane, width);
        if sources.is_static() {
            return value.rearranged(|each, i| match sources.each[i] {
                Lane::Const(source) => {
                    each.get(source as usize).copied().filter(|&lane| lane != Lane::Dead).unwrap_or(each[i])
                }
                _ => Lane::Dead,
            });
        }
        // The loop of a cold load takes the first two rooms.
        let (room, all) = (self.code.temporary(2, value.ty), mask.envelope());
        let places = Lanes::counting(Scalar::I32, Lane::Const(0), value.width());
        self.code.store(room, &places, &[value], &self.uniform(Scalar::Bool, Lane::TRUE));
        self.code.load(room, &sources, 1, &all).remove(0)
    }

    /// The lane of the gang that each lane reads. It is below 32 whatever an idle lane asks for.
    fn sources(&mut self, mode: ShuffleMode, lane: &Lanes, width: usize) -> Lanes {
        let numbers = |number: &dyn Fn(usize) -> usize| {
            Lanes::new(Scalar::I32, (0..lane.width()).map(|i| Lane::Const(number(i) as u64)))
        };
        let (own, first) = (numbers(&|i| i % width), numbers(&|i| i - i % width));
        let lane = self.code.binary_with(BinaryOp::And, lane, width as i128 - 1);
        let rank = match mode {
            ShuffleMode::Index => lane,
            ShuffleMode::Xor => self.code.binary(BinaryOp::Xor, &own, &lane),
            ShuffleMode::Up | ShuffleMode::Down => {
                let op = if mode == ShuffleMode::Up { BinaryOp::Sub } else { BinaryOp::Add };
                let other = self.code.binary(op, &own, &lane);
                let exists = self.code.binary_with(BinaryOp::Below, &other, width as i128);
                self.code.select(&exists, &other, &own)
            }
        };
        self.code.binary(BinaryOp::Add, &rank, &first)
    }

    pub(super) fn ballot(&mut self, flag: Value, width: usize) -> Lanes {
        let (flag, mask) = (self.value(flag), self.mask());
        let flag = self.code.binary(BinaryOp::And, &mask, &flag);
        let bits = self.code.lane_bits(&flag);
        let warp = |first: usize| {
            let shifted = self.code.binary_lane(BinaryOp::Shr, Scalar::U32, bits, Lane::Const(first as u64));
            self.code.binary_lane(BinaryOp::And, Scalar::U32, shifted, Lane::Const((1 << width) - 1))
        };
        let warps: Vec<_> = (0..mask.width()).step_by(width).map(warp).collect();
        Lanes::new(Scalar::U32, (0..mask.width()).map(|i| warps[i / width]))
    }

    /// Gives each lane of a group the first one's value, where that lane is sure to have it.
    pub(super) fn assume_uniform(&mut self, group: Group, value: Value) -> Lanes {
        let (value, mask) = (self.value(value), self.mask());
        let width = match group {
            Group::Warp(width) => width as usize,
            Group::Block => mask.width(),
        };
        let is_aligned = mask.width().is_multiple_of(width) || width.is_multiple_of(mask.width());
        value.rearranged(|each, i| {
            let first = i - i % width;
            if is_aligned && mask.each[first] == Lane::TRUE && each[i] != Lane::Dead { each[first] } else { each[i] }
        })
    }
}
