//! Loads ahead of a loop's exits, so that the loads of its unrolled iterations can merge: speculative loads.
//!
//! Each is made under its check's condition. Where that is proved, the iteration's own load is the same one, and goes;
//! elsewhere nothing uses the early one, and that goes.
//!
//! ```text
//! if x[k] > t { break }            a = x[k]; b = x[k + 1]
//! if x[k + 1] > t { break }   =>   if a > t { break }; if b > t { break }
//! ```

use kern_ir::{For, Op, Stmt};
use rustc_hash::FxHashSet;

use super::linear::Linear;
use super::probes::Speculation;
use super::{Ranges, leaves};

impl Ranges<'_> {
    /// For `count` iterations from `first`, all of which the loop has.
    pub(super) fn read_ahead(&mut self, old: &For, first: &Linear, step: i128, count: i128) {
        if !leaves(&old.body, None) {
            return;
        }
        for iteration in 0..count {
            self.begin_iteration(old, first.clone() + iteration * step);
            // Without a check, it may be an exit that keeps a load in bounds.
            let (mut unknown, mut checked) = (FxHashSet::default(), FxHashSet::default());
            for stmt in &old.body {
                let (mut is_known, mut is_checked) = (true, matches!(stmt, Stmt::Let(_, Op::Check(_))));
                stmt.operands(|operand| {
                    is_known &= !unknown.contains(operand);
                    is_checked |= checked.contains(operand);
                });
                checked.extend(stmt.results().iter().filter(|_| is_checked).copied());
                match stmt {
                    Stmt::Let(result, Op::Check(check)) if is_known => {
                        self.values[result.index()] = Some(self.condition(check.condition, Speculation::Usual))
                    }
                    Stmt::Let(_, op) if is_known && op.is_pure() => self.stmt(stmt),
                    Stmt::Load { results, access }
                        if is_known && self.old.is_input(access.buffer) && checked.contains(&access.allowed) =>
                    {
                        self.stmt(stmt);
                        unknown.extend(results.iter().copied());
                    }
                    _ => unknown.extend(stmt.results().iter().copied()),
                }
            }
        }
    }
}
