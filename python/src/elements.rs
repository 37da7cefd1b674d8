//! What an array's elements are, beyond scalars: 8-bit floats, complex numbers and NumPy's records.

use kern::ir::interface::Type;
use kern::{Float8, HostArgument, HostField, HostType, HostValue, Offer, Scalar};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::dlpack::View;

pub enum Holds {
    Scalars,
    /// Its scalars are `u8`.
    Float8(Float8),
    /// Its last axis has the two parts.
    Complex,
    /// Its last axis has the bytes of each.
    Records(Box<Record>),
}

/// A `kern._structs.Record`.
#[derive(FromPyObject)]
pub struct Record {
    size: u64,
    /// Each field of numbers: its path, their type, its shape, and the byte of each.
    columns: Vec<(String, String, Vec<u32>, Vec<u64>)>,
}

const COMPLEX: [(&str, Scalar); 2] = [("c64", Scalar::F32), ("c128", Scalar::F64)];

impl Holds {
    /// For a name such as `f32`, `f8e4m3` or `c64`, with the length of the axis that it adds.
    pub fn named(name: &str) -> Option<(Scalar, Holds, Option<u64>)> {
        let complex =
            COMPLEX.into_iter().find(|(own, _)| *own == name).map(|(_, part)| (part, Holds::Complex, Some(2)));
        let float8 = Float8::from_name(name).map(|format| (Scalar::U8, Holds::Float8(format), None));
        complex.or(float8).or(Scalar::from_name(name).map(|scalar| (scalar, Holds::Scalars, None)))
    }

    pub fn float8(&self) -> Option<Float8> {
        if let Holds::Float8(format) = self { Some(*format) } else { None }
    }
}

impl Record {
    pub fn into_holds(self) -> (Scalar, Holds, Option<u64>) {
        let size = self.size;
        (Scalar::U8, Holds::Records(Box::new(self)), Some(size))
    }

    /// Whether its numbers lie where those of a struct with the same fields do.
    fn lies_as(&self, record: &Type) -> Result<bool, String> {
        let columns = record.columns();
        if let Some((path, ..)) = self.columns.iter().find(|own| columns.iter().all(|column| column.path != own.0)) {
            return Err(format!("got the field `{}`, which `{record}` does not have", &path[1..]));
        }
        columns.iter().try_fold(self.size == record.bytes(), |is_same, column| {
            let (name, ty) = (&column.path[1..], &column.ty);
            let own = self.columns.iter().find(|own| own.0 == column.path);
            let (_, number, shape, offsets) = own.ok_or_else(|| format!("got no field `{name}`"))?;
            if *number != ty.leaf().to_string() || *shape != ty.shape() {
                let own = shape.iter().rev().fold(number.clone(), |item, len| format!("[{item}; {len}]"));
                return Err(format!("its field `{name}` is `{own}`, and not `{ty}`"));
            }
            Ok(is_same && *offsets == column.offsets())
        })
    }
}

fn offer(name: String, number: Scalar, holds: &Holds, shape: Vec<u64>) -> Offer {
    Offer::new(HostArgument { name, ty: HostType::Exact(number), shape }, holds.float8())
}

