//! The syntax tree. An `Error` node stands where a syntax error was reported, and later stages stay silent about it.

use std::sync::Arc;

use crate::Span;
pub use crate::body::Body;

#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    pub text: Arc<str>,
    pub span: Span,
}

#[derive(Clone, Debug, Default)]
pub struct Module {
    pub items: Vec<Arc<Item>>,
    /// The text around syntax errors whose tree is a guess. What later stages find wrong in it may not be so.
    pub doubtful: Vec<Span>,
}

#[derive(Clone, Debug)]
pub struct Item {
    /// The `///` lines before it, without their slashes.
    pub doc: String,
    pub attributes: Vec<Attribute>,
    pub public: bool,
    pub kind: ItemKind,
    pub span: Span,
}

/// `#[name]` or `#[name(arguments)]`.
#[derive(Clone, Debug)]
pub struct Attribute {
    pub name: Name,
    pub arguments: Vec<Expr>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum ItemKind {
    Use(Use),
    Const {
        name: Name,
        ty: Option<Type>,
        value: Expr,
    },
    Alias {
        name: Name,
        generics: Vec<Generic>,
        ty: Type,
    },
    Struct {
        name: Name,
        generics: Vec<Generic>,
        fields: Vec<Field>,
    },
    Function(Function),
    /// `kernel NAME = EXPR;`
    Binding {
        name: Name,
        value: Expr,
    },
    /// An item that did not parse, with its name if it got that far, so that its uses draw no second error.
    Error(Option<Name>),
}

/// `use a;`, `use a::b as c;` or `use a::{b, c as d};`: the `path` is all before the last name or the braces.
#[derive(Clone, Debug)]
pub struct Use {
    pub path: Vec<Name>,
    pub imports: Vec<Import>,
}

#[derive(Clone, Debug)]
pub struct Import {
    pub name: Name,
    pub alias: Option<Name>,
}

/// A struct's fields are the parameters of its literal, and declare dimensions as those of a function do.
pub type Field = Param;

/// A `fn`, or a `kernel` if it has a `launch`.
#[derive(Clone, Debug)]
pub struct Function {
    pub name: Name,
    pub generics: Vec<Generic>,
    pub params: Vec<Param>,
    pub result: Option<Type>,
    pub launch: Option<Launch>,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub form: Form,
    pub requires: Option<Expr>,
    pub span: Span,
}

impl Function {
    pub fn is_tile_kernel(&self) -> bool {
        matches!(self.launch, Some(Launch { form: Form::Tiles(_), .. }))
    }
}

#[derive(Clone, Debug)]
pub enum Form {
    Threads(Vec<Expr>),
    Blocks {
        grid: Vec<Expr>,
        block: Vec<Expr>,
    },
    Tiles(Vec<Expr>),
    /// That of a `host fn`.
    Host,
    /// That of a `#[test] fn`, which is a kernel of one thread.
    Single,
    Error,
}

#[derive(Clone, Debug)]
pub struct Generic {
    pub name: Name,
    pub kind: GenericKind,
    /// Only a constant may have one.
    pub default: Option<Expr>,
}

#[derive(Clone, Debug)]
pub enum GenericKind {
    /// The members of the bound's union; none if it has no bound.
    Type(Vec<Path>),
    Const(Type),
}

/// `const name?: mut Type = default`
#[derive(Clone, Debug)]
pub struct Param {
    pub attributes: Vec<Attribute>,
    pub name: Name,
    pub is_const: bool,
    pub optional: bool,
    pub mode: Mode,
    pub ty: Type,
    pub default: Option<Expr>,
    pub span: Span,
}

/// The span is that of the word.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Plain,
    Mut(Span),
    Out(Span),
}

