//! One `VALUE` of the command line, before and after it has a type.

use std::path::Path;

use kern_frontend::nearest;
use kern_ir::interface::Type;
use kern_ir::{Float8, Scalar};

use super::generator::{Generator, mix, parse_shape};
use super::literal::{Literals, excerpt};
use super::picture::Picture;
use super::{DataFile, DecimalMark, Format};
use crate::array::len_of;
use crate::{Array, Error, HostType, Result};

/// How to read a [`Value`].
#[derive(Clone, Copy)]
pub struct ReadOptions<'a> {
    /// The parameter's name. It picks a tensor from an archive, and keeps two `random:` arrays apart.
    pub name: &'a str,
    pub seed: u64,
    /// The decimal mark of tables, unless each should show its own.
    pub decimal: Option<DecimalMark>,
    /// Takes a remark on what was skipped.
    pub note: &'a dyn Fn(&str),
}

impl Default for ReadOptions<'_> {
    fn default() -> Self {
        ReadOptions { name: "", seed: 0, decimal: None, note: &|_| {} }
    }
}

/// A number, a list, a generator or a file's contents, with an optional type before it: `bf16:random:8x8`.
#[derive(Clone, Debug)]
pub struct Value {
    /// A scalar or an 8-bit float.
    prefix: Option<Type>,
    /// The text after the prefix, for messages.
    text: String,
    contents: Contents,
}

#[derive(Clone, Debug)]
pub(super) enum Contents {
    Text(Literals),
    /// With warnings about what may have been misread.
    Table(Literals, Vec<String>),
    Generated(Generator, Vec<u64>),
    Binary(Array),
    Picture(Picture),
}

impl Value {
    /// Parses the text, and reads the file that it names, if it names one.
    pub fn parse(text: &str, options: &ReadOptions) -> Result<Value> {
        let named = |name| Scalar::from_name(name).map(Type::Scalar).or(Float8::from_name(name).map(Type::Float8));
        let prefixed = text.split_once(':').and_then(|(name, rest)| Some((Some(named(name)?), rest)));
        let (mut prefix, text) = prefixed.unwrap_or((None, text));
        let (head, tail) = text.split_once(':').unwrap_or((text, ""));
        let seed = seed_for(options.name, options.seed);
        let contents = if let Some(file) = DataFile::parse(text) {
            file.read(options)?
        } else if let Some(generator) = Generator::named(head, seed) {
            Contents::Generated(generator, parse_shape(tail)?)
        } else {
            let (literals, suffix) = Literals::parse(text).map_err(|error| better_error(text, head, error))?;
            prefix = prefix.or(suffix.map(Type::Scalar));
            Contents::Text(literals)
        };
        Ok(Value { prefix, text: text.to_owned(), contents })
    }

    /// Reads the bytes of a file of this format.
    pub fn from_bytes(format: Format, bytes: &[u8], options: &ReadOptions) -> Result<Value> {
        let contents = format.read(std::io::Cursor::new(bytes), None, options);
        Ok(Value {
            prefix: None,
            text: String::new(),
            contents: contents.map_err(|error| Error::usage(error.to_string()))?,
        })
    }

    /// Its type, as far as it has one.
    pub fn host_type(&self) -> HostType {
        match (&self.prefix, &self.contents) {
            (Some(ty), _) => HostType::Exact(ty.widest()),
            (None, Contents::Text(literals) | Contents::Table(literals, _)) => literals.host_type(),
            (None, Contents::Generated(..)) => HostType::Generated,
            (None, Contents::Binary(array)) => HostType::Exact(array.scalar()),
            (None, Contents::Picture(_)) => HostType::Exact(Scalar::U8),
        }
    }

    /// The format of its numbers, if they are 8-bit floats. Its [type](Value::host_type) is then `u8`.
    pub fn float8(&self) -> Option<Float8> {
        match (&self.prefix, &self.contents) {
            (None, Contents::Binary(array)) => array.float8(),
            (prefix, _) => prefix.as_ref()?.float8(),
        }
    }

    /// If it is a file of structs or of complex numbers, each field under a name such as `q.x`. A prefix is for all.
    pub fn fields(&self) -> Result<Vec<(String, Value)>> {
        let Contents::Binary(array) = &self.contents else { return Ok(Vec::new()) };
        let value =
            |array| Value { prefix: self.prefix.clone(), text: self.text.clone(), contents: Contents::Binary(array) };
        Ok(array.fields()?.into_iter().map(|(name, array)| (name, value(array))).collect())
    }

