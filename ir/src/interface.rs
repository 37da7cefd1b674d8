//! A kernel's parameters as its author declared them, and how they fall onto its flat [`Signature`].
//!
//! A back end needs only the flat signature, and a host reads this beside it.
//!
//! | declared | flat |
//! |---|---|
//! | an 8-bit float | a `u8` |
//! | a struct | one parameter for each field, named `p.dt`; the dimensions of its arrays are named `a.rows` |
//! | an array of structs | an array of its widest scalar, and an *alias* of that for each other scalar type in it |
//! | `x: T[..rows, cols]` | `x: T[rows, cols]` |
//! | an optional parameter that is left out | itself, unused and without elements |
//! | an array with strides | the span that its elements lie in, and further dimensions: see [`Layout`] |
//! | a fill that is computed, or has gaps | no fill, and [a kernel that runs first](Interface::fill) |
//!
//! Each combination of optional parameters and layouts is a kernel of its own, a *variant*. All variants have the same
//! flat parameters, and start with the same dimensions.

mod layout;
mod print;
mod ty;

use std::ops::Range;
use std::sync::Arc;

pub use layout::{Layout, Stride};
pub use ty::{Column, Struct, Type};

use crate::{Kernel, ParamKind, Shape, Signature, Term};

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Interface {
    pub params: Vec<Declared>,
    /// One for each parameter of the signature.
    pub parts: Vec<Part>,
    /// How many dimensions the parameters declare. Those of structs follow them, and then those of layouts.
    pub own_dims: usize,
    /// The other variants that an export has. Only the kernel that is listed has any.
    pub variants: Vec<Arc<Kernel>>,
    /// A kernel with the same parameters and dimensions, which writes each [computed fill](Part::fill).
    pub fill: Option<Arc<Kernel>>,
}

/// A parameter in the source.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Declared {
    pub name: String,
    pub ty: Type,
    /// Its flat parameters, in the order of its fields.
    pub parts: Range<usize>,
    /// The dimensions of its structs. Each struct's come after those of its fields.
    pub dims: Range<usize>,
}

/// What a flat parameter stands for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Part {
    /// The type of the value, or of the array's elements.
    pub ty: Type,
    /// An array's dimensions, as the kernel indexes it.
    pub lengths: Vec<Term>,
    /// Whether the first of those stands for any number of the host's axes.
    pub has_leading_axes: bool,
    pub is_optional: bool,
    /// Whether this variant is for launches that leave it out.
    pub is_absent: bool,
    /// Whether it has `#[strided]`.
    pub is_strided: bool,
    /// `None` if it is dense and in row order.
    pub layout: Option<Layout>,
    /// The array whose memory it sees as another scalar type. The host passes nothing for an alias.
    pub alias_of: Option<usize>,
    /// As source, a fill that is left to [`Interface::fill`].
    pub fill: Option<String>,
}

impl Declared {
    pub fn new(name: String, ty: Type, parts: Range<usize>, dims: Range<usize>) -> Declared {
        Declared { name, ty, parts, dims }
    }
}

impl Part {
    pub fn new(ty: Type, lengths: Vec<Term>) -> Part {
        Part {
            ty,
            lengths,
            has_leading_axes: false,
            is_optional: false,
            is_absent: false,
            is_strided: false,
            layout: None,
            alias_of: None,
            fill: None,
        }
    }

    /// Whether the caller of an export passes its strides.
    pub fn takes_strides(&self) -> bool {
        self.is_strided && !self.is_absent && self.alias_of.is_none() && !self.lengths.is_empty()
    }

    /// Whether its flat parameter says all of this.
    fn is_plain(&self) -> bool {
        matches!(self.ty.leaf(), Type::Scalar(_))
            && !(self.has_leading_axes && self.lengths.len() > 1)
            && !(self.is_optional || self.is_strided || self.layout.is_some() || self.fill.is_some())
    }
}

impl Interface {
    /// The flat parameters that are aliases of this one.
    pub fn aliases(&self, param: usize) -> Range<usize> {
        let count = self.parts[param + 1..].iter().take_while(|part| part.alias_of == Some(param)).count();
        param + 1..param + 1 + count
    }
}

impl Signature {
    /// Whether the flat signature is all there is to say.
    pub fn is_plain(&self) -> bool {
        self.formulas.interface.is_none()
    }

    pub fn interface(&self) -> Arc<Interface> {
        self.formulas.interface.clone().unwrap_or_else(|| Arc::new(self.plain_interface()))
    }

    /// The flat parameters that this variant leaves out.
    pub fn absent(&self) -> Vec<usize> {
        let parts = self.formulas.interface.iter().flat_map(|interface| interface.parts.iter().enumerate());
        parts.filter(|(_, part)| part.is_absent).map(|(at, _)| at).collect()
    }

    /// One that adds nothing is dropped, and so changes no digest.
    pub fn set_interface(&mut self, interface: Interface) {
        let is_plain =
            interface.parts.iter().all(Part::is_plain) && interface.params.iter().all(|it| it.ty.record().is_none());
        self.formulas.interface = (!is_plain).then(|| Arc::new(interface));
    }

    /// Changes the interface, unless the signature is plain.
    pub fn edit_interface(&mut self, edit: impl FnOnce(&mut Interface)) {
        self.formulas.interface.as_mut().map(Arc::make_mut).map(edit);
    }

    /// The signature as a back end sees it.
    pub fn flat(&self) -> Signature {
        let mut flat = self.clone();
        flat.formulas.interface = None;
        flat
    }

    /// The dimensions of each array: the flat ones, and then those by which the kernel indexes an array with strides.
    pub fn shapes(&self) -> impl Iterator<Item = (usize, &[Term])> {
        let flat = self.params.iter().enumerate().filter_map(|(at, param)| match &param.kind {
            ParamKind::Array { shape, .. } => Some((at, shape.terms())),
            ParamKind::Value { .. } => None,
        });
        let parts = self.formulas.interface.iter().flat_map(|interface| interface.parts.iter().enumerate());
        flat.chain(parts.filter(|(_, part)| part.layout.is_some()).map(|(at, part)| (at, &part.lengths[..])))
    }

    fn plain_interface(&self) -> Interface {
        let mut interface = Interface { own_dims: self.dims.len(), ..Interface::default() };
        for (at, param) in self.params.iter().enumerate() {
            let mut part = Part::new(Type::from(&param.element), Vec::new());
            let mut ty = part.ty.clone();
            if let ParamKind::Array { shape, .. } = &param.kind {
                (part.lengths, part.has_leading_axes) = (shape.terms().to_vec(), matches!(shape, Shape::AnyRank(_)));
                ty = Type::Memory { element: Arc::new(ty), is_writable: param.is_writable() };
            }
            interface.params.push(Declared::new(param.name.clone(), ty, at..at + 1, 0..0));
            interface.parts.push(part);
        }
        interface
    }
}

impl Kernel {
    /// Gives it another key and doc comment, and its variants too.
    pub fn rename(&mut self, key: &str, doc: &str) {
        (self.signature.key, self.signature.doc) = (key.to_owned(), doc.to_owned());
        self.signature.edit_interface(|Interface { variants, fill, .. }| {
            variants.iter_mut().chain(fill).for_each(|other| Arc::make_mut(other).rename(key, doc));
        });
    }
}
