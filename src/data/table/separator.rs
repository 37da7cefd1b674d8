//! What stands between a table's cells.

use std::io;

use super::DecimalMark;
use super::cell::{self, SPACES};
use crate::data::invalid;
use crate::data::literal::{Literal, excerpt};

/// How many of the last lines are looked at.
const SAMPLE: usize = 1000;

/// Excel's own first line, `sep=;`.
pub(super) fn take_declared(text: &mut String) -> Option<u8> {
    let first = text.split('\n').next()?;
    let &[separator] = first.trim_matches('"').strip_prefix("sep=")?.as_bytes() else { return None };
    text.replace_range(..first.len(), "");
    Some(separator)
}

/// The separator that the lines of numbers show; `None` is any run of spaces.
pub(super) fn find(text: &str, decimal: Option<DecimalMark>) -> io::Result<Option<u8>> {
    let unquoted =
        |line: &str| line.split('#').next().unwrap_or("").split('"').step_by(2).collect::<Vec<_>>().join("0");
    let is_numbers = |line: &str| {
        let mut words = line.split(|c: char| !c.is_alphabetic()).filter(|word| word.len() > 1);
        words.all(|word| Literal::parse(word).is_some())
    };
    let sample = (1..=text.lines().count()).rev().zip(text.lines().rev().take(SAMPLE).map(unquoted));
    let mut lines: Vec<_> = sample.filter(|(_, line)| !line.trim().is_empty()).collect();
    if lines.iter().any(|(_, line)| is_numbers(line)) {
        lines.retain(|(_, line)| is_numbers(line));
    }
    let shows = |separator: u8| match separator {
        // Tabs that are on some lines only, or beside a comma, just pad.
        b'\t' => lines.iter().all(|(_, line)| line.contains('\t') && !line.contains(",\t") && !line.contains("\t,")),
        _ => lines.iter().any(|(_, line)| line.contains(separator as char)),
    };
    let candidates: &[u8] = if decimal == Some(DecimalMark::Comma) { b";|\t" } else { b";|\t," };
    // Without a separator, tabs stand in for one, so that quotes are still understood.
    let is_quoted = text.lines().rev().take(SAMPLE).any(|line| line.trim_start().starts_with('"'))
        && lines.iter().all(|(_, line)| !line.trim().contains(' '));
    let found = candidates.iter().copied().find(|&separator| shows(separator));
    match found {
        Some(b',') if decimal.is_none() => check_commas(&lines)?,
        Some(b'\t') => check_tabs(&lines)?,
        _ => {}
    }
    Ok(found.or(is_quoted.then_some(b'\t')))
}

/// The first cell that is several numbers if these spaces separate too, with its line.
fn spaced_cell<'a>(lines: &'a [(usize, String)], separator: char, spaces: &[char]) -> Option<(usize, &'a str)> {
    let is_number = |word| [DecimalMark::Point, DecimalMark::Comma].iter().any(|&m| cell::number(word, m).is_some());
    let is_spaced = |cell: &&'a str| cell.contains(spaces) && cell.split_whitespace().all(is_number);
    lines.iter().rev().find_map(|(line, text)| Some((*line, text.split(separator).map(str::trim).find(is_spaced)?)))
}

/// `101,5 250,5` is two numbers with decimal commas, or three of which one has grouped thousands.
fn check_commas(lines: &[(usize, String)]) -> io::Result<()> {
    let Some((line, cell)) = spaced_cell(lines, ',', &SPACES) else { return Ok(()) };
    Err(invalid(format!(
        "line {line} has a space in `{}`, so its commas may not separate; pass `--decimal comma` if they are decimal \
         marks, or else `--decimal point`",
        excerpt(cell)
    )))
}

/// Spaces between tabs group thousands, unless they would make as good a table by separating.
fn check_tabs(lines: &[(usize, String)]) -> io::Result<()> {
    let words = |(_, line): &(usize, String)| line.split_ascii_whitespace().count();
    match spaced_cell(lines, '\t', &[' ']) {
        Some((line, cell)) if lines.iter().all(|other| words(other) == words(&lines[0])) => Err(invalid(format!(
            "`{}` on line {line} may be one number or several; put a tab between numbers, and no space inside one",
            excerpt(cell)
        ))),
        _ => Ok(()),
    }
}
