//! Text to tokens. The lexer never fails: it reports what it cannot read, and goes on.

use std::collections::HashSet;

use logos::{Lexer, Logos};

use crate::{ErrorKind, FileId, Kind, MAX_FILE_BYTES, RESERVED_WORDS, Span, SyntaxError, Token};

pub(crate) const UNCLOSED_COMMENT: &str = "this comment is never closed";

#[derive(Debug, Default)]
pub struct Lexed {
    /// Without the comments.
    pub tokens: Vec<Token>,
    pub comments: Vec<Span>,
    pub errors: Vec<SyntaxError>,
}

pub fn lex(file: FileId, text: &str) -> Lexed {
    lex_from(file, text, 0)
}

/// The tokens from the byte `start` on.
pub(crate) fn lex_from(file: FileId, text: &str, start: usize) -> Lexed {
    if text.len() > MAX_FILE_BYTES {
        let message = format!("this file is larger than {} MiB", MAX_FILE_BYTES >> 20);
        let error = SyntaxError::new(ErrorKind::Limit, Span { file, start: 0, end: 0 }, message);
        return Lexed { errors: vec![error.help("pass large data to a kernel as an array")], ..Lexed::default() };
    }
    let mut scanner = Scanner { file, lexer: Kind::lexer(text), lexed: Lexed::default(), bad_names: HashSet::new() };
    scanner.lexer.bump(start);
    if text[start..].starts_with('\u{feff}') {
        scanner.lexer.bump('\u{feff}'.len_utf8());
    }
    scanner.run(start);
    scanner.lexed
}

/// A piece of source as a message quotes it: on one line, without comments, and with single spaces.
pub fn one_line(text: &str) -> String {
    let (mut line, mut last) = (String::new(), None::<Token>);
    for token in lex(FileId::default(), text).tokens {
        if let Some(last) = last.filter(|last| last.span.end < token.span.start) {
            match (last.kind, token.kind) {
                (Kind::Comma, Kind::CloseParen | Kind::CloseBracket) => _ = line.pop(),
                (Kind::OpenParen | Kind::OpenBracket, _) | (_, Kind::CloseParen | Kind::CloseBracket | Kind::Comma) => {
                }
                _ => line.push(' '),
            }
        }
        line += &text[token.span.start as usize..token.span.end as usize];
        last = Some(token);
    }
    line
}

struct Scanner<'text> {
    file: FileId,
    lexer: Lexer<'text, Kind>,
    lexed: Lexed,
    /// A bad name is reported once, however often it is used.
    bad_names: HashSet<&'text str>,
}

