//! The clean-ups that need no knowledge of ranges.

pub mod dead;
pub mod exits;
pub mod fold;
pub mod locals;
pub mod reroll;
pub mod syncs;
mod unroll;

use kern_ir::{Kernel, Op, Stmt, Value, size};

use self::fold::Extra;
pub use self::unroll::{PLAIN_ITERATIONS, math_weight};
use crate::verified;

/// Folds and unrolls, and moves value arrays into variables, which may let more be folded and unrolled.
pub fn fully(mut kernel: Kernel) -> Kernel {
    const ROUNDS: usize = 3;
    for round in 1..=ROUNDS {
        exits::untangle(&mut kernel);
        kernel = verified(fold::run(&kernel, Extra::Unrolls).0);
        reroll::long_stores(&mut kernel);
        dead::remove(&mut kernel);
        if !locals::promote(&mut kernel, round > 1) && round > 1 {
            break;
        }
    }
    syncs::remove_needless(&mut kernel);
    once(&verified(kernel))
}

pub fn once(kernel: &Kernel) -> Kernel {
    without_dead_code(fold::run(kernel, Extra::None).0)
}

/// Brings loads out of small `if`s, so that neighbouring ones can merge. It also gives the new value of each old one.
pub fn predicate_loads(kernel: &Kernel) -> (Kernel, Vec<Value>) {
    let (kernel, values) = fold::run(kernel, Extra::PredicatesLoads);
    (without_dead_code(kernel), values)
}

/// Whether code only loads and computes a little, so that under an `if` it may become predicated loads.
pub fn is_light(block: &[Stmt]) -> bool {
    const STATEMENTS: usize = 80;
    let mut is_heavy = |stmt: &Stmt| {
        matches!(stmt, Stmt::Store { .. } | Stmt::For(_) | Stmt::Let(_, Op::Atomic { .. } | Op::Math(..)))
    };
    size(block) <= STATEMENTS && !block.iter().any(|stmt| stmt.any(&mut is_heavy))
}

pub fn without_dead_code(mut kernel: Kernel) -> Kernel {
    dead::remove(&mut kernel);
    verified(kernel)
}
