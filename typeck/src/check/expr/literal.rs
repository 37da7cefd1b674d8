//! Giving untyped expressions their type.
//!
//! Literals combine exactly, as `i128` or `f64`, and only the result is converted. Where a run-time index or `if`
//! chooses among literals, the kernel computes in 64 bits, so that it gets what a constant choice would have got.

use kern_frontend::{Code, Diagnostic, Edit, Fix};
use kern_grammar::{Span, ast};
use kern_ir::{Constant, Scalar};

use crate::check::Body;
use crate::tree::{Expr, ExprKind, Operator};
use crate::types::{Len, Type};
use crate::value::Value;

/// The type of item `at` of an array or tuple.
fn item_type(ty: &Type, at: usize) -> &Type {
    match ty {
        Type::Array(item, _) => item,
        Type::Tuple(items) => items.get(at).unwrap_or(&Type::OPEN),
        _ => &Type::OPEN,
    }
}

/// `to`, with the lengths that only `from` knows.
fn with_lengths(to: &Type, from: &Type) -> Type {
    match (to, from) {
        (Type::Array(to, len), Type::Array(from, known)) => {
            Type::array(with_lengths(to, from), if *len == Len::Unknown { *known } else { *len })
        }
        _ => to.clone(),
    }
}

/// Whether `test` holds for an untyped expression or for one of the untyped parts that its value is made from.
fn any_untyped(expr: &Expr, test: &impl Fn(&Expr) -> bool) -> bool {
    expr.ty.is_untyped() && (test(expr) || expr.children().into_iter().any(|part| any_untyped(part, test)))
}

fn any_integer(value: &Value, test: &impl Fn(i128) -> bool) -> bool {
    value.as_int().is_some_and(test) || value.items().is_some_and(|items| items.iter().any(|it| any_integer(it, test)))
}

/// The 64-bit type in which an untyped expression is computed on its way to `target`.
pub fn wide_type(expr: &Expr, target: Scalar) -> Scalar {
    let has_literal =
        |test: fn(i128) -> bool| any_untyped(expr, &|part| part.value().is_some_and(|value| any_integer(value, &test)));
    let subtracts = |part: &Expr| {
        use {ast::BinaryOp::Sub, ast::UnaryOp::Neg};
        matches!(part.kind, ExprKind::Pending(Operator::Binary(Sub) | Operator::Unary(Neg), _))
    };
    let may_be_negative = || has_literal(|value| value < 0) || any_untyped(expr, &subtracts);
    if *expr.ty.leaf() == Type::Float {
        Scalar::F64
    } else if has_literal(|value| value > i64::MAX.into()) || target == Scalar::U64 && !may_be_negative() {
        Scalar::U64
    } else {
        Scalar::I64
    }
}

/// Whether the upper bits of some `!x` come down into the result, as in `!0 >> 1`, which means nothing without a width.
pub fn shifts_complement(expr: &Expr) -> bool {
    use ast::BinaryOp::{Div, Rem, Shr};
    any_untyped(expr, &|part| {
        matches!(&part.kind, ExprKind::Pending(Operator::Binary(Shr | Div | Rem), operands)
            if matches!(operands[0].kind, ExprKind::Pending(Operator::Unary(ast::UnaryOp::Not), _)))
    })
}

/// Whether an untyped expression does more than choose among literals.
pub fn computes(expr: &Expr) -> bool {
    any_untyped(expr, &|part| matches!(part.kind, ExprKind::Pending(Operator::Binary(_), _)))
}

/// Whether one of an untyped expression's float literals is too large for `target`.
pub fn overflows(expr: &Expr, target: Scalar) -> bool {
    fn is_too_large(value: &Value, target: Scalar) -> bool {
        match value {
            Value::Float(bits) => Constant::from_float(target, f64::from_bits(*bits)).as_float().is_infinite(),
            _ => value.items().unwrap_or(&[]).iter().any(|item| is_too_large(item, target)),
        }
    }
    any_untyped(expr, &|part| part.value().is_some_and(|value| is_too_large(value, target)))
}

/// Whether an operator has no value until its width is known, whatever is constant: `!x`, or `1 << n` with a typed `n`.
fn needs_width(expr: &Expr) -> bool {
    let ExprKind::Pending(operator, operands) = &expr.kind else { return false };
    *operator == Operator::Unary(ast::UnaryOp::Not) || operands.iter().any(|operand| !operand.ty.is_untyped())
}

fn integer_division(span: Span) -> Diagnostic {
    Diagnostic::new(Code::IntegerDivision, span, "this divides integers, and is then used as a float")
        .help("write one operand as a float, as in `1.0 / 2`")
}

