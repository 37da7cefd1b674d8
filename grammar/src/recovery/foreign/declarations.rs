//! Declarations as C, CUDA, Python and Rust spell them. The names are still declared, so their uses draw no error.

use std::ops::Range;

use crate::Kind::*;
use crate::recovery::{Repair, Site};
use crate::token::Begins;
use crate::{SyntaxError, Token};

pub fn translate(site: &Site) -> Option<Repair> {
    let rules =
        [import, function_word, misspelt_keyword, missing_let, c_declaration, c_member, mut_before_name, unsized_array];
    match site.goal {
        ForStatements => rules.iter().find_map(|rule| rule(site)),
        ForFields => c_member(site),
        _ => None,
    }
}

/// Kern's name for a number type of C, or of its own.
pub fn kern_type(name: &str) -> Option<&str> {
    Some(match name {
        "float" => "f32",
        "double" => "f64",
        "half" | "__half" => "f16",
        "int" | "int32_t" => "i32",
        "short" | "int16_t" => "i16",
        "char" | "int8_t" => "i8",
        "long" | "long long" | "int64_t" | "size_t" => "i64",
        "unsigned" | "unsigned int" | "uint" | "uint32_t" => "u32",
        "unsigned short" | "uint16_t" => "u16",
        "unsigned char" | "uint8_t" => "u8",
        "unsigned long" | "unsigned long long" | "uint64_t" => "u64",
        "bool" | "i8" | "i16" | "i32" | "i64" | "u8" | "u16" | "u32" | "u64" | "f16" | "bf16" | "f32" | "f64" => name,
        _ => return None,
    })
}

/// The index just after a Python block: the lines that are indented under the first, and its `else` parts.
pub fn indented_end(site: &Site) -> usize {
    let is_outdented = |at: usize| site.starts_line(at) && site.tokens[at].indent <= site.tokens[0].indent;
    site.forward(0, |at| at > 0 && is_outdented(at) && !matches!(site.word(at), "else" | "elif"))
}

/// `import coop`
fn import(site: &Site) -> Option<Repair> {
    (site.at == 1 && matches!(site.word(0), "import" | "from" | "mod") && site.kind(1).is_name()).then(|| {
        let end = site.forward(1, |at| site.starts_line(at) || site.kind(at - 1) == Semicolon).max(2);
        let error = SyntaxError::foreign(site.span(0), format!("Kern has no `{}`", site.word(0)))
            .help("import a module with `use name;`, or its items with `use name::{a, b};`");
        let name = (1..end).rfind(|&at| site.kind(at).is_name());
        site.keep_item(end, name, error)
    })
}

/// `def f(..)`
fn function_word(site: &Site) -> Option<Repair> {
    let at = site.at.checked_sub(usize::from(site.behind(1) != Pub))?;
    let is_word = site.kind(at) == Name && matches!(site.word(at), "def" | "func" | "function" | "fun");
    if !(is_word && site.kind(at + 1).is_name() && matches!(site.kind(at + 2), OpenParen | Lt)) {
        return None;
    }
    let error = SyntaxError::foreign(site.span(at), format!("Kern spells `{}` as `fn`", site.word(at)));
    let body = site.forward(at, |at| site.kind(at) == Braces || (site.kind(at) == Colon && site.starts_line(at + 1)));
    if site.kind(body) == Braces && body < indented_end(site) {
        return Some(site.replace(at..at + 1, &[Fn], error.rewrite(site.span(at), "fn")));
    }
    let error = error.help(format!("write `fn {}(x: f32) -> f32 {{ .. }}`, with types and braces", site.word(at + 1)));
    let end = indented_end(site);
    Some(site.keep_item(end, Some(at + 1), error))
}

/// `kernal k(..)`
fn misspelt_keyword(site: &Site) -> Option<Repair> {
    let at = usize::from(site.kind(0) == Pub);
    let keywords = [("kernel", Kernel), ("struct", Struct), ("const", Const), ("shared", Shared), ("return", Return)];
    let is_near = |(word, _): &(&str, _)| strsim::osa_distance(word, &site.word(at).to_lowercase()) <= 1;
    let fits = site.kind(at) == Name && site.kind(at + 1).is_name() && site.at <= 1 && !site.starts_line(at + 1);
    let (word, kind) = keywords.into_iter().find(|keyword| fits && is_near(keyword))?;
    let error = SyntaxError::syntax(site.span(at), format!("`{}` is not a keyword", site.word(at)));
    Some(site.replace(at..at + 1, &[kind], error.rewrite(site.span(at), word)))
}

