//! The items that each module declares and imports.

use std::sync::Arc;

use kern_grammar::{FileId, Span, ast};
use rustc_hash::FxHashMap;

use super::{NameKind, Names, Reference, Role};
use crate::{Code, Diagnostic, Imported, Modules, nearest};

/// A type and a value may have one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Namespace {
    Values,
    Types,
}

/// The types and the bound that `coop` exports without declaring them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GroupName {
    Block,
    Warp,
    Group,
}

#[derive(Default)]
pub struct ModuleScope {
    entries: [FxHashMap<Arc<str>, Vec<Entry>>; 2],
    /// Each imported module with the span of its name; `None` if the import failed.
    pub modules: FxHashMap<Arc<str>, (Option<FileId>, Span)>,
}

#[derive(Clone)]
pub struct Entry {
    pub target: Target,
    pub public: bool,
    /// The name in the `use` that brought it in.
    pub import: Option<Span>,
}

#[derive(Clone)]
pub enum Target {
    /// An item, and its place among those of its file.
    Item(Arc<ast::Item>, usize),
    Group(GroupName),
    /// The type `tile::Tile`.
    Tile,
    /// An item or import that failed. Its uses draw no error.
    Error,
}

impl Namespace {
    pub const BOTH: [Namespace; 2] = [Namespace::Values, Namespace::Types];
}

impl Entry {
    pub fn item(&self) -> Option<&ast::Item> {
        if let Target::Item(item, _) = &self.target { Some(item) } else { None }
    }
}

impl PartialEq for Target {
    fn eq(&self, other: &Target) -> bool {
        match (self, other) {
            (Target::Item(a, _), Target::Item(b, _)) => Arc::ptr_eq(a, b),
            (Target::Group(a), Target::Group(b)) => a == b,
            (a, b) => matches!((a, b), (Target::Error, Target::Error)),
        }
    }
}

impl ModuleScope {
    /// Each name with what it means, in no order.
    pub fn entries(&self, namespace: Namespace) -> impl Iterator<Item = (&str, &[Entry])> {
        self.entries[namespace as usize].iter().map(|(name, entries)| (&**name, entries.as_slice()))
    }
}

/// Whether two values may have one name. Functions and declared kernels overload, and a function may share its name
/// with any kernel, since only one of them can be called.
fn may_share_name(a: &ast::Item, b: &ast::Item) -> bool {
    let beside = |a: &ast::Item, b: &ast::Item| a.is_function() && b.is_kernel();
    a.function().is_some() && b.function().is_some() || beside(a, b) || beside(b, a)
}

pub fn duplicate(name: &ast::Name, first: Span) -> Diagnostic {
    Diagnostic::new(Code::Duplicate, name.span, format!("`{}` is declared twice", name.text))
        .here("declared again here")
        .label(first, "first declared here")
}

/// Adds the fix that puts `near` in the place of `name`.
pub fn suggest(error: Diagnostic, name: &ast::Name, near: Option<&str>) -> Diagnostic {
    match near {
        Some(near) => error.fix(format!("did you mean `{near}`?"), name.span, near),
        None => error,
    }
}

impl Names {
    pub fn scope(&self, module: FileId) -> &ModuleScope {
        &self.scopes[module.0 as usize]
    }

    /// The items of this name in a module, private ones too.
    pub fn entries(&self, module: FileId, name: &str, namespace: Namespace) -> &[Entry] {
        self.scope(module).entries[namespace as usize].get(name).map_or(&[], Vec::as_slice)
    }

    pub fn exports(&self, module: FileId, name: &str, namespace: Namespace) -> impl Iterator<Item = &Entry> + use<'_> {
        self.entries(module, name, namespace).iter().filter(|entry| entry.public)
    }

    /// The items that a bare name means in a module: its own and its imports, and then the prelude's.
    pub fn visible(&self, module: FileId, name: &str, namespace: Namespace) -> impl Iterator<Item = &Entry> + use<'_> {
        let prelude = self.exports(Modules::PRELUDE, name, namespace).filter(move |_| module != Modules::PRELUDE);
        self.entries(module, name, namespace).iter().chain(prelude)
    }

    pub fn exported_names(&self, module: FileId) -> impl Iterator<Item = &str> {
        let all = Namespace::BOTH.into_iter().flat_map(move |namespace| self.scope(module).entries(namespace));
        all.filter(|(_, entries)| entries.iter().any(|entry| entry.public)).map(|(name, _)| name)
    }

    /// The error for a name that a module does not export.
    pub fn not_exported(&self, modules: &Modules, module: FileId, name: &ast::Name) -> Diagnostic {
        let file = modules.sources.file(module);
        let module_name = file.path.file_stem().unwrap_or_default().to_string_lossy();
        let mut declared = Namespace::BOTH.into_iter().flat_map(|it| self.entries(module, &name.text, it));
        if let Some(item) = declared.find(|entry| !entry.public).and_then(Entry::item).filter(|_| !file.standard) {
            return Diagnostic::new(Code::Private, name.span, format!("`{}` is private to `{module_name}`", name.text))
                .label(item.name_span(), "declared here")
                .help("declare it `pub` to use it from another module");
        }
        let error = Diagnostic::new(Code::UnknownName, name.span, format!("`{module_name}` has no `{}`", name.text));
        suggest(error, name, nearest(&name.text, self.exported_names(module)))
    }

    pub(super) fn collect_items(&mut self, modules: &Modules) -> Vec<Diagnostic> {
        let count = modules.modules.len();
        self.scopes.resize_with(count, ModuleScope::default);
        let mut collector = Collector { names: self, modules, done: vec![false; count], errors: Vec::new() };
        (0..count as u32).for_each(|file| collector.module(FileId(file)));
        collector.errors
    }
}

