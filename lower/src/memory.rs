//! Values in buffers, and the layout of shared memory.
//!
//! A value of any type is stored by columns: one buffer for each scalar field, holding that field of every element,
//! with the items of value arrays side by side. So `vec3[n]` is one buffer, laid out as the host has it.

use std::rc::Rc;

use kern_grammar::Span;
use kern_ir::{self as ir, Access, BinaryOp, BufferId, Loc, Scalar, Stmt, Storage};
use kern_typeck::limits;
use kern_typeck::tree::{Expr, Scratch};
use kern_typeck::types::{Memory, Type};

use super::divergence::Origin;
use super::interleaved::Interleaved;
use super::place::{assemble, scalar_count};
use super::view::View;
use super::{Frame, Lowered, Lowering, Val};

/// One value in memory.
#[derive(Clone)]
pub struct Region {
    pub columns: Rc<[BufferId]>,
    /// How many values of its type come before it.
    pub index: ir::Value,
    /// Whether the checks that led to it passed.
    pub allowed: ir::Value,
    /// Whether further indices into it are checked.
    pub checked: bool,
    /// If it does not lie by columns.
    pub interleaved: Option<Interleaved>,
}

/// How the scalars of a type fall into columns.
pub struct Layout {
    /// The type of each column.
    pub scalars: Vec<Scalar>,
    /// How many scalars each column has.
    counts: Vec<u32>,
    /// The column of each scalar, in order.
    order: Vec<usize>,
}

impl Layout {
    pub fn of(ty: &Type) -> Layout {
        let mut layout = Layout { scalars: Vec::new(), counts: Vec::new(), order: Vec::new() };
        match ty {
            _ if let Some(scalar) = ty.storage() => {
                layout = Layout { scalars: vec![scalar], counts: vec![1], order: vec![0] }
            }
            Type::Array(item, len) => {
                let len = len.known().unwrap_or(0);
                layout = Layout::of(item);
                layout.counts.iter_mut().for_each(|count| *count *= len as u32);
                layout.order = layout.order.repeat(len as usize);
            }
            _ => {
                for field in ty.fields().into_iter().map(Layout::of) {
                    layout.order.extend(field.order.iter().map(|column| column + layout.scalars.len()));
                    layout.scalars.extend(field.scalars);
                    layout.counts.extend(field.counts);
                }
            }
        }
        layout
    }

    /// Deals a value's scalars out to the columns.
    pub fn split<T: Clone>(&self, scalars: Vec<T>) -> Vec<Vec<T>> {
        let mut columns = vec![Vec::new(); self.scalars.len()];
        scalars.into_iter().zip(&self.order).for_each(|(scalar, column)| columns[*column].push(scalar));
        columns
    }
}

fn column_count(ty: &Type) -> usize {
    if ty.leaf().storage().is_some() { 1 } else { ty.leaf().fields().into_iter().map(column_count).sum() }
}

impl Region {
    /// The field of type `ty` that follows the fields `before`.
    pub fn field(&self, before: &[&Type], ty: &Type) -> Region {
        if let Some(at) = &self.interleaved {
            return Region { interleaved: Some(at.field(before, ty)), ..self.clone() };
        }
        let first = before.iter().copied().map(column_count).sum();
        Region { columns: self.columns[first..][..column_count(ty)].into(), ..self.clone() }
    }
}

/// The block's shared memory: first the arrays that stay, and then the scratch, which is a stack.
#[derive(Default)]
pub struct SharedLayout {
    fixed: u64,
    pub scratch_top: u64,
    overlaid: Vec<BufferId>,
}

impl SharedLayout {
    pub fn finish(&self, kernel: &mut ir::Kernel) {
        for buffer in &self.overlaid {
            if let Storage::Shared { offset, .. } = &mut kernel.buffers[buffer.index()].storage {
                *offset += self.fixed as u32;
            }
        }
    }
}

