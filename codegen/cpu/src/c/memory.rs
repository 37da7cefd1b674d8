//! Loads, stores and atomics as C expressions.

use kern_ir::{AtomicOp, Scalar};

use super::types::{argument, intrinsic, list, name_of, prefix, suffix};
use crate::vir::Sign::Signed;
use crate::vir::{Function, Inst, Op, Place, Sign, Type, Value};

pub fn expression(func: &Function, Inst { op, ty, operands }: &Inst) -> String {
    let at = |place: &Place, more: usize| format!("KERN_AT({}, {})", operands[0], place.offset + more as i32);
    match (op, &operands[..]) {
        (Op::Load(place), _) => load(place.scalar, *ty, &at(place, 0), None),
        (Op::MaskedLoad(place), &[_, mask]) => load(place.scalar, *ty, &at(place, 0), Some(mask)),
        (Op::Store(place), [_, values @ ..]) => list(values.iter().enumerate().map(|(i, &value)| {
            let ty = func[value].ty;
            store(place.scalar, ty, &at(place, i * ty.count * place.scalar.bytes() as usize), None, value)
        })),
        (Op::MaskedStore(place), &[_, mask, value]) => {
            store(place.scalar, func[value].ty, &at(place, 0), Some(mask), value)
        }
        (Op::Gather(place), &[_, mask, index]) => gather(*ty, &at(place, 0), mask, (func[index].ty, index)),
        (Op::Scatter(place), &[_, mask, index, value]) => {
            let (ty, indices) = (func[value].ty, func[index].ty);
            let (index, value) = (used_part(indices, ty, index), used_part(ty, indices, value));
            let name = format!("_mm512_mask_i{}scatter_{}", indices.item_bits(), suffix(ty, Signed));
            format!("{name}({}, {mask}, {index}, {value}, {})", at(place, 0), ty.item_bits() / 8)
        }
        (Op::Prefetch(place), _) => format!("__builtin_prefetch({})", at(place, 0)),
        (Op::Atomic(op, scalar), [address, rest @ ..]) => atomic(*op, &format!("(u{}*){address}", scalar.bits()), rest),
        (Op::Fence, _) => "__atomic_thread_fence(__ATOMIC_SEQ_CST)".to_owned(),
        _ => unreachable!("{op:?} has other operands"),
    }
}

/// The type that memory has for a register of `ty`.
fn in_memory(scalar: Scalar, ty: Type) -> String {
    match scalar.bytes() {
        size @ (1 | 2) => format!("in_{}{}", if scalar.is_signed() { 'i' } else { 'u' }, 8 * size),
        _ => format!("in_{}", name_of(ty)),
    }
}

fn load(scalar: Scalar, ty: Type, address: &str, mask: Option<Value>) -> String {
    let (name, start, bits) = (name_of(ty), prefix(ty), 8 * scalar.bytes() as usize);
    if !ty.is_vector() || bits >= 32 {
        return match mask {
            None => format!("({name})*({}*){address}", in_memory(scalar, ty)),
            Some(mask) if ty.bytes() == 64 => intrinsic(ty, "maskz_loadu", Signed, &[format!("{mask}, {address}")]),
            Some(mask) => intrinsic(ty, "maskload", Signed, &[format!("{address}, (__m256i){mask}")]),
        };
    }
    let narrow = match (bits * ty.count, mask) {
        (256, Some(mask)) => format!("_mm256_maskz_loadu_epi{bits}({mask}, {address})"),
        (_, Some(mask)) => format!("_mm_maskz_loadu_epi{bits}({mask}, {address})"),
        (256, None) => format!("_mm256_loadu_si256({address})"),
        (128, None) => format!("_mm_loadu_si128({address})"),
        (_, None) => format!("_mm_loadl_epi64({address})"),
    };
    let items = format!("{start}_cvtep{}{bits}_epi32({narrow})", if scalar.is_signed() { 'i' } else { 'u' });
    match ty.bytes() {
        _ if !ty.is_mask() => format!("({name}){items}"),
        64 => format!("KERN_MASK(_mm512_cmpneq_epi32_mask({items}, _mm512_setzero_si512()))"),
        _ => format!("({name})(({name}){items} != 0)"),
    }
}

