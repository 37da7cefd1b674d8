//! Reversing a loop that has a state, from a stack of checkpoints.
//!
//! They are spaced as in Griewank's binomial checkpointing, so that 64 of them reverse a million turns by running each
//! about five times.

use kern_ir::tile::Window;
use kern_ir::{BinaryOp, BufferId, Loc, Scalar, Stmt, Storage, UnaryOp, Value};

use super::Reverse;
use super::loops::{Held, Part};
use crate::code::Code;

/// Checkpoints lie a multiple of this many turns apart, so that choosing them costs each turn little.
const RUN: i64 = 24;

/// Where the checkpoints of one part of the state are.
#[derive(Clone, Copy)]
enum Stack {
    Local(BufferId),
    /// Tiles lie one below another in scratch.
    Tiles(Window),
}

impl Reverse<'_> {
    fn type_and_len(&self, held: Held) -> (Scalar, u32) {
        match held {
            Held::Var(var) | Held::Tape(_, var) => (self.b.kernel.vars[var.index()], 1),
            Held::Local(buffer, len) => (self.b.kernel.buffer(buffer).scalar, len),
            // It takes none of a thread's room.
            Held::Tile(tile) => (self.b.kernel.buffer(tile.buffer).scalar, 0),
        }
    }

    fn new_stack(&mut self, held: Held, slots: u32) -> Stack {
        match (held, self.type_and_len(held)) {
            (Held::Tile(tile), (scalar, _)) => Stack::Tiles(self.slots_for(scalar, tile.shape, slots)),
            (_, (scalar, len)) => Stack::Local(self.new_buffer("", scalar, Storage::Local { len: len * slots })),
        }
    }

    /// Moves a part of the state into its slot if it `saves`, and else out of it.
    fn exchange(&mut self, held: Held, stack: Stack, slot: Value, saves: bool) {
        match (held, stack) {
            (Held::Tile(variable), Stack::Tiles(mut window)) => {
                window.origin[0] = self.with(BinaryOp::Mul, slot, variable.shape[0].into());
                let tile = if saves { self.get_tile(variable) } else { self.load_tile(window, variable.shape, None) };
                if saves { self.store_tile(window, tile, false) } else { self.set_tile(variable, tile) }
            }
            (Held::Local(buffer, len), Stack::Local(stack)) => {
                let (kept, own) = ((stack, self.with(BinaryOp::Mul, slot, len.into())), (buffer, self.index(0)));
                self.copy_local(len, if saves { [kept, own] } else { [own, kept] });
            }
            (Held::Var(var) | Held::Tape(_, var), Stack::Local(stack)) => {
                let value = if saves { self.b.get(var) } else { self.load_at(stack, slot) };
                match held {
                    _ if saves => self.store(stack, slot, value),
                    Held::Tape(old, _) => self.rewind(old, value),
                    _ => self.set(var, value),
                }
            }
            _ => unreachable!("a stack is of its part's kind"),
        }
    }

    /// Reverses `turns` turns. `advance` runs the turn of a number, and `turn` reverses it.
    pub(super) fn checkpoints(
        &mut self,
        turns: Value,
        parts: &[Part],
        advance: impl FnOnce(&mut Self, Value),
        turn: impl FnOnce(&mut Self, Value),
    ) {
        let slots =
            slots(parts.iter().map(|part| self.type_and_len(part.first)).map(|(ty, len)| ty.bytes() * len).sum());
        let slots = if parts.iter().any(|part| matches!(part.first, Held::Tile(_))) { slots.min(8) } else { slots };
        let slots = self.b.as_constant(turns).map_or(slots, |turns| turns.as_int().clamp(1, slots.into()) as u32);
        let stacks: Vec<_> = parts.iter().map(|part| self.new_stack(part.first, slots)).collect();
        let (numbers, zero) = (self.new_buffer("", Scalar::I64, Storage::Local { len: slots }), self.index(0));
        parts.iter().zip(&stacks).for_each(|(part, stack)| self.exchange(part.first, *stack, zero, true));
        self.store(numbers, zero, zero);
        let ([left, top], run) = ([turns, zero].map(|value| self.var_of(value)), i64::from(slots / 2).clamp(1, RUN));
        let exchange = |this: &mut Self, slot: Value, saves: bool| {
            parts.iter().zip(&stacks).for_each(|(part, stack)| this.exchange(part.working, *stack, slot, saves));
        };
        self.repeat(|this, done| {
            let (end, slot) = (this.b.get(left), this.b.get(top));
            let is_done = this.with(BinaryOp::Le, end, 0);
            this.exit_if(is_done, done);
            let (start, all) = (this.load_at(numbers, slot), this.index(slots));
            let (gap, room, shift) = (this.sub(end, start), this.sub(all, slot), this.sub(slot, start));
            // If each of the turns that are left has a slot, they are all saved and then reversed.
            let (fits, last) = (this.b.binary(BinaryOp::Le, gap, room), this.with(BinaryOp::Sub, end, 1));
            let (stop, is_far) = (this.var_of(last), this.b.unary(UnaryOp::Not, fits));
            this.when(is_far, |this| {
                let (ahead, free) = (this.sub(last, start), this.with(BinaryOp::Sub, room, run + 1));
                let runs = this.with(BinaryOp::Div, ahead, run);
                let runs = this.stride(runs, free);
                let distance = this.with(BinaryOp::Mul, runs, run);
                let next = this.add(start, distance);
                this.set(stop, next);
            });
            let (stop, number) = (this.b.get(stop), this.b.kernel.new_value(Scalar::I64));
            exchange(this, slot, false);
            let body = this.nested(|this| {
                advance(this, number);
                this.when(fits, |this| {
                    let own = this.add(number, shift);
                    let next = this.with(BinaryOp::Add, own, 1);
                    exchange(this, next, true);
                });
            });
            this.count(number, [start, stop], body);
            let then = this.nested(|this| {
                this.backwards([start, end], |this, number| {
                    let own = this.add(number, shift);
                    exchange(this, own, false);
                    turn(this, number);
                });
                let below = this.with(BinaryOp::Sub, slot, 1);
                this.set(top, below);
                this.set(left, start);
            });
            let otherwise = this.nested(|this| {
                let above = this.with(BinaryOp::Add, slot, 1);
                this.set(top, above);
                this.store(numbers, above, stop);
                exchange(this, above, true);
            });
            this.b.push(Stmt::If { condition: fits, then, otherwise, loc: Loc::KERNEL });
        });
    }

    /// How many runs of turns to go before the next checkpoint, when the last is `gap` ahead. With `free` slots, going
    /// through each `r` times reverses `binomial(free + r, r)` of them, and `r / (free + r)` of those come before the first.
    fn stride(&mut self, gap: Value, free: Value) -> Value {
        let (one, is_full) = (self.index(1), self.with(BinaryOp::Le, free, 0));
        let least = self.b.select(is_full, gap, one);
        let (stride, is_far, has_room) =
            (self.var_of(least), self.b.binary(BinaryOp::Lt, free, gap), self.b.unary(UnaryOp::Not, is_full));
        let is_spaced = self.b.binary(BinaryOp::And, is_far, has_room);
        self.when(is_spaced, |this| {
            let [length, free, one] = [gap, free, one].map(|value| this.b.cast(value, Scalar::F64));
            let [runs, reach, before] = [this.zero(Scalar::F64), one, one].map(|value| this.var_of(value));
            this.repeat(|this, enough| {
                let (runs, reached) = (this.increase(runs, one), this.b.get(reach));
                let total = this.add(free, runs);
                let growth = this.div(total, runs);
                let further = this.mul(reached, growth);
                this.set(before, growth);
                this.set(reach, further);
                let is_enough = this.b.binary(BinaryOp::Lt, length, further);
                this.exit_if(is_enough, enough);
            });
            let growth = this.b.get(before);
            let share = this.div(length, growth);
            let share = this.b.cast(share, Scalar::I64);
            let share = this.with(BinaryOp::Max, share, 1);
            let share = this.b.binary(BinaryOp::Min, share, gap);
            this.set(stride, share);
        });
        self.b.get(stride)
    }
}

/// How many checkpoints a state of this size gets. A GPU sets the room aside for every thread that it can hold.
fn slots(bytes: u32) -> u32 {
    match bytes {
        ..=32 => 64,
        33..=128 => 32,
        129..=2048 => 16,
        2049..=16384 => 8,
        _ => 3,
    }
}
