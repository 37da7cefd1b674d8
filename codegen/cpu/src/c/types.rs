//! How C and the processor's intrinsics spell the IR's types.

use std::fmt::Display;

use crate::vir::{Sign, Type};

/// Whether this is one of AVX-512's masks, with a bit for each item. Other masks are vectors of integers.
pub fn is_bit_mask(ty: Type) -> bool {
    ty.is_mask() && ty.bytes() == 64
}

pub fn name_of(ty: Type) -> String {
    name_with(ty, Sign::Unsigned)
}

pub fn name_with(ty: Type, sign: Sign) -> String {
    let letter = match sign {
        _ if ty == Type::BOOL => return "bool".to_owned(),
        _ if is_bit_mask(ty) => return format!("__mmask{}", ty.count),
        _ if ty.is_float() => 'f',
        Sign::Signed => 'i',
        Sign::Unsigned => 'u',
    };
    if ty.is_vector() {
        format!("{letter}{}x{}", ty.item_bits(), ty.count)
    } else {
        format!("{letter}{}", ty.item_bits())
    }
}

/// A value as an operation of this sign reads it.
pub fn read_as(ty: Type, sign: Sign, value: impl Display) -> String {
    if sign == Sign::Signed && !ty.is_float() { format!("({}){value}", name_with(ty, sign)) } else { value.to_string() }
}

/// The start of the intrinsics' names for vectors of this size.
pub fn prefix(ty: Type) -> &'static str {
    match ty.bytes() {
        64 => "_mm512",
        32 => "_mm256",
        _ => "_mm",
    }
}

/// Their end for these items.
pub fn suffix(ty: Type, sign: Sign) -> String {
    match (ty.is_float(), ty.item_bits()) {
        (true, 32) => "ps".to_owned(),
        (true, _) => "pd".to_owned(),
        (false, bits) => format!("ep{}{bits}", if sign == Sign::Signed { 'i' } else { 'u' }),
    }
}

/// A vector as an intrinsic takes it.
pub fn argument(ty: Type, value: impl Display) -> String {
    if ty.is_float() || is_bit_mask(ty) { value.to_string() } else { format!("(__m{}i){value}", 8 * ty.bytes()) }
}

/// The intrinsic `operation` for vectors of `ty`, with a result of that type.
pub fn intrinsic(ty: Type, operation: &str, sign: Sign, arguments: &[String]) -> String {
    format!("({}){}_{operation}_{}({})", name_of(ty), prefix(ty), suffix(ty, sign), arguments.join(", "))
}

pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
