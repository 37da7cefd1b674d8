//! Expressions and control flow as C, CUDA, Python and Rust spell them. Each gets one error with Kern's spelling.

mod declarations;

use std::ops::Range;

use super::{Repair, Site};
use crate::Kind::*;
use crate::brackets::Group;
use crate::nodes::missing_turbofish;
use crate::token::Begins;
use crate::{SyntaxError, Token};
pub use declarations::kern_type;

pub fn translate(site: &Site, groups: &mut Vec<Group>) -> Option<Repair> {
    let rules = [
        launch,
        c_loop,
        do_while,
        words,
        declarations::translate,
        python_block,
        step_by_one,
        operators,
        c_cast,
        generics,
    ];
    rules.iter().find_map(|rule| rule(site)).or_else(|| conditional(site, groups)).or_else(|| bare_body(site, groups))
}

/// A token that stands for these in braces.
fn braces(site: &Site, range: Range<usize>, groups: &mut Vec<Group>) -> Token {
    let span = site.span_of(range.clone());
    groups.push(Group { tokens: site.tokens[range.clone()].to_vec(), end: site.span(range.end - 1) });
    Token { group: groups.len() as u32 - 1, ..Token::made(Braces, span) }
}

/// `kernel<<<grid, block>>>(..)`
fn launch(site: &Site) -> Option<Repair> {
    (site.behind(1) == Shl && site.kind(site.at) == Lt && site.touches(site.at)).then(|| {
        let error = SyntaxError::foreign(site.span_of(site.at - 1..site.at + 1), "Kern has no `<<<..>>>` launches")
            .help("a kernel declares its own `grid(..) block(..)` or `threads(..)`, and the host launches it");
        site.keep_item(site.statement_end(), None, error)
    })
}

/// `for (int i = 0; i < n; i++)`
fn c_loop(site: &Site) -> Option<Repair> {
    let head = (0..site.at).find(|&at| site.kind(at) == For && site.kind(at + 1) == OpenParen)?;
    let part_end = |from| site.forward(from, |at| site.kind(at) == Semicolon);
    let first = Some(part_end(head + 2)).filter(|&end| site.kind(end) == Semicolon)?;
    let (second, close) = (part_end(first + 1), site.forward(head + 2, |_| false));
    let span = site.span_of(head..close + 1);
    let error = SyntaxError::foreign(span, "Kern has no C-style `for`");
    let general = "loop over a range, as in `for i in 0..n` or `for i in a..b step s`, or use `while`";
    let Some(name) = (head + 2..first).find(|&at| site.kind(at).is_name() && site.kind(at + 1) == Assign) else {
        let mut repair = site.replace(head..close + 1, &[While, Hole], error.help(general));
        repair.tokens[0].span = site.span(head);
        return Some(repair);
    };
    let counter = site.word(name);
    let range = match (site.word(first + 1) == counter, site.kind(first + 2)) {
        (true, Lt) => Some(".."),
        (true, Le) => Some("..="),
        _ => None,
    };
    let advance = site.source((second + 1).min(close)..close);
    let step = match advance.strip_prefix(counter).and_then(|rest| rest.trim().strip_prefix("+=")).map(str::trim) {
        _ if advance.replace(counter, "").trim() == "++" => Some(Default::default()),
        Some("1") => Some(Default::default()),
        step => step.map(|step| format!(" step {step}")),
    };
    let is_simple = !(head + 2..close).any(|at| matches!(site.kind(at), Comma | AmpAmp | PipePipe));
    let error = match (range, step) {
        (Some(range), Some(step)) if is_simple => {
            let (from, to) = (site.source(name + 2..first), site.source(first + 3..second));
            error.rewrite(span, format!("for {counter} in {from}{range}{to}{step}"))
        }
        _ => error.help(general),
    };
    let mut repair = site.replace(name + 1..close + 1, &[In, Hole], error);
    repair.tokens.insert(0, site.tokens[name]);
    Some(Repair { range: head + 1..close + 1, ..repair })
}

