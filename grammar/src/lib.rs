//! Kern's tokens, parser and syntax tree.

pub mod ast;
mod span;

pub use span::{FileId, Span};
