//! The editor's open buffers, laid over the files on disk.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fs, io};

use kern_frontend::{Files, Modules};
use kern_grammar::Span;
use kern_program::{Options, Program};
use lsp_types::{Location, TextDocumentContentChangeEvent, TextDocumentPositionParams, Uri};

use crate::analysis::Analysis;
use crate::lines::{Encoding, Lines};
use crate::uris;

/// How many folder entries a search of the workspace looks at.
const MAX_ENTRIES: usize = 50_000;

pub struct Workspace {
    pub encoding: Encoding,
    /// Whether the editor takes a file's symbols as a tree.
    pub nests_symbols: bool,
    pub folders: Vec<PathBuf>,
    pub include: Vec<PathBuf>,
    reserved: Vec<(String, String)>,
    documents: BTreeMap<PathBuf, Document>,
}

pub struct Document {
    pub uri: Uri,
    pub version: i32,
    text: String,
    analysis: OnceCell<Rc<Analysis>>,
    /// Whether the editor has yet to hear of its diagnostics.
    is_stale: bool,
}

/// Texts to use in place of some files', to see what an edit would do.
pub type Drafts = BTreeMap<PathBuf, String>;

/// Reads through the buffers, and notes every path that was asked for.
struct Reader<'a> {
    workspace: &'a Workspace,
    drafts: &'a Drafts,
    asked: RefCell<Vec<PathBuf>>,
}

impl Files for Reader<'_> {
    fn read(&self, path: &Path) -> io::Result<String> {
        self.asked.borrow_mut().push(path.to_owned());
        let text = self.drafts.get(path).cloned().map_or_else(|| self.workspace.text(path), Ok)?;
        // The loader drops one byte-order mark, but a buffer's own counts in the editor's positions.
        Ok(if text.starts_with('\u{feff}') { format!("\u{feff}{text}") } else { text })
    }
}

impl Workspace {
    pub fn new(reserved: Vec<(String, String)>, include: Vec<PathBuf>) -> Workspace {
        let include = include.iter().map(|folder| uris::absolute(folder)).collect();
        Workspace {
            encoding: Encoding::default(),
            nests_symbols: false,
            folders: Vec::new(),
            include,
            reserved,
            documents: BTreeMap::new(),
        }
    }

    /// An untitled buffer counts as a file in the first folder, and imports from there.
    pub fn path(&self, uri: &Uri) -> PathBuf {
        let folder = self.folders.first().map_or(Path::new("."), PathBuf::as_path);
        uris::to_path(uri).unwrap_or_else(|| uris::absolute(folder).join(uris::file_name(uri)))
    }

    pub fn uri(&self, path: &Path) -> Option<Uri> {
        self.documents.get(path).map(|document| document.uri.clone()).or_else(|| uris::from_path(path))
    }

    /// The text as the editor has it, or would on opening the file.
    pub fn text(&self, path: &Path) -> io::Result<String> {
        match self.documents.get(path) {
            Some(document) => Ok(document.text.clone()),
            // Reading a pipe could wait for ever.
            None if !fs::metadata(path)?.is_file() => Err(io::Error::other("it is not a plain file")),
            None => Ok(fs::read_to_string(path)?.trim_start_matches('\u{feff}').to_owned()),
        }
    }

    pub fn open(&mut self, uri: Uri, version: i32, text: String) {
        let path = self.path(&uri);
        self.changed(&path);
        self.documents.insert(path, Document { uri, version, text, analysis: OnceCell::new(), is_stale: true });
    }

    pub fn edit(&mut self, uri: &Uri, version: i32, changes: Vec<TextDocumentContentChangeEvent>) {
        let path = self.path(uri);
        let Some(document) = self.documents.get_mut(&path) else { return };
        for change in changes {
            let range = change.range.map_or(0..document.text.len(), |range| {
                let lines = Lines::new(document.text.as_str().into(), self.encoding);
                let (start, end) = (lines.offset(range.start) as usize, lines.offset(range.end) as usize);
                start.min(end)..start.max(end)
            });
            document.text.replace_range(range, &change.text);
        }
        document.version = version;
        self.changed(&path);
    }

