//! Shared memory, given out by first fit as the pass goes down the kernel.

use kern_ir::{Buffer, BufferId, Group, Loc, Scalar, Stmt, Storage};

use super::Spreader;
use super::instruction::PANEL_ALIGNMENT;

/// Small regions are never used again until they add up to this, which spares each a sync before it is written.
const KEPT_BYTES: u32 = 16 << 10;

#[derive(Default)]
pub struct Allocator {
    /// The start and end of each region that is in use, in rising order.
    live: Vec<(u32, u32)>,
    /// Those that have been.
    freed: Vec<(u32, u32)>,
    kept: u32,
    pub end: u32,
    /// The largest region, and what asked for it.
    pub largest: Option<(u32, Loc)>,
}

#[derive(Clone, Copy)]
pub struct Region {
    pub buffer: BufferId,
    pub offset: u32,
}

impl Allocator {
    /// It also says whether threads may still be using some of it for something else.
    pub fn allocate(&mut self, bytes: u32, alignment: u32, loc: Loc) -> (u32, bool) {
        let (mut start, mut at) = (0, 0);
        while at < self.live.len() && start + bytes > self.live[at].0 {
            (start, at) = (self.live[at].1.next_multiple_of(alignment), at + 1);
        }
        self.live.insert(at, (start, start + bytes));
        (self.end, self.largest) = (self.end.max(start + bytes), self.largest.max(Some((bytes, loc))));
        (start, self.freed.iter().any(|(first, end)| *first < start + bytes && start < *end))
    }

    /// Makes sure that some bytes after a region exist, whatever they hold.
    pub fn cover(&mut self, offset: u32, bytes: u32) {
        self.end =
            self.live.iter().filter(|(start, _)| *start == offset).fold(self.end, |end, it| end.max(it.1 + bytes));
    }

    fn keeps(&self, bytes: u32) -> bool {
        self.kept + bytes <= KEPT_BYTES && bytes <= KEPT_BYTES / 4
    }

    pub fn free(&mut self, offset: u32) {
        let Some(at) = self.live.iter().position(|(start, _)| *start == offset) else { return };
        let bytes = self.live[at].1 - offset;
        if self.keeps(bytes) {
            self.kept += bytes;
        } else {
            self.freed.push(self.live.remove(at));
        }
    }
}

impl Spreader<'_> {
    pub(super) fn shared_buffer(&mut self, scalar: Scalar, offset: u32, len: u32) -> BufferId {
        let storage = Storage::Shared { offset, shape: vec![len], scratch: true };
        self.b.kernel.buffers.push(Buffer { name: String::new(), scalar, storage });
        BufferId(self.b.kernel.buffers.len() as u32 - 1)
    }

    /// It also says whether something earlier in the text has used that memory.
    fn region(&mut self, scalar: Scalar, len: u32, alignment: u32) -> (Region, bool) {
        let (offset, was_used) = self.shared.allocate((len * scalar.bytes()).next_multiple_of(16), alignment, self.loc);
        (Region { buffer: self.shared_buffer(scalar, offset, len), offset }, was_used)
    }

    /// Memory that is ready to be written.
    pub(super) fn scratch(&mut self, scalar: Scalar, len: u32) -> Region {
        self.mailbox(scalar, len, false)
    }

    /// The same. If the block `syncs_again` between reading it and the next turn's writing, a loop needs no more.
    pub(super) fn mailbox(&mut self, scalar: Scalar, len: u32, syncs_again: bool) -> Region {
        let is_safe = syncs_again && self.shared.keeps((len * scalar.bytes()).next_multiple_of(16));
        let (region, was_used) = self.region(scalar, len, 16);
        if was_used || self.loop_depth > 0 && !is_safe {
            self.sync_scratch();
        }
        region
    }

    /// It also says whether the block must sync before it writes there.
    pub(super) fn panels(&mut self, scalar: Scalar, len: u32) -> (Region, bool) {
        let (region, was_used) = self.region(scalar, len, PANEL_ALIGNMENT);
        (region, was_used || self.loop_depth > 0)
    }

    pub(super) fn sync_scratch(&mut self) {
        self.b.push(Stmt::Sync { group: Group::Block, scratch_only: true, loc: self.loc });
    }
}
