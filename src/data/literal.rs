//! Numbers and nested lists as text. They take a type by the language's rules for literals.

use kern_ir::{Constant, Scalar};
use kern_runtime::shape_text;

use crate::{Array, Error, HostType, Result};

/// NumPy's own limit on the rank.
pub(super) const MAX_RANK: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Literal {
    Bool(bool),
    Int(i64),
    /// An integer above `i64::MAX`.
    Large(u64),
    Float(f64),
}

/// Literals in row-major order.
#[derive(Clone, Debug, Default)]
pub(super) struct Literals {
    pub shape: Vec<u64>,
    pub items: Vec<Literal>,
}

impl Literal {
    pub(super) fn parse(text: &str) -> Option<Literal> {
        if let Ok(value) = text.parse() {
            return Some(Literal::Int(value));
        }
        let (negative, digits) = text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
        for (prefix, radix) in [("0x", 16), ("0o", 8), ("0b", 2), ("", 10)] {
            if let Some(rest) = digits.strip_prefix(prefix).filter(|rest| prefix.is_empty() || !rest.starts_with('+'))
                && let Ok(size) = u64::from_str_radix(rest, radix)
                && !(negative && rest.starts_with('+'))
            {
                let value = if negative { -i128::from(size) } else { size.into() };
                let wide = if negative { Literal::Float(value as f64) } else { Literal::Large(size) };
                return Some(i64::try_from(value).map_or(wide, Literal::Int));
            }
        }
        match text.parse::<f64>() {
            // Only `inf` itself is infinite: `1e999` is a mistake.
            Ok(value) if value.is_infinite() && text.contains(|c: char| c.is_ascii_digit()) => None,
            Ok(value) => Some(Literal::Float(value)),
            Err(_) if text.eq_ignore_ascii_case("true") => Some(Literal::Bool(true)),
            Err(_) => text.eq_ignore_ascii_case("false").then_some(Literal::Bool(false)),
        }
    }

    /// Where `loose`, as in files, a whole float is also an integer, and 0 and 1 are also `bool`.
    pub(super) fn typed(self, ty: Scalar, loose: bool) -> Result<Constant> {
        let refuse = |why: &str| Err(Error::usage(format!("{self} {why} `{ty}`")));
        let int = match self {
            Literal::Bool(value) if ty == Scalar::Bool => return Ok(value.into()),
            Literal::Bool(_) => return refuse("is a `bool`, which is not"),
            Literal::Int(value) => i128::from(value),
            Literal::Large(value) => i128::from(value),
            Literal::Float(value) if ty.is_float() => {
                let rounded = Constant::from_float(ty, value);
                return if value.is_finite() && rounded.as_float().is_infinite() {
                    refuse("does not fit")
                } else {
                    Ok(rounded)
                };
            }
            // Past 2^53 a float has lost digits that the text may have had.
            Literal::Float(value) if loose && value.fract() == 0.0 && value.abs() < 2f64.powi(53) => value as i128,
            Literal::Float(value) if value.is_finite() && value.abs() >= 2f64.powi(63) => {
                return refuse("does not fit");
            }
            Literal::Float(_) => return refuse("is a float, which never becomes"),
        };
        let constant = Constant::from_int(ty, int);
        match ty {
            Scalar::Bool if !loose || !ty.holds(int) => refuse("is not `true` or `false`, so it is no"),
            _ if ty.is_float() && constant.as_float().is_infinite() => refuse("does not fit"),
            _ if ty.is_int() && !ty.holds(int) => refuse("does not fit"),
            _ => Ok(constant),
        }
    }
}

impl std::fmt::Display for Literal {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match *self {
            Literal::Bool(value) => write!(f, "{value}"),
            Literal::Int(value) => write!(f, "{value}"),
            Literal::Large(value) => write!(f, "{value}"),
            Literal::Float(value) => f.write_str(&super::number_text(value.into())),
        }
    }
}

impl Literals {
    /// Parses `2`, `1,2,3` or `[[1, 2], [3, 4]]`, and gives the type that a suffix such as `1u8` named.
    pub(super) fn parse(text: &str) -> Result<(Literals, Option<Scalar>)> {
        let mut parser = Parser { rest: text, items: Vec::new(), suffix: None };
        let (mut shape, had_comma) = parser.sequence(0)?;
        if !parser.rest.is_empty() {
            return Err(Error::usage(format!("expected `,` before `{}`", excerpt(parser.rest))));
        }
        match shape[0] {
            0 => return Err(Error::usage("the value is missing; an empty list is `[]`")),
            1 if !had_comma => drop(shape.remove(0)),
            _ => {}
        }
        Ok((Literals { shape, items: parser.items }, parser.suffix))
    }

