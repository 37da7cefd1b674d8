//! Which operations of the IR, and which collectives, the programs reach.

use std::collections::BTreeSet;

use kern_ir::{Kernel, MathFn, Op, Stmt, walk};

use crate::generate::COLLECTIVES;

const OPERATIONS: &str = "Set Load Store If Loop For Scope Exit Sync Fence Print \
    Const Scalar Dim Tid ThreadIdx BlockIdx Get Fma Cast Bitcast Select Check Ballot AssumeUniform \
    Neg Not Abs Sqrt Floor Ceil Trunc RoundEven CountOnes LeadingZeros TrailingZeros ReverseBits \
    Add Sub Mul MulHi Div Rem And Or Xor Shl Shr Min Max Eq Ne Lt Le Below \
    AtomicLoad AtomicStore AtomicAdd AtomicMin AtomicMax AtomicAnd AtomicOr AtomicXor AtomicExchange \
    AtomicCompareExchange ShuffleIndex ShuffleXor ShuffleUp ShuffleDown";

pub fn all() -> BTreeSet<String> {
    let math = MathFn::ALL.iter().map(|function| function.name());
    let collectives = COLLECTIVES.map(|name| format!("coop::{name}"));
    OPERATIONS.split(' ').chain(math).map(str::to_owned).chain(collectives).collect()
}

pub fn reached(kernel: &Kernel, source: &str) -> BTreeSet<String> {
    // A variant's name is how its debug text starts.
    let variant = |text: String| text.split(['(', ' ']).next().unwrap_or("").to_owned();
    let collectives = COLLECTIVES.map(|name| format!("coop::{name}"));
    let mut names: BTreeSet<_> = collectives.into_iter().filter(|name| source.contains(&format!("{name}("))).collect();
    walk(&kernel.body, &mut |stmt| {
        names.insert(match stmt {
            Stmt::Let(_, Op::Unary(op, _)) => format!("{op:?}"),
            Stmt::Let(_, Op::Binary(op, ..)) => format!("{op:?}"),
            Stmt::Let(_, Op::Math(function, _)) => function.name().to_owned(),
            Stmt::Let(_, Op::Atomic { op, .. }) => format!("Atomic{op:?}"),
            Stmt::Let(_, Op::Shuffle { mode, .. }) => format!("Shuffle{mode:?}"),
            Stmt::Let(_, Op::Input(input)) => variant(format!("{input:?}")),
            Stmt::Let(_, Op::Const(_)) => "Const".to_owned(),
            Stmt::Let(_, op) => variant(format!("{op:?}")),
            Stmt::If { .. } => "If".to_owned(),
            Stmt::Loop { .. } => "Loop".to_owned(),
            Stmt::For(_) => "For".to_owned(),
            Stmt::Scope { .. } => "Scope".to_owned(),
            _ => variant(format!("{stmt:?}")),
        });
    });
    names
}
