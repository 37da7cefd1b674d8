//! Byte offsets to the protocol's positions, and back.

use std::sync::Arc;

use lsp_types::{Position, Range};

/// The unit in which a position counts along its line.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Encoding {
    Utf8,
    #[default]
    Utf16,
}

pub struct Lines {
    text: Arc<str>,
    starts: Vec<u32>,
    encoding: Encoding,
}

impl Lines {
    pub fn new(text: Arc<str>, encoding: Encoding) -> Lines {
        // For the protocol, a lone CR ends a line too.
        let ends = text.match_indices(['\n', '\r']).filter(|&(at, _)| !text[at..].starts_with("\r\n"));
        let starts = [0].into_iter().chain(ends.map(|(at, _)| at as u32 + 1)).collect();
        Lines { encoding: if text.is_ascii() { Encoding::Utf8 } else { encoding }, text, starts }
    }

    pub fn position(&self, offset: u32) -> Position {
        let offset = self.text.floor_char_boundary(offset as usize);
        let line = self.starts.partition_point(|&start| start as usize <= offset) - 1;
        let before = &self.text[self.starts[line] as usize..offset];
        let units = if self.encoding == Encoding::Utf8 { before.len() } else { before.encode_utf16().count() };
        Position::new(line as u32, units as u32)
    }

    pub fn range(&self, start: u32, end: u32) -> Range {
        Range::new(self.position(start), self.position(end))
    }

    /// A position past the end of its line, or of the text, means that end. One inside a character means its start.
    pub fn offset(&self, Position { line, character }: Position) -> u32 {
        let Some(&start) = self.starts.get(line as usize) else { return self.text.len() as u32 };
        let mut units = 0;
        let within = self.text[start as usize..].chars().take_while(|&c| {
            units += if self.encoding == Encoding::Utf8 { c.len_utf8() } else { c.len_utf16() };
            units <= character as usize && c != '\n' && c != '\r'
        });
        start + within.map(char::len_utf8).sum::<usize>() as u32
    }
}
