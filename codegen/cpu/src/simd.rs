//! Computing for a gang of threads at once.
//!
//! A value is [`Lanes`]: one [`Lane`] for each thread, which says where that thread's scalar is. Operations look at
//! the lanes at compile time, so what is the same in many threads is computed once, an index that grows with the
//! thread stays one scalar, and a shuffle only renames. Nothing here knows the kernel's tree.

mod access;
mod apply;
mod code;
mod convert;
mod each_lane;
mod formula;
mod lanes;
mod likely;
mod machine;
mod masked;
mod masks;
mod math;
mod pack;
mod prefetch;
mod ranges;
mod rules;
mod shape;

pub use access::BufferView;
pub use apply::Calc;
pub use code::Code;
pub use lanes::{Lane, Lanes};
pub use math::{LARGEST_ANGLE, has_polynomial};
pub use ranges::Range;
pub use shape::Shape;
