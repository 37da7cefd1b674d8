//! Updates: atomics whose old value nothing uses. No thread can tell in which order or groups they take effect.

use kern_ir::arith::combining;
use kern_ir::{Access, AtomicOp, BinaryOp, BufferId, Constant, Kernel, Op, Scalar, Stmt, Storage, Value, walk};
use rustc_hash::FxHashSet;

/// Tells a kernel's updates from its other statements.
pub struct Updates {
    is_used: Vec<bool>,
}

impl Updates {
    pub fn of(kernel: &Kernel) -> Updates {
        let mut is_used = vec![false; kernel.values.len()];
        walk(&kernel.body, &mut |stmt| stmt.operands(|operand| is_used[operand.index()] = true));
        Updates { is_used }
    }

    pub fn op(&self, stmt: &Stmt) -> Option<AtomicOp> {
        let Stmt::Let(old, Op::Atomic { op, .. }) = stmt else { return None };
        (self.is_used.get(old.index()) != Some(&true) && combining(*op).is_some()).then_some(*op)
    }

    /// Whether a block updates, by one operation, runs to its end, and could neither tell nor show if that were later.
    pub fn may_wait(&self, kernel: &Kernel, block: &[Stmt]) -> bool {
        let is_scratch = |buffer| matches!(kernel.buffer(buffer).storage, Storage::Shared { scratch: true, .. });
        let (mut ops, mut updated, mut accessed) = (FxHashSet::default(), FxHashSet::default(), FxHashSet::default());
        let (mut syncs_scratch, mut is_quiet) = (false, true);
        walk(block, &mut |stmt| match (self.op(stmt), stmt) {
            (Some(op), _) => {
                ops.insert(op);
                updated.extend(stmt.access().map(|access| access.buffer));
            }
            (_, Stmt::Sync { scratch_only: true, .. }) => syncs_scratch = true,
            (_, Stmt::Sync { .. } | Stmt::Fence | Stmt::Let(_, Op::Atomic { .. }) | Stmt::Exit { .. }) => {
                is_quiet = false
            }
            _ => {
                is_quiet &= !kernel.is_marker(stmt);
                accessed.extend(stmt.access().map(|access| access.buffer));
            }
        });
        // Scratch buffers may overlap.
        let uses_scratch = syncs_scratch || accessed.iter().any(|buffer| is_scratch(*buffer));
        let is_seen = |buffer: &BufferId| accessed.contains(buffer) || uses_scratch && is_scratch(*buffer);
        is_quiet && ops.len() == 1 && !updated.iter().any(is_seen)
    }
}

/// What makes one update of two on the same scalar. Halves round too coarsely to be grouped anew.
pub fn joining(op: AtomicOp, ty: Scalar) -> Option<BinaryOp> {
    combining(op).filter(|_| !ty.is_half())
}

/// The operand that changes nothing, whatever the old value is.
pub fn identity(op: BinaryOp, ty: Scalar) -> Constant {
    match op {
        BinaryOp::Add if ty.is_float() => Constant::from_float(ty, -0.0),
        _ if ty.is_float() => Constant::from_float(ty, f64::NAN),
        BinaryOp::Min => Constant::from_int(ty, ty.range().1),
        BinaryOp::Max => Constant::from_int(ty, ty.range().0),
        BinaryOp::And => Constant::from_int(ty, -1),
        _ => Constant::zero(ty),
    }
}

/// Whether a GPU can update a word of these in one instruction.
pub fn has_words(op: AtomicOp, ty: Scalar) -> bool {
    op == AtomicOp::Add && (ty == Scalar::F32 || ty.is_half())
}

/// The updates of a word's scalars, in a row. The first has the alignment of the whole.
pub fn word(kernel: &mut Kernel, op: AtomicOp, first: Access, values: &[Value]) -> Vec<Stmt> {
    let ty = kernel.buffer(first.buffer).scalar;
    let update = |(at, value): (i32, &Value)| {
        let access = if at == 0 { first } else { Access { offset: first.offset + at, align: ty.bytes(), ..first } };
        Stmt::Let(kernel.new_value(ty), Op::Atomic { op, access, operands: vec![*value] })
    };
    (0..).zip(values).map(update).collect()
}
