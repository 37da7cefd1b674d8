//! Queues a launch whose entry and grid are known, in as few instructions as can be.
#![allow(unsafe_code)]

use std::ffi::c_void;

use kern_ir::Constant;
use kern_runtime::host::Field;
use kern_runtime::{Context, Fill, Plan, Requeue, Result};

use crate::device::Device;
use crate::driver::{Function, Stream};
use crate::memory;
use crate::tensor_map::Measured;

/// The most arguments that such a launch has.
pub const MOST_ARGUMENTS: usize = 32;
pub const MOST_MAPS: usize = 8;

pub struct Known {
    pub device: &'static Device,
    pub function: Function,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub arguments: Vec<Source>,
    pub tensor_maps: Vec<Measured>,
    /// That of its faults, if it can have any.
    pub tag: Option<u64>,
    /// Each one's parameter, bytes and element.
    pub fills: Vec<(usize, u64, Vec<Constant>)>,
}

/// Where the word of one of the kernel's arguments comes from.
pub enum Source {
    Param(usize),
    Fixed(u64),
}

impl Source {
    pub fn of(field: &Field, plan: &Plan) -> Source {
        field.param().map_or_else(|| Source::Fixed(plan.word(field.slot)), Source::Param)
    }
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
        let mut pointers = [std::ptr::null_mut(); MOST_ARGUMENTS + MOST_MAPS];
        for (to, source) in pointers.iter_mut().zip(&self.arguments) {
            *to = match source {
                Source::Param(param) => pointer(&words[*param]),
                Source::Fixed(word) => pointer(word),
            };
        }
        let maps = self.tensor_maps.iter().map(|measured| measured.encode(words[measured.map.param as usize]));
        let maps = maps.collect::<Result<Vec<_>>>()?;
        pointers[self.arguments.len()..].iter_mut().zip(&maps).for_each(|(to, map)| *to = pointer(map));
        pointers[self.arguments.len() + maps.len()] = faults.as_ref().map_or(std::ptr::null_mut(), pointer);
        // SAFETY: The caller promises the arrays and the guard, and the driver only reads the arguments.
        unsafe {
            for (param, bytes, element) in &self.fills {
                memory::fill(&Fill { param: *param, address: words[*param], bytes: *bytes, element }, stream)?;
            }
            self.function.launch(self.grid, self.block, self.shared_bytes, stream, &mut pointers)
        }
    }
}