    pub fn close(&mut self, uri: &Uri) {
        let path = self.path(uri);
        self.documents.remove(&path);
        self.changed(&path);
    }

    /// Forgets what was made from a file or folder, or from its absence.
    pub fn changed(&mut self, path: &Path) {
        for (own_path, document) in &mut self.documents {
            let has_read = |analysis: &Rc<Analysis>| analysis.asked.iter().any(|asked| asked.starts_with(path));
            if own_path == path || document.analysis.get().is_some_and(has_read) {
                (document.analysis, document.is_stale) = (OnceCell::new(), true);
            }
        }
    }

    /// A document whose diagnostics are due, which are then no longer so. The `preferred` one goes first.
    pub fn take_stale(&mut self, preferred: Option<&Uri>) -> Option<(Uri, i32)> {
        let stale = self.documents.values_mut().filter(|document| document.is_stale);
        let document = stale.min_by_key(|document| Some(&document.uri) != preferred)?;
        document.is_stale = false;
        Some((document.uri.clone(), document.version))
    }

    /// The program whose root is this file, if that can be read.
    pub fn analysis(&self, path: &Path) -> Option<Rc<Analysis>> {
        let Some(document) = self.documents.get(path) else { return self.analyse(path, &Drafts::new()).map(Rc::new) };
        if document.analysis.get().is_none() {
            let _ = document.analysis.set(Rc::new(self.analyse(path, &Drafts::new())?));
        }
        document.analysis.get().cloned()
    }

    pub fn analysis_of(&self, uri: &Uri) -> Option<Rc<Analysis>> {
        self.analysis(&self.path(uri))
    }

    /// With the offset of the position.
    pub fn analysis_at(&self, at: &TextDocumentPositionParams) -> Option<(Rc<Analysis>, u32)> {
        let analysis = self.analysis_of(&at.text_document.uri)?;
        let offset = analysis.lines(Modules::ROOT).offset(at.position);
        Some((analysis, offset))
    }

    pub fn analyse(&self, path: &Path, drafts: &Drafts) -> Option<Analysis> {
        let reader = Reader { workspace: self, drafts, asked: RefCell::default() };
        let modules = Modules::load(path, &reader.read(path).ok()?, &self.include, &reader);
        let program = Program::check(modules, Options { reserved: self.reserved.clone(), index: true });
        Some(Analysis::new(program, reader.asked.take(), self.encoding))
    }

    pub fn location(&self, analysis: &Analysis, span: Span) -> Option<Location> {
        let file = analysis.program.sources().file(span.file);
        let path = if file.standard { uris::library_copy(file).ok()? } else { file.path.clone() };
        Some(Location::new(self.uri(&path)?, analysis.range(span)))
    }

    /// The source files directly in a folder, saved or not.
    pub fn files_in(&self, folder: &Path) -> BTreeSet<PathBuf> {
        let saved = fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_ENTRIES).map(|entry| entry.path());
        let open = self.documents.keys().filter(|path| path.parent() == Some(folder)).cloned();
        saved.chain(open).filter(|path| path.extension().is_some_and(|extension| extension == "kern")).collect()
    }

    /// The open files, those in the workspace's folders and on the import path, and those beside `near`.
    pub fn files(&self, near: Option<&Path>) -> BTreeSet<PathBuf> {
        let mut files: BTreeSet<_> = self.documents.keys().cloned().collect();
        let mut folders: Vec<_> = self.folders.iter().chain(&self.include).map(|root| (root.clone(), true)).collect();
        folders.extend(near.and_then(Path::parent).map(|folder| (folder.to_owned(), false)));
        let mut budget = MAX_ENTRIES;
        while let Some((folder, is_deep)) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(budget) {
                budget -= 1;
                let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
                let is_skipped = name.starts_with('.') || ["target", "node_modules"].contains(&&*name);
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.extend((is_deep && !is_skipped).then_some((path, true)));
                } else if name.ends_with(".kern") {
                    files.insert(path);
                }
            }
        }
        files.retain(|path| !path.starts_with(&*uris::LIBRARY));
        files
    }
}
