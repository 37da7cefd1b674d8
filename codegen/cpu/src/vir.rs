//! The vector IR: what `simd` writes, and what both tiers of machine code are made from.
//!
//! It is a graph of blocks with parameters, in SSA form. An operation means the same on a scalar and on a vector of
//! any width. Integers have no sign, which the operations give; they wrap, and a shift counts modulo their width.

mod graph;
mod types;

use std::rc::Rc;

pub use graph::Graph;
use kern_ir::{AtomicOp, Scalar, UnaryOp};
pub use types::{Isa, Item, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block(pub u32);

/// How an operation reads integers. Floats ignore it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sign {
    Signed,
    Unsigned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    MulHi(Sign),
    /// Of floats, or of unsigned scalars by one that is not 0.
    Div,
    And,
    Or,
    Xor,
    /// The count is a scalar, or for a [wide](Isa::is_wide) target a vector too.
    Shl,
    Shr(Sign),
    /// The second if that is less, and else the first, a NaN too.
    Min(Sign),
    Max(Sign),
    /// For a wide target's scalars: the lesser float, where -0 is below 0 and a NaN loses. AVX-512's vectors have it
    /// too, but there a signalling NaN comes out quiet.
    MinNumber,
    MaxNumber,
    /// For AVX-512: the first times 2 to the power of the second, rounded once.
    Scale,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compare {
    Eq,
    Ne,
    Lt(Sign),
    Le(Sign),
    Unordered,
}

/// When a load may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    Mutable,
    /// Nothing writes it, but it may only be there behind a check.
    ReadOnly,
    /// At any time, with the same result.
    Constant,
}

/// The scalars in memory that an access starts at. In a register, a narrow one is extended by its sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub scalar: Scalar,
    /// In bytes from the address, which is the first operand.
    pub offset: i32,
    pub memory: Memory,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Parameter(Block),
    /// The bits of each item.
    Const(Rc<[u64]>),
    /// The address of one of the function's temporaries, or of one of its tables.
    Temporary(usize),
    Table(usize),
    Unary(UnaryOp),
    Binary(Binary),
    Compare(Compare),
    Fma,
    Select,
    /// Between types of numbers, or from a `bool`. Vectors of different item sizes use the lower half of the longer.
    /// A float that does not fit an integer saturates, but only where the target is not wide.
    Convert(Sign),
    /// A mask's item is as many equal bits.
    Bitcast,
    Splat,
    /// For a wide target: a vector of these scalars.
    Build,
    Extract(u8),
    Insert(u8),
    /// Picks items of one vector and then another of its type. Masks may change their item size.
    Shuffle(Rc<[u8]>),
    /// An `I32` with a bit for each item of up to four masks.
    Bits,
    Load(Place),
    /// Of the address and a scalar, or vectors that follow each other: 16 bytes of them, or only one.
    Store(Place),
    /// For a wide target, of the address, a mask, and what is stored. Idle items touch no memory, and load zeros.
    MaskedLoad(Place),
    MaskedStore(Place),
    /// The same, with a vector of signed indices after the mask. Of items with one index, the last is stored.
    Gather(Place),
    Scatter(Place),
    /// For a wide target: asks the cache for the line at this place, which need not exist.
    Prefetch(Place),
    /// On an integer of this type in memory, in one order for all threads. It is no minimum or maximum.
    Atomic(AtomicOp, Scalar),
    Fence,
    /// A function of the C library.
    Call(Rc<str>),
    /// Of a function's address and three `I64`s.
    CallIndirect,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Inst {
    pub op: Op,
    pub ty: Type,
    pub operands: Vec<Value>,
}

#[derive(Clone, Debug)]
pub struct Edge {
    pub to: Block,
    pub arguments: Vec<Value>,
}

#[derive(Clone, Debug, Default)]
pub enum End {
    /// Nothing reaches the block, or it is still being written.
    #[default]
    Open,
    Jump(Edge),
    /// Takes the first edge unless the scalar is 0.
    Branch(Value, [Edge; 2]),
    Return(u8),
}

#[derive(Clone, Debug, Default)]
pub struct BlockData {
    pub parameters: Vec<Value>,
    pub body: Vec<Value>,
    pub end: End,
    pub is_cold: bool,
}

/// The first block is the entry, whose parameters are those of [`crate::abi`].
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// Each value's definition.
    pub insts: Vec<Inst>,
    pub blocks: Vec<BlockData>,
    pub tables: Vec<Vec<u8>>,
    pub temporaries: usize,
}

/// The size of each of a function's temporaries.
pub const TEMPORARY_BYTES: usize = 8 * crate::gangs::WIDEST;

impl Sign {
    pub fn of(ty: Scalar) -> Sign {
        if ty.is_signed() { Sign::Signed } else { Sign::Unsigned }
    }
}

impl Place {
    pub fn new(scalar: Scalar, offset: i32) -> Place {
        Place { scalar, offset, memory: Memory::Mutable }
    }
}

impl Op {
    /// Whether the result depends on the operands alone.
    pub fn is_pure(&self) -> bool {
        match self {
            Op::Load(place) => place.memory == Memory::Constant,
            Op::Parameter(_) | Op::MaskedLoad(_) | Op::Gather(_) => false,
            _ => !self.has_effect(),
        }
    }

    pub fn has_effect(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Store(_) | MaskedStore(_) | Scatter(_) | Prefetch(_) | Atomic(..) | Fence | Call(_) | CallIndirect
        )
    }

    /// Whether it is cheaper to make again than to keep in a register.
    pub fn is_constant(&self) -> bool {
        matches!(self, Op::Const(_) | Op::Temporary(_))
    }
}

impl Edge {
    pub fn new(to: Block, arguments: &[Value]) -> Edge {
        Edge { to, arguments: arguments.to_vec() }
    }
}

impl End {
    pub fn edges(&self) -> &[Edge] {
        match self {
            End::Jump(edge) => std::slice::from_ref(edge),
            End::Branch(_, edges) => edges,
            End::Open | End::Return(_) => &[],
        }
    }

    /// Its condition and its edges.
    pub fn parts_mut(&mut self) -> (Option<&mut Value>, &mut [Edge]) {
        match self {
            End::Jump(edge) => (None, std::slice::from_mut(edge)),
            End::Branch(condition, edges) => (Some(condition), edges),
            End::Open | End::Return(_) => (None, &mut []),
        }
    }

    pub fn condition(&self) -> Option<Value> {
        if let End::Branch(condition, _) = self { Some(*condition) } else { None }
    }

    pub fn operands(&self) -> impl Iterator<Item = Value> {
        self.condition().into_iter().chain(self.edges().iter().flat_map(|edge| edge.arguments.iter().copied()))
    }

    pub fn operands_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let (condition, edges) = self.parts_mut();
        condition.into_iter().chain(edges.iter_mut().flat_map(|edge| &mut edge.arguments))
    }
}

impl Function {
    /// Defines a value, which has no place in a block yet.
    pub fn define(&mut self, inst: Inst) -> Value {
        self.insts.push(inst);
        Value(self.insts.len() as u32 - 1)
    }
}

macro_rules! indexed {
    ($($id:ident $field:ident $data:ident,)*) => {$(
        impl $id {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl std::ops::Index<$id> for Function {
            type Output = $data;

            fn index(&self, id: $id) -> &$data {
                &self.$field[id.index()]
            }
        }

        impl std::ops::IndexMut<$id> for Function {
            fn index_mut(&mut self, id: $id) -> &mut $data {
                &mut self.$field[id.index()]
            }
        }
    )*};
}

indexed! { Value insts Inst, Block blocks BlockData, }
