//! The IR's text: what it spells, and what the parser and the verifier refuse.

use kern_ir::{Dialect, Kernel, Part, Value};

/// Each form once.
const SYNTAX: &str = include_str!("syntax.ir");

const HEAD: &str = "kernel k(x: f32[n]) threads(n)\nbuffer0: f32 = Param(0)\nv0: i64 = Tid(0)\nv1: bool = true\n";

#[test]
fn every_form_prints_as_it_was_read() {
    assert_eq!(format!("{:#}", SYNTAX.parse::<Kernel>().unwrap()), SYNTAX);
}

#[test]
fn the_digest_leaves_out_names_and_blame() {
    let is_name = |line: &&str| ["begin", "end("].iter().any(|word| line.trim_start().starts_with(word));
    let plain: Vec<_> = SYNTAX.lines().filter(|line| !is_name(line)).collect();
    let plain = plain.join("\n").replace(" thread(v0)", "");
    assert_eq!(plain.parse::<Kernel>().unwrap().digest(), SYNTAX.parse::<Kernel>().unwrap().digest());
}

#[test]
fn a_mistake_is_named_at_its_place() {
    for (lines, error) in [
        ("v2: f31 = 1", "line 5, column 5: expected a type such as `f32`, but found `f31`"),
        ("v2: u8 = 256", "line 5, column 10: expected a constant of type `u8`, but found `256`"),
        ("v2: f32 = 2 (0x3f800000)", "line 5, column 11: this is 2, but its bits are those of 1"),
        ("v2: i64 = frob(v0)", "line 5, column 11: expected an operation, but found `frob`"),
        ("v2 = v0 + v0", "line 5, column 6: expected a type before the `=`, or `= load`, but found `v0`"),
        ("v2: i64 = select(v1, v0)", "line 5, column 17: this takes 3 operands, but has 2"),
        ("v2 = load buffer1[v0+0] if v1 align 4", "line 5, column 11: `buffer1` is not declared"),
        ("v2 = load buffer0[v0+0]", "line 5, column 24: expected `if`, but the line ends"),
        ("buffer2: f32 = Local { len: 1 }", "line 5, column 1: expected `buffer1` next, but found `buffer2`"),
        ("site0 = print [Text(\"\\q\")]", "line 5, column 22: this escape is not known"),
        ("v99999999: i64 = 0", "line 5, column 1: this number is past the limit of 16777216"),
        ("fence fence", "line 5, column 7: expected the end of the line, but found `fence`"),
        ("loop {\nloop {\n}", "line 5, column 1: this block is never closed"),
        ("}", "line 5, column 1: no block is open"),
        ("v2: i64 = v0 + v1", "line 5, column 1: the types do not fit"),
        ("v2: i64 = Sqrt(v0)", "line 5, column 1: the types do not fit"),
        ("v2: i64 = Dim(1)", "line 5, column 1: no such input"),
        ("v0: i64 = 1", "line 5, column 1: a value is defined twice"),
        ("if v1 {\n  v2: i64 = 1\n} else {\n  var0 = v2\n}", "line 8, column 3: an operand is out of scope"),
        ("scope0 {\nexit scope0\nfence\n}", "line 6, column 1: statements follow an exit"),
        ("sync Warp(3)", "line 5, column 1: a warp has 1, 2, 4, 8, 16 or 32 threads"),
        ("v2: f32 = 0\nstore v2 to buffer0[v0+0] if v1 align 4", "line 6, column 1: this buffer is read-only"),
        ("begin f()", "line 5, column 1: this operation does not end in its block"),
        ("begin f()\nif v1 {\nend()\n}", "line 7, column 1: no operation has begun in this block"),
        ("begin f()\nv2: i64 = 1\nend()\nvar0 = v2", "line 8, column 1: an operand is out of scope"),
        (
            "begin f()\nvar0 = v0\nend()\nv2: i64 = var0",
            "line 8, column 1: this variable is used both in a named operation and outside",
        ),
        (
            "scope0 {\nbegin f()\nif v1 {\nexit scope0\n}\nend()\n}",
            "line 8, column 1: no such scope, or it is outside a named operation",
        ),
    ] {
        assert_eq!(format!("{HEAD}{lines}").parse::<Kernel>().unwrap_err().to_string(), error, "{lines}");
    }
}