struct Collector<'a> {
    names: &'a mut Names,
    modules: &'a Modules,
    done: Vec<bool>,
    errors: Vec<Diagnostic>,
}

impl Collector<'_> {
    fn module(&mut self, file: FileId) {
        if std::mem::replace(&mut self.done[file.0 as usize], true) {
            return;
        }
        let module = &self.modules.modules[file.0 as usize];
        if self.modules.sources.file(file).standard {
            let public = self.modules.standard("coop") == Some(file);
            for (name, group) in [("Block", GroupName::Block), ("Warp", GroupName::Warp), ("Group", GroupName::Group)] {
                let entry = Entry { target: Target::Group(group), public, import: None };
                self.names.scopes[file.0 as usize].entries[Namespace::Types as usize].insert(name.into(), vec![entry]);
            }
            if self.modules.standard("tile") == Some(file) {
                let entry = Entry { target: Target::Tile, public: true, import: None };
                self.names.scopes[file.0 as usize].entries[Namespace::Types as usize]
                    .insert("Tile".into(), vec![entry]);
            }
        }
        for (at, item) in module.syntax.items.iter().enumerate() {
            let Some(name) = item.name() else { continue };
            if matches!(item.kind, ast::ItemKind::Error(_)) {
                let failed = Entry { target: Target::Error, public: true, import: None };
                Namespace::BOTH.into_iter().for_each(|namespace| self.add(name, namespace, failed.clone()));
            } else {
                let entry = Entry { target: Target::Item(item.clone(), at), public: item.public, import: None };
                self.add(name, NameKind::of(item).namespace(), entry);
            }
        }
        for (name, imported) in &module.imports {
            if let Imported::Item(from, _) = imported {
                self.module(*from);
            }
            self.import(name, imported, module.syntax.item_at(name.span).is_some_and(|item| item.public));
        }
    }

    fn add(&mut self, name: &ast::Name, namespace: Namespace, entry: Entry) {
        let scope = &mut self.names.scopes[name.span.file.0 as usize];
        let entries = scope.entries[namespace as usize].entry(name.text.clone()).or_default();
        if entry.import.is_some() && entries.iter().any(|known| known.target == entry.target) {
            return;
        }
        let clashes = |old: &Entry| {
            let (old_item, new_item) = (old.item()?, entry.item()?);
            (!may_share_name(old_item, new_item)).then(|| old.import.unwrap_or(old_item.name_span()))
        };
        // An overload set holds no clash, so its two ends stand for all of it.
        let clash = [entries.first(), entries.last()].into_iter().flatten().find_map(clashes);
        match clash {
            Some(first) => self.errors.push(duplicate(name, first)),
            None => entries.push(entry),
        }
    }

    fn import(&mut self, name: &ast::Name, imported: &Imported, public: bool) {
        let file = name.span.file.0 as usize;
        let mut found = Vec::new();
        match imported {
            Imported::Module(module) => {
                self.refer(name, Span { file: *module, start: 0, end: 0 }, NameKind::Module);
                match self.names.scopes[file].modules.insert(name.text.clone(), (Some(*module), name.span)) {
                    Some((Some(other), first)) if other != *module => self.errors.push(duplicate(name, first)),
                    _ => {}
                }
                return;
            }
            Imported::Item(module, original) => {
                for namespace in Namespace::BOTH {
                    let exports = self.names.exports(*module, &original.text, namespace);
                    found.extend(exports.map(|entry| (namespace, entry.target.clone())));
                }
                match found.first() {
                    Some((_, Target::Item(item, _))) => {
                        self.refer(original, item.name_span(), NameKind::of(item));
                        if name.span != original.span {
                            self.refer(name, item.name_span(), NameKind::of(item));
                        }
                    }
                    Some(_) => {}
                    None => self.errors.push(self.names.not_exported(self.modules, *module, original)),
                }
            }
            Imported::Error => {}
        }
        if found.is_empty() {
            self.names.scopes[file].modules.entry(name.text.clone()).or_insert((None, name.span));
            found.extend(Namespace::BOTH.map(|namespace| (namespace, Target::Error)));
        }
        for (namespace, target) in found {
            self.add(name, namespace, Entry { target, public, import: Some(name.span) });
        }
    }

    fn refer(&mut self, name: &ast::Name, definition: Span, kind: NameKind) {
        let (name, role) = (name.clone(), Role::Declares(definition, kind));
        let references = &mut self.names.files[name.span.file.0 as usize].resolved.references;
        references.push(Reference { name, role, qualifier: None, innermost: [None; 2], last_visible: None });
    }
}