    /// If it is a generator, that of one field of such structs, which has these further axes.
    pub(crate) fn generated_field(&self, name: &str, inner: &[u32]) -> Option<Value> {
        let Contents::Generated(generator, outer) = &self.contents else { return None };
        let generator = match *generator {
            Generator::Random { seed } => Generator::Random { seed: seed_for(name, seed) },
            other => other,
        };
        let shape = outer.iter().copied().chain(inner.iter().map(|&len| len.into())).collect();
        Some(Value { contents: Contents::Generated(generator, shape), ..self.clone() })
    }

    /// The shapes that it can take without loss, the most natural first.
    ///
    /// One number is also an array of one, a table's lone row or column is also a list, and a grey picture is also
    /// one in colour.
    pub fn shapes(&self) -> Vec<Vec<u64>> {
        match &self.contents {
            Contents::Text(Literals { shape, .. }) if shape.is_empty() => (0..=6).map(|rank| vec![1; rank]).collect(),
            Contents::Text(Literals { shape, .. }) if shape[..] == [0] => (1..=6).map(|rank| vec![0; rank]).collect(),
            Contents::Table(Literals { shape, items }, _) => match items.len() as u64 {
                1 => vec![vec![1], vec![1, 1], vec![]],
                len if shape.contains(&1) || len == 0 => vec![vec![len], shape.clone()],
                _ => vec![shape.clone()],
            },
            Contents::Binary(array) if array.shape().is_empty() => vec![vec![], vec![1]],
            Contents::Binary(array) => vec![array.shape().to_vec()],
            Contents::Text(Literals { shape, .. }) | Contents::Generated(_, shape) => vec![shape.clone()],
            Contents::Picture(picture) => picture.shapes(),
        }
    }

    /// Whether it is a binary file's array of rank 0.
    pub(crate) fn has_rank_zero(&self) -> bool {
        matches!(&self.contents, Contents::Binary(array) if array.shape().is_empty())
    }

    /// Whether it is `[]` or an empty table, which take any shape without elements.
    pub fn is_empty_list(&self) -> bool {
        match &self.contents {
            Contents::Text(literals) => literals.shape == [0],
            Contents::Table(literals, _) => literals.items.is_empty(),
            _ => false,
        }
    }

    /// Whether this is a table of two columns that could be one column with decimal commas.
    pub fn may_have_decimal_commas(&self) -> bool {
        let is_pairs = |table: &Literals| table.shape[1] == 2 && table.host_type() == HostType::IntLiteral;
        matches!(&self.contents, Contents::Table(table, _) if is_pairs(table))
    }

    /// The error if a parameter of the type `wanted` cannot take this value, with the prefix that would convert it.
    pub fn mismatch(&self, wanted: Scalar) -> Option<String> {
        self.mismatch_with(&Type::Scalar(wanted))
    }

    /// The same, for a scalar or an 8-bit float.
    pub(crate) fn mismatch_with(&self, wanted: &Type) -> Option<String> {
        let HostType::Exact(own) = self.host_type() else { return None };
        let own = self.float8().map_or(Type::Scalar(own), Type::Float8);
        let is_deep_picture = matches!(&self.contents, Contents::Picture(picture) if picture.is_deep());
        match &self.contents {
            _ if own == *wanted => None,
            _ if is_deep_picture && self.prefix.is_none() && *wanted == Type::Scalar(Scalar::U16) => None,
            Contents::Text(_) | Contents::Table(..) if self.prefix.is_none() => Some(format!("got `{own}`")),
            _ => Some(format!("got `{own}`; write `{wanted}:{}` to convert it", excerpt(&self.text))),
        }
    }

