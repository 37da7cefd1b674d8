//! Asks for an array's lines before they are needed.
//!
//! The processor's own prefetcher stops at each page, and loses gangs that take turns at a row.

use super::{BufferView, Code, Lane, Lanes};
use crate::vir::{Op, Place};

const LINE_BYTES: usize = 64;
const AHEAD_BYTES: usize = 4096;

impl Code {
    /// It does nothing unless the lanes' runs of `count` scalars follow each other, and fill a vector.
    pub fn prefetch_after(&mut self, memory: BufferView, index: &Lanes, count: usize) {
        let Some((_, lanes)) = index.scalars().filter(|_| self.isa.is_wide() && self.is_hot()) else { return };
        let (first, bytes) = (lanes.each[0], lanes.width() * count * memory.scalar.bytes() as usize);
        let follows = |(&lane, at): (&Lane, i64)| lane == first.plus(lanes.ty, at * count as i64);
        if bytes >= self.isa.bytes() && matches!(first, Lane::Scalar(..)) && lanes.each.iter().zip(0..).all(follows) {
            let address = self.address(memory, &Lanes::one(lanes.ty, first));
            for offset in (AHEAD_BYTES..AHEAD_BYTES + bytes).step_by(LINE_BYTES) {
                self.effect(Op::Prefetch(Place::new(memory.scalar, offset as i32)), &[address]);
            }
        }
    }
}
