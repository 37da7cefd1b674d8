//! Happens-before: which earlier accesses a thread may rely on.
//!
//! Each block has its own time, which ticks at every sync and release. Groups nest, so an access is ordered before
//! another thread of its block exactly when a group that holds both has synced since; no vector clocks are needed for
//! that. Only what passes through atomics and fences is kept in [`Clock`]s.
//!
//! ```text
//! time 1   thread 0 writes tile[0]
//! time 2   warp 0 syncs
//!          thread 1 reads tile[0]      ordered: a group that holds both threads has synced since time 1
//!          thread 32 reads tile[0]     a race: only the block holds both, and it has not
//! ```

use std::ops::Range;

use kern_ir::Group;
use rustc_hash::FxHashMap;

use super::clock::Clock;

/// A group's depth: `1 << level` threads for a warp, and `BLOCK` for the block.
const BLOCK: usize = 6;

pub fn level(group: Group) -> usize {
    match group {
        Group::Warp(width) => width.ilog2() as usize,
        Group::Block => BLOCK,
    }
}

/// The level of the smallest group that holds both threads.
fn common_level(a: u32, b: u32) -> usize {
    ((u32::BITS - (a ^ b).leading_zeros()) as usize).min(BLOCK)
}

/// A clock's key for the group of `rank` at `level`.
fn key(block: u32, rank: u32, level: usize) -> u64 {
    let first = if level == BLOCK { 0 } else { rank >> level << level };
    u64::from(block) << 13 | u64::from(first) << 3 | level as u64
}

/// A thread at some time of its block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub block: u32,
    pub rank: u32,
    pub time: u32,
}

/// The order that one block's threads know of.
pub struct Order {
    pub block: u32,
    now: u32,
    /// The time of the last barrier: for the user's memory, and for scratch.
    barrier: [u32; 2],
    threads: Vec<ThreadOrder>,
    /// Whether any thread has a clock that is not empty.
    has_clocks: bool,
    last_release: u32,
    /// During a `for_each`, the times of the items before this one.
    other_items: Option<Range<u32>>,
}

#[derive(Clone, Default)]
struct ThreadOrder {
    /// For the user's memory and for scratch, when this thread's warp of each level, or a wider one, last synced.
    synced: [[u32; BLOCK]; 2],
    acquired: Clock,
    /// What relaxed atomics have read, which the next fence acquires.
    observed: Clock,
    /// What the last fence released, which relaxed atomics publish.
    fenced: Clock,
}

impl Order {
    pub fn new(threads: u32) -> Order {
        let threads = vec![ThreadOrder::default(); threads as usize];
        Order { block: 0, now: 1, barrier: [0; 2], threads, has_clocks: false, last_release: 0, other_items: None }
    }

    /// Starts again, as another block.
    pub fn restart(&mut self, block: u32) {
        if self.now > 1 || self.has_clocks {
            self.threads.fill(ThreadOrder::default());
        }
        (self.block, self.now, self.barrier, self.has_clocks, self.last_release) = (block, 1, [0; 2], false, 0);
    }

    pub fn moment(&self, rank: u32) -> Moment {
        Moment { block: self.block, rank, time: self.now }
    }

    /// Ends the present time, and gives it. Past 2^32 ticks time stands still, and everything counts as ordered.
    fn tick(&mut self) -> u32 {
        let ended = self.now;
        self.now = ended.saturating_add(1);
        ended
    }

    pub fn next_item(&mut self) {
        self.tick();
        self.other_items.get_or_insert(self.now..self.now).end = self.now;
    }

    pub fn join_items(&mut self) {
        self.other_items = None;
    }

    /// Whether a barrier of this block has followed `earlier`.
    #[inline]
    pub fn is_behind_barrier(&self, earlier: Moment, scratch: bool) -> bool {
        earlier.block == self.block && earlier.time <= self.barrier[usize::from(scratch)]
    }

