//! Finding and parsing a root file and all that it imports.

use std::io;
use std::path::{Path, PathBuf};

use kern_grammar::{FileId, Parsed, Span, ast};

use crate::{Code, Diagnostic, File, Sources, loader};

/// The path of the file that holds a kernel expression.
const EXPRESSION: &str = "<expression>";

/// Where imported files come from: a disk, an editor's buffers, a pickle.
pub trait Files {
    /// The file's text. `NotFound` lets the search go on; any other error is reported.
    fn read(&self, path: &Path) -> io::Result<String>;
}

/// A parsed program. A module's place in `modules` is its file's id.
#[derive(Debug)]
pub struct Modules {
    pub sources: Sources,
    pub modules: Vec<Module>,
    /// Syntax errors, missing modules and import cycles.
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Debug)]
pub struct Module {
    pub syntax: ast::Module,
    /// One for each name that a top-level `use` brings in, with the name under which it does.
    pub imports: Vec<(ast::Name, Imported)>,
}

#[derive(Clone, Debug)]
pub enum Imported {
    Module(FileId),
    /// The items of this name in that module. The checker reports it if there is none, or none is `pub`.
    Item(FileId, ast::Name),
    /// The import failed, and that was reported.
    Error,
}

impl Modules {
    pub const PRELUDE: FileId = FileId(0);
    pub const ROOT: FileId = FileId(1);

    /// Loads the program whose root file at `path` holds `text`. Imports are sought beside the importing file, and
    /// then in `include`.
    pub fn load(path: &Path, text: &str, include: &[PathBuf], files: &dyn Files) -> Modules {
        loader::load(path, text, include, files)
    }

    /// The standard module of this name, if the program uses it.
    pub fn standard(&self, name: &str) -> Option<FileId> {
        let at = self.sources.files().iter().position(|file| file.standard_name() == Some(name))?;
        Some(FileId(at as u32))
    }

    /// The module with the definitions that `#[reproducible]` code calls, if the program may have any.
    pub fn reproducible(&self) -> Option<FileId> {
        self.standard(kern_stdlib::REPRODUCIBLE)
    }

    /// Whether a place is in text whose tree is only the parser's guess.
    pub fn is_doubtful(&self, span: Span) -> bool {
        self.modules[span.file.0 as usize].syntax.doubtful.iter().any(|doubtful| doubtful.contains(span.before()))
    }

    /// Whether a later stage's diagnostic may have a syntax error as its only cause.
    pub fn follows_from_syntax_error(&self, diagnostic: &Diagnostic) -> bool {
        let span = diagnostic.primary.span;
        let may_declare = |doubtful: &Span| {
            let mut words = self.sources.text(*doubtful).split(|c: char| !c.is_alphanumeric() && c != '_');
            words.any(|word| word == self.sources.text(span))
        };
        let is_about_name = matches!(diagnostic.code, Code::UnknownName | Code::Unused);
        let doubtful = &self.modules[span.file.0 as usize].syntax.doubtful;
        let places = [&diagnostic.primary].into_iter().chain(&diagnostic.labels);
        (places.map(|label| label.span).any(|span| self.is_doubtful(span))
            || (is_about_name && doubtful.iter().any(may_declare)))
            && !self.diagnostics.contains(diagnostic)
    }

    /// Parses a kernel expression from the host, as a further file with an empty module. Its errors are returned.
    pub fn parse_expression(&mut self, text: &str) -> Result<ast::Expr, Vec<Diagnostic>> {
        let file = self.sources.add_expression(File::new(EXPRESSION.into(), EXPRESSION.into(), text.into(), false));
        self.modules.push(Module { syntax: ast::Module::default(), imports: Vec::new() });
        let Parsed { tree, errors } = kern_grammar::parse_expression(file, text);
        if errors.is_empty() { Ok(tree) } else { Err(errors.into_iter().map(Diagnostic::from).collect()) }
    }
}