/// `a::b`, with `<..>` in a type or `::<..>` in an expression.
#[derive(Clone, Debug)]
pub struct Path {
    pub segments: Vec<Name>,
    pub generics: Vec<GenericArg>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum GenericArg {
    /// A bare name or path comes as a type, though it may name a constant.
    Type(Type),
    /// A literal, a negated literal, or a block.
    Const(Expr),
    /// `NAME = value`
    Named(Name, Expr),
}

#[derive(Clone, Debug)]
pub struct Type {
    pub kind: TypeKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum TypeKind {
    Path(Path),
    /// `[T; N]`
    Array(Box<Type>, Box<Expr>),
    /// `()`, `(T,)` or `(T, U)`
    Tuple(Vec<Type>),
    /// `T[m, n]`
    Memory(Box<Type>, Vec<Dim>),
    Function(Vec<Type>, Option<Box<Type>>),
    Kernel,
    Error,
}

#[derive(Clone, Debug)]
pub enum Dim {
    Expr(Expr),
    /// `_`
    Any(Span),
    /// `..n`: any number of leading axes, seen as one.
    AnyRank(Name),
}

#[derive(Clone, Debug)]
pub struct Block {
    pub stmts: Vec<Stmt>,
    /// The last expression, if no `;` follows it. A last `if`, loop or block is one too.
    pub tail: Option<Box<Expr>>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Stmt {
    pub kind: StmtKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum StmtKind {
    /// If only the value fails to parse, it is an `Error` expression and the names are still declared.
    Let {
        pattern: Pattern,
        ty: Option<Type>,
        value: Expr,
    },
    Shared {
        attributes: Vec<Attribute>,
        name: Name,
        ty: Type,
    },
    /// `target = value;` or `target op= value;`
    Assign {
        target: Expr,
        op: Option<BinaryOp>,
        value: Expr,
    },
    /// `semicolon` is false for an `if`, loop or block that stands as a statement without one.
    Expr {
        expr: Expr,
        semicolon: bool,
    },
    Item(Arc<Item>),
    Error,
}

#[derive(Clone, Debug)]
pub enum Pattern {
    /// `mutable` is the span of the `mut`.
    Name {
        name: Name,
        mutable: Option<Span>,
    },
    Wildcard(Span),
    Tuple(Vec<Pattern>, Span),
    Array(Vec<Pattern>, Span),
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    /// The suffix, if any, is the name of a number type: `1u32`, `2f32`.
    Int(u128, Option<Arc<str>>),
    Float(f64, Option<Arc<str>>),
    Bool(bool),
    /// With its escapes resolved.
    Str(Arc<str>),
    Path(Path),
    Paren(Box<Expr>),
    Tuple(Vec<Expr>),
    Array(Vec<Expr>),
    /// `[value; count]`
    Repeat(Box<Expr>, Box<Expr>),
    /// The shorthand `Point { x }` comes as `Point { x: x }`. Last is the `..base` that gives the other fields.
    Struct(Path, Vec<(Name, Expr)>, Option<Box<Expr>>),
    Unary(UnaryOp, Box<Expr>),
    Binary(BinaryOp, Box<Expr>, Box<Expr>),
    Cast(Box<Expr>, Type),
    /// `a.name`, and `a.0` with the digits as its name.
    Field(Box<Expr>, Name),
    Index(Box<Expr>, Vec<Index>),
    Call(Box<Expr>, Vec<Argument>),
    /// `receiver.name::<..>(arguments)`; the path has one segment.
    Method {
        receiver: Box<Expr>,
        name: Path,
        arguments: Vec<Argument>,
    },
    Closure(Arc<Closure>),
    Block(Block),
    /// The `else` is a block or another `if`.
    If {
        condition: Box<Expr>,
        then: Block,
        otherwise: Option<Box<Expr>>,
    },
    /// A `while`, or a `loop` if it has no condition.
    Loop {
        attributes: Vec<Attribute>,
        condition: Option<Box<Expr>>,
        body: Block,
    },
    For {
        attributes: Vec<Attribute>,
        pattern: Pattern,
        source: Box<Iteration>,
        body: Block,
    },
    Break(Option<Box<Expr>>),
    Continue,
    Return(Option<Box<Expr>>),
    Error,
}

#[derive(Clone, Debug)]
pub enum Index {
    At(Expr),
    /// `a..b`, `a..=b`, `a..`, `..b` or `..`
    Slice {
        start: Option<Expr>,
        end: Option<Expr>,
        inclusive: bool,
        span: Span,
    },
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "it is always boxed, and nearly always a range")]
pub enum Iteration {
    Range { start: Expr, end: Expr, inclusive: bool, step: Option<Expr> },
    Items(Expr),
}

#[derive(Clone, Debug)]
pub struct Argument {
    pub name: Option<Name>,
    pub value: Expr,
}

#[derive(Clone, Debug)]
pub struct Closure {
    pub params: Vec<(Pattern, Option<Type>)>,
    /// `|a: f32| -> f32 { .. }`
    pub result: Option<Type>,
    pub body: Expr,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    Neg,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    BitAnd,
    BitOr,
    BitXor,
    Shl,
    Shr,
    And,
    Or,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    MatMul,
}

impl BinaryOp {
    pub fn symbol(self) -> &'static str {
        ["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "&&", "||", "==", "!=", "<", "<=", ">", ">=", "@"]
            [self as usize]
    }

