//! Matches brackets, and folds each pair of braces into one token.
//!
//! When the brackets do not match, the indentation tells where one is missing. Everything after this stage may assume
//! that they do.

use crate::lexer::UNCLOSED_COMMENT;
use crate::parser::MAX_ERRORS;
use crate::token::Begins;
use crate::{ErrorKind, Kind, MAX_NESTING, Span, SyntaxError, Token};

/// The tokens in a pair of braces, or in the whole text.
#[derive(Clone, Debug)]
pub struct Group {
    pub tokens: Vec<Token>,
    /// The closing brace, or the empty span where the tokens end.
    pub end: Span,
}

/// The number of the group that is the whole text.
pub const WHOLE: u32 = 0;

/// The number of a group that holds nothing.
pub const EMPTY: u32 = 1;

const PAIRS: [(Kind, Kind, &str, &str); 3] = [
    (Kind::OpenParen, Kind::CloseParen, "(", ")"),
    (Kind::OpenBracket, Kind::CloseBracket, "[", "]"),
    (Kind::OpenBrace, Kind::CloseBrace, "{", "}"),
];
const PARENS: usize = 0;
const BRACES: usize = 2;

/// A bracket's place in `PAIRS`.
fn pair(kind: Kind) -> usize {
    PAIRS.iter().position(|&(open, close, ..)| kind == open || kind == close).unwrap_or(BRACES)
}

struct Open {
    token: Token,
    pair: usize,
    /// Where its contents start in `Matcher::tokens`.
    first: usize,
    /// The indentation of the statement that it is part of.
    indent: u16,
    /// C's `for (..; ..; ..)` has semicolons in parentheses.
    after_for: bool,
    /// Whether its statement has an `=` before it.
    is_value: bool,
}

struct Matcher<'a> {
    groups: Vec<Group>,
    tokens: Vec<Token>,
    open: Vec<Open>,
    /// For each pair, how many more brackets open than close. Nothing is guessed while it is zero.
    unclosed: [i64; 3],
    statement_indent: Option<u16>,
    /// Whether this line has had an `=` since its last `;`.
    assigned: bool,
    previous: Token,
    errors: &'a mut Vec<SyntaxError>,
}

/// The groups of a text, whose `start` is an empty span.
pub fn group(tokens: &[Token], start: Span, errors: &mut Vec<SyntaxError>) -> Vec<Group> {
    let mut unclosed = [0; 3];
    tokens.iter().for_each(|token| unclosed[pair(token.kind)] += token.kind.nesting());
    let previous = Token::made(Kind::Semicolon, start);
    let groups = vec![Group { tokens: Vec::new(), end: start }; 2];
    let mut matcher = Matcher {
        groups,
        tokens: vec![],
        open: vec![],
        unclosed,
        statement_indent: None,
        assigned: false,
        previous,
        errors,
    };
    let mut rest = tokens;
    while let Some(&token) = rest.first() {
        let taken = if token.kind.opens() && matcher.open.len() == MAX_NESTING {
            matcher.skip_too_deep(rest)
        } else {
            matcher.take(token, rest.get(1).is_none_or(|next| next.starts_line));
            1
        };
        matcher.previous = rest[taken - 1];
        rest = &rest[taken..];
    }
    // A file that is cut short lacks many brackets for one reason, which may be a comment that never ends.
    let is_explained = matcher.errors.iter().any(|error| error.message == UNCLOSED_COMMENT);
    let reported = matcher.errors.len() + usize::from(!is_explained);
    while !matcher.open.is_empty() {
        matcher.close_missing();
    }
    matcher.errors.truncate(reported);
    matcher.groups[WHOLE as usize] = Group { tokens: matcher.tokens, end: matcher.previous.span.after() };
    matcher.groups
}

