//! The types that a host can pass, which lie in memory as C's do.

use std::fmt;
use std::sync::Arc;

use crate::{Element, Float8, Scalar};

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Type {
    Scalar(Scalar),
    Float8(Float8),
    Array(Arc<Type>, u32),
    Struct(Arc<Struct>),
    /// A memory array of such elements. It has no size, and nor has a struct that holds one.
    Memory {
        element: Arc<Type>,
        is_writable: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Struct {
    /// With its generic arguments, as in `Quat<f32>`.
    pub name: String,
    pub fields: Vec<(String, Type)>,
    /// The dimensions that its memory arrays declare, `_` for each unnamed one.
    pub dims: Vec<String>,
    /// Whether it is `linalg`'s `Complex`.
    pub is_complex: bool,
}

/// One field of numbers, from all the structs of a value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Column {
    /// The fields that lead to it, each after a dot. A type without structs is one column, with an empty path.
    pub path: String,
    /// The value arrays on the way, around a scalar or an 8-bit float.
    pub ty: Type,
    /// The byte at which its first scalar lies.
    start: u64,
    /// The bytes from one item to the next, for each of those arrays.
    steps: Vec<u64>,
}

impl Struct {
    pub fn new(name: String, fields: Vec<(String, Type)>, dims: Vec<String>, is_complex: bool) -> Struct {
        Struct { name, fields, dims, is_complex }
    }

    /// The byte at which each field starts.
    pub fn offsets(&self) -> impl Iterator<Item = u64> {
        self.fields.iter().scan(0u64, |end, (_, ty)| {
            let start = end.next_multiple_of(ty.widest().bytes().into());
            *end = start + ty.bytes();
            Some(start)
        })
    }
}

impl Type {
    /// What its value arrays nest around.
    pub fn leaf(&self) -> &Type {
        if let Type::Array(item, _) = self { item.leaf() } else { self }
    }

    /// The lengths of those arrays, outermost first.
    pub fn shape(&self) -> Vec<u32> {
        if let Type::Array(item, len) = self { [vec![*len], item.shape()].concat() } else { Vec::new() }
    }

    /// The struct that it is, or is any kind of array of.
    pub fn record(&self) -> Option<&Arc<Struct>> {
        match self {
            Type::Struct(record) => Some(record),
            Type::Array(item, _) | Type::Memory { element: item, .. } => item.record(),
            Type::Scalar(_) | Type::Float8(_) => None,
        }
    }

    pub fn float8(&self) -> Option<Float8> {
        if let Type::Float8(format) = self.leaf() { Some(*format) } else { None }
    }

    pub fn has_memory(&self) -> bool {
        match self {
            Type::Struct(record) => record.fields.iter().any(|(_, ty)| ty.has_memory()),
            _ => matches!(self, Type::Memory { .. }),
        }
    }

    /// The first of its widest scalars, whose size is its alignment.
    pub fn widest(&self) -> Scalar {
        match self {
            Type::Scalar(scalar) => *scalar,
            Type::Float8(_) => Scalar::U8,
            Type::Array(item, _) | Type::Memory { element: item, .. } => item.widest(),
            Type::Struct(record) => {
                let scalars = record.fields.iter().rev().map(|(_, ty)| ty.widest());
                scalars.max_by_key(|scalar| scalar.bytes()).unwrap_or(Scalar::U8)
            }
        }
    }

    /// Its size, with padding.
    pub fn bytes(&self) -> u64 {
        match self {
            Type::Scalar(_) | Type::Float8(_) => self.widest().bytes().into(),
            Type::Array(item, len) => item.bytes() * u64::from(*len),
            Type::Struct(record) => {
                let end = record.offsets().zip(&record.fields).last().map_or(0, |(start, (_, ty))| start + ty.bytes());
                end.next_multiple_of(self.widest().bytes().into())
            }
            Type::Memory { .. } => 0,
        }
    }

    /// Each scalar type that its numbers are stored as, starting with the [widest](Type::widest).
    pub fn scalars(&self) -> Vec<Scalar> {
        let mut scalars = vec![self.widest()];
        for scalar in self.columns().iter().map(|column| column.ty.widest()) {
            scalars.extend(Some(scalar).filter(|scalar| !scalars.contains(scalar)));
        }
        scalars
    }

    /// Whether it has the other's fields, of the same types and in the same places, whatever its structs are called.
    pub fn lies_as(&self, other: &Type) -> bool {
        self.bytes() == other.bytes() && self.columns() == other.columns()
    }

    /// The scalar or 8-bit float that all its numbers are, if they are of one type.
    pub fn uniform(&self) -> Option<Type> {
        let columns = self.columns();
        let first = columns.first()?.ty.leaf();
        columns.iter().all(|column| column.ty.leaf() == first).then(|| first.clone())
    }

    /// Its bytes seen as one of its [scalars](Type::scalars): a struct is one more axis.
    pub fn element_of(&self, scalar: Scalar) -> Element {
        let row = self.record().map(|_| (self.leaf().bytes() / u64::from(scalar.bytes())) as u32);
        Element { scalar, shape: self.shape().into_iter().chain(row).collect() }
    }

    pub fn element(&self) -> Element {
        self.element_of(self.widest())
    }

    /// The column and the byte of each of its numbers, in the order in which they lie.
    pub fn order(&self) -> Vec<(usize, u64)> {
        let places = |(at, column): (usize, Column)| column.offsets().into_iter().map(move |offset| (at, offset));
        let mut order: Vec<_> = self.columns().into_iter().enumerate().flat_map(places).collect();
        order.sort_by_key(|(_, offset)| *offset);
        order
    }

    /// In the order of the fields.
    pub fn columns(&self) -> Vec<Column> {
        match self {
            Type::Scalar(_) | Type::Float8(_) => {
                vec![Column { path: String::new(), ty: self.clone(), start: 0, steps: Vec::new() }]
            }
            Type::Array(item, len) => {
                let repeated = |column: Column| Column {
                    ty: Type::Array(Arc::new(column.ty), *len),
                    steps: [vec![item.bytes()], column.steps].concat(),
                    ..column
                };
                item.columns().into_iter().map(repeated).collect()
            }
            Type::Struct(record) => (record.fields.iter().zip(record.offsets()))
                .flat_map(|((name, ty), offset)| {
                    let within = move |column: Column| Column {
                        path: format!(".{name}{}", column.path),
                        start: offset + column.start,
                        ..column
                    };
                    ty.columns().into_iter().map(within)
                })
                .collect(),
            Type::Memory { .. } => Vec::new(),
        }
    }
}

impl Column {
    /// The byte at which each of its scalars lies in the whole, in row order.
    pub fn offsets(&self) -> Vec<u64> {
        let spread = |starts: Vec<u64>, (len, step): (u32, &u64)| {
            starts.into_iter().flat_map(|start| (0..len.into()).map(move |at: u64| start + at * step)).collect()
        };
        self.ty.shape().into_iter().zip(&self.steps).fold(vec![self.start], spread)
    }
}

impl From<&Element> for Type {
    fn from(element: &Element) -> Type {
        element.shape.iter().rev().fold(Type::Scalar(element.scalar), |item, len| Type::Array(Arc::new(item), *len))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Type::Scalar(scalar) => scalar.fmt(f),
            Type::Float8(format) => format.fmt(f),
            Type::Array(item, len) => write!(f, "[{item}; {len}]"),
            Type::Struct(record) => f.write_str(&record.name),
            Type::Memory { element, is_writable } => write!(f, "{}{element}[]", if *is_writable { "mut " } else { "" }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_struct_lies_as_in_c() {
        let record = |fields: Vec<(&str, Type)>| {
            let fields = fields.into_iter().map(|(name, ty)| (name.to_owned(), ty)).collect();
            Type::Struct(Arc::new(Struct::new(String::new(), fields, Vec::new(), false)))
        };
        let inner = record(vec![("a", Type::Scalar(Scalar::I16)), ("b", Type::Scalar(Scalar::U8))]);
        let pair = Type::Array(Arc::new(inner), 2);
        let outer = record(vec![("odd", Type::Scalar(Scalar::Bool)), ("pair", pair), ("x", Type::Scalar(Scalar::F64))]);
        let columns: Vec<_> = outer.columns().iter().map(|it| format!("{} {:?}", it.path, it.offsets())).collect();
        assert_eq!(columns, [".odd [0]", ".pair.a [2, 6]", ".pair.b [4, 8]", ".x [16]"]);
        assert_eq!((outer.bytes(), outer.element().to_string()), (24, "[f64; 3]".to_owned()));
    }
}
