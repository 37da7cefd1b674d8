//! NumPy's `.npy`. `npyz` reads and writes the header, and the data moves in one piece.

use std::io::{self, Read, Write};

use kern_ir::interface::Type;
use kern_ir::{Float8, Scalar};
use npyz::{DType, Endianness, NpyHeader, Order, WriterBuilder};

use super::{as_io, invalid, records};
use crate::array::len_of;
use crate::{Array, View};

/// NumPy itself refuses a header above 10,000 bytes.
const MAX_HEADER: usize = 16 << 10;

pub(super) fn read(mut from: impl Read) -> io::Result<Array> {
    let (mut bytes, start) = header_bytes(&mut from)?;
    let text = String::from_utf8_lossy(&bytes[start..]);
    if text.contains("'descr': [")
        || ["c8", "c16", "f1", "V1"].contains(&type_in(&text).trim_start_matches(['<', '>', '|']))
    {
        let (array, is_column_major) = records::read(&text, from)?;
        return if is_column_major { from_column_major(&array) } else { Ok(array) };
    }
    check_header(&mut bytes[start..])?;
    let header = NpyHeader::from_reader(&bytes[..]).map_err(|error| {
        let first = error.to_string().lines().next().map(super::literal::excerpt).unwrap_or_default();
        invalid(format!("its `.npy` header is damaged: {first}"))
    })?;
    let unsupported = || invalid(format!("it holds NumPy's type {}, which Kern does not have", header.dtype().descr()));
    let DType::Plain(ty) = header.dtype() else { return Err(unsupported()) };
    let number = number_type(&format!("{}{}", ty.type_char(), ty.size_field())).ok_or_else(unsupported)?;
    let mut array = Array::zeros(number.widest(), header.shape()).map_err(as_io)?.holding(&number);
    from.read_exact(array.bytes_mut())?;
    let size = array.scalar().bytes() as usize;
    if ty.endianness() == Endianness::Big {
        array.bytes_mut().chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
    if header.order() == Order::Fortran && header.shape().len() > 1 { from_column_major(&array) } else { Ok(array) }
}

/// The type of a code such as `f4`.
pub(super) fn number_type(code: &str) -> Option<Type> {
    // NumPy lacks these, and this is how `ml_dtypes` and JAX save them.
    match code {
        "V2" => Some(Type::Scalar(Scalar::BF16)),
        "V1" => Some(Type::Float8(Float8::E4M3)),
        "f1" => Some(Type::Float8(Float8::E5M2)),
        _ => Scalar::ALL.into_iter().find(|ty| *ty != Scalar::BF16 && type_code(*ty)[1..] == *code).map(Type::Scalar),
    }
}

/// Such as `<f4`.
pub(super) fn type_code(scalar: Scalar) -> String {
    let kind = match scalar {
        Scalar::Bool => 'b',
        ty if ty.is_float() => 'f',
        ty if ty.is_signed() => 'i',
        _ => 'u',
    };
    format!("{}{kind}{}", if scalar.bytes() == 1 { '|' } else { '<' }, scalar.bytes())
}

fn type_in(header: &str) -> &str {
    header.split_once("'descr': '").and_then(|(_, rest)| rest.split('\'').next()).unwrap_or("")
}

/// Refuses what is not numbers by the letter of its type, since the header's parser does not know all of those.
fn check_kind(header: &str) -> io::Result<()> {
    let descr = type_in(header);
    let kind = match descr.trim_start_matches(['<', '>', '|', '=']).chars().next() {
        Some('O') => "Python objects",
        Some('M' | 'm') => "dates or times",
        Some('S' | 'U') => "text",
        _ => return Ok(()),
    };
    let descr = super::literal::excerpt(descr);
    Err(invalid(format!(
        "it holds {kind} (NumPy's type `{descr}`), not numbers; convert it with `astype` before saving"
    )))
}

/// The bytes before the data, and where their text starts.
fn header_bytes(from: &mut impl Read) -> io::Result<(Vec<u8>, usize)> {
    let mut bytes = Vec::new();
    from.take(10).read_to_end(&mut bytes)?;
    let len = match bytes[..] {
        [0x93, b'N', b'U', b'M', b'P', b'Y', 1, _, low, high] => usize::from(u16::from_le_bytes([low, high])),
        [0x93, b'N', b'U', b'M', b'P', b'Y', 2 | 3, _, low, high] => {
            let mut rest = [0; 2];
            from.read_exact(&mut rest)?;
            bytes.extend(rest);
            u32::from_le_bytes([low, high, rest[0], rest[1]]) as usize
        }
        [0x80, 2..=5, ..] => return Err(invalid("it is a Python pickle, not a `.npy` file")),
        _ => return Err(invalid("it does not start as a `.npy` file does")),
    };
    if len > MAX_HEADER {
        return Err(invalid(format!("its header is past the limit of {} KiB", MAX_HEADER >> 10)));
    }
    let start = bytes.len();
    bytes.resize(start + len, 0);
    from.read_exact(&mut bytes[start..]).map(|()| (bytes, start))
}

/// Refuses text that would overflow the header parser's stack, time or arithmetic.
fn check_header(text: &mut [u8]) -> io::Result<()> {
    if text.iter().filter(|byte| b"([{".contains(byte)).count() > 3 {
        return Err(invalid("its `.npy` header is damaged: it nests too deeply"));
    }
    // Python 2 wrote its lengths as `3L`.
    for at in 1..text.len() {
        if text[at] == b'L' && text[at - 1].is_ascii_digit() {
            text[at] = b' ';
        }
    }
    let text = String::from_utf8_lossy(text);
    check_kind(&text)?;
    let words = text.split([',', '(', ')', '[', ']', ':', '{', '}']).map(str::trim);
    let numbers = words.filter(|word| word.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-'));
    match numbers.map(|number| number.parse().ok()).collect::<Option<Vec<u64>>>() {
        Some(shape) if shape.len() <= super::literal::MAX_RANK && len_of(&shape).is_some() => Ok(()),
        _ => Err(invalid("its shape is damaged, or past the limit of 2^63 bytes")),
    }
}

fn from_column_major(stored: &Array) -> io::Result<Array> {
    let outer = &stored.shape()[..stored.shape().len() - usize::from(stored.record().is_some())];
    let size = stored.record().map_or(stored.scalar().bytes().into(), Type::bytes) as usize;
    let strides =
        outer.iter().scan(1i64, |stride, &len| Some(std::mem::replace(stride, stride.wrapping_mul(len as i64))));
    let (view, mut array) = (View::new(0, outer, &strides.collect::<Vec<_>>()), stored.try_clone().map_err(as_io)?);
    let items = array.bytes_mut().chunks_exact_mut(size).zip(view.places());
    items.for_each(|(item, place)| item.copy_from_slice(&stored.bytes()[place * size..][..size]));
    Ok(array)
}

pub(super) fn write(to: &mut impl Write, array: &Array) -> io::Result<()> {
    if let Some(record) = array.record() {
        return records::write(to, array, record);
    }
    // NumPy has none of these, and an `f32` holds each exactly.
    if array.scalar() == Scalar::BF16 || array.float8().is_some() {
        return write(to, &array.cast(Scalar::F32).map_err(as_io)?);
    }
    let dtype = DType::new_scalar(type_code(array.scalar()).parse().map_err(as_io)?);
    npyz::WriteOptions::new_header_only().dtype(dtype).shape(array.shape()).writer(&mut *to).write_header_only()?;
    to.write_all(array.bytes())
}
