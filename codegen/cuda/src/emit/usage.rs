//! Which values the emitted code needs, and which of them can do without a name.

use kern_ir::{AtomicOp, BinaryOp, Check, For, Input, Kernel, Op, Part, Scalar, Stmt, UnaryOp, Value};
use kern_opt::tiles::instruction::Instruction;

use super::named::walk_parts;

/// The most operations that the report of a fault redoes for one value, to save a register in the hot path.
const MOST_REDONE: u32 = 24;
/// A loop of about this many iterations ends soon enough by itself.
const FEW_ITERATIONS: u128 = 1 << 20;

#[derive(Clone, Copy, Default)]
struct Facts<'a> {
    definition: Option<&'a Stmt>,
    live: bool,
    uses: u32,
    /// The straight run of statements that defines it. No variable changes within a run.
    run: u32,
    /// Whether some use is in another run, or needs a name.
    pinned: bool,
    /// How many operations compute it from the kernel's inputs alone, if a few do.
    redone_in: Option<u32>,
    /// Whether it is about as small as the arrays' dimensions, whatever the data.
    modest: bool,
    /// Whether neighbouring threads likely differ in it.
    is_own: bool,
    /// Whether it surely depends on the thread, if only through the place of a load.
    is_by_thread: bool,
    /// How much it grows in each iteration, if it is a loop's counter plus other terms.
    step: Option<u64>,
}

pub struct Usage<'a> {
    pub kernel: &'a Kernel,
    values: Vec<Facts<'a>>,
    pub live_vars: Vec<bool>,
    pub live_buffers: Vec<bool>,
    /// The buffers through whose atomics one thread can learn of another's data.
    pub signalling: Vec<bool>,
    runs: u32,
}

impl<'a> Usage<'a> {
    pub fn of(kernel: &'a Kernel) -> Usage<'a> {
        let mut usage = Usage {
            kernel,
            values: vec![Facts::default(); kernel.values.len()],
            live_vars: vec![false; kernel.vars.len()],
            live_buffers: vec![false; kernel.buffers.len()],
            signalling: vec![false; kernel.buffers.len()],
            runs: 0,
        };
        // The result of a named operation gets no definition, so nothing is assumed of it.
        walk_parts(kernel, &kernel.body, &mut |part| {
            if let Part::Stmt(stmt) = part {
                usage.define(stmt);
            }
        });
        usage.mark_live();
        usage.count(&kernel.body);
        usage
    }

    pub fn op(&self, value: Value) -> Option<&'a Op> {
        match self.values[value.index()].definition? {
            Stmt::Let(_, op) => Some(op),
            _ => None,
        }
    }

    pub fn is_live(&self, value: Value) -> bool {
        self.values[value.index()].live
    }

    /// Whether its expression can stand where it is used.
    pub fn can_inline(&self, value: Value) -> bool {
        let facts = &self.values[value.index()];
        match self.op(value) {
            Some(Op::Const(_) | Op::Input(_)) => true,
            Some(Op::Get(_)) => !facts.pinned,
            Some(op) => op.is_pure() && !facts.pinned && facts.uses == 1,
            None => false,
        }
    }

    /// Whether it can be computed again anywhere in the kernel.
    pub fn can_redo(&self, value: Value) -> bool {
        self.values[value.index()].redone_in.is_some()
    }

    pub fn is_loaded(&self, value: Value) -> bool {
        matches!(self.values[value.index()].definition, Some(Stmt::Load { .. }))
    }

    pub fn is_modest(&self, value: Value) -> bool {
        self.values[value.index()].modest
    }

    pub fn is_own(&self, value: Value) -> bool {
        self.values[value.index()].is_own
    }

    pub fn is_by_thread(&self, value: Value) -> bool {
        self.values[value.index()].is_by_thread
    }

    pub fn step(&self, value: Value) -> Option<u64> {
        self.values[value.index()].step
    }

