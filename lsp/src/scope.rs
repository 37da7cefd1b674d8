//! The local names in scope at a place, from the syntax tree alone.

use kern_grammar::ast::*;
use kern_grammar::visit::Node;
use kern_typeck::NameKind;

use crate::analysis::Analysis;
use crate::declarations::kind_of;

#[derive(Clone, Copy)]
pub struct Local<'a> {
    pub name: &'a Name,
    pub kind: NameKind,
    /// For an item that stands as a statement.
    pub item: Option<&'a Item>,
}

impl Analysis {
    /// Innermost first, so the first of a name is the one that it means.
    pub fn locals_at(&self, offset: u32) -> Vec<Local<'_>> {
        let mut scope = Scope { analysis: self, locals: Vec::new() };
        for node in self.nodes_at(offset) {
            match node {
                Node::Item(item) => scope.enter_item(item),
                Node::Block(block) => {
                    block.stmts.iter().take_while(|stmt| stmt.span.end <= offset).for_each(|stmt| scope.pass(stmt));
                }
                Node::Expr(Expr { kind: ExprKind::For { pattern, body, .. }, .. }) if body.span.start <= offset => {
                    scope.bind(pattern);
                }
                Node::Expr(Expr { kind: ExprKind::Closure(closure), .. }) => {
                    closure.params.iter().for_each(|(pattern, _)| scope.bind(pattern));
                }
                _ => {}
            }
        }
        scope.locals.reverse();
        scope.locals
    }
}

struct Scope<'a> {
    analysis: &'a Analysis,
    locals: Vec<Local<'a>>,
}

impl<'a> Scope<'a> {
    fn declare(&mut self, name: &'a Name, kind: NameKind) {
        self.locals.push(Local { name, kind, item: None });
    }

    fn bind(&mut self, pattern: &'a Pattern) {
        match pattern {
            Pattern::Name { name, .. } => self.declare(name, NameKind::Variable),
            Pattern::Tuple(items, _) => items.iter().for_each(|item| self.bind(item)),
            Pattern::Wildcard(_) => {}
        }
    }

    fn pass(&mut self, stmt: &'a Stmt) {
        match &stmt.kind {
            StmtKind::Let { pattern, .. } => self.bind(pattern),
            StmtKind::Shared { name, .. } => self.declare(name, NameKind::Variable),
            StmtKind::Item(item) => {
                self.locals.extend(item.name().map(|name| Local { name, kind: kind_of(item), item: Some(item) }));
            }
            _ => {}
        }
    }

    fn enter_item(&mut self, item: &'a Item) {
        let (generics, params) = match &item.kind {
            ItemKind::Function(function) => (&function.generics, &function.params[..]),
            ItemKind::Alias { generics, .. } | ItemKind::Struct { generics, .. } => (generics, &[][..]),
            _ => return,
        };
        for Generic { name, kind } in generics {
            let is_type = matches!(kind, GenericKind::Type(_));
            self.declare(name, if is_type { NameKind::TypeParameter } else { NameKind::Constant });
        }
        params.iter().for_each(|param| self.declare(&param.name, NameKind::Parameter));
        for param in params.iter().filter(|param| !matches!(param.mode, Mode::Out(_))) {
            let TypeKind::Memory(_, dims) = &param.ty.kind else { continue };
            for name in dims.iter().filter_map(lone_name) {
                let items = self.analysis.visible_items(Some(&name.text));
                let is_taken = items.iter().any(|item| item.kind() == NameKind::Constant)
                    || self.locals.iter().any(|local| local.name.text == name.text);
                if !is_taken {
                    self.declare(name, NameKind::Dimension);
                }
            }
        }
    }
}

fn lone_name(dim: &Dim) -> Option<&Name> {
    match dim {
        Dim::AnyRank(name) => Some(name),
        Dim::Expr(Expr { kind: ExprKind::Path(path), .. }) if path.segments.len() == 1 => path.segments.first(),
        _ => None,
    }
}
