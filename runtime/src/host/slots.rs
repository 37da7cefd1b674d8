//! The flat layout of a launch: one 64-bit slot for each scalar and each address.
//!
//! `scale(by: vec2, x: mut f32[n])` has these, of which the starred ones are its arguments:
//!
//! ```text
//! extent 0, 1, 2 | count | by.x*, by.y* | address of x* | bytes of x | n*
//! ```

use std::ops::Range;

use kern_ir::{Element, ParamKind, Scalar, Signature};

/// A place among a launch's [words](crate::Plan::words). It holds a scalar's bits, with zeros above them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(usize);

impl Slot {
    /// The first of three, which are 1 where the launch has no such axis.
    pub const EXTENTS: Slot = Slot(0);
    /// The product of the extents.
    pub const COUNT: Slot = Slot(3);

    pub const fn index(self) -> usize {
        self.0
    }
}

/// What a field holds. The number is that of an axis, a dimension or a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    Extent(usize),
    Count,
    Value(usize),
    Address(usize),
    Bytes(usize),
    Dim(usize),
}

/// Neighbouring slots that make one variable of C.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Field {
    pub role: Role,
    /// The first of its slots.
    pub slot: Slot,
    /// Its own type, or for an address that of the elements there.
    pub element: Element,
    /// Whether it is an address at which the kernel writes.
    pub is_writable: bool,
}

impl Field {
    pub fn is_address(&self) -> bool {
        matches!(self.role, Role::Address(_))
    }

    /// The indices of its slots.
    pub fn slots(&self) -> Range<usize> {
        self.slot.0..self.slot.0 + if self.is_address() { 1 } else { self.element.count() as usize }
    }

    /// The type of each slot.
    pub fn scalar(&self) -> Scalar {
        if self.is_address() { Scalar::U64 } else { self.element.scalar }
    }

    /// The parameter whose value or address it is.
    pub fn param(&self) -> Option<usize> {
        match self.role {
            Role::Value(param) | Role::Address(param) => Some(param),
            Role::Extent(_) | Role::Count | Role::Bytes(_) | Role::Dim(_) => None,
        }
    }

    /// What the signature calls it, or the array that it is about. An unnamed dimension is `_`.
    pub fn name<'a>(&self, signature: &'a Signature) -> &'a str {
        match self.role {
            Role::Value(param) | Role::Address(param) | Role::Bytes(param) => &signature.params[param].name,
            Role::Dim(dim) => &signature.dims[dim],
            Role::Extent(_) => "extent",
            Role::Count => "count",
        }
    }
}

/// Every slot of a signature's launches.
#[derive(Clone, Debug, Default)]
pub struct Slots {
    fields: Vec<Field>,
    /// The first slot of each parameter.
    params: Vec<Slot>,
    dims: Range<usize>,
    /// One for each slot. Copying them is quicker than `calloc`, which glibc serves from no cache.
    zeros: Vec<u64>,
}

impl Slots {
    pub fn new(signature: &Signature) -> Slots {
        let mut slots = Slots::default();
        (0..3).for_each(|axis| slots.add_integer(Role::Extent(axis)));
        slots.add_integer(Role::Count);
        for (index, param) in signature.params.iter().enumerate() {
            slots.params.push(Slot(slots.count()));
            match param.kind {
                ParamKind::Value { .. } => slots.add(Role::Value(index), param.element.clone(), false),
                ParamKind::Array { .. } => {
                    slots.add(Role::Address(index), param.element.clone(), param.is_writable());
                    slots.add_integer(Role::Bytes(index));
                }
            }
        }
        slots.dims = slots.count()..slots.count() + signature.dims.len();
        (0..signature.dims.len()).for_each(|dim| slots.add_integer(Role::Dim(dim)));
        slots
    }

    fn add(&mut self, role: Role, element: Element, is_writable: bool) {
        let field = Field { role, slot: Slot(self.count()), element, is_writable };
        self.zeros.resize(field.slots().end, 0);
        self.fields.push(field);
    }

    fn add_integer(&mut self, role: Role) {
        self.add(role, Element { scalar: Scalar::I64, shape: Vec::new() }, false);
    }

    pub fn count(&self) -> usize {
        self.zeros.len()
    }

    pub(crate) fn zeros(&self) -> Vec<u64> {
        self.zeros.clone()
    }

    /// In the order of their slots.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// What a C launcher takes, and a CUDA kernel: the parameters, and then the dimensions. The rest follows from them.
    pub fn arguments(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| match field.role {
            Role::Value(_) | Role::Address(_) | Role::Dim(_) => true,
            Role::Extent(_) | Role::Count | Role::Bytes(_) => false,
        })
    }

    /// The slot of a value's first scalar, or of an array's address.
    pub fn param(&self, param: usize) -> Slot {
        self.params[param]
    }

    /// The slot of an array's size.
    pub fn bytes(&self, param: usize) -> Slot {
        Slot(self.params[param].0 + 1)
    }

    pub fn dim(&self, dim: usize) -> Slot {
        Slot(self.dims.start + dim)
    }

    pub(crate) fn dims(&self) -> Range<usize> {
        self.dims.clone()
    }
}
