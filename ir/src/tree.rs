//! Statements and operations.
//!
//! Every value is one scalar: arrays, tuples and structs were taken apart when the kernel was lowered. `f16` and
//! `bf16` are only moved, selected, converted and added atomically; their arithmetic is spelt out in `f32`.

use crate::{BufferId, Constant, Loc, Scalar, SiteId, handle};

handle! {
    /// A scalar that is defined once. It is visible in the rest of the block that defines it, nested blocks included.
    Value
}
handle! {
    /// A mutable scalar of one thread, visible in the whole kernel. Until it is set, it may hold anything.
    Var
}
handle! {
    /// The name of one [`Stmt::Scope`].
    Label
}

pub type Block = Vec<Stmt>;

#[derive(Clone, Debug, PartialEq)]
pub enum Stmt {
    Let(Value, Op),
    Set(Var, Value),
    /// Reads neighbouring scalars, one for each result.
    Load {
        results: Vec<Value>,
        access: Access,
    },
    /// Writes neighbouring scalars.
    Store {
        values: Vec<Value>,
        access: Access,
    },
    If {
        condition: Value,
        then: Block,
        otherwise: Block,
        loc: Loc,
    },
    /// Repeats until an `Exit` leaves it.
    Loop {
        body: Block,
        loc: Loc,
    },
    For(For),
    /// A block that `Exit` can leave. `break`, `continue` and `return` each leave one of these.
    Scope {
        label: Label,
        body: Block,
    },
    /// Goes on after the enclosing scope of this label. It is the last statement of its block.
    Exit {
        label: Label,
        loc: Loc,
    },
    /// Waits for the group and orders its memory; if `scratch_only`, just the buffers that are scratch.
    Sync {
        group: Group,
        scratch_only: bool,
        loc: Loc,
    },
    /// A sequentially consistent, device-wide fence.
    Fence,
    /// Writes the site's message as one line.
    Print {
        site: SiteId,
        arguments: Vec<Value>,
    },
    /// An obligation of the uniformity proof: the group gets here together, and agrees on these values. It does
    /// nothing. Two of these also mark each [`Named`](crate::Named) operation.
    RequireUniform {
        group: Group,
        values: Vec<Value>,
        loc: Loc,
    },
}

/// A counted loop upwards from `start`. All four values have one type: `i64`, or `i32` once narrowed.
#[derive(Clone, Debug, PartialEq)]
pub struct For {
    pub counter: Value,
    pub start: Value,
    pub end: Value,
    /// At least 1, read as unsigned.
    pub step: Value,
    /// Whether `end` itself is an iteration.
    pub inclusive: bool,
    /// Whether the last `counter + step` may overflow. If so, the loop must end on the distance to `end` instead.
    pub may_wrap: bool,
    pub unroll: Unroll,
    pub body: Block,
    pub loc: Loc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unroll {
    Unasked,
    Fully,
    By(u32),
}

/// A place in a buffer. It is in bounds whenever `allowed` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub buffer: BufferId,
    /// With `offset`, the place in scalars from the buffer's start: an `i64`, or an `i32` once narrowed.
    pub index: Value,
    /// Added to `index` after it is sign-extended.
    pub offset: i32,
    /// Whether the access happens; if not, it reads zeros or skips the write. Only a failed check makes it false, so a
    /// back end that stops there can ignore it, unless the kernel is [mapped](crate::Dialect::Mapped) onto a GPU, where
    /// it is also a load's predicate.
    pub allowed: Value,
    /// A power of two that the address is known to be a multiple of, in bytes.
    pub align: u32,
    /// A hint that nothing reads this place again, so that a cache may drop it first.
    pub is_last_read: bool,
    pub loc: Loc,
}

/// Threads that act together. Ranks count `x` fastest, and a block's last warp may be incomplete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Group {
    /// An aligned run of 1, 2, 4, 8, 16 or 32 ranks.
    Warp(u32),
    Block,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Const(Constant),
    Input(Input),
    Get(Var),
    Unary(UnaryOp, Value),
    /// Both operands have one type, those of a shift too.
    Binary(BinaryOp, Value, Value),
    Fma(Value, Value, Value),
    /// The function's one or two arguments.
    Math(MathFn, Vec<Value>),
    /// Kern's `as`, to the result's type.
    Cast(Value),
    /// The same bits in the result's type, which has the same size. Never from or to `bool`.
    Bitcast(Value),
    /// The second value if the first holds, else the third.
    Select(Value, Value, Value),
    /// Faults unless `condition` holds, and gives `condition`.
    Check(Check),
    /// Gives the old value. `operands` are none for a load, the expected and the new value for a compare-exchange,
    /// and else one. The result of a store is unspecified and unused.
    Atomic {
        op: AtomicOp,
        access: Access,
        operands: Vec<Value>,
    },
    /// The `value` of another thread of this warp of `width`. `lane` is an `i32` in `0..width`. Up or down past the
    /// edge, a thread gets its own; from a thread that the block lacks, something unspecified. It orders no memory.
    Shuffle {
        mode: ShuffleMode,
        value: Value,
        lane: Value,
        width: u32,
        loc: Loc,
    },
    /// A `u32` whose bit `r` is the flag of rank `r` in this warp of `width`. It orders no memory.
    Ballot {
        flag: Value,
        width: u32,
        loc: Loc,
    },
    /// The value itself, which the standard library knows to be the same throughout the group.
    AssumeUniform(Group, Value),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Check {
    pub condition: Value,
    pub site: SiteId,
    /// The values that the site's message shows.
    pub arguments: Vec<Value>,
    /// Who to blame, once the optimiser has mapped threads onto the GPU's: `tid()`, or `block_idx` and then
    /// `thread_idx`. Until then it is empty, and the thread is the one that runs the check.
    pub thread: Vec<Value>,
}

