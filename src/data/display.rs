//! Arrays as text: shortened for people, and whole as JSON.

use std::fmt;
use std::io::{self, Write};

use kern_ir::{Constant, Scalar};
use serde_json::{Value, json};

use crate::Array;

/// As in NumPy, an array of more elements than this shows only the first and last few of each dimension.
const THRESHOLD: usize = 1000;
const EDGE: u64 = 3;
const LINE_WIDTH: usize = 100;

/// A scalar in the fewest digits that give its bits back.
pub(crate) fn number_text(scalar: Constant) -> String {
    let value = scalar.as_float();
    match scalar.ty {
        ty if !ty.is_float() || !value.is_finite() => scalar.to_string(),
        Scalar::F64 => format!("{value:?}"),
        Scalar::F32 => {
            // Text is read as an `f64` and then rounded, which for a few values differs from rounding once.
            let short = format!("{:?}", value as f32);
            if short.parse().is_ok_and(|read| Constant::from_float(Scalar::F32, read) == scalar) {
                short
            } else {
                format!("{value:?}")
            }
        }
        ty => {
            let mut rounded = (0..9).filter_map(|digits| format!("{value:.digits$e}").parse::<f64>().ok());
            format!("{:?}", rounded.find(|&short| Constant::from_float(ty, short) == scalar).unwrap_or(value))
        }
    }
}

/// A float is its exact value, or `"nan"`, `"inf"` or `"-inf"`.
pub(crate) fn json_value(scalar: Constant) -> Value {
    match scalar.ty {
        Scalar::Bool => json!(scalar.as_bool()),
        ty if ty.is_signed() => json!(scalar.as_int() as i64),
        ty if ty.is_int() => json!(scalar.bits),
        _ if scalar.as_float().is_finite() => json!(scalar.as_float()),
        _ => json!(scalar.to_string()),
    }
}

/// Writes nested lists, without building them in memory.
pub(crate) fn write_json(to: &mut impl Write, array: &Array) -> io::Result<()> {
    fn nested(to: &mut impl Write, shape: &[u64], scalars: &mut impl Iterator<Item = Constant>) -> io::Result<()> {
        let Some((&len, inner)) = shape.split_first() else {
            return Ok(serde_json::to_writer(to, &scalars.next().map(json_value))?);
        };
        to.write_all(b"[")?;
        for index in 0..len {
            to.write_all(if index == 0 { b"" } else { b"," })?;
            nested(to, inner, scalars)?;
        }
        to.write_all(b"]")
    }
    nested(to, array.shape(), &mut array.numbers())
}

/// Nested lists in aligned columns, shortened as NumPy does.
impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.record().is_some() {
            let fields = self.fields().map_err(|_| fmt::Error)?;
            return f
                .write_str(&fields.iter().map(|(name, it)| format!("{name}: {it}")).collect::<Vec<_>>().join("\n"));
        }
        if self.is_empty() {
            return f.write_str("[]");
        }
        let shown = |len: u64| match self.len() > THRESHOLD && len > 2 * EDGE {
            true => (0..EDGE).map(Some).chain([None]).chain((len - EDGE..len).map(Some)).collect(),
            false => (0..len).map(Some).collect(),
        };
        let axes: Vec<Vec<Option<u64>>> = self.shape().iter().map(|&len| shown(len)).collect();
        let mut places = vec![0];
        for (axis, &len) in axes.iter().zip(self.shape()) {
            places =
                places.iter().flat_map(|place| axis.iter().flatten().map(move |index| place * len + index)).collect();
        }
        let texts: Vec<_> = places.iter().map(|&place| number_text(self.number(place as usize))).collect();
        let widest = texts.iter().map(String::len).max().unwrap_or(0);
        let is_one_line = axes.len() == 1 && texts.iter().map(|text| text.len() + 2).sum::<usize>() <= LINE_WIDTH;
        write_nested(f, &axes, 0, if is_one_line { 0 } else { widest }, &mut texts.iter())
    }
}

/// `None` in an axis is the gap.
fn write_nested<'a>(
    f: &mut fmt::Formatter,
    axes: &[Vec<Option<u64>>],
    depth: usize,
    width: usize,
    texts: &mut impl Iterator<Item = &'a String>,
) -> fmt::Result {
    let Some(axis) = axes.get(depth) else { return write!(f, "{:>width$}", texts.next().map_or("", String::as_str)) };
    let inner = axes.len() - depth - 1;
    let per_line = if width == 0 { usize::MAX } else { (LINE_WIDTH.saturating_sub(depth) / (width + 2)).max(1) };
    f.write_str("[")?;
    for (i, index) in axis.iter().enumerate() {
        match i {
            0 => {}
            _ if inner == 0 && i % per_line != 0 => f.write_str(", ")?,
            _ => write!(f, ",{}{}", "\n".repeat(inner.max(1)), " ".repeat(depth + 1))?,
        }
        if index.is_some() { write_nested(f, axes, depth + 1, width, texts) } else { f.write_str("...") }?;
    }
    f.write_str("]")
}
