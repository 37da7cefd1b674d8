//! What only the GPU needs: a grid that CUDA can launch, several items for each thread, wide accesses, and the cache.

mod agreement;
mod coarsen;
mod flat;
mod grid;
mod jam;
mod merge;
mod overlap;
mod reread;
mod tile;

pub use flat::MANY_ITEMS;
use kern_ir::{Form, Kernel, Term};
pub use merge::merge_accesses;
pub use overlap::overlap_loads;
pub use reread::favour_rereads;

use crate::Tier;

/// Gives a kernel a grid and a block within CUDA's limits, provided that the `clauses` that this adds hold.
pub fn map_onto_blocks(kernel: Kernel, tier: Tier, clauses: &mut Vec<Term>) -> Kernel {
    match kernel.signature.form {
        Form::Flat(_) => flat::map(&kernel, tier, clauses),
        Form::Blocks { .. } if tier == Tier::Fast => {
            grid::map(coarsen::coarsen(&kernel).unwrap_or(kernel), tier, clauses)
        }
        Form::Blocks { .. } => grid::map(kernel, tier, clauses),
    }
}
