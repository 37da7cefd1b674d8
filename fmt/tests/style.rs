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

/// The halves of `>>`, `>=` and `#[` belong together.
fn is_half(kind: Kind) -> bool {
    matches!(kind, Kind::Hash | Kind::BeginsShr | Kind::BeginsGe | Kind::BeginsShrAssign)
}

#[test]
fn the_style() {
    expect_test::expect_file!["style.txt"].assert_eq(&format(UNTIDY).unwrap());
}

#[test]
fn a_comment_is_kept_between_any_two_tokens() {
    for (index, token) in lex(FileId(0), UNTIDY).tokens.iter().enumerate() {
        if is_half(token.kind) {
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

/// `UNTIDY` and some nested forms, with longer names and with other things between their tokens.
fn restyled(seed: u64) -> String {
    const NESTED: &str = "fn f(a: [f32; { 1 }]) -> T { g(a, |x| { h(x, [1, 2], |y| { y }) }) + if p(S { a, b }) { q(\"a\", \
        { c }, d) } else { x[[[1, 2], [a, b]], (a + { b },)] } * m::<A, { B }>(a).n([a, b], S { a: [1, 2] }, |x| {}) }";
    const GAPS: [&str; 8] =
        ["\n", "\n\n", " /* a */ ", "/* a */\t/* b */", " // a\n", "\n// a\n", "\n/* a */", "/* a\n b */"];
    let mut state = seed;
    let mut random = |below: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % below
    };
    let (text, rarity, longest) = ([UNTIDY, NESTED, NESTED][random(3)], 8 << random(8), 2 << random(7));
    let (mut new, mut end) = (String::new(), 0);
    for token in lex(FileId(0), text).tokens {
        new += &text[end..token.span.end as usize];
        end = token.span.end as usize;
        if token.kind == Kind::Name {
            new += &"_".repeat(random(longest));
        }
        if !is_half(token.kind) {
            new += GAPS.get(random(rarity)).unwrap_or(&"");
        }
    }
    new
}

#[test]
fn formatting_twice_changes_nothing() {
    let unstable: Vec<_> = (0..std::env::var("ROUNDS").map_or(1000, |rounds| rounds.parse().unwrap()))
        .filter_map(|seed| {
            let text = restyled(seed);
            let once = format(&text).unwrap();
            assert_eq!(contents(&once), contents(&text), "{once}");
            let twice = format(&once).unwrap();
            let line = once.lines().zip(twice.lines()).position(|(once, twice)| once != twice)?;
            let near = |text: &str| text.lines().skip(line.saturating_sub(2)).take(7).collect::<Vec<_>>().join("\n");
            Some(format!("==== seed {seed}\n{}\n---- becomes\n{}\n", near(&once), near(&twice)))
        })
        .collect();
    assert!(unstable.is_empty(), "{} change:\n{}", unstable.len(), unstable[..unstable.len().min(10)].concat());
}

#[test]
fn a_long_last_argument_opens_on_the_line_of_its_call() {
    let name = "a".repeat(70);
    let text = format!("const A = f(1, |x| {{ {name} + {name} }});");
    assert_eq!(format(&text).unwrap(), format!("const A = f(1, |x| {{\n    {name}\n        + {name}\n}});\n"));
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
    assert_eq!(format("const A = 1 . /* a */ abs();").unwrap(), "const A = 1 . /* a */ abs();\n");
}

#[test]
fn a_syntax_error_is_refused() {
    assert_eq!(format("const A = 1").unwrap_err()[0].message, "expected `;`, found the end of the text");
}
