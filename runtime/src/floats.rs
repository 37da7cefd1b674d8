//! IEEE 754's default arithmetic on this thread, whatever the host program has set.
//!
//! A library that was built with `-ffast-math`, or PyTorch's `set_flush_denormal`, makes a thread flush subnormals to
//! zero, and the threads that it starts inherit that.
#![allow(unsafe_code)]

use std::hint::black_box;
use std::marker::PhantomData;

/// Gives the thread its own mode back when dropped.
pub struct PlainFloats {
    before: u64,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl PlainFloats {
    pub fn enter() -> PlainFloats {
        PlainFloats { before: exchange(PLAIN), _stays_on_its_thread: PhantomData }
    }

    /// Runs `work` in that mode. The compiler knows of no modes, and would move plain arithmetic across a change of one.
    pub fn around<T>(work: impl FnOnce() -> T) -> T {
        let _plain = PlainFloats::enter();
        black_box(black_box(work)())
    }
}

impl Drop for PlainFloats {
    fn drop(&mut self) {
        exchange(self.before);
    }
}

/// Round to nearest, keep subnormals, and trap nothing. `launcher.h` has the same for exports.
const PLAIN: u64 = if cfg!(target_arch = "x86_64") { 0x1f80 } else { 0 };

#[cfg(target_arch = "x86_64")]
fn exchange(mode: u64) -> u64 {
    let (mut before, mode) = (0u32, mode as u32);
    // SAFETY: It writes one word of ours, and sets the mode that Rust assumes or the one that it found.
    unsafe { std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut before, in(reg) &mode, options(nostack)) };
    before.into()
}

#[cfg(target_arch = "aarch64")]
fn exchange(mode: u64) -> u64 {
    let before;
    // SAFETY: It sets the mode that Rust assumes or the one that it found.
    unsafe { std::arch::asm!("mrs {}, fpcr", "msr fpcr, {}", out(reg) before, in(reg) mode, options(nostack)) };
    before
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn exchange(mode: u64) -> u64 {
    mode
}
