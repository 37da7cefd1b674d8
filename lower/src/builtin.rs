//! The compiler's own functions and the library's intrinsics.

use std::rc::Rc;

use kern_ir::{Access, AtomicOp, BinaryOp, FaultKind, Group, Input, Loc, Message, Op, Operation, Scalar, Stmt};
use kern_typeck::tree::{Builtin, Expr, ExprKind};
use kern_typeck::types::{Len, Type};

use super::divergence::Origin;
use super::memory::Region;
use super::operators::Operator;
use super::place::{Place, assemble, scalar_count};
use super::view::View;
use super::{Frame, Halt, Lowered, Lowering, Val};

fn group_of(expr: &Expr) -> Lowered<Group> {
    expr.ty.group().ok_or(Halt::Dependent)
}

impl Lowering<'_> {
    pub(super) fn builtin(
        &mut self,
        builtin: &Builtin,
        arguments: &[Expr],
        whole: &Expr,
        frame: &mut Frame,
    ) -> Lowered {
        let (span, ty) = (whole.span, &whole.ty);
        if matches!(builtin, Builtin::Atomic(_) | Builtin::Fence) {
            self.require_thread(span, frame)?;
        }
        let value = match builtin {
            Builtin::Launch(_) | Builtin::Allocate { .. } | Builtin::Copy | Builtin::Passed(_) => {
                return self.on_host(builtin, arguments, whole, frame);
            }
            Builtin::Input(Input::ThreadIdx(axis)) if self.b.kernel.signature.form.block()[*axis as usize] == 1 => {
                self.b.constant(0i64)
            }
            Builtin::Input(input) => {
                let (value, loc) = (self.b.define(Scalar::I64, Op::Input(*input)), self.loc(span, frame));
                self.origins.insert(value, (loc, Origin::Thread));
                value
            }
            Builtin::GridDim(axis) => {
                let extent = self.b.kernel.signature.form.extents().get(*axis).copied();
                self.b.term(extent.ok_or(Halt::bug())?)
            }
            Builtin::Shared { name, scratch } => {
                return self.shared(name, ty.memory().ok_or(Halt::bug())?, *scratch, span, frame);
            }
            Builtin::Atomic(op) => return self.atomic(*op, arguments, whole, frame),
            Builtin::Assert { message, bounds } => return self.assertion(message, *bounds, arguments, whole, frame),
            Builtin::Named(name) => return self.named(name, arguments, whole, frame),
            Builtin::Tile(builtin) => return self.on_tiles(*builtin, arguments, whole, frame),
            Builtin::Format(_) => return Err(self.only_at_compile_time(ty, span, frame)),
            Builtin::Dim(_)
            | Builtin::ExpectDim(_)
            | Builtin::Slice { .. }
            | Builtin::Fix(_)
            | Builtin::Transpose
            | Builtin::Flat { .. }
            | Builtin::Reshape
            | Builtin::Unchecked
            | Builtin::Read
            | Builtin::Write => {
                return self.on_view(builtin, arguments, whole, frame);
            }
            Builtin::Shuffle(..)
            | Builtin::Ballot(_)
            | Builtin::AssumeUniform
            | Builtin::RequireUniform(_)
            | Builtin::Sync { .. }
            | Builtin::Fence
            | Builtin::Print(_) => return self.on_values(builtin, arguments, whole, frame),
        };
        Ok(Val::Scalar(value))
    }

    /// One for each scalar of the place.
    fn atomic(&mut self, op: AtomicOp, arguments: &[Expr], whole: &Expr, frame: &mut Frame) -> Lowered {
        let (place, mut operands) = (&arguments[0], Vec::new());
        let Place::Region(region) = self.place(place, frame)? else { return Err(Halt::bug()) };
        for operand in &arguments[1..] {
            let value = self.expr(operand, frame)?;
            operands.push(self.scalars(&value));
        }
        let (loc, mut result) = (self.loc(whole.span, frame), Val::unit());
        let first = self.accesses(&region, &place.ty, loc)[0];
        for item in 0..scalar_count(&place.ty) {
            let index = if item == 0 { first.index } else { self.b.plus(first.index, item as i64) };
            let (access, operands) = (Access { index, ..first }, operands.iter().map(|all| all[item]).collect());
            let old = self.b.define(self.b.kernel.buffer(access.buffer).scalar, Op::Atomic { op, access, operands });
            self.origins.insert(old, (loc, Origin::Atomic));
            result = Val::Scalar(old);
        }
        Ok(if whole.ty.is_unit() { Val::unit() } else { result })
    }

    /// `read` and `write` on a view whose neighbours lie `stride` elements apart.
    fn move_apart(
        &mut self,
        first: &Region,
        stride: kern_ir::Value,
        items: &Type,
        value: Option<&Val>,
        loc: Loc,
    ) -> Lowered {
        let Type::Array(element, Len::Known(count)) = items else { return Err(Halt::Dependent) };
        let (mut region, mut loaded) = (first.clone(), Vec::new());
        for at in 0..*count as usize {
            match value {
                Some(value) => self.store_at(&region, &value.item(at)?, element, loc),
                None => loaded.push(self.load_at(&region, element, loc)?),
            }
            region.index = self.b.binary(BinaryOp::Add, region.index, stride);
        }
        Ok(Val::Items(loaded.into()))
    }

    fn assertion(
        &mut self,
        message: &Message,
        bounds: bool,
        arguments: &[Expr],
        whole: &Expr,
        frame: &mut Frame,
    ) -> Lowered {
        let (condition, loc) = (self.scalar_of(&arguments[0], frame)?, self.loc(whole.span, frame));
        let kind = if bounds { FaultKind::Bounds } else { FaultKind::Assert };
        let check = |this: &mut Self, frame: &mut Frame| {
            let shown = Val::Items(this.all(&arguments[1..], frame)?.into());
            let shown = this.scalars(&shown);
            Ok(this.check_with(condition, kind, message.clone(), shown, loc))
        };
        // The values of a message are evaluated only if it is shown, since that may itself fault.
        let is_plain = |value: &Expr| matches!(value.kind, ExprKind::Local(_) | ExprKind::Const(_));
        if bounds {
            return check(self, frame).map(Val::Scalar);
        } else if arguments[1..].iter().all(is_plain) {
            check(self, frame)?;
        } else {
            self.unless(condition, whole.span, frame, |this, frame| check(this, frame).map(drop))?;
        }
        Ok(Val::unit())
    }

    /// A named operation. Of constant operands it is only its expansion, which the optimiser can then fold.
    fn named(&mut self, name: &str, arguments: &[Expr], whole: &Expr, frame: &mut Frame) -> Lowered {
        let [group, operands, expansion] = arguments else { return Err(Halt::bug()) };
        let operands = match self.expr(operands, frame)? {
            Val::Static(_) => return self.expr(expansion, frame),
            operands => self.scalars(&operands),
        };
        let (expansion, end) = self.nested(whole.span, frame, |this, frame| {
            let value = this.expr(expansion, frame)?;
            Ok((this.scalars(&value), value))
        })?;
        let (results, value) = end.ok_or(Halt::bug())?;
        let mut operation = Operation::new(name);
        operation.group = group_of(group)?;
        let place = self.loc(whole.span, frame);
        let markers = self.markers(place);
        self.b.named(operation, &operands, expansion, &results, markers);
        Ok(value)
    }

    /// The places of a named operation's two markers, which nothing else may have.
    pub(super) fn markers(&mut self, place: Loc) -> [Loc; 2] {
        [(); 2].map(|()| {
            self.places.push(self.places[place.index()].clone());
            Loc(self.places.len() as u32 - 1)
        })
    }

    /// The builtins whose first argument is a view.
    fn on_view(&mut self, builtin: &Builtin, arguments: &[Expr], whole: &Expr, frame: &mut Frame) -> Lowered {
        let (array, values) = (&arguments[0], self.all(arguments, frame)?);
        let Val::View(view) = &values[0] else { return Err(Halt::bug()) };
        if let Builtin::Dim(axis) = builtin {
            return Ok(Val::Scalar(view.dims[*axis]));
        }
        let indices = if matches!(builtin, Builtin::Write) { &values[1..2] } else { &values[1..] };
        let (indices, loc) =
            (indices.iter().map(|value| self.scalar(value)).collect::<Lowered<Vec<_>>>()?, self.loc(whole.span, frame));
        let view = match builtin {
            Builtin::ExpectDim(axis) => {
                let same = self.b.binary(BinaryOp::Eq, view.dims[*axis], indices[0]);
                let text =
                    format!("this argument has length {{}} where `{}` must have {{}}", self.sources.text(array.span));
                let argument =
                    if let ExprKind::Local(param) = &array.kind { frame.origins.get(param).copied() } else { None };
                self.check(
                    same,
                    FaultKind::Shape,
                    &text,
                    &[view.dims[*axis], indices[0]],
                    argument.or(frame.call).unwrap_or(loc),
                );
                return Ok(Val::unit());
            }
            Builtin::Slice { axis, inclusive } => self.slice(view, *axis, &indices, *inclusive, array, loc),
            Builtin::Fix(axis) => self.fix(view, *axis, indices[0], array, loc),
            Builtin::Transpose => self.transpose(view),
            Builtin::Flat { kept } => self.flatten(view, *kept, whole.span, frame)?,
            Builtin::Reshape => {
                self.require_one_row(view, view.dims.len(), whole.span, frame)?;
                self.reshape(view, &indices, array, loc)
            }
            Builtin::Unchecked => {
                View { region: Region { checked: false, ..view.region.clone() }, ..View::clone(view) }
            }
            Builtin::Read | Builtin::Write => {
                let items = arguments.get(2).map_or(&whole.ty, |items| &items.ty);
                let Type::Array(element, Len::Known(count)) = items else {
                    return Err(Halt::Dependent);
                };
                self.within_thread(items, whole.span, frame)?;
                let first = self.run_of(view, indices[0], *count, array, loc);
                if view.strides.is_some() || view.region.interleaved.is_some() {
                    let stride = self.stride(view, 0);
                    return self.move_apart(&first, stride, items, values.get(2), loc);
                }
                let accesses = self.accesses(&first, element, loc);
                let Some(value) = values.get(2) else { return self.load_from(accesses, items) };
                self.store_to(accesses, value, items);
                return Ok(Val::unit());
            }
            _ => return Err(Halt::bug()),
        };
        Ok(Val::View(Rc::new(view)))
    }

    /// The builtins that only need their arguments' values.
    fn on_values(&mut self, builtin: &Builtin, arguments: &[Expr], whole: &Expr, frame: &mut Frame) -> Lowered {
        self.within_thread(&whole.ty, whole.span, frame)?;
        let (values, loc) = (self.all(arguments, frame)?, self.loc(whole.span, frame));
        // Applies an operation to each scalar of one of the values.
        let each = |this: &mut Self, at: usize, op: &dyn Fn(kern_ir::Value) -> Op| {
            if whole.ty.parts().compile_time {
                return Err(this.only_at_compile_time(&whole.ty, whole.span, frame));
            }
            let mut scalars = this.scalars(&values[at]).into_iter();
            assemble(&whole.ty, &mut || {
                let scalar = scalars.next()?;
                let result = this.b.define(this.b.type_of(scalar), op(scalar));
                this.origins.insert(result, (loc, Origin::Collective));
                Some(result)
            })
        };
        let stmt = match builtin {
            Builtin::Shuffle(mode, width) => {
                let lane = self.scalar(&values[1])?;
                let lane = self.b.cast(lane, Scalar::I32);
                return each(self, 0, &|value| Op::Shuffle { mode: *mode, value, lane, width: *width, loc });
            }
            Builtin::AssumeUniform => {
                let group = group_of(&arguments[0])?;
                return each(self, 1, &|value| Op::AssumeUniform(group, value));
            }
            Builtin::Ballot(width) => {
                let flag = self.scalar(&values[0])?;
                let votes = self.b.define(Scalar::U32, Op::Ballot { flag, width: *width, loc });
                self.origins.insert(votes, (loc, Origin::Collective));
                return Ok(Val::Scalar(votes));
            }
            Builtin::Sync { scratch_only } => {
                Stmt::Sync { group: group_of(&arguments[0])?, scratch_only: *scratch_only, loc }
            }
            Builtin::RequireUniform(None) => {
                Stmt::RequireUniform { group: group_of(&arguments[0])?, values: Vec::new(), loc }
            }
            Builtin::RequireUniform(Some((param, name))) => {
                let (call, loc) = (loc, frame.origins.get(param).copied().unwrap_or(loc));
                self.controls.entry(loc).or_insert_with(|| (name.clone(), call));
                if let Type::Function(ty) = &arguments[1].ty {
                    let (function, ty, group) = (values[1].clone(), ty.clone(), group_of(&arguments[0])?);
                    self.operators.push(Operator { function, ty, group, loc, call });
                }
                let values = if matches!(values[1], Val::Static(_)) { Vec::new() } else { self.scalars(&values[1]) };
                Stmt::RequireUniform { group: group_of(&arguments[0])?, values, loc }
            }
            Builtin::Print(message) => Stmt::Print {
                site: self.site(None, message.clone(), loc),
                arguments: self.scalars(&Val::Items(values.into())),
            },
            Builtin::Fence => Stmt::Fence,
            _ => return Err(Halt::bug()),
        };
        self.b.push(stmt);
        Ok(Val::unit())
    }
}
