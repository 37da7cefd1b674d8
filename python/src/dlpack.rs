//! DLPack 1: how one library shows its array to another. The structs mirror `dlpack.h`.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use kern::runtime::Location;
use kern::{Float8, Scalar};
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use pyo3::{ffi, intern};

use crate::Few;
use crate::elements::Holds;

const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_HOST: i32 = 3;
const CUDA_MANAGED: i32 = 13;
const COMPLEX: u8 = 5;
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;

#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
struct Managed {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Managed)>,
    flags: u64,
    tensor: Tensor,
}

/// The C functions that an array type may offer in place of `__dlpack__`, which takes microseconds.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Exchange {
    version: [u32; 2],
    _older: usize,
    _allocate: usize,
    _export: usize,
    _import: usize,
    borrow: Option<unsafe extern "C" fn(*mut ffi::PyObject, *mut Tensor) -> c_int>,
    current_stream: Option<unsafe extern "C" fn(i32, i32, *mut *mut c_void) -> c_int>,
}

/// An array of some framework's, for as long as this lives.
pub struct View {
    pub address: u64,
    pub scalar: Scalar,
    pub holds: Holds,
    pub shape: Few<u64>,
    /// In bytes. There are none if it is in row order.
    pub strides: Vec<i64>,
    /// Why its memory does not hold its values as they are.
    pub foreign: Option<String>,
    pub writable: bool,
    pub location: Location,
    /// The array, or the capsule that keeps it alive.
    pub _owner: Py<PyAny>,
}

fn unusable<T>(problem: String) -> PyResult<T> {
    Err(PyBufferError::new_err(problem))
}

/// PyTorch's C functions leave a lazy conjugation out.
fn is_conjugated(tensor: &Bound<PyAny>) -> bool {
    tensor.call_method0(intern!(tensor.py(), "is_conj")).and_then(|flag| flag.is_truthy()).unwrap_or(true)
}

impl Exchange {
    pub fn of(array_type: &Bound<PyAny>) -> Option<Exchange> {
        let capsule = array_type.getattr(intern!(array_type.py(), "__dlpack_c_exchange_api__")).ok()?;
        let table = capsule.cast::<PyCapsule>().ok()?.pointer_checked(Some(c"dlpack_exchange_api")).ok()?;
        // SAFETY: A capsule of this name holds a table that starts with its version, and is laid out so in version 1.
        let exchange = unsafe { (table.cast::<u32>().read() == 1).then(|| table.cast::<Exchange>().read())? };
        (exchange.borrow.is_some() && exchange.current_stream.is_some()).then_some(exchange)
    }

    /// `array` has the type that this table came from.
    pub fn view(&self, array: &Bound<PyAny>) -> PyResult<View> {
        let mut tensor = MaybeUninit::uninit();
        // SAFETY: The GIL is held. On success the tensor is filled in, and its memory is the array's.
        unsafe {
            match self.borrow.map(|borrow| borrow(array.as_ptr(), tensor.as_mut_ptr())) {
                Some(0) if tensor.assume_init_ref().code == COMPLEX && is_conjugated(array) => {
                    unusable("it is conjugated lazily".to_owned())
                }
                Some(0) => View::of(tensor.assume_init_ref(), true, array.clone().unbind()),
                _ => Err(PyErr::fetch(array.py())),
            }
        }
    }

    /// Gives the address and the number of the GPU that an array is on, and tells `describe` all else about it.
    #[inline(always)]
    pub fn glance(&self, array: &Bound<PyAny>, mut describe: impl FnMut(u64) -> Option<()>) -> Option<(u64, u32)> {
        let mut tensor = MaybeUninit::uninit();
        // SAFETY: As in `view`. The shape and the strides are null, or have an item for each axis.
        unsafe {
            if self.borrow?(array.as_ptr(), tensor.as_mut_ptr()) != 0 {
                ffi::PyErr_Clear();
                return None;
            }
            let Tensor { data, device_type: CUDA, device_id, rank, code, bits, lanes: 1, shape, strides, byte_offset } =
                *tensor.assume_init_ref()
            else {
                return None;
            };
            if code == COMPLEX && is_conjugated(array) {
                return None;
            }
            describe(
                (rank as u64) << 48 | u64::from(code) << 40 | u64::from(bits) << 32 | u64::from(device_id as u32),
            )?;
            for axis in 0..rank as usize {
                let item = |items: *const i64| if items.is_null() { 0 } else { *items.add(axis) as u64 };
                describe(item(shape))?;
                describe(item(strides))?;
            }
            Some(((data as u64).wrapping_add(byte_offset), device_id as u32))
        }
    }