#[test]
fn a_mistake_in_the_signature_is_named_too() {
    for (text, error) in [
        ("", "expected `kernel`, but the line ends"),
        ("kernel k(a: f32) threads(a)", "`a` is not an integer or a `bool`"),
        ("kernel k(a: u8) threads(a)", "expected a term of type `i64`, but this is `u8`"),
        ("kernel k(a: [u8; 2] = [1]) threads(1)", "expected 2 items, but found 1"),
        ("kernel k() grid(1) block(64, 64)", "a block has from 1 to 1024 threads"),
        (
            "kernel k(a: u8[_], b: u8[_]) threads(_)",
            "this could be several dimensions; number the unnamed ones as `?0`, `?1` and so on",
        ),
    ] {
        assert_eq!(text.parse::<Kernel>().unwrap_err().message, error, "{text}");
    }
}

#[test]
fn nesting_has_a_limit() {
    let nested = |depth| format!("{HEAD}{}{}", "loop {\n".repeat(depth), "}\n".repeat(depth)).parse::<Kernel>();
    assert!(nested(1200).is_ok());
    assert_eq!(nested(100_000).unwrap_err().message, "this is nested past the limit of 1200");
    let term = format!("kernel k() threads{}", "(".repeat(100_000));
    assert_eq!(term.parse::<Kernel>().unwrap_err().message, "this is nested past the limit of 200");
}

#[test]
fn a_damaged_text_is_refused_or_prints_as_a_kernel() {
    let mut accepted = 0;
    for (at, c) in SYNTAX.char_indices().step_by(3) {
        for replacement in ["", "9"] {
            let text = format!("{}{replacement}{}", &SYNTAX[..at], &SYNTAX[at + c.len_utf8()..]);
            if let Ok(kernel) = text.parse::<Kernel>() {
                let printed = format!("{kernel:#}");
                assert_eq!(printed.parse().map(|again: Kernel| format!("{again:#}")), Ok(printed));
                accepted += 1;
            }
        }
    }
    assert!(accepted > 100);
}

#[test]
fn each_dialect_has_its_own_rules() {
    let (blocks, flat) = (SYNTAX.parse::<Kernel>().unwrap(), HEAD.parse::<Kernel>().unwrap());
    assert_eq!((blocks.verify_as(Dialect::Mapped), flat.verify_as(Dialect::Logical)), (Ok(()), Ok(())));
    assert!(blocks.verify_as(Dialect::Logical).unwrap_err().starts_with("a check blames another thread"));
    assert!(flat.verify_as(Dialect::Mapped).is_err());
}

#[test]
fn whoever_takes_a_name_defines_only_its_new_results() {
    let mut kernel: Kernel = format!("{HEAD}begin f(v0)\nv2: i64 = v0 + v0\nend(v2, v0, v2)").parse().unwrap();
    let Some(Part::Named(named)) = kernel.parts(&kernel.body).last() else { panic!("{kernel:#}") };
    assert_eq!((named.operands, &named.results[..]), (&[Value(0)][..], &[Some(Value(2)), None, None][..]));
    assert!(!kernel.retain_names(|_, _| true) && kernel.retain_names(|_, _| false));
    assert_eq!(kernel.body.len(), 3);
}

#[test]
fn the_manuals_examples_parse() {
    let examples: Vec<_> = include_str!("../../docs/ir.md").split("```ir\n").skip(1).collect();
    assert!(!examples.is_empty());
    for example in examples {
        example.split("```").next().unwrap().parse::<Kernel>().unwrap();
    }
}
