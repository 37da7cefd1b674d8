//! From the syntax of a type to the type.

use std::sync::Arc;

use kern_frontend::names::{GroupName, NameKind, Namespace, Target, suggest};
use kern_frontend::{Code, Diagnostic, nearest};
use kern_grammar::{Span, ast};
use kern_ir::{Float8, Scalar};

use crate::check::call::generics::Explicit;
use crate::check::call::infer::Solution;
use crate::check::items::header::GenericKind;
use crate::check::names::Qualifier;
use crate::check::scope::TypeBinding;
use crate::check::{Body, Def};
use crate::limits;
use crate::tree::Expr;
use crate::types::{Bound, FunctionType, GenericArg, Len, Memory, Type, VectorSpelling};
use crate::value::Shared;

pub fn vector_spelling(ty: &ast::Type) -> VectorSpelling {
    match &ty.kind {
        ast::TypeKind::Path(path) => matches!(&*path.last().text, "vec2" | "vec3" | "vec4").then_some(0),
        ast::TypeKind::Array(item, _) => Some(vector_spelling(item)? + 1),
        ast::TypeKind::Memory(element, dims) => Some(vector_spelling(element)? + dims.len()),
        _ => None,
    }
}

impl Body<'_> {
    pub fn resolve_type(&mut self, ty: &ast::Type) -> Type {
        let resolved = match &ty.kind {
            ast::TypeKind::Path(path) => {
                let qualifier = self.qualifier(path);
                self.named_type(qualifier, path.last(), &path.generics, path.span)
            }
            ast::TypeKind::Array(item, len) => Type::array(self.value_type(item), self.length(len)),
            ast::TypeKind::Tuple(items) => Type::Tuple(items.iter().map(|item| self.value_type(item)).collect()),
            ast::TypeKind::Memory(element, dims) => self.memory_type(element, dims, ty.span).0,
            ast::TypeKind::Function(params, result) => {
                let params = params.iter().map(|param| self.resolve_type(param)).collect();
                let result = result.as_ref().map_or_else(Type::unit, |result| self.value_type(result));
                Type::Function(Arc::new(FunctionType { params, result }))
            }
            ast::TypeKind::Kernel => Type::Kernel,
            ast::TypeKind::Error => Type::ERROR,
        };
        self.within_size(resolved, ty.span)
    }

    /// A type that may be copied: any but a memory array.
    pub fn value_type(&mut self, ty: &ast::Type) -> Type {
        match self.resolve_type(ty) {
            view if view.is_view() => {
                let error = Diagnostic::new(Code::ViewEscapes, ty.span, "a memory array cannot stand here")
                    .help("a view can only be a parameter or a plain `let`; a value array is written `[f32; 4]`");
                self.fail(error).ty
            }
            resolved => resolved,
        }
    }

    pub fn within_size(&mut self, ty: Type, span: Span) -> Type {
        if matches!(&ty, Type::Array(item, _) if self.reject_tiles_in_array(item, span)) {
            return Type::ERROR;
        }
        if ty.size() <= limits::VALUE_SCALARS {
            return ty;
        }
        let message = format!("this value passes the limit of {} scalars", limits::VALUE_SCALARS);
        let help = "a value is held by one thread; keep large data in a memory array, such as `f32[n]`";
        self.fail(Diagnostic::new(Code::Limit, span, message).help(help)).ty
    }

    /// The length of a value array.
    pub fn length(&mut self, len: &ast::Expr) -> Len {
        let checked = self.expect(len, &Type::I64);
        match self.require_constant(&checked, "an array's length").as_len() {
            Len::Known(length @ ..0) => {
                self.error(
                    Code::BadType,
                    len.span,
                    format!("an array's length cannot be negative, and this is {length}"),
                );
                Len::Unknown
            }
            len => len,
        }
    }

    /// The type of a memory array, and the expression of each dimension that has one.
    pub fn memory_type(&mut self, element: &ast::Type, dims: &[ast::Dim], span: Span) -> (Type, Vec<Option<Expr>>) {
        let element_type = self.value_type(element);
        if element_type.parts().compile_time {
            self.error(
                Code::BadType,
                element.span,
                format!("`{element_type}` exists only at compile time, not in memory"),
            );
        }
        self.reject_tiles_in_array(&element_type, element.span);
        if dims.len() > limits::RANK {
            self.error(Code::BadType, span, format!("a memory array has at most {} dimensions", limits::RANK));
        }
        let exprs: Vec<_> = dims.iter().enumerate().map(|(axis, dim)| self.dimension(dim, axis)).collect();
        let mut len =
            |expr: &Option<Expr>| match expr.as_ref().and_then(|expr| Some((expr.span, self.try_constant(expr)?))) {
                Some((span, value)) if value.as_int().is_some_and(|len| len < 0) => {
                    self.error(Code::BadType, span, "a dimension cannot be negative");
                    Len::Unknown
                }
                constant => constant.map_or(Len::Dynamic, |(_, value)| value.as_len()),
            };
        let dims = exprs.iter().map(&mut len).collect();
        (Type::Memory(Arc::new(Memory { element: element_type, dims, writable: false, shared: None })), exprs)
    }

    fn dimension(&mut self, dim: &ast::Dim, axis: usize) -> Option<Expr> {
        let expr = match dim {
            ast::Dim::Any(_) => return None,
            ast::Dim::Expr(expr) => self.expr(expr, &Type::I64),
            ast::Dim::AnyRank(name) => {
                if axis > 0 {
                    self.error(
                        Code::BadType,
                        name.span,
                        "`..` stands for the leading dimensions, so it must come first",
                    );
                }
                self.path(
                    &ast::Path { segments: vec![name.clone()], generics: Vec::new(), span: name.span },
                    &Type::I64,
                )
            }
        };
        Some(self.extent(expr))
    }

    /// Whether a bare name is a type here.
    pub fn names_type(&self, name: &ast::Name) -> bool {
        self.type_binding(name.span).is_some()
            || Scalar::from_name(&name.text).is_some()
            || &*name.text == "str"
            || Float8::from_name(&name.text).is_some()
            || self.checker.names.visible(self.module, &name.text, Namespace::Types).next().is_some()
    }

    /// The struct or alias that a name means; or else the type that it is, which takes no arguments.
    pub fn type_item(&mut self, qualifier: Qualifier, name: &ast::Name) -> Result<Shared<Def>, Type> {
        let text = &*name.text;
        let bare = matches!(qualifier, Qualifier::None);
        let (def, target) = match self.type_binding(name.span).cloned() {
            Some((declared, TypeBinding::Generic(ty))) => {
                self.note(name.span, Some(declared.span), NameKind::TypeParameter, None);
                return Err(ty);
            }
            Some((_, TypeBinding::Item(def))) => (Some(def), None),
            None => {
                let entry = self.entries(&qualifier, text, Namespace::Types).into_iter().next();
                (entry.as_ref().and_then(|entry| self.checker.def(entry)).cloned(), entry.map(|entry| entry.target))
            }
        };
        if let Some(def) = def {
            self.note(name.span, Some(def.span()), NameKind::Type, None);
            return Ok(def);
        }
        let built_in = match (target, Scalar::from_name(text)) {
            (Some(Target::Group(GroupName::Block)), _) => Type::Block,
            (Some(Target::Group(GroupName::Warp)), _) => Type::Warp(Len::Unknown),
            (Some(Target::Tile), _) => Type::tile(Type::OPEN, [Len::Unknown; 2]),
            (Some(Target::Error), _) => Type::ERROR,
            (None, Some(scalar)) if bare => scalar.into(),
            (None, _) if let Some(format) = Float8::from_name(text).filter(|_| bare) => Type::Float8(format),
            (None, _) if bare && text == "str" => Type::Str,
            _ => self.unknown_type(&qualifier, name),
        };
        self.note(name.span, None, NameKind::Type, None);
        Err(built_in)
    }

    pub fn named_type(
        &mut self,
        qualifier: Qualifier,
        name: &ast::Name,
        generics: &[ast::GenericArg],
        span: Span,
    ) -> Type {
        let is_generic = self.type_binding(name.span).is_some();
        let item = self.type_item(qualifier, name);
        let explicit = self.explicit_generics(generics);
        match (item, explicit.as_slice()) {
            (Ok(def), _) => {
                let Some(mut arguments) = self.type_arguments(&def, &explicit, span) else { return Type::ERROR };
                self.checker.fill_defaults(&def, &mut arguments);
                match arguments.into_iter().collect() {
                    Some(arguments) => self.apply_type(&def, arguments, span),
                    None => self.wrong_generic_count(&def, explicit.len(), span).ty,
                }
            }
            (Err(Type::Warp(_)), [Explicit::Const(width)]) if !is_generic => {
                let width = self.coerce(width.clone(), &Type::I64);
                let warp = Type::Warp(self.require_constant(&width, "a warp's width").as_len());
                if matches!(warp, Type::Warp(Len::Known(_))) && warp.group().is_none() && !self.is_standard() {
                    return self.error(Code::GroupWidth, width.span, "a warp has 1, 2, 4, 8, 16 or 32 threads").ty;
                }
                warp
            }
            (Err(Type::Warp(_)), _) if !is_generic => {
                self.error(Code::BadType, span, "`Warp` takes its width: `Warp<32>`").ty
            }
            (Err(Type::Tile(..)), _) if !is_generic => self.tile_type(&explicit, span),
            (Err(ty @ Type::Unknown(_)), _) | (Err(ty), []) => ty,
            (Err(ty), _) => self.error(Code::BadType, span, format!("`{ty}` takes no generic arguments")).ty,
        }
    }

    pub fn wrong_generic_count(&mut self, def: &Def, given: usize, span: Span) -> Expr {
        let (name, wanted) = (def.name(), crate::check::wording::count(def.generics().len(), "generic argument"));
        self.fail(
            Diagnostic::new(Code::Arguments, span, format!("`{name}` takes {wanted}, not {given}"))
                .label(def.span(), "declared here"),
        )
    }

    /// The spelt generic arguments of an item, checked against their bounds.
    pub fn type_arguments(&mut self, def: &Shared<Def>, explicit: &[Explicit], span: Span) -> Option<Solution> {
        if explicit.is_empty() {
            return Some(Vec::new());
        }
        let signature = self.signature(def, span)?;
        self.spelt_generics(&signature, explicit, span).map_err(|error| self.report(*error)).ok()
    }

    pub fn explicit_generics(&mut self, generics: &[ast::GenericArg]) -> Vec<Explicit> {
        let explicit = |generic: &ast::GenericArg| match generic {
            ast::GenericArg::Const(expr) => Explicit::Const(self.expr(expr, &Type::OPEN)),
            ast::GenericArg::Type(ast::Type { kind: ast::TypeKind::Path(path), .. }) if self.names_constant(path) => {
                Explicit::Const(self.path(path, &Type::OPEN))
            }
            ast::GenericArg::Named(name, value) => Explicit::Named(name.clone(), self.expr(value, &Type::OPEN)),
            ast::GenericArg::Type(ty) => Explicit::Type(self.value_type(ty), ty.span),
        };
        generics.iter().map(explicit).collect()
    }

    /// Whether a path among generic arguments is a value rather than a type.
    fn names_constant(&mut self, path: &ast::Path) -> bool {
        let (name, qualifier) = (path.last(), self.qualifier(path));
        match qualifier {
            Qualifier::None if self.names_type(name) && Float8::from_name(&name.text).is_none() => false,
            Qualifier::None if self.bindings(name.span).next().is_some() => true,
            Qualifier::Type(_) => true,
            _ => {
                self.entries(&qualifier, &name.text, Namespace::Types).is_empty()
                    && !self.entries(&qualifier, &name.text, Namespace::Values).is_empty()
            }
        }
    }

    /// A struct or alias with all its arguments.
    pub fn apply_type(&mut self, def: &Shared<Def>, arguments: Vec<GenericArg>, span: Span) -> Type {
        let key = (def.clone(), arguments);
        match self.checker.types.get(&key).cloned() {
            Some(Some(ty)) => return ty,
            Some(None) => {
                let error = Diagnostic::new(Code::Cycle, span, format!("the type `{}` contains itself", def.name()));
                return self.fail(error.label(def.span(), "declared here")).ty;
            }
            None if !self.may_descend(span) => return Type::ERROR,
            None => self.checker.types.insert(key.clone(), None),
        };
        let mut body = self.checker.body_of(def, &key.1);
        let ty = match &def.item.kind {
            ast::ItemKind::Alias { ty, .. } => body.resolve_type(ty),
            ast::ItemKind::Struct { name, fields, .. } => body.struct_type(name, fields, def, &key.1),
            _ => Type::ERROR,
        };
        let ty = body.within_size(ty, def.span());
        body.publish();
        self.checker.types.insert(key, Some(ty.clone()));
        ty
    }

    pub fn generic_kind(&mut self, generic: &ast::Generic) -> GenericKind {
        let members = match &generic.kind {
            ast::GenericKind::Const(ty) => return GenericKind::Const(self.value_type(ty)),
            ast::GenericKind::Type(members) if members.is_empty() => {
                return GenericKind::Type(Bound::ANY, String::new());
            }
            ast::GenericKind::Type(members) => members,
        };
        let text = self.spelt(members[0].span.to(members[members.len() - 1].span));
        let bounds: Option<Vec<_>> = members.iter().map(|member| self.bound(member)).collect();
        bounds.map_or(GenericKind::Error, |all| {
            GenericKind::Type(all.into_iter().fold(Bound::NOTHING, Bound::union), text)
        })
    }

    fn bound(&mut self, path: &ast::Path) -> Option<Bound> {
        let (name, qualifier) = (path.last(), self.qualifier(path));
        let entries = self.entries(&qualifier, &name.text, Namespace::Types);
        if entries.first().is_some_and(|entry| entry.target == Target::Group(GroupName::Group)) {
            return Some(Bound::GROUP);
        }
        if matches!(qualifier, Qualifier::None) && !self.names_type(name) {
            let error = Diagnostic::new(Code::UnknownName, name.span, format!("no bound is named `{}`", name.text))
                .help(format!(
                    "the bounds are {}, `coop::Group`, scalar types and their unions",
                    crate::check::wording::quoted(Bound::NAMES)
                ));
            return Bound::named(&name.text).or_else(|| {
                self.report(suggest(error, name, nearest(&name.text, Bound::NAMES)));
                None
            });
        }
        match self.named_type(qualifier, name, &path.generics, path.span) {
            Type::Scalar(member) => return Some(Bound::of(|scalar| scalar == member)),
            Type::Float8(format) => return Some(Bound::float8(format)),
            Type::Unknown(_) => {}
            other => {
                _ = self.error(
                    Code::BadType,
                    path.span,
                    format!("a bound is made of scalar types, and `{other}` is none"),
                )
            }
        }
        None
    }
}