impl Scanner<'_> {
    fn run(&mut self, start: usize) {
        let text = self.lexer.source();
        let (mut previous_end, mut starts_line, mut indent) = (start, true, 0);
        while let Some(kind) = self.lexer.next() {
            let gap = &text[previous_end..self.lexer.span().start];
            if let Some(newline) = gap.rfind('\n') {
                (starts_line, indent) = (true, u16::try_from(gap.len() - newline - 1).unwrap_or(u16::MAX));
            }
            let errors = self.lexed.errors.len();
            let kind = self.refine(kind.unwrap_or(Kind::Unknown), starts_line);
            let span = self.span();
            previous_end = span.end as usize;
            if kind == Kind::Comment {
                self.lexed.comments.push(span);
                continue;
            }
            let suspect = self.lexed.errors.len() > errors;
            self.lexed.tokens.push(Token { starts_line, indent, suspect, ..Token::made(kind, span) });
            starts_line = false;
        }
    }

    fn span(&self) -> Span {
        let range = self.lexer.span();
        Span { file: self.file, start: range.start as u32, end: range.end as u32 }
    }

    fn report(&mut self, error: SyntaxError) {
        self.lexed.errors.push(error);
    }

    /// Settles the kinds that depend on what follows, and reports the tokens that are not Kern.
    fn refine(&mut self, kind: Kind, starts_line: bool) -> Kind {
        let (slice, rest) = (self.lexer.slice(), self.lexer.remainder());
        match kind {
            Kind::Gt if rest.starts_with(">=") && !rest.starts_with(">==") => return Kind::BeginsShrAssign,
            Kind::Gt if rest.starts_with('>') => return Kind::BeginsShr,
            Kind::Gt if rest.starts_with('=') && !rest.starts_with("==") => return Kind::BeginsGe,
            Kind::Name if rest.starts_with(char::is_alphanumeric) => return self.non_ascii_name(),
            Kind::Name if slice == "test" && self.is_in_attribute() => {}
            Kind::Name if RESERVED_WORDS.contains(&slice) && self.bad_names.insert(slice) => {
                let message = format!("`{slice}` is reserved for a later version of Kern");
                self.report(SyntaxError::syntax(self.span(), message).help(reserved_word_help(slice)));
            }
            Kind::Hash if !rest.trim_start_matches([' ', '\t']).starts_with('[') => return self.foreign_line(),
            // After an operand it is a product that goes on in a new line.
            Kind::At
                if starts_line
                    && self.lexed.tokens.last().is_none_or(|last| {
                        !last.kind.may_end_operand() || word_length(rest) > 0 && last.kind == Kind::CloseBrace
                    }) =>
            {
                return self.foreign_line();
            }
            Kind::Comment if slice.starts_with("/*") && comment_length(&slice[2..]).is_none() => {
                let opening = Span { end: self.span().start + 2, ..self.span() };
                let error = SyntaxError::syntax(opening, UNCLOSED_COMMENT);
                self.report(error.help("end it with `*/`; comments nest, so each `/*` needs its own"));
            }
            Kind::Str if closing_quote(&slice[1..]).is_none() => {
                let error = SyntaxError::new(ErrorKind::Literal, self.span(), "this string is never closed");
                self.report(error.help("end it with `\"`"));
                return Kind::Hole;
            }
            Kind::Unknown => return self.unknown(),
            _ => {}
        }
        kind
    }

    fn is_in_attribute(&self) -> bool {
        matches!(self.lexed.tokens[..], [.., Token { kind: Kind::Hash, .. }, Token { kind: Kind::OpenBracket, .. }])
    }

    fn non_ascii_name(&mut self) -> Kind {
        let rest = self.lexer.remainder();
        self.lexer.bump(rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len()));
        let name = self.lexer.slice();
        if self.bad_names.insert(name) {
            let error = SyntaxError::syntax(self.span(), format!("the name `{name}` is not ASCII"));
            self.report(error.help("a name is made of `A` to `Z`, `a` to `z`, digits and `_`"));
        }
        Kind::Name
    }

    fn unknown(&mut self) -> Kind {
        let character = self.lexer.slice().chars().next().unwrap_or_default();
        match character {
            // Recovery knows this one as C's `!`.
            '~' => return Kind::Unknown,
            '\'' if let Some(length) = self.label_length() => return self.label(length),
            '\'' if let Some(end) = self.lexer.remainder().find(['\'', '\n'])
                && let Some(content) = self.lexer.remainder()[..=end].strip_suffix('\'') =>
            {
                self.lexer.bump(end + 1);
                let error = SyntaxError::foreign(self.span(), "a string goes in double quotes");
                self.report(error.rewrite(self.span(), format!("\"{}\"", content.replace('"', "\\\""))));
                return Kind::Hole;
            }
            _ if character.is_alphanumeric() => return self.non_ascii_name(),
            _ => {}
        }
        let span = self.span();
        let shown = match character.is_ascii_graphic() {
            true => format!("`{character}`"),
            false => format!("`{}` (U+{:04X})", character.escape_debug(), character as u32),
        };
        // A run of them is one mistake.
        if self.lexed.tokens.last().is_none_or(|last| last.kind != Kind::Unknown || last.span.end != span.start) {
            self.report(SyntaxError::syntax(span, format!("unexpected character {shown}")));
        }
        Kind::Unknown
    }

    /// After a `'`, the length of the rest of Rust's `'outer:` before a loop, or of its `'outer` after an exit.
    fn label_length(&self) -> Option<usize> {
        let rest = self.lexer.remainder();
        let (name, after) = rest.split_at(word_length(rest));
        let follows_exit =
            self.lexed.tokens.last().is_some_and(|last| matches!(last.kind, Kind::Break | Kind::Continue));
        let starts_loop = |text: &str| matches!(&text[..word_length(text)], "for" | "while" | "loop");
        match after.strip_prefix(':') {
            _ if name.is_empty() => None,
            Some(after) if starts_loop(after.trim_start()) => Some(name.len() + 1),
            _ => (follows_exit && !after.starts_with('\'')).then_some(name.len()),
        }
    }

    /// Reports a label, and passes over it as a comment.
    fn label(&mut self, length: usize) -> Kind {
        self.lexer.bump(length);
        let help = "to leave several loops, put them in a function and `return`, or set a flag";
        self.report(SyntaxError::foreign(self.span(), "Kern has no loop labels").help(help));
        Kind::Comment
    }

    /// Reports a line of C's preprocessor, or a Python comment or decorator, and passes over it as a comment.
    fn foreign_line(&mut self) -> Kind {
        let (sign, line) = (self.span(), rest_of_line(self.lexer.remainder()));
        let is_decorator = self.lexer.slice() == "@";
        self.lexer.bump(line.len());
        let span = self.span();
        let preprocessor = SyntaxError::foreign(span, "Kern has no preprocessor");
        let error = match line.split_whitespace().collect::<Vec<_>>()[..] {
            _ if is_decorator => SyntaxError::foreign(span, "Kern has no decorators")
                .help("declare a kernel with `kernel`, and a function with `fn`"),
            ["pragma", "unroll"] => preprocessor.rewrite(span, "#[unroll]"),
            ["pragma", "unroll", count] => preprocessor.rewrite(span, format!("#[unroll({count})]")),
            ["define", name, ref value @ ..] if word_length(name) > 0 => {
                let start = sign.end + (name.as_ptr().addr() - line.as_ptr().addr()) as u32;
                let declared = Span { start, end: start + word_length(name) as u32, ..span };
                let item = [(Kind::Broken, sign), (Kind::Name, declared), (Kind::Semicolon, span.after())];
                self.lexed.tokens.extend(item.map(|(kind, span)| Token::made(kind, span)));
                match word_length(name) == name.len() && !value.is_empty() && !line.contains("//") {
                    true => preprocessor.rewrite(span, format!("const {name} = {};", value.join(" "))),
                    false => preprocessor.help("write a `const` or a `fn`"),
                }
            }
            _ if line.starts_with("include") => preprocessor.help("import a module with `use name;`"),
            _ if line.starts_with(char::is_alphabetic) => {
                preprocessor.help("a comment starts with `//`, and an attribute is written `#[name]`")
            }
            _ => SyntaxError::foreign(sign, "`#` does not start a comment").rewrite(sign, "//"),
        };
        self.report(error);
        Kind::Comment
    }
}

