//! The shape of a file: its symbols, what can be folded, and the kind of each name.

use kern_frontend::Modules;
use kern_frontend::names::NameKind;
use kern_grammar::ast::{Item, ItemKind, Name};
use kern_grammar::visit::{Node, walk};
use kern_grammar::{Span, parse_module};
use lsp_types::*;

use crate::analysis::Analysis;
use crate::lines::Lines;
use crate::workspace::Workspace;

const MAX_WORKSPACE_SYMBOLS: usize = 1000;

fn symbol_kind(item: &Item) -> SymbolKind {
    match NameKind::of(item) {
        NameKind::Constant => SymbolKind::CONSTANT,
        NameKind::Type if matches!(item.kind, ItemKind::Struct { .. }) => SymbolKind::STRUCT,
        NameKind::Type => SymbolKind::TYPE_PARAMETER,
        _ => SymbolKind::FUNCTION,
    }
}

pub fn document_symbols(workspace: &Workspace, params: DocumentSymbolParams) -> Option<DocumentSymbolResponse> {
    let uri = &params.text_document.uri;
    let analysis = workspace.analysis_of(uri)?;
    let tree = analysis.syntax(Modules::ROOT).items.iter().filter_map(|item| item_symbol(&analysis, item)).collect();
    Some(match workspace.nests_symbols {
        true => DocumentSymbolResponse::Nested(tree),
        false => DocumentSymbolResponse::Flat(flattened(tree, uri, None)),
    })
}

fn flattened(tree: Vec<DocumentSymbol>, uri: &Uri, container: Option<&str>) -> Vec<SymbolInformation> {
    let mut symbols = Vec::new();
    for DocumentSymbol { name, kind, range, children, .. } in tree {
        let inner = flattened(children.unwrap_or_default(), uri, Some(&name));
        let (location, container_name) = (Location::new(uri.clone(), range), container.map(str::to_owned));
        #[allow(deprecated, reason = "the field has no default")]
        symbols.push(SymbolInformation { name, kind, tags: None, deprecated: None, location, container_name });
        symbols.extend(inner);
    }
    symbols
}

fn item_symbol(analysis: &Analysis, item: &Item) -> Option<DocumentSymbol> {
    #[allow(deprecated, reason = "the field has no default")]
    let symbol = |name: &Name, whole: Span, kind, detail, children| DocumentSymbol {
        name: name.text.to_string(),
        detail: Some(detail),
        kind,
        tags: None,
        deprecated: None,
        range: analysis.range(Span {
            start: whole.start.min(name.span.start),
            end: whole.end.max(name.span.end),
            ..whole
        }),
        selection_range: analysis.range(name.span),
        children: Some(children),
    };
    let declaration = analysis.declaration(item)?;
    let fields = declaration.fields().iter().map(|field| {
        symbol(&field.name, field.ty.span, SymbolKind::FIELD, declaration.source(field.ty.span), Vec::new())
    });
    let mut children: Vec<_> = fields.collect();
    let mut pending = Node::Item(item).children();
    while let Some(node) = pending.pop() {
        match node {
            Node::Item(nested) => children.extend(item_symbol(analysis, nested)),
            _ => pending.extend(node.children()),
        }
    }
    children.sort_by_key(|child| child.range.start);
    Some(symbol(item.name()?, item.span, symbol_kind(item), declaration.signature(), children))
}

/// The items whose names hold the query's letters, in order.
pub fn workspace_symbols(workspace: &Workspace, params: WorkspaceSymbolParams) -> Vec<WorkspaceSymbol> {
    let matches = |name: &&Name| {
        let mut letters = name.text.chars();
        params.query.chars().all(|wanted| letters.any(|letter| letter.eq_ignore_ascii_case(&wanted)))
    };
    let mut symbols = Vec::new();
    for path in workspace.files(None) {
        let (Ok(text), Some(uri)) = (workspace.text(&path), workspace.uri(&path)) else { continue };
        let lines = Lines::new(text.as_str().into(), workspace.encoding);
        walk(&parse_module(Modules::ROOT, &text).tree, |node| {
            if let Node::Item(item) = node
                && let Some(Name { text, span }) = item.name().filter(matches)
            {
                symbols.push(WorkspaceSymbol {
                    name: text.to_string(),
                    kind: symbol_kind(item),
                    tags: None,
                    container_name: path.file_stem().map(|stem| stem.to_string_lossy().into_owned()),
                    location: OneOf::Left(Location::new(uri.clone(), lines.range(span.start, span.end))),
                    data: None,
                });
            }
            true
        });
    }
    symbols.sort_by_key(|symbol| symbol.name.len());
    symbols.truncate(MAX_WORKSPACE_SYMBOLS);
    symbols
}

