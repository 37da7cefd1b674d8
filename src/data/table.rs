//! Tables of numbers, as spreadsheets and scripts save them.
//!
//! The separator, the encoding, the decimal mark and the rows above the numbers are found from the contents. Where
//! two readings would give different numbers, the file is refused.

mod cell;
mod encoding;

use std::io::{self, Read, Write};
use std::ops::Range;

use super::literal::{Literal, Literals, excerpt};
use super::{ReadOptions, as_io, invalid, number_text};
use crate::Array;
pub use cell::DecimalMark;
pub(crate) use encoding::is_utf16;

pub(super) fn read(mut from: impl Read, options: &ReadOptions) -> io::Result<Literals> {
    let mut bytes = Vec::new();
    from.read_to_end(&mut bytes)?;
    let mut text = encoding::decode(bytes)?;
    if let Some(line) = text.lines().position(|line| line == "\"\"") {
        return Err(invalid(format!("line {} is an empty cell; write `nan` for a missing number", line + 1)));
    }
    let separator = take_declared_separator(&mut text).or_else(|| separator(&text, options.decimal));
    let table = Table { text: &text, separator };
    let layout = table.layout(options)?;
    let mut items = Vec::new();
    let mut rows = 0;
    table.rows(|line, cells| {
        if line < layout.first_line {
            return Ok(());
        }
        rows += 1;
        items.try_reserve(layout.columns.len()).map_err(|_| invalid("there is not enough memory for its numbers"))?;
        for column in layout.columns.clone() {
            items.push(layout.number(line, column, cells, separator)?);
        }
        Ok(())
    })?;
    Ok(Literals { shape: vec![rows, layout.columns.len() as u64], items })
}

/// Excel's own first line, `sep=;`.
fn take_declared_separator(text: &mut String) -> Option<u8> {
    let first = text.split('\n').next()?;
    let &[separator] = first.trim_matches('"').strip_prefix("sep=")?.as_bytes() else { return None };
    text.replace_range(..first.len(), "");
    Some(separator)
}

/// The separator that the lines of numbers show; `None` is any run of spaces.
fn separator(text: &str, decimal: Option<DecimalMark>) -> Option<u8> {
    let unquoted =
        |line: &str| line.split('#').next().unwrap_or("").split('"').step_by(2).collect::<Vec<_>>().join("0");
    let is_numbers = |line: &String| {
        let mut words = line.split(|c: char| !c.is_alphabetic()).filter(|word| word.len() > 1);
        !line.trim().is_empty() && words.all(|word| Literal::parse(word).is_some())
    };
    let sample: Vec<_> = text.lines().rev().take(1000).map(unquoted).collect();
    let numbers: Vec<_> = sample.iter().filter(|line| is_numbers(line)).collect();
    let lines =
        if numbers.is_empty() { sample.iter().filter(|line| !line.trim().is_empty()).collect() } else { numbers };
    let shows = |separator: u8| match separator {
        // Tabs that are on some lines only, or beside a comma, just pad.
        b'\t' => lines.iter().all(|line| line.contains('\t') && !line.contains(",\t") && !line.contains("\t,")),
        _ => lines.iter().any(|line| line.contains(separator as char)),
    };
    let candidates: &[u8] = if decimal == Some(DecimalMark::Comma) { b";|\t" } else { b";|\t," };
    // Without a separator, tabs stand in for one, so that quotes are still understood.
    let is_quoted = text.lines().rev().take(1000).any(|line| line.trim_start().starts_with('"'))
        && lines.iter().all(|line| !line.trim().contains(' '));
    candidates.iter().copied().find(|&separator| shows(separator)).or(is_quoted.then_some(b'\t'))
}

struct Table<'a> {
    text: &'a str,
    separator: Option<u8>,
}

/// Where a table's numbers are, and how they are spelt.
struct Layout {
    first_line: u64,
    columns: Range<usize>,
    decimal: DecimalMark,
}

