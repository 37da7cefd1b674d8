//! Arrays that own their memory, on the host.

mod typed;

use std::fmt;

use bytemuck::{CheckedBitPattern, NoUninit};
use half::{bf16, f16};
use kern_ir::interface::Type;
use kern_ir::{Constant, Scalar};
use kern_runtime::shape_text;

use crate::{Error, Result};

/// A Rust type that is one of Kern's scalars.
pub trait Element: NoUninit + CheckedBitPattern + sealed::Sealed {
    const SCALAR: Scalar;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($rust:ty => $scalar:ident),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const SCALAR: Scalar = Scalar::$scalar;
        }
    )*};
}

elements!(bool => Bool, i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64);
elements!(f16 => F16, bf16 => BF16, f32 => F32, f64 => F64);

/// A row-major array of any scalar type and rank.
///
/// ```
/// let matrix = kern::Array::new(&[1, 2, 3, 4, 5, 6], &[2, 3])?;
/// assert_eq!((matrix.scalar(), matrix.shape()), (kern::Scalar::I32, &[2, 3][..]));
/// assert_eq!(matrix.as_slice::<i32>()?[4], 5);
/// # Ok::<(), kern::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Array {
    scalar: Scalar,
    /// The 8-bit float or the struct whose bits its scalars are, if they are not just themselves.
    pub(crate) holds: Option<Type>,
    shape: Vec<u64>,
    len: usize,
    /// Wide words align the start for the widest access that a kernel makes.
    words: Vec<u128>,
}

impl Array {
    pub fn new<T: Element>(items: &[T], shape: &[u64]) -> Result<Array> {
        check_len(items.len(), shape)?;
        let mut array = Array::zeros(T::SCALAR, shape)?;
        array.bytes_mut().copy_from_slice(bytemuck::cast_slice(items));
        Ok(array)
    }

    /// Fails, and does not abort, when there is not enough memory.
    pub fn zeros(scalar: Scalar, shape: &[u64]) -> Result<Array> {
        let bytes = size_of_array(scalar, shape)?;
        let words = zeroed(bytes.div_ceil(16)).ok_or_else(|| {
            let (shape, size) = (shape_text(shape), bytes as f64 / f64::from(1 << 30));
            Error::usage(format!(
                "there is not enough memory for `{scalar}` of shape {shape}, which takes {size:.1} GiB"
            ))
        })?;
        Ok(Array { scalar, holds: None, shape: shape.to_vec(), len: bytes / scalar.bytes() as usize, words })
    }

    /// An array whose scalars, counted row-major, are given by `item`.
    pub(crate) fn generate(
        scalar: Scalar,
        shape: &[u64],
        mut item: impl FnMut(usize) -> Result<Constant>,
    ) -> Result<Array> {
        fn fill<const N: usize>(bytes: &mut [u8], item: &mut impl FnMut(usize) -> Result<Constant>) -> Result<()> {
            for (index, bytes) in bytes.as_chunks_mut::<N>().0.iter_mut().enumerate() {
                bytes.copy_from_slice(&item(index)?.bits.to_le_bytes()[..N]);
            }
            Ok(())
        }
        let mut array = Array::zeros(scalar, shape)?;
        match scalar.bytes() {
            1 => fill::<1>(array.bytes_mut(), &mut item),
            2 => fill::<2>(array.bytes_mut(), &mut item),
            4 => fill::<4>(array.bytes_mut(), &mut item),
            _ => fill::<8>(array.bytes_mut(), &mut item),
        }?;
        Ok(array)
    }

    pub fn scalar(&self) -> Scalar {
        self.scalar
    }

    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// How many scalars it has.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.len * self.scalar.bytes() as usize]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.len * self.scalar.bytes() as usize]
    }

    /// The scalars, if `T` is their type.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        if T::SCALAR != self.scalar {
            return Err(Error::usage(format!("the array holds `{}`, not `{}`", self.scalar, T::SCALAR)));
        }
        bytemuck::checked::try_cast_slice(self.bytes()).map_err(|_| Error::usage("a `bool` is neither 0 nor 1"))
    }

    /// One scalar, counted row-major.
    ///
    /// # Panics
    /// If `index` is not below [`Array::len`].
    pub fn get(&self, index: usize) -> Constant {
        let size = self.scalar.bytes() as usize;
        constant(self.scalar, &self.bytes()[index * size..][..size])
    }

    pub fn scalars(&self) -> impl ExactSizeIterator<Item = Constant> {
        self.bytes().chunks_exact(self.scalar.bytes() as usize).map(|bytes| constant(self.scalar, bytes))
    }

    /// The same scalars in another shape.
    pub fn reshape(mut self, shape: &[u64]) -> Result<Array> {
        check_len(self.len, shape)?;
        if self.record().is_some() && shape.last() != self.shape.last() {
            return Err(Error::usage("the last axis of an array of structs is each one's bytes, and cannot change"));
        }
        self.shape = shape.to_vec();
        Ok(self)
    }

    /// Converts each scalar as Kern's `as` does. All but zero is `true`.
    pub fn cast(&self, to: Scalar) -> Result<Array> {
        let convert = |from: Constant| if to == Scalar::Bool { (from.as_float() != 0.0).into() } else { from.cast(to) };
        Array::generate(to, &self.shape, |index| Ok(convert(self.number(index))))
    }

    /// A copy, or an error where `clone` would abort.
    pub(crate) fn try_clone(&self) -> Result<Array> {
        let mut copy = Array::zeros(self.scalar, &self.shape)?;
        copy.words.copy_from_slice(&self.words);
        Ok(Array { holds: self.holds.clone(), ..copy })
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{} {self}", self.type_name(), shape_text(&self.shape))
    }
}

/// Zeros whose pages the system supplies only once they are touched. No safe call does this and can fail.
#[allow(unsafe_code)]
fn zeroed(len: usize) -> Option<Vec<u128>> {
    let layout = std::alloc::Layout::array::<u128>(len).ok()?;
    if len == 0 {
        return Some(Vec::new());
    }
    // SAFETY: The layout is not empty.
    let start = unsafe { std::alloc::alloc_zeroed(layout) };
    // SAFETY: The global allocator gave exactly `len` words, and zero is a valid one.
    (!start.is_null()).then(|| unsafe { Vec::from_raw_parts(start.cast(), len, len) })
}

/// The scalar in these bytes.
pub(crate) fn constant(scalar: Scalar, bytes: &[u8]) -> Constant {
    Constant::from_bits(scalar, bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
}

/// How many scalars a shape has, unless the product of its non-zero dimensions overflows.
pub(crate) fn len_of(shape: &[u64]) -> Option<u64> {
    let product = shape.iter().try_fold(1u64, |product, &len| product.checked_mul(len.max(1)))?;
    Some(if shape.contains(&0) { 0 } else { product })
}

pub(crate) fn size_of_array(scalar: Scalar, shape: &[u64]) -> Result<usize> {
    let bytes = len_of(shape).and_then(|len| isize::try_from(len.checked_mul(scalar.bytes().into())?).ok());
    let too_large = || Error::usage(format!("the shape {} is past the limit of 2^63 bytes", shape_text(shape)));
    bytes.map(|bytes| bytes as usize).ok_or_else(too_large)
}

pub(crate) fn check_len(len: usize, shape: &[u64]) -> Result<()> {
    match len_of(shape) == Some(len as u64) {
        true => Ok(()),
        false => Err(Error::usage(format!("{len} elements do not make the shape {}", shape_text(shape)))),
    }
}
