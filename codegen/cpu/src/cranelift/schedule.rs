//! Ordering each block's instructions so that few vectors are live at once.
//!
//! The emitter writes one operation for all of a gang's vectors, and then the next. This keeps that order, but
//! puts off each load until it is needed, and follows a result at once into its only user.
//!
//! ```text
//! a0 = load; a1 = load                a0 = load; b0 = a0 * s; store b0
//! b0 = a0 * s; b1 = a1 * s       =>   a1 = load; b1 = a1 * s; store b1
//! store b0; store b1
//! ```

use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, Value};

use super::{instructions, is_constant, is_plain_load, is_pure};

/// A user that comes within this many operations stays where it is, so that the vectors between are in flight too.
const SOON: usize = 4;

struct Scheduler<'a> {
    func: &'a mut Function,
    /// How often each value is read in the whole function, and by whom last.
    uses: SecondaryMap<Value, (u32, Option<Inst>)>,
    block: Block,
    /// The block's instructions that have no place yet.
    waiting: EntitySet<Inst>,
    /// Those of them that have been passed over, until something needs them.
    deferred: EntitySet<Inst>,
    /// How many operations of its block come before each.
    ranks: SecondaryMap<Inst, usize>,
}

pub fn schedule(func: &mut Function, order: &[Block]) {
    let mut uses: SecondaryMap<Value, (u32, Option<Inst>)> = SecondaryMap::new();
    for inst in order.iter().flat_map(|&block| func.layout.block_insts(block)) {
        func.dfg.inst_values(inst).for_each(|value| uses[value] = (uses[value].0 + 1, Some(inst)));
    }
    let (waiting, deferred, ranks) = Default::default();
    let mut scheduler = Scheduler { func, uses, block: order[0], waiting, deferred, ranks };
    order.iter().for_each(|&block| scheduler.order(block));
}

impl Scheduler<'_> {
    fn order(&mut self, block: Block) {
        let all = instructions(self.func, block);
        all.iter().for_each(|&inst| self.func.layout.remove_inst(inst));
        let all: Vec<_> = all.into_iter().filter(|&inst| !is_constant(self.func, inst)).collect();
        let mut rank = 0;
        for &inst in &all {
            self.waiting.insert(inst);
            self.ranks[inst] = rank;
            rank += usize::from(!self.can_wait(inst) && self.func.dfg.insts[inst].opcode() != Opcode::Bitcast);
        }
        self.block = block;
        let (mut loads, mut others) = (Vec::new(), Vec::new());
        for inst in all {
            if !self.waiting.contains(inst) {
                continue;
            }
            if self.can_wait(inst) {
                self.deferred.insert(inst);
                if self.may_change(inst) {
                    loads.push(inst)
                } else {
                    others.push(inst)
                }
                continue;
            }
            if !is_pure(self.func, inst) {
                self.place_operands(inst);
                loads.drain(..).for_each(|load| self.place(load));
            }
            if self.func.dfg.insts[inst].opcode().is_terminator() {
                others.drain(..).for_each(|other| self.place(other));
            }
            self.place(inst);
            self.follow(inst);
        }
    }

    /// Whether this reads memory that a store may change.
    fn may_change(&self, inst: Inst) -> bool {
        matches!(self.func.dfg.insts[inst], InstructionData::Load { flags, .. } if !self.func.dfg.mem_flags[flags].readonly())
    }

    /// Whether running this now would only take a register: it loads, or it prepares what is loaded or a scalar.
    fn can_wait(&self, inst: Inst) -> bool {
        let dfg = &self.func.dfg;
        let is_unloaded = |&value: &Value| self.source(value).is_some_and(|source| self.deferred.contains(source));
        match dfg.insts[inst].opcode() {
            _ if is_plain_load(self.func, inst) => true,
            Opcode::Splat | Opcode::ScalarToVector | Opcode::Extractlane => true,
            Opcode::Bitcast | Opcode::UwidenLow | Opcode::SwidenLow => dfg.inst_args(inst).iter().all(is_unloaded),
            _ => is_pure(self.func, inst) && dfg.value_type(dfg.first_result(inst)).is_int(),
        }
    }

    /// The instruction that defines a value, if it has no place yet.
    fn source(&self, value: Value) -> Option<Inst> {
        self.func.dfg.value_def(value).inst().filter(|&inst| self.waiting.contains(inst))
    }

    fn place_operands(&mut self, inst: Inst) {
        let mut pending = vec![inst];
        while let Some(&next) = pending.last() {
            if let Some(source) = self.func.dfg.inst_values(next).find_map(|value| self.source(value)) {
                pending.push(source);
            } else if pending.pop() != Some(inst) {
                self.append(next);
            }
        }
    }

    fn place(&mut self, inst: Inst) {
        if self.waiting.contains(inst) {
            self.place_operands(inst);
            self.append(inst);
        }
    }

    fn append(&mut self, inst: Inst) {
        self.func.layout.append_inst(inst, self.block);
        self.waiting.remove(inst);
    }

    /// Places the only user of a result, and so on, for as long as that takes no further register.
    fn follow(&mut self, mut inst: Inst) {
        while let &[result] = self.func.dfg.inst_results(inst)
            && let (1, Some(user)) = self.uses[result]
            && self.waiting.contains(user)
            && (self.ranks[user] > self.ranks[inst] + SOON || self.is_one_with(inst, user))
            && is_pure(self.func, user)
            && self.func.dfg.inst_args(user).iter().all(|&operand| self.is_at_hand(operand, 4))
        {
            self.place(user);
            inst = user;
        }
    }

    /// Whether the two may become one instruction.
    fn is_one_with(&self, inst: Inst, user: Inst) -> bool {
        [inst, user].into_iter().any(|inst| self.func.dfg.insts[inst].opcode() == Opcode::Bitcast)
    }

    /// Whether a value has its place, or is made for one user from loads that may run now.
    fn is_at_hand(&self, value: Value, depth: u32) -> bool {
        let Some(source) = self.source(value) else { return true };
        // A load that is not yet deferred may come after a store.
        let may_run = self.deferred.contains(source) || (self.can_wait(source) && !self.may_change(source));
        let is_cheap = self.uses[value].0 == 1 || !self.func.dfg.value_type(value).is_vector();
        let operands = self.func.dfg.inst_args(source);
        depth > 0 && may_run && is_cheap && operands.iter().all(|&operand| self.is_at_hand(operand, depth - 1))
    }
}
