//! NumPy's structured and complex types in a `.npy` header.
//!
//! Such a header is read here, since the time of `npyz`'s parser is exponential in how deeply it nests.

use std::io::{self, Read, Write};
use std::sync::Arc;

use kern_ir::Scalar;
use kern_ir::interface::{Struct, Type};

use super::literal::{MAX_RANK, excerpt};
use super::{as_io, invalid, npy};
use crate::Array;
use crate::array::len_of;

/// As much of Python's literals as a header has. A list, a tuple and a dict are alike.
enum Literal<'a> {
    Word(&'a str),
    Items(Vec<Literal<'a>>),
}

/// A type, and where its numbers lie in the file.
struct Stored {
    /// `None` for padding.
    ty: Option<Type>,
    bytes: u64,
    /// For each number: its byte, its size, and whether it is big-endian.
    numbers: Vec<(u64, usize, bool)>,
}

/// The language's own limit on the numbers in one value.
const MOST_NUMBERS: u64 = 1 << 20;

fn damaged() -> io::Error {
    invalid("its `.npy` header is damaged")
}

fn literal<'a>(rest: &mut &'a str, depth: usize) -> Option<Literal<'a>> {
    let skip = |rest: &mut &str| *rest = rest.trim_start_matches([' ', ',', ':']);
    skip(rest);
    if let Some(inside) = rest.strip_prefix(['(', '[', '{']).filter(|_| depth < MAX_RANK) {
        let mut items = Vec::new();
        *rest = inside;
        loop {
            skip(rest);
            match rest.strip_prefix([')', ']', '}']) {
                Some(after) => break *rest = after,
                None => items.push(literal(rest, depth + 1)?),
            }
        }
        return Some(Literal::Items(items));
    }
    let word;
    (word, *rest) = match rest.strip_prefix('\'') {
        Some(quoted) => quoted.split_once('\'')?,
        None => rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric()).filter(|len| *len > 0)?),
    };
    Some(Literal::Word(word))
}

fn shape_of(literal: &Literal) -> io::Result<Vec<u64>> {
    let Literal::Items(items) = literal else { return Err(damaged()) };
    let len = |item: &Literal| if let Literal::Word(word) = item { word.parse().ok() } else { None };
    items.iter().map(len).collect::<Option<Vec<_>>>().filter(|shape| shape.len() <= MAX_RANK).ok_or_else(damaged)
}

fn record(name: &str, fields: Vec<(String, Type)>, is_complex: bool) -> Type {
    Type::Struct(Arc::new(Struct::new(name.to_owned(), fields, Vec::new(), is_complex)))
}

fn stored(descr: &Literal) -> io::Result<Stored> {
    let fields = match descr {
        Literal::Items(fields) => fields,
        Literal::Word(word) => return stored_number(word),
    };
    let (mut whole, mut named) = (Stored { ty: None, bytes: 0, numbers: Vec::new() }, Vec::new());
    for field in fields {
        let Literal::Items(field) = field else { return Err(damaged()) };
        let [Literal::Word(name), descr, rest @ ..] = &field[..] else { return Err(damaged()) };
        let (own, shape) = (stored(descr)?, rest.first().map_or(Ok(Vec::new()), shape_of)?);
        let fits = |count: &u64| {
            count.saturating_mul(own.numbers.len().max(1) as u64) < MOST_NUMBERS - whole.numbers.len() as u64
        };
        let count =
            len_of(&shape).filter(fits).filter(|_| shape.iter().all(|len| *len < MOST_NUMBERS)).ok_or_else(damaged)?;
        let end =
            own.bytes.checked_mul(count).and_then(|bytes| bytes.checked_add(whole.bytes)).filter(|end| *end < 1 << 32);
        let start = std::mem::replace(&mut whole.bytes, end.ok_or_else(damaged)?);
        if !name.is_empty() {
            let ty = own.ty.ok_or_else(|| invalid(format!("its field `{}` is not of numbers", excerpt(name))))?;
            named.push((
                name.to_string(),
                shape.iter().rev().fold(ty, |ty, len| Type::Array(Arc::new(ty), *len as u32)),
            ));
            for start in (0..count).map(|item| start + item * own.bytes) {
                whole.numbers.extend(own.numbers.iter().map(|&(at, size, is_big)| (start + at, size, is_big)));
            }
        }
    }
    Ok(Stored { ty: (!named.is_empty()).then(|| record("record", named, false)), ..whole })
}

fn stored_number(descr: &str) -> io::Result<Stored> {
    let (is_big, code) = (descr.starts_with('>'), descr.trim_start_matches(['<', '>', '|', '=']));
    let bytes = code.get(1..).and_then(|size| size.parse().ok()).unwrap_or(0);
    let ty = match code {
        "c8" | "c16" => {
            let part = Type::Scalar(if bytes == 8 { Scalar::F32 } else { Scalar::F64 });
            let fields = ["re", "im"].map(|name| (name.to_owned(), part.clone()));
            Some(record(&format!("Complex<{part}>"), fields.into(), true))
        }
        _ => npy::number_type(code),
    };
    let numbers =
        ty.iter().flat_map(|ty| ty.order().into_iter().map(|(_, at)| (at, ty.widest().bytes() as usize, is_big)));
    Ok(Stored { numbers: numbers.collect(), ty, bytes })
}

