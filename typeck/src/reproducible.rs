//! `#[reproducible]`: in such code, each transcendental function is a call of its definition in the standard library.
//!
//! The typed tree is the same either way, so a closure from elsewhere obeys too. The evaluator and the lowering make
//! the call. Only constants differ, so the checker keeps those, and the instances that hold them, once for each mode.

use std::sync::Arc;

use kern_ir::{MathFn, Scalar};
use rustc_hash::FxHashMap;

use crate::tree::TypedFn;

/// The definition of each function that the program has called so far, for `f32` or `f64`.
#[derive(Clone, Debug, Default)]
pub struct Definitions(pub(crate) Arc<FxHashMap<(MathFn, Scalar), Arc<TypedFn>>>);

impl Definitions {
    /// Or else why reproducible code cannot call the function.
    pub fn get(&self, function: MathFn, ty: Scalar) -> Result<&Arc<TypedFn>, String> {
        self.0
            .get(&(function, ty))
            .ok_or_else(|| format!("`{}` is not reproducible", function.name().replace('_', "::")))
    }
}
