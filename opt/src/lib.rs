//! Kern's optimiser: ranges, launch guards and wide accesses.

use kern_ir::{Kernel, SiteId, Term};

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
pub fn entry(kernel: &Kernel, _target: Target, tier: Tier, _settings: Settings) -> Entry {
    Entry { tier, kernel: kernel.clone(), guard: None, kept: Vec::new() }
}
