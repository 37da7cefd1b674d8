//! Gives a loop that holds a barrier or collective bounds that its whole group agrees on, as back ends expect.
//!
//! In a block of 128, `for i in thread_idx.x..512 step 128 { .. }` becomes
//! `for k in 0..4 { let i = thread_idx.x + k * 128; .. }`.

use rustc_hash::FxHashSet;

use super::Uniformity;
use crate::{BinaryOp, Block, Builder, For, Kernel, Op, Scalar, Stmt, Value, walk};

impl Uniformity {
    /// The kernel that was analysed, with such loops rewritten, if it has any.
    pub fn count_iterations(&self, kernel: &Kernel) -> Option<Kernel> {
        let mut counters = FxHashSet::default();
        walk(&kernel.body, &mut |stmt| {
            if let Stmt::For(For { counter, start, end, step, .. }) = stmt
                && let Some(together) = self.of_loop(stmt)
                && [start, end, step].into_iter().any(|bound| self.value(*bound) < together)
                && stmt.any(&mut Stmt::is_collective)
            {
                counters.insert(*counter);
            }
        });
        (!counters.is_empty()).then(|| {
            let mut b = Builder::new(kernel.clone());
            let body = std::mem::take(&mut b.kernel.body);
            self.rewrite(&mut b, body, &counters);
            b.finish()
        })
    }

    fn rewrite(&self, b: &mut Builder, block: Block, counters: &FxHashSet<Value>) {
        for mut stmt in block {
            for nested in stmt.blocks_mut() {
                b.open();
                self.rewrite(b, std::mem::take(nested), counters);
                *nested = b.close();
            }
            let stmt = match stmt {
                Stmt::For(counted) if counters.contains(&counted.counter) => {
                    Stmt::For(self.count_from_zero(b, counted))
                }
                other => other,
            };
            b.push(stmt);
        }
    }

    fn count_from_zero(&self, b: &mut Builder, old: For) -> For {
        let end = match self.iterations.get(&old.counter) {
            Some(count) => b.constant(*count),
            None => iteration_count(b, &old),
        };
        let (counter, start, step) = (b.kernel.new_value(Scalar::I64), b.constant(0i64), b.constant(1i64));
        b.open();
        let distance = b.binary(BinaryOp::Mul, counter, old.step);
        b.push(Stmt::Let(old.counter, Op::Binary(BinaryOp::Add, old.start, distance)));
        b.extend(old.body);
        For { counter, start, end, step, inclusive: false, may_wrap: false, body: b.close(), ..old }
    }
}

fn iteration_count(b: &mut Builder, counted: &For) -> Value {
    let has_any = b.binary(if counted.inclusive { BinaryOp::Le } else { BinaryOp::Lt }, counted.start, counted.end);
    let [start, end, step] = [counted.start, counted.end, counted.step].map(|bound| b.cast(bound, Scalar::U64));
    let (zero, one) = (b.constant(0i64), b.constant(1i64));
    let excluded = b.int(Scalar::U64, i128::from(!counted.inclusive));
    let last = b.binary(BinaryOp::Sub, end, excluded);
    let distance = b.binary(BinaryOp::Sub, last, start);
    let steps = b.binary(BinaryOp::Div, distance, step);
    let steps = b.cast(steps, Scalar::I64);
    let count = b.binary(BinaryOp::Add, steps, one);
    b.select(has_any, count, zero)
}
