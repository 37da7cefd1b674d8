//! Follows `use` items from file to file.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use kern_grammar::ast::{self, ItemKind, Name};
use kern_grammar::{FileId, Span, parse_library, parse_module};
use rustc_hash::FxHashMap;

use crate::{Code, Diagnostic, File, Files, Imported, Module, Modules, Sources, nearest};

/// The longest chain of imports. A folder that links to itself would otherwise make one without end.
const MAX_IMPORT_DEPTH: usize = 128;

/// These standard modules are sought before the user's files. The others are sought after, so that a new one cannot
/// change what a program means.
const SOUGHT_FIRST: [&str; 3] = ["coop", "fast", "random"];

/// Every program has it as its first file, so one tree serves them all.
static PRELUDE: LazyLock<ast::Module> =
    LazyLock::new(|| parse_library(Modules::PRELUDE, kern_stdlib::source(kern_stdlib::PRELUDE).unwrap_or_default()));

pub fn load(path: &Path, text: &str, include: &[PathBuf], files: &dyn Files) -> Modules {
    let program = Modules { sources: Sources::default(), modules: Vec::new(), diagnostics: Vec::new() };
    let mut loader = Loader { program, include, files, ids: FxHashMap::default(), chain: Vec::new() };
    loader.add(standard_file(kern_stdlib::PRELUDE, kern_stdlib::source(kern_stdlib::PRELUDE).unwrap_or_default()));
    loader.add(user_file(path.to_owned(), path.file_name().unwrap_or_default().display().to_string(), text));
    loader.follow(Modules::PRELUDE);
    loader.follow(Modules::ROOT);
    // The module changes nothing where it is not needed, so the word alone is reason enough to load it.
    if loader.program.sources.files().iter().any(|file| !file.standard && file.text.contains("reproducible")) {
        let name = kern_stdlib::REPRODUCIBLE;
        let id = loader.add(standard_file(name, kern_stdlib::source(name).unwrap_or_default()));
        loader.follow(id);
    }
    loader.program
}

struct Loader<'a> {
    program: Modules,
    include: &'a [PathBuf],
    files: &'a dyn Files,
    ids: FxHashMap<PathBuf, FileId>,
    /// The files whose imports are being followed, each with the import that leads to the next.
    chain: Vec<(FileId, Span)>,
}

fn standard_file(name: &str, text: &str) -> File {
    let path = format!("<kern>/{name}.kern");
    File::new(path.clone().into(), path, text.into(), true)
}

fn user_file(path: PathBuf, portable_path: String, text: &str) -> File {
    File::new(path, portable_path, text.strip_prefix('\u{feff}').unwrap_or(text).into(), false)
}

/// The same for `./a.kern` as for `a.kern`.
fn identity(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}

fn joined(path: &[Name], separator: &str) -> String {
    path.iter().map(|name| &*name.text).collect::<Vec<_>>().join(separator)
}

fn span_of(path: &[Name]) -> Span {
    path[0].span.to(path[path.len() - 1].span)
}

fn exports(module: &ast::Module, name: &str) -> bool {
    module.items.iter().filter(|item| item.public).any(|item| match &item.kind {
        ItemKind::Use(item) => item.imports.iter().any(|one| &*one.alias.as_ref().unwrap_or(&one.name).text == name),
        _ => item.name().is_some_and(|declared| &*declared.text == name),
    })
}