impl Matcher<'_> {
    fn take(&mut self, token: Token, ends_line: bool) {
        while self.open.last().is_some_and(|open| self.ends_before(open, token, ends_line)) {
            self.close_missing();
        }
        if token.starts_line && token.kind.begins_statement() && self.in_braces() {
            self.statement_indent = None;
        }
        let indent = token.indent.min(*self.statement_indent.get_or_insert(token.indent));
        self.assigned &= !token.starts_line && token.kind != Kind::Semicolon;
        self.assigned |= token.kind.assigns() && self.previous.kind != Kind::BeginsGe;
        if token.kind.closes() {
            return self.take_closing(token);
        }
        if token.kind != Kind::OpenBrace {
            self.tokens.push(token);
        }
        if token.kind.opens() {
            let after_for = self.previous.kind == Kind::For;
            let (first, is_value) = (self.tokens.len(), self.assigned);
            self.open.push(Open { token, pair: pair(token.kind), first, indent, after_for, is_value });
        }
        if self.in_braces() && matches!(token.kind, Kind::OpenBrace | Kind::Semicolon) {
            self.statement_indent = None;
        }
    }

    fn in_braces(&self) -> bool {
        self.open.last().is_none_or(|open| open.pair == BRACES)
    }

    /// Whether the contents of a bracket start on a line of their own.
    fn is_spread(&self, open: &Open) -> bool {
        self.tokens.get(open.first).is_none_or(|first| first.starts_line)
    }

    /// Whether the bracket that closes `open` was most likely left out just before `token`.
    fn ends_before(&self, open: &Open, token: Token, ends_line: bool) -> bool {
        if token.kind == Kind::Semicolon && open.pair == PARENS {
            return !open.after_for && (ends_line || self.unclosed[PARENS] > 0);
        }
        let outdented = token.starts_line && token.indent <= open.indent;
        let follows_parameters = token.kind == Kind::Arrow || token.kind.begins() == Begins::Clause;
        let may_end_type = self.previous.kind.is_name() || self.previous.kind == Kind::CloseBracket;
        self.unclosed[open.pair] > 0
            && match token.kind {
                Kind::CloseBrace if open.pair == BRACES => token.starts_line && token.indent < open.indent,
                Kind::Else if open.pair == BRACES && self.previous.kind != Kind::CloseBrace => {
                    self.tokens.last().is_none_or(|last| last.kind != Kind::Braces)
                }
                // Braces that open within a line most likely hold a value, which ends before the statement does.
                Kind::Semicolon if open.pair == BRACES && open.is_value && !self.is_spread(open) => ends_line,
                _ if open.pair == BRACES => outdented,
                Kind::Semicolon => ends_line,
                _ if follows_parameters && may_end_type => true,
                Kind::OpenBrace => ends_line && self.previous.kind != Kind::Pipe,
                _ => outdented && !token.kind.closes(),
            }
    }

    fn take_closing(&mut self, token: Token) {
        let closed = pair(token.kind);
        let (_, _, opening, closing) = PAIRS[closed];
        let nearest = self.open.iter().rposition(|open| open.pair == closed || open.pair == BRACES);
        let matching = nearest.filter(|&at| {
            let open = &self.open[at];
            let is_surplus = self.unclosed[closed] < 0
                && match closed {
                    BRACES if token.starts_line => token.indent > open.indent,
                    BRACES => self.tokens.len() > open.first && self.is_spread(open),
                    _ => at + 1 < self.open.len(),
                };
            open.pair == closed && !is_surplus
        });
        if let Some(at) = matching {
            while self.open.len() > at + 1 {
                self.close_missing();
            }
            return self.close(token);
        }
        self.unclosed[closed] += 1;
        match self.open.last() {
            Some(open) if closed != BRACES && open.pair != BRACES && self.unclosed[open.pair] > 0 => {
                let (_, kind, opening, wanted) = PAIRS[open.pair];
                let error = SyntaxError::syntax(token.span, format!("expected `{wanted}`, found `{closing}`"));
                let error = error.label(open.token.span, format!("to close this `{opening}`"));
                self.errors.push(error.rewrite(token.span, wanted));
                self.unclosed[open.pair] -= 1;
                self.close(Token { kind, suspect: true, ..token });
            }
            _ if let Some(first) = self.unopened_body(token) => {
                let here = self.tokens[first - 1].span.after();
                let error = SyntaxError::syntax(here, "expected `{`").label(token.span, "to go with this `}`");
                self.errors.push(error.fix("add `{`", here, " {"));
                let opening = Token::made(Kind::OpenBrace, here);
                let indent = token.indent;
                self.open.push(Open { token: opening, pair: BRACES, first, indent, after_for: false, is_value: false });
                self.close(token);
            }
            _ => {
                self.errors.push(SyntaxError::syntax(token.span, format!("this `{closing}` has no `{opening}`")));
                // The opening bracket was most likely lost on this line, where a failure to parse has the same cause.
                let first = self.open.last().map_or(0, |open| open.first);
                for earlier in self.tokens[first..].iter_mut().rev().take_while(|earlier| !earlier.suspect) {
                    earlier.suspect = true;
                    if earlier.starts_line {
                        break;
                    }
                }
            }
        }
    }

    /// Where the lines that are indented above a `}` start in `tokens`, if it is one that has no `{`.
    fn unopened_body(&self, closing: Token) -> Option<usize> {
        if closing.kind != Kind::CloseBrace || !closing.starts_line || self.errors.len() >= MAX_ERRORS {
            return None;
        }
        let first = self.open.last().map_or(Some(0), |open| (open.pair == BRACES).then_some(open.first))?;
        let is_head = |token: &Token| token.starts_line && token.indent <= closing.indent;
        let head = first + self.tokens[first..].iter().rposition(is_head)?;
        let mut depth = 0;
        let body = self.tokens[head..].iter().position(|token| {
            let begins = depth <= 0 && token.starts_line && !is_head(token) && token.kind.begins() != Begins::Clause;
            depth += token.kind.nesting();
            begins
        });
        let is_balanced =
            |&body: &usize| self.tokens[body..].iter().map(|token| token.kind.nesting()).sum::<i64>() == 0;
        body.map(|body| head + body).filter(is_balanced)
    }

    fn close_missing(&mut self) {
        let Some(open) = self.open.last() else { return };
        let (_, kind, opening, closing) = PAIRS[open.pair];
        let here = self.previous.span.after();
        let error = match open.pair {
            BRACES => SyntaxError::syntax(open.token.span, "this `{` is never closed")
                .label(here, "its `}` seems to belong here"),
            _ => SyntaxError::syntax(here, format!("expected `{closing}`"))
                .label(open.token.span, format!("this `{opening}` is never closed")),
        };
        self.errors.push(error);
        self.unclosed[open.pair] -= 1;
        self.close(Token { suspect: true, ..Token::made(kind, here) });
    }

    fn close(&mut self, closing: Token) {
        let Some(open) = self.open.pop() else { return };
        if open.pair != BRACES {
            return self.tokens.push(closing);
        }
        let (span, group) = (open.token.span.to(closing.span), self.groups.len() as u32);
        self.groups.push(Group { tokens: self.tokens.split_off(open.first), end: closing.span });
        self.tokens.push(Token { kind: Kind::Braces, span, group, suspect: closing.suspect, ..open.token });
        self.statement_indent = None;
    }

    /// Puts a hole in place of the bracket that starts `rest` and all that it holds, and says how many tokens that is.
    fn skip_too_deep(&mut self, rest: &[Token]) -> usize {
        let mut depth = 0;
        let last = rest.iter().position(|token| {
            depth += token.kind.nesting();
            depth == 0
        });
        let last = last.unwrap_or(rest.len() - 1);
        if self.errors.last().is_none_or(|error| error.kind != ErrorKind::Limit) {
            let message = format!("brackets are nested more than {MAX_NESTING} deep");
            let error = SyntaxError::new(ErrorKind::Limit, rest[0].span, message);
            self.errors.push(error.help("move the inner part into a `let` or a function"));
        }
        self.tokens.push(Token { suspect: true, ..Token::made(Kind::Hole, rest[0].span.to(rest[last].span)) });
        last + 1
    }
}
