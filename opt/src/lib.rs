//! Kern's optimiser: from a lowered kernel to an entry that a back end compiles.
//!
//! `simplify` folds and unrolls; `gpu` maps threads onto blocks and merges neighbouring accesses; and `ranges` removes
//! checks and narrows arithmetic, under a guard that the launcher evaluates.

mod gpu;
mod ranges;
mod simplify;
mod writer;

pub use gpu::MANY_ITEMS;
use kern_ir::{Constant, FaultKind, Kernel, Op, SiteId, Stmt, Term, walk};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// The entry is always in block form, with a grid and a block that CUDA can launch as they are if the guard holds.
    Gpu,
    /// The entry keeps the kernel's launch form and extents.
    Cpu,
}

/// How much an entry assumes. A launch takes the first of [`Tier::order`] whose guard holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tier {
    /// Indices are in range and fit 32 bits, and rows are aligned for wide accesses.
    Fast,
    /// The same, at any alignment.
    Unaligned,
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
        match target {
            _ if settings.general_only || !settings.optimise => &[Tier::General],
            Target::Gpu => &[Tier::Fast, Tier::Unaligned, Tier::General],
            Target::Cpu => &[Tier::Fast, Tier::General],
        }
    }

    pub fn name(self) -> &'static str {
        ["fast", "unaligned", "general"][self as usize]
    }
}

/// One compiled form of a kernel.
#[derive(Clone, Debug)]
pub struct Entry {
    pub tier: Tier,
    /// Its signature has the original's parameters, dimensions and terms, and further terms after them.
    pub kernel: Kernel,
    /// A `bool` term that must be true of a launch. If it is false or has no value, the next tier is tried.
    pub guard: Option<Term>,
    /// The checks that are left, each with the reason.
    pub kept: Vec<(SiteId, &'static str)>,
}

/// Prepares `kernel` for a back end. It never fails.
pub fn entry(kernel: &Kernel, target: Target, tier: Tier, settings: Settings) -> Entry {
    let mut kernel = kernel.clone();
    let extents = kernel.signature.form.extents().to_vec();
    if kernel.unchecked {
        drop_bounds_checks(&mut kernel);
    }
    if settings.optimise {
        kernel = simplify::fully(kernel);
    }
    let mut clauses = Vec::new();
    if target == Target::Gpu {
        kernel = verified(gpu::map_onto_blocks(kernel, tier, &mut clauses));
    }
    let mut reasons = rustc_hash::FxHashMap::default();
    if tier != Tier::General {
        let mut narrowed = ranges::narrow(simplify::once(&kernel), &extents, target);
        if target == Target::Gpu {
            narrowed.rewrite(simplify::predicate_loads);
            gpu::merge_accesses(&mut narrowed, tier == Tier::Fast);
        }
        (kernel, reasons) = narrowed.finish(&mut clauses);
        kernel = simplify::tidy(verified(kernel));
        if target == Target::Gpu {
            gpu::overlap_loads(&mut kernel);
            kernel = verified(gpu::favour_rereads(kernel));
        }
    }
    let mut kept = Vec::new();
    walk(&kernel.body, &mut |stmt| {
        if let Stmt::Let(_, Op::Check(check)) = stmt {
            kept.push((check.site, reasons.get(&check.site).copied().unwrap_or("the general entry keeps every check")));
        }
    });
    kept.sort_unstable();
    kept.dedup();
    clauses.sort_unstable();
    clauses.dedup();
    let formulas = &mut kernel.signature.formulas;
    let guard = clauses.into_iter().reduce(|all, clause| formulas.binary(kern_ir::BinaryOp::And, all, clause));
    Entry { tier, kernel, guard, kept }
}

/// In tests, stops at the first pass that breaks a rule of the IR.
#[track_caller]
fn verified(kernel: Kernel) -> Kernel {
    debug_assert_eq!(kernel.verify(), Ok(()), "{kernel}");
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
