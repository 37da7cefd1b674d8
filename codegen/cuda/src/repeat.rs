//! Queues a launch whose entry and grid are known, in as few instructions as can be.
#![allow(unsafe_code)]

use std::ffi::c_void;

use kern_ir::Constant;
use kern_runtime::{Context, Fill, Requeue, Result};

use crate::device::Device;
use crate::driver::{Function, Stream};
use crate::memory;

/// The most arguments that such a launch has.
pub const MOST_ARGUMENTS: usize = 32;

pub struct Known {
    pub device: &'static Device,
    pub function: Function,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub dims: Vec<i64>,
    /// That of its faults, if it can have any.
    pub tag: Option<u64>,
    /// Each one's parameter, bytes and element.
    pub fills: Vec<(usize, u64, Vec<Constant>)>,
}

fn pointer<T>(argument: &T) -> *mut c_void {
    std::ptr::from_ref(argument).cast_mut().cast()
}

impl Requeue for Known {
    unsafe fn launch(&self, words: &[u64], context: &Context) -> Result<()> {
        let (stream, _entered) = (Stream::of(context)?, self.device.context.enter()?);
        self.device.earlier_fault(context, stream)?;
        let faults =
            self.tag.map(|tag| self.device.mailbox(context).map(|mailbox| mailbox.argument(tag))).transpose()?;
        let mut pointers = [std::ptr::null_mut(); MOST_ARGUMENTS];
        let (for_words, rest) = pointers.split_at_mut(words.len());
        for_words.iter_mut().zip(words).for_each(|(to, word)| *to = pointer(word));
        rest.iter_mut().zip(&self.dims).for_each(|(to, dim)| *to = pointer(dim));
        rest[self.dims.len()] = faults.as_ref().map_or(std::ptr::null_mut(), pointer);
        // SAFETY: The caller promises the arrays and the guard, and the driver only reads the arguments.
        unsafe {
            for (param, bytes, element) in &self.fills {
                memory::fill(&Fill { param: *param, address: words[*param], bytes: *bytes, element }, stream)?;
            }
            self.function.launch(self.grid, self.block, self.shared_bytes, stream, &mut pointers)
        }
    }
}