fn store(scalar: Scalar, ty: Type, address: &str, mask: Option<Value>, value: Value) -> String {
    let bits = 8 * scalar.bytes();
    if !ty.is_vector() || bits >= 32 {
        let (end, whole) = (suffix(ty, Signed), in_memory(scalar, ty));
        return match mask {
            None => format!("*({whole}*){address} = ({whole}){value}"),
            Some(mask) if ty.bytes() == 64 => {
                format!("_mm512_mask_storeu_{end}({address}, {mask}, {})", argument(ty, value))
            }
            Some(mask) => format!("_mm256_maskstore_{end}({address}, (__m256i){mask}, {})", argument(ty, value)),
        };
    }
    let items = match ty.bytes() {
        _ if !ty.is_mask() => argument(ty, value),
        64 => format!("_mm512_maskz_set1_epi32({value}, 1)"),
        _ => format!("(__m256i)-{value}"),
    };
    if ty.bytes() == 64 {
        let mask = mask.map_or("0xffff".to_owned(), |mask| mask.to_string());
        return format!("_mm512_mask_cvtepi32_storeu_epi{bits}({address}, {mask}, {items})");
    }
    let pack = if Sign::of(scalar) == Signed { "_mm_packs" } else { "_mm_packus" };
    let halves = format!("{pack}_epi32(_mm256_castsi256_si128({items}), _mm256_extracti128_si256({items}, 1))");
    match bits {
        16 => format!("_mm_storeu_si128({address}, {halves})"),
        _ => format!("_mm_storel_epi64({address}, {pack}_epi16({halves}, _mm_setzero_si128()))"),
    }
}

/// A vector as a gather or scatter takes it: only its lower half, if `other` has half as many items.
fn used_part(ty: Type, other: Type, value: impl std::fmt::Display) -> String {
    let (value, bits, kind) = (argument(ty, value), 8 * ty.bytes(), if ty.is_float() { "ps" } else { "si" });
    if ty.count > other.count { format!("{}_cast{kind}{bits}_{kind}{}({value})", prefix(ty), bits / 2) } else { value }
}

fn gather(ty: Type, address: &str, mask: Value, (indices, index): (Type, Value)) -> String {
    let (name, start, bits, scale) = (name_of(ty), prefix(ty), 8 * ty.bytes(), ty.item_bits() / 8);
    let (zeros, index) = (used_part(ty, indices, format!("({name}){{0}}")), used_part(indices, ty, index));
    let arguments = match bits {
        512 => format!("{zeros}, {mask}, {index}, {address}"),
        _ => format!("{zeros}, {address}, {index}, {}", used_part(ty, indices, format!("({name}){mask}"))),
    };
    let items = format!("{start}_mask_i{}gather_{}({arguments}, {scale})", indices.item_bits(), suffix(ty, Signed));
    match if ty.is_float() { "ps" } else { "si" } {
        kind if ty.count > indices.count => format!("({name}){start}_zext{kind}{}_{kind}{bits}({items})", bits / 2),
        _ => format!("({name}){items}"),
    }
}

fn atomic(op: AtomicOp, address: &str, operands: &[Value]) -> String {
    let name = match op {
        AtomicOp::Load => return format!("__atomic_load_n({address}, __ATOMIC_SEQ_CST)"),
        AtomicOp::CompareExchange => return format!("__sync_val_compare_and_swap({address}, {})", list(operands)),
        AtomicOp::Store | AtomicOp::Exchange => "exchange_n",
        AtomicOp::Add => "fetch_add",
        AtomicOp::And => "fetch_and",
        AtomicOp::Or => "fetch_or",
        AtomicOp::Xor => "fetch_xor",
        AtomicOp::Min | AtomicOp::Max => unreachable!("{op:?} is a loop"),
    };
    format!("__atomic_{name}({address}, {}, __ATOMIC_SEQ_CST)", operands[0])
}
