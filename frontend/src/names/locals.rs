//! The walk that brings locals into scope, and ties each name to those that it may mean.

use std::sync::Arc;

use kern_grammar::ast::{self, Expr, ExprKind, StmtKind, TypeKind};
use kern_grammar::visit::Node;
use kern_grammar::{FileId, Span};
use rustc_hash::FxHashMap;

use super::{Local, LocalId, NameKind, Names, Namespace, Reference, Resolved, Role};

pub struct Walk<'a> {
    names: &'a Names,
    /// The file's text, for what did not parse.
    text: &'a str,
    /// The module whose items the code sees.
    module: FileId,
    innermost: FxHashMap<Arc<str>, [Option<LocalId>; 2]>,
    last: Option<LocalId>,
    /// Whether this is a factory's own code, whose variables are constants.
    in_factory: bool,
    found: Resolved,
}

impl<'a> Walk<'a> {
    pub(super) fn new(names: &'a Names, module: FileId, text: &'a str, found: Resolved) -> Walk<'a> {
        Walk { names, text, module, innermost: FxHashMap::default(), last: None, in_factory: false, found }
    }

    pub(super) fn finish(mut self) -> Resolved {
        self.found.references.sort_by_key(|reference| (reference.name.span, reference.role != Role::Field));
        self.found
    }

    fn refer(&mut self, name: &ast::Name, role: Role, qualifier: Option<Span>) {
        let is_lexical = qualifier.is_none() && !matches!(role, Role::Field | Role::Label(_));
        let innermost = self.innermost.get(&name.text).copied().filter(|_| is_lexical).unwrap_or_default();
        self.found.references.push(Reference {
            name: name.clone(),
            role,
            qualifier,
            innermost,
            last_visible: self.last,
        });
    }

    fn declare(&mut self, name: &ast::Name, kind: NameKind, is_constant: bool, item: Option<&Arc<ast::Item>>) {
        let id = LocalId(self.found.locals.len() as u32);
        let hides = self.innermost.entry(name.text.clone()).or_default()[kind.namespace() as usize].replace(id);
        let (previous, item) = (self.last.replace(id), item.cloned());
        self.found.locals.push(Local { name: name.clone(), kind, item, is_constant, hides, previous });
        self.refer(name, Role::Declares(name.span, kind), None);
    }

    /// What `visit` declares goes out of scope after it.
    fn scoped(&mut self, in_factory: bool, visit: impl FnOnce(&mut Self)) {
        let (mark, was_in_factory) = (self.last, std::mem::replace(&mut self.in_factory, in_factory));
        visit(self);
        while let Some(local) = self.found.local(self.last).filter(|_| self.last != mark) {
            self.innermost.entry(local.name.text.clone()).or_default()[local.kind.namespace() as usize] = local.hides;
            self.last = local.previous;
        }
        self.in_factory = was_in_factory;
    }

    pub fn top_level(&mut self, item: &ast::Item) {
        if let Some(name) = item.name() {
            self.refer(name, Role::Declares(name.span, NameKind::of(item)), None);
        }
        self.item(item);
    }

    fn item(&mut self, item: &ast::Item) {
        // A constant is computed where it stands, and any other item has a body of its own.
        let is_inline = matches!(item.kind, ast::ItemKind::Const { .. } | ast::ItemKind::Binding { .. });
        self.scoped(item.is_factory() || is_inline && self.in_factory, |this| {
            for generic in item.generics() {
                match &generic.kind {
                    ast::GenericKind::Const(_) => this.declare(&generic.name, NameKind::Constant, true, None),
                    ast::GenericKind::Type(bound) => {
                        bound.iter().for_each(|member| this.path(member, Role::Type));
                        this.declare(&generic.name, NameKind::TypeParameter, true, None);
                    }
                }
            }
            match &item.kind {
                ast::ItemKind::Function(function) => this.declare_params(&function.params, NameKind::Parameter),
                ast::ItemKind::Struct { fields, .. } if fields.iter().any(|field| field.dims().is_some()) => {
                    this.declare_params(fields, NameKind::Field)
                }
                ast::ItemKind::Struct { fields, .. } => fields
                    .iter()
                    .for_each(|field| this.refer(&field.name, Role::Declares(field.name.span, NameKind::Field), None)),
                ast::ItemKind::Error(name) => {
                    this.unparsed(name.as_ref().map_or(item.span, |name| name.span.after().to(item.span)))
                }
                _ => {}
            }
            // The argument of `allow` is a word, and no name.
            let is_allowed = |node: &Node| item.attribute("allow").is_some_and(|it| it.span.contains(node.span()));
            Node::Item(item).children().into_iter().filter(|node| !is_allowed(node)).for_each(|node| this.node(node));
        });
    }

    /// The values come first, then the dimensions, and then the arrays, which may use both.
    fn declare_params(&mut self, params: &[ast::Param], kind: NameKind) {
        let first = self.found.locals.len();
        let (arrays, values): (Vec<_>, Vec<_>) = params.iter().partition(|param| param.dims().is_some());
        for param in values {
            self.declare(&param.name, kind, param.is_const || self.in_factory, None);
        }
        let inputs = arrays.iter().filter(|param| !matches!(param.mode, ast::Mode::Out(_)));
        let dims: Vec<_> = inputs.filter_map(|param| param.dims()).flatten().collect();
        for name in dims.iter().filter_map(|dim| dim.lone_name()) {
            if !self.has_value(&name.text, first) {
                self.declare(name, NameKind::Dimension, false, None);
            }
        }
        for (_, name, other) in dims.iter().flat_map(|dim| dim.scaled_names()) {
            let is_new = |name: &ast::Name| !self.has_value(&name.text, first);
            if is_new(name) && !other.bare_name().is_some_and(is_new) {
                self.declare(name, NameKind::Dimension, false, None);
            }
        }
        arrays.into_iter().for_each(|param| self.declare(&param.name, kind, false, None));
    }

    /// Whether a name is a constant, or one of the locals from `first` on. If not, it can name a new dimension.
    fn has_value(&self, name: &str, first: usize) -> bool {
        let innermost = self.innermost.get(name).and_then(|ids| ids[Namespace::Values as usize]);
        let is_own = innermost.is_some_and(|id| id.0 as usize >= first);
        let mut entries = self.names.entries(self.module, name, Namespace::Values).iter();
        is_own
            || self.found.local(innermost).is_some_and(|local| local.is_constant)
            || entries.any(|entry| entry.item().is_none_or(|item| NameKind::of(item) == NameKind::Constant))
    }

    fn node(&mut self, node: Node) {
        match node {
            Node::Item(item) => self.item(item),
            Node::Block(_) => self.scoped(self.in_factory, |this| this.children(node)),
            Node::Stmt(stmt) => self.stmt(stmt),
            Node::Expr(expr) => self.expr(expr),
            Node::Type(ty) => self.ty(ty, Role::Type),
            Node::Pattern(ast::Pattern::Name { name, .. }) => {
                self.declare(name, NameKind::Variable, self.in_factory, None);
            }
            Node::Pattern(_) => self.children(node),
        }
    }

    fn children(&mut self, node: Node) {
        node.children().into_iter().for_each(|child| self.node(child));
    }

    fn stmt(&mut self, stmt: &ast::Stmt) {
        match &stmt.kind {
            StmtKind::Let { pattern, ty, value } => {
                ty.iter().for_each(|ty| self.ty(ty, Role::Type));
                self.expr(value);
                self.node(Node::Pattern(pattern));
            }
            StmtKind::Shared { name, .. } => {
                self.children(Node::Stmt(stmt));
                self.declare(name, NameKind::Variable, false, None);
            }
            StmtKind::Item(item) => {
                self.item(item);
                if let Some(name) = item.name() {
                    self.declare(name, NameKind::of(item), item.function().is_none(), Some(item));
                }
            }
            StmtKind::Error => self.unparsed(stmt.span),
            StmtKind::Assign { .. } | StmtKind::Expr { .. } => self.children(Node::Stmt(stmt)),
        }
    }

    fn ty(&mut self, ty: &ast::Type, role: Role) {
        match &ty.kind {
            TypeKind::Path(path) => return self.path(path, role),
            TypeKind::Memory(_, dims) => {
                for dim in dims {
                    if let ast::Dim::AnyRank(name) = dim {
                        self.value(name);
                    }
                }
            }
            _ => {}
        }
        self.children(Node::Type(ty));
    }

    /// A bare name as a value. One that declares a dimension has its reference already.
    fn value(&mut self, name: &ast::Name) {
        let innermost = self.innermost.get(&name.text).and_then(|ids| ids[Namespace::Values as usize]);
        if self.found.chain(innermost, |local| local.hides).take(2).all(|local| local.name.span != name.span) {
            self.refer(name, Role::Value, None);
        }
    }

    fn path(&mut self, path: &ast::Path, role: Role) {
        let mut qualifier = None;
        for (at, name) in path.segments.iter().enumerate() {
            self.refer(name, if at + 1 < path.segments.len() { Role::Qualifier } else { role }, qualifier);
            qualifier = Some(name.span);
        }
        for generic in &path.generics {
            match generic {
                ast::GenericArg::Type(ty) => self.ty(ty, Role::Any),
                ast::GenericArg::Const(value) => self.expr(value),
                ast::GenericArg::Named(label, value) => {
                    self.refer(label, Role::Label(path.last().span), None);
                    self.expr(value);
                }
            }
        }
    }

    fn call(&mut self, callee: &ast::Path, role: Role, arguments: &[ast::Argument]) {
        self.path(callee, role);
        for argument in arguments {
            argument.name.iter().for_each(|label| self.refer(label, Role::Label(callee.last().span), None));
            self.expr(&argument.value);
        }
    }

    pub fn expr(&mut self, expr: &Expr) {
        match &expr.kind {
            _ if let Some(name) = expr.bare_name() => self.value(name),
            ExprKind::Path(path) => self.path(path, Role::Value),
            ExprKind::Call(callee, arguments) if let ExprKind::Path(path) = &callee.kind => {
                self.call(path, Role::Callee, arguments);
            }
            ExprKind::Method { receiver, name, arguments } => {
                self.expr(receiver);
                self.call(name, Role::Method, arguments);
            }
            ExprKind::Field(base, name) => {
                self.expr(base);
                self.refer(name, Role::Field, None);
            }
            ExprKind::Struct(path, fields, base) => {
                self.path(path, Role::Type);
                for (name, value) in fields {
                    self.refer(name, Role::Field, None);
                    self.expr(value);
                }
                base.iter().for_each(|base| self.expr(base));
            }
            ExprKind::Closure(_) => self.scoped(false, |this| this.children(Node::Expr(expr))),
            ExprKind::For { pattern, body, .. } => {
                let head = Node::Expr(expr).children().into_iter().filter(|node| matches!(node, Node::Expr(_)));
                head.for_each(|node| self.node(node));
                self.scoped(self.in_factory, |this| {
                    this.node(Node::Pattern(pattern));
                    this.node(Node::Block(body));
                });
            }
            ExprKind::Error => self.unparsed(expr.span),
            _ => self.children(Node::Expr(expr)),
        }
    }

    /// Each word of text that did not parse may be a use of something.
    fn unparsed(&mut self, span: Span) {
        let text = self.text.get(span.range()).unwrap_or_default();
        let tokens = kern_grammar::lex(span.file, text).tokens;
        let placed = |own: Span| Span { start: span.start + own.start, end: span.start + own.end, ..span };
        for (at, token) in tokens.iter().enumerate().filter(|(_, token)| token.kind.is_name()) {
            let is_qualified = at >= 2 && tokens[at - 1].kind == kern_grammar::Kind::PathSep;
            let name = ast::Name { text: text[token.span.range()].into(), span: placed(token.span) };
            self.refer(&name, Role::Any, is_qualified.then(|| placed(tokens[at - 2].span)));
        }
    }
}
