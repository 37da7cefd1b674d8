//! Bringing parameters, and the dimensions that they declare, into scope.

use std::sync::Arc;

use kern_frontend::names::{NameKind, Namespace, duplicate};
use kern_frontend::{Code, Diagnostic};
use kern_grammar::{Span, ast};
use kern_ir::BinaryOp;

use super::instance::Slot;
use crate::check::expr::type_expr::vector_spelling;
use crate::check::scope::{Binding, Meaning};
use crate::check::{Body, Finding, Mode};
use crate::tree::{Builtin, Expr, ExprKind, LocalId, Operation, Parameter, Pattern};
use crate::types::{Len, Memory, Type};
use crate::value::Value;

/// Whose parameters are declared.
#[derive(Clone, Copy)]
pub struct Owner<'a> {
    pub name: Span,
    pub params: &'a [ast::Param],
    pub kind: NameKind,
}

impl<'a> From<&'a ast::Function> for Owner<'a> {
    fn from(function: &'a ast::Function) -> Owner<'a> {
        let kind = if function.launch.is_some() { NameKind::Kernel } else { NameKind::Function };
        Owner { name: function.name.span, params: &function.params, kind }
    }
}

/// The parameters of one instance, once they are in scope. Each one's local has its position as its id.
pub struct Header {
    pub params: Vec<Parameter>,
    /// The dimensions that the parameters declare.
    pub dims: Vec<LocalId>,
    /// Those among them that stand alone in no array, as `d` in `T[2 * d]`.
    pub solved: Vec<LocalId>,
    /// How many of them the arrays that are given declare. Those come first.
    pub given_dims: usize,
    /// The dimensions of each memory array.
    pub shapes: Vec<Vec<Expr>>,
    /// Gives the declared dimensions their values.
    pub prologue: Vec<Expr>,
}

fn memory_syntax(param: &ast::Param) -> Option<(&ast::Type, &[ast::Dim])> {
    if let ast::TypeKind::Memory(element, dims) = &param.ty.kind { Some((element, dims)) } else { None }
}

