//! Kern's CPU back end: SIMD across threads, on all cores.
//!
//! Threads run in *gangs* of up to 32, one in each lane of some vectors. `compile` runs the steps:
//!
//! 1. `kern_opt::cpu` joins a thread's accesses, and cuts a block's code at its barriers.
//! 2. `gangs` picks the width.
//! 3. `emit` walks the tree with a mask, and `simd` picks the instructions of `vir`, the vector IR, for each operation.
//! 4. `passes` shares and hoists them.
//!
//! That function becomes machine code in one of two `tiers`: through `cranelift` with 128-bit vectors, or through `c`
//! and the system's compiler with `wide` ones. Either runs in this process (`launch`, `pool`) or goes into an `export`.

mod abi;
mod backend;
mod c;
mod compile;
mod cranelift;
mod emit;
mod export;
mod gangs;
mod launch;
mod machine;
mod passes;
mod pool;
mod simd;
mod starts;
mod sums;
mod target;
mod tiers;
mod vir;
mod wide;

pub use backend::Cpu;
pub use tiers::Code;
