use std::fmt::Write;

use kern_grammar::ast::Pattern;
use kern_grammar::visit::{Node, walk};
use kern_grammar::{FileId, Kind, lex};

use crate::{parse, programs};

fn mistakes() -> impl Iterator<Item = &'static str> {
    include_str!("mistakes.txt").split("\n---\n")
}

fn declared_names(text: &str) -> Vec<String> {
    let mut names = Vec::new();
    walk(&parse(text).tree, |node| {
        match node {
            Node::Item(item) => names.extend(item.name().map(|name| name.text.to_string())),
            Node::Pattern(Pattern::Name { name, .. }) => names.push(name.text.to_string()),
            _ => {}
        }
        true
    });
    names
}

#[test]
fn each_mistake_gets_its_own_error_and_keeps_its_names() {
    let mut report = String::new();
    for text in mistakes() {
        writeln!(report, "{text}").unwrap();
        let errors = parse(text).errors;
        assert!(!errors.is_empty(), "{text}");
        for error in errors {
            let line = text[..error.span.start as usize].matches('\n').count() + 1;
            writeln!(report, "! line {line}, at `{}`: {}", &text[error.span.range()], error.message).unwrap();
            for advice in error.fix.map(|fix| fix.message).iter().chain(&error.help) {
                writeln!(report, "  help: {advice}").unwrap();
            }
        }
        writeln!(report, "declares: {}\n", declared_names(text).join(" ")).unwrap();
    }
    expect_test::expect_file!["recovery.txt"].assert_eq(&report);
}

#[test]
fn fixes_leave_fewer_errors() {
    for text in mistakes() {
        let errors = parse(text).errors;
        for fix in errors.iter().filter_map(|error| error.fix.as_ref()) {
            let mut fixed = text.to_owned();
            fixed.replace_range(fix.span.range(), &fix.text);
            let left = parse(&fixed).errors;
            // The same mistake further along the line is reported once the first is fixed.
            let moved_on = left.iter().all(|error| error.span.start > fix.span.end);
            assert!(left.len() < errors.len() || moved_on, "{fixed}");
        }
    }
}

#[test]
fn a_lost_token_is_nearly_always_one_error() {
    let (mut broken, mut noisy) = (0, Vec::new());
    for (_, text) in programs().iter().step_by(3) {
        for token in lex(FileId(0), text).tokens {
            let damaged = format!("{} {}", &text[..token.span.start as usize], &text[token.span.end as usize..]);
            let errors = parse(&damaged).errors;
            broken += usize::from(!errors.is_empty());
            let line = damaged.lines().nth(text[..token.span.start as usize].matches('\n').count()).unwrap_or("");
            noisy.extend(errors.get(1).map(|second| format!("{line} => {}", second.message)));
            if token.kind == Kind::Semicolon {
                assert_eq!(declared_names(&damaged), declared_names(text), "{damaged}");
            }
        }
    }
    assert!(noisy.len() * 100 < broken, "{} of {broken}: {noisy:#?}", noisy.len());
}

#[test]
fn shuffled_tokens_never_panic() {
    let words: Vec<&str> = mistakes()
        .flat_map(|text| lex(FileId(0), text).tokens.into_iter().map(|token| &text[token.span.range()]))
        .collect();
    let mut state = 1u64;
    let mut random = |below: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % below
    };
    let rounds = std::env::var("ROUNDS").map_or(3000, |rounds| rounds.parse().unwrap());
    for _ in 0..rounds {
        let mut text = ["", "fn f() {"][random(2)].to_owned();
        for _ in 0..1 + random(5) {
            for word in words.iter().skip(random(words.len())).take(1 + random(8)) {
                text.extend([word, ["", " ", " ", "\n"][random(4)]]);
            }
        }
        let parsed = std::panic::catch_unwind(|| parse(&text)).unwrap_or_else(|_| panic!("{text}"));
        for error in parsed.errors {
            let spans = [Some(error.span), error.fix.map(|fix| fix.span), error.label.map(|(span, _)| span)];
            assert!(spans.iter().flatten().all(|span| text.get(span.range()).is_some()), "{text}");
        }
    }
}
