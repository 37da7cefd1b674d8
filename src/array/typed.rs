//! Arrays of 8-bit floats, which are `u8`s, and of structs, which are their widest scalar with one more axis.

use kern_ir::interface::{Column, Type};
use kern_ir::{Constant, Float8, Scalar};
use kern_runtime::shape_text;

use super::Array;
use crate::{Error, Result};

impl Array {
    /// The format of its numbers, if they are 8-bit floats.
    pub fn float8(&self) -> Option<Float8> {
        self.holds.as_ref()?.float8()
    }

    /// Rounds each number to an 8-bit float, as Kern's `as` does. [`Array::cast`] goes back.
    pub fn to_float8(&self, format: Float8) -> Result<Array> {
        let bits = |index| Ok(Constant::from_bits(Scalar::U8, format.encode(self.number(index).as_float()).into()));
        Ok(Array::generate(Scalar::U8, &self.shape, bits)?.holding(&Type::Float8(format)))
    }

    /// The struct that it is an array of, if it is.
    pub fn record(&self) -> Option<&Type> {
        self.holds.as_ref().filter(|ty| ty.record().is_some())
    }

    /// An array of a struct from [`Module::find_type`](crate::Module::find_type), given each of its fields of numbers
    /// under a name such as `mass` or `q.x`.
    pub fn from_fields(record: &Type, fields: &[(&str, &Array)]) -> Result<Array> {
        let columns = record.columns();
        let refuse = |problem: String| Error::usage(format!("an array of `{record}` {problem}"));
        if !matches!(record, Type::Struct(_)) || record.has_memory() {
            return Err(refuse("is none of structs".to_owned()));
        }
        if let Some((name, _)) = fields.iter().find(|(name, _)| columns.iter().all(|it| it.path[1..] != **name)) {
            return Err(refuse(format!("has no field `{name}`")));
        }
        let mut whole: Option<(Array, &str)> = None;
        for column in &columns {
            let (name, ty) = (&column.path[1..], &column.ty);
            let field = fields.iter().find(|(own, _)| *own == name);
            let (_, field) = field.ok_or_else(|| refuse(format!("needs the field `{name}`")))?;
            let inner: Vec<_> = ty.shape().into_iter().map(u64::from).collect();
            let outer = field.shape.strip_suffix(&inner[..]).filter(|_| field.type_name() == ty.leaf().to_string());
            let got = || format!("`{}` of the shape {}", field.type_name(), shape_text(&field.shape));
            let outer = outer.ok_or_else(|| refuse(format!("has `{ty}` for `{name}`, but got {}", got())))?;
            let shape = [outer, &[record.element().count().into()]].concat();
            let (array, first) = match &mut whole {
                Some(whole) => whole,
                None => whole.insert((Array::zeros(record.widest(), &shape)?.holding(record), name)),
            };
            if array.shape != shape {
                let (own, theirs) = (shape_text(outer), shape_text(&array.shape[..array.shape.len() - 1]));
                return Err(refuse(format!("has one shape, but `{first}` has {theirs} and `{name}` has {own}")));
            }
            let (size, bytes) = (field.scalar.bytes() as usize, array.bytes_mut());
            let numbers = field.bytes().chunks_exact(size).zip(places(record, column));
            numbers.for_each(|(number, at)| bytes[at..][..size].copy_from_slice(number));
        }
        whole.map(|(array, _)| array).ok_or_else(|| refuse("has no numbers".to_owned()))
    }

    /// Each field of numbers of an array of structs, under a name such as `mass` or `q.x`. Any other array has none.
    pub fn fields(&self) -> Result<Vec<(String, Array)>> {
        let Some(record) = self.record() else { return Ok(Vec::new()) };
        let field = |column: &Column| {
            let outer = self.shape[..self.shape.len() - 1].iter().copied();
            let shape: Vec<_> = outer.chain(column.ty.shape().into_iter().map(u64::from)).collect();
            let mut field = Array::zeros(column.ty.widest(), &shape)?.holding(&column.ty);
            let size = field.scalar.bytes() as usize;
            let numbers = field.bytes_mut().chunks_exact_mut(size).zip(places(record, column));
            numbers.for_each(|(number, at)| number.copy_from_slice(&self.bytes()[at..][..size]));
            Ok((column.path[1..].to_owned(), field))
        };
        record.columns().iter().map(field).collect()
    }

    /// The same bits as an array of elements of this type.
    pub(crate) fn holding(self, element: &Type) -> Array {
        Array { holds: Some(element.leaf().clone()).filter(|leaf| !matches!(leaf, Type::Scalar(_))), ..self }
    }

    pub(crate) fn type_name(&self) -> String {
        self.holds.as_ref().map_or_else(|| self.scalar.to_string(), Type::to_string)
    }

    pub(crate) fn numbers(&self) -> impl ExactSizeIterator<Item = Constant> {
        (0..self.len).map(|index| self.number(index))
    }

    /// One scalar, or the `f32` that an 8-bit float is.
    pub(crate) fn number(&self, index: usize) -> Constant {
        let scalar = self.get(index);
        self.float8().map_or(scalar, |format| (format.decode(scalar.bits as u8) as f32).into())
    }
}

/// The byte of each of a column's numbers, in one struct after another. It has no end unless the column is empty.
fn places(record: &Type, column: &Column) -> impl Iterator<Item = usize> {
    let (size, offsets) = (record.bytes(), column.offsets());
    let structs = (0..if offsets.is_empty() { 0 } else { u64::MAX }).map(move |index| index * size);
    structs.flat_map(move |start| offsets.clone().into_iter().map(move |offset| (start + offset) as usize))
}
