//! What may be written at the cursor.
//!
//! The file is checked again with a made-up name there, so that `warp.` and `f(x, ` become code that has a meaning.

use std::collections::HashSet;
use std::path::Path;

use kern_frontend::names::NameKind;
use kern_frontend::{Imported, Modules};
use kern_grammar::ast::{Expr, ExprKind, Item, ItemKind};
use kern_grammar::visit::Node;
use kern_grammar::{Kind, Span};
use kern_ir::Scalar;
use kern_typeck::BuiltinFunction;
use kern_typeck::index::{NameUse, Receiver, selectors};
use lsp_types::*;

use super::markdown;
use crate::analysis::Analysis;
use crate::declarations::Declaration;
use crate::workspace::{Drafts, Workspace};

const MARKER: &str = "__cursor__";

const ITEM_WORDS: &[&str] = &["const", "fn", "host", "kernel", "pub", "struct", "type", "use"];
const STATEMENT_WORDS: &[&str] =
    &["let", "shared", "const", "for", "while", "loop", "else", "break", "continue", "return"];
const VALUE_WORDS: &[&str] = &["if", "true", "false"];
const LAUNCH_WORDS: &[&str] = &["threads", "grid", "block", "requires"];
const BOUNDS: &[&str] = &["Float", "Signed", "Unsigned", "Int", "Num", "Scalar", "Float8"];
const ATTRIBUTES: &[&str] = &[
    "allow(unused)",
    "allow(elementwise)",
    "backward",
    "name",
    "operator",
    "reproducible",
    "stages",
    "strided",
    "test",
    "unchecked",
    "unroll",
    "warps",
];
const TYPE_CONSTANTS: &[&str] = &["MIN", "MAX", "BITS", "NAME", "INFINITY", "NAN", "EPSILON"];

pub fn complete(workspace: &Workspace, params: CompletionParams) -> Option<Vec<CompletionItem>> {
    let TextDocumentPositionParams { text_document, position } = params.text_document_position;
    let path = workspace.path(&text_document.uri);
    let mut text = workspace.text(&path).ok()?;
    let offset = crate::lines::Lines::new(text.as_str().into(), workspace.encoding).offset(position);
    let trigger = params.context.and_then(|context| context.trigger_character);
    if trigger.as_deref() == Some(":") && !text[..offset as usize].ends_with("::") {
        return None;
    }
    text.insert_str(offset as usize, MARKER);
    let analysis = workspace.analyse(&path, &Drafts::from([(path.clone(), text)]))?;
    let token = analysis.token_from(offset + 1).checked_sub(1)?;
    let span = Some(analysis.tokens()[token].span).filter(|span| offset < span.end)?;
    let is_string = analysis.word(token).starts_with('"');
    let replaced = analysis.lines(Modules::ROOT).range(span.start + u32::from(is_string), offset);
    let mut menu = Menu { analysis: &analysis, token, span, replaced, items: Vec::new(), seen: HashSet::new() };
    if is_string {
        menu.selectors("");
    } else if analysis.kind(token) == Kind::Name && trigger.as_deref() != Some("\"") {
        menu.fill(workspace, &path);
    }
    Some(menu.items)
}

/// The items are offered in the order in which they are added, and the first of a label hides the rest.
struct Menu<'a> {
    analysis: &'a Analysis,
    /// The word at the cursor, with the marker in it.
    token: usize,
    span: Span,
    replaced: Range,
    items: Vec<CompletionItem>,
    seen: HashSet<String>,
}

fn item_kind(kind: NameKind) -> CompletionItemKind {
    match kind {
        NameKind::Module => CompletionItemKind::MODULE,
        NameKind::Type => CompletionItemKind::STRUCT,
        NameKind::TypeParameter => CompletionItemKind::TYPE_PARAMETER,
        NameKind::Function | NameKind::Kernel => CompletionItemKind::FUNCTION,
        NameKind::Constant => CompletionItemKind::CONSTANT,
        NameKind::Parameter | NameKind::Dimension | NameKind::Variable => CompletionItemKind::VARIABLE,
        NameKind::Field => CompletionItemKind::FIELD,
    }
}

impl<'a> Menu<'a> {
    fn add(&mut self, label: &str, kind: CompletionItemKind, detail: Option<String>, doc: &str) {
        if label.contains(MARKER) || !self.seen.insert(label.to_owned()) {
            return;
        }
        let text = if label.ends_with(" =") { format!("{label} ") } else { label.to_owned() };
        self.items.push(CompletionItem {
            label: label.to_owned(),
            kind: Some(kind),
            detail,
            documentation: (!doc.is_empty()).then(|| Documentation::MarkupContent(markdown(doc))),
            sort_text: Some(format!("{:05}", self.items.len())),
            text_edit: Some(CompletionTextEdit::Edit(TextEdit::new(self.replaced, text))),
            ..CompletionItem::default()
        });
    }