impl Loader<'_> {
    fn add(&mut self, file: File) -> FileId {
        let (path, text) = (identity(&file.path), file.text.clone());
        let library = file.standard_name().and_then(kern_stdlib::source);
        let id = self.program.sources.add(file);
        self.ids.insert(path, id);
        let syntax = match library {
            Some(_) if id == Modules::PRELUDE => PRELUDE.clone(),
            Some(text) => parse_library(id, text),
            None => {
                let parsed = parse_module(id, &text);
                self.program.diagnostics.extend(parsed.errors.into_iter().map(Diagnostic::from));
                parsed.tree
            }
        };
        self.program.modules.push(Module { syntax, imports: Vec::new() });
        id
    }

    fn follow(&mut self, id: FileId) {
        for item in self.program.modules[id.0 as usize].syntax.items.clone() {
            let ItemKind::Use(ast::Use { path, imports }) = &item.kind else { continue };
            for import in imports {
                let imported = self.import(id, path, &import.name).unwrap_or_else(|error| {
                    // The names in one pair of braces share a module, and so its error.
                    if self.program.diagnostics.last() != Some(&error) {
                        self.program.diagnostics.push(*error);
                    }
                    Imported::Error
                });
                let mut name = import.alias.as_ref().unwrap_or(&import.name).clone();
                if let (Imported::Module(_), "self", None, Some(module)) =
                    (&imported, &*name.text, &import.alias, path.last())
                {
                    name.text = module.text.clone();
                }
                self.program.modules[id.0 as usize].imports.push((name, imported));
            }
        }
    }

    /// `use path::name;` is the item `name` of the module `path`, or else the module `path::name`.
    fn import(&mut self, from: FileId, path: &[Name], name: &Name) -> Result<Imported, Box<Diagnostic>> {
        let whole = [path, std::slice::from_ref(name)].concat();
        let parent = if path.is_empty() { None } else { self.find(from, path)? };
        match (parent, self.find(from, &whole)?) {
            (Some(parent), Some(module))
                if module.standard || !exports(&parse_module(from, &parent.text).tree, &name.text) =>
            {
                self.enter(from, module, span_of(&whole)).map(Imported::Module)
            }
            (Some(parent), None)
                if &*name.text == "self" && !exports(&parse_module(from, &parent.text).tree, "self") =>
            {
                self.enter(from, parent, span_of(path)).map(Imported::Module)
            }
            (Some(parent), _) => Ok(Imported::Item(self.enter(from, parent, span_of(path))?, name.clone())),
            (None, Some(module)) => self.enter(from, module, span_of(&whole)).map(Imported::Module),
            (None, None) => Err(self.not_found(from, if path.is_empty() { &whole } else { path }).into()),
        }
    }

    /// The file of the module at `path`, as seen from the file `from`.
    fn find(&self, from: FileId, path: &[Name]) -> Result<Option<File>, Box<Diagnostic>> {
        let importer = self.program.sources.file(from);
        let name = joined(path, "/");
        let portable_folder = importer.portable_path.rfind('/').map_or("", |end| &importer.portable_path[..=end]);
        let standard = |name: &str| kern_stdlib::source(name).map(|text| standard_file(name, text));
        if importer.standard {
            let beside = format!("{}{name}", portable_folder.trim_start_matches("<kern>/"));
            return Ok(standard(&name).or_else(|| standard(&beside)));
        }
        if SOUGHT_FIRST.contains(&name.as_str()) {
            return Ok(standard(&name));
        }
        let relative = format!("{name}.kern");
        for (index, folder) in self.folders(from).enumerate() {
            let candidate = folder.join(&relative);
            if let Some(&id) = self.ids.get(&identity(&candidate)) {
                return Ok(Some(self.program.sources.file(id).clone()));
            }
            let portable_path = format!("{}{relative}", if index == 0 { portable_folder } else { "" });
            match self.files.read(&candidate) {
                Ok(text) => return Ok(Some(user_file(candidate, portable_path, &text))),
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
                Err(error) => {
                    let message = format!("cannot read `{}`: {error}", candidate.display());
                    return Err(Diagnostic::new(Code::UnknownModule, span_of(path), message).into());
                }
            }
        }
        let public = match path {
            [root, _] if &*root.text == "std" && self.find(from, &path[..1])?.is_none() => &path[1].text,
            _ => name.as_str(),
        };
        Ok(kern_stdlib::public_modules().find(|known| *known == public).and_then(standard))
    }

    fn folders(&self, from: FileId) -> impl Iterator<Item = &Path> {
        let beside = self.program.sources.file(from).path.parent().unwrap_or(Path::new(""));
        [beside].into_iter().chain(self.include.iter().map(PathBuf::as_path))
    }

    /// Loads a file that `from` imports at `span`, unless it is loaded already.
    fn enter(&mut self, from: FileId, file: File, span: Span) -> Result<FileId, Box<Diagnostic>> {
        self.chain.push((from, span));
        let entered = match self.ids.get(&identity(&file.path)) {
            Some(&id) => self.cycle(id).map_or(Ok(id), Err),
            None if self.chain.len() > MAX_IMPORT_DEPTH => {
                Err(Diagnostic::new(Code::Limit, span, format!("imports are nested more than {MAX_IMPORT_DEPTH} deep")))
            }
            None => {
                let id = self.add(file);
                self.follow(id);
                Ok(id)
            }
        };
        self.chain.pop();
        entered.map_err(Box::new)
    }

    /// The error, if the chain of imports comes back to `id`. Its primary place is the import that starts the cycle.
    fn cycle(&self, id: FileId) -> Option<Diagnostic> {
        let cycle = &self.chain[self.chain.iter().position(|&(file, _)| file == id)?..];
        let name = |id| &self.program.sources.file(id).portable_path;
        let message = match cycle {
            [_] => format!("`{}` imports itself", name(id)),
            _ => {
                let names: Vec<_> = cycle[1..].iter().map(|&(file, _)| format!("`{}`", name(file))).collect();
                format!(
                    "import cycle: `{0}` imports {1}, which imports `{0}`",
                    name(id),
                    names.join(", which imports ")
                )
            }
        };
        let error = Diagnostic::new(Code::ImportCycle, cycle[0].1, message);
        let error = cycle[1..].iter().fold(error, |error, &(_, span)| error.label(span, "the cycle goes on here"));
        Some(match cycle {
            [_] => error.help("a file's own items need no `use`"),
            _ => error.help("move what they share into a module that imports neither"),
        })
    }

    fn not_found(&self, from: FileId, path: &[Name]) -> Diagnostic {
        let (name, span) = (joined(path, "::"), span_of(path));
        let error = Diagnostic::new(Code::UnknownModule, span, format!("cannot find the module `{name}`"));
        if let Some(near) = nearest(&name, kern_stdlib::public_modules()) {
            return error.fix(format!("did you mean the standard module `{near}`?"), span, near);
        }
        let relative = format!("{}.kern", joined(path, "/"));
        let tried: Vec<_> =
            self.folders(from).map(|folder| format!("`{}`", folder.join(&relative).display())).collect();
        let standard: Vec<_> = kern_stdlib::public_modules().map(|name| format!("`{name}`")).collect();
        error
            .help(format!("there is no {}; `-I DIR` adds a folder to look in", tried.join(" or ")))
            .help(format!("the standard modules are {}", standard.join(", ")))
    }
}
