//! Taint tracking: which of a thread's slots hold what was read from unwritten memory.
//!
//! Such a read is harmless until its value is used. A `mut` argument, for one, is copied in even if the function only
//! overwrites it, and copied back even if the function leaves it alone.

use rustc_hash::FxHashMap;

use crate::code::{Bytecode, Count, Index, Instruction, Purpose, Slot, signed};
use crate::memory::{Home, View};
use crate::report::Access;

/// For each tainted slot, the read that its value came from.
#[derive(Default)]
pub struct Taint(FxHashMap<Slot, Access>);

impl Taint {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, slot: Slot) -> bool {
        self.0.contains_key(&slot)
    }

    pub fn mark(&mut self, slot: Slot, read: Access) {
        self.0.insert(slot, read);
    }

    /// Follows an instruction that is about to run. If it uses a tainted value, this gives that value's read.
    #[cold]
    pub fn step(
        &mut self,
        instruction: &Instruction,
        frame: &[u64],
        code: &Bytecode,
        views: &[View],
    ) -> Option<Access> {
        // The buffer and the scalar of an access, and its slot if the buffer lives in the frame.
        let target = |index: Index, touch: u32| {
            let touch = &code.touches[touch as usize];
            let at = signed(frame[index.slot as usize], index.narrow).wrapping_add(touch.offset);
            let slot = match views[touch.buffer.index()].home {
                Home::Frame(first) => Some(first.wrapping_add(at as Slot)),
                Home::Global(_) | Home::Shared(_) => None,
            };
            (touch.buffer, at, slot)
        };
        match *instruction {
            Instruction::Copy { to, from } => self.assign(to, Some(from), &[]),
            Instruction::Select { to, condition, a, b } => {
                self.assign(to, Some(if frame[condition as usize] != 0 { a } else { b }), &[condition])
            }
            Instruction::AddIndex { to, a, b }
            | Instruction::MulIndex { to, a, b }
            | Instruction::Binary { to, a, b, .. }
            | Instruction::Math { to, a, b, .. } => self.assign(to, None, &[a, b]),
            Instruction::Unary { to, a, .. } | Instruction::Cast { to, a, .. } => self.assign(to, None, &[a]),
            Instruction::Fma { to, a, b, c, .. } => self.assign(to, None, &[a, b, c]),
            Instruction::Load { to, index, touch } => self.assign(to, target(index, touch).2, &[index.slot]),
            Instruction::Store { from, index, touch } => match target(index, touch) {
                (.., Some(to)) => self.assign(to, Some(from), &[index.slot]),
                (buffer, at, None) => {
                    let goes_back =
                        |read: &Access| (code.touches[read.record.touch() as usize].buffer, read.index) == (buffer, at);
                    self.used(&[index.slot]).or(self.used(&[from]).filter(|read| !goes_back(read)))
                }
            },
            Instruction::Atomic { to, index, operands: [a, b], .. } => self.assign(to, None, &[index.slot, a, b]),
            Instruction::Check { condition, .. } | Instruction::JumpUnless { condition, .. } => self.used(&[condition]),
            Instruction::CheckIndex { a, b, .. } => self.used(&[a, b]),
            Instruction::Print { message } => {
                code.messages[message as usize].arguments.iter().find_map(|&(slot, _)| self.used(&[slot]))
            }
            Instruction::First(Count { counter, end, step, .. }) => self.used(&[counter, end, step]),
            Instruction::Meet(id) => match code.meetings[id as usize].purpose {
                Purpose::Sync { .. } => None,
                Purpose::Shuffle { to, value, lane, .. } => self.assign(to, None, &[value, lane]),
                Purpose::Ballot { to, flag } => self.assign(to, None, &[flag]),
            },
            Instruction::Product(id) => {
                let read = self.0.iter().filter(|(slot, _)| code.products[id as usize].reads(**slot));
                read.min_by_key(|(slot, _)| **slot).map(|(_, read)| *read)
            }
            Instruction::Fence
            | Instruction::NextItem
            | Instruction::JoinItems
            | Instruction::Jump(_)
            | Instruction::Next(_)
            | Instruction::Enter(_)
            | Instruction::Repeat(_)
            | Instruction::End => None,
        }
    }

    fn used(&self, operands: &[Slot]) -> Option<Access> {
        operands.iter().find_map(|slot| self.0.get(slot).copied())
    }

    /// Uses the operands, and gives `to` a copy of a slot, or else a new value.
    fn assign(&mut self, to: Slot, copied: Option<Slot>, operands: &[Slot]) -> Option<Access> {
        let used = self.used(operands);
        match self.used(copied.as_slice()) {
            Some(read) => self.0.insert(to, read),
            None => self.0.remove(&to),
        };
        used
    }
}
