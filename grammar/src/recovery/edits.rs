//! Insertions, deletions and holes that may repair any statement. The first that the grammar gets past is taken.

use super::{Repair, Site};
use crate::Kind::*;
use crate::brackets::EMPTY;
use crate::parser::Parser;
use crate::token::Begins;
use crate::{Kind, SyntaxError, Token};

/// How many tokens after an edit must parse for it to count as right, unless the statement ends sooner.
const CONFIRMING_TOKENS: usize = 3;

impl<'text> Parser<'text> {
    pub(super) fn first_edit(&mut self, site: &Site<'_, 'text>) -> Option<Repair> {
        if site.is_file && site.goal == ForStatements && !site.kind(0).begins_item() {
            return None;
        }
        insertions(site).into_iter().chain(deletion(site)).chain(holes(site)).find(|repair| self.parses(site, repair))
    }

    fn parses(&mut self, site: &Site, repair: &Repair) -> bool {
        let (before, after) = (&site.tokens[..repair.range.start], &site.tokens[repair.range.end..]);
        let edit_end = before.len() + repair.tokens.len();
        match self.probe(site.goal, &mut before.iter().chain(&repair.tokens).chain(after).copied()) {
            Ok(length) => length >= edit_end,
            Err(failure) => {
                let needed = match repair.tokens.last().map(|last| last.kind) {
                    Some(Semicolon | Braces) => 0,
                    Some(Hole) => 1,
                    _ => CONFIRMING_TOKENS,
                };
                failure.at >= edit_end + needed
            }
        }
    }

    /// `in: f32[n]` and `let type = 1;`. The keyword is reported once, and is a name wherever only that parses.
    pub(super) fn keyword_as_name(&mut self, site: &Site<'_, 'text>) -> Option<Repair> {
        let is_known = |at| self.misused_keywords.contains(site.word(at));
        let is_declared = |at| at > 0 && site.expects("name") && !site.expects("!") && !site.begins_statement(at);
        let earlier = site.at.checked_sub(1).filter(|&at| is_known(at));
        let here = Some(site.at).filter(|&at| is_known(at) || is_declared(at));
        let at = here.into_iter().chain(earlier).find(|&at| site.kind(at).is_keyword())?;
        let word = site.word(at);
        let error = SyntaxError::syntax(site.span(at), format!("`{word}` is a keyword, and cannot be a name"));
        let mut repair = site.replace(at..at + 1, &[Name], error.help(format!("choose another, such as `{word}_`")));
        if !self.parses(site, &repair) {
            return None;
        }
        repair.error = repair.error.filter(|_| self.misused_keywords.insert(word));
        Some(repair)
    }
}

