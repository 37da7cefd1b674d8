//! Error recovery by local repair, after Burke and Fisher: tokens are edited until they parse.
//!
//! Each statement is tried by itself, with its braces unopened. Where the grammar stops, the first of these repairs
//! that applies is made, and the statement is tried again:
//!
//! | repair | of | gives |
//! |---|---|---|
//! | another language's spelling is translated (`foreign`) | `if a and b {}` | `if a && b {}` |
//! | a small edit after which the grammar gets further (`edits`) | `let x = f(1, * 2, 3);` | `let x = f(1, 2, 3);` |
//! | panic mode: only the statement's names are kept | `let x y z;` | `let (mut x, mut y, mut z) = HOLE;` |
//!
//! The grammar itself judges each edit, and [`Kind::begins`] tells the shape of each statement. Nothing is dropped
//! across a brace, so one mistake cannot spill into the statements around it.

mod edits;
mod foreign;
mod message;
mod site;

use std::ops::Range;

use crate::brackets::Group;
use crate::parser::{Failure, MAX_ERRORS, Parser};
use crate::token::Begins;
use crate::{Kind, SyntaxError, Token};
pub use foreign::kern_type;
use site::Site;

/// A statement that needs more edits than this is discarded.
const MAX_EDITS: usize = 12;

/// The tokens to put in place of some of a statement's, and the error that says why.
struct Repair {
    range: Range<usize>,
    tokens: Vec<Token>,
    error: Option<SyntaxError>,
}

impl<'text> Parser<'text> {
    /// The group's tokens, edited so that they parse as `goal`. Statements always can be.
    pub fn recover(&mut self, goal: Kind, group: Group, is_file: bool) -> Option<Vec<Token>> {
        let Group { mut tokens, end } = group;
        let (mut start, mut previous, mut edits, mut guessed) = (0, 0, 0, None);
        loop {
            let failure = match self.first_statement(goal, &tokens[start..]) {
                Ok(length) => {
                    self.doubt_brackets(&tokens[start..start + length]);
                    if start + length == tokens.len() {
                        return Some(tokens);
                    }
                    (previous, start, edits, guessed) = (start, start + length, 0, None);
                    continue;
                }
                Err(failure) => failure,
            };
            if self.errors.len() >= MAX_ERRORS {
                tokens.truncate(start);
                tokens.extend([Kind::Broken, Kind::Semicolon].map(|kind| Token::made(kind, end)));
                return (goal == Kind::ForStatements).then_some(tokens);
            }
            let site = Site::new(self.text, goal, is_file, &tokens[start..], failure, end);
            edits += 1;
            let known = (edits <= MAX_EDITS).then(|| self.known_mistake(&site)).flatten();
            let is_known = known.is_some();
            // An error after a guess, on the same line of a statement, most likely follows from it.
            let line = site.tokens[..site.at].iter().filter(|token| token.starts_line).count();
            let is_explained = site.is_suspect() || guessed == Some(line);
            guessed = if is_known { guessed } else { Some(line) };
            let repair = match known.or_else(|| (edits <= MAX_EDITS).then(|| self.first_edit(&site)).flatten()) {
                Some(repair) => repair,
                None if goal == Kind::ForStatements => self.discard_statement(&site, edits <= MAX_EDITS),
                None => {
                    self.errors.extend((!is_explained).then(|| site.unexpected()));
                    return None;
                }
            };
            // A missing `;` at the end of a line leaves no doubt, and nor does a value that is plainly left out.
            let is_certain = repair.range.is_empty()
                && repair.tokens.iter().all(|new| matches!(new.kind, Kind::Semicolon | Kind::Hole));
            if !is_known && (!is_certain || site.is_file && !site.kind(0).begins_item()) {
                self.doubtful.push(site.doubtful());
            }
            self.errors.extend(repair.error.filter(|_| !is_explained));
            let rejoins = repair.range.start == 0 && repair.tokens.first().is_some_and(|new| new.kind == Kind::Else);
            tokens.splice(start + repair.range.start..start + repair.range.end, repair.tokens);
            if rejoins {
                start = previous;
            }
        }
    }

