//! Removes the statements that have no effect. A check has one, so no fault is ever lost.
//!
//! This is mark-and-sweep dead code elimination, repeated until no further variable or local buffer turns out live:
//!
//! ```text
//! v1 = v0 + v0
//! var0 = v1            (nothing reads var0)
//! store v0 ..     =>   store v0 ..
//! ```

use kern_ir::{Block, Kernel, Op, Stmt, Storage};

struct Liveness<'k> {
    kernel: &'k Kernel,
    values: Vec<bool>,
    vars: Vec<bool>,
    /// Whether a store to each buffer can be seen.
    buffers: Vec<bool>,
    /// Whether something became live that statements which were already passed may assign.
    changed: bool,
}

pub fn remove(kernel: &mut Kernel) {
    let buffers = kernel.buffers.iter().map(|buffer| !matches!(buffer.storage, Storage::Local { .. })).collect();
    let mut body = std::mem::take(&mut kernel.body);
    let mut live = Liveness {
        kernel,
        values: vec![false; kernel.values.len()],
        vars: vec![false; kernel.vars.len()],
        buffers,
        changed: true,
    };
    while std::mem::take(&mut live.changed) {
        live.mark(&body);
    }
    live.sweep(&mut body);
    kernel.body = body;
}

impl Liveness<'_> {
    /// Whether a statement is needed, given whether any nested in it is.
    fn needs(&self, stmt: &Stmt, has_live_part: bool) -> bool {
        match stmt {
            Stmt::Let(_, Op::Check(_) | Op::Atomic { .. }) => true,
            Stmt::Let(..) | Stmt::Load { .. } => stmt.results().iter().any(|value| self.values[value.index()]),
            Stmt::Set(var, _) => self.vars[var.index()],
            Stmt::Store { access, .. } => self.buffers[access.buffer.index()],
            Stmt::If { .. } | Stmt::For(_) | Stmt::Scope { .. } => has_live_part,
            Stmt::RequireUniform { .. } => !self.kernel.is_marker(stmt),
            Stmt::Loop { .. } | Stmt::Exit { .. } | Stmt::Sync { .. } | Stmt::Fence | Stmt::Print { .. } => true,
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
        // A sealed operation that stays needs all its operands and results, since a back end may take its name.
        for marker in block.iter().filter(|stmt| any && self.kernel.is_marker(stmt)) {
            marker.operands(|value| self.changed |= !std::mem::replace(&mut self.values[value.index()], true));
        }
        any
    }

    fn sweep(&self, block: &mut Block) {
        block.retain_mut(|stmt| {
            stmt.blocks_mut().for_each(|nested| self.sweep(nested));
            self.kernel.is_marker(stmt) || self.needs(stmt, stmt.blocks().any(|nested| !nested.is_empty()))
        });
        if block.iter().all(|stmt| self.kernel.is_marker(stmt)) {
            block.clear();
        }
    }
}
