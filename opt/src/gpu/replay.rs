//! Lets a flat kernel's tile only note that a check has failed, and then run again one item at a time to report it.
//!
//! Keeping what each report would say takes more instructions and registers than a gather itself. The items may run
//! again as long as they have changed nothing, and the code for a ragged edge already takes them in turn.
//!
//! ```text
//! if whole {                          if whole {
//!     a = x[p] if check p below n         ok = p below n; a = x[p] if ok
//!     b = x[q] if check q below n  =>     ok &= q below n
//!     y[i] = a + b                        if ok { b = x[q]; y[i] = a + b }
//! } else { (one by one) }             }
//!                                     if !(whole && ok) { (one by one) }
//! ```

use kern_ir::{BinaryOp, Block, Builder, Kernel, Loc, Op, Scalar, Stmt, walk_mut};
use rustc_hash::FxHashSet;

use super::overlap::is_passive;

/// Fewer do not repay the branch.
const FEWEST_CHECKS: usize = 4;

/// The kernel is mapped and narrowed, and its threads share nothing. Only [`super::flat`] ends such a kernel with a
/// branch of two arms that is not in the source.
pub fn replay_faults(mut kernel: Kernel) -> Kernel {
    let may_repeat = |stmt: &&Stmt| is_passive(&kernel, stmt) && !matches!(stmt, Stmt::Set(..));
    let mut checks = match kernel.body.last() {
        Some(Stmt::If { then, otherwise, loc: Loc::KERNEL, .. }) if !otherwise.is_empty() => {
            then.iter().take_while(may_repeat).filter(|stmt| matches!(stmt, Stmt::Let(_, Op::Check(_)))).count()
        }
        _ => 0,
    };
    let Some(Stmt::If { condition: is_whole, then, otherwise, .. }) = kernel.body.pop_if(|_| checks >= FEWEST_CHECKS)
    else {
        return kernel;
    };
    let body = std::mem::take(&mut kernel.body);
    let is_done = kernel.new_var(Scalar::Bool);
    let mut b = Builder::new(kernel);
    b.extend(body);
    let (no, mut all_hold, mut results) = (b.constant(false), b.constant(true), FxHashSet::default());
    b.push(Stmt::Set(is_done, no));
    b.open();
    for mut stmt in then {
        // Whatever one check guards, all so far do, since a GPU has few registers for conditions.
        walk_mut(std::slice::from_mut(&mut stmt), &mut |stmt| {
            stmt.operands_mut(|operand| *operand = if results.contains(operand) { all_hold } else { *operand })
        });
        match stmt {
            Stmt::Let(result, Op::Check(check)) if checks > 0 => {
                all_hold = b.binary(BinaryOp::And, all_hold, check.condition);
                results.insert(result);
                checks -= 1;
                if checks == 0 {
                    b.push(Stmt::Set(is_done, all_hold));
                    b.open();
                }
            }
            _ => b.push(stmt),
        }
    }
    b.close_if(all_hold, Loc::KERNEL);
    b.close_if(is_whole, Loc::KERNEL);
    let condition = b.get(is_done);
    b.push(Stmt::If { condition, then: Block::new(), otherwise, loc: Loc::KERNEL });
    b.finish()
}
