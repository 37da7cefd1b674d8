//! The names that a body declares.

use std::sync::Arc;

use kern_grammar::{Span, ast};
use rustc_hash::FxHashMap;

use super::{Body, Def, Mode};
use crate::tree::{Expr, ExprKind, LocalId};
use crate::types::{Argument, Type, VectorSpelling};
use crate::value::{Shared, Value};
use crate::{NameKind, NameUse};

#[derive(Clone, Default)]
pub struct Scope {
    /// The bindings of each name, the innermost last.
    values: FxHashMap<Arc<str>, Vec<Binding>>,
    order: Vec<Arc<str>>,
    types: Vec<(ast::Name, TypeBinding)>,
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

/// How far a scope had grown.
#[derive(Clone, Copy)]
pub struct Mark(usize, usize);

impl Binding {
    pub fn new(span: Span, role: NameKind, meaning: Meaning) -> Binding {
        Binding { span, role, meaning, param: None, given: None }
    }
}

impl Scope {
    /// The bindings of a name, the innermost first.
    pub fn bindings(&self, name: &str) -> impl Iterator<Item = &Binding> {
        self.values.get(name).into_iter().flatten().rev()
    }

    pub fn value(&self, name: &str) -> Option<&Binding> {
        self.bindings(name).next()
    }

    pub fn type_named(&self, name: &str) -> Option<&(ast::Name, TypeBinding)> {
        self.types.iter().rev().find(|(known, _)| &*known.text == name)
    }

    pub fn value_names(&self) -> impl Iterator<Item = &str> {
        self.order.iter().map(|name| &**name)
    }

    pub fn type_names(&self) -> impl Iterator<Item = &str> {
        self.types.iter().map(|(name, _)| &*name.text)
    }

    pub fn bind(&mut self, name: &ast::Name, binding: Binding) {
        self.values.entry(name.text.clone()).or_default().push(binding);
        self.order.push(name.text.clone());
    }

    pub fn bind_type(&mut self, name: &ast::Name, binding: TypeBinding) {
        self.types.push((name.clone(), binding));
    }

    /// One spelling for a type that is `first` in earlier instances and `own` in this one.
    fn generalised(&self, first: &str, own: &str) -> String {
        let generics = || {
            self.types.iter().filter_map(|(name, binding)| match binding {
                TypeBinding::Generic(ty) => Some((&*name.text, ty)),
                TypeBinding::Item(_) => None,
            })
        };
        let common = |first: &str, own: &str| {
            let is_settled = first == own || generics().any(|(name, _)| name == first);
            let generic = || generics().find(|(_, ty)| ty.to_string() == own).map(|(name, _)| name.to_owned());
            is_settled.then(|| first.to_owned()).or_else(generic)
        };
        let parts = |text| str::split_inclusive(text, |c: char| !c.is_alphanumeric() && c != '_');
        let part = |(first, own): (&str, &str)| {
            let word = |part| super::lints::words(part).next().unwrap_or("");
            common(word(first), word(own)).unwrap_or("_".into()) + &first[word(first).len()..]
        };
        let is_alike = parts(first).count() == parts(own).count();
        let by_parts = || if is_alike { parts(first).zip(parts(own)).map(part).collect() } else { "_".to_owned() };
        common(first, own).unwrap_or_else(by_parts)
    }

    pub fn mark(&self) -> Mark {
        Mark(self.order.len(), self.types.len())
    }

    /// Forgets all that was bound since `mark`.
    pub fn reset(&mut self, mark: Mark) {
        for name in self.order.drain(mark.0..) {
            self.values.get_mut(&name).map(Vec::pop);
        }
        self.types.truncate(mark.1);
    }
}

impl Body<'_> {
    /// A local that no name leads to yet.
    pub(super) fn new_local(&mut self, name: &ast::Name, ty: Type, role: NameKind) -> LocalId {
        let local = LocalId(self.locals.len());
        let (name, spelling, mut_position) = (name.clone(), None, None);
        self.locals.push(Local { name, ty, mutable: false, role, spelling, is_rounded_literal: false, mut_position });
        if self.mode != Mode::Function {
            self.frame.set(local, Value::Unknown);
        }
        local
    }

    pub(super) fn temporary(&mut self, ty: Type, span: Span) -> LocalId {
        self.new_local(&ast::Name { text: "_".into(), span }, ty, NameKind::Variable)
    }

