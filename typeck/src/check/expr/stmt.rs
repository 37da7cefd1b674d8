//! Blocks and the statements in them.

use std::sync::Arc;

use kern_frontend::names::NameKind;
use kern_frontend::{Code, Diagnostic};
use kern_grammar::{Span, ast};

use super::array_variable::of_any_lengths;
use super::type_expr::vector_spelling;
use crate::check::scope::{Binding, Meaning, TypeBinding};
use crate::check::wording::describe;
use crate::check::{Body, Def, Mode};
use crate::tree::{Builtin, Expr, ExprKind, Pattern, Scratch};
use crate::types::{Len, Memory, Type};
use crate::value::Shared;

impl Body<'_> {
    pub fn block(&mut self, block: &ast::Block, hint: &Type) -> Expr {
        let mut exprs = Vec::new();
        // What the block's type is if it has no tail, and the statement that nothing gets past.
        let (mut end, mut exit) = (Type::unit(), None);
        for stmt in &block.stmts {
            self.lint_unreachable(exit.take(), stmt.span);
            let constant_ifs = self.constant_ifs;
            let expr = self.stmt(stmt, block.span);
            if expr.ty == Type::Never && end != Type::Never {
                end = Type::Never;
                exit = Some(stmt.span).filter(|_| constant_ifs == self.constant_ifs);
            } else if matches!(stmt.kind, ast::StmtKind::Error) {
                end = Type::ERROR;
            }
            exprs.push(self.run_in_factory(expr));
            if self.factory.flow.is_some() {
                return Expr { ty: Type::Never, ..Expr::error(block.span) };
            }
        }
        let tail = match &block.tail {
            Some(tail) => {
                self.lint_unreachable(exit, tail.span);
                let tail = self.expr(tail, hint);
                if tail.ty.is_untyped() { tail } else { self.run_in_factory(tail) }
            }
            None => Expr { ty: end, ..Expr::unit(Span { start: block.span.end.saturating_sub(1), ..block.span }) },
        };
        if self.is_running_factory() || exprs.is_empty() && tail.value().is_some() {
            return tail;
        }
        exprs.push(tail);
        Expr::block(exprs, block.span)
    }

    /// Checks a block whose value must have type `ty`. An error is placed on its last expression.
    pub fn expect_block(&mut self, block: &ast::Block, ty: &Type) -> Expr {
        let mut checked = self.block(block, ty);
        if checked.ty.rank(ty).is_some() {
            return self.coerce(checked, ty);
        }
        if let ExprKind::Block(exprs) = &mut checked.kind
            && block.tail.is_some()
            && let Some(tail) = exprs.pop()
        {
            exprs.push(self.coerce(tail, ty));
            return Expr { ty: ty.clone(), ..checked };
        }
        let mut error = self.mismatch(&checked, ty);
        if block.tail.is_none() {
            error.primary.span = Span { start: block.span.end.saturating_sub(1), ..block.span };
            error = error.here("the block ends without a value");
            if let Some(last @ ast::Stmt { kind: ast::StmtKind::Expr { expr, semicolon: true }, .. }) =
                block.stmts.last()
            {
                self.findings
                    .list
                    .retain(|it| (it.diagnostic.code, it.diagnostic.primary.span) != (Code::NoEffect, expr.span));
                error =
                    error.fix("remove the last `;` to give that value", Span { start: expr.span.end, ..last.span }, "");
            }
        }
        Expr { ty: ty.clone(), ..self.fail(error) }
    }

    fn stmt(&mut self, stmt: &ast::Stmt, block: Span) -> Expr {
        match &stmt.kind {
            ast::StmtKind::Let { pattern, ty, value } => self.let_stmt(pattern, ty.as_ref(), value),
            ast::StmtKind::Shared { attributes, name, ty } => self.shared(attributes, name, ty, stmt.span),
            ast::StmtKind::Assign { target, op, value } => self.assign(target, *op, value, stmt.span),
            ast::StmtKind::Expr { expr, semicolon: false } => self.expect(expr, &Type::unit()),
            ast::StmtKind::Expr { expr, .. } => {
                let checked = self.typed(expr);
                self.lint_no_effect(expr, &checked);
                checked
            }
            ast::StmtKind::Item(item) => {
                self.nested_item(item, block);
                Expr::unit(stmt.span)
            }
            ast::StmtKind::Error => {
                self.skip(stmt.span);
                Expr::error(stmt.span)
            }
        }
    }

    fn let_stmt(&mut self, pattern: &ast::Pattern, annotation: Option<&ast::Type>, value: &ast::Expr) -> Expr {
        let mut is_rounded_literal = false;
        let (mut value, mut ty) = match annotation.map(|ty| self.resolve_type(ty)) {
            Some(ty) => (self.expect(value, &ty), ty),
            None => {
                let checked = self.expr(value, &Type::OPEN);
                is_rounded_literal = self.is_rounded_literal(value, &checked);
                (self.default_literals(checked), Type::OPEN)
            }
        };
        if self.checker.modules.is_doubtful(pattern.span()) {
            (value, ty) = (Expr::error(value.span), Type::ERROR);
        }
        // A view stays as writable as its source, whatever the annotation says.
        if annotation.is_none() || value.ty.is_view() {
            ty = value.ty.clone();
        }
        if let ast::Pattern::Name { name, mutable: None } = pattern
            && ty == Type::Str
            && let Some(text) = self.try_constant(&value)
        {
            // A `str` never exists at run time, so it stays a constant.
            self.track(name, NameKind::Variable, None);
            self.declare_constant(name, NameKind::Variable, Expr::known(text, ty, name.span));
            return Expr::unit(name.span);
        }
        if ty.is_view() {
            self.mark_views_written(&value);
        }
        let spelling = annotation.map_or(self.spelling(&value).filter(|_| ty.memory().is_some()), vector_spelling);
        let first_local = self.locals.len();
        let pattern = self.pattern(pattern, &ty);
        self.locals[first_local..].iter_mut().for_each(|local| local.mut_position = Some(local.name.span.before()));
        if let Pattern::Local { local, mutable } = pattern {
            self.locals[local.0].spelling = spelling;
            self.locals[local.0].is_rounded_literal = is_rounded_literal && !mutable;
        }
        let diverges = value.ty == Type::Never;
        Expr { ty: if diverges { Type::Never } else { Type::unit() }, ..Expr::bind(pattern, value) }
    }

    /// A writable view that gets another name may be written under that one.
    pub fn mark_views_written(&mut self, value: &Expr) {
        match (&value.kind, value.root()) {
            (ExprKind::Items(items), _) => items.iter().for_each(|(_, item)| self.mark_views_written(item)),
            (ExprKind::If(parts), _) => parts[1..].iter().for_each(|arm| self.mark_views_written(arm)),
            (ExprKind::Block(exprs), _) => exprs.last().into_iter().for_each(|last| self.mark_views_written(last)),
            (_, Some(root)) if value.ty.memory().is_some_and(|memory| memory.writable) => {
                self.mark_touched(self.locals[root.0].name.span);
            }
            _ => {}
        }
    }

    /// Declares the names of a pattern that takes a value of type `ty` apart.
    pub fn pattern(&mut self, pattern: &ast::Pattern, ty: &Type) -> Pattern {
        let ty = if *ty == Type::Never { &Type::ERROR } else { ty };
        match pattern {
            ast::Pattern::Wildcard(_) => Pattern::Ignore,
            ast::Pattern::Name { name, mutable } => {
                let holds_array = mutable.is_some() && ty.is_view();
                let ty = if holds_array { &of_any_lengths(ty) } else { ty };
                if holds_array && !self.is_on_host() {
                    self.no_view(
                        Expr { ty: ty.clone(), ..Expr::error(name.span) },
                        "`mut`, since it cannot be reassigned",
                    );
                }
                let local = self.new_local(name, ty.clone(), NameKind::Variable);
                self.locals[local.0].mutable = mutable.is_some();
                self.track(name, NameKind::Variable, mutable.filter(|_| !ty.suppresses_errors() && !ty.is_view()));
                self.declare(local);
                Pattern::Local { local, mutable: mutable.is_some() }
            }
            ast::Pattern::Array(parts, span) => {
                let item = match ty {
                    Type::Array(item, len) if len.fits(Len::Known(parts.len() as i64)) => item,
                    _ if ty.suppresses_errors() => ty,
                    _ => {
                        let message = format!(
                            "this pattern takes an array of {}, but the value is {}",
                            parts.len(),
                            describe(ty)
                        );
                        &self.error(Code::Mismatch, *span, message).ty
                    }
                };
                Pattern::Tuple(parts.iter().map(|part| self.pattern(part, item)).collect())
            }
            ast::Pattern::Tuple(parts, span) => {
                let fits = matches!(ty, Type::Tuple(items) if items.len() == parts.len());
                if !fits && !ty.suppresses_errors() {
                    let message =
                        format!("this pattern takes a tuple of {}, but the value is {}", parts.len(), describe(ty));
                    self.error(Code::Mismatch, *span, message);
                }
                let types = if fits { ty.fields() } else { vec![&Type::ERROR; parts.len()] };
                Pattern::Tuple(parts.iter().zip(types).map(|(part, ty)| self.pattern(part, ty)).collect())
            }
        }
    }

    fn shared(&mut self, attributes: &[ast::Attribute], name: &ast::Name, declared: &ast::Type, span: Span) -> Expr {
        let allowed: &[&str] = if self.is_standard() { &["scratch"] } else { &[] };
        self.check_attributes(attributes, allowed);
        let scratch = match attributes.first().map(|attribute| attribute.arguments.first()) {
            None => Scratch::No,
            Some(Some(group)) if self.typed(group).ty != Type::Block => Scratch::Apart,
            Some(_) => Scratch::Overlaid,
        };
        let has_block = self.needs_block("`shared`", span).is_ok();
        let ty = match self.shared_type(declared).filter(|_| !self.checker.modules.is_doubtful(span)) {
            Some((element, dims)) => {
                Type::Memory(Arc::new(Memory { element, dims, writable: true, shared: Some(true) }))
            }
            None => Type::ERROR,
        };
        let array = Expr::builtin(Builtin::Shared { name: name.text.clone(), scratch }, Vec::new(), ty.clone(), span);
        let pattern = self.pattern(&ast::Pattern::Name { name: name.clone(), mutable: None }, &ty);
        if let Pattern::Local { local, .. } = pattern {
            self.locals[local.0].spelling = vector_spelling(declared);
        }
        Expr::bind(pattern, if has_block { array } else { Expr::error(span) })
    }

    fn shared_type(&mut self, declared: &ast::Type) -> Option<(Type, Vec<Len>)> {
        let (ty, exprs) = match &declared.kind {
            ast::TypeKind::Memory(element, dims) => self.memory_type(element, dims, declared.span),
            _ => (self.resolve_type(declared), Vec::new()),
        };
        let Some(Memory { element, mut dims, .. }) = ty.memory().cloned() else {
            if !ty.suppresses_errors() {
                let error = Diagnostic::new(Code::BadType, declared.span, "`shared` declares a memory array");
                self.report(error.help(format!("give it dimensions, as in `{ty}[1]`")));
            }
            return None;
        };
        for (dim, expr) in dims.iter_mut().zip(&exprs).filter(|(dim, _)| dim.is_open()) {
            match expr {
                Some(expr) => {
                    let len = self.require_constant(expr, "the size of a `shared` array").as_len();
                    *dim = if matches!(len, Len::Known(0..)) { len } else { Len::Unknown };
                }
                None => {
                    _ = self.error(Code::NotConstant, declared.span, "the size of a `shared` array must be a constant")
                }
            }
        }
        Some((element, dims))
    }

    /// An item among statements. It is visible from there on, and sees the constants before it.
    fn nested_item(&mut self, item: &Arc<ast::Item>, block: Span) {
        self.check_item_attributes(item);
        let Some(name) = item.name() else {
            if matches!(item.kind, ast::ItemKind::Use(_)) {
                self.error(Code::Misplaced, item.span, "`use` belongs at the top level of the file");
            }
            return;
        };
        let outer = self.allows_unused;
        self.allows_unused |= item.allows("unused");
        match &item.kind {
            ast::ItemKind::Const { ty, value, .. } => {
                let value = self.constant_value(ty.as_ref(), value);
                self.declare_constant(name, NameKind::Constant, value);
            }
            ast::ItemKind::Binding { value, .. } => {
                let value = self.kernel_binding(item, name, value, false);
                self.declare_constant(name, NameKind::Kernel, value);
            }
            ast::ItemKind::Error(_) => {
                self.skip(item.span);
                self.declare_constant(name, NameKind::Constant, Expr::error(name.span));
            }
            _ => {
                let def = Shared::new(Def {
                    derived: None,
                    item: item.clone(),
                    module: self.module,
                    environment: self.snapshot(item.span),
                    block: Some(block),
                });
                if def.is_kernel() && self.factory.mode == Mode::Function && !self.is_on_host() {
                    let error = Diagnostic::new(
                        Code::RunTimeCapture,
                        name.span,
                        "a kernel cannot be declared in code that runs at run time",
                    );
                    self.report(error.help(
                        "move it to the top level, into a `host fn`, or into a factory: a `fn` that returns `kernel`",
                    ));
                    self.skip(item.span);
                } else if !(self.is_running_factory() || def.is_kernel() && self.is_standard()) {
                    let findings = self.checker.define(&def);
                    findings.into_iter().for_each(|finding| self.report(finding));
                }
                match NameKind::of(&def) {
                    NameKind::Type => self.bind_type(name, TypeBinding::Item(def)),
                    role => self.bind(name, Binding::new(name.span, role, Meaning::Item(def))),
                }
            }
        }
        self.allows_unused = outer;
    }
}
