//! Fields, indices and slices, and assignment to the places that they name.

use std::sync::Arc;

use kern_frontend::names::NameKind;
use kern_frontend::{Code, Diagnostic};
use kern_grammar::{FileId, Span, ast};

use crate::check::scope::Meaning;
use crate::check::wording::{count, describe};
use crate::check::{Body, Mode};
use crate::tree::{Builtin, Expr, ExprKind, Operator};
use crate::types::{Len, Memory, Type, VectorSpelling};
use crate::value::Value;

fn field_position(ty: &Type, name: &ast::Name) -> Option<usize> {
    match ty {
        Type::Struct(record) => record.fields.iter().position(|field| field.name.text == name.text),
        _ => ty.field_names().iter().position(|field| *field == *name.text),
    }
}

/// The type of a view of the same memory with other dimensions.
pub fn with_dims(memory: &Memory, dims: Vec<Len>) -> Type {
    Type::Memory(Arc::new(Memory { dims, ..memory.clone() }))
}

/// The innermost view that a place lies in, if it lies in memory.
pub fn memory_of(place: &Expr) -> Option<&Memory> {
    place.bases().find_map(|expr| expr.ty.memory())
}

/// Whether one of two places is sure to contain the other.
pub fn surely_overlap(a: &Expr, b: &Expr) -> bool {
    fn same(a: &Expr, b: &Expr) -> bool {
        match (&a.kind, &b.kind) {
            (ExprKind::Local(a), ExprKind::Local(b)) => a == b,
            (ExprKind::Const(a), ExprKind::Const(b)) => {
                !a.is_unknown() && (a == b || a.as_int().is_some() && a.as_int() == b.as_int())
            }
            (ExprKind::Field(a, i), ExprKind::Field(b, j)) => i == j && same(a, b),
            (ExprKind::Index(a), ExprKind::Index(b)) => same(&a[0], &b[0]) && same(&a[1], &b[1]),
            (ExprKind::Apply(f, a), ExprKind::Apply(g, b)) => f == g && a.iter().zip(b).all(|(a, b)| same(a, b)),
            (ExprKind::Builtin(Builtin::Input(a), _), ExprKind::Builtin(Builtin::Input(b), _)) => a == b,
            _ => false,
        }
    }
    a.bases().any(|base| same(base, b)) || b.bases().any(|base| same(base, a))
}

