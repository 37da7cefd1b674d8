//! Operations on scalars as C, with the helpers of `scalars.h`.

use kern_ir::{BinaryOp, Kernel, MathFn, Op, Scalar, UnaryOp, Value};

/// The bits of a value.
pub fn bits(value: Value) -> String {
    format!("v[{}]", value.0)
}

/// Its number: a `double`, or a `kern_term`, which holds any integer.
fn number(kernel: &Kernel, value: Value) -> String {
    match kernel.type_of(value) {
        ty if ty.is_float() => format!("kern_from_{ty}({})", bits(value)),
        ty if ty.is_signed() => format!("(kern_term)kern_signed({}, {})", bits(value), ty.bits()),
        _ => format!("(kern_term){}", bits(value)),
    }
}

/// The bits of a number, which is rounded or wrapped to a type.
fn as_bits(ty: Scalar, number: String) -> String {
    match ty {
        _ if ty.is_float() => format!("kern_to_{ty}({number})"),
        Scalar::Bool => format!("({number}) != 0"),
        _ => format!("(uint{}_t)({number})", ty.bits()),
    }
}

/// The bits of an operation that needs nothing but its operands.
pub fn operation(kernel: &Kernel, op: &Op, ty: Scalar) -> Option<String> {
    let number = |value: &Value| number(kernel, *value);
    let result = match op {
        Op::Const(constant) if constant.bits < 1 << 31 => return Some(constant.bits.to_string()),
        Op::Const(constant) => return Some(format!("UINT64_C({:#x})", constant.bits)),
        Op::Bitcast(a) | Op::AssumeUniform(_, a) => return Some(bits(*a)),
        Op::Cast(a) if kernel.type_of(*a) == ty => return Some(bits(*a)),
        Op::Select(condition, a, b) => return Some(format!("{} ? {} : {}", bits(*condition), bits(*a), bits(*b))),
        Op::Unary(op, a) => return Some(unary(*op, ty, bits(*a), number(a))),
        Op::Binary(op, a, b) => binary(*op, kernel.type_of(*a), [bits(*a), bits(*b)], [number(a), number(b)]),
        Op::Fma(a, b, c) if ty == Scalar::F64 => format!("fma({}, {}, {})", number(a), number(b), number(c)),
        Op::Fma(a, b, c) => format!("(double)fmaf((float){}, (float){}, (float){})", number(a), number(b), number(c)),
        Op::Math(function, arguments) => {
            match (function.exact(), &arguments.iter().map(number).collect::<Vec<_>>()[..]) {
                (MathFn::Rsqrt, [a]) => format!("1 / sqrt({a})"),
                (MathFn::FastDiv, [a, b]) => format!("{a} / {b}"),
                (function, arguments) => format!("{}({})", function.name(), arguments.join(", ")),
            }
        }
        Op::Cast(a) => match (kernel.type_of(*a).is_float(), ty.is_float()) {
            (true, false) => format!("kern_saturate({}, {}, {})", number(a), ty.bits(), ty.is_signed()),
            (false, true) if ty == Scalar::F64 => format!("(double){}", number(a)),
            (false, true) => format!("kern_sticky({})", number(a)),
            _ => number(a),
        },
        Op::Input(_) | Op::Get(_) | Op::Check(_) | Op::Atomic { .. } | Op::Shuffle { .. } | Op::Ballot { .. } => {
            return None;
        }
    };
    Some(as_bits(ty, result))
}

fn unary(op: UnaryOp, ty: Scalar, bits: String, number: String) -> String {
    let width = ty.bits();
    let result = match op {
        UnaryOp::Neg if ty.is_float() => return format!("{bits} ^ (uint64_t)1 << {}", width - 1),
        UnaryOp::Abs if ty.is_float() => return format!("{bits} & ~((uint64_t)1 << {})", width - 1),
        UnaryOp::Not if ty == Scalar::Bool => return format!("!{bits}"),
        UnaryOp::Neg => format!("-{number}"),
        UnaryOp::Abs if ty.is_signed() => format!("{number} < 0 ? -{number} : {number}"),
        UnaryOp::Abs => bits,
        UnaryOp::Not => format!("~{bits}"),
        UnaryOp::Sqrt => format!("sqrt({number})"),
        UnaryOp::Floor => format!("floor({number})"),
        UnaryOp::Ceil => format!("ceil({number})"),
        UnaryOp::Trunc => format!("trunc({number})"),
        UnaryOp::RoundEven => format!("rint({number})"),
        UnaryOp::CountOnes => format!("__builtin_popcountll({bits})"),
        UnaryOp::LeadingZeros => format!("{bits} ? __builtin_clzll({bits}) - {} : {width}", 64 - width),
        UnaryOp::TrailingZeros => format!("{bits} ? __builtin_ctzll({bits}) : {width}"),
        UnaryOp::ReverseBits => format!("kern_reverse({bits}, {width})"),
    };
    as_bits(ty, result)
}

/// `ty` is that of the operands.
fn binary(op: BinaryOp, ty: Scalar, [a, b]: [String; 2], [x, y]: [String; 2]) -> String {
    let (symbol, width) = (op.symbol(), ty.bits());
    match op {
        BinaryOp::Min | BinaryOp::Max if ty.is_float() => format!("kern_extreme({x}, {y}, {})", op == BinaryOp::Max),
        BinaryOp::Rem if ty.is_float() => format!("fmod({x}, {y})"),
        _ if ty.is_float() => format!("{x} {symbol} {y}"),
        // Compilers warn of a value that is compared with itself.
        BinaryOp::Min | BinaryOp::Max if a == b => a,
        _ if a == b && op.is_comparison() => u8::from(matches!(op, BinaryOp::Eq | BinaryOp::Le)).to_string(),
        BinaryOp::Min => format!("{x} < {y} ? {a} : {b}"),
        BinaryOp::Max => format!("{x} < {y} ? {b} : {a}"),
        BinaryOp::MulHi if ty.is_signed() => format!("{x} * {y} >> {width}"),
        BinaryOp::MulHi => format!("(__uint128_t){a} * {b} >> {width}"),
        BinaryOp::Div | BinaryOp::Rem => format!("{b} ? {x} {symbol} {y} : 0"),
        BinaryOp::Shl => format!("{a} << {b} % {width}"),
        BinaryOp::Shr => format!("{x} >> {b} % {width}"),
        BinaryOp::Lt | BinaryOp::Le => format!("{x} {symbol} {y}"),
        BinaryOp::Below => format!("{a} < {b}"),
        BinaryOp::Add
        | BinaryOp::Sub
        | BinaryOp::Mul
        | BinaryOp::And
        | BinaryOp::Or
        | BinaryOp::Xor
        | BinaryOp::Eq
        | BinaryOp::Ne => {
            format!("{a} {symbol} {b}")
        }
    }
}
