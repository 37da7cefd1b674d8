//! The generics and parameters of a function or kernel.

use std::sync::Arc;

use kern_frontend::names::{NameKind, Namespace, duplicate};
use kern_frontend::{Code, Diagnostic};
use kern_grammar::{Span, ast};

use super::instance::Slot;
use crate::check::expr::type_expr::vector_spelling;
use crate::check::scope::{Binding, Meaning};
use crate::check::{Body, Def, Finding, Mode};
use crate::tree::{Builtin, Expr, ExprKind, LocalId, Parameter, Pattern};
use crate::types::{Bound, GenericArg, Len, Memory, Type};
use crate::value::{Shared, Value};

/// An item's header as calls are matched against it: its generics stand in it as [`Type::Param`] and its kin.
pub struct Signature {
    pub def: Shared<Def>,
    pub generics: Vec<GenericKind>,
    pub params: Vec<ParamPattern>,
    pub result: Type,
}

#[derive(Clone)]
pub enum GenericKind {
    /// With the bound as it was written.
    Type(Bound, String),
    Const(Type),
    Error,
}

pub struct ParamPattern {
    pub name: ast::Name,
    pub ty: Type,
    pub is_const: bool,
    pub optional: bool,
    pub has_default: bool,
    /// A `mut` value parameter.
    pub written_back: bool,
    pub is_out: bool,
    pub any_rank: bool,
}

/// The parameters of one instance, once they are in scope. Each one's local has its position as its id.
pub struct Header {
    pub params: Vec<Parameter>,
    /// The dimensions that the parameters declare.
    pub dims: Vec<LocalId>,
    /// The dimensions of each memory array.
    pub shapes: Vec<Vec<Expr>>,
    /// Gives the declared dimensions their values.
    pub prologue: Vec<Expr>,
}

impl ParamPattern {
    pub fn may_be_left_out(&self) -> bool {
        self.optional || self.has_default || self.is_out
    }
}

impl Signature {
    pub fn bound_of(&self, generic: usize) -> Bound {
        if let GenericKind::Type(bound, _) = self.generics[generic] { bound } else { Bound::ANY }
    }

    /// The generics, each standing for itself.
    pub fn placeholders(&self) -> Vec<GenericArg> {
        let placeholder = |(at, generic): (usize, &GenericKind)| match generic {
            GenericKind::Const(_) => GenericArg::Const(Value::Param(at)),
            _ => GenericArg::Type(Type::Param(at)),
        };
        self.generics.iter().enumerate().map(placeholder).collect()
    }

    /// One slot for each parameter, for when the item is checked where it is defined.
    pub fn unknown_slots(&self) -> Vec<Slot> {
        self.params
            .iter()
            .map(|param| if param.is_const || param.optional { Slot::Unknown } else { Slot::Given(None) })
            .collect()
    }
}

fn memory_syntax(param: &ast::Param) -> Option<(&ast::Type, &[ast::Dim])> {
    if let ast::TypeKind::Memory(element, dims) = &param.ty.kind { Some((element, dims)) } else { None }
}

pub fn is_any_rank(param: &ast::Param) -> bool {
    matches!(memory_syntax(param), Some((_, [ast::Dim::AnyRank(_)])))
}

