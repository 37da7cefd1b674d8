//! The derivatives of the IR's operations on floats.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

use kern_ir::{BinaryOp, Builder, Constant, MathFn, Op, Scalar, UnaryOp, Value};

use crate::code::Code;

/// What the gradient `g` of `result` adds to that of one of its operands. All are the gradient's own values.
pub fn share(b: &mut Builder, op: &Op, result: Value, operand: usize, g: Value) -> Value {
    let mut rules = Rules { ty: b.type_of(g), b, g };
    match *op {
        Op::Unary(op, a) => rules.unary(op, a, result),
        Op::Binary(op, a, b) => rules.binary(op, [a, b], result, operand),
        Op::Fma(a, b, _) if operand < 2 => rules.times([b, a][operand]),
        Op::Math(function, ref arguments) if function.arity() == 1 => rules.function(function, arguments[0], result),
        Op::Math(function, ref arguments) => rules.of_two(function, [arguments[0], arguments[1]], result, operand),
        Op::Select(condition, ..) => {
            let zero = rules.number(0.0);
            if operand == 1 { b.select(condition, g, zero) } else { b.select(condition, zero, g) }
        }
        _ => g,
    }
}

struct Rules<'b> {
    b: &'b mut Builder,
    ty: Scalar,
    g: Value,
}

impl Code for Rules<'_> {
    fn b(&mut self) -> &mut Builder {
        self.b
    }
}

