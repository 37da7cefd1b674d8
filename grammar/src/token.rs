//! The kinds of token.

use logos::Logos;

use crate::Span;
use crate::lexer::{block_comment, number, string};

pub const KEYWORDS: &[&str] = &[
    "as", "break", "const", "continue", "else", "false", "fn", "for", "host", "if", "in", "kernel", "let", "loop",
    "mut", "pub", "return", "shared", "struct", "true", "type", "use", "while",
];

/// Words that are kept for later versions of the language.
pub const RESERVED_WORDS: &[&str] = &["enum", "impl", "match", "test", "trait", "unsafe"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Token {
    pub kind: Kind,
    pub span: Span,
    /// Whether it is the first token on its line.
    pub starts_line: bool,
    /// The width of the white space that starts its line.
    pub indent: u16,
    /// Whether an error was reported for it, which would explain a failure to parse its statement.
    pub(crate) suspect: bool,
    /// For `Braces`, the number of the group that holds its tokens.
    pub(crate) group: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Logos)]
#[logos(skip r"[ \t\r\n\x0c]+")]
pub enum Kind {
    #[regex("[A-Za-z_][A-Za-z0-9_]*", priority = 1)]
    Name,
    #[regex("[0-9]", number)]
    Number,
    #[token("\"", string)]
    Str,
    #[token("//", |lexer| lexer.bump(crate::lexer::rest_of_line(lexer.remainder()).len()))]
    #[token("/*", block_comment)]
    Comment,

    #[token("as")]
    As,
    #[token("break")]
    Break,
    #[token("const")]
    Const,
    #[token("continue")]
    Continue,
    #[token("else")]
    Else,
    #[token("false")]
    False,
    #[token("fn")]
    Fn,
    #[token("for")]
    For,
    #[token("host")]
    Host,
    #[token("if")]
    If,
    #[token("in")]
    In,
    #[token("kernel")]
    Kernel,
    #[token("let")]
    Let,
    #[token("loop")]
    Loop,
    #[token("mut")]
    Mut,
    #[token("pub")]
    Pub,
    #[token("return")]
    Return,
    #[token("shared")]
    Shared,
    #[token("struct")]
    Struct,
    #[token("true")]
    True,
    #[token("type")]
    Type,
    #[token("use")]
    Use,
    #[token("while")]
    While,

    // These are special in one position each, and names elsewhere.
    #[token("out")]
    Out,
    #[token("step")]
    Step,
    #[token("threads")]
    Threads,
    #[token("grid")]
    Grid,
    #[token("block")]
    Block,
    #[token("requires")]
    Requires,

    #[token("(")]
    OpenParen,
    #[token(")")]
    CloseParen,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[token(",")]
    Comma,
    #[token(";")]
    Semicolon,
    #[token(":")]
    Colon,
    #[token("::")]
    PathSep,
    #[token(".")]
    Dot,
    #[token("..")]
    DotDot,
    #[token("..=")]
    DotDotEq,
    #[token("->")]
    Arrow,
    #[token("#")]
    Hash,
    #[token("?")]
    Question,
    #[token("_")]
    Underscore,
    #[token("=")]
    Assign,
    #[token("+")]
    Plus,
    #[token("-")]
    Minus,
    #[token("*")]
    Star,
    #[token("/")]
    Slash,
    #[token("%")]
    Percent,
    #[token("@")]
    At,
    #[token("&")]
    Amp,
    #[token("|")]
    Pipe,
    #[token("^")]
    Caret,
    #[token("!")]
    Bang,
    #[token("<<")]
    Shl,
    #[token("&&")]
    AmpAmp,
    #[token("||")]
    PipePipe,
    #[token("==")]
    Eq,
    #[token("!=")]
    Ne,
    #[token("<")]
    Lt,
    #[token("<=")]
    Le,
    #[token(">")]
    Gt,
    #[token("+=")]
    PlusAssign,
    #[token("-=")]
    MinusAssign,
    #[token("*=")]
    StarAssign,
    #[token("/=")]
    SlashAssign,
    #[token("%=")]
    PercentAssign,
    #[token("@=")]
    AtAssign,
    #[token("&=")]
    AmpAssign,
    #[token("|=")]
    PipeAssign,
    #[token("^=")]
    CaretAssign,
    #[token("<<=")]
    ShlAssign,

