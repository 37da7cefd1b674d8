//! Values that lie as a host has them: structs in C's layout, and value arrays that are any distance apart.
//!
//! There is one buffer for each scalar type, and all start at the same address.

use kern_ir::interface as host;
use kern_ir::{self as ir, Access, BinaryOp, Loc};
use kern_typeck::types::Type;

use super::memory::Region;
use super::{Lowering, Val};

/// Where a value lies, in bytes: its region's index times `unit`, and then `offset`, and each index times its step.
#[derive(Clone)]
pub struct Interleaved {
    unit: u64,
    offset: u64,
    indices: Vec<(ir::Value, u64)>,
}

fn layout(ty: &Type) -> host::Type {
    ty.at_boundary(&|_| false).expect("it is a part of a kernel's parameter")
}

impl Interleaved {
    pub fn new(unit: u64) -> Interleaved {
        Interleaved { unit, offset: 0, indices: Vec::new() }
    }

    pub fn unit(&self) -> u64 {
        self.unit
    }

    /// The field of type `ty` that follows the fields `before`.
    pub fn field(&self, before: &[&Type], ty: &Type) -> Interleaved {
        let fields = before.iter().chain([&ty]).map(|ty| (String::new(), layout(ty))).collect();
        let start = host::Struct::new(String::new(), fields, Vec::new(), false).offsets().last().unwrap_or(0);
        Interleaved { offset: self.offset + start, ..self.clone() }
    }

    /// An item of a value array.
    pub fn item(&self, index: ir::Value, ty: &Type) -> Interleaved {
        Interleaved { indices: [&self.indices[..], &[(index, layout(ty).bytes())]].concat(), ..self.clone() }
    }
}

impl Lowering<'_> {
    /// The access of a number, or of a value array of them.
    pub(super) fn interleaved_access(&mut self, region: &Region, at: &Interleaved, ty: &Type, loc: Loc) -> Access {
        let own =
            region.columns.iter().find(|buffer| Some(self.b.kernel.buffer(**buffer).scalar) == ty.leaf().storage());
        let buffer = *own.expect("each scalar type of an element has its buffer");
        let align = self.b.kernel.buffer(buffer).scalar.bytes();
        let mut index = self.b.constant((at.offset / u64::from(align)) as i64);
        for &(count, bytes) in [(region.index, at.unit)].iter().chain(&at.indices) {
            let step = self.b.constant((bytes / u64::from(align)) as i64);
            let distance = self.b.binary(BinaryOp::Mul, count, step);
            index = self.b.binary(BinaryOp::Add, distance, index);
        }
        Access { buffer, index, offset: 0, allowed: region.allowed, align, is_last_read: false, loc }
    }

    /// The items or fields of a value that no one access reaches, each with its type.
    pub(super) fn interleaved_parts<'t>(&mut self, region: &Region, ty: &'t Type) -> Option<Vec<(Region, &'t Type)>> {
        let at = region.interleaved.as_ref().filter(|_| ty.leaf().storage().is_none())?;
        let fields = ty.fields();
        Some(match ty {
            Type::Array(item, len) => {
                let mut at = |index: i64| Some(at.item(self.b.constant(index), item));
                (0..len.known()?).map(|index| (Region { interleaved: at(index), ..region.clone() }, &**item)).collect()
            }
            _ => (0..fields.len()).map(|at| (region.field(&fields[..at], fields[at]), fields[at])).collect(),
        })
    }

    pub(super) fn store_parts(&mut self, parts: Vec<(Region, &Type)>, value: &Val, loc: Loc) {
        let values = value.items().unwrap_or_default();
        parts.iter().zip(&*values).for_each(|((region, ty), value)| self.store_at(region, value, ty, loc));
    }
}
