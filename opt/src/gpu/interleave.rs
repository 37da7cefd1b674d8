//! Lets each thread work for several blocks: block coarsening.
//!
//! They then share their barriers, and what is the same in all, such as the twiddles of a Fourier transform. Threads
//! that each load one element before a barrier get several in flight.
//!
//! ```text
//! grid(n)                             grid(div_ceil(n, 2))
//! row[t] *= cos(t); sync Block   =>   c = cos(t); row0[t] *= c; row1[t] *= c; sync Block
//! ```

use kern_ir::{BinaryOp, Buffer, Group, Kernel, Loc, Op, Scalar, Stmt, Storage, size, walk};

use super::agreement::Agreement;
use super::coarsen::cooperates;
use super::grid::{joined_blocks, own_indices};
use super::jam::jam;
use crate::simplify::math_weight;
use crate::writer::{Writer, has_loops};
use crate::{Gpu, Launch};

/// How many blocks share work that they have in common, and the most that put their loads together.
const SHARING_BLOCKS: u32 = 4;
const MOST_BLOCKS: u32 = 8;
/// What the blocks may have together.
const MOST_BYTES: u32 = 48 << 10;
const MOST_STATEMENTS: u32 = 8000;
/// At most one block in so many may be left over.
const BLOCKS_FOR_ONE_LEFT: i128 = 8;

/// About how many bytes of its arrays a thread loads, if it takes every other branch.
fn loaded_bytes(kernel: &Kernel, block: &[Stmt]) -> u32 {
    let of = |stmt: &Stmt| match stmt {
        Stmt::Load { results, access }
            if let Buffer { storage: Storage::Param(_), scalar, .. } = kernel.buffer(access.buffer) =>
        {
            results.len() as u32 * scalar.bytes()
        }
        _ => stmt.blocks().map(|nested| loaded_bytes(kernel, nested)).sum::<u32>() / 2,
    };
    block.iter().map(of).sum()
}

/// How many blocks a thread should work for. None of them may wait for another.
pub fn wanted_blocks(kernel: &Kernel, gpu: &Gpu) -> u32 {
    let (agreement, mut alike, mut waits) = (Agreement::across_blocks(kernel), 0, false);
    walk(&kernel.body, &mut |stmt| match stmt {
        Stmt::Let(result, Op::Math(function, _)) if agreement.on(*result) => alike += math_weight(*function),
        _ => waits |= matches!(stmt, Stmt::Loop { .. }),
    });
    let bytes = loaded_bytes(kernel, &kernel.body);
    if cooperates(kernel) && !has_loops(kernel) && (1..gpu.word_bytes).contains(&bytes) {
        (2 * gpu.word_bytes / bytes).next_power_of_two().clamp(SHARING_BLOCKS, MOST_BLOCKS)
    } else if alike >= size(&kernel.body) as i128 && !waits {
        SHARING_BLOCKS
    } else {
        1
    }
}

pub fn interleave(kernel: &Kernel, gpu: &Gpu, launch: Launch) -> Option<Kernel> {
    let along_x = launch.product(&kernel.signature.formulas, &kernel.signature.form.extents()[..1])?;
    let fitting = [MOST_BYTES / kernel.shared_bytes().max(1), MOST_STATEMENTS / size(&kernel.body).max(1) as u32];
    let most = fitting.into_iter().fold(wanted_blocks(kernel, gpu), u32::min).checked_ilog2()?;
    let leaves_few = |count: &u32| along_x % i128::from(*count) * BLOCKS_FOR_ONE_LEFT <= along_x;
    let count = (1..=most).rev().map(|power| 1 << power).find(leaves_few)?;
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
