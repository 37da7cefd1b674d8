//! Expressions: the dispatch over their kinds, and literals.

pub mod array_variable;
pub mod assign;
pub mod control;
pub mod convert;
pub mod literal;
pub mod operator;
pub mod place;
pub mod stmt;
pub mod type_expr;

use kern_frontend::names::{Entry, Namespace, suggest};
use kern_frontend::{Code, Diagnostic, nearest};
use kern_grammar::Span;
use kern_grammar::ast::{self, ExprKind as Syntax};
use kern_ir::Scalar;

use self::operator::is_comparison;
use super::Body;
use super::call::closure::ClosureSyntax;
use super::scope::Meaning;
use super::wording::{describe, quoted};
use crate::tree::{Expr, ExprKind};
use crate::types::{Len, Type};
use crate::value::Value;

/// An array, tuple or struct, as one constant if its items are.
pub fn fold_items(mut items: Vec<(usize, Expr)>, ty: Type, span: Span) -> Expr {
    if items.iter().any(|(_, item)| item.value().is_none_or(Value::is_unknown)) {
        return Expr::new(ExprKind::Items(items), ty, span);
    }
    items.sort_by_key(|(at, _)| *at);
    Expr::known(items.iter().filter_map(|(_, item)| item.value().cloned()).collect(), ty, span)
}

