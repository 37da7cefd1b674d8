//! The items that each module declares and imports.

use std::sync::Arc;

use kern_frontend::{Code, Diagnostic, Imported, Modules, nearest};
use kern_grammar::{FileId, Span, ast};
use rustc_hash::FxHashMap;

use super::lints::Usage;
use super::{Checker, Def};
use crate::value::Shared;
use crate::{NameKind, NameUse};

/// The names that `coop` exports without declaring them.
pub const GROUP_NAMES: [&str; 3] = ["Block", "Warp", "Group"];

#[derive(Default)]
pub struct ModuleScope {
    /// Its own items, in order.
    pub defs: Vec<Shared<Def>>,
    pub values: FxHashMap<Arc<str>, Vec<Entry>>,
    pub types: FxHashMap<Arc<str>, Vec<Entry>>,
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

#[derive(Clone, PartialEq)]
pub enum Target {
    Def(Shared<Def>),
    /// One of [`GROUP_NAMES`].
    Group(&'static str),
    /// An item or import that failed. Its uses draw no error.
    Error,
}

impl Entry {
    pub fn def(&self) -> Option<&Shared<Def>> {
        if let Target::Def(def) = &self.target { Some(def) } else { None }
    }
}

pub fn name_kind(def: &Def) -> NameKind {
    match def.item.kind {
        ast::ItemKind::Const { .. } => NameKind::Constant,
        ast::ItemKind::Alias { .. } | ast::ItemKind::Struct { .. } => NameKind::Type,
        _ if def.is_kernel() => NameKind::Kernel,
        _ => NameKind::Function,
    }
}

/// Whether two values may have one name. Functions and declared kernels overload, and a function may share its name
/// with any kernel, since only one of them can be called.
fn may_share_name(a: &Def, b: &Def) -> bool {
    let is_type = |def: &Def| name_kind(def) == NameKind::Type;
    let beside = |a: &Def, b: &Def| a.is_function() && b.is_kernel();
    !is_type(a) && (a.function().is_some() && b.function().is_some() || beside(a, b) || beside(b, a))
}

pub fn duplicate(name: &ast::Name, first: Span) -> Diagnostic {
    Diagnostic::new(Code::Duplicate, name.span, format!("`{}` is declared twice", name.text))
        .here("declared again here")
        .label(first, "first declared here")
}

impl Checker {
    pub(super) fn collect_items(&mut self) {
        let count = self.modules.modules.len();
        self.scopes.resize_with(count, ModuleScope::default);
        let mut done = vec![false; count];
        (0..count as u32).for_each(|file| self.collect_module(FileId(file), &mut done));
    }

    pub fn scope(&self, module: FileId) -> &ModuleScope {
        &self.scopes[module.0 as usize]
    }

    /// The module `coop`, if the program uses it.
    pub(super) fn coop(&self) -> Option<FileId> {
        let is_coop = |file: &kern_frontend::File| file.standard && file.path.ends_with("<kern>/coop.kern");
        self.modules.sources.files().iter().position(is_coop).map(|file| FileId(file as u32))
    }

    fn collect_module(&mut self, file: FileId, done: &mut [bool]) {
        if std::mem::replace(&mut done[file.0 as usize], true) {
            return;
        }
        let module = &self.modules.modules[file.0 as usize];
        let (items, imports) = (module.syntax.items.clone(), module.imports.clone());
        if self.is_standard(file) {
            let public = self.coop() == Some(file);
            for name in GROUP_NAMES {
                let entry = Entry { target: Target::Group(name), public, import: None };
                self.scopes[file.0 as usize].types.insert(name.into(), vec![entry]);
            }
        }
        for item in &items {
            self.collect_item(file, item);
        }
        for (name, imported) in imports {
            let at = items.partition_point(|item| item.span.end < name.span.end);
            let quiet = items.get(at).is_some_and(|item| item.public || item.attribute("allow").is_some());
            let public = items.get(at).is_some_and(|item| item.public);
            if !quiet && !self.is_standard(file) && !matches!(imported, Imported::Error) {
                self.usages.insert(name.span, Usage::import(&name));
            }
            if let Imported::Item(from, _) = imported {
                self.collect_module(from, done);
            }
            self.import(file, &name, imported, public);
        }
    }

    fn collect_item(&mut self, file: FileId, item: &Arc<ast::Item>) {
        let Some(name) = item.name() else { return };
        let def = Shared::new(Def { item: item.clone(), module: file, environment: Default::default(), block: None });
        let entry = |target| Entry { target, public: item.public, import: None };
        if matches!(item.kind, ast::ItemKind::Error(_)) {
            let failed = Entry { public: true, ..entry(Target::Error) };
            self.add(file, name, false, failed.clone());
            self.add(file, name, true, failed);
        } else {
            self.add(file, name, name_kind(&def) == NameKind::Type, entry(Target::Def(def.clone())));
            self.scopes[file.0 as usize].defs.push(def);
        }
    }