impl Lowering<'_> {
    /// How a message names an array: as it was written, if that is short.
    pub(super) fn name_of(&self, array: &Expr) -> String {
        let root = array.bases().last().unwrap_or(array);
        let text = self.sources.text(root.span);
        let is_name = kern_typeck::kernel::key_error(text).is_none() && !self.is_standard(root.span.file);
        if is_name { text.to_owned() } else { String::new() }
    }

    /// The words for an array in the message of a fault. A library function's names mean nothing to the user.
    pub(super) fn described(&self, region: &Region, array: &Expr) -> String {
        let own = Some(self.name_of(array)).filter(|name| !name.is_empty());
        let name = own
            .or_else(|| Some(self.b.kernel.buffer(*region.columns.first()?).name.clone()))
            .filter(|name| !name.is_empty());
        name.map_or("an array".to_owned(), |name| format!("`{name}`"))
    }

    pub(super) fn local_region(&mut self, ty: &Type) -> Region {
        let layout = Layout::of(ty);
        let columns = layout
            .scalars
            .iter()
            .zip(layout.counts)
            .map(|(scalar, len)| self.buffer("", *scalar, Storage::Local { len }))
            .collect();
        self.whole(columns)
    }

    pub(super) fn shared(
        &mut self,
        name: &str,
        memory: &Memory,
        scratch: Scratch,
        span: Span,
        frame: &Frame,
    ) -> Lowered {
        let dims: Vec<_> =
            memory.dims.iter().map(|dim| dim.known()).collect::<Option<_>>().ok_or(super::Halt::Dependent)?;
        let (layout, mut columns) = (Layout::of(&memory.element), Vec::new());
        for (scalar, count) in layout.scalars.into_iter().zip(layout.counts) {
            let bytes =
                dims.iter().fold(u64::from(count * scalar.bytes()), |bytes, dim| bytes.saturating_mul(*dim as u64));
            if bytes.saturating_add(self.shared.fixed + self.shared.scratch_top) > limits::SHARED_BYTES
                || dims.iter().any(|dim| *dim as u64 > limits::SHARED_BYTES)
            {
                return Err(self.past_limit(
                    format!("this passes the limit of {} bytes of shared memory", limits::SHARED_BYTES),
                    span,
                    frame,
                ));
            }
            let top = if scratch == Scratch::Overlaid { &mut self.shared.scratch_top } else { &mut self.shared.fixed };
            let offset = std::mem::replace(top, *top + bytes.next_multiple_of(16)) as u32;
            let shape = dims
                .iter()
                .map(|dim| *dim as u32)
                .chain(Some(count).filter(|count| *count != 1 || dims.is_empty()))
                .collect();
            columns.push(self.buffer(name, scalar, Storage::Shared { offset, shape, scratch: scratch != Scratch::No }));
        }
        if scratch == Scratch::Overlaid {
            self.shared.overlaid.extend(&columns);
        }
        let dims = dims.into_iter().map(|dim| self.b.constant(dim)).collect();
        Ok(Val::View(Rc::new(View::dense(self.whole(columns.into()), dims))))
    }

    /// The access of each column of a region, whose index counts values of type `unit`.
    pub(super) fn accesses(&mut self, region: &Region, unit: &Type, loc: Loc) -> Vec<Access> {
        if let Some(at) = &region.interleaved {
            return vec![self.interleaved_access(region, at, unit, loc)];
        }
        let access = |(buffer, count): (&BufferId, u32)| {
            let count = self.b.constant(i64::from(count));
            let (index, align) =
                (self.b.binary(BinaryOp::Mul, region.index, count), self.b.kernel.buffer(*buffer).scalar.bytes());
            Access { buffer: *buffer, index, offset: 0, allowed: region.allowed, align, is_last_read: false, loc }
        };
        region.columns.iter().zip(Layout::of(unit).counts).map(access).collect()
    }

    pub(super) fn load(&mut self, region: &Region, ty: &Type, span: Span, frame: &Frame) -> Lowered {
        let loc = self.loc(span, frame);
        self.load_at(region, ty, loc)
    }

    pub(super) fn load_at(&mut self, region: &Region, ty: &Type, loc: Loc) -> Lowered {
        if let Some(parts) = self.interleaved_parts(region, ty) {
            return parts
                .iter()
                .map(|(region, ty)| self.load_at(region, ty, loc))
                .collect::<Lowered<_>>()
                .map(Val::Items);
        }
        let accesses = self.accesses(region, ty, loc);
        self.load_from(accesses, ty)
    }

    pub(super) fn load_from(&mut self, accesses: Vec<Access>, ty: &Type) -> Lowered {
        let layout = Layout::of(ty);
        let scalars: Vec<_> =
            layout.order.iter().map(|column| self.b.kernel.new_value(layout.scalars[*column])).collect();
        for (access, results) in
            accesses.into_iter().zip(layout.split(scalars.clone())).filter(|(_, results)| !results.is_empty())
        {
            if matches!(self.b.kernel.buffer(access.buffer).storage, Storage::Param(_) | Storage::Shared { .. }) {
                self.origins.extend(results.iter().map(|result| (*result, (access.loc, Origin::Load))));
            }
            self.b.push(Stmt::Load { results, access });
        }
        let mut scalars = scalars.into_iter();
        assemble(ty, &mut || scalars.next())
    }

    pub(super) fn store(&mut self, region: &Region, value: &Val, ty: &Type, span: Span, frame: &Frame) {
        let loc = self.loc(span, frame);
        self.store_at(region, value, ty, loc);
    }

    pub(super) fn store_at(&mut self, region: &Region, value: &Val, ty: &Type, loc: Loc) {
        if let Some(parts) = self.interleaved_parts(region, ty) {
            return self.store_parts(parts, value, loc);
        }
        let accesses = self.accesses(region, ty, loc);
        self.store_to(accesses, value, ty);
    }

    pub(super) fn store_to(&mut self, accesses: Vec<Access>, value: &Val, ty: &Type) {
        let scalars = self.scalars(value);
        debug_assert_eq!(scalars.len(), scalar_count(ty));
        for (access, values) in
            accesses.into_iter().zip(Layout::of(ty).split(scalars)).filter(|(_, values)| !values.is_empty())
        {
            self.b.push(Stmt::Store { values, access });
        }
    }
}