    pub(super) fn host_type(&self) -> HostType {
        match self.items.first() {
            None => HostType::Generated,
            Some(Literal::Bool(_)) => HostType::Exact(Scalar::Bool),
            _ if self.items.iter().any(|item| matches!(item, Literal::Float(_))) => HostType::FloatLiteral,
            _ => HostType::IntLiteral,
        }
    }

    pub(super) fn to_array(&self, ty: Scalar, loose: bool) -> Result<Array> {
        Array::generate(ty, &self.shape, |index| {
            self.items[index].typed(ty, loose).map_err(|error| match self.items.len() {
                1 => error,
                _ => Error::usage(format!("{error} (at {})", shape_text(&position(index as u64, &self.shape)))),
            })
        })
    }
}

/// The indices of a row-major place.
fn position(mut index: u64, shape: &[u64]) -> Vec<u64> {
    let mut indices = shape.to_vec();
    for len in indices.iter_mut().rev() {
        (*len, index) = (index % *len, index / *len);
    }
    indices
}

/// The start of a text that may be long.
pub(super) fn excerpt(text: &str) -> String {
    let mut chars = text.chars().map(|c| if c.is_control() { '\u{fffd}' } else { c });
    chars.by_ref().take(40).collect::<String>() + if chars.next().is_some() { "..." } else { "" }
}

struct Parser<'a> {
    rest: &'a str,
    items: Vec<Literal>,
    suffix: Option<Scalar>,
}

impl Parser<'_> {
    fn eat(&mut self, token: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    /// Items between commas, up to a `]` or the end: their shape, and whether there was a comma.
    fn sequence(&mut self, depth: usize) -> Result<(Vec<u64>, bool)> {
        if depth > MAX_RANK {
            return Err(Error::usage(format!("the list is past the limit of {MAX_RANK} levels")));
        }
        let (mut count, mut inner, mut had_comma) = (0, None::<Vec<u64>>, false);
        self.rest = self.rest.trim_start();
        while !self.rest.is_empty() && !self.rest.starts_with(']') {
            let shape = self.item(depth)?;
            if let Some(first) = inner.as_ref().filter(|&first| *first != shape) {
                let text = |shape: &[u64]| {
                    if shape.is_empty() { "a number".to_owned() } else { format!("the shape {}", shape_text(shape)) }
                };
                return Err(Error::usage(format!("the list is ragged: {} follows {}", text(&shape), text(first))));
            }
            (count, inner) = (count + 1, Some(shape));
            if !self.eat(',') {
                break;
            }
            had_comma = true;
        }
        Ok(([vec![count], inner.unwrap_or_default()].concat(), had_comma))
    }

    fn item(&mut self, depth: usize) -> Result<Vec<u64>> {
        if self.eat('[') {
            let (shape, _) = self.sequence(depth + 1)?;
            return match self.eat(']') {
                true => Ok(shape),
                false if self.rest.is_empty() => Err(Error::usage("a `[` is never closed")),
                false => Err(Error::usage(format!("expected `,` or `]` before `{}`", excerpt(self.rest)))),
            };
        }
        let (word, rest) = self.rest.split_at(self.rest.find([',', '[', ']']).unwrap_or(self.rest.len()));
        self.rest = rest;
        let literal = self.number(word.trim_end())?;
        self.items.push(literal);
        Ok(Vec::new())
    }

    fn number(&mut self, word: &str) -> Result<Literal> {
        let is_numeric = word.trim_start_matches(['-', '+']).starts_with(|c: char| c.is_ascii_digit());
        let plain = if is_numeric { word.replace('_', "") } else { word.to_owned() };
        if let Some(literal) = Literal::parse(&plain) {
            return Ok(literal);
        }
        let suffixed = |ty: Scalar| Some((Literal::parse(plain.strip_suffix(ty.name()).filter(|_| is_numeric)?)?, ty));
        match Scalar::ALL.into_iter().find_map(suffixed) {
            Some((_, ty)) if *self.suffix.get_or_insert(ty) != ty => Err(Error::usage("the list mixes types")),
            Some((literal, _)) => Ok(literal),
            None if word.is_empty() => Err(Error::usage("a number is missing before a `,`")),
            None if plain.parse::<f64>().is_ok() => Err(Error::usage(format!("{} does not fit `f64`", excerpt(word)))),
            None => Err(Error::usage(format!("`{}` is not a number", excerpt(word)))),
        }
    }
}
