//! Kern's intermediate representation: one monomorphic, inlined, structured tree for each kernel.
//!
//! This is all that a back end sees. [`Kernel`] is the tree, [`Signature`] is what a launch must supply, and
//! [`arith`] is the one definition of what each scalar operation means. A kernel prints as text, and parses from it.

pub mod arith;
mod builder;
mod exposed;
mod float8;
mod formula;
pub mod host;
pub mod interface;
mod kernel;
mod message;
mod named;
mod reproducible;
mod scalar;
mod signature;
mod text;
pub mod tile;
mod tree;
pub mod uniformity;
mod verify;

pub use builder::Builder;
pub use exposed::exposed;
pub use float8::Float8;
pub use formula::{Formulas, Node, Symbol, Term};
pub use kernel::{Buffer, BufferId, Kernel, Loc, Place, Source, Storage};
pub use message::{FaultKind, Message, Piece, Site, SiteId};
pub use named::{Named, Operation, Part};
pub use reproducible::REPRODUCIBLE;
pub use scalar::{Constant, Scalar};
pub use signature::{ArrayMode, Element, Form, Param, ParamKind, Shape, Signature};
pub use text::ParseError;
pub use tree::*;
pub use verify::Dialect;

/// Defines a typed index into one of a kernel's tables.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            /// The place in the table.
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}
pub(crate) use handle;
