//! Finds the `while` loops that only count, and makes them `for` loops: induction variable recognition.
//!
//! A `while` would go on if its counter wrapped, so where only the launch knows the end, the guard keeps that small.
//!
//! ```text
//! while j < n { f(j); j += 256 }    =>   for k in j..n step 256 { f(k); j = k + 256 }
//! ```

use kern_ir::{
    BinaryOp, Block, Constant, For, Kernel, Label, Loc, Node, Op, Scalar, Stmt, Symbol, Unroll, Value, Var, walk,
};
use rustc_hash::FxHashMap;

use crate::simplify;
use crate::writer::{definitions, symbol_of};

/// What a loop's first statements and its one assignment of the counter say.
struct Count {
    /// The place of the test in the body. All before it is pure, and only the counter and the test change.
    test: usize,
    var: Var,
    counter: Value,
    end: Value,
    inclusive: bool,
    step: Constant,
    /// A symbol that is at least the end, and the most that it may be.
    limit: Option<(Symbol, Constant)>,
}

/// The kernel is simplified, and stays so. `clauses` gains what it then assumes.
pub fn count_loops(mut kernel: Kernel, clauses: &mut Vec<kern_ir::Term>) -> Kernel {
    let (definitions, mut counts) = (definitions(&kernel), FxHashMap::default());
    walk(&kernel.body, &mut |stmt| {
        if let Stmt::Scope { label, body } = stmt
            && let [Stmt::Loop { body, .. }] = &body[..]
        {
            counts.extend(count(&kernel, &definitions, *label, body).map(|count| (*label, count)));
        }
    });
    if counts.is_empty() {
        return kernel;
    }
    let mut body = std::mem::take(&mut kernel.body);
    kern_ir::walk_mut(&mut body, &mut |stmt| {
        if let Stmt::Scope { label, body } = stmt
            && let Some(count) = counts.get(label)
            && let Some(Stmt::Loop { body: iteration, loc }) = body.pop()
        {
            if let Some((symbol, most)) = count.limit {
                let formulas = &mut kernel.signature.formulas;
                let [end, most] = [formulas.add(Node::Symbol(symbol), most.ty), formulas.constant(most)];
                clauses.push(formulas.binary(BinaryOp::Le, end, most));
            }
            *body = counted(&mut kernel, count, iteration, loc);
        }
    });
    kernel.body = body;
    simplify::fully(kernel)
}

fn count(kernel: &Kernel, definitions: &[Option<&Op>], own: Label, body: &[Stmt]) -> Option<Count> {
    let test =
        body.iter().position(|stmt| !matches!(stmt, Stmt::Let(_, op) if op.is_pure() || matches!(op, Op::Get(_))))?;
    let Stmt::If { condition, then, otherwise, .. } = &body[test] else { return None };
    let &Op::Binary(op @ (BinaryOp::Lt | BinaryOp::Le), counter, end) = definitions[condition.index()]? else {
        return None;
    };
    let &Op::Get(var) = definitions[counter.index()]? else { return None };
    let leaves = then.is_empty() && matches!(otherwise[..], [Stmt::Exit { label, .. }] if label == own);

    let (mut gets, mut uses, mut sets) = (Vec::new(), 0, 0);
    for stmt in &body[..test] {
        gets.extend(if let Stmt::Let(value, Op::Get(_)) = stmt { Some(*value) } else { None });
        stmt.operands(|operand| uses += usize::from([counter, *condition].contains(operand)));
    }
    walk(body, &mut |stmt| sets += usize::from(matches!(stmt, Stmt::Set(set, _) if *set == var)));
    let next = body.iter().find_map(|stmt| {
        if let Stmt::Set(set, next) = *stmt
            && set == var
        {
            Some(next)
        } else {
            None
        }
    });
    let &Op::Binary(BinaryOp::Add, from, by) = definitions[next?.index()]? else { return None };
    let &Op::Const(step) = definitions[by.index()]? else { return None };
    let is_regular = gets == [counter] && (uses, sets, from) == (1, 1, counter);
    if !(leaves && is_regular && step.ty.is_int() && step.ty != Scalar::U64 && step.as_int() > 0) {
        return None;
    }
    let inclusive = op == BinaryOp::Le;
    let most = step.ty.range().1 - step.as_int() + i128::from(!inclusive);
    let limit = at_most(kernel, definitions, end, most)?.map(|symbol| (symbol, Constant::from_int(step.ty, most)));
    Some(Count { test, var, counter, end, inclusive, step, limit })
}

/// Whether a value is at most `most`: always, or if a symbol is.
fn at_most(kernel: &Kernel, definitions: &[Option<&Op>], value: Value, most: i128) -> Option<Option<Symbol>> {
    let fits = |value: Value| kernel.type_of(value).is_int() && kernel.type_of(value).range().1 <= most;
    match definitions[value.index()] {
        _ if fits(value) => Some(None),
        Some(Op::Const(constant)) => (constant.as_int() <= most).then_some(None),
        Some(&Op::Cast(narrow)) => (fits(narrow) && kernel.type_of(value).is_signed()).then_some(None),
        Some(&Op::Input(input)) => symbol_of(kernel, input).map(Some),
        Some(&Op::Binary(BinaryOp::Min, a, b)) => {
            let is_leaf = |it: &Value| !matches!(definitions[it.index()], Some(Op::Binary(..)));
            [b, a].into_iter().filter(is_leaf).find_map(|it| at_most(kernel, definitions, it, most))
        }
        _ => None,
    }
}

/// The other passes expect a counter of 64 bits.
fn counted(kernel: &mut Kernel, count: &Count, mut before: Block, loc: Loc) -> Block {
    let &Count { test, var, counter, end, inclusive, .. } = count;
    let mut body = before.split_off(test);
    let Stmt::If { condition, .. } = body[0] else { unreachable!("the test is a branch") };
    body[0] = Stmt::Let(condition, Op::Const(Constant::TRUE));
    before.retain(|stmt| !matches!(stmt, Stmt::Let(value, _) if [counter, condition].contains(value)));
    let (first, wide) = (kernel.new_value(count.step.ty), [(); 4].map(|()| kernel.new_value(Scalar::I64)));
    let bounds = [Op::Cast(first), Op::Cast(end), Op::Const(count.step.cast(Scalar::I64))];
    before.push(Stmt::Let(first, Op::Get(var)));
    before.extend(wide.into_iter().zip(bounds).map(|(value, op)| Stmt::Let(value, op)));
    body.insert(0, Stmt::Let(counter, Op::Cast(wide[3])));
    let ([start, end, step, counter], unroll) = (wide, Unroll::Unasked);
    before.push(Stmt::For(For { counter, start, end, step, inclusive, may_wrap: false, unroll, body, loc }));
    before
}