impl Body<'_> {
    /// The module in which a method on this type is also looked up.
    pub fn home_of(&self, ty: &Type) -> Option<FileId> {
        match ty {
            Type::Struct(record) => record.def.as_ref().map(|def| def.module),
            Type::Block | Type::Warp(_) => self.checker.modules.standard("coop"),
            _ => None,
        }
    }

    pub fn field(&mut self, base: &ast::Expr, name: &ast::Name, span: Span) -> Expr {
        let base = self.place(base, &Type::OPEN);
        self.note_receiver(&base.ty, name.span);
        self.field_of(base, name, span)
    }

    pub fn field_of(&mut self, base: Expr, name: &ast::Name, span: Span) -> Expr {
        if base.ty.suppresses_errors() {
            return base;
        }
        let Some(at) = field_position(&base.ty, name) else { return self.unknown_field(&base.ty, name) };
        match &base.ty {
            Type::Array(..) => return self.item_of(base, Expr::int(at as i64, name.span), span),
            Type::Struct(record) => self.note_field(name.span, &record.fields[at]),
            _ => {}
        }
        let ty = base.ty.fields()[at].clone();
        let is_plain = |item: &Expr| {
            matches!(item.kind, ExprKind::Const(_) | ExprKind::Builtin(Builtin::Input(_) | Builtin::GridDim(_), _))
        };
        match &base.kind {
            ExprKind::Const(value) => {
                Expr::known(value.items().map_or(Value::Unknown, |items| items[at].clone()), ty, span)
            }
            ExprKind::Items(items) if items.iter().all(|(_, item)| is_plain(item)) => items
                .iter()
                .find(|(i, _)| *i == at)
                .map_or(Expr::error(span), |(_, item)| Expr { span, ..item.clone() }),
            _ => {
                let base = if ty.is_untyped() { base } else { self.default_literals(base) };
                Expr::new(ExprKind::Field(Box::new(base), at), ty, span)
            }
        }
    }

    pub fn index(&mut self, base: &ast::Expr, indices: &[ast::Index], span: Span) -> Expr {
        let mut expr = self.place(base, &Type::OPEN);
        if let Some(memory) = expr.ty.memory().filter(|memory| indices.len() > memory.dims.len()) {
            let rank = count(memory.dims.len(), "dimension");
            let error =
                Diagnostic::new(Code::BadIndex, span, format!("this array has {rank}, but {} indices", indices.len()));
            let is_nested = matches!(memory.element, Type::Array(..));
            expr = self.fail(if is_nested {
                error.help("index an element's items apart, as in `x[i][j]`")
            } else {
                error
            });
        } else if indices.len() != 1 && matches!(expr.ty, Type::Array(..)) || indices.is_empty() {
            expr = self.fail(
                Diagnostic::new(Code::BadIndex, span, "a value array takes one index at a time")
                    .help("write `a[i][j]`"),
            );
        }
        for (at, index) in indices.iter().enumerate() {
            expr = match index {
                ast::Index::At(index) => {
                    let index = self.index_value(index);
                    self.item_of(expr, index, span)
                }
                ast::Index::Slice { start, end, inclusive, span: range } => {
                    let start = start.as_ref().map_or(Expr::int(0, *range), |start| self.index_value(start));
                    let bounds = [start].into_iter().chain(end.iter().map(|end| self.index_value(end))).collect();
                    if at + 1 < indices.len() && !expr.ty.suppresses_errors() {
                        expr = self.error(
                            Code::BadIndex,
                            *range,
                            "only the last index can be a range, since a view has no gaps",
                        );
                    }
                    self.slice(expr, bounds, *inclusive, span)
                }
            };
        }
        expr
    }

    fn index_value(&mut self, index: &ast::Expr) -> Expr {
        let index = self.expr(index, &Type::OPEN);
        let index = self.integer(index, "an index");
        self.lint_narrow_product(&index, "used in an index");
        index
    }

    /// One index into a memory array or a value array.
    pub fn item_of(&mut self, base: Expr, mut index: Expr, span: Span) -> Expr {
        let (ty, len) = match &base.ty {
            Type::Memory(memory) if memory.dims.len() > 1 => (with_dims(memory, memory.dims[1..].to_vec()), None),
            Type::Memory(memory) => (memory.element.clone(), None),
            Type::Array(item, len) => (Type::clone(item), Some(*len)),
            Type::Unknown(_) | Type::Never => return base,
            other => return self.error(Code::BadIndex, base.span, format!("{} cannot be indexed", describe(other))),
        };
        match len.map(|len| (len, self.try_constant(&index))) {
            Some((len, Some(value))) => {
                let at = value.as_int();
                if let Some((at, len)) = at.zip(len.known()).filter(|(at, len)| !(0..i128::from(*len)).contains(at)) {
                    let error = Diagnostic::new(
                        Code::BadIndex,
                        index.span,
                        format!("index {at} is out of bounds for `{}`", base.ty.defaulted()),
                    );
                    return Expr {
                        ty,
                        ..self.fail(error.here(format!("the array has {}", count(len as usize, "item"))))
                    };
                }
                if let Some(array) = base.value() {
                    let item = array.items().zip(at).and_then(|(items, at)| items.get(at as usize).cloned());
                    return Expr::known(item.unwrap_or(Value::Unknown), ty, span);
                }
                index = Expr::known(value, index.ty, index.span);
            }
            Some(_) if memory_of(&base).is_none() => self.indexed.extend(base.root()),
            _ => {}
        }
        Expr::new(ExprKind::Index(Box::new([base, index])), ty, span)
    }

    fn slice(&mut self, base: Expr, bounds: Vec<Expr>, inclusive: bool, span: Span) -> Expr {
        let Some(memory) = base.ty.memory() else {
            let message = format!("only a memory array can be sliced, and this is {}", describe(&base.ty));
            return if base.ty.suppresses_errors() { base } else { self.error(Code::BadIndex, span, message) };
        };
        let known: Vec<_> =
            bounds.iter().map(|bound| self.try_constant(bound).and_then(|value| value.as_len().known())).collect();
        let end =
            known.get(1).map_or(memory.dims[0].known(), |end| end.and_then(|end| end.checked_add(inclusive.into())));
        let len = end.zip(known[0]).and_then(|(end, start)| end.checked_sub(start)).filter(|len| *len >= 0);
        let dims = [len.map_or(Len::Dynamic, Len::Known)].into_iter().chain(memory.dims[1..].iter().copied());
        let ty = with_dims(memory, dims.collect());
        Expr::builtin(Builtin::Slice { inclusive }, [base].into_iter().chain(bounds).collect(), ty, span)
    }

    pub fn spelling(&self, expr: &Expr) -> VectorSpelling {
        match &expr.kind {
            ExprKind::Local(local) => self.locals[local.0].spelling,
            ExprKind::Field(base, at) => {
                if let Type::Struct(record) = &base.ty {
                    record.fields[*at].spelling
                } else {
                    None
                }
            }
            ExprKind::Index(pair) => self.spelling(&pair[0])?.checked_sub(1),
            _ => {
                let base = expr.base()?;
                (self.spelling(base)? + expr.ty.memory()?.dims.len()).checked_sub(base.ty.memory()?.dims.len())
            }
        }
    }

    /// Checks that a place or view may be written, and notes that it is. `verb` is what is done to it.
    pub fn require_writable(&mut self, place: &Expr, verb: &str) -> bool {
        if place.bases().any(|base| base.ty.suppresses_errors() || matches!(base.kind, ExprKind::Error)) {
            place.root().into_iter().for_each(|local| self.mark_touched(self.locals[local.0].name.span));
            return false;
        }
        let Some(root) = place.root() else {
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
        let mut target = self.no_view(target, "assigned");
        let value = early.unwrap_or_else(|| self.expr(value, &target.ty));
        if !self.require_writable(&target, "assigned") {
            return Expr { ty: Type::unit(), ..Expr::error(span) };
        }
        target.constant &= self.factory.mode != Mode::Function;
        let (update, operands) = match op {
            None => (None, vec![self.coerce(value, &target.ty)]),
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
