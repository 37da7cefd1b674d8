//! Lets each thread work for several blocks, where much of what it computes is the same in all: block coarsening.
//!
//! They then share that work, such as the twiddles of a Fourier transform, and their barriers.
//!
//! ```text
//! grid(n)                             grid(div_ceil(n, 2))
//! row[t] *= cos(t); sync Block   =>   c = cos(t); row0[t] *= c; row1[t] *= c; sync Block
//! ```

use kern_ir::{BinaryOp, Group, Kernel, Loc, Op, Scalar, Stmt, size, walk};

use super::agreement::Agreement;
use super::grid::{joined_blocks, own_indices};
use super::jam::jam;
use crate::simplify::math_weight;
use crate::writer::Writer;

const MOST_BLOCKS: u32 = 4;
/// What the blocks may have together.
const MOST_BYTES: u32 = 48 << 10;
const MOST_STATEMENTS: u32 = 8000;

/// Whether the functions that all blocks compute alike outweigh the rest, and no block may wait for another.
pub fn has_common_work(kernel: &Kernel) -> bool {
    let (agreement, mut alike, mut waits) = (Agreement::across_blocks(kernel), 0, false);
    walk(&kernel.body, &mut |stmt| match stmt {
        Stmt::Let(result, Op::Math(function, _)) if agreement.on(*result) => alike += math_weight(*function),
        _ => waits |= matches!(stmt, Stmt::Loop { .. }),
    });
    alike >= size(&kernel.body) as i128 && !waits
}

pub fn interleave(kernel: &Kernel) -> Option<Kernel> {
    let fitting = [MOST_BYTES / kernel.shared_bytes().max(1), MOST_STATEMENTS / size(&kernel.body).max(1) as u32];
    let count = 1 << fitting.into_iter().fold(MOST_BLOCKS, u32::min).checked_ilog2()?;
    if count == 1 || !has_common_work(kernel) {
        return None;
    }
    let mut b = Writer::new(kernel).b;
    let (own, [first, blocks]) = (own_indices(&mut b), joined_blocks(&mut b, count));
    let place = |block| [&[block], &own[1..]].concat();
    let places: Vec<_> = (0..count).map(|at| place(b.plus(first, at.into()))).collect();
    let is_whole = b.binary(BinaryOp::Lt, places[places.len() - 1][0], blocks);
    b.open();
    jam(&mut b, kernel, &places, 1);
    let then = b.close();

    // The blocks that are left over take turns with the same shared memory.
    b.open();
    let (block, one) = (b.kernel.new_value(Scalar::I64), b.constant(1i64));
    b.open();
    jam(&mut b, kernel, &[place(block)], 1);
    b.push(Stmt::Sync { group: Group::Block, scratch_only: false, loc: Loc::KERNEL });
    b.close_for(block, [first, blocks, one], Loc::KERNEL);
    let otherwise = b.close();
    b.push(Stmt::If { condition: is_whole, then, otherwise, loc: Loc::KERNEL });
    Some(b.finish())
}
