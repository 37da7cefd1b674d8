//! The `use` that would give an unknown name a meaning.

use std::collections::BTreeMap;
use std::path::Path;

use kern_frontend::{Code, Diagnostic, Edit, Fix, Modules};
use kern_grammar::ast::{Item, ItemKind};
use kern_grammar::{Kind, Span, parse_module};

use crate::analysis::Analysis;
use crate::workspace::{Drafts, Workspace};

/// One fix for each module that has the name, or is so named, among the standard ones and those that `use` finds.
pub fn fixes(workspace: &Workspace, analysis: &Analysis, diagnostic: &Diagnostic) -> Vec<Fix> {
    let span = diagnostic.primary.span;
    let token = analysis.token_from(span.start);
    if diagnostic.code != Code::UnknownName
        || span.file != Modules::ROOT
        || analysis.kind_before(token) == Kind::PathSep
    {
        return Vec::new();
    }
    let (name, is_qualifier) = (analysis.word(token), analysis.kind(token + 1) == Kind::PathSep);
    let import = |(module, text): (String, String)| {
        let path = if is_qualifier && module == name { module } else { format!("{module}::{name}") };
        (path == name || exports(&text, name)).then(|| format!("use {path};"))
    };
    let fix =
        |line: String| Fix { message: format!("import it with `{line}`"), edits: vec![insertion(analysis, &line)] };
    let fixes = modules(workspace, analysis.path(Modules::ROOT)).into_iter().filter_map(import).map(fix);
    let is_new = |fix: &Fix| diagnostic.fixes.iter().all(|known| known.message != fix.message);
    fixes.filter(|fix| is_new(fix) && resolves(workspace, analysis, span, &fix.edits[0])).collect()
}

/// The text of each module that `use NAME;` finds from this file. The first of a name hides the rest.
fn modules(workspace: &Workspace, importer: &Path) -> BTreeMap<String, String> {
    let standard = |name: &str| Some((name.to_owned(), kern_stdlib::source(name)?.to_owned()));
    let mut modules: BTreeMap<_, _> = kern_stdlib::public_modules().filter_map(standard).collect();
    for folder in importer.parent().into_iter().chain(workspace.include.iter().map(AsRef::as_ref)) {
        for path in workspace.files_in(folder).into_iter().filter(|path| path != importer) {
            if let (Some(name), Ok(text)) = (path.file_stem().and_then(|stem| stem.to_str()), workspace.text(&path)) {
                modules.entry(name.to_owned()).or_insert(text);
            }
        }
    }
    modules
}

fn exports(text: &str, name: &str) -> bool {
    let declares = |item: &Item| match &item.kind {
        ItemKind::Use(item) => item.imports.iter().any(|one| &*one.alias.as_ref().unwrap_or(&one.name).text == name),
        _ => item.name().is_some_and(|declared| &*declared.text == name),
    };
    text.contains(name) && parse_module(Modules::ROOT, text).tree.items.iter().any(|item| item.public && declares(item))
}

/// Puts a line above the first import, or else at the top.
fn insertion(analysis: &Analysis, line: &str) -> Edit {
    let text = analysis.text();
    let first = analysis.syntax(Modules::ROOT).items.first().filter(|item| matches!(item.kind, ItemKind::Use(_)));
    // What stands above an import, such as `#[allow(unused)]`, must stay with it.
    let first = first.filter(|item| item.attributes.is_empty() && item.doc.is_empty());
    let start = first.map_or((text.len() - text.trim_start_matches('\u{feff}').len()) as u32, |item| item.span.start);
    let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    Edit { span: Span { file: Modules::ROOT, start, end: start }, text: format!("{line}{end}") }
}

/// Whether the name is known after the edit, and the import itself is sound. It could close a cycle, for one.
fn resolves(workspace: &Workspace, analysis: &Analysis, name: Span, edit: &Edit) -> bool {
    let (path, mut text) = (analysis.path(Modules::ROOT), analysis.text().to_owned());
    text.insert_str(edit.span.start as usize, &edit.text);
    let Some(after) = workspace.analyse(path, &Drafts::from([(path.to_owned(), text)])) else { return false };
    let added = edit.span.start..edit.span.start + edit.text.len() as u32;
    let objects = |diagnostic: &Diagnostic| {
        let span = diagnostic.primary.span;
        let is_still_unknown = diagnostic.code == Code::UnknownName && span.start == name.start + added.len() as u32;
        span.file == Modules::ROOT && diagnostic.is_error() && (is_still_unknown || added.contains(&span.start))
    };
    !after.program.diagnostics().iter().any(objects)
}