impl Body<'_> {
    /// Checks an expression. `hint` is the type that its context wants, if that is known; the result need not have it,
    /// and may be untyped.
    pub fn expr(&mut self, expr: &ast::Expr, hint: &Type) -> Expr {
        let checked = self.place(expr, hint);
        self.read_in_factory(&checked).unwrap_or(checked)
    }

    /// Checks an expression that may name a place, and does not read it yet.
    pub fn place(&mut self, expr: &ast::Expr, hint: &Type) -> Expr {
        let span = expr.span;
        let checked = match &expr.kind {
            Syntax::Int(digits, suffix) => self.int_literal(*digits, false, suffix.as_deref(), span),
            Syntax::Float(value, suffix) => {
                self.suffixed(Expr::known(Value::Float(value.to_bits()), Type::Float, span), suffix.as_deref())
            }
            Syntax::Bool(value) => Expr::bool(Some(*value), span),
            Syntax::Str(text) => Expr::known(Value::Str(text.clone()), Type::Str, span),
            Syntax::Path(path) => self.path(path, hint),
            Syntax::Paren(inner) => Expr { span, ..self.place(inner, hint) },
            Syntax::Tuple(items) => self.tuple(items, hint, span),
            Syntax::Array(items) => self.array(items, hint, span),
            Syntax::Repeat(item, len) => {
                let item = self.item(item, if let Type::Array(item, _) = hint { item } else { hint });
                let ty = Type::array(item.ty.clone(), self.length(len));
                match self.within_size(ty, span) {
                    Type::Unknown(_) => Expr::error(span),
                    ty => Expr::new(ExprKind::Repeat(Box::new(item)), ty, span),
                }
            }
            Syntax::Struct(path, fields, base) => self.struct_literal(path, fields, base.as_deref(), hint, span),
            Syntax::Unary(op, operand) => self.unary(*op, operand, hint, span),
            Syntax::Binary(op, left, right) => self.binary(*op, left, right, hint, span),
            Syntax::Cast(value, ty) => self.cast(value, ty, span),
            Syntax::Field(base, name) => self.field(base, name, span),
            Syntax::Index(base, indices) => self.index(base, indices, span),
            Syntax::Call(callee, arguments) => self.call(callee, arguments, hint, span),
            Syntax::Method { receiver, name, arguments } => self.method(receiver, name, arguments, hint, span),
            Syntax::Closure(closure) => self.closure(&ClosureSyntax::Written(closure.clone()), hint),
            Syntax::Block(block) => self.block(block, hint),
            Syntax::If { condition, then, otherwise } => {
                self.check_if(condition, then, otherwise.as_deref(), hint, span)
            }
            Syntax::Loop { attributes, condition, body } => {
                self.check_loop(attributes, condition.as_deref(), body, hint, span)
            }
            Syntax::For { attributes, pattern, source, body } => {
                self.check_for(attributes, pattern, source, body, span)
            }
            Syntax::Break(value) => self.check_break(value.as_deref(), span),
            Syntax::Continue => self.check_continue(span),
            Syntax::Return(value) => self.check_return(value.as_deref(), span),
            Syntax::Error => {
                self.skip(span);
                Expr::error(span)
            }
        };
        self.note_type(span, &checked.ty);
        checked
    }

    pub fn int_literal(&mut self, digits: u128, negative: bool, suffix: Option<&str>, span: Span) -> Expr {
        let Ok(value) = i128::try_from(digits) else {
            return self.error(Code::LiteralRange, span, "this literal is too large for any type");
        };
        self.suffixed(Expr::known(Value::untyped(if negative { -value } else { value }), Type::Int, span), suffix)
    }

    fn suffixed(&mut self, literal: Expr, suffix: Option<&str>) -> Expr {
        match suffix.and_then(Scalar::from_name) {
            Some(scalar) => self.coerce(literal, &scalar.into()),
            None => literal,
        }
    }

    /// Whether an expression is made of literals alone, so that its context decides its type, also through calls.
    pub fn takes_any_type(&mut self, expr: &ast::Expr) -> bool {
        match &expr.kind {
            Syntax::Int(_, suffix) | Syntax::Float(_, suffix) => suffix.is_none(),
            Syntax::Paren(inner) | Syntax::Unary(_, inner) | Syntax::Repeat(inner, _) => self.takes_any_type(inner),
            Syntax::Binary(op, left, right) => {
                !is_comparison(*op) && self.takes_any_type(right) && self.takes_any_type(left)
            }
            Syntax::Tuple(items) | Syntax::Array(items) => items.iter().all(|item| self.takes_any_type(item)),
            Syntax::Call(callee, arguments) if let Some(verdict) = self.host_call_takes_any_type(callee, arguments) => {
                verdict
            }
            Syntax::Call(_, arguments) => arguments.iter().all(|argument| self.takes_any_type(&argument.value)),
            Syntax::Path(path) if path.segments.len() == 1 => match self.binding(path) {
                Some(binding) => matches!(&binding.meaning, Meaning::Const(value) if value.ty.is_untyped()),
                None => {
                    let entry = self.checker.names.visible(self.module, &path.last().text, Namespace::Values).next();
                    let def = entry.and_then(|entry| self.checker.def(entry)).cloned();
                    let constant = def.filter(|def| matches!(def.item.kind, ast::ItemKind::Const { ty: None, .. }));
                    constant.is_some_and(|def| self.constant_item(&def, path.span).ty.is_untyped())
                }
            },
            _ => false,
        }
    }

    /// Checks what is to be stored in an array.
    fn item(&mut self, expr: &ast::Expr, hint: &Type) -> Expr {
        let item = self.expr(expr, hint);
        self.no_view(item, "put in an array")
    }

    /// Refuses a view where a value is needed.
    pub fn no_view(&mut self, expr: Expr, done: &str) -> Expr {
        if !expr.ty.is_view() {
            return expr;
        }
        let error = Diagnostic::new(Code::ViewEscapes, expr.span, format!("a view of memory cannot be {done}"));
        self.fail(
            error
                .here(format!("this is `{}`", expr.ty))
                .help("a view can be bound by a plain `let`, indexed, and passed to a function"),
        )
    }

    fn tuple(&mut self, items: &[ast::Expr], hint: &Type, span: Span) -> Expr {
        let hints = hint.fields();
        let hint = |at: usize| hints.get(at).copied().unwrap_or(&Type::OPEN);
        let items: Vec<_> = items.iter().enumerate().map(|(at, item)| (at, self.expr(item, hint(at)))).collect();
        match self.within_size(Type::Tuple(items.iter().map(|(_, item)| item.ty.clone()).collect()), span) {
            Type::Unknown(_) => Expr::error(span),
            ty => fold_items(items, ty, span),
        }
    }

    fn array(&mut self, items: &[ast::Expr], hint: &Type, span: Span) -> Expr {
        let wanted = if let Type::Array(item, _) = hint { item.scalar().map(Type::from) } else { None };
        let mut hint = if let Type::Array(item, _) = hint { Type::clone(item) } else { hint.clone() };
        let (mut ty, mut checked) = (Type::Never, Vec::new());
        for item in items {
            let mut item = self.item(item, &hint);
            match ty.meet(&item.ty) {
                Some(both) => ty = both,
                // Each may still widen to what the context wants.
                None if ty.rank(&hint).and(item.ty.rank(&hint)).is_some() && !hint.suppresses_errors() => {
                    ty = hint.clone()
                }
                None => {
                    let message = format!(
                        "the items of an array have one type, but this is {} after {}",
                        describe(&item.ty),
                        describe(&ty)
                    );
                    item =
                        self.fail(self.suggest_cast(Diagnostic::new(Code::Mismatch, item.span, message), &item, &ty));
                }
            }
            if !ty.is_untyped() {
                hint = ty.clone();
            }
            checked.push(item);
        }
        if items.is_empty() && hint.suppresses_errors() {
            return self.error(Code::CannotInfer, span, "an empty array needs a type, as in `let a: [f32; 0] = [];`");
        }
        // A literal among narrow items is one of the array that the context wants.
        let wanted = wanted.filter(|wanted| !ty.is_untyped() && ty.rank(wanted).is_some());
        let item_type = if items.is_empty() { hint } else { wanted.unwrap_or(ty) };
        let checked = checked.into_iter().map(|item| self.coerce(item, &item_type)).enumerate().collect();
        match self.within_size(Type::array(item_type, Len::Known(items.len() as i64)), span) {
            Type::Unknown(_) => Expr::error(span),
            ty => fold_items(checked, ty, span),
        }
    }

    pub fn unknown_field(&mut self, ty: &Type, name: &ast::Name) -> Expr {
        let fields = ty.field_names();
        let shown = if let Type::Struct(record) = ty { format!("`{}`", record.name.text) } else { describe(ty) };
        let error = Diagnostic::new(Code::UnknownField, name.span, format!("{shown} has no field `{}`", name.text));
        let error = match (nearest(&name.text, fields.iter().map(String::as_str)), &*name.text) {
            (None, "shape" | "size" | "len" | "length") if ty.memory().is_some() => {
                error.help("`len(x)` is the first dimension, and the signature can name each: `x: f32[rows, cols]`")
            }
            (None, text)
                if self
                    .checker
                    .names
                    .visible(self.module, text, Namespace::Values)
                    .filter_map(Entry::item)
                    .any(ast::Item::is_function) =>
            {
                error.fix(format!("to call the function, write `{text}()`"), name.span.after(), "()")
            }
            (None, _) if !fields.is_empty() => error.help(format!("it has {}", quoted(&fields))),
            (near, _) => suggest(error, name, near),
        };
        self.fail(error)
    }
}