/// Brackets, comments and imports that span several lines. The line of a closing bracket stays in view.
pub fn folds(workspace: &Workspace, params: FoldingRangeParams) -> Option<Vec<FoldingRange>> {
    let analysis = workspace.analysis_of(&params.text_document.uri)?;
    let line = |offset| analysis.lines(Modules::ROOT).position(offset).line;
    let (mut ranges, mut open) = (Vec::new(), Vec::new());
    for token in analysis.tokens() {
        if token.kind.opens() {
            open.push(line(token.span.start));
        } else if let Some(start) = open.pop_if(|_| token.kind.closes()) {
            ranges.push((start, line(token.span.start).saturating_sub(token.starts_line.into()), None));
        }
    }
    let imports = analysis.syntax(Modules::ROOT).items.iter().filter(|item| matches!(item.kind, ItemKind::Use(_)));
    let imports = imports.map(|item| (item.span, FoldingRangeKind::Imports));
    let starts_line = |span: &&Span| {
        analysis.text()[..span.start as usize].chars().rev().take_while(|&c| c != '\n').all(char::is_whitespace)
    };
    let comments = analysis.lexed().comments.iter().filter(starts_line).map(|&span| (span, FoldingRangeKind::Comment));
    for (span, kind) in imports.chain(comments) {
        match ranges.last_mut() {
            Some((_, end, Some(last))) if *last == kind && *end + 1 == line(span.start) => *end = line(span.end),
            _ => ranges.push((line(span.start), line(span.end), Some(kind))),
        }
    }
    ranges.retain(|(start, end, _)| start < end);
    ranges.sort_by_key(|&(start, ..)| start);
    let fold = |(start_line, end_line, kind)| FoldingRange { start_line, end_line, kind, ..FoldingRange::default() };
    Some(ranges.into_iter().map(fold).collect())
}

const TOKEN_TYPES: [(SemanticTokenType, &[NameKind]); 7] = [
    (SemanticTokenType::NAMESPACE, &[NameKind::Module]),
    (SemanticTokenType::TYPE, &[NameKind::Type]),
    (SemanticTokenType::TYPE_PARAMETER, &[NameKind::TypeParameter]),
    (SemanticTokenType::FUNCTION, &[NameKind::Function, NameKind::Kernel]),
    (SemanticTokenType::PARAMETER, &[NameKind::Parameter, NameKind::Dimension]),
    (SemanticTokenType::VARIABLE, &[NameKind::Variable, NameKind::Constant]),
    (SemanticTokenType::PROPERTY, &[NameKind::Field]),
];

pub fn legend() -> SemanticTokensLegend {
    use SemanticTokenModifier as Modifier;
    SemanticTokensLegend {
        token_types: TOKEN_TYPES.map(|(token_type, _)| token_type).into(),
        token_modifiers: vec![Modifier::DECLARATION, Modifier::READONLY, Modifier::DEFAULT_LIBRARY],
    }
}

/// Names alone: the editor's own grammar colours the rest.
pub fn semantic_tokens(workspace: &Workspace, params: SemanticTokensParams) -> Option<SemanticTokens> {
    let analysis = workspace.analysis_of(&params.text_document.uri)?;
    let (mut data, mut previous, mut previous_end) = (Vec::new(), Position::default(), 0);
    for name in analysis.names() {
        if name.span.start < std::mem::replace(&mut previous_end, name.span.end) {
            continue;
        }
        let Range { start, end } = analysis.range(name.span);
        let modifiers = [
            name.definition == Some(name.span),
            matches!(name.kind, NameKind::Constant | NameKind::Dimension),
            name.definition.is_none_or(|definition| analysis.is_standard(definition.file)),
        ];
        data.push(SemanticToken {
            delta_line: start.line - previous.line,
            delta_start: start.character - if start.line == previous.line { previous.character } else { 0 },
            length: end.character.saturating_sub(start.character),
            token_type: TOKEN_TYPES.iter().position(|(_, kinds)| kinds.contains(&name.kind))? as u32,
            token_modifiers_bitset: modifiers.iter().enumerate().map(|(bit, &is_set)| u32::from(is_set) << bit).sum(),
        });
        previous = start;
    }
    Some(SemanticTokens { result_id: None, data })
}
