//! Puts several blocks of a warp or less side by side in one, since a GPU starts only about one block a cycle.
//!
//! ```text
//! grid(n) block(16)             grid(div_ceil(n, 8)) block(128); own = thread_idx.x / 16
//! scratch[t] = x[block_idx.x]   scratch[own, t % 16] = x[8 * block_idx.x + own]
//! sync Block               =>   sync Warp(16)
//! ```

use kern_ir::{BinaryOp, Block, Builder, Form, Group, Kernel, Loc, Op, Stmt, Storage, Value};

use super::coarsen::declares_shared;
use super::grid::{joined_blocks, own_indices, run_as};
use crate::writer::append;
use crate::{Gpu, WARP};

/// The most shared memory that the blocks may have together.
const MOST_BYTES: u32 = 12 << 10;

/// Whether a block of so many threads would do the same as a part of a warp.
fn is_packable(kernel: &Kernel, threads: u32) -> bool {
    let mut needs_more = |stmt: &Stmt| match stmt {
        Stmt::Let(_, Op::Shuffle { width, .. } | Op::Ballot { width, .. }) => *width > threads,
        // It may wait for another block.
        Stmt::Loop { .. } => true,
        _ => kernel.operation(stmt).is_some_and(|it| it.group > Group::Warp(threads) || !it.buffers.is_empty()),
    };
    threads <= WARP
        && threads.is_power_of_two()
        && !declares_shared(kernel)
        && !kernel.body.iter().any(|stmt| stmt.any(&mut needs_more))
}

pub fn pack(mut kernel: Kernel, gpu: &Gpu) -> Kernel {
    let Form::Blocks { block: [threads, 1, 1], .. } = kernel.signature.form else { return kernel };
    let (count, bytes) = (gpu.fewest_threads / threads, kernel.shared_bytes().next_multiple_of(16));
    if !is_packable(&kernel, threads) || count * bytes > MOST_BYTES {
        return kernel;
    }
    for buffer in &mut kernel.buffers {
        if let Storage::Shared { shape, .. } = &mut buffer.storage {
            *shape = vec![(count - 1) * bytes / buffer.scalar.bytes() + shape.iter().product::<u32>()];
        }
    }
    let mut body = std::mem::take(&mut kernel.body);
    let mut b = Builder::new(kernel);
    let mut place = own_indices(&mut b);
    let (own, [first, blocks]) = (b.with(BinaryOp::Div, place[3], threads.into()), joined_blocks(&mut b, count));
    (place[0], place[3]) = (b.binary(BinaryOp::Add, first, own), b.with(BinaryOp::Rem, place[3], threads.into()));
    if let Form::Blocks { block, .. } = &mut b.kernel.signature.form {
        block[0] *= count;
    }
    run_as(&mut body, &place);
    let is_inside = b.binary(BinaryOp::Lt, place[0], blocks);
    b.open();
    confine(&mut b, body, Group::Warp(threads), own, bytes);
    b.close_if(is_inside, Loc::KERNEL);
    b.finish()
}

/// Appends the body of a block that is now a `group`, and has the part `own` of shared memory, of so many `bytes`.
fn confine(b: &mut Builder, block: Block, group: Group, own: Value, bytes: u32) {
    append(b, block, &mut |b, mut stmt| {
        if let Stmt::Sync { group: old, .. } | Stmt::Let(_, Op::AssumeUniform(old, _)) = &mut stmt {
            *old = group.min(*old);
        }
        if let Some(access) = stmt.access_mut()
            && let kern_ir::Buffer { storage: Storage::Shared { .. }, scalar, .. } = b.kernel.buffer(access.buffer)
        {
            let start = b.with(BinaryOp::Mul, own, (bytes / scalar.bytes()).into());
            access.index = b.binary(BinaryOp::Add, access.index, start);
        }
        b.push(stmt);
    });
}
