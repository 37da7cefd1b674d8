//! As much of XLA's `ffi/api/c_api.h` as a handler needs. Later versions only append to these structs.
//!
//! Only XLA makes them, so a reference to one is the promise that its pointers are valid.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;

/// The version that this follows.
const VERSION: [c_int; 2] = [0, 3];
const METADATA: c_int = 1;
const STRING: c_int = 4;
const INVALID_ARGUMENT: c_int = 3;

/// How nearly every struct starts.
#[repr(C)]
struct Header {
    size: usize,
    extensions: *mut Extension,
}

#[repr(C)]
struct Extension {
    size: usize,
    kind: c_int,
    next: *mut Extension,
    /// If the kind is [`METADATA`].
    metadata: *mut Metadata,
}

#[repr(C)]
struct Metadata {
    size: usize,
    version: Version,
    traits: u32,
}

#[repr(C)]
struct Version {
    header: Header,
    numbers: [c_int; 2],
}

#[repr(C)]
pub struct Buffer {
    header: Header,
    dtype: c_int,
    pub data: *mut c_void,
    rank: i64,
    dims: *const i64,
}

#[repr(C)]
struct Buffers {
    header: Header,
    count: i64,
    kinds: *const c_int,
    buffers: *const *const Buffer,
}

#[repr(C)]
struct Text {
    bytes: *const u8,
    len: usize,
}

#[repr(C)]
struct Attributes {
    header: Header,
    count: i64,
    kinds: *const c_int,
    names: *const *const Text,
    values: *const *const c_void,
}

#[repr(C)]
pub struct CallFrame {
    header: Header,
    api: *const Api,
    context: *mut c_void,
    stage: c_int,
    operands: Buffers,
    results: Buffers,
    attributes: Attributes,
}

/// The arguments of one of XLA's functions.
#[repr(C)]
struct Request<A, B> {
    header: Header,
    first: A,
    second: B,
}

/// It gives an error, or null.
type Function<A, B> = unsafe extern "C" fn(*mut Request<A, B>) -> *mut c_void;

#[repr(C)]
struct Api {
    header: Header,
    version: Version,
    internal: *const c_void,
    create_error: Function<*const c_char, c_int>,
    before_stream: [usize; 3],
    stream: Function<*mut c_void, u64>,
    before_device: [usize; 12],
    device: Function<*mut c_void, i32>,
}

fn call<A, B>(function: Function<A, B>, first: A, second: B) -> (*mut c_void, B) {
    let size = std::mem::offset_of!(Request<A, B>, second) + size_of::<B>();
    let mut request = Request { header: Header { size, extensions: null_mut() }, first, second };
    // SAFETY: The function is XLA's, and its type says which request it takes.
    (unsafe { function(&mut request) }, request.second)
}

/// # Safety
/// There are so many, unless that is none.
unsafe fn items<'a, T>(first: *const T, count: i64) -> &'a [T] {
    // SAFETY: As above.
    if count > 0 { unsafe { std::slice::from_raw_parts(first, count as usize) } } else { &[] }
}

impl Buffer {
    pub fn bytes(&self) -> Option<u64> {
        let size = match self.dtype {
            1 | 2 | 6 | 19 | 20 => 1,
            3 | 7 | 10 | 16 => 2,
            4 | 8 | 11 => 4,
            5 | 9 | 12 | 15 => 8,
            18 => 16,
            _ => return None,
        };
        // SAFETY: It has a length for each axis.
        Some(unsafe { items(self.dims, self.rank) }.iter().product::<i64>() as u64 * size)
    }
}

impl CallFrame {
    /// XLA first calls a handler only to ask for its version. This answers, and says whether it was asked.
    pub fn answer_query(&self) -> bool {
        let extension = self.header.extensions;
        // SAFETY: Every extension has a kind, and this kind points to metadata that is ours to fill.
        unsafe {
            let is_asked = !extension.is_null() && (*extension).kind == METADATA;
            if is_asked {
                let version =
                    Version { header: Header { size: size_of::<Version>(), extensions: null_mut() }, numbers: VERSION };
                ((*(*extension).metadata).version, (*(*extension).metadata).traits) = (version, 0);
            }
            is_asked
        }
    }

    /// Its one attribute, a string.
    pub fn name(&self) -> Option<&str> {
        let Attributes { count, kinds, values, .. } = self.attributes;
        // SAFETY: Each attribute has a kind and a value, and a string's value is a text.
        unsafe {
            let text = (items(kinds, count) == [STRING]).then(|| &*values.read().cast::<Text>())?;
            str::from_utf8(items(text.bytes, text.len as i64)).ok()
        }
    }

    /// The operands, and then the results.
    pub fn buffers(&self) -> Vec<&Buffer> {
        // SAFETY: Each operand and result is a buffer.
        unsafe {
            [&self.operands, &self.results].iter().flat_map(|it| items(it.buffers, it.count)).map(|it| &**it).collect()
        }
    }

    fn api(&self) -> &Api {
        // SAFETY: It outlives the call.
        unsafe { &*self.api }
    }

    pub fn device_and_stream(&self) -> Option<(u32, u64)> {
        let ((no_device, device), (no_stream, stream)) =
            (call(self.api().device, self.context, 0), call(self.api().stream, self.context, 0));
        (no_device.is_null() && no_stream.is_null()).then_some((device as u32, stream))
    }

    /// What a handler returns to fail.
    pub fn error(&self, message: &CStr) -> *mut c_void {
        call(self.api().create_error, message.as_ptr(), INVALID_ARGUMENT).0
    }
}
