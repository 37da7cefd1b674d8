//! Executes one thread's instructions, until it needs its group or lets another block run.

use kern_ir::{AtomicOp, Constant, Kernel, SiteId, arith};
use kern_runtime::{Context, Plan};

use crate::block::Block;
use crate::code::{Address, Bytecode, Count, Index, Instruction, Slot, TouchKind, signed};
use crate::memory::{Found, Home, Memory, SCRATCH};
use crate::report::{Access, Stop};
use crate::taint::Taint;
use crate::watch::{Actor, History, Record};

/// After this many iterations of a loop in which nothing changed, its thread is waiting.
const IDLE_ITERATIONS: u64 = 3;

/// What stays the same during a launch.
#[derive(Clone, Copy)]
pub struct Execution<'a> {
    pub kernel: &'a Kernel,
    pub code: &'a Bytecode,
    pub plan: &'a Plan<'a>,
    pub context: &'a Context<'a>,
}

/// What all blocks share.
pub struct Machine<'a> {
    pub launch: Execution<'a>,
    pub memory: Memory<'a>,
    pub history: History,
    /// How often memory has changed. Scratch does not count, since nothing in it outlasts a call.
    pub changes: u64,
    /// How many more iterations of loops and atomics the running block may take.
    pub fuel: u32,
    /// The first read of an unwritten element whose value was used. The run goes on for a while, in case the write
    /// that it missed comes and shows the better finding: a race.
    pub unwritten: Option<Access>,
}

/// Why a thread has stopped.
pub enum Pause {
    Ended,
    /// It has come to this meeting.
    Meets(u32),
    /// Nothing changes in this loop until another thread writes.
    Waits(u32),
    OutOfFuel,
}

impl<'a> Machine<'a> {
    /// Runs thread `rank` from where it last stopped.
    pub fn run(&mut self, block: &mut Block<'a>, rank: u32) -> Result<Pause, Box<Stop>> {
        let code = self.launch.code;
        let mut slots = std::mem::take(&mut block.threads[rank as usize].frame);
        let frame = slots.as_mut_slice();
        let mut taint = std::mem::take(&mut block.threads[rank as usize].taint);
        let mut next = block.threads[rank as usize].next;
        macro_rules! slot {
            ($slot:expr) => {
                frame[$slot as usize]
            };
            ($slot:expr, $ty:expr) => {
                Constant { ty: $ty, bits: frame[$slot as usize] }
            };
        }
        let pause = loop {
            let instruction = &code.instructions[next as usize];
            next += 1;
            if !taint.is_empty() {
                self.unwritten = self.unwritten.or(taint.step(instruction, frame, code, &self.memory.views));
            }
            match *instruction {
                Instruction::Copy { to, from } => slot![to] = slot![from],
                Instruction::AddIndex { to, a, b } => slot![to] = slot![a].wrapping_add(slot![b]),
                Instruction::MulIndex { to, a, b } => slot![to] = slot![a].wrapping_mul(slot![b]),
                Instruction::Binary { apply, to, a, b } => slot![to] = apply(slot![a], slot![b]),
                Instruction::Unary { op, ty, to, a } => slot![to] = arith::unary(op, slot![a, ty]).bits,
                Instruction::Fma { ty, to, a, b, c } => {
                    slot![to] = arith::fma(slot![a, ty], slot![b, ty], slot![c, ty]).bits
                }
                Instruction::Math { function, ty, to, a, b } => {
                    slot![to] = arith::math(function, slot![a, ty], slot![b, ty]).bits
                }
                Instruction::Cast { from, ty, to, a } => slot![to] = slot![a, from].cast(ty).bits,
                Instruction::Select { to, condition, a, b } => {
                    slot![to] = slot![if slot![condition] != 0 { a } else { b }]
                }
                Instruction::Check { condition, .. } if slot![condition] != 0 => {}
                Instruction::CheckIndex { a, b, .. } if slot![a] < slot![b] => {}
                Instruction::Check { message, .. } | Instruction::CheckIndex { message, .. } => {
                    let (site, arguments) = self.message(message, frame);
                    return Err(Box::new(Stop::Check { site, arguments, moment: block.order.moment(rank) }));
                }
                Instruction::Print { message } => {
                    let (site, arguments) = self.message(message, frame);
                    self.launch.context.print_line(&self.launch.kernel.site(site).message, &arguments);
                }
                Instruction::Load { to, index, touch } => {
                    slot![to] = self.access(block, frame, rank, (index, touch), [0; 2], (&mut taint, to))?
                }
                Instruction::Store { from, index, touch } => {
                    self.access(block, frame, rank, (index, touch), [slot![from], 0], (&mut taint, from))?;
                }
                Instruction::Atomic { to, index, touch, operands: [a, b] } => {
                    slot![to] =
                        self.access(block, frame, rank, (index, touch), [slot![a], slot![b]], (&mut taint, to))?;
                    if self.runs_out() {
                        break Pause::OutOfFuel;
                    }
                }
                Instruction::Fence => block.order.fence(rank),
                Instruction::Jump(target) => next = target,
                Instruction::JumpUnless { condition, target } => {
                    if slot![condition] == 0 {
                        next = target;
                    }
                }
                Instruction::First(Count { counter, end, target, narrow, inclusive, .. }) => {
                    let (counter, end) = (signed(slot![counter], narrow), signed(slot![end], narrow));
                    if counter > end || (counter == end && !inclusive) {
                        next = target;
                    }
                }
                Instruction::Next(Count { counter, end, step, target, narrow, inclusive }) => {
                    let distance = signed(slot![end], narrow).abs_diff(signed(slot![counter], narrow));
                    if slot![step] <= distance - u64::from(!inclusive) {
                        slot![counter] =
                            slot![counter].wrapping_add(slot![step]) & u64::MAX >> (32 * u32::from(narrow));
                        next = target;
                        if self.runs_out() {
                            break Pause::OutOfFuel;
                        }
                    }
                }
                Instruction::Enter(id) => slot![code.loops[id as usize].idle] = 0,
                Instruction::Repeat(id) => {
                    let idle;
                    (next, idle) = self.repeat(id, block, frame);
                    if idle > IDLE_ITERATIONS {
                        break Pause::Waits(id);
                    } else if self.runs_out() {
                        break Pause::OutOfFuel;
                    }
                }
                Instruction::Meet(id) => break Pause::Meets(id),
                Instruction::Product(id) => code.products[id as usize].run(frame),
                Instruction::NextItem => block.order.next_item(),
                Instruction::JoinItems => block.order.join_items(),
                Instruction::End => break Pause::Ended,
            }
        };
        let thread = &mut block.threads[rank as usize];
        (thread.frame, thread.taint, thread.next) = (slots, taint, next);
        Ok(pause)
    }

