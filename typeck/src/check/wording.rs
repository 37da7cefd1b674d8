//! Phrases that the checker's messages share.

use std::fmt::Display;

use crate::types::Type;

/// Such as `1 argument` or `2 arguments`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Such as ``` `a`, `b` and `c` ```.
pub fn quoted<T: Display>(names: impl IntoIterator<Item = T>) -> String {
    let mut names: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    match names.pop() {
        Some(last) if !names.is_empty() => format!("{} and {last}", names.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// How a message names a type: untyped ones as what they are.
pub fn describe(ty: &Type) -> String {
    match ty {
        Type::Int => "an integer literal".to_owned(),
        Type::Float => "a float literal".to_owned(),
        _ if ty.is_unit() => "no value".to_owned(),
        _ => format!("`{}`", ty.defaulted()),
    }
}
