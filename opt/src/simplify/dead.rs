//! Removes the statements that have no effect. A check has one, so no fault is ever lost.

use kern_ir::{Block, Kernel, Op, Stmt, Storage};

struct Liveness {
    values: Vec<bool>,
    vars: Vec<bool>,
    /// Whether a store to each buffer can be seen.
    buffers: Vec<bool>,
    /// Whether a variable or buffer became live, which statements that were already passed may assign.
    changed: bool,
}

pub fn remove(kernel: &mut Kernel) {
    let buffers = kernel.buffers.iter().map(|buffer| !matches!(buffer.storage, Storage::Local { .. })).collect();
    let mut live = Liveness {
        values: vec![false; kernel.values.len()],
        vars: vec![false; kernel.vars.len()],
        buffers,
        changed: true,
    };
    while std::mem::take(&mut live.changed) {
        live.mark(&kernel.body);
    }
    live.sweep(&mut kernel.body);
}

impl Liveness {
    /// Whether a statement is needed, given whether any nested in it is.
    fn needs(&self, stmt: &Stmt, has_live_part: bool) -> bool {
        match stmt {
            Stmt::Let(_, Op::Check(_) | Op::Atomic { .. }) => true,
            Stmt::Let(..) | Stmt::Load { .. } => stmt.results().iter().any(|value| self.values[value.index()]),
            Stmt::Set(var, _) => self.vars[var.index()],
            Stmt::Store { access, .. } => self.buffers[access.buffer.index()],
            Stmt::If { .. } | Stmt::For(_) | Stmt::Scope { .. } => has_live_part,
            _ => true,
        }
    }

    /// It says whether any of the block is needed.
    fn mark(&mut self, block: &[Stmt]) -> bool {
        let mut any = false;
        for stmt in block.iter().rev() {
            let has_live_part = stmt.blocks().filter(|nested| self.mark(nested)).count() > 0;
            if self.needs(stmt, has_live_part) {
                any = true;
                stmt.operands(|value| self.values[value.index()] = true);
                let read = match stmt {
                    Stmt::Let(_, Op::Get(var)) => &mut self.vars[var.index()],
                    Stmt::Load { access, .. } => &mut self.buffers[access.buffer.index()],
                    _ => continue,
                };
                self.changed |= !std::mem::replace(read, true);
            }
        }
        any
    }

    fn sweep(&self, block: &mut Block) {
        block.retain_mut(|stmt| {
            stmt.blocks_mut().for_each(|nested| self.sweep(nested));
            self.needs(stmt, stmt.blocks().any(|nested| !nested.is_empty()))
        });
    }
}
