//! Taking a mask out of a function, for the threads whose items it leaves alone. Most turns of a loop cross no edge.
//!
//! A comparison of terms that are linear in the row and the column holds of all a thread's items if it holds at one
//! corner of them:
//!
//! ```text
//! map(|i, j, p| if at + j < t { p } else { -inf })    =>    if at + last_column < t { p } else { map(..) }
//! ```

use kern_ir::tile::Function;
use kern_ir::{BinaryOp, Op, Scalar, Stmt, UnaryOp, Value, Var, size, walk, walk_mut};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Spreader;
use super::items::Items;

/// With fewer items in a thread, or a longer function, the test gains too little.
const FEWEST_ITEMS: usize = 16;
const MOST_STATEMENTS: usize = 80;
const MOST_COMPARISONS: usize = 4;
/// No term then wraps more than once within a tile.
const STEEPEST: i64 = 1 << 20;

/// What a step along each axis adds to a term.
type Slopes = [i64; 2];

/// The linear terms of a function, and the statements that compute them.
#[derive(Default)]
struct Terms {
    slopes: FxHashMap<Value, Slopes>,
    /// All that the function defines. Any other value is the same for each item.
    own: FxHashSet<Value>,
    statements: Vec<Stmt>,
    /// Each as its result, its operator and its operands.
    comparisons: Vec<(Value, BinaryOp, [Value; 2])>,
}

/// What is known of a value once the comparisons are decided.
#[derive(Clone, Copy, PartialEq)]
enum Known {
    Truth(bool),
    Same,
    Varies,
}

impl Terms {
    fn slopes(&self, value: Value) -> Option<Slopes> {
        if self.own.contains(&value) { self.slopes.get(&value).copied() } else { Some([0; 2]) }
    }

    fn learn(&mut self, stmt: &Stmt, spreader: &Spreader) -> Option<()> {
        self.own.extend(stmt.results());
        let Stmt::Let(result, op) = stmt else { return None };
        let factor = |value: Value| spreader.plan.facts.constant(value).and_then(|factor| i64::try_from(factor).ok());
        let slopes = match *op {
            Op::Const(_) | Op::Input(_) => [0; 2],
            Op::Binary(op, a, b) if spreader.b.type_of(a) == Scalar::I64 => {
                let (left, right) = (self.slopes(a)?, self.slopes(b)?);
                match op {
                    BinaryOp::Add => [0, 1].map(|axis| left[axis] + right[axis]),
                    BinaryOp::Sub => [0, 1].map(|axis| left[axis] - right[axis]),
                    BinaryOp::Mul | BinaryOp::Min | BinaryOp::Max if [left, right] == [[0; 2]; 2] => left,
                    BinaryOp::Mul if let Some(by) = factor(b) => left.map(|slope| slope.saturating_mul(by)),
                    BinaryOp::Mul if let Some(by) = factor(a) => right.map(|slope| slope.saturating_mul(by)),
                    BinaryOp::Lt | BinaryOp::Le if left != right => {
                        self.comparisons.push((*result, op, [a, b]));
                        return None;
                    }
                    _ => return None,
                }
            }
            _ => return None,
        };
        slopes.iter().all(|slope| (-STEEPEST..=STEEPEST).contains(slope)).then(|| {
            self.slopes.insert(*result, slopes);
            self.statements.push(stmt.clone());
        })
    }
}

/// Follows a block with some comparisons decided. It gives `None` if a branch is left.
fn follow(block: &[Stmt], values: &mut FxHashMap<Value, Known>, vars: &mut FxHashMap<Var, Known>) -> Option<()> {
    for stmt in block {
        let known = |value: &Value| values.get(value).copied().unwrap_or(Known::Same);
        let mut varies = matches!(stmt, Stmt::Load { .. });
        stmt.operands(|operand| varies |= known(operand) == Known::Varies);
        let result = match stmt {
            Stmt::If { condition, then, otherwise, .. } => {
                let Known::Truth(holds) = known(condition) else { return None };
                follow(if holds { then } else { otherwise }, values, vars)?;
                continue;
            }
            Stmt::Set(var, value) => {
                vars.insert(*var, known(value));
                continue;
            }
            Stmt::Let(_, Op::Const(constant)) if constant.ty == Scalar::Bool => Known::Truth(constant.as_bool()),
            Stmt::Let(_, Op::Get(var)) => *vars.get(var)?,
            Stmt::Let(_, Op::Unary(UnaryOp::Not, a)) if let Known::Truth(holds) = known(a) => Known::Truth(!holds),
            Stmt::Let(_, Op::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b))
                if let (Known::Truth(a), Known::Truth(b)) = (known(a), known(b)) =>
            {
                Known::Truth(if *op == BinaryOp::And { a && b } else { a || b })
            }
            Stmt::Let(..) | Stmt::Load { .. } => [Known::Same, Known::Varies][usize::from(varies)],
            _ => return None,
        };
        stmt.results().iter().for_each(|value| _ = values.entry(*value).or_insert(result));
    }
    Some(())
}

