//! Gathers a loop's updates of one place in a variable, and makes one update after it.
//!
//! ```text
//! for j in 0..n { atomic_add(y[i], f(j)) }   =>   if 0 < n { sum = -0; for j in 0..n { sum += f(j) }; atomic_add(y[i], sum) }
//! ```

use kern_ir::{Builder, For, Kernel, Op, Stmt};

use super::updates::{self, Updates};
use crate::writer::{rewrite, runs, varying};

pub fn sink_updates(kernel: Kernel) -> Kernel {
    let updates = Updates::of(&kernel);
    rewrite(kernel, &mut |b, stmt| match stmt {
        Stmt::For(counted) if updates.may_wait(&b.kernel, &counted.body) => sink(b, counted, &updates),
        _ => b.push(stmt),
    })
}

fn sink(b: &mut Builder, mut counted: For, updates: &Updates) {
    let varying = varying(&counted, |stmt| matches!(stmt, Stmt::Let(_, op) if op.is_pure()));
    let join = |kernel: &Kernel, stmt: &Stmt| {
        let access = stmt.access().filter(|it| !varying.contains(&it.index) && !varying.contains(&it.allowed))?;
        updates::joining(updates.op(stmt)?, kernel.buffer(access.buffer).scalar)
    };
    if !counted.body.iter().any(|stmt| join(&b.kernel, stmt).is_some()) {
        return b.push(Stmt::For(counted));
    }
    // The place is known to be in bounds only if the loop runs.
    let runs = runs(b, &counted);
    let (mut sunk, loc) = (Vec::new(), counted.loc);
    b.open();
    for stmt in std::mem::take(&mut counted.body) {
        match (join(&b.kernel, &stmt), stmt) {
            (Some(join), Stmt::Let(old, Op::Atomic { op, access, operands })) => {
                let ty = b.type_of(old);
                let (total, identity) = (b.kernel.new_var(ty), b.constant(updates::identity(join, ty)));
                b.push(Stmt::Set(total, identity));
                let [before, after] = [(); 2].map(|()| b.kernel.new_value(ty));
                let joined = Op::Binary(join, before, operands[0]);
                counted.body.extend([
                    Stmt::Let(before, Op::Get(total)),
                    Stmt::Let(after, joined),
                    Stmt::Set(total, after),
                ]);
                sunk.push((old, op, access, total));
            }
            (_, stmt @ Stmt::Let(result, _)) if !varying.contains(&result) => b.push(stmt),
            (_, stmt) => counted.body.push(stmt),
        }
    }
    b.push(Stmt::For(counted));
    // The updates of a word stay in a row.
    let totals: Vec<_> = sunk.iter().map(|(.., total)| b.get(*total)).collect();
    for ((old, op, access, _), total) in sunk.into_iter().zip(totals) {
        b.push(Stmt::Let(old, Op::Atomic { op, access, operands: vec![total] }));
    }
    b.close_if(runs, loc);
}
