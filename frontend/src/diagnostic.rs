//! What the compiler has to say about a program.

use kern_grammar::{ErrorKind, Span, SyntaxError};

use crate::Code;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub code: Code,
    pub message: String,
    /// The primary place, with the words under it, which may be none.
    pub primary: Label,
    /// The related places.
    pub labels: Vec<Label>,
    pub help: Vec<String>,
    pub fixes: Vec<Fix>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub span: Span,
    pub message: String,
}

/// A change that a tool may apply unasked. Its message is shown as a line of help.
#[derive(Clone, Debug, PartialEq)]
pub struct Fix {
    pub message: String,
    pub edits: Vec<Edit>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub span: Span,
    pub text: String,
}

impl Diagnostic {
    pub fn new(code: Code, span: Span, message: impl Into<String>) -> Diagnostic {
        let primary = Label { span, message: String::new() };
        Diagnostic { code, message: message.into(), primary, labels: Vec::new(), help: Vec::new(), fixes: Vec::new() }
    }

    pub fn severity(&self) -> Severity {
        if self.code.id().starts_with('W') { Severity::Warning } else { Severity::Error }
    }

    pub fn is_error(&self) -> bool {
        self.severity() == Severity::Error
    }

    /// Sets the words under the primary place.
    pub fn here(mut self, message: impl Into<String>) -> Diagnostic {
        self.primary.message = message.into();
        self
    }

    pub fn label(mut self, span: Span, message: impl Into<String>) -> Diagnostic {
        self.labels.push(Label { span, message: message.into() });
        self
    }

    pub fn help(mut self, message: impl Into<String>) -> Diagnostic {
        self.help.push(message.into());
        self
    }

    /// Adds a fix that replaces `span` with `text`.
    pub fn fix(mut self, message: impl Into<String>, span: Span, text: impl Into<String>) -> Diagnostic {
        self.fixes.push(Fix { message: message.into(), edits: vec![Edit { span, text: text.into() }] });
        self
    }
}

impl From<SyntaxError> for Diagnostic {
    fn from(error: SyntaxError) -> Diagnostic {
        let code = match error.kind {
            ErrorKind::Syntax => Code::Syntax,
            ErrorKind::Literal => Code::BadLiteral,
            ErrorKind::Foreign => Code::ForeignSyntax,
            ErrorKind::Limit => Code::Limit,
            ErrorKind::Attribute => Code::BadAttribute,
            ErrorKind::Misplaced => Code::Misplaced,
        };
        let mut diagnostic = Diagnostic::new(code, error.span, error.message);
        diagnostic.labels.extend(error.label.map(|(span, message)| Label { span, message }));
        diagnostic.help.extend(error.help);
        match error.fix {
            Some(fix) => diagnostic.fix(fix.message, fix.span, fix.text),
            None => diagnostic,
        }
    }
}

/// The candidate that `name` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let lower = name.to_lowercase();
    let reach = name.len().div_ceil(3).min(name.len().saturating_sub(1));
    let near = candidates.into_iter().filter(|other| *other != name && other.len().abs_diff(name.len()) <= reach);
    let scored = near.map(|other| (strsim::osa_distance(&lower, &other.to_lowercase()), other));
    scored.filter(|&(distance, _)| distance <= reach).min().map(|(_, other)| other)
}

/// Whether one slip of the fingers turns one name into the other.
pub fn one_edit_apart(a: &str, b: &str) -> bool {
    strsim::osa_distance(a, b) == 1
}
