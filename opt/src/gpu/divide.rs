//! Divides by multiplying with a reciprocal, and gives the same bits.
//!
//! A GPU's own division finds the reciprocal anew each time, and branches. One correction by the remainder rounds
//! correctly unless something underflows or overflows (Brisebarre, Muller and Raina, 2004), so a run of divisions shares
//! one branch for that.
//!
//! ```text
//! p = a / d          r = 1 / d
//! q = b / d     =>   p = a * r; p -= (p * d - a) * r; q = b * r; q -= (q * d - b) * r
//!                    if either is extreme { p = a / d; q = b / d }
//! ```

use kern_ir::{BinaryOp, Block, Builder, Constant, Kernel, Loc, MathFn, Op, Scalar, Stmt, UnaryOp, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::simplify::without_dead_code;

/// The most divisions in a run that follow from no other. Their dividends take registers until its branch.
const WIDEST_RUN: usize = 8;
/// Nothing underflows where the dividend, the reciprocal and the quotient are all this large.
const LEAST: f64 = 1.0 / (1u128 << 96) as f64;

#[derive(Clone, Copy)]
struct Reciprocal {
    value: Value,
    is_right: Value,
    /// The least size of a quotient that is right, and the dividend that is right anyway. Each is NaN if there is none.
    least: Value,
    zero: Value,
}

type Reciprocals = FxHashMap<Value, Reciprocal>;

/// Statements that wait for the branch.
#[derive(Default)]
struct Run {
    statements: Block,
    results: FxHashSet<Value>,
    divisions: usize,
    width: usize,
}

pub fn share_reciprocals(mut kernel: Kernel) -> Kernel {
    let mut divides = |stmt: &Stmt| matches!(stmt, Stmt::Let(_, op) if division(&kernel, op).is_some());
    if !kernel.body.iter().any(|stmt| stmt.any(&mut divides)) {
        return kernel;
    }
    let body = std::mem::take(&mut kernel.body);
    let mut b = Builder::new(kernel);
    write_block(&mut b, body, Reciprocals::default());
    without_dead_code(b.finish())
}

/// The operands of a division of `f32`s.
fn division(kernel: &Kernel, op: &Op) -> Option<[Value; 2]> {
    let &Op::Binary(BinaryOp::Div, dividend, divisor) = op else { return None };
    (kernel.type_of(divisor) == Scalar::F32).then_some([dividend, divisor])
}

fn write_block(b: &mut Builder, block: Block, mut known: Reciprocals) {
    let mut run = Run::default();
    for mut stmt in block {
        let mut waits = false;
        stmt.operands(|operand| waits |= run.results.contains(operand));
        let (ends_run, joins_run) = match &stmt {
            Stmt::Let(_, op) if let Some([_, divisor]) = division(&b.kernel, op) => {
                (!waits && run.width == WIDEST_RUN || run.results.contains(&divisor), true)
            }
            Stmt::Let(_, op) if op.is_pure() => (false, waits),
            Stmt::Load { access, .. } if b.kernel.is_read_only(access.buffer) => (waits, false),
            Stmt::Store { .. } | Stmt::Set(..) => (false, run.divisions > 0),
            _ => (true, false),
        };
        if ends_run {
            write_run(b, std::mem::take(&mut run), &mut known);
        }
        if joins_run {
            if let Stmt::Let(_, op) = &stmt
                && let Some([dividend, _]) = division(&b.kernel, op)
            {
                run.divisions += 1;
                run.width += usize::from(!run.results.contains(&dividend));
            }
            run.results.extend(stmt.results());
            run.statements.push(stmt);
            continue;
        }
        // A sealed operation keeps its statements.
        for nested in stmt.blocks_mut() {
            if !crate::names::is_sealed(&b.kernel, nested) {
                b.open();
                write_block(b, std::mem::take(nested), known.clone());
                *nested = b.close();
            }
        }
        b.push(stmt);
    }
    write_run(b, run, &mut known);
}

/// Writes the divisions and what leads from one to the next both ways, and then the rest.
fn write_run(b: &mut Builder, run: Run, known: &mut Reciprocals) {
    if run.divisions < 2 {
        return b.extend(run.statements);
    }
    let (mut needed, mut chain, mut rest) = (FxHashSet::default(), Vec::new(), Block::new());
    for stmt in run.statements.into_iter().rev() {
        match stmt {
            Stmt::Let(result, op) if needed.contains(&result) || division(&b.kernel, &op).is_some() => {
                op.operands(|operand| _ = needed.insert(*operand));
                chain.insert(0, (result, b.kernel.new_var(b.type_of(result)), op));
            }
            _ => rest.push(stmt),
        }
    }
    let mut is_right = b.constant(true);
    for is_quick in [true, false] {
        let mut renamed = FxHashMap::default();
        for (result, var, op) in &chain {
            let mut op = op.clone();
            op.operands_mut(|operand| *operand = *renamed.get(operand).unwrap_or(operand));
            let value = match division(&b.kernel, &op).filter(|_| is_quick) {
                Some([dividend, divisor]) => {
                    let reciprocal = *known.entry(divisor).or_insert_with(|| reciprocal(b, divisor));
                    let (quotient, holds) = quotient(b, dividend, divisor, reciprocal);
                    is_right = b.binary(BinaryOp::And, is_right, holds);
                    quotient
                }
                None => b.define(b.type_of(*result), op),
            };
            renamed.insert(*result, value);
            b.push(Stmt::Set(*var, value));
        }
        if is_quick {
            b.open();
        }
    }
    let otherwise = b.close();
    b.push(Stmt::If { condition: is_right, then: Block::new(), otherwise, loc: Loc::KERNEL });
    chain.into_iter().for_each(|(result, var, _)| b.push(Stmt::Let(result, Op::Get(var))));
    rest.into_iter().rev().for_each(|stmt| b.push(stmt));
}

/// One correction makes a GPU's rough reciprocal exact, as in its own division. A subnormal divisor gives NaN.
fn reciprocal(b: &mut Builder, divisor: Value) -> Reciprocal {
    let [one, zero, least, none] =
        [1.0, 0.0, LEAST, f64::NAN].map(|number| b.constant(Constant::from_float(Scalar::F32, number)));
    let rough = match b.as_constant(divisor) {
        Some(_) => b.binary(BinaryOp::Div, one, divisor),
        None => b.define(Scalar::F32, Op::Math(MathFn::FastDiv, vec![one, divisor])),
    };
    let value = corrected(b, rough, [one, divisor], rough);
    let size = b.unary(UnaryOp::Abs, value);
    // Over a negative divisor, the correction would lose the sign of a zero.
    let [is_right, is_positive] = [size, value].map(|it| b.binary(BinaryOp::Le, least, it));
    let least = b.define(Scalar::F32, Op::Fma(size, least, least));
    Reciprocal { value, is_right, least: b.select(is_right, least, none), zero: b.select(is_positive, zero, none) }
}

/// It also gives whether that is sure to be right. After an overflow it is NaN, and so is not.
fn quotient(b: &mut Builder, dividend: Value, divisor: Value, reciprocal: Reciprocal) -> (Value, Value) {
    if b.as_constant(dividend).is_some_and(|it| it.as_float() == 1.0) {
        return (reciprocal.value, reciprocal.is_right);
    }
    let rough = b.binary(BinaryOp::Mul, dividend, reciprocal.value);
    let quotient = corrected(b, rough, [dividend, divisor], reciprocal.value);
    let size = b.unary(UnaryOp::Abs, quotient);
    let (is_large, is_zero) =
        (b.binary(BinaryOp::Le, reciprocal.least, size), b.binary(BinaryOp::Eq, dividend, reciprocal.zero));
    (quotient, b.binary(BinaryOp::Or, is_large, is_zero))
}

fn corrected(b: &mut Builder, rough: Value, [dividend, divisor]: [Value; 2], reciprocal: Value) -> Value {
    let negated = b.unary(UnaryOp::Neg, dividend);
    let excess = b.define(Scalar::F32, Op::Fma(rough, divisor, negated));
    let remainder = b.unary(UnaryOp::Neg, excess);
    b.define(Scalar::F32, Op::Fma(remainder, reciprocal, rough))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The builder folds constants, so it gives what the code would compute.
    fn quick(dividend: f32, divisor: f32) -> Option<f32> {
        let b = &mut Builder::new(Kernel::default());
        let [dividend, divisor] =
            [dividend, divisor].map(|it| b.constant(Constant::from_float(Scalar::F32, it.into())));
        let mut known = reciprocal(b, divisor);
        for bound in [&mut known.least, &mut known.zero] {
            if let Some(&Op::Select(suits, a, otherwise)) = b.definition(*bound) {
                *bound = if b.as_constant(suits)?.as_bool() { a } else { otherwise };
            }
        }
        let (quotient, is_right) = quotient(b, dividend, divisor, known);
        b.as_constant(quotient)
            .filter(|_| b.as_constant(is_right) == Some(Constant::TRUE))
            .map(|it| it.as_float() as f32)
    }

    #[test]
    fn quotients_next_to_a_tie_round_correctly() {
        let mut tried = 0;
        for divisor in ((1u64 << 23) + 1..1 << 24).rev().step_by(1994) {
            // The inverse modulo 2^25, by Newton's method.
            let inverse = (0..5).fold(1u64, |it, _| it.wrapping_mul(2u64.wrapping_sub(it.wrapping_mul(divisor))));
            for (bits, miss) in [24, 25].into_iter().flat_map(|bits| [-3i64, -1, 1, 3].map(|miss| (bits, miss))) {
                let tie = (inverse.wrapping_mul(miss as u64) % (1 << bits)) | (1 << 24);
                let (dividend, divisor) = (((tie * divisor + 3) >> bits) as f32, divisor as f32);
                assert_eq!(quick(dividend, divisor), Some(dividend / divisor), "{dividend} / {divisor}");
                tried += 1;
            }
        }
        assert!(tried > 30_000);
    }

    #[test]
    fn at_the_edges_it_is_right_or_says_so() {
        let powers = (-149..128).step_by(7).map(|power| 2f64.powi(power));
        let sizes = powers.flat_map(|it| [1.0, 1.37, 1.9999999].map(|digits| (it * digits) as f32));
        let numbers: Vec<_> =
            sizes.chain([0.0, 1.0, f32::MAX, f32::INFINITY, f32::NAN]).flat_map(|it| [it, -it]).collect();
        for (a, b) in numbers.iter().flat_map(|a| numbers.iter().map(move |b| (*a, *b))) {
            assert!(quick(a, b).is_none_or(|quotient| quotient.to_bits() == (a / b).to_bits()), "{a} / {b}");
        }
        assert_eq!([0.0, -0.0].map(|zero| quick(zero, 3.0).map(f32::to_bits)), [Some(0), Some(1 << 31)]);
    }
}