    fn known_mistake(&mut self, site: &Site<'_, 'text>) -> Option<Repair> {
        foreign::translate(site, &mut self.groups).or_else(|| self.keyword_as_name(site))
    }

    /// A statement in which a bracket was added or dropped may parse, and still not be what was meant.
    fn doubt_brackets(&mut self, statement: &[Token]) {
        let is_repaired =
            statement.iter().any(|token| token.suspect && !matches!(token.kind, Kind::Name | Kind::Braces));
        if let (true, Some(first), Some(last)) = (is_repaired, statement.first(), statement.last()) {
            let has_body = last.kind == Kind::Braces && !first.kind.begins_item();
            self.doubtful.push(first.span.to(if has_body { last.span.before() } else { last.span }));
        }
    }

    /// The length of the first statement of `tokens`.
    fn first_statement(&mut self, goal: Kind, tokens: &[Token]) -> Result<usize, Failure> {
        let failure = match self.probe(goal, &mut tokens.iter().copied()) {
            Ok(length) => return Ok(length),
            Err(failure) => failure,
        };
        // The grammar ends a statement only once it likes the next token, so the fault may be the next statement's.
        let before = &tokens[..failure.at];
        if goal == Kind::ForStatements
            && let Some(last) = before.last().filter(|last| matches!(last.kind, Kind::Semicolon | Kind::Braces))
        {
            let mut ended = before.iter().copied().chain([Token::made(Kind::Semicolon, last.span.after())]);
            if self.probe(goal, &mut ended).is_ok_and(|length| length == failure.at) {
                return Ok(failure.at);
            }
        }
        Err(failure)
    }

    /// Replaces a whole statement by one that at most declares its names.
    fn discard_statement(&mut self, site: &Site, keeps_names: bool) -> Repair {
        let end = site.statement_end().max(1);
        let is_keyword = |&at: &usize| site.kind(at).begins_statement() && site.begins(at) != Begins::Prefix;
        let first = (0..end).find(is_keyword).filter(|&first| first <= site.at && keeps_names).unwrap_or(0);
        // The body is of no use without its head, but its syntax errors are the user's all the same.
        if matches!(site.begins(first), Begins::Function | Begins::Loop) && site.kind(end - 1) == Kind::Braces {
            self.block(site.tokens[end - 1]);
        }
        let is_name = |&at: &usize| site.kind(at).is_name() && at < end;
        let name = match site.begins(first) {
            _ if !keeps_names => None,
            Begins::Variable if !site.is_file => {
                let pattern = (first + 1..end).take_while(|&at| !matches!(site.kind(at), Kind::Colon | Kind::Assign));
                return site.keep_variables(end, pattern.filter(is_name), site.unexpected());
            }
            Begins::Definition | Begins::Function if is_name(&(first + 1)) => Some(first + 1),
            Begins::Import => (first..end).rfind(is_name),
            _ => (0..end).take_while(is_name).skip(1).last().filter(|_| site.is_file),
        };
        site.keep_item(end, name, site.unexpected())
    }
}

#[cfg(test)]
mod tests {
    use crate::{FileId, KEYWORDS, lex, parse_module};

    #[test]
    fn recovery_knows_each_keyword_that_begins_a_statement() {
        for word in KEYWORDS.iter().filter(|word| !matches!(**word, "true" | "false")) {
            let text = format!("fn f() {{ {word} }}");
            let is_refused = |error: &crate::SyntaxError| error.message.starts_with("expected a statement");
            let begins = !parse_module(FileId(0), &text).errors.iter().any(is_refused);
            assert_eq!(lex(FileId(0), word).tokens[0].kind.begins_statement(), begins, "{word}");
        }
    }
}
