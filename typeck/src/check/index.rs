//! Telling the editor's index what each name and expression turned out to be.

use kern_frontend::names::{NameKind, Role};
use kern_grammar::{Span, ast};

use super::call::Arg;
use super::names::built_in_kind;
use super::scope::{Binding, Meaning, TypeBinding};
use super::{Body, Checker};
use crate::index::{NameUse, Receiver};
use crate::tree::Expr;
use crate::types::{Field, Type};
use crate::value::Value;

impl Checker {
    /// Adds the names that no instance reached, and the signature of all that could be called as a method.
    pub(crate) fn complete_index(&mut self) {
        for file in self.user_modules() {
            for reference in self.names.within(Span { file, start: 0, end: u32::MAX }) {
                let span = reference.name.span;
                let declared = self.names.meaning(&self.modules, reference).map(|(at, kind)| (Some(at), kind));
                let built_in = built_in_kind(&reference.name.text).filter(|_| reference.role != Role::Field);
                if let Some((definition, kind)) = declared.or(built_in.map(|kind| (None, kind))) {
                    let name = NameUse { span, definition, kind, ty: None, value: None };
                    self.index.names.entry(name.key()).or_insert(name);
                }
            }
        }
        for def in self.defs.concat().iter().filter(|def| def.is_function()) {
            let signature = self.body_in(def.module).signature(def, def.span());
            self.index.signatures.extend(signature.map(|signature| (def.span(), signature)));
        }
    }
}

impl Body<'_> {
    fn wants_index(&self, span: Span) -> bool {
        self.checker.options.index && self.indexes && span.start < span.end && !self.checker.is_standard(span.file)
    }

    /// Records a name, with the expression that it stands for.
    pub(crate) fn note(&mut self, span: Span, definition: Option<Span>, kind: NameKind, expr: Option<&Expr>) {
        if !self.wants_index(span) {
            return;
        }
        let value = expr.and_then(Expr::value).filter(|value| !value.is_unknown()).cloned();
        let name = NameUse { span, definition, kind, ty: expr.map(|expr| expr.ty.clone()), value };
        let first = self.checker.index.names.entry(name.key()).or_insert_with(|| name.clone());
        // Of a generic body, only what all instances have in common is true of the text.
        first.value.take_if(|first| Some(&*first) != name.value.as_ref());
        if let (Some(first), Some(own)) = (&mut first.ty, name.ty) {
            let generics = self.scope.types.values().filter_map(|(name, binding)| match binding {
                TypeBinding::Generic(ty) => Some((name, ty)),
                TypeBinding::Item(_) => None,
            });
            let mut generics: Vec<_> = generics.collect();
            generics.sort_by_key(|(name, _)| name.span);
            *first = first.generalised(&own, &generics);
        }
    }

    pub(crate) fn note_binding(&mut self, span: Span, binding: &Binding) {
        if self.wants_index(span) {
            let expr = match &binding.meaning {
                Meaning::Local(local) => Some(Expr::known(Value::Unknown, self.locals[local.0].ty.clone(), span)),
                Meaning::Const(expr) => Some(Expr::clone(expr)),
                Meaning::Absent | Meaning::Item(_) | Meaning::Unreachable => None,
            };
            self.note(span, Some(binding.span), binding.role, expr.as_ref());
        }
    }

    pub(crate) fn note_field(&mut self, span: Span, field: &Field) {
        let definition = Some(field.name.span).filter(|&declared| declared != Span::default());
        self.note(span, definition, NameKind::Field, Some(&Expr::known(Value::Unknown, field.ty.clone(), span)));
    }

    pub(crate) fn note_argument(&mut self, arg: &Arg, param: &ast::Name) {
        match arg.name {
            Some(name) => self.note(name.span, Some(param.span), NameKind::Parameter, None),
            None if self.wants_index(arg.span) => self.checker.index.arguments.push((arg.span, param.text.clone())),
            None => {}
        }
    }

    pub(crate) fn note_type(&mut self, span: Span, ty: &Type) {
        if self.wants_index(span) && !ty.suppresses_errors() && !self.is_running_factory() {
            let known = self.checker.index.types.entry(span).or_insert_with(|| Some(ty.clone()));
            known.take_if(|known| known != ty);
        }
    }

    /// Records the type of what stands before the `.` of this field or method.
    pub(crate) fn note_receiver(&mut self, ty: &Type, member: Span) {
        if self.wants_index(member) {
            let receiver = Receiver { ty: ty.clone(), home: self.home_of(ty) };
            self.checker.index.receivers.entry(member).or_insert(receiver);
        }
    }
}
