//! What the locals of a body stand for in this instance.

use std::sync::Arc;

use kern_frontend::names::{NameKind, Namespace};
use kern_grammar::{Span, ast};
use rustc_hash::FxHashMap;

use super::{Body, Def, Mode};
use crate::tree::{Expr, ExprKind, LocalId, Pattern};
use crate::types::{GenericArg, Type, VectorSpelling};
use crate::value::{Shared, Value};

/// Each local is known by the span of its declaration, to which name resolution has tied its uses.
#[derive(Clone, Default)]
pub struct Scope {
    values: FxHashMap<Span, Binding>,
    pub types: FxHashMap<Span, (ast::Name, TypeBinding)>,
    /// What the body that this was copied from knew of itself.
    pub tentative: bool,
    pub allows_unused: bool,
}

#[derive(Clone)]
pub struct Binding {
    pub span: Span,
    pub role: NameKind,
    pub meaning: Meaning,
    /// Its position, if it is one of the function's parameters.
    pub param: Option<usize>,
    /// For a `?` parameter that is not absent: whether it is known to be given.
    pub given: Option<bool>,
}

#[derive(Clone)]
pub enum Meaning {
    Local(LocalId),
    Const(Arc<Expr>),
    /// A `?` parameter that was left out.
    Absent,
    Item(Shared<Def>),
    /// A run-time local of an enclosing body, which an item cannot capture.
    Unreachable,
}

#[derive(Clone)]
pub enum TypeBinding {
    Generic(Type),
    Item(Shared<Def>),
}

pub struct Local {
    pub name: ast::Name,
    pub ty: Type,
    pub mutable: bool,
    pub role: NameKind,
    pub spelling: VectorSpelling,
    /// It has no annotation, so the literal that it holds was rounded to `f32`.
    pub is_rounded_literal: bool,
    /// Where `mut` can be inserted, for a `let` or an array parameter.
    pub mut_position: Option<Span>,
}

/// A closure whose body is being checked.
pub struct OpenClosure {
    /// The locals before this one are outside it.
    pub first_local: usize,
    pub captures: Vec<LocalId>,
}

impl Binding {
    pub fn new(span: Span, role: NameKind, meaning: Meaning) -> Binding {
        Binding { span, role, meaning, param: None, given: None }
    }
}