    pub fn current_stream(&self, py: Python, device: u32) -> PyResult<u64> {
        let mut stream = ptr::null_mut();
        // SAFETY: The GIL is held, and the function writes one pointer.
        match self.current_stream.map(|current| unsafe { current(CUDA, device as i32, &mut stream) }) {
            Some(0) => Ok(stream as u64),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

impl View {
    /// Whether a dense kernel can use it where it is. A file that is mapped into memory may leave it misaligned.
    pub fn is_dense(&self) -> bool {
        let is_aligned = self.address.is_multiple_of(self.scalar.bytes().into()) || self.shape.contains(&0);
        self.strides.is_empty() && self.foreign.is_none() && is_aligned
    }

    /// Sees each element as `count` scalars along one more axis.
    pub fn split_elements(mut self, count: u64) -> View {
        self.shape.push(count);
        if !self.strides.is_empty() {
            self.strides.push(self.scalar.bytes().into());
        }
        self
    }

    /// The capsule is not consumed, so its own destructor ends the loan.
    pub fn of_capsule(capsule: &Bound<PyAny>) -> PyResult<View> {
        let capsule = capsule.cast::<PyCapsule>()?;
        let owner = capsule.clone().into_any().unbind();
        // SAFETY: The names promise these structs, which live as long as the capsule. The older starts with a tensor.
        unsafe {
            if capsule.is_valid_checked(Some(c"dltensor")) {
                return View::of(capsule.pointer_checked(Some(c"dltensor"))?.cast().as_ref(), true, owner);
            }
            View::of_managed(capsule.pointer_checked(Some(c"dltensor_versioned"))?.cast(), owner)
        }
    }

    /// # Safety
    /// `owner` keeps the tensor alive.
    unsafe fn of_managed(managed: NonNull<Managed>, owner: Py<PyAny>) -> PyResult<View> {
        // SAFETY: The caller's promise.
        let managed = unsafe { managed.as_ref() };
        if managed.version[0] != 1 {
            return unusable(format!("it speaks DLPack {}, and Kern speaks 1", managed.version[0]));
        }
        // SAFETY: The caller's promise.
        unsafe { View::of(&managed.tensor, managed.flags & (READ_ONLY | IS_COPIED) == 0, owner) }
    }

    /// # Safety
    /// The tensor is valid, and `owner` keeps it so.
    unsafe fn of(tensor: &Tensor, writable: bool, owner: Py<PyAny>) -> PyResult<View> {
        use Scalar::*;
        let location = match tensor.device_type {
            CPU | CUDA_HOST => Location::Host,
            CUDA | CUDA_MANAGED => Location::Device(tensor.device_id as u32),
            other => return unusable(format!("it is on neither the CPU nor a CUDA device (DLPack's type {other})")),
        };
        let (kind, holds): (&[Scalar], _) = match tensor.code {
            0 => (&[I8, I16, I32, I64], Holds::Scalars),
            1 => (&[U8, U16, U32, U64], Holds::Scalars),
            2 => (&[F16, F32, F64], Holds::Scalars),
            4 => (&[BF16], Holds::Scalars),
            COMPLEX => (&[F32, F64], Holds::Complex),
            6 => (&[Bool], Holds::Scalars),
            10 => (&[U8], Holds::Float8(Float8::E4M3)),
            12 => (&[U8], Holds::Float8(Float8::E5M2)),
            _ => (&[], Holds::Scalars),
        };
        let count = if tensor.code == COMPLEX { 2 } else { 1 };
        let is_own = |scalar: &&Scalar| scalar.bits() * count == u32::from(tensor.bits) && tensor.lanes == 1;
        let Some(&scalar) = kind.iter().find(is_own) else {
            return unusable(format!("Kern has no type for its {}-bit elements", tensor.bits));
        };
        let rank = usize::try_from(tensor.rank).unwrap_or(0);
        // SAFETY: Each is null, or has an item for each axis.
        let axes = |items: *const i64| (!items.is_null()).then(|| unsafe { std::slice::from_raw_parts(items, rank) });
        let shape = axes(tensor.shape).unwrap_or_default();
        let size = i64::from(scalar.bytes() * count);
        let in_bytes = |strides: &[i64]| strides.iter().map(|step| step.saturating_mul(size)).collect();
        let view = View {
            address: (tensor.data as u64).wrapping_add(tensor.byte_offset),
            scalar,
            holds,
            shape: shape.iter().map(|&len| len as u64).collect(),
            strides: axes(tensor.strides).filter(|it| !is_row_major(shape, it)).map(in_bytes).unwrap_or_default(),
            foreign: None,
            writable,
            location,
            _owner: owner,
        };
        Ok(if count > 1 { view.split_elements(count.into()) } else { view })
    }
}

fn is_row_major(shape: &[i64], strides: &[i64]) -> bool {
    let step = |expected: i64, (&len, &stride): (&i64, &i64)| {
        (len == 1 || stride == expected).then(|| expected.wrapping_mul(len))
    };
    shape.contains(&0) || shape.iter().zip(strides).rev().try_fold(1, step).is_some()
}