    fn add(&mut self, file: FileId, name: &ast::Name, is_type: bool, entry: Entry) {
        let scope = &mut self.scopes[file.0 as usize];
        let entries = if is_type { &mut scope.types } else { &mut scope.values }.entry(name.text.clone()).or_default();
        if entry.import.is_some() && entries.iter().any(|known| known.target == entry.target) {
            return;
        }
        // An overload set holds no clash, so its two ends stand for all of it.
        let ends = [entries.first(), entries.last()];
        let clash = entry.def().and_then(|new| {
            ends.iter().flatten().find_map(|old| {
                old.def().filter(|def| !may_share_name(def, new)).map(|def| old.import.unwrap_or(def.span()))
            })
        });
        match clash {
            Some(first) => self.publish([duplicate(name, first)]),
            None => entries.push(entry),
        }
    }

    fn import(&mut self, file: FileId, name: &ast::Name, imported: Imported, public: bool) {
        let entry = |target| Entry { target, public, import: Some(name.span) };
        let mut found = Vec::new();
        match &imported {
            Imported::Module(module) => {
                self.note_import(name.span, Span { file: *module, start: 0, end: 0 }, NameKind::Module);
                let modules = &mut self.scopes[file.0 as usize].modules;
                match modules.insert(name.text.clone(), (Some(*module), name.span)) {
                    Some((Some(other), first)) if other != *module => self.publish([duplicate(name, first)]),
                    _ => {}
                }
                return;
            }
            Imported::Item(module, item) => {
                for is_type in [false, true] {
                    found.extend(
                        self.exports(*module, &item.text, is_type).map(|found| (is_type, found.target.clone())),
                    );
                }
                match found.first() {
                    Some((_, Target::Def(def))) => {
                        for span in [item.span, name.span] {
                            self.note_import(span, def.span(), name_kind(def));
                        }
                    }
                    Some(_) => {}
                    None => {
                        self.usages.remove(&name.span);
                        self.publish([self.not_exported(*module, item)]);
                    }
                }
            }
            Imported::Error => {}
        }
        if found.is_empty() {
            self.scopes[file.0 as usize].modules.entry(name.text.clone()).or_insert((None, name.span));
            found = vec![(false, Target::Error), (true, Target::Error)];
        }
        found.into_iter().for_each(|(is_type, target)| self.add(file, name, is_type, entry(target)));
    }

    fn note_import(&mut self, span: Span, definition: Span, kind: NameKind) {
        if self.options.index && !self.is_standard(span.file) {
            self.note_name(NameUse { span, definition: Some(definition), kind, ty: None, value: None });
        }
    }

    /// Adds a name to the index, or else gives the entry that it has already.
    pub(super) fn note_name(&mut self, name: NameUse) -> Option<&mut NameUse> {
        let count = self.index.names.len();
        let at = *self.indexed_names.entry((name.span, name.kind == NameKind::Field)).or_insert(count);
        self.index.names.extend((at == count).then_some(name));
        self.index.names[..count].get_mut(at)
    }

    /// The items of this name in a module, private ones too.
    pub(super) fn entries(&self, module: FileId, name: &str, is_type: bool) -> &[Entry] {
        let scope = self.scope(module);
        if is_type { &scope.types } else { &scope.values }.get(name).map_or(&[], Vec::as_slice)
    }

    pub(super) fn exports(&self, module: FileId, name: &str, is_type: bool) -> impl Iterator<Item = &Entry> {
        self.entries(module, name, is_type).iter().filter(|entry| entry.public)
    }

    /// The items that a bare name means in a module: its own and its imports, and then the prelude's.
    pub(super) fn visible(&self, module: FileId, name: &str, is_type: bool) -> Vec<Entry> {
        let prelude = self.exports(Modules::PRELUDE, name, is_type).filter(|_| module != Modules::PRELUDE);
        self.entries(module, name, is_type).iter().chain(prelude).cloned().collect()
    }

    pub(super) fn exported_names(&self, module: FileId) -> impl Iterator<Item = &str> {
        let scope = self.scope(module);
        let all = scope.values.iter().chain(&scope.types);
        all.filter(|(_, entries)| entries.iter().any(|entry| entry.public)).map(|(name, _)| &**name)
    }

    /// The error for a name that a module does not export.
    pub(super) fn not_exported(&self, module: FileId, name: &ast::Name) -> Diagnostic {
        let path = &self.modules.sources.file(module).path;
        let module_name = path.file_stem().unwrap_or_default().to_string_lossy();
        let mut declared = [false, true].into_iter().flat_map(|is_type| self.entries(module, &name.text, is_type));
        if let Some(def) =
            declared.find(|entry| !entry.public).and_then(Entry::def).filter(|_| !self.is_standard(module))
        {
            return Diagnostic::new(Code::Private, name.span, format!("`{}` is private to `{module_name}`", name.text))
                .label(def.span(), "declared here")
                .help("declare it `pub` to use it from another module");
        }
        let error = Diagnostic::new(Code::UnknownName, name.span, format!("`{module_name}` has no `{}`", name.text));
        suggest(error, name, nearest(&name.text, self.exported_names(module)))
    }
}

/// Adds the fix that puts `near` in the place of `name`.
pub fn suggest(error: Diagnostic, name: &ast::Name, near: Option<&str>) -> Diagnostic {
    match near {
        Some(near) => error.fix(format!("did you mean `{near}`?"), name.span, near),
        None => error,
    }
}
