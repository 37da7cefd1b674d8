//! Formulas as checked C, with the meaning of `kern_ir::Formulas::evaluate`.

use kern_ir::{BinaryOp, Formulas, Node, Scalar, Symbol, Term};

use super::scalar_type;

/// The C variable that holds a term.
pub(super) fn name(term: Term) -> String {
    format!("t{}", term.0)
}

/// The statement that defines a term, given its operands.
pub(super) fn definition(formulas: &Formulas, term: Term) -> String {
    let ty = formulas.type_of(term);
    let fit = |value: String| format!("kern_fit({value}, {}, {})", ty.bits(), ty.is_signed());
    let value = match formulas.node(term) {
        Node::Const(constant) => match constant.as_int() {
            value if value == i64::MIN.into() => "INT64_MIN".to_owned(),
            value if value > i64::MAX.into() => format!("UINT64_C({value})"),
            value => value.to_string(),
        },
        Node::Symbol(Symbol::Dim(dim)) => format!("d{dim}"),
        Node::Symbol(Symbol::Param(param)) => format!("p{param}"),
        Node::Symbol(Symbol::Address(param)) => format!("(uintptr_t)p{param} & {}", Symbol::ADDRESS_BITS),
        Node::Cast(a) => format!("{0} == KERN_NONE ? KERN_NONE : ({1}){0}", name(a), scalar_type(ty)),
        Node::DivCeil(a, b) => strict(a, b, fit(format!("kern_div_ceil({}, {})", name(a), name(b)))),
        Node::Binary(op, a, b) => {
            // Compilers warn of a variable that is compared with itself.
            let y = if a == b { format!("kern_mul({}, 1)", name(b)) } else { name(b) };
            let (x, mask) = (name(a), ty.bits() - 1);
            let value = match op {
                BinaryOp::And if ty == Scalar::Bool => return define(term, format!("{x} == 1 ? {y} : {x}")),
                BinaryOp::Or if ty == Scalar::Bool => return define(term, format!("{x} == 0 ? {y} : {x}")),
                BinaryOp::MulHi | BinaryOp::Below => "KERN_NONE".to_owned(),
                BinaryOp::Add | BinaryOp::Sub => fit(format!("{x} {} {y}", op.symbol())),
                BinaryOp::Mul => fit(format!("kern_mul({x}, {y})")),
                BinaryOp::Div => fit(format!("kern_div({x}, {y})")),
                BinaryOp::Rem => format!("kern_rem({x}, {y})"),
                BinaryOp::Shl => fit(format!("{x} * KERN_BIT((int)({y} & {mask}))")),
                BinaryOp::Shr => format!("{x} >> (int)({y} & {mask})"),
                BinaryOp::Min => format!("({x} < {y} ? {x} : {y})"),
                BinaryOp::Max => format!("({x} < {y} ? {y} : {x})"),
                _ => format!("({x} {} {y})", op.symbol()),
            };
            strict(a, b, value)
        }
    };
    define(term, value)
}

fn define(term: Term, value: String) -> String {
    format!("    kern_term {} = {value};\n", name(term))
}

/// `value`, if both operands have one.
fn strict(a: Term, b: Term, value: String) -> String {
    format!("{} == KERN_NONE || {} == KERN_NONE ? KERN_NONE : {value}", name(a), name(b))
}
