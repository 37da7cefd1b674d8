//! Updates: atomics whose old value nothing uses. No thread can tell in which order or groups they take effect.

use kern_ir::{Access, AtomicOp, BinaryOp, Constant, Kernel, Op, Scalar, Stmt, Value, walk};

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
        (self.is_used.get(old.index()) != Some(&true) && operation(*op).is_some()).then_some(*op)
    }
}

fn operation(op: AtomicOp) -> Option<BinaryOp> {
    Some(match op {
        AtomicOp::Add => BinaryOp::Add,
        AtomicOp::Min => BinaryOp::Min,
        AtomicOp::Max => BinaryOp::Max,
        AtomicOp::And => BinaryOp::And,
        AtomicOp::Or => BinaryOp::Or,
        AtomicOp::Xor => BinaryOp::Xor,
        AtomicOp::Load | AtomicOp::Store | AtomicOp::Exchange | AtomicOp::CompareExchange => return None,
    })
}

/// What makes one update of two on the same scalar. Halves round too coarsely to be grouped anew.
pub fn joining(op: AtomicOp, ty: Scalar) -> Option<BinaryOp> {
    operation(op).filter(|_| !ty.is_half())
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
