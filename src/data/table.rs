//! Tables of numbers, as spreadsheets and scripts save them.
//!
//! The separator, the decimal mark and the rows above the numbers are found from the contents. Where two readings
//! would give different numbers, the file is refused.

mod cell;
mod heading;
mod separator;

use std::io::{self, Read, Write};
use std::ops::Range;

use super::literal::{Literal, Literals, excerpt};
use super::{ReadOptions, as_io, invalid, number_text};
use crate::Array;
use crate::source::ZERO_BYTES;
pub use cell::DecimalMark;
use heading::Heading;

/// The numbers, and warnings about what may have been misread.
pub(super) fn read(mut from: impl Read, options: &ReadOptions) -> io::Result<(Literals, Vec<String>)> {
    let mut bytes = Vec::new();
    from.read_to_end(&mut bytes)?;
    let (text, encoding, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        return Err(invalid(ZERO_BYTES));
    }
    // DOS ended a text file with Ctrl-Z.
    let text = text.trim_end_matches('\u{1a}').replace("\r\n", "\n").replace('\r', "\n");
    drop(bytes);
    // What could not be read does no harm in a heading or a comment.
    let unread = is_damaged.then(|| text.lines().position(|line| line.contains('\u{fffd}'))).flatten();
    parse(text, options).map_err(|error| match unread {
        Some(index) => invalid(format!("{error}\n  line {} is not {}; save it as UTF-8", index + 1, encoding.name())),
        None => error,
    })
}

fn parse(mut text: String, options: &ReadOptions) -> io::Result<(Literals, Vec<String>)> {
    let separator = match separator::take_declared(&mut text) {
        None => separator::find(&text, options.decimal)?,
        declared => declared,
    };
    let table = Table { text: &text, separator };
    let mut layout = table.layout(options)?;
    // This is how pandas saves a lone column's NaN, and the reader takes it for a blank line.
    if let Some((line, _)) = (1..).zip(text.lines()).find(|&(line, text)| line >= layout.top && text == "\"\"") {
        return Err(invalid(format!("line {line} is an empty cell; write `nan` for a missing number")));
    }
    let (mut items, mut rows, mut empty) = (Vec::new(), 0, Vec::new());
    let mut blank = Vec::new();
    table.rows(|line, cells| {
        match cells {
            _ if line < layout.top => {}
            // Among a lone column's numbers, a blank line is an empty cell.
            [] => blank.extend((rows > 0 || layout.has_heading).then_some(line)),
            _ if filled(cells).is_empty() => empty.push(line),
            _ => {
                empty.extend(blank.drain(..).filter(|_| layout.columns.len() == 1));
                rows += 1;
                let room = items.try_reserve(layout.columns.len());
                room.map_err(|_| invalid("there is not enough memory for its numbers"))?;
                for column in layout.columns.clone() {
                    items.push(layout.number(line, column, cells, separator)?);
                }
            }
        }
        Ok(())
    })?;
    let doubts =
        [layout.doubt.take(), empty_rows(empty), numbered_columns(&items, &layout)].into_iter().flatten().collect();
    Ok((Literals { shape: vec![rows, layout.columns.len() as u64], items }, doubts))
}

/// A spreadsheet's empty row looks like pandas' row of NaN.
fn empty_rows(mut lines: Vec<u64>) -> Option<String> {
    lines.sort_unstable();
    let shown = lines.iter().take(5).map(u64::to_string).collect::<Vec<_>>().join(", ");
    let which = match lines.len() {
        0 => return None,
        1 => format!("row on line {shown}"),
        2..=5 => format!("rows on lines {shown}"),
        count => format!("rows on lines {shown} and {} more", count - 5),
    };
    Some(format!("skipped the empty {which}; write `nan` for a missing number"))
}

/// pandas numbers the columns that have no names.
fn numbered_columns(items: &[Literal], layout: &Layout) -> Option<String> {
    let (first, rest) = items.split_at(layout.columns.len().min(items.len()));
    let counts = first.len() > 1 && first.iter().zip(0..).all(|(&item, number)| item == Literal::Int(number));
    (counts && !layout.has_heading && rest.iter().any(|item| matches!(item, Literal::Float(_))))
        .then(|| "its first row counts from 0 and is read as data; if it is a header, start it with `#`".to_owned())
}

struct Table<'a> {
    text: &'a str,
    separator: Option<u8>,
}

/// Where a table's numbers are, and how they are spelt.
struct Layout {
    /// The first line below the heading.
    top: u64,
    has_heading: bool,
    columns: Range<usize>,
    decimal: DecimalMark,
    /// A warning about the heading.
    doubt: Option<String>,
}

