//! Which loops are worth unrolling.

use kern_ir::{Constant, For, Kernel, MathFn, Op, Stmt, Storage, Unroll, Value, Var, arith, walk};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::writer::definitions;

/// The most statements that a loop may become: if it is asked to unroll, if that frees a value array, and otherwise.
const ASKED: i128 = 100_000;
const INDEXING: i128 = 30_000;
const PLAIN: i128 = 1200;
/// The most iterations of a loop that unrolls unasked: if that frees a value array, and otherwise.
const INDEXING_ITERATIONS: i128 = 128;
pub const PLAIN_ITERATIONS: i128 = 16;
/// No loop unrolls once the kernel has this many values.
const KERNEL_VALUES: usize = 200_000;

/// What a variable weighs at each exit that it is live across.
const EXIT_COPY: i128 = 4;

/// Roughly how many instructions CUDA's library spells a function with.
pub fn math_weight(function: MathFn) -> i128 {
    match function {
        MathFn::Sin | MathFn::Cos | MathFn::Tan | MathFn::Pow => 200,
        _ if function.is_fast() => 0,
        _ => 60,
    }
}

pub struct Unroller<'k> {
    kernel: &'k Kernel,
    definitions: Vec<Option<&'k Op>>,
}

impl<'k> Unroller<'k> {
    pub fn new(kernel: &'k Kernel) -> Unroller<'k> {
        Unroller { kernel, definitions: definitions(kernel) }
    }

    /// The size of a block once its own short loops have unrolled. Constants and copies cost nothing.
    fn weight(&self, block: &[Stmt]) -> i128 {
        let constant = |value: Value| {
            if let Some(Op::Const(constant)) = self.definitions[value.index()] { Some(constant.as_int()) } else { None }
        };
        let weight = |stmt: &Stmt| match stmt {
            Stmt::Let(_, Op::Const(_) | Op::Get(_) | Op::Input(_)) => 0,
            Stmt::For(inner) => {
                let iterations = constant(inner.end)
                    .zip(constant(inner.start))
                    .zip(constant(inner.step))
                    .map(|((end, start), step)| (end - start) / step.max(1));
                let iterations = iterations.filter(|iterations| {
                    (1..=INDEXING_ITERATIONS).contains(iterations) || inner.unroll == Unroll::Fully
                });
                (self.weight(&inner.body) * iterations.unwrap_or(1).clamp(1, ASKED)).min(ASKED + 1)
            }
            _ => 1 + stmt.blocks().map(|nested| self.weight(nested)).sum::<i128>(),
        };
        block.iter().map(weight).sum()
    }

    /// Whether the counter leads to an index into a value array.
    fn indexes_values(&self, counted: &For) -> bool {
        let (mut values, mut vars, mut found) = (FxHashSet::from_iter([counted.counter]), FxHashSet::default(), false);
        walk(&counted.body, &mut |stmt| {
            let mut depends = matches!(stmt, Stmt::Let(_, Op::Get(var)) if vars.contains(var));
            stmt.operands(|operand| depends |= values.contains(operand));
            match stmt {
                Stmt::Load { access, .. } | Stmt::Store { access, .. } => {
                    found |= values.contains(&access.index)
                        && matches!(self.kernel.buffer(access.buffer).storage, Storage::Local { .. });
                }
                Stmt::Set(var, _) if depends => _ = vars.insert(*var),
                _ if depends => values.extend(stmt.results()),
                _ => {}
            }
        });
        found
    }

    /// What one iteration costs a back end's compiler beyond its statements: library code that is inlined, and for each
    /// way out of the loop, a copy of each item of the arrays that unrolling turns into variables.
    fn hidden_weight(&self, counted: &For) -> i128 {
        let (mut weight, mut exits, mut scopes, mut arrays) = (0, 0, FxHashSet::default(), FxHashMap::default());
        walk(&counted.body, &mut |stmt| match stmt {
            Stmt::Let(_, Op::Math(function, _)) => weight += math_weight(*function),
            Stmt::Scope { label, .. } => _ = scopes.insert(*label),
            Stmt::Exit { label, .. } => exits += i128::from(!scopes.contains(label)),
            Stmt::Store { access, .. } if let Storage::Local { len } = self.kernel.buffer(access.buffer).storage => {
                arrays.insert(access.buffer, i128::from(len));
            }
            _ => {}
        });
        weight + exits * arrays.values().sum::<i128>() * EXIT_COPY
    }

    /// Whether to unroll a loop of constant `iterations`, in a kernel that has `written` values so far.
    pub fn unrolls(&self, counted: &For, iterations: i128, written: usize) -> bool {
        let size = iterations.saturating_mul(self.weight(&counted.body).max(1));
        let has_loops = || counted.body.iter().any(|stmt| stmt.any(&mut |stmt| matches!(stmt, Stmt::Loop { .. })));
        written < KERNEL_VALUES
            && iterations.saturating_mul(self.hidden_weight(counted)) <= ASKED
            && match counted.unroll {
                Unroll::Fully => size <= ASKED,
                Unroll::By(most) => iterations <= most.into() && size <= ASKED,
                Unroll::Unasked if iterations <= PLAIN_ITERATIONS && size <= PLAIN && !has_loops() => true,
                Unroll::Unasked => {
                    iterations <= INDEXING_ITERATIONS && size <= INDEXING && self.indexes_values(counted)
                }
            }
    }

    /// How often a `while` starts an iteration, if constants decide that, as in `while stride > 0 { ..; stride /= 2;
    /// }`.
    pub fn trip_count(
        &self,
        body: &[Stmt],
        outer: impl Fn(Value) -> Option<Constant>,
        held: impl Fn(Var) -> Option<Constant>,
        written: usize,
    ) -> Option<i128> {
        let most = (PLAIN / self.weight(body).max(1)).min(PLAIN_ITERATIONS);
        let (mut values, mut vars) = (FxHashMap::<Value, Option<Constant>>::default(), FxHashMap::default());
        for iteration in (1..=most).filter(|_| written < KERNEL_VALUES) {
            for stmt in body {
                let known = |value: &Value| values.get(value).copied().unwrap_or_else(|| outer(*value));
                let result = match stmt {
                    Stmt::Let(_, Op::Const(constant)) => Some(*constant),
                    Stmt::Let(_, Op::Get(var)) => vars.get(var).copied().unwrap_or_else(|| held(*var)),
                    Stmt::Let(_, Op::Binary(op, a, b)) => known(a).zip(known(b)).map(|(a, b)| arith::binary(*op, a, b)),
                    Stmt::Let(value, Op::Cast(a)) => known(a).map(|a| a.cast(self.kernel.type_of(*value))),
                    Stmt::If { condition, then, otherwise, .. }
                        if then.is_empty() && matches!(otherwise[..], [Stmt::Exit { .. }]) =>
                    {
                        if !known(condition)?.as_bool() {
                            return Some(iteration);
                        }
                        None
                    }
                    Stmt::Set(var, value) => vars.insert(*var, known(value)).and(None),
                    _ => None,
                };
                values.extend(stmt.results().iter().map(|value| (*value, result)));
                for nested in stmt.blocks() {
                    walk(nested, &mut |stmt| {
                        vars.extend(if let Stmt::Set(var, _) = stmt { Some((*var, None)) } else { None })
                    });
                }
            }
        }
        None
    }
}
