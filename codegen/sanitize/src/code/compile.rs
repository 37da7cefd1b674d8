//! From a kernel's tree to [`Bytecode`]. A slot is used again once its value is dead, since each thread has a frame.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use kern_ir::tile::{self, Factors, Tile, TileOp};
use kern_ir::{Access, BinaryOp, Constant, Group, Kernel, Loc, Named, Op, Scalar, SiteId, Stmt, Storage, Value};
use rustc_hash::FxHashMap;

use super::steering::steering;
use super::uses::Uses;
use super::{
    Address, Bytecode, Count, Index, Instruction, Loop, Meeting, Message, Purpose, Slot, Touch, TouchKind, scalar,
};
use crate::product::Product;

pub fn compile(kernel: &Kernel) -> Bytecode {
    let mut compiler = Compiler {
        kernel,
        // A variable's slot is its number.
        code: Bytecode { frame_len: kernel.vars.len() as u32, ..Bytecode::default() },
        uses: Uses::of(kernel),
        position: 0,
        slots: vec![0; kernel.values.len()],
        free: Vec::new(),
        fixed: FxHashMap::default(),
        exits: vec![Vec::new(); kernel.labels as usize],
        in_for_each: false,
    };
    for buffer in &kernel.buffers {
        let first = if let Storage::Local { len } = buffer.storage { Some(compiler.fresh(len)) } else { None };
        compiler.code.locals.push(first);
    }
    compiler.block(&kernel.body);
    compiler.emit(Instruction::End);
    compiler.code
}

/// The slots of one block's values, by the position after which each is free.
type Live = BinaryHeap<(Reverse<u32>, Slot)>;

struct Compiler<'a> {
    kernel: &'a Kernel,
    code: Bytecode,
    uses: Uses,
    /// How many statements have been started.
    position: u32,
    slots: Vec<Slot>,
    free: Vec<Slot>,
    /// The slots of constants and inputs.
    fixed: FxHashMap<(Op, Scalar), Slot>,
    /// For each label, the jumps that wait for the end of its scope.
    exits: Vec<Vec<Address>>,
    in_for_each: bool,
}

enum Ending {
    JoinItems,
    /// This jump skips an expansion.
    Land(Address),
}

