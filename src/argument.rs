//! What Rust can pass to a kernel.

use kern_ir::{Constant, Scalar};
use kern_runtime::Location;

use crate::array::constant;
use crate::{Array, Device, DeviceArray, Element, HostArgument, HostType};

/// One argument of a [launch](crate::Launch::arg): a scalar, or a borrowed slice, vector, [`Array`] or
/// [`DeviceArray`]. A slice also serves for a value array such as `vec3`.
pub struct Arg<'a> {
    pub(crate) scalar: Scalar,
    pub(crate) shape: Vec<u64>,
    pub(crate) data: Data<'a>,
}

pub(crate) enum Data<'a> {
    Value(Constant),
    Read(&'a [u8]),
    Write(&'a mut [u8]),
    Resident { address: u64, location: Location, writable: bool, device: Device },
}

impl Arg<'_> {
    pub(crate) fn describe(&self, name: &str) -> HostArgument {
        HostArgument { name: name.to_owned(), ty: HostType::Exact(self.scalar), shape: self.shape.clone() }
    }

    /// The memory, if it is borrowed on the host.
    pub(crate) fn host_bytes(&self) -> Option<&[u8]> {
        match &self.data {
            Data::Read(bytes) => Some(bytes),
            Data::Write(bytes) => Some(bytes),
            Data::Value(_) | Data::Resident { .. } => None,
        }
    }

    /// The scalars, for a value parameter.
    pub(crate) fn constants(&self) -> Option<Vec<Constant>> {
        if let Data::Value(value) = self.data {
            return Some(vec![value]);
        }
        let scalars = self.host_bytes()?.chunks_exact(self.scalar.bytes() as usize);
        Some(scalars.map(|bytes| constant(self.scalar, bytes)).collect())
    }
}

impl<T: Element> From<T> for Arg<'_> {
    fn from(value: T) -> Self {
        Arg { scalar: T::SCALAR, shape: Vec::new(), data: Data::Value(constant(T::SCALAR, bytemuck::bytes_of(&value))) }
    }
}

impl<'a, T: Element> From<&'a [T]> for Arg<'a> {
    fn from(items: &'a [T]) -> Self {
        Arg { scalar: T::SCALAR, shape: vec![items.len() as u64], data: Data::Read(bytemuck::cast_slice(items)) }
    }
}

impl<'a, T: Element> From<&'a mut [T]> for Arg<'a> {
    #[allow(unsafe_code)]
    fn from(items: &'a mut [T]) -> Self {
        // SAFETY: An element has no padding, and takes any bits but for `bool`, which kernels store as 0 or 1.
        let bytes = unsafe { std::slice::from_raw_parts_mut(items.as_mut_ptr().cast(), size_of_val(items)) };
        Arg { scalar: T::SCALAR, shape: vec![items.len() as u64], data: Data::Write(bytes) }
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
        Arg { scalar: array.scalar(), shape: array.shape().to_vec(), data: Data::Read(array.bytes()) }
    }
}

impl<'a> From<&'a mut Array> for Arg<'a> {
    fn from(array: &'a mut Array) -> Self {
        Arg { scalar: array.scalar(), shape: array.shape().to_vec(), data: Data::Write(array.bytes_mut()) }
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
    let data = Data::Resident { address, location, writable, device: array.device().clone() };
    Arg { scalar: array.scalar(), shape: array.shape().to_vec(), data }
}
