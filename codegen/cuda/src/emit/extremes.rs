//! Finds the nested minima and maxima of signed integers that `ptxas` gets wrong when it fuses them.
//!
//! Of `max(max(a, -b), c)` it drops the negation, and it misjudges whether `max(min(a, 2), 0)` is 2.

use kern_ir::{BinaryOp, Kernel, Op, Scalar, Stmt, UnaryOp, Value, Var, walk};
use rustc_hash::{FxHashMap, FxHashSet};

use super::usage::Usage;

/// How many casts and variables a value is followed through.
const DEPTH: u32 = 3;

struct Finder<'a> {
    usage: &'a Usage<'a>,
    assigned: FxHashMap<Var, Vec<Value>>,
}

/// The inner ones, whose results must be hidden.
pub fn misfused(kernel: &Kernel, usage: &Usage) -> FxHashSet<Value> {
    let (mut finder, mut extremes) = (Finder { usage, assigned: FxHashMap::default() }, Vec::new());
    walk(&kernel.body, &mut |stmt| match *stmt {
        Stmt::Set(var, value) if kernel.type_of(value).is_int() => finder.assigned.entry(var).or_default().push(value),
        Stmt::Let(value, _) => extremes.extend(finder.operands(value)),
        _ => {}
    });
    let is_zero = |value: &Value| matches!(usage.op(*value), Some(Op::Const(zero)) if zero.bits == 0);
    let is_negation = |value: Value| match usage.op(value) {
        Some(Op::Unary(UnaryOp::Neg, _)) => true,
        Some(&Op::Binary(op @ (BinaryOp::Sub | BinaryOp::Mul), _, b)) => match usage.op(b) {
            Some(Op::Const(factor)) => op == BinaryOp::Mul && factor.cast(Scalar::I32).as_int() == -1,
            _ => op == BinaryOp::Sub,
        },
        _ => false,
    };
    let mut hidden = FxHashSet::default();
    for outer in extremes {
        for inner in finder.sources(&outer) {
            let Some(operands) = finder.operands(inner) else { continue };
            if outer.iter().chain(&operands).any(is_zero) || finder.sources(&operands).into_iter().any(is_negation) {
                hidden.insert(inner);
            }
        }
    }
    hidden
}

impl Finder<'_> {
    /// Those of a minimum or a maximum, also if it is spelt as a choice. Narrow integers are compared as signed ones.
    fn operands(&self, value: Value) -> Option<[Value; 2]> {
        let ty = self.usage.kernel.type_of(value);
        match *self.usage.op(value).filter(|_| ty.is_int() && (ty.is_signed() || ty.bytes() < 4))? {
            Op::Binary(BinaryOp::Min | BinaryOp::Max, a, b) => Some([a, b]),
            Op::Select(condition, a, b) => match *self.usage.op(condition)? {
                Op::Binary(BinaryOp::Lt | BinaryOp::Le, x, y) if [a, b].iter().any(|it| [x, y].contains(it)) => {
                    Some([a, b])
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// These values, and what they may be copies of.
    fn sources(&self, values: &[Value]) -> FxHashSet<Value> {
        let mut sources = FxHashSet::from_iter(values.iter().copied());
        for _ in 0..DEPTH {
            for value in sources.clone() {
                match self.usage.op(value) {
                    Some(Op::Cast(a)) => _ = sources.insert(*a),
                    Some(Op::Get(var)) => sources.extend(self.assigned.get(var).into_iter().flatten()),
                    _ => {}
                }
            }
        }
        sources
    }
}
