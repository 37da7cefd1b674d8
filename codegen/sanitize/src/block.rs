//! One block: its threads, which take turns, and the collectives at which they meet.

use std::ops::Range;

use kern_ir::{Form, Group, Input, ShuffleMode};

use crate::code::{Address, Instruction, Purpose, Slot};
use crate::machine::{Execution, Machine, Pause};
use crate::memory::Allocation;
use crate::report::Stop;
use crate::schedule::Random;
use crate::taint::Taint;
use crate::watch::{Moment, Order, level};

pub struct Block<'a> {
    pub threads: Vec<Thread>,
    pub shared: Vec<Allocation<'a>>,
    pub order: Order,
    /// For each loop, how often one of its iterations has changed what steers it.
    pub moves: Vec<u64>,
    /// The instruction after the last barrier.
    pub last_barrier: Address,
    /// The threads that can run; the last is next.
    ready: Vec<u32>,
    /// How many threads wait for each group, by its first rank and its level.
    arrived: Vec<[u16; 7]>,
    unfinished: usize,
}

pub struct Thread {
    pub frame: Vec<u64>,
    pub taint: Taint,
    pub next: Address,
}

/// Why a block has stopped.
pub enum Outcome {
    Ended,
    /// This thread waits in this loop. Only another block may end that, so all of this one waits too.
    Waits(Moment, u32),
    OutOfFuel,
}

/// The `x`, `y` and `z` of the block or thread with this number.
pub fn coordinates(number: u32, [x, y, _]: [i64; 3]) -> [i64; 3] {
    let number = i64::from(number);
    if number < x { [number, 0, 0] } else { [number % x, number / x % y, number / x / y] }
}

impl Execution<'_> {
    /// The extents of the grid, fastest first. Each thread of a flat kernel is a block.
    pub fn grid(&self) -> [i64; 3] {
        let extents = self.plan.extents();
        match self.kernel.signature.form {
            Form::Flat(_) => std::array::from_fn(|axis| extents.iter().rev().nth(axis).copied().unwrap_or(1)),
            Form::Blocks { .. } => std::array::from_fn(|axis| extents[axis]),
        }
    }

    pub fn thread_idx(&self, rank: u32) -> [i64; 3] {
        coordinates(rank, self.kernel.signature.form.block().map(i64::from))
    }

    /// A frame with all that is the same in every block.
    fn frame(&self, rank: u32) -> Vec<u64> {
        let mut frame = vec![0; self.code.frame_len.max(1) as usize];
        self.code.constants.iter().for_each(|&(slot, constant)| frame[slot as usize] = constant.bits);
        for &(slot, input) in &self.code.inputs {
            frame[slot as usize] = match input {
                Input::Scalar { param, item } => self.plan.value(param as usize)[item as usize].bits,
                Input::Dim(dim) => self.plan.dims()[dim as usize] as u64,
                Input::ThreadIdx(axis) => self.thread_idx(rank)[axis as usize] as u64,
                Input::Tid(_) | Input::BlockIdx(_) => 0,
            };
        }
        frame
    }
}

