//! One cell of a table: a number in some country's spelling, or a heading.

use std::io;

use crate::data::invalid;
use crate::data::literal::{Literal, excerpt};

/// What stands between a number's whole part and its fraction. The other of the two may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// These and apostrophes group thousands, and are never decimal marks.
pub(super) const SPACES: [char; 4] = [' ', '\u{a0}', '\u{202f}', '\u{2009}'];
const APOSTROPHES: [char; 2] = ['\'', '’'];
const SIGNS: [char; 3] = ['+', '-', '−'];

pub(super) fn trim(cell: &str) -> &str {
    cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\u{feff}' | '\u{200b}'))
}

/// A spreadsheet's `#N/A` and `#DIV/0!` stand for data.
pub(super) fn is_comment(cell: &str) -> bool {
    let is_error = cell.starts_with("#N/A")
        || (cell.ends_with(['!', '?']) && !cell.contains(' ') && !cell.contains(char::is_lowercase));
    cell.starts_with('#') && !is_error
}

/// Whether a cell is a number, or was meant as one, such as `N/A`, `$5` and `5 kg`.
fn is_data(cell: &str) -> bool {
    let is_missing = ["na", "n/a", "null", "none", "nil"].iter().any(|word| cell.eq_ignore_ascii_case(word));
    let is_word = |word: &&str| word.starts_with(char::is_alphabetic) && word.chars().count() > 1;
    let later_words = cell.split([' ', '(', '[', '_', '%']).skip(1).filter(is_word).count();
    let has_unit = cell.starts_with(|c: char| c.is_ascii_digit() || SIGNS.contains(&c));
    let is_text = cell.starts_with(char::is_alphabetic) || later_words > usize::from(has_unit);
    let is_rule = cell.len() > 2 && cell.chars().all(|c| "-=_*".contains(c));
    is_missing || Literal::parse(cell).is_some() || !(is_text || is_rule)
}

/// Whether a row above the numbers is a title or names the columns. A row of damaged numbers is neither.
pub(super) fn is_heading(cells: &[&str], split_at_spaces: bool) -> bool {
    let data = cells.iter().filter(|cell| !cell.is_empty() && is_data(cell)).count();
    // A title such as `Results for 2024` falls apart where spaces separate.
    data == 0 || (split_at_spaces && !is_data(cells[0]) && data * 2 <= cells.len())
}

/// The cell's number, if it is one with this decimal mark.
pub(super) fn number(cell: &str, decimal: DecimalMark) -> Option<Literal> {
    let (mark, other) = if decimal == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    if (decimal == DecimalMark::Point || !cell.contains('.'))
        && let Some(literal) = Literal::parse(cell)
    {
        return Some(literal);
    }
    let unsigned = cell.strip_prefix(SIGNS).unwrap_or(cell);
    let sign = if cell.starts_with(['-', '−']) { "-" } else { "" };
    let (whole, rest) = unsigned.split_at(unsigned.find([mark, 'e', 'E']).unwrap_or(unsigned.len()));
    let groups: Vec<_> = whole.split(|c| c == other || SPACES.contains(&c) || APOSTROPHES.contains(&c)).collect();
    if (groups.len() > 1 && !is_grouped(&groups)) || rest.contains(other) || unsigned.starts_with(SIGNS) {
        return None;
    }
    Literal::parse(&format!("{sign}{}{}", groups.concat(), rest.replace(mark, ".").replace('−', "-")))
}

/// Whether these are the thousands of one number. India groups by hundreds above the first thousand.
fn is_grouped(groups: &[&str]) -> bool {
    let [first, middle @ .., last] = groups else { return false };
    groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()))
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && last.len() == 3
        && [2, 3].iter().any(|&len| middle.iter().all(|group| group.len() == len))
}

/// What a table's cells show of its decimal mark: for each finding, the first line and cell.
#[derive(Default)]
pub(super) struct Evidence {
    point: Option<(u64, String)>,
    comma: Option<(u64, String)>,
    /// Cells such as `1.234` and `1,234`, which are numbers with either mark.
    either_with_point: Option<(u64, String)>,
    either_with_comma: Option<(u64, String)>,
}

impl Evidence {
    pub(super) fn see(&mut self, line: u64, cell: &str) {
        let has_comma = cell.contains(',');
        if !has_comma && (self.point.is_some() || !cell.contains('.')) {
            return;
        }
        let finding = match (number(cell, DecimalMark::Point), number(cell, DecimalMark::Comma)) {
            (Some(_), None) => &mut self.point,
            (None, Some(_)) => &mut self.comma,
            (Some(_), Some(_)) if has_comma => &mut self.either_with_comma,
            (Some(_), Some(_)) => &mut self.either_with_point,
            (None, None) => return,
        };
        finding.get_or_insert_with(|| (line, excerpt(cell)));
    }

    /// Semicolons separate where commas are decimal marks, so only there may a lone point group thousands.
    pub(super) fn decide(self, has_semicolons: bool) -> io::Result<DecimalMark> {
        let unclear = self.either_with_comma.or(self.either_with_point.filter(|_| has_semicolons));
        match (self.point, self.comma, unclear) {
            (Some((line, cell)), Some((other_line, other)), _) => Err(invalid(format!(
                "it mixes decimal marks: line {line} has `{cell}`, and line {other_line} has `{other}`"
            ))),
            (None, Some(_), _) => Ok(DecimalMark::Comma),
            (None, None, Some((line, cell))) => Err(invalid(format!(
                "`{cell}` on line {line} may have a decimal mark or a thousands separator; \
                 pass `--decimal point` or `--decimal comma`"
            ))),
            _ => Ok(DecimalMark::Point),
        }
    }
}
