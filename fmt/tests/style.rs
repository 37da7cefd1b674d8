//! The style, and what formatting must never change.

use kern_fmt::format;
use kern_grammar::{FileId, Kind, lex};

const UNTIDY: &str = include_str!("untidy.txt");

/// The tokens but for commas and semicolons, and the comments.
fn contents(text: &str) -> (Vec<&str>, Vec<&str>) {
    let lexed = lex(FileId(0), text);
    let tokens = lexed.tokens.iter().filter(|token| !matches!(token.kind, Kind::Comma | Kind::Semicolon));
    let comments = lexed.comments.iter().map(|comment| text[comment.range()].trim_end());
    (tokens.map(|token| &text[token.span.range()]).collect(), comments.collect())
}

#[test]
fn the_style() {
    insta::assert_snapshot!(format(UNTIDY).unwrap());
}

#[test]
fn a_comment_is_kept_between_any_two_tokens() {
    for (index, token) in lex(FileId(0), UNTIDY).tokens.iter().enumerate() {
        // The halves of `>>`, `>=` and `#[` belong together.
        if matches!(token.kind, Kind::Hash | Kind::BeginsShr | Kind::BeginsGe | Kind::BeginsShrAssign) {
            continue;
        }
        let (before, after) = UNTIDY.split_at(token.span.end as usize);
        for comment in [[" // é\n", "/* a */"], ["\n\n// é\n", "/* a\n /* b */ */\n"]][index % 2] {
            let text = format!("{before}{comment}{after}");
            let once = format(&text).unwrap();
            assert_eq!(contents(&once), contents(&text), "{once}");
            assert_eq!(format(&once).unwrap(), once);
        }
    }
}

#[test]
fn line_endings_and_the_byte_order_mark_stay() {
    assert_eq!(format("\u{feff}// a\r\nconst A=1;").unwrap(), "\u{feff}// a\r\nconst A = 1;\r\n");
    assert_eq!(format(" \n").unwrap(), "");
}

#[test]
fn tokens_are_not_joined_into_others() {
    let text = "const A = (x[1. ..2], 1 .0, - -1, (1,), f(1,));\n";
    assert_eq!(format(text).unwrap(), "const A = (x[1. ..2], 1 .0, --1, (1,), f(1));\n");
}

#[test]
fn a_syntax_error_is_refused() {
    assert_eq!(format("const A = 1").unwrap_err()[0].message, "expected `;`, found the end of the text");
}
