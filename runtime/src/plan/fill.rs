//! The first contents of `out` arrays.
#![allow(unsafe_code)]

use kern_ir::{ArrayMode, Constant, ParamKind};

use crate::Plan;

/// An `out` array that starts as one element, repeated.
#[derive(Clone, Copy, Debug)]
pub struct Fill<'a> {
    pub param: usize,
    pub address: u64,
    /// More than 0, and a multiple of the element's size.
    pub bytes: u64,
    /// The scalars of one element.
    pub element: &'a [Constant],
}

impl<'a> Plan<'a> {
    /// What a back end writes before the kernel runs.
    pub fn fills(&self) -> impl Iterator<Item = Fill<'a>> {
        self.signature.params.iter().enumerate().filter_map(|(param, declared)| match &declared.kind {
            ParamKind::Array { mode: ArrayMode::Out { fill: Some(element) }, .. } if self.bytes(param) > 0 => {
                Some(Fill { param, address: self.address(param), bytes: self.bytes(param), element })
            }
            _ => None,
        })
    }
}

impl Fill<'_> {
    /// The bytes of one element.
    pub fn pattern(&self) -> Vec<u8> {
        pattern(self.element)
    }

    /// Makes the fill in the host's memory.
    ///
    /// # Safety
    /// The array is on the host, and nothing else uses it.
    pub unsafe fn write_on_host(&self) {
        // SAFETY: The caller promises that these bytes are this launch's to write.
        let array = unsafe { std::slice::from_raw_parts_mut(self.address as *mut u8, self.bytes as usize) };
        let pattern = self.pattern();
        if pattern.iter().all(|&byte| byte == pattern[0]) {
            return array.fill(pattern[0]);
        }
        array[..pattern.len()].copy_from_slice(&pattern);
        let mut done = pattern.len();
        while done < array.len() {
            let more = done.min(array.len() - done);
            array.copy_within(..more, done);
            done += more;
        }
    }
}

pub(crate) fn pattern(element: &[Constant]) -> Vec<u8> {
    let bytes = |scalar: &Constant| scalar.bits.to_le_bytes().into_iter().take(scalar.ty.bytes() as usize);
    element.iter().flat_map(bytes).collect()
}