impl Body<'_> {
    /// Brings the parameters into scope: first the values, then the dimensions, and then the arrays, which may use both.
    pub fn declare_params(&mut self, owner: Owner, slots: &[Slot]) -> Header {
        let params = owner.params;
        let mut header = Header {
            params: Vec::new(),
            dims: Vec::new(),
            solved: Vec::new(),
            given_dims: 0,
            shapes: vec![Vec::new(); params.len()],
            prologue: Vec::new(),
        };
        for (at, param) in params.iter().enumerate() {
            if let Some(first) = params[..at].iter().find(|first| first.name.text == param.name.text) {
                self.report(duplicate(&param.name, first.name.span));
            }
            self.check_attributes(
                &param.attributes,
                if owner.kind == NameKind::Kernel && param.dims().is_some() { &["strided"] } else { &[] },
            );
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
            if header.params[at].written_back && ty.is_view() {
                let error = Diagnostic::new(Code::ViewEscapes, param.span, "a struct with arrays cannot be `mut`");
                self.report(error.help("declare its field writable instead, as in `values: mut f32[count]`"));
            }
            self.declare_param(owner, at, ty, &slots[at]);
        }
        let declared = self.declare_dims(owner, slots, &mut header);
        for (at, param) in params.iter().enumerate() {
            let Some((element, dims)) = memory_syntax(param) else { continue };
            let (ty, exprs) = self.memory_type(element, dims, param.ty.span);
            for (axis, expr) in exprs.into_iter().enumerate() {
                let own = declared.iter().find(|(place, _)| *place == (at, axis));
                header.shapes[at].push(match (expr, own) {
                    (_, Some((_, local))) => self.local(*local, param.ty.span),
                    (Some(expr), None) => {
                        if owner.kind != NameKind::Kernel && slots[at] != Slot::Absent {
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
            self.declare_param(owner, at, ty, &slots[at]);
        }
        header
    }

    /// Declares the new names among the dimensions. It gives the parameter and axis of each that stands alone.
    fn declare_dims<'a>(
        &mut self,
        owner: Owner<'a>,
        slots: &[Slot],
        header: &mut Header,
    ) -> Vec<((usize, usize), LocalId)> {
        let mut declared = Vec::new();
        let arrays = owner.params.iter().enumerate().filter(|(_, param)| !matches!(param.mode, ast::Mode::Out(_)));
        // An absent array comes last, so that it declares only what no other does.
        let (present, absent): (Vec<_>, Vec<_>) = arrays.partition(|(at, _)| slots[*at] != Slot::Absent);
        let axes = |(at, param): (usize, &'a ast::Param)| {
            param.dims().into_iter().flatten().enumerate().map(move |(axis, dim)| (at, axis, dim))
        };
        for arrays in [present, absent] {
            header.given_dims = header.dims.len();
            let axes: Vec<_> = arrays.into_iter().flat_map(axes).collect();
            let len = |at: usize, axis: usize, span: Span| {
                let array = Expr::new(ExprKind::Local(LocalId(at)), Type::OPEN, span);
                let len = Expr::builtin(Builtin::Dim(axis), vec![array], Type::I64, span);
                if slots[at] == Slot::Absent { Expr::int(0, span) } else { len }
            };
            for &(at, axis, dim) in &axes {
                let name = match dim {
                    ast::Dim::Any(span) => Some(ast::Name { text: "_".into(), span: *span }),
                    _ => dim.lone_name().and_then(|name| self.open_dimension(name, owner)),
                };
                let Some(name) = name else { continue };
                let local = self.declare_dim(&name, owner, header);
                declared.push(((at, axis), local));
                header.prologue.push(Expr::bind(Pattern::Local { local, mutable: false }, len(at, axis, name.span)));
            }
            for (at, axis, (op, name, other)) in
                axes.iter().flat_map(|&(at, axis, dim)| dim.scaled_names().map(move |reading| (at, axis, reading)))
            {
                let Some(name) = self.open_dimension(name, owner) else { continue };
                let value = self.solve_dim(len(at, axis, name.span), op, other);
                let local = self.declare_dim(&name, owner, header);
                header.solved.push(local);
                if owner.kind != NameKind::Kernel {
                    header.prologue.push(Expr::bind(Pattern::Local { local, mutable: false }, value));
                }
            }
        }
        declared
    }

    /// The dimensions as a host counts them. One may be named before the array that declares it.
    pub fn in_order_of_mention(&self, dims: &[LocalId], params: &[ast::Param]) -> Vec<LocalId> {
        let first_mention = |name: &ast::Name| {
            params.iter().flat_map(|param| self.mentions(name, param.ty.span)).next().unwrap_or(name.span)
        };
        let mut dims = dims.to_vec();
        dims.sort_by_cached_key(|dim| first_mention(&self.locals[dim.0].name));
        dims
    }

    fn declare_dim(&mut self, name: &ast::Name, owner: Owner, header: &mut Header) -> LocalId {
        if let Some(array) = owner.params.iter().find(|array| array.name.text == name.text) {
            self.report(duplicate(name, array.name.span));
        }
        let local = self.new_local(name, Type::I64, NameKind::Dimension);
        header.dims.push(local);
        if &*name.text != "_" {
            self.declare(local);
        }
        local
    }

    /// The `name` for which `name op other` is `len`. If there is none, it is one that fails the check of the shape.
    fn solve_dim(&mut self, len: Expr, op: ast::BinaryOp, other: &ast::Expr) -> Expr {
        let (span, other) = (len.span, self.expr(other, &Type::I64));
        let other = self.extent(other);
        let value = self.require_constant(&other, "what a new dimension is multiplied by, or added to,");
        let apply = |op, a, b| Expr::new(ExprKind::Apply(Operation::Binary(op), vec![a, b]), Type::I64, span);
        match (op, value.as_int(), Expr::known(value, Type::I64, span)) {
            (ast::BinaryOp::Add, _, other) => {
                apply(BinaryOp::Max, apply(BinaryOp::Sub, len, other), Expr::int(0, span))
            }
            (_, Some(..1), _) => self.error(Code::BadType, other.span, "a new dimension's factor must be at least 1"),
            (_, _, other) => apply(BinaryOp::Div, len, other),
        }
    }

    /// The declaration of the owner's dimension that a name means, if it means one.
    pub fn dimension_named(&self, name: &ast::Name, owner: Owner) -> Option<ast::Name> {
        let mut locals = self.checker.names.locals(name.span, Namespace::Values);
        let own = locals.find(|local| local.kind == NameKind::Dimension && local.name.span > owner.name)?;
        Some(own.name.clone())
    }

    /// The same, unless it has its value already.
    fn open_dimension(&self, name: &ast::Name, owner: Owner) -> Option<ast::Name> {
        self.dimension_named(name, owner).filter(|declared| !self.is_bound(declared.span))
    }

    fn declare_param(&mut self, owner: Owner, at: usize, mut ty: Type, slot: &Slot) {
        let (param, local) = (&owner.params[at], LocalId(at));
        let (name, is_mut) = (&param.name, param.mode != ast::Mode::Plain);
        if let (ast::Mode::Out(word), NameKind::Function) = (param.mode, owner.kind) {
            let error = Diagnostic::new(Code::Misplaced, word, "only a kernel has `out` parameters");
            self.report(error.fix("write `mut`", word, "mut"));
        }
        if let Some(memory) = ty.memory() {
            let shared = (owner.kind != NameKind::Function).then_some(false);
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
            _ => (is_const && owner.kind != NameKind::Kernel).then_some(Value::Unknown),
        };
        self.locals[at].ty = ty.clone();
        self.locals[at].mutable = is_mut && !ty.is_view();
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
        let role = if owner.kind == NameKind::Type { NameKind::Field } else { NameKind::Parameter };
        if role == NameKind::Parameter {
            self.track_param(param);
        }
        let given = param.optional.then_some(*slot != Slot::Unknown);
        self.bind(name, Binding { param: Some(at), given, ..Binding::new(name.span, role, meaning) });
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
