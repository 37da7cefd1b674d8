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
            set.assign(cell, newest.as_slice());
        }
        Ok(newest)
    }
}

/// The past of one array. Each method fails with the earlier access that the new one races with.
///
/// A write usually stands for all that it follows. But a second write of the same bits does not race with it, and may
/// still race with what came before. So after `y = 1; y = 2` the first write is kept, as `overwritten`.
pub struct Shadow {
    space: Space,
    /// Plain reads since the last plain write.
    reads: Records,
    /// The last plain writes, all of the same bits.
    writes: Records,
    /// The last plain reads, or plain writes of other bits, that a write has followed. They race with any write.
    overwritten: Records,
    atomic_reads: Records,
    /// Atomic stores of the bits that the cell holds.
    atomic_stores: Records,
    /// Atomics that both read and write, and stores of other bits. They race with any plain access.
    atomic_updates: Records,
    /// What a thread acquires by reading each cell.
    published: FxHashMap<usize, Clock>,
}

impl Shadow {
    pub fn new(space: Space) -> Shadow {
        let [reads, writes, overwritten, atomic_reads, atomic_stores, atomic_updates] = Default::default();
        let published = FxHashMap::default();
        Shadow { space, reads, writes, overwritten, atomic_reads, atomic_stores, atomic_updates, published }
    }

    pub fn clear(&mut self) {
        let plain = [&mut self.reads, &mut self.writes, &mut self.overwritten];
        let atomic = [&mut self.atomic_reads, &mut self.atomic_stores, &mut self.atomic_updates];
        plain.into_iter().chain(atomic).for_each(Records::clear);
        self.published.clear();
    }

    pub fn is_written(&self, cell: usize) -> bool {
        [&self.writes, &self.atomic_stores, &self.atomic_updates].iter().any(|set| !set.get(cell).is_empty())
    }

    /// Gives a write that the read follows, if the cell has had one.
    #[inline(always)]
    pub fn read(&mut self, cell: usize, actor: &Actor) -> Result<Option<Record>, Record> {
        let plain = actor.check(&mut self.writes, cell, self.space, false)?;
        let stored = actor.check(&mut self.atomic_stores, cell, self.space, false)?;
        let updated = actor.check(&mut self.atomic_updates, cell, self.space, false)?;
        actor.join(&mut self.reads, cell, actor.record(), self.space);
        Ok(plain.or(stored).or(updated))
    }

    /// `same_bits` tells whether the cell already holds what is written.
    pub fn write(&mut self, cell: usize, same_bits: bool, actor: &Actor) -> Result<(), Record> {
        // Scratch buffers of different types overlap, and the library never needs the exception.
        let (space, same_bits) = (self.space, same_bits && self.space != Space::Scratch);
        let read = actor.check(&mut self.reads, cell, space, false)?;
        let written = actor.check(&mut self.writes, cell, space, same_bits)?;
        actor.check(&mut self.overwritten, cell, space, false)?;
        actor.check(&mut self.atomic_reads, cell, space, false)?;
        actor.check(&mut self.atomic_stores, cell, space, same_bits)?;
        actor.check(&mut self.atomic_updates, cell, space, false)?;

        let new = actor.record();
        if same_bits && read.is_none() && !written.is_some_and(Record::is_exclusive) {
            actor.join(&mut self.writes, cell, new, space);
        } else {
            // The reads have followed every write, so they stand for those too.
            let last = if read.is_some() { self.reads.get(cell) } else { self.writes.get(cell) };
            // If one is this thread's, with no sync between, a mark on the new record does as well and takes no room.
            let exclusive = last.iter().any(|old| old.moment() == new.moment());
            let is_needed = !exclusive && !last.iter().all(|old| actor.is_settled(*old, space));
            self.overwritten.assign(cell, if is_needed { last } else { &[] });
            self.reads.assign(cell, &[]);
            self.writes.assign(cell, &[new.exclusive_if(exclusive)]);
        }
        if !same_bits {
            self.outdate_stores(cell, actor);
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
        actor.check(&mut self.overwritten, cell, space, false)?;
        if !same_bits {
            self.overwritten.assign(cell, self.writes.get(cell));
            self.outdate_stores(cell, actor);
        }
        if op == AtomicOp::Store {
            actor.join(&mut self.atomic_stores, cell, actor.record(), space);
            self.published.insert(cell, actor.order.release(actor.rank));
            return Ok(was_written);
        }
        actor.join(&mut self.atomic_updates, cell, actor.record(), space);
        if !actor.order.fenced(actor.rank).is_empty() {
            // An update passes on what the cell already carried, as in a C++ release sequence.
            self.published.entry(cell).or_default().join(actor.order.fenced(actor.rank));
        }
        Ok(was_written)
    }

    /// The cell's bits change, so its atomic stores lose the exception for equal bits.
    fn outdate_stores(&mut self, cell: usize, actor: &Actor) {
        for &store in self.atomic_stores.get(cell) {
            self.atomic_updates.insert(cell, store, |old| match () {
                _ if store.continues(old) => Standing::Superseded,
                _ if self.space == Space::Global && actor.history.is_stranded(old.moment()) => Standing::Stranded,
                _ => Standing::Concurrent,
            });
        }
        self.atomic_stores.assign(cell, &[]);
    }
}