    fn runs_out(&mut self) -> bool {
        self.fuel = self.fuel.saturating_sub(1);
        self.fuel == 0
    }

    /// Ends an iteration of a loop. Gives where the next starts, and for how many iterations nothing has changed:
    /// neither memory, nor what steers this loop in any thread of the block, since a collective may pass that on.
    fn repeat(&self, id: u32, block: &mut Block, frame: &mut [u64]) -> (Address, u64) {
        let this = &self.launch.code.loops[id as usize];
        let mut moved = false;
        for &(var, before) in &this.steering {
            moved |= frame[before as usize] != frame[var as usize];
            frame[before as usize] = frame[var as usize];
        }
        block.moves[id as usize] += u64::from(moved);
        let changes = self.changes + block.moves[id as usize];
        let unchanged = std::mem::replace(&mut frame[this.seen as usize], changes) == changes;
        let idle = &mut frame[this.idle as usize];
        *idle = if unchanged { *idle + 1 } else { 0 };
        (this.start, *idle)
    }

    fn message(&self, id: u32, frame: &[u64]) -> (SiteId, Vec<u64>) {
        let message = &self.launch.code.messages[id as usize];
        let extended = |&(slot, ty)| match (Constant { ty, bits: frame[slot as usize] }) {
            value if ty.is_signed() => value.as_int() as u64,
            value => value.bits,
        };
        (message.site, message.arguments.iter().map(extended).collect())
    }

    /// Makes one access, and gives what it read. `value` is the slot that it reads into, or that a store writes from.
    #[inline(always)]
    fn access(
        &mut self,
        block: &mut Block<'a>,
        frame: &mut [u64],
        rank: u32,
        (index, touch): (Index, u32),
        operands: [u64; 2],
        (taint, value): (&mut Taint, Slot),
    ) -> Result<u64, Box<Stop>> {
        let touches = &self.launch.code.touches;
        let this = &touches[touch as usize];
        let view = &self.memory.views[this.buffer.index()];
        let index = signed(frame[index.slot as usize], index.narrow).wrapping_add(this.offset);
        let mut actor = Actor { order: &mut block.order, history: &self.history, rank, touch };
        if index as u64 >= view.len {
            return Err(Box::new(Stop::Overrun { access: Access { record: actor.record(), index }, len: view.len }));
        }
        let (at, written) = (index as usize, |changed| Found { bits: 0, unwritten: false, changed });
        let region = match view.home {
            Home::Global(region) => &mut self.memory.globals[region],
            Home::Shared(region) => &mut block.shared[region],
            Home::Frame(first) => {
                let slot = &mut frame[first as usize + at];
                if this.kind == TouchKind::Write {
                    self.changes += u64::from(std::mem::replace(slot, operands[0]) != operands[0]);
                }
                return Ok(*slot);
            }
        };
        let buffer_of = |record: Record| touches[record.touch() as usize].buffer;
        let found = match this.kind {
            TouchKind::Read => region.read((this.buffer, view), at, &actor, buffer_of),
            TouchKind::Write => region.write(view, at, (operands[0], taint.has(value)), &actor).map(written),
            TouchKind::Atomic(op) => region.atomic(view, at, (op, operands), &mut actor),
        };
        let access = || Access { record: actor.record(), index };
        let found = found.map_err(|earlier| {
            let unwritten = self.unwritten.is_some_and(|read| buffer_of(read.record) == this.buffer);
            Box::new(Stop::Race { access: access(), earlier, barrier: block.last_barrier, unwritten })
        })?;
        match this.kind {
            _ if !found.unwritten => {}
            TouchKind::Read | TouchKind::Atomic(AtomicOp::Load | AtomicOp::Exchange) => taint.mark(value, access()),
            _ => _ = self.unwritten.get_or_insert_with(access),
        }
        self.changes += u64::from(found.changed && view.home != SCRATCH);
        Ok(found.bits)
    }
}
