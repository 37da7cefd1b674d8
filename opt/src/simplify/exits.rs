//! Turns an early `return` or `continue` into an `if` around what follows it, which the other passes see through.
//!
//! ```text
//! scope0 {                      scope0 {
//!   if v0 { exit scope0 }  =>     if v0 {} else { store .. }
//!   store ..                    }
//! }
//! ```

use kern_ir::{Block, Kernel, Label, Stmt};

/// A long run of early exits stays as it is, so that the tree does not grow deep.
const MOST_NESTED: usize = 12;

pub fn untangle(kernel: &mut Kernel) {
    block(&mut kernel.body, &[], 0);
}

/// `ends` are the scopes that end where this block does.
fn block(body: &mut Block, ends: &[Label], nested: usize) {
    let leaves = |arm: &Block| matches!(arm.last(), Some(Stmt::Exit { label, .. }) if ends.contains(label));
    if leaves(body) {
        body.pop();
    }
    let first = body
        .iter()
        .position(|stmt| matches!(stmt, Stmt::If { then, otherwise, .. } if leaves(then) || leaves(otherwise)));
    let mut deeper = nested;
    if let Some(at) = first.filter(|_| nested < MOST_NESTED) {
        let rest = body.split_off(at + 1);
        if let Some(Stmt::If { then, otherwise, .. }) = body.last_mut() {
            let stays = if leaves(then) { otherwise } else { then };
            if !matches!(stays.last(), Some(Stmt::Exit { .. })) {
                stays.extend(rest);
            }
            deeper += 1;
        }
    }
    let count = body.len();
    for (at, stmt) in body.iter_mut().enumerate() {
        let (ends, nested) = if at + 1 == count { (ends, deeper) } else { (&[][..], nested) };
        match stmt {
            Stmt::Scope { label, body } => block(body, &[ends, &[*label]].concat(), nested),
            Stmt::If { .. } => stmt.blocks_mut().for_each(|arm| block(arm, ends, nested)),
            _ => stmt.blocks_mut().for_each(|iteration| block(iteration, &[], nested)),
        }
    }
}
