//! Cutting a long line down to the parts that matter.

use std::ops::Range;

/// A line of source up to this many bytes is shown whole.
const LONGEST_SOURCE: usize = 240;
/// The same for a line of a message, which may quote a name or a type of any size.
const LONGEST_MESSAGE: usize = 1000;
/// How many bytes stay on each side of a mark in a longer line of source.
const MARGIN: usize = 40;
const GAP: &str = "...";

/// A line, with a gap in place of each part that was left out.
pub struct Line {
    pub text: String,
    /// Where each kept part starts, in the whole line and in `text`.
    parts: Vec<(usize, usize)>,
}

impl Line {
    /// Keeps what is near these offsets, or without any, the line's start.
    pub fn new(line: &str, marks: &[usize]) -> Line {
        let body = line.trim_end_matches(['\r', '\n']);
        if body.len() <= LONGEST_SOURCE {
            return Line { text: line.to_owned(), parts: vec![(0, 0)] };
        }
        let mut marks = if marks.is_empty() { vec![MARGIN] } else { marks.to_vec() };
        marks.sort_unstable();
        let mut windows: Vec<Range<usize>> = Vec::new();
        for mark in marks {
            let (start, end) =
                (body.floor_char_boundary(mark.saturating_sub(MARGIN)), body.ceil_char_boundary(mark + MARGIN));
            match windows.last_mut() {
                Some(last) if start <= last.end + GAP.len() => last.end = end,
                _ => windows.push(start..end),
            }
        }
        let (mut text, mut parts) = (String::new(), Vec::new());
        for window in &windows {
            text += if window.start > 0 { GAP } else { "" };
            parts.push((window.start, text.len()));
            text += &body[window.clone()];
        }
        text += if windows.last().is_some_and(|last| last.end < body.len()) { GAP } else { "" };
        Line { text: text + &line[body.len()..], parts }
    }

    /// Where one of the marks is in the text.
    pub fn offset(&self, mark: usize) -> usize {
        self.parts.iter().rfind(|&&(start, _)| start <= mark).map_or(0, |&(start, moved)| moved + mark - start)
    }
}

/// A message whose long lines have lost their middles.
pub fn shortened(message: &str) -> String {
    let short = |line: &str| match line.len() {
        ..=LONGEST_MESSAGE => line.to_owned(),
        len => {
            let kept = LONGEST_MESSAGE / 4;
            [&line[..line.floor_char_boundary(kept)], GAP, &line[line.ceil_char_boundary(len - kept)..]].concat()
        }
    };
    message.split_inclusive('\n').map(short).collect()
}
