//! Each operation as a C expression. Intrinsics stand where C has no operator, or where compilers make slow code of it.

use std::collections::BTreeMap;

use kern_ir::UnaryOp;

use super::memory;
use super::types::{argument, intrinsic, is_bit_mask, list, name_of, name_with, prefix, read_as, suffix};
use crate::vir::Sign::{Signed, Unsigned};
use crate::vir::{Binary, Compare, Function, Inst, Item, Op, Sign, Type, Value};

pub fn expression(func: &Function, value: Value) -> String {
    let inst @ Inst { op, ty, operands } = &func[value];
    let (ty, name) = (*ty, name_of(*ty));
    let from = operands.first().map_or(ty, |&first| func[first].ty);
    match (op, &operands[..]) {
        (Op::Const(items), _) => constant(ty, items),
        (Op::Temporary(number), _) => format!("(uintptr_t)room{number}"),
        (Op::Table(number), _) => format!("(uintptr_t)table{number}"),
        (Op::Unary(op), &[a]) => unary(*op, ty, a),
        (Op::Binary(op @ (Binary::Min(_) | Binary::Max(_))), &[a, b]) if ty.is_vector() && ty.is_float() => {
            let hidden =
                |it: Value| if func[it].op.is_constant() { it.to_string() } else { format!("KERN_OPAQUE({it})") };
            intrinsic(ty, if matches!(op, Binary::Min(_)) { "min" } else { "max" }, Signed, &[hidden(b), hidden(a)])
        }
        (Op::Binary(op), &[a, b]) => binary(*op, ty, a, b),
        (Op::Compare(op), &[a, b]) => compare(*op, from, a, b),
        (Op::Fma, _) if ty.is_vector() => intrinsic(ty, "fmadd", Signed, &[list(operands)]),
        (Op::Fma, _) => builtin("fma", ty, list(operands)),
        (Op::Select, &[condition, a, b]) => select(ty, condition, a, b),
        (Op::Convert(sign), &[a]) => convert(*sign, from, ty, a),
        (Op::Bitcast, &[a]) => bitcast(from, ty, a),
        (Op::Splat, &[a]) if is_bit_mask(ty) => format!("({name})-{a}"),
        (Op::Splat, &[a]) if ty.is_mask() => format!("({name}){{0}} - (u{}){a}", ty.item_bits()),
        (Op::Splat, &[a]) => format!("{{{}}}", list(vec![a; ty.count])),
        (Op::Build, _) => format!("KERN_OPAQUE(({name}){{{}}})", list(operands)),
        (Op::Extract(item), &[a]) if is_bit_mask(from) => format!("{a} >> {item} & 1"),
        (Op::Extract(item), &[a]) => format!("{a}[{item}]"),
        (Op::Insert(item), &[a, b]) => format!("{a}; {value}[{item}] = {b}"),
        (Op::Shuffle(picks), &[a, b]) => shuffle(from, ty, [a, b], picks),
        (Op::Bits, _) => {
            let part = |(i, &mask): (usize, &Value)| format!("(u32){} << {}", mask_bits(from, mask), i * from.count);
            operands.iter().enumerate().map(part).collect::<Vec<_>>().join(" | ")
        }
        (Op::Call(name), _) => format!("call_{name}({})", list(operands)),
        (Op::CallIndirect, [function, arguments @ ..]) => {
            format!("((void (*)(u64, u64, u64)){function})({})", list(arguments))
        }
        _ => memory::expression(func, inst),
    }
}

fn constant(ty: Type, items: &[u64]) -> String {
    let (name, ints) = (name_of(ty), name_of(ty.as_int()));
    match items {
        _ if is_bit_mask(ty) => format!("{:#x}", items.iter().rev().fold(0, |bits, item| bits << 1 | item & 1)),
        [bits] if ty.is_float() => format!("KERN_BITCAST({ints}, {name}, {bits:#x}u)"),
        [bits] => format!("{bits}u"),
        _ if items.iter().all(|&item| item == items[0]) => format!("({name})(({ints}){{0}} + {:#x}u)", items[0]),
        _ => format!("({name})({ints}){{{}}}", list(items.iter().map(|item| format!("{item:#x}u")))),
    }
}

