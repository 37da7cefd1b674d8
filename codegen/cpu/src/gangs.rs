//! How many threads run together, and roughly what one costs.

mod wander;

use kern_ir::{For, Form, Group, Kernel, Node, Op, Scalar, Stmt, Value, size, walk};
use rustc_hash::FxHashMap;

use crate::passes::Pressure;
use crate::vir::Isa;

/// A mask has a bit for each lane, and a warp must fit.
pub const WIDEST: usize = 32;
/// Of 16 registers, a loop needs some to compute in. A few live vectors too many only cost a load each.
const MOST_CARRIED: usize = 10;
const MOST_LIVE: usize = 48;
/// A gang's statements over all its vectors. More code than that outgrows the caches, and only takes long to compile.
const MOST_WORK: usize = 1 << 14;
/// A kernel of more statements than this seldom fits the registers at a great width.
const LONG: usize = 300;
/// A flat kernel's rows are too short for gangs below this length.
pub const SHORT: usize = 16;

/// A flat kernel's last extent, if that is a constant too short for a gang. Gangs then span the one before it too.
pub fn short_extent(kernel: &Kernel) -> Option<usize> {
    let Form::Flat(extents) = &kernel.signature.form else { return None };
    let Node::Const(last) = kernel.signature.formulas.node(*extents.last()?) else { return None };
    (extents.len() > 1 && (1..SHORT as u64).contains(&last.bits)).then_some(last.bits as usize)
}

/// The width at which the code is written first, to see what it needs.
pub fn first_try(kernel: &Kernel, widths: &[usize]) -> usize {
    let is_long = matches!(kernel.signature.form, Form::Flat(_)) && size(&kernel.body) > LONG;
    widths[if is_long { widths.len() - 1 } else { 0 }]
}

/// The widest of the widths at which the code about fits the registers, given what it needs at the one that was tried.
///
/// One vector alone waits for each result, so that is only for code that is far from fitting with two.
pub fn choose(widths: &[usize], tried: usize, Pressure { carried, live }: Pressure, isa: Isa) -> usize {
    let registers = if isa == Isa::Avx512 { 2 } else { 1 };
    let fits = |&width: &usize| {
        let slack = if width <= 2 * isa.per_vector(Scalar::I32) { 2 } else { 1 };
        let room = registers * tried;
        carried * width <= slack * MOST_CARRIED * room && live * width <= MOST_LIVE * room
    };
    widths.iter().copied().find(fits).unwrap_or(widths[widths.len() - 1])
}

/// The widths that suit the kernel's threads, widest first.
pub fn widths(kernel: &Kernel, isa: Isa) -> Vec<usize> {
    let vector = isa.per_vector(Scalar::I32);
    if !has_warps(kernel) && wander::prefers_scalars(kernel) {
        return vec![short_extent(kernel).unwrap_or(1)];
    }
    let mut widths = match (&kernel.signature.form, short_extent(kernel)) {
        (Form::Blocks { block, .. }, _) => block_widths(kernel, *block),
        (_, Some(short)) if short > 2 => vec![short << (WIDEST / short).min(vector).ilog2()],
        _ => [4, 2, 1].map(|vectors| vectors * vector).into_iter().filter(|&width| width <= WIDEST).collect(),
    };
    // A gang that fills no vector saves no code.
    let (statements, widest) = (size(&kernel.body), widths[0]);
    widths.retain(|&width| width >= vector || width == widest);
    let narrowest = widths[widths.len() - 1];
    widths.retain(|&width| width == narrowest || width.div_ceil(vector) * statements <= MOST_WORK);
    widths
}

fn has_warps(kernel: &Kernel) -> bool {
    let mut has_warps = false;
    walk(&kernel.body, &mut |stmt| {
        has_warps |= stmt.is_collective() && !matches!(stmt, Stmt::Sync { group: Group::Block, .. });
    });
    has_warps
}

fn block_widths(kernel: &Kernel, block: [u32; 3]) -> Vec<usize> {
    let (size, row) = (kernel.signature.form.block_size() as usize, block[0] as usize);
    if size <= 8 || has_warps(kernel) {
        return vec![size.min(WIDEST)];
    }
    // Gangs that cover the rows evenly have neighbouring indices and no mask.
    let is_even =
        |&width: &usize| size.is_multiple_of(width) && (row.is_multiple_of(width) || width.is_multiple_of(row));
    let even: Vec<_> = (4..=WIDEST).rev().filter(is_even).collect();
    let whole: Vec<_> = even.iter().copied().filter(|width| width.is_multiple_of(4)).collect();
    match (whole.first(), even.first()) {
        (Some(8..), _) => whole,
        (_, Some(&width @ 8..)) => vec![width],
        _ => vec![WIDEST, 16, 8],
    }
}

/// How many statements one thread runs at most, if its loops have constant bounds; a guess for others.
pub fn cost(kernel: &Kernel) -> u64 {
    cost_of(&kernel.body, &mut FxHashMap::default())
}

fn cost_of(block: &[Stmt], constants: &mut FxHashMap<Value, i128>) -> u64 {
    let mut total = 0u64;
    for stmt in block {
        let iterations = match stmt {
            Stmt::Let(value, Op::Const(constant)) => {
                constants.insert(*value, constant.as_int());
                continue;
            }
            Stmt::Let(_, Op::Math(..) | Op::Atomic { .. }) => 20,
            Stmt::For(For { start, end, step, .. }) => match [start, end, step].map(|value| constants.get(value)) {
                [Some(start), Some(end), Some(&step)] => ((end - start) / step.max(1)).clamp(1, 1 << 32) as u64,
                _ => 64,
            },
            _ => 1,
        };
        let inner = stmt.blocks().fold(1u64, |sum, nested| sum.saturating_add(cost_of(nested, constants)));
        total = total.saturating_add(inner.saturating_mul(iterations));
    }
    total
}
