//! Kern's reference interpreter, which also finds races, unwritten elements and waits that never end.
//!
//! A kernel is flattened, unoptimised, into `code`. The `schedule` runs blocks; a `block` runs each thread up to its
//! next collective; the `machine` executes instructions; `memory` shows every access to the `watch`, which knows what
//! happens before what; `taint` follows what was read from unwritten memory; and `report` words whatever stopped the
//! launch.

mod backend;
mod block;
mod code;
mod machine;
mod memory;
mod product;
mod report;
mod scalars;
mod schedule;
mod taint;
mod watch;

pub use backend::Sanitize;