/// `do { .. } while (c);`
fn do_while(site: &Site) -> Option<Repair> {
    (site.word(0) == "do" && site.kind(1) == Braces && site.kind(2) == While).then(|| {
        let error = SyntaxError::foreign(site.span(0), "Kern has no `do .. while`")
            .help("write `loop { .. }`, and end its body with `if !condition { break; }`");
        let end = site.forward(3, |at| site.kind(at) == Semicolon || site.begins_statement(at));
        site.keep_item(end + usize::from(site.kind(end) == Semicolon), None, error)
    })
}

/// `and`, `or`, `not` and `elif`
fn words(site: &Site) -> Option<Repair> {
    let swap = |at: usize, kinds: &[_], text: &str| {
        let error = SyntaxError::foreign(site.span(at), format!("Kern spells `{}` as `{text}`", site.word(at)));
        let span = if text == "!" { site.span(at).to(site.span(at + 1).before()) } else { site.span(at) };
        // Python's `not a < b` is `!(a < b)`, so only a lone operand can be fixed in place.
        let is_lone = text != "!" || matches!(site.kind(at + 2), Braces | Semicolon | CloseParen);
        Some(site.replace(at..at + 1, kinds, if is_lone { error.rewrite(span, text) } else { error }))
    };
    let is = |at: usize, word| site.kind(at) == Name && site.word(at) == word;
    match site.at {
        at if is(at, "and") && site.expects("&&") => swap(at, &[AmpAmp], "&&"),
        at if is(at, "or") && site.expects("||") => swap(at, &[PipePipe], "||"),
        at if is(at, "elif") && site.behind(1) == Braces => swap(at, &[Else, If], "else if"),
        at if at > 0 && is(at - 1, "not") && !site.starts_line(at) => swap(at - 1, &[Hole, AmpAmp, Hole, Plus], "!"),
        _ if is(0, "elif") && site.kind(site.statement_end() - 1) == Braces => swap(0, &[Else, If], "else if"),
        _ => None,
    }
}

/// `if x:` with an indented body
fn python_block(site: &Site) -> Option<Repair> {
    let is_function = site.begins(0) == Begins::Function;
    let is_head = is_function || site.kind(0).begins_control() || site.kind(0) == Else;
    (is_head && site.kind(site.at) == Colon && site.starts_line(site.at + 1) && site.expects("{..}")).then(|| {
        let error = SyntaxError::foreign(site.span(site.at), "a body goes in braces, not after `:`")
            .help("write `{` here, and `}` after the last line of the body");
        site.keep_item(declarations::indented_end(site), is_function.then_some(1), error)
    })
}

/// `i++`, `++i` and `i--`
fn step_by_one(site: &Site) -> Option<Repair> {
    let is_pair = |at: usize| matches!(site.kind(at), Plus | Minus) && site.kind(at + 1) == site.kind(at);
    let mut near = [0, 1, 2].into_iter().filter_map(|back| site.at.checked_sub(back));
    let first = near.find(|&at| is_pair(at) && site.touches(at + 1))?;
    let (pair, sign) = (first..first + 2, site.word(first));
    let error = SyntaxError::foreign(site.span_of(pair.clone()), format!("Kern has no `{sign}{sign}`"));
    let end = site.forward(0, |at| site.kind(at) == Semicolon || site.begins_statement(at));
    let is_statement = site.goal == ForStatements
        && !(0..end).any(|at| site.kind(at).assigns() || site.kind(at).is_keyword())
        && end > 2
        && (first == 0 || first + 2 == end);
    if !is_statement {
        return Some(site.replace(pair, &[], error.help(format!("write `{sign}= 1` as a statement of its own"))));
    }
    let target = if first == 0 { 2..end } else { 0..first };
    let error = error.rewrite(site.span_of(0..end), format!("{} {sign}= 1", site.source(target.clone())));
    let tokens = [&site.tokens[target], &site.made(end..end, &[PlusAssign, Hole])].concat();
    Some(Repair { range: 0..end, tokens, error: Some(error) })
}

