//! The place where the grammar stopped: ways to look around it, and to edit its tokens.

use std::ops::Range;

use super::Repair;
use crate::parser::Failure;
use crate::token::Begins;
use crate::{Kind, Span, SyntaxError, Token};

pub struct Site<'a, 'text> {
    text: &'text str,
    pub goal: Kind,
    /// Whether the statement stands at the top level of a file.
    pub is_file: bool,
    /// From the start of the statement to the end of its group.
    pub tokens: &'a [Token],
    /// The token that the grammar could not take.
    pub at: usize,
    expected: Vec<String>,
    pub end: Span,
}

impl<'a, 'text> Site<'a, 'text> {
    pub fn new(text: &'text str, goal: Kind, is_file: bool, tokens: &'a [Token], failure: Failure, end: Span) -> Self {
        Site { text, goal, is_file, tokens, at: failure.at, expected: failure.expected, end }
    }

    /// Past either end of the tokens, it is that of a closing brace.
    pub fn kind(&self, index: usize) -> Kind {
        self.tokens.get(index).map_or(Kind::CloseBrace, |token| token.kind)
    }

    pub fn begins(&self, index: usize) -> Begins {
        self.kind(index).begins()
    }

    /// The kind of the token `count` before the one that the grammar could not take.
    pub fn behind(&self, count: usize) -> Kind {
        self.kind(self.at.wrapping_sub(count))
    }

    pub fn span(&self, index: usize) -> Span {
        self.tokens.get(index).map_or(self.end, |token| token.span)
    }

    pub fn span_of(&self, range: Range<usize>) -> Span {
        match range.is_empty() {
            true if range.start > 0 => self.span(range.start - 1).after(),
            true => self.span(0).before(),
            false => self.span(range.start).to(self.span(range.end - 1)),
        }
    }