impl Body<'_> {
    /// Pushes a type down to the literals in an expression.
    pub fn type_literals(&mut self, expr: Expr, to: &Type) -> Expr {
        let Expr { kind, ty, span, .. } = expr;
        let to = with_lengths(to, &ty);
        let kind = match kind {
            ExprKind::Const(value) => ExprKind::Const(self.type_value(&value, &to, span)),
            ExprKind::Items(items) => {
                let items = items.into_iter().map(|(at, item)| (at, self.coerce(item, item_type(&to, at))));
                return super::fold_items(items.collect(), to.clone(), span);
            }
            ExprKind::Repeat(item) => ExprKind::Repeat(Box::new(self.coerce(*item, item_type(&to, 0)))),
            ExprKind::Block(mut exprs) => {
                let last = exprs.pop().map(|last| self.coerce(last, &to));
                ExprKind::Block(exprs.into_iter().chain(last).collect())
            }
            ExprKind::If(parts) => {
                let [condition, then, otherwise] = *parts;
                ExprKind::If(Box::new([condition, self.coerce(then, &to), self.coerce(otherwise, &to)]))
            }
            ExprKind::Index(pair) => {
                let [table, index] = *pair;
                ExprKind::Index(Box::new([self.coerce(table, &Type::array(to.clone(), Len::Unknown)), index]))
            }
            ExprKind::Field(tuple, at) => {
                let fields = tuple.ty.fields().into_iter().enumerate();
                let whole =
                    Type::Tuple(fields.map(|(i, ty)| if i == at { to.clone() } else { ty.defaulted() }).collect());
                ExprKind::Field(Box::new(self.coerce(*tuple, &whole)), at)
            }
            ExprKind::Pending(operator, operands) if let Some(target) = to.leaf().scalar() => {
                return self.type_operator(operator, operands, &ty, target, span);
            }
            other => other,
        };
        Expr::new(kind, to, span)
    }

    /// Gives an operator on untyped operands, of type `ty` so far, the scalar type `target`.
    fn type_operator(
        &mut self,
        operator: Operator,
        operands: Vec<Expr>,
        ty: &Type,
        target: Scalar,
        span: Span,
    ) -> Expr {
        use ast::BinaryOp::{Div, Rem, Shl, Shr};
        // An integer expression that met a float literal has that type, but is still made of integers.
        let is_integer = *operands[0].ty.leaf() == Type::Int;
        let own_type = if is_integer { ty.with_leaf(Type::Int) } else { ty.clone() };
        let whole = Expr::new(ExprKind::Pending(operator, operands), own_type, span);
        let is_exact_in_target = match operator {
            _ if is_integer && target.is_float() => false,
            Operator::Binary(_) if !is_integer => false,
            Operator::Binary(Div | Rem | Shl | Shr) => any_untyped(&whole, &needs_width),
            // These wrap to the same bits in any width.
            _ => true,
        };
        let wide = if is_exact_in_target { target } else { wide_type(&whole, target) };
        if is_integer && target.is_float() {
            if any_untyped(&whole, &|part| matches!(part.kind, ExprKind::Pending(Operator::Binary(Div), _))) {
                self.report(integer_division(span).here("the remainder is dropped"));
            }
        } else if wide != target {
            // The literals must still fit the type that they are written for.
            self.apply_in(whole.clone(), target);
        }
        let result = self.apply_in(whole, wide);
        // A block keeps a product from being fused with the sum around it, as constants are not.
        Expr::block(vec![self.cast_leaves(result, target)], span)
    }

    /// Applies a pending operator in this type.
    fn apply_in(&mut self, pending: Expr, scalar: Scalar) -> Expr {
        let ExprKind::Pending(operator, operands) = pending.kind else { return pending };
        let is_shift = matches!(operator, Operator::Binary(ast::BinaryOp::Shl | ast::BinaryOp::Shr));
        let mut typed = Vec::new();
        for (at, operand) in operands.into_iter().enumerate() {
            let ty = if is_shift && at == 1 { operand.ty.clone() } else { operand.ty.with_leaf(scalar.into()) };
            typed.push(self.coerce(operand, &ty));
        }
        self.operate(operator, typed, pending.span)
    }

    fn type_value(&mut self, value: &Value, to: &Type, span: Span) -> Value {
        match (value, to) {
            (Value::Items(items), Type::Array(..) | Type::Tuple(_)) => {
                let items = items.iter().enumerate().map(|(at, item)| self.type_value(item, item_type(to, at), span));
                let items: Vec<_> = items.collect();
                if items.iter().any(Value::is_unknown) { Value::Unknown } else { items.into_iter().collect() }
            }
            (Value::Int { .. }, Type::Float8(_)) => {
                let value = self.type_value(value, &Type::Float, span);
                self.type_value(&value, to, span)
            }
            (Value::Float(bits), Type::Float8(format)) => {
                let exact = f64::from_bits(*bits);
                if exact.abs() > format.max() {
                    let error = Diagnostic::new(Code::LiteralRange, span, format!("{exact:e} is too large for `{to}`"));
                    self.report(
                        error
                            .here(format!("the greatest is {}", format.max()))
                            .help("`as` saturates, if you mean that"),
                    );
                } else if exact != 0.0 && format.decode(format.encode(exact)) == 0.0 {
                    self.report(Diagnostic::new(Code::Underflow, span, format!("{exact:e} rounds to zero in `{to}`")));
                }
                Constant::from_bits(Scalar::U8, format.encode(exact).into()).into()
            }
            (Value::Int { value, truncated }, _) if to.is_float() => {
                if *truncated {
                    self.report(integer_division(span).here(format!("the remainder is dropped, which leaves {value}")));
                }
                match to.scalar() {
                    Some(scalar) => self.finite(Constant::from_int(scalar, *value), *value as f64, span),
                    None => Value::Float((*value as f64).to_bits()),
                }
            }
            (Value::Int { value, .. }, Type::Scalar(scalar)) if scalar.holds(*value) => {
                Constant::from_int(*scalar, *value).into()
            }
            (Value::Int { value, .. }, Type::Scalar(scalar)) => {
                let (least, greatest) = scalar.range();
                let error = Diagnostic::new(Code::LiteralRange, span, format!("{value} does not fit in `{scalar}`"));
                self.report(error.here(format!("`{scalar}` holds {least} to {greatest}")));
                Value::Unknown
            }
            (Value::Float(bits), Type::Scalar(scalar)) => {
                self.finite(Constant::from_float(*scalar, f64::from_bits(*bits)), f64::from_bits(*bits), span)
            }
            (_, Type::Unknown(_)) => Value::Unknown,
            _ => value.clone(),
        }
    }

    /// Whether an expression is an `f32` for want of a context, and would have had more digits as an `f64`.
    pub fn is_rounded_literal(&mut self, syntax: &ast::Expr, checked: &Expr) -> bool {
        fn is_exact(value: &Value) -> bool {
            match value {
                Value::Float(bits) => f64::from(f64::from_bits(*bits) as f32).to_bits() == *bits,
                _ => value.items().unwrap_or(&[]).iter().all(is_exact),
            }
        }
        let wide = checked.ty.with_leaf(Scalar::F64.into());
        match checked.ty.leaf() {
            Type::Float => !checked.value().is_some_and(is_exact),
            Type::Scalar(Scalar::F32) => self.takes_any_type(syntax) && self.rehearse(syntax, &wide) == wide,
            _ => false,
        }
    }

    /// The fix that gives a variable all its digits, if `expr` is one that holds a rounded literal.
    pub fn declare_wider(&self, expr: &Expr, to: &Type) -> Option<Fix> {
        let local = &self.locals[expr.root()?.0];
        let ty = local.ty.with_leaf(Scalar::F64.into());
        (local.is_rounded_literal && to.leaf() == ty.leaf()).then(|| Fix {
            message: format!("keep all its digits: `let {}: {ty} = ..`", local.name.text),
            edits: vec![Edit { span: local.name.span.after(), text: format!(": {ty}") }],
        })
    }

    /// Warns of `syntax as to`, where its literals have already been rounded to `f32`.
    pub fn lint_widened_literal(&mut self, syntax: &ast::Expr, expr: &Expr, to: &Type) {
        if to.leaf().scalar() != Some(Scalar::F64) || expr.ty.is_untyped() {
            return;
        }
        let mut warning =
            Diagnostic::new(Code::RoundedLiteral, expr.span, "this is rounded to `f32` before it is widened")
                .here("a float literal with no context is an `f32`");
        if let Some(fix) = self.declare_wider(expr, to) {
            warning.fixes.push(fix);
            self.report(warning);
        } else if self.is_rounded_literal(syntax, expr) {
            self.report(warning.help("remove the `as`, or write the literal with the suffix `f64`"));
        }
    }

    fn finite(&mut self, rounded: Constant, exact: f64, span: Span) -> Value {
        if rounded.as_float().is_infinite() && exact.is_finite() {
            let ty = rounded.ty;
            let error = Diagnostic::new(Code::LiteralRange, span, format!("{exact:e} is too large for `{ty}`"));
            self.report(
                error
                    .here("this would round to infinity")
                    .help(format!("write `{ty}::INFINITY` or `{ty}::MAX` if you mean that")),
            );
        } else if rounded.as_float() == 0.0 && exact != 0.0 {
            let (ty, least) = (rounded.ty, Constant::from_bits(rounded.ty, 1).as_float());
            let warning = Diagnostic::new(Code::Underflow, span, format!("{exact:e} rounds to zero in `{ty}`"));
            self.report(warning.help(format!("the least `{ty}` is about {least:.0e}; compute in a wider type")));
        }
        rounded.into()
    }
}