impl Compiler<'_> {
    fn fresh(&mut self, count: u32) -> Slot {
        self.code.frame_len += count;
        self.code.frame_len - count
    }

    fn define(&mut self, value: Value, live: &mut Live) -> Slot {
        let slot = self.free.pop().unwrap_or_else(|| self.fresh(1));
        live.push((Reverse(self.uses.last(value)), slot));
        self.slots[value.index()] = slot;
        slot
    }

    /// Gives `value` the slot that is filled with `op`, a constant or an input, before the thread starts.
    fn fix(&mut self, value: Value, op: &Op) {
        let key = (op.clone(), self.kernel.type_of(value));
        self.slots[value.index()] = *self.fixed.entry(key).or_insert_with(|| {
            let slot = self.code.frame_len;
            self.code.frame_len += 1;
            match op {
                Op::Const(constant) => self.code.constants.push((slot, *constant)),
                Op::Input(input) => self.code.inputs.push((slot, *input)),
                _ => {}
            }
            slot
        });
    }

    fn slot(&self, value: Value) -> Slot {
        self.slots[value.index()]
    }

    fn here(&self) -> Address {
        self.code.instructions.len() as Address
    }

    fn emit(&mut self, instruction: Instruction) -> Address {
        self.code.instructions.push(instruction);
        self.here() - 1
    }

    /// Points the forward jump at `jump` to the next instruction.
    fn land(&mut self, jump: Address) {
        let here = self.here();
        if let Instruction::Jump(target)
        | Instruction::JumpUnless { target, .. }
        | Instruction::First(Count { target, .. }) = &mut self.code.instructions[jump as usize]
        {
            *target = here;
        }
    }

    fn block(&mut self, block: &[Stmt]) {
        let (mut live, mut open) = (Live::new(), Vec::new());
        for (at, stmt) in block.iter().enumerate() {
            self.position += 1;
            match self.kernel.named(&block[at..]) {
                Some(named) => open.push(self.begin(&named)),
                None if self.kernel.is_marker(stmt) => self.end(open.pop().flatten()),
                None => {}
            }
            match stmt.access().filter(|access| !self.uses.certain.contains(&access.allowed)) {
                Some(access) => self.predicated(stmt, access.allowed, &mut live),
                None => self.statement(stmt, &mut live),
            }
            while let Some(&(Reverse(last_use), slot)) = live.peek()
                && last_use <= self.position
            {
                live.pop();
                self.free.push(slot);
            }
        }
    }

    /// Starts a named operation, and says what its end must do.
    fn begin(&mut self, named: &Named) -> Option<Ending> {
        if self.in_for_each && named.operation.name == tile::FUNCTION {
            self.emit(Instruction::NextItem);
        }
        match self.kernel.tile_op(named)? {
            TileOp::ForEach { .. } => {
                self.in_for_each = true;
                Some(Ending::JoinItems)
            }
            TileOp::Product { to, a, b, start, formats } => {
                let first = |tile: Tile| self.code.locals[tile.buffer.index()];
                let factors = Factors { scalar: self.kernel.buffer(a.buffer).scalar, formats };
                let sizes = [a.shape[0], a.shape[1], b.shape[1]].map(|size| size as usize);
                let (to, a, b, start) = (first(to)?, first(a)?, first(b)?, start.and_then(first));
                self.emit(Instruction::Product(self.code.products.len() as u32));
                self.code.products.push(Product { factors, to, a, b, start, sizes });
                Some(Ending::Land(self.emit(Instruction::Jump(0))))
            }
            _ => None,
        }
    }

    fn end(&mut self, ending: Option<Ending>) {
        match ending {
            Some(Ending::JoinItems) => {
                self.in_for_each = false;
                self.emit(Instruction::JoinItems);
            }
            Some(Ending::Land(jump)) => self.land(jump),
            None => {}
        }
    }

    /// An access that the optimiser has put under a condition. Where that fails, it reads zeros.
    fn predicated(&mut self, stmt: &Stmt, allowed: Value, live: &mut Live) {
        let refused = self.emit(Instruction::JumpUnless { condition: self.slot(allowed), target: 0 });
        self.statement(stmt, live);
        let done = self.emit(Instruction::Jump(0));
        self.land(refused);
        let zero = self.fresh(1);
        for &result in stmt.results() {
            self.emit(Instruction::Copy { to: self.slot(result), from: zero });
        }
        self.land(done);
    }

    fn statement(&mut self, stmt: &Stmt, live: &mut Live) {
        match stmt {
            _ if self.uses.is_dead(stmt) => {}
            Stmt::Let(value, op @ (Op::Const(_) | Op::Input(_))) => self.fix(*value, op),
            Stmt::Let(value, Op::Check(check)) => {
                let message = self.message(check.site, &check.arguments);
                self.emit(match self.uses.belows.get(&check.condition) {
                    Some(&[a, b]) => Instruction::CheckIndex { a: self.slot(a), b: self.slot(b), message },
                    None => Instruction::Check { condition: self.slot(check.condition), message },
                });
                self.fix(*value, &Op::Const(Constant::TRUE));
            }
            Stmt::Let(value, op) => {
                let to = self.define(*value, live);
                let instruction = self.operation(op, self.kernel.type_of(*value), to);
                self.emit(instruction);
            }
            Stmt::Set(var, value) => drop(self.emit(Instruction::Copy { to: var.0, from: self.slot(*value) })),
            Stmt::Load { results, access } => {
                for (item, &result) in results.iter().enumerate() {
                    let (index, touch) = self.touch(TouchKind::Read, access, item);
                    let to = self.define(result, live);
                    self.emit(Instruction::Load { to, index, touch });
                }
            }
            Stmt::Store { values, access } => {
                for (item, &value) in values.iter().enumerate() {
                    let (index, touch) = self.touch(TouchKind::Write, access, item);
                    self.emit(Instruction::Store { from: self.slot(value), index, touch });
                }
            }
            Stmt::If { condition, then, otherwise, .. } => {
                let mut jump = self.emit(Instruction::JumpUnless { condition: self.slot(*condition), target: 0 });
                self.block(then);
                if !otherwise.is_empty() {
                    let skip = self.emit(Instruction::Jump(0));
                    self.land(std::mem::replace(&mut jump, skip));
                    self.block(otherwise);
                }
                self.land(jump);
            }
            Stmt::Loop { body, loc } => {
                let id = self.code.loops.len() as u32;
                self.emit(Instruction::Enter(id));
                let steering = steering(body).into_iter().map(|var| (var.0, self.fresh(1))).collect();
                let (seen, idle) = (self.fresh(1), self.fresh(1));
                self.code.loops.push(Loop { start: self.here(), loc: *loc, steering, seen, idle });
                self.block(body);
                self.emit(Instruction::Repeat(id));
            }
            Stmt::For(counted) => {
                let count = Count {
                    counter: self.define(counted.counter, live),
                    end: self.slot(counted.end),
                    step: self.slot(counted.step),
                    target: 0,
                    narrow: self.kernel.type_of(counted.counter) == Scalar::I32,
                    inclusive: counted.inclusive,
                };
                self.emit(Instruction::Copy { to: count.counter, from: self.slot(counted.start) });
                let first = self.emit(Instruction::First(count));
                self.block(&counted.body);
                self.emit(Instruction::Next(Count { target: first + 1, ..count }));
                self.land(first);
            }
            Stmt::Scope { label, body } => {
                self.block(body);
                std::mem::take(&mut self.exits[label.index()]).into_iter().for_each(|jump| self.land(jump));
            }
            Stmt::Exit { label, .. } => {
                let jump = self.emit(Instruction::Jump(0));
                self.exits[label.index()].push(jump);
            }
            Stmt::Sync { group, scratch_only, loc } => {
                let instruction = self.meeting(*group, Purpose::Sync { scratch_only: *scratch_only }, *loc);
                self.emit(instruction);
            }
            Stmt::Fence => drop(self.emit(Instruction::Fence)),
            Stmt::Print { site, arguments } => {
                let message = self.message(*site, arguments);
                self.emit(Instruction::Print { message });
            }
            Stmt::RequireUniform { .. } => {}
        }
    }

    fn operation(&mut self, op: &Op, ty: Scalar, to: Slot) -> Instruction {
        let slot = |value: &Value| self.slot(*value);
        match op {
            Op::Get(var) => Instruction::Copy { to, from: var.0 },
            Op::Bitcast(a) | Op::AssumeUniform(_, a) => Instruction::Copy { to, from: slot(a) },
            Op::Unary(op, a) => Instruction::Unary { op: *op, ty, to, a: slot(a) },
            Op::Binary(op, a, b) => match (*op, self.kernel.type_of(*a), slot(a), slot(b)) {
                (BinaryOp::Add, Scalar::I64, a, b) => Instruction::AddIndex { to, a, b },
                (BinaryOp::Mul, Scalar::I64, a, b) => Instruction::MulIndex { to, a, b },
                (op, operands, a, b) => Instruction::Binary { apply: scalar::binary(op, operands), to, a, b },
            },
            Op::Fma(a, b, c) => Instruction::Fma { ty, to, a: slot(a), b: slot(b), c: slot(c) },
            Op::Math(function, arguments) => {
                let [a, b] = self.pair(arguments, arguments[0]);
                Instruction::Math { function: *function, ty, to, a, b }
            }
            Op::Cast(a) => Instruction::Cast { from: self.kernel.type_of(*a), ty, to, a: slot(a) },
            Op::Select(condition, a, b) => {
                Instruction::Select { to, condition: slot(condition), a: slot(a), b: slot(b) }
            }
            Op::Atomic { op, access, operands } => {
                let (index, touch) = self.touch(TouchKind::Atomic(*op), access, 0);
                Instruction::Atomic { to, index, touch, operands: self.pair(operands, access.index) }
            }
            Op::Shuffle { mode, value, lane, width, loc } => {
                let purpose = Purpose::Shuffle { mode: *mode, to, value: slot(value), lane: slot(lane) };
                self.meeting(Group::Warp(*width), purpose, *loc)
            }
            Op::Ballot { flag, width, loc } => {
                self.meeting(Group::Warp(*width), Purpose::Ballot { to, flag: slot(flag) }, *loc)
            }
            Op::Const(_) | Op::Input(_) | Op::Check(_) => unreachable!("these have fixed slots"),
        }
    }

    /// The slots of up to two values. `spare`, which the instruction uses anyway, stands for one that is missing.
    fn pair(&self, values: &[Value], spare: Value) -> [Slot; 2] {
        [0, 1].map(|i| self.slot(*values.get(i).unwrap_or(&spare)))
    }

    /// Describes the next instruction, which touches scalar `item` of `access`.
    fn touch(&mut self, kind: TouchKind, access: &Access, item: usize) -> (Index, u32) {
        let offset = i64::from(access.offset) + item as i64;
        self.code.touches.push(Touch { kind, buffer: access.buffer, offset, loc: access.loc, address: self.here() });
        let index = Index { slot: self.slot(access.index), narrow: self.kernel.type_of(access.index) == Scalar::I32 };
        (index, self.code.touches.len() as u32 - 1)
    }

    fn message(&mut self, site: SiteId, arguments: &[Value]) -> u32 {
        let arguments = arguments.iter().map(|&value| (self.slot(value), self.kernel.type_of(value))).collect();
        self.code.messages.push(Message { site, arguments });
        self.code.messages.len() as u32 - 1
    }

    fn meeting(&mut self, group: Group, purpose: Purpose, loc: Loc) -> Instruction {
        self.code.meetings.push(Meeting { group, purpose, loc });
        Instruction::Meet(self.code.meetings.len() as u32 - 1)
    }
}
