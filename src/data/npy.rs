//! NumPy's `.npy`. `npyz` reads and writes the header, and the data moves in one piece.

use std::io::{self, Read, Write};

use kern_ir::Scalar;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriterBuilder};

use super::{as_io, invalid};
use crate::Array;
use crate::array::len_of;

/// NumPy itself refuses a header above 10,000 bytes.
const MAX_HEADER: usize = 16 << 10;

pub(super) fn read(mut from: impl Read) -> io::Result<Array> {
    let header = NpyHeader::from_reader(&header_bytes(&mut from)?[..]).map_err(|error| {
        let first = error.to_string().lines().next().map(super::literal::excerpt).unwrap_or_default();
        invalid(format!("its `.npy` header is damaged: {first}"))
    })?;
    let unsupported = || invalid(format!("it holds NumPy's type {}, which Kern does not have", header.dtype().descr()));
    let DType::Plain(ty) = header.dtype() else { return Err(unsupported()) };
    let kind = match ty.type_char() {
        TypeChar::Bool => "bool".to_owned(),
        TypeChar::Int => format!("i{}", 8 * ty.size_field()),
        TypeChar::Uint => format!("u{}", 8 * ty.size_field()),
        TypeChar::Float => format!("f{}", 8 * ty.size_field()),
        // NumPy has no `bf16`, and this is how `ml_dtypes` and JAX save one.
        TypeChar::RawData if ty.size_field() == 2 => "bf16".to_owned(),
        _ => return Err(unsupported()),
    };
    let mut array = Array::zeros(Scalar::from_name(&kind).ok_or_else(unsupported)?, header.shape()).map_err(as_io)?;
    from.read_exact(array.bytes_mut())?;
    let size = array.scalar().bytes() as usize;
    if ty.endianness() == Endianness::Big {
        array.bytes_mut().chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
    if header.order() == Order::Fortran && header.shape().len() > 1 { from_column_major(&array) } else { Ok(array) }
}

/// Refuses what is not numbers by the letter of its type, since the header's parser does not know all of those.
fn check_kind(header: &str) -> io::Result<()> {
    let descr = header.split_once("'descr': '").and_then(|(_, rest)| rest.split('\'').next()).unwrap_or("");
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

/// The bytes before the data, once they are known not to overflow the header parser's stack, time or arithmetic.
fn header_bytes(from: &mut impl Read) -> io::Result<Vec<u8>> {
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
    from.read_exact(&mut bytes[start..])?;
    let text = &mut bytes[start..];
    if text.iter().filter(|byte| b"([{".contains(byte)).count() > 3 {
        return Err(invalid("it holds records with fields; save each field as an array of its own"));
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
        Some(shape) if shape.len() <= super::literal::MAX_RANK && len_of(&shape).is_some() => Ok(bytes),
        _ => Err(invalid("its shape is damaged, or past the limit of 2^63 bytes")),
    }
}

fn from_column_major(stored: &Array) -> io::Result<Array> {
    let shape: Vec<usize> = stored.shape().iter().map(|&len| len as usize).collect();
    let strides: Vec<usize> =
        shape.iter().scan(1, |stride, &len| Some(std::mem::replace(stride, *stride * len))).collect();
    let (mut indices, mut offset) = (vec![0; shape.len()], 0);
    let next = |_| {
        let item = stored.get(offset);
        for axis in (0..shape.len()).rev() {
            (indices[axis], offset) = (indices[axis] + 1, offset + strides[axis]);
            if indices[axis] < shape[axis] {
                break;
            }
            (indices[axis], offset) = (0, offset - shape[axis] * strides[axis]);
        }
        Ok(item)
    };
    Array::generate(stored.scalar(), stored.shape(), next).map_err(as_io)
}

pub(super) fn write(to: &mut impl Write, array: &Array) -> io::Result<()> {
    let kind = match array.scalar() {
        // NumPy has no `bf16`, and an `f32` holds each exactly.
        Scalar::BF16 => return write(to, &array.cast(Scalar::F32).map_err(as_io)?),
        Scalar::Bool => 'b',
        ty if ty.is_float() => 'f',
        ty if ty.is_signed() => 'i',
        _ => 'u',
    };
    let size = array.scalar().bytes();
    let dtype = DType::new_scalar(format!("{}{kind}{size}", if size == 1 { '|' } else { '<' }).parse().map_err(as_io)?);
    npyz::WriteOptions::new_header_only().dtype(dtype).shape(array.shape()).writer(&mut *to).write_header_only()?;
    to.write_all(array.bytes())
}
