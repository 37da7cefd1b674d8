//! Signature help, and the types and parameter names that are shown within the text.

use kern_frontend::Modules;
use kern_grammar::ast::{Expr, ExprKind, Pattern, Stmt, StmtKind};
use kern_grammar::visit::{Node, walk};
use kern_grammar::{Kind, Span};
use lsp_types::*;

use super::markdown;
use crate::analysis::Analysis;
use crate::workspace::Workspace;

pub fn signature_help(workspace: &Workspace, params: SignatureHelpParams) -> Option<SignatureHelp> {
    let (analysis, offset) = workspace.analysis_at(&params.text_document_position_params)?;
    let call = analysis.call_around(offset)?;
    let callees = analysis.callees(call.name);
    let mut signatures = Vec::new();
    for callee in &callees {
        let (head, params, rest) = callee.signature_parts()?;
        let label = format!("{head}{}{rest}", params.join(", "));
        // An index past the last parameter marks none.
        let active = call.parameter(callee.function()?).unwrap_or(params.len());
        let parameter = |text| ParameterInformation { label: ParameterLabel::Simple(text), documentation: None };
        signatures.push(SignatureInformation {
            label,
            documentation: Some(Documentation::MarkupContent(markdown(&callee.item.doc))),
            parameters: Some(params.into_iter().map(parameter).collect()),
            active_parameter: Some(active as u32),
        });
    }
    let chosen = analysis.name_at(analysis.tokens()[call.name].span.start).and_then(|name| name.definition);
    let best = (0..callees.len()).min_by_key(|&index| {
        let takes_argument = callees[index].function().and_then(|function| call.parameter(function)).is_some();
        (!takes_argument, callees[index].definition() != chosen)
    })?;
    Some(SignatureHelp {
        active_signature: Some(best as u32),
        active_parameter: signatures[best].active_parameter,
        signatures,
    })
}

pub fn inlay_hints(workspace: &Workspace, params: InlayHintParams) -> Option<Vec<InlayHint>> {
    let analysis = workspace.analysis_of(&params.text_document.uri)?;
    let lines = analysis.lines(Modules::ROOT);
    let shown = lines.offset(params.range.start)..=lines.offset(params.range.end);
    let types = untyped_names(&analysis).into_iter().filter_map(|span| {
        let ty = analysis.name_at(span.start)?.known_type()?;
        Some((span.end, format!(": {ty}"), InlayHintKind::TYPE))
    });
    let arguments = analysis.program.index().arguments.iter().filter(|(span, name)| needs_name(&analysis, *span, name));
    let arguments = arguments.map(|(span, name)| (span.start, format!("{name} ="), InlayHintKind::PARAMETER));
    let mut hints: Vec<_> = types.chain(arguments).filter(|(offset, ..)| shown.contains(offset)).collect();
    hints.sort_by_key(|&(offset, ..)| offset);
    hints.dedup_by_key(|&mut (offset, ..)| offset);
    let hint = |(offset, label, kind)| InlayHint {
        position: lines.position(offset),
        label: InlayHintLabel::String(label),
        kind: Some(kind),
        text_edits: None,
        tooltip: None,
        padding_left: None,
        padding_right: Some(kind == InlayHintKind::PARAMETER),
        data: None,
    };
    Some(hints.into_iter().map(hint).collect())
}

/// The names that patterns declare without saying their type.
fn untyped_names(analysis: &Analysis) -> Vec<Span> {
    let (mut names, mut typed) = (Vec::new(), Vec::new());
    walk(analysis.syntax(Modules::ROOT), |node| {
        match node {
            Node::Stmt(Stmt { kind: StmtKind::Let { pattern, ty, value }, .. }) => {
                let says_type = ty.is_some()
                    || matches!(value.kind, ExprKind::Cast(..) | ExprKind::Struct(..) | ExprKind::Closure(_));
                typed.extend(says_type.then(|| pattern.span()));
            }
            Node::Expr(Expr { kind: ExprKind::Closure(closure), .. }) => {
                typed.extend(closure.params.iter().filter(|(_, ty)| ty.is_some()).map(|(pattern, _)| pattern.span()));
            }
            Node::Pattern(pattern) if typed.iter().rev().take(16).any(|&span| span == pattern.span()) => return false,
            Node::Pattern(Pattern::Name { name, .. }) => names.push(name.span),
            _ => {}
        }
        true
    });
    names
}

/// Whether its parameter's name tells anything about an argument. That of `sqrt(x)` or `max(a, b)` does not.
fn needs_name(analysis: &Analysis, argument: Span, name: &str) -> bool {
    if argument.file != Modules::ROOT {
        return false;
    }
    let (before, after) =
        (analysis.kind_before(analysis.token_from(argument.start)), analysis.kind(analysis.token_from(argument.end)));
    let is_positional = matches!(before, Kind::OpenParen | Kind::Comma) && after != Kind::Dot;
    let is_alone = (before, after) == (Kind::OpenParen, Kind::CloseParen);
    is_positional && !is_alone && name.len() > 1 && !analysis.source(argument).ends_with(name)
}
