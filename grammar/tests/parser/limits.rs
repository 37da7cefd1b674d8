use kern_grammar::{ErrorKind, MAX_FILE_BYTES};

use crate::parse;

fn kinds(body: &str) -> Vec<ErrorKind> {
    parse(&format!("fn f() {{ {body} }}")).errors.iter().map(|error| error.kind).collect()
}

fn deep(count: usize) -> [String; 7] {
    [
        "a + ".repeat(count) + "a",
        "-".repeat(count) + "a",
        "a".to_owned() + &".f()[0]".repeat(count / 2),
        "if a == 1 { b } else ".repeat(count) + "{ c }",
        "|a, b| ".repeat(count) + "a",
        format!("let a: {}T{} = b;", "A<B, ".repeat(count), ">".repeat(count)),
        format!("let a: {}T = b;", "fn() -> ".repeat(count)),
    ]
}

#[test]
fn long_chains_parse() {
    for body in deep(300) {
        assert_eq!(kinds(&body), []);
    }
    assert_eq!(kinds(&("{".repeat(120) + &"}".repeat(120))), []);
}

#[test]
fn too_deep_a_tree_is_one_error() {
    let nested = |open: &str, close: &str| open.repeat(5000) + "a" + &close.repeat(5000);
    for body in deep(5000).into_iter().chain([nested("(", ")"), nested("{", "}"), nested("[", "]")]) {
        assert_eq!(kinds(&body), [ErrorKind::Limit], "{}", &body[..40]);
    }
}

#[test]
fn too_large_a_file_is_one_error() {
    assert_eq!(kinds(&" ".repeat(MAX_FILE_BYTES)), [ErrorKind::Limit]);
}

#[test]
fn errors_stop_at_a_hundred() {
    let found = kinds(&"let = ;\n".repeat(5000));
    assert_eq!((found.len(), found[99]), (100, ErrorKind::Limit));
}
