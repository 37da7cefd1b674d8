//! Assignment, and whether a place may be written.

use kern_frontend::names::NameKind;
use kern_frontend::{Code, Diagnostic};
use kern_grammar::{Span, ast};

use super::place::{field_position, memory_of};
use crate::check::scope::Meaning;
use crate::check::{Body, Mode};
use crate::tree::{Expr, ExprKind, Operator, Pattern};
use crate::types::Type;
use crate::value::Value;

impl Body<'_> {
    /// Checks that a place or view may be written, and notes that it is. `verb` is what is done to it.
    pub fn require_writable(&mut self, place: &Expr, verb: &str) -> bool {
        if place.bases().any(|base| base.ty.suppresses_errors() || matches!(base.kind, ExprKind::Error)) {
            place.root().into_iter().for_each(|local| self.mark_touched(self.locals[local.0].name.span));
            return false;
        }
        let Some(root) = place.root() else {
            if self.is_on_host() && memory_of(place).is_some_and(|memory| memory.writable) {
                place.bases().for_each(|base| self.mark_views_written(base));
                return true;
            }
            let named =
                place.bases().last().and_then(|base| self.bindings(base.span).next()).map(|binding| binding.span);
            let error = Diagnostic::new(Code::Immutable, place.span, format!("this cannot be {verb}"));
            let error = error.here(if place.constant {
                "this is a constant"
            } else {
                "this is not a variable or an array's element"
            });
            self.report(named.into_iter().fold(error, |error, span| error.label(span, "declared here")));
            return false;
        };
        let local = &self.locals[root.0];
        let (name, declared) = (local.name.text.clone(), local.name.span);
        let error =
            |why: &str| Diagnostic::new(Code::Immutable, place.span, format!("`{name}` cannot be {verb}: {why}"));
        let error = match memory_of(place) {
            Some(memory) if memory.writable => None,
            Some(_) => {
                let error = error("it is a read-only array").label(declared, "declared here");
                Some(if let (Some(at), NameKind::Parameter) = (local.mut_position, local.role) {
                    error
                        .fix(format!("declare it `{name}: mut ..`"), at, "mut ")
                        .help("a kernel's array that is only written can be `out`, and the launch then allocates it")
                } else {
                    error.help("a view is only as writable as its source: declare that parameter `mut` or `out`")
                })
            }
            None if self.closures.last().is_some_and(|closure| root.0 < closure.first_local) => {
                Some(error("the closure has only a copy").label(declared, "declared outside the closure"))
            }
            None if local.mutable && place.bases().any(|it| it.ty.is_view() && it.ty.declared_struct().is_some()) => {
                Some(error("a struct with arrays is replaced only as a whole"))
            }
            None if local.mutable => None,
            None if let Some(at) = local.mut_position => {
                Some(error("it is not `mut`").label(declared, "declared here").fix(
                    format!("declare it `mut {name}`"),
                    at,
                    "mut ",
                ))
            }
            None if local.role == NameKind::Parameter => {
                Some(error("it is not `mut`").label(declared, "declared here").help(format!(
                    "to change a copy, write `let mut {name} = {name};`; a function changes its caller's variable \
                     through `{name}: mut {}`",
                    local.ty
                )))
            }
            None => Some(
                error("it is not `mut`")
                    .label(declared, "declared here")
                    .help(format!("copy it first: `let mut {name} = {name};`")),
            ),
        };
        self.mark_touched(declared);
        error.map(|error| self.report(error)).is_none()
    }

    /// The type of a variable or a part of one, without a look at its indices.
    fn place_type(&self, place: &ast::Expr) -> Type {
        let part = |base: &ast::Expr, field: Option<&ast::Name>| match self.place_type(base) {
            Type::Array(item, _) => Some(Type::clone(&item)),
            whole => field_position(&whole, field?).map(|at| whole.fields()[at].clone()),
        };
        let ty = match &place.kind {
            ast::ExprKind::Tuple(parts) => Some(Type::Tuple(parts.iter().map(|part| self.place_type(part)).collect())),
            ast::ExprKind::Paren(inner) => Some(self.place_type(inner)),
            ast::ExprKind::Field(base, name) => part(base, Some(name)),
            ast::ExprKind::Index(base, _) => part(base, None),
            ast::ExprKind::Path(path) => self.binding(path).and_then(|binding| match binding.meaning {
                Meaning::Local(local) => Some(self.locals[local.0].ty.clone()),
                _ => None,
            }),
            _ => None,
        };
        ty.unwrap_or(Type::OPEN)
    }

    pub fn assign(&mut self, target: &ast::Expr, op: Option<ast::BinaryOp>, value: &ast::Expr, span: Span) -> Expr {
        // The right side runs first, and a running factory runs what it checks.
        let early = self.is_running_factory().then(|| self.expr(value, &self.place_type(target)));
        if let (ast::ExprKind::Tuple(_), None) = (&target.kind, op) {
            let ty = if early.is_some() { self.place_type(target) } else { self.rehearse(target, &Type::OPEN) };
            let value = early.unwrap_or_else(|| self.expr(value, &ty));
            self.mark_views_written(&value);
            let value = self.coerce(value, &ty);
            return self.assign_parts(target, value, span);
        }
        self.assign_place(target, op, |this, ty| early.unwrap_or_else(|| this.expr(value, ty)), span)
    }

    /// `(a, b) = value`, which computes the whole value and then assigns from the left.
    fn assign_parts(&mut self, target: &ast::Expr, value: Expr, span: Span) -> Expr {
        let ast::ExprKind::Tuple(targets) = &target.kind else {
            let assignment = self.assign_place(target, None, |_, _| value, span);
            return self.run_in_factory(assignment);
        };
        let (value, mut statements) = (self.default_literals(value), Vec::new());
        let type_of = |at: usize| value.ty.fields().get(at).map_or(Type::ERROR, |ty| Type::clone(ty));
        let locals: Vec<_> = (0..targets.len()).map(|at| self.temporary(type_of(at), value.span)).collect();
        let pattern = Pattern::Tuple(locals.iter().map(|&local| Pattern::Local { local, mutable: false }).collect());
        statements.push(self.run_in_factory(Expr::bind(pattern, value)));
        for (target, local) in targets.iter().zip(locals) {
            let part = self.local(local, target.span);
            statements.push(self.assign_parts(target, part, span));
        }
        Expr::block(statements, span)
    }

    /// `value` checks the right side, given the type of the left.
    fn assign_place(
        &mut self,
        target: &ast::Expr,
        op: Option<ast::BinaryOp>,
        value: impl FnOnce(&mut Self, &Type) -> Expr,
        span: Span,
    ) -> Expr {
        let (syntax, first_finding) = (target, self.findings.list.len());
        let target = self.place(syntax, &Type::OPEN);
        // In Python, assigning a name declares it.
        if let ([unknown], Some(name), None) = (&mut self.findings.list[first_finding..], syntax.bare_name(), op)
            && unknown.diagnostic.code == Code::UnknownName
        {
            unknown.diagnostic.help.push(format!("a new variable is declared with `let {} = ..;`", name.text));
        }
        if target.ty.memory().is_some() {
            target.root().into_iter().for_each(|local| self.mark_touched(self.locals[local.0].name.span));
        }
        if target.ty.is_view() && op.is_none() && self.is_on_host() {
            let value = value(self, &target.ty);
            return self.reassign(target, value, span);
        }
        let mut target = self.no_view(target, "assigned");
        let value = value(self, &target.ty);
        if !self.require_writable(&target, "assigned") {
            return Expr { ty: Type::unit(), ..Expr::error(span) };
        }
        target.constant &= self.factory.mode != Mode::Function;
        let (update, operands) = match op {
            None => (None, vec![self.coerce(value, &target.ty)]),
            Some(op)
                if op == ast::BinaryOp::MatMul
                    || [&target, &value].iter().any(|it| it.ty.declared_struct().is_some()) =>
            {
                return self.update_by_call(op, target, value, span);
            }
            Some(op) => {
                let current = Expr::known(Value::Unknown, target.ty.clone(), target.span);
                let found = value.clone();
                self.updated = Some(target.span);
                let result = self.operate(Operator::Binary(op), vec![current, value], span);
                self.updated = None;
                match result.kind {
                    ExprKind::Apply(operation, mut operands) if result.ty.fits(&target.ty) => {
                        (Some(operation), operands.split_off(1))
                    }
                    ExprKind::Apply(..) => {
                        return Expr { ty: Type::unit(), ..self.fail(self.mismatch(&found, &target.ty)) };
                    }
                    _ if result.ty == Type::Never => return result,
                    _ => return Expr { ty: Type::unit(), ..Expr::error(span) },
                }
            }
        };
        Expr::new(ExprKind::Assign { target: Box::new(target), update, operands }, Type::unit(), span)
    }
}
