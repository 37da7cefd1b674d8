//! What Rust can pass to a kernel.

use std::marker::PhantomData;

use bytemuck::Pod;
use kern_ir::interface::Type;
use kern_ir::{Constant, Float8, Scalar};
use kern_runtime::Location;

use crate::array::{constant, len_of};
use crate::{Array, Device, DeviceArray, Element, HostArgument, HostType, Offer, View};

/// One argument of a [launch](crate::Launch::arg): a scalar, or a borrowed slice, vector, [`Array`] or
/// [`DeviceArray`]. A slice also serves for a value array such as `vec3`.
pub struct Arg<'a> {
    pub(crate) scalar: Scalar,
    /// The 8-bit float or the struct whose bits its scalars are, if that is known.
    pub(crate) holds: Option<Type>,
    /// The size of one item, if it is a struct of Rust's.
    pub(crate) struct_bytes: Option<u64>,
    pub(crate) shape: Vec<u64>,
    /// The part of it that is passed, if not all is. It then has that shape.
    pub(crate) view: Option<View>,
    pub(crate) data: Data,
    borrow: PhantomData<&'a mut [u8]>,
}

#[derive(Clone)]
pub(crate) enum Data {
    Value(Constant),
    Memory(Memory),
}

/// Borrowed memory. It is an address, since several views may write it.
#[derive(Clone)]
pub(crate) struct Memory {
    pub address: u64,
    pub bytes: u64,
    pub writable: bool,
    /// Where it is, if it is a [`DeviceArray`]'s.
    pub home: Option<(Location, Device)>,
}

impl<'a> Arg<'a> {
    /// Borrows structs for an array of structs. `T` is `#[repr(C)]`, with the same fields and its padding spelt out.
    /// Only its size is checked.
    pub fn structs<T: Pod>(items: &'a [T]) -> Arg<'a> {
        Arg::from(bytemuck::cast_slice::<T, u8>(items)).in_structs::<T>(items.len())
    }

    /// The same, for writing.
    pub fn structs_mut<T: Pod>(items: &'a mut [T]) -> Arg<'a> {
        let len = items.len();
        Arg::from(bytemuck::cast_slice_mut::<T, u8>(items)).in_structs::<T>(len)
    }

    /// Takes `u8`s as the bits of 8-bit floats. Only a kernel that is generic over them needs to be told.
    pub fn float8(self, format: Float8) -> Arg<'a> {
        Arg { holds: Some(Type::Float8(format)), ..self }
    }

    fn in_structs<T>(self, len: usize) -> Arg<'a> {
        Arg { struct_bytes: Some(size_of::<T>() as u64), shape: vec![len as u64], ..self }
    }

    fn new(scalar: Scalar, shape: &[u64], data: Data) -> Arg<'a> {
        let shape = shape.to_vec();
        Arg { scalar, holds: None, struct_bytes: None, shape, view: None, data, borrow: PhantomData }
    }

    fn at(scalar: Scalar, shape: &[u64], address: u64, writable: bool, home: Option<(Location, Device)>) -> Arg<'a> {
        let bytes = len_of(shape).unwrap_or(0) * u64::from(scalar.bytes());
        Arg::new(scalar, shape, Data::Memory(Memory { address, bytes, writable, home }))
    }

    /// A part of it. The launch sees to it that those which are written share nothing.
    pub(crate) fn part(&self, view: &View) -> Arg<'a> {
        let (holds, data) = (self.holds.clone(), self.data.clone());
        Arg { holds, shape: view.shape.clone(), view: Some(view.clone()), data, ..*self }
    }

    pub(crate) fn item_bytes(&self) -> u64 {
        self.struct_bytes.unwrap_or(self.scalar.bytes().into())
    }

    /// What it tells of the instance that it wants.
    pub(crate) fn offers(&self, name: &str) -> Vec<Offer> {
        let offer = |name: String, ty: &Type, shape| {
            Offer::new(HostArgument { name, ty: HostType::Exact(ty.widest()), shape }, ty.float8())
        };
        match &self.holds {
            _ if self.struct_bytes.is_some() => Vec::new(),
            Some(record @ Type::Struct(_)) => (record.columns().iter())
                .map(|column| {
                    let outer = self.shape.iter().rev().skip(1).rev().copied();
                    let shape = outer.chain(column.ty.shape().into_iter().map(u64::from)).collect();
                    offer(format!("{name}{}", column.path), &column.ty, shape)
                })
                .collect(),
            holds => {
                vec![offer(name.to_owned(), holds.as_ref().unwrap_or(&Type::Scalar(self.scalar)), self.shape.clone())]
            }
        }
    }
}

impl<T: Element> From<T> for Arg<'_> {
    fn from(value: T) -> Self {
        Arg::new(T::SCALAR, &[], Data::Value(constant(T::SCALAR, bytemuck::bytes_of(&value))))
    }
}

impl<'a, T: Element> From<&'a [T]> for Arg<'a> {
    fn from(items: &'a [T]) -> Self {
        Arg::at(T::SCALAR, &[items.len() as u64], items.as_ptr() as u64, false, None)
    }
}

/// An element takes any bits but for `bool`, which kernels store as 0 or 1.
impl<'a, T: Element> From<&'a mut [T]> for Arg<'a> {
    fn from(items: &'a mut [T]) -> Self {
        Arg::at(T::SCALAR, &[items.len() as u64], items.as_mut_ptr() as u64, true, None)
    }
}

impl<'a, T: Element, const N: usize> From<&'a [T; N]> for Arg<'a> {
    fn from(items: &'a [T; N]) -> Self {
        items.as_slice().into()
    }
}

impl<'a, T: Element, const N: usize> From<&'a mut [T; N]> for Arg<'a> {
    fn from(items: &'a mut [T; N]) -> Self {
        items.as_mut_slice().into()
    }
}

impl<'a, T: Element> From<&'a Vec<T>> for Arg<'a> {
    fn from(items: &'a Vec<T>) -> Self {
        items.as_slice().into()
    }
}

impl<'a, T: Element> From<&'a mut Vec<T>> for Arg<'a> {
    fn from(items: &'a mut Vec<T>) -> Self {
        items.as_mut_slice().into()
    }
}

impl<'a> From<&'a Array> for Arg<'a> {
    fn from(array: &'a Array) -> Self {
        let address = array.bytes().as_ptr() as u64;
        Arg { holds: array.holds.clone(), ..Arg::at(array.scalar(), array.shape(), address, false, None) }
    }
}

impl<'a> From<&'a mut Array> for Arg<'a> {
    fn from(array: &'a mut Array) -> Self {
        let address = array.bytes_mut().as_mut_ptr() as u64;
        Arg { holds: array.holds.clone(), ..Arg::at(array.scalar(), array.shape(), address, true, None) }
    }
}

impl<'a> From<&'a DeviceArray> for Arg<'a> {
    fn from(array: &'a DeviceArray) -> Self {
        resident(array, array.place(), false)
    }
}

impl<'a> From<&'a mut DeviceArray> for Arg<'a> {
    fn from(array: &'a mut DeviceArray) -> Self {
        let place = array.place_mut();
        resident(array, place, true)
    }
}

fn resident<'a>(array: &DeviceArray, (address, location): (u64, Location), writable: bool) -> Arg<'a> {
    let home = Some((location, array.device().clone()));
    Arg { holds: array.holds.clone(), ..Arg::at(array.scalar(), array.shape(), address, writable, home) }
}
