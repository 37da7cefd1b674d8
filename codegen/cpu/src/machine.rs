//! An entry's machine code in this process, from either tier.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicU64;

use crate::abi::{FRAME_ALIGN, Layout};
use crate::vir::Isa;

pub type Function = unsafe extern "C" fn(*const AtomicU64, *mut Line, u64, u64) -> i32;

/// A part of a frame.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Line(pub [u64; FRAME_ALIGN / 8]);

pub struct Machine {
    pub function: Function,
    pub layout: Layout,
    pub isa: Isa,
    pub code_bytes: usize,
    /// Frees the code when it is dropped.
    pub _owner: Box<dyn Send + Sync>,
}

impl Machine {
    /// Runs some units of work, and says whether one faulted.
    ///
    /// # Safety
    /// The words are those of a valid launch for which the entry's guard holds, and which has these units. The frame
    /// is as large as the layout asks.
    pub unsafe fn run(&self, words: &[AtomicU64], frame: &mut [Line], units: std::ops::Range<u64>) -> bool {
        // SAFETY: The code touches the frame, and the arrays in the words within their checked bounds.
        unsafe { (self.function)(words.as_ptr(), frame.as_mut_ptr(), units.start, units.end) != 0 }
    }
}
