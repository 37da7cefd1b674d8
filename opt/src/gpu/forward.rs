//! Removes a load of a writable array whose scalar the thread has just loaded or stored: store-to-load forwarding.
//!
//! A collective's syncs order only its scratch, so another thread's write between the two would be a race.
//!
//! ```text
//! store v1 to x[i]               store v1 to x[i]
//! sync scratch            =>     sync scratch
//! v2 = load x[i]                 (v2 is v1)
//! ```

use kern_ir::{Access, Block, BufferId, Kernel, Op, Stmt, Storage, Value, walk};
use rustc_hash::FxHashMap;

use crate::writer::substitute;

/// Scalars of one buffer by their offsets. They have one index and one condition, so they are all different places.
#[derive(Clone)]
struct Run {
    start: (Value, Value),
    scalars: FxHashMap<i32, Value>,
}

type Known = FxHashMap<BufferId, Run>;

pub fn forward_loads(kernel: &mut Kernel) {
    let (mut body, mut renamed) = (std::mem::take(&mut kernel.body), FxHashMap::default());
    forward(kernel, &mut body, Known::default(), &mut renamed);
    substitute(&mut body, &renamed);
    kernel.body = body;
}

fn forward(kernel: &Kernel, block: &mut Block, mut known: Known, renamed: &mut FxHashMap<Value, Value>) {
    let is_writable = |access: &Access| {
        matches!(kernel.buffer(access.buffer).storage, Storage::Param(_)) && !kernel.is_read_only(access.buffer)
    };
    block.retain_mut(|stmt| {
        let is_load = matches!(stmt, Stmt::Load { .. });
        match stmt {
            Stmt::Load { results: values, access } | Stmt::Store { values, access } if is_writable(access) => {
                let (start, offsets) = ((access.index, access.allowed), (access.offset..).take(values.len()));
                let run = known.entry(access.buffer).or_insert_with(|| Run { start, scalars: FxHashMap::default() });
                if run.start != start {
                    *run = Run { start, scalars: FxHashMap::default() };
                }
                let earlier: Option<Vec<_>> = offsets.clone().map(|at| run.scalars.get(&at).copied()).collect();
                if let Some(earlier) = earlier.filter(|_| is_load) {
                    renamed.extend(values.iter().copied().zip(earlier));
                    return false;
                }
                run.scalars.extend(offsets.zip(values.iter().map(|value| *renamed.get(value).unwrap_or(value))));
            }
            _ => {
                let before = matches!(stmt, Stmt::If { .. }).then(|| known.clone());
                forget(stmt, &mut known);
                // A scope may be a sealed operation, and a loop meets what its last iteration left.
                stmt.blocks_mut()
                    .for_each(|nested| forward(kernel, nested, before.clone().unwrap_or_default(), renamed));
            }
        }
        true
    });
}

/// Forgets what a statement may change, or may let another thread change.
fn forget(stmt: &Stmt, known: &mut Known) {
    walk(std::slice::from_ref(stmt), &mut |stmt| match stmt {
        Stmt::Sync { scratch_only: false, .. } | Stmt::Fence | Stmt::Let(_, Op::Atomic { .. }) => known.clear(),
        Stmt::Store { access, .. }
            if known.get(&access.buffer).is_some_and(|run| run.start != (access.index, access.allowed)) =>
        {
            known.remove(&access.buffer);
        }
        Stmt::Store { values, access } => {
            let offsets = access.offset..access.offset + values.len() as i32;
            known.entry(access.buffer).and_modify(|run| run.scalars.retain(|at, _| !offsets.contains(at)));
        }
        _ => {}
    });
}
