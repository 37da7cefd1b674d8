//! Name resolution: what each name refers to, as far as that can be told without types.
//!
//! It runs once, before checking, over all code, whether or not any instance will reach it. The checker, its lints and
//! the language server all read the result. What types decide is left to the checker: which overload a call takes,
//! and whose field or method follows a `.`.

mod items;
mod locals;
mod meaning;

use std::sync::Arc;

pub use items::{Entry, GroupName, ModuleScope, Namespace, Target, duplicate, suggest};
use kern_grammar::{FileId, Span, ast};

use crate::{Diagnostic, Modules};

#[derive(Default)]
pub struct Names {
    scopes: Vec<ModuleScope>,
    locals: Vec<Local>,
    /// For each file, in the order of its text.
    references: Vec<Vec<Reference>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameKind {
    Module,
    Type,
    TypeParameter,
    Function,
    Kernel,
    Constant,
    Parameter,
    Dimension,
    Variable,
    Field,
}

#[derive(Clone, Copy, PartialEq)]
struct LocalId(u32);

/// Whatever is declared within an item: a generic, a parameter, a dimension, a variable or another item.
pub struct Local {
    pub name: ast::Name,
    pub kind: NameKind,
    pub item: Option<Arc<ast::Item>>,
    /// Whether it has a value at compile time, so that the items within its scope can use it.
    is_constant: bool,
    /// The local of the same name that it hides.
    hides: Option<LocalId>,
    /// The local that came into scope before it.
    previous: Option<LocalId>,
}

/// One occurrence of a name.
pub struct Reference {
    pub name: ast::Name,
    pub role: Role,
    /// The name before its `::`.
    pub qualifier: Option<Span>,
    /// The innermost local of this name in each [`Namespace`].
    innermost: [Option<LocalId>; 2],
    /// The last local that came into scope before it.
    last_visible: Option<LocalId>,
}

/// What a name's place in the syntax says of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// It declares or imports this.
    Declares(Span, NameKind),
    Value,
    Callee,
    Method,
    Type,
    /// It stands before a `::`.
    Qualifier,
    Field,
    /// It names an argument of the callee whose name is here.
    Label(Span),
    /// A generic argument, or a word in text that did not parse.
    Any,
}

impl NameKind {
    pub fn of(item: &ast::Item) -> NameKind {
        match &item.kind {
            ast::ItemKind::Use(_) => NameKind::Module,
            ast::ItemKind::Const { .. } => NameKind::Constant,
            ast::ItemKind::Alias { .. } | ast::ItemKind::Struct { .. } => NameKind::Type,
            _ if item.is_kernel() => NameKind::Kernel,
            _ => NameKind::Function,
        }
    }

    pub fn namespace(self) -> Namespace {
        if matches!(self, NameKind::Type | NameKind::TypeParameter) { Namespace::Types } else { Namespace::Values }
    }
}

impl Names {
    /// The errors are about items that clash, and imports of items that are not there.
    pub fn resolve(modules: &Modules) -> (Names, Vec<Diagnostic>) {
        let mut names = Names::default();
        names.references.resize_with(modules.modules.len(), Vec::new);
        let errors = names.collect_items(modules);
        for (file, module) in modules.modules.iter().enumerate() {
            let file = FileId(file as u32);
            locals::resolve(&mut names, modules, file, file, |walk| {
                module.syntax.items.iter().for_each(|item| walk.top_level(item));
            });
        }
        (names, errors)
    }

    /// Resolves an expression of the host, which sees the root file's items.
    pub fn add_expression(&mut self, modules: &Modules, expr: &ast::Expr) {
        self.references.resize_with(modules.modules.len(), Vec::new);
        locals::resolve(self, modules, expr.span.file, Modules::ROOT, |walk| walk.expr(expr));
    }

    /// The names within a span, in order. The shorthand `Point { x }` is a field and then a value.
    pub fn within(&self, span: Span) -> &[Reference] {
        let all = self.references.get(span.file.0 as usize).map_or(&[][..], Vec::as_slice);
        let from = &all[all.partition_point(|it| it.name.span.start < span.start)..];
        &from[..from.iter().take_while(|it| it.name.span.end <= span.end).count()]
    }

    /// The name that is exactly this span.
    pub fn at(&self, span: Span) -> Option<&Reference> {
        self.within(span).iter().rfind(|it| it.name.span == span)
    }

    /// The locals that the name at `span` may mean, the innermost first. A call looks past those that hold no function.
    pub fn locals(&self, span: Span, namespace: Namespace) -> impl Iterator<Item = &Local> {
        let innermost = self.at(span).and_then(|reference| reference.innermost[namespace as usize]);
        std::iter::successors(self.local(innermost), |local| self.local(local.hides))
    }

    /// All the locals in scope at the last name that starts no later than `span`, the innermost first.
    pub fn in_scope(&self, span: Span) -> impl Iterator<Item = &Local> {
        let all = &self.references[span.file.0 as usize];
        let nearest = all[..all.partition_point(|it| it.name.span.start <= span.start)].last();
        std::iter::successors(self.local(nearest.and_then(|it| it.last_visible)), |local| self.local(local.previous))
    }

    /// The names within `span` that may mean the local that is `declared` there, its declaration among them.
    pub fn uses(&self, declared: Span, span: Span) -> impl Iterator<Item = &Reference> {
        let means = move |id: &Option<LocalId>| self.local(*id).is_some_and(|local| local.name.span == declared);
        self.within(span).iter().filter(move |reference| reference.innermost.iter().any(means))
    }

    fn local(&self, id: Option<LocalId>) -> Option<&Local> {
        Some(&self.locals[id?.0 as usize])
    }
}