fn operators(site: &Site) -> Option<Repair> {
    let (at, span) = (site.at, site.span(site.at));
    let wants_operand = site.expects("!");
    let foreign = |message: &str| SyntaxError::foreign(span, message);
    Some(match site.kind(at) {
        Star if site.behind(1) == Star && site.touches(at) => power(site),
        Unknown if site.word(at) == "~" && wants_operand => {
            site.replace(at..at + 1, &[Bang], foreign("Kern spells `~` as `!`").rewrite(span, "!"))
        }
        Amp if (wants_operand || site.expects("kernel")) && site.touches(at + 1) => {
            let end = at + 1 + usize::from(wants_operand && site.kind(at + 1) == Mut);
            let error = foreign("Kern has no references or pointers")
                .help("arrays are passed as views, and a `mut` parameter takes a variable or an element as it is");
            site.replace(at..end, &[], error.fix("remove it", span.to(site.span(end).before()), ""))
        }
        Star if wants_operand && site.touches(at + 1) && site.kind(at + 1).is_name() => {
            site.replace(at..at + 2, &[Hole], foreign("Kern has no pointers").help("index an array, as in `x[i]`"))
        }
        Arrow if site.expects(".") && site.touches(at) => {
            site.replace(at..at + 1, &[Dot], foreign("Kern has no pointers").rewrite(span, "."))
        }
        Colon if site.expects("..") && site.expects("]") => {
            site.replace(at..at + 1, &[DotDot], foreign("a slice is written `a..b`").rewrite(span, ".."))
        }
        Dot if wants_operand && site.kind(at + 1) == Number && site.touches(at + 1) => {
            let error = foreign("a float needs a digit before its point").fix("add `0`", span.before(), "0");
            site.replace(at..at + 2, &[Hole], error)
        }
        Bang if site.behind(1) == Name && site.touches(at) && site.kind(at + 1) == OpenParen => {
            site.replace(at..at + 1, &[], foreign("Kern has no macros").fix("remove the `!`", span, ""))
        }
        DotDot | DotDotEq if !wants_operand && !site.expects("in") && at > 0 && site.kind(0) != Use => {
            let error = SyntaxError::syntax(span, "a range stands only directly in a `for` or an index")
                .help("write `for i in a..b step s`; to count down, `for i in n - 1..=0 step -1`");
            let operand = site.expression();
            let is_alone = operand.start > 0 && !operand.clone().any(|at| matches!(site.kind(at), For | Braces));
            is_alone.then(|| site.replace(operand, &[Hole], error))?
        }
        Assign if site.expects("==") && site.expects("{..}") && matches!(site.kind(0), If | While) => {
            let error = SyntaxError::syntax(span, "a condition compares with `==`; `=` assigns");
            site.replace(at..at + 1, &[Eq], error.rewrite(span, "=="))
        }
        _ => return None,
    })
}

/// `x ** 2`
fn power(site: &Site) -> Repair {
    let stars = site.at - 1..site.at + 1;
    let error = SyntaxError::foreign(site.span_of(stars.clone()), "Kern has no `**`")
        .help("write `pow(x, y)` for floats, or `x * x` for a square");
    // The hole keeps the operands from being checked against each other.
    site.replace(stars, &[Star, Hole, Star], error)
}

/// `(float)x`
fn c_cast(site: &Site) -> Option<Repair> {
    let open = site.at.checked_sub(3).filter(|&open| site.kind(open) == OpenParen && site.behind(1) == CloseParen)?;
    let ty = kern_type(site.word(open + 1))?;
    let error = SyntaxError::foreign(site.span_of(open..site.at), "a conversion is written with `as`");
    let is_operand = site.kind(site.at).is_name() || site.kind(site.at) == Number;
    is_operand.then(|| site.replace(open..site.at, &[Hole, Star], error.help(format!("write `value as {ty}`"))))
}

