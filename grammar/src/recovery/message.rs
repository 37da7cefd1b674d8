//! Says in plain words what the grammar wanted, and what it found.

use super::Site;
use crate::{Kind, Span, SyntaxError};

impl Site<'_, '_> {
    /// The error that says what the grammar wanted.
    pub fn unexpected(&self) -> SyntaxError {
        if self.is_file && self.goal == Kind::ForStatements && !self.kind(0).begins_item() {
            return SyntaxError::syntax(self.span(0), format!("expected an item, found {}", self.found(0)))
                .help("an item starts with `use`, `const`, `type`, `struct`, `fn` or `kernel`");
        }
        let error = self.wanted(&self.expectation());
        match self.expects("threads") && !self.expects("name") {
            true => error.help("a kernel says how it is launched, as `threads(n)` or `grid(blocks) block(256)`"),
            false => error,
        }
    }

    pub fn wanted(&self, what: &str) -> SyntaxError {
        let message = format!("expected {what}, found {}", self.found(self.at));
        let found = self.span(self.at);
        let found = if self.kind(self.at) == Kind::Braces { Span { end: found.start + 1, ..found } } else { found };
        // What is missing at the end of a line belongs to that line.
        match self.at > 0 && self.starts_line(self.at) {
            true => SyntaxError::syntax(self.span(self.at - 1).after(), message),
            false => SyntaxError::syntax(found, message),
        }
    }

    fn found(&self, index: usize) -> String {
        match self.kind(index) {
            Kind::CloseBrace if self.end.range().is_empty() => "the end of the text".into(),
            Kind::CloseBrace => "`}`".into(),
            Kind::Braces => "`{`".into(),
            Kind::Str => "a string".into(),
            kind if kind.is_keyword() => format!("the keyword `{}`", self.word(index)),
            _ => format!("`{}`", self.word(index).chars().take(40).collect::<String>()),
        }
    }

    fn expectation(&self) -> String {
        let phrases = [("let", "a statement"), ("!", "an expression"), ("kernel", "a type"), ("name", "a name")];
        if self.expects("struct") && !self.expects("let") {
            return "an item".into();
        }
        if let Some((_, phrase)) = phrases.iter().find(|(terminal, _)| self.expects(terminal)) {
            return phrase.to_string();
        }
        // Those that could only lengthen a finished expression or type are left out.
        let after_operand = self.expects("+");
        let mut wanted: Vec<String> =
            [":", "=", ";", ",", ")", "]", ">", "in", "..", "threads", "grid", "block", "{..}"]
                .into_iter()
                .filter(|&terminal| self.expects(terminal) && !(after_operand && matches!(terminal, ">" | "=" | "..")))
                .filter(|&terminal| terminal != "{..}" || !(self.expects(";") || self.expects(",")))
                .map(|terminal| format!("`{}`", terminal.trim_end_matches("..}")))
                .collect();
        if wanted.is_empty() || (self.expects("(") && !after_operand) {
            wanted.splice(0..0, ["(", "["].iter().find(|open| self.expects(open)).map(|open| format!("`{open}`")));
        }
        wanted.extend(after_operand.then(|| "an operator".into()));
        match wanted.split_last() {
            Some((last, [])) => last.clone(),
            Some((last, others)) => format!("{} or {last}", others.join(", ")),
            None => "something else".into(),
        }
    }
}
