//! What only the GPU needs: a grid that it can launch, several items for each thread, wide accesses, few atomics, and
//! the cache.

mod agreement;
pub mod arms;
pub mod coarsen;
pub mod columns;
pub mod divide;
pub mod flat;
mod forward;
pub mod grid;
pub mod hoist;
pub mod interleave;
mod jam;
pub mod lookups;
mod merge;
mod occupancy;
pub mod overlap;
pub mod pack;
pub mod persist;
pub mod prefetch;
pub mod privatise;
pub mod replay;
pub mod reread;
pub mod reserve;
pub mod rows;
pub mod sink;
pub mod stage;
mod stretches;
pub mod strides;
pub mod swizzle;
pub mod tails;
mod tile;
mod traffic;
pub mod updates;
pub mod warp;
pub mod windows;
pub mod worksharing;

pub use forward::forward_loads;
use kern_ir::{For, Form, Kernel, Unroll};
pub use merge::merge_accesses;
pub use occupancy::Occupancy;
pub use stretches::Stretches;

use crate::launch::Blocks;
use crate::{Gpu, Guard, Launch, Tier, names, simplify};

/// A tile kernel's products leave registers for only so many scalars that are loaded ahead.
const AHEAD_OF_PRODUCTS: usize = 8;

pub struct Mapped {
    pub kernel: Kernel,
    /// Only if it is low.
    pub occupancy: Option<Occupancy>,
    pub stretches: Stretches,
    /// How many times the usual bytes a thread should be loading at once.
    pub depth: usize,
}

/// Gives a kernel a grid and a block within the GPU's limits, provided that the clauses that this adds hold.
pub fn map_onto_blocks(mut kernel: Kernel, gpu: &Gpu, tier: Tier, launch: Option<Launch>, guard: &mut Guard) -> Mapped {
    let mut is_staged = false;
    if tier != Tier::General {
        kernel = reserve::hoist_reservations(windows::even_windows(kernel));
    }
    if tier.is_aligned() {
        kernel = hoist::hoist_from_arms(arms::merge_stores(kernel));
        kernel = tails::version_tails(kernel, launch.is_some());
    }
    if matches!(kernel.signature.form, Form::Flat(_)) {
        if tier != Tier::General {
            kernel = lookups::copy_rows(kernel, launch, guard);
            // The choice of a tile must see what each item holds.
            if rows::hold(&mut kernel).is_some() {
                kernel = simplify::fully(kernel);
            }
        }
        kernel = flat::map(&names::for_jamming(&kernel).unwrap_or(kernel), gpu, tier, launch, guard);
    } else {
        let held = if tier == Tier::General { None } else { rows::hold(&mut kernel) };
        let blocks = launch.map_or(Blocks::Enough, |launch| launch.blocks(&kernel.signature, gpu));
        // The rows of a few blocks stay in the cache.
        is_staged = tier != Tier::General
            && held.is_none()
            && blocks != Blocks::Few
            && stage::stage_rows(&mut kernel, gpu, launch.is_some());
        let joinable = names::for_jamming(&kernel);
        let joinable = joinable.as_ref().unwrap_or(&kernel);
        let joined = tier.is_aligned().then(|| coarsen::coarsen(joinable, gpu, held, is_staged, blocks)).flatten();
        let many = launch.filter(|_| blocks == Blocks::Many && held.is_none());
        kernel = joined.or_else(|| interleave::interleave(joinable, gpu, many?)).unwrap_or(kernel);
        if blocks == Blocks::Many {
            kernel = pack::pack(kernel, gpu);
        }
        kernel = grid::map(kernel, gpu, tier, guard);
    }
    if let Some(launch) = launch {
        kernel = privatise::privatise(kernel, gpu, launch, guard);
    }
    let occupancy = Occupancy::low(&kernel, gpu, launch, is_staged);
    let stretches = Stretches::of(&kernel);
    let depth = occupancy.map_or(1, |it| it.depth as usize).max(stretches.depth());
    Mapped { kernel, occupancy, stretches, depth }
}

/// The last passes, on a kernel whose accesses have merged. They choose when and how often things are done.
pub fn schedule(mut kernel: Kernel, gpu: &Gpu, is_tiled: bool, occupancy: Option<Occupancy>) -> Kernel {
    kernel = reserve::join_reservations(kernel);
    overlap::overlap_loads(&mut kernel);
    kernel = persist::persist(reread::favour_rereads(kernel), gpu);
    if let Some(occupancy) = occupancy {
        kernel = worksharing::share_loop(kernel, occupancy.spare);
    }
    kernel = sink::sink_updates(kernel);
    if is_tiled {
        let is_pipelined =
            |kernel: &Kernel, counted: &For| counted.body.iter().any(|it| it.any(&mut |it| kernel.is_marker(it)));
        return prefetch::prefetch(kernel, AHEAD_OF_PRODUCTS, None, is_pipelined);
    }
    let is_alone = !coarsen::cooperates(&kernel);
    if is_alone {
        overlap::overlap_past_divisions(&mut kernel);
        kernel = replay::replay_faults(kernel);
    }
    if occupancy.is_some() && is_alone {
        // Two iterations in a row take turns with two sets of registers, and need not copy one to the other.
        kernel = prefetch::prefetch(kernel, usize::MAX, Some(Unroll::By(2)), overlap::only_reads);
    }
    kernel = if is_alone { columns::move_to_shared(kernel) } else { swizzle::swizzle(kernel) };
    divide::share_reciprocals(kernel)
}