/// `f<f32, 4>(x)`
fn generics(site: &Site) -> Option<Repair> {
    let is_argument = |at: usize| site.kind(at).is_name() || matches!(site.kind(at), Number | Comma);
    let angle = (0..site.at).rev().find(|&at| !is_argument(at) && site.kind(at) != Gt)?;
    let close = (angle + 1..).find(|&at| !is_argument(at))?;
    let is_call = site.kind(angle) == Lt && site.kind(close) == Gt && site.kind(close + 1) == OpenParen;
    (is_call && site.touches(angle) && site.kind(angle - 1).is_name())
        .then(|| site.replace(angle..angle + 1, &[PathSep, Lt], missing_turbofish(site.span(angle))))
}

/// `c ? a : b` and `a if c else b`
fn conditional(site: &Site, groups: &mut Vec<Group>) -> Option<Repair> {
    let at = site.at;
    let is_python = site.kind(at) == If && !site.starts_line(at);
    if !(site.expects("+") && (site.kind(at) == Question || is_python)) {
        return None;
    }
    let whole = site.expression();
    let middle = site.forward(at + 1, |at| site.kind(at) == if is_python { Else } else { Colon });
    if middle + 1 >= whole.end || middle == at + 1 || whole.start == at || site.kind(middle + 1) == Braces {
        return None;
    }
    let (first, second, otherwise) = (whole.start..at, at + 1..middle, middle + 1..whole.end);
    let (condition, then) = if is_python { (second, first) } else { (first, second) };
    let [c, a, b] = [&condition, &then, &otherwise].map(|part| site.source(part.clone()));
    let message = if is_python { "Kern has no `a if c else b`" } else { "Kern has no `c ? a : b`" };
    let error = SyntaxError::foreign(site.span(at), message);
    let is_plain = whole.clone().filter(|&at| matches!(site.kind(at), Question | If | Pipe)).count() == 1;
    if !is_plain
        || whole.clone().any(|at| site.kind(at) == Braces || matches!(site.begins(at), Begins::Loop | Begins::Variable))
    {
        return Some(site.replace(whole, &[Hole], error.help("`if` is an expression: `if c { a } else { b }`")));
    }
    let error = error.rewrite(site.span_of(whole.clone()), format!("if {c} {{ {a} }} else {{ {b} }}"));
    if is_python {
        return Some(site.replace(whole, &[Hole], error));
    }
    let mut tokens = vec![Token::made(If, site.span(whole.start).before())];
    tokens.extend(&site.tokens[condition]);
    tokens.extend([braces(site, then, groups), Token::made(Else, site.span(middle)), braces(site, otherwise, groups)]);
    Some(Repair { range: whole, tokens, error: Some(error) })
}

/// `if (c) return;`
fn bare_body(site: &Site, groups: &mut Vec<Group>) -> Option<Repair> {
    let is_head = site.kind(0).begins_control() && site.expects("{..}") && !site.expects(",");
    let is_head = is_head && site.behind(1) != Braces;
    let begins = site.kind(site.at).is_name() || site.begins(site.at) == Begins::Exit;
    let end = site.forward(site.at, |at| matches!(site.kind(at), Semicolon | Braces) || site.kind(at).begins_control());
    (is_head && begins && site.kind(end) == Semicolon).then(|| {
        let body = site.at..end + 1;
        let span = site.span_of(body.clone());
        let error = SyntaxError::foreign(span, "a body always goes in braces");
        let error = error.fix("put it in braces", span, format!("{{ {} }}", site.source(body.clone())));
        Repair { tokens: vec![braces(site, body.clone(), groups)], range: body, error: Some(error) }
    })
}
