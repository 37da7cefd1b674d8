//! The IR as text, which `print` writes and `parse` reads. `docs/ir.md` has the syntax.
//!
//! A kernel's digest is taken from this text, and exported symbols from the digest, so no spelling here may change.

mod parse;
mod print;
mod scanner;
mod signature;

pub(crate) use print::list;
pub use scanner::ParseError;

use crate::{AtomicOp, BinaryOp, FaultKind, Scalar, ShuffleMode, UnaryOp};

/// An enum that the text spells with one word for each variant.
trait Spelt: Copy + 'static {
    const ALL: &[Self];

    fn spelling(self) -> &'static str;
}

macro_rules! spellings {
    ($($ty:ident { $($variant:ident $word:literal,)* })*) => {$(
        impl Spelt for $ty {
            const ALL: &[$ty] = &[$($ty::$variant,)*];

            fn spelling(self) -> &'static str {
                match self { $($ty::$variant => $word,)* }
            }
        }
    )*};
}

spellings! {
    UnaryOp {
        Neg "Neg", Not "Not", Abs "Abs", Sqrt "Sqrt", Floor "Floor", Ceil "Ceil", Trunc "Trunc", RoundEven "RoundEven",
        CountOnes "CountOnes", LeadingZeros "LeadingZeros", TrailingZeros "TrailingZeros", ReverseBits "ReverseBits",
    }
    // A symbol stands before those that it starts with.
    BinaryOp {
        Add "+", Sub "-", Mul "*", MulHi "mul_hi", Div "/", Rem "%", And "&", Or "|", Xor "^", Shl "<<", Shr ">>",
        Min "min", Max "max", Eq "==", Ne "!=", Le "<=", Lt "<", Below "below",
    }
    AtomicOp {
        Load "Load", Store "Store", Add "Add", Min "Min", Max "Max", And "And", Or "Or", Xor "Xor",
        Exchange "Exchange", CompareExchange "CompareExchange",
    }
    ShuffleMode { Index "Index", Xor "Xor", Up "Up", Down "Down", }
    FaultKind { Bounds "Bounds", Shape "Shape", Division "Division", Step "Step", Assert "assert", }
    // In a message's holes. Elsewhere a type has its name in Kern.
    Scalar {
        Bool "Bool", I8 "I8", I16 "I16", I32 "I32", I64 "I64", U8 "U8", U16 "U16", U32 "U32", U64 "U64",
        F16 "F16", BF16 "BF16", F32 "F32", F64 "F64",
    }
}

impl BinaryOp {
    /// The operator in Kern and in C, or else the function's name.
    pub fn symbol(self) -> &'static str {
        self.spelling()
    }
}
