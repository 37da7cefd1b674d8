//! From the flat parameters to the values that a kernel declares, and the kernel that makes its computed fills.

use std::ops::RangeFrom;
use std::rc::Rc;

use kern_ir::interface::{self as host, Interface, Stride};
use kern_ir::{self as ir, ArrayMode, BinaryOp, Form, Input, Loc, Op, ParamKind, Scalar, Signature, Storage};
use kern_typeck::kernel::TypedKernel;
use kern_typeck::tree::LocalId;
use kern_typeck::types::Type;

use super::interleaved::Interleaved;
use super::memory::Region;
use super::place::assemble;
use super::view::View;
use super::{Frame, Halt, Lowered, Lowering, Val};

/// The flat parameters and dimensions that one parameter has yet to take.
struct Rest<'a> {
    interface: &'a Interface,
    param: usize,
    dims: RangeFrom<usize>,
}

/// The signature of the kernel that makes a variant's computed fills, if it has any: a thread for each element.
pub fn fill_signature(variant: &Signature) -> Option<Signature> {
    let (mut signature, interface) = (variant.clone(), variant.interface());
    let formulas = &mut signature.formulas;
    let mut counts = Vec::new();
    for part in interface.parts.iter().filter(|part| part.fill.is_some()) {
        let one = formulas.constant(1i64);
        counts.push(part.lengths.iter().fold(one, |count, len| formulas.binary(BinaryOp::Mul, count, *len)));
    }
    let count = counts.into_iter().reduce(|a, b| formulas.binary(BinaryOp::Max, a, b))?;
    signature.make_kernel(Form::Flat(vec![count]));
    for param in &mut signature.params {
        if let ParamKind::Array { mode: mode @ ArrayMode::Out { .. }, .. } = &mut param.kind {
            *mode = ArrayMode::Mut;
        }
    }
    Some(signature)
}

impl Lowering<'_> {
    pub(super) fn bind_params(&mut self, instance: &TypedKernel, frame: &mut Frame) -> Lowered<()> {
        let interface = self.b.kernel.signature.interface();
        for (at, (declared, ty)) in interface.params.iter().zip(&instance.types).enumerate() {
            if !interface.parts[declared.parts.start].is_absent {
                self.within_thread(ty, instance.name, frame)?;
                let mut rest = Rest { interface: &interface, param: declared.parts.start, dims: declared.dims.start.. };
                let value = self.param(ty, &declared.ty, &mut rest)?;
                self.bind(LocalId(at), value, ty, false, instance.name, frame)?;
            }
        }
        Ok(())
    }

    fn param(&mut self, ty: &Type, passed: &host::Type, rest: &mut Rest) -> Lowered {
        let first = rest.param;
        match passed {
            host::Type::Memory { .. } => {
                rest.param = rest.interface.aliases(first).end;
                Ok(Val::View(Rc::new(self.array(first, rest.interface))))
            }
            host::Type::Struct(record) => {
                let fields = ty.fields().into_iter().zip(&record.fields);
                let mut values =
                    fields.map(|(ty, (_, passed))| self.param(ty, passed, rest)).collect::<Lowered<Vec<_>>>()?;
                let dims = rest.dims.by_ref().take(record.dims.len());
                values.extend(dims.map(|dim| Val::Scalar(self.dim(dim))));
                Ok(Val::Items(values.into()))
            }
            _ => {
                let (mut items, mut order) = (vec![0..; passed.columns().len()], passed.order().into_iter());
                rest.param += items.len();
                assemble(ty, &mut || {
                    let (column, _) = order.next()?;
                    let input = Input::Scalar { param: (first + column) as u32, item: items[column].next()? };
                    Some(self.b.define(self.b.kernel.signature.params[first + column].element.scalar, Op::Input(input)))
                })
            }
        }
    }

    fn dim(&mut self, dim: usize) -> ir::Value {
        self.b.define(Scalar::I64, Op::Input(Input::Dim(dim as u32)))
    }

    pub(super) fn array(&mut self, param: usize, interface: &Interface) -> View {
        let (part, name) = (&interface.parts[param], self.b.kernel.signature.params[param].name.clone());
        let buffer = |at: usize| {
            self.buffer(&name, self.b.kernel.signature.params[at].element.scalar, Storage::Param(at as u32))
        };
        let buffers = (param..interface.aliases(param).end).map(buffer).collect();
        let dims = part.lengths.iter().map(|term| self.b.term(*term)).collect();
        let mut view = View::dense(self.whole(buffers), dims);
        let unit = if part.layout.is_some() { part.ty.widest().bytes().into() } else { part.ty.bytes() };
        if part.ty.record().is_some() || unit != part.ty.bytes() {
            view.region.interleaved = Some(Interleaved::new(unit));
        }
        if let Some(layout) = &part.layout {
            view.strides = Some(layout.strides.iter().map(|term| self.b.term(*term)).collect());
            view.nested = Some(layout.kinds.iter().map(|kind| *kind == Stride::Nested).collect());
            view.region.index = layout.start.map_or(view.region.index, |start| self.dim(start));
        }
        if part.is_strided { self.strided(&view) } else { view }
    }

    /// The body of the kernel with a [`fill_signature`].
    pub(super) fn fill(&mut self, instance: &TypedKernel, frame: &mut Frame) -> Lowered<()> {
        let (interface, name) = (self.b.kernel.signature.interface(), instance.name);
        self.all(&instance.prologue, frame)?;
        let thread = self.b.define(Scalar::I64, Op::Input(Input::Tid(0)));
        for (param, value) in instance.fills.iter().filter(|(param, _)| interface.parts[*param].fill.is_some()) {
            let at = interface.params.partition_point(|declared| declared.parts.start < *param);
            let (ty, place) = (&instance.types[at], frame.locals[&LocalId(at)].clone());
            let (Val::View(view), Some(memory)) = (self.read(&place, ty, name, frame)?, ty.memory()) else {
                return Err(Halt::bug());
            };
            self.within_thread(&memory.element, name, frame)?;
            let value = self.expr(value, frame)?;
            let mut scalars = self.scalars(&value).into_iter().cycle();
            let (element, count) = (assemble(&memory.element, &mut || scalars.next())?, self.product(&view.dims));
            let is_past = self.b.binary(BinaryOp::Le, count, thread);
            self.unless(is_past, name, frame, |this, _| {
                let region = this.nth(&view, thread);
                this.store_at(&region, &element, &memory.element, Loc::KERNEL);
                Ok(())
            })?;
        }
        Ok(())
    }

    /// An element of a view, which has more than `count`, by its place in row order.
    pub(super) fn nth(&mut self, view: &View, mut count: ir::Value) -> Region {
        let Some(strides) = &view.strides else { return Region { index: count, ..view.region.clone() } };
        let (mut region, one) = (view.region.clone(), self.b.constant(1i64));
        for (axis, (len, stride)) in view.dims.iter().zip(strides).enumerate().rev() {
            let (len, mut index) = (self.b.binary(BinaryOp::Max, *len, one), count);
            if axis > 0 {
                (index, count) = (self.b.binary(BinaryOp::Rem, count, len), self.b.binary(BinaryOp::Div, count, len));
            }
            let distance = self.b.binary(BinaryOp::Mul, index, *stride);
            region.index = self.b.binary(BinaryOp::Add, region.index, distance);
        }
        region
    }
}
