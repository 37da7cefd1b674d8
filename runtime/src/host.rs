//! A launch as a small program, which is lowered once from a kernel's signature.
//!
//! ```text
//! host pad(x: f32[n], y: out f32[n + 1] = 0.0) threads(n) {
//!   ...
//!   n = dim x, 0
//!   shape y, [n + 1]
//!   require disjoint(y, x)
//!   fill y
//!   launch (x, y, n)
//! }
//! ```
//!
//! Its variables are flat [`Slots`]. [`HostProgram::plan`] interprets it, [`crate::c::Launcher`] prints it as C, and a
//! [`crate::Repeat`] and a [`ShapeFunction`] are cut from it. Each of the four matches on every kind of step.

mod check;
mod lower;
mod overlap;
mod print;
mod shapes;
mod slots;
mod strides;

use std::sync::Arc;

use kern_ir::interface::Interface;
use kern_ir::{ArrayMode, Constant, Element, Formulas, Param, ParamKind, Signature, Term};

pub(crate) use check::{AddressCheck, AddressRule, Subject, TermCheck, TermRule};
pub use overlap::Footprint;
pub(crate) use overlap::MOST_STEPS;
pub use shapes::{Axis, OutputShape, ShapeFunction, Solve};
pub use slots::{Field, Role, Slot, Slots};
pub use strides::View;

/// All that the host does to launch one kernel.
#[derive(Clone, Debug)]
pub struct HostProgram {
    signature: Signature,
    interface: Arc<Interface>,
    /// That of each parameter, as a host passes it.
    elements: Vec<Element>,
    slots: Slots,
    pub(crate) arrays: Vec<HostArray>,
    pub(crate) steps: Vec<Step>,
}

/// An array that the program handles. Steps name it by its place in [`HostProgram::arrays`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct HostArray {
    pub param: usize,
    pub address: Slot,
    pub bytes: Slot,
    /// The bytes of one scalar.
    pub align: u64,
    pub is_writable: bool,
    /// Whether the host gives it memory of its own: it is no alias, and is not left out.
    pub is_passed: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// Puts a parameter's argument in its slots, if it has the right type and rank.
    Take {
        param: usize,
    },
    /// Gives the dimensions of an array's layout their values, and moves its address to its lowest element.
    Strides {
        array: usize,
    },
    /// Gives a dimension its value. C's arrays have no shapes, so its caller passes that.
    Dim {
        dim: usize,
        from: Axis,
        solve: Solve,
    },
    /// Computes the signature's terms from the slots.
    Evaluate,
    Require(TermCheck),
    /// Requires this shape of an array that came with one, and gives it to any other, along with its size.
    Shape(ShapeRule),
    RequireAddress(AddressCheck),
    /// Gives an array the address and the size of the one that it is an alias of.
    Alias {
        array: usize,
        of: usize,
    },
    /// Sets the extents and their product, which must not overflow.
    Extents(Vec<Term>),
    Fill {
        array: usize,
    },
    /// Unless an extent is 0, passes [`Slots::arguments`] to the back end's first entry whose [`Guard`] holds.
    Launch,
}

#[derive(Clone, Debug)]
pub(crate) struct ShapeRule {
    pub array: usize,
    /// Without those of the element.
    pub lengths: Vec<Term>,
    /// For `T[..n, ..]`, the parameters that share its leading axes. The first of them that is given sets it.
    pub peers: Option<Vec<usize>>,
}

/// The condition under which a launch may take one of a back end's entries.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Guard<'a> {
    /// They start with the signature's own.
    pub formulas: &'a Formulas,
    /// It must have the value `true`. An entry without one takes every launch.
    pub condition: Option<Term>,
}

impl<'a> Guard<'a> {
    pub fn new(formulas: &'a Formulas, condition: Option<Term>) -> Guard<'a> {
        Guard { formulas, condition }
    }
}

impl HostProgram {
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// The parameters as they were declared.
    pub fn interface(&self) -> &Interface {
        &self.interface
    }

    /// What a host passes for one element of a parameter.
    pub fn element(&self, param: usize) -> &Element {
        &self.elements[param]
    }

    /// Whether the host has anything to pass for a parameter.
    pub fn is_passed(&self, param: usize) -> bool {
        let part = &self.interface.parts[param];
        part.alias_of.is_none() && !part.is_absent
    }

    pub fn slots(&self) -> &Slots {
        &self.slots
    }

    pub(crate) fn param_of(&self, array: usize) -> &Param {
        &self.signature.params[self.arrays[array].param]
    }

    /// The array that a parameter is, if it is one.
    pub(crate) fn array_of(&self, param: usize) -> Option<usize> {
        self.arrays.binary_search_by_key(&param, |array| array.param).ok()
    }

    /// The arrays that are filled, each with the scalars of one element as `signature` has them.
    pub(crate) fn fills<'s>(&self, signature: &'s Signature) -> impl Iterator<Item = (&HostArray, &'s [Constant])> {
        self.steps.iter().filter_map(|step| {
            let &Step::Fill { array } = step else { return None };
            let array = &self.arrays[array];
            Some((array, fill_of(&signature.params[array.param])?))
        })
    }
}

fn fill_of(param: &Param) -> Option<&[Constant]> {
    match &param.kind {
        ParamKind::Array { mode: ArrayMode::Out { fill }, .. } => fill.as_deref(),
        ParamKind::Array { .. } | ParamKind::Value { .. } => None,
    }
}
