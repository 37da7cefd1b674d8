//! A kernel's parameters as the flat ones of its IR, with the [`Interface`] that tells a host how the two relate.

use kern_frontend::{Code, Diagnostic};
use kern_grammar::ast;
use kern_ir::interface::{self as host, Declared, Interface, Part};
use kern_ir::{self as ir, ArrayMode, Constant, ParamKind, Shape, Symbol};

use super::formula::{Operand, Terms};
use super::header::any_rank;
use super::instance::Slot;
use crate::check::Body;
use crate::limits;
use crate::tree::{Expr, ExprKind, LocalId};
use crate::types::{Type, commas};
use crate::value::Value;

/// The flat parameters and dimensions so far.
#[derive(Default)]
pub struct Boundary {
    pub params: Vec<ir::Param>,
    pub dims: Vec<String>,
    pub interface: Interface,
    /// The fill of each flat array that has one: an element, or one number for all of an element's.
    pub fills: Vec<(usize, Expr)>,
}

impl Boundary {
    /// Adds the flat parameters of a parameter or a field. Its arrays have no dimensions yet.
    fn add(&mut self, name: &str, syntax: Option<&ast::Param>, ty: &Type, passed: &host::Type) -> Operand {
        let first = self.params.len();
        match (passed, ty) {
            (host::Type::Memory { element, .. }, _) => {
                let mode = match syntax.map(|syntax| syntax.mode) {
                    Some(ast::Mode::Out(_)) => ArrayMode::Out { fill: None },
                    Some(ast::Mode::Mut(_)) => ArrayMode::Mut,
                    _ => ArrayMode::Read,
                };
                for (alias, scalar) in element.scalars().into_iter().enumerate() {
                    let mut part = Part::new(host::Type::clone(element), Vec::new());
                    part.has_leading_axes = syntax.and_then(any_rank).is_some();
                    part.alias_of = (alias > 0).then_some(first);
                    let name = if alias > 0 { format!("{name}.as_{scalar}") } else { name.to_owned() };
                    let kind = ParamKind::Array { mode: mode.clone(), shape: Shape::Dims(Vec::new()) };
                    self.push(ir::Param { name, element: element.element_of(scalar), kind }, part);
                }
                Operand::Array(first)
            }
            (host::Type::Struct(passed), Type::Struct(record)) => {
                let mut fields = Vec::new();
                for (at, (field, ty)) in passed.fields.iter().enumerate() {
                    fields.push(self.add(&format!("{name}.{field}"), record.syntax(at), &record.fields[at].ty, ty));
                }
                for dim in &passed.dims {
                    fields.push(Operand::Symbol(Symbol::Dim(self.dims.len() as u32)));
                    self.dims.push(if dim == "_" { dim.clone() } else { format!("{name}.{dim}") });
                }
                Operand::Fields(fields)
            }
            _ => {
                for column in passed.columns() {
                    let (name, kind) = (format!("{name}{}", column.path), ParamKind::Value { default: None });
                    self.push(ir::Param { name, element: column.ty.element(), kind }, Part::new(column.ty, Vec::new()));
                }
                Operand::Symbol(Symbol::Param(first as u32))
            }
        }
    }

    fn push(&mut self, param: ir::Param, part: Part) {
        self.params.push(param);
        self.interface.parts.push(part);
    }

    /// Gives each array the dimensions that were found for it. One that is left out has no elements.
    fn set_shapes(&mut self, terms: &Terms) {
        for (at, (param, part)) in self.params.iter_mut().zip(&mut self.interface.parts).enumerate() {
            let ParamKind::Array { shape, .. } = &mut param.kind else { continue };
            part.lengths.clone_from(&terms.lengths[&part.alias_of.unwrap_or(at)]);
            *shape = match part.lengths[..] {
                [len] if part.has_leading_axes => Shape::AnyRank(len),
                _ => Shape::Dims(part.lengths.clone()),
            };
        }
    }
}