    pub fn word(&self, index: usize) -> &'text str {
        self.tokens.get(index).and_then(|token| self.text.get(token.span.range())).unwrap_or_default()
    }

    pub fn source(&self, range: Range<usize>) -> &'text str {
        self.text.get(self.span_of(range).range()).unwrap_or_default()
    }

    /// Whether a token follows the one before it with no space between.
    pub fn touches(&self, index: usize) -> bool {
        index > 0 && self.span(index - 1).end == self.span(index).start
    }

    /// Whether a token is the first on its line, or is past the last.
    pub fn starts_line(&self, index: usize) -> bool {
        self.tokens.get(index).is_none_or(|token| token.starts_line)
    }

    pub fn expects(&self, terminal: &str) -> bool {
        self.expected.iter().any(|quoted| quoted.trim_matches('"') == terminal)
    }

    /// Whether an error that was already reported may be why the statement does not parse.
    pub fn is_suspect(&self) -> bool {
        let end = self.statement_end().max(self.at + 1).min(self.tokens.len());
        let is_cut_short = self.at == self.tokens.len() && self.end.range().is_empty() && !self.is_file;
        is_cut_short || self.tokens[..end].iter().any(|token| token.suspect && token.kind != Kind::Braces)
    }

    /// The first token from `from` on that `stops`, passing over brackets, or else the bracket that closes this level.
    pub fn forward(&self, from: usize, stops: impl Fn(usize) -> bool) -> usize {
        let mut depth = 0;
        let found = (from..self.tokens.len()).find(|&index| {
            let stop = depth == 0 && (self.kind(index).closes() || stops(index));
            depth += self.kind(index).nesting();
            stop
        });
        found.unwrap_or(self.tokens.len())
    }

    /// The index just after the last token before `from` that `stops` or that opens this level, or else 0.
    pub fn backward(&self, from: usize, stops: impl Fn(usize) -> bool) -> usize {
        let mut depth = 0;
        let found = (0..from).rfind(|&index| {
            let stop = depth == 0 && (self.kind(index).opens() || stops(index));
            depth -= self.kind(index).nesting();
            stop
        });
        found.map_or(0, |index| index + 1)
    }

    /// Whether a new statement most likely begins at a token.
    pub fn begins_statement(&self, index: usize) -> bool {
        let Some(token) = self.tokens.get(index) else { return true };
        let continues = matches!(token.kind, Kind::Else | Kind::Braces) || self.begins(index) == Begins::Clause;
        let after_attribute = self.kind(0) == Kind::Hash && self.kind(index.wrapping_sub(1)) == Kind::CloseBracket;
        let is_outdented = token.indent <= self.tokens[0].indent;
        let is_keyword = token.kind.begins_statement() && self.begins(index) != Begins::Branch && !self.is_file;
        index > 0 && token.starts_line && !continues && !after_attribute && (is_outdented || is_keyword)
    }

    /// The index just after the statement, as far as can be told.
    pub fn statement_end(&self) -> usize {
        let ends_with_braces = |index: usize| {
            self.kind(index - 1) == Kind::Braces
                && (self.kind(index).begins_statement()
                    || (self.kind(index) == Kind::Name && self.word(index) != "elif"))
        };
        let end = self.forward(0, |index| {
            let begins = index > 0 && (self.begins_statement(index) || ends_with_braces(index));
            index >= self.at && (self.kind(index) == Kind::Semicolon || begins)
        });
        end + usize::from(self.kind(end) == Kind::Semicolon)
    }

    /// The text that a wrong guess here would garble: the statement up to its body, or one line of a signature.
    pub fn doubtful(&self) -> Span {
        let last = self.at.min(self.tokens.len().saturating_sub(1));
        let is_signature =
            self.goal == Kind::ForStatements && self.kind(0).begins_item() && self.kind(0) != Kind::Const;
        let start = if is_signature { (0..last).rfind(|&at| self.starts_line(at)).unwrap_or(0) } else { 0 };
        let ends = |&at: &usize| self.kind(at) == Kind::Braces || (is_signature && at > last && self.starts_line(at));
        let end = self.statement_end().max(last + 1).min(self.tokens.len());
        self.span_of(start..(last..end).find(ends).unwrap_or(end))
    }

    /// The tokens of the expression around the error, within its list item or statement.
    pub fn expression(&self) -> Range<usize> {
        use Kind::*;
        let starts_after = |index: usize| {
            let assigns = self.kind(index).assigns() && !self.is_part_of_ge(index);
            assigns || matches!(self.kind(index), Comma | Semicolon | Colon) || self.begins(index) == Begins::Exit
        };
        let ends_at = |index| matches!(self.kind(index), Comma | Semicolon) || self.begins_statement(index);
        self.backward(self.at, starts_after)..self.forward(self.at, ends_at)
    }

    fn is_part_of_ge(&self, index: usize) -> bool {
        self.kind(index.wrapping_sub(1)) == Kind::BeginsGe && self.kind(index.wrapping_sub(2)) != Kind::BeginsShrAssign
    }

    /// Tokens of these kinds to stand in the place of `range`.
    pub fn made(&self, range: Range<usize>, kinds: &[Kind]) -> Vec<Token> {
        let replaced = self.tokens.get(range.start).filter(|_| !range.is_empty());
        let span = self.span_of(range);
        let mut tokens: Vec<Token> = kinds.iter().map(|&kind| Token::made(kind, span)).collect();
        if let (Some(first), Some(replaced)) = (tokens.first_mut(), replaced) {
            (first.starts_line, first.indent) = (replaced.starts_line, replaced.indent);
        }
        tokens
    }

    pub fn replace(&self, range: Range<usize>, kinds: &[Kind], error: SyntaxError) -> Repair {
        Repair { tokens: self.made(range.clone(), kinds), range, error: Some(error) }
    }

    /// Discards the first `end` tokens, but for the item with this name.
    pub fn keep_item(&self, end: usize, name: Option<usize>, error: SyntaxError) -> Repair {
        let mut repair = self.replace(0..end, &[Kind::Broken, Kind::Semicolon], error);
        repair.tokens.splice(1..1, name.map(|name| self.tokens[name]));
        repair
    }

    /// Discards the first `end` tokens, but for these variables, which get no type.
    pub fn keep_variables(&self, end: usize, names: impl Iterator<Item = usize>, error: SyntaxError) -> Repair {
        use Kind::*;
        let mut tokens = self.made(0..1, &[Let, OpenParen]);
        for name in names {
            let (before, after) = (self.span(name).before(), self.span(name).after());
            tokens.extend([Token::made(Mut, before), self.tokens[name], Token::made(Comma, after)]);
        }
        tokens.extend(self.made(end..end, &[CloseParen, Assign, Hole, Semicolon]));
        Repair { range: 0..end, tokens, error: Some(error) }
    }
}
