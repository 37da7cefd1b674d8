//! Runs the grammar over a file, one pair of braces at a time.

use std::cell::Cell;
use std::collections::HashSet;
use std::sync::Arc;

use lalrpop_util::ParseError;

use crate::ast::*;
use crate::brackets::{self, Group, WHOLE};
use crate::grammar::GoalParser;
use crate::lexer::lex_from;
use crate::{ErrorKind, FileId, Kind, Span, SyntaxError, Token};

/// After this many errors in a file, the rest are not sought.
pub(crate) const MAX_ERRORS: usize = 100;

#[derive(Debug)]
pub struct Parsed<T> {
    pub tree: T,
    /// In the order of the text.
    pub errors: Vec<SyntaxError>,
}

pub fn parse_module(file: FileId, text: &str) -> Parsed<Module> {
    parse(file, text, Parser::module)
}

/// Parses a file that is known to be correct, and leaves each function's [`Body`] for its first use.
pub fn parse_library(file: FileId, text: &'static str) -> Module {
    Parser { library: Some(text), ..Parser::new(file, text, 0, false) }.module()
}

pub(crate) fn parse_block(text: &str, span: Span) -> Block {
    let mut parser = Parser::new(span.file, &text[..span.end as usize], span.start as usize, false);
    parser.block(parser.groups[WHOLE as usize].tokens[0])
}

pub fn parse_expression(file: FileId, text: &str) -> Parsed<Expr> {
    parse(file, text, |parser| match parser.read(Kind::ForExpression, WHOLE) {
        Some(Tree::Expression(expr)) => expr,
        _ => Expr { kind: ExprKind::Error, span: parser.span(0, 0) },
    })
}

fn parse<'text, T>(file: FileId, text: &'text str, read: fn(&mut Parser<'text>) -> T) -> Parsed<T> {
    // Recovery reads every statement twice, so it is only turned on once a first attempt has failed.
    let mut parser = Parser::new(file, text, 0, false);
    let mut tree = read(&mut parser);
    if parser.failed {
        parser = Parser::new(file, text, 0, true);
        tree = read(&mut parser);
    }
    let mut errors = parser.errors;
    errors.sort_by_key(|error| error.span.start);
    errors.dedup_by_key(|error| error.span.start);
    if let Some(next) = errors.get_mut(MAX_ERRORS - 1) {
        let message = format!("this file has {MAX_ERRORS} syntax errors or more; the rest are not shown");
        *next = SyntaxError::new(ErrorKind::Limit, next.span, message);
        errors.truncate(MAX_ERRORS);
    }
    Parsed { tree, errors }
}

/// What the grammar makes of a group.
pub enum Tree {
    /// A lone `;` is `None`.
    Statements(Vec<Option<Stmt>>),
    Expression(Expr),
    Fields(Vec<Field>),
    Initialisers((Vec<(Name, Expr)>, Option<Expr>)),
    Imports(Vec<Import>),
}

pub struct StatementEnded;

/// Where the grammar stopped.
pub struct Failure {
    /// The index of the token that it could not take, which is the number of tokens if it wanted more.
    pub at: usize,
    /// The terminals that it could have taken, each in double quotes.
    pub expected: Vec<String>,
}

pub struct Parser<'text> {
    pub file: FileId,
    pub text: &'text str,
    pub comments: Vec<Span>,
    pub groups: Vec<Group>,
    pub errors: Vec<SyntaxError>,
    /// Whether recovery is trying tokens out. The actions then report nothing, and do not look into braces.
    pub probing: bool,
    /// The start and the height of each finished node that has no parent yet.
    pub heights: Vec<(u32, u32)>,
    /// The keywords that were reported as names.
    pub misused_keywords: HashSet<&'text str>,
    /// The text whose tree is only a guess. Later stages report nothing there.
    pub doubtful: Vec<Span>,
    /// The text again, if bodies are left for later.
    library: Option<&'static str>,
    recovering: bool,
    failed: bool,
}

impl<'text> Parser<'text> {
    fn new(file: FileId, text: &'text str, start: usize, recovering: bool) -> Parser<'text> {
        let mut lexed = lex_from(file, text, start);
        let groups = brackets::group(&lexed.tokens, Span { file, start: 0, end: 0 }, &mut lexed.errors);
        let has_errors = !lexed.errors.is_empty();
        Parser {
            file,
            text,
            groups,
            comments: lexed.comments,
            errors: lexed.errors,
            probing: false,
            heights: Vec::new(),
            misused_keywords: HashSet::new(),
            doubtful: Vec::new(),
            library: None,
            recovering,
            failed: !recovering && has_errors,
        }
    }

    pub fn span(&self, start: u32, end: u32) -> Span {
        Span { file: self.file, start, end: end.max(start) }
    }

    pub fn source(&self, span: Span) -> &'text str {
        self.text.get(span.range()).unwrap_or_default()
    }

    pub fn report(&mut self, error: SyntaxError) {
        if !self.probing {
            self.errors.push(error);
        }
    }

