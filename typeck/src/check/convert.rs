//! Implicit conversions, `as`, and giving untyped expressions their type.

use kern_frontend::{Code, Diagnostic, Edit, Fix};
use kern_grammar::{Span, ast};
use kern_ir::{Constant, Scalar};

use super::Body;
use crate::tree::{Expr, ExprKind, Operation, Operator};
use crate::types::{Len, Type};
use crate::value::Value;

/// The type of item `at` of an array or tuple.
fn item_type(ty: &Type, at: usize) -> &Type {
    match ty {
        Type::Array(item, _) => item,
        Type::Tuple(items) => items.get(at).unwrap_or(&Type::Unknown),
        _ => &Type::Unknown,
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

/// How a message names a type: untyped ones as what they are.
pub fn describe(ty: &Type) -> String {
    match ty {
        Type::Int => "an integer literal".to_owned(),
        Type::Float => "a float literal".to_owned(),
        _ if ty.is_unit() => "no value".to_owned(),
        _ => format!("`{}`", ty.defaulted()),
    }
}

/// Whether an expression has no operator outside its brackets, so that `as` after it applies to all of it.
fn binds_tighter_than_as(text: &str) -> bool {
    use kern_grammar::Kind::*;
    let mut depth = 0;
    kern_grammar::lex(Default::default(), text.trim_start_matches(['-', '!'])).tokens.iter().all(|token| {
        depth += i32::from(token.kind.opens()) - i32::from(token.kind.closes());
        depth > 0
            || token.kind.is_name()
            || matches!(token.kind, CloseParen | CloseBracket | Number | Dot | PathSep | As)
    })
}

impl Body<'_> {
    /// Checks an expression that must have type `ty`.
    pub(super) fn expect(&mut self, expr: &ast::Expr, ty: &Type) -> Expr {
        let checked = self.expr(expr, ty);
        self.coerce(checked, ty)
    }

    /// Checks an expression that has no context.
    pub(super) fn typed(&mut self, expr: &ast::Expr) -> Expr {
        let checked = self.expr(expr, &Type::Unknown);
        self.settle_default(checked)
    }

    pub(super) fn settle_default(&mut self, expr: Expr) -> Expr {
        let ty = expr.ty.defaulted();
        self.coerce(expr, &ty)
    }

    /// An integer of any type.
    pub(super) fn integer(&mut self, expr: Expr, what: &str) -> Expr {
        if expr.ty.is_int() || expr.ty.is_silent() {
            return self.settle_default(expr);
        }
        let error = Diagnostic::new(
            Code::Mismatch,
            expr.span,
            format!("{what} must be an integer, not {}", describe(&expr.ty)),
        );
        self.fail(match &expr.ty {
            Type::Tuple(_) => error.help("take the tuple apart, as in `let (i, j) = tid();`, and index with `x[i, j]`"),
            Type::Struct(record) if &*record.name.text == "Dim3" => error.help("choose an axis: `.x`, `.y` or `.z`"),
            _ => self.suggest_cast(error, &expr, &Type::I64),
        })
    }

    /// An integer of any type, as an `i64`.
    pub(super) fn extent(&mut self, expr: Expr) -> Expr {
        let expr = self.integer(expr, "a dimension or extent");
        self.cast_leaves(expr, Scalar::I64)
    }

    pub(super) fn coerce(&mut self, expr: Expr, to: &Type) -> Expr {
        if expr.ty == *to {
            return expr;
        }
        let same_shape = match (&expr.ty, to) {
            (Type::Array(_, m), Type::Array(_, n)) => m.fits(*n),
            (Type::Tuple(a), Type::Tuple(b)) => a.len() == b.len(),
            _ => false,
        };
        // The items of a literal convert one by one, so they may widen.
        if same_shape && matches!(expr.kind, ExprKind::Items(_) | ExprKind::Repeat(_)) {
            return self.settle(expr, to);
        }
        if expr.ty.rank(to).is_none() {
            let error = self.mismatch(&expr, to);
            return Expr { ty: to.clone(), ..self.fail(error) };
        }
        match (expr.ty.scalar(), to.scalar()) {
            (Some(_), Some(wider)) => {
                self.lint_narrow_product(&expr, "widened");
                self.cast_leaves(expr, wider)
            }
            _ if expr.ty.is_untyped() => self.settle(expr, to),
            _ => expr,
        }
    }

    pub(super) fn mismatch(&self, expr: &Expr, to: &Type) -> Diagnostic {
        let (wanted, found) = (describe(to), describe(&expr.ty));
        let error = Diagnostic::new(Code::Mismatch, expr.span, format!("expected {wanted}, found {found}"));
        match (&expr.ty, to) {
            (Type::Float, _) if to.is_int() => error.help("a float literal never becomes an integer"),
            (Type::Memory(from), Type::Memory(to)) if to.writable && !from.writable => error.here("this is read-only"),
            (Type::Array(..), Type::Memory(_)) => {
                error.help("a value array lives in registers; this needs an array in memory")
            }
            (Type::Memory(from), _) if to.scalar().is_some() => {
                let indices = if from.dims.len() == 1 { "1 index" } else { &format!("{} indices", from.dims.len()) };
                error.here(format!("this is a view of many elements; {indices} more would give one"))
            }
            (_, _) if to.is_unit() => error.help("end the statement with `;`, or declare the result with `->`"),
            (from, _) if from.is_unit() && matches!(expr.kind, ExprKind::If(_)) => {
                error.help("an `if` gives a value only if it has an `else`")
            }
            (from, &Type::BOOL) if from.is_int() => error.help("compare it, as in `x != 0`"),
            _ => self.suggest_cast(error, expr, to),
        }
    }

    /// Adds the fix that converts `expr` with `as`, where that would work.
    pub(super) fn suggest_cast(&self, mut error: Diagnostic, expr: &Expr, to: &Type) -> Diagnostic {
        let converts = expr.ty.leaf().scalar().is_some() && to.leaf().scalar().is_some_and(|to| to != Scalar::Bool);
        if converts && expr.ty.with_leaf(to.leaf().clone()) == *to {
            let text = self.text(expr.span);
            let bare = binds_tighter_than_as(text);
            let at = |offset| Span { start: offset, end: offset, ..expr.span };
            let mut edits =
                vec![Edit { span: at(expr.span.end), text: format!("{} as {to}", if bare { "" } else { ")" }) }];
            if !bare {
                edits.insert(0, Edit { span: at(expr.span.start), text: "(".into() });
            }
            let message = match (text.len() <= 30 && !text.contains('\n'), bare) {
                (true, true) => format!("convert it: `{text} as {to}`"),
                (true, false) => format!("convert it: `({text}) as {to}`"),
                (false, _) => format!("convert it with `as {to}`"),
            };
            error.fixes.push(Fix { message, edits });
        }
        error
    }

    /// Pushes a type down to the literals in an expression.
    fn settle(&mut self, expr: Expr, to: &Type) -> Expr {
        let Expr { kind, ty, span, .. } = expr;
        let to = with_lengths(to, &ty);
        let kind = match kind {
            ExprKind::Const(value) => ExprKind::Const(self.settle_value(&value, &to, span)),
            ExprKind::Items(items) => {
                let items = items.into_iter().map(|(at, item)| (at, self.coerce(item, item_type(&to, at))));
                return super::expr::fold_items(items.collect(), to.clone(), span);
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
            ExprKind::Pending(operator, operands) if !to.is_untyped() => {
                let is_shift = matches!(operator, Operator::Binary(ast::BinaryOp::Shl | ast::BinaryOp::Shr));
                let mut settled = Vec::new();
                for (at, operand) in operands.into_iter().enumerate() {
                    let ty =
                        if is_shift && at == 1 { operand.ty.clone() } else { operand.ty.with_leaf(to.leaf().clone()) };
                    settled.push(self.coerce(operand, &ty));
                }
                return self.operate(operator, settled, span);
            }
            other => other,
        };
        Expr::new(kind, to, span)
    }

    fn settle_value(&mut self, value: &Value, to: &Type, span: Span) -> Value {
        match (value, to) {
            (Value::Items(items), Type::Array(..) | Type::Tuple(_)) => {
                let items = items.iter().enumerate().map(|(at, item)| self.settle_value(item, item_type(to, at), span));
                let items: Vec<_> = items.collect();
                if items.iter().any(Value::is_unknown) { Value::Unknown } else { items.into_iter().collect() }
            }
            (Value::Int { value, truncated }, _) if to.is_float() => {
                if *truncated {
                    let warning = Diagnostic::new(
                        Code::IntegerDivision,
                        span,
                        "this divides integers, and is then used as a float",
                    )
                    .here(format!("the remainder is dropped, which leaves {value}"))
                    .help("write one operand as a float, as in `1.0 / 2`");
                    self.report(warning);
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
            (_, Type::Unknown) => Value::Unknown,
            _ => value.clone(),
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
        }
        rounded.into()
    }

    /// Converts each scalar of a typed expression.
    pub(super) fn cast_leaves(&mut self, expr: Expr, to: Scalar) -> Expr {
        let (ty, span) = (expr.ty.with_leaf(to.into()), expr.span);
        match expr.value() {
            _ if expr.ty == ty || expr.ty.is_silent() => expr,
            Some(Value::Scalar(constant)) => Expr::known(constant.cast(to).into(), ty, span),
            Some(Value::Param(param)) => Expr::known(Value::Param(*param), ty, span),
            _ => Expr::new(ExprKind::Apply(Operation::Cast(to), vec![expr]), ty, span),
        }
    }

    /// `value as ty`.
    pub(super) fn cast(&mut self, value: &ast::Expr, ty: &ast::Type, span: Span) -> Expr {
        let (expr, to) = (self.expr(value, &Type::Unknown), self.resolve_type(ty));
        if expr.ty == to {
            return Expr { span, ..Expr::block(vec![expr], span) };
        }
        if expr.ty.leaf().is_silent() || to.leaf().is_silent() {
            return Expr { ty: to, ..Expr::error(span) };
        }
        let from = expr.ty.leaf();
        let is_number = from.is_int() || from.is_float() || *from == Type::BOOL;
        let same_shape = expr.ty.with_leaf(Type::Str).fits(&to.with_leaf(Type::Str));
        let Some(scalar) = to.leaf().scalar().filter(|&scalar| scalar != Scalar::Bool && is_number && same_shape)
        else {
            let error =
                Diagnostic::new(Code::BadCast, span, format!("{} cannot be converted to `{to}`", describe(&expr.ty)));
            let error = match to.scalar() {
                Some(Scalar::Bool) if is_number => error.help("compare it instead, as in `x != 0`"),
                Some(_) if is_number => {
                    error.help(format!("convert all the items with `as {}`", expr.ty.with_leaf(to.clone())))
                }
                _ => error,
            };
            return Expr { ty: to, ..self.fail(error) };
        };
        if let Some(value) = expr.value().filter(|_| expr.ty.is_untyped()) {
            let converted = Value::itemwise(std::slice::from_ref(value), &mut |leaf| match leaf[0] {
                Value::Int { value, .. } => Ok(Constant::from_int(scalar, value).into()),
                Value::Float(bits) => Ok(Constant::from_float(scalar, f64::from_bits(bits)).into()),
                _ => Err(()),
            });
            return Expr::known(converted.unwrap_or(Value::Unknown), to, span);
        }
        // Literals that are not one constant yet go straight to the target where they can, to be rounded once.
        let direct = match from {
            Type::Int => scalar.is_int() && (expr.constant || scalar == Scalar::U64),
            Type::Float => scalar.is_float(),
            _ => false,
        };
        let expr = if direct { self.coerce(expr, &to) } else { self.settle_default(expr) };
        // A block keeps a converted product from counting as a direct operand.
        Expr::block(vec![self.cast_leaves(expr, scalar)], span)
    }
}