    /// The `f32` that a half is rounded from. Two such are converted and packed in one instruction.
    pub fn rounded_from(&self, value: Value) -> Option<Value> {
        let Op::Cast(source) = *self.op(value)? else { return None };
        (self.kernel.type_of(value).is_half() && self.kernel.type_of(source) == Scalar::F32).then_some(source)
    }

    /// What is read of a value that is packed with its neighbour.
    fn unrounded(&self, value: Value) -> Value {
        self.rounded_from(value).unwrap_or(value)
    }

    /// Whether a statement is emitted.
    pub fn is_needed(&self, stmt: &Stmt) -> bool {
        match stmt {
            Stmt::Let(_, Op::Check(_) | Op::Atomic { .. }) => true,
            Stmt::Let(..) | Stmt::Load { .. } => stmt.results().iter().any(|&value| self.is_live(value)),
            Stmt::Set(var, _) => self.live_vars[var.index()],
            Stmt::RequireUniform { .. } => false,
            _ => true,
        }
    }

    fn define(&mut self, stmt: &'a Stmt) {
        let (mut redone_in, mut modest, mut is_by_thread) = (Some(1), true, false);
        stmt.operands(|operand| {
            let facts = &self.values[operand.index()];
            redone_in = redone_in.zip(facts.redone_in).map(|(a, b)| a + b);
            modest &= facts.modest;
            is_by_thread |= facts.is_by_thread;
        });
        let is_pure = matches!(stmt, Stmt::Let(_, op) if op.is_pure());
        modest &= match stmt {
            Stmt::Let(_, Op::Const(constant)) => constant.as_int().unsigned_abs() <= FEW_ITERATIONS,
            Stmt::Let(_, Op::Input(Input::Scalar { .. }) | Op::Binary(BinaryOp::Shl, ..)) => false,
            Stmt::Let(_, Op::Unary(UnaryOp::ReverseBits, _)) | Stmt::Load { .. } => false,
            Stmt::Let(..) => is_pure,
            _ => true,
        };
        let is_by_thread = match stmt {
            Stmt::Let(_, Op::Input(input)) => *input == Input::ThreadIdx(0),
            Stmt::For(counted) => self.is_by_thread(counted.start),
            Stmt::Let(_, Op::Check(_) | Op::Shuffle { .. } | Op::Ballot { .. }) => false,
            _ => is_by_thread,
        };
        let is_own = match *stmt {
            Stmt::Let(_, Op::Input(input)) => input == Input::ThreadIdx(0),
            Stmt::Let(_, Op::Binary(BinaryOp::Div | BinaryOp::Shr, ..)) => false,
            Stmt::Let(_, Op::Binary(_, a, b)) => self.is_own(a) || self.is_own(b),
            Stmt::Let(_, Op::Cast(a)) | Stmt::For(For { start: a, .. }) => self.is_own(a),
            _ => false,
        };
        let step = match *stmt {
            Stmt::For(For { step, .. }) if let Some(Op::Const(step)) = self.op(step) => Some(step.bits),
            Stmt::Let(_, Op::Binary(BinaryOp::Add, a, b)) => self.step(a).into_iter().chain(self.step(b)).min(),
            Stmt::Let(_, Op::Cast(a)) => self.step(a),
            _ => None,
        };
        for &value in stmt.results() {
            let ty = self.kernel.type_of(value);
            self.values[value.index()] = Facts {
                definition: Some(stmt),
                redone_in: redone_in.filter(|&count| is_pure && count <= MOST_REDONE),
                modest: !ty.is_float() && (ty.bytes() <= 2 || modest && ty.is_signed()),
                is_own,
                is_by_thread,
                step,
                ..Facts::default()
            };
        }
    }

