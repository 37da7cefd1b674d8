//! Why there is no gradient, and where.

use kern_ir::{Kernel, Loc, Place};

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    /// The threads of a block work together.
    Block,
    /// An atomic other than `atomic_add`.
    Atomic,
    /// An atomic's old value.
    OldValue,
    Bitcast,
    /// An array of 8-bit floats.
    Narrow,
    /// A host function passes on or writes what it has read.
    HostRead,
    /// The gradient of a gradient.
    Twice,
    /// What is wrong with a supplied gradient.
    Backward(String),
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub reason: Reason,
    /// The key of the kernel that it is in.
    pub key: String,
    /// The place, and then each call that led there.
    pub places: Vec<Place>,
}

impl Refusal {
    pub(crate) fn at(reason: Reason, kernel: &Kernel, loc: Loc) -> Refusal {
        Refusal { reason, key: kernel.signature.key.clone(), places: Vec::new() }.called_at(kernel, loc)
    }

    pub(crate) fn called_at(mut self, kernel: &Kernel, loc: Loc) -> Refusal {
        self.places.extend(kernel.calls(loc).cloned());
        self
    }
}