/// What a thread is given. All but `Scalar` are `i64`, or `i32` once narrowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// One scalar of a value parameter, counted row-major.
    Scalar {
        param: u32,
        item: u32,
    },
    /// One of the signature's dimensions.
    Dim(u32),
    /// One item of a flat kernel's `tid()`; the last varies fastest.
    Tid(u32),
    /// 0, 1 and 2 are `x`, `y` and `z`.
    ThreadIdx(u32),
    BlockIdx(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    Neg,
    Not,
    Abs,
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    RoundEven,
    CountOnes,
    LeadingZeros,
    TrailingZeros,
    ReverseBits,
}

/// A `bool` takes `And`, `Or`, `Xor`, `Eq` and `Ne`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    /// The upper half of the full product.
    MulHi,
    /// An integer divisor is never 0, and `MIN / -1` wraps.
    Div,
    Rem,
    And,
    Or,
    Xor,
    /// The count is taken modulo the width.
    Shl,
    Shr,
    Min,
    Max,
    Eq,
    Ne,
    Lt,
    Le,
    /// `<` on integers read as unsigned: `0 <= a < b` for a length `b`.
    Below,
}

impl BinaryOp {
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Below)
    }

    /// The type of the result, given that of the operands.
    pub fn result(self, operands: Scalar) -> Scalar {
        if self.is_comparison() { Scalar::Bool } else { operands }
    }
}

macro_rules! math_functions {
    ($($variant:ident $name:literal,)*) => {
        /// The functions of `f32` and `f64` whose last bits may differ between back ends.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum MathFn { $($variant,)* }

        impl MathFn {
            pub const ALL: &[MathFn] = &[$(MathFn::$variant,)*];

            /// For all but the `fast_` ones, the name in C too.
            pub fn name(self) -> &'static str {
                match self { $(MathFn::$variant => $name,)* }
            }
        }
    };
}

math_functions! {
    Rsqrt "rsqrt", Exp "exp", Exp2 "exp2", Expm1 "expm1", Log "log", Log2 "log2", Log10 "log10", Log1p "log1p",
    Pow "pow", Sin "sin", Cos "cos", Tan "tan", Asin "asin", Acos "acos", Atan "atan", Atan2 "atan2", Sinh "sinh",
    Cosh "cosh", Tanh "tanh", Erf "erf", Hypot "hypot",
    FastExp "fast_exp", FastExp2 "fast_exp2", FastLog "fast_log", FastLog2 "fast_log2", FastSin "fast_sin",
    FastCos "fast_cos", FastTanh "fast_tanh", FastRsqrt "fast_rsqrt", FastDiv "fast_div",
}

impl MathFn {
    pub fn arity(self) -> usize {
        if matches!(self, Self::Pow | Self::Atan2 | Self::Hypot | Self::FastDiv) { 2 } else { 1 }
    }

    /// Whether it is one of the module `fast`.
    pub fn is_fast(self) -> bool {
        self == Self::FastDiv || self.exact() != self
    }

    /// The function that a `fast` one approximates; any other, and `FastDiv`, as it is.
    pub fn exact(self) -> MathFn {
        match self {
            Self::FastExp => Self::Exp,
            Self::FastExp2 => Self::Exp2,
            Self::FastLog => Self::Log,
            Self::FastLog2 => Self::Log2,
            Self::FastSin => Self::Sin,
            Self::FastCos => Self::Cos,
            Self::FastTanh => Self::Tanh,
            Self::FastRsqrt => Self::Rsqrt,
            other => other,
        }
    }
}

/// `Load` acquires and `Store` releases, device-wide; the others are relaxed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    Load,
    Store,
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
    Exchange,
    CompareExchange,
}

/// How a shuffle's `lane` names the source: as its rank, or relative to the reader's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ShuffleMode {
    Index,
    Xor,
    Up,
    Down,
}

mod walk;
pub use walk::{size, walk, walk_mut};
