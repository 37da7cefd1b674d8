//! What only a CPU needs, whose threads are the lanes of vectors. Its back end runs these passes on an entry.

mod neighbours;
mod split;
mod tiles;

use kern_ir::{Constant, Form, Input, Kernel, Node, Op, Signature, Stmt, Symbol, walk_mut};
pub use split::split_at_barriers;
pub use tiles::Items;

use crate::{Entry, Settings, Target, Tier, verified};

/// An entry for the CPU's back end. That of a tile kernel has loops of [`Items`].
pub fn entry(kernel: &Kernel, tier: Tier, settings: Settings) -> Entry {
    if kernel.tile_hints().is_none() || !settings.optimise {
        return crate::entry(kernel, Target::Cpu, tier, settings);
    }
    let target = Target::Cpu.taking(|_, named| named.operation.name == tiles::ITEMS);
    crate::entry(&verified(tiles::as_loops(kernel)), target, tier, settings)
}

/// Joins each thread's loads, and its stores, of neighbouring scalars.
pub fn join_neighbours(mut kernel: Kernel) -> Kernel {
    neighbours::join(&mut kernel.body);
    verified(kernel)
}

/// The kernel for launches whose last extent is `short`, which makes that a constant.
pub fn with_short_extent(mut kernel: Kernel, short: usize) -> Kernel {
    let Signature { form: Form::Flat(extents), formulas, .. } = &mut kernel.signature else { return kernel };
    let Some(last) = extents.last_mut() else { return kernel };
    let input = match formulas.node(*last) {
        Node::Symbol(Symbol::Dim(dim)) => Some(Input::Dim(dim)),
        Node::Symbol(Symbol::Param(param)) => Some(Input::Scalar { param, item: 0 }),
        _ => None,
    };
    *last = formulas.constant(short as i64);
    walk_mut(&mut kernel.body, &mut |stmt| {
        if let Stmt::Let(value, op) = stmt
            && input.is_some_and(|input| *op == Op::Input(input))
        {
            *op = Op::Const(Constant::from_int(kernel.values[value.index()], short as i128));
        }
    });
    verified(kernel)
}