/// The compiler's function of this name for floats of a scalar type.
fn builtin(name: &str, ty: Type, arguments: impl std::fmt::Display) -> String {
    format!("__builtin_{name}{}({arguments})", if ty.item_bits() == 32 { "f" } else { "" })
}

/// Whether the processor has minima, maxima and magnitudes of these vectors.
fn has_extremes(ty: Type) -> bool {
    ty.is_vector() && (ty.is_float() || ty.item_bits() == 32 || ty.bytes() == 64)
}

fn unary(op: UnaryOp, ty: Type, a: Value) -> String {
    let (name, bits) = (name_of(ty), ty.item_bits());
    let round = |scalar: &str, mode: u8| match ty.bytes() {
        _ if !ty.is_vector() => builtin(scalar, ty, a),
        bytes => intrinsic(ty, if bytes == 64 { "roundscale" } else { "round" }, Signed, &[format!("{a}, {mode}")]),
    };
    match op {
        UnaryOp::Neg => format!("-{a}"),
        UnaryOp::Not => format!("({name})~{a}"),
        UnaryOp::Abs if ty.is_float() && !ty.is_vector() => builtin("fabs", ty, a),
        UnaryOp::Abs if ty.is_float() => {
            format!("({name})(({}){a} & {:#x}u)", name_of(ty.as_int()), u64::MAX >> (65 - bits))
        }
        UnaryOp::Abs if has_extremes(ty) => intrinsic(ty, "abs", Signed, &[argument(ty, a)]),
        UnaryOp::Abs => {
            let sign = format!("({name})({} >> {})", read_as(ty, Signed, a), bits - 1);
            format!("({a} ^ {sign}) - {sign}")
        }
        UnaryOp::Sqrt if ty.is_vector() => intrinsic(ty, "sqrt", Signed, &[a.to_string()]),
        UnaryOp::Sqrt => builtin("sqrt", ty, a),
        UnaryOp::RoundEven => round("rint", 8),
        UnaryOp::Floor => round("floor", 9),
        UnaryOp::Ceil => round("ceil", 10),
        UnaryOp::Trunc => round("trunc", 11),
        UnaryOp::CountOnes => format!("({name})__builtin_popcountll({a})"),
        UnaryOp::LeadingZeros => format!("{a} ? ({name})__builtin_clzll({a}) - {} : {bits}", 64 - bits),
        UnaryOp::TrailingZeros => format!("{a} ? ({name})__builtin_ctzll({a}) : {bits}"),
        UnaryOp::ReverseBits => format!("({name})(kern_reverse_bits({a}) >> {})", 64 - bits),
    }
}

fn binary(op: Binary, ty: Type, a: Value, b: Value) -> String {
    let (name, bits) = (name_of(ty), ty.item_bits());
    let operator = match op {
        Binary::Add => "+",
        Binary::Sub => "-",
        Binary::Mul => "*",
        Binary::Div => "/",
        Binary::And => "&",
        Binary::Or => "|",
        Binary::Xor => "^",
        Binary::Shl => return format!("{a} << ({b} & {})", bits - 1),
        Binary::Shr(sign) => return format!("({name})({} >> ({b} & {}))", read_as(ty, sign, a), bits - 1),
        Binary::MulHi(sign) => return multiply_high(sign, ty, a, b),
        Binary::Min(sign) | Binary::Max(sign) => {
            let (operation, low, high) = if op == Binary::Min(sign) { ("min", b, a) } else { ("max", a, b) };
            return match has_extremes(ty) {
                true => intrinsic(ty, operation, sign, &[argument(ty, b), argument(ty, a)]),
                false if ty.is_float() => {
                    format!("KERN_SCALAR({name}, \"v{operation}s{}\", {b}, {a})", if bits == 32 { 's' } else { 'd' })
                }
                false => select(ty, format!("({})", compare(Compare::Lt(sign), ty, low, high)), b, a),
            };
        }
        Binary::MinNumber | Binary::MaxNumber if !ty.is_vector() => {
            let (usual, join) =
                if op == Binary::MinNumber { (Binary::Min(Signed), '|') } else { (Binary::Max(Signed), '&') };
            return format!("KERN_EXTREME({name}, u{bits}, {a}, {b}, {}, {join})", binary(usual, ty, a, b));
        }
        Binary::MinNumber => return intrinsic(ty, "range", Signed, &[format!("{a}, {b}, 4")]),
        Binary::MaxNumber => return intrinsic(ty, "range", Signed, &[format!("{a}, {b}, 5")]),
        Binary::Scale => return intrinsic(ty, "scalef", Signed, &[format!("{a}, {b}")]),
    };
    format!("{a} {operator} {b}")
}

