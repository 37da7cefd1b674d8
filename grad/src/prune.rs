//! Slicing: removing from generated code all that the wanted effects do not need.
//!
//! Unlike the optimiser's removal of dead code, this takes checks, loops and writes too, since they repeat what the
//! forward has done.

use kern_ir::{Block, Op, Stmt, walk};
use rustc_hash::FxHashSet;

use crate::graph::Node;
use crate::tiles::unit;

/// Prunes a block that no exit leaves. It gives all that is needed, but for the roots that nothing reads. `implies`
/// names what must be kept up to date with a node.
pub fn prune(
    block: &mut Block,
    is_root: &dyn Fn(Node) -> bool,
    implies: &dyn Fn(Node) -> Vec<Node>,
) -> FxHashSet<Node> {
    let mut slice = Slice { is_root, implies, live: FxHashSet::default(), changed: true };
    while std::mem::take(&mut slice.changed) {
        slice.mark(block);
    }
    slice.sweep(block);
    slice.live
}

struct Slice<'a> {
    is_root: &'a dyn Fn(Node) -> bool,
    implies: &'a dyn Fn(Node) -> Vec<Node>,
    live: FxHashSet<Node>,
    changed: bool,
}

impl Slice<'_> {
    fn has(&self, node: impl Into<Node>) -> bool {
        let node = node.into();
        self.live.contains(&node) || (self.is_root)(node)
    }

    /// Notes something that statements which were already passed may affect.
    fn revive(&mut self, node: Node) {
        if self.live.insert(node) {
            self.changed = true;
            (self.implies)(node).into_iter().for_each(|other| self.revive(other));
        }
    }

    fn needs(&self, stmt: &Stmt, has_live_part: bool) -> bool {
        match stmt {
            Stmt::Let(old, Op::Atomic { access, .. }) => self.has(access.buffer) || self.has(*old),
            Stmt::Let(..) | Stmt::Load { .. } => stmt.results().iter().any(|value| self.has(*value)),
            Stmt::Set(var, _) => self.has(*var),
            Stmt::Store { access, .. } => self.has(access.buffer),
            Stmt::Exit { label, .. } => self.has(Node::Label(*label)),
            Stmt::If { .. } | Stmt::For(_) | Stmt::Loop { .. } | Stmt::Scope { .. } => has_live_part,
            Stmt::Sync { .. } | Stmt::Fence | Stmt::Print { .. } | Stmt::RequireUniform { .. } => false,
        }
    }

    fn mark(&mut self, block: &[Stmt]) -> bool {
        let mut any = false;
        for stmt in block.iter().rev() {
            let has_live_part = stmt.blocks().filter(|nested| self.mark(nested)).count() > 0;
            if !self.needs(stmt, has_live_part) {
                continue;
            }
            any = true;
            // An operation on tiles stays whole.
            if unit(stmt).is_some() {
                walk(std::slice::from_ref(stmt), &mut |part| self.need(part))
            } else {
                self.need(stmt)
            }
        }
        any
    }

    fn need(&mut self, stmt: &Stmt) {
        stmt.operands(|value| _ = self.live.insert(Node::Value(*value)));
        match stmt {
            &Stmt::Let(_, Op::Get(var)) => self.revive(var.into()),
            Stmt::Let(old, Op::Atomic { access, .. }) if self.has(*old) => self.revive(access.buffer.into()),
            Stmt::Load { access, .. } => self.revive(access.buffer.into()),
            &Stmt::Scope { label, .. } => self.revive(Node::Label(label)),
            _ => {}
        }
    }

    fn sweep(&self, block: &mut Block) {
        block.retain_mut(|stmt| {
            if unit(stmt).is_some() {
                return stmt.any(&mut |part| self.needs(part, false));
            }
            stmt.blocks_mut().for_each(|nested| self.sweep(nested));
            self.needs(stmt, stmt.blocks().any(|nested| !nested.is_empty()))
        });
    }
}
