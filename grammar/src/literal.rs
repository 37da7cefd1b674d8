//! The values of number and string literals.

use std::sync::Arc;

use crate::ast::ExprKind;
use crate::{ErrorKind, Span, SyntaxError};

const INTEGER_SUFFIXES: [&str; 8] = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"];
const FLOAT_SUFFIXES: [&str; 4] = ["f16", "bf16", "f32", "f64"];

fn malformed(span: Span, message: impl Into<String>) -> SyntaxError {
    SyntaxError::new(ErrorKind::Literal, span, message)
}

pub fn number(text: &str, span: Span) -> Result<ExprKind, SyntaxError> {
    let (radix, body) = match text.split_at_checked(2) {
        Some(("0x", body)) => (16, body),
        Some(("0o", body)) => (8, body),
        Some(("0b", body)) if body != "f16" => (2, body),
        _ => (10, text),
    };
    let (digits, suffix) = body.split_at(digits_length(body, radix));
    let written = &text[..text.len() - suffix.len()];
    let digits = digits.replace('_', "");
    let is_float = radix == 10 && digits.contains(['.', 'e', 'E']);
    let suffix_fits = suffix.is_empty()
        || (radix == 10 && FLOAT_SUFFIXES.contains(&suffix))
        || (!is_float && INTEGER_SUFFIXES.contains(&suffix));
    if digits.is_empty() {
        return Err(malformed(span, format!("`{text}` has no digits")));
    }
    if !suffix_fits {
        return Err(bad_suffix(written, suffix, is_float, span));
    }
    let suffix = (!suffix.is_empty()).then(|| Arc::from(suffix));
    if is_float {
        let value = digits.parse().ok().filter(|value: &f64| value.is_finite());
        let error = || malformed(span, "this number is too large for any float").help("infinity is `f32::INFINITY`");
        return Ok(ExprKind::Float(value.ok_or_else(error)?, suffix));
    }
    if let Some(digit) = digits.chars().find(|digit| !digit.is_digit(radix)) {
        return Err(malformed(span, format!("`{digit}` is not a digit in base {radix}")));
    }
    match u128::from_str_radix(&digits, radix) {
        Ok(value) => Ok(ExprKind::Int(value, suffix)),
        Err(_) => Err(malformed(span, "this integer is too large for any integer type")),
    }
}

/// The length of the digits, with their point and exponent.
fn digits_length(body: &str, radix: u32) -> usize {
    let run = |text: &str| text.chars().take_while(|&c| c.is_digit(radix.max(10)) || c == '_' || c == '.').count();
    let mantissa = run(body);
    let exponent = body[mantissa..].strip_prefix(['e', 'E']).map(|rest| rest.strip_prefix(['+', '-']).unwrap_or(rest));
    match exponent {
        Some(rest) if radix == 10 && rest.starts_with(|c: char| c.is_ascii_digit()) => {
            body.len() - rest.len() + run(rest)
        }
        _ => mantissa,
    }
}

fn bad_suffix(number: &str, suffix: &str, is_float: bool, span: Span) -> SyntaxError {
    let kern = match suffix.to_ascii_lowercase().as_str() {
        "f" if number.ends_with('.') => "0",
        "f" if is_float => "",
        "f" => ".0",
        "u" if !is_float => "u32",
        "l" | "ll" if !is_float => "i64",
        "ul" | "ull" | "lu" | "llu" if !is_float => "u64",
        _ => {
            let kind = if is_float { "a float" } else { "this integer" };
            let help = "a suffix is the name of a number type, as in `1u32` or `0.5f64`";
            return malformed(span, format!("`{suffix}` is not a suffix for {kind}")).help(help);
        }
    };
    SyntaxError::foreign(span, format!("Kern has no `{suffix}` suffix"))
        .help("a literal takes the type that its context wants, or names one, as in `1u32` or `0.5f32`")
        .rewrite(span, format!("{number}{kern}"))
}

/// Resolves the escapes of a string. Its `text` has both quotes.
pub fn string(text: &str, span: Span) -> Result<ExprKind, SyntaxError> {
    let mut value = String::new();
    let mut rest = &text[1..text.len() - 1];
    while let Some((plain, escape)) = rest.split_once('\\') {
        value += &plain.replace("\r\n", "\n");
        if escape.starts_with(['\r', '\n']) {
            rest = escape.trim_start();
            continue;
        }
        let Some((character, length)) = unescape(escape) else {
            let start = span.end - 2 - escape.len() as u32;
            let length = escape.chars().next().map_or(0, char::len_utf8);
            let span = Span { start, end: start + 1 + length as u32, ..span };
            let help = r#"the escapes are `\n`, `\r`, `\t`, `\0`, `\\`, `\"`, `\'`, `\x7f` and `\u{e9}`"#;
            return Err(malformed(span, format!("invalid escape `\\{}`", &escape[..length])).help(help));
        };
        value.push(character);
        rest = &escape[length..];
    }
    Ok(ExprKind::Str((value + &rest.replace("\r\n", "\n")).into()))
}

/// The character that the text after a backslash stands for, and the length of that text.
fn unescape(text: &str) -> Option<(char, usize)> {
    let code = |hex: &str| char::from_u32(u32::from_str_radix(hex, 16).ok().filter(|_| !hex.starts_with('+'))?);
    Some(match text.chars().next()? {
        'n' => ('\n', 1),
        'r' => ('\r', 1),
        't' => ('\t', 1),
        '0' => ('\0', 1),
        same @ ('\\' | '"' | '\'') => (same, 1),
        'x' => (code(text.get(1..3)?).filter(char::is_ascii)?, 3),
        'u' => {
            let (hex, _) = text.strip_prefix("u{")?.split_once('}')?;
            (code(hex)?, hex.len() + 3)
        }
        _ => return None,
    })
}