fn multiply_high(sign: Sign, ty: Type, a: Value, b: Value) -> String {
    let (name, bits) = (name_of(ty), ty.item_bits());
    if !ty.is_vector() {
        let long = format!("{}{}", if sign == Signed { 'i' } else { 'u' }, 2 * bits);
        return format!("({name})(({long}){} * {} >> {bits})", read_as(ty, sign, a), read_as(ty, sign, b));
    }
    // The processor multiplies the even items, into twice as many bits.
    let [even, odd] = [0, 32].map(|shift| {
        let moved = [a, b].map(|value| argument(ty, format!("((u64x{}){value} >> {shift})", ty.count / 2)));
        intrinsic(ty, "mul", sign, &moved)
    });
    format!("KERN_SHUFFLE({name}, {even}, {odd}, {})", list((0..ty.count).map(|i| (i | 1) + i % 2 * ty.count)))
}

fn compare(op: Compare, ty: Type, a: Value, b: Value) -> String {
    let (operator, float, int, sign) = match op {
        Compare::Eq => ("==", "EQ_OQ", "EQ", Unsigned),
        Compare::Ne => ("!=", "NEQ_UQ", "NE", Unsigned),
        Compare::Lt(sign) => ("<", "LT_OQ", "LT", sign),
        Compare::Le(sign) => ("<=", "LE_OQ", "LE", sign),
        Compare::Unordered => ("", "UNORD_Q", "", Unsigned),
    };
    let (condition, start, end) = (name_of(ty.condition()), prefix(ty), suffix(ty, sign));
    let predicate = if ty.is_float() { format!("_CMP_{float}") } else { format!("_MM_CMPINT_{int}") };
    match op {
        _ if ty.bytes() == 64 => {
            format!("KERN_MASK({start}_cmp_{end}_mask({}, {}, {predicate}))", argument(ty, a), argument(ty, b))
        }
        Compare::Unordered if ty.is_vector() => format!("({condition}){start}_cmp_{end}({a}, {b}, {predicate})"),
        Compare::Unordered => format!("__builtin_isunordered({a}, {b})"),
        _ => format!("({condition})({} {operator} {})", read_as(ty, sign, a), read_as(ty, sign, b)),
    }
}

fn select(ty: Type, condition: impl std::fmt::Display, a: Value, b: Value) -> String {
    let name = name_of(ty);
    match ty.bytes() {
        _ if !ty.is_vector() => format!("{condition} ? {a} : {b}"),
        _ if ty.is_mask() => format!("({name})(({condition} & {a}) | (~{condition} & {b}))"),
        64 => intrinsic(ty, "mask_blend", Signed, &[condition.to_string(), argument(ty, b), argument(ty, a)]),
        _ => {
            let floats = name_of(ty.as_float());
            let arguments = format!("({floats}){b}, ({floats}){a}, ({floats}){condition}");
            format!("({name}){}", intrinsic(ty.as_float(), "blendv", Signed, &[arguments]))
        }
    }
}

