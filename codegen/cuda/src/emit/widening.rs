//! Finds the widenings of `i32`s that NVVM may get wrong.
//!
//! Where `a + 1` and `a + 2` are widened and then multiplied, it may derive one product from the other, as if no sum
//! wrapped.

use kern_ir::{BinaryOp, Kernel, Op, Scalar, Stmt, Value, Var, walk};
use rustc_hash::FxHashSet;

use super::usage::Usage;

/// The casts whose operands must be hidden.
///
/// A product that is only a term of indices is left to NVVM: a sum that wraps puts it out of bounds either way.
pub fn misreduced(kernel: &Kernel, usage: &Usage) -> FxHashSet<Value> {
    let (mut indices, mut data) = (Vec::new(), Vec::new());
    let (mut factors, mut assigned) = (Vec::new(), Vec::<(Var, Value)>::new());
    walk(&kernel.body, &mut |stmt| match *stmt {
        Stmt::Let(product, Op::Binary(BinaryOp::Mul | BinaryOp::Shl, a, b)) if is_wide(kernel, product) => {
            factors.push((product, [a, b]))
        }
        Stmt::Set(var, value) if is_wide(kernel, value) => assigned.push((var, value)),
        Stmt::Let(result, ref op) if is_index_arithmetic(op, kernel.type_of(result)) => {}
        Stmt::For { .. } => {}
        _ => {
            let mut index = stmt.access().map(|access| access.index);
            stmt.operands(|operand| match index.take_if(|index| index == operand) {
                Some(index) => indices.push(index),
                None => data.push(*operand),
            });
        }
    });
    let terms_of = |mut pending: Vec<Value>| {
        let mut terms = FxHashSet::default();
        while let Some(value) = pending.pop() {
            match usage.op(value).filter(|_| is_wide(kernel, value) && terms.insert(value)) {
                Some(Op::Get(var)) => pending.extend(assigned.iter().filter(|it| it.0 == *var).map(|it| it.1)),
                Some(op) => op.operands(|operand| pending.push(*operand)),
                None => {}
            }
        }
        terms
    };
    let only_in_indices = &terms_of(indices) - &terms_of(data);
    let factors = factors.into_iter().filter(|(product, _)| !only_in_indices.contains(product));
    let mut widened = terms_of(factors.flat_map(|(_, both)| both).collect());
    widened.retain(|value| {
        let Some(&Op::Cast(narrow)) = usage.op(*value) else { return false };
        let is_computed = !matches!(usage.op(narrow), None | Some(Op::Const(_) | Op::Input(_)));
        kernel.type_of(narrow) == Scalar::I32 && is_computed
    });
    widened
}

/// Whether it only adds up, chooses or checks its operands, and so brings none that is far out of bounds back.
fn is_index_arithmetic(op: &Op, result: Scalar) -> bool {
    match op {
        Op::Binary(op, ..) => matches!(op, BinaryOp::Add | BinaryOp::Sub) || result == Scalar::Bool,
        Op::Cast(_) => !result.is_float(),
        Op::Select(..) | Op::Check(_) | Op::AssumeUniform(..) => true,
        _ => false,
    }
}

fn is_wide(kernel: &Kernel, value: Value) -> bool {
    matches!(kernel.type_of(value), Scalar::I64 | Scalar::U64)
}
