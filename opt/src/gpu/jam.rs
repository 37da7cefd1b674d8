//! Runs several logical threads of a flat kernel in one, a statement of each in turn.
//!
//! Logical threads are independent, so any interleaving is one that the program allows. This one puts their loads next
//! to each other, where they can overlap and merge.

use kern_ir::{BinaryOp, Block, BufferId, Builder, Input, Kernel, Label, Op, Stmt, Storage, Value, Var, walk};

use super::tile::Strides;
use crate::writer::{head, size};

/// How many `if`s within each other get a second version, for when all the items agree.
const VERSIONED: usize = 2;

/// The values that may differ between items whose `tid()` differs in these axes.
pub fn varying(kernel: &Kernel, axes: &[bool]) -> Vec<bool> {
    spread(kernel, |stmt| match stmt {
        Stmt::Let(_, Op::Input(Input::Tid(axis))) => axes[*axis as usize],
        Stmt::Load { access, .. } => !kernel.is_read_only(access.buffer),
        _ => matches!(stmt, Stmt::Let(_, Op::Get(_) | Op::Atomic { .. })),
    })
}

/// The values that depend on the result of a statement that is a `source`.
fn spread(kernel: &Kernel, source: impl Fn(&Stmt) -> bool) -> Vec<bool> {
    let mut reached = vec![false; kernel.values.len()];
    walk(&kernel.body, &mut |stmt| {
        let mut is_reached = source(stmt);
        stmt.operands(|operand| is_reached |= reached[operand.index()]);
        stmt.results().iter().for_each(|result| reached[result.index()] = is_reached);
    });
    reached
}

/// Whether an `if` only loads and computes a little, so that it will become predicated loads and selects.
fn is_light(stmt: &Stmt) -> bool {
    const STATEMENTS: usize = 80;
    let is_heavy = |stmt: &Stmt| {
        matches!(stmt, Stmt::Store { .. } | Stmt::For(_) | Stmt::Let(_, Op::Atomic { .. } | Op::Math(..)))
    };
    size(std::slice::from_ref(stmt)) <= STATEMENTS && !stmt.any(&mut |stmt| is_heavy(stmt))
}

/// One logical thread: its own values, variables and arrays in the new kernel.
struct Item {
    tid: Vec<Value>,
    values: Vec<Value>,
    vars: Vec<Var>,
    buffers: Vec<BufferId>,
}

struct Jam<'a> {
    b: &'a mut Builder,
    old: &'a Kernel,
    items: Vec<Item>,
    /// The items' order by columns, and the strides that tell which accesses run down a column.
    by_columns: Vec<usize>,
    across: Strides,
    varying: Vec<bool>,
    from_data: Vec<bool>,
    labels: Vec<Label>,
}

/// Appends the body of `old` for each `tid`. They come in rows of `width`.
pub fn jam(b: &mut Builder, old: &Kernel, tids: &[Vec<Value>], width: usize) {
    let item = |tid: &Vec<Value>| {
        let vars = old.vars.iter().map(|ty| b.kernel.new_var(*ty)).collect();
        let buffer = |(id, buffer): (u32, &kern_ir::Buffer)| {
            if !matches!(buffer.storage, Storage::Local { .. }) {
                return BufferId(id);
            }
            b.kernel.buffers.push(buffer.clone());
            BufferId(b.kernel.buffers.len() as u32 - 1)
        };
        Item {
            tid: tid.clone(),
            values: vec![Value(0); old.values.len()],
            vars,
            buffers: (0..).zip(&old.buffers).map(buffer).collect(),
        }
    };
    let (items, all, rank) = (tids.iter().map(item).collect(), (0..tids.len()).collect::<Vec<_>>(), tids[0].len());
    let mut by_columns = all.clone();
    by_columns.sort_by_key(|item| if rank > 1 { item % width } else { 0 });
    let mut jam = Jam {
        b,
        old,
        items,
        by_columns,
        across: Strides::along(old, rank.saturating_sub(2)),
        varying: varying(old, &vec![true; rank]),
        from_data: spread(old, |stmt| matches!(stmt, Stmt::Load { .. } | Stmt::Let(_, Op::Get(_) | Op::Atomic { .. }))),
        labels: vec![Label(0); old.labels as usize],
    };
    jam.block(&old.body, &all, 0);
}