    /// Brings a local into scope.
    pub(super) fn declare(&mut self, local: LocalId) {
        let Local { name, role, .. } = &self.locals[local.0];
        let (name, role) = (name.clone(), *role);
        self.bind(&name, Binding::new(name.span, role, Meaning::Local(local)));
    }

    pub(super) fn declare_constant(&mut self, name: &ast::Name, role: NameKind, value: Expr) {
        self.bind(name, Binding::new(name.span, role, Meaning::Const(Arc::new(value))));
    }

    pub(super) fn bind(&mut self, name: &ast::Name, binding: Binding) {
        self.note_binding(name.span, &binding);
        self.scope.bind(name, binding);
    }

    pub(super) fn declare_generic(&mut self, generic: &ast::Generic, argument: &Argument) {
        match (argument, &generic.kind) {
            (Argument::Const(value), ast::GenericKind::Const(ty)) => {
                let ty = self.resolve_type(ty);
                self.declare_constant(
                    &generic.name,
                    NameKind::Constant,
                    Expr::known(value.clone(), ty, generic.name.span),
                );
            }
            (Argument::Type(ty), _) => {
                self.note(generic.name.span, Some(generic.name.span), NameKind::TypeParameter, None);
                self.scope.bind_type(&generic.name, TypeBinding::Generic(ty.clone()));
            }
            _ => {}
        }
    }

    /// A use of a local, which the open closures then capture.
    pub(super) fn local(&mut self, local: LocalId, span: Span) -> Expr {
        let ty = self.locals[local.0].ty.clone();
        if ty.is_group() && !self.locals[local.0].mutable {
            return Expr::known(Value::unit(), ty, span);
        }
        for closure in self.closures.iter_mut().filter(|closure| local.0 < closure.first_local) {
            if !closure.captures.contains(&local) {
                closure.captures.push(local);
            }
        }
        let constant = self.mode != Mode::Function;
        Expr { kind: ExprKind::Local(local), ty, span, constant }
    }

    /// The scope as an item that is declared here sees it: a factory's locals have their present values.
    pub(super) fn snapshot(&self) -> Scope {
        let mut scope = Scope { tentative: self.tentative, allows_unused: self.allows_unused, ..self.scope.clone() };
        for binding in scope.values.values_mut().flatten() {
            binding.param = None;
            if let Meaning::Local(local) = binding.meaning {
                let ty = self.locals[local.0].ty.clone();
                let value = if ty.is_group() { Some(Value::unit()) } else { self.frame.get(local).cloned() };
                let constant = |value| Meaning::Const(Arc::new(Expr::known(value, ty, binding.span)));
                binding.meaning = value.map_or(Meaning::Unreachable, constant);
            }
        }
        scope
    }

    pub(super) fn wants_index(&self, span: Span) -> bool {
        self.checker.options.index && self.indexes && span.start < span.end && !self.checker.is_standard(span.file)
    }

    /// Records a name for the editor, with the expression that it stands for.
    pub(super) fn note(&mut self, span: Span, definition: Option<Span>, kind: NameKind, expr: Option<&Expr>) {
        if !self.wants_index(span) {
            return;
        }
        let value = expr.and_then(Expr::value).filter(|value| !value.is_unknown()).map(Value::to_string);
        let ty = expr.map(|expr| expr.ty.to_string());
        let Some(first) =
            self.checker.note_name(NameUse { span, definition, kind, ty: ty.clone(), value: value.clone() })
        else {
            return;
        };
        // This is another instance of a generic body, and only what both have in common is true of the text.
        first.value = first.value.take().filter(|first| Some(first) == value.as_ref());
        if let (Some(first), Some(ty)) = (&mut first.ty, ty)
            && *first != ty
        {
            *first = self.scope.generalised(first, &ty);
        }
    }

    pub(super) fn note_binding(&mut self, span: Span, binding: &Binding) {
        if self.wants_index(span) {
            let expr = match &binding.meaning {
                Meaning::Local(local) => Some(Expr::known(Value::Unknown, self.locals[local.0].ty.clone(), span)),
                Meaning::Const(expr) => Some(Expr::clone(expr)),
                _ => None,
            };
            self.note(span, Some(binding.span), binding.role, expr.as_ref());
        }
    }
}