impl Body<'_> {
    pub fn signature(&mut self, def: &Shared<Def>, span: Span) -> Option<Arc<Signature>> {
        match self.checker.signatures.get(def).cloned() {
            Some(Some(signature)) => return Some(signature),
            Some(None) => {
                self.error(Code::Cycle, span, format!("`{}` is needed for its own signature", def.name()));
                return None;
            }
            None if !self.may_descend(span) => return None,
            None => self.checker.signatures.insert(def.clone(), None),
        };
        let mut body = self.checker.body_of(def, &[]);
        let mut signature =
            Signature { def: def.clone(), generics: Vec::new(), params: Vec::new(), result: Type::unit() };
        for (at, generic) in def.generics().iter().enumerate() {
            if let Some(first) = def.generics()[..at].iter().find(|first| first.name.text == generic.name.text) {
                body.report(duplicate(&generic.name, first.name.span));
            }
            signature.generics.push(body.generic_kind(generic));
            body.declare_generic(generic, &signature.placeholders()[at]);
        }
        // What is wrong with the rest is reported from its instances, which know their types.
        let findings = body.take_findings();
        (body.tentative, body.indexes) = (true, false);
        if let Some(function) = def.function() {
            let header = body.declare_params(function, &vec![Slot::Unknown; function.params.len()]);
            for (param, declared) in function.params.iter().zip(&header.params) {
                let ty = body.locals[declared.local.0].ty.clone();
                signature.params.push(ParamPattern {
                    name: param.name.clone(),
                    is_const: param.is_const || def.is_factory() || ty == Type::Str && !declared.written_back,
                    ty,
                    optional: param.optional,
                    has_default: param.default.is_some(),
                    written_back: declared.written_back,
                    is_out: function.launch.is_some() && matches!(param.mode, ast::Mode::Out(_)),
                    any_rank: is_any_rank(param),
                });
            }
            signature.result = body.result_type(function);
        }
        drop(body);
        self.checker.publish(findings);
        let signature = Arc::new(signature);
        self.checker.signatures.insert(def.clone(), Some(signature.clone()));
        Some(signature)
    }

    pub fn result_type(&mut self, function: &ast::Function) -> Type {
        function.result.as_ref().map_or_else(Type::unit, |result| self.value_type(result))
    }

    /// Brings the parameters into scope: first the values, then the dimensions, and then the arrays, which may use both.
    pub fn declare_params(&mut self, function: &ast::Function, slots: &[Slot]) -> Header {
        let params = &function.params;
        let mut header = Header {
            params: Vec::new(),
            dims: Vec::new(),
            shapes: vec![Vec::new(); params.len()],
            prologue: Vec::new(),
        };
        for (at, param) in params.iter().enumerate() {
            if let Some(first) = params[..at].iter().find(|first| first.name.text == param.name.text) {
                self.report(duplicate(&param.name, first.name.span));
            }
            let local = self.new_local(&param.name, Type::OPEN, NameKind::Parameter);
            header.params.push(Parameter { local, written_back: false });
        }
        for (at, param) in params.iter().enumerate().filter(|(_, param)| memory_syntax(param).is_none()) {
            let ty = self.resolve_type(&param.ty);
            if let Some(memory) = ty.memory() {
                let dim =
                    |len: &Len| Expr::known(len.known().map_or(Value::Unknown, Value::from), Type::I64, param.ty.span);
                header.shapes[at] = memory.dims.iter().map(dim).collect();
            }
            header.params[at].written_back = matches!(param.mode, ast::Mode::Mut(_)) && ty.memory().is_none();
            self.declare_param(function, at, ty, &slots[at]);
        }
        let declared = self.declare_dims(function, slots, &mut header);
        for (at, param) in params.iter().enumerate() {
            let Some((element, dims)) = memory_syntax(param) else { continue };
            let (ty, exprs) = self.memory_type(element, dims, param.ty.span);
            for (axis, expr) in exprs.into_iter().enumerate() {
                let own = declared.iter().find(|(place, _)| *place == (at, axis));
                header.shapes[at].push(match (expr, own) {
                    (_, Some((_, local))) => self.local(*local, param.ty.span),
                    (Some(expr), None) => {
                        if function.launch.is_none() && slots[at] != Slot::Absent {
                            let array = Expr::new(ExprKind::Local(LocalId(at)), ty.clone(), param.name.span);
                            header.prologue.push(Expr::builtin(
                                Builtin::ExpectDim(axis),
                                vec![array, expr.clone()],
                                Type::unit(),
                                expr.span,
                            ));
                        }
                        expr
                    }
                    (None, None) if slots[at] == Slot::Absent => Expr::error(param.ty.span),
                    (None, None) => self.error(
                        Code::BadSignature,
                        param.ty.span,
                        "an `out` array needs a length for each dimension, not `_`",
                    ),
                });
            }
            self.declare_param(function, at, ty, &slots[at]);
            self.mark_if_sole_length(function, param);
        }
        header
    }

    /// Declares each new name that stands alone as a dimension. It gives the parameter and axis of each.
    fn declare_dims(
        &mut self,
        function: &ast::Function,
        slots: &[Slot],
        header: &mut Header,
    ) -> Vec<((usize, usize), LocalId)> {
        let mut declared = Vec::new();
        let arrays = function.params.iter().enumerate().filter(|(_, param)| !matches!(param.mode, ast::Mode::Out(_)));
        // An absent array comes last, so that it declares only what no other does.
        let (present, absent): (Vec<_>, Vec<_>) = arrays.partition(|(at, _)| slots[*at] != Slot::Absent);
        for (at, param) in present.into_iter().chain(absent) {
            for (axis, dim) in memory_syntax(param).map_or(&[][..], |(_, dims)| dims).iter().enumerate() {
                let name = match dim {
                    ast::Dim::Any(span) => ast::Name { text: "_".into(), span: *span },
                    _ => match self.dimension_named(dim, function) {
                        Some(name) if !self.is_bound(name.span) => name,
                        _ => continue,
                    },
                };
                if let Some(array) = function.params.iter().find(|array| array.name.text == name.text) {
                    self.report(duplicate(&name, array.name.span));
                }
                let local = self.new_local(&name, Type::I64, NameKind::Dimension);
                declared.push(((at, axis), local));
                header.dims.push(local);
                if !matches!(dim, ast::Dim::Any(_)) {
                    self.declare(local);
                }
                let array = Expr::new(ExprKind::Local(LocalId(at)), Type::OPEN, name.span);
                let len = Expr::builtin(Builtin::Dim(axis), vec![array], Type::I64, name.span);
                let len = if slots[at] == Slot::Absent { Expr::int(0, name.span) } else { len };
                header.prologue.push(Expr::bind(Pattern::Local { local, mutable: false }, len));
            }
        }
        declared
    }

    /// The declaration of the function's own dimension that `dim` is, if it is no more than that.
    pub fn dimension_named(&self, dim: &ast::Dim, function: &ast::Function) -> Option<ast::Name> {
        let mut locals = self.checker.names.locals(dim.lone_name()?.span, Namespace::Values);
        let own = locals.find(|local| local.kind == NameKind::Dimension && local.name.span > function.name.span)?;
        Some(own.name.clone())
    }

    fn declare_param(&mut self, function: &ast::Function, at: usize, mut ty: Type, slot: &Slot) {
        let (param, local) = (&function.params[at], LocalId(at));
        let (name, is_mut) = (&param.name, param.mode != ast::Mode::Plain);
        if let (ast::Mode::Out(word), None) = (param.mode, &function.launch) {
            let error = Diagnostic::new(Code::Misplaced, word, "only a kernel has `out` parameters");
            self.report(error.fix("write `mut`", word, "mut"));
        }
        if let Some(memory) = ty.memory() {
            let shared = function.launch.as_ref().map(|_| false);
            ty = Type::Memory(Arc::new(Memory { writable: is_mut, shared, ..memory.clone() }));
        }
        if let Slot::Given(Some(given)) | Slot::Const(_, given) = slot {
            ty = self.as_given(at, ty, given);
        }
        let is_const = param.is_const || self.factory.mode != Mode::Function || ty == Type::Str && !is_mut;
        let constant = match (slot, &param.default) {
            (Slot::Const(value, _), _) => Some(value.clone()),
            (Slot::Default, Some(default)) if is_const => {
                let default = self.expect(default, &ty);
                Some(self.require_constant(&default, "the default of a `const` parameter"))
            }
            _ => (is_const && function.launch.is_none()).then_some(Value::Unknown),
        };
        self.locals[at].ty = ty.clone();
        self.locals[at].mutable = is_mut && ty.memory().is_none();
        self.locals[at].mut_position = ty.memory().map(|_| param.ty.span.before());
        self.locals[at].spelling = vector_spelling(&param.ty);
        let meaning = match constant {
            _ if *slot == Slot::Absent => Meaning::Absent,
            Some(value) if is_mut && self.factory.mode != Mode::Function => {
                self.factory.frame.set(local, value);
                Meaning::Local(local)
            }
            Some(value) => Meaning::Const(Arc::new(Expr::known(value, ty, name.span))),
            None => Meaning::Local(local),
        };
        self.track_param(param);
        let given = param.optional.then_some(*slot != Slot::Unknown);
        self.bind(name, Binding { param: Some(at), given, ..Binding::new(name.span, NameKind::Parameter, meaning) });
    }

    /// The type of a parameter that is declared as `declared` and is passed a `given`.
    fn as_given(&mut self, at: usize, declared: Type, given: &Type) -> Type {
        if !given.fits(&declared) {
            let error = Diagnostic::new(
                Code::Mismatch,
                self.locals[at].name.span,
                format!("expected `{declared}`, found `{given}`"),
            );
            self.report(Finding { param: Some(at), ..error.into() });
            return declared;
        }
        let (Some(own), Some(given)) = (declared.memory(), given.memory()) else { return declared };
        let dims = own.dims.iter().zip(&given.dims).map(|(own, given)| if own.is_open() { *given } else { *own });
        Type::Memory(Arc::new(Memory { dims: dims.collect(), shared: given.shared, ..own.clone() }))
    }
}
