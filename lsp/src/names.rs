//! What each name in the root file means.
//!
//! The checker says so for all that it checks. It leaves out the branches that constants rule out, and what follows
//! from an error. Those names are looked up here by scope, so that a rename does not miss them.

use std::collections::{BTreeMap, HashSet};

use kern_frontend::Modules;
use kern_grammar::ast::{ExprKind, Pattern, Stmt, StmtKind};
use kern_grammar::visit::{Node, walk};
use kern_grammar::{Kind, Span};
use kern_typeck::{NameKind, NameUse};

use crate::analysis::Analysis;
use crate::declarations::{Declaration, kind_of};

type Meaning = (Option<Span>, NameKind);

/// In the order of the text. The shorthand `Point { x }` gives two uses with one span, the field's first.
pub fn resolve(analysis: &Analysis) -> Vec<NameUse> {
    let is_name = |span: Span| span.file == Modules::ROOT && span.start < span.end;
    let mut names: Vec<NameUse> = analysis.program.index().names.iter().filter(|n| is_name(n.span)).cloned().collect();
    let known: HashSet<_> = names.iter().map(|name| (name.span, name.kind == NameKind::Field)).collect();
    let (declared, shorthands) = declared_and_shorthand(analysis);
    for (index, token) in analysis.tokens().iter().enumerate().filter(|(_, token)| token.kind.is_name()) {
        let span = token.span;
        let mut add =
            |(definition, kind): Meaning| names.push(NameUse { span, definition, kind, ty: None, value: None });
        let (as_field, as_other) = (known.contains(&(span, true)), known.contains(&(span, false)));
        let is_shorthand = shorthands.contains(&span);
        if is_shorthand && !as_field {
            field(analysis, index).into_iter().for_each(&mut add);
        }
        if !as_other && (is_shorthand || !as_field) {
            declared.get(&span).copied().or_else(|| look_up(analysis, index)).into_iter().for_each(add);
        }
    }
    names.sort_by_key(|name| (name.span, name.kind != NameKind::Field));
    names
}

/// The names whose meaning their node tells, and the names that stand for both a field and its value.
fn declared_and_shorthand(analysis: &Analysis) -> (BTreeMap<Span, Meaning>, HashSet<Span>) {
    let (mut declared, mut shorthands) = (BTreeMap::new(), HashSet::new());
    walk(analysis.syntax(Modules::ROOT), |node| {
        let mut declare = |span, kind| declared.insert(span, (Some(span), kind));
        match node {
            Node::Item(item) if let Some(declaration) = analysis.declaration(item) => {
                declaration.definition().map(|name| declare(name, kind_of(item)));
                declaration.fields().iter().for_each(|field| _ = declare(field.name.span, NameKind::Field));
            }
            Node::Pattern(Pattern::Name { name, .. })
            | Node::Stmt(Stmt { kind: StmtKind::Shared { name, .. }, .. }) => {
                declare(name.span, NameKind::Variable);
            }
            Node::Expr(expr) if let ExprKind::Struct(_, fields) = &expr.kind => {
                shorthands
                    .extend(fields.iter().filter(|(name, value)| name.span == value.span).map(|(name, _)| name.span));
            }
            _ => {}
        }
        true
    });
    (declared, shorthands)
}

fn meaning(declaration: &Declaration) -> Meaning {
    (declaration.definition(), declaration.kind())
}

fn look_up(analysis: &Analysis, token: usize) -> Option<Meaning> {
    let (span, word) = (analysis.tokens()[token].span, analysis.word(token));
    let (before, after) = (analysis.kind_before(token), analysis.kind(token + 1));
    let nodes = analysis.nodes_at(span.start);
    let is_typed = matches!(nodes.last(), Some(Node::Type(_))) || after == Kind::OpenBrace;
    let innermost = nodes.last().and_then(|node| if let Node::Expr(expr) = node { Some(&expr.kind) } else { None });
    match innermost {
        Some(ExprKind::Field(..)) => return field(analysis, token),
        Some(ExprKind::Struct(..)) if after == Kind::Colon => return field(analysis, token),
        Some(ExprKind::Method { .. }) if before == Kind::Dot => return analysis.callees(token).first().map(meaning),
        Some(ExprKind::Call(..) | ExprKind::Method { .. }) if after == Kind::Assign => {
            let callees = analysis.callees(analysis.call_around(span.start)?.name);
            let functions = callees.iter().filter(|callee| !callee.is_builtin).filter_map(Declaration::function);
            let param = functions.flat_map(|function| &function.params).find(|param| &*param.name.text == word)?;
            return Some((Some(param.name.span), NameKind::Parameter));
        }
        // Only `step` stands directly in a loop, and only the words of a launch form are followed by `(` in an item.
        Some(ExprKind::For { .. }) => return None,
        None if matches!(nodes.last(), Some(Node::Item(_)))
            && !matches!(after, Kind::Colon | Kind::Question | Kind::Comma | Kind::Gt) =>
        {
            return None;
        }
        _ => {}
    }
    let best = |items: Vec<Declaration>| {
        items.iter().min_by_key(|item| (item.kind() == NameKind::Type) != is_typed).map(meaning)
    };
    if before == Kind::PathSep {
        let module = analysis.module_named(analysis.word(token.wrapping_sub(2)))?;
        return best(analysis.items_of(module, true, Some(word)));
    }
    if let Some(file) = analysis.module_named(word).filter(|_| after == Kind::PathSep) {
        return Some((Some(Span { file, start: 0, end: 0 }), NameKind::Module));
    }
    let local = analysis.locals_at(span.start).into_iter().find(|local| &*local.name.text == word);
    let local = local.map(|local| (Some(local.name.span), local.kind));
    let item = || best(analysis.visible_items(Some(word)));
    // A local does not hide a function from a call.
    if after == Kind::OpenParen { item().or(local) } else { local.or_else(item) }
}

/// The field of this name, if only one struct of the program has one.
fn field(analysis: &Analysis, token: usize) -> Option<Meaning> {
    let modules = analysis.program.modules().modules.iter();
    let structs = modules.flat_map(|module| &module.syntax.items).filter_map(|item| analysis.declaration(item));
    let mut fields = structs.flat_map(|item| item.fields()).filter(|field| &*field.name.text == analysis.word(token));
    let only = fields.next().filter(|_| fields.next().is_none())?;
    Some((Some(only.name.span), NameKind::Field))
}
