//! Expressions of a given type. Those of depth 0 hold no statements.

use super::literal::filled;
use super::{Generator, I64, MEMORY};
use crate::oracle::number::Scalar::{self, *};
use crate::oracle::tree::{Expr, Notation, Signature, Type, Variable};

fn contains(whole: &Type, ty: &Type) -> bool {
    whole == ty || whole.members().into_iter().any(|member| contains(member, ty))
}

impl Generator<'_> {
    /// One that has this type by itself.
    pub(super) fn expression(&mut self, ty: &Type, depth: usize) -> Expr {
        let inner = depth.saturating_sub(1);
        let made = match self.random.below(if depth == 0 { 8 } else { 24 }) {
            0..4 => self.place(ty, depth, |_| true),
            4..7 => self.counted(ty, depth),
            7 => None,
            8..13 => self.operation(ty, inner),
            13..16 => self.cast(ty, inner),
            16..19 => {
                let fitting = self.scope.functions.iter().filter(|function| function.result == *ty);
                self.choose(&fitting.cloned().collect::<Vec<_>>()).and_then(|function| self.call(function, inner))
            }
            19 => {
                let arm = |this: &mut Self| Expr::Block(Vec::new(), Some(Box::new(this.expression(ty, inner))));
                Some(Expr::If(Box::new([self.condition(inner), arm(self), arm(self)])))
            }
            20..22 => Some(self.block(Some(ty), inner)),
            22 => {
                let whole =
                    self.random.pick(&[Type::array(ty.clone(), 2), Type::Pair(Box::new([ty.clone(), ty.clone()]))]);
                let value = self.expression(&whole, inner);
                Some(self.descend(value, &whole, ty, inner))
            }
            _ => {
                let array = Type::array(self.new_type(0), 2 + self.random.below(2));
                self.number_as(ty, |this| Some(Expr::Len(Box::new(this.expression(&array, inner)))))
            }
        };
        let made = made.unwrap_or_else(|| match ty {
            Type::Scalar(scalar) => Expr::Literal(self.number(*scalar)),
            _ => self.aggregate(ty, inner),
        });
        self.part(filled(ty, &mut || 1), made)
    }

    /// One that has this type where that is expected.
    pub(super) fn in_context(&mut self, ty: &Type, depth: usize) -> Expr {
        let made = match (ty, self.random.below(10)) {
            (Type::Scalar(Bool), _) => return self.expression(ty, depth),
            (&Type::Scalar(scalar), 0) => match self.random.pick(&self.scalars) {
                narrow if narrow.widens_to(scalar) => self.expression(&Type::Scalar(narrow), depth).implicit(scalar),
                _ => return self.expression(ty, depth),
            },
            (&Type::Scalar(scalar), 1..4) => self.untyped(scalar, depth),
            _ => return self.expression(ty, depth),
        };
        self.part(filled(ty, &mut || 1), made)
    }

    pub(super) fn condition(&mut self, depth: usize) -> Expr {
        if self.random.percent(30) { self.expression(&Type::Scalar(Bool), depth) } else { self.comparison(depth) }
    }

    fn comparison(&mut self, depth: usize) -> Expr {
        let (ty, op) = match self.random.pick(&["<", "<=", ">", ">=", "==", "!="]) {
            op @ ("==" | "!=") => (self.new_type(1), op),
            op => (Type::Scalar(self.scalar()), op),
        };
        self.expression(&ty, depth).binary(op, self.in_context(&ty, depth))
    }

    fn aggregate(&mut self, ty: &Type, depth: usize) -> Expr {
        let mut members: Vec<_> = ty.members().into_iter().enumerate().collect();
        match ty {
            Type::Array(item, len) if self.random.percent(25) => {
                return Expr::Repeat(Box::new(self.expression(item, depth)), *len);
            }
            Type::Pair(_) if self.random.percent(50) => members.reverse(),
            _ => {}
        }
        Expr::Aggregate(ty.clone(), members.into_iter().map(|(at, ty)| (at, self.expression(ty, depth))).collect())
    }

    /// A variable that is `wanted`, or a member of one.
    pub(super) fn place(&mut self, ty: &Type, depth: usize, wanted: impl Fn(&Variable) -> bool) -> Option<Expr> {
        let offers = |variable: &&Variable| {
            wanted(variable) && contains(&variable.ty, ty) && (variable.name != MEMORY || ty.members().is_empty())
        };
        let variable = self.choose(&self.scope.variables.iter().filter(offers).cloned().collect::<Vec<_>>())?;
        Some(self.descend(Expr::Name(variable.name), &variable.ty, ty, depth))
    }

    /// A member of type `ty` within a value of type `whole`.
    fn descend(&mut self, value: Expr, whole: &Type, ty: &Type, depth: usize) -> Expr {
        let members: Vec<_> = whole.members().into_iter().enumerate().filter(|(_, it)| contains(it, ty)).collect();
        let Some((at, member)) = self.choose(&members) else { return value };
        let value = match whole {
            Type::Array(_, len) if self.random.percent(60) => value.index(self.below(*len, depth)),
            _ => value.member(whole, at),
        };
        self.descend(value, member, ty, depth)
    }

    /// A typed integer from 0 to just under `bound`.
    pub(super) fn below(&mut self, bound: usize, depth: usize) -> Expr {
        let ty = Type::Scalar(I64);
        // An index within an index must end somewhere.
        let value = match depth {
            0 => self.place(&ty, 0, |variable| variable.ty == ty).unwrap_or(Expr::Literal(self.number(I64))),
            _ => self.expression(&ty, depth - 1),
        };
        value.cast(Unsigned(8)).binary("%", Expr::integer(bound as i128, Unsigned(8)))
    }

    /// The next number of some counter.
    fn counted(&mut self, ty: &Type, depth: usize) -> Option<Expr> {
        self.number_as(ty, |this| this.call(this.scope.functions[0].clone(), depth))
    }

    /// Converts an `i64`, if `ty` is a number.
    fn number_as(&mut self, ty: &Type, make: impl FnOnce(&mut Self) -> Option<Expr>) -> Option<Expr> {
        match *ty {
            Type::Scalar(I64) => make(self),
            Type::Scalar(scalar) if scalar != Bool => Some(make(self)?.cast(scalar)),
            _ => None,
        }
    }

    /// There is none if a `mut` parameter finds no variable of its own.
    pub(super) fn call(&mut self, function: Signature, depth: usize) -> Option<Expr> {
        let notations = [Notation::Positional, Notation::Method, Notation::Named];
        let notation = if function.is_closure { Notation::Positional } else { self.random.pick(&notations) };
        let mut params: Vec<_> = function.params.iter().enumerate().collect();
        if notation == Notation::Named {
            params.rotate_left(self.random.below(function.params.len()));
        }
        let (mut arguments, mut lent) = (Vec::new(), Vec::<String>::new());
        for (at, param) in params {
            let argument = if param.mutable {
                let place = self.place(&param.ty, depth, |it| it.mutable && !lent.contains(&it.name))?;
                lent.extend(place.root().map(str::to_owned));
                place
            } else {
                self.in_context(&param.ty, depth)
            };
            arguments.push((at, argument));
        }
        Some(Expr::Call(function, notation, arguments))
    }

    fn cast(&mut self, ty: &Type, depth: usize) -> Option<Expr> {
        let (to, from) = (ty.leaf().filter(|&to| to != Bool)?, self.scalar());
        let value = match ty {
            Type::Scalar(_) if self.random.percent(45) => self.untyped_operand(to, depth),
            _ => self.expression(&ty.with_leaf(from), depth),
        };
        Some(Expr::Cast(Box::new(value), ty.clone()))
    }

    fn operation(&mut self, ty: &Type, depth: usize) -> Option<Expr> {
        let leaf = ty.leaf()?;
        Some(match self.random.below(8) {
            0..3 if *ty == Type::Scalar(Bool) => self.comparison(depth),
            3..6 if *ty == Type::Scalar(Bool) => {
                self.condition(depth).binary(self.random.pick(&["&&", "||"]), self.condition(depth))
            }
            0 => {
                let negates = leaf.is_float() || matches!(leaf, Signed(_)) && self.random.percent(50);
                Expr::Unary(if negates { "-" } else { "!" }, Box::new(self.expression(ty, depth)))
            }
            1..3 if leaf != Bool => {
                let left = self.in_context(&Type::Scalar(leaf), depth);
                left.binary(self.random.pick(&["+", "-", "*", "min", "max"]), self.expression(ty, depth))
            }
            _ => {
                let (left, (op, right)) = (self.expression(ty, depth), self.right_side(ty, leaf, depth));
                left.binary(op, right)
            }
        })
    }

    /// An operator for a left operand of this type, and a right operand with which it does not fault.
    pub(super) fn right_side(&mut self, ty: &Type, leaf: Scalar, depth: usize) -> (&'static str, Expr) {
        let ty = if self.random.percent(30) { &Type::Scalar(leaf) } else { ty };
        let op = self.operator(leaf);
        let right = match (op, leaf.width()) {
            ("<<" | ">>", Some(width)) => self.below(width as usize, depth),
            ("/" | "%", Some(_)) => self.expression(ty, depth).binary("|", Expr::integer(1, leaf)),
            ("+" | "-", None) if self.random.percent(40) => {
                self.expression(ty, depth).binary("*", self.in_context(ty, depth))
            }
            _ => self.in_context(ty, depth),
        };
        (op, right)
    }

    pub(super) fn operator(&mut self, ty: Scalar) -> &'static str {
        self.random.pick(match ty {
            Bool => &["&", "|", "^"],
            _ if ty.is_float() => &["+", "+", "-", "-", "*", "*", "/", "%"],
            _ => &["+", "-", "-", "*", "*", "/", "/", "%", "&", "|", "^", "<<", ">>"],
        })
    }
}
