//! The order in which blocks start and take turns.
//!
//! Schedule 0 runs one block after another, which every valid kernel allows. Any other starts them in a shuffled order
//! and interleaves a few, so that the paths on which a block finds another's work half done are run too.

use crate::block::{Block, Outcome};
use crate::machine::{Execution, Machine};
use crate::memory::{Bytes, Memory};
use crate::report::Stop;
use crate::watch::History;

/// The most blocks that run at once.
const RESIDENT: usize = 4;
/// The fuel of a block that runs alone: how often a cancellation is noticed.
const LONG_SLICE: u32 = 1 << 16;
/// The most fuel of one among several.
const SHORT_SLICE: usize = 24;
/// For how much fuel, and for how many threads, a run goes on after it has read an unwritten element.
const GRACE: u64 = 1 << 18;

pub fn run<'a>(
    launch: Execution<'a>,
    arrays: Vec<Bytes<'a>>,
    unwritten: &mut [Vec<bool>],
    blocks: u32,
    seed: u64,
) -> Result<(), Box<Stop>> {
    let mut memory = Memory::new(launch.kernel, launch.code, arrays);
    memory.globals.iter_mut().zip(&*unwritten).for_each(|(array, bytes)| array.came_unwritten.clone_from(bytes));
    let mut machine = Machine { launch, memory, history: History::default(), changes: 0, fuel: 0, unwritten: None };
    match (run_blocks(&mut machine, blocks, Random::new(seed)), machine.unwritten) {
        (Err(stop), _) if matches!(*stop, Stop::Race { unwritten: true, .. } | Stop::Cancelled) => Err(stop),
        // Whatever else went wrong later may only follow from the unspecified value.
        (_, Some(read)) => Err(Box::new(Stop::UnwrittenRead(read))),
        (Err(stop), None) => Err(stop),
        (Ok(()), None) => match machine.memory.left_unwritten(launch.plan) {
            Some((param, first, count)) => Err(Box::new(Stop::LeftUnwritten { param, first, count })),
            None => {
                machine.memory.clear_written(launch.kernel, unwritten);
                Ok(())
            }
        },
    }
}

fn run_blocks(machine: &mut Machine, blocks: u32, mut random: Random) -> Result<(), Box<Stop>> {
    let launch = machine.launch;
    let resident = if random.is_plain() { 1 } else { 2 + random.below(RESIDENT - 1) };
    let order = Permutation::new(blocks, &mut random);
    // Each running block, with the count of changes at which it was last found waiting.
    let mut running: Vec<(Box<Block>, Option<u64>)> = Vec::new();
    let mut spare = Vec::new();
    let (mut started, mut grace) = (0, GRACE);
    loop {
        while running.len() < resident && started < blocks {
            let mut block = spare.pop().unwrap_or_else(|| Box::new(Block::new(machine)));
            block.start(order.get(started), launch, &mut random);
            machine.history.start(&block.order);
            running.push((block, None));
            started += 1;
            launch.context.progress(started.into(), blocks.into());
        }
        if launch.context.is_cancelled() {
            return Err(Box::new(Stop::Cancelled));
        } else if running.is_empty() || grace == 0 {
            return Ok(());
        }

        let chosen = random.below(running.len());
        let fuel = if running.len() == 1 { LONG_SLICE } else { 1 + random.below(SHORT_SLICE) as u32 };
        machine.fuel = fuel;
        match running[chosen].0.run(machine, &mut random)? {
            Outcome::OutOfFuel => running[chosen].1 = None,
            Outcome::Ended => {
                let (block, _) = running.swap_remove(chosen);
                machine.history.finish(&block.order);
                spare.push(block);
            }
            Outcome::Waits(moment, id) => {
                running[chosen].1 = Some(machine.changes);
                if running.iter().all(|(_, waiting)| *waiting == Some(machine.changes)) {
                    return Err(Box::new(Stop::EndlessWait { moment, id, unstarted: blocks - started }));
                }
            }
        }
        if machine.unwritten.is_some() {
            grace = grace.saturating_sub(u64::from(fuel - machine.fuel) + 1);
        }
    }
}

/// The numbers below `len` in a seeded order, without a table of them.
struct Permutation {
    len: u64,
    stride: u64,
    shift: u64,
}

impl Permutation {
    fn new(len: u32, random: &mut Random) -> Permutation {
        let gcd = |mut a: u64, mut b: u64| {
            while b != 0 {
                (a, b) = (b, a % b);
            }
            a
        };
        let len = u64::from(len.max(1));
        let stride = (1 + random.below(len as usize) as u64..).find(|&stride| gcd(stride, len) == 1);
        Permutation { len, stride: stride.unwrap_or(1) % len, shift: random.below(len as usize) as u64 }
    }

    fn get(&self, i: u32) -> u32 {
        if (self.stride, self.shift) == (1, 0) {
            i
        } else {
            ((u64::from(i) * self.stride + self.shift) % self.len) as u32
        }
    }
}

/// The choices of a schedule, from SplitMix64. Seed 0 always takes the first and shuffles nothing.
pub struct Random(Option<u64>);

impl Random {
    pub fn new(seed: u64) -> Random {
        Random((seed != 0).then_some(seed))
    }

    fn is_plain(&self) -> bool {
        self.0.is_none()
    }

    pub fn below(&mut self, bound: usize) -> usize {
        let Some(state) = &mut self.0 else { return 0 };
        *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (*state ^ *state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((u128::from(mixed ^ mixed >> 31) * bound as u128) >> 64) as usize
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        if !self.is_plain() {
            (1..items.len()).rev().for_each(|last| items.swap(last, self.below(last + 1)));
        }
    }
}
