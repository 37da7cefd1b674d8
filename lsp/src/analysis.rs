//! A checked program, seen from its root file. Offsets and token indices here are those of that file.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use kern_frontend::Modules;
use kern_grammar::visit::Node;
use kern_grammar::{FileId, Kind, Lexed, Span, Token, ast, lex};
use kern_program::Program;
use kern_typeck::index::NameUse;
use lsp_types::Range;

use crate::lines::{Encoding, Lines};

pub struct Analysis {
    pub program: Program,
    /// Every path that was read, or looked for in vain.
    pub asked: Vec<PathBuf>,
    encoding: Encoding,
    lines: Vec<OnceCell<Lines>>,
    lexed: OnceCell<Lexed>,
    names: OnceCell<Vec<NameUse>>,
}

impl Analysis {
    pub fn new(program: Program, asked: Vec<PathBuf>, encoding: Encoding) -> Analysis {
        let lines = program.sources().files().iter().map(|_| OnceCell::new()).collect();
        Analysis { program, asked, encoding, lines, lexed: OnceCell::new(), names: OnceCell::new() }
    }

    pub fn path(&self, file: FileId) -> &Path {
        &self.program.sources().file(file).path
    }

    pub fn is_standard(&self, file: FileId) -> bool {
        self.program.sources().file(file).standard
    }

    pub fn text(&self) -> &str {
        &self.program.sources().file(Modules::ROOT).text
    }

    pub fn source(&self, span: Span) -> &str {
        self.program.sources().text(span)
    }

    pub fn syntax(&self, file: FileId) -> &ast::Module {
        &self.program.modules().modules[file.0 as usize].syntax
    }

    pub fn lines(&self, file: FileId) -> &Lines {
        let make = || Lines::new(self.program.sources().file(file).text.clone(), self.encoding);
        self.lines[file.0 as usize].get_or_init(make)
    }

    pub fn range(&self, span: Span) -> Range {
        self.lines(span.file).range(span.start, span.end)
    }

    pub fn lexed(&self) -> &Lexed {
        self.lexed.get_or_init(|| lex(Modules::ROOT, self.text()))
    }

    pub fn tokens(&self) -> &[Token] {
        &self.lexed().tokens
    }

    /// The index of the first token that starts at `offset` or later.
    pub fn token_from(&self, offset: u32) -> usize {
        self.tokens().partition_point(|token| token.span.start < offset)
    }

    /// Past either end, it is that of a semicolon.
    pub fn kind(&self, token: usize) -> Kind {
        self.tokens().get(token).map_or(Kind::Semicolon, |token| token.kind)
    }

    pub fn kind_before(&self, token: usize) -> Kind {
        self.kind(token.wrapping_sub(1))
    }

    pub fn word(&self, token: usize) -> &str {
        self.tokens().get(token).map_or("", |token| self.source(token.span))
    }

    /// What each name means, in the order of the text.
    pub fn names(&self) -> &[NameUse] {
        self.names.get_or_init(|| {
            let all = self.program.index().names.values();
            let mut names: Vec<_> = all.filter(|name| name.span.file == Modules::ROOT).cloned().collect();
            names.sort_by_key(NameUse::key);
            names
        })
    }

    /// The name at a cursor, which may stand just after it.
    pub fn name_at(&self, offset: u32) -> Option<&NameUse> {
        let after = self.names().partition_point(|name| name.span.start <= offset);
        self.names()[..after].last().filter(|name| offset <= name.span.end)
    }

    /// The nodes that hold an offset, outermost first.
    pub fn nodes_at(&self, offset: u32) -> Vec<Node<'_>> {
        let holds = |node: &Node| node.span().start <= offset && offset < node.span().end;
        let items = &self.syntax(Modules::ROOT).items;
        let item = items.get(items.partition_point(|item| item.span.end <= offset)).map(|item| Node::Item(item));
        std::iter::successors(item.filter(holds), |node| node.children().into_iter().find(holds)).collect()
    }
}
