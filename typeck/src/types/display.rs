//! Types as Kern source spells them.

use std::fmt;

use super::{GenericArg, Len, Type};

/// Items with commas between them.
pub fn commas<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Len {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.known().map_or(Ok(()), |len| write!(f, "{len}"))?;
        if self.known().is_none() { f.write_str("_") } else { Ok(()) }
    }
}

impl fmt::Display for GenericArg {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            GenericArg::Type(ty) => ty.fmt(f),
            GenericArg::Const(value) => value.fmt(f),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Type::Unknown(_) | Type::Param(_) => f.write_str("_"),
            Type::Never => f.write_str("!"),
            Type::Int => f.write_str("{integer}"),
            Type::Float => f.write_str("{float}"),
            Type::Scalar(scalar) => scalar.fmt(f),
            Type::Float8(format) => format.fmt(f),
            Type::Array(item, len) => write!(f, "[{item}; {len}]"),
            Type::Tile(item, [rows, columns]) => write!(f, "Tile<{item}, {rows}, {columns}>"),
            Type::Tuple(items) if items.len() == 1 => write!(f, "({},)", items[0]),
            Type::Tuple(items) => write!(f, "({})", commas(items.iter())),
            Type::Struct(record) if record.arguments.is_empty() => f.write_str(&record.name.text),
            Type::Struct(record) => write!(f, "{}<{}>", record.name.text, commas(&record.arguments)),
            Type::Memory(memory) => {
                write!(f, "{}{}[{}]", if memory.writable { "mut " } else { "" }, memory.element, commas(&memory.dims))
            }
            Type::Str => f.write_str("str"),
            Type::Function(function) if function.result.is_unit() => write!(f, "fn({})", commas(&function.params)),
            Type::Function(function) => write!(f, "fn({}) -> {}", commas(&function.params), function.result),
            Type::Kernel => f.write_str("kernel"),
            Type::Block => f.write_str("Block"),
            Type::Warp(width) => write!(f, "Warp<{width}>"),
        }
    }
}
