use kern_grammar::ast::*;
use kern_grammar::visit::Node;
use kern_grammar::{FileId, parse_expression};

use crate::parse;

fn expression(text: &str) -> Expr {
    let parsed = parse_expression(FileId(0), text);
    assert_eq!(parsed.errors, [], "{text}");
    parsed.tree
}

/// The text with parentheses around every node that has children.
fn grouped(text: &str, node: Node) -> String {
    let (span, children) = (node.span(), node.children());
    let (mut shown, mut at) = (String::new(), span.start as usize);
    for &child in &children {
        shown += &(text[at..child.span().start as usize].to_owned() + &grouped(text, child));
        at = child.span().end as usize;
    }
    shown += &text[at..span.end as usize];
    if children.is_empty() { shown } else { format!("({shown})") }
}

fn body(text: &str) -> Block {
    let mut parsed = parse(&format!("fn f() {{ {text} }}"));
    assert_eq!(parsed.errors, [], "{text}");
    match std::sync::Arc::into_inner(parsed.tree.items.remove(0)).unwrap().kind {
        ItemKind::Function(function) => Block::clone(&function.body),
        other => panic!("{other:?}"),
    }
}

#[test]
fn operators_group_as_in_rust() {
    for (text, expected) in [
        ("a - b - c * d % e", "((a - b) - ((c * d) % e))"),
        ("a || b && c == d | e ^ f & g << h + i", "(a || (b && (c == (d | (e ^ (f & (g << (h + i))))))))"),
        ("a * b + c >> d & e >= f", "(((((a * b) + c) >> d) & e) >= f)"),
        ("-a.b[c] as i64 < n", "(((-((a.b)[c])) as i64) < n)"),
        ("!a.f::<T>(b) == t.0.1", "((!(a.f::<T>(b))) == ((t.0).1))"),
        ("f::<A<B<4>>>(x) > y", "(((f::<(A<(B<4>)>)>)(x)) > y)"),
        ("f(|a, b| a + b, step = out)", "(f((|a, b| (a + b)), step = out))"),
    ] {
        assert_eq!(grouped(text, Node::Expr(&expression(text))), expected);
    }
}

#[test]
fn literals_have_their_values() {
    for (text, expected) in [
        ("1_000u32", r#"Int(1000, Some("u32"))"#),
        ("0x1f32", "Int(7986, None)"),
        ("0x1e", "Int(30, None)"),
        ("0b101i8", r#"Int(5, Some("i8"))"#),
        ("0bf16", r#"Int(0, Some("bf16"))"#),
        ("0o17", "Int(15, None)"),
        ("2.", "Float(2.0, None)"),
        ("1e-3", "Float(0.001, None)"),
        ("2.5E+2f64", r#"Float(250.0, Some("f64"))"#),
        (r#""a\n\x41\u{e9}\"é""#, r#"Str("a\nAé\"é")"#),
        ("\"a\\\r\n   b\"", r#"Str("ab")"#),
    ] {
        assert_eq!(format!("{:?}", expression(text).kind), expected);
    }
}

#[test]
fn a_statement_that_starts_with_a_block_ends_with_it() {
    let block = body("if a { b } -1");
    assert!(matches!(block.stmts[..], [Stmt { kind: StmtKind::Expr { semicolon: false, .. }, .. }]));
    assert!(matches!(block.tail.unwrap().kind, ExprKind::Unary(..)));
    assert!(body("for i in a..b step step { }").tail.is_some());
    assert!(body("if a { b } else { c };").tail.is_none());
    assert!(matches!(body("x >>= 1").stmts[0].kind, StmtKind::Assign { op: Some(BinaryOp::Shr), .. }));
    assert!(matches!(body("let w: Warp<32>= f();").stmts[0].kind, StmtKind::Let { .. }));
}

#[test]
fn docs_belong_to_the_next_item() {
    let text =
        "\u{feff}/// One.\r\n///  Two.\r\n// Not this.\n#[a]\n/// Three.\npub fn f() {}\n//// Nor this.\nfn g() {}";
    let items = parse(text).tree.items;
    assert_eq!([&items[0].doc, &items[1].doc], ["One.\n Two.\nThree.", ""]);
    assert!(items[0].public && items[0].attribute("a").is_some());
}
