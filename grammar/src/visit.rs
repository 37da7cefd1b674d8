//! Walks over the syntax tree, for tools that care about a few kinds of node.

use crate::Span;
use crate::ast::*;

#[derive(Clone, Copy, Debug)]
pub enum Node<'a> {
    Item(&'a Item),
    Block(&'a Block),
    Stmt(&'a Stmt),
    Expr(&'a Expr),
    Type(&'a Type),
    Pattern(&'a Pattern),
}

/// Calls `visit` on each node of the module, parents first. It says whether to go on to the node's children.
pub fn walk<'a>(module: &'a Module, mut visit: impl FnMut(Node<'a>) -> bool) {
    let mut pending: Vec<Node> = module.items.iter().rev().map(|item| Node::Item(item)).collect();
    while let Some(node) = pending.pop() {
        if visit(node) {
            pending.extend(node.children().into_iter().rev());
        }
    }
}

impl<'a> Node<'a> {
    pub fn span(self) -> Span {
        match self {
            Node::Item(item) => item.span,
            Node::Block(block) => block.span,
            Node::Stmt(stmt) => stmt.span,
            Node::Expr(expr) => expr.span,
            Node::Type(ty) => ty.span,
            Node::Pattern(pattern) => pattern.span(),
        }
    }

    /// In the order of the text.
    pub fn children(self) -> Vec<Node<'a>> {
        let mut children = Children(Vec::new());
        match self {
            Node::Item(item) => children.of_item(item),
            Node::Block(block) => {
                children.0.extend(block.stmts.iter().map(Node::Stmt));
                children.exprs(block.tail.as_deref());
            }
            Node::Stmt(stmt) => children.of_stmt(stmt),
            Node::Expr(expr) => children.of_expr(expr),
            Node::Type(ty) => children.of_type(ty),
            Node::Pattern(Pattern::Tuple(items, _) | Pattern::Array(items, _)) => {
                children.0.extend(items.iter().map(Node::Pattern))
            }
            Node::Pattern(_) => {}
        }
        children.0
    }
}

struct Children<'a>(Vec<Node<'a>>);

impl<'a> Children<'a> {
    fn exprs(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) {
        self.0.extend(exprs.into_iter().map(Node::Expr));
    }

    fn types(&mut self, types: impl IntoIterator<Item = &'a Type>) {
        self.0.extend(types.into_iter().map(Node::Type));
    }

    fn attributes(&mut self, attributes: &'a [Attribute]) {
        self.exprs(attributes.iter().flat_map(|attribute| &attribute.arguments));
    }

    fn generics(&mut self, generics: &'a [Generic]) {
        for generic in generics {
            if let GenericKind::Const(ty) = &generic.kind {
                self.types([ty]);
            }
            self.exprs(&generic.default);
        }
    }

    fn path(&mut self, path: &'a Path) {
        self.0.extend(path.generics.iter().map(|argument| match argument {
            GenericArg::Type(ty) => Node::Type(ty),
            GenericArg::Const(value) | GenericArg::Named(_, value) => Node::Expr(value),
        }));
    }

    fn of_item(&mut self, item: &'a Item) {
        self.attributes(&item.attributes);
        match &item.kind {
            ItemKind::Use(_) | ItemKind::Error(_) => {}
            ItemKind::Const { ty, value, .. } => {
                self.types(ty);
                self.exprs([value]);
            }
            ItemKind::Alias { generics, ty, .. } => {
                self.generics(generics);
                self.types([ty]);
            }
            ItemKind::Struct { generics, fields, .. } => {
                self.generics(generics);
                self.types(fields.iter().map(|field| &field.ty));
            }
            ItemKind::Binding { value, .. } => self.exprs([value]),
            ItemKind::Function(function) => {
                self.generics(&function.generics);
                for param in &function.params {
                    self.types([&param.ty]);
                    self.exprs(&param.default);
                }
                self.types(&function.result);
                if let Some(Launch { form, requires, .. }) = &function.launch {
                    match form {
                        Form::Threads(extents) | Form::Tiles(extents) => self.exprs(extents),
                        Form::Blocks { grid, block } => self.exprs(grid.iter().chain(block)),
                        Form::Host | Form::Single | Form::Error => {}
                    }
                    self.exprs(requires);
                }
                self.0.push(Node::Block(&function.body));
            }
        }
    }

    fn of_stmt(&mut self, stmt: &'a Stmt) {
        match &stmt.kind {
            StmtKind::Let { pattern, ty, value } => {
                self.0.push(Node::Pattern(pattern));
                self.types(ty);
                self.exprs([value]);
            }
            StmtKind::Shared { attributes, ty, .. } => {
                self.attributes(attributes);
                self.types([ty]);
            }
            StmtKind::Assign { target, value, .. } => self.exprs([target, value]),
            StmtKind::Expr { expr, .. } => self.exprs([expr]),
            StmtKind::Item(item) => self.0.push(Node::Item(item)),
            StmtKind::Error => {}
        }
    }

    fn of_type(&mut self, ty: &'a Type) {
        match &ty.kind {
            TypeKind::Path(path) => self.path(path),
            TypeKind::Array(item, count) => self.0.extend([Node::Type(item), Node::Expr(count)]),
            TypeKind::Tuple(items) => self.types(items),
            TypeKind::Memory(item, dims) => {
                self.types([&**item]);
                self.exprs(dims.iter().filter_map(|dim| if let Dim::Expr(expr) = dim { Some(expr) } else { None }));
            }
            TypeKind::Function(params, result) => self.types(params.iter().chain(result.as_deref())),
            TypeKind::Kernel | TypeKind::Error => {}
        }
    }

    fn of_expr(&mut self, expr: &'a Expr) {
        use ExprKind::*;
        match &expr.kind {
            Int(..) | Float(..) | Bool(_) | Str(_) | Continue | Error => {}
            Path(path) => self.path(path),
            Paren(value) | Unary(_, value) | Field(value, _) => self.exprs([&**value]),
            Tuple(items) | Array(items) => self.exprs(items),
            Repeat(left, right) | Binary(_, left, right) => self.exprs([&**left, right]),
            Struct(path, fields, base) => {
                self.path(path);
                self.exprs(fields.iter().map(|(_, value)| value).chain(base.as_deref()));
            }
            Cast(value, ty) => self.0.extend([Node::Expr(value), Node::Type(ty)]),
            Index(value, indices) => {
                self.exprs([&**value]);
                for index in indices {
                    match index {
                        crate::ast::Index::At(at) => self.exprs([at]),
                        crate::ast::Index::Slice { start, end, .. } => self.exprs(start.iter().chain(end)),
                    }
                }
            }
            Call(callee, arguments) => {
                self.exprs([&**callee].into_iter().chain(arguments.iter().map(|argument| &argument.value)));
            }
            Method { receiver, name, arguments } => {
                self.exprs([&**receiver]);
                self.path(name);
                self.exprs(arguments.iter().map(|argument| &argument.value));
            }
            Closure(closure) => {
                for (pattern, ty) in &closure.params {
                    self.0.push(Node::Pattern(pattern));
                    self.types(ty);
                }
                self.types(&closure.result);
                self.exprs([&closure.body]);
            }
            Block(block) => self.0.push(Node::Block(block)),
            If { condition, then, otherwise } => {
                self.0.extend([Node::Expr(condition), Node::Block(then)]);
                self.exprs(otherwise.as_deref());
            }
            Loop { attributes, condition, body } => {
                self.attributes(attributes);
                self.exprs(condition.as_deref());
                self.0.push(Node::Block(body));
            }
            For { attributes, pattern, source, body } => {
                self.attributes(attributes);
                self.0.push(Node::Pattern(pattern));
                match &**source {
                    Iteration::Range { start, end, step, .. } => self.exprs([start, end].into_iter().chain(step)),
                    Iteration::Items(items) => self.exprs([items]),
                }
                self.0.push(Node::Block(body));
            }
            Break(value) | Return(value) => self.exprs(value.as_deref()),
        }
    }
}
