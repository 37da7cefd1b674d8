//! A message with the source lines that it names, for diagnostics and faults alike.
//!
//! `codespan-reporting` draws it. A generated table may be one line of megabytes, so the renderer is given an excerpt
//! of each file, in which a long line keeps only what is near its labels.

mod line;

use std::collections::BTreeMap;
use std::ops::Range;

use codespan_reporting::diagnostic::{Diagnostic, Label};
use codespan_reporting::files::{Error, Files};
use codespan_reporting::term::{self, termcolor::Buffer};

use line::Line;

/// The report as a terminal shows it, followed by an empty line.
pub fn render<'a, F: Files<'a>>(files: &'a F, report: Diagnostic<F::FileId>, colour: bool) -> Result<String, Error> {
    let config = term::Config::default();
    let (mut ids, mut excerpts, mut labels) = (Vec::new(), Excerpts(Vec::new()), Vec::new());
    for label in &report.labels {
        let file = ids.iter().position(|&id| id == label.file_id).unwrap_or(ids.len());
        if file == ids.len() {
            let own = report.labels.iter().filter(|other| other.file_id == label.file_id);
            let ranges: Vec<_> = own.map(|own| own.range.clone()).collect();
            excerpts.0.push(Excerpt::new(files, label.file_id, &ranges, &config)?);
            ids.push(label.file_id);
        }
        let moved = |offset| Ok::<_, Error>(excerpts.0[file].offset(files.line_index(label.file_id, offset)?, offset));
        let range = moved(label.range.start)?..moved(label.range.end)?;
        let column = files.location(label.file_id, label.range.start)?.column_number;
        excerpts.0[file].columns.insert(range.start, column);
        labels.push(Label::new(label.style, file, range).with_message(line::shortened(&label.message)));
    }
    let (message, notes) = (line::shortened(&report.message), report.notes.iter().map(|note| line::shortened(note)));
    let report = Diagnostic { severity: report.severity, code: report.code, message, labels, notes: notes.collect() };
    let mut buffer = if colour { Buffer::ansi() } else { Buffer::no_color() };
    term::emit_to_write_style(&mut buffer, &config, &excerpts, &report)?;
    Ok(String::from_utf8_lossy(buffer.as_slice()).into_owned())
}

/// A line of source as a message may quote it: whole, or if it is long, the part around a column that counts from 1.
pub fn quote(line: &str, column: usize) -> String {
    let offset = line.char_indices().nth(column.saturating_sub(1)).map_or(line.len(), |(offset, _)| offset);
    Line::new(line, &[offset]).text
}

/// The lines of one file that a report may show.
struct Excerpt {
    name: String,
    text: String,
    /// By their index in the file.
    lines: BTreeMap<usize, Shown>,
    /// The column in the file of each label's start, by its offset in `text`.
    columns: BTreeMap<usize, usize>,
}

struct Shown {
    line: Line,
    start_in_file: usize,
    start_in_text: usize,
}

impl Excerpt {
    fn new<'a, F: Files<'a>>(
        files: &'a F,
        id: F::FileId,
        labelled: &[Range<usize>],
        config: &term::Config,
    ) -> Result<Excerpt, Error> {
        let source = files.source(id)?;
        let last = files.line_index(id, source.as_ref().len())?;
        // The renderer adds lines of context, and a lone line between two that it shows.
        let reach = config.start_context_lines.max(config.end_context_lines) + 1;
        let mut marks = BTreeMap::<usize, Vec<usize>>::new();
        for offset in labelled.iter().flat_map(|range| [range.start, range.end]) {
            let index = files.line_index(id, offset)?;
            for near in index.saturating_sub(reach)..=last.min(index + reach) {
                marks.entry(near).or_default().extend((near == index).then_some(offset));
            }
        }
        let (mut text, mut lines) = (String::new(), BTreeMap::new());
        for (index, marks) in marks {
            let range = files.line_range(id, index)?;
            let marks: Vec<_> = marks.iter().map(|mark| mark - range.start).collect();
            let line = Line::new(&source.as_ref()[range.clone()], &marks);
            let start_in_text = text.len();
            text += &line.text;
            lines.insert(index, Shown { line, start_in_file: range.start, start_in_text });
        }
        Ok(Excerpt { name: files.name(id)?.to_string(), text, lines, columns: BTreeMap::new() })
    }

    /// Where a labelled offset of the file, on the line with this index, is in the text.
    fn offset(&self, index: usize, offset: usize) -> usize {
        let shown = &self.lines[&index];
        shown.start_in_text + shown.line.offset(offset - shown.start_in_file)
    }
}

struct Excerpts(Vec<Excerpt>);

impl<'a> Files<'a> for Excerpts {
    type FileId = usize;
    type Name = &'a str;
    type Source = &'a str;

    fn name(&'a self, id: usize) -> Result<&'a str, Error> {
        Ok(&self.0[id].name)
    }

    fn source(&'a self, id: usize) -> Result<&'a str, Error> {
        Ok(&self.0[id].text)
    }

    fn line_index(&'a self, id: usize, offset: usize) -> Result<usize, Error> {
        Ok(self.0[id].lines.iter().rfind(|(_, shown)| shown.start_in_text <= offset).map_or(0, |(&index, _)| index))
    }

    fn line_range(&'a self, id: usize, index: usize) -> Result<Range<usize>, Error> {
        let shown = self.0[id].lines.get(&index);
        Ok(shown.map_or(0..0, |shown| shown.start_in_text..shown.start_in_text + shown.line.text.len()))
    }

    fn column_number(&'a self, id: usize, _: usize, offset: usize) -> Result<usize, Error> {
        Ok(self.0[id].columns.get(&offset).copied().unwrap_or(1))
    }
}