/// The array after a header, and whether it is in column order.
pub(super) fn read(header: &str, mut from: impl Read) -> io::Result<(Array, bool)> {
    let Some(Literal::Items(items)) = literal(&mut header.trim_start(), 0) else { return Err(damaged()) };
    let value = |key: &str| {
        let mut pairs = items.chunks_exact(2);
        pairs.find(|pair| matches!(pair[0], Literal::Word(own) if own == key)).map(|pair| &pair[1]).ok_or_else(damaged)
    };
    let (Stored { ty, bytes, numbers }, outer) = (stored(value("descr")?)?, shape_of(value("shape")?)?);
    let ty = ty
        .filter(|_| !numbers.is_empty())
        .ok_or_else(|| invalid("it holds a type of NumPy's that Kern does not have"))?;
    let element = ty.element();
    let shape: Vec<_> = outer.into_iter().chain(element.shape.iter().map(|&len| len.into())).collect();
    let (mut array, places) = (Array::zeros(element.scalar, &shape).map_err(as_io)?.holding(&ty), ty.order());
    let mut item = Vec::new();
    for own in array.bytes_mut().chunks_exact_mut(ty.bytes() as usize) {
        item.clear();
        if from.by_ref().take(bytes).read_to_end(&mut item)? as u64 != bytes {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        for (&(from, size, is_big), (_, to)) in numbers.iter().zip(&places) {
            let number = &mut own[*to as usize..][..size];
            number.copy_from_slice(&item[from as usize..][..size]);
            if is_big {
                number.reverse();
            }
        }
    }
    Ok((array, matches!(value("fortran_order")?, Literal::Word("True"))))
}

/// The same type with an `f32` for each number that NumPy does not have.
fn widened(ty: &Type) -> Type {
    match ty {
        Type::Scalar(Scalar::BF16) | Type::Float8(_) => Type::Scalar(Scalar::F32),
        Type::Array(item, len) => Type::Array(Arc::new(widened(item)), *len),
        Type::Struct(own) => {
            record(&own.name, own.fields.iter().map(|(name, ty)| (name.clone(), widened(ty))).collect(), own.is_complex)
        }
        _ => ty.clone(),
    }
}

fn tuple(lengths: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    format!("({})", lengths.into_iter().map(|len| format!("{len},")).collect::<String>())
}

fn descr(ty: &Type) -> String {
    let Some(record) = ty.record() else { return format!("'{}'", npy::type_code(ty.widest())) };
    if record.is_complex {
        return format!("'<c{}'", ty.leaf().bytes());
    }
    let (mut fields, mut end) = (String::new(), 0);
    let padding = |bytes: u64| if bytes > 0 { format!("('', '|V{bytes}'), ") } else { String::new() };
    for ((name, ty), start) in record.fields.iter().zip(record.offsets()) {
        let shape = if ty.shape().is_empty() { String::new() } else { format!(", {}", tuple(ty.shape())) };
        fields += &format!("{}('{name}', {}{shape}), ", padding(start - end), descr(ty));
        end = start + ty.bytes();
    }
    format!("[{fields}{}]", padding(ty.leaf().bytes() - end))
}

pub(super) fn write(to: &mut impl Write, array: &Array, record: &Type) -> io::Result<()> {
    let wide = widened(record);
    if wide != *record {
        let fields = array.fields().map_err(as_io)?.into_iter().zip(wide.columns());
        let cast = |((name, field), column): ((_, Array), kern_ir::interface::Column)| {
            Ok((name, field.cast(column.ty.widest())?))
        };
        let fields: Vec<(String, _)> = fields.map(cast).collect::<crate::Result<_>>().map_err(as_io)?;
        let fields: Vec<_> = fields.iter().map(|(name, field)| (&**name, field)).collect();
        return write(to, &Array::from_fields(&wide, &fields).map_err(as_io)?, &wide);
    }
    let shape = tuple(&array.shape()[..array.shape().len() - 1]);
    let mut header = format!("{{'descr': {}, 'fortran_order': False, 'shape': {shape}, }}", descr(record));
    // Version 2 has room for any length, and the data starts at a multiple of 64.
    header += &" ".repeat((header.len() + 13).next_multiple_of(64) - header.len() - 13);
    let len = (header.len() as u32 + 1).to_le_bytes();
    [b"\x93NUMPY\x02\x00", &len[..], header.as_bytes(), b"\n", array.bytes()]
        .iter()
        .try_for_each(|part| to.write_all(part))
}
