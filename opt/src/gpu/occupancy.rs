//! How many threads a multiprocessor will have. Where they are few, each must keep more loads in flight.

use kern_ir::Kernel;

use super::coarsen::cooperates;
use crate::{Gpu, Launch};

/// As many as it can hold.
const FULL_THREADS: u32 = 2048;
/// As many as it can hold with half of the registers that a thread may have.
const ROOMY_THREADS: u32 = 512;
const MOST_SPARE: u32 = 8;

#[derive(Clone, Copy)]
pub struct Occupancy {
    /// About how many times its threads would fit.
    pub spare: u32,
    /// How many times the usual bytes a thread should be loading at once.
    pub depth: u32,
    /// How many blocks must have room for their registers.
    pub blocks: u32,
}

impl Occupancy {
    /// That of a mapped kernel, if its launch is small or its rows fill the shared memory.
    pub fn low(kernel: &Kernel, gpu: &Gpu, launch: Option<Launch>, is_staged: bool) -> Option<Occupancy> {
        let threads = kernel.signature.form.block_size();
        let (resident, blocks) = if is_staged {
            let blocks = gpu.resident_blocks(kernel.shared_bytes()).max(1);
            (blocks * threads, blocks)
        } else {
            let each = u32::try_from(launch?.threads(&kernel.signature) / i128::from(gpu.multiprocessors())).ok()?;
            (each.max(threads), (each.min(ROOMY_THREADS) + threads / 2).max(threads) / threads)
        };
        let spare = (FULL_THREADS / resident).next_power_of_two().min(MOST_SPARE);
        // A thread on its own also loads an iteration ahead, which takes as many registers again.
        let depth = if cooperates(kernel) { spare } else { spare.min(MOST_SPARE / 2) };
        (2 * resident <= FULL_THREADS).then_some(Occupancy { spare, depth, blocks })
    }
}
