//! Keeps a block's row in the cache between two loops that both read it, as a softmax's or a norm's do.
//!
//! The last loop tells the cache that it may drop what has been read. The first runs backwards if its result stays the
//! same, so that it ends where the next begins.
//!
//! ```text
//! for j in 0..n { top = max(top, x[i, j]) }        for j in 0..n { top = max(top, x[i, n - 1 - j]) }
//! for j in 0..n { y[i, j] = x[i, j] - top }   =>   for j in 0..n { y[i, j] = last(x[i, j]) - top }
//! ```

use kern_ir::{Access, BinaryOp, Block, BufferId, Builder, For, Input, Kernel, Node, Op, Scalar, Stmt, Value, Var};
use rustc_hash::{FxHashMap, FxHashSet};

use super::strides::Strides;
use crate::writer::{last_counter, substitute, value_numbers};

/// Where a load starts in its loop's first iteration: its buffer, and its index's value number.
type Row = (BufferId, Value);

/// Calls `visit` on each loop that is in no other, and puts what it gives before the loop. It leaves out `else` arms,
/// whose loops do not follow those of their `if`.
fn outer_loops(block: &mut Block, visit: &mut impl FnMut(&mut For) -> Block) {
    for mut stmt in std::mem::take(block) {
        match &mut stmt {
            Stmt::For(counted) => block.extend(visit(counted)),
            Stmt::If { then: nested, .. } | Stmt::Scope { body: nested, .. } => outer_loops(nested, visit),
            _ => {}
        }
        block.push(stmt);
    }
}

pub fn favour_rereads(mut kernel: Kernel) -> Kernel {
    let (numbers, signature) = (value_numbers(&kernel, |counted| counted.start), &kernel.signature);
    let is_long =
        |axis: &u32| signature.formulas.node(signature.form.extents()[*axis as usize]) != Node::Const(1i64.into());
    let axes = (0..3).filter(is_long).map(Input::BlockIdx).chain([Input::ThreadIdx(0)]);
    let strides: Vec<_> = axes.map(|axis| Strides::along(&kernel, axis)).collect();
    let is_input: Vec<_> = (0..kernel.buffers.len() as u32).map(|id| kernel.is_input(BufferId(id))).collect();
    // What other blocks read too should stay in the cache.
    let row_of = |access: &Access| {
        let is_own = is_input[access.buffer.index()] && strides.iter().all(|along| along.of(access.index) != Some(0));
        is_own.then(|| (access.buffer, numbers[access.index.index()]))
    };
    let rows_of =
        |counted: &For| -> FxHashSet<Row> { counted.body.iter().filter_map(|stmt| row_of(stmt.access()?)).collect() };

    let (mut body, mut to_come) = (std::mem::take(&mut kernel.body), FxHashMap::<Row, usize>::default());
    outer_loops(&mut body, &mut |counted| {
        rows_of(counted).into_iter().for_each(|row| *to_come.entry(row).or_default() += 1);
        Block::new()
    });
    let (mut b, mut read) = (Builder::new(kernel), FxHashSet::default());
    outer_loops(&mut body, &mut |counted| {
        let rows = rows_of(counted);
        rows.iter().for_each(|row| *to_come.entry(*row).or_default() -= 1);
        for access in counted.body.iter_mut().filter_map(Stmt::access_mut) {
            access.is_last_read = row_of(access).is_some_and(|row| read.contains(&row) && to_come[&row] == 0);
        }
        let is_first = rows.iter().any(|row| !read.contains(row) && to_come[row] > 0);
        read.extend(rows);
        if is_first && is_order_free(&b.kernel, counted) { reverse(&mut b, counted) } else { Block::new() }
    });
    b.extend(body);
    b.finish()
}

/// Whether a plain loop only reads and joins what it reads into variables, each by one operation that ignores order.
fn is_order_free(kernel: &Kernel, counted: &For) -> bool {
    let assigned: FxHashSet<_> =
        counted.body.iter().filter_map(|stmt| if let Stmt::Set(var, _) = stmt { Some(*var) } else { None }).collect();
    // The values that hold a variable's earlier contents, and each variable's operation.
    let (mut running, mut joins) = (FxHashMap::<Value, Var>::default(), FxHashMap::default());
    let is_free = |stmt: &Stmt| {
        let mut carried = Vec::new();
        stmt.operands(|operand| carried.extend(running.get(operand).copied()));
        match (stmt, &carried[..]) {
            (Stmt::Let(value, Op::Get(var)), _) => running.extend(assigned.get(var).map(|var| (*value, *var))),
            (Stmt::Let(value, Op::Binary(op, ..)), &[var]) => {
                use BinaryOp::*;
                running.insert(*value, var);
                let is_exact = matches!(op, Add | And | Or | Xor) && !kernel.type_of(*value).is_float();
                return (is_exact || matches!(op, Min | Max)) && joins.entry(var).or_insert(*op) == op;
            }
            (Stmt::Set(var, _), _) => return carried == [*var],
            (Stmt::Let(_, op), []) => return op.is_pure(),
            (Stmt::Load { access, .. }, []) => return kernel.is_read_only(access.buffer),
            _ => return false,
        }
        true
    };
    kernel.type_of(counted.counter) == Scalar::I32
        && !(counted.may_wrap || counted.inclusive)
        && counted.body.iter().all(is_free)
}

/// Makes a loop take its iterations in the opposite order, and gives the statements that must come before it.
fn reverse(b: &mut Builder, counted: &mut For) -> Block {
    b.open();
    let last = last_counter(b, counted);
    let (both_ends, mirrored) = (b.binary(BinaryOp::Add, counted.start, last), b.kernel.new_value(Scalar::I32));
    let counter = counted.counter;
    substitute(&mut counted.body, &FxHashMap::from_iter([(counter, mirrored)]));
    counted.body.insert(0, Stmt::Let(mirrored, Op::Binary(BinaryOp::Sub, both_ends, counter)));
    b.close()
}