    // A `>` is always a token by itself, so that it can close generics. Its kind tells which operator it may begin.
    BeginsShr,
    BeginsGe,
    BeginsShrAssign,
    /// A character that Kern has no use for.
    Unknown,

    // The lexer makes none of the rest.
    /// A pair of braces with all that they hold.
    Braces,
    /// Stands for an expression, type or launch form that did not parse.
    Hole,
    /// Stands for a statement that did not parse. If a name follows, it was the item of that name.
    Broken,
    // One of these starts the grammar's input, and says what the rest is to be.
    ForStatements,
    ForExpression,
    ForFields,
    ForInitialisers,
    ForImports,
}

impl Token {
    /// A token that the source does not hold.
    pub(crate) fn made(kind: Kind, span: Span) -> Token {
        Token { kind, span, starts_line: false, indent: 0, suspect: false, group: 0 }
    }
}

impl Kind {
    pub fn is_name(self) -> bool {
        use Kind::*;
        matches!(self, Name | Out | Step | Threads | Grid | Block | Requires)
    }

    pub fn is_keyword(self) -> bool {
        (Kind::As as u8..=Kind::While as u8).contains(&(self as u8))
    }

    /// Whether it is a `>`, whatever follows.
    pub fn closes_generics(self) -> bool {
        matches!(self, Kind::Gt | Kind::BeginsShr | Kind::BeginsGe | Kind::BeginsShrAssign)
    }

    /// Whether it is `=`, or a compound assignment that is one token.
    pub(crate) fn assigns(self) -> bool {
        self == Kind::Assign || (Kind::PlusAssign as u8..=Kind::ShlAssign as u8).contains(&(self as u8))
    }

    pub(crate) fn may_end_operand(self) -> bool {
        self.is_name() || self.closes() || self.closes_generics() || self == Kind::Number
    }

    pub fn opens(self) -> bool {
        matches!(self, Kind::OpenParen | Kind::OpenBracket | Kind::OpenBrace)
    }

    pub fn closes(self) -> bool {
        matches!(self, Kind::CloseParen | Kind::CloseBracket | Kind::CloseBrace)
    }

    /// 1 for a bracket that opens, -1 for one that closes, and else 0.
    pub(crate) fn nesting(self) -> i64 {
        i64::from(self.opens()) - i64::from(self.closes())
    }

    /// Recovery knows Kern's statements and clauses through this table, so a new one needs only its keyword here.
    pub(crate) fn begins(self) -> Begins {
        use Kind::*;
        match self {
            Hash | Pub | Host | Broken => Begins::Prefix,
            Use => Begins::Import,
            Const | Type | Struct => Begins::Definition,
            Fn | Kernel => Begins::Function,
            Let | Shared => Begins::Variable,
            If => Begins::Branch,
            For | While | Loop => Begins::Loop,
            Return | Break | Continue => Begins::Exit,
            Threads | Grid | Requires => Begins::Clause,
            _ => Begins::Nothing,
        }
    }

    pub(crate) fn begins_item(self) -> bool {
        matches!(self.begins(), Begins::Prefix | Begins::Import | Begins::Definition | Begins::Function)
    }

    /// Whether, first on a line, it most likely begins a statement.
    pub(crate) fn begins_statement(self) -> bool {
        !matches!(self.begins(), Begins::Clause | Begins::Nothing)
    }

    /// Whether it begins a branch or a loop, whose body is in braces.
    pub(crate) fn begins_control(self) -> bool {
        matches!(self.begins(), Begins::Branch | Begins::Loop)
    }
}

/// The shape of what a token begins.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Begins {
    /// What stands before an item's keyword.
    Prefix,
    /// An item that declares the last of its names.
    Import,
    /// An item whose name comes next.
    Definition,
    /// The same, with parameters and a body.
    Function,
    /// A statement whose pattern comes next.
    Variable,
    Branch,
    Loop,
    Exit,
    /// A part of a signature, after the parameters.
    Clause,
    Nothing,
}