fn insertions(site: &Site) -> Vec<Repair> {
    let at = site.at;
    let here = site.span_of(at..at);
    let insert = |kinds: &[Kind], error| site.replace(at..at, kinds, error);
    let missing =
        |kind, text: &str| insert(&[kind], site.wanted(&format!("`{text}`")).fix(format!("add `{text}`"), here, text));
    let mut repairs = Vec::new();
    if at == 0 {
        return repairs;
    }
    let at_end = site.starts_line(at) || matches!(site.begins(at), Begins::Variable | Begins::Loop | Begins::Exit);
    // In `if i < { .. }`, the body was taken for the operand.
    if at_end && at > 1 && site.behind(1) == Braces && site.expects("{..}") {
        let error = SyntaxError::syntax(site.span(at - 2).after(), "expected an expression, found `{`");
        repairs.push(site.replace(at - 1..at - 1, &[Hole], error));
    }
    // The last expression of a block stays its value.
    if at == site.tokens.len() {
        repairs.push(insert(&[Hole], site.unexpected()));
    }
    if at_end && site.goal == ForStatements {
        repairs.extend([missing(Semicolon, ";"), insert(&[Hole, Semicolon], site.unexpected())]);
        let declares = matches!(site.begins(0), Begins::Variable | Begins::Definition);
        repairs.extend(declares.then(|| insert(&[Assign, Hole, Semicolon], site.unexpected())));
    }
    // A head whose body is not written yet is still worth checking.
    if at_end && site.goal == ForStatements && !site.expects(";") {
        for head in [&[][..], &[Hole]] {
            let mut repair = insert(head, site.unexpected());
            repair.tokens.push(Token { group: EMPTY, suspect: true, ..Token::made(Braces, here) });
            repairs.push(repair);
        }
    }
    if site.kind(0) == Let && site.kind(at) == Semicolon && site.expects("=") {
        let error = SyntaxError::syntax(site.span_of(0..at), "a `let` needs a value");
        repairs.push(insert(&[Assign, Hole], error.help("give it one with `=`; an `if` or a block can choose it")));
    }
    if !site.touches(at) {
        repairs.extend([missing(Comma, ","), missing(Colon, ":")]);
    }
    if site.expects(":") && site.goal != ForInitialisers {
        let error = SyntaxError::syntax(site.span(at - 1), format!("`{}` needs a type", site.word(at - 1)));
        repairs.push(insert(&[Colon, Hole], error.help(format!("write it as in `{}: f32`", site.word(at - 1)))));
    }
    repairs.extend([Hole, Assign, In, Arrow].map(|kind| insert(&[kind], site.unexpected())));
    if site.kind(at) == Braces && site.behind(1).is_name() {
        repairs.push(insert(&[OpenParen, CloseParen], site.unexpected()));
    }
    repairs
}

fn deletion(site: &Site) -> Vec<Repair> {
    let (at, kind) = (site.at, site.kind(site.at));
    if kind.opens() || kind.closes() || kind == Braces || (at > 0 && site.begins_statement(at)) {
        return Vec::new();
    }
    match kind {
        Semicolon if site.goal != ForStatements || site.backward(at, |_| false) > 0 => {
            vec![site.replace(at..at + 1, &[Comma], site.unexpected().rewrite(site.span(at), ","))]
        }
        // Without a name or a number, what is left would be checked as something that the user did not mean.
        Semicolon | Name | Number | Str | Hole => Vec::new(),
        _ if site.expects("+") && kind != Unknown => Vec::new(),
        _ => vec![site.replace(at..at + 1, &[], site.unexpected())],
    }
}

/// Holes for ever larger parts around the error: an argument, the call around it, a whole condition or initialiser.
fn holes(site: &Site) -> Vec<Repair> {
    let ends_at_body = |at| site.kind(at).begins_control() || matches!(site.kind(at), Arrow | In);
    let is_anchor = |at| {
        site.kind(at).assigns()
            || matches!(site.kind(at), Comma | Colon)
            || site.begins(at) == Begins::Exit
            || ends_at_body(at)
    };
    let mut repairs = Vec::new();
    let mut from = site.at;
    for _ in 0..8 {
        let start = site.backward(from, is_anchor);
        if start == 0 {
            break;
        }
        let is_nested = site.goal != ForStatements || site.backward(start, |_| false) > 0;
        let end = site.forward(start, |at| {
            let ends = match site.kind(at) {
                Comma => is_nested,
                Semicolon => true,
                Braces => ends_at_body(start - 1),
                Assign => site.kind(start - 1) == Colon,
                _ => !is_nested && site.begins_statement(at),
            };
            ends && at >= site.at
        });
        repairs.push(site.replace(start..end, &[Hole], site.unexpected()));
        if !is_nested && site.begins_statement(end) {
            repairs.push(site.replace(start..end, &[Hole, Semicolon], site.unexpected()));
        }
        from = start - 1;
    }
    // The clauses between the parameters and the body.
    let parameters = site.forward(0, |at| site.kind(at) == OpenParen);
    let start = site.forward(parameters + 1, |_| false) + 1;
    if (0..parameters).any(|at| site.begins(at) == Begins::Function) && start <= site.at {
        let end = site.forward(start, |at| site.kind(at) == Braces || site.begins_statement(at));
        repairs.extend((end >= site.at).then(|| site.replace(start..end, &[Hole], site.unexpected())));
    }
    repairs
}
