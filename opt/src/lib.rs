//! Kern's optimiser: from a lowered kernel to an entry that a back end compiles.
//!
//! `tiles` spreads a tile kernel over a GPU's threads; `promote` keeps accumulators in variables; `simplify` folds and
//! unrolls; `counted` finds the `for` in a `while`; `gpu` maps threads onto blocks and merges neighbouring accesses;
//! and `ranges` removes checks and narrows arithmetic, under a guard that the launcher evaluates. `specialise` runs
//! them all again for a launch that recurs on a GPU. `cpu` has the passes that the CPU's back end runs on an entry once
//! it knows the launch.

mod counted;
pub mod cpu;
#[cfg(test)]
mod filetests;
mod gpu;
mod launch;
mod names;
mod promote;
mod ranges;
mod simplify;
mod specialise;
mod target;
pub mod tiles;
mod writer;

pub use gpu::warp;
use kern_ir::{BinaryOp, BufferId, Constant, Dialect, FaultKind, Kernel, Op, SiteId, Stmt, Term, walk};
pub use launch::Launch;
use ranges::Probes;
pub use specialise::{Class, Specialiser};
pub use target::{Gpu, Target, WARP};
use tiles::instruction::Instruction;
pub use writer::head;

/// How much an entry assumes. A launch takes the first of [`Tier::order`] whose guard holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tier {
    /// Indices are in range and fit 32 bits, and rows are aligned for wide accesses.
    Fast,
    /// The same, at any alignment.
    Unaligned,
    /// As `Fast`, but arrays may be too long for 32-bit indices.
    Large,
    /// Nothing.
    General,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub optimise: bool,
    pub general_only: bool,
}

impl Settings {
    /// Reads `KERN_OPT` and `KERN_ENTRY`.
    pub fn from_environment() -> Settings {
        let is = |name, value: &str| std::env::var_os(name).is_some_and(|set| set == value);
        Settings { optimise: !is("KERN_OPT", "0"), general_only: is("KERN_ENTRY", "general") }
    }
}

impl Tier {
    /// The tiers to try, best first. The last is `General`.
    pub fn order(target: Target, settings: Settings) -> &'static [Tier] {
        match target.gpu {
            _ if settings.general_only || !settings.optimise => &[Tier::General],
            Some(_) => &[Tier::Fast, Tier::Unaligned, Tier::Large, Tier::General],
            None => &[Tier::Fast, Tier::General],
        }
    }

    pub fn name(self) -> &'static str {
        ["fast", "unaligned", "large", "general"][self as usize]
    }

    /// Whether the guard may ask for alignment.
    fn is_aligned(self) -> bool {
        matches!(self, Tier::Fast | Tier::Large)
    }
}

/// One compiled form of a kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    pub tier: Tier,
    /// Its signature has the original's parameters, dimensions and terms, and further terms after them.
    pub kernel: Kernel,
    /// A `bool` term that must be true of a launch. If it is false or has no value, the next tier is tried.
    pub guard: Option<Term>,
    /// The clauses of the guard that only ask for a launch large enough to gain. The entry is right without them.
    pub profitable_if: Vec<Term>,
    /// The checks that are left, each with the reason.
    pub kept: Vec<(SiteId, &'static str)>,
    /// For a tile kernel on a GPU.
    pub spread: Option<tiles::Spread>,
    /// If a multiprocessor will have few threads: how many blocks must fit, whose threads may take all other registers.
    pub resident_blocks: Option<u32>,
    /// The arrays whose neighbouring scalars could not move in whole words, for want of alignment.
    misaligned: Vec<BufferId>,
}

/// What an entry asks of a launch.
#[derive(Default)]
struct Guard {
    /// `bool` terms that must all hold.
    clauses: Vec<Term>,
    /// Those of them that are only there for speed.
    for_speed: Vec<Term>,
}

/// Prepares `kernel` for a back end. It never fails.
pub fn entry(kernel: &Kernel, target: Target, tier: Tier, settings: Settings) -> Entry {
    optimise(kernel.clone(), target, tier, settings, None, Guard::default())
}

