//! Keeping a block's accesses to memory in the source's order: a sync between two that conflict, and scalar effects
//! once, by the first thread.

use kern_ir::tile::TileOp;
use kern_ir::{AtomicOp, BinaryOp, BufferId, Group, Kernel, Op, Stmt, Storage, Value};

use super::Spreader;
use super::tree::Node;

/// An access to memory that the kernel may write.
#[derive(Clone, Copy, PartialEq)]
pub struct Touch {
    /// `None` for all of it, as a fence has.
    array: Option<BufferId>,
    writes: bool,
    /// Whether only the first thread makes it.
    is_scalar: bool,
}

impl Touch {
    fn conflicts(&self, other: &Touch) -> bool {
        let overlaps = self.array.zip(other.array).is_none_or(|(a, b)| a == b);
        overlaps && (self.writes || other.writes) && !(self.is_scalar && other.is_scalar)
    }
}

fn is_writable_param(kernel: &Kernel, buffer: BufferId) -> bool {
    matches!(kernel.buffer(buffer).storage, Storage::Param(_)) && !kernel.is_read_only(buffer)
}

fn touch(kernel: &Kernel, stmt: &Stmt, is_scalar: bool) -> Option<Touch> {
    let array = match stmt {
        Stmt::Fence | Stmt::Let(_, Op::Atomic { op: AtomicOp::Load | AtomicOp::Store, .. }) => None,
        _ => Some(stmt.access().map(|access| access.buffer).filter(|buffer| is_writable_param(kernel, *buffer))?),
    };
    Some(Touch { array, writes: !matches!(stmt, Stmt::Load { .. }), is_scalar })
}

/// All those of a node, and of what is nested in it.
pub fn touches(kernel: &Kernel, node: &Node) -> Vec<Touch> {
    let mut all = Vec::new();
    node.visit(&mut |node| match node {
        Node::Scalar(stmt, _) => all.extend(touch(kernel, stmt, true)),
        Node::Tile(op, _) => {
            node.statements(&mut |stmt| all.extend(touch(kernel, stmt, false)));
            let array = op.window().map(|window| window.array).filter(|array| is_writable_param(kernel, *array));
            all.extend(array.map(|_| Touch { array, writes: matches!(op, TileOp::Store { .. }), is_scalar: false }));
        }
    });
    all
}

impl Spreader<'_> {
    /// Notes accesses that threads may still be making.
    pub(super) fn add_pending(&mut self, touches: Vec<Touch>) {
        for touch in touches {
            if !self.pending.contains(&touch) {
                self.pending.push(touch);
            }
        }
    }

    /// Comes before a node that has no blocks.
    pub(super) fn order(&mut self, node: &Node) {
        let touches = touches(self.plan.kernel, node);
        if touches.iter().any(|touch| self.pending.iter().any(|earlier| earlier.conflicts(touch))) {
            self.b.push(Stmt::Sync { group: Group::Block, scratch_only: false, loc: self.loc });
            self.pending.clear();
        }
        self.add_pending(touches);
    }

    /// Every thread computes the scalars. What can differ between two tries is done by one, which tells the others.
    pub(super) fn scalar(&mut self, stmt: &Stmt) {
        let mut stmt = stmt.clone();
        if let Stmt::Let(_, Op::Check(check)) = &mut stmt {
            check.thread.clone_from(&self.blamed);
        }
        if !matches!(stmt, Stmt::Print { .. }) && touch(self.plan.kernel, &stmt, true).is_none() {
            return self.b.push(stmt);
        }
        let mut told = Vec::new();
        for result in stmt.results_mut().iter_mut().filter(|result| self.used.contains(result)).collect::<Vec<_>>() {
            let scalar = self.b.type_of(*result);
            let own = self.b.kernel.new_value(scalar);
            told.push((std::mem::replace(result, own), own, self.scratch(scalar, 1)));
        }
        let (is_first, zero, always) = (self.b.with(BinaryOp::Eq, self.rank, 0), self.int(0), self.b.constant(true));
        self.b.open();
        self.b.push(stmt);
        told.iter().for_each(|(_, own, region)| self.store_word(region.buffer, zero, always, &[*own]));
        self.b.close_if(is_first, self.loc);
        if !told.is_empty() {
            self.sync_scratch();
        }
        for (result, _, region) in told {
            let heard = self.load_word(region.buffer, zero, always, 1)[0];
            self.agree(result, heard);
            self.shared.free(region.offset);
        }
    }

    /// Defines `result` as a value that all threads have alike.
    pub(super) fn agree(&mut self, result: Value, value: Value) {
        self.b.push(Stmt::Let(result, Op::AssumeUniform(Group::Block, value)));
    }
}