impl Table<'_> {
    /// Calls `visit` with the line and the trimmed cells of each row that is not a comment. A blank line has none.
    fn rows(&self, mut visit: impl FnMut(u64, &[&str]) -> io::Result<()>) -> io::Result<()> {
        let mut visit = |line, cells: &[&str]| match cells {
            [only] if only.starts_with("```") => Ok(()),
            [""] => visit(line, &[]),
            _ => visit(line, cells),
        };
        let Some(separator) = self.separator else {
            for (line, text) in (1..).zip(self.text.lines()) {
                let cells = text.split([' ', '\t']).filter(|cell| !cell.is_empty()).map(cell::trim);
                let cells: Vec<_> = cells.take_while(|cell| !cell::is_comment(cell)).collect();
                match &cells[..] {
                    [] if text.contains('#') => {}
                    [] if !text.is_empty() => visit(line, &["", ""])?,
                    cells => visit(line, cells)?,
                }
            }
            return Ok(());
        };
        let mut reader = csv::ReaderBuilder::new();
        let mut reader =
            reader.delimiter(separator).has_headers(false).flexible(true).from_reader(self.text.as_bytes());
        let (mut record, mut line, mut counted) = (csv::StringRecord::new(), 1, 0);
        while reader.read_record(&mut record).map_err(as_io)? {
            // The reader's own count starts a record at the empty lines before it.
            let bytes = self.text.as_bytes();
            let start = record.position().map_or(counted, |position| position.byte() as usize).min(bytes.len());
            line += bytes[counted..start].iter().filter(|&&byte| byte == b'\n').count() as u64;
            counted = start;
            while bytes.get(counted) == Some(&b'\n') {
                visit(line, &[])?;
                (line, counted) = (line + 1, counted + 1);
            }
            let cells: Vec<_> = record.iter().map(cell::trim).collect();
            // A spreadsheet shows a number that is too wide for its column as `####`.
            let is_hidden =
                matches!(cells[..], [first, _, ..] if first.len() > 2 && first.bytes().all(|byte| byte == b'#'));
            if is_hidden || !cells.first().is_some_and(|first| cell::is_comment(first)) {
                visit(line, &cells)?;
            }
        }
        Ok(())
    }

    fn layout(&self, options: &ReadOptions) -> io::Result<Layout> {
        let (mut first_line, mut heading) = (None, None::<Heading>);
        let (mut start, mut end, mut widest, mut rows) = (usize::MAX, 0, 0, 0);
        let mut evidence = cell::Evidence::default();
        // Whether the rows' first cells count from 0, and from 1.
        let mut counts = [true; 2];
        self.rows(|line, cells| {
            let filled = filled(cells);
            if filled.is_empty() {
                return Ok(());
            }
            if first_line.is_none() && cell::is_heading(cells, self.separator.is_none()) {
                heading = Some(Heading::new(line, cells, heading.take()));
                return Ok(());
            }
            first_line.get_or_insert(line);
            (start, end, widest) = (start.min(filled.start), end.max(filled.end), widest.max(cells.len()));
            counts = [0, 1].map(|from| counts[from] && cells[filled.start].parse() == Ok(from + rows));
            rows += 1;
            cells.iter().for_each(|cell| evidence.see(line, cell));
            Ok(())
        })?;
        let (mut columns, mut doubt) = (start.min(end)..end, None);
        if let Some(heading) = &heading {
            let Heading { line, text, .. } = heading;
            let Some(first_line) = first_line else {
                return Err(invalid(format!("it has no row of numbers; line {line} is `{}`", excerpt(text))));
            };
            (options.note)(&format!("skipped the heading on line {line}, `{}`", excerpt(text)));
            let counts_rows = counts.contains(&true);
            doubt = heading.missing_name(&columns, self.text.starts_with('"'));
            if let Some(doubt) = doubt.as_ref().filter(|_| counts_rows) {
                return Err(invalid(doubt.clone()));
            }
            if heading.has_index(&columns, counts_rows)? {
                columns.start += 1;
                (options.note)(&format!("skipped column {}, an index: it has no name, and counts the rows", start + 1));
            } else if first_line == line + 1 {
                heading.check(&columns, self.separator == Some(b',') && options.decimal.is_none())?;
            }
            // A column with a name and no numbers is missing, and not just a margin.
            if heading.columns.len() > 1 && heading.columns.end <= widest {
                columns = columns.start.min(heading.columns.start)..end.max(heading.columns.end);
            }
        }
        let decimal = options.decimal.map_or_else(|| evidence.decide(self.separator == Some(b';')), Ok)?;
        let (top, has_heading) = heading.map_or((0, false), |heading| (heading.line + 1, true));
        Ok(Layout { top, has_heading, columns, decimal, doubt })
    }
}

/// The columns from the first cell that is not empty to the last.
fn filled(cells: &[&str]) -> Range<usize> {
    let is_filled = |cell: &&str| !cell.is_empty();
    cells.iter().position(is_filled).unwrap_or(0)..cells.iter().rposition(is_filled).map_or(0, |last| last + 1)
}

impl Layout {
    fn number(&self, line: u64, column: usize, cells: &[&str], separator: Option<u8>) -> io::Result<Literal> {
        let place = || format!("line {line}, column {}", column + 1);
        match cells.get(column).copied() {
            Some("") if column == 0 && !self.has_heading && cells.get(1) == Some(&"0") => Err(invalid(format!(
                "{} is empty; write `nan` for a missing number, or save the table without its index and header",
                place()
            ))),
            Some("") => Err(invalid(format!("{} is empty; write `nan` for a missing number", place()))),
            Some(cell) => cell::number(cell, self.decimal)
                .ok_or_else(|| invalid(format!("{} is `{}`, which is not a number", place(), excerpt(cell)))),
            None => {
                let hint = if separator == Some(b',') {
                    "; if its commas are decimal marks, pass `--decimal comma`"
                } else {
                    ""
                };
                Err(invalid(format!(
                    "line {line} has {} columns, and others have {}{hint}",
                    cells.len(),
                    self.columns.end
                )))
            }
        }
    }
}

/// A list is written as one column.
pub(super) fn write(to: &mut impl Write, array: &Array, separator: u8) -> io::Result<()> {
    let columns = array.shape().get(1).map_or(1, |&len| len as usize);
    if array.is_empty() {
        // A file of no bytes is what a failed export leaves, so it is not read as an array.
        return to.write_all(b"\n");
    }
    for (index, scalar) in array.numbers().enumerate() {
        to.write_all(number_text(scalar).as_bytes())?;
        to.write_all(&[if (index + 1) % columns == 0 { b'\n' } else { separator }])?;
    }
    Ok(())
}