/// With a `launch`, the choices are those that suit it. The guard must already hold what the caller has assumed.
fn optimise(
    mut kernel: Kernel,
    mut target: Target,
    tier: Tier,
    settings: Settings,
    launch: Option<Launch>,
    mut guard: Guard,
) -> Entry {
    let extents = kernel.signature.form.extents().to_vec();
    if kernel.unchecked {
        drop_bounds_checks(&mut kernel);
    }
    let mut spread = None;
    if let Some(gpu) = target.gpu.filter(|_| kernel.tile_hints().is_some()) {
        let (threaded, how) = tiles::spread(kernel, &gpu, tier, &mut guard.clauses);
        (kernel, spread) = (verified(threaded), Some(how));
    }
    names::seal(&mut kernel, |kernel, named| {
        Instruction::of(named.operation).is_some() || settings.optimise && (target.takes)(kernel, named)
    });
    if tier != Tier::General && kernel.tile_hints().is_none() && spread.is_none() {
        kernel = verified(promote::promote_accumulators(kernel));
    }
    if settings.optimise {
        kernel = simplify::fully(kernel);
    }
    if tier != Tier::General {
        kernel = counted::count_loops(kernel, &mut guard.clauses);
    }
    let (mut occupancy, mut stretches) = (None, gpu::Stretches::default());
    if let Some(gpu) = &mut target.gpu {
        if spread.is_some() {
            kernel = gpu::grid::map(kernel, gpu, tier, &mut guard);
        } else {
            gpu::Mapped { kernel, occupancy, stretches, depth: gpu.depth } =
                gpu::map_onto_blocks(kernel, gpu, tier, launch, &mut guard);
        }
        kernel = verified(kernel);
    }
    let (mut reasons, mut misaligned) = (rustc_hash::FxHashMap::default(), Vec::new());
    if tier != Tier::General {
        let probes = launch.map_or(if tier == Tier::Large { Probes::Huge } else { Probes::Usual }, Probes::Like);
        let mut narrowed = ranges::narrow(simplify::once(&kernel), &extents, target, probes);
        if let Some(gpu) = &target.gpu {
            narrowed.rewrite(simplify::predicate_loads);
            gpu::forward_loads(&mut narrowed.kernel);
            misaligned = gpu::merge_accesses(&mut narrowed, gpu, tier, &stretches);
        }
        (kernel, reasons) = narrowed.finish(&mut guard.clauses);
        kernel = simplify::without_dead_code(verified(kernel));
        if let Some(gpu) = &target.gpu {
            kernel = gpu::schedule(kernel, gpu, spread.is_some(), occupancy);
        }
    }
    let dialect = if target.gpu.is_some() { Dialect::Mapped } else { Dialect::Logical };
    debug_assert_eq!(kernel.verify_as(dialect), Ok(()), "{kernel:#}");
    let mut kept = Vec::new();
    walk(&kernel.body, &mut |stmt| {
        if let Stmt::Let(_, Op::Check(check)) = stmt {
            kept.push((check.site, reasons.get(&check.site).copied().unwrap_or("the general entry keeps every check")));
        }
    });
    kept.sort_unstable();
    kept.dedup();
    let Guard { mut clauses, for_speed } = guard;
    clauses.sort_unstable();
    clauses.dedup();
    let formulas = &mut kernel.signature.formulas;
    let guard = clauses.into_iter().reduce(|all, clause| formulas.binary(BinaryOp::And, all, clause));
    let resident_blocks = occupancy.map(|it| it.blocks).or(spread.as_ref().and_then(|it| it.blocks));
    Entry { tier, kernel, guard, profitable_if: for_speed, kept, spread, resident_blocks, misaligned }
}

/// A kernel without its names, folded and unrolled, whose threads are still the user's.
pub fn simplified(mut kernel: Kernel) -> Kernel {
    kernel.retain_names(|_, _| false);
    simplify::fully(kernel)
}

/// In tests, stops at the first pass that breaks a rule of the IR.
#[track_caller]
fn verified(kernel: Kernel) -> Kernel {
    debug_assert_eq!(kernel.verify(), Ok(()), "{kernel:#}");
    kernel
}

fn drop_bounds_checks(kernel: &mut Kernel) {
    let sites = &kernel.sites;
    kern_ir::walk_mut(&mut kernel.body, &mut |stmt| {
        if let Stmt::Let(_, op) = stmt
            && matches!(&*op, Op::Check(check) if sites[check.site.index()].fault == Some(FaultKind::Bounds))
        {
            *op = Op::Const(Constant::TRUE);
        }
    });
}