    fn words<'w>(&mut self, words: impl IntoIterator<Item = &'w &'w str>, kind: CompletionItemKind) {
        words.into_iter().for_each(|word| self.add(word, kind, None, ""));
    }

    fn declarations(&mut self, items: Vec<Declaration>, is_wanted: impl Fn(NameKind) -> bool) {
        for item in items.iter().filter(|item| is_wanted(item.kind())) {
            self.add(item.name, item_kind(item.kind()), Some(item.signature()), &item.item.doc);
        }
    }

    /// The kind of the token `count` before the cursor's.
    fn behind(&self, count: usize) -> Kind {
        self.analysis.kind(self.token.wrapping_sub(count))
    }

    fn fill(&mut self, workspace: &Workspace, path: &Path) {
        use Kind::*;
        let nodes = self.analysis.nodes_at(self.span.start);
        let is_in_body = nodes.iter().any(|node| matches!(node, Node::Block(_) | Node::Expr(_)));
        let is_type = matches!(nodes.last(), Some(Node::Type(_)));
        let keywords = CompletionItemKind::KEYWORD;
        match (self.behind(1), nodes.last()) {
            _ if let Some(first) = self.use_keyword() => self.imports(workspace, path, first),
            (Dot, _) => self.members(),
            (PathSep, _) => self.qualified(is_type),
            (OpenBracket, _) if self.behind(2) == Hash => self.words(ATTRIBUTES, keywords),
            (Host, _) => self.words(&["fn"], keywords),
            (Let, _) => self.words(&["mut"], keywords),
            // A new name is the user's to choose.
            (Fn | Kernel | Struct | Type | Const | Shared | For, _) | (_, Some(Node::Pattern(_))) => {}
            (Colon | Mut | Out | Arrow | As, _) if is_type || !is_in_body => self.types(),
            _ if is_type => {
                self.types();
                self.values();
            }
            (Pipe, _) if !is_in_body => self.types(),
            (CloseParen, _) if !is_in_body => self.words(LAUNCH_WORDS, keywords),
            (Semicolon | CloseBrace | CloseBracket | Pub, _) if !is_in_body => self.words(ITEM_WORDS, keywords),
            (OpenParen | Comma | OpenBrace | Lt, Some(Node::Item(_))) => {}
            (Name | Number | CloseParen | CloseBracket, _) if !self.analysis.tokens()[self.token].starts_line => {
                self.words(&["as", "in", "step"], keywords);
            }
            (before, _) => {
                self.missing_fields(&nodes);
                if matches!(before, OpenParen | Comma | Assign) {
                    self.selectors("\"");
                    self.named_arguments();
                }
                self.values();
                self.words(VALUE_WORDS, keywords);
                if matches!(before, Semicolon | OpenBrace | CloseBrace | CloseBracket) {
                    self.words(STATEMENT_WORDS, keywords);
                }
            }
        }
    }

    fn modules(&mut self) {
        for (name, _) in self.analysis.imported_modules() {
            self.add(name, CompletionItemKind::MODULE, None, "");
        }
    }

    fn locals(&mut self, is_wanted: impl Fn(NameKind) -> bool) {
        let analysis = self.analysis;
        for local in analysis.program.names().in_scope(self.span).filter(|local| is_wanted(local.kind)) {
            let item = local.item.as_deref();
            let ty = analysis.name_at(local.name.span.start).and_then(NameUse::known_type);
            let detail = item
                .and_then(|item| analysis.declaration(item))
                .map(|item| item.signature())
                .or(ty.map(ToString::to_string));
            self.add(&local.name.text, item_kind(local.kind), detail, "");
        }
    }

    fn scalars(&mut self) {
        self.words(&Scalar::ALL.map(Scalar::name), CompletionItemKind::STRUCT);
    }

    fn values(&mut self) {
        self.locals(|_| true);
        self.modules();
        self.declarations(self.analysis.visible_items(None), |_| true);
        self.scalars();
    }

    fn types(&mut self) {
        let is_type = |kind| matches!(kind, NameKind::Type | NameKind::TypeParameter);
        self.locals(is_type);
        self.scalars();
        self.declarations(self.analysis.visible_items(None), is_type);
        self.words(&["vec2", "vec3", "vec4", "f8e4m3", "f8e5m2", "str"], CompletionItemKind::STRUCT);
        self.modules();
        let mut before = (1..=self.token).map(|count| self.behind(count));
        let opener = before.find(|kind| matches!(kind, Kind::Lt | Kind::OpenParen | Kind::OpenBrace | Kind::Semicolon));
        match (opener, self.behind(1)) {
            (Some(Kind::Lt), _) => self.words(BOUNDS, CompletionItemKind::INTERFACE),
            (Some(Kind::OpenParen), Kind::Colon) => self.words(&["mut", "out"], CompletionItemKind::KEYWORD),
            _ => {}
        }
    }

    /// After a `.`: fields, and the functions that take the receiver first.
    fn members(&mut self) {
        for (name, ty) in self.analysis.program.index().receivers.get(&self.span).into_iter().flat_map(Receiver::fields)
        {
            self.add(&name, CompletionItemKind::FIELD, Some(ty.to_string()), "");
        }
        for item in self.analysis.methods(self.token, None) {
            // A builtin that takes anything at all would be offered after every `.`.
            if !item.is_builtin || BuiltinFunction::named(item.name).is_some_and(BuiltinFunction::takes_array) {
                self.add(item.name, CompletionItemKind::METHOD, Some(item.signature()), &item.item.doc);
            }
        }
    }

    /// After a `::`: a module's items, or a number type's constants.
    fn qualified(&mut self, is_type: bool) {
        let qualifier = self.analysis.word(self.token.wrapping_sub(2));
        let Some(module) = self.analysis.module_named(qualifier) else {
            let is_integer = Scalar::from_name(qualifier).is_some_and(|scalar| !scalar.is_float());
            return self.words(&TYPE_CONSTANTS[..if is_integer { 4 } else { 7 }], CompletionItemKind::CONSTANT);
        };
        self.declarations(self.analysis.items_of(module, true, None), |kind| !is_type || kind == NameKind::Type);
        if self.analysis.program.modules().standard("coop") == Some(module) {
            self.words(&["Block", "Warp", "Group"], CompletionItemKind::STRUCT);
        }
    }

    /// The `use` that the cursor is part of.
    fn use_keyword(&self) -> Option<usize> {
        let is_part =
            |kind: Kind| kind.is_name() || matches!(kind, Kind::PathSep | Kind::OpenBrace | Kind::Comma | Kind::As);
        (0..self.token).rfind(|&at| !is_part(self.analysis.kind(at))).filter(|&at| self.analysis.kind(at) == Kind::Use)
    }

    fn imports(&mut self, workspace: &Workspace, path: &Path, keyword: usize) {
        let segments = (keyword + 1..self.token).filter(|&at| self.analysis.kind(at + 1) == Kind::PathSep);
        let folder: std::path::PathBuf = segments.map(|at| self.analysis.word(at)).collect();
        for (name, imported) in &self.analysis.program.modules().modules[Modules::ROOT.0 as usize].imports {
            if let (Imported::Item(module, _), true) = (imported, name.span == self.span) {
                self.declarations(self.analysis.items_of(*module, true, None), |_| true);
            }
        }
        if folder.as_os_str().is_empty() {
            self.words(&Vec::from_iter(kern_stdlib::public_modules()), CompletionItemKind::MODULE);
        }
        for root in path.parent().into_iter().chain(workspace.include.iter().map(|root| root.as_path())) {
            let mut entries: Vec<_> =
                root.join(&folder).read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
            entries.sort();
            let is_source = |entry: &Path| entry.extension().is_some_and(|extension| extension == "kern");
            let has_sources =
                |entry: &Path| entry.read_dir().into_iter().flatten().flatten().any(|inner| is_source(&inner.path()));
            for entry in entries.iter().filter(|entry| *entry != path && (is_source(entry) || has_sources(entry))) {
                self.add(
                    &entry.file_stem().unwrap_or_default().to_string_lossy(),
                    CompletionItemKind::MODULE,
                    None,
                    "",
                );
            }
        }
    }

    /// In `Point { x: 1, .. }`, the fields that are not there yet.
    fn missing_fields(&mut self, nodes: &[Node]) {
        let Some(Node::Expr(Expr { kind: ExprKind::Struct(path, given, _), .. })) = nodes.iter().rev().nth(1) else {
            return;
        };
        let name = path.segments.last().and_then(|name| self.analysis.name_at(name.span.start));
        let item = name.and_then(|name| self.analysis.item_around(name.definition?));
        let Some(item @ Declaration { item: Item { kind: ItemKind::Struct { .. }, .. }, .. }) = item else { return };
        if given.iter().any(|(name, _)| name.span == self.span) {
            for field in item.fields().iter().filter(|field| given.iter().all(|(name, _)| name.text != field.name.text))
            {
                self.add(&field.name.text, CompletionItemKind::FIELD, Some(item.source(field.ty.span)), "");
            }
        }
    }

    fn named_arguments(&mut self) {
        let Some(call) = self.analysis.call_around(self.span.start).filter(|_| self.behind(1) != Kind::Assign) else {
            return;
        };
        let positional = call.position - call.earlier_labels.len();
        for callee in self.analysis.callees(call.name).iter().filter(|callee| !callee.is_builtin) {
            let params = callee.function().into_iter().flat_map(|function| function.params.iter().skip(positional));
            for param in params.filter(|param| !call.earlier_labels.contains(&&*param.name.text)) {
                self.add(
                    &format!("{} =", param.name.text),
                    CompletionItemKind::PROPERTY,
                    Some(callee.source(param.span)),
                    "",
                );
            }
        }
    }

    /// The strings that the argument at the cursor may be, each between two of `quote`.
    fn selectors(&mut self, quote: &str) {
        let Some(call) = self.analysis.call_around(self.span.start) else { return };
        for callee in self.analysis.callees(call.name).into_iter().filter(|callee| !callee.is_builtin) {
            let param = callee.function().and_then(|function| function.params.get(call.parameter(function)?));
            for text in
                param.map(|param| selectors(self.analysis.program.names(), callee.item, param)).unwrap_or_default()
            {
                self.add(&format!("{quote}{text}{quote}"), CompletionItemKind::ENUM_MEMBER, None, "");
            }
        }
    }
}
