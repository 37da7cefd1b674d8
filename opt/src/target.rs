//! What the optimiser knows of the machine that an entry is for.

use kern_ir::{Kernel, Named};

/// How many threads a GPU's warp has.
pub const WARP: u32 = 32;
/// The shared memory that the GPU itself takes for each block.
const RESERVED_BYTES: u32 = 1 << 10;

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Target {
    /// With this, an entry is in block form, and can be launched as it is if its guard holds. Without, an entry keeps
    /// the kernel's launch form and extents.
    pub gpu: Option<Gpu>,
    /// Whether a thread stops at a failed check, so that what follows may rely on its condition.
    pub stops_at_fault: bool,
    /// Whether the back end has its own code for a named operation. An entry keeps no other name.
    pub takes: fn(&Kernel, &Named) -> bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gpu {
    /// The most blocks along `x` that a launch without a guard is given. More go in rows of this many.
    pub grid_x: i64,
    /// The most blocks along `y` or `z`.
    pub grid_yz: i64,
    /// The most threads along `z`.
    pub block_z: u32,
    /// The bytes of the widest load or store.
    pub word_bytes: u32,
    /// The fewest threads in a block with which a multiprocessor can still be full.
    pub fewest_threads: u32,
    /// The fewest blocks with which the whole GPU is full.
    pub full_blocks: i64,
    /// The fewest with which it is still full if several become one.
    pub many_blocks: i64,
    /// How many bytes a thread's loop should be loading at once.
    pub bytes_in_flight: usize,
    /// How many times that, for the kernel in hand.
    pub(crate) depth: usize,
    /// The most shared memory that a block may have.
    pub shared_bytes: u32,
    /// Whether the back end takes each [`Instruction`](crate::tiles::instruction::Instruction).
    pub tensor_cores: bool,
}

impl Gpu {
    pub const CUDA: Gpu = Gpu {
        grid_x: 1 << 30,
        grid_yz: 65_535,
        block_z: 64,
        word_bytes: 16,
        fewest_threads: 128,
        full_blocks: 1024,
        many_blocks: 8192,
        bytes_in_flight: 64,
        depth: 1,
        shared_bytes: 227 << 10,
        tensor_cores: false,
    };

    /// The same GPU, but so small that a test's few blocks meet what is meant for large launches.
    pub fn crowded(self) -> Gpu {
        Gpu { full_blocks: 1, many_blocks: 2, ..self }
    }

    /// About so many.
    pub(crate) fn multiprocessors(&self) -> i64 {
        (self.full_blocks / 8).max(1)
    }

    /// How many blocks a multiprocessor has the shared memory for.
    pub(crate) fn resident_blocks(&self, shared_bytes: u32) -> u32 {
        (self.shared_bytes + RESERVED_BYTES) / (shared_bytes + RESERVED_BYTES)
    }

    /// The most that each of so many may have.
    pub(crate) fn shared_bytes_each(&self, blocks: u32) -> u32 {
        ((self.shared_bytes + RESERVED_BYTES) / blocks).saturating_sub(RESERVED_BYTES)
    }
}

#[allow(non_upper_case_globals, reason = "back ends spell these as the variants of an enum")]
impl Target {
    /// A GPU with CUDA's limits, whose threads go on after a failed check.
    pub const Gpu: Target = Target { gpu: Some(Gpu::CUDA), stops_at_fault: false, takes: |_, _| false };
    pub const Cpu: Target = Target { gpu: None, stops_at_fault: true, takes: |_, _| false };

    /// The same machine, for a back end that takes these names.
    pub const fn taking(self, takes: fn(&Kernel, &Named) -> bool) -> Target {
        Target { takes, ..self }
    }
}
