//! Reading one line of the IR's text, word by word.

use std::fmt;
use std::str::FromStr;

use super::Spelt;
use crate::{Constant, Scalar};

/// Why a text is not a kernel, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ParseError {
    /// From 1.
    pub line: u32,
    /// From 1, in characters.
    pub column: u32,
    pub message: String,
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "line {}, column {}: {}", self.line, self.column, self.message)
    }
}

impl std::error::Error for ParseError {}

pub type Parsed<T> = Result<T, ParseError>;

/// A place in a line. It is never before a space or a comment.
#[derive(Clone, Copy)]
pub struct Scanner<'t> {
    pub line: u32,
    pub text: &'t str,
    unread: &'t str,
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl<'t> Scanner<'t> {
    pub fn new(line: u32, text: &'t str) -> Scanner<'t> {
        let mut scanner = Scanner { line, text, unread: text };
        scanner.advance(0);
        scanner
    }

    fn advance(&mut self, bytes: usize) -> &'t str {
        let (read, unread) = self.unread.split_at(bytes);
        let unread = unread.trim_start();
        self.unread = if unread.starts_with("//") { &unread[unread.len()..] } else { unread };
        read
    }

    fn peek(&self, belongs: impl Fn(char) -> bool) -> &'t str {
        &self.unread[..self.unread.find(|c| !belongs(c)).unwrap_or(self.unread.len())]
    }

    pub fn is_at_end(&self) -> bool {
        self.unread.is_empty()
    }

    pub fn column(&self) -> u32 {
        self.text[..self.text.len() - self.unread.len()].chars().count() as u32 + 1
    }

    pub fn error(&self, message: impl Into<String>) -> ParseError {
        ParseError { line: self.line, column: self.column(), message: message.into() }
    }

    pub fn expected(&self, what: &str) -> ParseError {
        self.error(match (self.peek(is_word), self.unread.chars().next()) {
            (_, None) => format!("expected {what}, but the line ends"),
            ("", Some(symbol)) => format!("expected {what}, but found `{symbol}`"),
            (word, _) => format!("expected {what}, but found `{word:.40}`"),
        })
    }

    pub fn end(&self) -> Parsed<()> {
        if self.is_at_end() { Ok(()) } else { Err(self.expected("the end of the line")) }
    }

    /// Whether this symbol or whole word comes next.
    pub fn sees(&self, token: &str) -> bool {
        if token.starts_with(is_word) { self.peek(is_word) == token } else { self.unread.starts_with(token) }
    }

    /// Passes a token, if it comes next.
    pub fn eat(&mut self, token: &str) -> bool {
        let is_next = self.sees(token);
        if is_next {
            self.advance(token.len());
        }
        is_next
    }

    /// Passes these tokens, which have spaces between them here.
    pub fn expect(&mut self, tokens: &str) -> Parsed<()> {
        tokens
            .split(' ')
            .try_for_each(|token| if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) })
    }

    /// What `read` gives, between the tokens `before` and `after`.
    pub fn between<T>(&mut self, before: &str, read: impl FnOnce(&mut Self) -> Parsed<T>, after: &str) -> Parsed<T> {
        self.expect(before)?;
        let inner = read(self)?;
        self.expect(after).map(|()| inner)
    }

    /// One item or more, with commas between them.
    pub fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of items, and then `close`.
    pub fn until<T>(&mut self, close: &str, item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        if self.eat(close) {
            return Ok(Vec::new());
        }
        let items = self.separated(item)?;
        self.expect(close).map(|()| items)
    }

    pub fn word(&mut self, what: &str) -> Parsed<&'t str> {
        match self.peek(is_word) {
            "" => Err(self.expected(what)),
            word => Ok(self.advance(word.len())),
        }
    }

    /// Passes the next word, if `meaning` gives it one.
    pub fn word_as<T>(&mut self, meaning: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let word = self.peek(is_word);
        meaning(word).inspect(|_| _ = self.advance(word.len()))
    }

    pub fn spelt<T: Spelt>(&mut self) -> Option<T> {
        T::ALL.iter().copied().find(|variant| self.eat(variant.spelling()))
    }

    pub fn one_of<T: Spelt>(&mut self) -> Parsed<T> {
        self.spelt().ok_or_else(|| {
            let words: Vec<_> = T::ALL.iter().map(|variant| format!("`{}`", variant.spelling())).collect();
            self.expected(&format!("one of {}", words.join(", ")))
        })
    }

    pub fn scalar(&mut self) -> Parsed<Scalar> {
        self.word_as(Scalar::from_name).ok_or_else(|| self.expected("a type such as `f32`"))
    }

    /// Passes a word such as `v12`, and gives its number.
    pub fn numbered(&mut self, prefix: &str) -> Option<u32> {
        self.word_as(|word| word.strip_prefix(prefix)?.parse().ok())
    }

    /// Passes a number, or a word such as `inf`, that `meaning` accepts.
    fn literal<T>(&mut self, what: &str, meaning: impl FnOnce(&str) -> Option<T>) -> Parsed<T> {
        let literal = self.peek(|c| is_word(c) || matches!(c, '.' | '+' | '-'));
        let value = meaning(literal).ok_or_else(|| match literal {
            "" => self.expected(what),
            _ => self.error(format!("expected {what}, but found `{literal:.40}`")),
        })?;
        self.advance(literal.len());
        Ok(value)
    }

    pub fn number<T: FromStr>(&mut self) -> Parsed<T> {
        self.literal(&format!("a number of type `{}`", std::any::type_name::<T>()), |literal| literal.parse().ok())
    }

    pub fn constant(&mut self, ty: Scalar) -> Parsed<Constant> {
        self.literal(&format!("a constant of type `{ty}`"), |literal| match ty {
            Scalar::Bool => literal.parse::<bool>().ok().map(Constant::from),
            Scalar::F64 => literal.parse::<f64>().ok().map(Constant::from),
            _ if ty.is_float() => literal.parse::<f32>().ok().map(|value| Constant::from(value).cast(ty)),
            _ => literal.parse().ok().filter(|value| ty.holds(*value)).map(|value| Constant::from_int(ty, value)),
        })
    }

    /// A constant's bits in hex, with a `prefix` and a `suffix` to them.
    pub fn bits(&mut self, ty: Scalar, prefix: &str, suffix: &str) -> Parsed<Constant> {
        self.literal(&format!("the bits of a `{ty}` in hex"), |literal| {
            let bits = u64::from_str_radix(literal.strip_prefix(prefix)?.strip_suffix(suffix)?, 16).ok()?;
            Some(Constant::from_bits(ty, bits)).filter(|constant| constant.bits == bits)
        })
    }

    /// A text in quotes, with Rust's escapes.
    pub fn quoted(&mut self) -> Parsed<String> {
        let mut chars = self.unread.strip_prefix('"').ok_or_else(|| self.expected("a text in quotes"))?.chars();
        let mut text = String::new();
        loop {
            let here = Scanner { unread: chars.as_str(), ..*self };
            text.push(match chars.next().ok_or_else(|| here.expected("`\"`"))? {
                '"' => break,
                '\\' => escaped(&mut chars).ok_or_else(|| here.error("this escape is not known"))?,
                plain => plain,
            });
        }
        self.advance(self.unread.len() - chars.as_str().len());
        Ok(text)
    }
}

/// Reads what follows a backslash.
fn escaped(chars: &mut std::str::Chars) -> Option<char> {
    match chars.next()? {
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        '0' => Some('\0'),
        itself @ ('\\' | '"' | '\'') => Some(itself),
        'u' => {
            let (digits, after) = chars.as_str().strip_prefix('{')?.split_once('}')?;
            *chars = after.chars();
            char::from_u32(u32::from_str_radix(digits, 16).ok()?)
        }
        _ => None,
    }
}
