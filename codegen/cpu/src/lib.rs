//! Kern's CPU back end: SIMD across threads, on all cores, through Cranelift.
//!
//! Threads run in *gangs* of up to 32, one in each lane of some vectors. `compile` runs the steps:
//!
//! 1. `kern_opt::cpu` joins a thread's accesses, and cuts a block's code at its barriers.
//! 2. `gangs` picks the width.
//! 3. `emit` walks the tree with a mask, and `simd` picks the instructions for each operation.
//! 4. `passes` shares, hoists and orders them.
//!
//! The same function then goes into this process (`jit`, `launch`, `pool`) or into an object file (`export`).

mod abi;
mod backend;
mod compile;
mod emit;
mod export;
mod gangs;
mod jit;
mod launch;
mod passes;
mod pool;
mod simd;
mod target;

pub use backend::Cpu;