    /// A higher one binds more tightly.
    pub fn precedence(self) -> u8 {
        use BinaryOp::*;
        match self {
            Or => 1,
            And => 2,
            Eq | Ne | Lt | Le | Gt | Ge => 3,
            BitOr => 4,
            BitXor => 5,
            BitAnd => 6,
            Shl | Shr => 7,
            Add | Sub => 8,
            Mul | Div | Rem | MatMul => 9,
        }
    }
}

impl Item {
    /// The name that it declares, unless it is a `use`.
    pub fn name(&self) -> Option<&Name> {
        match &self.kind {
            ItemKind::Use(_) => None,
            ItemKind::Const { name, .. }
            | ItemKind::Alias { name, .. }
            | ItemKind::Struct { name, .. }
            | ItemKind::Binding { name, .. } => Some(name),
            ItemKind::Function(function) => Some(&function.name),
            ItemKind::Error(name) => name.as_ref(),
        }
    }

    /// The span of its name, or else of all of it.
    pub fn name_span(&self) -> Span {
        self.name().map_or(self.span, |name| name.span)
    }

    pub fn function(&self) -> Option<&Function> {
        if let ItemKind::Function(function) = &self.kind { Some(function) } else { None }
    }

    /// A `fn`, a factory too.
    pub fn is_function(&self) -> bool {
        self.function().is_some_and(|function| function.launch.is_none())
    }

    /// A declared or a bound kernel.
    pub fn is_kernel(&self) -> bool {
        matches!(self.kind, ItemKind::Binding { .. }) || self.function().is_some_and(|it| it.launch.is_some())
    }

    pub fn is_host_function(&self) -> bool {
        matches!(self.function(), Some(Function { launch: Some(Launch { form: Form::Host, .. }), .. }))
    }

    pub fn is_test(&self) -> bool {
        self.function().is_some() && self.attribute("test").is_some()
    }

    pub fn is_factory(&self) -> bool {
        let result = self.function().and_then(|function| function.result.as_ref());
        self.is_function() && matches!(result, Some(Type { kind: TypeKind::Kernel, .. }))
    }

    pub fn generics(&self) -> &[Generic] {
        match &self.kind {
            ItemKind::Alias { generics, .. } | ItemKind::Struct { generics, .. } => generics,
            ItemKind::Function(function) => &function.generics,
            _ => &[],
        }
    }

    pub fn fields(&self) -> &[Field] {
        if let ItemKind::Struct { fields, .. } = &self.kind { fields } else { &[] }
    }

    /// Whether it has `#[allow(warning)]`.
    pub fn allows(&self, warning: &str) -> bool {
        let mut words = self.attribute("allow").into_iter().flat_map(|attribute| &attribute.arguments);
        words.any(|word| word.bare_name().is_some_and(|word| &*word.text == warning))
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| &*attribute.name.text == name)
    }
}

impl Module {
    /// The top-level item that holds a span.
    pub fn item_at(&self, span: Span) -> Option<&Item> {
        let item = self.items.get(self.items.partition_point(|item| item.span.end < span.end))?;
        item.span.contains(span).then_some(item)
    }
}

impl Param {
    pub(crate) fn field(name: Name, mutable: Option<Span>, ty: Type) -> Field {
        let (mode, span) = (mutable.map_or(Mode::Plain, Mode::Mut), name.span.to(ty.span));
        Param { attributes: Vec::new(), name, is_const: false, optional: false, mode, ty, default: None, span }
    }

    /// Its dimensions, if it is written as a memory array.
    pub fn dims(&self) -> Option<&[Dim]> {
        if let TypeKind::Memory(_, dims) = &self.ty.kind { Some(dims) } else { None }
    }
}

impl Dim {
    /// If it is a product or a sum with a bare name: the operator, that name, and the other operand.
    pub fn scaled_names(&self) -> impl Iterator<Item = (BinaryOp, &Name, &Expr)> {
        let readings = match self {
            Dim::Expr(Expr { kind: ExprKind::Binary(op @ (BinaryOp::Mul | BinaryOp::Add), a, b), .. }) => {
                Some([(*op, a, b), (*op, b, a)])
            }
            _ => None,
        };
        readings.into_iter().flatten().filter_map(|(op, name, other)| Some((op, name.bare_name()?, &**other)))
    }

    /// The name, if the dimension is nothing more.
    pub fn lone_name(&self) -> Option<&Name> {
        match self {
            Dim::Expr(expr) => expr.bare_name(),
            Dim::AnyRank(name) => Some(name),
            Dim::Any(_) => None,
        }
    }
}

impl Path {
    pub fn last(&self) -> &Name {
        &self.segments[self.segments.len() - 1]
    }
}

impl Expr {
    /// The name, if the expression is nothing more.
    pub fn bare_name(&self) -> Option<&Name> {
        match &self.kind {
            ExprKind::Path(path) if path.segments.len() == 1 && path.generics.is_empty() => path.segments.first(),
            _ => None,
        }
    }
}

impl Pattern {
    pub fn span(&self) -> Span {
        match self {
            Pattern::Name { name, .. } => name.span,
            Pattern::Wildcard(span) | Pattern::Tuple(_, span) | Pattern::Array(_, span) => *span,
        }
    }
}