    /// Visits each value that the statement's code reads, and says whether it must have a name.
    fn reads(&self, stmt: &Stmt, mut visit: impl FnMut(Value, bool)) {
        match stmt {
            Stmt::Let(_, Op::Check(Check { condition, arguments, thread, .. })) => {
                visit(*condition, true);
                arguments.iter().chain(thread).filter(|&&value| !self.can_redo(value)).for_each(|&v| visit(v, true));
            }
            Stmt::Store { values, access } if values.len() > 1 => {
                [access.index, access.allowed].into_iter().for_each(|value| visit(value, true));
                let in_pairs = super::pairs::stores_pairs(self.kernel, access, values.len());
                for items in values.chunks(2) {
                    match in_pairs.then(|| self.computed_pair(items[0], items[1])).flatten() {
                        Some(pair) => pair.leaves(&mut |value| visit(value, true)),
                        None => items.iter().for_each(|&value| visit(self.unrounded(value), true)),
                    }
                }
            }
            // An expression in an arm of `?:` would be a branch, and one in the head of a loop would be run again.
            Stmt::Let(_, Op::Select(condition, a, b)) => {
                visit(*condition, false);
                [a, b].into_iter().for_each(|&value| visit(value, true));
            }
            // A later extreme may read what this one starts from.
            Stmt::Let(_, op) if let Some((_, [before, wide, _])) = self.extreme_with_half(op) => {
                visit(before, true);
                visit(wide, false);
            }
            Stmt::For(_) => stmt.operands(|&value| visit(value, true)),
            _ => stmt.operands(|&value| visit(value, stmt.results().len() > 1)),
        }
    }

    fn mark_live(&mut self) {
        let mut assignments = vec![Vec::new(); self.kernel.vars.len()];
        let mut pending = Vec::new();
        walk_parts(self.kernel, &self.kernel.body, &mut |part| match part {
            Part::Named(named) => pending.extend(named.operands.iter().map(|operand| self.unrounded(*operand))),
            Part::Stmt(Stmt::Set(var, value)) => assignments[var.index()].push(*value),
            Part::Stmt(stmt) if self.is_needed(stmt) => self.reads(stmt, |value, _| pending.push(value)),
            Part::Stmt(_) => {}
        });
        while let Some(value) = pending.pop() {
            let facts = &mut self.values[value.index()];
            match (std::mem::replace(&mut facts.live, true), facts.definition) {
                (false, Some(Stmt::Let(_, Op::Get(var)))) => {
                    self.live_vars[var.index()] = true;
                    pending.append(&mut assignments[var.index()]);
                }
                (false, Some(stmt)) => self.reads(stmt, |value, _| pending.push(value)),
                _ => {}
            }
        }
    }

    fn count(&mut self, block: &[Stmt]) {
        let mut read = Vec::new();
        for part in self.kernel.parts(block) {
            let stmt = match part {
                Part::Stmt(stmt) if self.is_needed(stmt) => stmt,
                Part::Stmt(_) => continue,
                Part::Named(named) => {
                    for operand in named.operands {
                        let read = self.unrounded(*operand);
                        self.values[read.index()].pinned = true;
                    }
                    // An instruction's buffer is only a name for all of shared memory.
                    let buffers = named.operation.buffers.iter().filter(|_| Instruction::of(named.operation).is_none());
                    buffers.for_each(|buffer| self.live_buffers[buffer.index()] = true);
                    continue;
                }
            };
            self.reads(stmt, |value, pinned| read.push((value, pinned)));
            for (value, pinned) in read.drain(..) {
                let facts = &mut self.values[value.index()];
                facts.uses += 1;
                facts.pinned |= pinned || facts.run != self.runs;
            }
            stmt.results().iter().for_each(|value| self.values[value.index()].run = self.runs);
            if let Some(access) = stmt.access() {
                self.live_buffers[access.buffer.index()] = true;
            }
            if let Stmt::Let(old, Op::Atomic { op, access, .. }) = stmt {
                self.signalling[access.buffer.index()] |= self.is_live(*old) || *op == AtomicOp::Store;
            }
            self.runs += u32::from(matches!(stmt, Stmt::Set(..)));
            for nested in stmt.blocks() {
                self.runs += 1;
                self.count(nested);
                self.runs += 1;
            }
        }
    }
}