impl Body<'_> {
    /// What the name at `span` may mean, the innermost first. In a signature, later parameters have no meaning yet.
    pub fn bindings(&self, span: Span) -> impl Iterator<Item = &Binding> {
        let locals = self.checker.names.locals(span, Namespace::Values);
        locals.filter_map(|local| self.scope.values.get(&local.name.span))
    }

    /// The generic or nested type that the name at `span` means.
    pub fn type_binding(&self, span: Span) -> Option<&(ast::Name, TypeBinding)> {
        self.checker.names.locals(span, Namespace::Types).find_map(|local| self.scope.types.get(&local.name.span))
    }

    pub fn is_bound(&self, declaration: Span) -> bool {
        self.scope.values.contains_key(&declaration)
    }

    /// The places within `span` that name this local, its declaration too.
    pub fn mentions(&self, local: &ast::Name, span: Span) -> impl Iterator<Item = Span> + use<'_> {
        self.checker.names.uses(local.span, span).map(|reference| reference.name.span)
    }

    pub fn bind_type(&mut self, name: &ast::Name, binding: TypeBinding) {
        self.scope.types.insert(name.span, (name.clone(), binding));
    }

    /// A local that no name leads to yet.
    pub fn new_local(&mut self, name: &ast::Name, ty: Type, role: NameKind) -> LocalId {
        let local = LocalId(self.locals.len());
        let (name, spelling, mut_position) = (name.clone(), None, None);
        self.locals.push(Local { name, ty, mutable: false, role, spelling, is_rounded_literal: false, mut_position });
        if self.factory.mode != Mode::Function {
            self.factory.frame.set(local, Value::Unknown);
        }
        local
    }

    pub fn temporary(&mut self, ty: Type, span: Span) -> LocalId {
        self.new_local(&ast::Name { text: "_".into(), span }, ty, NameKind::Variable)
    }

    /// An expression with this one's value that may be used several times, once the `statements` have run.
    pub fn hold(&mut self, expr: Expr, statements: &mut Vec<Expr>) -> Expr {
        if expr.is_plain() { expr } else { self.hold_value(expr, statements) }
    }

    /// The same, even if a variable changes in between.
    pub fn hold_value(&mut self, expr: Expr, statements: &mut Vec<Expr>) -> Expr {
        if expr.constant {
            return expr;
        }
        let expr = self.default_literals(expr);
        let (local, span) = (self.temporary(expr.ty.clone(), expr.span), expr.span);
        statements.push(Expr::bind(Pattern::Local { local, mutable: false }, expr));
        self.local(local, span)
    }

    /// Brings a local into scope.
    pub fn declare(&mut self, local: LocalId) {
        let Local { name, role, .. } = &self.locals[local.0];
        let (name, role) = (name.clone(), *role);
        self.bind(&name, Binding::new(name.span, role, Meaning::Local(local)));
    }

    pub fn declare_constant(&mut self, name: &ast::Name, role: NameKind, value: Expr) {
        self.bind(name, Binding::new(name.span, role, Meaning::Const(Arc::new(value))));
    }

    pub fn bind(&mut self, name: &ast::Name, binding: Binding) {
        self.note_binding(name.span, &binding);
        self.scope.values.insert(name.span, binding);
    }

    pub fn declare_generic(&mut self, generic: &ast::Generic, argument: &GenericArg) {
        match (argument, &generic.kind) {
            (GenericArg::Const(value), ast::GenericKind::Const(ty)) => {
                let ty = self.resolve_type(ty);
                self.declare_constant(
                    &generic.name,
                    NameKind::Constant,
                    Expr::known(value.clone(), ty, generic.name.span),
                );
            }
            (GenericArg::Type(ty), _) => {
                self.note(generic.name.span, Some(generic.name.span), NameKind::TypeParameter, None);
                self.bind_type(&generic.name, TypeBinding::Generic(ty.clone()));
            }
            _ => {}
        }
    }

    /// A use of a local, which the open closures then capture.
    pub fn local(&mut self, local: LocalId, span: Span) -> Expr {
        let ty = self.locals[local.0].ty.clone();
        if ty.is_group() && !self.locals[local.0].mutable {
            return Expr::known(Value::unit(), ty, span);
        }
        for closure in self.closures.iter_mut().filter(|closure| local.0 < closure.first_local) {
            if !closure.captures.contains(&local) {
                closure.captures.push(local);
            }
        }
        let constant = self.factory.mode != Mode::Function;
        Expr { kind: ExprKind::Local(local), ty, span, constant }
    }

    /// The scope as the item or closure at `span` sees it: a factory's locals have their present values.
    pub fn snapshot(&self, span: Span) -> Scope {
        let mut scope = Scope { tentative: self.tentative, allows_unused: self.allows_unused, ..Scope::default() };
        for name in self.checker.names.within(span).iter().map(|reference| reference.name.span) {
            // Its own locals have stale bindings here, if it has been checked before.
            for binding in self.bindings(name).filter(|binding| !span.contains(binding.span)) {
                scope.values.entry(binding.span).or_insert_with(|| self.captured(binding));
            }
            scope.types.extend(self.type_binding(name).map(|binding| (binding.0.span, binding.clone())));
        }
        scope
    }

    fn captured(&self, binding: &Binding) -> Binding {
        let mut binding = Binding { param: None, ..binding.clone() };
        if let Meaning::Local(local) = binding.meaning {
            let ty = self.locals[local.0].ty.clone();
            let value = if ty.is_group() { Some(Value::unit()) } else { self.factory.frame.get(local).cloned() };
            let constant = |value| Meaning::Const(Arc::new(Expr::known(value, ty, binding.span)));
            binding.meaning = value.map_or(Meaning::Unreachable, constant);
        }
        binding
    }
}
