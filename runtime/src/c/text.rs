//! Users' names and text, made safe for C.

use std::fmt::Write;

use kern_ir::Scalar;

/// The C type that holds a scalar. The half types are their bits.
pub fn scalar_type(scalar: Scalar) -> &'static str {
    match scalar {
        Scalar::Bool => "bool",
        Scalar::I8 => "int8_t",
        Scalar::I16 => "int16_t",
        Scalar::I32 => "int32_t",
        Scalar::I64 => "int64_t",
        Scalar::U8 => "uint8_t",
        Scalar::U16 | Scalar::F16 | Scalar::BF16 => "uint16_t",
        Scalar::U32 => "uint32_t",
        Scalar::U64 => "uint64_t",
        Scalar::F32 => "float",
        Scalar::F64 => "double",
    }
}

/// Any text, such as a file's stem, as an identifier.
pub fn identifier(text: &str) -> String {
    let name: String = text.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") }
}

/// A string literal of these bytes, in ASCII and free of trigraphs.
pub fn string(text: impl AsRef<[u8]>) -> String {
    let mut literal = String::from('"');
    for &byte in text.as_ref() {
        match byte {
            b'"' | b'\\' | b'?' => literal.extend(['\\', byte as char]),
            b'\n' => literal.push_str("\\n"),
            b' '..=b'~' => literal.push(byte as char),
            // An octal escape ends after three digits, where a hexadecimal one would swallow the next letter.
            _ => drop(write!(literal, "\\{byte:03o}")),
        }
    }
    literal + "\""
}

/// A block comment that no text can end or upset, with a newline after it. It is ASCII unless `unicode`.
pub fn comment(text: &str, unicode: bool) -> String {
    let clean = |line: &str| {
        let mut safe = String::new();
        for c in line.trim_end().chars() {
            let steers_text =
                matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if matches!((safe.chars().next_back(), c), (Some('*'), '/') | (Some('/'), '*') | (Some('?'), '?')) {
                safe.push(' ');
            }
            match c {
                '\t' => safe.push(' '),
                _ if c.is_control() || steers_text || !(unicode || c.is_ascii()) => {
                    let _ = write!(safe, "<U+{:04X}>", c as u32);
                }
                _ => safe.push(c),
            }
        }
        // A backslash at the end would join the next line to this one.
        if safe.ends_with('\\') { safe + " ." } else { safe }
    };
    match &text.trim_end().lines().map(clean).collect::<Vec<_>>()[..] {
        [line] => format!("/* {line} */\n"),
        lines => {
            let body: String = lines.iter().map(|line| format!(" * {line}").trim_end().to_owned() + "\n").collect();
            format!("/*\n{body} */\n")
        }
    }
}

/// The keywords of C and C++, and the macros in lower case that compilers and system headers define.
const TAKEN: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await \
    co_return co_yield compl complex concept const const_cast consteval constexpr constinit continue contract_assert \
    decltype default delete do double dynamic_cast else enum errno explicit export extern false far float for fortran \
    friend goto h_addr h_errno i386 if imaginary inline int interface linux long math_errhandling mips mutable \
    namespace near new noexcept noreturn not not_eq nullptr operator or or_eq pixel private protected public register \
    reinterpret_cast requires restrict return short signed sizeof small sparc static static_assert static_cast stderr \
    stdin stdout struct sun switch template this thread_local throw true try typedef typeid typename typeof \
    typeof_unqual union unix unsigned using vector virtual void volatile while xor xor_eq";

/// Whether a name could be a keyword, a type or a macro of the system's in a header.
pub(super) fn is_taken(name: &str) -> bool {
    name.starts_with('_')
        || name.ends_with("_t")
        || name.contains("__")
        || ["sa_", "si_", "st_", "cuda"].iter().any(|prefix| name.starts_with(prefix))
        || TAKEN.split_whitespace().any(|taken| taken == name)
}

/// The name, with as many `2`s after it as make it free.
pub(super) fn unique(mut name: String, is_used: impl Fn(&str) -> bool) -> String {
    while is_used(&name) {
        name.push('2');
    }
    name
}

/// The user's name for a parameter or a field in a header, unless it could mean something else there.
pub(super) fn parameter_name(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase()) && !is_taken(name);
    if is_plain {
        return name.to_owned();
    }
    let words = name.split('_').filter(|word| !word.is_empty());
    let name = words.fold("arg".to_owned(), |all, word| all + "_" + word);
    if name.ends_with("_t") { name + "_" } else { name }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_escape_all_that_c_reads() {
        assert_eq!(string("a\"b\\??/\né1"), r#""a\"b\\\?\?/\n\303\2511""#);
    }

    #[test]
    fn comments_cannot_be_ended() {
        assert_eq!(comment("a */ b /*/ ??/", true), "/* a * / b / * / ? ?/ */\n");
        assert_eq!(comment("é\\\n/\u{202e}", false), "/*\n * <U+00E9>\\ .\n * /<U+202E>\n */\n");
    }

    #[test]
    fn names_avoid_keywords_and_macros() {
        let names = ["x", "class", "NULL", "__x", "size_t"].map(parameter_name);
        assert_eq!(names, ["x", "arg_class", "arg_NULL", "arg_x", "arg_size_t_"]);
        assert_eq!([identifier("2d blur.v1"), identifier("")], ["_2d_blur_v1", "_"]);
    }
}