impl Spreader<'_> {
    /// A simpler function, and whether it gives the same for all of this thread's items.
    pub(super) fn without_mask(&mut self, function: &Function, items: &Items) -> Option<(Value, Function)> {
        if items.count() < FEWEST_ITEMS || size(&function.body) > MOST_STATEMENTS {
            return None;
        }
        let mut terms = Terms { own: function.params.iter().copied().collect(), ..Terms::default() };
        terms.slopes.extend([(function.params[0], [1, 0]), (function.params[1], [0, 1])]);
        walk(&function.body, &mut |stmt| _ = terms.learn(stmt, self));
        let count = Some(terms.comparisons.len()).filter(|count| (1..=MOST_COMPARISONS).contains(count))?;
        // The usual outcome is one under which the items get through. All true is tried first.
        let outcome =
            |failing: u32| terms.comparisons.iter().enumerate().map(move |(at, it)| (it.0, failing >> at & 1 == 0));
        let failing = (0..1 << count).find(|failing| {
            let params = function.params.iter().map(|param| (*param, Known::Varies));
            let mut values =
                params.chain(outcome(*failing).map(|(value, holds)| (value, Known::Truth(holds)))).collect();
            follow(&function.body, &mut values, &mut FxHashMap::default()).is_some()
                && function.result.is_some_and(|result| values.get(&result) == Some(&Known::Varies))
        })?;
        let decided: FxHashMap<_, _> = outcome(failing).collect();
        let is_clear = self.holds_at_corners(function, &terms, &decided, items);
        let mut body = function.body.clone();
        walk_mut(&mut body, &mut |stmt| {
            if let Stmt::Let(value, op) = stmt
                && let Some(holds) = decided.get(value)
            {
                *op = Op::Const((*holds).into());
            }
        });
        Some((is_clear, Function { body, ..function.clone() }))
    }

    fn holds_at_corners(
        &mut self,
        function: &Function,
        terms: &Terms,
        decided: &FxHashMap<Value, bool>,
        items: &Items,
    ) -> Value {
        let ends = [0, 1].map(|axis| {
            let first = self.base(&items.layout, axis);
            [first, self.b.plus(first, items.offsets[axis].last().map_or(0, |last| (*last).into()))]
        });
        let corners = [[0, 0], [0, 1], [1, 0], [1, 1]].map(|[row, column]| {
            let mut values =
                FxHashMap::from_iter([(function.params[0], ends[0][row]), (function.params[1], ends[1][column])]);
            self.copy(&terms.statements, &mut values);
            values
        });
        // A term at the corner where these slopes make it greatest.
        let at_peak = |term: Value, [down, across]: Slopes| {
            *corners[2 * usize::from(down > 0) + usize::from(across > 0)].get(&term).unwrap_or(&term)
        };
        let mut all = self.b.constant(true);
        for &(result, op, operands) in &terms.comparisons {
            let slopes = operands.map(|term| terms.slopes(term).unwrap_or_default());
            for (term, slopes) in operands.into_iter().zip(slopes) {
                let does_not_wrap =
                    self.b.binary(BinaryOp::Le, at_peak(term, slopes.map(|slope| -slope)), at_peak(term, slopes));
                all = self.and(all, does_not_wrap);
            }
            let sign = if decided[&result] { 1 } else { -1 };
            let [a, b] =
                operands.map(|term| at_peak(term, [0, 1].map(|axis| sign * (slopes[0][axis] - slopes[1][axis]))));
            let (holds, wanted) = (self.b.binary(op, a, b), self.b.constant(decided[&result]));
            let is_usual = if decided[&result] { holds } else { self.b.binary(BinaryOp::Eq, holds, wanted) };
            all = self.and(all, is_usual);
        }
        all
    }
}
