//! How much the compiler takes on. Past one of these it refuses, and names the limit.

/// Calls within calls, counting factories, constants and types that are defined by others.
pub const CALL_DEPTH: usize = 400;
/// Calls of host functions within each other.
pub const HOST_DEPTH: usize = 64;
/// Instances of functions in one program.
pub const INSTANCES: usize = 200_000;
/// Operations in one compile-time evaluation.
pub const STEPS: u64 = 50_000_000;
/// What may be spent on one trial: finding out whether code that could also run in the kernel is a constant.
pub const TRIAL_STEPS: u64 = STEPS / 25;
/// Calls in one program that may have been constants, but were too long to try. Later ones are tried only briefly.
pub const FAILED_TRIALS: u32 = 150;
/// Scalars in one value.
pub const VALUE_SCALARS: u64 = 1 << 20;
/// Scalars in all the constants of one program.
pub const CONSTANT_SCALARS: u64 = 1 << 23;
/// Scalars in one value that a thread holds; a constant table does not count.
pub const THREAD_SCALARS: u64 = 1 << 14;
/// Scalars that one `print`, `assert` or `format` shows.
pub const SHOWN_SCALARS: u64 = 1024;
/// Bytes in one compile-time string.
pub const STRING_BYTES: usize = 1 << 20;
/// Operations in one kernel, with its calls inlined.
pub const KERNEL_VALUES: usize = 1_000_000;
/// Operations in all that one host function calls.
pub const CALLEE_VALUES: usize = 4 * KERNEL_VALUES;
/// Branches and loops within each other in one kernel, with its calls inlined.
pub const KERNEL_NESTING: usize = 1000;
/// Operations in one dimension, extent or `requires`.
pub const FORMULA_TERMS: usize = 4096;
/// Bytes of shared memory in one block. A GPU has its own, lower limit.
pub const SHARED_BYTES: u64 = 1 << 24;
/// Threads in one block.
pub const BLOCK_THREADS: i128 = 1024;
/// Optional parameters of one kernel, each of which doubles its instances.
pub const OPTIONAL_PARAMETERS: usize = 8;
/// Fields in one parameter of a kernel, with those of nested structs.
pub const PARAMETER_FIELDS: u64 = 1024;
/// Dimensions of a memory array.
pub const RANK: usize = 6;
/// The items of one tile.
pub const TILE_ITEMS: i64 = 1 << 16;
/// The turns of a loop whose tiles may be on their way at once.
pub const TILE_STAGES: i64 = 16;