/// `mut x = 1;` and `x: f32 = 1;`
fn missing_let(site: &Site) -> Option<Repair> {
    let name = usize::from(site.kind(0) == Mut);
    let is_declaration =
        site.kind(name).is_name() && site.at == 1 - name && matches!(site.kind(name + 1), Colon | Assign);
    let has_value = site.kind(site.forward(name, |at| matches!(site.kind(at), Assign | Semicolon | Comma))) == Assign;
    let is_walrus = site.kind(name + 1) == Colon && site.kind(name + 2) == Assign;
    (is_declaration && has_value && !is_walrus && !site.is_file).then(|| {
        let error = SyntaxError::foreign(site.span(0), "a declaration starts with `let`");
        site.replace(0..0, &[Let], error.fix("add `let`", site.span(0).before(), "let "))
    })
}

/// A C type and the name that it declares, on one line from `start`: the type's tokens, which the name follows.
fn c_declarator(site: &Site, start: usize) -> Option<Range<usize>> {
    let is_part = |at: usize| site.kind(at).is_name() || matches!(site.kind(at), Const | Star | Amp);
    let end = (start..).find(|&at| !is_part(at) || (at > start && site.starts_line(at)))?;
    let name = end.checked_sub(1).filter(|&name| name > start && site.kind(name).is_name())?;
    let is_type = |at: usize| kern_type(site.word(at)).is_some() || matches!(site.word(at), "void" | "auto" | "var");
    let has_type = (start..name).any(|at| site.kind(at).is_name());
    let is_sure = (start..name).any(is_type) || (name == start + 1 && site.kind(end) == Assign);
    (has_type && is_sure && (start..=end).contains(&site.at)).then_some(start..name)
}

/// Kern's name for the C type in these tokens, without its qualifiers and stars.
fn element_type(site: &Site, ty: Range<usize>) -> Option<String> {
    let words = ty.filter(|&at| site.kind(at).is_name()).map(|at| site.word(at));
    let qualifiers = ["static", "constexpr", "extern", "volatile", "__shared__", "__restrict__"];
    kern_type(&words.filter(|word| !qualifiers.contains(word)).collect::<Vec<_>>().join(" ")).map(Into::into)
}

/// `float x = 0;`, `__shared__ float tile[32];` and `__global__ void f(..) { .. }`
fn c_declaration(site: &Site) -> Option<Repair> {
    let ty = c_declarator(site, 0)?;
    let (name, next, end) = (ty.end, site.kind(ty.end + 1), site.statement_end());
    let (word, span) = (site.word(name), site.span_of(0..name + 1));
    let has = |wanted: &str| ty.clone().any(|at| site.word(at) == wanted);
    let element = element_type(site, ty.clone());
    let shown = element.as_deref().unwrap_or("f32");
    if next == OpenParen {
        let error = match has("__global__") {
            true => SyntaxError::foreign(span, "a kernel is declared with `kernel`")
                .help(format!("write `kernel {word}(x: mut f32[n]) threads(n) {{ .. }}`")),
            false => SyntaxError::foreign(span, "a function is declared with `fn`")
                .help(format!("write `fn {word}(x: f32) -> {shown} {{ .. }}`")),
        };
        return Some(site.keep_item(end, Some(name), error));
    }
    let keyword = if has("__shared__") {
        "shared"
    } else if site.is_file {
        "const"
    } else {
        "let"
    };
    let error =
        SyntaxError::foreign(span, format!("a declaration starts with `{keyword}`, and its type follows the name"));
    let mutable = if has("const") || site.is_file { "" } else { " mut" };
    let declared = site.forward(name, |at| site.kind(at) == Comma || at >= end) >= end;
    if next == Assign && declared && !has("*") {
        let annotation = element.map(|element| format!(": {element}")).unwrap_or_default();
        let error = error.rewrite(span, format!("{keyword}{mutable} {word}{annotation}"));
        let mut repair = site.replace(ty, if site.is_file { &[Const] } else { &[Let, Mut] }, error);
        repair.tokens.push(site.tokens[name]);
        repair.tokens.extend(site.made(name + 1..name + 1, &[Colon, Hole]));
        return Some(Repair { range: 0..name + 1, ..repair });
    }
    let error = error.help(match next {
        _ if has("__shared__") => format!("write `shared {word}: {shown}[N];`"),
        OpenBracket => format!("write `{keyword}{mutable} {word}: [{shown}; N] = [0; N];`"),
        _ if has("*") => format!("Kern has no pointers; take a view, as in `let {word} = x[start..];`"),
        _ => format!("write `{keyword}{mutable} {word}: {shown} = 0;`, one for each name"),
    });
    let mut names = vec![name];
    while let Some(next) = names.last().map(|&last| site.forward(last, |at| site.kind(at) == Comma || at >= end) + 1)
        && next < end
        && site.kind(next).is_name()
    {
        names.push(next);
    }
    Some(if site.is_file {
        site.keep_item(end, Some(name), error)
    } else {
        site.keep_variables(end, names.into_iter(), error)
    })
}

