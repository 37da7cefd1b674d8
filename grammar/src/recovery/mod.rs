//! Edits tokens until they parse.
//!
//! Each statement is tried by itself, with its braces unopened. Where the grammar stops, the first of these that
//! applies is made, and the statement is tried again:
//! 1. a known spelling from another language is translated (`habits`, `declarations`);
//! 2. a token is inserted or removed, or a part is replaced by a hole, if the grammar then gets further (`guesses`);
//! 3. the statement is given up, keeping only the names that it declares.
//!
//! Nothing is dropped across a brace, so one mistake cannot spill into the statements around it.

mod declarations;
mod guesses;
mod habits;
mod site;

use std::ops::Range;

use crate::brackets::Group;
use crate::parser::{Failure, MAX_ERRORS, Parser};
use crate::{Kind, SyntaxError, Token};
pub use declarations::kern_type;
use site::Site;

/// A statement that needs more edits than this is given up.
const MAX_EDITS: usize = 12;

/// The tokens to put in place of some of a statement's, and the error that this mends.
struct Repair {
    range: Range<usize>,
    tokens: Vec<Token>,
    error: Option<SyntaxError>,
}

impl<'text> Parser<'text> {
    /// The group's tokens, edited so that they parse as `goal`. Statements always can be.
    pub fn mend(&mut self, goal: Kind, group: Group, is_file: bool) -> Option<Vec<Token>> {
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
            let habit = (edits <= MAX_EDITS).then(|| self.recognise(&site)).flatten();
            // An error after a guess, on the same line of a statement, most likely follows from it.
            let line = site.tokens[..site.at].iter().filter(|token| token.starts_line).count();
            let is_explained = site.is_suspect() || guessed == Some(line);
            guessed = if habit.is_some() { guessed } else { Some(line) };
            let is_habit = habit.is_some();
            let mut repair = habit.or_else(|| (edits <= MAX_EDITS).then(|| self.guess(&site)).flatten());
            if repair.is_none() && goal != Kind::ForStatements {
                self.errors.extend((!is_explained).then(|| site.unexpected()));
                return None;
            }
            let repair = repair.take().unwrap_or_else(|| self.give_up(&site, edits > MAX_EDITS));
            // A missing `;` at the end of a line leaves no doubt, and nor does a value that is plainly left out.
            let is_certain = repair.range.is_empty()
                && repair.tokens.iter().all(|new| matches!(new.kind, Kind::Semicolon | Kind::Hole));
            if !is_habit && (!is_certain || site.is_file && !site.kind(0).begins_item()) {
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

    /// The repair for a mistake that is known for what it is.
    fn recognise(&mut self, site: &Site<'_, 'text>) -> Option<Repair> {
        habits::translate(site, &mut self.groups).or_else(|| self.keyword_as_name(site))
    }

    /// A statement in which a bracket was added or dropped may parse, and still not be what was meant.
    fn doubt_brackets(&mut self, statement: &[Token]) {
        let is_mended = statement.iter().any(|token| token.suspect && !matches!(token.kind, Kind::Name | Kind::Braces));
        if let (true, Some(first), Some(last)) = (is_mended, statement.first(), statement.last()) {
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

    /// Replaces a whole statement by one that only declares its names.
    fn give_up(&mut self, site: &Site, entirely: bool) -> Repair {
        use Kind::*;
        let end = site.statement_end().max(1);
        let tokens = &site.tokens[..end];
        let first = tokens.iter().position(|token| token.kind.begins_statement() && !matches!(token.kind, Hash | Pub));
        let first = first.filter(|&first| first <= site.at && !entirely).unwrap_or(0);
        let declared = |index: usize| site.kind(index).is_name() && index < end && !entirely;
        let kept = match site.kind(first) {
            Let | Shared if !site.is_file && !entirely => {
                let pattern = (first + 1..end).take_while(|&at| !matches!(site.kind(at), Colon | Assign));
                site.declare(end, pattern.filter(|&at| declared(at)))
            }
            Fn | Kernel | Struct | Const | Type if declared(first + 1) => site.broken(end, Some(first + 1)),
            Use => site.broken(end, (first..end).rfind(|&at| declared(at))),
            _ if site.is_file => site.broken(end, (0..end).take_while(|&at| declared(at)).skip(1).last()),
            _ => site.broken(end, None),
        };
        // The body is of no use without its head, but its syntax errors are the user's all the same.
        if matches!(site.kind(first), Fn | Kernel | For | While | Loop) && site.kind(end - 1) == Braces {
            self.block(tokens[end - 1]);
        }
        Repair { range: 0..end, tokens: kept, error: Some(site.unexpected()) }
    }
}
