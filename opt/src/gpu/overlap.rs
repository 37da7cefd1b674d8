//! Orders code that only reads, so that all the loads that can be in flight together are.
//!
//! It is list scheduling, by how many loads in a row each statement waits for:
//!
//! ```text
//! a = at[k]; p = x[a]                    a = at[k]; b = at[k + 1]
//! b = at[k + 1]; q = x[b]           =>   p = x[a]; q = x[b]
//! ```

use kern_ir::{BinaryOp, Block, For, Kernel, Op, Stmt, UnaryOp, Value, Var, walk_mut};
use rustc_hash::{FxHashMap, FxHashSet};

/// How many registers the loads may fill that start before a division.
const REGISTERS_AHEAD: u32 = 32;

/// Whether a statement has no block and writes no memory, and reads only what nothing writes.
pub fn is_passive(kernel: &Kernel, stmt: &Stmt) -> bool {
    match stmt {
        Stmt::Let(_, op) => op.is_pure() || matches!(op, Op::Get(_) | Op::Check(_)),
        Stmt::Load { access, .. } => kernel.is_input(access.buffer),
        _ => matches!(stmt, Stmt::Set(..)),
    }
}

pub fn only_reads(kernel: &Kernel, counted: &For) -> bool {
    counted.body.iter().all(|stmt| is_passive(kernel, stmt))
}

pub fn overlap_loads(kernel: &mut Kernel) {
    let mut body = std::mem::take(&mut kernel.body);
    walk_mut(&mut body, &mut |stmt| {
        if let Stmt::For(counted) = stmt
            && only_reads(kernel, counted)
        {
            sort_by_waits(&mut counted.body);
        }
    });
    kernel.body = body;
}

/// A division or a root has a branch for extreme operands, and the assembler starts no later load before that.
pub fn overlap_past_divisions(kernel: &mut Kernel) {
    let mut body = std::mem::take(&mut kernel.body);
    walk_mut(&mut body, &mut |stmt| stmt.blocks_mut().for_each(|block| sort_in_batches(kernel, block)));
    sort_in_batches(kernel, &mut body);
    kernel.body = body;
}

fn sort_in_batches(kernel: &Kernel, block: &mut Block) {
    let mut statements = std::mem::take(block).into_iter().peekable();
    while let Some(first) = statements.next() {
        let (mut taken, is_open) = (registers(kernel, &first), is_passive(kernel, &first));
        let mut batch = vec![first];
        while let Some(stmt) = statements
            .next_if(|it| is_open && is_passive(kernel, it) && (taken < REGISTERS_AHEAD || it.access().is_none()))
        {
            taken += registers(kernel, &stmt);
            batch.push(stmt);
        }
        if is_held_up(kernel, &batch) {
            sort_by_waits(&mut batch);
        }
        block.extend(batch);
    }
}

/// How many a load fills.
fn registers(kernel: &Kernel, stmt: &Stmt) -> u32 {
    let Stmt::Load { results, access } = stmt else { return 0 };
    (results.len() as u32 * kernel.buffer(access.buffer).scalar.bytes()).div_ceil(4)
}

/// Whether a load follows a division that it does not need.
fn is_held_up(kernel: &Kernel, batch: &[Stmt]) -> bool {
    let mut from_divisions = FxHashSet::<Value>::default();
    batch.iter().any(|stmt| {
        let mut follows = matches!(stmt, Stmt::Let(result, Op::Binary(BinaryOp::Div, ..) | Op::Unary(UnaryOp::Sqrt, _))
            if kernel.type_of(*result).is_float());
        stmt.operands(|operand| follows |= from_divisions.contains(operand));
        from_divisions.extend(stmt.results().iter().filter(|_| follows));
        matches!(stmt, Stmt::Load { .. }) && !follows && !from_divisions.is_empty()
    })
}

/// Statements that keep their order.
#[derive(PartialEq, Eq, Hash)]
enum Chain {
    Checks,
    Var(Var),
}

/// Puts first what waits for the fewest loads in a row.
fn sort_by_waits(body: &mut Vec<Stmt>) {
    let (mut values, mut chains) = (FxHashMap::<Value, u32>::default(), FxHashMap::default());
    let mut waiting = Vec::new();
    for stmt in body.drain(..) {
        let mut waits = 0;
        stmt.operands(|operand| waits = waits.max(values.get(operand).copied().unwrap_or(0)));
        let chain = match stmt {
            Stmt::Let(_, Op::Get(var)) | Stmt::Set(var, _) => Some(Chain::Var(var)),
            Stmt::Let(_, Op::Check(_)) => Some(Chain::Checks),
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