    /// As [`Value::into_array`], for 8-bit floats. A literal must fit, and a file's numbers saturate.
    pub fn into_float8(self, format: Float8, shape: &[u64], warn: &dyn Fn(&str)) -> Result<Array> {
        let (is_text, text) = (matches!(self.contents, Contents::Text(_)), self.text.clone());
        let wide = match self.contents {
            Contents::Binary(array) if array.float8() == Some(format) => return array.reshape(shape),
            _ => self.into_array(Scalar::F64, shape, warn)?,
        };
        let mut lost = wide.scalars().map(|it| it.as_float()).filter(|it| it.is_finite() && it.abs() > format.max());
        match lost.next() {
            Some(first) if is_text => return Err(Error::usage(format!("{first:?} does not fit `{format}`"))),
            Some(_) => {
                warn(&format!("{} of the values in `{text}` changed on the way to `{format}`", 1 + lost.count()))
            }
            None => {}
        }
        wide.to_float8(format)
    }

    /// The array of this type, in one of its [shapes](Value::shapes). `warn` is told if values may have been lost.
    pub fn into_array(self, ty: Scalar, shape: &[u64], warn: &dyn Fn(&str)) -> Result<Array> {
        let stored = match self.contents {
            Contents::Text(literals) => {
                return literals.to_array(ty, ty == Scalar::Bool && self.prefix.is_some())?.reshape(shape);
            }
            Contents::Table(literals, doubts) => {
                let file = if self.text.is_empty() { String::new() } else { format!("`{}`: ", self.text) };
                doubts.iter().for_each(|doubt| warn(&format!("{file}{doubt}")));
                let in_file = |error| Error::usage(format!("in `{}`, {error}", self.text));
                return literals.to_array(ty, true).map_err(in_file)?.reshape(shape);
            }
            Contents::Generated(generator, own) if len_of(&own) == len_of(shape) => {
                return generator.to_array(ty, shape);
            }
            Contents::Generated(generator, own) => generator.to_array(ty, &own)?,
            Contents::Binary(array) if array.record().is_some() => {
                return Err(Error::usage(format!("`{}` holds structs, and not numbers", self.text)));
            }
            Contents::Binary(array) if array.float8().is_some() => array.cast(Scalar::F32)?,
            Contents::Binary(array) => array,
            Contents::Picture(picture) => {
                let (array, exact) = picture.into_array(shape, ty == Scalar::U16)?;
                if !exact {
                    warn(&format!("`{}` has 16 bits a sample, and was rounded to 8; `u16:` keeps them all", self.text));
                }
                array
            }
        };
        if stored.scalar() == ty {
            return stored.reshape(shape);
        }
        let converted = stored.cast(ty)?;
        // A float is expected to round, but not to overflow.
        let is_lost = |(from, to): &(kern_ir::Constant, kern_ir::Constant)| match (from.ty.is_float(), ty.is_float()) {
            (_, true) => from.as_float().is_finite() && to.as_float().is_infinite(),
            (true, false) => from.as_float() != to.as_float(),
            (false, false) => from.as_int() != to.as_int(),
        };
        let lost = stored.scalars().zip(converted.scalars()).filter(is_lost).count();
        if lost > 0 {
            warn(&format!("{lost} of the {} values in `{}` changed on the way to `{ty}`", stored.len(), self.text));
        }
        converted.reshape(shape)
    }
}

fn seed_for(name: &str, seed: u64) -> u64 {
    name.bytes().fold(seed, |seed, byte| mix(seed) ^ u64::from(byte))
}

/// Text that is no list was often meant as something else.
fn better_error(text: &str, head: &str, error: Error) -> Error {
    let formats = "`.npy`, `.npz`, `.safetensors`, `.csv`, `.tsv`, `.txt` and `.png`";
    let extension = Path::new(text).extension().and_then(|extension| extension.to_str());
    let is_word = |word: &str| word.starts_with(|c: char| c.is_alphabetic()) && word.chars().all(char::is_alphanumeric);
    if Path::new(text).is_file() || extension.is_some_and(|extension| extension.len() > 1 && is_word(extension)) {
        return Error::usage(format!("`{}` is not a kind of file that Kern reads; those are {formats}", excerpt(text)));
    }
    if head.len() == text.len() || !is_word(head) {
        return error;
    }
    let known =
        || Generator::NAMES.into_iter().chain(Scalar::ALL.map(Scalar::name)).chain(Float8::ALL.map(Float8::name));
    let hint = match nearest(head, known()) {
        Some(near) => format!("did you mean `{near}:`?"),
        None => format!("those are {}", known().collect::<Vec<_>>().join(", ")),
    };
    Error::usage(format!("`{}:` is no generator or type; {hint}", excerpt(head)))
}
