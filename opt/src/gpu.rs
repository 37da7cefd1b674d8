//! What only the GPU needs: a grid that it can launch, several items for each thread, wide accesses, few atomics, and
//! the cache.

mod agreement;
pub mod coarsen;
pub mod flat;
mod forward;
pub mod grid;
mod jam;
mod merge;
mod overlap;
pub mod privatise;
mod reread;
pub mod rows;
pub mod stage;
mod swizzle;
pub mod tails;
pub mod tile;
pub mod updates;
pub mod warp;

pub use forward::forward_loads;
use kern_ir::{Form, Kernel};
pub use merge::merge_accesses;
pub use overlap::overlap_loads;
pub use reread::favour_rereads;
pub use swizzle::swizzle;

use crate::{Gpu, Guard, Launch, Tier, names};

/// Gives a kernel a grid and a block within the GPU's limits, provided that the clauses that this adds hold.
pub fn map_onto_blocks(mut kernel: Kernel, gpu: &Gpu, tier: Tier, launch: Option<Launch>, guard: &mut Guard) -> Kernel {
    if tier.is_aligned() {
        kernel = tails::version_tails(kernel, launch.is_some());
    }
    if matches!(kernel.signature.form, Form::Flat(_)) {
        kernel = flat::map(&names::for_jamming(&kernel).unwrap_or(kernel), gpu, tier, launch, guard);
    } else {
        let held = if tier == Tier::General { None } else { rows::hold(&mut kernel) };
        let is_staged = tier != Tier::General && held.is_none() && stage::stage_rows(&mut kernel, gpu);
        if tier.is_aligned() {
            let has_few_blocks = is_staged || launch.is_some_and(|it| it.has_few_blocks(&kernel.signature, gpu));
            let joinable = names::for_jamming(&kernel);
            kernel =
                coarsen::coarsen(joinable.as_ref().unwrap_or(&kernel), gpu, held, has_few_blocks).unwrap_or(kernel);
        }
        kernel = grid::map(kernel, gpu, tier, guard);
    }
    match launch {
        Some(launch) => privatise::privatise(kernel, gpu, launch, guard),
        None => kernel,
    }
}