/// `float x` and `float* x` as a parameter or a field
fn c_member(site: &Site) -> Option<Repair> {
    let start = site.backward(site.at, |at| matches!(site.kind(at), Comma | Semicolon));
    let ty = c_declarator(site, start).filter(|_| site.expects(":") && (start > 0 || site.goal == ForFields))?;
    let name = ty.end;
    let ends_field = site.goal == ForFields && site.kind(name + 1) == Semicolon;
    let (span, comma) = (site.span_of(start..name + 1 + usize::from(ends_field)), if ends_field { "," } else { "" });
    let is_pointer = ty.clone().any(|at| site.kind(at) == Star);
    let error = SyntaxError::foreign(span, "a type follows the name that it is for");
    let error = match (element_type(site, ty), site.word(name)) {
        (Some(element), word) if !is_pointer => error.rewrite(span, format!("{word}: {element}{comma}")),
        (element, word) => {
            let element = element.as_deref().unwrap_or("f32");
            error.help(format!("an array is `{word}: {element}[n]`, or `{word}: mut {element}[n]` if it is written"))
        }
    };
    let mut tokens = vec![site.tokens[name]];
    tokens.extend(site.made(name + 1..name + 1, &[Colon, Mut, Hole]));
    tokens.retain(|token| token.kind != Mut || is_pointer && site.goal != ForFields);
    tokens.extend(ends_field.then(|| Token::made(Comma, site.span(name + 1))));
    Some(Repair { range: start..name + 1 + usize::from(ends_field), tokens, error: Some(error) })
}

/// `[f32]`, `f32*` and `*f32` as a parameter's type
fn unsized_array(site: &Site) -> Option<Repair> {
    let at = site.at;
    let (written, element) = match (site.behind(2), site.behind(1), site.kind(at), site.kind(at + 1)) {
        (OpenBracket, Name, CloseBracket, _) => (at - 2..at + 1, at - 1),
        (_, Name, Star, Comma | CloseParen) => (at - 1..at + 1, at - 1),
        (_, _, Star, Name) => (at..at + 2, at + 1),
        _ => return None,
    };
    let is_signature = matches!(site.begins(usize::from(site.kind(0) == Pub)), Begins::Function | Begins::Prefix);
    (is_signature && matches!(site.kind(written.start.checked_sub(1)?), Colon | Mut | Out)).then(|| {
        let (span, element) = (site.span_of(written.clone()), site.word(element));
        let error = SyntaxError::foreign(span, "an array's type gives its dimensions")
            .help("a new name such as `n` stands for the argument's length, and `_` for any length")
            .rewrite(span, format!("{}[n]", kern_type(element).unwrap_or(element)));
        site.replace(written, &[Hole], error)
    })
}

/// `mut x: f32[n]` and `out y: f32[n]` as a parameter
fn mut_before_name(site: &Site) -> Option<Repair> {
    let at = if site.behind(1) == Out { site.at - 1 } else { site.at };
    let is_mode = matches!(site.kind(at), Mut | Out) && matches!(site.kind(at.wrapping_sub(1)), OpenParen | Comma);
    (is_mode && site.kind(at + 1).is_name() && site.kind(at + 2) == Colon).then(|| {
        let (mode, name) = (site.word(at), site.word(at + 1));
        let error = SyntaxError::foreign(site.span(at), format!("a parameter's `{mode}` goes before its type"));
        let error = error.rewrite(site.span_of(at..at + 3), format!("{name}: {mode}"));
        let tokens =
            vec![site.tokens[at + 1], site.tokens[at + 2], Token::made(site.kind(at), site.span(at + 2).after())];
        Repair { range: at..at + 3, tokens, error: Some(error) }
    })
}
