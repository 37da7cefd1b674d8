//! The first contents of `out` arrays.
#![allow(unsafe_code)]

use std::convert::Infallible;

use kern_ir::Constant;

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
        let fills = self.program.fills(self.signature).map(|(array, element)| Fill {
            param: array.param,
            address: self.word(array.address),
            bytes: self.word(array.bytes),
            element,
        });
        fills.filter(|fill| fill.bytes > 0)
    }
}

impl Fill<'_> {
    /// The bytes of one element.
    pub fn pattern(&self) -> Vec<u8> {
        pattern(self.element)
    }

    /// Makes the fill in any memory: one `set` if a word repeats, and else one element and copies that double it.
    ///
    /// `set(to, word, bytes)` repeats a word of at most `widest` bytes, a power of two, at an address that is aligned
    /// to it. `copy(to, from, bytes)` gets ranges that do not overlap. All ranges lie in the array.
    pub fn write_with<E>(
        &self,
        widest: usize,
        mut set: impl FnMut(u64, &[u8], usize) -> Result<(), E>,
        mut copy: impl FnMut(u64, u64, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        let (pattern, bytes) = (self.pattern(), self.bytes as usize);
        let width = widest.min(self.element[0].ty.bytes() as usize);
        let at = |offset: usize| self.address + offset as u64;
        if pattern.chunks(width).all(|word| *word == pattern[..width]) {
            return set(at(0), &pattern[..width], bytes);
        }
        pattern.chunks(width).enumerate().try_for_each(|(i, word)| set(at(i * width), word, width))?;
        let mut done = pattern.len();
        while done < bytes {
            let more = done.min(bytes - done);
            copy(at(done), at(0), more)?;
            done += more;
        }
        Ok(())
    }

    /// Makes the fill in the host's memory.
    ///
    /// # Safety
    /// The array is on the host, and nothing else uses it.
    pub unsafe fn write_on_host(&self) {
        let set = |to: u64, word: &[u8], bytes| {
            // SAFETY: The range lies in the array, which the caller promises.
            unsafe { std::ptr::write_bytes(to as *mut u8, word[0], bytes) };
            Ok::<(), Infallible>(())
        };
        let copy = |to: u64, from: u64, bytes| {
            // SAFETY: So do these two, which do not overlap.
            unsafe { std::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, bytes) };
            Ok(())
        };
        let Ok(()) = self.write_with(1, set, copy);
    }
}

pub(crate) fn pattern(element: &[Constant]) -> Vec<u8> {
    let bytes = |scalar: &Constant| scalar.bits.to_le_bytes().into_iter().take(scalar.ty.bytes() as usize);
    element.iter().flat_map(bytes).collect()
}
