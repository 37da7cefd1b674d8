//! Splitting a kernel into barrier regions, which is also known as loop fission at barriers.
//!
//! Control flow that holds a barrier is the same for the whole block, so it runs once. Each region of code between
//! such statements runs for one gang after another. A thread that leaves a scope from inside a region sets that
//! scope's flag, and sits out the regions that follow until the scope ends. Where a barrier would come first, all
//! threads have left or none, so the block follows the first thread.
//!
//! What all threads would compute or load alike is done once, before its region. A barrier is dropped if the
//! region before it touches nothing that it orders.
//!
//! ```text
//! for k in 0..n {                  for k in 0..n {
//!   tile[t] = x[k, t]                for each gang { tile[t] = x[k, t] }
//!   barrier()                 =>     for each gang { sum += tile[63 - t] }
//!   sum += tile[63 - t] }          }
//! ```

use kern_ir::{
    Access, BinaryOp, Block, Dialect, For, Group, Input, Kernel, Label, Loc, Op, Scalar, Stmt, Storage, Value, Var,
    walk,
};
use rustc_hash::FxHashSet;

/// The kernel without barriers, and the labels of the scopes that are regions. Unlike in other trees, the values
/// that a region defines are visible after it.
pub fn split_at_barriers(mut kernel: Kernel) -> (Kernel, FxHashSet<Label>) {
    let body = std::mem::take(&mut kernel.body);
    let mut exited = FxHashSet::default();
    walk(&body, &mut |stmt| {
        if let Stmt::Exit { label, .. } = stmt {
            exited.insert(*label);
        }
    });
    let mut splitter = Splitter { kernel, exited, ..Splitter::default() };
    splitter.kernel.body = splitter.block(body, false, Run::default());
    let Splitter { kernel, regions, .. } = splitter;
    debug_assert_eq!(kernel.verify_as(Dialect::Split(&Vec::from_iter(regions.iter().copied()))), Ok(()), "{kernel:#}");
    (kernel, regions)
}

#[derive(Default)]
struct Splitter {
    kernel: Kernel,
    exited: FxHashSet<Label>,
    regions: FxHashSet<Label>,
    /// The values that are computed once for the block.
    shared: FxHashSet<Value>,
    /// The enclosing scopes that hold a barrier, outermost first.
    scopes: Vec<Open>,
}

#[derive(Clone)]
struct Open {
    label: Label,
    flag: Var,
    /// Whether some thread may have left it, here or where an inner scope ends.
    is_left: bool,
    /// The outer scopes that had been left when the block jumped to this one's end.
    brings: Vec<usize>,
}

/// The statements that will be the next region.
#[derive(Default)]
struct Run {
    /// Those for all threads, also the ones that have left.
    prologue: Block,
    body: Block,
    /// Whether a thread may write memory, wait for others or leave in the body so far.
    has_effects: bool,
}

fn is_barrier(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Sync { group: Group::Block, .. })
}

impl Splitter {
    fn block(&mut self, statements: Block, repeats: bool, mut run: Run) -> Block {
        let mut out = Vec::new();
        self.statements(statements, &mut run, &mut out);
        self.finish(run, repeats, &mut out);
        out
    }

    fn statements(&mut self, statements: Block, run: &mut Run, out: &mut Block) {
        for stmt in statements {
            match stmt {
                _ if self.is_shared(&stmt, run) => {
                    self.shared.extend(stmt.results());
                    out.push(stmt);
                }
                Stmt::Sync { group: Group::Block, scratch_only, .. }
                    if !run.body.iter().any(|stmt| stmt.any(&mut |stmt| self.is_ordered(stmt, scratch_only))) => {}
                Stmt::Scope { label, body } if !self.exited.contains(&label) => self.statements(body, run, out),
                _ if !stmt.any(&mut is_barrier) => {
                    run.has_effects |= stmt.any(&mut |stmt| self.has_effect(stmt));
                    run.body.push(stmt);
                }
                _ => {
                    self.finish(std::mem::take(run), true, out);
                    out.extend(self.control(stmt));
                }
            }
        }
    }

    /// Whether a statement can run once for the block, before the run's region.
    fn is_shared(&self, stmt: &Stmt, run: &Run) -> bool {
        let comes_first = !run.has_effects && self.scopes.iter().all(|open| !open.is_left);
        let mut is_shared = match stmt {
            Stmt::Let(_, Op::Check(_)) => comes_first,
            Stmt::Let(_, op) => op.is_pure() && !matches!(op, Op::Input(Input::ThreadIdx(_))),
            Stmt::Load { access, .. } => comes_first && !self.is_local(access),
            _ => false,
        };
        stmt.operands(|operand| is_shared &= self.shared.contains(operand));
        is_shared
    }

    fn is_local(&self, access: &Access) -> bool {
        matches!(self.kernel.buffer(access.buffer).storage, Storage::Local { .. })
    }

    fn has_effect(&self, stmt: &Stmt) -> bool {
        match stmt {
            Stmt::Store { access, .. } => !self.is_local(access),
            Stmt::Exit { label, .. } => self.scopes.iter().any(|open| open.label == *label),
            _ => matches!(stmt, Stmt::Let(_, Op::Atomic { .. }) | Stmt::Loop { .. } | Stmt::Print { .. } | Stmt::Fence),
        }
    }