fn convert(sign: Sign, from: Type, to: Type, a: Value) -> String {
    let (name, source, target) = (name_of(to), read_as(from, sign, a), name_with(to, sign));
    // GCC 12 takes a float that goes to an integer and back for a `trunc`, which keeps the sign of a zero.
    let hidden = |kind: &str, converted: String| match from.is_float() && !to.is_float() {
        true => format!("({name})KERN_HIDDEN(\"{kind}\", {converted})"),
        false => format!("({name}){converted}"),
    };
    if !to.is_vector() {
        return hidden("r", format!("({target}){source}"));
    }
    if (from.item, to.item, sign) == (Item::F32, Item::I32, Signed) {
        // In a lane that nobody reads the float may not fit, which only the intrinsic allows.
        return intrinsic(to, "cvttps", Signed, &[source]);
    }
    if from.count == to.count {
        return hidden("v", format!("__builtin_convertvector({source}, {target})"));
    }
    let (start, bits) = (prefix(to), 8 * to.bytes());
    let truncates = if from.is_float() && !to.is_float() { "t" } else { "" };
    let end = suffix(to, if from.is_float() { sign } else { Signed });
    let convert = format!("{start}_cvt{truncates}{}_{end}", suffix(from, sign));
    // Of the two, the one with 32-bit items fills half a register.
    let kind = if (if from.count > to.count { from } else { to }).is_float() { "ps" } else { "si" };
    match from.count > to.count {
        true => format!("({name}){convert}({start}_cast{kind}{bits}_{kind}{}({}))", bits / 2, argument(from, a)),
        false => format!("({name}){start}_zext{kind}{}_{kind}{bits}({convert}({}))", bits / 2, argument(from, a)),
    }
}

fn bitcast(from: Type, to: Type, a: impl std::fmt::Display) -> String {
    let (name, bits) = (name_of(to), to.item_bits());
    match () {
        _ if is_bit_mask(from) => format!("({name})_mm512_movm_epi{bits}({a})"),
        _ if is_bit_mask(to) => format!("_mm512_movepi{bits}_mask({})", argument(from, a)),
        _ if to.is_vector() => format!("({name}){a}"),
        _ => format!("KERN_BITCAST({}, {name}, {a})", name_of(from)),
    }
}

fn mask_bits(ty: Type, mask: Value) -> String {
    if is_bit_mask(ty) {
        return mask.to_string();
    }
    format!("{}_movemask_{}(({}){mask})", prefix(ty), suffix(ty.as_float(), Signed), name_of(ty.as_float()))
}

/// Bit masks that move in no more runs than this do so by shifts.
const MOST_SHIFTS: usize = 3;

fn shuffle(from: Type, to: Type, sources: [Value; 2], picks: &[u8]) -> String {
    let (name, ints) = (name_of(to), to.as_int());
    if !to.is_mask() {
        return format!("KERN_SHUFFLE({}, {}, {})", name_of(ints), list(sources), list(picks));
    }
    let mut runs: BTreeMap<(Value, usize), u32> = BTreeMap::new();
    for (i, pick) in picks.iter().map(|&pick| usize::from(pick)).enumerate() {
        *runs.entry((sources[pick / from.count], 16 + pick % from.count - i)).or_default() |= 1 << i;
    }
    if is_bit_mask(to) && runs.len() <= MOST_SHIFTS {
        let run = |((source, shift), bits): ((Value, usize), u32)| match shift {
            16.. => format!("((u32){source} >> {} & {bits:#x})", shift - 16),
            _ => format!("((u32){source} << {} & {bits:#x})", 16 - shift),
        };
        return format!("({name})({})", runs.into_iter().map(run).collect::<Vec<_>>().join(" | "));
    }
    // A mask's item is equal bits, so any 32 of them will do.
    let (words, [from_words, to_words]) = (format!("u32x{}", to.bytes() / 4), [from, to].map(|ty| ty.item_bits() / 32));
    let sources = sources.map(|source| format!("({words}){}", bitcast(from, from.as_int(), source)));
    let picks = picks.iter().flat_map(|&pick| vec![u32::from(pick) * from_words; to_words as usize]);
    bitcast(ints, to, format!("KERN_SHUFFLE({words}, {}, {})", list(sources), list(picks)))
}
