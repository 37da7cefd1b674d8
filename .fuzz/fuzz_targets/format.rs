//! Text that parses is formatted for good, with the same tokens and comments.
#![no_main]

use kern_grammar::{FileId, Kind, lex, parse_module};

fn contents(text: &str) -> (Vec<&str>, Vec<&str>) {
    let lexed = lex(FileId(0), text);
    let tokens = lexed.tokens.iter().filter(|token| !matches!(token.kind, Kind::Comma | Kind::Semicolon));
    let comments = lexed.comments.iter().map(|comment| text[comment.range()].trim_end());
    (tokens.map(|token| &text[token.span.range()]).collect(), comments.collect())
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    if parse_module(FileId(0), text).errors.is_empty() {
        let once = kern_fmt::format(text).expect("its own output parses");
        assert_eq!(contents(&once), contents(text));
        assert_eq!(kern_fmt::format(&once).as_ref(), Ok(&once));
    }
});
