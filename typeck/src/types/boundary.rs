//! Types as a host sees them.

use std::sync::Arc;

use kern_grammar::FileId;
use kern_ir::interface as host;

use super::Type;

impl Type {
    /// `None` unless it is made of numbers, arrays and structs with fields, and is known.
    pub fn at_boundary(&self, is_standard: &dyn Fn(FileId) -> bool) -> Option<host::Type> {
        Some(match self {
            Type::Scalar(scalar) => host::Type::Scalar(*scalar),
            Type::Float8(format) => host::Type::Float8(*format),
            Type::Array(item, len) => host::Type::Array(Arc::new(item.at_boundary(is_standard)?), len.known()? as u32),
            Type::Memory(memory) => host::Type::Memory {
                element: Arc::new(memory.element.at_boundary(is_standard)?),
                is_writable: memory.writable,
            },
            Type::Struct(record) if !record.fields.is_empty() => {
                let (declared, dims) = record.fields.split_at(record.declared_fields().len());
                let fields = declared
                    .iter()
                    .map(|field| Some((field.name.text.to_string(), field.ty.at_boundary(is_standard)?)));
                let dims = dims.iter().map(|dim| dim.name.text.to_string()).collect();
                let is_complex = self.is_complex(is_standard);
                let record = host::Struct::new(self.to_string(), fields.collect::<Option<_>>()?, dims, is_complex);
                host::Type::Struct(Arc::new(record))
            }
            _ => return None,
        })
    }

    /// Whether it is `linalg`'s `Complex`.
    pub fn is_complex(&self, is_standard: &dyn Fn(FileId) -> bool) -> bool {
        self.declared_struct().is_some_and(|it| &*it.name.text == "Complex" && is_standard(it.name.span.file))
    }

    /// Whether a host could pass it, once all that is unknown in it is known.
    pub fn may_cross_boundary(&self) -> bool {
        match self {
            _ if self.suppresses_errors() || self.is_stand_in() => true,
            Type::Scalar(_) | Type::Float8(_) => true,
            Type::Array(item, _) => item.may_cross_boundary(),
            Type::Memory(memory) => memory.element.may_cross_boundary(),
            Type::Struct(record) => {
                !record.fields.is_empty() && self.fields().into_iter().all(Type::may_cross_boundary)
            }
            _ => false,
        }
    }

    /// How many fields that are no structs it has, at any depth. Any other type is one.
    pub fn leaf_fields(&self) -> u64 {
        match self.memory().map_or(self, |memory| &memory.element).leaf() {
            record @ Type::Struct(_) => record.fields().into_iter().map(Type::leaf_fields).sum(),
            _ => 1,
        }
    }
}
