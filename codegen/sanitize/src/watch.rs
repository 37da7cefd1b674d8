//! The race detector: each access is compared with the earlier ones to its cell that it conflicts with.

mod clock;
mod order;
mod records;

use kern_ir::AtomicOp;
use rustc_hash::FxHashMap;

use clock::Clock;
pub use order::{History, Moment, Order, level};
pub use records::{MOST_TOUCHES, Record};
use records::{Records, Standing};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Global,
    Shared,
    /// The library's part of shared memory.
    Scratch,
}

/// The thread that makes an access, and the instruction.
pub struct Actor<'a> {
    pub order: &'a mut Order,
    pub history: &'a History,
    pub rank: u32,
    pub touch: u32,
}

impl Actor<'_> {
    pub fn record(&self) -> Record {
        Record::new(self.order.moment(self.rank), self.touch)
    }

    #[inline(always)]
    fn follows(&self, old: Record, space: Space) -> bool {
        self.order.precedes(old.moment(), self.rank, space == Space::Scratch)
    }

    /// Whether `old` is ordered before every thread that can reach its cell.
    fn is_settled(&self, old: Record, space: Space) -> bool {
        space != Space::Global && self.order.is_behind_barrier(old.moment(), space == Space::Scratch)
    }

    #[inline(always)]
    fn join(&self, set: &mut Records, cell: usize, new: Record, space: Space) {
        set.insert(cell, new, |old| match () {
            _ if self.follows(old, space) => Standing::Superseded,
            _ if space == Space::Global && self.history.is_stranded(old.moment()) => Standing::Stranded,
            _ => Standing::Concurrent,
        });
    }

    /// Fails with a member of the set that does not happen before this access, unless both write the same bits.
    #[inline(always)]
    fn check(&self, set: &mut Records, cell: usize, space: Space, same_bits: bool) -> Result<Option<Record>, Record> {
        match set.get(cell) {
            [] => Ok(None),
            [only] if self.follows(*only, space) => Ok(Some(*only)),
            _ => self.check_all(set, cell, space, same_bits),
        }
    }

    fn check_all(
        &self,
        set: &mut Records,
        cell: usize,
        space: Space,
        same_bits: bool,
    ) -> Result<Option<Record>, Record> {
        let members = set.get(cell);
        let races = |old: &&Record| !self.follows(**old, space) && (!same_bits || old.is_exclusive());
        if let Some(old) = members.iter().find(races) {
            return Err(*old);
        }
        let newest = members.last().copied();
        if members.len() > 1 && members.iter().all(|old| self.is_settled(*old, space)) {
            set.replace(cell, newest);
        }
        Ok(newest)
    }
}

/// The past of one array. Each method fails with the earlier access that the new one races with.
pub struct Shadow {
    space: Space,
    /// Plain reads, and plain writes that were overwritten with other bits: both race with any write.
    reads: Records,
    /// Plain writes, all of the same bits.
    writes: Records,
    atomic_reads: Records,
    atomic_writes: Records,
    /// What a thread acquires by reading each cell.
    published: FxHashMap<usize, Clock>,
}

impl Shadow {
    pub fn new(space: Space) -> Shadow {
        let [reads, writes, atomic_reads, atomic_writes] = Default::default();
        Shadow { space, reads, writes, atomic_reads, atomic_writes, published: FxHashMap::default() }
    }

    pub fn clear(&mut self) {
        for records in [&mut self.reads, &mut self.writes, &mut self.atomic_reads, &mut self.atomic_writes] {
            records.clear();
        }
        self.published.clear();
    }

    pub fn is_written(&self, cell: usize) -> bool {
        !self.writes.get(cell).is_empty() || !self.atomic_writes.get(cell).is_empty()
    }

    /// Gives a write that the read follows, if the cell has had one.
    #[inline(always)]
    pub fn read(&mut self, cell: usize, actor: &Actor) -> Result<Option<Record>, Record> {
        let plain = actor.check(&mut self.writes, cell, self.space, false)?;
        let atomic = actor.check(&mut self.atomic_writes, cell, self.space, false)?;
        actor.join(&mut self.reads, cell, actor.record(), self.space);
        Ok(plain.or(atomic))
    }

    /// `same_bits` tells whether the cell already holds what is written.
    pub fn write(&mut self, cell: usize, same_bits: bool, actor: &Actor) -> Result<(), Record> {
        // Scratch buffers of different types overlap, and the library never needs the exception.
        let (space, same_bits) = (self.space, same_bits && self.space != Space::Scratch);
        let read = actor.check(&mut self.reads, cell, space, false)?;
        let written = actor.check(&mut self.writes, cell, space, same_bits)?;
        actor.check(&mut self.atomic_reads, cell, space, false)?;
        actor.check(&mut self.atomic_writes, cell, space, same_bits)?;

        // A later write of these same bits races only with what this one replaces, so one such access is kept. If
        // it is this thread's, with no sync between, a mark on the new record does as well and takes no room.
        let new = actor.record();
        let is_own = |old: &Record| old.moment() == new.moment();
        let replaced = written.filter(|old| !same_bits || (old.is_exclusive() && is_own(old)));
        let exclusive = [read, replaced].iter().flatten().any(is_own);
        let kept = read.or(replaced).filter(|old| !exclusive && !actor.is_settled(*old, space));
        if read.is_some() || kept.is_some() {
            self.reads.replace(cell, kept);
        }
        if same_bits {
            actor.join(&mut self.writes, cell, new.exclusive_if(exclusive), space);
        } else {
            self.writes.replace(cell, Some(new.exclusive_if(exclusive)));
        }
        if !self.published.is_empty() {
            self.published.remove(&cell);
        }
        Ok(())
    }

    /// `writes` is false for a load and for a compare-exchange that failed. Gives whether the cell had been written.
    pub fn atomic(
        &mut self,
        cell: usize,
        op: AtomicOp,
        writes: bool,
        same_bits: bool,
        actor: &mut Actor,
    ) -> Result<bool, Record> {
        let (space, was_written) = (self.space, self.is_written(cell));
        match self.published.get(&cell) {
            Some(published) if op == AtomicOp::Load => actor.order.acquire(actor.rank, published),
            Some(published) if op != AtomicOp::Store => actor.order.observe(actor.rank, published),
            _ => {}
        }
        actor.check(&mut self.writes, cell, space, same_bits && op == AtomicOp::Store)?;
        if !writes {
            actor.join(&mut self.atomic_reads, cell, actor.record(), space);
            return Ok(was_written);
        }
        actor.check(&mut self.reads, cell, space, false)?;
        actor.join(&mut self.atomic_writes, cell, actor.record().exclusive_if(op != AtomicOp::Store), space);
        if op == AtomicOp::Store {
            self.published.insert(cell, actor.order.release(actor.rank));
        } else if !actor.order.fenced(actor.rank).is_empty() {
            // An update passes on what the cell already carried, as in a C++ release sequence.
            self.published.entry(cell).or_default().join(actor.order.fenced(actor.rank));
        }
        Ok(was_written)
    }
}
