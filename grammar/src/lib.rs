//! Kern's tokens, parser and syntax tree.
//!
//! Text becomes tokens (`lexer`), their brackets are matched (`brackets`), and the grammar (`grammar.lalrpop`) reads
//! one pair of braces at a time (`parser`). The grammar knows only correct programs: where it fails, `recovery` edits
//! the tokens until they parse, and reports what it changed.

pub mod ast;
mod body;
mod brackets;
mod error;
mod lexer;
mod literal;
mod nodes;
mod parser;
mod recovery;
mod span;
mod token;
pub mod visit;

lalrpop_util::lalrpop_mod!(
    #[allow(clippy::all, unused)]
    grammar
);

pub use error::{ErrorKind, Suggestion, SyntaxError};
pub use lexer::{Lexed, lex, one_line};
pub use parser::{Parsed, parse_expression, parse_library, parse_module};
pub use span::{FileId, Span};
pub use token::{KEYWORDS, Kind, RESERVED_WORDS, Token};

/// The most bytes in one file.
pub const MAX_FILE_BYTES: usize = 16 << 20;

/// The most brackets that may be open at once.
pub const MAX_NESTING: usize = 128;

/// The most expressions and types on one path down the tree. Later stages recurse, and rely on it.
pub const MAX_DEPTH: u32 = 512;
