//! The typed tree of one instance: what the checker makes, and what the evaluator and the lowering read.
//!
//! Names, overloads and conversions are resolved, and `while`, `&&` and `for v in x` are spelt out.

use std::sync::{Arc, OnceLock};

use kern_grammar::{Span, ast};
use kern_ir::{AtomicOp, Input, Message, ShuffleMode, Unroll};
use rustc_hash::FxHashSet;

use crate::check::ClosureSource;
use crate::kernel::Launch;
pub use crate::operation::Operation;
use crate::types::Type;
use crate::value::{Sealed, Shared, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LocalId(pub usize);

/// The body of a function, closure or kernel.
#[derive(Debug)]
pub struct TypedFn {
    pub params: Vec<Parameter>,
    pub body: Expr,
    /// The locals that some run-time index reaches into.
    pub indexed: FxHashSet<LocalId>,
    /// Whether it has errors, and so cannot run.
    pub failed: bool,
    /// Whether a local's type is unknown. One that is wrong where it is declared draws no error here.
    pub lacks_type: bool,
    /// Whether it is a function of the prelude.
    pub in_prelude: bool,
    /// Whether it may write memory, print or wait for other threads, once that has been asked.
    pub reaches_outside: OnceLock<bool>,
    pub backward: Option<Backward>,
}

/// A function's derivative, where that does not follow from its body.
#[derive(Debug)]
pub enum Backward {
    Zero,
    /// It converts its one argument.
    One,
    Rule(Sealed<Rule>),
}

#[derive(Debug)]
pub struct Rule {
    pub params: Vec<Type>,
    pub result: Type,
    /// It is there by the time that a gradient is checked, unless it has errors.
    pub body: OnceLock<RuleBody>,
}

/// It takes the arguments and the result's gradient, and gives the gradients of the `given` arguments.
#[derive(Debug)]
pub struct RuleBody {
    pub typed_fn: TypedFn,
    pub given: Vec<usize>,
    pub result: Type,
}

impl TypedFn {
    pub(crate) fn empty(span: Span) -> TypedFn {
        let (params, indexed, reaches_outside) = Default::default();
        let (body, backward) = (Expr::unit(span), None);
        TypedFn {
            params,
            body,
            indexed,
            failed: false,
            lacks_type: false,
            in_prelude: false,
            reaches_outside,
            backward,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub local: LocalId,
    /// A `mut` value parameter, which is copied in and back.
    pub written_back: bool,
}

#[derive(Debug)]
pub struct Closure {
    pub typed_fn: TypedFn,
    /// The locals around it that it copies.
    pub captures: Vec<LocalId>,
    pub capture_types: Vec<Type>,
    /// For one that needs a block but was written outside any kernel: how to check it again inside one.
    pub(crate) source: Option<ClosureSource>,
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
    pub span: Span,
    /// Whether it is made of constants alone. A call in it may still turn out to need a thread.
    pub constant: bool,
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    Error,
    Const(Value),
    Local(LocalId),
    /// An array, tuple or struct: each item with its position, in the order written.
    Items(Vec<(usize, Expr)>),
    Repeat(Box<Expr>),
    /// Applies item by item.
    Apply(Operation, Vec<Expr>),
    /// An operator on untyped operands whose result depends on the type that they will get.
    Pending(Operator, Vec<Expr>),
    /// `==` on whole values.
    Equal(Box<[Expr; 2]>),
    Field(Box<Expr>, usize),
    /// One index into a value array. A memory array also takes a value array of them, of any length up to its rank.
    Index(Box<[Expr; 2]>),
    Builtin(Builtin, Vec<Expr>),
    /// Each argument with its parameter's position, in the order written.
    Call {
        typed_fn: Arc<TypedFn>,
        arguments: Vec<(usize, Expr)>,
        itemwise: bool,
    },
    /// A call of a function value.
    Invoke(Box<Expr>, Vec<(usize, Expr)>),
    Closure(Shared<Closure>),
    /// Runs an expression whose value is not needed. Unless it has effects, it may be left out where it cannot run.
    Discard(Box<Expr>),
    /// Its value is that of the last expression.
    Block(Vec<Expr>),
    If(Box<[Expr; 3]>),
    Loop(Box<Expr>),
    For(Box<For>),
    Break(Box<Expr>),
    Continue,
    Return(Box<Expr>),
    Let(Pattern, Box<Expr>),
    /// Stores the one operand, or else `update` applied to the target's value and the operands.
    Assign {
        target: Box<Expr>,
        update: Option<Operation>,
        operands: Vec<Expr>,
    },
}

#[derive(Clone, Debug)]
pub struct For {
    pub counter: Pattern,
    pub start: Expr,
    pub end: Expr,
    pub inclusive: bool,
    /// An integer of any type: the step's magnitude.
    pub step: Expr,
    pub descending: bool,
    pub unroll: Unroll,
    pub body: Expr,
}

#[derive(Clone, Debug)]
pub enum Pattern {
    Local {
        local: LocalId,
        mutable: bool,
    },
    Ignore,
    /// Takes a tuple or a value array apart.
    Tuple(Vec<Pattern>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Unary(ast::UnaryOp),
    Binary(ast::BinaryOp),
}

#[derive(Clone, Debug)]
pub enum Builtin {
    Input(Input),
    GridDim(usize),
    /// A dimension of a view.
    Dim(usize),
    /// Faults unless the second argument is this dimension of the view that is the first.
    ExpectDim(usize),
    /// The view, the start, and the end if there is one.
    Slice {
        axis: usize,
        inclusive: bool,
    },
    /// The view without this axis, at the index that is the second argument.
    Fix(usize),
    Transpose,
    /// Joins all axes but the last few into one.
    Flat {
        kept: usize,
    },
    Reshape,
    Unchecked,
    Read,
    Write,
    /// A new shared array of the expression's type.
    Shared {
        name: Arc<str>,
        scratch: Scratch,
    },
    /// The first argument is the place.
    Atomic(AtomicOp),
    Fence,
    /// The argument is the group.
    Sync {
        scratch_only: bool,
    },
    Shuffle(ShuffleMode, u32),
    Ballot(u32),
    /// The first argument is the group.
    AssumeUniform,
    /// The arguments are the group, the operands, and the expansion, whose value this has.
    Named(Arc<str>),
    /// The first argument is the group, and the second, if any, this parameter.
    RequireUniform(Option<(LocalId, Arc<str>)>),
    /// The first argument is the condition, and the scalars of the others fill the message.
    Assert {
        message: Message,
        bounds: bool,
    },
    Print(Message),
    Format(Message),
    /// A host function's call of a kernel or another host function.
    Launch(Shared<Launch>),
    /// A new array of the expression's type. The arguments are its first element, if it is filled, and its lengths.
    Allocate {
        is_filled: bool,
    },
    /// Copies the first argument into the second, or else into a new array.
    Copy,
    /// The function that was passed for the host function's parameter of this name.
    Passed(Span),
    Tile(TileBuiltin),
}

/// What the module `tile` is made of. Each stands for the [`kern_ir::tile::TileOp`] of its name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TileBuiltin {
    /// The function, and then the tiles.
    Map,
    ForEach,
    /// The view, an index for each of its axes, and the fill if there is one.
    Load,
    /// The view, an index for each of its axes, and the tile.
    Store {
        adds: bool,
    },
    Transpose,
    /// The tile, and the constant row and column.
    Part,
    /// The function, and the tile.
    Reduce {
        axis: usize,
    },
    Item,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scratch {
    /// The user's own array.
    No,
    /// Its memory is reused once its call has returned.
    Overlaid,
    Apart,
}

impl TypedFn {
    /// The operation that it is, if it only applies one to its parameters in order.
    pub fn primitive(&self) -> Option<Operation> {
        let mut body = &self.body;
        while let ExprKind::Block(exprs) = &body.kind {
            let [only] = exprs.as_slice() else { return None };
            body = only;
        }
        let ExprKind::Apply(operation, operands) = &body.kind else { return None };
        let local = |operand: &Expr| if let ExprKind::Local(local) = operand.kind { Some(local) } else { None };
        operands.iter().map(local).eq(self.params.iter().map(|param| Some(param.local))).then_some(*operation)
    }
}

impl Operator {
    /// The operators that a function can give to a struct, each with the name that it must have.
    pub const FUNCTIONS: [(&str, Operator); 7] = [
        ("add", Operator::Binary(ast::BinaryOp::Add)),
        ("sub", Operator::Binary(ast::BinaryOp::Sub)),
        ("mul", Operator::Binary(ast::BinaryOp::Mul)),
        ("div", Operator::Binary(ast::BinaryOp::Div)),
        ("rem", Operator::Binary(ast::BinaryOp::Rem)),
        ("matmul", Operator::Binary(ast::BinaryOp::MatMul)),
        ("neg", Operator::Unary(ast::UnaryOp::Neg)),
    ];

    pub fn function_name(self) -> Option<&'static str> {
        Operator::FUNCTIONS.into_iter().find(|(_, operator)| *operator == self).map(|(name, _)| name)
    }

    pub fn symbol(self) -> &'static str {
        match self {
            Operator::Unary(ast::UnaryOp::Neg) => "-",
            Operator::Unary(ast::UnaryOp::Not) => "!",
            Operator::Binary(op) => op.symbol(),
        }
    }
}

impl For {
    /// The fault of a step that is not positive, which fills its `{}`.
    pub const BAD_STEP: &str = "a loop's step must be at least 1, not {}";
}

impl Expr {
    pub fn new(kind: ExprKind, ty: Type, span: Span) -> Expr {
        let all = |items: &[Expr]| items.iter().all(|item| item.constant);
        let constant = match &kind {
            ExprKind::Error | ExprKind::Const(_) => true,
            ExprKind::Items(items) | ExprKind::Call { arguments: items, .. } => {
                items.iter().all(|(_, item)| item.constant)
            }
            ExprKind::Invoke(callee, arguments) => callee.constant && arguments.iter().all(|(_, item)| item.constant),
            ExprKind::Repeat(inner) | ExprKind::Field(inner, _) => inner.constant,
            ExprKind::Apply(_, items) | ExprKind::Pending(_, items) | ExprKind::Block(items) => all(items),
            ExprKind::Builtin(Builtin::Format(_), items) => all(items),
            ExprKind::Equal(pair) | ExprKind::Index(pair) => all(&pair[..]),
            ExprKind::If(parts) => all(&parts[..]),
            ExprKind::Discard(inner) => !inner.has_effects(),
            ExprKind::Closure(closure) => closure.captures.is_empty(),
            _ => false,
        };
        Expr { kind, ty, span, constant }
    }

    pub fn error(span: Span) -> Expr {
        Expr::new(ExprKind::Error, Type::ERROR, span)
    }

    pub fn known(value: Value, ty: Type, span: Span) -> Expr {
        Expr::new(ExprKind::Const(value), ty, span)
    }

    pub fn unit(span: Span) -> Expr {
        Expr::known(Value::unit(), Type::unit(), span)
    }

    pub fn int(value: i64, span: Span) -> Expr {
        Expr::known(value.into(), Type::I64, span)
    }

    pub fn bool(value: Option<bool>, span: Span) -> Expr {
        Expr::known(value.map_or(Value::Unknown, Value::from), Type::BOOL, span)
    }

    pub fn items(items: impl IntoIterator<Item = Expr>, ty: Type, span: Span) -> Expr {
        Expr::new(ExprKind::Items(items.into_iter().enumerate().collect()), ty, span)
    }

    pub fn builtin(builtin: Builtin, arguments: Vec<Expr>, ty: Type, span: Span) -> Expr {
        Expr::new(ExprKind::Builtin(builtin, arguments), ty, span)
    }

    /// A sequence, with the type of its last expression.
    pub fn block(exprs: Vec<Expr>, span: Span) -> Expr {
        let ty = exprs.last().map_or_else(Type::unit, |last| last.ty.clone());
        Expr::new(ExprKind::Block(exprs), ty, span)
    }

    pub fn bind(pattern: Pattern, value: Expr) -> Expr {
        let span = value.span;
        Expr::new(ExprKind::Let(pattern, Box::new(value)), Type::unit(), span)
    }

    /// This, once these statements have run.
    pub fn after(self, mut statements: Vec<Expr>) -> Expr {
        if statements.is_empty() {
            return self;
        }
        let span = self.span;
        statements.push(self);
        Expr::block(statements, span)
    }

    /// Whether it is a constant, or a variable or a field of one, and so as good as a copy of itself.
    pub fn is_plain(&self) -> bool {
        match &self.kind {
            ExprKind::Field(base, _) => base.is_plain(),
            kind => self.constant || matches!(kind, ExprKind::Local(_)),
        }
    }

    pub fn value(&self) -> Option<&Value> {
        if let ExprKind::Const(value) = &self.kind { Some(value) } else { None }
    }

    /// The expressions directly within it, in the order in which they run. A callee's body is not among them.
    pub fn children(&self) -> Vec<&Expr> {
        use ExprKind::*;
        match &self.kind {
            Error | Const(_) | Local(_) | Closure(_) | Continue => Vec::new(),
            Items(items) | Call { arguments: items, .. } => items.iter().map(|(_, item)| item).collect(),
            Invoke(callee, arguments) => [&**callee].into_iter().chain(arguments.iter().map(|(_, it)| it)).collect(),
            Repeat(inner) | Field(inner, _) | Discard(inner) | Let(_, inner) => vec![inner],
            Loop(inner) | Break(inner) | Return(inner) => vec![inner],
            Apply(_, items) | Pending(_, items) | Builtin(_, items) | Block(items) => items.iter().collect(),
            Equal(pair) | Index(pair) => pair.iter().collect(),
            If(parts) => parts.iter().collect(),
            For(counted) => vec![&counted.start, &counted.end, &counted.step, &counted.body],
            Assign { target, operands, .. } => operands.iter().chain([&**target]).collect(),
        }
    }

    /// What this is a field, item, slice or other view of.
    pub fn base(&self) -> Option<&Expr> {
        match &self.kind {
            ExprKind::Field(base, _) => Some(base),
            ExprKind::Index(pair) => Some(&pair[0]),
            ExprKind::Builtin(
                Builtin::Slice { .. }
                | Builtin::Fix(_)
                | Builtin::Transpose
                | Builtin::Flat { .. }
                | Builtin::Reshape
                | Builtin::Unchecked,
                arguments,
            ) => arguments.first(),
            _ => None,
        }
    }

    /// This expression, and then each one's base.
    pub fn bases(&self) -> impl Iterator<Item = &Expr> {
        std::iter::successors(Some(self), |expr| expr.base())
    }

    /// The local that this is a part or view of.
    pub fn root(&self) -> Option<LocalId> {
        if let ExprKind::Local(local) = self.bases().last()?.kind { Some(local) } else { None }
    }
}
