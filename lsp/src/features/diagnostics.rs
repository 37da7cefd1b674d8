//! The checker's diagnostics, and their fixes.

use std::borrow::Cow;
use std::collections::HashMap;

use kern_frontend::{self as frontend, Code, Imported, Modules};
use kern_grammar::{FileId, Span, parse_module};
use lsp_types::*;

use super::imports;
use crate::analysis::Analysis;
use crate::uris;
use crate::workspace::Workspace;

pub fn of_document(workspace: &Workspace, uri: &Uri) -> Vec<Diagnostic> {
    let Some(analysis) = workspace.analysis_of(uri) else { return Vec::new() };
    reported(&analysis).iter().filter_map(|diagnostic| convert(workspace, &analysis, diagnostic)).collect()
}

/// A standard module is checked as a user's file, which may not call intrinsics, so only its syntax errors hold.
fn reported(analysis: &Analysis) -> Cow<'_, [frontend::Diagnostic]> {
    match uris::is_standard(analysis.path(Modules::ROOT)) {
        true => parse_module(Modules::ROOT, analysis.text()).errors.into_iter().map(Into::into).collect(),
        false => analysis.program.diagnostics().into(),
    }
}

/// An error in an imported file is shown at the call that led to it, or else at the import. Its warnings are not.
fn convert(workspace: &Workspace, analysis: &Analysis, diagnostic: &frontend::Diagnostic) -> Option<Diagnostic> {
    let primary = &diagnostic.primary;
    let mut related: Vec<_> = diagnostic.labels.iter().map(|label| (label.span, label.message.clone())).collect();
    let (span, mut message) = if primary.span.file == Modules::ROOT {
        let here = if primary.message.is_empty() { String::new() } else { format!("\n{}", primary.message) };
        (primary.span, format!("{}{here}", diagnostic.message))
    } else {
        let call = related.iter().map(|&(span, _)| span).find(|span| span.file == Modules::ROOT);
        let span = call.or_else(|| import_of(analysis, primary.span.file).filter(|_| diagnostic.is_error()))?;
        related.insert(0, (primary.span, diagnostic.message.clone()));
        (
            span,
            format!("in {}: {}", analysis.program.sources().file(primary.span.file).portable_path, diagnostic.message),
        )
    };
    message.extend(diagnostic.advice().map(|line| format!("\nhelp: {line}")));
    let related = related.into_iter().filter_map(|(span, message)| {
        Some(DiagnosticRelatedInformation { location: workspace.location(analysis, span)?, message })
    });
    Some(Diagnostic {
        range: analysis.range(span),
        severity: Some(if diagnostic.is_error() { DiagnosticSeverity::ERROR } else { DiagnosticSeverity::WARNING }),
        code: Some(NumberOrString::String(diagnostic.code.id().into())),
        source: Some("kern".into()),
        message,
        related_information: Some(related.collect()),
        tags: matches!(diagnostic.code, Code::Unused | Code::Unreachable).then(|| vec![DiagnosticTag::UNNECESSARY]),
        ..Diagnostic::default()
    })
}

/// The root's import through which a file was first reached. Files are numbered in that order.
fn import_of(analysis: &Analysis, file: FileId) -> Option<Span> {
    let imports = analysis.program.modules().modules[Modules::ROOT.0 as usize].imports.iter();
    let reached = imports.filter_map(|(name, imported)| match imported {
        Imported::Module(module) | Imported::Item(module, _) => Some((*module, name.span)),
        Imported::Error => None,
    });
    let import = reached.filter(|&(module, _)| module <= file).max_by_key(|&(module, _)| module);
    Some(import.map_or(Span { file: Modules::ROOT, start: 0, end: 0 }, |(_, span)| span))
}

pub fn quick_fixes(workspace: &Workspace, params: CodeActionParams) -> Option<Vec<CodeAction>> {
    // Kinds form a tree, whose root is the empty one.
    let admits_fixes = |kind: &CodeActionKind| [CodeActionKind::EMPTY, CodeActionKind::QUICKFIX].contains(kind);
    if params.context.only.is_some_and(|kinds| !kinds.is_empty() && !kinds.iter().any(admits_fixes)) {
        return Some(Vec::new());
    }
    let analysis = workspace.analysis_of(&params.text_document.uri)?;
    let mut actions = Vec::new();
    for diagnostic in reported(&analysis).iter() {
        // The cursor need only be on the line, since a missing `;` has no width to be in.
        let lines = params.range.start.line..=params.range.end.line;
        let is_near =
            |shown: &Diagnostic| shown.range.start.line <= *lines.end() && *lines.start() <= shown.range.end.line;
        let Some(shown) = convert(workspace, &analysis, diagnostic).filter(is_near) else { continue };
        let fixes = [imports::fixes(workspace, &analysis, diagnostic), diagnostic.fixes.clone()].concat();
        for fix in &fixes {
            let mut changes = HashMap::<Uri, Vec<TextEdit>>::new();
            for edit in fix.edits.iter().filter(|edit| !analysis.is_standard(edit.span.file)) {
                let Location { uri, range } = workspace.location(&analysis, edit.span)?;
                changes.entry(uri).or_default().push(TextEdit::new(range, edit.text.clone()));
            }
            let mut title = fix.message.clone();
            title.get_mut(..1).map(str::make_ascii_uppercase);
            actions.push(CodeAction {
                title,
                kind: Some(CodeActionKind::QUICKFIX),
                diagnostics: Some(vec![shown.clone()]),
                edit: Some(WorkspaceEdit::new(changes)),
                is_preferred: Some(fixes.len() == 1),
                ..CodeAction::default()
            });
        }
    }
    // The fix for the diagnostic under the cursor comes first.
    let is_under = |shown: &Diagnostic| shown.range.start <= params.range.end && params.range.start <= shown.range.end;
    actions.sort_by_key(|action| !action.diagnostics.iter().flatten().any(is_under));
    Some(actions)
}