fn reserved_word_help(word: &str) -> String {
    match word {
        "match" => "to choose among values, use `if` and `else if`; as a name, write `match_`".into(),
        "enum" => "to name a set of values, use `const` items; as a name, write `enum_`".into(),
        "impl" => "`a.f(b)` calls any function `f(a, b)`, so a method needs no `impl`".into(),
        _ => format!("choose another name, such as `{word}_`"),
    }
}

/// Up to the line's end, which is LF or CRLF.
pub(crate) fn rest_of_line(text: &str) -> &str {
    text.split('\n').next().unwrap_or_default().trim_end_matches('\r')
}

fn word_length(text: &str) -> usize {
    text.bytes().take_while(|&byte| byte.is_ascii_alphanumeric() || byte == b'_').count()
}

/// Takes all that could belong to a number; `literal` judges it.
pub(crate) fn number(lexer: &mut Lexer<Kind>) {
    let before = &lexer.source()[..lexer.span().start];
    lexer.bump(word_length(lexer.remainder()));
    let is_tuple_index = before.ends_with('.') && !before.ends_with("..");
    if is_tuple_index || lexer.slice().starts_with("0x") {
        return;
    }
    if lexer.slice().bytes().all(|byte| byte.is_ascii_digit() || byte == b'_')
        && let Some(fraction) = lexer.remainder().strip_prefix('.')
    {
        let (word, rest) = fraction.split_at(word_length(fraction));
        let is_c_float = word == "f" && !rest.starts_with('(');
        if is_c_float || word.starts_with(|c: char| c.is_ascii_digit()) || (word.is_empty() && !rest.starts_with('.')) {
            lexer.bump(1 + word.len());
        }
    }
    if lexer.slice().ends_with(['e', 'E'])
        && let Some(exponent) = lexer.remainder().strip_prefix(['+', '-'])
        && exponent.starts_with(|c: char| c.is_ascii_digit())
    {
        lexer.bump(1 + word_length(exponent));
    }
}

pub(crate) fn string(lexer: &mut Lexer<Kind>) {
    let rest = lexer.remainder();
    // A quote on a later line may as well open the next string. What follows it tells which.
    let closes = |&end: &usize| {
        let next = rest[end + 1..].trim_start().chars().next();
        !rest[..end].contains('\n') || next.is_none_or(|next| ",)];}+=".contains(next))
    };
    match closing_quote(rest).filter(closes) {
        Some(end) => lexer.bump(end + 1),
        // The brackets at the line's end are left, since they most likely close the call around it.
        None => lexer.bump(rest_of_line(rest).trim_end_matches([')', ']', ';', ',', ' ']).len()),
    }
}

fn closing_quote(text: &str) -> Option<usize> {
    let mut escaped = false;
    text.bytes().position(|byte| {
        let closes = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        closes
    })
}

pub(crate) fn block_comment(lexer: &mut Lexer<Kind>) {
    let rest = lexer.remainder();
    lexer.bump(comment_length(rest).unwrap_or(rest.len()));
}

/// The length of a comment after its `/*`, if it ends.
fn comment_length(text: &str) -> Option<usize> {
    let (mut depth, mut at) = (1, 0);
    while depth > 0 {
        match text.as_bytes().get(at..at + 2)? {
            b"/*" => (depth, at) = (depth + 1, at + 2),
            b"*/" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    Some(at)
}
