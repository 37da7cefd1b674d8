//! Finds the accesses in which each thread has a stretch of its own, such as a row, far from its neighbour's.
//!
//! The cache serves one line at a time, and cannot keep a half-read line for every thread. So a loop should take whole
//! lines in each iteration, and their words should be one access, which a warp can make together.

use kern_ir::{Kernel, Loc, Stmt, Storage, walk};
use rustc_hash::FxHashSet;

use super::strides::Strides;
use super::warp::LINE_BYTES;

/// With so many times the usual bytes in flight, a loop takes a line of each of two arrays.
const DEPTH: usize = 4;

#[derive(Default)]
pub struct Stretches {
    places: FxHashSet<Loc>,
    /// Whether a loop goes along one.
    is_walked: bool,
}

impl Stretches {
    /// The kernel is mapped.
    pub fn of(kernel: &Kernel) -> Stretches {
        let (apart, onward) = (Strides::guessed_between_threads(kernel), Strides::between_iterations(kernel));
        let mut stretches = Stretches::default();
        walk(&kernel.body, &mut |stmt| {
            let (Stmt::Load { access, .. } | Stmt::Store { access, .. }) = stmt else { return };
            let buffer = kernel.buffer(access.buffer);
            let line = u64::from(LINE_BYTES / buffer.scalar.bytes());
            if matches!(buffer.storage, Storage::Param(_))
                && apart.of(access.index).is_some_and(|scalars| scalars.unsigned_abs() >= line)
            {
                stretches.places.insert(access.loc);
                stretches.is_walked |= onward.step(access.index).is_some();
            }
        });
        stretches
    }

    pub fn has(&self, access: Loc) -> bool {
        self.places.contains(&access)
    }

    /// How many times the usual bytes a thread should be loading at once.
    pub fn depth(&self) -> usize {
        if self.is_walked { DEPTH } else { 1 }
    }
}
