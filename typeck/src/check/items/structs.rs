//! Structs: their types, and their literals.

use std::sync::Arc;

use kern_frontend::names::{NameKind, duplicate};
use kern_frontend::{Code, Diagnostic};
use kern_grammar::{Span, ast};

use super::instance::Slot;
use super::params::Owner;
use crate::check::call::infer::{Inference, Literals, Variance};
use crate::check::expr::fold_items;
use crate::check::expr::type_expr::vector_spelling;
use crate::check::wording::quoted;
use crate::check::{Body, Def};
use crate::tree::{Expr, ExprKind, LocalId};
use crate::types::{Constructor, Field, GenericArg, Struct, Type};
use crate::value::Shared;

impl Body<'_> {
    pub fn struct_type(
        &mut self,
        name: &ast::Name,
        declared: &[ast::Field],
        def: &Shared<Def>,
        arguments: &[GenericArg],
    ) -> Type {
        for field in declared.iter().filter(|field| field.dims().is_none()) {
            if let ast::Mode::Mut(word) = field.mode {
                let error =
                    Diagnostic::new(Code::Misplaced, word, "of a struct's fields, only a memory array is `mut`");
                self.report(error.help("the others can be changed wherever the struct can"));
            }
        }
        let record = |fields| Struct::new(name.clone(), Some(def.clone()), arguments.to_vec(), fields);
        if declared.iter().all(|field| field.dims().is_none()) {
            return Type::Struct(Arc::new(record(self.struct_fields(declared))));
        }
        let owner = Owner { name: name.span, params: declared, kind: NameKind::Type };
        let mut header = self.declare_params(owner, &vec![Slot::Given(None); declared.len()]);
        header.dims = self.in_order_of_mention(&header.dims, declared);
        let locals: Vec<_> = (0..declared.len()).map(LocalId).chain(header.dims.iter().copied()).collect();
        let field = |local: &LocalId| {
            let local = &self.locals[local.0];
            Field { name: local.name.clone(), ty: local.ty.clone(), spelling: local.spelling }
        };
        let fields: Vec<_> = locals.iter().map(field).collect();
        let values: Vec<_> = locals.iter().map(|local| self.local(*local, name.span)).collect();
        header.prologue.push(Expr::items(
            values,
            Type::Tuple(fields.iter().map(|it| it.ty.clone()).collect()),
            name.span,
        ));
        let typed_fn = Arc::new(self.typed_fn(header.params, Expr::block(header.prologue, name.span), 0));
        let constructor = Constructor { typed_fn, dims: header.dims, shapes: header.shapes };
        Type::Struct(Arc::new(record(fields).with_constructor(constructor)))
    }

    fn struct_fields(&mut self, declared: &[ast::Field]) -> Vec<Field> {
        let mut fields: Vec<Field> = Vec::new();
        for ast::Field { name, ty, .. } in declared {
            let field = Field { name: name.clone(), ty: self.resolve_type(ty), spelling: vector_spelling(ty) };
            self.note_field(name.span, &field);
            match fields.iter().find(|first| first.name.text == name.text) {
                Some(first) => self.report(duplicate(name, first.name.span)),
                None => fields.push(field),
            }
        }
        fields
    }

    pub fn struct_literal(
        &mut self,
        path: &ast::Path,
        fields: &[(ast::Name, ast::Expr)],
        base: Option<&ast::Expr>,
        hint: &Type,
        span: Span,
    ) -> Expr {
        let (pattern, mut inference) = self.struct_pattern(path);
        let Some((record, def)) = pattern.declared_struct().and_then(|it| Some((it, it.def.as_ref()?))) else {
            fields.iter().map(|(_, value)| value).chain(base).for_each(|value| _ = self.expr(value, &Type::OPEN));
            return if pattern.suppresses_errors() {
                Expr::error(span)
            } else {
                self.error(Code::BadType, path.span, format!("`{pattern}` is not a struct"))
            };
        };
        inference.expect(&pattern, hint);
        let errors = self.findings.errors;
        let mut items = self.given_fields(&pattern, fields, &mut inference, span);
        let base = base.map(|base| {
            let hint = self.substitute(&pattern, &inference.solve(Literals::LeaveOpen), span);
            let base = self.expr(base, &hint);
            inference.learn(&pattern, &base.ty, Variance::Exact);
            base
        });
        let declared = record.declared_fields();
        let mut is_given = vec![false; declared.len()];
        items.iter().for_each(|(at, _)| is_given[*at] = true);
        let missing: Vec<_> = (0..declared.len()).filter(|at| !is_given[*at]).collect();
        if !missing.is_empty() && base.is_none() && self.findings.errors == errors {
            let names = quoted(missing.iter().map(|at| &declared[*at].name.text));
            let error = Diagnostic::new(Code::UnknownField, path.span, format!("this `{}` lacks {names}", def.name()));
            self.report(error.label(record.name.span, "declared here"));
        }
        let mut solution = inference.solve(Literals::Default);
        self.checker.fill_defaults(def, &mut solution);
        let values = items.iter().map(|(_, item)| item).chain(&base);
        let quiet = self.findings.errors > errors || values.clone().any(|value| value.ty.parts().unknown);
        if let Some(error) = inference.problem(&solution, path.span).filter(|_| !quiet) {
            return self.fail(error);
        }
        let ty = self.substitute(&pattern, &solution, span);
        let Some(record) = ty.declared_struct().filter(|it| it.declared_fields().len() == declared.len()) else {
            return Expr::error(span);
        };
        items = items.into_iter().map(|(at, item)| (at, self.field_value(item, &record.fields[at].ty))).collect();
        let mut exprs = Vec::new();
        if let Some(base) = base {
            // The base is read last, so the fields before it must be held if either can affect the other.
            if base.has_effects() || items.iter().any(|(_, item)| item.has_effects()) || !base.is_plain() {
                items = items.into_iter().map(|(at, item)| (at, self.hold_value(item, &mut exprs))).collect();
            }
            let base = self.coerce(base, &ty);
            let base = self.hold(base, &mut exprs);
            let field = |at: &usize| {
                let kind = ExprKind::Field(Box::new(base.clone()), *at);
                (*at, Expr::new(kind, record.fields[*at].ty.clone(), base.span))
            };
            items.extend(missing.iter().map(field));
        }
        let value = match &record.constructor {
            _ if items.len() != declared.len() => Expr { ty, ..Expr::error(span) },
            Some(Constructor { typed_fn, .. }) => {
                Expr::new(ExprKind::Call { typed_fn: typed_fn.clone(), arguments: items, itemwise: false }, ty, span)
            }
            None => fold_items(items, ty, span),
        };
        value.after(exprs)
    }

    /// Each field that a literal spells out, with its position.
    fn given_fields(
        &mut self,
        pattern: &Type,
        fields: &[(ast::Name, ast::Expr)],
        inference: &mut Inference,
        span: Span,
    ) -> Vec<(usize, Expr)> {
        let declared = pattern.declared_struct().map_or(&[][..], Struct::declared_fields);
        let (mut items, mut is_given) = (Vec::new(), vec![false; declared.len()]);
        for (name, value) in fields {
            let at = declared.iter().position(|field| field.name.text == name.text);
            let solved = inference.solve(Literals::LeaveOpen);
            let hint = at.map_or(Type::OPEN, |at| self.substitute(&declared[at].ty, &solved, span));
            let mut value = self.expr(value, &hint);
            if !hint.is_view() {
                value = self.no_view(value, "put in a field that is no memory array");
            }
            match at {
                Some(at) if std::mem::replace(&mut is_given[at], true) => {
                    self.error(Code::Duplicate, name.span, format!("the field `{}` is given twice", name.text));
                }
                Some(at) => {
                    self.note_field(name.span, &declared[at]);
                    inference.learn(&declared[at].ty, &value.ty, Variance::MayWiden);
                    items.push((at, value));
                }
                None if pattern.field_names().iter().any(|field| *field == *name.text) => {
                    let message = format!("`{}` is a dimension, which the arrays give", name.text);
                    self.error(Code::UnknownField, name.span, message);
                }
                None => _ = self.unknown_field(pattern, name),
            }
        }
        items
    }

    fn field_value(&mut self, value: Expr, ty: &Type) -> Expr {
        let needs_writable = value.ty.memory().is_some() && ty.memory().is_some_and(|memory| memory.writable);
        if needs_writable && !self.require_writable(&value, "put in a `mut` field") {
            return Expr { ty: ty.clone(), ..Expr::error(value.span) };
        }
        self.coerce(value, ty)
    }

    /// The type that a struct literal names, with the generics that it leaves out still to be inferred.
    fn struct_pattern(&mut self, path: &ast::Path) -> (Type, Inference) {
        let qualifier = self.qualifier(path);
        let def = match self.type_item(qualifier, path.last()) {
            Ok(def) => def,
            Err(ty) => return (ty, Inference::default()),
        };
        let explicit = self.explicit_generics(&path.generics);
        match self.type_arguments(&def, &explicit, path.span).zip(self.signature(&def, path.span)) {
            Some((spelt, signature)) => {
                (self.apply_type(&def, signature.placeholders(), path.span), Inference::new(&signature, spelt))
            }
            None => (Type::ERROR, Inference::default()),
        }
    }
}
