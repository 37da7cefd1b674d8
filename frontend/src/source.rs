//! The text of a program's files, and positions in it.

use std::path::PathBuf;
use std::sync::Arc;

use kern_grammar::{FileId, Span};

#[derive(Clone, Debug)]
pub struct File {
    /// As the user would name it. A standard module is `<kern>/NAME.kern`.
    pub path: PathBuf,
    /// The root's file name, or an import's path from the folder in which it was found.
    pub portable_path: String,
    /// Without a byte-order mark.
    pub text: Arc<str>,
    pub standard: bool,
    line_starts: Vec<u32>,
}

#[derive(Clone, Debug, Default)]
pub struct Sources {
    files: Vec<File>,
    /// How many of the last files are expressions of the host.
    expressions: usize,
}

impl File {
    pub fn new(path: PathBuf, portable_path: String, text: Arc<str>, standard: bool) -> File {
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at as u32 + 1)).collect();
        File { path, portable_path, text, standard, line_starts }
    }

    /// The name of the standard module that it is.
    pub fn standard_name(&self) -> Option<&str> {
        self.portable_path.strip_prefix("<kern>/")?.strip_suffix(".kern").filter(|_| self.standard)
    }

    /// The offset at which each line starts.
    pub fn line_starts(&self) -> &[u32] {
        &self.line_starts
    }

    /// The line and the column, in characters, of a byte offset. Both count from 1.
    pub fn position(&self, offset: u32) -> (u32, u32) {
        let line = self.line_starts.partition_point(|&start| start <= offset);
        let before = self.text.get(self.line_starts[line - 1] as usize..offset as usize).unwrap_or("");
        (line as u32, before.chars().count() as u32 + 1)
    }
}

impl Sources {
    pub fn add(&mut self, file: File) -> FileId {
        self.files.push(file);
        FileId(self.files.len() as u32 - 1)
    }

    pub(crate) fn add_expression(&mut self, file: File) -> FileId {
        self.expressions += 1;
        self.add(file)
    }

    /// How many files, from the first on, are modules.
    pub fn module_count(&self) -> usize {
        self.files.len() - self.expressions
    }

    pub fn file(&self, id: FileId) -> &File {
        &self.files[id.0 as usize]
    }

    /// In the order of their ids.
    pub fn files(&self) -> &[File] {
        &self.files
    }

    pub fn text(&self, span: Span) -> &str {
        self.file(span.file).text.get(span.range()).unwrap_or("")
    }
}