impl Table<'_> {
    /// Calls `visit` with the line and the trimmed cells of each row that is not empty or a comment.
    fn rows(&self, mut visit: impl FnMut(u64, &[&str]) -> io::Result<()>) -> io::Result<()> {
        let mut visit = |line, cells: &[&str]| {
            let is_fence = matches!(cells, [only] if only.starts_with("```"));
            if is_fence || cells.iter().all(|cell| cell.is_empty()) { Ok(()) } else { visit(line, cells) }
        };
        let Some(separator) = self.separator else {
            for (line, text) in (1..).zip(self.text.lines()) {
                let cells = text.split([' ', '\t']).filter(|cell| !cell.is_empty()).map(cell::trim);
                visit(line, &cells.take_while(|cell| !cell::is_comment(cell)).collect::<Vec<_>>())?;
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
            let start = start + bytes[start..].iter().take_while(|&&byte| byte == b'\n').count();
            line += bytes[counted..start].iter().filter(|&&byte| byte == b'\n').count() as u64;
            counted = start;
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
        let (mut start, mut end, mut widest, mut rows, mut last_line) = (usize::MAX, 0, 0, 0, 0);
        let mut evidence = cell::Evidence::default();
        self.rows(|line, cells| {
            if first_line.is_none() && cell::is_heading(cells, self.separator.is_none()) {
                heading = Some(Heading { line, text: cells.join(" ").trim().to_owned(), columns: filled(cells) });
                return Ok(());
            }
            first_line.get_or_insert(line);
            let filled = filled(cells);
            (start, end, widest) = (start.min(filled.start), end.max(filled.end), widest.max(cells.len()));
            (rows, last_line) = (rows + 1, line);
            cells.iter().for_each(|cell| evidence.see(line, cell));
            Ok(())
        })?;
        let mut columns = start.min(end)..end;
        if let Some(heading) = &heading {
            let Heading { line, text, .. } = heading;
            let Some(first_line) = first_line else {
                return Err(invalid(format!("it has no row of numbers; line {line} is `{}`", excerpt(text))));
            };
            if first_line == line + 1 {
                heading.check(&columns, self.separator == Some(b',') && options.decimal.is_none())?;
            }
            // A column with a name and no numbers is missing, and not just a margin.
            if heading.columns.len() > 1 && heading.columns.end <= widest {
                columns = columns.start.min(heading.columns.start)..end.max(heading.columns.end);
            }
            (options.note)(&format!("skipped the heading on line {line}, `{}`", excerpt(text)));
        }
        let first_line = first_line.unwrap_or(0);
        let top = heading.map_or(first_line, |heading| heading.line + 1);
        if columns.len() == 1 && last_line + 1 - top > rows {
            (options.note)("skipped the empty rows among its numbers; write `nan` for a missing number");
        }
        let decimal = options.decimal.map_or_else(|| evidence.decide(self.separator == Some(b';')), Ok)?;
        Ok(Layout { first_line, columns, decimal })
    }
}

/// The columns from the first cell that is not empty to the last.
fn filled(cells: &[&str]) -> Range<usize> {
    let is_filled = |cell: &&str| !cell.is_empty();
    cells.iter().position(is_filled).unwrap_or(0)..cells.iter().rposition(is_filled).map_or(0, |last| last + 1)
}

/// The last row of words above the numbers.
struct Heading {
    line: u64,
    text: String,
    columns: Range<usize>,
}

impl Heading {
    /// Refuses a heading that casts doubt on the numbers right under it.
    fn check(&self, data: &Range<usize>, commas_are_unsure: bool) -> io::Result<()> {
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

impl Layout {
    fn number(&self, line: u64, column: usize, cells: &[&str], separator: Option<u8>) -> io::Result<Literal> {
        let place = || format!("line {line}, column {}", column + 1);
        match cells.get(column).copied() {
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
    for (index, scalar) in array.scalars().enumerate() {
        to.write_all(number_text(scalar).as_bytes())?;
        to.write_all(&[if (index + 1) % columns == 0 { b'\n' } else { separator }])?;
    }
    Ok(())
}
