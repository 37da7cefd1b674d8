//! Diagnostics as text for people, and as JSON for tools.

use std::ops::Range;

use codespan_reporting::diagnostic as report;
use codespan_reporting::files::{self, Error};
use kern_grammar::{FileId, Span};
use serde_json::{Map, Value, json};

use crate::{Diagnostic, Fix, Label, Severity, Sources};

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Severity::Error => "error",
            Severity::Warning => "warning",
        }
    }
}

impl Diagnostic {
    /// The message with its source lines, followed by an empty line.
    pub fn render(&self, sources: &Sources, colour: bool) -> String {
        let label = |style, Label { span, message }: &Label| {
            report::Label::new(style, span.file, span.range()).with_message(message)
        };
        let related = self.labels.iter().map(|related| label(report::LabelStyle::Secondary, related));
        let report = if self.is_error() { report::Diagnostic::error() } else { report::Diagnostic::warning() }
            .with_code(self.code.id())
            .with_message(&self.message)
            .with_labels([label(report::LabelStyle::Primary, &self.primary)].into_iter().chain(related).collect())
            .with_notes(self.advice().map(|line| format!("help: {line}")).collect());
        kern_report::render(sources, report, colour)
            .unwrap_or_else(|_| format!("{}[{}]: {}\n\n", self.severity().name(), self.code.id(), self.message))
    }

    /// The lines of help, with those of the fixes first.
    pub fn advice(&self) -> impl Iterator<Item = &str> {
        self.fixes.iter().map(|fix| fix.message.as_str()).chain(self.help.iter().map(String::as_str))
    }

    /// The object that `kern check --json` prints. Words under the primary place are its first label.
    pub fn to_json(&self, sources: &Sources) -> Value {
        let placed = |key: &str, text: &str, span| {
            Value::Object([(key.to_owned(), json!(text))].into_iter().chain(place(sources, span)).collect())
        };
        let fix = |fix: &Fix| {
            let edits: Value = fix.edits.iter().map(|edit| placed("text", &edit.text, edit.span)).collect();
            json!({ "message": fix.message, "edits": edits })
        };
        let labels = [&self.primary].into_iter().filter(|primary| !primary.message.is_empty()).chain(&self.labels);
        let mut object = Map::new();
        object.insert("severity".into(), json!(self.severity().name()));
        object.insert("code".into(), json!(self.code.id()));
        object.insert("message".into(), json!(self.message));
        object.extend(place(sources, self.primary.span));
        object.insert("labels".into(), labels.map(|label| placed("message", &label.message, label.span)).collect());
        object.insert("help".into(), json!(self.help));
        object.insert("fixes".into(), self.fixes.iter().map(fix).collect());
        Value::Object(object)
    }
}

fn place(sources: &Sources, span: Span) -> impl Iterator<Item = (String, Value)> {
    let file = sources.file(span.file);
    let ((line, column), (end_line, end_column)) = (file.position(span.start), file.position(span.end));
    let numbers = [("line", line), ("column", column), ("end_line", end_line), ("end_column", end_column)];
    let numbers = numbers.map(|(key, number)| (key.to_owned(), json!(number)));
    [("file".to_owned(), json!(file.path.display().to_string()))].into_iter().chain(numbers)
}

impl<'a> files::Files<'a> for Sources {
    type FileId = FileId;
    type Name = std::path::Display<'a>;
    type Source = &'a str;

    fn name(&'a self, id: FileId) -> Result<Self::Name, Error> {
        Ok(self.file(id).path.display())
    }

    fn source(&'a self, id: FileId) -> Result<&'a str, Error> {
        Ok(&self.file(id).text)
    }

    fn line_index(&'a self, id: FileId, offset: usize) -> Result<usize, Error> {
        Ok(self.file(id).line_starts().partition_point(|&start| start as usize <= offset) - 1)
    }

    fn line_range(&'a self, id: FileId, line: usize) -> Result<Range<usize>, Error> {
        let (starts, length) = (self.file(id).line_starts(), self.file(id).text.len());
        let start = starts.get(line).ok_or(Error::LineTooLarge { given: line, max: starts.len() - 1 })?;
        Ok(*start as usize..starts.get(line + 1).map_or(length, |&next| next as usize))
    }
}