impl<'a> Block<'a> {
    /// Makes room for a block, which [`Block::start`] then uses any number of times.
    pub fn new(machine: &Machine<'a>) -> Block<'a> {
        let launch = machine.launch;
        let size = launch.kernel.signature.form.block_size();
        Block {
            threads: (0..size)
                .map(|rank| Thread { frame: launch.frame(rank), taint: Taint::default(), next: 0 })
                .collect(),
            shared: machine.memory.shared(),
            order: Order::new(size),
            moves: vec![0; launch.code.loops.len()],
            last_barrier: 0,
            ready: Vec::new(),
            arrived: vec![[0; 7]; size as usize],
            unfinished: 0,
        }
    }

    pub fn start(&mut self, number: u32, launch: Execution, random: &mut Random) {
        let place = coordinates(number, launch.grid());
        for &(slot, input) in &launch.code.inputs {
            let axis = match input {
                Input::BlockIdx(axis) => axis as usize,
                Input::Tid(item) => launch.plan.extents().len() - 1 - item as usize,
                _ => continue,
            };
            self.threads.iter_mut().for_each(|thread| thread.frame[slot as usize] = place[axis] as u64);
        }
        self.threads.iter_mut().for_each(|thread| (thread.taint, thread.next) = (Taint::default(), 0));
        self.shared.iter_mut().for_each(Allocation::clear);
        self.order.restart(number);
        (self.last_barrier, self.unfinished) = (0, self.threads.len());
        self.wake(0..self.threads.len(), random);
    }

    pub fn run(&mut self, machine: &mut Machine<'a>, random: &mut Random) -> Result<Outcome, Box<Stop>> {
        while let Some(&rank) = self.ready.last() {
            match machine.run(self, rank)? {
                Pause::OutOfFuel => return Ok(Outcome::OutOfFuel),
                Pause::Waits(id) => return Ok(Outcome::Waits(self.order.moment(rank), id)),
                Pause::Ended => {
                    self.ready.pop();
                    self.unfinished -= 1;
                }
                Pause::Meets(id) => {
                    self.ready.pop();
                    self.arrive(rank, id, machine.launch, random)?;
                }
            }
        }
        if self.unfinished == 0 {
            Ok(Outcome::Ended)
        } else {
            Err(self.divergence(0..self.threads.len(), machine.launch))
        }
    }

    fn wake(&mut self, ranks: Range<usize>, random: &mut Random) {
        let first = self.ready.len();
        self.ready.extend(ranks.rev().map(|rank| rank as u32));
        random.shuffle(&mut self.ready[first..]);
    }

    /// Counts a thread in at a meeting. The last of its group holds it, and wakes them all.
    fn arrive(&mut self, rank: u32, id: u32, launch: Execution, random: &mut Random) -> Result<(), Box<Stop>> {
        let meeting = launch.code.meetings[id as usize];
        let width = match meeting.group {
            Group::Warp(width) => width as usize,
            Group::Block => self.threads.len().next_power_of_two(),
        };
        let first = rank as usize & !(width - 1);
        let ranks = first..(first + width).min(self.threads.len());
        let arrived = &mut self.arrived[first][level(meeting.group)];
        *arrived += 1;
        if usize::from(*arrived) < ranks.len() {
            return Ok(());
        }
        *arrived = 0;
        let (next, group) = (self.threads[rank as usize].next, &mut self.threads[ranks.clone()]);
        if group.iter().any(|thread| thread.next != next) {
            return Err(self.divergence(ranks, launch));
        }
        match meeting.purpose {
            Purpose::Sync { scratch_only } => {
                self.order.sync(meeting.group, ranks.clone(), scratch_only);
                if meeting.group == Group::Block && !scratch_only {
                    self.last_barrier = next;
                }
            }
            Purpose::Shuffle { mode, to, value, lane } => shuffle(group, width, mode, [to, value, lane]),
            Purpose::Ballot { to, flag } => {
                let votes = group.iter().rev().fold(0, |votes, thread| votes << 1 | thread.frame[flag as usize]);
                group.iter_mut().for_each(|thread| thread.frame[to as usize] = votes);
            }
        }
        self.wake(ranks, random);
        Ok(())
    }

    /// Names one of these stopped threads that waits at a meeting. The uniformity proof should have ruled this out.
    fn divergence(&self, mut ranks: Range<usize>, launch: Execution) -> Box<Stop> {
        let waiting = ranks.find_map(|rank| match launch.code.instructions[self.threads[rank].next as usize - 1] {
            Instruction::Meet(meeting) => Some((rank, meeting)),
            _ => None,
        });
        let (rank, meeting) = waiting.unwrap_or_default();
        Box::new(Stop::Divergence { moment: self.order.moment(rank as u32), meeting })
    }
}

fn shuffle(warp: &mut [Thread], width: usize, mode: ShuffleMode, [to, value, lane]: [Slot; 3]) {
    // What a thread that the block lacks gives: a value of every type, and not one that a sum would hide.
    const ABSENT: u64 = 1;
    for rank in 0..warp.len() {
        let lane = warp[rank].frame[lane as usize] as usize & (width - 1);
        let source = match mode {
            ShuffleMode::Index => lane,
            ShuffleMode::Xor => rank ^ lane,
            ShuffleMode::Up => rank.checked_sub(lane).unwrap_or(rank),
            ShuffleMode::Down if rank + lane < width => rank + lane,
            ShuffleMode::Down => rank,
        };
        // The result's slot is none of the operands', so the others still read what was there.
        warp[rank].frame[to as usize] = warp.get(source).map_or(ABSENT, |source| source.frame[value as usize]);
    }
}
