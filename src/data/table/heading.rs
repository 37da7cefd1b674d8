//! The row of names above a table's numbers, and what it says of them.

use std::io;
use std::ops::Range;

use super::{DecimalMark, cell, filled};
use crate::data::invalid;
use crate::data::literal::excerpt;

/// The last row of words above the numbers.
pub(super) struct Heading {
    pub line: u64,
    pub text: String,
    /// From the first that it names to the last.
    pub columns: Range<usize>,
    /// How many cells it has, empty ones too.
    width: usize,
}

impl Heading {
    pub(super) fn new(line: u64, cells: &[&str], above: Option<Heading>) -> Heading {
        let mut columns = filled(cells);
        // This is what pandas calls an index that it once read as a column.
        columns.start += usize::from(cells[columns.start] == "Unnamed: 0");
        // A row of units may leave out a column that the row of names has.
        let has_names = |above: &Heading| above.columns.len() > 1 && above.columns.end >= columns.end;
        if let Some(above) = above.filter(|above| above.line + 1 == line && has_names(above)) {
            columns.start = columns.start.min(above.columns.start);
        }
        Heading { line, text: cells.join(" ").trim().to_owned(), columns, width: cells.len() }
    }

    /// Whether the first of these columns is an index, as pandas and R save one: it has no name, and counts the rows.
    pub(super) fn has_index(&self, data: &Range<usize>, counts_rows: bool) -> io::Result<bool> {
        let (line, first) = (self.line, data.start + 1);
        let unnamed = if self.columns.end == data.end { self.columns.start.saturating_sub(data.start) } else { 0 };
        match unnamed {
            0 => Ok(false),
            1 if counts_rows => Ok(true),
            _ => Err(invalid(format!(
                "column {first} has no name on line {line}, so it may be an index and not data; save the table \
                 without its index, or name the column to keep it"
            ))),
        }
    }

    /// R writes no cell above its index, so its names stand too far left. A title may look the same.
    pub(super) fn missing_name(&self, data: &Range<usize>, is_quoted: bool) -> Option<String> {
        let (line, text, first) = (self.line, excerpt(&self.text), data.start + 1);
        let is_one_short = self.columns == (data.start..data.end - 1) && self.width < data.end;
        (is_one_short && (self.columns.len() > 1 || is_quoted)).then(|| {
            format!(
                "line {line}, `{text}`, is one name short, so column {first} may be an index and not data; save the \
                 table without its index, or start the line with `#` to keep the column"
            )
        })
    }

    /// Refuses a heading that casts doubt on the numbers right under it.
    pub(super) fn check(&self, data: &Range<usize>, commas_are_unsure: bool) -> io::Result<()> {
        let (line, text) = (self.line, excerpt(&self.text));
        if data.len() == 1 && self.text.split(' ').any(|word| cell::number(word, DecimalMark::Point).is_some()) {
            return Err(invalid(format!(
                "line {line}, `{text}`, may be a title or a damaged number; start a title with `#`"
            )));
        }
        if commas_are_unsure && data.len() == 2 && self.columns.len() == 1 && !self.text.contains(' ') {
            return Err(invalid(format!(
                "`{text}` on line {line} names one column, and commas make two; pass `--decimal comma` if they are \
                 decimal marks, or else `--decimal point`"
            )));
        }
        Ok(())
    }
}
