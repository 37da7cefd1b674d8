//! A kernel as a flat list of instructions over a frame of slots, so that a thread can stop and resume anywhere.

mod compile;
mod scalar;
mod steering;
mod uses;

use kern_ir::{AtomicOp, BufferId, Constant, Group, Input, Loc, MathFn, Scalar, ShuffleMode, SiteId, UnaryOp};

pub use compile::compile;

use crate::product::Product;

/// A place in a thread's frame. It holds a scalar's bits, zero-extended.
pub type Slot = u32;
/// A place in [`Bytecode::instructions`].
pub type Address = u32;

#[derive(Default)]
pub struct Bytecode {
    pub instructions: Vec<Instruction>,
    pub frame_len: u32,
    /// The slots that are filled before a thread starts.
    pub constants: Vec<(Slot, Constant)>,
    pub inputs: Vec<(Slot, Input)>,
    /// The first slot of each buffer that lives in the frame.
    pub locals: Vec<Option<Slot>>,
    pub touches: Vec<Touch>,
    pub messages: Vec<Message>,
    pub loops: Vec<Loop>,
    pub meetings: Vec<Meeting>,
    pub products: Vec<Product>,
}

#[derive(Clone, Copy)]
pub enum Instruction {
    Copy {
        to: Slot,
        from: Slot,
    },
    // Index arithmetic is most of what a kernel does, so it has instructions of its own.
    AddIndex {
        to: Slot,
        a: Slot,
        b: Slot,
    },
    MulIndex {
        to: Slot,
        a: Slot,
        b: Slot,
    },
    Binary {
        apply: fn(u64, u64) -> u64,
        to: Slot,
        a: Slot,
        b: Slot,
    },
    Unary {
        op: UnaryOp,
        ty: Scalar,
        to: Slot,
        a: Slot,
    },
    Fma {
        ty: Scalar,
        to: Slot,
        a: Slot,
        b: Slot,
        c: Slot,
    },
    Math {
        function: MathFn,
        ty: Scalar,
        to: Slot,
        a: Slot,
        b: Slot,
    },
    Cast {
        from: Scalar,
        ty: Scalar,
        to: Slot,
        a: Slot,
    },
    Select {
        to: Slot,
        condition: Slot,
        a: Slot,
        b: Slot,
    },
    Check {
        condition: Slot,
        message: u32,
    },
    /// A check that `a` is below `b`, read as unsigned.
    CheckIndex {
        a: Slot,
        b: Slot,
        message: u32,
    },
    Print {
        message: u32,
    },
    Load {
        to: Slot,
        index: Index,
        touch: u32,
    },
    Store {
        from: Slot,
        index: Index,
        touch: u32,
    },
    Atomic {
        to: Slot,
        index: Index,
        touch: u32,
        operands: [Slot; 2],
    },
    Fence,
    Jump(Address),
    JumpUnless {
        condition: Slot,
        target: Address,
    },
    /// Starts a counted loop whose counter is set, or skips it.
    First(Count),
    /// Steps a counted loop, and goes back unless that was its last iteration.
    Next(Count),
    /// Starts one of [`Bytecode::loops`].
    Enter(u32),
    /// Ends an iteration of one.
    Repeat(u32),
    /// Waits at one of [`Bytecode::meetings`].
    Meet(u32),
    /// Computes one of [`Bytecode::products`].
    Product(u32),
    /// Starts an item of a `for_each`, which has no order with the items before it.
    NextItem,
    /// Ends a `for_each`.
    JoinItems,
    End,
}

/// A slot that holds an `i64` or an `i32`.
#[derive(Clone, Copy)]
pub struct Index {
    pub slot: Slot,
    pub narrow: bool,
}

#[derive(Clone, Copy)]
pub struct Count {
    pub counter: Slot,
    pub end: Slot,
    pub step: Slot,
    pub target: Address,
    pub narrow: bool,
    pub inclusive: bool,
}

/// The value of an `i64`, or of an `i32` if `narrow`.
pub fn signed(bits: u64, narrow: bool) -> i64 {
    if narrow { (bits as i32).into() } else { bits as i64 }
}

/// One instruction's access to one scalar.
#[derive(Clone, Copy)]
pub struct Touch {
    pub kind: TouchKind,
    pub buffer: BufferId,
    /// Added to the index.
    pub offset: i64,
    pub loc: Loc,
    pub address: Address,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TouchKind {
    Read,
    Write,
    Atomic(AtomicOp),
}

/// A check or a `print`, with what fills its holes.
pub struct Message {
    pub site: SiteId,
    pub arguments: Vec<(Slot, Scalar)>,
}

/// A loop that is not counted, and so may be a wait.
pub struct Loop {
    pub start: Address,
    pub loc: Loc,
    /// Each variable that decides what the next iteration does, and the slot of its value one iteration ago.
    pub steering: Vec<(Slot, Slot)>,
    /// How many changes the thread had seen one iteration ago.
    pub seen: Slot,
    /// For how many iterations it has seen none.
    pub idle: Slot,
}

/// An instruction that a whole group takes together.
#[derive(Clone, Copy)]
pub struct Meeting {
    pub group: Group,
    pub purpose: Purpose,
    pub loc: Loc,
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Sync { scratch_only: bool },
    Shuffle { mode: ShuffleMode, to: Slot, value: Slot, lane: Slot },
    Ballot { to: Slot, flag: Slot },
}
