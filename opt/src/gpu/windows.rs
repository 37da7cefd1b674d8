//! Gives a loop over a short window, clipped at an array's ends, the same iterations in every thread.
//!
//! It can then unroll, and neighbours can share its loads.
//!
//! ```text
//! for j in max(i - 1, 0)..min(i + 2, n) { f(j) }   =>   for k in 0..3 { j = i - 1 + k; if 0 <= j && j < n { f(j) } }
//! ```

use std::collections::BTreeMap;

use kern_ir::{BinaryOp, Builder, For, Kernel, Op, Scalar, Stmt, Value, walk};
use rustc_hash::FxHashMap;

use super::coarsen::cooperates;
use crate::simplify::{self, PLAIN_ITERATIONS};
use crate::writer::{definitions, rewrite};

/// How many operations a bound is followed through.
const DEPTH: u32 = 5;

/// A loop's bound as it would be unclipped, and what clips it.
type Bound = (Value, Option<Value>);

struct Window {
    start: Bound,
    end: Bound,
    distance: i64,
}

pub fn even_windows(kernel: Kernel) -> Kernel {
    let (definitions, mut windows) = (definitions(&kernel), FxHashMap::default());
    walk(&kernel.body, &mut |stmt| {
        if let Stmt::For(counted) = stmt {
            windows.extend(window(&definitions, counted).map(|window| (counted.counter, window)));
        }
    });
    // Where threads cooperate, such a loop is mostly over their last tile, and the same in all.
    if windows.is_empty() || cooperates(&kernel) {
        return kernel;
    }
    simplify::fully(rewrite(kernel, &mut |b, stmt| match stmt {
        Stmt::For(counted) if let Some(window) = windows.get(&counted.counter) => write(b, counted, window),
        _ => b.push(stmt),
    }))
}

fn window(definitions: &[Option<&Op>], counted: &For) -> Option<Window> {
    if definitions[counted.step.index()] != Some(&Op::Const(1i64.into())) {
        return None;
    }
    let readings = |bound: Value, clip| match definitions[bound.index()] {
        Some(&Op::Binary(op, a, b)) if op == clip => vec![(a, Some(b)), (b, Some(a))],
        _ => vec![(bound, None)],
    };
    let (starts, ends) = (readings(counted.start, BinaryOp::Max), readings(counted.end, BinaryOp::Min));
    let of = |(start, end): (Bound, Bound)| {
        let mut terms = BTreeMap::new();
        add_terms(definitions, end.0, 1, DEPTH, &mut terms);
        add_terms(definitions, start.0, -1, DEPTH, &mut terms);
        // A loop from one constant to another is no window, but a row of unknown length.
        let slides = !matches!(definitions[start.0.index()], Some(Op::Const(_)));
        // A longer loop would not unroll, and only gain a branch.
        let distance =
            terms.remove(&None).filter(|distance| (1..=PLAIN_ITERATIONS).contains(&i128::from(*distance)))?;
        (slides && terms.values().all(|factor| *factor == 0)).then_some(Window { start, end, distance })
    };
    starts.iter().flat_map(|start| ends.iter().map(|end| (*start, *end))).find_map(of)
}

/// Adds a multiple of a value to a sum that wraps. The constant is under `None`.
fn add_terms(
    definitions: &[Option<&Op>],
    value: Value,
    factor: i64,
    depth: u32,
    terms: &mut BTreeMap<Option<Value>, i64>,
) {
    let (term, factor) = match definitions[value.index()].filter(|_| depth > 0) {
        Some(Op::Const(constant)) => (None, factor.wrapping_mul(constant.as_int() as i64)),
        Some(&Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), a, b)) => {
            add_terms(definitions, a, factor, depth - 1, terms);
            return add_terms(definitions, b, if op == BinaryOp::Add { factor } else { -factor }, depth - 1, terms);
        }
        _ => (Some(value), factor),
    };
    let sum = terms.entry(term).or_default();
    *sum = sum.wrapping_add(factor);
}

fn write(b: &mut Builder, counted: For, &Window { start, end, distance }: &Window) {
    let before = if counted.inclusive { BinaryOp::Le } else { BinaryOp::Lt };
    let [first, last, step] = [0, distance + i64::from(counted.inclusive), 1].map(|bound| b.constant(bound));
    let counter = b.kernel.new_value(Scalar::I64);
    b.open();
    b.push(Stmt::Let(counted.counter, Op::Binary(BinaryOp::Add, start.0, counter)));
    // A window whose end has wrapped is empty.
    let mut is_inside = b.binary(BinaryOp::Lt, start.0, end.0);
    let clips =
        [start.1.map(|low| (BinaryOp::Le, low, counted.counter)), end.1.map(|high| (before, counted.counter, high))];
    for (op, low, high) in clips.into_iter().flatten() {
        let holds = b.binary(op, low, high);
        is_inside = b.binary(BinaryOp::And, is_inside, holds);
    }
    b.push(Stmt::If { condition: is_inside, then: counted.body, otherwise: Vec::new(), loc: counted.loc });
    let body = b.close();
    b.push(Stmt::For(For {
        counter,
        start: first,
        end: last,
        step,
        inclusive: false,
        may_wrap: false,
        body,
        ..counted
    }));
}
