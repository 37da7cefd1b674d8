//! Joins reservations: atomic additions to one counter whose old values are used, as in appending to a list.
//!
//! A counter takes one addition at a time, so a thread makes one for all its items, and shares out the run that it gets.
//!
//! ```text
//! if p { a = atomic_add(n, 1); f(a) }         a = atomic_add(n, p + q) if p || q; b = a + p
//! if q { b = atomic_add(n, 1); f(b) }    =>   if p { f(a) }; if q { f(b) }
//! ```

use kern_ir::{Access, AtomicOp, BinaryOp, Block, Builder, Kernel, Op, Stmt, UnaryOp, Value};
use rustc_hash::FxHashSet;

use super::arms::computation_of;
use super::overlap::is_passive;
use super::strides::Strides;
use super::updates::Updates;
use crate::simplify;
use crate::writer::rewrite;

/// The most that every item computes for a reservation that it may not make.
const MOST_STATEMENTS: usize = 24;

#[derive(Clone, Copy)]
pub struct Reservation {
    old: Value,
    pub access: Access,
    amount: Value,
}

impl Reservation {
    pub fn of(kernel: &Kernel, updates: &Updates, stmt: &Stmt) -> Option<Reservation> {
        let &Stmt::Let(old, Op::Atomic { op: AtomicOp::Add, access, ref operands }) = stmt else { return None };
        let amount = operands[0];
        (kernel.type_of(old).is_int() && updates.op(stmt).is_none()).then_some(Reservation { old, access, amount })
    }

    fn stmt(self) -> Stmt {
        Stmt::Let(self.old, Op::Atomic { op: AtomicOp::Add, access: self.access, operands: vec![self.amount] })
    }
}

/// Puts each that neighbours share before its branch, under the branch's condition. Those of a thread's items will then
/// stand in a row.
pub fn hoist_reservations(kernel: Kernel) -> Kernel {
    let (updates, along, mut has_hoisted) = (Updates::of(&kernel), Strides::between_threads(&kernel), false);
    let kernel = rewrite(kernel, &mut |b, mut stmt| {
        if let Stmt::If { condition, then, otherwise, .. } = &mut stmt {
            for (arm, holds) in [(then, true), (otherwise, false)] {
                let Some((computation, mut first)) = take_first(&b.kernel, &updates, &along, arm) else { continue };
                b.extend(computation);
                let is_taken = if holds { *condition } else { b.unary(UnaryOp::Not, *condition) };
                first.access.allowed = b.binary(BinaryOp::And, is_taken, first.access.allowed);
                b.push(first.stmt());
                has_hoisted = true;
            }
        }
        b.push(stmt);
    });
    // This gives the values that are computed again numbers of their own.
    if has_hoisted { simplify::once(&kernel) } else { kernel }
}

/// An arm's first effect, if it is a reservation that needs only a little arithmetic, and that arithmetic.
fn take_first(kernel: &Kernel, updates: &Updates, along: &Strides, arm: &mut Block) -> Option<(Block, Reservation)> {
    let at = arm.iter().position(|stmt| !is_passive(kernel, stmt))?;
    let first = Reservation::of(kernel, updates, &arm[at]).filter(|it| along.of(it.access.index) == Some(0))?;
    let computation = computation_of([first.access.index, first.access.allowed, first.amount], &arm[..at]);
    let is_read = |stmt: &&Stmt| matches!(stmt, Stmt::Load { .. } | Stmt::Let(_, Op::Get(_)));
    let read: FxHashSet<_> = arm[..at].iter().filter(is_read).flat_map(Stmt::results).copied().collect();
    let mut suits = computation.len() <= MOST_STATEMENTS;
    for stmt in computation.iter().chain([&arm[at]]) {
        stmt.operands(|operand| suits &= !read.contains(operand));
    }
    suits.then(|| arm.remove(at)).map(|_| (computation, first))
}

/// Equal indices must be one value by now.
pub fn join_reservations(mut kernel: Kernel) -> Kernel {
    let (updates, body) = (Updates::of(&kernel), std::mem::take(&mut kernel.body));
    let mut b = Builder::new(kernel);
    append_joined(&mut b, &updates, body);
    b.finish()
}

fn append_joined(b: &mut Builder, updates: &Updates, block: Block) {
    let mut waiting = Vec::<Reservation>::new();
    for mut stmt in block {
        let (own, place) = (Reservation::of(&b.kernel, updates, &stmt), |it: Access| (it.buffer, it.index, it.offset));
        let mut may_pass = match own.zip(waiting.first()) {
            Some((own, first)) => place(own.access) == place(first.access),
            None => is_passive(&b.kernel, &stmt),
        };
        stmt.operands(|operand| may_pass &= waiting.iter().all(|it| it.old != *operand));
        if !may_pass {
            join(b, std::mem::take(&mut waiting));
        }
        for nested in stmt.blocks_mut() {
            b.open();
            append_joined(b, updates, std::mem::take(nested));
            *nested = b.close();
        }
        match own {
            Some(own) => waiting.push(own),
            None => b.push(stmt),
        }
    }
    join(b, waiting);
}

fn join(b: &mut Builder, all: Vec<Reservation>) {
    let [first, _, ..] = all[..] else { return all.into_iter().for_each(|only| b.push(only.stmt())) };
    let ty = b.type_of(first.old);
    let (zero, mut access) = (b.int(ty, 0), first.access);
    let (mut total, mut offsets) = (zero, Vec::new());
    for Reservation { access: Access { allowed, .. }, amount, .. } in &all {
        offsets.push(total);
        let amount = b.select(*allowed, *amount, zero);
        total = b.binary(BinaryOp::Add, total, amount);
        access.allowed = b.binary(BinaryOp::Or, access.allowed, *allowed);
    }
    let start = b.kernel.new_value(ty);
    b.push(Reservation { old: start, access, amount: total }.stmt());
    for (own, offset) in all.into_iter().zip(offsets) {
        let old = b.binary(BinaryOp::Add, start, offset);
        b.push(Stmt::Let(own.old, Op::Select(own.access.allowed, old, zero)));
    }
}
