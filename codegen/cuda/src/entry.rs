//! An entry as the library and exported launchers both choose it.

use kern_ir::{BinaryOp, Kernel, Loc, Term};
use kern_opt::tiles::Spread;
use kern_opt::{Class, Entry, Settings, Target, Tier};
use kern_runtime::host::Guard;

/// The most blocks along each axis of a grid.
const LARGEST_GRID: [i64; 3] = [i32::MAX as i64, 65535, 65535];

pub struct GpuEntry {
    pub entry: Entry,
    /// The entry's guard holds, and CUDA can launch its grid.
    condition: Option<Term>,
    /// For a specialised entry, the launches that it was made for.
    pub class: Option<Class>,
}

impl GpuEntry {
    pub fn new(kernel: &Kernel, target: Target, tier: Tier, settings: Settings) -> GpuEntry {
        GpuEntry::of(kern_opt::entry(kernel, target, tier, settings))
    }

    pub fn of(mut entry: Entry) -> GpuEntry {
        let signature = &mut entry.kernel.signature;
        let formulas = &mut signature.formulas;
        let mut clauses = Vec::from_iter(entry.guard);
        for (&extent, largest) in signature.form.extents().iter().zip(LARGEST_GRID) {
            let largest = formulas.constant(largest);
            clauses.push(formulas.binary(BinaryOp::Le, extent, largest));
        }
        let condition = clauses.into_iter().reduce(|all, clause| formulas.binary(BinaryOp::And, all, clause));
        GpuEntry { entry, condition, class: None }
    }

    pub fn guard(&self) -> Guard<'_> {
        Guard::new(&self.entry.kernel.signature.formulas, self.condition)
    }
}

/// What to optimise for, to run on a GPU of this architecture.
pub fn target(kernel: &Kernel, arch: u32) -> Target {
    crate::reproducible::target(kernel, arch, arch == crate::arch::HOPPER)
}

/// Why a launch is refused when no guard holds.
pub fn too_large(kernel: &Kernel) -> String {
    format!("the launch of `{}` is too large for a GPU", kernel.signature.key)
}

/// Says that an entry's shared memory is too much for `gpu`, and for a tile kernel where most of it goes.
pub fn too_much_shared(kernel: &Kernel, spread: Option<&Spread>, gpu: &str, most: u32) -> String {
    let (key, needed) = (&kernel.signature.key, kernel.shared_bytes());
    let text = format!("`{key}` needs {needed} bytes of shared memory, but {gpu} gives a block at most {most}");
    let Some((bytes, loc)) = spread.and_then(|spread| spread.largest) else { return text };
    format!("{text}; the tile at {} takes {bytes}, so make it smaller or ask for fewer `#[stages]`", place(kernel, loc))
}

fn place(kernel: &Kernel, loc: Loc) -> String {
    let place = kernel.user_place(loc);
    format!("{}:{}:{}", kernel.source(place).path, place.line, place.column)
}