impl View {
    /// What it tells of the instance that it wants. The error is what it holds, if the field takes no such thing.
    pub fn offers(&self, field: &HostField) -> Result<Vec<Offer>, &'static str> {
        let name = &field.param.name;
        let column = |(path, number, inner, _): &(String, String, Vec<u32>, _)| {
            let outer = self.shape[..self.shape.len() - 1].iter().copied();
            let ((number, holds, _), inner) = (Holds::named(number)?, inner.iter().map(|&len| len.into()));
            Some(offer(format!("{name}{path}"), number, &holds, outer.chain(inner).collect()))
        };
        match &self.holds {
            Holds::Complex if field.columns.is_empty() => Err("complex numbers"),
            Holds::Records(_) if field.columns.is_empty() => Err("structs"),
            Holds::Records(record) => Ok(record.columns.iter().filter_map(column).collect()),
            holds => Ok(vec![offer(name.clone(), self.scalar, holds, self.shape.to_vec())]),
        }
    }

    /// Sees it as an array of such elements, if it is one but for what a plan checks. The error follows "but".
    pub fn fit(&mut self, element: &Type) -> Result<(), String> {
        let (leaf, own) = (element.leaf(), self.holds.float8().map_or(Type::Scalar(self.scalar), Type::Float8));
        match (&self.holds, leaf) {
            (Holds::Scalars, Type::Scalar(_)) => Ok(()),
            (Holds::Complex, _) if leaf.record().is_some_and(|record| record.is_complex) => Ok(()),
            (Holds::Complex, _) => Err("got complex numbers".to_owned()),
            (Holds::Records(record), Type::Struct(_)) if record.lies_as(leaf)? => {
                self.scalar = leaf.widest();
                self.shape.last_mut().into_iter().for_each(|len| *len /= u64::from(leaf.widest().bytes()));
                self.strides.last_mut().into_iter().for_each(|stride| *stride = leaf.widest().bytes().into());
                Ok(())
            }
            (Holds::Records(_), Type::Struct(_)) => {
                self.foreign = Some(format!("its fields do not lie as those of `{leaf}` do"));
                Ok(())
            }
            (Holds::Records(_), _) => Err("got an array of structs".to_owned()),
            _ if leaf.uniform().as_ref() == Some(&own) => Ok(()),
            _ => Err(format!("got an array of `{own}`")),
        }
    }
}

/// The name of the numbers in which any framework holds such elements, and how many axes it has fewer than a plan.
pub fn number_name(element: &Type) -> Option<(&'static str, usize)> {
    let complex = COMPLEX.iter().find(|(_, part)| *part == element.widest());
    match (element.uniform()?, complex) {
        (_, Some((name, _))) if element.record().is_some_and(|record| record.is_complex) => Some((name, 1)),
        (Type::Float8(format), _) => Some((format.name(), 0)),
        (number, _) => Some((number.widest().name(), 0)),
    }
}

/// A type as `kern._structs.Layout` has it.
pub fn layout<'py>(py: Python<'py>, ty: &Type) -> PyResult<Bound<'py, PyAny>> {
    match ty {
        Type::Array(..) => (layout(py, ty.leaf())?, PyTuple::new(py, ty.shape())?).into_bound_py_any(py),
        Type::Struct(_) if let Some((name, 1)) = number_name(ty) => name.into_bound_py_any(py),
        Type::Struct(record) => {
            let (names, types): (Vec<_>, Vec<_>) =
                record.fields.iter().map(|(name, ty)| (name, layout(py, ty))).unzip();
            let types = PyTuple::new(py, types.into_iter().collect::<PyResult<Vec<_>>>()?)?;
            let offsets = PyTuple::new(py, record.offsets().collect::<Vec<_>>())?;
            (PyTuple::new(py, names)?, types, offsets, ty.bytes()).into_bound_py_any(py)
        }
        _ => ty.to_string().into_bound_py_any(py),
    }
}

/// A constant as the Python value that a factory would take for it.
pub fn constant<'py>(py: Python<'py>, value: &HostValue) -> PyResult<Bound<'py, PyAny>> {
    let all =
        |items: &mut dyn Iterator<Item = &HostValue>| items.map(|it| constant(py, it)).collect::<PyResult<Vec<_>>>();
    match value {
        HostValue::Bool(flag) => flag.into_bound_py_any(py),
        HostValue::Int(number) => number.into_bound_py_any(py),
        HostValue::Float(number) => number.into_bound_py_any(py),
        HostValue::Str(text) => text.into_bound_py_any(py),
        HostValue::Array(items) => all(&mut items.iter())?.into_bound_py_any(py),
        HostValue::Tuple(items) => PyTuple::new(py, all(&mut items.iter())?)?.into_bound_py_any(py),
        HostValue::Struct(name, fields) => {
            let names = PyTuple::new(py, fields.iter().map(|(name, _)| name))?;
            let values = all(&mut fields.iter().map(|(_, value)| value))?;
            py.import("kern._structs")?.call_method1("struct_value", (name, names, values))
        }
        _ => Ok(py.None().into_bound(py)),
    }
}
