//! Renaming across files. The result is checked before it is offered, and refused if any name would change its meaning.

use std::collections::HashMap;

use kern_frontend::names::NameKind;
use kern_frontend::{Imported, Modules};
use kern_grammar::{FileId, RESERVED_WORDS, Span, lex};
use kern_typeck::index::NameUse;
use lsp_types::{Range, RenameParams, TextDocumentPositionParams, TextEdit, WorkspaceEdit};

use super::navigation::Target;
use crate::analysis::Analysis;
use crate::workspace::{Drafts, Workspace};

const NO_NAME: &str = "there is no name here";

pub fn prepare(workspace: &Workspace, params: TextDocumentPositionParams) -> Result<Option<Range>, String> {
    let Some((analysis, offset)) = workspace.analysis_at(&params) else { return Ok(None) };
    let Some(name) = analysis.name_at(offset) else { return Ok(None) };
    target(&analysis, name).map(|_| Some(analysis.range(name.span)))
}

/// What renaming this name renames. Overloads go together, since an import or a generic call means them all.
fn target(analysis: &Analysis, name: &NameUse) -> Result<Target, String> {
    let word = analysis.source(name.span);
    let (Some(definition), Some(mut target)) = (name.definition, Target::of(analysis, name)) else {
        return Err(format!("`{word}` is built in"));
    };
    let imports = &analysis.program.modules().modules[Modules::ROOT.0 as usize].imports;
    let is_alias = imports.iter().any(|(alias, imported)| match imported {
        Imported::Error => false,
        _ => &*alias.text == word && word != target.word,
    });
    if is_alias {
        (target.word, target.is_local) = (word.to_owned(), true);
    } else if analysis.is_standard(definition.file) {
        return Err(format!("`{word}` belongs to the standard library"));
    } else if name.kind == NameKind::Module {
        return Err("a module has the name of its file; rename that, or import it with `as`".into());
    }
    let overloads = analysis.items_of(definition.file, false, Some(analysis.source(definition)));
    let overloads = overloads.iter().filter(|item| item.kind() == name.kind).filter_map(|item| item.definition());
    let overloads: Vec<Span> = overloads.filter(|span| span.file == definition.file).collect();
    if overloads.contains(&definition) {
        target.starts = overloads.iter().map(|span| span.start).collect();
    }
    Ok(target)
}

pub fn rename(workspace: &Workspace, params: RenameParams) -> Result<WorkspaceEdit, String> {
    let new = params.new_name.trim();
    let lexed = lex(FileId(0), new);
    let is_name = matches!(lexed.tokens[..], [token] if token.kind.is_name() && token.span.range() == (0..new.len()));
    if !is_name || !lexed.errors.is_empty() || RESERVED_WORDS.contains(&new) {
        return Err(format!("`{new}` cannot be a name"));
    }
    let (analysis, offset) = workspace.analysis_at(&params.text_document_position).ok_or(NO_NAME)?;
    let target = target(&analysis, analysis.name_at(offset).ok_or(NO_NAME)?)?;
    let from = analysis.path(Modules::ROOT);
    let mut programs = target.programs(workspace, from);
    programs.retain(|program| !target.is_local || program.path(Modules::ROOT) == from);
    let (mut changes, mut drafts) = (HashMap::new(), Drafts::new());
    for program in &programs {
        let edits = edits(program, &target, new);
        let (path, mut text) = (program.path(Modules::ROOT), program.text().to_owned());
        for (span, replacement) in edits.iter().rev() {
            text.replace_range(span.range(), replacement);
        }
        if let Some(uri) = workspace.uri(path).filter(|_| !edits.is_empty()) {
            drafts.insert(path.to_owned(), text);
            changes
                .insert(uri, edits.into_iter().map(|(span, text)| TextEdit::new(program.range(span), text)).collect());
        }
    }
    for before in programs.iter().filter(|program| drafts.contains_key(program.path(Modules::ROOT))) {
        let after = workspace.analyse(before.path(Modules::ROOT), &drafts).ok_or(NO_NAME)?;
        compare(before, &after).map_err(|reason| format!("cannot rename `{}` to `{new}`: {reason}", target.word))?;
    }
    Ok(WorkspaceEdit::new(changes))
}

/// In the order of the text.
fn edits(analysis: &Analysis, target: &Target, new: &str) -> Vec<(Span, String)> {
    let old = &target.word;
    let edit = |name: &NameUse| {
        let is_shorthand = analysis.names().iter().filter(|other| other.span == name.span).count() > 1;
        let text = match name.kind {
            _ if !is_shorthand => new.to_owned(),
            NameKind::Field => format!("{new}: {old}"),
            _ => format!("{old}: {new}"),
        };
        (name.span, text)
    };
    target.names_in(analysis).filter(|name| analysis.source(name.span) == old).map(edit).collect()
}

/// Says what is wrong if the program has gained an error, or its names no longer pair up as they did.
fn compare(before: &Analysis, after: &Analysis) -> Result<(), String> {
    let errors = |analysis: &Analysis| {
        let errors = analysis.program.diagnostics().iter().filter(|diagnostic| diagnostic.is_error());
        errors.map(|error| error.message.clone()).collect::<Vec<_>>()
    };
    let (old_errors, new_errors) = (errors(before), errors(after));
    if new_errors.len() > old_errors.len() {
        return Err(new_errors
            .into_iter()
            .find(|error| !old_errors.contains(error))
            .unwrap_or("it makes an error".into()));
    }
    // Offsets move, so each name is known by the first one that has the same declaration.
    let pairing = |analysis: &Analysis| {
        let mut first = HashMap::new();
        let names = analysis.names().iter().enumerate();
        names.map(|(index, name)| *first.entry(name.definition).or_insert(index)).collect::<Vec<_>>()
    };
    let (old, new) = (pairing(before), pairing(after));
    match old.iter().zip(&new).position(|(old, new)| old != new).filter(|_| old.len() == new.len()) {
        Some(index) => {
            let span = after.names()[index].span;
            let file = after.program.sources().file(span.file);
            let (word, line) = (after.source(span), file.position(span.start).0);
            Err(format!("`{word}` on line {line} of {} would mean something else", file.portable_path))
        }
        None => Ok(()),
    }
}