impl Body<'_> {
    /// `terms` has the kernel's own dimensions, which have these names. It is `None` after errors, or if something in
    /// the parameters is unknown.
    pub(super) fn boundary(
        &mut self,
        params: &[ast::Param],
        slots: &[Slot],
        shapes: &[Vec<Expr>],
        dims: Vec<String>,
        terms: &mut Terms,
    ) -> Option<Boundary> {
        let mut boundary = Boundary { dims, ..Boundary::default() };
        boundary.interface.own_dims = boundary.dims.len();
        let types: Vec<_> = self.locals[..params.len()].iter().map(|local| local.ty.clone()).collect();
        let mut is_whole = true;
        for (at, (param, ty)) in params.iter().zip(&types).enumerate() {
            let (first, first_dim) = (boundary.params.len(), boundary.dims.len());
            let is_valid = self.is_kernel_param(param, ty);
            let passed = is_valid.then(|| ty.at_boundary(&|file| self.checker.is_standard(file))).flatten();
            let Some(passed) = passed else {
                is_whole = false;
                let initial = param.default.iter().filter(|_| is_valid);
                initial.for_each(|value| _ = self.initial(value, param, ty, None));
                continue;
            };
            terms.locals.insert(LocalId(at), boundary.add(&param.name.text, Some(param), ty, &passed));
            for part in &mut boundary.interface.parts[first..] {
                (part.is_optional, part.is_absent) = (param.optional, slots[at] == Slot::Absent);
                part.is_strided = param.attributes.iter().any(|attribute| &*attribute.name.text == "strided");
            }
            let (parts, dims) = (first..boundary.params.len(), first_dim..boundary.dims.len());
            let declared = Declared::new(param.name.text.to_string(), passed, parts, dims);
            is_whole &= self.set_initial(param, ty, &declared, &mut boundary).is_some();
            boundary.interface.params.push(declared);
        }
        for (at, ty) in types.iter().enumerate() {
            terms.locals.entry(LocalId(at)).or_insert_with(|| stand_in(ty, at));
        }
        let is_absent = |at: usize| slots[at] == Slot::Absent;
        is_whole &= self.lengths(&types.iter().collect::<Vec<_>>(), shapes, &is_absent, terms);
        is_whole.then(|| boundary.set_shapes(terms)).map(|()| boundary)
    }

    /// Finds the terms of the arrays among some parameters or fields, and gives whether all have one.
    fn lengths(
        &mut self,
        types: &[&Type],
        shapes: &[Vec<Expr>],
        is_absent: &dyn Fn(usize) -> bool,
        terms: &mut Terms,
    ) -> bool {
        let mut is_whole = true;
        let operands: Vec<_> = (0..shapes.len()).map(|at| terms.locals[&LocalId(at)].clone()).collect();
        for (at, operand) in operands.iter().enumerate() {
            let (Operand::Fields(fields), Type::Struct(record)) = (operand, types[at]) else { continue };
            let plain = vec![Vec::new(); fields.len()];
            let (shapes, dims) = record.constructor.as_ref().map_or((&plain, &[][..]), |it| (&it.shapes, &it.dims));
            let locals = (0..shapes.len()).map(LocalId).chain(dims.iter().copied());
            let outer = std::mem::replace(&mut terms.locals, locals.zip(fields.iter().cloned()).collect());
            is_whole &= self.lengths(&types[at].fields(), shapes, &|_| is_absent(at), terms);
            terms.locals = outer;
        }
        for (at, operand) in operands.iter().enumerate() {
            let &Operand::Array(param) = operand else { continue };
            let term = |dim| if is_absent(at) { Some(terms.formulas.constant(0i64)) } else { self.term(dim, terms) };
            let lengths: Vec<_> = shapes[at].iter().map(term).collect();
            is_whole &= !lengths.contains(&None);
            terms.lengths.insert(param, lengths.into_iter().flatten().collect());
        }
        is_whole
    }

    /// Reports a parameter that no kernel can have.
    fn is_kernel_param(&mut self, param: &ast::Param, ty: &Type) -> bool {
        let (is_array, is_out) = (ty.memory().is_some(), matches!(param.mode, ast::Mode::Out(_)));
        let (message, help) = if param.is_const {
            ("a kernel's parameter cannot be `const`", "use a const generic, a factory or a default")
        } else if ty.parts().tile {
            ("a tile lives only inside a block", "pass a memory array, and read it with `tile::load`")
        } else if param.optional && is_out {
            ("an `out` array cannot be optional", "make it `mut`, and the host passes one where it wants it")
        } else if param.optional && param.default.is_some() {
            ("a `?` parameter cannot have a default", "remove the `?`: a launch may leave it out all the same")
        } else if !is_array && param.mode != ast::Mode::Plain && !ty.suppresses_errors() {
            ("only a memory array can be `mut` or `out` in a kernel", "for one result, use rank 0: `out f32[]`")
        } else if ty.is_view() && !is_out && param.default.is_some() {
            ("of the arrays, only an `out` one can have a fill", "remove the `= ..`, or make the array `out`")
        } else if !ty.may_cross_boundary() {
            (
                "a kernel takes numbers, value arrays and structs of them, and memory arrays of those",
                "give a tuple's items names in a struct, or capture the value with a factory",
            )
        } else if ty.leaf_fields() > limits::PARAMETER_FIELDS {
            let message = format!("this parameter passes the limit of {} fields", limits::PARAMETER_FIELDS);
            self.error(Code::Limit, param.span, message);
            return false;
        } else {
            return true;
        };
        self.report(Diagnostic::new(Code::BadSignature, param.span, message).help(help));
        false
    }

    /// Gives a parameter its default or its fill, if it has one.
    fn set_initial(&mut self, param: &ast::Param, ty: &Type, declared: &Declared, to: &mut Boundary) -> Option<()> {
        let Some(syntax) = &param.default else { return Some(()) };
        let (first, passed) = (declared.parts.start, to.interface.parts[declared.parts.start].ty.clone());
        let value = self.initial(syntax, param, ty, passed.uniform())?;
        let scalars = value.value().map(|value| value.scalars());
        if ty.memory().is_none() {
            let mut columns = vec![Vec::<Constant>::new(); declared.parts.len()];
            declared.ty.order().into_iter().zip(scalars?).for_each(|((column, _), it)| columns[column].push(it));
            let defaults = columns.into_iter().map(|column| ParamKind::Value { default: Some(column) });
            to.params[first..].iter_mut().zip(defaults).for_each(|(param, kind)| param.kind = kind);
            return Some(());
        }
        let count = to.params[first].element.count() as usize;
        match (scalars.filter(|_| passed.record().is_none()), &mut to.params[first].kind) {
            (Some(scalars), ParamKind::Array { mode: ArrayMode::Out { fill }, .. }) => {
                *fill = Some(scalars.into_iter().cycle().take(count).collect())
            }
            _ => to.interface.parts[first..].iter_mut().for_each(|part| part.fill = Some(self.fill_text(&value))),
        }
        to.fills.push((first, value));
        Some(())
    }

    /// A fill as a signature shows it: the name that it is converted from, or its value.
    fn fill_text(&self, fill: &Expr) -> String {
        match &fill.kind {
            ExprKind::Const(value) => constant_text(value, &fill.ty),
            ExprKind::Local(local) => self.locals[local.0].name.text.to_string(),
            ExprKind::Field(base, at) => format!("{}.{}", self.fill_text(base), base.ty.field_names()[*at]),
            _ => fill.children().first().map_or(String::new(), |operand| self.fill_text(operand)),
        }
    }

    /// A default or a fill. In a fill, one number may stand for all of an element's, if they are all of type `uniform`.
    fn initial(
        &mut self,
        value: &ast::Expr,
        param: &ast::Param,
        ty: &Type,
        uniform: Option<host::Type>,
    ) -> Option<Expr> {
        let (element, is_fill) = (ty.memory().map_or(ty, |it| &it.element), matches!(param.mode, ast::Mode::Out(_)));
        let number = match uniform {
            Some(host::Type::Scalar(scalar)) => scalar.into(),
            Some(host::Type::Float8(format)) => Type::Float8(format),
            _ => element.leaf().clone(),
        };
        let value = self.expr(value, element);
        let repeats = is_fill && !matches!(value.ty, Type::Array(..) | Type::Struct(_));
        let (to, span) = (if repeats { &number } else { element }, value.span);
        if is_fill && !value.constant && value.is_plain() {
            return Some(match to.scalar() {
                Some(scalar) if *to != Type::BOOL && value.ty.scalar().is_some() => self.cast_leaves(value, scalar),
                _ if [to, &value.ty].iter().all(|ty| ty.is_float() || ty.is_float8()) && *to != value.ty => {
                    self.cast_float8(value, to, span)
                }
                _ => self.coerce(value, to),
            });
        }
        let value = self.coerce(value, to);
        let what = if is_fill { "a fill that is no parameter or dimension" } else { "a kernel's default" };
        let constant = self.require_constant(&value, what);
        (!constant.is_unknown()).then(|| Expr::known(constant, value.ty, span))
    }
}

fn constant_text(value: &Value, ty: &Type) -> String {
    let (Some(items), Some(record)) = (value.items(), ty.declared_struct()) else { return value.to_string() };
    let fields =
        record.fields.iter().zip(items).map(|(it, item)| format!("{}: {}", it.name.text, constant_text(item, &it.ty)));
    format!("{} {{ {} }}", record.name.text, commas(fields))
}

/// What stands for a parameter that has no flat ones, so that the rest of the signature can still be checked.
fn stand_in(ty: &Type, at: usize) -> Operand {
    match ty {
        Type::Memory(_) => Operand::Array(usize::MAX - at),
        Type::Struct(_) => Operand::Fields(ty.fields().into_iter().map(|field| stand_in(field, at)).collect()),
        _ => Operand::Symbol(Symbol::Param(0)),
    }
}
