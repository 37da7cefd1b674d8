//! Orders the body of a loop that only reads, so that all the loads that can be in flight together are.

use kern_ir::{Kernel, Op, Stmt, Storage, Value, walk_mut};
use rustc_hash::FxHashMap;

pub fn overlap_loads(kernel: &mut Kernel) {
    let mut body = std::mem::take(&mut kernel.body);
    let only_reads = |stmt: &Stmt| match stmt {
        Stmt::Let(_, op) => op.is_pure() || matches!(op, Op::Get(_) | Op::Check(_)),
        Stmt::Load { access, .. } => {
            matches!(kernel.buffer(access.buffer).storage, Storage::Param(_)) && kernel.is_read_only(access.buffer)
        }
        _ => matches!(stmt, Stmt::Set(..)),
    };
    walk_mut(&mut body, &mut |stmt| {
        if let Stmt::For(counted) = stmt
            && counted.body.iter().all(only_reads)
        {
            sort_by_waits(&mut counted.body);
        }
    });
    kernel.body = body;
}

/// Puts first what waits for the fewest loads in a row. The checks keep their order, and so do each variable's uses.
fn sort_by_waits(body: &mut Vec<Stmt>) {
    let (mut values, mut chains) = (FxHashMap::<Value, u32>::default(), FxHashMap::default());
    let mut waiting = Vec::new();
    for stmt in body.drain(..) {
        let mut waits = 0;
        stmt.operands(|operand| waits = waits.max(values.get(operand).copied().unwrap_or(0)));
        let chain = match stmt {
            Stmt::Let(_, Op::Get(var)) | Stmt::Set(var, _) => Some(Some(var)),
            Stmt::Let(_, Op::Check(_)) => Some(None),
            _ => None,
        };
        if let Some(chain) = chain {
            waits = *chains.entry(chain).and_modify(|before| *before = waits.max(*before)).or_insert(waits);
        }
        let ready = waits + u32::from(matches!(stmt, Stmt::Load { .. }));
        values.extend(stmt.results().iter().map(|result| (*result, ready)));
        waiting.push((waits, stmt));
    }
    waiting.sort_by_key(|(waits, _)| *waits);
    body.extend(waiting.into_iter().map(|(_, stmt)| stmt));
}