impl Jam<'_> {
    fn nested(&mut self, block: &[Stmt], items: &[usize], versioned: usize) -> Block {
        self.b.open();
        self.block(block, items, versioned);
        self.b.close()
    }

    fn block(&mut self, block: &[Stmt], items: &[usize], versioned: usize) {
        for stmt in block {
            let mut is_shared = matches!(stmt, Stmt::If { .. } | Stmt::For(_));
            stmt.operands(|operand| is_shared &= !self.varying[operand.index()]);
            match stmt {
                _ if is_shared || items.len() == 1 => self.stmt(stmt, items, versioned),
                Stmt::If { condition, then, otherwise, .. }
                    if versioned < VERSIONED && !self.from_data[condition.index()] && !is_light(stmt) =>
                {
                    self.version(stmt, *condition, size(then) >= size(otherwise), items, versioned);
                }
                Stmt::Store { access, .. } if self.across.of(access.index) == Some(1) => {
                    self.by_columns.clone().into_iter().for_each(|item| self.stmt(stmt, &[item], versioned));
                }
                _ => items.iter().for_each(|item| self.stmt(stmt, &[*item], versioned)),
            }
        }
    }

    /// An `if` on the items' places, such as a test for the border: where all take its larger arm, they do so together.
    fn version(&mut self, stmt: &Stmt, condition: Value, holds: bool, items: &[usize], versioned: usize) {
        let Stmt::If { then, otherwise, loc, .. } = stmt else { return };
        let join = if holds { BinaryOp::And } else { BinaryOp::Or };
        let conditions: Vec<_> = items.iter().map(|item| self.items[*item].values[condition.index()]).collect();
        let condition = conditions[1..].iter().fold(conditions[0], |all, one| self.b.binary(join, all, *one));
        let together = self.nested(if holds { then } else { otherwise }, items, versioned + 1);
        self.b.open();
        items.iter().for_each(|item| self.stmt(stmt, &[*item], versioned));
        let apart = self.b.close();
        let (then, otherwise) = if holds { (together, apart) } else { (apart, together) };
        self.b.push(Stmt::If { condition, then, otherwise, loc: *loc });
    }

    /// Writes a statement once. Only a branch or a loop on which the items agree is written for several.
    fn stmt(&mut self, old: &Stmt, items: &[usize], versioned: usize) {
        let (mut stmt, own) = (head(old), &mut self.items[items[0]]);
        stmt.operands_mut(|operand| *operand = own.values[operand.index()]);
        stmt.access_mut().into_iter().for_each(|access| access.buffer = own.buffers[access.buffer.index()]);
        match &mut stmt {
            Stmt::Let(result, Op::Input(Input::Tid(axis))) => {
                return own.values[result.index()] = own.tid[*axis as usize];
            }
            Stmt::Let(_, Op::Get(var)) | Stmt::Set(var, _) => *var = own.vars[var.index()],
            Stmt::Let(_, Op::Check(check)) => check.thread.clone_from(&own.tid),
            Stmt::Scope { label, .. } => {
                self.labels[label.index()] = self.b.kernel.new_label();
                *label = self.labels[label.index()];
            }
            Stmt::Exit { label, .. } => *label = self.labels[label.index()],
            _ => {}
        }
        for result in stmt.results_mut() {
            let new = self.b.kernel.new_value(self.old.type_of(*result));
            items.iter().for_each(|item| self.items[*item].values[result.index()] = new);
            *result = new;
        }
        for (new, old) in stmt.blocks_mut().zip(old.blocks()) {
            *new = self.nested(old, items, versioned);
        }
        self.b.push(stmt);
    }
}
