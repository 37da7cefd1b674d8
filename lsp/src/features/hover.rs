//! What the editor shows about the name or expression under the pointer.

use kern_frontend::names::NameKind;
use kern_grammar::visit::Node;
use kern_grammar::{FileId, Kind, Span};
use kern_ir::Group;
use kern_program::ListingKind;
use kern_typeck::index::NameUse;
use kern_typeck::types::Type;
use lsp_types::{Hover, HoverContents, HoverParams};

use super::markdown;
use crate::analysis::Analysis;
use crate::declarations::{Declaration, builtins, shortened};
use crate::workspace::Workspace;

/// A longer signature is shown with one parameter on each line.
const SIGNATURE_WIDTH: usize = 80;

pub fn hover(workspace: &Workspace, params: HoverParams) -> Option<Hover> {
    let (analysis, offset) = workspace.analysis_at(&params.text_document_position_params)?;
    let (span, paragraphs) = match analysis.name_at(offset) {
        Some(name) => (name.span, describe(&analysis, name)),
        None => expression(&analysis, offset)?,
    };
    let text = paragraphs.into_iter().filter(|paragraph| !paragraph.is_empty()).collect::<Vec<_>>().join("\n\n");
    Some(Hover { contents: HoverContents::Markup(markdown(text)), range: Some(analysis.range(span)) })
}

fn code(text: &str) -> String {
    format!("```kern\n{text}\n```")
}

fn expression(analysis: &Analysis, offset: u32) -> Option<(Span, Vec<String>)> {
    let token = analysis.tokens().get(analysis.token_from(offset + 1).checked_sub(1)?)?;
    let Node::Expr(expr) = *analysis.nodes_at(offset).last().filter(|_| offset < token.span.end)? else { return None };
    let ty = analysis.program.index().types.get(&expr.span)?.as_ref().filter(|ty| !ty.is_unit())?;
    Some((expr.span, vec![code(&ty.to_string())]))
}

fn describe(analysis: &Analysis, name: &NameUse) -> Vec<String> {
    let word = analysis.source(name.span);
    let around = name.definition.and_then(|definition| analysis.item_around(definition));
    let item = match name.definition {
        Some(_) => around.filter(|item| item.definition() == name.definition),
        None => builtins().find(|builtin| builtin.name == word && name.kind != NameKind::Field),
    };
    let typed = name.known_type().map_or(word.to_owned(), |ty| format!("{word}: {ty}"));
    let mut paragraphs = match (item, name.kind) {
        (_, NameKind::Module) => vec![
            code(&format!("use {word};")),
            name.definition.map(|at| summary(analysis, at.file)).unwrap_or_default(),
        ],
        (Some(item), NameKind::Constant) if let Some(value) = &name.value => {
            let head = if name.ty.as_ref().is_some_and(Type::is_untyped) { word } else { &typed };
            vec![code(&shortened(&format!("const {head} = {value}"))), item.item.doc.clone()]
        }
        (Some(item), _) => vec![code(&signature(&item)), item.item.doc.clone()],
        (None, _) => {
            let declared = around.zip(name.definition).and_then(|(item, definition)| part(&item, definition));
            let value = name.value.as_ref().filter(|_| declared.is_none()).map(|value| format!(" = {value}"));
            let role =
                if name.kind == NameKind::Dimension { "A dimension, taken from the argument's shape." } else { "" };
            vec![code(&shortened(&(declared.unwrap_or(typed) + &value.unwrap_or_default()))), role.into()]
        }
    };
    paragraphs.extend(kernel_facts(analysis, name));
    paragraphs.extend(uniformity(analysis, name));
    paragraphs
}

fn signature(item: &Declaration) -> String {
    match (item.signature(), item.signature_parts()) {
        (line, Some((head, params, rest))) if line.len() > SIGNATURE_WIDTH && !params.is_empty() => {
            format!("{head}\n    {},\n{rest}", params.join(",\n    "))
        }
        (line, _) => line,
    }
}

/// A parameter or generic as its item spells it, which says more than the type of one instance.
fn part(item: &Declaration, definition: Span) -> Option<String> {
    let function = item.function()?;
    let param = function.params.iter().find(|param| param.name.span == definition);
    let generic = function.generics.iter().find(|generic| generic.name.span == definition);
    param.map(|param| item.source(param.span)).or(generic.map(|generic| item.generic(generic)))
}

/// The comment that starts a module.
fn summary(analysis: &Analysis, file: FileId) -> String {
    let lines = analysis.program.sources().file(file).text.lines();
    let comment = lines.map_while(|line| line.strip_prefix("//").filter(|text| !text.starts_with('/')));
    comment.map(|line| line.trim_start_matches('!').trim()).collect::<Vec<_>>().join("\n")
}

fn kernel_facts(analysis: &Analysis, name: &NameUse) -> Option<String> {
    let listing = analysis.program.listings().iter().find(|listing| Some(listing.span) == name.definition)?;
    Some(match &listing.kind {
        ListingKind::Kernel(host) if host.signature.is_host() => {
            format!("Key `{}`, hash `{}`.", host.signature.key, host.hash())
        }
        ListingKind::Kernel(kernel) => {
            let (key, hash, bytes) = (&kernel.signature.key, kernel.hash(), kernel.shared_bytes());
            format!("Key `{key}`, hash `{hash}`, {bytes} bytes of shared memory.")
        }
        ListingKind::Generic => "A generic kernel: each instance has its own hash.".into(),
        ListingKind::Factory => "A factory: it runs at compile time.".into(),
    })
}

fn uniformity(analysis: &Analysis, name: &NameUse) -> Option<String> {
    let known = analysis.program.uniformity();
    // Only uses are judged, but a variable that never changes is at its declaration what it is at each of those.
    let is_fixed =
        name.definition == Some(name.span) && analysis.kind_before(analysis.token_from(name.span.start)) != Kind::Mut;
    let is_meant = |span: Span| {
        let is_use = || analysis.name_at(span.start).is_some_and(|other| other.definition == name.definition);
        span == name.span || (is_fixed && span.file == name.span.file && is_use())
    };
    let narrowest = known.iter().filter(|(span, _)| is_meant(*span)).map(|&(_, group)| group).min()?;
    Some(match narrowest {
        Group::Block => "Uniform in the block: all of its threads have the same value.".into(),
        Group::Warp(32) => "Uniform in each warp; it may differ between the warps of a block.".into(),
        Group::Warp(1) => "Not uniform: it may differ from thread to thread.".into(),
        Group::Warp(width) => format!("Uniform in each logical warp of {width} threads."),
    })
}
