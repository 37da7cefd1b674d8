//! Name resolution: what each name refers to, as far as that can be told without types.
//!
//! It runs once, before checking, over all of the user's code, whether or not any instance will reach it. An item of
//! the standard library waits for the first question about it. The checker, its lints and the language server all read
//! the result. What types decide is left to the checker: which overload a call takes, and whose field or method
//! follows a `.`.

mod items;
mod locals;
mod meaning;

use std::sync::{Arc, OnceLock};

pub use items::{Entry, GroupName, ModuleScope, Namespace, Target, duplicate, suggest};
use kern_grammar::{FileId, Span, ast};
use locals::Walk;

use crate::{Diagnostic, Modules};

#[derive(Default)]
pub struct Names {
    scopes: Vec<ModuleScope>,
    files: Vec<FileNames>,
}

#[derive(Default)]
struct FileNames {
    resolved: Resolved,
    /// The items of a standard module, in order.
    deferred: Vec<(Arc<ast::Item>, OnceLock<Resolved>)>,
}

/// The names of one stretch of text.
#[derive(Default)]
struct Resolved {
    locals: Vec<Local>,
    /// In the order of the text.
    references: Vec<Reference>,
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
        names.files.resize_with(modules.modules.len(), FileNames::default);
        let errors = names.collect_items(modules);
        for (at, (module, source)) in modules.modules.iter().zip(modules.sources.files()).enumerate() {
            let items = module.syntax.items.iter();
            if source.standard {
                names.files[at].deferred = items.map(|item| (item.clone(), OnceLock::new())).collect();
            } else {
                let imports = std::mem::take(&mut names.files[at].resolved);
                let mut walk = Walk::new(&names, FileId(at as u32), &source.text, imports);
                items.for_each(|item| walk.top_level(item));
                names.files[at].resolved = walk.finish();
            }
        }
        (names, errors)
    }

    /// Resolves an expression of the host, which sees the root file's items.
    pub fn add_expression(&mut self, modules: &Modules, expr: &ast::Expr) {
        self.files.resize_with(modules.modules.len(), FileNames::default);
        let mut walk = Walk::new(self, Modules::ROOT, &modules.sources.file(expr.span.file).text, Resolved::default());
        walk.expr(expr);
        self.files[expr.span.file.0 as usize].resolved = walk.finish();
    }

    /// The names within a span, in order. The shorthand `Point { x }` is a field and then a value.
    pub fn within(&self, span: Span) -> &[Reference] {
        let all = &self.around(span).references;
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
        self.around(span).chain(innermost, |local| local.hides)
    }

    /// All the locals in scope at the last name that starts no later than `span`, the innermost first.
    pub fn in_scope(&self, span: Span) -> impl Iterator<Item = &Local> {
        let resolved = self.around(span);
        let all = &resolved.references;
        let nearest = all[..all.partition_point(|it| it.name.span.start <= span.start)].last();
        resolved.chain(nearest.and_then(|it| it.last_visible), |local| local.previous)
    }

    /// The names within `span` that may mean the local that is `declared` there, its declaration among them.
    pub fn uses(&self, declared: Span, span: Span) -> impl Iterator<Item = &Reference> {
        let resolved = self.around(span);
        let means = move |id: &Option<LocalId>| resolved.local(*id).is_some_and(|local| local.name.span == declared);
        self.within(span).iter().filter(move |reference| reference.innermost.iter().any(means))
    }

    fn around(&self, span: Span) -> &Resolved {
        static NOTHING: Resolved = Resolved { locals: Vec::new(), references: Vec::new() };
        let Some(FileNames { resolved, deferred }) = self.files.get(span.file.0 as usize) else { return &NOTHING };
        let at = deferred.partition_point(|(item, _)| item.span.end <= span.start);
        let Some((item, own)) = deferred.get(at) else { return resolved };
        own.get_or_init(|| {
            let mut walk = Walk::new(self, span.file, "", Resolved::default());
            walk.top_level(item);
            walk.finish()
        })
    }
}

impl Resolved {
    fn local(&self, id: Option<LocalId>) -> Option<&Local> {
        Some(&self.locals[id?.0 as usize])
    }

    fn chain(&self, first: Option<LocalId>, next: fn(&Local) -> Option<LocalId>) -> impl Iterator<Item = &Local> {
        std::iter::successors(self.local(first), move |local| self.local(next(local)))
    }
}
