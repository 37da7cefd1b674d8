//! A start for each variable that may be read before it is set, as the items of a promoted stack are.
//!
//! A loop carries only the variables that were set before it, so such a one would be lost between two turns.

use kern_ir::{Constant, Kernel, Op, Stmt, exposed};

pub fn add(kernel: &mut Kernel) {
    let unset = exposed(&kernel.body, |stmt| match *stmt {
        Stmt::Let(_, Op::Get(var)) => [Some(var), None],
        Stmt::Set(var, _) => [None, Some(var)],
        _ => [None, None],
    });
    let mut starts = Vec::new();
    for var in unset {
        let ty = kernel.vars[var.index()];
        let zero = kernel.new_value(ty);
        starts.extend([Stmt::Let(zero, Op::Const(Constant::zero(ty))), Stmt::Set(var, zero)]);
    }
    kernel.body.splice(..0, starts);
}
