//! Loads an iteration ahead, where a GPU has too few other threads to run meanwhile: software pipelining.
//!
//! ```text
//! for k in 0..n {              next = x[0]
//!     f(x[k])            =>    for k in 0..n { now = next; next = x[min(k + 1, n - 1)]; f(now) }
//! }
//! ```

use kern_ir::{BinaryOp, Block, Builder, For, Kernel, Op, Stmt, Unroll, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::simplify::without_dead_code;
use crate::writer::{last_counter, rewrite, runs};

type Renamed = FxHashMap<Value, Value>;

/// For each innermost loop that `wants` it, and whose loads have at most so many scalars. It is then asked to `unroll`.
pub fn prefetch(
    kernel: Kernel,
    most_scalars: usize,
    unroll: Option<Unroll>,
    wants: impl Fn(&Kernel, &For) -> bool,
) -> Kernel {
    let is_plain = |counted: &For| {
        let mut is_control = |stmt: &Stmt| matches!(stmt, Stmt::For(_) | Stmt::Loop { .. } | Stmt::Exit { .. });
        !(counted.may_wrap || counted.inclusive || counted.body.iter().any(|stmt| stmt.any(&mut is_control)))
    };
    without_dead_code(rewrite(kernel, &mut |b, stmt| match stmt {
        Stmt::For(counted) if is_plain(&counted) && wants(&b.kernel, &counted) => {
            rotate(b, counted, most_scalars, unroll)
        }
        _ => b.push(stmt),
    }))
}

/// The statements that follow from the counter alone, and the places of the loads of inputs whose addresses do.
fn predictable(kernel: &Kernel, counted: &For) -> (Block, Vec<usize>) {
    let (mut moving, mut unknown) = (FxHashSet::from_iter([counted.counter]), FxHashSet::default());
    let (mut slice, mut loads) = (Block::new(), Vec::new());
    for (at, stmt) in counted.body.iter().enumerate() {
        let (mut moves, mut is_known) = (false, true);
        stmt.operands(|operand| {
            moves |= moving.contains(operand);
            is_known &= !unknown.contains(operand);
        });
        match stmt {
            Stmt::Let(result, op) if op.is_pure() && is_known => {
                moving.extend(moves.then_some(*result));
                slice.push(stmt.clone());
                continue;
            }
            Stmt::Load { access, .. } if kernel.is_input(access.buffer) && is_known && moves => loads.push(at),
            _ => {}
        }
        unknown.extend(stmt.results().iter().copied());
    }
    (slice, loads)
}

/// Appends a statement that has no blocks, with new results.
fn copy(b: &mut Builder, stmt: &Stmt, renamed: &mut Renamed) {
    let mut new = stmt.clone();
    new.operands_mut(|operand| *operand = *renamed.get(operand).unwrap_or(operand));
    new.results_mut().iter_mut().for_each(|result| *result = b.kernel.new_value(b.type_of(*result)));
    renamed.extend(stmt.results().iter().copied().zip(new.results().iter().copied()));
    b.push(new);
}

fn rotate(b: &mut Builder, mut counted: For, most_scalars: usize, unroll: Option<Unroll>) {
    let (slice, loads) = predictable(&b.kernel, &counted);
    if !(1..=most_scalars).contains(&loads.iter().map(|at| counted.body[*at].results().len()).sum()) {
        return b.push(Stmt::For(counted));
    }
    let body = std::mem::take(&mut counted.body);
    let scalars = loads.iter().flat_map(|at| body[*at].results());
    let vars: Vec<_> = scalars.map(|result| (*result, b.kernel.new_var(b.type_of(*result)))).collect();
    let load = |b: &mut Builder, counter: Value| {
        let mut renamed = Renamed::from_iter([(counted.counter, counter)]);
        slice.iter().chain(loads.iter().map(|at| &body[*at])).for_each(|stmt| copy(b, stmt, &mut renamed));
        vars.iter().for_each(|(result, var)| b.push(Stmt::Set(*var, renamed[result])));
    };

    // A place is known to be in bounds only for an iteration that runs, so the last one loads its own again.
    let (runs, loc) = (runs(b, &counted), counted.loc);
    b.open();
    let last = last_counter(b, &counted);
    load(b, counted.start);
    b.open();
    vars.iter().for_each(|&(result, var)| b.push(Stmt::Let(result, Op::Get(var))));
    let next = b.binary(BinaryOp::Add, counted.counter, counted.step);
    let next = b.binary(BinaryOp::Min, next, last);
    load(b, next);
    body.iter().enumerate().filter(|(at, _)| !loads.contains(at)).for_each(|(_, stmt)| b.push(stmt.clone()));
    counted.body = b.close();
    b.push(Stmt::For(For { unroll: unroll.unwrap_or(counted.unroll), ..counted }));
    b.close_if(runs, loc);
}
