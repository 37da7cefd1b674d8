//! What machine code and its launcher agree on. `launcher.h` says the same in C.
//!
//! An entry is `fn(words: *const u64, frame: *mut u64, first: i64, end: i64) -> i32`. It runs the units of work
//! `first..end`: blocks, or gangs of a flat kernel, whose every row starts a new gang. It returns 1 after a fault.
//! Each worker has its own words, and its own frame, which starts with the record of a fault or a `print`.

use kern_runtime::host::Slot;

/// The word that is not 0 once the launch should end early.
pub const STOP: usize = 0;
/// The address of `fn(context, site: u64, arguments: *const u64)`, and that context.
pub const PRINT: usize = 1;
pub const PRINT_CONTEXT: usize = 2;
/// The word that is not 0 if no other worker touches the arrays of this one's atomics.
pub const ALONE: usize = 3;
/// The address of a byte that is not 0 once the caller has cancelled the launch.
pub const CANCEL: usize = 4;
/// The host program's slots follow these.
pub const OWN_WORDS: usize = 5;
/// Three words.
pub const EXTENTS: usize = word(Slot::EXTENTS);

pub const fn word(slot: Slot) -> usize {
    OWN_WORDS + slot.index()
}

/// The words of a record: the site, the coordinates of the thread, and the arguments of the message.
pub const RECORD_SITE: usize = 0;
pub const RECORD_THREAD: usize = 1;
pub const RECORD_ARGUMENTS: usize = 7;

/// What a frame's address is a multiple of.
pub const FRAME_ALIGN: usize = 64;

/// What a launcher must know of an entry.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub frame_bytes: usize,
    /// What its code spills to the thread's stack.
    pub stack_bytes: usize,
    /// How many threads run together.
    pub width: usize,
    /// How many of a flat kernel's last extents make a row; none for blocks.
    pub row_extents: usize,
    /// Whether it has a loop that looks at [`STOP`] and [`CANCEL`], since nothing bounds it.
    pub polls: bool,
    /// Roughly the instructions in one unit of work, if it does not poll.
    pub cost: u64,
}
