//! Fields, indices and slices.

use std::sync::Arc;

use kern_frontend::{Code, Diagnostic};
use kern_grammar::{FileId, Span, ast};

use super::fold_items;
use crate::check::Body;
use crate::check::wording::{count, describe};
use crate::tree::{Builtin, Expr, ExprKind};
use crate::types::{Len, Memory, Type, VectorSpelling};
use crate::value::Value;

pub fn field_position(ty: &Type, name: &ast::Name) -> Option<usize> {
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

/// A view without an axis other than its first.
fn fix_axis(base: Expr, axis: usize, index: Expr, span: Span) -> Expr {
    let Some(memory) = base.ty.memory() else { return base };
    let ty = with_dims(memory, [&memory.dims[..axis], &memory.dims[axis + 1..]].concat());
    Expr::builtin(Builtin::Fix(axis), vec![base, index], ty, span)
}

impl Body<'_> {
    /// The module in which a method on this type is also looked up.
    pub fn home_of(&self, ty: &Type) -> Option<FileId> {
        match ty {
            Type::Struct(record) => record.def.as_ref().map(|def| def.module),
            Type::Block | Type::Warp(_) => self.checker.modules.standard("coop"),
            Type::Tile(..) => self.checker.modules.standard("tile"),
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
        let Some(at) = field_position(&base.ty, name) else { return self.swizzle(base, name, span) };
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

    /// `v.zyx`, which is a new array.
    fn swizzle(&mut self, base: Expr, name: &ast::Name, span: Span) -> Expr {
        let axes = base.ty.field_names();
        let picks = name.text.chars().map(|letter| axes.iter().position(|axis| *axis == letter.to_string()));
        let picks = picks.collect::<Option<Vec<_>>>().filter(|picks| picks.len() <= 4);
        let (Type::Array(..), Some(picks)) = (&base.ty, picks) else { return self.unknown_field(&base.ty, name) };
        let mut statements = Vec::new();
        let base = self.read_in_factory(&base).unwrap_or(base);
        let base = self.hold(base, &mut statements);
        let items: Vec<_> =
            picks.iter().map(|at| self.item_of(base.clone(), Expr::int(*at as i64, span), span)).collect();
        let ty = Type::array(items[0].ty.clone(), Len::Known(items.len() as i64));
        fold_items(items.into_iter().enumerate().collect(), ty, span).after(statements)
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
        } else if indices.is_empty() && !expr.ty.suppresses_errors() {
            return match expr.ty.memory().filter(|memory| memory.dims.is_empty()) {
                Some(_) => {
                    self.cell(expr, Expr::known(Value::unit(), Type::array(Type::I64, Len::Known(0)), span), span)
                }
                None => self.error(Code::BadIndex, span, format!("{} needs an index", describe(&expr.ty))),
            };
        } else if indices.len() > 1 && matches!(expr.ty, Type::Array(..)) {
            expr = self.fail(
                Diagnostic::new(Code::BadIndex, span, "a value array takes one index at a time")
                    .help("write `a[i][j]`"),
            );
        }
        // A range keeps its axis, so the next index is for the one after it.
        let mut axis = 0;
        for index in indices {
            expr = match index {
                ast::Index::At(index) => {
                    let index = self.expr(index, &Type::OPEN);
                    if indices.len() == 1 && matches!(&index.ty, Type::Array(item, _) if item.is_int()) {
                        return self.cell(expr, index, span);
                    }
                    let index = self.as_index(index);
                    if axis == 0 { self.item_of(expr, index, span) } else { fix_axis(expr, axis, index, span) }
                }
                ast::Index::Slice { start, end, inclusive, span: range } => {
                    let start = start.as_ref().map_or(Expr::int(0, *range), |start| self.index_value(start));
                    let bounds = [start].into_iter().chain(end.iter().map(|end| self.index_value(end))).collect();
                    axis += 1;
                    self.slice(expr, axis - 1, bounds, *inclusive, span)
                }
            };
        }
        expr
    }

    fn index_value(&mut self, index: &ast::Expr) -> Expr {
        let index = self.expr(index, &Type::OPEN);
        self.as_index(index)
    }

    fn as_index(&mut self, index: Expr) -> Expr {
        let index = self.integer(index, "an index");
        self.lint_narrow_product(&index, "used in an index");
        index
    }

    /// `grid[cell]`: one index from each item of a value array.
    fn cell(&mut self, base: Expr, cell: Expr, span: Span) -> Expr {
        let cell = self.default_literals(cell);
        let Type::Array(_, Len::Known(given)) = cell.ty else {
            return Expr { ty: Type::DEPENDENT, ..Expr::error(span) };
        };
        let ty = match base.ty.memory().map(|memory| (memory, memory.dims.get(given as usize..))) {
            Some((memory, Some([]))) => memory.element.clone(),
            Some((memory, Some(rest))) => with_dims(memory, rest.to_vec()),
            Some((memory, None)) => {
                let rank = count(memory.dims.len(), "dimension");
                return self.error(Code::BadIndex, span, format!("this array has {rank}, but {given} indices"));
            }
            None if cell.has_effects() => {
                return self.error(
                    Code::BadIndex,
                    cell.span,
                    "bind these indices with `let` first, since they have effects",
                );
            }
            None => {
                return (0..given).fold(base, |base, axis| {
                    let index = self.item_of(cell.clone(), Expr::int(axis, cell.span), cell.span);
                    self.item_of(base, index, span)
                });
            }
        };
        Expr::new(ExprKind::Index(Box::new([base, cell])), ty, span)
    }

    /// One index into a memory array or a value array.
    pub fn item_of(&mut self, base: Expr, mut index: Expr, span: Span) -> Expr {
        let (ty, len) = match &base.ty {
            Type::Memory(memory) if memory.dims.len() > 1 => (with_dims(memory, memory.dims[1..].to_vec()), None),
            Type::Memory(memory) if memory.dims.len() == 1 => (memory.element.clone(), None),
            Type::Array(item, len) => (Type::clone(item), Some(*len)),
            Type::Unknown(_) | Type::Never => return base,
            Type::Tile(..) => {
                let error = Diagnostic::new(Code::BadIndex, base.span, "a tile cannot be indexed");
                return self.fail(
                    error.help("`t.part::<M, N>(i, j)` takes a part of it, and `t.map_indexed` visits its items"),
                );
            }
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

    fn slice(&mut self, base: Expr, axis: usize, bounds: Vec<Expr>, inclusive: bool, span: Span) -> Expr {
        let Some(memory) = base.ty.memory() else {
            let message = format!("only a memory array can be sliced, and this is {}", describe(&base.ty));
            return if base.ty.suppresses_errors() { base } else { self.error(Code::BadIndex, span, message) };
        };
        let known: Vec<_> =
            bounds.iter().map(|bound| self.try_constant(bound).and_then(|value| value.as_len().known())).collect();
        let end =
            known.get(1).map_or(memory.dims[axis].known(), |end| end.and_then(|end| end.checked_add(inclusive.into())));
        let len = end.zip(known[0]).and_then(|(end, start)| end.checked_sub(start)).filter(|len| *len >= 0);
        let mut dims = memory.dims.clone();
        dims[axis] = len.map_or(Len::Dynamic, Len::Known);
        let ty = with_dims(memory, dims);
        Expr::builtin(Builtin::Slice { axis, inclusive }, [base].into_iter().chain(bounds).collect(), ty, span)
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
}
