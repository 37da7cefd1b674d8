//! Implicit conversions and `as`.

use kern_frontend::{Code, Diagnostic, Edit, Fix};
use kern_grammar::{Span, ast};
use kern_ir::{Constant, Float8, Scalar};

use super::literal::{computes, overflows, shifts_complement, wide_type};
use crate::check::Body;
use crate::check::call::bitcast::reinterpret;
use crate::check::call::generics::Explicit;
use crate::check::wording::describe;
use crate::tree::{Expr, ExprKind, Operation};
use crate::types::Type;
use crate::value::Value;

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
    pub fn expect(&mut self, expr: &ast::Expr, ty: &Type) -> Expr {
        let checked = self.expr(expr, ty);
        self.coerce(checked, ty)
    }

    /// Checks an expression that has no context.
    pub fn typed(&mut self, expr: &ast::Expr) -> Expr {
        let checked = self.expr(expr, &Type::OPEN);
        self.default_literals(checked)
    }

    pub fn default_literals(&mut self, expr: Expr) -> Expr {
        let ty = expr.ty.defaulted();
        self.coerce(expr, &ty)
    }

    /// An integer of any type.
    pub fn integer(&mut self, expr: Expr, what: &str) -> Expr {
        if expr.ty.is_int() || expr.ty.suppresses_errors() {
            return self.default_literals(expr);
        }
        let error = Diagnostic::new(
            Code::Mismatch,
            expr.span,
            format!("{what} must be an integer, not {}", describe(&expr.ty)),
        );
        self.fail(match &expr.ty {
            Type::Tuple(_) => error.help("take the tuple apart, as in `let (i, j) = tid();`, and index with `x[i, j]`"),
            ty if *ty == Type::dim3() => error.help("choose an axis: `.x`, `.y` or `.z`"),
            _ => self.suggest_cast(error, &expr, &Type::I64),
        })
    }

    /// An integer of any type, as an `i64`.
    pub fn extent(&mut self, expr: Expr) -> Expr {
        let expr = self.integer(expr, "a dimension or extent");
        self.cast_leaves(expr, Scalar::I64)
    }

    pub fn coerce(&mut self, expr: Expr, to: &Type) -> Expr {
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
            return self.type_literals(expr, to);
        }
        if expr.ty.rank(to).is_none() {
            let error = self.mismatch(&expr, to);
            return Expr { ty: to.clone(), ..self.fail(error) };
        }
        match (expr.ty.scalar(), to.scalar()) {
            _ if let Some(wider) = to.leaf().scalar().filter(|_| expr.ty.is_tile()) => self.cast_leaves(expr, wider),
            (Some(_), Some(wider)) => {
                self.lint_narrow_product(&expr, "widened");
                self.cast_leaves(expr, wider)
            }
            _ if expr.ty.is_untyped() && to.leaf().is_float8() && expr.value().is_none() => {
                let span = expr.span;
                self.cast_float8(expr, to, span)
            }
            _ if expr.ty.is_untyped() => self.type_literals(expr, to),
            _ => expr,
        }
    }

    pub fn mismatch(&self, expr: &Expr, to: &Type) -> Diagnostic {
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
            (Type::Tile(..), &Type::BOOL) => {
                error.help("`.any()` and `.all()` join a mask, and `select` chooses by one")
            }
            (Type::Scalar(_) | Type::Int | Type::Float, Type::Tile(..)) => {
                error.help("`tile::full` makes a tile of it")
            }
            (from, &Type::BOOL) if from.is_int() => error.help("compare it, as in `x != 0`"),
            _ => self.suggest_cast(error, expr, to),
        }
    }

    /// Adds the fix that converts `expr` with `as`, where that would work.
    pub fn suggest_cast(&self, mut error: Diagnostic, expr: &Expr, to: &Type) -> Diagnostic {
        let converts = expr.ty.leaf().scalar().is_some() && to.leaf().scalar().is_some_and(|to| to != Scalar::Bool);
        if let Some(fix) = self.declare_wider(expr, to) {
            error.fixes.push(fix);
        } else if converts && expr.ty != *to && expr.ty.with_leaf(to.leaf().clone()) == *to {
            let text = self.spelt(expr.span);
            let (bare, to) = (binds_tighter_than_as(&text), if to.is_tile() { to.leaf() } else { to });
            let at = |offset| Span { start: offset, end: offset, ..expr.span };
            let mut edits =
                vec![Edit { span: at(expr.span.end), text: format!("{} as {to}", if bare { "" } else { ")" }) }];
            if !bare {
                edits.insert(0, Edit { span: at(expr.span.start), text: "(".into() });
            }
            let message = match (text.len() <= 30, bare) {
                (true, true) => format!("convert it: `{text} as {to}`"),
                (true, false) => format!("convert it: `({text}) as {to}`"),
                (false, _) => format!("convert it with `as {to}`"),
            };
            error.fixes.push(Fix { message, edits });
        }
        error
    }

    /// Converts each scalar of a typed expression.
    pub fn cast_leaves(&mut self, expr: Expr, to: Scalar) -> Expr {
        let (ty, span) = (expr.ty.with_leaf(to.into()), expr.span);
        match expr.value() {
            _ if expr.ty == ty || expr.ty.suppresses_errors() => expr,
            Some(Value::Scalar(constant)) => Expr::known(constant.cast(to).into(), ty, span),
            Some(Value::Param(param)) => Expr::known(Value::Param(*param), ty, span),
            _ => Expr::new(ExprKind::Apply(Operation::Cast(to), vec![expr]), ty, span),
        }
    }

    /// Converts between floats, of which at least one has 8 bits. Only `f64` cannot go through `f32` and round once.
    pub fn cast_float8(&mut self, mut expr: Expr, to: &Type, span: Span) -> Expr {
        let format = |format: &Float8| vec![Explicit::Const(Expr::int(format.fraction_bits().into(), span))];
        if let Type::Float8(from) = expr.ty.leaf().clone() {
            let bits = reinterpret(expr, &Scalar::U8.into(), Scalar::U8);
            expr = self.call_prelude("from_float8", format(&from), vec![bits], span);
        }
        let Type::Float8(target) = to.leaf() else {
            return Expr::block(vec![self.cast_leaves(expr, to.leaf().scalar().unwrap_or(Scalar::F32))], span);
        };
        let wide =
            if expr.ty.leaf().scalar().is_some_and(|from| from.bits() <= 32) { Scalar::F32 } else { Scalar::F64 };
        let ty = expr.ty.with_leaf(wide.into());
        let expr = if expr.ty.is_untyped() { self.coerce(expr, &ty) } else { self.cast_leaves(expr, wide) };
        reinterpret(self.call_prelude("to_float8", format(target), vec![expr], span), to.leaf(), Scalar::U8)
    }

    /// `value as ty`.
    pub fn cast(&mut self, value: &ast::Expr, ty: &ast::Type, span: Span) -> Expr {
        let (expr, to) = (self.expr(value, &Type::OPEN), self.resolve_type(ty));
        let to = if expr.ty.is_tile() && !to.has_items() { expr.ty.with_leaf(to) } else { to };
        if expr.ty == to {
            return Expr { span, ..Expr::block(vec![expr], span) };
        }
        if expr.ty.leaf().suppresses_errors() || to.leaf().suppresses_errors() {
            return Expr { ty: to, ..Expr::error(span) };
        }
        let from = expr.ty.leaf();
        let is_number = from.is_int() || from.is_float() || *from == Type::BOOL;
        let same_shape = expr.ty.with_leaf(Type::Str).fits(&to.with_leaf(Type::Str));
        let is_float = |ty: &Type| ty.is_float() || ty.is_float8() || *ty == Type::Int;
        if same_shape && (from.is_float8() || to.leaf().is_float8()) && is_float(from) && is_float(to.leaf()) {
            return self.cast_float8(expr, &to, span);
        }
        let Some(scalar) = to.leaf().scalar().filter(|&scalar| scalar != Scalar::Bool && is_number && same_shape)
        else {
            let error =
                Diagnostic::new(Code::BadCast, span, format!("{} cannot be converted to `{to}`", describe(&expr.ty)));
            let error = match to.scalar() {
                _ if same_shape && (from.is_float8() || to.leaf().is_float8()) => {
                    error.help("an 8-bit float converts only to and from floats; go through `as f32`")
                }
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
        self.lint_widened_literal(value, &expr, &to);
        // A choice among floats that the target can hold goes straight to it, which spares the kernel an `f64`.
        let operand_type = match from {
            Type::Float if scalar.is_float() && !computes(&expr) && !overflows(&expr, scalar) => to,
            Type::Int if scalar.is_int() && shifts_complement(&expr) => to,
            Type::Int | Type::Float => expr.ty.with_leaf(wide_type(&expr, scalar).into()),
            _ => expr.ty.clone(),
        };
        let expr = self.coerce(expr, &operand_type);
        // A block keeps a converted product from counting as a direct operand.
        Expr::block(vec![self.cast_leaves(expr, scalar)], span)
    }
}
