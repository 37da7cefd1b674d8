//! Finds the widenings of `i32`s that NVVM may get wrong.
//!
//! Where `a + 1` and `a + 2` are widened and then multiplied, it may derive one product from the other, as if no sum
//! wrapped.

use kern_ir::{BinaryOp, Kernel, Op, Scalar, Stmt, Value, Var, walk};
use rustc_hash::FxHashSet;

use super::usage::Usage;

/// The casts whose operands must be hidden.
pub fn misreduced(kernel: &Kernel, usage: &Usage) -> FxHashSet<Value> {
    let is_wide = |value| matches!(kernel.type_of(value), Scalar::I64 | Scalar::U64);
    let (mut pending, mut assigned) = (Vec::new(), Vec::<(Var, Value)>::new());
    walk(&kernel.body, &mut |stmt| match *stmt {
        Stmt::Let(product, Op::Binary(BinaryOp::Mul | BinaryOp::Shl, a, b)) if is_wide(product) => {
            pending.extend([a, b])
        }
        Stmt::Set(var, value) if is_wide(value) => assigned.push((var, value)),
        _ => {}
    });
    let mut terms = FxHashSet::default();
    while let Some(value) = pending.pop() {
        match usage.op(value).filter(|_| is_wide(value) && terms.insert(value)) {
            Some(Op::Get(var)) => pending.extend(assigned.iter().filter(|it| it.0 == *var).map(|it| it.1)),
            Some(op) => op.operands(|operand| pending.push(*operand)),
            None => {}
        }
    }
    terms.retain(|value| {
        let Some(&Op::Cast(narrow)) = usage.op(*value) else { return false };
        let is_computed = !matches!(usage.op(narrow), None | Some(Op::Const(_) | Op::Input(_)));
        kernel.type_of(narrow) == Scalar::I32 && is_computed
    });
    terms
}