    /// Parses a group as what `goal` says. An error has been reported if that gives nothing.
    pub fn read(&mut self, goal: Kind, group: u32) -> Option<Tree> {
        if self.probing || self.failed {
            return None;
        }
        let Group { tokens, end } = &mut self.groups[group as usize];
        let (mut tokens, end) = (std::mem::take(tokens), *end);
        if self.recovering {
            tokens = self.recover(goal, Group { tokens, end }, group == WHOLE)?;
        }
        let tree = self.run(goal, &mut tokens.iter().copied()).1.ok();
        self.failed |= tree.is_none();
        debug_assert!(tree.is_some() || !self.recovering, "repaired tokens parse");
        tree
    }

    /// The grammar's result, and the index of the last token that it asked for.
    fn run(
        &mut self,
        goal: Kind,
        tokens: &mut dyn Iterator<Item = Token>,
    ) -> (usize, Result<Tree, ParseError<u32, Token, StatementEnded>>) {
        let asked = Cell::new(0usize);
        let counted = std::iter::from_fn(|| {
            asked.set(asked.get() + 1);
            tokens.next()
        });
        let input = [Token::made(goal, self.span(0, 0))].into_iter().chain(counted);
        let result = GoalParser::new().parse(self, input.map(|token| (token.span.start, token, token.span.end)));
        (asked.get().saturating_sub(1), result)
    }

    /// Tries tokens out, and says how many of them make the first statement, or the whole of another goal.
    pub fn probe(&mut self, goal: Kind, tokens: &mut dyn Iterator<Item = Token>) -> Result<usize, Failure> {
        let heights = std::mem::take(&mut self.heights);
        self.probing = true;
        let (at, result) = self.run(goal, tokens);
        (self.probing, self.heights) = (false, heights);
        match result {
            Ok(_) | Err(ParseError::User { .. }) => Ok(at),
            Err(ParseError::UnrecognizedToken { expected, .. } | ParseError::UnrecognizedEof { expected, .. }) => {
                Err(Failure { at, expected })
            }
            Err(_) => Err(Failure { at, expected: Vec::new() }),
        }
    }

    fn statements(&mut self, group: u32) -> Vec<Stmt> {
        let Some(Tree::Statements(all)) = self.read(Kind::ForStatements, group) else { return Vec::new() };
        let mut stmts: Vec<Stmt> = Vec::with_capacity(all.len());
        for stmt in all {
            match (stmt, stmts.last_mut()) {
                (Some(stmt), _) => stmts.push(stmt),
                (None, Some(Stmt { kind: StmtKind::Expr { semicolon, .. }, .. })) => *semicolon = true,
                (None, _) => {}
            }
        }
        stmts
    }

    pub fn block(&mut self, braces: Token) -> Block {
        let mut stmts = self.statements(braces.group);
        let tail = match stmts.pop_if(|last| matches!(last.kind, StmtKind::Expr { semicolon: false, .. })) {
            Some(Stmt { kind: StmtKind::Expr { expr, .. }, .. }) => Some(Box::new(expr)),
            // Whatever did not parse at the end may have been the block's value.
            _ if braces.suspect || stmts.last().is_some_and(|last| self.is_garbled(last)) => {
                Some(Box::new(Expr { kind: ExprKind::Error, span: braces.span.after() }))
            }
            _ => None,
        };
        Block { stmts, tail, span: braces.span }
    }

    pub fn body(&mut self, braces: Token) -> Body {
        match self.library {
            Some(text) => Body::deferred(text, braces.span),
            None => Body::parsed(self.block(braces)),
        }
    }

    fn is_garbled(&self, stmt: &Stmt) -> bool {
        matches!(stmt.kind, StmtKind::Error) || self.doubtful.iter().any(|span| span.contains(stmt.span.before()))
    }

    fn module(&mut self) -> Module {
        let (mut items, mut after_statement) = (Vec::new(), false);
        for stmt in self.statements(WHOLE) {
            let is_statement = !matches!(stmt.kind, StmtKind::Item(_));
            items.extend(self.top_level(stmt, after_statement));
            after_statement = is_statement;
        }
        Module { items, doubtful: std::mem::take(&mut self.doubtful) }
    }

    fn top_level(&mut self, Stmt { kind, span }: Stmt, after_statement: bool) -> Option<Arc<Item>> {
        let (what, help, name) = match kind {
            StmtKind::Item(item) => return Some(item),
            StmtKind::Error => return None,
            StmtKind::Let { pattern: Pattern::Name { name, .. }, .. } => {
                ("`let`", "for a value that the whole file can use, write `const`", Some(name))
            }
            StmtKind::Shared { name, .. } => ("`shared`", "declare it in the kernel that uses it", Some(name)),
            _ => ("a statement", "a file holds items: `use`, `const`, `type`, `struct`, `fn` and `kernel`", None),
        };
        // Several statements in a row have one cause.
        let follows = self.errors.last().is_some_and(|last| last.kind == ErrorKind::Misplaced);
        if !(follows && after_statement) {
            let message = format!("{what} cannot stand outside a function or kernel");
            self.report(SyntaxError::new(ErrorKind::Misplaced, span, message).help(help));
        }
        let kind = ItemKind::Error(name);
        Some(Arc::new(Item { doc: String::new(), attributes: Vec::new(), public: true, kind, span }))
    }
}
