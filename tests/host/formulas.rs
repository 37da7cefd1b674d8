//! Exported launchers compute dimensions and guards exactly as `kern run` does.

use kern::ir::{BinaryOp::*, Constant, Node, Scalar, Signature, Term};
use kern::runtime::c;

use crate::support::{Folder, Random};

/// Random terms over the edges of every integer type.
fn formulas(random: &mut Random) -> Signature {
    let mut signature = Signature::default();
    let formulas = &mut signature.formulas;
    let types: Vec<_> = Scalar::ALL.into_iter().filter(|ty| ty.is_int()).collect();
    for &ty in &types {
        let (least, greatest) = ty.range();
        for value in [least, least + 1, -7, -1, 0, 1, 2, 5, 63, greatest / 2, greatest / 2 + 1, greatest] {
            formulas.constant(Constant::from_int(ty, value));
        }
    }
    for _ in 0..4000 {
        let terms: Vec<Term> = formulas.terms().collect();
        let a = if random.below(2) == 0 { terms[random.below(80)] } else { random.pick(&terms) };
        let ty = formulas.type_of(a);
        let peers: Vec<_> = terms.into_iter().filter(|&term| formulas.type_of(term) == ty).collect();
        let b = if random.below(2) == 0 { peers[random.below(peers.len().min(10))] } else { random.pick(&peers) };
        match random.below(10) {
            _ if ty == Scalar::Bool => formulas.binary(random.pick(&[And, Or, Xor, Eq, Ne]), a, b),
            0 => formulas.add(Node::Cast(a), random.pick(&types)),
            1 => formulas.add(Node::DivCeil(a, b), ty),
            _ => formulas.binary(
                random.pick(&[Add, Sub, Mul, Div, Rem, And, Or, Xor, Shl, Shr, Min, Max, Eq, Ne, Lt, Le]),
                a,
                b,
            ),
        };
    }
    signature
}

#[test]
fn c_and_rust_agree_on_every_term() {
    let signature = formulas(&mut Random(1));
    let mut launcher = c::Launcher::new(&signature, "show", "void");
    for term in signature.formulas.terms() {
        let name = launcher.term(&signature.formulas, term);
        launcher.push(&format!("say({name});"));
    }
    launcher.push("return 0;");
    let say = r#"static void say(kern_term t) {
        if (t == KERN_NONE) puts("None");
        else printf("Some(%s%llu)\n", t < 0 ? "-" : "", (unsigned long long)(t < 0 ? -t : t));
    }"#;
    let source = format!("{}{say}\n{}int main(void) {{ return show(); }}\n", c::support("m", "cpu"), launcher.finish());
    let printed = Folder::with(&[("m.c", &source)]).sh("cc -Wall -Wextra -Werror m.c -o m && ./m").exits(0).out;

    let mut values = Vec::new();
    signature.formulas.evaluate(&mut values, |_| 0);
    assert!(values.iter().filter(|value| value.is_none()).count() > 200 && values.iter().flatten().count() > 2000);
    assert_eq!(printed.lines().count(), values.len());
    for ((term, value), line) in signature.formulas.terms().zip(values).zip(printed.lines()) {
        assert_eq!(line, format!("{value:?}"), "{:?}", signature.formulas.node(term));
    }
}
