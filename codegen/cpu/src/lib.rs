//! Kern's CPU back end: SIMD across threads, on all cores, through Cranelift.
//!
//! Threads run in *gangs* of up to 32, one in each lane of some vectors. `compile` runs the steps:
//!
//! 1. `neighbours` joins a thread's accesses, and `gangs` picks the width.
//! 2. `split` cuts a block's code at its barriers.
//! 3. `emit` walks the tree with a mask, and `simd` picks the instructions for each operation.
//! 4. `tidy` shares, hoists and orders them.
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
mod neighbours;
mod pool;
mod simd;
mod split;
mod target;
mod tidy;

pub use backend::Cpu;
