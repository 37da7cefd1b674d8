//! The grammar's longer actions, which build the nodes of the tree.

use std::sync::Arc;

use crate::ast::*;
use crate::parser::{Parser, Tree};
use crate::recovery::kern_type;
use crate::{ErrorKind, Kind, MAX_DEPTH, Span, SyntaxError, Token, literal};

/// A left operand with its operator, waiting for the right one. Each binds more tightly than the one before.
pub struct Pending {
    left: Expr,
    op: BinaryOp,
    op_span: Span,
}

/// A chain of binary operators so far, and its last operand.
pub type Chain = (Vec<Pending>, Expr);

fn is_comparison(op: BinaryOp) -> bool {
    op.precedence() == BinaryOp::Eq.precedence()
}

impl Parser<'_> {
    /// Whether a node over `span` keeps within the depth limit. Nodes are built in post-order, so its children are the
    /// finished nodes that start in it.
    fn fits(&mut self, span: Span) -> bool {
        let mut height = 1;
        while let Some((_, child)) = self.heights.pop_if(|(start, _)| *start >= span.start) {
            height = height.max(child + 1);
        }
        let fits = height <= MAX_DEPTH;
        self.heights.push((span.start, if fits { height } else { 1 }));
        if !fits && self.errors.last().is_none_or(|error| error.kind != ErrorKind::Limit) {
            let message = format!("this expression is more than {MAX_DEPTH} operations deep");
            let error = SyntaxError::new(ErrorKind::Limit, span.before(), message);
            self.report(error.help("split it up with `let`, or use a loop over a table"));
        }
        fits
    }

    pub fn expr(&mut self, kind: ExprKind, start: u32, end: u32) -> Expr {
        let span = self.span(start, end);
        Expr { kind: if self.fits(span) { kind } else { ExprKind::Error }, span }
    }

    pub fn ty(&mut self, kind: TypeKind, start: u32, end: u32) -> Type {
        let span = self.span(start, end);
        Type { kind: if self.fits(span) { kind } else { TypeKind::Error }, span }
    }

    pub fn name(&self, token: Token) -> Name {
        Name { text: self.source(token.span).into(), span: token.span }
    }

    pub fn tuple_index(&mut self, token: Token) -> Name {
        let name = self.name(token);
        if !name.text.bytes().all(|byte| byte.is_ascii_digit()) {
            self.report(SyntaxError::syntax(name.span, format!("expected a name or digits, found `{}`", name.text)));
        }
        name
    }

    /// C's `float* p = ..` reads as an assignment to a product, so it is caught here and not by recovery.
    pub fn assignment(&mut self, target: Expr, op: Option<BinaryOp>, value: Expr) -> StmtKind {
        if let ExprKind::Binary(BinaryOp::Mul, ty, declared) = &target.kind
            && kern_type(self.source(ty.span)).is_some()
            && let ExprKind::Path(Path { segments, .. }) = &declared.kind
            && let [name] = &segments[..]
        {
            let help = format!("take a view, as in `let {} = x[start..];`", name.text);
            let kind = self.refuse(SyntaxError::foreign(target.span, "Kern has no pointers").help(help));
            let pattern = Pattern::Name { name: name.clone(), mutable: Some(ty.span) };
            return StmtKind::Let { pattern, ty: None, value: Expr { kind, span: value.span } };
        }
        StmtKind::Assign { target, op, value }
    }

    pub fn path(&self, segments: Vec<Name>, generics: Vec<GenericArg>, start: u32, end: u32) -> Path {
        Path { segments, generics, span: self.span(start, end) }
    }

    pub fn number(&mut self, token: Token) -> ExprKind {
        literal::number(self.source(token.span), token.span).unwrap_or_else(|error| self.refuse(error))
    }

    pub fn string(&mut self, token: Token) -> ExprKind {
        literal::string(self.source(token.span), token.span).unwrap_or_else(|error| self.refuse(error))
    }

    fn refuse(&mut self, error: SyntaxError) -> ExprKind {
        self.report(error);
        ExprKind::Error
    }

    pub fn operator(&mut self, (mut pending, mut left): Chain, start: u32, op: BinaryOp, end: u32) -> Vec<Pending> {
        let op_span = self.span(start, end);
        while let Some(earlier) = pending.pop_if(|earlier| earlier.op.precedence() >= op.precedence()) {
            if is_comparison(earlier.op) && is_comparison(op) {
                let kind = self.refuse(chained_comparison(&earlier, op, op_span));
                left = self.expr(kind, earlier.left.span.start, left.span.end);
            } else {
                left = self.binary(earlier, left);
            }
        }
        pending.push(Pending { left, op, op_span });
        pending
    }

    pub fn finish(&mut self, (pending, last): Chain) -> Expr {
        pending.into_iter().rfold(last, |right, earlier| self.binary(earlier, right))
    }

    fn binary(&mut self, Pending { left, op, .. }: Pending, right: Expr) -> Expr {
        let (start, end) = (left.span.start, right.span.end);
        let is_refused = is_comparison(op) && matches!(left.kind, ExprKind::Error);
        let kind = if is_refused { ExprKind::Error } else { ExprKind::Binary(op, Box::new(left), Box::new(right)) };
        self.expr(kind, start, end)
    }

    pub fn field(&mut self, value: Expr, name: Name) -> Expr {
        let (start, end) = (value.span.start, name.span.end);
        self.expr(ExprKind::Field(Box::new(value), name), start, end)
    }

    pub fn method(&mut self, receiver: Expr, name: Path, arguments: Vec<Argument>, end: u32) -> Expr {
        let start = receiver.span.start;
        self.expr(ExprKind::Method { receiver: Box::new(receiver), name, arguments }, start, end)
    }

    /// A call of a field is a method call.
    pub fn call(&mut self, callee: Expr, arguments: Vec<Argument>, end: u32) -> Expr {
        let start = callee.span.start;
        match callee.kind {
            ExprKind::Field(receiver, name) if !name.text.starts_with(|c: char| c.is_ascii_digit()) => {
                self.method(*receiver, single(name), arguments, end)
            }
            _ => self.expr(ExprKind::Call(Box::new(callee), arguments), start, end),
        }
    }

    pub fn struct_literal(&mut self, path: Path, braces: Token) -> ExprKind {
        match self.read(Kind::ForInitialisers, braces.group) {
            Some(Tree::Initialisers((fields, base))) => ExprKind::Struct(path, fields, base.map(Box::new)),
            _ => ExprKind::Error,
        }
    }

    pub fn shorthand(&mut self, name: Name) -> (Name, Expr) {
        let value = self.expr(ExprKind::Path(single(name.clone())), name.span.start, name.span.end);
        (name, value)
    }

    pub fn struct_item(&mut self, name: Name, generics: Vec<Generic>, braces: Token) -> ItemKind {
        match self.read(Kind::ForFields, braces.group) {
            Some(Tree::Fields(fields)) => ItemKind::Struct { name, generics, fields },
            _ => ItemKind::Error(Some(name)),
        }
    }

    pub fn use_one(&self, mut path: Vec<Name>, alias: Option<Name>) -> ItemKind {
        let imports = path.pop().map(|name| Import { name, alias }).into_iter().collect();
        ItemKind::Use(Use { path, imports })
    }

    pub fn use_many(&mut self, path: Vec<Name>, braces: Token) -> ItemKind {
        match self.read(Kind::ForImports, braces.group) {
            Some(Tree::Imports(imports)) => ItemKind::Use(Use { path, imports }),
            _ => ItemKind::Error(None),
        }
    }

    pub fn item(&self, (public, kind): (bool, ItemKind), start: u32, end: u32) -> StmtKind {
        let span = self.span(start, end);
        StmtKind::Item(Arc::new(Item { doc: String::new(), attributes: Vec::new(), public, kind, span }))
    }

    /// Gives a statement its attributes, and an item its docs.
    pub fn statement(&mut self, found: Vec<Attribute>, mut kind: StmtKind, start: u32, end: u32) -> Stmt {
        let span = self.span(found.first().map_or(start, |first| first.span.start), end);
        match &mut kind {
            StmtKind::Item(item) => {
                if let Some(item) = Arc::get_mut(item) {
                    (item.doc, item.attributes, item.span) = (self.doc(span.start, start), found, span);
                    if let (true, ItemKind::Function(function)) = (item.is_test(), &mut item.kind) {
                        let span = function.name.span;
                        function.launch.get_or_insert(Launch { form: Form::Single, requires: None, span });
                    }
                }
            }
            StmtKind::Shared { attributes, .. } => *attributes = found,
            StmtKind::Expr { expr: Expr { kind: ExprKind::For { attributes, .. }, .. }, .. }
            | StmtKind::Expr { expr: Expr { kind: ExprKind::Loop { attributes, .. }, .. }, .. } => *attributes = found,
            StmtKind::Error => {}
            _ => {
                for Attribute { name, span, .. } in found {
                    let message = format!("`#[{}]` cannot stand before this statement", name.text);
                    let error = SyntaxError::new(ErrorKind::Attribute, span, message);
                    self.report(error.help("an attribute goes before an item, a loop or `shared`"));
                }
            }
        }
        Stmt { kind, span }
    }

    /// The doc comments just before an item's `start`, and among its attributes, which end at `keyword`.
    fn doc(&self, mut start: u32, keyword: u32) -> String {
        let last = self.comments.partition_point(|comment| comment.start < keyword);
        let mut lines = Vec::new();
        for &comment in self.comments[..last].iter().rev() {
            if !self.source(self.span(comment.end, start)).trim_start().is_empty() {
                break;
            }
            start = start.min(comment.start);
            let line = self.source(comment).strip_prefix("///").filter(|line| !line.starts_with('/'));
            lines.extend(line.map(|line| line.strip_prefix(' ').unwrap_or(line).trim_end()));
        }
        lines.reverse();
        lines.join("\n")
    }
}

fn single(name: Name) -> Path {
    Path { span: name.span, segments: vec![name], generics: Vec::new() }
}

fn chained_comparison(first: &Pending, second: BinaryOp, span: Span) -> SyntaxError {
    let is_name = matches!(first.left.kind, ExprKind::Path(_) | ExprKind::Field(..));
    if is_name && (first.op, second) == (BinaryOp::Lt, BinaryOp::Gt) && first.left.span.end == first.op_span.start {
        return missing_turbofish(first.op_span);
    }
    SyntaxError::syntax(span, "comparisons cannot be chained")
        .label(first.op_span, "the first comparison")
        .help("join two comparisons with `&&`, as in `a < b && b < c`")
}

pub fn missing_turbofish(angle: Span) -> SyntaxError {
    SyntaxError::foreign(angle, "in an expression, generic arguments start with `::<`").rewrite(angle, "::<")
}
