//! What the lexer and the parser report.

use crate::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Syntax,
    Literal,
    /// A spelling from another language.
    Foreign,
    Limit,
    Attribute,
    Misplaced,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SyntaxError {
    pub kind: ErrorKind,
    pub span: Span,
    pub message: String,
    /// A related place.
    pub label: Option<(Span, String)>,
    pub help: Option<String>,
    pub fix: Option<Suggestion>,
}

/// Text to put in the place of `span`.
#[derive(Clone, Debug, PartialEq)]
pub struct Suggestion {
    pub message: String,
    pub span: Span,
    pub text: String,
}

impl SyntaxError {
    pub(crate) fn new(kind: ErrorKind, span: Span, message: impl Into<String>) -> SyntaxError {
        SyntaxError { kind, span, message: message.into(), label: None, help: None, fix: None }
    }

    pub(crate) fn syntax(span: Span, message: impl Into<String>) -> SyntaxError {
        SyntaxError::new(ErrorKind::Syntax, span, message)
    }

    pub(crate) fn foreign(span: Span, message: impl Into<String>) -> SyntaxError {
        SyntaxError::new(ErrorKind::Foreign, span, message)
    }

    pub(crate) fn label(self, span: Span, message: impl Into<String>) -> SyntaxError {
        SyntaxError { label: Some((span, message.into())), ..self }
    }

    pub(crate) fn help(self, message: impl Into<String>) -> SyntaxError {
        SyntaxError { help: Some(message.into()), ..self }
    }

    pub(crate) fn fix(self, message: impl Into<String>, span: Span, text: impl Into<String>) -> SyntaxError {
        SyntaxError { fix: Some(Suggestion { message: message.into(), span, text: text.into() }), ..self }
    }

    /// Adds a fix whose message shows the new text.
    pub(crate) fn rewrite(self, span: Span, text: impl Into<String>) -> SyntaxError {
        let text = text.into();
        self.fix(format!("write `{}`", text.trim()), span, text)
    }
}
