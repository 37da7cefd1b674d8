//! What only the GPU needs: a grid that it can launch, several items for each thread, wide accesses, and the cache.

mod agreement;
pub mod coarsen;
pub mod flat;
pub mod grid;
mod jam;
mod merge;
mod overlap;
mod reread;
mod tile;

use kern_ir::{Form, Kernel};
pub use merge::merge_accesses;
pub use overlap::overlap_loads;
pub use reread::favour_rereads;

use crate::{Gpu, Guard, Tier, names};

/// Gives a kernel a grid and a block within the GPU's limits, provided that the clauses that this adds hold.
pub fn map_onto_blocks(kernel: Kernel, gpu: &Gpu, tier: Tier, guard: &mut Guard) -> Kernel {
    match kernel.signature.form {
        Form::Flat(_) => flat::map(&names::for_jamming(&kernel).unwrap_or(kernel), gpu, tier, guard),
        Form::Blocks { .. } if tier == Tier::Fast => {
            let coarse = coarsen::coarsen(names::for_jamming(&kernel).as_ref().unwrap_or(&kernel), gpu);
            grid::map(coarse.unwrap_or(kernel), gpu, tier, guard)
        }
        Form::Blocks { .. } => grid::map(kernel, gpu, tier, guard),
    }
}
