//! The clean-ups that need no knowledge of ranges.

mod dead;
mod exits;
mod fold;
mod locals;
mod syncs;
mod unroll;

use kern_ir::{Kernel, Value};

use self::fold::Extra;

use crate::verified;

/// Folds and unrolls, and moves value arrays into variables, which may let more be folded and unrolled.
pub fn fully(mut kernel: Kernel) -> Kernel {
    const ROUNDS: usize = 3;
    for round in 1..=ROUNDS {
        exits::untangle(&mut kernel);
        kernel = verified(fold::run(&kernel, Extra::Unrolls).0);
        dead::remove(&mut kernel);
        if !locals::promote(&mut kernel, round > 1) && round > 1 {
            break;
        }
    }
    syncs::remove_needless(&mut kernel);
    once(&verified(kernel))
}

pub fn once(kernel: &Kernel) -> Kernel {
    tidy(fold::run(kernel, Extra::None).0)
}

/// Brings loads out of small `if`s, so that neighbouring ones can merge. It also gives the new value of each old one.
pub fn predicate_loads(kernel: &Kernel) -> (Kernel, Vec<Value>) {
    let (kernel, values) = fold::run(kernel, Extra::PredicatesLoads);
    (tidy(kernel), values)
}

/// Removes what has no effect.
pub fn tidy(mut kernel: Kernel) -> Kernel {
    dead::remove(&mut kernel);
    verified(kernel)
}
