//! Literals, untyped arithmetic and constant tables.

use super::{Generator, I64, NOTHING};
use crate::oracle::number::Number;
use crate::oracle::number::Scalar::{self, *};
use crate::oracle::tree::{Expr, Type};

/// Numbers that some float type rounds, several of them near a tie.
const REALS: [f64; 12] = [0.1, 0.3, 0.5, 1.5, 2.5, 1e-3, 1e-7, 3.3, 2049.0, 1.00390626, 16777217.0, 1e30];

/// A literal of this type whose scalars come from `next`.
pub fn filled(ty: &Type, next: &mut impl FnMut() -> i128) -> Expr {
    match ty {
        Type::Scalar(scalar) => Expr::Literal(Number::untyped(next()).cast(*scalar)),
        _ => Expr::Aggregate(ty.clone(), ty.members().into_iter().map(|ty| filled(ty, next)).enumerate().collect()),
    }
}

impl Generator<'_> {
    /// An untyped number that fits `ty`.
    fn literal(&mut self, ty: Scalar) -> Number {
        let number = match self.random.below(10) {
            0..7 if ty.is_float() => {
                Number::Float(UntypedFloat, self.random.pick(&REALS) * self.random.pick(&[1.0, 1.0, -1.0]))
            }
            0..4 => Number::untyped(self.random.between(-3, 9).into()),
            4..8 => Number::untyped(self.random.between(-100, 300).into()),
            _ => Number::untyped(self.random.extreme().into()),
        };
        if number.fits(ty) { number } else { Number::untyped(self.random.below(2) as i128) }
    }

    pub(super) fn number(&mut self, ty: Scalar) -> Number {
        self.literal(ty).cast(ty)
    }

    /// Typed tables that hold the same numbers in several types and layouts, and two untyped ones.
    pub(super) fn tables(&mut self) -> Vec<Expr> {
        let numbers = [0; 6].map(|_| i128::from(self.random.between(-2, 9)));
        let (scalar, rows, mut tables) = (self.random.pick(&self.scalars), 2 + self.random.below(2), Vec::new());
        for _ in 0..self.random.between(2, 3) {
            let mut item = || Type::Scalar(if self.random.percent(85) { scalar } else { self.scalar() });
            let pair = Box::new([item(), item()]);
            let ty = match self.random.below(6) {
                0 => Type::array(pair[0].clone(), 2 * rows),
                1 => Type::array(Type::array(pair[0].clone(), rows), 2),
                2 | 3 => Type::array(Type::array(pair[0].clone(), 2), rows),
                4 => Type::array(Type::Tuple(pair), rows),
                _ => Type::array(Type::Pair(pair), rows),
            };
            let mut numbers = numbers.into_iter();
            let value = filled(&ty, &mut || numbers.next().expect("a table has at most 6 scalars"));
            tables.push((self.variable("T", ty, false).name, value));
        }
        for ty in [UntypedInt, UntypedFloat] {
            let item = |_| match ty {
                UntypedInt => Number::untyped(self.random.between(0, 100).into()),
                _ => Number::Float(ty, self.random.pick(&REALS[..8])),
            };
            let (items, name) = ((0..3).map(item).collect::<Vec<_>>(), self.name("U"));
            let members = items.iter().map(|&item| Expr::Literal(item)).enumerate().collect();
            tables.push((name.clone(), Expr::Aggregate(Type::array(Type::Scalar(ty), items.len()), members)));
            self.untyped_tables.push((name, items));
        }
        let declare = |(name, value)| self.part(NOTHING, Expr::Declare("const", name, None, Box::new(value)));
        tables.into_iter().map(declare).collect()
    }

    /// An expression with no type of its own, for a context of type `ty`.
    pub(super) fn untyped(&mut self, ty: Scalar, depth: usize) -> Expr {
        match self.random.below(10) {
            0..2 if ty.width().is_some() && depth > 0 => self.shifted_literal(ty, depth - 1),
            2 if ty.width().is_some() => {
                let complement = Expr::Unary("!", Box::new(Expr::integer(self.random.below(128) as i128, ty)));
                self.wrapping_steps(complement, ty)
            }
            _ => self.exact(ty, depth).implicit(ty),
        }
    }

    /// An untyped operand of `as`. That gives it no context, so it is computed in 64 bits.
    pub(super) fn untyped_operand(&mut self, to: Scalar, depth: usize) -> Expr {
        match self.random.below(4) {
            // On the way to `u64`, those bits may be unsigned.
            0 if to != Unsigned(64) => self.shifted_literal(I64, depth),
            1 => self.exact(F64, depth),
            2 if let Some(width @ ..64) = to.width() => self.overflowing(to, width, depth),
            _ => self.exact(I64, depth),
        }
    }

    /// `(literal << count) * 100 / 7` or its like, whose literals all fit `ty` and whose product may not.
    fn overflowing(&mut self, ty: Scalar, width: u32, depth: usize) -> Expr {
        let count = match self.random.below(2 * width as usize) {
            count if count < width as usize => Expr::Literal(Number::untyped(count as i128).cast(I64)),
            _ => self.below(width as usize, depth),
        };
        let product =
            Expr::Literal(self.literal(ty)).implicit(I64).binary("<<", count).binary("*", Expr::integer(100, I64));
        product.binary(self.random.pick(&["/", "%", ">>"]), Expr::integer(7, I64))
    }

    /// Exact arithmetic on a literal, or on a choice among literals, whose result fits `ty`.
    fn exact(&mut self, ty: Scalar, depth: usize) -> Expr {
        match self.random.below(10) {
            0..2 if depth > 0 => {
                let arms = [0; 2].map(|_| self.literal(ty));
                let arms = if ty.is_float() { arms.map(|arm| arm.cast(UntypedFloat)) } else { arms };
                let [then, otherwise] = arms.map(|arm| Expr::Block(Vec::new(), Some(Box::new(Expr::Literal(arm)))));
                let choice = Expr::If(Box::new([self.condition(depth - 1), then, otherwise]));
                self.exact_steps(choice, arms.into(), ty)
            }
            2..6 if depth > 0 => {
                let (name, items) = self.untyped_tables[self.random.below(1 + usize::from(ty.is_float()))].clone();
                let index = match self.random.below(3 * items.len()) {
                    at if at < items.len() => Expr::integer(at as i128, I64),
                    _ => self.below(items.len(), depth),
                };
                self.exact_steps(Expr::Name(name).index(index), items, ty)
            }
            _ => {
                let first = self.literal(ty);
                self.exact_steps(Expr::Literal(first), vec![first], ty)
            }
        }
    }

    /// `expr` has one of `values`. For each of them, every step fits 64 bits and the result fits `ty`.
    fn exact_steps(&mut self, mut expr: Expr, mut values: Vec<Number>, ty: Scalar) -> Expr {
        let mut fitting = expr.clone();
        for _ in 0..self.random.below(4) {
            if ty.is_float() && self.random.percent(30) && values[0].ty() == UntypedInt {
                let half = Number::Float(UntypedFloat, 0.5);
                values.iter_mut().for_each(|value| *value = value.cast(UntypedFloat).binary("+", half));
                expr = expr.implicit(UntypedFloat).binary("+", Expr::Literal(half));
            }
            let kind = values[0].ty();
            let (op, operand) = self.step(kind, 8);
            values.iter_mut().for_each(|value| *value = value.binary(op, operand.cast(kind)));
            expr = expr.binary(op, Expr::Literal(operand).implicit(kind));
            if !values.iter().all(|value| value.fits(if kind.is_float() { F64 } else { I64 })) {
                break;
            }
            if values.iter().all(|value| value.fits(ty)) {
                fitting = expr.clone();
            }
        }
        fitting
    }

    /// With a typed count, the literal takes the type `ty` before it is shifted.
    fn shifted_literal(&mut self, ty: Scalar, depth: usize) -> Expr {
        let bound = self.random.pick(&[8, ty.width().unwrap_or(8) as usize]);
        let literal = Expr::Literal(self.literal(ty)).implicit(ty);
        let shifted = literal.binary(self.random.pick(&["<<", "<<", ">>"]), self.below(bound, depth));
        self.wrapping_steps(shifted, ty)
    }

    fn wrapping_steps(&mut self, mut expr: Expr, ty: Scalar) -> Expr {
        for _ in 0..self.random.below(4) {
            let (op, operand) = self.step(ty, ty.width().unwrap_or(0));
            expr = expr.binary(op, Expr::Literal(operand).implicit(ty));
        }
        expr
    }

    /// An operator and a small literal for its right side, which any type holds and none rounds to zero.
    fn step(&mut self, ty: Scalar, width: u32) -> (&'static str, Number) {
        match self.operator(ty) {
            op @ ("<<" | ">>") => (op, Number::untyped(self.random.below(width as usize) as i128)),
            op if ty.is_float() && self.random.percent(70) => {
                (op, Number::Float(UntypedFloat, self.random.pick(&REALS[..6])))
            }
            op => (op, Number::untyped(self.random.pick(&[1, 2, 3, 7, 10, 100, 127]))),
        }
    }
}
