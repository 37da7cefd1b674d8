//! Kern's type checker and constant evaluator.
//!
//! `check` turns syntax whose names are resolved into a typed [`tree`] for each instance of a function, and [`eval`]
//! runs that tree at compile time. Both recurse as deep as [`limits`] allows, so a caller runs them on a large stack.
#![recursion_limit = "256"]

mod check;
mod effects;
pub mod eval;
pub mod host;
pub mod index;
pub mod kernel;
pub mod limits;
pub mod operation;
pub mod reproducible;
pub mod tree;
pub mod types;
pub mod value;

pub use check::{BUILTINS, BuiltinFunction, Checker};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Each launch name that a kernel's signature may not take, with the back end that reserves it.
    pub reserved: Vec<(String, String)>,
    /// Whether to keep an [`index::Index`] for an editor.
    pub index: bool,
}