impl Rules<'_> {
    fn number(&mut self, value: f64) -> Value {
        self.b.constant(Constant::from_float(self.ty, value))
    }

    fn neg(&mut self, a: Value) -> Value {
        self.b.unary(UnaryOp::Neg, a)
    }

    fn scaled(&mut self, a: Value, by: f64) -> Value {
        let by = self.number(by);
        self.mul(a, by)
    }

    fn math(&mut self, function: MathFn, arguments: &[Value]) -> Value {
        self.b.define(self.ty, Op::Math(function, arguments.to_vec()))
    }

    fn zero_if(&mut self, condition: Value, otherwise: Value) -> Value {
        let zero = self.number(0.0);
        self.b.select(condition, zero, otherwise)
    }

    fn zero_at_zero(&mut self, a: Value, otherwise: Value) -> Value {
        let is_zero = self.with(BinaryOp::Eq, a, 0);
        self.zero_if(is_zero, otherwise)
    }

    /// The gradient times a derivative. A zero gradient stays zero, whatever the derivative is.
    fn times(&mut self, derivative: Value) -> Value {
        let product = self.mul(self.g, derivative);
        let is_finite = self.b.as_constant(derivative).is_some_and(|it| it.as_float().is_finite());
        if is_finite { product } else { self.zero_at_zero(self.g, product) }
    }

    fn over(&mut self, divisor: Value) -> Value {
        let quotient = self.div(self.g, divisor);
        self.zero_at_zero(self.g, quotient)
    }

    fn unary(&mut self, op: UnaryOp, a: Value, result: Value) -> Value {
        match op {
            UnaryOp::Abs => {
                let (is_negative, negated) = (self.with(BinaryOp::Lt, a, 0), self.neg(self.g));
                let signed = self.b.select(is_negative, negated, self.g);
                self.zero_at_zero(a, signed)
            }
            UnaryOp::Sqrt => {
                let twice = self.add(result, result);
                self.over(twice)
            }
            _ => self.neg(self.g),
        }
    }

    fn binary(&mut self, op: BinaryOp, [a, b]: [Value; 2], result: Value, operand: usize) -> Value {
        match (op, operand) {
            (BinaryOp::Sub, 1) => self.neg(self.g),
            (BinaryOp::Mul, _) => self.times([b, a][operand]),
            (BinaryOp::Div, 0) => self.over(b),
            (BinaryOp::Div, _) => {
                let slope = self.div(result, b);
                let slope = self.neg(slope);
                self.times(slope)
            }
            (BinaryOp::Rem, 1) => {
                let taken = self.sub(result, a);
                let count = self.div(taken, b);
                let count = self.b.unary(UnaryOp::RoundEven, count);
                self.times(count)
            }
            (BinaryOp::Min | BinaryOp::Max, _) => {
                let (is_tied, half) = (self.b.binary(BinaryOp::Eq, a, b), self.scaled(self.g, 0.5));
                let (has_lost, share) =
                    (self.b.binary(BinaryOp::Ne, [a, b][operand], result), self.b.select(is_tied, half, self.g));
                self.zero_if(has_lost, share)
            }
            _ => self.g,
        }
    }

    /// `(1 - a) * (1 + a)`, which keeps its digits near 1.
    fn one_less_square(&mut self, a: Value) -> Value {
        let one = self.number(1.0);
        let (less, more) = (self.sub(one, a), self.add(one, a));
        self.mul(less, more)
    }

    fn one_plus_square(&mut self, a: Value) -> Value {
        let one = self.number(1.0);
        self.b.define(self.ty, Op::Fma(a, a, one))
    }

    fn function(&mut self, function: MathFn, a: Value, result: Value) -> Value {
        use MathFn::*;
        let (sin, cos) = if function.is_fast() { (FastSin, FastCos) } else { (Sin, Cos) };
        let divisor = match function.exact() {
            Log => Some(a),
            Log2 => Some(self.scaled(a, LN_2)),
            Log10 => Some(self.scaled(a, LN_10)),
            Log1p => Some(self.with(BinaryOp::Add, a, 1)),
            Atan => Some(self.one_plus_square(a)),
            _ => None,
        };
        if let Some(divisor) = divisor {
            return self.over(divisor);
        }
        let (derivative, factor) = match function.exact() {
            Rsqrt => {
                let square = self.mul(result, result);
                (self.mul(square, result), -0.5)
            }
            Exp2 => (result, LN_2),
            Expm1 => (self.math(Exp, &[a]), 1.0),
            Sin => (self.math(cos, &[a]), 1.0),
            Cos => (self.math(sin, &[a]), -1.0),
            Tan => (self.one_plus_square(result), 1.0),
            Asin | Acos => {
                let rest = self.one_less_square(a);
                (self.math(Rsqrt, &[rest]), if function == Asin { 1.0 } else { -1.0 })
            }
            Sinh => (self.math(Cosh, &[a]), 1.0),
            Cosh => (self.math(Sinh, &[a]), 1.0),
            Tanh => (self.one_less_square(result), 1.0),
            Erf => {
                let square = self.mul(a, a);
                let negated = self.neg(square);
                (self.math(Exp, &[negated]), FRAC_2_SQRT_PI)
            }
            _ => (result, 1.0),
        };
        let derivative = if factor == 1.0 { derivative } else { self.scaled(derivative, factor) };
        self.times(derivative)
    }

    fn of_two(&mut self, function: MathFn, [a, b]: [Value; 2], result: Value, operand: usize) -> Value {
        let derivative = match (function, operand) {
            (MathFn::Pow, 0) => {
                let less = self.with(BinaryOp::Sub, b, 1);
                let power = self.math(MathFn::Pow, &[a, less]);
                let slope = self.mul(b, power);
                self.zero_at_zero(b, slope)
            }
            (MathFn::Pow, _) => {
                let log = self.math(MathFn::Log, &[a]);
                let slope = self.mul(result, log);
                let (is_zero, is_finite) = (self.with(BinaryOp::Eq, a, 0), self.with(BinaryOp::Le, result, 1));
                let is_flat = self.b.binary(BinaryOp::And, is_zero, is_finite);
                self.zero_if(is_flat, slope)
            }
            (MathFn::Atan2, _) => {
                let (radius, other) = (self.math(MathFn::Hypot, &[a, b]), if operand == 0 { b } else { self.neg(a) });
                let ratio = self.div(other, radius);
                let slope = self.div(ratio, radius);
                self.zero_at_zero(radius, slope)
            }
            (MathFn::Hypot, _) => {
                let slope = self.div([a, b][operand], result);
                self.zero_at_zero(result, slope)
            }
            _ => return self.binary(BinaryOp::Div, [a, b], result, operand),
        };
        self.times(derivative)
    }
}
