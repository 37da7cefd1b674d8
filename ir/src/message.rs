//! The text of faults and of `print`, with holes for run-time values.

use std::fmt::Write;

use crate::{Constant, Loc, Scalar, handle};

handle! {
    /// An entry of [`crate::Kernel::sites`].
    SiteId
}

/// A check or a `print`.
#[derive(Clone, Debug)]
pub struct Site {
    /// `None` for a `print`.
    pub fault: Option<FaultKind>,
    pub message: Message,
    pub loc: Loc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FaultKind {
    /// An index or slice outside its array.
    Bounds,
    /// A `reshape` or an argument whose dimensions do not fit.
    Shape,
    Division,
    /// A loop's step below 1.
    Step,
    Assert,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Message(pub Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Piece {
    Text(String),
    /// The next argument. It has this type, or is an `i32` that stands for the same `i64`.
    Hole {
        ty: Scalar,
        /// The places after the point, plus [`Piece::SCIENTIFIC`] for C's `%e`.
        precision: Option<u32>,
    },
}

impl Piece {
    pub const SCIENTIFIC: u32 = 1000;
}

/// C's `%.*e`.
fn scientific(value: Constant, places: usize) -> String {
    match format!("{:.places$e}", value.as_float()).split_once('e') {
        Some((digits, exponent)) => format!("{digits}e{:+03}", exponent.parse().unwrap_or(0)),
        None => value.to_string(),
    }
}

impl Message {
    /// Appends text.
    pub fn text(mut self, text: &str) -> Message {
        match self.0.last_mut() {
            Some(Piece::Text(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.0.push(Piece::Text(text.to_owned())),
        }
        self
    }

    /// Appends a hole.
    pub fn hole(mut self, ty: Scalar, precision: Option<u32>) -> Message {
        self.0.push(Piece::Hole { ty, precision });
        self
    }

    /// The type of each hole.
    pub fn holes(&self) -> impl Iterator<Item = Scalar> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Hole { ty, .. } => Some(*ty),
            Piece::Text(_) => None,
        })
    }

    /// Fills the holes with these bits. An `i32` that stands for an `i64` must come sign-extended.
    pub fn render(&self, arguments: &[u64]) -> String {
        let mut arguments = arguments.iter().copied();
        let mut line = String::new();
        for piece in &self.0 {
            // Writing to a `String` cannot fail.
            let _ = match *piece {
                Piece::Text(ref text) => line.write_str(text),
                Piece::Hole { ty, precision } => {
                    let value = Constant::from_bits(ty, arguments.next().unwrap_or(0));
                    match precision {
                        Some(places @ Piece::SCIENTIFIC..) => {
                            line.write_str(&scientific(value, (places - Piece::SCIENTIFIC) as usize))
                        }
                        Some(places) => write!(line, "{value:.*}", places as usize),
                        None => write!(line, "{value}"),
                    }
                }
            };
        }
        line
    }
}
