//! The operations on scalars, each defined once in terms of the IR's.
//!
//! The evaluator computes with constants and lowering with the kernel's values, but both go through [`Operation::apply`],
//! so a constant cannot differ from what a thread would have got.

use kern_ir::{BinaryOp, Float8, MathFn, Scalar, UnaryOp};

pub const DIVISION_BY_ZERO: &str = "division by zero";

/// An operation on scalars.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Unary(UnaryOp),
    /// A shift's count may have another integer type.
    Binary(BinaryOp),
    /// A comparison with its operands swapped: `>` or `>=`.
    Swapped(BinaryOp),
    /// `a * b + c` if `product_first`, and else `a + b * c`, rounded once.
    Fused {
        product_first: bool,
        subtract: bool,
    },
    DivCeil,
    Math(MathFn),
    Cast(Scalar),
    Bitcast(Scalar),
    /// `+` on strings, which only the compiler can do.
    Join,
    /// `@` on tiles, with the formats of factors that are 8-bit floats.
    Product(Addend, [Option<Float8>; 2]),
}

/// Which operand, if any, the sums of a product start from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Addend {
    None,
    First,
    Last,
}

/// The IR's operations, on some kind of value.
pub trait Arithmetic {
    type Value: Copy;

    fn type_of(&self, x: Self::Value) -> Scalar;
    fn cast(&mut self, x: Self::Value, to: Scalar) -> Self::Value;
    fn bitcast(&mut self, x: Self::Value, to: Scalar) -> Self::Value;
    fn unary(&mut self, op: UnaryOp, x: Self::Value) -> Self::Value;
    fn binary(&mut self, op: BinaryOp, x: Self::Value, y: Self::Value) -> Self::Value;
    fn fma(&mut self, operands: [Self::Value; 3]) -> Self::Value;
    fn math(&mut self, function: MathFn, operands: &[Self::Value]) -> Self::Value;
    fn div_ceil(&mut self, x: Self::Value, y: Self::Value) -> Self::Value;
    /// Faults if an integer is zero. It gives what to divide by, which never is.
    fn divisor(&mut self, x: Self::Value) -> Self::Value;
}

impl Operation {
    /// `None` if it is no operation on numbers.
    pub fn apply<A: Arithmetic>(self, on: &mut A, operands: &[A::Value]) -> Option<A::Value> {
        let own = on.type_of(operands[0]);
        let mut x = [operands[0]; 3];
        x[..operands.len()].copy_from_slice(operands);
        // `f16` and `bf16` compute in `f32`.
        let widens = own.is_half() && !matches!(self, Operation::Cast(_) | Operation::Bitcast(_));
        if widens {
            x[..operands.len()].iter_mut().for_each(|x| *x = on.cast(*x, Scalar::F32));
        }
        let result = match self {
            Operation::Cast(to) => on.cast(x[0], to),
            Operation::Bitcast(to) if to == own => x[0],
            Operation::Bitcast(to) => on.bitcast(x[0], to),
            Operation::Unary(op) => on.unary(op, x[0]),
            Operation::Binary(op @ (BinaryOp::Div | BinaryOp::Rem)) if own.is_int() => {
                let divisor = on.divisor(x[1]);
                on.binary(op, x[0], divisor)
            }
            Operation::DivCeil => {
                let divisor = on.divisor(x[1]);
                on.div_ceil(x[0], divisor)
            }
            Operation::Binary(op) => {
                let right = on.cast(x[1], on.type_of(x[0]));
                on.binary(op, x[0], right)
            }
            Operation::Swapped(op) => on.binary(op, x[1], x[0]),
            Operation::Fused { product_first, subtract } => {
                let (mut x, negated) = if product_first { (x, 2) } else { ([x[1], x[2], x[0]], 0) };
                if subtract {
                    x[negated] = on.unary(UnaryOp::Neg, x[negated]);
                }
                on.fma(x)
            }
            Operation::Math(function) => on.math(function, &x[..operands.len()]),
            Operation::Join | Operation::Product(..) => return None,
        };
        Some(if widens && on.type_of(result) == Scalar::F32 { on.cast(result, own) } else { result })
    }
}
