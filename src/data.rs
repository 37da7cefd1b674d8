//! Arrays as the command line takes and gives them: text, generators and files.
//!
//! ```
//! use kern::data::{ReadOptions, Value};
//!
//! let value = Value::parse("range:2x3", &ReadOptions::default())?;
//! let array = value.into_array(kern::Scalar::U8, &[2, 3], &|_| {})?;
//! assert_eq!(array.to_string(), "[[0, 1, 2],\n [3, 4, 5]]");
//! # Ok::<(), kern::Error>(())
//! ```

mod archive;
mod display;
mod file;
mod generator;
mod literal;
mod npy;
mod picture;
mod records;
mod table;
mod value;

pub(crate) use display::{json_value, number_text, write_json};
pub use file::{DataFile, Format, save};
pub use table::DecimalMark;
pub use value::{ReadOptions, Value};

use std::io;

/// The error for contents that cannot be read or written.
fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

/// The library's error, where a reader needs one of I/O.
fn as_io(error: impl ToString) -> io::Error {
    invalid(error.to_string())
}