    /// Whether `earlier` happens before what thread `rank` does now.
    #[inline]
    pub fn precedes(&self, earlier: Moment, rank: u32, scratch: bool) -> bool {
        if earlier.block == self.block && !self.other_items.as_ref().is_some_and(|times| times.contains(&earlier.time))
        {
            if earlier.time <= self.barrier[usize::from(scratch)] || earlier.rank == rank {
                return true;
            }
            let synced = &self.threads[rank as usize].synced[usize::from(scratch)];
            if synced.get(common_level(earlier.rank, rank)).is_some_and(|&time| earlier.time <= time) {
                return true;
            }
        }
        self.has_clocks && self.has_acquired(earlier, rank)
    }

    fn has_acquired(&self, earlier: Moment, rank: u32) -> bool {
        let clock = &self.threads[rank as usize].acquired;
        (0..=BLOCK).rev().any(|level| earlier.time <= clock.time(key(earlier.block, earlier.rank, level)))
    }

    /// Orders the memory of the threads `ranks`, which are one whole `group`.
    pub fn sync(&mut self, group: Group, ranks: Range<usize>, scratch_only: bool) {
        let (time, kinds) = (self.tick(), usize::from(scratch_only)..2);
        let threads = &mut self.threads[ranks];
        match level(group) {
            BLOCK => self.barrier[kinds].fill(time),
            level => {
                let times = threads.iter_mut().flat_map(|thread| &mut thread.synced[kinds.clone()]);
                times.for_each(|synced| synced[..=level].fill(time));
            }
        }
        if self.has_clocks && !scratch_only {
            let mut all = Clock::default();
            threads.iter().for_each(|thread| all.join(&thread.acquired));
            threads.iter_mut().for_each(|thread| thread.acquired = all.clone());
        }
    }

    /// Everything that happens before what thread `rank` does next.
    pub fn release(&mut self, rank: u32) -> Clock {
        self.last_release = self.tick();
        let thread = &self.threads[rank as usize];
        let (mut own, mut wider) = (Clock::default(), 0);
        for level in (0..=BLOCK).rev() {
            let time = match level {
                0 => self.last_release,
                BLOCK => self.barrier[0],
                _ => thread.synced[0][level],
            };
            if time > wider {
                own.join(&Clock::of(key(self.block, rank, level), time));
                wider = time;
            }
        }
        own.join(&thread.acquired);
        own
    }

    pub fn acquire(&mut self, rank: u32, published: &Clock) {
        self.has_clocks = true;
        self.threads[rank as usize].acquired.join(published);
    }

    /// A relaxed atomic has read what `published` came with.
    pub fn observe(&mut self, rank: u32, published: &Clock) {
        self.has_clocks = true;
        self.threads[rank as usize].observed.join(published);
    }

    pub fn fence(&mut self, rank: u32) {
        let observed = std::mem::take(&mut self.threads[rank as usize].observed);
        self.acquire(rank, &observed);
        self.threads[rank as usize].fenced = self.release(rank);
    }

    /// What a relaxed atomic write of thread `rank` publishes.
    pub fn fenced(&self, rank: u32) -> &Clock {
        &self.threads[rank as usize].fenced
    }
}

/// Which blocks may still be ordered before others.
#[derive(Default)]
pub struct History {
    running: Vec<u32>,
    /// The time of the last release of each finished block that made one.
    releases: FxHashMap<u32, u32>,
}

impl History {
    pub fn start(&mut self, order: &Order) {
        self.running.push(order.block);
    }

    pub fn finish(&mut self, order: &Order) {
        self.running.retain(|&block| block != order.block);
        if order.last_release > 0 {
            self.releases.insert(order.block, order.last_release);
        }
    }

    /// Whether nothing can ever be ordered after `moment`: its block has ended without a later release.
    pub fn is_stranded(&self, moment: Moment) -> bool {
        !self.running.contains(&moment.block) && self.releases.get(&moment.block).is_none_or(|&time| time < moment.time)
    }
}
