//! Warns of a `+=` that is sure to race: every thread along some axis of the launch makes it, on one element.
//!
//! Each value gets the set of axes that it may depend on. In `threads(m, n)`, with `(i, j) = tid()`, the index of
//! `sums[i] += x[i, j]` lacks the second axis, and no condition around it has that axis either.

use kern_frontend::{Code, Diagnostic};
use kern_ir::{Access, Constant, Form, Input, Kernel, Node, Op, Stmt, Storage, Term};

use super::Lowering;

/// One bit for each axis of `tid()` or `thread_idx`, and then one for each of `block_idx`.
type Axes = u8;

const THREAD_AXES: Axes = 0b111;
/// What another thread may have written depends on anything.
const ALL_AXES: Axes = 0b11_1111;
/// The result of an atomic. Where one steers the threads, they may be taking turns under a lock.
const ATOMIC: Axes = 0b111_1111;
/// Dependence that takes longer to type_literals is not worth a warning.
const MOST_PASSES: usize = 8;

#[derive(Clone, PartialEq)]
struct Dependence {
    values: Vec<Axes>,
    vars: Vec<Axes>,
    /// Of what is stored in each of a thread's own arrays.
    buffers: Vec<Axes>,
    /// Of the conditions under which each scope is left.
    exits: Vec<Axes>,
    /// Of all the conditions in the kernel.
    conditions: Axes,
}

impl Dependence {
    /// One pass. It lists each store with the axes of its index and of the conditions around it.
    fn block(&mut self, kernel: &Kernel, block: &[Stmt], control: Axes, stores: &mut Vec<(Access, Axes)>) {
        self.conditions |= control;
        for stmt in block {
            let mut axes = 0;
            stmt.operands(|operand| axes |= self.values[operand.index()]);
            match stmt {
                Stmt::Let(_, Op::Input(Input::Tid(axis) | Input::ThreadIdx(axis))) => axes = 1 << axis,
                Stmt::Let(_, Op::Input(Input::BlockIdx(axis))) => axes = 8 << axis,
                Stmt::Let(_, Op::Get(var)) => axes = self.vars[var.index()],
                Stmt::Let(_, Op::Atomic { .. }) => axes = ATOMIC,
                Stmt::Let(_, Op::Shuffle { .. } | Op::Ballot { .. }) => axes |= ALL_AXES,
                Stmt::Load { access, .. } if is_local(kernel, access) => axes |= self.buffers[access.buffer.index()],
                Stmt::Load { access, .. } if !kernel.is_read_only(access.buffer) => axes |= ALL_AXES,
                Stmt::Store { access, .. } if is_local(kernel, access) => {
                    self.buffers[access.buffer.index()] |= axes | control;
                }
                Stmt::Store { access, .. } => stores.push((*access, self.values[access.index.index()] | control)),
                Stmt::Set(var, _) => self.vars[var.index()] |= axes | control,
                Stmt::Scope { label, .. } => axes = self.exits[label.index()],
                Stmt::Exit { label, .. } => self.exits[label.index()] |= control,
                _ => {}
            }
            stmt.results().iter().for_each(|result| self.values[result.index()] = axes);
            stmt.blocks().for_each(|nested| self.block(kernel, nested, control | axes, stores));
        }
    }
}

fn is_local(kernel: &Kernel, access: &Access) -> bool {
    matches!(kernel.buffer(access.buffer).storage, Storage::Local { .. })
}

/// The axes along which a launch may have several threads.
fn launch_axes(kernel: &Kernel) -> Axes {
    let is_long = |extent: &Term| kernel.signature.formulas.node(*extent) != Node::Const(Constant::from(1i64));
    let long: Vec<_> = match &kernel.signature.form {
        Form::Flat(extents) => extents.iter().map(is_long).collect(),
        Form::Blocks { grid, block } => {
            block.iter().map(|extent| *extent > 1).chain(grid.iter().map(is_long)).collect()
        }
    };
    long.into_iter().enumerate().map(|(axis, is_long)| Axes::from(is_long) << axis).sum()
}

/// Each store to memory with the axes that tell its threads apart, unless the threads may be taking turns.
fn stores(kernel: &Kernel) -> Option<Vec<(Access, Axes)>> {
    let mut known = Dependence {
        values: vec![0; kernel.values.len()],
        vars: vec![0; kernel.vars.len()],
        buffers: vec![0; kernel.buffers.len()],
        exits: vec![0; kernel.labels as usize],
        conditions: 0,
    };
    for _ in 0..MOST_PASSES {
        let (before, mut stores) = (known.clone(), Vec::new());
        known.block(kernel, &kernel.body, 0, &mut stores);
        if known == before {
            return (known.conditions != ATOMIC).then_some(stores);
        }
    }
    None
}

impl Lowering<'_> {
    pub(super) fn certain_races(&self, kernel: &Kernel) -> Vec<Diagnostic> {
        if self.updates.is_empty() {
            return Vec::new();
        }
        let races = |(access, axes): &(Access, Axes)| {
            let is_shared = matches!(kernel.buffer(access.buffer).storage, Storage::Shared { .. });
            let sharers = launch_axes(kernel) & if is_shared { THREAD_AXES } else { ALL_AXES };
            self.updates.contains(&access.loc) && sharers & !axes != 0
        };
        let warning = |(access, _): (Access, Axes)| {
            Diagnostic::new(Code::Race, self.user_place(access.loc), "many threads update this element at once")
                .here("each reads the old value and writes its own, so updates are lost")
                .help(
                    "`+=` and its kin are not atomic: use `atomic_add` or another atomic, or reduce with `coop` first",
                )
        };
        stores(kernel).into_iter().flatten().filter(races).map(warning).collect()
    }
}