    /// Whether a barrier must keep a statement before it from all that follows. Another block may wait for an atomic.
    fn is_ordered(&self, stmt: &Stmt, scratch_only: bool) -> bool {
        let is_covered = |access: &Access| match self.kernel.buffer(access.buffer).storage {
            Storage::Shared { scratch, .. } => scratch || !scratch_only,
            Storage::Param(_) => !scratch_only && !self.kernel.is_read_only(access.buffer),
            Storage::Local { .. } | Storage::Table(_) => false,
        };
        matches!(stmt, Stmt::Let(_, Op::Atomic { .. }) | Stmt::Print { .. }) || stmt.access().is_some_and(is_covered)
    }

    /// Splits the blocks of a statement that all threads reach.
    fn control(&mut self, mut stmt: Stmt) -> Option<Stmt> {
        match &mut stmt {
            Stmt::If { then, otherwise, .. } => {
                *then = self.block(std::mem::take(then), false, Run::default());
                let left: Vec<_> = self.scopes.iter_mut().map(|open| std::mem::take(&mut open.is_left)).collect();
                *otherwise = self.block(std::mem::take(otherwise), false, Run::default());
                self.scopes.iter_mut().zip(left).for_each(|(open, is_left)| open.is_left |= is_left);
            }
            Stmt::Loop { body, .. } => *body = self.block(std::mem::take(body), true, Run::default()),
            Stmt::For(For { counter, body, .. }) => {
                self.shared.insert(*counter);
                *body = self.block(std::mem::take(body), true, Run::default());
            }
            Stmt::Scope { label, body } => {
                let flag = self.kernel.new_var(Scalar::Bool);
                self.scopes.push(Open { label: *label, flag, is_left: false, brings: Vec::new() });
                let run = Run { prologue: self.set(flag, false).into(), ..Run::default() };
                *body = self.block(std::mem::take(body), false, run);
                let open = self.scopes.pop()?;
                open.brings.into_iter().for_each(|outer| self.scopes[outer].is_left = true);
            }
            Stmt::Sync { .. } => return None,
            _ => unreachable!("no other statement holds a barrier"),
        }
        Some(stmt)
    }

    fn define(&mut self, op: Op, block: &mut Block) -> Value {
        let value = self.kernel.new_value(Scalar::Bool);
        block.push(Stmt::Let(value, op));
        value
    }

    fn set(&mut self, flag: Var, to: bool) -> [Stmt; 2] {
        let value = self.kernel.new_value(Scalar::Bool);
        [Stmt::Let(value, Op::Const(to.into())), Stmt::Set(flag, value)]
    }

    /// Whether the thread has left a scope, if it may have.
    fn has_left(&mut self, block: &mut Block) -> Option<Value> {
        let flags: Vec<_> = self.scopes.iter().filter(|open| open.is_left).map(|open| open.flag).collect();
        let flags: Vec<_> = flags.into_iter().map(|flag| self.define(Op::Get(flag), block)).collect();
        flags.into_iter().reduce(|a, b| self.define(Op::Binary(BinaryOp::Or, a, b), block))
    }

    /// Appends the run as a region. If the threads meet next, the block then follows those that have left.
    fn finish(&mut self, Run { prologue: mut region, mut body, .. }: Run, meet: bool, out: &mut Block) {
        let exit_if = |condition, label| Stmt::If {
            condition,
            then: vec![Stmt::Exit { label, loc: Loc::KERNEL }],
            otherwise: Vec::new(),
            loc: Loc::KERNEL,
        };
        if !body.is_empty() {
            let label = self.kernel.new_label();
            let guard = self.has_left(&mut region).map(|has_left| exit_if(has_left, label));
            self.redirect(&mut body, label);
            region.push(Stmt::Scope { label, body: guard.into_iter().chain(body).collect() });
        }
        let has_left = if meet { self.has_left(&mut region) } else { None };
        if !region.is_empty() {
            let label = self.kernel.new_label();
            self.regions.insert(label);
            out.push(Stmt::Scope { label, body: region });
        }
        let Some(has_left) = has_left else { return };
        let mut left: Vec<_> =
            (0..self.scopes.len()).filter(|&i| std::mem::take(&mut self.scopes[i].is_left)).collect();
        if let Some(innermost) = left.pop() {
            self.scopes[innermost].brings.extend(left);
            out.push(exit_if(has_left, self.scopes[innermost].label));
        }
    }

    /// Makes each exit from a scope that holds a barrier set its flag, and leave `region` instead.
    fn redirect(&mut self, block: &mut Block, region: Label) {
        block.iter_mut().flat_map(Stmt::blocks_mut).for_each(|nested| self.redirect(nested, region));
        if let Some(&Stmt::Exit { label, loc }) = block.last()
            && let Some(open) = self.scopes.iter_mut().find(|open| open.label == label)
        {
            open.is_left = true;
            let flag = open.flag;
            block.pop();
            block.extend(self.set(flag, true));
            block.push(Stmt::Exit { label: region, loc });
        }
    }
}
